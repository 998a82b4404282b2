#include "verify/arrays/compare.h"

#include <math.h>

#include "tests/support/support.h"

static const mr_tolerance defaults = {0};

static mr_comparison compare_under(const char *actual_text, const char *expected_text,
                                   const mr_tolerance *tolerance, bool bits)
{
    mr_array actual = test_array(actual_text);
    mr_array expected = test_array(expected_text);
    mr_bounds bounds = mr_bounds_for(expected.dtype, tolerance);
    bounds.bits = bits;
    const mr_comparison comparison = mr_compare(&actual, &expected, bounds);
    mr_array_free(&actual);
    mr_array_free(&expected);
    return comparison;
}

static mr_comparison compare(const char *actual, const char *expected)
{
    return compare_under(actual, expected, &defaults, false);
}

static void assert_says(const mr_comparison *comparison, const char *words)
{
    mr_text text = {0};
    mr_comparison_describe(&text, comparison);
    assert_contains(mr_text_string(&text), words);
    mr_text_free(&text);
}

static mr_verdict verdict_on(float actual, float expected, bool bits)
{
    mr_bounds bounds = mr_bounds_for(MR_F32, &defaults);
    bounds.bits = bits;
    return mr_compare(&(mr_array){.dtype = MR_F32, .data = &actual},
                      &(mr_array){.dtype = MR_F32, .data = &expected}, bounds)
        .verdict;
}

static void test_the_two_parts_of_the_bound_add_up(void **state)
{
    (void)state;
    assert_int_equal(verdict_on(0.100019F, 0.1F, false), MR_MATCHES);
    assert_int_equal(verdict_on(0.100021F, 0.1F, false), MR_OTHER_VALUES);
}

static void test_the_relative_part_is_of_the_expected_value(void **state)
{
    (void)state;
    const mr_tolerance half = {.has_rtol = true, .rtol = 0.5};
    assert_int_equal(compare_under("float32[] = [1]", "float32[] = [2]", &half, false).differing,
                     0);
    assert_int_equal(compare_under("float32[] = [2]", "float32[] = [1]", &half, false).differing,
                     1);
}

static void test_each_type_has_its_own_default(void **state)
{
    (void)state;
    assert_int_equal(compare("float16[2] = [1.009, 1.02]", "float16[2] = [1, 1]").differing, 1);
    assert_int_equal(compare("bfloat16[2] = [1.03, 1.1]", "bfloat16[2] = [1, 1]").differing, 1);
    assert_int_equal(compare("int32[1] = [1000001]", "int32[1] = [1000000]").differing, 1);
    assert_int_equal(compare("bool[2] = [1, 0]", "bool[2] = [1, 1]").differing, 1);
}

static void test_large_integers_are_not_rounded(void **state)
{
    (void)state;
    int64_t actual[] = {INT64_MAX, INT64_MIN};
    int64_t expected[] = {INT64_MAX - 1, INT64_MAX};
    const mr_comparison c =
        mr_compare(&(mr_array){.dtype = MR_I64, .shape = {1, {2}}, .data = actual},
                   &(mr_array){.dtype = MR_I64, .shape = {1, {2}}, .data = expected},
                   mr_bounds_for(MR_I64, &defaults));
    assert_int_equal(c.differing, 2);
    assert_true(c.max_error == 0x1p64);
}

static void test_integers_take_only_atol_and_booleans_nothing(void **state)
{
    (void)state;
    const mr_tolerance loose = {.has_rtol = true, .has_atol = true, .rtol = 1, .atol = 1};
    assert_int_equal(
        compare_under("int8[2] = [101, 102]", "int8[2] = [100, 100]", &loose, false).differing, 1);
    assert_int_equal(compare_under("bool[] = [0]", "bool[] = [1]", &loose, false).differing, 1);
}

static void test_a_tolerance_for_one_type_leaves_the_others(void **state)
{
    (void)state;
    const mr_tolerance onnx = {.has_rtol = true, .rtol = 1e-3, .only = MR_F32};
    assert_true(mr_bounds_for(MR_F32, &onnx).rtol == 1e-3);
    assert_true(mr_bounds_for(MR_F16, &onnx).rtol == 1e-2);
}

static void test_nan_matches_nan_and_an_infinity_itself(void **state)
{
    (void)state;
    assert_int_equal(verdict_on(-NAN, NAN, false), MR_MATCHES);
    assert_int_equal(verdict_on(-INFINITY, -INFINITY, false), MR_MATCHES);
    assert_int_equal(verdict_on(NAN, 1, false), MR_OTHER_VALUES);
    assert_int_equal(verdict_on(1, NAN, false), MR_OTHER_VALUES);
    assert_int_equal(verdict_on(3e38F, INFINITY, false), MR_OTHER_VALUES);
    assert_int_equal(verdict_on(-INFINITY, INFINITY, false), MR_OTHER_VALUES);
}

static void test_exactness_is_of_bits(void **state)
{
    (void)state;
    assert_int_equal(verdict_on(-0.0F, 0.0F, false), MR_MATCHES);
    assert_int_equal(verdict_on(-0.0F, 0.0F, true), MR_OTHER_VALUES);
    assert_int_equal(verdict_on(1 + 0x1p-23F, 1, true), MR_OTHER_VALUES);
    assert_int_equal(verdict_on(-NAN, NAN, true), MR_MATCHES);
}

static void test_a_failure_shows_the_rule_the_count_and_the_worst_element(void **state)
{
    (void)state;
    const mr_comparison c =
        compare("float32[2,2] = [1.5, 100008, 5, 4]", "float32[2,2] = [1, 100000, 3, 4]");
    assert_says(&c, "2 of 4 elements differ by more than atol 1e-05 + rtol 0.0001 * |expected|; "
                    "worst at [1,0]: 5, expected 3");
    assert_true(c.max_error == 8);
}

static void test_another_shape_or_type_or_none_fails(void **state)
{
    (void)state;
    mr_comparison c = compare("float32[1,2] = [1, 2]", "float32[2] = [1, 2]");
    assert_says(&c, "float32[1,2], expected float32[2]");
    assert_int_equal(compare("float64[] = [1]", "float32[] = [1]").verdict, MR_OTHER_FORM);
    assert_int_equal(compare("float32[0,2]", "float32[0,3]").verdict, MR_OTHER_FORM);
    c = mr_compare(NULL, &(mr_array){.kind = MR_NOTHING}, c.bounds);
    assert_int_equal(c.verdict, MR_MISSING);
}

static void test_sequences_are_compared_item_by_item(void **state)
{
    (void)state;
    mr_array items[] = {test_array("int32[2] = [1, 2]"), test_array("int32[2] = [1, 2]"),
                        test_array("int32[2] = [1, 7]")};
    const mr_array first = {.kind = MR_SEQUENCE, .items = items, .item_count = 2};
    const mr_array last = {.kind = MR_SEQUENCE, .items = items + 1, .item_count = 2};
    const mr_array all = {.kind = MR_SEQUENCE, .items = items, .item_count = 3};
    assert_int_equal(mr_compare(&all, &all, (mr_bounds){0}).verdict, MR_MATCHES);
    mr_comparison c = mr_compare(&last, &first, (mr_bounds){0});
    assert_says(&c, "1 of 4 elements differ where they must be equal; worst at item 1 [1]: 7");
    c = mr_compare(&all, &first, (mr_bounds){0});
    assert_says(&c, "a sequence of 3, expected a sequence of 2");
    for (size_t i = 0; i < MR_COUNT(items); i++)
        mr_array_free(&items[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_two_parts_of_the_bound_add_up),
        cmocka_unit_test(test_the_relative_part_is_of_the_expected_value),
        cmocka_unit_test(test_each_type_has_its_own_default),
        cmocka_unit_test(test_large_integers_are_not_rounded),
        cmocka_unit_test(test_integers_take_only_atol_and_booleans_nothing),
        cmocka_unit_test(test_a_tolerance_for_one_type_leaves_the_others),
        cmocka_unit_test(test_nan_matches_nan_and_an_infinity_itself),
        cmocka_unit_test(test_exactness_is_of_bits),
        cmocka_unit_test(test_a_failure_shows_the_rule_the_count_and_the_worst_element),
        cmocka_unit_test(test_another_shape_or_type_or_none_fails),
        cmocka_unit_test(test_sequences_are_compared_item_by_item),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
