/* The fixed-point arithmetic of TFLite's integer kernels. Sums that overflow wrap, as they do on
 * the processors that the runtime runs on. */
#ifndef MR_ENGINE_KERNELS_FIXED_POINT_H
#define MR_ENGINE_KERNELS_FIXED_POINT_H

#include <stdint.h>

/* The number fraction * 2^(exponent - 31). */
typedef struct mr_multiplier {
    int32_t fraction;
    int exponent; /* in [-62, 31] */
} mr_multiplier;

/* |fraction| is at least 2^30, and the exponent at least -31. What is too small for that is 0,
 * and what is too large or not finite is the largest. */
mr_multiplier mr_multiplier_of(double real);

static inline int64_t mr_clamp(int64_t x, int64_t low, int64_t high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* a * b / 2^31, with ties rounded upwards. */
static inline int32_t mr_fixed_product(int32_t a, int32_t b)
{
    const int64_t high = ((int64_t)a * b + (1 << 30)) >> 31;
    return high > INT32_MAX ? INT32_MAX : (int32_t)high;
}

/* x / 2^bits for bits in [0, 62], with ties rounded away from zero. */
static inline int32_t mr_rounding_shift(int32_t x, int bits)
{
    return bits == 0 ? x : (int32_t)((x + (INT64_C(1) << (bits - 1)) - (x < 0)) >> bits);
}

/* x * m, rounded twice. */
static inline int32_t mr_multiply(int32_t x, mr_multiplier m)
{
    if (m.exponent > 0)
        return mr_fixed_product((int32_t)((uint32_t)x << m.exponent), m.fraction);
    return mr_rounding_shift(mr_fixed_product(x, m.fraction), -m.exponent);
}

/* The same for the 48-bit sums of int16 layers: the fraction is cut to 16 bits, and the product is
 * rounded once, with ties upwards. */
int32_t mr_multiply_wide(int64_t x, mr_multiplier m);

/* The functions below round as the runtime's do at every step, so they are no more accurate than
 * those. A number has `width` bits, 16 or 32, of which `whole_bits` come before the point. Unless
 * said, that is none, and then 1 is the largest number. */

/* e^x for x <= 0, with at most 7 whole bits. */
int32_t mr_fixed_exp(int32_t x, int whole_bits, int width);

/* These two take at most 6 whole bits. */
int32_t mr_fixed_logistic(int32_t x, int whole_bits, int width);
int32_t mr_fixed_tanh(int32_t x, int whole_bits, int width);

/* log(x) with 5 whole bits, for x >= 1 with 12. */
int32_t mr_fixed_log(int32_t x);

/* 1 / x for x > 0. The exponent is at most 31 - whole_bits. */
mr_multiplier mr_fixed_reciprocal(int32_t x, int whole_bits);

/* 1 / sqrt(x) of a whole number. That of 0 is 1. */
mr_multiplier mr_fixed_inverse_root(int32_t x);

#endif
