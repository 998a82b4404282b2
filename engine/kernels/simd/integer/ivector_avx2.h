/* ivector.h for AVX2. Its product of bytes saturates, so codes are widened to 16 bits first. */
#ifndef MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_AVX2_H
#define MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_AVX2_H

enum {
    NARROW_DEPTH = 2
};

typedef uint32_t ivec __attribute__((vector_size(32)));

INLINE ivec ivec_set(uint32_t x)
{
    return (ivec)_mm256_set1_epi32((int)x);
}

INLINE ivec ivec_load_bytes(const uint8_t *p)
{
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadu_si64(p));
}

INLINE ivec ivec_widen_bytes(const uint8_t *p)
{
    return (ivec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)p));
}

INLINE void ivec_store_bytes(uint8_t *p, ivec a, ivec b)
{
    const __m256i halves = _mm256_packs_epi32((__m256i)a, (__m256i)b);
    const __m256i bytes = _mm256_shuffle_epi8(halves, _mm256_set1_epi64x(0x0e0c0a0806040200));
    _mm_storeu_si128((void *)p, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes),
                                                   _mm256_extracti128_si256(bytes, 1)));
}

INLINE ivec ivec_dot_pairs(ivec sums, ivec a, ivec b)
{
    sums += (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    /* Or the compiler puts all products of a tile first, and has no registers to keep them in. */
    __asm__("" : "+x"(sums));
    return sums;
}

INLINE ivec ivec_load_narrow(const void *p)
{
    return (ivec)_mm256_cvtepi8_epi16(_mm_loadu_si128(p));
}

INLINE ivec ivec_dot_narrow(ivec sums, ivec a, ivec b)
{
    return ivec_dot_pairs(sums, a, b);
}

INLINE __m256i rounded_even_products(__m256i a, __m256i b)
{
    return _mm256_add_epi64(_mm256_mul_epi32(a, b), _mm256_set1_epi64x(1 << 30));
}

INLINE ivec ivec_high_product(ivec a, ivec b)
{
    const __m256i even = rounded_even_products((__m256i)a, (__m256i)b);
    const __m256i odd =
        rounded_even_products(_mm256_srli_epi64((__m256i)a, 32), _mm256_srli_epi64((__m256i)b, 32));
    return (ivec)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
}

INLINE ivec ivec_abs(ivec a)
{
    return (ivec)_mm256_abs_epi32((__m256i)a);
}

INLINE ivec ivec_with_sign(ivec a, ivec b)
{
    return (ivec)_mm256_sign_epi32((__m256i)a, (__m256i)b);
}

INLINE ivec ivec_max(ivec a, ivec b)
{
    return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE ivec ivec_min(ivec a, ivec b)
{
    return (ivec)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

INLINE ivec ivec_max_bytes(ivec a, ivec b)
{
    return (ivec)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

INLINE ivec ivec_min_bytes(ivec a, ivec b)
{
    return (ivec)_mm256_min_epu8((__m256i)a, (__m256i)b);
}

INLINE vec ivec_to_floats(ivec a)
{
    return _mm256_cvtepi32_ps((__m256i)a);
}

INLINE ivec ivec_round(vec v)
{
    return (ivec)_mm256_cvtps_epi32(v);
}

INLINE ivec ivec_truncate(vec v)
{
    return (ivec)_mm256_cvttps_epi32(v);
}

#endif
