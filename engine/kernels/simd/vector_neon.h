/* vector.h for 64-bit Arm. Its own maximum and minimum treat NaN and -0 unlike x86's, so they are
 * spelt as comparisons. */
#ifndef MR_ENGINE_KERNELS_SIMD_VECTOR_NEON_H
#define MR_ENGINE_KERNELS_SIMD_VECTOR_NEON_H

#include <arm_neon.h>

#define VECTOR_NAME "neon"

enum {
    LANES = 4,
    REGISTERS = 32
};

typedef float32x4_t vec;
typedef int vec_part; /* a count of lanes */

INLINE vec vec_set(float x)
{
    return vdupq_n_f32(x);
}

INLINE vec vec_load(const float *p)
{
    return vld1q_f32(p);
}

INLINE void vec_store(float *p, vec v)
{
    vst1q_f32(p, v);
}

INLINE vec_part part_of(int64_t count)
{
    return count >= LANES ? LANES : (int)count;
}

INLINE vec vec_load_part(const float *p, vec_part part)
{
    if (__builtin_expect(part == LANES, 1))
        return vec_load(p);
    vec v = vld1q_lane_f32(p, vec_set(0), 0);
    if (part > 1)
        v = vld1q_lane_f32(p + 1, v, 1);
    return part > 2 ? vld1q_lane_f32(p + 2, v, 2) : v;
}

INLINE void vec_store_part(float *p, vec v, vec_part part)
{
    if (__builtin_expect(part == LANES, 1)) {
        vec_store(p, v);
        return;
    }
    vst1q_lane_f32(p, v, 0);
    if (part > 1)
        vst1q_lane_f32(p + 1, v, 1);
    if (part > 2)
        vst1q_lane_f32(p + 2, v, 2);
}

INLINE vec vec_keep(vec v, vec_part part, vec other)
{
    const int32x4_t lanes = {0, 1, 2, 3};
    return vbslq_f32(vcltq_s32(lanes, vdupq_n_s32(part)), v, other);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vec vec_max(vec a, vec b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return vbslq_f32(vcltq_f32(a, b), yes, no);
}

INLINE vec vec_if_nan(vec a, vec yes, vec no)
{
    return vbslq_f32(vceqq_f32(a, a), no, yes);
}

INLINE vec vec_sqrt(vec a)
{
    return vsqrtq_f32(a);
}

INLINE vec vec_round_to_half(vec a)
{
    return vcvt_f32_f16(vcvt_f16_f32(a));
}

INLINE vec vec_abs(vec a)
{
    return vabsq_f32(a);
}

INLINE vec vec_with_sign(vec a, vec b)
{
    return vbslq_f32(vdupq_n_u32(0x80000000U), b, a);
}

INLINE vec vec_shift_to_exponent(vec a)
{
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a), 23));
}

INLINE void vec_transpose(vec v[LANES])
{
    const float32x4x2_t even = vzipq_f32(v[0], v[2]);
    const float32x4x2_t odd = vzipq_f32(v[1], v[3]);
    v[0] = vzip1q_f32(even.val[0], odd.val[0]);
    v[1] = vzip2q_f32(even.val[0], odd.val[0]);
    v[2] = vzip1q_f32(even.val[1], odd.val[1]);
    v[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

#endif
