/* MatMul and Gemm. */
#include <math.h>

#include "engine/layers/layers.h"
#include "engine/loops/number.h"
#include "engine/loops/walk.h"
#include "engine/rules.h"

static mr_status check_depth(const mr_call *call, int64_t left, int64_t right, mr_error *err)
{
    if (!mr_dim_merge(&left, right))
        return mr_fail(err, MR_INVALID, "%s and %s cannot be multiplied",
                       mr_shape_label(&call->in[0]->shape).text,
                       mr_shape_label(&call->in[1]->shape).text);
    return mr_call_same_types(call, 0, call->in_count, err);
}

static mr_status infer_matmul(mr_call *call, mr_error *err)
{
    const mr_shape *a = &call->in[0]->shape;
    const mr_shape *b = &call->in[1]->shape;
    MR_TRY(mr_expect_min_rank(call, 0, 1, err));
    MR_TRY(mr_expect_min_rank(call, 1, 1, err));
    MR_TRY(check_depth(call, a->dims[a->rank - 1], b->dims[mr_max(b->rank - 2, 0)], err));
    mr_shape *c = &call->out[0]->shape;
    mr_shape batch = *b;
    *c = *a;
    c->rank = (int)mr_max(a->rank - 2, 0);
    batch.rank = (int)mr_max(b->rank - 2, 0);
    MR_TRY(mr_broadcast(c, &batch, err));
    if (a->rank > 1)
        c->dims[c->rank++] = a->dims[a->rank - 2];
    if (b->rank > 1)
        c->dims[c->rank++] = b->dims[b->rank - 1];
    return MR_OK;
}

static mr_status supports_gemm(const mr_call *call, mr_error *err)
{
    const float alpha = mr_node_float(call->node, "alpha", 1);
    const float beta = mr_node_float(call->node, "beta", 1);
    const bool whole =
        alpha == truncf(alpha) && beta == truncf(beta) && fabsf(alpha) + fabsf(beta) < 0x1p62F;
    if (mr_dtype_in(call->in[0]->dtype, MR_INTEGERS) && !whole)
        return mr_fail(err, MR_UNSUPPORTED, "integers with an alpha or beta that is not whole");
    return MR_OK;
}

static mr_status infer_gemm(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 2, err));
    MR_TRY(mr_expect(call, 1, MR_ANY_TYPE, 2, err));
    const mr_product product = mr_product_read(call);
    MR_TRY(check_depth(call, product.k,
                       call->in[1]->shape.dims[mr_node_int(call->node, "transB", 0) != 0], err));
    call->out[0]->shape = (mr_shape){2, {product.m, product.n}};
    return mr_expect_broadcast(call, 2, &call->out[0]->shape, err);
}

static mr_status prepare_product(const void **state, uint32_t *absorbed, const mr_call *call,
                                 mr_arena *keep, mr_error *err)
{
    mr_product product = mr_product_read(call);
    product.b.data = call->in[1]->data;
    if (!product.b.data || call->in[1]->dtype != MR_F32 || product.batch_rank > 0)
        return MR_OK;
    MR_TRY(mr_gemm_pack(&product.packed, &product.b, product.k, product.n, keep,
                        call->runtime->pool, err));
    *state = product.packed;
    *absorbed |= 1U << 1;
    return MR_OK;
}

/* Gemm's third operand, laid over the result. */
static mr_layout addend_layout(const mr_call *call)
{
    mr_layout layout = mr_layout_dense(&call->in[2]->shape);
    mr_layout_broadcast(&layout, &call->in[2]->shape, &call->out[0]->shape);
    return layout;
}

static mr_status run_float32(const mr_call *call, mr_product *product, const float factors[2],
                             const mr_array *addend, mr_error *err)
{
    mr_chain chain = {1, {{MR_LINK_MUL, .b = mr_operand_scalar(&factors[0])}}};
    if (addend && mr_gemm_has_plain_bias(call)) {
        product->bias = addend->data;
    } else if (addend) {
        const mr_layout layout = addend_layout(call);
        chain.links[chain.count++] = (mr_link){
            MR_LINK_FMA, .a = {addend->data, layout.strides[0], layout.strides[1] != 0, 0},
            .b = mr_operand_scalar(&factors[1]), .c = mr_operand_value(1)};
    }
    product->a.data = call->in[0]->data;
    product->b.data = call->in[1]->data;
    product->c = call->out[0]->data;
    product->packed = call->state;
    product->chain = chain.count > 1 || factors[0] != 1 ? &chain : NULL;
    const mr_status status = mr_gemm(product, call->scratch, call->runtime->pool, err);
    product->chain = NULL;
    return status;
}

static void scale_and_add(const mr_call *call, const float factors[2], const mr_array *addend)
{
    const mr_array *y = call->out[0];
    const mr_layout layout = addend ? addend_layout(call) : (mr_layout){0};
    for (int64_t row = 0, at = 0; row < y->shape.dims[0]; row++)
        for (int64_t column = 0; column < y->shape.dims[1]; column++, at++) {
            const int64_t from = row * layout.strides[0] + column * layout.strides[1];
            const mr_number c = addend ? mr_number_load(addend, from) : (mr_number){0};
            mr_number sum = mr_number_load(y, at);
            if (y->dtype == MR_F64)
                sum.real = fma(c.real, factors[1], sum.real * factors[0]);
            else
                sum.natural = sum.natural * (uint64_t)(int64_t)factors[0] +
                              c.natural * (uint64_t)(int64_t)factors[1];
            mr_number_store(y, at, sum);
        }
}

static mr_status run_product(mr_call *call, mr_error *err)
{
    mr_product product = mr_product_read(call);
    const float factors[] = {mr_node_float(call->node, "alpha", 1),
                             mr_node_float(call->node, "beta", 1)};
    /* As in BLAS, a beta of 0 means that the addend is not read. */
    const mr_array *addend = factors[1] != 0 ? mr_call_input(call, 2) : NULL;
    if (call->out[0]->dtype == MR_F32)
        return run_float32(call, &product, factors, addend, err);
    mr_product_loop(call->out[0], call->in[0], call->in[1], &product, call->runtime->pool);
    if (addend || factors[0] != 1)
        scale_and_add(call, factors, addend);
    return MR_OK;
}

const mr_op mr_ops_matmul[] = {
    {.name = "MatMul",
     .since = 1,
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = "",
     .dtypes = MR_NUMBERS,
     .flags = MR_OP_WIDENS,
     .infer = infer_matmul,
     .prepare = prepare_product,
     .run = run_product},
    {.name = "Gemm",
     .since = 6,
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = "alpha:f beta:f transA:i transB:i broadcast:i",
     .dtypes = MR_NUMBERS,
     .flags = MR_OP_WIDENS,
     .supports = supports_gemm,
     .infer = infer_gemm,
     .prepare = prepare_product,
     .run = run_product},
    {0},
};
