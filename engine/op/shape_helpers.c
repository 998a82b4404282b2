/* See shape_helpers.h. */
#include "engine/op/shape_helpers.h"

#include <inttypes.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"

mr_status mr_expect(const mr_call *call, int slot, mr_dtypes dtypes, int rank, mr_error *err)
{
    const mr_array *in = mr_call_input(call, slot);
    if (!in)
        return MR_OK;
    if (!mr_dtype_in(in->dtype, dtypes))
        return mr_fail(err, MR_INVALID, "operand %d cannot have type %s", slot,
                       mr_dtype_name(in->dtype));
    if (rank >= 0 && in->shape.rank != rank)
        return mr_fail(err, MR_INVALID, "operand %d must have rank %d, but is %s", slot, rank,
                       mr_array_label(in).text);
    if (rank == MR_ONE_ELEMENT && mr_shape_known(&in->shape) && mr_shape_count(&in->shape) != 1)
        return mr_fail(err, MR_INVALID, "operand %d must have one element, but is %s", slot,
                       mr_array_label(in).text);
    return MR_OK;
}

mr_status mr_expect_min_rank(const mr_call *call, int slot, int rank, mr_error *err)
{
    const mr_array *in = mr_call_input(call, slot);
    if (in && in->shape.rank < rank)
        return mr_fail(err, MR_INVALID, "operand %d must have rank %d or more, but is %s", slot,
                       rank, mr_array_label(in).text);
    return MR_OK;
}

mr_status mr_expect_shape(const mr_call *call, int slot, mr_shape shape, mr_error *err)
{
    const mr_array *in = mr_call_input(call, slot);
    if (!in)
        return MR_OK;
    bool fits = in->shape.rank == shape.rank;
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        int64_t dim = shape.dims[axis];
        fits = mr_dim_merge(&dim, in->shape.dims[axis]);
    }
    if (!fits)
        return mr_fail(err, MR_INVALID, "operand %d must have shape %s, but is %s", slot,
                       mr_shape_label(&shape).text, mr_array_label(in).text);
    return MR_OK;
}

bool mr_shape_broadcasts(const mr_shape *from, const mr_shape *to)
{
    const int missing = to->rank - from->rank;
    bool fits = missing >= 0;
    for (int axis = 0; fits && axis < from->rank; axis++) {
        int64_t dim = from->dims[axis];
        fits = dim == 1 || mr_dim_merge(&dim, to->dims[missing + axis]);
    }
    return fits;
}

mr_status mr_expect_broadcast(const mr_call *call, int slot, const mr_shape *shape, mr_error *err)
{
    const mr_array *in = mr_call_input(call, slot);
    if (in && !mr_shape_broadcasts(&in->shape, shape))
        return mr_fail(err, MR_INVALID, "operand %d is %s, which does not broadcast to %s", slot,
                       mr_array_label(in).text, mr_shape_label(shape).text);
    return MR_OK;
}

int64_t mr_input_int(const mr_call *call, int slot, int64_t otherwise)
{
    const mr_array *in = mr_call_input(call, slot);
    return in ? mr_get_int(in->data, in->dtype, 0) : otherwise;
}

double mr_input_real(const mr_call *call, int slot, double otherwise)
{
    const mr_array *in = mr_call_input(call, slot);
    return in ? mr_get_double(in->data, in->dtype, 0) : otherwise;
}

bool mr_input_settled(const mr_call *call, int slot)
{
    const mr_array *in = mr_call_input(call, slot);
    return !in || in->data;
}

mr_status mr_call_shape(mr_shape *out, const mr_call *call, const char *attr, int slot,
                        mr_error *err)
{
    mr_ints dims;
    MR_TRY(mr_call_ints(&dims, call, attr, slot, err));
    MR_TRY(mr_shape_blank(out, dims.count, err));
    for (int axis = 0; dims.known && axis < out->rank; axis++) {
        if (dims.values[axis] < 0)
            return mr_fail(err, MR_INVALID, "the dimension %" PRId64 " is negative",
                           dims.values[axis]);
        out->dims[axis] = dims.values[axis];
    }
    return MR_OK;
}

int mr_choice(const mr_call *call, const char *attr, const char *const *choices)
{
    const char *value = mr_node_string(call->node, attr, choices[0]);
    for (int i = 0; choices[i]; i++) {
        if (strcmp(value, choices[i]) == 0)
            return i;
    }
    return -1;
}

mr_status mr_supports_choice(const mr_call *call, const char *attr, const char *const *choices,
                             mr_error *err)
{
    if (mr_choice(call, attr, choices) < 0)
        return mr_fail(err, MR_UNSUPPORTED, "%s '%s' is not supported", attr,
                       mr_node_string(call->node, attr, ""));
    return MR_OK;
}

mr_dtype mr_attr_dtype(const mr_call *call, const char *attr, mr_dtype otherwise)
{
    const int64_t number = mr_node_int(call->node, attr, MR_DTYPE_UNKNOWN);
    if (number == MR_DTYPE_UNKNOWN)
        return otherwise;
    return number > 0 && number < MR_DTYPE_COUNT ? (mr_dtype)number : MR_DTYPE_UNKNOWN;
}

mr_status mr_supports_attr_dtype(const mr_call *call, const char *attr, mr_dtypes dtypes,
                                 mr_error *err)
{
    const int64_t number = mr_node_int(call->node, attr, MR_DTYPE_UNKNOWN);
    const mr_dtype dtype = mr_attr_dtype(call, attr, MR_DTYPE_UNKNOWN);
    if (number == MR_DTYPE_UNKNOWN || (dtype != MR_DTYPE_UNKNOWN && mr_dtype_in(dtype, dtypes)))
        return MR_OK;
    return mr_fail(err, MR_UNSUPPORTED, "%s=%" PRId64 " (%s) is not supported", attr, number,
                   mr_dtype_name(dtype));
}

mr_status mr_supports_input_dtype(const mr_call *call, int slot, mr_dtypes dtypes, mr_error *err)
{
    const mr_array *in = mr_call_input(call, slot);
    if (in && in->dtype != MR_DTYPE_UNKNOWN && !mr_dtype_in(in->dtype, dtypes))
        return mr_fail(err, MR_UNSUPPORTED, "type %s is not supported for operand %d",
                       mr_dtype_name(in->dtype), slot);
    return MR_OK;
}

void mr_result_bool(mr_call *call)
{
    call->out[0]->dtype = MR_BOOL;
}

void mr_result_int64(mr_call *call)
{
    call->out[0]->dtype = MR_I64;
}

mr_status mr_axes_from(mr_axes *out, const mr_ints *list, int64_t otherwise, int rank,
                       mr_error *err)
{
    *out = (mr_axes){0};
    const int64_t count = list->given ? list->count : otherwise;
    for (int64_t i = 0; i < count; i++) {
        int axis = 0;
        MR_TRY(mr_axis(&axis, list->given ? list->values[i] : i, rank, err));
        if (out->mask >> axis & 1)
            return mr_fail(err, MR_INVALID, "axis %d is given twice", axis);
        out->mask |= 1U << axis;
        out->at[out->count++] = axis;
    }
    return MR_OK;
}

static mr_status check_rank(int64_t rank, mr_error *err)
{
    if (rank > MR_MAX_RANK)
        return mr_fail(err, MR_LIMIT, "rank %" PRId64 " is past the limit of %d", rank,
                       MR_MAX_RANK);
    return MR_OK;
}

mr_status mr_shape_blank(mr_shape *out, int64_t rank, mr_error *err)
{
    MR_TRY(check_rank(rank, err));
    *out = (mr_shape){.rank = rank < 0 ? MR_UNKNOWN : (int)rank};
    for (int axis = 0; axis < out->rank; axis++)
        out->dims[axis] = MR_UNKNOWN;
    return MR_OK;
}

mr_status mr_shape_append(mr_shape *shape, const mr_shape *other, int from, int to, mr_error *err)
{
    MR_TRY(check_rank(shape->rank + to - from, err));
    for (int axis = from; axis < to; axis++)
        shape->dims[shape->rank++] = other->dims[axis];
    return MR_OK;
}

bool mr_dim_merge(int64_t *dim, int64_t other)
{
    if (*dim >= 0)
        return other < 0 || other == *dim;
    if (other >= 0 || *dim == MR_UNKNOWN)
        *dim = other;
    return true;
}

static mr_status too_large(mr_error *err)
{
    return mr_fail(err, MR_LIMIT, "a dimension of the result is too large");
}

mr_status mr_dim_sum(int64_t *out, int64_t a, int64_t b, mr_error *err)
{
    if (a != 0 && b != 0 && (a < 0 || b < 0))
        *out = MR_UNKNOWN;
    else if (!mr_add(out, a, b))
        return too_large(err);
    return MR_OK;
}

mr_status mr_dim_times(int64_t *out, int64_t a, int64_t b, mr_error *err)
{
    const bool trivial = a == 0 || a == 1 || b == 0 || b == 1;
    if (!trivial && (a < 0 || b < 0))
        *out = MR_UNKNOWN;
    else if (!mr_mul(out, a, b))
        return too_large(err);
    return MR_OK;
}

mr_status mr_dim_product(int64_t *out, const int64_t *dims, int count, mr_error *err)
{
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        MR_TRY(mr_dim_times(&product, product, dims[i], err));
    *out = product;
    return MR_OK;
}

mr_around mr_shape_around(const mr_shape *shape, int axis)
{
    return (mr_around){mr_shape_product(shape, 0, axis), shape->dims[axis],
                       mr_shape_product(shape, axis + 1, shape->rank)};
}

mr_status mr_call_axis(int *out, const mr_call *call, int64_t otherwise, mr_error *err)
{
    return mr_axis(out, mr_node_int(call->node, "axis", otherwise), call->in[0]->shape.rank, err);
}

mr_status mr_call_axis_or_flat(mr_shape *shape, int *axis, const mr_call *call, mr_error *err)
{
    const mr_shape *data = &call->in[0]->shape;
    *shape = *data;
    if (mr_node_attr(call->node, "axis"))
        return mr_call_axis(axis, call, 0, err);
    *axis = 0;
    shape->rank = 1;
    return mr_dim_product(&shape->dims[0], data->dims, data->rank, err);
}

mr_status mr_call_check_time(const mr_call *call, mr_error *err)
{
    return mr_deadline_check(&call->runtime->deadline, "the run", err);
}

mr_status mr_index(int64_t *out, int64_t index, int64_t size, mr_error *err)
{
    if (index < -size || index >= size)
        return mr_fail(err, MR_INVALID,
                       "index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                       size);
    *out = index < 0 ? index + size : index;
    return MR_OK;
}

mr_status mr_scratch_array(mr_array *out, const mr_call *call, mr_dtype dtype,
                           const mr_shape *shape, mr_error *err)
{
    *out = (mr_array){.dtype = dtype, .shape = *shape};
    const int64_t size_bytes = mr_array_bytes(out);
    const int64_t limit_bytes = call->runtime ? call->runtime->memory_limit_bytes : 0;
    if (size_bytes < 0 || (limit_bytes > 0 && size_bytes > limit_bytes))
        return mr_fail(err, MR_LIMIT,
                       "a working array of %s is past the memory limit of %" PRId64 " bytes",
                       mr_array_label(out).text, limit_bytes);
    out->data = mr_arena_buffer(call->scratch, (size_t)size_bytes, 1);
    return out->data ? MR_OK : mr_no_memory(err);
}

mr_status mr_input_as(void *out, const mr_call *call, int slot, mr_dtype dtype, mr_error *err)
{
    const mr_array *in = mr_call_input(call, slot);
    mr_array copy = {.data = in ? in->data : NULL};
    if (in && in->dtype != dtype) {
        MR_TRY(mr_scratch_array(&copy, call, dtype, &in->shape, err));
        mr_loop_convert(call->runtime ? call->runtime->pool : NULL, &copy, in);
        MR_TRY(mr_budget_check(err));
    }
    memcpy(out, (const void *)&copy.data, sizeof copy.data);
    return MR_OK;
}
