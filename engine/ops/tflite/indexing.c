/* TFLite's operators that gather, scatter and rank by indices, and those that make a tensor from a
 * few numbers. */
#include <string.h>

#include "base/budget.h"
#include "engine/ops/tflite/integer.h"

static const mr_array *indices_in(mr_composer *c, int slot)
{
    return mr_compose_not_negative(c, mr_apply_cast(c, c->in[slot], MR_I64), "an index");
}

static const mr_array *one_int(mr_composer *c, int64_t value)
{
    return mr_literal_ints(c, &value, 1);
}

static const mr_array *filled(mr_composer *c, const mr_array *value, const mr_array *dims)
{
    return mr_apply2(c, "Expand", mr_compose_reshaped(c, value, &(mr_shape){0}),
                     mr_apply_cast(c, dims, MR_I64));
}

static const mr_array *dims_of(mr_composer *c, const mr_shape *shape)
{
    return mr_literal_ints(c, shape->dims, shape->rank);
}

/* The first `batched` axes of the indices go with those of the operand. */
static const mr_array *gather_batches(mr_composer *c, int axis, int batched)
{
    const mr_shape *x = &c->in[0]->shape;
    const mr_shape *at = &c->in[1]->shape;
    if (batched < 0 || batched > axis || batched > at->rank ||
        x->rank + at->rank - batched > MR_MAX_RANK + 1)
        return mr_compose_fail(c, MR_INVALID, "batch_dims does not fit its axis and its indices");
    if (!mr_shape_known(x) || !mr_shape_known(at))
        return mr_compose_unknown();
    mr_shape flat = {4,
                     {mr_shape_product(x, 0, batched), mr_shape_product(x, batched, axis),
                      x->dims[axis], mr_shape_product(x, axis + 1, x->rank)}};
    const mr_array *rows = mr_compose_reshaped(c, c->in[0], &flat);
    flat.dims[2] = mr_shape_product(at, batched, at->rank);
    const mr_array *chosen = mr_compose_reshaped(
        c, indices_in(c, 1), &(mr_shape){4, {flat.dims[0], 1, flat.dims[2], 1}});
    chosen = mr_apply2(c, "Expand", chosen, dims_of(c, &flat));
    mr_shape shape = *x;
    shape.rank = axis;
    for (int i = batched; i < at->rank; i++)
        shape.dims[shape.rank++] = at->dims[i];
    for (int i = axis + 1; i < x->rank; i++)
        shape.dims[shape.rank++] = x->dims[i];
    return mr_compose_reshaped(
        c,
        mr_apply(c, "GatherElements", MR_OPERANDS(rows, chosen), MR_ATTRS(MR_INT_ATTR("axis", 2))),
        &shape);
}

static const mr_array *gather(mr_composer *c)
{
    const int32_t batched = (int32_t)mr_node_int(c->node, "batch_dims", 0);
    int axis = 0;
    if (!mr_tflite_axis(&axis, c, mr_node_int(c->node, "axis", 0), c->in[0]->shape.rank))
        return mr_compose_unknown();
    if (batched != 0)
        return gather_batches(c, axis, batched < 0 ? batched + c->in[1]->shape.rank : batched);
    return mr_apply(c, "Gather", MR_OPERANDS(c->in[0], indices_in(c, 1)),
                    MR_ATTRS(MR_INT_ATTR("axis", axis)));
}

static const mr_array *gather_nd(mr_composer *c)
{
    return mr_apply2(c, "GatherND", c->in[0], indices_in(c, 1));
}

static const mr_array *embedding(mr_composer *c)
{
    const mr_dtype dtype = mr_tflite_result_type(c);
    const mr_array *table = dtype == c->in[1]->dtype ? c->in[1] : mr_tflite_hybrid_weights(c, 1);
    mr_tflite_has_rank(c, 0, 1);
    return mr_apply_cast(c, mr_apply2(c, "Gather", table, indices_in(c, 0)), dtype);
}

static const mr_array *scatter(mr_composer *c, const mr_array *onto, const mr_array *indices,
                               const mr_array *updates, const char *reduction)
{
    return mr_apply(c, "ScatterND", MR_OPERANDS(onto, indices, updates),
                    MR_ATTRS(MR_STRING_ATTR("reduction", reduction)));
}

static const mr_array *scatter_nd(mr_composer *c)
{
    const mr_array *zeros = filled(c, mr_literal(c, c->in[1]->dtype, 0), c->in[2]);
    return scatter(c, zeros, indices_in(c, 0), c->in[1], "add");
}

static const mr_array *sparse_to_dense(mr_composer *c)
{
    const mr_shape *at = &c->in[0]->shape;
    const mr_shape rows = {2, {at->rank > 0 ? at->dims[0] : 1, at->rank > 1 ? at->dims[1] : 1}};
    if (!mr_shape_known(at))
        return mr_compose_unknown();
    const mr_array *values = mr_apply2(c, "Expand", c->in[2], one_int(c, rows.dims[0]));
    return scatter(c, filled(c, c->in[3], c->in[1]),
                   mr_compose_reshaped(c, indices_in(c, 0), &rows), values, "none");
}

/* The detail is the reduction. Rows with a negative id go into one more segment, which is dropped.
 */
static const mr_array *segments(mr_composer *c)
{
    const char *reduction = c->detail;
    const mr_array *x = c->in[0];
    const mr_array *ids = mr_apply_cast(c, c->in[1], MR_I64);
    const mr_array *zero = one_int(c, 0);
    const mr_array *one = one_int(c, 1);
    if (x->dtype != MR_F32 && x->dtype != MR_I32)
        return mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(x->dtype));
    const mr_array *count =
        c->in_count > 2
            ? mr_compose_reshaped(c, indices_in(c, 2), &one->shape)
            : mr_apply2(c, "Max", zero, mr_apply2(c, "Add", mr_apply1(c, "ReduceMax", ids), one));
    const mr_array *rest =
        mr_apply(c, "Shape", MR_OPERANDS(x), MR_ATTRS(MR_INT_ATTR("start", c->in[1]->shape.rank)));
    const mr_array *dims = mr_apply(c, "Concat", MR_OPERANDS(mr_apply2(c, "Add", count, one), rest),
                                    MR_ATTRS(MR_INT_ATTR("axis", 0)));
    const double most = x->dtype == MR_F32 ? 0x1.fffffep127 : INT32_MAX;
    const double start = strcmp(reduction, "min") == 0   ? most
                         : strcmp(reduction, "max") == 0 ? -most - (x->dtype == MR_I32)
                                                         : strcmp(reduction, "mul") == 0;
    ids = mr_apply2(c, "Unsqueeze", ids, one_int(c, -1));
    mr_compose_not_negative(c, mr_apply2(c, "Sub", mr_apply2(c, "Sub", count, one), ids),
                            "the number of segments after an id");
    ids =
        mr_apply(c, "Where", MR_OPERANDS(mr_apply2(c, "Less", ids, zero), count, ids), MR_NO_ATTRS);
    const mr_array *all =
        scatter(c, filled(c, mr_literal(c, x->dtype, start), dims), ids, x, reduction);
    return mr_apply(c, "Slice", MR_OPERANDS(all, zero, count), MR_NO_ATTRS);
}

/* The start is moved so that the update fits. */
static const mr_array *update_slice(mr_composer *c)
{
    const mr_array *x = c->in[0];
    const mr_array *update = c->in[1];
    const int rank = x->shape.rank;
    bool fits = update->dtype == x->dtype && update->shape.rank == rank;
    for (int axis = 0; fits && axis < rank; axis++)
        fits = x->shape.dims[axis] < 0 || update->shape.dims[axis] <= x->shape.dims[axis];
    if (!fits)
        return mr_compose_fail(c, MR_INVALID, "%s does not fit into %s",
                               mr_array_label(update).text, mr_array_label(x).text);
    if (!mr_dtype_in(x->dtype, MR_MOVABLE))
        return mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(x->dtype));
    mr_tflite_list start;
    const bool known = mr_tflite_ints(&start, c, 2, rank);
    mr_array *y = mr_compose_array(c, x->dtype, &x->shape);
    if (!known || !y->data)
        return y;
    memcpy(y->data, x->data, (size_t)mr_array_bytes(y));
    const int64_t size = (int64_t)mr_dtype_size(x->dtype);
    const int64_t row = rank > 0 ? update->shape.dims[rank - 1] : 1;
    for (int64_t from = 0; from < mr_shape_count(&update->shape) && !mr_should_stop(row);
         from += row) {
        int64_t to = 0;
        for (int axis = 0; axis < rank; axis++) {
            const int64_t length = update->shape.dims[axis];
            to = to * x->shape.dims[axis] +
                 mr_clamp(start.at[axis], 0, x->shape.dims[axis] - length) +
                 from / mr_shape_product(&update->shape, axis + 1, rank) % length;
        }
        memcpy((char *)y->data + to * size, (const char *)update->data + from * size,
               (size_t)(row * size));
    }
    return y;
}

static const mr_array *one_hot(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank + 1;
    mr_tflite_list depth;
    int axis = 0;
    if (!mr_tflite_axis(&axis, c, mr_tflite_recorded_option(c, "axis"), rank) ||
        !mr_tflite_ints(&depth, c, 1, 1))
        return mr_compose_unknown();
    const mr_array *given =
        mr_apply2(c, "Unsqueeze", mr_apply_cast(c, c->in[0], MR_I64), one_int(c, axis));
    const mr_array *classes =
        mr_apply(c, "Range",
                 MR_OPERANDS(mr_literal(c, MR_I64, 0), mr_literal(c, MR_I64, (double)depth.at[0]),
                             mr_literal(c, MR_I64, 1)),
                 MR_NO_ATTRS);
    for (int later = axis + 1; later < rank; later++)
        classes = mr_apply2(c, "Unsqueeze", classes, one_int(c, -1));
    const mr_shape scalar = {0};
    return mr_apply(c, "Where",
                    MR_OPERANDS(mr_apply2(c, "Equal", given, classes),
                                mr_compose_reshaped(c, c->in[2], &scalar),
                                mr_compose_reshaped(c, c->in[3], &scalar)),
                    MR_NO_ATTRS);
}

/* Result 1 holds indices, in the type that the file declares. */
static mr_dtype index_type(const mr_node *node)
{
    const mr_tensor *indices = node->output_count > 1 ? node->outputs[1] : NULL;
    return indices && indices->declared ? indices->declared->dtype : MR_I32;
}

static void with_indices(mr_call *call)
{
    if (mr_call_output(call, 1))
        call->out[1]->dtype = index_type(call->node);
}

static const mr_array *top_k(mr_composer *c)
{
    const mr_array *count =
        mr_compose_reshaped(c, mr_apply_cast(c, c->in[1], MR_I64), &(mr_shape){1, {1}});
    const mr_array *results[2];
    mr_apply_many(results, 2, c, "TopK", MR_OPERANDS(c->in[0], count), MR_NO_ATTRS);
    mr_compose_yield(c, 1, mr_apply_cast(c, results[1], index_type(c->node)));
    return results[0];
}

static const mr_array *unique(mr_composer *c)
{
    const mr_array *results[3];
    mr_tflite_has_rank(c, 0, 1);
    mr_apply_many(results, 3, c, "Unique", MR_OPERANDS(c->in[0]),
                  MR_ATTRS(MR_INT_ATTR("sorted", 0)));
    mr_compose_yield(c, 1, mr_apply_cast(c, results[2], index_type(c->node)));
    return results[0];
}

static const mr_array *where_true(mr_composer *c)
{
    return mr_apply1(c, "Transpose", mr_apply1(c, "NonZero", c->in[0]));
}

static const mr_array *fill(mr_composer *c)
{
    return filled(c, c->in[1], c->in[0]);
}

static const mr_array *zeros_like(mr_composer *c)
{
    return filled(c, mr_literal(c, c->in[0]->dtype, 0), mr_apply1(c, "Shape", c->in[0]));
}

static const mr_array *range(mr_composer *c)
{
    return mr_apply(c, "Range", c->in, 3, MR_NO_ATTRS);
}

static const mr_array *rank_of(mr_composer *c)
{
    return mr_literal(c, MR_I32, c->in[0]->shape.rank);
}

static const mr_array *broadcast_shapes(mr_composer *c)
{
    mr_shape shapes[2] = {0};
    for (int slot = 0; slot < 2; slot++) {
        mr_tflite_list dims;
        if (!mr_tflite_ints(&dims, c, slot, MR_UNKNOWN))
            return mr_compose_unknown();
        for (int i = 0; i < dims.count; i++)
            if (i >= MR_MAX_RANK || (shapes[slot].dims[shapes[slot].rank++] = dims.at[i]) < 0)
                return mr_compose_fail(c, MR_INVALID, "operand %d is no shape", slot);
    }
    if (c->status == MR_OK)
        c->status = mr_broadcast(&shapes[0], &shapes[1], c->err);
    return mr_apply_cast(c, dims_of(c, &shapes[0]), c->in[0]->dtype);
}

#define MOVES .flags = MR_OP_MOVES
#define MAKES .flags = MR_OP_CHEAP
#define INDEXED(op, count)                                                    \
    MR_TFLITE_BASE(MR_TFLITE_DOMAIN, op, count, count, ""), .max_outputs = 2, \
                                                            .result_types = with_indices
#define SEGMENTS(op, count, reduction)                                                   \
    {                                                                                    \
        MR_TFLITE_OP(op, count, count, ""), MR_COMPOSED_WITH(segments, reduction),       \
            MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0)}, {MR_OPERAND(2), MR_RANGE(1, 3)}) \
    }

const mr_op mr_ops_tflite_indexing[] = {
    {MR_TFLITE_OP("GATHER", 2, 2, "axis:i batch_dims:i"), MR_COMPOSED(gather),
     MR_DOMAINS({MR_OPERAND(1), MR_INDICES, .attr = "axis"}), MOVES},
    {MR_TFLITE_OP("GATHER_ND", 2, 2, ""), MR_COMPOSED(gather_nd),
     MR_DOMAINS({MR_OPERAND(1), .rule = mr_domain_index_tuples}), MOVES},
    {MR_TFLITE_OP("EMBEDDING_LOOKUP", 2, 2, MR_TFLITE_BLOCKWISE), MR_COMPOSED(embedding),
     MR_DOMAINS({MR_OPERAND(0), MR_INDICES, .of = 1})},
    {MR_TFLITE_OP("SCATTER_ND", 3, 3, ""), MR_COMPOSED(scatter_nd),
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 0)})},
    {MR_TFLITE_OP("SPARSE_TO_DENSE", 4, 4, ""), MR_COMPOSED(sparse_to_dense),
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 0)}, {MR_OPERAND(1), MR_RANGE(1, 3)})},
    SEGMENTS("SEGMENT_SUM", 2, "add"),
    SEGMENTS("UNSORTED_SEGMENT_SUM", 3, "add"),
    SEGMENTS("UNSORTED_SEGMENT_PROD", 3, "mul"),
    SEGMENTS("UNSORTED_SEGMENT_MAX", 3, "max"),
    SEGMENTS("UNSORTED_SEGMENT_MIN", 3, "min"),
    {MR_TFLITE_OP("DYNAMIC_UPDATE_SLICE", 3, 3, ""), MR_COMPOSED(update_slice),
     .flags = MR_OP_IN_PLACE, MR_DOMAINS({MR_OPERAND(2), .rule = mr_domain_write_positions})},
    {MR_TFLITE_OP("ONE_HOT", 4, 4, "axis:i"), MR_COMPOSED(one_hot),
     MR_DOMAINS({MR_OPERAND(0), .rule = mr_domain_classes, .of = 1},
                {MR_OPERAND(1), MR_RANGE(2, 4)})},
    {INDEXED("TOPK_V2", 2), MR_COMPOSED(top_k), .arithmetic = MR_RANKS,
     MR_DOMAINS({MR_OPERAND(1), MR_LENGTHS, .axis = -1})},
    {INDEXED("UNIQUE", 1), MR_COMPOSED(unique), .arithmetic = MR_SELECTS},
    {MR_TFLITE_OP("WHERE", 1, 1, ""), MR_COMPOSED(where_true)},
    {MR_TFLITE_OP("FILL", 2, 2, ""), MR_COMPOSED(fill), MR_DOMAINS({MR_OPERAND(0), MR_RANGE(1, 3)}),
     MAKES},
    {MR_TFLITE_OP("ZEROS_LIKE", 1, 1, ""), MR_COMPOSED(zeros_like), MAKES,
     .shape_only = MR_OPERAND(0)},
    {MR_TFLITE_OP("RANGE", 3, 3, ""), MR_COMPOSED(range), MAKES,
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 1)}, {MR_OPERAND(1), MR_RANGE(2, 8)},
                {MR_OPERAND(2), MR_RANGE(1, 1)})},
    {MR_TFLITE_OP("RANK", 1, 1, ""), MR_COMPOSED(rank_of), MAKES, .shape_only = MR_OPERAND(0)},
    {MR_TFLITE_OP("BROADCAST_ARGS", 2, 2, ""), MR_COMPOSED(broadcast_shapes), MAKES,
     MR_DOMAINS({MR_OPERANDS_FROM(0), MR_RANGE(1, 1)})},
    {0},
};
