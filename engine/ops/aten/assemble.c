/* PyTorch's constructors, and the operators that put a new tensor together from whole ones. */
#include "base/checked.h"
#include "engine/ops/aten/aten.h"

static const mr_array *arange(mr_composer *c)
{
    const mr_dtype type = mr_dtype_is_float(mr_aten_result_type(c->node)) ? MR_F64 : MR_I64;
    return mr_aten_result(c, mr_apply(c, "Range",
                                      MR_OPERANDS(mr_aten_value_or(c, "start", type, 0),
                                                  mr_aten_value_or(c, "end", type, 0),
                                                  mr_aten_value_or(c, "step", type, 1)),
                                      MR_NO_ATTRS));
}

/* The detail is set for ones. An `empty` tensor is given zeros.
 * Without `size`, the shape is that of operand 0. */
static const mr_array *full(mr_composer *c)
{
    const mr_array *like = mr_node_attr(c->node, "size") ? NULL : mr_aten_needed(c, "self");
    const mr_shape shape = like ? like->shape : mr_aten_sizes(c, "size");
    const mr_dtype type = mr_aten_result_type(c->node);
    return mr_aten_spread(c, mr_aten_value_or(c, "fill_value", type, c->detail != NULL), &shape);
}

static const mr_array *scalar(mr_composer *c)
{
    return mr_aten_present(c, mr_aten_value(c, "s", mr_aten_result_type(c->node)), "s");
}

/* With a detail it stacks them, along a new axis. */
static const mr_array *cat(mr_composer *c)
{
    const mr_array **parts = (const mr_array **)mr_arena_alloc(
        c->call->scratch, (size_t)c->in_count, sizeof(mr_array *));
    const int64_t axis = mr_aten_int(c, "dim", 0);
    int count = 0;
    if (!parts)
        return mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
    for (int i = 0; i < c->in_count; i++) {
        if (c->in[i] && c->detail)
            parts[count++] =
                mr_apply2(c, "Unsqueeze", mr_aten_result(c, c->in[i]), mr_aten_list(c, axis));
        /* An empty list goes with any shape. */
        else if (c->in[i] && !mr_shape_same(&c->in[i]->shape, &(mr_shape){1, {0}}))
            parts[count++] = mr_aten_result(c, c->in[i]);
    }
    return count ? mr_aten_along(c, "Concat", parts, count, axis) : mr_aten_result(c, c->in[0]);
}

/* A shape with ones in front, up to a rank. */
static mr_shape raised(const mr_shape *shape, int rank)
{
    mr_shape longer = {.rank = (int)mr_max(rank, shape->rank)};
    for (int i = 0, extra = longer.rank - shape->rank; i < longer.rank; i++)
        longer.dims[i] = i < extra ? 1 : shape->dims[i - extra];
    return longer;
}

static const mr_array *repeat(mr_composer *c)
{
    const mr_shape given = mr_aten_sizes(c, c->detail);
    const mr_shape times = raised(&given, c->in[0]->shape.rank);
    const mr_shape shape = raised(&c->in[0]->shape, times.rank);
    const mr_array *list = mr_shape_known(&times)
                               ? mr_literal_ints(c, times.dims, times.rank)
                               : mr_compose_array(c, MR_I64, &(mr_shape){1, {times.rank}});
    return mr_apply2(c, "Tile", mr_compose_reshaped(c, c->in[0], &shape), list);
}

static const mr_array *repeat_each(mr_composer *c)
{
    const mr_array *x = mr_node_attr(c->node, "dim") ? c->in[0] : mr_aten_flat(c, c->in[0]);
    const int axis = mr_aten_axis(c, mr_aten_int(c, "dim", 0), x->shape.rank);
    const int64_t times = mr_aten_int(c, "repeats", 1);
    mr_shape size = {1, {MR_UNKNOWN}};
    if (times >= 0 && x->shape.dims[axis] >= 0 && !mr_mul(size.dims, times, x->shape.dims[axis]))
        return mr_compose_fail(c, MR_INVALID, "the result is too large");
    mr_array *index = mr_compose_table(c, MR_I64, &size);
    for (int64_t i = 0; index->data && i < size.dims[0]; i++)
        ((int64_t *)index->data)[i] = i / times;
    return mr_aten_along(c, "Gather", MR_OPERANDS(x, index), axis);
}

static const mr_array *flip(mr_composer *c)
{
    const mr_shape axes = mr_aten_ints(c, "dims");
    const mr_array *back = mr_aten_list(c, -1);
    const mr_array *x = c->in[0];
    for (int i = 0; i < axes.rank && x->shape.rank > 0; i++)
        x = mr_apply(
            c, "Slice",
            MR_OPERANDS(x, back, mr_aten_list(c, INT64_MIN), mr_aten_list(c, axes.dims[i]), back),
            MR_NO_ATTRS);
    return x;
}

/* Without `dims` it rolls the elements in row-major order. */
static const mr_array *roll(mr_composer *c)
{
    const mr_shape shifts = mr_aten_ints(c, "shifts");
    const mr_shape axes = mr_aten_ints(c, "dims");
    const mr_array *x = axes.rank ? c->in[0] : mr_aten_flat(c, c->in[0]);
    for (int i = 0; i < shifts.rank && mr_shape_count(&x->shape) > 0; i++) {
        const int axis = mr_aten_axis(c, axes.dims[i], x->shape.rank);
        const int64_t cut = -(shifts.dims[i] % mr_max(x->shape.dims[axis], 1));
        if (shifts.dims[i] == MR_ATEN_OPEN)
            return mr_compose_unknown();
        x = mr_aten_along(c, "Concat",
                          MR_OPERANDS(mr_aten_slice(c, x, axis, cut, INT64_MAX),
                                      mr_aten_slice(c, x, axis, 0, cut)),
                          axis);
    }
    return mr_compose_reshaped(c, x, &c->in[0]->shape);
}

/* The detail is set for the upper one. */
static const mr_array *triangle(mr_composer *c)
{
    return mr_apply(
        c, "Trilu",
        MR_OPERANDS(c->in[0], mr_aten_tensor(c, "diagonal")
                                  ? mr_aten_tensor(c, "diagonal")
                                  : mr_literal(c, MR_I64, (double)mr_aten_int(c, "diagonal", 0))),
        MR_ATTRS(MR_INT_ATTR("upper", c->detail != NULL)));
}

/* An operand of meshgrid lies along an axis of its own. */
static const mr_array *laid_out(mr_composer *c, int slot)
{
    if (!c->in[slot] || !c->detail)
        return mr_aten_present(c, c->in[slot], "tensors");
    const bool swaps =
        slot < 2 && c->in_count > 1 && mr_node_string(c->node, "indexing", "")[0] == 'x';
    mr_shape shape = raised(&(mr_shape){0}, c->in_count);
    shape.dims[swaps ? 1 - slot : slot] = mr_shape_count(&c->in[slot]->shape);
    return mr_compose_reshaped(c, c->in[slot], &shape);
}

/* The detail is set for meshgrid. */
static const mr_array *broadcast_all(mr_composer *c)
{
    mr_shape shape = {0};
    if (c->detail && c->in_count > MR_MAX_RANK)
        return mr_compose_fail(c, MR_UNSUPPORTED, "more than %d axes", MR_MAX_RANK);
    for (int slot = 0; slot < c->in_count; slot++) {
        const mr_array *x = laid_out(c, slot);
        c->status = c->status == MR_OK ? mr_broadcast(&shape, &x->shape, c->err) : c->status;
    }
    for (int slot = 1; slot < c->in_count; slot++)
        mr_compose_yield(c, slot, mr_aten_spread(c, laid_out(c, slot), &shape));
    return mr_aten_spread(c, laid_out(c, 0), &shape);
}

static void types_of_operands(mr_call *call)
{
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i] && mr_call_input(call, i))
            call->out[i]->dtype = call->in[i]->dtype;
}

#define FILL "fill_value:s " MR_ATEN_PLACE
#define LIKE(op, with)                                                                   \
    MR_ATEN_WITH("new_" op, 1, "size:I " FILL, full, with, .shape_only = MR_OPERAND(0)), \
        MR_ATEN_WITH(op "_like", 1, FILL, full, with, .shape_only = MR_OPERAND(0))
#define FULL(op, with) MR_ATEN_OP(op, 0, "size:I " FILL, full, with), LIKE(op, with)
#define RANGE(op) MR_ATEN_OP(op, 0, "start:s end:s step:s " MR_ATEN_PLACE, arange, NULL)
#define JOIN(op, with) \
    MR_ATEN_WITH(op, 1, "dim:i", cat, with, MR_DOMAINS({MR_OPERANDS_FROM(0), MR_AS_RESULT}))
#define MOVE(op, attributes, definition, with) \
    MR_ATEN_WITH(op, 1, attributes, definition, with, .flags = MR_OP_MOVES)
#define TRIANGLE(op, with) \
    MR_ATEN_WITH(op, 1, "diagonal:i", triangle, with, .flags = MR_OP_IN_PLACE)
#define BROADCAST(op, with)                                                       \
    {                                                                             \
        MR_ATEN_MOVE(op, 1, "indexing:s"), MR_COMPOSED_WITH(broadcast_all, with), \
            .max_outputs = MR_VARIADIC, .result_types = types_of_operands,        \
            .aliasing = MR_ALIASES_EACH                                           \
    }

const mr_op mr_ops_aten_assemble[] = {
    RANGE("arange"),
    RANGE("arange.start"),
    RANGE("arange.start_step"),
    FULL("zeros", NULL),
    FULL("ones", "ones"),
    FULL("full", NULL),
    LIKE("empty", NULL),
    MR_ATEN_OP("empty.memory_format", 0, "size:I " MR_ATEN_PLACE, full, NULL),
    MR_ATEN_OP("empty_strided", 0, "size:I stride:I " MR_ATEN_PLACE, full, NULL),
    MR_ATEN_OP("empty_permuted", 0, "size:I physical_layout:I " MR_ATEN_PLACE, full, NULL),
    MR_ATEN_OP("scalar_tensor", 0, "s:s " MR_ATEN_PLACE, scalar, NULL),
    JOIN("cat", NULL),
    JOIN("concat", NULL),
    JOIN("stack", "stack"),
    MOVE("repeat", "repeats:I", repeat, "repeats"),
    MOVE("tile", "dims:I", repeat, "dims"),
    MOVE("repeat_interleave.self_int", "repeats:i dim:i output_size:i", repeat_each, NULL),
    MOVE("flip", "dims:I", flip, NULL),
    MOVE("roll", "shifts:I dims:I", roll, NULL),
    TRIANGLE("tril", NULL),
    TRIANGLE("tril_", NULL),
    TRIANGLE("triu", "upper"),
    TRIANGLE("triu_", "upper"),
    BROADCAST("broadcast_tensors", NULL),
    BROADCAST("meshgrid", "grid"),
    BROADCAST("meshgrid.indexing", "grid"),
    {0},
};
