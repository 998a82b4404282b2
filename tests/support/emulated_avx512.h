/* Put before each AVX-512 kernel by `make test-avx512`, so that it runs on a CPU with only AVX2.
 * SIMDe has most of the intrinsics. Those that its version 0.7.4 lacks or gets wrong are here. */
#ifndef MR_TESTS_EMULATED_AVX512_H
#define MR_TESTS_EMULATED_AVX512_H

#pragma GCC system_header

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <math.h>
#include <simde/x86/avx512.h>
#include <stdint.h>
#include <string.h>

/* Gives the vector of type `to` whose lane i is an expression of the lanes `in` of x. */
#define EMULATED_LANES(name, to, to_lane, from, from_lane, expression) \
    static inline to name(from x)                                      \
    {                                                                  \
        from_lane in[sizeof(from) / sizeof(from_lane)];                \
        to_lane out[sizeof(to) / sizeof(to_lane)];                     \
        to y;                                                          \
        memcpy(in, &x, sizeof x);                                      \
        for (size_t i = 0; i < sizeof(to) / sizeof(to_lane); i++)      \
            out[i] = (to_lane)(expression);                            \
        memcpy(&y, out, sizeof y);                                     \
        return y;                                                      \
    }

EMULATED_LANES(emulated_cvtepi32_epi8, __m128i, uint8_t, __m512i, uint32_t, in[i])
EMULATED_LANES(emulated_cvtepu8_epi16, __m512i, uint16_t, __m256i, uint8_t, in[i])
EMULATED_LANES(emulated_cvtepu8_epi32, __m512i, uint32_t, __m128i, uint8_t, in[i])
EMULATED_LANES(emulated_cvtps_epi32, __m512i, int32_t, __m512, float,
               _mm_cvtss_si32(_mm_set_ss(in[i])))
EMULATED_LANES(emulated_cvtph_ps, __m512, float, __m256i, uint16_t, _cvtsh_ss(in[i]))
EMULATED_LANES(emulated_cvtps_ph, __m256i, uint16_t, __m512, float,
               _cvtss_sh(in[i], _MM_FROUND_TO_NEAREST_INT))

static inline __m512 emulated_maskz_loadu_ps(unsigned mask, const float *p)
{
    __m512 v = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy((float *)&v + i, p + i, sizeof *p);
    return v;
}

static inline void emulated_mask_storeu_ps(float *p, unsigned mask, __m512 v)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy(p + i, (float *)&v + i, sizeof *p);
}

static inline __m512 emulated_shuffle_f32x4(__m512 a, __m512 b, int choice)
{
    __m512 v;
    for (int i = 0; i < 4; i++)
        memcpy((float *)&v + 4 * i, (float *)(i < 2 ? &a : &b) + 4 * (choice >> 2 * i & 3), 16);
    return v;
}

static inline __m512 emulated_scalef_ps(__m512 a, __m512 n)
{
    for (int i = 0; i < 16; i++)
        a[i] = isnan(n[i]) ? n[i] : ldexpf(a[i], (int)n[i]);
    return a;
}

/* SIMDe's first rounds 2^n to a float, and its second has too many parameters. */
#undef _mm512_scalef_ps
#define _mm512_scalef_ps emulated_scalef_ps
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#define _mm512_cvtepi32_epi8 emulated_cvtepi32_epi8
#define _mm512_cvtepu8_epi16 emulated_cvtepu8_epi16
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_maskz_cvtps_ph(all, v, mode) emulated_cvtps_ph(v)
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#define _mm512_shuffle_f32x4 emulated_shuffle_f32x4

#endif
