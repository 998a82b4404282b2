/* Each element is worked out for every range that it might be in, and masks pick the right one. */
#include "engine/graph/halves.h"

enum {
    MAGNITUDE = 0x7fffffff,
    FLOAT_INFINITY = 0x7f800000,
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_LEAST_NORMAL = 0x400,
    BFLOAT_NAN = 0x7fc0,
    /* float32 has 13 more bits of mantissa than float16, and an exponent bias greater by 112. */
    EXTRA_BITS = 13,
    EXTRA_BIAS = 112 << 23
};

typedef union word {
    float real;
    uint32_t bits;
} word;

static uint32_t either(bool first, uint32_t a, uint32_t b)
{
    return b ^ ((a ^ b) & (0 - (uint32_t)first));
}

/* Drops the low bits, rounding to nearest even. */
static uint32_t shortened(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

void mr_halves_widen(float *to, const uint16_t *from, mr_dtype dtype, int64_t count)
{
    for (int64_t i = 0; dtype == MR_BF16 && i < count; i++)
        to[i] = (word){.bits = (uint32_t)from[i] << 16}.real;
    for (int64_t i = 0; dtype == MR_F16 && i < count; i++) {
        const int32_t magnitude = from[i] & (HALF_SIGN - 1);
        const word tiny = {(float)magnitude * 0x1p-24F};
        uint32_t bits = (uint32_t)(magnitude << EXTRA_BITS) + EXTRA_BIAS;
        bits = either(magnitude >= HALF_INFINITY, bits | FLOAT_INFINITY, bits);
        bits = either(magnitude < HALF_LEAST_NORMAL, tiny.bits, bits);
        to[i] = (word){.bits = bits | (uint32_t)(from[i] & HALF_SIGN) << 16}.real;
    }
}

void mr_halves_narrow(uint16_t *to, mr_dtype dtype, const float *from, int64_t count)
{
    for (int64_t i = 0; dtype == MR_BF16 && i < count; i++) {
        const uint32_t bits = (word){from[i]}.bits;
        to[i] =
            (uint16_t)either((bits & MAGNITUDE) > FLOAT_INFINITY, BFLOAT_NAN, shortened(bits, 16));
    }
    for (int64_t i = 0; dtype == MR_F16 && i < count; i++) {
        const uint32_t bits = (word){from[i]}.bits;
        const word magnitude = {.bits = bits & MAGNITUDE};
        /* The last place of 0.5 in float32 is that of a subnormal float16. */
        const uint32_t tiny = (word){magnitude.real + 0.5F}.bits - (word){0.5F}.bits;
        uint32_t code = shortened(magnitude.bits - EXTRA_BIAS, EXTRA_BITS);
        code = either(code > HALF_INFINITY, HALF_INFINITY, code);
        code = either(magnitude.bits < EXTRA_BIAS + (HALF_LEAST_NORMAL << EXTRA_BITS), tiny, code);
        to[i] = (uint16_t)either(magnitude.bits > FLOAT_INFINITY, HALF_NAN,
                                 code | (bits >> 16 & HALF_SIGN));
    }
}
