/* Depthwise convolution of codes. Each lane is a channel, and holds its codes at two neighbouring
 * taps, so that one product of pairs does both. */
#include "engine/kernels/simd/integer/integer.h"

enum {
    PIXELS = 6
};

/* A pixel's strip of codes, before their flip. */
static const uint8_t *codes_at(uint8_t *copy, const mr_code_images *x, const uint8_t *line,
                               int64_t at, const uint8_t *padding)
{
    if (at < 0 || at >= x->axes[1].in)
        return padding;
    const uint8_t *codes = line + at * x->pixel_stride;
    return x->end - codes >= STRIP ? codes : memcpy(copy, codes, (size_t)x->channels);
}

/* `vectors` is a constant, here and below. */
INLINE void store_pair(uint32_t *to, const uint8_t *a, const uint8_t *b, ivec flip, int vectors)
{
    UNROLL
    for (int64_t j = 0; j < vectors; j++)
        ivec_store(to + j * LANES,
                   (ivec_load_bytes(a + j * LANES) | ivec_load_bytes(b + j * LANES) << 16) ^ flip);
}

INLINE void pair_up(const mr_depthwise_band *band, const mr_code_images *x, int vectors)
{
    const mr_window_axis across = x->axes[1];
    const ivec flip = ivec_set(x->flip * 0x00010001U);
    const int64_t count = band->pairs_per_line;
    const int64_t step = band->pair_step;
    const int64_t stride = x->pixel_stride;
    uint8_t padding[STRIP];
    uint8_t copies[2][STRIP] = {0};
    memset(padding, x->padding ^ x->flip, sizeof padding);
    uint32_t *to = band->pairs;
    for (int64_t y = band->first_line; y < band->first_line + band->lines; y++) {
        if (y < 0 || y >= x->axes[0].in) {
            for (int64_t i = 0; i < count; i++, to += STRIP)
                store_pair(to, padding, padding, flip, vectors);
            continue;
        }
        const uint8_t *line = x->data + y * across.in * stride;
        /* A pair that starts before this lies inside the image, and can be loaded as it is. */
        const int64_t limit =
            x->end - line >= across.in * stride + STRIP ? across.in - across.dilation : 0;
        const int64_t end = count * step - across.pad_begin;
        for (int64_t at = -across.pad_begin; at < end;) {
            if (at < 0 || at >= limit) {
                store_pair(to, codes_at(copies[0], x, line, at, padding),
                           codes_at(copies[1], x, line, at + across.dilation, padding), flip,
                           vectors);
                at += step;
                to += STRIP;
                continue;
            }
            for (const int64_t stop = mr_min(limit, end); at < stop; at += step, to += STRIP)
                store_pair(to, line + at * stride, line + (at + across.dilation) * stride, flip,
                           vectors);
        }
    }
}

INLINE void convolve(uint32_t *to, mr_depthwise_band band, int vectors)
{
    for (int64_t first = 0; first < band.pixel_count; first += PIXELS) {
        const uint32_t *windows[PIXELS];
        ivec sums[PIXELS][2];
        UNROLL
        for (int i = 0; i < PIXELS; i++) {
            windows[i] = band.pairs + band.pixels[first + i];
            UNROLL
            for (int64_t j = 0; j < vectors; j++)
                sums[i][j] = ivec_load(band.start + j * LANES);
        }
        int64_t tap = 0;
        do {
            UNROLL
            for (int64_t j = 0; j < vectors; j++) {
                const ivec weights = ivec_load(band.weights + tap * STRIP + j * LANES);
                UNROLL
                for (int i = 0; i < PIXELS; i++)
                    sums[i][j] = ivec_dot_pairs(
                        sums[i][j], ivec_load(windows[i] + band.taps[tap] + j * LANES), weights);
            }
        } while (++tap < band.tap_count);
        UNROLL
        for (int i = 0; i < PIXELS; i++) {
            UNROLL
            for (int64_t j = 0; j < vectors; j++)
                ivec_store(to + (first + i) * STRIP + j * LANES, sums[i][j]);
        }
    }
}

void SIMD(depthwise_codes)(uint32_t *sums, const mr_depthwise_band *band, const mr_code_images *x)
{
    if (x->channels > LANES) {
        pair_up(band, x, 2);
        convolve(sums, *band, 2);
    } else {
        pair_up(band, x, 1);
        convolve(sums, *band, 1);
    }
}
