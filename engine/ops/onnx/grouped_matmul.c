/* GroupedMatMul, the product of a mixture of experts. The rows that chose a group are gathered, so
 * that each group's weights take part in one matrix product. */
#include <inttypes.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/loops/number.h"
#include "engine/op/loops/product.h"
#include "engine/op/loops/walk.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    TOKENS,
    WEIGHTS,
    CHOICES,
    BIAS
};

static bool is_transposed(const mr_call *call)
{
    return mr_node_int(call->node, "transB", 0) != 0;
}

static mr_status infer_grouped(mr_call *call, mr_error *err)
{
    const int64_t *x = call->in[TOKENS]->shape.dims;
    const int64_t *w = call->in[WEIGHTS]->shape.dims;
    const int64_t n = w[2 - is_transposed(call)];
    mr_shape weights = {3, {MR_UNKNOWN, MR_UNKNOWN, MR_UNKNOWN}};
    weights.dims[1 + is_transposed(call)] = x[1];
    MR_TRY(mr_expect(call, TOKENS, MR_ANY_TYPE, 2, err));
    MR_TRY(mr_call_same_types(call, TOKENS, CHOICES, err));
    MR_TRY(mr_expect_shape(call, WEIGHTS, weights, err));
    MR_TRY(mr_expect(call, CHOICES, MR_INDEX_TYPES, 2, err));
    MR_TRY(mr_expect_shape(call, CHOICES, (mr_shape){2, {x[0], MR_UNKNOWN}}, err));
    MR_TRY(mr_expect(call, BIAS, MR_ONLY(call->in[TOKENS]->dtype), 2, err));
    MR_TRY(mr_expect_shape(call, BIAS, (mr_shape){2, {w[0], n}}, err));
    call->out[0]->shape = (mr_shape){3, {x[0], call->in[CHOICES]->shape.dims[1], n}};
    return MR_OK;
}

/* The first `count` of `rows` times a group's weights, plus its bias. */
static mr_status multiply(const mr_array *out, const mr_array *rows, int64_t count, int64_t group,
                          const mr_call *call, mr_error *err)
{
    const int64_t k = rows->shape.dims[1];
    const int64_t n = out->shape.dims[1];
    const bool transposed = is_transposed(call);
    const mr_array weights = {.dtype = out->dtype,
                              .data = mr_element(call->in[WEIGHTS], group * k * n)};
    const mr_product product = {.m = count,
                                .n = n,
                                .k = k,
                                .a = {rows->data, k, 1, {0}},
                                .b = {weights.data, transposed ? 1 : n, transposed ? k : 1, {0}},
                                .c = out->data,
                                .c_row_stride = n};
    mr_arena scratch = {0};
    mr_status status = MR_OK;
    if (out->dtype == MR_F32)
        status = mr_gemm(&product, &scratch, call->runtime->pool, err);
    else
        mr_loop_strided_product(out, rows, &weights, &product, call->runtime->pool);
    mr_arena_free(&scratch);
    for (int64_t i = 0; status == MR_OK && mr_call_input(call, BIAS) && i < count * n; i++)
        mr_set_double(out->data, out->dtype, i,
                      mr_number_load(out, i).real +
                          mr_number_load(call->in[BIAS], group * n + i % n).real);
    return status;
}

static mr_status run_grouped(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[TOKENS];
    const mr_array *y = call->out[0];
    const int64_t groups = call->in[WEIGHTS]->shape.dims[0];
    const int64_t count = mr_shape_count(&call->in[CHOICES]->shape);
    const int64_t k = x->shape.dims[1];
    const int64_t n = y->shape.dims[2];
    const size_t size = mr_dtype_size(y->dtype);
    const int64_t *choices = NULL;
    mr_array rows;
    mr_array results;
    MR_TRY(mr_input_as(&choices, call, CHOICES, MR_I64, err));
    MR_TRY(mr_scratch_array(&rows, call, y->dtype, &(mr_shape){2, {count, k}}, err));
    MR_TRY(mr_scratch_array(&results, call, y->dtype, &(mr_shape){2, {count, n}}, err));
    for (int64_t i = 0; i < count; i++)
        if (choices[i] < 0 || choices[i] >= groups)
            return mr_fail(err, MR_INVALID, "there is no group %" PRId64 " among %" PRId64,
                           choices[i], groups);
    for (int64_t group = 0; group < groups; group++) {
        MR_TRY(mr_call_check_time(call, err));
        int64_t taken = 0;
        for (int64_t i = 0; i < count; i++)
            if (choices[i] == group)
                memcpy(mr_element(&rows, taken++ * k), mr_element(x, i / y->shape.dims[1] * k),
                       (size_t)k * size);
        if (taken > 0)
            MR_TRY(multiply(&results, &rows, taken, group, call, err));
        for (int64_t i = count - 1; taken > 0; i--)
            if (choices[i] == group)
                memcpy(mr_element(y, i * n), mr_element(&results, --taken * n), (size_t)n * size);
    }
    return MR_OK;
}

const mr_op mr_ops_grouped_matmul[] = {
    {.name = "GroupedMatMul",
     .since = 29,
     .min_inputs = 3,
     .max_inputs = 4,
     .attrs = "transB:i",
     .dtypes = MR_FLOATS,
     .flags = MR_OP_WIDENS,
     .infer = infer_grouped,
     .run = run_grouped,
     MR_DOMAINS({MR_OPERAND(CHOICES), MR_INDICES, .of = WEIGHTS})},
    {0},
};
