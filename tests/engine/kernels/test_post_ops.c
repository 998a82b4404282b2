/* Element-wise steps: their accuracy against libm's doubles, and that fusing changes no bit. */
#include "tests/support/one_node.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/kernels/gemm.h"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return x / 2 * (1 + erf(x / sqrt(2)));
}

static double gelu_tanh(double x)
{
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double elu(double x)
{
    return x < 0 ? expm1(x) : x;
}

static double softplus(double x)
{
    return x > 700 ? x : log1p(exp(x));
}

static double mish(double x)
{
    return x * tanh(softplus(x));
}

/* The error allowed is `ulps` units in the last place of the result, plus `absolute`. */
static const struct {
    mr_post_op_kind kind;
    double (*exact)(double);
    double ulps;
    double absolute;
} functions[] = {
    {MR_POST_EXP, exp, 1.1, 0},         {MR_POST_TANH, tanh, 1.6, 0},
    {MR_POST_ERF, erf, 2.6, 0},         {MR_POST_SIGMOID, sigmoid, 2.6, 3e-39},
    {MR_POST_GELU, gelu, 2, 2e-7},      {MR_POST_GELU_TANH, gelu_tanh, 2, 1e-7},
    {MR_POST_ELU, elu, 2, 0},           {MR_POST_MISH, mish, 5, 1e-40},
    {MR_POST_SOFTPLUS, softplus, 4, 0},
};

enum {
    BATCH = 1 << 16
};

static void check_function(size_t index, const float *x)
{
    static float first[BATCH];
    static float y[BATCH];
    const mr_post_ops post_ops = {1, {{functions[index].kind, .alpha = 1, .beta = 1}}};
    for (size_t isa = 0; use_isa(isa); isa++) {
        mr_post_ops_run(isa ? y : first, BATCH, x, BATCH, 1, BATCH, &post_ops, NULL);
        mr_canonicalise_nans(isa ? y : first, MR_F32, BATCH);
        if (isa)
            assert_memory_equal(y, first, sizeof y);
    }
    for (int i = 0; i < BATCH; i++) {
        const double want = functions[index].exact(x[i]);
        const double ulp =
            fmax(ldexp(1, ilogb(fmin(fabs(want) + FLT_TRUE_MIN, FLT_MAX)) - 23), FLT_TRUE_MIN);
        const double error = fabs(first[i] - want) - functions[index].absolute;
        if (first[i] != (float)want && !(isnan(want) && isnan(first[i])) &&
            !(error <= functions[index].ulps * ulp))
            fail_msg("function %zu of %.9g is %.9g, not %.9g: %.2f ulp", index, x[i], first[i],
                     want, error / ulp);
    }
}

/* FUNCTION_SWEEP=N takes N times as many of the 2^32 floats; 65536 takes all. */
static void test_functions_stay_within_their_stated_error(void **state)
{
    (void)state;
    static float x[BATCH];
    const char *sweep = getenv("FUNCTION_SWEEP");
    for (uint32_t round = 0; round < (sweep ? strtoul(sweep, NULL, 10) : 1); round++) {
        for (uint32_t i = 0; i < BATCH; i++) {
            const uint32_t bits = i << 16 | ((i * 40503 + round * 25173) & 0xffff);
            memcpy(&x[i], &bits, sizeof bits);
        }
        const float special[] = {0, -0.0F, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX};
        if (round == 0)
            memcpy(x + 0x7fc0, special, sizeof special); /* in the place of some NaNs */
        for (size_t i = 0; i < MR_COUNT(functions); i++)
            check_function(i, x);
    }
}

static void test_nan_passes_through_comparisons(void **state)
{
    (void)state;
    const float a[] = {NAN, 1, -2, 3};
    const float b[] = {1, NAN, 5, 2};
    const struct {
        mr_post_op_kind kind;
        float want[4];
    } cases[] = {{MR_POST_MAX, {NAN, NAN, 5, 3}},
                 {MR_POST_MIN, {NAN, NAN, -2, 2}},
                 {MR_POST_PRELU, {NAN, 1, -10, 3}},
                 {MR_POST_CLIP, {NAN, 0, 0, 0}}};
    for (size_t isa = 0; use_isa(isa); isa++)
        for (size_t i = 0; i < MR_COUNT(cases); i++) {
            float y[4];
            mr_span_binary(y, cases[i].kind, a, 1, b, 1, 4);
            for (int j = 0; j < 4; j++)
                assert_near(y[j], cases[i].want[j], 0);
        }
}

static mr_operand random_operand(const float *memory, int columns, int latest)
{
    const mr_operand choices[] = {mr_operand_value(latest),
                                  mr_operand_value(random_int(0, latest)),
                                  mr_operand_columns(memory + latest),
                                  mr_operand_matrix(memory, columns),
                                  mr_operand_rows(memory),
                                  mr_operand_scalar(memory)};
    return choices[random_int(0, 5)];
}

/* Mostly the steps that planning treats specially. */
static mr_post_ops random_post_ops(const float *memory, int columns)
{
    const mr_post_op_kind common[] = {MR_POST_FMA,  MR_POST_ADD,     MR_POST_ADD,
                                      MR_POST_CLIP, MR_POST_SIGMOID, MR_POST_HARD_SIGMOID,
                                      MR_POST_MUL,  MR_POST_MUL};
    mr_post_ops post_ops = {.count = random_int(1, random_int(1, MR_MAX_POST_OPS))};
    for (int i = 0; i < post_ops.count; i++) {
        post_ops.ops[i] = (mr_post_op){
            random_int(0, 3) ? common[random_int(0, 7)]
                             : (mr_post_op_kind)random_int(0, MR_POST_FMA),
            -0.3F,
            0.6F,
            random_int(0, 3) ? mr_operand_value(i) : random_operand(memory, columns, i),
            random_operand(memory, columns, i),
            random_operand(memory, columns, i)};
    }
    return post_ops;
}

/* Element by element and op by op, with nothing to fuse. */
static float evaluate(const mr_post_ops *post_ops, float x, int row, int column)
{
    float values[MR_MAX_POST_OPS + 1] = {x};
    for (int i = 0; i < post_ops->count; i++) {
        mr_post_ops one = {1, {post_ops->ops[i]}};
        mr_operand *operands[] = {&one.ops[0].a, &one.ops[0].b, &one.ops[0].c};
        for (int j = 0; j < 3; j++) {
            const mr_operand o = *operands[j];
            *operands[j] = mr_operand_scalar(
                o.data ? o.data + row * o.row_stride + column * o.column_stride : &values[o.value]);
        }
        mr_post_ops_run(&values[i + 1], 1, NULL, 1, 1, 1, &one, NULL);
    }
    return values[post_ops->count];
}

/* GELU as exporters spell it. Its last op may read a value that planning would like to drop. */
static mr_post_ops gelu_post_ops(const float *memory, int columns)
{
    return (mr_post_ops){
        5,
        {{MR_POST_DIV, .b = mr_operand_scalar(memory)},
         {MR_POST_ERF, .a = mr_operand_value(1)},
         {MR_POST_ADD, .a = mr_operand_scalar(memory + 1), .b = mr_operand_value(2)},
         {MR_POST_MUL, .b = mr_operand_value(3)},
         {MR_POST_MUL, .a = mr_operand_value(4), .b = random_operand(memory, columns, 4)}}};
}

static void check_post_ops(int rows, int columns)
{
    const int count = rows * columns;
    float *memory = random_floats(count + MR_MAX_POST_OPS);
    float *x = random_floats(count);
    float *want = random_floats(count);
    float *y = random_floats(count);
    const mr_post_ops post_ops =
        (random_int(0, 19) ? random_post_ops : gelu_post_ops)(memory, columns);
    /* An outer product makes the same x again, as the start of an epilogue. */
    const mr_product product = {rows,
                                columns,
                                1,
                                .a = {memory, 1, 1, {0}},
                                .b = {memory, 1, 1, {0}},
                                .c = y,
                                .c_row_stride = columns,
                                .post_ops = &post_ops};
    for (int i = 0; i < count; i++) {
        x[i] = memory[i / columns] * memory[i % columns];
        want[i] = evaluate(&post_ops, x[i], i / columns, i % columns);
    }
    mr_canonicalise_nans(want, MR_F32, count);
    for (size_t isa = 0; use_isa(isa); isa++)
        for (int as_epilogue = 0; as_epilogue < 2; as_epilogue++) {
            mr_arena scratch = {0};
            memcpy(y, x, sizeof *y * count);
            if (as_epilogue)
                assert_ok(mr_gemm(&product, &scratch, test_pool(), &test_error));
            else
                mr_post_ops_run(y, columns, y, columns, rows, columns, &post_ops, test_pool());
            mr_canonicalise_nans(y, MR_F32, count);
            assert_memory_equal(y, want, sizeof *y * count);
            mr_arena_free(&scratch);
        }
    free(memory);
    free(x);
    free(want);
    free(y);
}

static void test_fused_post_ops_give_the_bits_of_each_alone(void **state)
{
    (void)state;
    for (int i = 0; i < 2000; i++)
        check_post_ops(random_int(1, 3), random_int(1, 20));
    for (int i = 0; i < 8; i++) {
        check_post_ops(random_int(30, 60), random_int(30, 90));
        check_post_ops(random_int(1, 2), random_int(1025, 2100));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_functions_stay_within_their_stated_error),
        cmocka_unit_test(test_nan_passes_through_comparisons),
        cmocka_unit_test(test_fused_post_ops_give_the_bits_of_each_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
