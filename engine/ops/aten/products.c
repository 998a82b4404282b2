/* PyTorch's matrix products, its attention, and the layers that multiply by a weight. */
#include <math.h>
#include <stdlib.h>

#include "base/checked.h"
#include "engine/ops/aten/aten.h"

static const mr_array *prelu(mr_composer *c)
{
    mr_shape shape = {.rank = (int)mr_max(c->in[0]->shape.rank - 1, 0)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i ? 1 : mr_shape_count(&c->in[1]->shape);
    return mr_apply2(c, "PRelu", c->in[0], mr_compose_reshaped(c, c->in[1], &shape));
}

static const mr_array *glu(mr_composer *c)
{
    const mr_array *x = c->in[0];
    const int axis = mr_aten_axis(c, mr_aten_int(c, "dim", -1), x->shape.rank);
    const int64_t half = x->shape.dims[axis] / 2;
    if (x->shape.dims[axis] < 0)
        return mr_compose_unknown();
    const mr_array *gate = mr_apply1(c, "Sigmoid", mr_aten_slice(c, x, axis, half, INT64_MAX));
    return mr_apply2(c, "Mul", mr_aten_slice(c, x, axis, 0, half), gate);
}

static const mr_array *matmul(mr_composer *c)
{
    return mr_apply2(c, "MatMul", c->in[0], c->in[1]);
}

static const mr_array *outer(mr_composer *c)
{
    const mr_array *column =
        mr_apply2(c, "Unsqueeze", mr_aten_result(c, c->in[0]), mr_aten_list(c, 1));
    return mr_apply2(c, "Mul", column, mr_aten_result(c, c->in[1]));
}

static const mr_array *einsum(mr_composer *c)
{
    const char *equation = mr_node_string(c->node, "equation", "");
    /* A write to such a result may reach the operand, which the graph does not show. */
    if (c->in_count == 1)
        return mr_compose_fail(
            c, MR_UNSUPPORTED,
            "einsum of one tensor, which may be a view; call run_decompositions() before saving");
    return mr_apply(c, "Einsum", c->in, c->in_count,
                    MR_ATTRS(MR_STRING_ATTR("equation", equation)));
}

static const mr_array *linear(mr_composer *c)
{
    mr_shape shape = c->in[0]->shape;
    if (shape.rank == 0 || c->in[1]->shape.rank != 2)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a scalar input, or a weight that is no matrix");
    const int last = shape.rank - 1;
    const mr_shape rows = {2, {mr_shape_product(&shape, 0, last), shape.dims[last]}};
    const mr_array *y = mr_apply(
        c, "Gemm",
        MR_OPERANDS(mr_compose_reshaped(c, c->in[0], &rows), c->in[1], mr_aten_tensor(c, "bias")),
        MR_ATTRS(MR_INT_ATTR("transB", 1)));
    shape.dims[last] = c->in[1]->shape.dims[0];
    return mr_compose_reshaped(c, y, &shape);
}

static const mr_array *scaled(mr_composer *c, const mr_array *x, const char *factor)
{
    const mr_array *by = mr_aten_value(c, factor, x->dtype);
    return by ? mr_apply2(c, "Mul", x, by) : x;
}

/* With a beta of 0, not even a NaN in `self` counts. */
static const mr_array *addmm(mr_composer *c)
{
    const mr_array *left = mr_aten_widened(c, c->in[1]);
    const mr_array *y =
        scaled(c, mr_apply2(c, "MatMul", left, mr_aten_widened(c, c->in[2])), "alpha");
    if (strtod(mr_node_string(c->node, "beta", "1"), NULL) != 0)
        y = mr_apply2(c, "Add", y, scaled(c, mr_aten_widened(c, c->in[0]), "beta"));
    return mr_aten_result(c, y);
}

/* Keys or values, with each head repeated for all the query heads that share it. */
static const mr_array *for_all_heads(mr_composer *c, const mr_array *x)
{
    const int axis = x->shape.rank - 3;
    if (!mr_aten_int(c, "enable_gqa", 0) || axis < 0)
        return x;
    const int64_t heads = c->in[0]->shape.dims[axis];
    mr_array *index = mr_compose_table(c, MR_I64, &(mr_shape){1, {heads}});
    for (int64_t i = 0; index->data && i < heads; i++)
        ((int64_t *)index->data)[i] = i * x->shape.dims[axis] / heads;
    return mr_apply(c, "Gather", MR_OPERANDS(x, index), MR_ATTRS(MR_INT_ATTR("axis", axis)));
}

static const mr_array *attention(mr_composer *c)
{
    const mr_shape *query = &c->in[0]->shape;
    const int rank = query->rank;
    if (rank < 2 || c->in[1]->shape.rank != rank || c->in[2]->shape.rank != rank)
        return mr_compose_fail(c, MR_UNSUPPORTED, "query, key and value of different ranks");
    if (mr_node_float(c->node, "dropout_p", 0) > 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "dropout; call eval() before exporting");
    const mr_dtype type = c->in[0]->dtype == MR_F64 ? MR_F64 : MR_F32;
    int64_t order[MR_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    const mr_array *keys = mr_apply_transpose(c, for_all_heads(c, c->in[1]), order, rank);
    const mr_array *scores =
        mr_apply2(c, "MatMul", mr_apply_cast(c, c->in[0], type), mr_apply_cast(c, keys, type));
    const double usual = 1 / sqrt((double)mr_max(query->dims[rank - 1], 1));
    scores = mr_apply2(c, "Mul", scores, mr_aten_value_or(c, "scale", type, usual));

    const mr_array *never = mr_literal(c, type, -INFINITY);
    const mr_array *mask = mr_aten_tensor(c, "attn_mask");
    if (mr_aten_int(c, "is_causal", 0)) {
        const mr_shape square = {2, {query->dims[rank - 2], c->in[1]->shape.dims[rank - 2]}};
        mask =
            mr_apply(c, "Trilu", MR_OPERANDS(mr_aten_spread(c, mr_literal(c, MR_BOOL, 1), &square)),
                     MR_ATTRS(MR_INT_ATTR("upper", 0)));
    }
    if (mask && mask->dtype == MR_BOOL)
        scores = mr_aten_where(c, mask, scores, never);
    else if (mask)
        scores = mr_apply2(c, "Add", scores, mr_apply_cast(c, mask, type));
    /* A query that may attend to nothing gets zeros. */
    const mr_array *blind =
        mr_apply2(c, "Equal", mr_apply2(c, "ReduceMax", scores, mr_aten_list(c, -1)), never);
    const mr_array *weights =
        mr_aten_where(c, blind, mr_literal(c, type, 0), mr_apply1(c, "Softmax", scores));
    return mr_aten_result(
        c, mr_apply2(c, "MatMul", weights, mr_apply_cast(c, for_all_heads(c, c->in[2]), type)));
}

const mr_op mr_ops_aten_products[] = {
    MR_ATEN_WITH("prelu", 2, "", prelu, NULL, .flags = MR_OP_IN_PLACE),
    MR_ATEN_OP("glu", 1, "dim:i", glu, NULL),
    MR_ATEN_OP("linear", 2, "", linear, NULL),
    MR_ATEN_OP("matmul", 2, "", matmul, NULL),
    MR_ATEN_OP("mm", 2, "", matmul, NULL),
    MR_ATEN_OP("bmm", 2, "", matmul, NULL),
    MR_ATEN_OP("mv", 2, "", matmul, NULL),
    MR_ATEN_OP("dot", 2, "", matmul, NULL),
    MR_ATEN_OP("outer", 2, "", outer, NULL),
    MR_ATEN_WITH("addmm", 3, "alpha:s beta:s", addmm, NULL, .corrected_in = 2,
                 .corrected_for = "a product that float16 cannot hold"),
    MR_ATEN_OP("baddbmm", 3, "alpha:s beta:s", addmm, NULL),
    MR_ATEN_WITH("einsum", 1, "equation:s path:I", einsum, NULL,
                 .aliasing = MR_ALIASES_MAYBE_IF_ALONE),
    MR_ATEN_OP("scaled_dot_product_attention", 3, "dropout_p:f is_causal:i scale:s enable_gqa:i",
               attention, NULL),
    {0},
};
