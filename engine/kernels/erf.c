/* The error function in float64. SLEEF's changed between its versions, so this one is ours.
 *
 * With x = a + h, where a is the nearest quarter,
 *     erf(x) = erf(a) + erf'(a) * integral from 0 to h of exp(-2at - t^2) dt.
 * The integrand g satisfies g' = -2(a + t)g, so the terms of its Taylor series at t = h obey
 *     (n + 1) u[n + 1] = -2(ah u[n] + h^2 u[n - 1]),  u[0] = 1,
 * and the integral is h times the sum of u[n] / (n + 1). */
#include "engine/kernels/maths.h"

#include <math.h>

enum {
    CENTRES_PER_UNIT = 4,
    /* With |h| <= 1/8, the first term left out adds less than 2^-62 of the result. */
    TERMS = 14
};

/* erf(a) and erf'(a) = 2 exp(-a^2) / sqrt(pi) for a = 0, 1/4, ..., 6: each as the nearest double,
 * and the nearest double to the rest. */
static const struct centre {
    double value;
    double value_rest;
    double slope;
    double slope_rest;
} centres[] = {
    {0, 0, 0x1.20dd750429b6dp+0, 0x1.1ae3a914fed80p-56},
    {0x1.1af54e232d609p-2, -0x1.bee921fa4172bp-56, 0x1.0f5d1602f7e41p+0, -0x1.3e41778d4b1eep-55},
    {0x1.0a7ef5c18edd2p-1, 0x1.5e809f1a31a28p-56, 0x1.c1efca49a5011p-1, 0x1.4c081d7f49500p-55},
    {0x1.6c1c9759d0e5fp-1, 0x1.b1432f2cbc455p-55, 0x1.492e42d78d2c5p-1, -0x1.8bd386a7ba3f6p-55},
    {0x1.af767a741088bp-1, -0x1.c97f778122797p-56, 0x1.a911f096fbc26p-2, -0x1.086a09f735b33p-56},
    {0x1.d8865d98abe01p-1, -0x1.fcec4afb974d9p-55, 0x1.e4652fadcb6b2p-3, -0x1.e950836901024p-61},
    {0x1.eea5557137ae0p-1, -0x1.385e445f2c96dp-55, 0x1.e723726b824a9p-4, -0x1.2203197eea764p-59},
    {0x1.f92d077f8d56dp-1, 0x1.8b55ef493fce7p-56, 0x1.b055303221015p-5, 0x1.cba9ea60ed019p-59},
    {0x1.fd9ae142795e3p-1, 0x1.972801904b9a3p-56, 0x1.529b9e8cf9a1ep-6, 0x1.b47becf12c4e4p-61},
    {0x1.ff404760319b4p-1, 0x1.f142071432025p-56, 0x1.d4143a9dfe965p-8, -0x1.6eec3c35c7ed7p-63},
    {0x1.ffcaa8f4c9beap-1, 0x1.b0cee160116f9p-55, 0x1.1d83170fbf6fbp-9, 0x1.ea3671efbb74ap-63},
    {0x1.fff2cfb0453d9p-1, 0x1.9a913686042a3p-55, 0x1.3360ccd23db3ap-11, 0x1.39e15444e9dddp-69},
    {0x1.fffd1ac4135f9p-1, 0x1.eeafa1ecd6cefp-55, 0x1.2408e9ba3327fp-13, -0x1.7e1d81587040cp-67},
    {0x1.ffff6f9f67e55p-1, 0x1.e1e4483ba034bp-55, 0x1.e9b5e8d00ce77p-16, -0x1.cbbe2ecd1cfacp-70},
    {0x1.ffffe710d565ep-1, 0x1.c9ea52d76dc04p-55, 0x1.6a597219a93dap-18, -0x1.cbf8fbc2cd5cdp-72},
    {0x1.fffffc2f171e3p-1, 0x1.85edd0395f475p-55, 0x1.d9371e2ff7c35p-21, 0x1.0aed0951e078dp-75},
    {0x1.ffffff7b91176p-1, 0x1.0b2865615db40p-56, 0x1.10b1488aeb235p-23, -0x1.cd75b4828c0c0p-81},
    {0x1.fffffff01a8b6p-1, 0x1.23370eca5ca6ap-60, 0x1.155a09065d4f7p-26, -0x1.7c5d6c7140f80p-81},
    {0x1.fffffffe4fa30p-1, 0x1.d166bcb681c7bp-57, 0x1.f1e3523b41d7dp-30, -0x1.7303536c50b37p-84},
    {0x1.ffffffffd759dp-1, 0x1.f7bee7eb23420p-55, 0x1.8a61745ec7d1dp-33, 0x1.9d509f787b50ep-88},
    {0x1.fffffffffc9e8p-1, -0x1.a759f7738935fp-56, 0x1.13af4f04f9998p-36, -0x1.0532e647cd418p-90},
    {0x1.ffffffffffc05p-1, 0x1.07ba96a6b2e1ap-55, 0x1.5422ef5d8949dp-40, 0x1.ff62258857350p-96},
    {0x1.fffffffffffbep-1, -0x1.182b326b228dcp-55, 0x1.7258610b3b233p-44, -0x1.60bc7761ca394p-101},
    {0x1.ffffffffffffcp-1, 0x1.8115fd1b12786p-56, 0x1.63daf8b4b1e0cp-48, 0x1.f38800a69fe98p-105},
    {0x1.0000000000000p+0, -0x1.8cf81557d20b6p-56, 0x1.2dc119095729fp-52, -0x1.1566d13fe4564p-106},
};

double mr_erf(double x)
{
    const double size = fabs(x);
    if (!(size < 6))
        return isnan(x) ? x : copysign(1, x);
    if (size < 0x1p-900) /* where the small corrections below would underflow */
        return fma(x * 0x1p200, centres[0].slope, x * 0x1p200 * centres[0].slope_rest) * 0x1p-200;
    const int index = (int)(size * CENTRES_PER_UNIT + 0.5);
    const struct centre *at = &centres[index];
    const double a = (double)index / CENTRES_PER_UNIT;
    const double h = size - a;

    double before = 0;
    double term = 1;
    double tail = 0;
#pragma GCC unroll 16
    for (int n = 1; n <= TERMS; n++) {
        const double next = (a * h * term + h * h * before) * (-2.0 / n);
        before = term;
        term = next;
        tail += term * (1.0 / (n + 1));
    }

    /* The two large parts are added without loss, so only the last addition rounds noticeably. */
    const double step = at->slope * h;
    const double sum = at->value + step;
    const double lost = (at->value - sum) + step + fma(at->slope, h, -step);
    return copysign(sum + (lost + at->value_rest + at->slope_rest * h + step * tail), x);
}
