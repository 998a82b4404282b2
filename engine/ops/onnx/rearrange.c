/* Operators that join, repeat or reorder whole regions, each as a few strided copies. */
#include <inttypes.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

static mr_status infer_concat(mr_call *call, mr_error *err)
{
    int axis = 0;
    if (!mr_node_attr(call->node, "axis"))
        return mr_fail(err, MR_INVALID, "the attribute axis is missing");
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    mr_shape shape = call->in[0]->shape;
    int64_t length = 0;
    for (int slot = 0; slot < call->in_count; slot++) {
        const mr_shape *part = &call->in[slot]->shape;
        shape.dims[axis] = MR_UNKNOWN;
        MR_TRY(mr_expect_shape(call, slot, shape, err));
        MR_TRY(mr_dim_sum(&length, length, part->dims[axis], err));
        for (int other = 0; other < shape.rank; other++)
            mr_dim_merge(&shape.dims[other], part->dims[other]);
    }
    shape.dims[axis] = length;
    call->out[0]->shape = shape;
    return MR_OK;
}

static mr_status run_concat(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    mr_layout place = mr_layout_dense(&y->shape);
    for (int slot = 0; slot < call->in_count; slot++) {
        const mr_array *x = call->in[slot];
        mr_loop_copy(call->runtime->pool, y->data, &place, x->data, NULL, &x->shape,
                     mr_dtype_size(y->dtype));
        place.offset += x->shape.dims[axis] * place.strides[axis];
    }
    return MR_OK;
}

static mr_status infer_tile(mr_call *call, mr_error *err)
{
    const mr_shape *from = &call->in[0]->shape;
    mr_shape *shape = &call->out[0]->shape;
    MR_TRY(mr_expect_shape(call, 1, (mr_shape){1, {from->rank}}, err));
    MR_TRY(mr_call_shape(shape, call, NULL, 1, err));
    if (shape->rank < 0)
        return mr_shape_blank(shape, from->rank, err);
    for (int axis = 0; axis < from->rank; axis++)
        MR_TRY(mr_dim_times(&shape->dims[axis], shape->dims[axis], from->dims[axis], err));
    return MR_OK;
}

/* Places one copy in the corner, then repeats what is filled along each axis in turn. */
static mr_status run_tile(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const size_t size = mr_dtype_size(y->dtype);
    const mr_layout corner = mr_layout_dense(&y->shape);
    mr_shape filled = x->shape;
    mr_loop_copy(call->runtime->pool, y->data, &corner, x->data, NULL, &filled, size);
    for (int axis = filled.rank - 1; axis >= 0; axis--) {
        while (filled.dims[axis] < y->shape.dims[axis]) {
            mr_layout next = corner;
            mr_shape part = filled;
            next.offset = filled.dims[axis] * corner.strides[axis];
            part.dims[axis] = mr_min(filled.dims[axis], y->shape.dims[axis] - filled.dims[axis]);
            mr_loop_copy(call->runtime->pool, y->data, &next, y->data, &corner, &part, size);
            filled.dims[axis] += part.dims[axis];
        }
    }
    return MR_OK;
}

static const char *const block_orders[] = {"DCR", "CRD", NULL};

static mr_status supports_blocks(const mr_call *call, mr_error *err)
{
    return mr_supports_choice(call, "mode", block_orders, err);
}

static bool makes_depth(const mr_call *call)
{
    return mr_node_is(call->node, "SpaceToDepth");
}

static mr_status scale_dim(int64_t *dim, int64_t factor, bool divide, mr_error *err)
{
    if (!divide)
        return mr_dim_times(dim, *dim, factor, err);
    if (*dim >= 0 && *dim % factor != 0)
        return mr_fail(err, MR_INVALID, "the blocks do not divide a dimension of %" PRId64, *dim);
    *dim = *dim >= 0 ? *dim / factor : MR_UNKNOWN;
    return MR_OK;
}

static mr_status infer_blocks(mr_call *call, mr_error *err)
{
    const int64_t block = mr_node_int(call->node, "blocksize", 0);
    mr_shape *shape = &call->out[0]->shape;
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 4, err));
    if (block < 1 || block > INT32_MAX)
        return mr_fail(err, MR_INVALID, "blocksize cannot be %" PRId64, block);
    *shape = call->in[0]->shape;
    MR_TRY(scale_dim(&shape->dims[1], block * block, !makes_depth(call), err));
    MR_TRY(scale_dim(&shape->dims[2], block, makes_depth(call), err));
    return scale_dim(&shape->dims[3], block, makes_depth(call), err);
}

/* The spacious side is dense as [batch, channel, row, row in block, column, column in block]. */
static mr_status run_blocks(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const int64_t *deep = makes_depth(call) ? y->shape.dims : x->shape.dims;
    const int64_t block = mr_node_int(call->node, "blocksize", 1);
    const int64_t channels = deep[1] / (block * block);
    const int64_t plane = deep[2] * deep[3];
    const bool channel_first = mr_choice(call, "mode", block_orders) == 1;
    const int64_t in_block = channel_first ? plane : channels * plane;
    const mr_shape shape = {6, {deep[0], channels, deep[2], block, deep[3], block}};
    const mr_layout layout = {0,
                              {deep[1] * plane, channel_first ? block * block * plane : plane,
                               deep[3], block * in_block, 1, in_block}};
    mr_loop_copy(call->runtime->pool, y->data, makes_depth(call) ? &layout : NULL, x->data,
                 makes_depth(call) ? NULL : &layout, &shape, mr_dtype_size(y->dtype));
    return MR_OK;
}

static mr_status infer_reverse(mr_call *call, mr_error *err)
{
    const int64_t batch = mr_node_int(call->node, "batch_axis", 1);
    if ((batch != 0 && batch != 1) || mr_node_int(call->node, "time_axis", 0) != 1 - batch)
        return mr_fail(err, MR_INVALID, "of batch_axis and time_axis, one must be 0 and one 1");
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    MR_TRY(mr_expect(call, 1, MR_INDEX_TYPES, 1, err));
    MR_TRY(mr_expect_shape(call, 1, (mr_shape){1, {call->in[0]->shape.dims[batch]}}, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_reverse(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const int64_t batch = mr_node_int(call->node, "batch_axis", 1);
    const int64_t time = 1 - batch;
    mr_loop_copy_all(call->runtime->pool, y, x);
    for (int64_t i = 0; i < x->shape.dims[batch]; i++) {
        const int64_t length = mr_get_int(call->in[1]->data, call->in[1]->dtype, i);
        if (length < 0 || length > x->shape.dims[time])
            return mr_fail(err, MR_INVALID, "the sequence length %" PRId64 " is out of range",
                           length);
        mr_shape part = x->shape;
        part.dims[batch] = 1;
        part.dims[time] = length;
        mr_layout forwards = mr_layout_dense(&x->shape);
        forwards.offset = i * forwards.strides[batch];
        mr_layout backwards = forwards;
        backwards.offset += (length - 1) * forwards.strides[time];
        backwards.strides[time] *= -1;
        mr_loop_copy(NULL, y->data, &forwards, x->data, &backwards, &part, mr_dtype_size(y->dtype));
    }
    return MR_OK;
}

#define MOVES(op, opset, least, most)                                            \
    .name = (op), .since = (opset), .min_inputs = (least), .max_inputs = (most), \
    .dtypes = MR_MOVABLE, .flags = MR_OP_MOVES

const mr_op mr_ops_rearrange[] = {
    {.name = "Concat",
     .since = 4,
     .min_inputs = 1,
     .max_inputs = MR_VARIADIC,
     .attrs = "axis:i",
     .dtypes = MR_MOVABLE,
     .flags = MR_OP_MOVES | MR_OP_CONCATENATES,
     .infer = infer_concat,
     .run = run_concat,
     .only_copies = mr_copies_sole_operand},
    {MOVES("Tile", 6, 2, 2), .infer = infer_tile, .run = run_tile,
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 2)})},
    {MOVES("DepthToSpace", 1, 1, 1), .attrs = "blocksize:i mode:s", .supports = supports_blocks,
     .infer = infer_blocks, .run = run_blocks},
    {MOVES("SpaceToDepth", 1, 1, 1), .attrs = "blocksize:i mode:s", .supports = supports_blocks,
     .infer = infer_blocks, .run = run_blocks},
    {MOVES("ReverseSequence", 10, 2, 2), .attrs = "batch_axis:i time_axis:i",
     .infer = infer_reverse, .run = run_reverse,
     MR_DOMAINS({MR_OPERAND(1), MR_LENGTHS, .attr = "time_axis"})},
    {0},
};
