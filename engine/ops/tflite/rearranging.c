/* TFLite's operators that reverse axes, or move blocks of an image into the batch and back. */
#include "engine/ops/tflite/quantisation.h"

static const mr_array *reverse(mr_composer *c)
{
    mr_tflite_list axes;
    if (!mr_tflite_ints(&axes, c, 1, MR_UNKNOWN))
        return mr_compose_unknown();
    const mr_array *back = mr_literal_ints(c, (const int64_t[]){-1}, 1);
    const mr_array *end = mr_literal_ints(c, (const int64_t[]){INT64_MIN}, 1);
    const mr_array *y = c->in[0];
    for (int i = 0; i < axes.count; i++)
        y = mr_apply(c, "Slice",
                     MR_OPERANDS(y, back, end, mr_literal_ints(c, axes.at + i, 1), back),
                     MR_NO_ATTRS);
    return y;
}

/* ONNX's wants the two axes first. */
static const mr_array *reverse_sequence(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    int time = 0;
    int batch = 0;
    if (!mr_tflite_axis(&time, c, mr_tflite_recorded_option(c, "seq_dim"), rank) ||
        !mr_tflite_axis(&batch, c, mr_node_int(c->node, "batch_dim", 0), rank) || time == batch)
        return mr_compose_fail(c, MR_INVALID, "seq_dim and batch_dim must differ");
    int64_t order[MR_MAX_RANK] = {time, batch};
    int64_t back[MR_MAX_RANK];
    for (int axis = 0, placed = 2; axis < rank; axis++)
        if (axis != time && axis != batch)
            order[placed++] = axis;
    for (int axis = 0; axis < rank; axis++)
        back[order[axis]] = axis;
    const mr_array *x = mr_apply_transpose(c, c->in[0], order, rank);
    x = mr_apply2(c, "ReverseSequence", x, mr_apply_cast(c, c->in[1], MR_I64));
    return mr_apply_transpose(c, x, back, rank);
}

/* A sequence [batch, length, channels] is taken as an image of width 1. */
typedef struct blocks {
    int64_t dims[4];
    int64_t size[2];
    int64_t margins[8]; /* before and then after each axis */
} blocks;

static bool read_blocks(blocks *b, mr_composer *c)
{
    const mr_shape *shape = &c->in[0]->shape;
    const int spatial = shape->rank - 2;
    mr_tflite_list size;
    mr_tflite_list margins;
    if (spatial != 1 && !mr_tflite_has_rank(c, 0, 4))
        return false;
    if (!mr_tflite_ints(&size, c, 1, spatial) || !mr_tflite_ints(&margins, c, 2, 2 * spatial) ||
        mr_shape_count(shape) < 0)
        return false;
    *b = (blocks){{shape->dims[0], 1, 1, shape->dims[spatial + 1]}, {1, 1}, {0}};
    for (int64_t i = 0; i < spatial; i++) {
        b->dims[1 + i] = shape->dims[1 + i];
        b->size[i] = size.at[i];
        b->margins[1 + i] = margins.at[2 * i];
        b->margins[5 + i] = margins.at[2 * i + 1];
        if (size.at[i] < 1 || margins.at[2 * i] < 0 || margins.at[2 * i + 1] < 0 ||
            b->dims[0] > INT32_MAX || b->dims[1 + i] > INT32_MAX)
            mr_compose_fail(c, MR_INVALID,
                            "its blocks must be positive, and its margins not negative");
    }
    return c->status == MR_OK;
}

static const mr_array *as_image(mr_composer *c, const mr_array *x, const int64_t dims[4], int rank)
{
    return mr_compose_reshaped(c, x,
                               rank == 4 ? &(mr_shape){4, {dims[0], dims[1], dims[2], dims[3]}}
                                         : &(mr_shape){3, {dims[0], dims[1], dims[3]}});
}

static const mr_array *space_to_batch(mr_composer *c)
{
    blocks b;
    if (!read_blocks(&b, c))
        return mr_compose_unknown();
    const double zero = (double)mr_tflite_quantisation(c, MR_TFLITE_RESULT).zero_points[0];
    const mr_array *x =
        mr_apply(c, "Pad",
                 MR_OPERANDS(as_image(c, c->in[0], b.dims, 4), mr_literal_ints(c, b.margins, 8),
                             mr_literal(c, c->in[0]->dtype, zero)),
                 MR_NO_ATTRS);
    const int64_t *dims = x->shape.dims;
    const mr_shape cut = {
        6, {dims[0], dims[1] / b.size[0], b.size[0], dims[2] / b.size[1], b.size[1], dims[3]}};
    x = mr_apply_transpose(c, mr_compose_reshaped(c, x, &cut), (const int64_t[]){2, 4, 0, 1, 3, 5},
                           6);
    if (c->status != MR_OK)
        return mr_compose_unknown();
    const int64_t moved[4] = {mr_shape_product(&x->shape, 0, 3), cut.dims[1], cut.dims[3],
                              cut.dims[5]};
    return as_image(c, x, moved, c->in[0]->shape.rank);
}

static const mr_array *batch_to_space(mr_composer *c)
{
    blocks b;
    if (!read_blocks(&b, c))
        return mr_compose_unknown();
    const int64_t batch = b.dims[0] / b.size[0] / b.size[1];
    const mr_shape cut = {6, {b.size[0], b.size[1], batch, b.dims[1], b.dims[2], b.dims[3]}};
    const int64_t whole[4] = {batch, b.dims[1] * b.size[0], b.dims[2] * b.size[1], b.dims[3]};
    const mr_array *x = mr_apply_transpose(c, mr_compose_reshaped(c, c->in[0], &cut),
                                           (const int64_t[]){2, 3, 0, 4, 1, 5}, 6);
    int64_t ends[4];
    for (int axis = 0; axis < 4; axis++)
        if ((ends[axis] = whole[axis] - b.margins[4 + axis]) < b.margins[axis])
            return mr_compose_fail(c, MR_INVALID, "it crops more than there is");
    x = mr_apply(c, "Slice",
                 MR_OPERANDS(as_image(c, x, whole, 4), mr_literal_ints(c, b.margins, 4),
                             mr_literal_ints(c, ends, 4)),
                 MR_NO_ATTRS);
    return as_image(c, x, x->shape.dims, c->in[0]->shape.rank);
}

#define BLOCKS                                                                    \
    MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 1)}, {MR_OPERAND(2), MR_RANGE(0, 0)}), \
        .flags = MR_OP_MOVES

const mr_op mr_ops_tflite_rearranging[] = {
    {MR_TFLITE_OP("REVERSE_V2", 2, 2, ""), MR_COMPOSED(reverse),
     MR_DOMAINS({MR_OPERAND(1), MR_AXES}), .flags = MR_OP_MOVES},
    {MR_TFLITE_OP("REVERSE_SEQUENCE", 2, 2, "seq_dim:i batch_dim:i"), MR_COMPOSED(reverse_sequence),
     MR_DOMAINS({MR_OPERAND(1), MR_LENGTHS, .attr = "seq_dim"}), .flags = MR_OP_MOVES},
    {MR_TFLITE_OP("SPACE_TO_BATCH_ND", 3, 3, ""), MR_COMPOSED(space_to_batch), BLOCKS},
    {MR_TFLITE_OP("BATCH_TO_SPACE_ND", 3, 3, ""), MR_COMPOSED(batch_to_space), BLOCKS},
    {0},
};
