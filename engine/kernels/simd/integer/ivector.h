/* The integer vector operations that kernels are written in. An ivec has as many 32-bit lanes as a
 * vec. They are unsigned, so + - ^ & | << and >> wrap and shift in zeros; the functions that say so
 * read them as signed.
 *
 * A header for each set defines:
 *
 *     ivec, NARROW_DEPTH
 *     ivec_set(x)
 *     ivec_load_bytes(p)                   LANES bytes, each zero-extended to a lane
 *     ivec_widen_bytes(p)                  2 * LANES bytes, each zero-extended to 16 bits
 *     ivec_store_bytes(p, a, b)            the low byte of each lane, all of which fit int16
 *     ivec_dot_pairs(sums, a, b)           adds the two products of each lane's int16 halves
 *     ivec_load_narrow(p)                  LANES * NARROW_DEPTH int8 weights, for:
 *     ivec_dot_narrow(sums, a, b)          adds the NARROW_DEPTH products of each lane
 *     ivec_high_product(a, b)              (a * b + 2^30) >> 31, signed, where b is not negative
 *     ivec_abs(a), ivec_with_sign(a, b)    signed; the latter is -a if b < 0, and a is 0 if b is
 *     ivec_max(a, b), ivec_min(a, b)       signed
 *     ivec_max_bytes(a, b), ivec_min_bytes(a, b)
 *                                          of each unsigned byte
 *     ivec_to_floats(a)                    signed, rounded to nearest
 *     ivec_round(v), ivec_truncate(v)      to even and towards zero, of floats that fit int32
 *
 * None saturates. */
#ifndef MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_H
#define MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_H

#include "engine/kernels/simd/vector.h"

#if defined(MR_VECTOR_AVX512)
#include "engine/kernels/simd/integer/ivector_avx512.h"
#elif defined(MR_VECTOR_AVX2)
#include "engine/kernels/simd/integer/ivector_avx2.h"
#elif defined(MR_VECTOR_NEON)
#include "engine/kernels/simd/integer/ivector_neon.h"
#else
#include "engine/kernels/simd/integer/ivector_scalar.h"
#endif

INLINE ivec ivec_load(const void *p)
{
    ivec v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void ivec_store(void *p, ivec v)
{
    memcpy(p, &v, sizeof v);
}

#endif
