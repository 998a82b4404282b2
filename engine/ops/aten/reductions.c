/* PyTorch's reductions, scans, distances and orders. */
#include <math.h>

#include "engine/ops/aten/aten.h"

/* The axes in `dim`, or all if it names none. A scalar has none, whatever `dim` says. */
static mr_shape reduced_axes(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const mr_shape given = mr_aten_ints(c, "dim");
    mr_shape axes = {.rank = rank && given.rank ? given.rank : rank};
    for (int i = 0; i < axes.rank; i++)
        axes.dims[i] = given.rank ? mr_aten_axis(c, given.dims[i], rank) : i;
    return axes;
}

static const mr_array *reduced(mr_composer *c, const char *op, const mr_array *x)
{
    const mr_shape axes = reduced_axes(c);
    return mr_aten_reduce(c, op, x, &axes, mr_aten_int(c, "keepdim", 0));
}

static const mr_array *reduce(mr_composer *c)
{
    return reduced(c, c->detail, mr_aten_result(c, c->in[0]));
}

/* Unlike a sum, it does not round its terms to a `dtype` of 16 bits. */
static const mr_array *mean(mr_composer *c)
{
    const mr_dtype type = mr_aten_result_type(c->node);
    const bool narrows = type != c->in[0]->dtype && mr_dtype_in(type, MR_HALVES);
    return mr_aten_result(
        c, reduced(c, "ReduceMean", mr_apply_cast(c, c->in[0], narrows ? MR_F32 : type)));
}

/* Unlike the others, these reduce nothing if `dim` is an empty list. */
static const mr_array *any_or_all(mr_composer *c)
{
    const mr_attr *dims = mr_node_attr(c->node, "dim");
    const mr_array *x = mr_apply_cast(c, c->in[0], MR_BOOL);
    return mr_aten_result(c, dims && dims->count == 0 ? x : reduced(c, c->detail, x));
}

static const mr_array *variance(mr_composer *c)
{
    const mr_shape axes = reduced_axes(c);
    const mr_array *x = mr_apply_cast(c, c->in[0], MR_F64);
    double count = 1;
    for (int i = 0; i < axes.rank; i++)
        count *= (double)c->in[0]->shape.dims[axes.dims[i]];
    count -= mr_aten_real(c, "correction", mr_aten_int(c, "unbiased", 1) != 0);
    if (c->node->output_count > 1)
        mr_compose_yield(c, 1, mr_aten_result(c, reduced(c, "ReduceMean", x)));
    x = mr_apply2(c, "Sub", x, mr_aten_reduce(c, "ReduceMean", x, &axes, true));
    x = mr_apply2(c, "Div", reduced(c, "ReduceSum", mr_apply2(c, "Mul", x, x)),
                  mr_literal(c, MR_F64, fmax(count, 0)));
    return mr_aten_result(c, c->detail ? mr_apply1(c, c->detail, x) : x);
}

static const mr_array *p_norm(mr_composer *c, const mr_array *x, double p, const mr_shape *axes,
                              bool keep)
{
    x = mr_apply1(c, "Abs", mr_apply_cast(c, x, MR_F64));
    if (isinf(p))
        return mr_aten_result(c,
                              mr_aten_reduce(c, p > 0 ? "ReduceMax" : "ReduceMin", x, axes, keep));
    x = p == 0 ? mr_apply_cast(c, mr_apply_cast(c, x, MR_BOOL), MR_F64)
               : mr_apply2(c, "Pow", x, mr_literal(c, MR_F64, p));
    x = mr_aten_reduce(c, "ReduceSum", x, axes, keep);
    return mr_aten_result(c, p == 0 ? x : mr_apply2(c, "Pow", x, mr_literal(c, MR_F64, 1 / p)));
}

static const mr_array *vector_norm(mr_composer *c)
{
    const mr_shape axes = reduced_axes(c);
    return p_norm(c, c->in[0], mr_aten_real(c, "ord", 2), &axes, mr_aten_int(c, "keepdim", 0));
}

/* The norm is taken over all axes but `dim`, where -1 stands for none. */
static const mr_array *weight_norm(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const int64_t dim = mr_aten_int(c, "dim", 0);
    const int kept = dim == -1 ? -1 : mr_aten_axis(c, dim, rank);
    mr_shape axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != kept)
            axes.dims[axes.rank++] = axis;
    const mr_array *v = mr_aten_widened(c, c->in[0]);
    const mr_array *squares =
        mr_aten_reduce(c, "ReduceSum", mr_apply2(c, "Mul", v, v), &axes, true);
    const mr_array *gain =
        mr_apply2(c, "Div", mr_apply_cast(c, c->in[1], v->dtype), mr_apply1(c, "Sqrt", squares));
    return mr_aten_result(c, mr_apply2(c, "Mul", v, gain));
}

static const mr_array *distances(mr_composer *c, const mr_array *a, const mr_array *b)
{
    return p_norm(c, mr_apply2(c, "Sub", a, b), mr_aten_exact(c->node, "p", 0, 2),
                  &(mr_shape){1, {-1}}, false);
}

static const mr_array *cdist(mr_composer *c)
{
    return distances(c, mr_apply2(c, "Unsqueeze", c->in[0], mr_aten_list(c, -2)),
                     mr_apply2(c, "Unsqueeze", c->in[1], mr_aten_list(c, -3)));
}

/* Each row against each later one. */
static const mr_array *pdist(mr_composer *c)
{
    const int64_t rows = c->in[0]->shape.dims[0];
    if (c->in[0]->shape.rank != 2 || rows > INT32_MAX)
        return mr_compose_fail(c, MR_INVALID, "it takes a matrix");
    const mr_shape pairs = {1, {rows < 0 ? MR_UNKNOWN : rows * (rows - 1) / 2}};
    mr_array *first = mr_compose_array(c, MR_I64, &pairs);
    mr_array *second = mr_compose_array(c, MR_I64, &pairs);
    for (int64_t i = 0, at = 0; second->data && i < rows; i++) {
        for (int64_t k = i + 1; k < rows; k++, at++) {
            ((int64_t *)first->data)[at] = i;
            ((int64_t *)second->data)[at] = k;
        }
    }
    return distances(c, mr_apply2(c, "Gather", c->in[0], first),
                     mr_apply2(c, "Gather", c->in[0], second));
}

/* Operand 0 with an axis, in a type that ONNX can order. */
static const mr_array *ordered(mr_composer *c)
{
    return mr_aten_with_axis(c, c->in[0]->dtype == MR_BOOL ? mr_apply_cast(c, c->in[0], MR_U8)
                                                           : c->in[0]);
}

static const mr_array *position_of(mr_composer *c)
{
    const bool flat = !mr_node_attr(c->node, "dim");
    const bool keep = mr_aten_int(c, "keepdim", 0);
    const mr_array *y = mr_apply(
        c, c->detail, MR_OPERANDS(flat ? mr_aten_flat(c, ordered(c)) : ordered(c)),
        MR_ATTRS(MR_INT_ATTR("axis", mr_aten_int(c, "dim", 0)), MR_INT_ATTR("keepdims", keep)));
    mr_shape ones = {.rank = keep ? c->in[0]->shape.rank : 0};
    for (int i = 0; i < ones.rank; i++)
        ones.dims[i] = 1;
    return flat ? mr_compose_reshaped(c, y, &ones) : mr_aten_as_given(c, y);
}

static const mr_array *greatest(mr_composer *c)
{
    if (c->node->output_count > 1)
        mr_compose_yield(c, 1, position_of(c));
    return reduced(c, "ReduceMax", c->in[0]);
}

static const mr_array *least(mr_composer *c)
{
    if (c->node->output_count > 1)
        mr_compose_yield(c, 1, position_of(c));
    return reduced(c, "ReduceMin", c->in[0]);
}

/* Sorting takes all. With a detail, the positions are the one result. */
static const mr_array *top(mr_composer *c)
{
    const mr_array *x = ordered(c);
    const int axis = mr_aten_axis(c, mr_aten_int(c, "dim", -1), c->in[0]->shape.rank);
    const bool sorts = !mr_node_attr(c->node, "k") && !mr_aten_tensor(c, "k");
    const int64_t count = mr_aten_int(c, "k", x->shape.dims[axis]);
    const mr_array *k = count < 0 && !c->running ? mr_compose_array(c, MR_I64, &(mr_shape){1, {1}})
                                                 : mr_aten_list(c, count);
    const mr_array *y[2];
    mr_apply_many(
        y, 2, c, "TopK", MR_OPERANDS(x, k),
        MR_ATTRS(MR_INT_ATTR("axis", axis),
                 MR_INT_ATTR("largest", mr_aten_int(c, sorts ? "descending" : "largest", !sorts))));
    mr_compose_yield(c, 1, mr_aten_as_given(c, y[1]));
    return mr_aten_result(c, mr_aten_as_given(c, y[c->detail != NULL]));
}

static const mr_array *cumsum(mr_composer *c)
{
    const mr_array *axis = mr_literal(c, MR_I64, (double)mr_aten_int(c, "dim", 0));
    return mr_aten_as_given(
        c, mr_apply2(c, "CumSum", mr_aten_with_axis(c, mr_aten_result(c, c->in[0])), axis));
}

static const mr_array *diff(mr_composer *c)
{
    const int64_t axis = mr_aten_int(c, "dim", -1);
    const int64_t rounds = mr_aten_int(c, "n", 1);
    const mr_dtype type =
        mr_aten_result_type(c->node) == MR_BOOL ? MR_I64 : mr_aten_result_type(c->node);
    const mr_array *x = mr_apply_cast(c, c->in[0], type);
    const mr_array *before = mr_aten_value(c, "prepend", type);
    const mr_array *after = mr_aten_value(c, "append", type);
    if (rounds > MR_MAX_RANK)
        return mr_compose_fail(c, MR_UNSUPPORTED, "n above %d", MR_MAX_RANK);
    x = before && rounds ? mr_aten_along(c, "Concat", MR_OPERANDS(before, x), axis) : x;
    x = after && rounds ? mr_aten_along(c, "Concat", MR_OPERANDS(x, after), axis) : x;
    for (int64_t i = 0; i < rounds; i++) {
        const mr_array *later = mr_aten_slice(c, x, axis, 1, INT64_MAX);
        const mr_array *earlier = mr_aten_slice(c, x, axis, 0, -1);
        x = mr_apply_cast(c, mr_aten_result(c, mr_apply2(c, "Sub", later, earlier)), type);
    }
    return mr_aten_result(c, x);
}

#define ONE "dim:i keepdim:i dtype:s"
#define SOME "dim:I keepdim:i dtype:s"
#define REDUCE(op, attributes, onnx) MR_ATEN_OP(op, 1, attributes, reduce, onnx)
#define MEAN(op, attributes)                                       \
    MR_ATEN_WITH(op, 1, attributes, mean, NULL, .corrected_in = 2, \
                 .corrected_for = "a dtype of 16 bits")
#define TEST(op, onnx)                                                                        \
    MR_ATEN_OP(op, 1, "", any_or_all, onnx), MR_ATEN_OP(op ".dim", 1, ONE, any_or_all, onnx), \
        MR_ATEN_OP(op ".dims", 1, SOME, any_or_all, onnx)
#define SPREAD(op, then)                                              \
    MR_ATEN_OP(op, 1, "unbiased:i", variance, then),                  \
        MR_ATEN_OP(op ".dim", 1, "unbiased:i " SOME, variance, then), \
        MR_ATEN_OP(op ".correction", 1, "correction:s " SOME, variance, then)
#define SORT "dim:i descending:i stable:i"
/* It promises no order for ties. */
#define RANK(op, attributes)                                                                     \
    {                                                                                            \
        MR_ATEN_MOVE(op, 1, attributes), MR_COMPOSED_WITH(top, NULL),                            \
            .max_outputs = 2, .result_types = mr_aten_result_and_indices, .arithmetic = MR_RANKS \
    }

const mr_op mr_ops_aten_reductions[] = {
    MEAN("mean", "dtype:s"),
    MEAN("mean.dim", SOME),
    REDUCE("sum", "dtype:s", "ReduceSum"),
    REDUCE("sum.dim_IntList", SOME, "ReduceSum"),
    REDUCE("prod", "dtype:s", "ReduceProd"),
    REDUCE("prod.dim_int", ONE, "ReduceProd"),
    REDUCE("max", "", "ReduceMax"),
    REDUCE("min", "", "ReduceMin"),
    REDUCE("amax", SOME, "ReduceMax"),
    REDUCE("amin", SOME, "ReduceMin"),
    REDUCE("logsumexp", SOME, "ReduceLogSumExp"),
    TEST("any", "ReduceMax"),
    TEST("all", "ReduceMin"),
    SPREAD("var", NULL),
    SPREAD("std", "Sqrt"),
    MR_ATEN_WITH("var_mean.correction", 1, "correction:s " SOME, variance, NULL, .max_outputs = 2),
    MR_ATEN_OP("linalg_vector_norm", 1, "ord:s " SOME, vector_norm, NULL),
    MR_ATEN_OP("_weight_norm", 2, "dim:i", weight_norm, NULL),
    MR_ATEN_OP("cdist", 2, "p:f compute_mode:i", cdist, NULL),
    MR_ATEN_OP("_cdist_forward", 2, "p:f compute_mode:i", cdist, NULL),
    MR_ATEN_OP("_pdist_forward", 1, "p:f", pdist, NULL),
    MR_ATEN_OP("argmax", 1, ONE, position_of, "ArgMax"),
    MR_ATEN_OP("argmin", 1, ONE, position_of, "ArgMin"),
    MR_ATEN_INDEXED("max.dim", ONE, greatest, "ArgMax"),
    MR_ATEN_INDEXED("min.dim", ONE, least, "ArgMin"),
    RANK("topk", "k:i dim:i largest:i sorted:i"),
    RANK("sort", SORT),
    MR_ATEN_INDEXED("sort.stable", SORT, top, NULL),
    MR_ATEN_OP("argsort", 1, SORT, top, "positions"),
    MR_ATEN_OP("cumsum", 1, "dim:i dtype:s", cumsum, NULL),
    MR_ATEN_OP("diff", 1, "n:i dim:i", diff, NULL),
    {0},
};
