/* Products, transposes and the kernels along rows, on every instruction set. */
#include "tests/support/one_node.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/kernels/gemm.h"
#include "engine/kernels/isa.h"
#include "engine/kernels/rows.h"
#include "engine/kernels/transpose.h"

/* Two matrices by rows, by columns or with gaps both ways, in memory that ends where they do. */
static mr_matrices random_matrices(int rows, int columns, bool shared)
{
    const int form = random_int(0, 2);
    mr_matrices m = {.row_stride = form == 1 ? 1 : 2 * columns + 1,
                     .column_stride = form == 1 ? rows + 2 : 1 + form / 2};
    const int64_t size =
        columns * rows == 0 ? 0 : (rows - 1) * m.row_stride + (columns - 1) * m.column_stride + 1;
    m.batch_strides[0] = shared ? 0 : size;
    m.data = random_floats(size + m.batch_strides[0]);
    return m;
}

static float at(const mr_matrices *m, int matrix, int row, int column)
{
    return m->data[matrix * m->batch_strides[0] + row * m->row_stride + column * m->column_stride];
}

static void check_product(int count, int m, int n, int k, bool pack)
{
    const int stride = n + 3;
    const size_t bytes = sizeof(float) * count * m * stride;
    float *want = random_floats(count * m * stride);
    float *addend = random_floats(count * m * n);
    const mr_post_ops post_ops = {1, {{MR_POST_ADD, .b = mr_operand_matrix(addend, n)}}};
    mr_product p = {m,
                    n,
                    k,
                    1,
                    {count},
                    random_matrices(m, k, false),
                    random_matrices(k, n, pack),
                    .c = malloc(bytes),
                    .c_row_stride = stride,
                    .c_batch_strides = {m * stride},
                    .post_ops = &post_ops};
    for (int row = 0; row < count * m; row++)
        for (int column = 0; column < n; column++) {
            float sum = 0;
            for (int i = 0; i < k; i++)
                sum = fmaf(at(&p.a, row / m, row % m, i), at(&p.b, row / m, i, column), sum);
            want[row * stride + column] = sum + addend[row * n + column];
        }
    for (size_t isa = 0; use_isa(isa); isa++) {
        mr_arena arena = {0};
        for (int i = 0; i < count * m * stride; i++)
            p.c[i] = i % stride < n ? NAN : want[i];
        if (pack)
            assert_ok(mr_gemm_pack(&p.packed, &p.b, k, n, &arena, test_pool(), &test_error));
        assert_ok(mr_gemm(&p, &arena, random_int(0, 1) ? test_pool() : NULL, &test_error));
        assert_memory_equal(p.c, want, bytes);
        mr_arena_free(&arena);
    }
    free(want);
    free(addend);
    free(p.c);
    free((void *)p.a.data);
    free((void *)p.b.data);
}

static void test_a_product_is_one_chain_of_fmas_for_each_result(void **state)
{
    (void)state;
    for (int m = 1; m <= 9; m++)
        for (int n = 1; n <= 64; n += 9)
            check_product(2, m, n, random_int(0, 20), n % 2);
    for (int pack = 0; pack < 2; pack++) {
        check_product(2, 301, 70, 33, pack);
        check_product(2, 13, 131, 1037, pack);
        check_product(2, 13, 35, 4201, pack);
        check_product(2, 1, 300, 513, pack);
    }
}

/* Whole vectors have loops of their own, a lone row too, and an odd vector widens the last panel.
 */
static void test_every_shape_of_tile_and_panel(void **state)
{
    (void)state;
    for (int m = 1; m <= 17; m++)
        for (int n = 4; n <= 80; n += 4)
            check_product(1, m, n, random_int(0, 3), random_int(0, 1));
    for (int n = 1; n <= 290; n += n < 20 ? 1 : 2)
        check_product(1, 1, n, n % 3, true);
}

static void test_transposing_keeps_every_bit_and_every_gap(void **state)
{
    (void)state;
    enum {
        SIDE = 90,
        ALL = 2 * SIDE * SIDE
    };
    static uint32_t x[ALL];
    static uint32_t y[ALL];
    for (uint32_t i = 0; i < ALL; i++)
        x[i] = 0x7f800001 + i; /* signalling NaNs */
    for (size_t isa = 0; use_isa(isa); isa++)
        for (int round = 0; round < 20; round++) {
            const int rows = random_int(1, SIDE);
            const int columns = random_int(1, SIDE);
            memset(y, 0, sizeof y);
            mr_transpose(y, SIDE, x, SIDE, 2, rows, columns, test_pool());
            for (int i = 0; i < ALL; i++) {
                const int matrix = i / SIDE / columns;
                const bool written = matrix < 2 && i % SIDE < rows;
                assert_int_equal(
                    y[i], written ? x[(matrix * rows + i % SIDE) * SIDE + i / SIDE % columns] : 0);
            }
        }
}

static const int lengths[] = {1, 2, 7, 15, 16, 17, 41, 197, 1024, 1031, 20001};

static void test_softmax_is_accurate_at_any_length(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * MR_COUNT(lengths); i++) {
        const int n = lengths[i / 2];
        one_node run = node_run("const x: float32[%d,2]; y = %sSoftmax(x, axis=0); return y", n,
                                i % 2 ? "Log" : "");
        double sums[2] = {0, 0};
        for (int j = 0; j < 2 * n; j++)
            sums[j % 2] += exp(element(run.in[0], j));
        for (int j = 0; j < 2 * n; j++) {
            const double want = exp(element(run.in[0], j)) / sums[j % 2];
            assert_near(element(run.out, j), i % 2 ? log(want) : want,
                        i % 2 ? 1.5e-6 : 5e-7 * want);
        }
        node_free(&run);
    }
}

static void test_softmax_survives_masks_and_huge_inputs(void **state)
{
    (void)state;
    const float x[] = {1e30F, -INFINITY, 1e30F, -3e38F, -2e38F, -3e38F, 1, NAN, 2};
    const float want[] = {0.5F, 0, 0.5F, 0, 1, 0, NAN, NAN, NAN};
    float y[9];
    for (size_t isa = 0; use_isa(isa); isa++) {
        mr_softmax_rows(y, x, 3, 3, false, NULL);
        for (int i = 0; i < 9; i++)
            assert_near(y[i], want[i], 0);
    }
}

static void test_layer_normalisation_is_accurate_at_any_length(void **state)
{
    (void)state;
    for (size_t i = 0; i < MR_COUNT(lengths); i++) {
        const int n = lengths[i];
        one_node run =
            node_run("const x: float32[1,%d]; const s: float32[%d]; const b: float32[%d];"
                     "y, mean, inverse = LayerNormalization(x, s, b, epsilon=0.25); return y",
                     n, n, i % 2 ? n : 1);
        double mean = 0;
        double variance = 0.25;
        for (int j = 0; j < n; j++)
            mean += element(run.in[0], j) / n;
        for (int j = 0; j < n; j++)
            variance += pow(element(run.in[0], j) - mean, 2) / n;
        assert_near(element(&run.out[1], 0), mean, 1e-7);
        assert_near(element(&run.out[2], 0), 1 / sqrt(variance), 3e-7);
        for (int j = 0; j < n; j++)
            assert_near(element(run.out, j),
                        (element(run.in[0], j) - mean) / sqrt(variance) * element(run.in[1], j) +
                            element(run.in[2], i % 2 ? j : 0),
                        6e-7);
        node_free(&run);
    }
}

static void test_an_unknown_instruction_set_is_named(void **state)
{
    (void)state;
    assert_ok(mr_isa_use("scalar", &test_error));
    assert_fails(mr_isa_use("sse9", &test_error), MR_INVALID, "'sse9'");
    assert_string_equal(mr_isa_name(), "scalar");
    assert_int_equal(setenv("MODELREPO_ISA", "AVX", 1), 0);
    assert_fails(mr_isa_check(&test_error), MR_INVALID, "MODELREPO_ISA: 'AVX'");
    assert_contains(test_error.message, "scalar");
    assert_int_equal(unsetenv("MODELREPO_ISA"), 0);
    assert_ok(mr_isa_check(&test_error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_product_is_one_chain_of_fmas_for_each_result),
        cmocka_unit_test(test_every_shape_of_tile_and_panel),
        cmocka_unit_test(test_transposing_keeps_every_bit_and_every_gap),
        cmocka_unit_test(test_softmax_is_accurate_at_any_length),
        cmocka_unit_test(test_softmax_survives_masks_and_huge_inputs),
        cmocka_unit_test(test_layer_normalisation_is_accurate_at_any_length),
        cmocka_unit_test(test_an_unknown_instruction_set_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
