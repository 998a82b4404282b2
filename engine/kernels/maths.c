/* "cinz" and "purec" name SLEEF's builds that give the same bits on every CPU. Its hyperbolic
 * functions overflow early, so their far tails are computed from the asymptotes. Before version
 * 3.8 its exp, log1p and pow do too, so near the largest double they are avoided in all versions.
 */
#include "engine/kernels/maths.h"

#include <math.h>
#include <sleef.h>
#include <string.h>

static const double last_exponent = 709;
static const double last_squarable = 1e150;
static const double nearly_largest = 1.7976e308;
static const double log_of_nearly_largest = 709.7827;

#define FROM_SLEEF(function, name)                \
    double function(double x)                     \
    {                                             \
        return Sleef_cinz_##name##d1_u10purec(x); \
    }

FROM_SLEEF(mr_expm1, expm1)
FROM_SLEEF(mr_log, log)
FROM_SLEEF(mr_sin, sin)
FROM_SLEEF(mr_cos, cos)
FROM_SLEEF(mr_tan, tan)
FROM_SLEEF(mr_asin, asin)
FROM_SLEEF(mr_acos, acos)
FROM_SLEEF(mr_atan, atan)
FROM_SLEEF(mr_tanh, tanh)
FROM_SLEEF(mr_atanh, atanh)

double mr_exp(double x)
{
    if (x > log_of_nearly_largest)
        return Sleef_cinz_expd1_u10purec(x - 1) * M_E;
    return Sleef_cinz_expd1_u10purec(x);
}

double mr_log1p(double x)
{
    return x > 1e307 ? mr_log(x) : Sleef_cinz_log1pd1_u10purec(x);
}

/* exp(|x|) / 2, without overflowing on the way. */
static double half_exp(double x)
{
    const double root = mr_exp(fabs(x) / 2);
    return root / 2 * root;
}

double mr_pow(double x, double y)
{
    const double power = Sleef_cinz_powd1_u10purec(x, y);
    if (!(fabs(power) > nearly_largest))
        return power;
    if (y == 1)
        return x;
    const double root = Sleef_cinz_powd1_u10purec(fabs(x), y / 2);
    return copysign(root * root, power);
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

/* x = 2^e * m with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1)), by its series. */
double mr_log_narrow(double x)
{
    if (!(x > 0x1p-1000 && x < INFINITY))
        return mr_log(x);
    const int64_t bits_of_root_half = 0x3fe6a09e667f3bcd;
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int64_t exponent = (bits - bits_of_root_half) >> 52;
    bits -= exponent * (1LL << 52);
    memcpy(&x, &bits, sizeof x);
    const double s = (x - 1) / (x + 1);
    const double z = s * s;
    const double low = 1 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7)));
    const double high = 1.0 / 9 + z * (1.0 / 11 + z * (1.0 / 13 + z * (1.0 / 15)));
    return (double)exponent * M_LN2 + 2 * s * (low + (z * z) * (z * z) * high);
}

/* exp(t) = 2^k * exp(r) with r near 0, by its series. */
double mr_pow_narrow(double x, double y)
{
    const double t = x > 0 ? y * mr_log_narrow(x) : NAN;
    if (!(fabs(t) < 128))
        return mr_pow(x, y);
    const double k = t * M_LOG2E + 0x1.8p52 - 0x1.8p52;
    const double r = t - k * M_LN2;
    const double r4 = (r * r) * (r * r);
    const double low = 1 + r * (1 + r * (1.0 / 2 + r * (1.0 / 6)));
    const double middle = 1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040)));
    const double high = 1.0 / 40320 + r * (1.0 / 362880 + r * (1.0 / 3628800));
    const int64_t bits = ((int64_t)k + 1023) << 52;
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale * (low + r4 * (middle + r4 * high));
}
