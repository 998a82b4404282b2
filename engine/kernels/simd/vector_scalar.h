/* vector.h with one lane, in plain C. fmaf is an instruction where the target has one, and
 * otherwise the C library's, which is slow and just as exact. */
#ifndef MR_ENGINE_KERNELS_SIMD_VECTOR_SCALAR_H
#define MR_ENGINE_KERNELS_SIMD_VECTOR_SCALAR_H

#define VECTOR_NAME "scalar"

enum {
    LANES = 1,
    REGISTERS = 16
};

typedef float vec;
typedef bool vec_part;

INLINE vec vec_set(float x)
{
    return x;
}

/* Through memcpy, since transposing moves elements of other types too. */
INLINE vec vec_load(const float *p)
{
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void vec_store(float *p, vec v)
{
    memcpy(p, &v, sizeof v);
}

INLINE vec_part part_of(int64_t count)
{
    return count > 0;
}

INLINE vec vec_load_part(const float *p, vec_part part)
{
    (void)part;
    return vec_load(p);
}

INLINE void vec_store_part(float *p, vec v, vec_part part)
{
    (void)part;
    vec_store(p, v);
}

INLINE vec vec_keep(vec v, vec_part part, vec other)
{
    return part ? v : other;
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return fmaf(a, b, c);
}

INLINE vec vec_max(vec a, vec b)
{
    return a > b ? a : b;
}

INLINE vec vec_min(vec a, vec b)
{
    return a < b ? a : b;
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return a < b ? yes : no;
}

INLINE vec vec_if_nan(vec a, vec yes, vec no)
{
    return isnan(a) ? yes : no;
}

INLINE vec vec_sqrt(vec a)
{
    return sqrtf(a);
}

INLINE vec vec_round_to_half(vec a)
{
    /* Beside 2^13 times its power of two, a number loses the bits that float16 has not. */
    const float size = fabsf(a);
    if (!(size < 65520))
        return a * INFINITY;
    const float large = size < 0x1p-14F ? 0.5F : ldexpf(0x1p13F, ilogbf(size));
    return copysignf(size + large - large, a);
}

INLINE vec vec_abs(vec a)
{
    return fabsf(a);
}

INLINE vec vec_with_sign(vec a, vec b)
{
    return copysignf(a, b);
}

INLINE vec vec_shift_to_exponent(vec a)
{
    uint32_t bits;
    memcpy(&bits, &a, sizeof bits);
    bits <<= 23;
    memcpy(&a, &bits, sizeof bits);
    return a;
}

INLINE void vec_transpose(const vec v[LANES])
{
    (void)v;
}

#endif
