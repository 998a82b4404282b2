/* ivector.h with one lane, in plain C. */
#ifndef MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_SCALAR_H
#define MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_SCALAR_H

enum {
    NARROW_DEPTH = 2
};

typedef uint32_t ivec;

INLINE ivec ivec_set(uint32_t x)
{
    return x;
}

INLINE ivec ivec_load_bytes(const uint8_t *p)
{
    return *p;
}

INLINE ivec ivec_widen_bytes(const uint8_t *p)
{
    return p[0] | (ivec)p[1] << 16;
}

INLINE void ivec_store_bytes(uint8_t *p, ivec a, ivec b)
{
    p[0] = (uint8_t)a;
    p[1] = (uint8_t)b;
}

INLINE ivec ivec_dot_pairs(ivec sums, ivec a, ivec b)
{
    return sums + (ivec)((int16_t)a * (int16_t)b) + (ivec)((int16_t)(a >> 16) * (int16_t)(b >> 16));
}

INLINE ivec ivec_load_narrow(const void *p)
{
    const int8_t *weights = p;
    return (uint16_t)weights[0] | (ivec)weights[1] << 16;
}

INLINE ivec ivec_dot_narrow(ivec sums, ivec a, ivec b)
{
    return ivec_dot_pairs(sums, a, b);
}

INLINE ivec ivec_high_product(ivec a, ivec b)
{
    return (ivec)(((int64_t)(int32_t)a * b + (1 << 30)) >> 31);
}

INLINE ivec ivec_with_sign(ivec a, ivec b)
{
    return (int32_t)b < 0 ? -a : a;
}

INLINE ivec ivec_abs(ivec a)
{
    return ivec_with_sign(a, a);
}

INLINE ivec ivec_max(ivec a, ivec b)
{
    return (int32_t)a > (int32_t)b ? a : b;
}

INLINE ivec ivec_min(ivec a, ivec b)
{
    return (int32_t)a < (int32_t)b ? a : b;
}

INLINE ivec ivec_max_bytes(ivec a, ivec b)
{
    ivec most = 0;
    for (ivec byte = 0xff; byte != 0; byte <<= 8)
        most |= (a & byte) > (b & byte) ? a & byte : b & byte;
    return most;
}

INLINE ivec ivec_min_bytes(ivec a, ivec b)
{
    return a ^ b ^ ivec_max_bytes(a, b);
}

INLINE vec ivec_to_floats(ivec a)
{
    return (float)(int32_t)a;
}

INLINE ivec ivec_round(vec v)
{
    return (ivec)(int32_t)rintf(v);
}

INLINE ivec ivec_truncate(vec v)
{
    return (ivec)(int32_t)v;
}

#endif
