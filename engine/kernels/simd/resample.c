/* Pooling and resizing of one line, with vectors across channels. Taps are taken in order. */
#include "engine/kernels/simd/simd.h"

#include "base/budget.h"

/* The loops over taps are short, so each turn serves four vectors where there are that many. */
enum {
    WIDE = 4,
    WIDE_CHANNELS = WIDE * LANES,
    AHEAD = 16 /* pixels */
};

/* The taps of one output pixel along the line. */
typedef struct tap_range {
    int64_t offset;
    int64_t step;
    int64_t count;
    float divisor;
} tap_range;

INLINE void pool_vectors(float *y, const mr_line *line, tap_range taps, int64_t channel, bool max,
                         int vectors, vec_part part)
{
    vec v[WIDE];
    UNROLL
    for (int j = 0; j < vectors; j++)
        v[j] = vec_set(max ? -INFINITY : 0);
    for (int64_t source = 0; source < line->source_count; source++)
        for (int64_t tap = 0; tap < taps.count; tap++) {
            const float *x = line->sources[source] + taps.offset + tap * taps.step + channel;
            UNROLL
            for (int64_t j = 0; j < vectors; j++) {
                const vec next = vec_load_part(x + j * LANES, part);
                v[j] = max ? vec_max_or_nan(next, v[j]) : v[j] + next;
            }
        }
    UNROLL
    for (int64_t j = 0; j < vectors; j++)
        vec_store_part(y + channel + j * LANES, max ? v[j] : v[j] / vec_set(taps.divisor), part);
}

INLINE void pool_pixel(float *y, const mr_line *line, tap_range taps, bool max)
{
    int64_t channel = 0;
    for (; channel + WIDE_CHANNELS <= line->channels; channel += WIDE_CHANNELS)
        pool_vectors(y, line, taps, channel, max, WIDE, part_of(LANES));
    for (; channel < line->channels; channel += LANES)
        pool_vectors(y, line, taps, channel, max, 1, part_of(line->channels - channel));
}

/* The processor's own prefetching does not follow pixels with gaps between them, as in a Concat. */
INLINE void fetch_ahead(const mr_line *line, tap_range taps)
{
    for (int64_t source = 0; source < line->source_count; source++) {
        const float *x = advance(line->sources[source], taps.offset + AHEAD * line->x_stride);
        for (int64_t tap = 0; tap < taps.count; tap++, x = advance(x, taps.step))
            __builtin_prefetch(x);
    }
}

void SIMD(pool)(const mr_line *line, mr_pooling pooling, int64_t other_taps)
{
    const mr_window_axis *axis = line->axis;
    const int64_t pixel_cost = mr_line_pixel_cost(line);
    const bool long_line = pixel_cost > MR_POLL_COST / axis->out;
    for (int64_t pixel = 0; pixel < axis->out; pixel++) {
        const int64_t left = pixel * axis->stride - axis->pad_begin;
        int64_t first = 0;
        int64_t end = axis->kernel;
        int64_t counted = end;
        if (left < 0 || left + (end - 1) * axis->dilation >= axis->in) {
            mr_window_taps(&first, &end, axis, pixel);
            counted =
                pooling == MR_POOL_PADDED_MEAN ? mr_window_padded_taps(axis, pixel) : end - first;
        }
        const tap_range taps = {(left + first * axis->dilation) * line->x_stride,
                                axis->dilation * line->x_stride, end - first,
                                (float)(counted * other_taps)};
        if (long_line && mr_should_stop(pixel_cost))
            return;
        if (line->x_stride > line->channels)
            fetch_ahead(line, taps);
        float *y = line->y.data + pixel * line->y.stride;
        if (pooling == MR_POOL_MAX)
            pool_pixel(y, line, taps, true);
        else
            pool_pixel(y, line, taps, false);
    }
    finish_rows(&line->y, 0, axis->out, line->channels);
}

/* Sums start from -0, which leaves whatever is added to it unchanged, even the sign of a zero. */
INLINE void blend_vectors(const mr_line *line, const mr_blend *along, const float *across,
                          int64_t pixel, int64_t channel, int vectors, vec_part part)
{
    vec total[WIDE];
    UNROLL
    for (int j = 0; j < vectors; j++)
        total[j] = vec_set(-0.0F);
    for (int64_t source = 0; source < line->source_count; source++) {
        vec sum[WIDE];
        UNROLL
        for (int j = 0; j < vectors; j++)
            sum[j] = vec_set(-0.0F);
        for (int64_t tap = along->starts[pixel]; tap < along->starts[pixel + 1]; tap++) {
            const float *x = line->sources[source] + along->sources[tap] * line->x_stride + channel;
            const vec weight = vec_set((float)along->weights[tap]);
            UNROLL
            for (int64_t j = 0; j < vectors; j++)
                sum[j] = vec_fma(vec_load_part(x + j * LANES, part), weight, sum[j]);
        }
        UNROLL
        for (int j = 0; j < vectors; j++)
            total[j] = vec_fma(sum[j], vec_set(across[source]), total[j]);
    }
    UNROLL
    for (int64_t j = 0; j < vectors; j++)
        vec_store_part(line->y.data + pixel * line->y.stride + channel + j * LANES, total[j], part);
}

void SIMD(blend)(const mr_line *line, const mr_blend *along, const float *across, float outside)
{
    for (int64_t pixel = 0; pixel < along->out; pixel++) {
        int64_t channel = 0;
        if (line->source_count == 0 || along->starts[pixel] == along->starts[pixel + 1])
            for (; channel < line->channels; channel++)
                line->y.data[pixel * line->y.stride + channel] = outside;
        for (; channel + WIDE_CHANNELS <= line->channels; channel += WIDE_CHANNELS)
            blend_vectors(line, along, across, pixel, channel, WIDE, part_of(LANES));
        for (; channel < line->channels; channel += LANES)
            blend_vectors(line, along, across, pixel, channel, 1,
                          part_of(line->channels - channel));
    }
    finish_rows(&line->y, 0, along->out, line->channels);
}
