/* Operators that pass their operand's elements on in the same order. */
#include <inttypes.h>

#include "engine/graph/convert.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/loops/copy.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

static mr_status run_reshape(mr_call *call, mr_error *err)
{
    (void)err;
    mr_loop_copy_all(call->runtime->pool, call->out[0], call->in[0]);
    return MR_OK;
}

/* Works out the dimension at `open`, if any, or checks the count. Dimensions that were copied
 * from the operand cancel, which settles [N,4,6] to [0,-1] without knowing N. */
static mr_status balance(mr_shape *shape, const mr_shape *from, uint32_t copied, int open,
                         mr_error *err)
{
    int64_t have = 1;
    int64_t want = 1;
    int64_t common = 1;
    for (int axis = 0; axis < from->rank; axis++) {
        int64_t *product = (copied >> axis & 1) ? &common : &have;
        MR_TRY(mr_dim_times(product, *product, from->dims[axis], err));
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis != open && !(copied >> axis & 1))
            MR_TRY(mr_dim_times(&want, want, shape->dims[axis], err));
    }
    if (open >= 0 && (want == 1 || (want > 0 && have >= 0 && have % want == 0))) {
        shape->dims[open] = have / want;
        return MR_OK;
    }
    if (have < 0 || common < 0 || (open < 0 && (have == want || common == 0)))
        return MR_OK;
    return mr_fail(err, MR_INVALID, "cannot reshape %s to %s", mr_shape_label(from).text,
                   mr_shape_label(shape).text);
}

static mr_status infer_reshape(mr_call *call, mr_error *err)
{
    const mr_shape *from = &call->in[0]->shape;
    mr_shape *shape = &call->out[0]->shape;
    const bool zero_copies = mr_node_int(call->node, "allowzero", 0) == 0;
    mr_ints dims;
    MR_TRY(mr_call_ints(&dims, call, NULL, 1, err));
    MR_TRY(mr_shape_blank(shape, dims.count, err));
    if (!dims.known)
        return MR_OK;
    int open = -1;
    uint32_t copied = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t dim = dims.values[axis];
        if (dim == -1 && open < 0) {
            open = axis;
        } else if (dim > 0 || (dim == 0 && !zero_copies)) {
            shape->dims[axis] = dim;
        } else if (dim == 0 && axis < from->rank) {
            shape->dims[axis] = from->dims[axis];
            copied |= 1U << axis;
        } else if (dim < 0 || from->rank >= 0) {
            return mr_fail(err, MR_INVALID, "cannot reshape %s with %" PRId64 " on axis %d",
                           mr_shape_label(from).text, dim, axis);
        }
    }
    return from->rank < 0 ? MR_OK : balance(shape, from, copied, open, err);
}

static mr_status infer_flatten(mr_call *call, mr_error *err)
{
    const mr_shape *from = &call->in[0]->shape;
    mr_shape *shape = &call->out[0]->shape;
    int axis = from->rank;
    if (mr_node_int(call->node, "axis", 1) != from->rank)
        MR_TRY(mr_call_axis(&axis, call, 1, err));
    shape->rank = 2;
    MR_TRY(mr_dim_product(&shape->dims[0], from->dims, axis, err));
    return mr_dim_product(&shape->dims[1], from->dims + axis, from->rank - axis, err);
}

static mr_status infer_squeeze(mr_call *call, mr_error *err)
{
    const mr_shape *from = &call->in[0]->shape;
    mr_ints list;
    mr_axes axes;
    MR_TRY(mr_call_ints(&list, call, "axes", 1, err));
    if (list.count == 0 ? !mr_shape_known(from) : !list.known)
        return mr_shape_blank(&call->out[0]->shape,
                              list.count > 0 ? from->rank - list.count : MR_UNKNOWN, err);
    MR_TRY(mr_axes_from(&axes, &list, 0, from->rank, err));
    mr_shape shape = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        int64_t dim = from->dims[axis];
        if (axes.count == 0 ? dim != 1 : !(axes.mask >> axis & 1))
            shape.dims[shape.rank++] = dim;
        else if (!mr_dim_merge(&dim, 1))
            return mr_fail(err, MR_INVALID, "cannot squeeze axis %d of %s", axis,
                           mr_shape_label(from).text);
    }
    call->out[0]->shape = shape;
    return MR_OK;
}

static mr_status infer_unsqueeze(mr_call *call, mr_error *err)
{
    const mr_shape *from = &call->in[0]->shape;
    mr_shape *shape = &call->out[0]->shape;
    mr_ints list;
    mr_axes axes;
    int64_t rank = 0;
    MR_TRY(mr_call_ints(&list, call, "axes", 1, err));
    if (!list.given)
        return mr_fail(err, MR_INVALID, "the axes are missing");
    MR_TRY(mr_dim_sum(&rank, from->rank, list.count, err));
    MR_TRY(mr_shape_blank(shape, rank, err));
    if (!list.known)
        return MR_OK;
    MR_TRY(mr_axes_from(&axes, &list, 0, shape->rank, err));
    for (int axis = 0, source = 0; axis < shape->rank; axis++)
        shape->dims[axis] = (axes.mask >> axis & 1) ? 1 : from->dims[source++];
    return MR_OK;
}

static mr_status infer_identity(mr_call *call, mr_error *err)
{
    call->out[0]->kind = call->in[0]->kind;
    call->out[0]->optional = call->in[0]->optional;
    return mr_infer_same_shape(call, err);
}

static mr_status run_identity(mr_call *call, mr_error *err)
{
    if (call->in[0]->kind != MR_DENSE)
        return mr_array_clone(call->out[0], call->in[0], err);
    return run_reshape(call, err);
}

static mr_status infer_copy(mr_call *call, mr_error *err)
{
    MR_TRY(infer_identity(call, err));
    if (call->in[0]->kind != MR_DENSE)
        return MR_OK;
    mr_shape least;
    MR_TRY(mr_call_shape(&least, call, "shape", -1, err));
    MR_TRY(mr_infer_broadcast(call, err));
    return mr_broadcast(&call->out[0]->shape, &least, err);
}

static mr_status run_copy(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    if (x->kind != MR_DENSE || mr_shape_count(&x->shape) == mr_shape_count(&y->shape))
        return run_identity(call, err);
    if (mr_dtype_in(x->dtype, MR_PACKED))
        return mr_fail(err, MR_UNSUPPORTED, "cannot broadcast %s", mr_dtype_name(x->dtype));
    mr_layout layout = mr_layout_dense(&x->shape);
    mr_layout_broadcast(&layout, &x->shape, &y->shape);
    mr_loop_copy(call->runtime->pool, y->data, NULL, x->data, &layout, &y->shape,
                 mr_dtype_size(x->dtype));
    return MR_OK;
}

static bool copy_keeps_shape(const mr_graph *graph, const mr_node *node)
{
    return mr_copies_sole_operand(graph, node) && !mr_node_attr(node, "shape");
}

#define RESHAPES(op, opset, least, most, more_flags)                             \
    .name = (op), .since = (opset), .min_inputs = (least), .max_inputs = (most), \
    .dtypes = MR_MOVABLE | MR_PACKED, .flags = MR_OP_RESHAPES | MR_OP_MOVES | (more_flags)

const mr_op mr_ops_reshape[] = {
    {RESHAPES("Reshape", 5, 2, 2, MR_OP_ANY_RANK), .symbolic = MR_SYMBOLIC_RESHAPE,
     .attrs = "allowzero:i", .infer = infer_reshape, MR_DOMAINS({MR_OPERAND(1), MR_NEW_SHAPE}),
     .run = run_reshape},
    {RESHAPES("Flatten", 1, 1, 1, 0), .attrs = "axis:i", .infer = infer_flatten,
     .run = run_reshape},
    {RESHAPES("Squeeze", 1, 1, 2, 0), .attrs = "axes:I", .infer = infer_squeeze,
     MR_DOMAINS({MR_OPERAND(1), MR_AXES}), .run = run_reshape},
    {RESHAPES("Unsqueeze", 1, 1, 2, 0), .attrs = "axes:I", .infer = infer_unsqueeze,
     MR_DOMAINS({MR_OPERAND(1), MR_AXES}), .run = run_reshape},
    {RESHAPES("Identity", 1, 1, 1, MR_OP_ANY_RANK | MR_OP_CONTAINERS), .infer = infer_identity,
     .run = run_identity, .only_copies = mr_copies_sole_operand},
    {.name = "Copy",
     .domain = MR_DOMAIN,
     .since = 0,
     .min_inputs = 1,
     .max_inputs = MR_VARIADIC,
     .attrs = "shape:I",
     .dtypes = MR_MOVABLE | MR_PACKED,
     .flags = MR_OP_MOVES | MR_OP_ANY_RANK | MR_OP_CONTAINERS,
     .shape_only = MR_OPERANDS_FROM(1),
     .infer = infer_copy,
     .run = run_copy,
     .only_copies = copy_keeps_shape},
    {0},
};
