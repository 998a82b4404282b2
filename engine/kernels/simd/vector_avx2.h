/* vector.h for AVX2 with FMA and F16C. */
#ifndef MR_ENGINE_KERNELS_SIMD_VECTOR_AVX2_H
#define MR_ENGINE_KERNELS_SIMD_VECTOR_AVX2_H

#include <immintrin.h>

#define VECTOR_NAME "avx2"

enum {
    LANES = 8,
    REGISTERS = 16
};

typedef float vec __attribute__((vector_size(32)));

/* A count of lanes. Masked moves are slow on some CPUs, so whole vectors branch around them. */
typedef int vec_part;

INLINE __m256i mask_of(vec_part part)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(part), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec vec_set(float x)
{
    return _mm256_set1_ps(x);
}

INLINE vec vec_load(const float *p)
{
    return _mm256_loadu_ps(p);
}

INLINE void vec_store(float *p, vec v)
{
    _mm256_storeu_ps(p, v);
}

INLINE vec_part part_of(int64_t count)
{
    return count >= LANES ? LANES : (int)count;
}

INLINE vec vec_load_part(const float *p, vec_part part)
{
    if (__builtin_expect(part == LANES, 1))
        return vec_load(p);
    return _mm256_maskload_ps(p, mask_of(part));
}

/* A masked store is microcode on AMD's CPUs, and takes many times as long as these. */
INLINE void vec_store_part(float *p, vec v, vec_part part)
{
    if (__builtin_expect(part == LANES, 1)) {
        vec_store(p, v);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(v);
    if (part & 4) {
        _mm_storeu_ps(p, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (part & 2) {
        _mm_storeu_si64(p + (part & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (part & 1)
        _mm_store_ss(p + (part & 6), rest);
}

INLINE vec vec_keep(vec v, vec_part part, vec other)
{
    if (part == LANES)
        return v;
    return _mm256_blendv_ps(other, v, _mm256_castsi256_ps(mask_of(part)));
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vec vec_if_nan(vec a, vec yes, vec no)
{
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}

INLINE vec vec_sqrt(vec a)
{
    return _mm256_sqrt_ps(a);
}

INLINE vec vec_round_to_half(vec a)
{
    return _mm256_cvtph_ps(_mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vec vec_abs(vec a)
{
    return _mm256_andnot_ps(vec_set(-0.0F), a);
}

INLINE vec vec_with_sign(vec a, vec b)
{
    return _mm256_or_ps(a, _mm256_and_ps(vec_set(-0.0F), b));
}

INLINE vec vec_shift_to_exponent(vec a)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23));
}

INLINE void vec_transpose(vec v[LANES])
{
    /* Within each 128 bits first, and then those blocks among themselves. */
    UNROLL
    for (int i = 0; i < LANES; i += 4) {
        const vec low01 = _mm256_unpacklo_ps(v[i], v[i + 1]);
        const vec high01 = _mm256_unpackhi_ps(v[i], v[i + 1]);
        const vec low23 = _mm256_unpacklo_ps(v[i + 2], v[i + 3]);
        const vec high23 = _mm256_unpackhi_ps(v[i + 2], v[i + 3]);
        v[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        v[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        v[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        v[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        const vec low = _mm256_permute2f128_ps(v[i], v[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(v[i], v[i + 4], 0x31);
        v[i] = low;
    }
}

#endif
