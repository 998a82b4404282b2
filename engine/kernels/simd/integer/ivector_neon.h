/* ivector.h for 64-bit Arm, without the optional dot product. */
#ifndef MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_NEON_H
#define MR_ENGINE_KERNELS_SIMD_INTEGER_IVECTOR_NEON_H

enum {
    NARROW_DEPTH = 2
};

typedef uint32x4_t ivec;

INLINE ivec ivec_set(uint32_t x)
{
    return vdupq_n_u32(x);
}

INLINE ivec ivec_load_bytes(const uint8_t *p)
{
    uint32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

INLINE ivec ivec_widen_bytes(const uint8_t *p)
{
    return (ivec)vmovl_u8(vld1_u8(p));
}

INLINE void ivec_store_bytes(uint8_t *p, ivec a, ivec b)
{
    vst1_u8(p, vmovn_u16(vuzp1q_u16((uint16x8_t)a, (uint16x8_t)b)));
}

INLINE ivec ivec_dot_pairs(ivec sums, ivec a, ivec b)
{
    const int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return sums + (ivec)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

INLINE ivec ivec_load_narrow(const void *p)
{
    return (ivec)vmovl_s8(vld1_s8(p));
}

INLINE ivec ivec_dot_narrow(ivec sums, ivec a, ivec b)
{
    return ivec_dot_pairs(sums, a, b);
}

INLINE ivec ivec_high_product(ivec a, ivec b)
{
    return (ivec)vqrdmulhq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE ivec ivec_abs(ivec a)
{
    return (ivec)vabsq_s32((int32x4_t)a);
}

INLINE ivec ivec_with_sign(ivec a, ivec b)
{
    return vbslq_u32(vcltzq_s32((int32x4_t)b), -a, a);
}

INLINE ivec ivec_max(ivec a, ivec b)
{
    return (ivec)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE ivec ivec_min(ivec a, ivec b)
{
    return (ivec)vminq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE ivec ivec_max_bytes(ivec a, ivec b)
{
    return (ivec)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE ivec ivec_min_bytes(ivec a, ivec b)
{
    return (ivec)vminq_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE vec ivec_to_floats(ivec a)
{
    return vcvtq_f32_s32((int32x4_t)a);
}

INLINE ivec ivec_round(vec v)
{
    return (ivec)vcvtnq_s32_f32(v);
}

INLINE ivec ivec_truncate(vec v)
{
    return (ivec)vcvtq_s32_f32(v);
}

#endif
