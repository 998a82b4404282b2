/* vector.h for AVX-512 F and DQ. */
#ifndef MR_ENGINE_KERNELS_SIMD_VECTOR_AVX512_H
#define MR_ENGINE_KERNELS_SIMD_VECTOR_AVX512_H

#include <immintrin.h>

#define VECTOR_NAME "avx512"

enum {
    LANES = 16,
    REGISTERS = 32
};

typedef float vec __attribute__((vector_size(64)));
typedef __mmask16 vec_part;

INLINE vec vec_set(float x)
{
    return _mm512_set1_ps(x);
}

INLINE vec vec_load(const float *p)
{
    return _mm512_loadu_ps(p);
}

INLINE void vec_store(float *p, vec v)
{
    _mm512_storeu_ps(p, v);
}

INLINE vec_part part_of(int64_t count)
{
    return (vec_part)(count >= LANES ? 0xffff : (1U << count) - 1);
}

INLINE vec vec_load_part(const float *p, vec_part part)
{
    return _mm512_maskz_loadu_ps(part, p);
}

INLINE void vec_store_part(float *p, vec v, vec_part part)
{
    _mm512_mask_storeu_ps(p, part, v);
}

INLINE vec vec_keep(vec v, vec_part part, vec other)
{
    return _mm512_mask_blend_ps(part, other, v);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return vec_keep(yes, _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no);
}

INLINE vec vec_if_nan(vec a, vec yes, vec no)
{
    return vec_keep(yes, _mm512_cmp_ps_mask(a, a, _CMP_UNORD_Q), no);
}

INLINE vec vec_sqrt(vec a)
{
    return _mm512_sqrt_ps(a);
}

INLINE vec vec_round_to_half(vec a)
{
    return _mm512_cvtph_ps(_mm512_maskz_cvtps_ph(0xffff, a, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vec vec_abs(vec a)
{
    return _mm512_andnot_ps(vec_set(-0.0F), a);
}

INLINE vec vec_with_sign(vec a, vec b)
{
    return _mm512_or_ps(a, _mm512_and_ps(vec_set(-0.0F), b));
}

INLINE vec vec_shift_to_exponent(vec a)
{
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23));
}

INLINE void vec_transpose(vec v[LANES])
{
    /* Within each 128 bits first, and then those blocks among themselves. */
    UNROLL
    for (int i = 0; i < LANES; i += 4) {
        const vec low01 = _mm512_unpacklo_ps(v[i], v[i + 1]);
        const vec high01 = _mm512_unpackhi_ps(v[i], v[i + 1]);
        const vec low23 = _mm512_unpacklo_ps(v[i + 2], v[i + 3]);
        const vec high23 = _mm512_unpackhi_ps(v[i + 2], v[i + 3]);
        v[i] = _mm512_shuffle_ps(low01, low23, 0x44);
        v[i + 1] = _mm512_shuffle_ps(low01, low23, 0xee);
        v[i + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
        v[i + 3] = _mm512_shuffle_ps(high01, high23, 0xee);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        const vec low01 = _mm512_shuffle_f32x4(v[i], v[i + 4], 0x44);
        const vec high01 = _mm512_shuffle_f32x4(v[i], v[i + 4], 0xee);
        const vec low23 = _mm512_shuffle_f32x4(v[i + 8], v[i + 12], 0x44);
        const vec high23 = _mm512_shuffle_f32x4(v[i + 8], v[i + 12], 0xee);
        v[i] = _mm512_shuffle_f32x4(low01, low23, 0x88);
        v[i + 4] = _mm512_shuffle_f32x4(low01, low23, 0xdd);
        v[i + 8] = _mm512_shuffle_f32x4(high01, high23, 0x88);
        v[i + 12] = _mm512_shuffle_f32x4(high01, high23, 0xdd);
    }
}

#endif
