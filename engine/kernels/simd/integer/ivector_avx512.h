/* ivector.h for AVX-512 with BW, and with VNNI if MR_VECTOR_VNNI is defined. */
#ifndef MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_AVX512_H
#define MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_AVX512_H

typedef uint32_t ivec __attribute__((vector_size(64)));
typedef int32_t signed_ivec __attribute__((vector_size(64)));

INLINE ivec ivec_set(uint32_t x)
{
    return (ivec)_mm512_set1_epi32((int)x);
}

INLINE ivec ivec_load_bytes(const uint8_t *p)
{
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p));
}

INLINE ivec ivec_widen_bytes(const uint8_t *p)
{
    return (ivec)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)p));
}

INLINE void ivec_store_bytes(uint8_t *p, ivec a, ivec b)
{
    _mm_storeu_si128((void *)p, _mm512_cvtepi32_epi8((__m512i)a));
    _mm_storeu_si128((void *)(p + LANES), _mm512_cvtepi32_epi8((__m512i)b));
}

#if defined(MR_VECTOR_VNNI)

enum {
    NARROW_DEPTH = 4
};

INLINE ivec ivec_dot_pairs(ivec sums, ivec a, ivec b)
{
    return (ivec)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

INLINE ivec ivec_load_narrow(const void *p)
{
    return (ivec)_mm512_loadu_si512(p);
}

INLINE ivec ivec_dot_narrow(ivec sums, ivec a, ivec b)
{
    return (ivec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

#else

enum {
    NARROW_DEPTH = 2
};

INLINE ivec ivec_dot_pairs(ivec sums, ivec a, ivec b)
{
    return sums + (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

INLINE ivec ivec_load_narrow(const void *p)
{
    return (ivec)_mm512_cvtepi8_epi16(_mm256_loadu_si256(p));
}

INLINE ivec ivec_dot_narrow(ivec sums, ivec a, ivec b)
{
    return ivec_dot_pairs(sums, a, b);
}

#endif

INLINE __m512i rounded_even_products(__m512i a, __m512i b)
{
    return _mm512_add_epi64(_mm512_mul_epi32(a, b), _mm512_set1_epi64(1 << 30));
}

INLINE ivec ivec_high_product(ivec a, ivec b)
{
    const __m512i even = rounded_even_products((__m512i)a, (__m512i)b);
    const __m512i odd =
        rounded_even_products(_mm512_srli_epi64((__m512i)a, 32), _mm512_srli_epi64((__m512i)b, 32));
    return (ivec)_mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64(even, 31),
                                         _mm512_add_epi64(odd, odd));
}

INLINE ivec ivec_abs(ivec a)
{
    return (ivec)_mm512_abs_epi32((__m512i)a);
}

INLINE ivec ivec_with_sign(ivec a, ivec b)
{
    const ivec sign = (ivec)((signed_ivec)b >> 31);
    return (a ^ sign) - sign;
}

INLINE ivec ivec_max(ivec a, ivec b)
{
    return (ivec)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE ivec ivec_min(ivec a, ivec b)
{
    return (ivec)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

INLINE ivec ivec_max_bytes(ivec a, ivec b)
{
    return (ivec)_mm512_max_epu8((__m512i)a, (__m512i)b);
}

INLINE ivec ivec_min_bytes(ivec a, ivec b)
{
    return (ivec)_mm512_min_epu8((__m512i)a, (__m512i)b);
}

INLINE vec ivec_to_floats(ivec a)
{
    return __builtin_convertvector((signed_ivec)a, vec);
}

INLINE ivec ivec_round(vec v)
{
    return (ivec)_mm512_cvtps_epi32(v);
}

INLINE ivec ivec_truncate(vec v)
{
    return (ivec) __builtin_convertvector(v, signed_ivec);
}

#endif
