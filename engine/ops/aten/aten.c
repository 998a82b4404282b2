/* Reading the arguments of PyTorch's operators, and steps that several families take. */
#include "engine/ops/aten/aten.h"

#include <stdlib.h>
#include <string.h>

mr_dtype mr_aten_result_type(const mr_node *node)
{
    const char *name = mr_node_string(node, "result_type", "");
    for (int dtype = 1; dtype < MR_DTYPE_COUNT; dtype++)
        if (strcmp(name, mr_dtype_name((mr_dtype)dtype)) == 0)
            return (mr_dtype)dtype;
    return MR_DTYPE_UNKNOWN;
}

void mr_aten_result_types(mr_call *call)
{
    if (mr_call_output(call, 0))
        call->out[0]->dtype = mr_aten_result_type(call->node);
}

void mr_aten_result_and_indices(mr_call *call)
{
    mr_aten_result_types(call);
    if (mr_call_output(call, 1))
        call->out[1]->dtype = MR_I64;
}

const mr_array *mr_aten_result(mr_composer *c, const mr_array *x)
{
    return mr_apply_cast(c, x, mr_aten_result_type(c->node));
}

/* The last bits of a factor decide a size: 100 * 0.29 is less than 29. */
static bool needs_all_bits(const mr_node *node, const char *name)
{
    const mr_tensor *x = node->input_count > 0 ? node->inputs[0] : NULL;
    return strcmp(name, "scale_factors") == 0 ||
           (x && x->declared && x->declared->dtype == MR_F64 &&
            (strcmp(name, "eps") == 0 || (strcmp(name, "p") == 0 && strstr(node->op, "dist"))));
}

bool mr_aten_add_reals(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type,
                       const double *reals, size_t count)
{
    float *floats = mr_arena_alloc(&graph->arena, count, sizeof *floats);
    int64_t *bits = mr_arena_copy(&graph->arena, reals, count * sizeof *reals);
    bool exact = true;
    if (!floats || !bits)
        return false;
    for (size_t i = 0; i < count; i++) {
        floats[i] = (float)reals[i];
        exact &= (double)floats[i] == reals[i];
    }
    return mr_graph_add_floats(graph, node, name, type, floats, count) &&
           (exact || !needs_all_bits(node, name) ||
            mr_graph_add_ints(graph, node, "exact_bits", MR_ATTR_INTS, bits, count));
}

double mr_aten_exact(const mr_node *node, const char *name, size_t index, double otherwise)
{
    const mr_attr *rounded = mr_node_attr(node, name);
    const mr_attr *bits = mr_node_attr(node, "exact_bits");
    if (!rounded || index >= rounded->count)
        return otherwise;
    double real = rounded->floats[index];
    if (bits && bits->count == rounded->count)
        memcpy(&real, &bits->ints[index], sizeof real);
    return real;
}

/* The first slot from `from` on that belongs to an argument, or in_count. */
static int slot_of(const mr_composer *c, const char *name, int from)
{
    const mr_attr *names = mr_node_attr(c->node, "operands");
    for (int slot = from; names && slot < c->in_count && (size_t)slot < names->count; slot++)
        if (strcmp(names->strings[slot].bytes, name) == 0)
            return slot;
    return c->in_count;
}

mr_aten_tensors mr_aten_tensors_of(const mr_composer *c, const char *name)
{
    const int first = slot_of(c, name, 0);
    int end = first;
    while (end < c->in_count && slot_of(c, name, end) == end)
        end++;
    return (mr_aten_tensors){c->in + first, end - first};
}

const mr_array *mr_aten_tensor(const mr_composer *c, const char *name)
{
    const int slot = slot_of(c, name, 0);
    return slot < c->in_count ? c->in[slot] : NULL;
}

const mr_array *mr_aten_present(mr_composer *c, const mr_array *x, const char *name)
{
    return x ? x : mr_compose_fail(c, MR_INVALID, "the argument '%s' is missing", name);
}

const mr_array *mr_aten_needed(mr_composer *c, const char *name)
{
    return mr_aten_present(c, mr_aten_tensor(c, name), name);
}

bool mr_aten_is_real(const char *number)
{
    return number[strspn(number, "-0123456789")] != '\0';
}

const mr_array *mr_aten_value(mr_composer *c, const char *name, mr_dtype dtype)
{
    const mr_array *x = mr_aten_tensor(c, name);
    const char *number = mr_node_string(c->node, name, NULL);
    if (!x && number && mr_aten_is_real(number))
        return mr_literal(c, dtype, strtod(number, NULL));
    if (!x && number)
        x = mr_compose_reshaped(c, mr_literal_ints(c, &(int64_t){strtoll(number, NULL, 10)}, 1),
                                &(mr_shape){0});
    return x ? mr_apply_cast(c, x, dtype) : NULL;
}

const mr_array *mr_aten_value_or(mr_composer *c, const char *name, mr_dtype dtype, double otherwise)
{
    const mr_array *x = mr_aten_value(c, name, dtype);
    return x ? x : mr_literal(c, dtype, otherwise);
}

double mr_aten_real(mr_composer *c, const char *name, double otherwise)
{
    const char *number = mr_node_string(c->node, name, NULL);
    if (mr_aten_tensor(c, name))
        mr_compose_fail(c, MR_UNSUPPORTED, "a symbolic '%s'", name);
    return number ? strtod(number, NULL) : otherwise;
}

static int64_t integer_in(const mr_array *x)
{
    const bool known = x && x->data && x->dtype == MR_I64 && x->shape.rank == 0;
    return known ? *(const int64_t *)x->data : MR_ATEN_OPEN;
}

int64_t mr_aten_int(const mr_composer *c, const char *name, int64_t otherwise)
{
    const mr_array *x = mr_aten_tensor(c, name);
    return x ? integer_in(x) : mr_node_int(c->node, name, otherwise);
}

mr_shape mr_aten_ints(mr_composer *c, const char *name)
{
    const mr_attr *attr = mr_node_attr(c->node, name);
    mr_shape list = {0};
    if (attr && attr->count > MR_MAX_RANK)
        mr_compose_fail(c, MR_UNSUPPORTED, "more than %d entries in '%s'", MR_MAX_RANK, name);
    else if (attr)
        list.rank = (int)attr->count;
    for (int i = 0, slot = -1; i < list.rank; i++) {
        list.dims[i] = attr->ints[i];
        if (list.dims[i] == MR_ATEN_OPEN && (slot = slot_of(c, name, slot + 1)) < c->in_count)
            list.dims[i] = integer_in(c->in[slot]);
    }
    return list;
}

mr_shape mr_aten_sizes(mr_composer *c, const char *name)
{
    mr_shape sizes = mr_aten_ints(c, name);
    for (int i = 0; i < sizes.rank; i++) {
        if (sizes.dims[i] < 0 && sizes.dims[i] != MR_ATEN_OPEN)
            mr_compose_fail(c, MR_INVALID, "'%s' has a negative entry", name);
        if (sizes.dims[i] < 0)
            sizes.dims[i] = MR_UNKNOWN;
    }
    return sizes;
}

int mr_aten_axis(mr_composer *c, int64_t axis, int rank)
{
    int found = 0;
    if (c->status == MR_OK)
        c->status = mr_axis(&found, axis, rank ? rank : 1, c->err);
    return c->status == MR_OK ? found : 0;
}

const mr_array *mr_aten_spread(mr_composer *c, const mr_array *x, const mr_shape *shape)
{
    if (!mr_shape_known(shape))
        return mr_compose_array(c, x->dtype, shape);
    if (mr_shape_same(&x->shape, shape))
        return x;
    const mr_array *sizes = mr_literal_ints(c, shape->dims, shape->rank);
    return mr_compose_reshaped(c, mr_apply2(c, "Expand", x, sizes), shape);
}

const mr_array *mr_aten_list(mr_composer *c, int64_t value)
{
    return mr_literal_ints(c, &value, 1);
}

const mr_array *mr_aten_along(mr_composer *c, const char *op, const mr_array *const *operands,
                              int count, int64_t axis)
{
    return mr_apply(c, op, operands, count, MR_ATTRS(MR_INT_ATTR("axis", axis)));
}

const mr_array *mr_aten_where(mr_composer *c, const mr_array *test, const mr_array *yes,
                              const mr_array *no)
{
    return mr_apply(c, "Where", MR_OPERANDS(test, yes, no), MR_NO_ATTRS);
}

const mr_array *mr_aten_slice(mr_composer *c, const mr_array *x, int64_t axis, int64_t start,
                              int64_t end)
{
    return mr_apply(
        c, "Slice",
        MR_OPERANDS(x, mr_aten_list(c, start), mr_aten_list(c, end), mr_aten_list(c, axis)),
        MR_NO_ATTRS);
}

const mr_array *mr_aten_flat(mr_composer *c, const mr_array *x)
{
    return mr_compose_reshaped(c, x, &(mr_shape){1, {mr_shape_count(&x->shape)}});
}

const mr_array *mr_aten_widened(mr_composer *c, const mr_array *x)
{
    return mr_dtype_in(x->dtype, MR_HALVES) ? mr_apply_cast(c, x, MR_F32) : x;
}

const mr_array *mr_aten_with_axis(mr_composer *c, const mr_array *x)
{
    return x->shape.rank == 0 ? mr_aten_flat(c, x) : x;
}

const mr_array *mr_aten_as_given(mr_composer *c, const mr_array *y)
{
    return c->in[0]->shape.rank == 0 ? mr_compose_reshaped(c, y, &c->in[0]->shape) : y;
}

const mr_array *mr_aten_reduce(mr_composer *c, const char *op, const mr_array *x,
                               const mr_shape *axes, bool keep)
{
    return mr_apply(
        c, op, MR_OPERANDS(x, mr_literal_ints(c, axes->dims, axes->rank)),
        MR_ATTRS(MR_INT_ATTR("keepdims", keep), MR_INT_ATTR("noop_with_empty_axes", 1)));
}

static bool is_argument(const mr_domain_query *q, const char *name)
{
    const mr_attr *names = mr_node_attr(q->node, "operands");
    return names && names->strings && (size_t)q->slot < names->count &&
           strcmp(names->strings[q->slot].bytes, name) == 0;
}

mr_values mr_aten_domain_indices(const mr_domain_query *q)
{
    if (!is_argument(q, "indices") || q->node->inputs[q->slot]->value.dtype == MR_BOOL)
        return (mr_values){0};
    return mr_values_between(0, mr_operand_extent(q->node, 0, q->slot - 1) - 1);
}
