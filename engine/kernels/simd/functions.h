/* exp, tanh and erf, from operations that every instruction set rounds alike. The polynomials are
 * minimax fits, highest power first; docs/kernels.md gives their errors. */
#ifndef MR_ENGINE_KERNELS_SIMD_FUNCTIONS_H
#define MR_ENGINE_KERNELS_SIMD_FUNCTIONS_H

#include "engine/kernels/simd/vector.h"

/* A sum with 1.5 * 2^23 is rounded to an integer, which is then found in its low bits. */
#define ROUNDER 12582912.0F

#define POLYNOMIAL(x, terms) polynomial((x), (terms), (int)(sizeof(terms) / sizeof(float)))

INLINE vec polynomial(vec x, const float *terms, int count)
{
    vec sum = vec_set(terms[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_set(terms[i]));
    return sum;
}

/* 2^n for an integer n in [-126, 127]. */
INLINE vec power_of_two(vec n)
{
    return vec_shift_to_exponent(n + vec_set(ROUNDER + 127));
}

/* a * 2^n for a near 1 and an integer n up to twice that range, rounded once. */
INLINE vec scale_by_power(vec a, vec n)
{
#ifdef MR_VECTOR_AVX512
    return _mm512_scalef_ps(a, n);
#else
    const vec half = vec_fma(n, vec_set(0.5F), vec_set(ROUNDER)) - vec_set(ROUNDER);
    return a * power_of_two(half) * power_of_two(n - half);
#endif
}

/* e^x = 2^n (1 + r q), where r = x - n ln 2 is small. */
typedef struct exp_parts {
    vec n;
    vec r;
    vec q;
} exp_parts;

INLINE exp_parts split_exp(vec x)
{
    static const float terms[] = {0.00138209655F, 0.00836867187F, 0.0416682623F,
                                  0.166665211F,   0.49999994F,    1};
    const vec n = vec_fma(x, vec_set(1.44269502F), vec_set(ROUNDER)) - vec_set(ROUNDER);
    /* ln 2 in two parts, so that r is exact to well beyond its last bit. */
    const vec r = vec_fma(n, vec_set(1.90465421e-9F), vec_fma(n, vec_set(-0.693147182F), x));
    return (exp_parts){n, r, POLYNOMIAL(r, terms)};
}

/* For x in [-104, 89]. */
INLINE vec exp_in_range(vec x)
{
    const exp_parts e = split_exp(x);
    return scale_by_power(vec_fma(e.r, e.q, vec_set(1)), e.n);
}

/* The same bits for x in [-80, 89], where no result is denormal and one factor can scale it. */
INLINE vec exp_of_normal(vec x)
{
#ifdef MR_VECTOR_AVX512
    return exp_in_range(x);
#else
    const exp_parts e = split_exp(x);
    const vec near_one = vec_fma(e.r, e.q, vec_set(1));
    return (near_one + near_one) * vec_shift_to_exponent(e.n + vec_set(ROUNDER + 126));
#endif
}

/* e^x - 1, for x <= 0. */
INLINE vec vec_expm1(vec x)
{
    const exp_parts e = split_exp(vec_clip(x, vec_set(-20), vec_set(0)));
    const vec scale = power_of_two(e.n);
    return vec_fma(scale * e.r, e.q, scale - vec_set(1));
}

/* Results that are 0 are not left to underflow, which some CPUs take a hundred cycles over;
 * attention masks ask for many. */
INLINE vec vec_exp(vec x)
{
    const vec least = vec_set(-104);
    const vec zero = vec_set(0);
    const vec safe = vec_if_less(x, least, zero, vec_min(vec_set(89), x));
    return vec_if_less(x, least, zero, exp_in_range(safe));
}

/* Past 20, e^-x is lost in the sum. */
INLINE vec vec_sigmoid(vec x)
{
    return vec_set(1) / (vec_set(1) + exp_of_normal(vec_clip(-x, vec_set(-20), vec_set(89))));
}

/* 1 - 2 / (e^2x + 1) cancels near 0, where a polynomial takes over. */
INLINE vec vec_tanh(vec x)
{
    static const float terms[] = {-0.00571535481F, 0.0206490103F, -0.0537429899F, 0.133314848F,
                                  -0.333332837F};
    const vec a = vec_min(vec_set(10), vec_abs(x));
    const vec square = a * a;
    const vec near = vec_fma(POLYNOMIAL(square, terms) * square, a, a);
    const vec far = vec_set(1) - vec_set(2) / (exp_of_normal(a + a) + vec_set(1));
    return vec_with_sign(vec_if_less(a, vec_set(0.625F), near, far), x);
}

/* erf a = 1 - 2^(a P(a)). With the power written as 2^n (1 + q), that is (1 - 2^n) - 2^n q, which
 * does not cancel near 0, so that one formula serves every a. */
INLINE vec vec_erf(vec x)
{
    static const float logarithm[] = {1.25692177e-05F, -0.000163494173F, 0.000893504533F,
                                      -0.00237423461F, 0.000205349264F,  0.0276435986F,
                                      -0.148279503F,   -0.918447435F,    -1.62790704F};
    static const float power[] = {0.000154613881F, 0.00133875629F, 0.00961806625F,
                                  0.0555036701F,   0.240226507F,   0.693147182F};
    const vec a = vec_min(vec_set(4), vec_abs(x));
    const vec p = POLYNOMIAL(a, logarithm);
    const vec n = vec_fma(a, p, vec_set(ROUNDER)) - vec_set(ROUNDER);
    const vec r = vec_fma(a, p, -n);
    const vec scale = power_of_two(n);
    return vec_with_sign(vec_fma(-(scale * r), POLYNOMIAL(r, power), vec_set(1) - scale), x);
}

/* max(x, 0) + ln(1 + e), where e = e^-|x|. That logarithm is 2 atanh s for s = e / (2 + e), which
 * is at most 1/3, so its series is short. */
INLINE vec vec_softplus(vec x)
{
    static const float terms[] = {2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9,
                                  2.0F / 7,  2.0F / 5,  2.0F / 3,  2};
    const vec e = vec_exp(-vec_abs(x));
    const vec s = e / (e + vec_set(2));
    return vec_fma(s, POLYNOMIAL(s * s, terms), vec_max(vec_set(0), x));
}

/* tanh(ln(1 + e)) is n / (n + 2), where n = e (e + 2). */
INLINE vec vec_mish(vec x)
{
    const vec e = vec_exp(vec_min(vec_set(20), x));
    const vec n = e * (e + vec_set(2));
    return x * (n / (n + vec_set(2)));
}

INLINE vec vec_gelu(vec x)
{
    const vec half = x * vec_set(0.5F);
    return vec_fma(half, vec_erf(x * vec_set(0.707106769F)), half);
}

/* (1 + tanh u) / 2 is sigmoid 2u, which is shorter and does not cancel. */
INLINE vec vec_gelu_tanh(vec x)
{
    return x * vec_sigmoid(x * vec_fma(x * x, vec_set(0.0713548139F), vec_set(1.59576917F)));
}

#endif
