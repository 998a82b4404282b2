/* MatMul and Gemm. */
#include <math.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/layers/qdq.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/loops/product.h"
#include "engine/op/loops/walk.h"
#include "engine/op/lowering.h"
#include "engine/op/shape_helpers.h"

/* Whether an operand of Gemm has its last two axes swapped. */
static bool is_turned(const mr_call *call, int slot)
{
    return call->in[slot]->shape.rank > 1 && mr_node_int(call->node, slot ? "transB" : "transA", 0);
}

/* The leading axes of A are more rows, or a batch if A is transposed. */
static mr_product read_gemm(const mr_call *call)
{
    const mr_shape *a = &call->in[0]->shape;
    const int64_t *b = call->in[1]->shape.dims;
    const int64_t width = a->dims[a->rank - 1];
    const bool b_turned = is_turned(call, 1);
    mr_product product = {.m = mr_shape_product(a, 0, a->rank - 1),
                          .n = b[!b_turned],
                          .k = b[b_turned],
                          .a = {NULL, width, 1, {0}},
                          .b = {NULL, b_turned ? 1 : b[1], b_turned ? b[1] : 1, {0}},
                          .c_row_stride = b[!b_turned]};
    if (is_turned(call, 0)) {
        product.m = width;
        product.a = (mr_matrices){NULL, 1, width, {product.k * width}};
        product.batch_rank = a->rank > 2;
        product.batch[0] = mr_shape_product(a, 0, a->rank - 2);
        product.c_batch_strides[0] = product.m * product.n;
    }
    return product;
}

/* The strides of the `count` leading axes of `shape`, as the last of `rank` broadcast axes. */
static void batch_strides(int64_t *strides, int rank, const mr_shape *shape, int count)
{
    for (int i = 0; i < count; i++)
        strides[rank - count + i] =
            shape->dims[i] == 1 ? 0 : mr_shape_product(shape, i + 1, shape->rank);
}

/* The sizes and strides of a call, without its data. */
static mr_product read_product(const mr_call *call)
{
    if (mr_node_is(call->node, "Gemm"))
        return read_gemm(call);
    const mr_shape *a = &call->in[0]->shape;
    const mr_shape *b = &call->in[1]->shape;
    const mr_shape *c = &call->out[0]->shape;
    mr_product product = {.m = a->rank > 1 ? a->dims[a->rank - 2] : 1,
                          .n = b->rank > 1 ? b->dims[b->rank - 1] : 1,
                          .k = a->dims[a->rank - 1]};
    product.a = (mr_matrices){.row_stride = product.k, .column_stride = 1};
    product.b = (mr_matrices){.row_stride = product.n, .column_stride = 1};
    product.c_row_stride = product.n;
    /* Against a single matrix, the whole batch is one tall matrix. */
    if (b->rank <= 2 || mr_shape_product(b, 0, b->rank - 2) == 1) {
        product.m = mr_shape_product(a, 0, a->rank - 1);
        return product;
    }
    product.batch_rank = (int)mr_max(a->rank, b->rank) - 2;
    for (int i = 0; i < product.batch_rank; i++)
        product.batch[i] = c->dims[i];
    batch_strides(product.a.batch_strides, product.batch_rank, a, a->rank - 2);
    batch_strides(product.b.batch_strides, product.batch_rank, b, b->rank - 2);
    batch_strides(product.c_batch_strides, product.batch_rank, c, product.batch_rank);
    return product;
}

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
    const mr_shape *a = &call->in[0]->shape;
    const int64_t *b = call->in[1]->shape.dims;
    mr_shape *y = &call->out[0]->shape;
    MR_TRY(call->node->opset < 29 ? mr_expect(call, 0, MR_ANY_TYPE, 2, err)
                                  : mr_expect_min_rank(call, 0, 1, err));
    MR_TRY(mr_expect(call, 1, MR_ANY_TYPE, 2, err));
    const int depth_axis = a->rank - 1 - is_turned(call, 0);
    MR_TRY(check_depth(call, a->dims[depth_axis], b[is_turned(call, 1)], err));
    *y = *a;
    y->dims[depth_axis] = a->dims[a->rank - 1];
    y->dims[a->rank - 1] = b[!is_turned(call, 1)];
    return mr_expect_broadcast(call, 2, y, err);
}

static mr_status prepare_product(const void **state, uint32_t *absorbed, const mr_call *call,
                                 mr_arena *keep, mr_error *err)
{
    mr_product product = read_product(call);
    product.b.data = call->in[1]->data;
    if (!product.b.data || call->in[1]->dtype != MR_F32 || product.batch_rank > 0 ||
        mr_qdq_operands(call))
        return MR_OK;
    MR_TRY(mr_gemm_pack(&product.packed, &product.b, product.k, product.n, keep,
                        call->runtime->pool, err));
    *state = product.packed;
    *absorbed |= 1U << 1;
    return MR_OK;
}

/* Gemm's third operand, laid over the rows and columns of the result. */
typedef struct addend {
    mr_array array; /* without data if there is nothing to add */
    int64_t row_stride;
    int64_t column_stride;
} addend;

static mr_status lay_addend(addend *out, const mr_call *call, mr_error *err)
{
    const mr_array *c = call->in[2];
    const mr_shape *y = &call->out[0]->shape;
    mr_layout layout = mr_layout_dense(&c->shape);
    mr_layout_broadcast(&layout, &c->shape, y);
    *out = (addend){*c, layout.strides[0], layout.strides[y->rank - 1] != 0};
    if (y->rank <= 2)
        return MR_OK;
    /* Rows that span several axes have no one stride. */
    *out = (addend){.row_stride = y->dims[y->rank - 1], .column_stride = 1};
    MR_TRY(mr_scratch_array(&out->array, call, c->dtype, y, err));
    mr_loop_copy(call->runtime->pool, out->array.data, NULL, c->data, &layout, y,
                 mr_dtype_size(c->dtype));
    return MR_OK;
}

/* Whether Gemm only adds one number to each column, which is then mr_product.bias. */
static bool has_plain_bias(const mr_call *call)
{
    const mr_array *bias = mr_call_input(call, 2);
    const int64_t n = call->out[0]->shape.dims[call->out[0]->shape.rank - 1];
    return bias && bias->shape.rank > 0 && bias->shape.dims[bias->shape.rank - 1] == n &&
           mr_shape_count(&bias->shape) == n && mr_node_float(call->node, "alpha", 1) == 1 &&
           mr_node_float(call->node, "beta", 1) == 1;
}

static mr_status run_float32(const mr_call *call, mr_product product, const float factors[2],
                             const addend *c, mr_error *err)
{
    mr_post_ops post_ops = {1, {{MR_POST_MUL, .b = mr_operand_scalar(&factors[0])}}};
    if (c->array.data)
        post_ops.ops[post_ops.count++] =
            (mr_post_op){MR_POST_FMA, .a = {c->array.data, c->row_stride, c->column_stride != 0, 0},
                         .b = mr_operand_scalar(&factors[1]), .c = mr_operand_value(1)};
    product.a.data = call->in[0]->data;
    product.b.data = call->in[1]->data;
    product.c = call->out[0]->data;
    product.packed = call->state;
    product.post_ops = post_ops.count > 1 || factors[0] != 1 ? &post_ops : NULL;
    return mr_gemm(&product, call->scratch, call->runtime->pool, err);
}

static void scale_and_add(const mr_array *y, int64_t n, const float factors[2], const addend *c)
{
    for (int64_t at = 0, count = mr_shape_count(&y->shape); at < count && mr_keeps_going(at);
         at++) {
        const int64_t from = at / n * c->row_stride + at % n * c->column_stride;
        const mr_number term = c->array.data ? mr_number_load(&c->array, from) : (mr_number){0};
        mr_number sum = mr_number_load(y, at);
        if (y->dtype == MR_F64)
            sum.real = fma(term.real, factors[1], sum.real * factors[0]);
        else
            sum.natural = sum.natural * (uint64_t)(int64_t)factors[0] +
                          term.natural * (uint64_t)(int64_t)factors[1];
        mr_number_store(y, at, sum);
    }
}

static mr_status run_product(mr_call *call, mr_error *err)
{
    bool done = false;
    MR_TRY(mr_qdq_run(&done, call, err));
    if (done)
        return MR_OK;
    const mr_array *y = call->out[0];
    mr_product product = read_product(call);
    const float factors[] = {mr_node_float(call->node, "alpha", 1),
                             mr_node_float(call->node, "beta", 1)};
    /* As in BLAS, a beta of 0 means that the addend is not read. */
    const bool adds = factors[1] != 0 && mr_call_input(call, 2);
    addend c = {0};
    if (adds && y->dtype == MR_F32 && has_plain_bias(call))
        product.bias = call->in[2]->data;
    else if (adds)
        MR_TRY(lay_addend(&c, call, err));
    if (y->dtype == MR_F32)
        return run_float32(call, product, factors, &c, err);
    mr_loop_strided_product(y, call->in[0], call->in[1], &product, call->runtime->pool);
    if (adds || factors[0] != 1)
        scale_and_add(y, product.n, factors, &c);
    return MR_OK;
}

static bool as_matmul(bool transposed[2], const mr_call *call)
{
    transposed[0] = is_turned(call, 0);
    transposed[1] = is_turned(call, 1);
    return mr_call_input(call, 2) ? has_plain_bias(call)
                                  : mr_node_float(call->node, "alpha", 1) == 1;
}

static mr_status describe_group(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                mr_error *err)
{
    const mr_shape *b = &call->in[1]->shape;
    bool transposed[2];
    return as_matmul(transposed, call) && !transposed[0] &&
                   mr_integer_form_product(form, &call->in[0]->shape, b, transposed[1])
               ? mr_qdq_describe(form, call, b->rank - 1 - transposed[1], arena, err)
               : MR_OK;
}

static const mr_integer_lowering as_group = {.weights = 1, .describe = describe_group};
static const mr_lowering strided = {.matmul = as_matmul, .integer = &as_group};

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
     .run = run_product,
     .lowering = &strided},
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
     .run = run_product,
     .lowering = &strided},
    {0},
};
