/* The float64 functions where they are not simply SLEEF's. */
#include <float.h>
#include <math.h>

#include "engine/kernels/maths.h"
#include "tests/support/support.h"

static void assert_within_ulps(double got, long double want, double ulps)
{
    const double size = fabs((double)want);
    if (!(fabsl(got - want) <= ulps * (long double)(size - nextafter(size, 0))))
        fail_msg("got %a, not %La", got, want);
}

static void test_erf_is_nearly_always_the_nearest_double(void **state)
{
    (void)state;
    for (int i = -65000; i <= 65000; i += 2)
        assert_within_ulps(mr_erf((i + 1) * 1e-4), erfl((i + 1) * 1e-4), 0.6);
    for (int eighths = 1; eighths < 48; eighths++)
        assert_within_ulps(mr_erf(eighths / 8.0), erfl(eighths / 8.0), 0.6);
    for (int exponent = -1074; exponent < 0; exponent++)
        assert_within_ulps(mr_erf(ldexp(1.3, exponent)), erfl(ldexp(1.3, exponent)), 0.75);
    assert_true(mr_erf(-0.0) == 0 && signbit(mr_erf(-0.0)));
    assert_true(mr_erf(-INFINITY) == -1 && isnan(mr_erf(NAN)));
}

/* Before its version 3.8, SLEEF gives infinity for these. */
static void test_results_are_finite_right_up_to_the_largest_double(void **state)
{
    (void)state;
    assert_within_ulps(mr_exp(709.782712), expl(709.782712), 2);
    assert_within_ulps(mr_log1p(DBL_MAX), log1pl(DBL_MAX), 1);
    assert_within_ulps(mr_pow(2, 1023.999999), powl(2, 1023.999999), 4);
    assert_within_ulps(mr_pow(-5.64380309e102, 3), powl(-5.64380309e102, 3), 4);
    assert_true(mr_exp(709.782713) == INFINITY && mr_pow(-2, 1025) == -INFINITY);
    assert_true(mr_pow(-0.0, -1) == -INFINITY && mr_pow(2, 1024) == INFINITY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_erf_is_nearly_always_the_nearest_double),
        cmocka_unit_test(test_results_are_finite_right_up_to_the_largest_double),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
