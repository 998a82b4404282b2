/* One pixel of a pooling or a resizing of codes. */
#include "engine/kernels/simd/integer/integer.h"

enum {
    BYTES = sizeof(ivec)
};

INLINE ivec in_each_byte(uint8_t byte)
{
    return ivec_set(byte * 0x01010101U);
}

/* Unless `whole`, which is a constant, only the window's channels may be loaded. */
INLINE ivec largest(const mr_code_window *window, int64_t channel, ivec best, bool whole)
{
    const ivec flip = in_each_byte(window->flip);
    for (int64_t i = 0; i < window->counts[0]; i++) {
        const uint8_t *x = window->first + i * window->steps[0] + channel;
        for (int64_t j = 0; j < window->counts[1]; j++) {
            ivec codes = flip;
            memcpy(&codes, x + j * window->steps[1], whole ? BYTES : (size_t)window->channels);
            best = ivec_max_bytes(best, codes ^ flip);
        }
    }
    return best;
}

/* The last vector overlaps the one before it, and writes the same codes there. */
void SIMD(window_max)(uint8_t *y, const mr_code_window *window, uint8_t low, uint8_t high)
{
    const int64_t channels = window->channels;
    const ivec flip = in_each_byte(window->flip);
    if (channels < BYTES) {
        const int64_t last =
            (window->counts[0] - 1) * window->steps[0] + (window->counts[1] - 1) * window->steps[1];
        const ivec best = window->end - window->first >= last + BYTES
                              ? largest(window, 0, in_each_byte(low), true)
                              : largest(window, 0, in_each_byte(low), false);
        const ivec codes = ivec_min_bytes(best, in_each_byte(high)) ^ flip;
        memcpy(y, &codes, (size_t)channels);
        return;
    }
    for (int64_t i = 0; i < channels; i += BYTES) {
        const int64_t channel = mr_min(i, channels - BYTES);
        const ivec best = largest(window, channel, in_each_byte(low), true);
        ivec_store(y + channel, ivec_min_bytes(best, in_each_byte(high)) ^ flip);
    }
}

void SIMD(window_sums)(uint32_t *sums, const mr_code_window *window)
{
    const int64_t channels = window->channels;
    const uint8_t flip = window->flip;
    memset(sums, 0, (size_t)channels * sizeof *sums);
    for (int64_t i = 0; i < window->counts[0]; i++) {
        for (int64_t j = 0; j < window->counts[1]; j++) {
            const uint8_t *x = window->first + i * window->steps[0] + j * window->steps[1];
            int64_t k = 0;
            for (; k + LANES <= channels; k += LANES)
                ivec_store(sums + k,
                           ivec_load(sums + k) + (ivec_load_bytes(x + k) ^ ivec_set(flip)));
            for (; k < channels; k++)
                sums[k] += x[k] ^ flip;
        }
    }
}

/* `whole` is a constant. Taking the flip away again leaves a code's own, perhaps signed, value. */
INLINE ivec blend(const uint8_t *const corners[4], int64_t at, const mr_code_blend *how, bool whole)
{
    const ivec flip = ivec_set(how->flip);
    ivec exact = ivec_set(0);
    vec rounded = vec_set(0);
    UNROLL
    for (int i = 0; i < 4; i++) {
        const ivec code = (ivec_load_bytes(corners[i] + at) ^ flip) - flip;
        if (whole)
            exact += code * ivec_set((uint32_t)(int32_t)(how->down[i % 2] * how->across[i / 2]));
        else
            rounded +=
                ivec_to_floats(code) * vec_set(how->down[i % 2]) * vec_set(how->across[i / 2]);
    }
    if (whole)
        return ivec_with_sign((ivec_abs(exact) + ivec_set(1 << 19)) >> 20, exact);
    return ivec_truncate(rounded + vec_set(0.5F));
}

INLINE void blend_strips(uint8_t *y, const uint8_t *const corners[4], int64_t count,
                         mr_code_blend how, bool whole)
{
    for (int64_t i = 0; i < count; i += STRIP) {
        const int64_t at = mr_min(i, count - STRIP);
        ivec_store_bytes(y + at, blend(corners, at, &how, whole),
                         blend(corners, at + LANES, &how, whole));
    }
}

void SIMD(blend_codes)(uint8_t *y, const uint8_t *const corners[4], int64_t channels,
                       const mr_code_blend *how)
{
    uint8_t copies[5][STRIP];
    const uint8_t *from[4];
    const bool few = channels < STRIP;
    if (few)
        memset(copies, 0, sizeof copies);
    for (int i = 0; i < 4; i++)
        from[i] = few ? memcpy(copies[i], corners[i], (size_t)channels) : corners[i];
    if (how->whole)
        blend_strips(few ? copies[4] : y, from, mr_max(channels, STRIP), *how, true);
    else
        blend_strips(few ? copies[4] : y, from, mr_max(channels, STRIP), *how, false);
    if (few)
        memcpy(y, copies[4], (size_t)channels);
}
