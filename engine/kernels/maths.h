/* Transcendental functions for results. libm's differ in the last bit between versions and CPUs;
 * these are SLEEF's deterministic ones, and our own where SLEEF's versions differ. sqrt, fma, fmod
 * and the rounding functions are exact everywhere, so libm's will do. */
#ifndef MR_ENGINE_KERNELS_MATHS_H
#define MR_ENGINE_KERNELS_MATHS_H

#include <stdint.h>

double mr_exp(double x);
double mr_expm1(double x);
double mr_log(double x);
double mr_log1p(double x);
double mr_pow(double x, double y);
double mr_erf(double x);
double mr_sin(double x);
double mr_cos(double x);
double mr_tan(double x);
double mr_asin(double x);
double mr_acos(double x);
double mr_atan(double x);
double mr_sinh(double x);
double mr_cosh(double x);
double mr_tanh(double x);
double mr_asinh(double x);
double mr_acosh(double x);
double mr_atanh(double x);

/* Several times faster, and good to 1e-11: for results that are rounded to float32 or narrower. */
double mr_log_narrow(double x);
double mr_pow_narrow(double x, double y);

/* log(sum(exp(x))) of `count` values that are `stride` apart, without overflow. */
double mr_log_sum_exp(const double *x, int64_t count, int64_t stride);

#endif
