/* PyTorch's operators that read or write the elements which tensors of indices name. */
#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/ops/aten/aten.h"

static const mr_array *positions_in(mr_composer *c)
{
    return mr_compose_not_negative(c, c->in[1], "an index");
}

static const mr_array *embedding(mr_composer *c)
{
    return mr_apply2(c, "Gather", c->in[0], positions_in(c));
}

static const mr_array *index_select(mr_composer *c)
{
    return mr_aten_as_given(c, mr_aten_along(c, "Gather",
                                             MR_OPERANDS(mr_aten_with_axis(c, c->in[0]),
                                                         mr_aten_with_axis(c, positions_in(c))),
                                             mr_aten_int(c, "dim", 0)));
}

static const mr_array *gather(mr_composer *c)
{
    const mr_array *y = mr_aten_along(
        c, "GatherElements",
        MR_OPERANDS(mr_aten_with_axis(c, c->in[0]), mr_aten_with_axis(c, positions_in(c))),
        mr_aten_int(c, "dim", 0));
    return mr_compose_reshaped(c, y, &c->in[1]->shape);
}

static const mr_array *nonzero(mr_composer *c)
{
    const mr_array *found = mr_apply1(c, "NonZero", mr_aten_with_axis(c, c->in[0]));
    return mr_apply1(c, "Transpose", mr_aten_slice(c, found, 0, 0, c->in[0]->shape.rank));
}

static const mr_array *masked_select(mr_composer *c)
{
    mr_shape shape = c->in[0]->shape;
    if ((c->status = mr_broadcast(&shape, &c->in[1]->shape, c->err)) != MR_OK)
        return mr_compose_unknown();
    const mr_array *all = mr_aten_flat(c, mr_aten_spread(c, c->in[0], &shape));
    return mr_apply2(c, "Compress", all, mr_aten_flat(c, mr_aten_spread(c, c->in[1], &shape)));
}

/* What the argument `indices` picks from operand 0. */
typedef struct selection {
    int64_t order[MR_MAX_RANK]; /* the indexed axes, and then the others */
    int count;                  /* of the indexed axes */
    int leading;                /* of the other axes, how many come first in the result */
    const mr_array *tuples; /* the indices, broadcast together and side by side on a last axis */
} selection;

/* A mask stands for the positions of its true elements, along as many axes as it has. */
static void index_by_axis(const mr_array **by_axis, mr_composer *c)
{
    const mr_aten_tensors given = mr_aten_tensors_of(c, "indices");
    const mr_shape *shape = &c->in[0]->shape;
    for (int i = 0, axis = 0; i < given.count; i++) {
        const mr_array *index = given.items[i];
        const bool mask = index && (index->dtype == MR_BOOL || index->dtype == MR_U8);
        const int width = mask ? index->shape.rank : 1;
        if (width == 0 || axis + width > shape->rank) {
            mr_compose_fail(c, width ? MR_INVALID : MR_UNSUPPORTED,
                            width ? "there are more indices than axes"
                                  : "a scalar mask as an index");
            return;
        }
        const mr_array *found = mask ? mr_apply1(c, "NonZero", index) : NULL;
        for (int k = 0; k < width; k++, axis++) {
            if (mask && mr_compose_is_running(c) && index->shape.dims[k] != shape->dims[axis])
                mr_compose_fail(c, MR_INVALID, "the mask does not go with axis %d", axis);
            by_axis[axis] = mask ? mr_apply2(c, "Gather", found, mr_literal(c, MR_I64, k)) : index;
        }
    }
}

/* As in NumPy, the axes of the indices come first, unless the indexed axes are neighbours. */
static selection select_by_indices(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const mr_array *columns[MR_MAX_RANK] = {0};
    selection s = {.tuples = mr_compose_unknown()};
    mr_shape shape = {0};
    index_by_axis(columns, c);
    for (int axis = 0; axis < rank; axis++)
        if (columns[axis])
            s.order[s.count++] = axis;
    for (int axis = 0, next = s.count; axis < rank; axis++)
        if (!columns[axis])
            s.order[next++] = axis;
    if (s.count == 0)
        mr_compose_fail(c, MR_INVALID, "it has no indices");
    for (int i = 0; i < s.count && c->status == MR_OK; i++)
        c->status = mr_broadcast(&shape, &columns[s.order[i]]->shape, c->err);
    if (c->status != MR_OK)
        return s;
    for (int i = 0; i < s.count; i++) {
        const mr_array *index =
            mr_aten_spread(c, mr_apply_cast(c, columns[s.order[i]], MR_I64), &shape);
        columns[i] = mr_apply2(c, "Unsqueeze", index, mr_aten_list(c, -1));
    }
    s.leading = s.order[s.count - 1] - s.order[0] == s.count - 1 ? (int)s.order[0] : 0;
    s.tuples = mr_aten_along(c, "Concat", columns, s.count, -1);
    return s;
}

/* Exchanges the first `before` axes with the `after` that follow them. */
static const mr_array *rotated(mr_composer *c, const mr_array *x, int before, int after)
{
    int64_t order[MR_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++)
        order[i] = i < before + after ? (i + before) % (before + after) : i;
    return x->shape.rank < 0 ? x : mr_apply_transpose(c, x, order, x->shape.rank);
}

static const mr_array *selected(mr_composer *c, const selection *s, const mr_array *indexed_first)
{
    return rotated(c, mr_apply2(c, "GatherND", indexed_first, s->tuples), s->tuples->shape.rank - 1,
                   s->leading);
}

static const mr_array *index_with(mr_composer *c)
{
    const selection s = select_by_indices(c);
    return selected(c, &s, mr_apply_transpose(c, c->in[0], s.order, c->in[0]->shape.rank));
}

static const mr_array *index_put(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const selection s = select_by_indices(c);
    const mr_array *x = mr_apply_transpose(c, c->in[0], s.order, rank);
    const mr_shape shape = selected(c, &s, x)->shape;
    const mr_array *values = mr_apply_cast(c, mr_aten_needed(c, "values"), x->dtype);
    if (!mr_shape_known(&shape) || !mr_shape_known(&values->shape))
        return mr_compose_array(c, x->dtype, &c->in[0]->shape);
    values = rotated(c, mr_aten_spread(c, values, &shape), s.leading, s.tuples->shape.rank - 1);
    const char *reduction = mr_aten_int(c, "accumulate", 0) ? "add" : "none";
    x = mr_apply(c, "ScatterND", MR_OPERANDS(x, s.tuples, values),
                 MR_ATTRS(MR_STRING_ATTR("reduction", reduction)));
    int64_t back[MR_MAX_RANK];
    for (int i = 0; i < rank; i++)
        back[s.order[i]] = i;
    return mr_apply_transpose(c, x, back, rank);
}

static const mr_array *scattered(mr_composer *c, const mr_array *x, const mr_array *index,
                                 const mr_array *values, const char *reduction)
{
    values = mr_aten_spread(c, mr_apply_cast(c, values, x->dtype), &index->shape);
    return mr_apply(c, "ScatterElements", MR_OPERANDS(x, index, values),
                    MR_ATTRS(MR_INT_ATTR("axis", mr_aten_int(c, "dim", 0)),
                             MR_STRING_ATTR("reduction", reduction)));
}

/* `src` may be larger than the index, and only its first elements count. */
static const mr_array *source_for(mr_composer *c, const mr_array *index)
{
    const mr_array *src = mr_aten_tensor(c, "src");
    if (!src)
        return mr_aten_present(c, mr_aten_value(c, "value", c->in[0]->dtype), "value");
    if (!mr_shape_known(&index->shape) || !mr_shape_known(&src->shape))
        return mr_compose_array(c, src->dtype, &index->shape);
    for (int axis = 0; axis < src->shape.rank && axis < index->shape.rank; axis++)
        if (src->shape.dims[axis] != index->shape.dims[axis])
            src = mr_aten_slice(c, src, axis, 0, index->shape.dims[axis]);
    return src;
}

static const mr_array *scatter(mr_composer *c)
{
    const mr_array *index = mr_aten_with_axis(c, positions_in(c));
    return mr_aten_as_given(
        c, scattered(c, mr_aten_with_axis(c, c->in[0]), index, source_for(c, index), c->detail));
}

static const mr_array *scatter_reduce(mr_composer *c)
{
    static const char *const reductions[][2] = {
        {"sum", "add"}, {"mean", "add"}, {"prod", "mul"}, {"amax", "max"}, {"amin", "min"}};
    const char *name = mr_node_string(c->node, "reduce", "");
    size_t how = 0;
    while (how < MR_COUNT(reductions) && strcmp(name, reductions[how][0]) != 0)
        how++;
    if (how == MR_COUNT(reductions))
        return mr_compose_fail(c, MR_UNSUPPORTED, "the reduction '%s'", name);
    const mr_array *index = mr_aten_with_axis(c, positions_in(c));
    const mr_array *src = source_for(c, index);
    const mr_array *x = mr_aten_with_axis(c, c->in[0]);
    const bool with_self = mr_aten_int(c, "include_self", 1);
    /* An extreme may start from any of its values, and the others from their identity. */
    if (!with_self)
        x = scattered(c, x, index, name[0] == 'a' ? src : mr_literal(c, x->dtype, name[0] == 'p'),
                      "none");
    x = scattered(c, x, index, src, reductions[how][1]);
    if (strcmp(name, "mean") != 0)
        return mr_aten_as_given(c, x);
    const mr_array *one = mr_literal(c, MR_I64, 1);
    const mr_array *counts = mr_aten_spread(c, mr_literal(c, MR_I64, with_self), &x->shape);
    counts = mr_apply_cast(c, mr_apply2(c, "Max", scattered(c, counts, index, one, "add"), one),
                           x->dtype);
    if (!mr_dtype_is_float(x->dtype))
        x = mr_apply2(c, "Sub", x, mr_apply2(c, "Mod", x, counts));
    return mr_aten_as_given(c, mr_apply2(c, "Div", x, counts));
}

/* index_copy, index_add and index_fill, whose one list of indices names whole slices. */
static const mr_array *scatter_slices(mr_composer *c)
{
    const mr_array *x = mr_aten_with_axis(c, c->in[0]);
    const int axis = mr_aten_axis(c, mr_aten_int(c, "dim", 0), x->shape.rank);
    const mr_array *source = mr_aten_tensor(c, "source");
    const mr_array *alpha = mr_aten_value(c, "alpha", x->dtype);
    const mr_array *values =
        source ? source : mr_aten_present(c, mr_aten_value(c, "value", x->dtype), "value");
    mr_shape column = {.rank = x->shape.rank};
    mr_shape all = x->shape;
    for (int i = 0; i < column.rank; i++)
        column.dims[i] = 1;
    column.dims[axis] = all.dims[axis] = mr_shape_count(&c->in[1]->shape);
    const mr_array *index = mr_compose_reshaped(c, source ? positions_in(c) : c->in[1], &column);
    return mr_aten_as_given(c, scattered(c, x, mr_aten_spread(c, index, &all),
                                         alpha ? mr_apply2(c, "Mul", values, alpha) : values,
                                         c->detail));
}

/* The n-th true element of the mask takes the n-th element of the source. */
static const mr_array *masked_scatter(mr_composer *c)
{
    mr_shape shape = c->in[0]->shape;
    if ((c->status = mr_broadcast(&shape, &c->in[1]->shape, c->err)) != MR_OK)
        return mr_compose_unknown();
    const mr_array *mask = mr_aten_spread(c, c->in[1], &shape);
    const mr_array *counts = mr_apply2(c, "CumSum", mr_aten_flat(c, mr_apply_cast(c, mask, MR_I64)),
                                       mr_literal(c, MR_I64, 0));
    const mr_array *from_one = mr_aten_along(
        c, "Concat",
        MR_OPERANDS(mr_aten_flat(c, mr_literal(c, c->in[2]->dtype, 0)), mr_aten_flat(c, c->in[2])),
        0);
    return mr_aten_where(c, mask,
                         mr_compose_reshaped(c, mr_apply2(c, "Gather", from_one, counts), &shape),
                         c->in[0]);
}

/* With a detail a negative padding_idx counts from the end, and without one it names no row. */
static int64_t padding_row(const mr_composer *c)
{
    const int64_t row = mr_aten_int(c, "padding_idx", -1);
    const bool from_end = c->detail && row < 0 && mr_node_attr(c->node, "padding_idx");
    return from_end ? row + c->in[0]->shape.dims[0] : row;
}

/* Reduces the rows [from, to) of those that were looked up, without the padding. */
static void reduce_bag(double *bag, const mr_composer *c, const mr_array *rows, int64_t from,
                       int64_t to)
{
    enum {
        SUM,
        MEAN,
        MAX
    };
    const int64_t mode = mr_aten_int(c, "mode", SUM);
    const int64_t padding = padding_row(c);
    const int64_t width = rows->shape.dims[1];
    for (int64_t k = 0; k < width; k++) {
        double count = 0;
        bag[k] = 0;
        for (int64_t i = from; i < to; i++) {
            if (mr_get_int(c->in[1]->data, c->in[1]->dtype, i) == padding)
                continue;
            const double value = ((const double *)rows->data)[i * width + k];
            bag[k] = mode != MAX ? bag[k] + value : count == 0 || value > bag[k] ? value : bag[k];
            count++;
        }
        bag[k] /= mode == MEAN ? fmax(count, 1) : 1;
    }
}

/* The further results serve the backward pass, and differ between PyTorch's own kernels. */
static const mr_array *embedding_bag(mr_composer *c)
{
    const mr_array *offsets = c->in[2];
    const mr_array *weights = mr_aten_value(c, "per_sample_weights", MR_F64);
    if (c->node->output_count > 1)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a use of any result but the first");
    if (c->in[0]->shape.rank != 2 || c->in[1]->shape.rank != 1 || offsets->shape.rank != 1)
        return mr_compose_fail(c, MR_INVALID, "it takes a matrix and two lists");
    const mr_array *rows = mr_apply_cast(c, embedding(c), MR_F64);
    if (weights)
        rows = mr_apply2(c, "Mul", rows,
                         mr_apply2(c, "Unsqueeze", mr_aten_spread(c, weights, &c->in[1]->shape),
                                   mr_aten_list(c, 1)));
    const int64_t starts = offsets->shape.dims[0];
    const int64_t bags = starts - (starts > 0 && mr_aten_int(c, "include_last_offset", 0));
    const int64_t width = c->in[0]->shape.dims[1];
    const int64_t total = c->in[1]->shape.dims[0];
    mr_array *y =
        mr_compose_array(c, MR_F64, &(mr_shape){2, {starts < 0 ? MR_UNKNOWN : bags, width}});
    for (int64_t i = 0; y->data && i < bags; i++) {
        const int64_t from = mr_get_int(offsets->data, offsets->dtype, i);
        const int64_t to =
            i + 1 < starts ? mr_get_int(offsets->data, offsets->dtype, i + 1) : total;
        if (from < 0 || from > to || to > total || (i + 1 == bags && to != total))
            return mr_compose_fail(c, MR_INVALID,
                                   "the offsets must rise, up to the end of the indices");
        reduce_bag((double *)y->data + i * width, c, rows, from, to);
    }
    return mr_aten_result(c, y);
}

#define ALONG_DIM MR_DOMAINS({MR_OPERAND(1), MR_INDICES, .attr = "dim"})
#define BY_INDICES MR_DOMAINS({MR_OPERANDS_FROM(1), .rule = mr_aten_domain_indices})
#define BOTH(op, overload, least, attributes, definition, with, ...)                        \
    MR_ATEN_WITH(op overload, least, attributes, definition, with, .flags = MR_OP_IN_PLACE, \
                 __VA_ARGS__),                                                              \
        MR_ATEN_WITH(op "_" overload, least, attributes, definition, with,                  \
                     .flags = MR_OP_IN_PLACE, __VA_ARGS__)
#define SCATTER(op, overload, attributes, definition, with) \
    BOTH(op, overload, 2, "dim:i " attributes, definition, with, ALONG_DIM)
#define LOOKUP "padding_idx:i scale_grad_by_freq:i sparse:i"
#define BAG(op, with)                                                                \
    MR_ATEN_WITH(op, 3, "mode:i include_last_offset:i " LOOKUP, embedding_bag, with, \
                 .max_outputs = 4,                                                   \
                 MR_DOMAINS({MR_OPERAND(1), MR_INDICES}, {MR_OPERAND(2), MR_RANGE(0, 0)}))

const mr_op mr_ops_aten_indexing[] = {
    MR_ATEN_WITH("embedding", 2, LOOKUP, embedding, NULL, MR_DOMAINS({MR_OPERAND(1), MR_INDICES})),
    BAG("_embedding_bag", NULL),
    BAG("_embedding_bag_forward_only", NULL),
    BAG("embedding_bag.padding_idx", "from the end"),
    MR_ATEN_WITH("gather", 2, "dim:i sparse_grad:i", gather, NULL, ALONG_DIM),
    MR_ATEN_WITH("index_select", 2, "dim:i", index_select, NULL, .flags = MR_OP_MOVES, ALONG_DIM),
    MR_ATEN_WITH("index.Tensor", 1, "", index_with, NULL, .flags = MR_OP_MOVES, BY_INDICES),
    MR_ATEN_OP("nonzero", 1, "", nonzero, NULL),
    MR_ATEN_OP("masked_select", 2, "", masked_select, NULL),
    BOTH("index_put", "", 1, "accumulate:i", index_put, NULL, BY_INDICES),
    BOTH("masked_scatter", "", 3, "", masked_scatter, NULL, ),
    SCATTER("index_copy", "", "", scatter_slices, "none"),
    SCATTER("index_add", "", "alpha:s", scatter_slices, "add"),
    SCATTER("index_fill", ".int_Scalar", "value:s", scatter_slices, "none"),
    SCATTER("scatter", ".src", "", scatter, "none"),
    SCATTER("scatter", ".value", "value:s", scatter, "none"),
    SCATTER("scatter_add", "", "", scatter, "add"),
    SCATTER("scatter_reduce", ".two", "reduce:s include_self:i", scatter_reduce, NULL),
    {0},
};
