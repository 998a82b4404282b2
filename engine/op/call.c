#include "engine/op/call.h"

#include <inttypes.h>

#include "engine/graph/convert.h"

static mr_status operand_ints(mr_ints *out, const mr_call *call, int slot, mr_error *err)
{
    const mr_array *operand = call->in[slot];
    if (operand->dtype != MR_DTYPE_UNKNOWN && !mr_dtype_in(operand->dtype, MR_INTEGERS))
        return mr_fail(err, MR_INVALID, "operand %d must hold integers, but is %s", slot,
                       mr_array_label(operand).text);
    *out = (mr_ints){.given = true, .count = mr_shape_count(&operand->shape)};
    if (out->count < 0 || (out->count > 0 && !operand->data))
        return MR_OK;
    out->known = true;
    if (operand->dtype == MR_I64 && operand->data) {
        out->values = operand->data;
        return MR_OK;
    }
    int64_t *values = mr_arena_alloc(call->scratch, (size_t)out->count, sizeof *values);
    if (!values)
        return mr_no_memory(err);
    for (int64_t i = 0; i < out->count; i++)
        values[i] = mr_get_int(operand->data, operand->dtype, i);
    out->values = values;
    return MR_OK;
}

mr_status mr_call_ints(mr_ints *out, const mr_call *call, const char *attr, int slot, mr_error *err)
{
    *out = (mr_ints){0};
    const mr_attr *found = attr ? mr_node_attr(call->node, attr) : NULL;
    if (!found)
        return mr_call_input(call, slot) ? operand_ints(out, call, slot, err) : MR_OK;
    if (found->type != MR_ATTR_INTS && found->type != MR_ATTR_INT)
        return mr_fail(err, MR_INVALID, "attribute '%s' must hold integers", attr);
    *out = (mr_ints){true, true, (int64_t)found->count, found->ints};
    return MR_OK;
}

mr_status mr_axis(int *out, int64_t axis, int rank, mr_error *err)
{
    if (axis < -rank || axis >= rank)
        return mr_fail(err, MR_INVALID, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return MR_OK;
}

/* Returns false if the two cannot go together. */
static bool broadcast_dim(int64_t *out, int64_t a, int64_t b)
{
    if (a == b || b == 1)
        *out = a;
    else if (a == 1)
        *out = b;
    else if (a < 0 && b < 0)
        *out = MR_UNKNOWN; /* either may turn out to be 1 */
    else
        *out = a < 0 ? b : a;
    return a == b || a == 1 || b == 1 || a < 0 || b < 0;
}

mr_status mr_broadcast(mr_shape *shape, const mr_shape *other, mr_error *err)
{
    if (shape->rank < 0 || other->rank < 0) {
        shape->rank = MR_UNKNOWN;
        return MR_OK;
    }
    mr_shape result = {.rank = shape->rank > other->rank ? shape->rank : other->rank};
    for (int back = 1; back <= result.rank; back++) {
        const int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        const int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (!broadcast_dim(&result.dims[result.rank - back], a, b))
            return mr_fail(err, MR_INVALID, "shapes %s and %s do not broadcast",
                           mr_shape_label(shape).text, mr_shape_label(other).text);
    }
    *shape = result;
    return MR_OK;
}

mr_status mr_call_same_types(const mr_call *call, int from, int to, mr_error *err)
{
    int first = -1;
    for (int slot = from; slot < to && slot < call->in_count; slot++) {
        if (!call->in[slot] || call->in[slot]->dtype == MR_DTYPE_UNKNOWN)
            continue;
        if (first < 0)
            first = slot;
        if (call->in[slot]->dtype != call->in[first]->dtype)
            return mr_fail(err, MR_INVALID, "operand %d is %s, but operand %d is %s", first,
                           mr_dtype_name(call->in[first]->dtype), slot,
                           mr_dtype_name(call->in[slot]->dtype));
    }
    return MR_OK;
}

mr_status mr_infer_same_shape(mr_call *call, mr_error *err)
{
    (void)err;
    if (call->out[0])
        call->out[0]->shape = call->in[0]->shape;
    return MR_OK;
}

mr_status mr_call_allocate(mr_call *call, int slot, mr_error *err)
{
    mr_array *result = call->out[slot];
    const int64_t limit_bytes = call->runtime->memory_limit_bytes;
    if (limit_bytes > 0 && mr_array_bytes(result) > limit_bytes)
        return mr_fail(err, MR_LIMIT,
                       "a result of %s is past the memory limit of %" PRId64 " bytes",
                       mr_array_label(result).text, limit_bytes);
    if (result->data && !result->owned)
        return MR_OK; /* `infer` settled its shape after all */
    mr_array_free(result);
    return mr_array_new(result, result->dtype, &result->shape, err);
}
