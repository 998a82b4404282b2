/* Conversion between types and the deterministic maths, at their edges. */
#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "tests/support/one_node.h"

static double decoded(mr_dtype dtype, int code)
{
    return mr_get_double(&(uint16_t){(uint16_t)code}, dtype, 0);
}

static int encoded(mr_dtype dtype, double value)
{
    uint16_t code = 0;
    mr_set_double(&code, dtype, 0, value);
    return code;
}

/* The least and greatest positive values are those in each format's definition. */
static void test_every_small_float_rounds_to_nearest_even(void **state)
{
    (void)state;
    static const struct {
        mr_dtype dtype;
        int last_code;
        double least;
        double greatest;
    } formats[] = {
        {MR_F16, 0x7bff, 0x1p-24, 65504},  {MR_BF16, 0x7f7f, 0x1p-133, 0x1.fep127},
        {MR_F8E4M3FN, 0x7e, 0x1p-9, 448},  {MR_F8E4M3FNUZ, 0x7f, 0x1p-10, 240},
        {MR_F8E5M2, 0x7b, 0x1p-16, 57344}, {MR_F8E5M2FNUZ, 0x7f, 0x1p-17, 57344},
        {MR_F4E2M1, 0x7, 0.5, 6},
    };
    for (size_t i = 0; i < MR_COUNT(formats); i++) {
        const mr_dtype dtype = formats[i].dtype;
        assert_near(decoded(dtype, 1), formats[i].least, 0);
        assert_near(decoded(dtype, formats[i].last_code), formats[i].greatest, 0);
        for (int code = 1; code <= formats[i].last_code; code++) {
            const double value = decoded(dtype, code);
            const double tie = (decoded(dtype, code - 1) + value) / 2;
            assert_int_equal(encoded(dtype, value), code);
            assert_int_equal(encoded(dtype, tie), code & ~1);
            assert_int_equal(encoded(dtype, nextafter(tie, 0)), code - 1);
            assert_int_equal(encoded(dtype, nextafter(tie, INFINITY)), code);
            assert_near(decoded(dtype, encoded(dtype, -value)), -value, 0);
        }
    }
    assert_int_equal(encoded(MR_F16, 65519.99), 0x7bff);
    assert_int_equal(encoded(MR_F16, 65520), 0x7c00);
}

static void test_a_bfloat16_is_the_top_of_a_float32(void **state)
{
    (void)state;
    for (uint32_t code = 0; code <= UINT16_MAX; code++) {
        float value;
        memcpy(&value, &(uint32_t){code << 16}, sizeof value);
        assert_near(decoded(MR_BF16, (int)code), value, 0);
    }
}

/* The table-driven conversion through float64 is the reference for the vectorised one. */
static void test_halves_convert_alike_by_both_routes(void **state)
{
    (void)state;
    static const uint32_t tails[] = {0,      1,      0x0fff, 0x1000, 0x1001, 0x3000,
                                     0x7fff, 0x8000, 0x8001, 0xefff, 0xf000};
    for (uint32_t code = 0; code <= UINT16_MAX; code++) {
        for (size_t i = 0; i < 2 * MR_COUNT(tails); i++) {
            const mr_dtype dtype = i % 2 ? MR_F16 : MR_BF16;
            uint16_t half = (uint16_t)code;
            float value;
            mr_convert(&value, MR_F32, &half, dtype, 1);
            assert_near(value, decoded(dtype, half), 0);
            memcpy(&value, &(uint32_t){code << 16 | tails[i / 2]}, sizeof value);
            mr_convert(&half, dtype, &value, MR_F32, 1);
            assert_int_equal(half, encoded(dtype, value));
        }
    }
}

static void test_narrow_logarithms_and_powers_agree_with_libm(void **state)
{
    (void)state;
    static const double special[] = {0,   -0.0,  1,    -1,       -2,        3,
                                     0.5, 1e-45, 3e38, INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < MR_COUNT(special) * MR_COUNT(special); i++) {
        const double x = special[i / MR_COUNT(special)];
        const double y = special[i % MR_COUNT(special)];
        assert_near((float)mr_log_narrow(x), (float)log(x), 0);
        assert_near((float)mr_pow_narrow(x, y), (float)pow(x, y), 0);
    }
    for (int i = 0; i < 20000; i++) {
        const double x = ldexp(random_int(1, 1 << 24), random_int(-36, -12));
        const double y = random_int(-4000, 4000) / 1000.0;
        assert_near(mr_log_narrow(x), log(x), 1e-11 * fabs(log(x)));
        assert_near(mr_pow_narrow(x, y) / pow(x, y), 1, 1e-11);
    }
}

static void test_large_integers_round_only_once(void **state)
{
    (void)state;
    const int64_t just_past_a_tie[] = {(1LL << 60) + (1LL << 36) + 1, -(1LL << 60) - (1LL << 36)};
    float floats[2];
    mr_convert(floats, MR_F32, just_past_a_tie, MR_I64, 2);
    assert_near(floats[0], 0x1.000002p60, 0);
    assert_near(floats[1], -0x1p60, 0);
    assert_near(mr_get_double(&(uint64_t){UINT64_MAX}, MR_U64, 0), 0x1p64, 0);
}

static void test_spare_bits_of_a_packed_array_are_zero(void **state)
{
    (void)state;
    uint8_t packed[2] = {0xff, 0xff};
    mr_convert(packed, MR_I4, (const int8_t[]){1, -2, 3}, MR_I8, 3);
    assert_memory_equal(packed, "\xe1\x03", 2);
}

static void test_nans_become_canonical_and_nothing_else_changes(void **state)
{
    (void)state;
    uint32_t floats[] = {0xffc00001, 0xff800000, 0x80000000};
    uint16_t halves[] = {0xfc01, 0xfc00, 0x8000};
    mr_canonicalise_nans(floats, MR_F32, 3);
    mr_canonicalise_nans(halves, MR_F16, 3);
    assert_memory_equal(floats, ((uint32_t[]){0x7fc00000, 0xff800000, 0x80000000}), sizeof floats);
    assert_memory_equal(halves, ((uint16_t[]){0x7e00, 0xfc00, 0x8000}), sizeof halves);
}

static void test_hyperbolic_functions_hold_in_their_far_tails(void **state)
{
    (void)state;
    assert_near(mr_sinh(-710) / sinh(-710), 1, 1e-15);
    assert_near(mr_cosh(710) / cosh(710), 1, 1e-15);
    assert_near(mr_asinh(-1e300) / asinh(-1e300), 1, 1e-15);
    assert_near(mr_acosh(1e300) / acosh(1e300), 1, 1e-15);
    assert_near(mr_tanh(-1e300), -1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_small_float_rounds_to_nearest_even),
        cmocka_unit_test(test_a_bfloat16_is_the_top_of_a_float32),
        cmocka_unit_test(test_halves_convert_alike_by_both_routes),
        cmocka_unit_test(test_narrow_logarithms_and_powers_agree_with_libm),
        cmocka_unit_test(test_large_integers_round_only_once),
        cmocka_unit_test(test_spare_bits_of_a_packed_array_are_zero),
        cmocka_unit_test(test_nans_become_canonical_and_nothing_else_changes),
        cmocka_unit_test(test_hyperbolic_functions_hold_in_their_far_tails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
