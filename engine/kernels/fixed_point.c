#include "engine/kernels/fixed_point.h"

#include <math.h>

mr_multiplier mr_multiplier_of(double real)
{
    if (!(fabs(real) < 0x1p31 - 1))
        return (mr_multiplier){real < 0 ? -INT32_MAX : INT32_MAX, 31};
    int exponent = 0;
    double fraction = round(0x1p31 * frexp(real, &exponent));
    if (fraction == 0x1p31) {
        fraction /= 2;
        exponent++;
    }
    return exponent < -31 ? (mr_multiplier){0, 0} : (mr_multiplier){(int32_t)fraction, exponent};
}

int32_t mr_multiply_wide(int64_t x, mr_multiplier m)
{
    const int64_t fraction = mr_clamp((m.fraction + INT64_C(0x8000)) >> 16, INT16_MIN, INT16_MAX);
    const int bits = (int)mr_clamp(15 - m.exponent, 1, 62);
    const uint64_t rounded = (uint64_t)x * (uint64_t)fraction + (UINT64_C(1) << (bits - 1));
    return (int32_t)((int64_t)rounded >> bits);
}

static int32_t one(int width)
{
    return INT32_MAX >> (32 - width);
}

static int32_t saturated(int64_t x, int width)
{
    return (int32_t)mr_clamp(x, -1 - one(width), one(width));
}

static int32_t times(int32_t a, int32_t b, int width)
{
    return saturated(((int64_t)a * b + (1 << (width - 2))) >> (width - 1), width);
}

static int32_t raised(int32_t x, int bits, int width)
{
    return saturated(x * (INT64_C(1) << bits), width);
}

/* Narrow constants are rounded from the wide ones. */
static int32_t constant(double real, int whole_bits, int width)
{
    return mr_rounding_shift((int32_t)round(real * (0x1p31 / (1 << whole_bits))), 32 - width);
}

static int32_t half_sum(int32_t a, int32_t b)
{
    const int64_t sum = (int64_t)a + b;
    return (int32_t)((sum + (sum < 0 ? -1 : 1)) / 2);
}

/* e^x on [-1/4, 0), by four terms of the series around -1/8. */
static int32_t exp_near_zero(int32_t x, int width)
{
    const int32_t centre = constant(0.8824969025845955, 0, width);
    const int32_t d = x + constant(0.125, 0, width);
    const int32_t square = times(d, d, width);
    const int32_t higher =
        mr_rounding_shift(times(square, square, width), 2) + times(square, d, width);
    const int32_t rest =
        mr_rounding_shift(times(higher, constant(1.0 / 3, 0, width), width) + square, 1);
    return saturated((int64_t)centre + times(centre, d + rest, width), width);
}

int32_t mr_fixed_exp(int32_t x, int whole_bits, int width)
{
    /* e^(-1/4), e^(-1/2), e^-1 and so on. */
    static const double factors[] = {
        0.7788007830714049,  0.6065306597126334,     0.36787944117144233,  0.1353352832366127,
        0.01831563888873418, 0.00033546262790251185, 1.1253517471925912e-7};
    const int64_t quarter = INT64_C(1) << (width - 3 - whole_bits);
    if (x == 0)
        return one(width);
    if (x < -128 * quarter)
        return 0;
    const int32_t part = (int32_t)((x & (quarter - 1)) - quarter);
    const int64_t quarters = ((int64_t)part - x) / quarter;
    int32_t y = exp_near_zero(raised(part, whole_bits, width), width);
    for (int bit = 0; bit < 7; bit++)
        if (quarters >> bit & 1)
            y = times(y, constant(factors[bit], 0, width), width);
    return y;
}

/* 2 / (1 + x) with two whole bits, by three steps of Newton's method. */
static int32_t twice_reciprocal(int32_t x, int width)
{
    const int32_t mean = half_sum(x, one(width));
    int32_t y = constant(48.0 / 17, 2, width) + times(mean, constant(-32.0 / 17, 2, width), width);
    for (int step = 0; step < 3; step++) {
        const int32_t error = constant(1, 2, width) - times(mean, y, width);
        y += raised(times(y, error, width), 2, width);
    }
    return y;
}

static int32_t reciprocal_of_one_plus(int32_t x, int width)
{
    return raised(twice_reciprocal(x, width), 1, width);
}

int32_t mr_fixed_logistic(int32_t x, int whole_bits, int width)
{
    if (x == 0)
        return constant(0.5, 0, width);
    const int32_t y =
        reciprocal_of_one_plus(mr_fixed_exp(x < 0 ? x : -x, whole_bits, width), width);
    return x > 0 ? y : one(width) - y;
}

int32_t mr_fixed_tanh(int32_t x, int whole_bits, int width)
{
    if (x == 0)
        return 0;
    const int32_t e = mr_fixed_exp(x < 0 ? x : -x, whole_bits + 1, width);
    const int32_t y = raised(twice_reciprocal(e, width) - constant(1, 2, width), 2, width);
    return x > 0 ? y : -y;
}

static int headroom(int32_t x)
{
    return x > 0 ? __builtin_clz((uint32_t)x) - 1 : 0;
}

/* x is r * 2^power with r near 2^(-1/4), where a ratio of polynomials stands in for the log. */
int32_t mr_fixed_log(int32_t x)
{
    const double fourth_root = sqrt(sqrt(2));
    const int32_t root_half = constant(sqrt(0.5), 0, 32);
    const int32_t centre = constant(1 / fourth_root, 0, 32);
    const int spare = headroom(x);
    const int more = headroom(mr_fixed_product(x, root_half));
    const int32_t by_halves = raised(mr_fixed_product(raised(x, spare, 32), root_half), 1, 32);
    const int32_t r = (int32_t)mr_clamp(raised(x, more, 32), 0, by_halves);
    const double power = fmax(11.25 - spare, 11.75 - more);

    const int32_t q = 2 * (r - centre);
    const int32_t square = mr_fixed_product(q, q);
    const int32_t above =
        mr_fixed_product(q, r) +
        mr_fixed_product(mr_fixed_product(q, square), constant(11.0 / 240 * fourth_root, 0, 32));
    const int32_t inner = constant(2 / fourth_root - fourth_root, 0, 32) + q +
                          mr_fixed_product(square, constant(fourth_root / 20, 0, 32));
    const int32_t below = mr_fixed_product(half_sum(r, centre), inner) +
                          mr_fixed_product(q, constant(fourth_root / 4, 0, 32));
    const int32_t sum =
        mr_fixed_product(constant(power, 6, 32), constant(M_LN2, 0, 32)) +
        mr_fixed_product(mr_rounding_shift(above, 6), reciprocal_of_one_plus(below, 32));
    return raised(sum, 1, 32);
}

mr_multiplier mr_fixed_reciprocal(int32_t x, int whole_bits)
{
    const int bits = headroom(x) + 1;
    const int32_t less_one = (int32_t)((uint32_t)x << bits & INT32_MAX);
    return (mr_multiplier){reciprocal_of_one_plus(less_one, 32), bits - whole_bits};
}

/* By five steps of Newton's method with three whole bits, on x scaled by a power of four. */
mr_multiplier mr_fixed_inverse_root(int32_t x)
{
    if (x <= 1)
        return (mr_multiplier){INT32_MAX, 0};
    int exponent = -11;
    for (; x >= 1 << 29; x /= 4)
        exponent--;
    for (; x < 1 << 27; x *= 4)
        exponent++;
    const int32_t half = mr_rounding_shift(x >> 1, 1);
    int32_t y = constant(1, 3, 32);
    for (int step = 0; step < 5; step++) {
        const int32_t cube = raised(mr_fixed_product(mr_fixed_product(y, y), y), 6, 32);
        y = raised(mr_fixed_product(constant(1.5, 3, 32), y) - mr_fixed_product(half, cube), 3, 32);
    }
    y = mr_fixed_product(y, constant(sqrt(0.5), 0, 32));
    return exponent > 0 ? (mr_multiplier){raised(y, exponent, 32), 0}
                        : (mr_multiplier){y, exponent};
}
