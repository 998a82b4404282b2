/* "cinz" and "purec" name SLEEF's builds that give the same bits on every CPU. Its hyperbolic
 * functions overflow early, so their far tails are computed from the asymptotes. */
#include "engine/maths.h"

#include <math.h>
#include <sleef.h>

static const double last_exponent = 709;
static const double last_squarable = 1e150;

/* exp(|x|) / 2, without overflowing on the way. */
static double half_exp(double x)
{
    const double root = mr_exp(fabs(x) / 2);
    return root / 2 * root;
}

double mr_pow(double x, double y)
{
    return Sleef_cinz_powd1_u10purec(x, y);
}

double mr_sinh(double x)
{
    return fabs(x) > last_exponent ? copysign(half_exp(x), x) : Sleef_cinz_sinhd1_u10purec(x);
}

double mr_cosh(double x)
{
    return fabs(x) > last_exponent ? half_exp(x) : Sleef_cinz_coshd1_u10purec(x);
}

double mr_asinh(double x)
{
    if (fabs(x) > last_squarable)
        return copysign(mr_log(fabs(x)) + M_LN2, x);
    return Sleef_cinz_asinhd1_u10purec(x);
}

double mr_acosh(double x)
{
    return x > last_squarable ? mr_log(x) + M_LN2 : Sleef_cinz_acoshd1_u10purec(x);
}

double mr_exp(double x)
{
    return Sleef_cinz_expd1_u10purec(x);
}

double mr_expm1(double x)
{
    return Sleef_cinz_expm1d1_u10purec(x);
}

double mr_log(double x)
{
    return Sleef_cinz_logd1_u10purec(x);
}

double mr_log1p(double x)
{
    return Sleef_cinz_log1pd1_u10purec(x);
}

double mr_erf(double x)
{
    return Sleef_cinz_erfd1_u10purec(x);
}

double mr_sin(double x)
{
    return Sleef_cinz_sind1_u10purec(x);
}

double mr_cos(double x)
{
    return Sleef_cinz_cosd1_u10purec(x);
}

double mr_tan(double x)
{
    return Sleef_cinz_tand1_u10purec(x);
}

double mr_asin(double x)
{
    return Sleef_cinz_asind1_u10purec(x);
}

double mr_acos(double x)
{
    return Sleef_cinz_acosd1_u10purec(x);
}

double mr_atan(double x)
{
    return Sleef_cinz_atand1_u10purec(x);
}

double mr_tanh(double x)
{
    return Sleef_cinz_tanhd1_u10purec(x);
}

double mr_atanh(double x)
{
    return Sleef_cinz_atanhd1_u10purec(x);
}

double mr_log_sum_exp(const double *x, int64_t count, int64_t stride)
{
    double peak = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        peak = fmax(peak, x[i * stride]);
    for (int64_t i = 0; i < count; i++)
        sum += mr_exp(x[i * stride] - peak);
    return peak + mr_log(sum);
}
