/* The vector operations that kernels are written in. Each rounds every lane as IEEE 754 says, so a
 * lane's result does not depend on the instruction set. Vectors also take + - * and /.
 *
 * A header for each set defines:
 *
 *     vec, LANES, REGISTERS
 *     vec_set(x), vec_load(p), vec_store(p, v)      memory need not be aligned
 *     vec_part, part_of(n)                          the first n lanes; n >= 1, and may exceed LANES
 *     vec_load_part(p, part), vec_store_part(p, v, part)
 *                                                   other lanes touch no memory, and load as 0
 *     vec_keep(v, part, other)                      v in those lanes, `other` in the rest
 *     vec_fma(a, b, c)                              a * b + c, rounded once
 *     vec_max(a, b), vec_min(a, b)                  a > b ? a : b and a < b ? a : b, so b for NaN
 *     vec_if_less(a, b, yes, no), vec_if_nan(a, yes, no)
 *     vec_sqrt(a), vec_abs(a)
 *     vec_round_to_half(a)                          to the nearest float16, and back
 *     vec_with_sign(a, b)                           a, which is not negative, with the sign of b
 *     vec_shift_to_exponent(a)                      the bits of a, 23 places to the left
 *     vec_transpose(v)                              of LANES vectors, in place */
#ifndef MR_ENGINE_KERNELS_SIMD_VECTOR_H
#define MR_ENGINE_KERNELS_SIMD_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Kernels keep small arrays of vectors in registers, which needs every loop over them unrolled and
 * every function inlined. With a sanitizer's checks that takes minutes to compile. */
#if defined(MR_ROLLED)
#define INLINE static inline
#define UNROLL
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

#if defined(MR_VECTOR_AVX512)
#include "engine/kernels/simd/vector_avx512.h"
#elif defined(MR_VECTOR_AVX2)
#include "engine/kernels/simd/vector_avx2.h"
#elif defined(MR_VECTOR_NEON)
#include "engine/kernels/simd/vector_neon.h"
#else
#include "engine/kernels/simd/vector_scalar.h"
#endif

/* The larger of a and b, or NaN if either is. */
INLINE vec vec_max_or_nan(vec a, vec b)
{
    return vec_if_nan(a, a, vec_max(a, b));
}

/* NaN passes. */
INLINE vec vec_clip(vec a, vec low, vec high)
{
    return vec_min(high, vec_max(low, a));
}

#endif
