/* Depthwise convolution of one line, with a vector across channels. Each result is a sum by FMA
 * from the bias over the taps in order; taps in the padding are skipped. */
#include "engine/kernels/simd/simd.h"

#include "base/budget.h"

/* Eight pixels at a time are eight independent sums, enough to keep the FMA units busy. */
enum {
    PIXELS = 8,
    WIDEST = 7
};

/* The pixels from `first` on, in one vector of channels. */
typedef struct position {
    int64_t first;
    int64_t channel;
    const float *weights; /* of that channel */
    int64_t tap_stride;
    vec_part part;
} position;

/* For constant `pixels`, kernel and stride. Neighbouring windows overlap, so each input is loaded
 * once and given to every sum that takes it. Only the `unsure` inputs at each end, a constant too,
 * may lie outside the line. */
INLINE void sum_sliding(vec sums[PIXELS], const mr_line *line, position at, int pixels, int kernel,
                        int stride, int unsure)
{
    const int64_t left = at.first * stride - line->axis->pad_begin;
    const int64_t x_stride = line->x_stride;
    const uint64_t in = (uint64_t)line->axis->in;
    const int inputs = (pixels - 1) * stride + kernel;
    for (int64_t source = 0; source < line->source_count; source++) {
        const float *w = at.weights + line->taps[source] * kernel * at.tap_stride;
        vec weights[WIDEST];
        UNROLL
        for (int tap = 0; tap < kernel; tap++, w = advance(w, at.tap_stride))
            weights[tap] = vec_load(w);
        const float *x = advance(line->sources[source], at.channel + left * x_stride);
        UNROLL
        for (int j = 0; j < inputs; j++, x = advance(x, x_stride)) {
            if ((j < unsure || j >= inputs - unsure) && (uint64_t)(left + j) >= in)
                continue;
            const vec v = vec_load_part(x, at.part);
            UNROLL
            for (int i = 0; i < pixels; i++)
                if (j - i * stride >= 0 && j - i * stride < kernel)
                    sums[i] = vec_fma(v, weights[j - i * stride], sums[i]);
        }
    }
}

INLINE void sum_any(vec sums[PIXELS], const mr_line *line, position at, int64_t valid)
{
    const mr_window_axis axis = *line->axis;
    for (int64_t source = 0; source < line->source_count; source++) {
        const float *x = line->sources[source] + at.channel;
        const float *w = at.weights + line->taps[source] * axis.kernel * at.tap_stride;
        for (int64_t tap = 0; tap < axis.kernel; tap++) {
            const vec weight = vec_load(w + tap * at.tap_stride);
            const int64_t left = at.first * axis.stride - axis.pad_begin + tap * axis.dilation;
            UNROLL
            for (int i = 0; i < PIXELS; i++) {
                const int64_t j = left + i * axis.stride;
                if (i < valid && (uint64_t)j < (uint64_t)axis.in)
                    sums[i] =
                        vec_fma(vec_load_part(x + j * line->x_stride, at.part), weight, sums[i]);
            }
        }
    }
}

/* The channels from `channel` on, of `valid` pixels. `kernel` and `stride` are constants, or 0 for
 * any. */
INLINE void convolve_any(const mr_line *line, const float *weights, const float *bias,
                         int64_t first, int64_t valid, int64_t channel, int kernel, int stride)
{
    const int64_t tap_stride = mr_round_up(line->channels, LANES);
    for (; channel < line->channels; channel += LANES) {
        const position at = {first, channel, weights + channel, tap_stride,
                             part_of(line->channels - channel)};
        vec sums[PIXELS];
        UNROLL
        for (int i = 0; i < PIXELS; i++)
            sums[i] = vec_load(bias + channel);
        if (kernel == 0)
            sum_any(sums, line, at, valid);
        else
            sum_sliding(sums, line, at, PIXELS, kernel, stride, PIXELS * stride + kernel);
        const tile_target y = target_of(&line->y);
        store_tile(&y, first, channel, sums, (tile_shape){PIXELS, 1, valid, at.part});
    }
}

/* The whole vectors of channels of a constant number of pixels, with the usual padding at most. A
 * masked load occupies an FMA port, so they have a loop of their own. */
INLINE void convolve_whole(const mr_line *line, const float *weights, const float *bias,
                           int64_t first, int pixels, int kernel, int stride)
{
    const tile_target y = target_of(&line->y);
    const int64_t tap_stride = mr_round_up(line->channels, LANES);
    for (int64_t channel = 0; channel + LANES <= line->channels; channel += LANES) {
        const position at = {first, channel, weights + channel, tap_stride, part_of(LANES)};
        vec sums[PIXELS];
        UNROLL
        for (int i = 0; i < pixels; i++)
            sums[i] = vec_load(bias + channel);
        sum_sliding(sums, line, at, pixels, kernel, stride, kernel / 2);
        store_tile(&y, first, channel, sums, (tile_shape){pixels, 1, pixels, at.part});
    }
}

/* 7 or 8, whichever wastes less of the line's last group, or 0 if convolve_whole cannot serve. */
INLINE int64_t whole_pixels(const mr_line *line, int kernel, int stride)
{
    const mr_window_axis *axis = line->axis;
    const int64_t overhang = (axis->out - 1) * stride + kernel - axis->pad_begin - axis->in;
    if (kernel == 0 || axis->out < PIXELS - 1 || axis->pad_begin < 0 ||
        mr_max(axis->pad_begin, overhang) > kernel / 2)
        return 0;
    return mr_ceil_div(axis->out, PIXELS - 1) == mr_ceil_div(axis->out, PIXELS) ? PIXELS - 1
                                                                                : PIXELS;
}

/* Channels are the inner loop, so that memory is read and written in order. */
INLINE void convolve(const mr_line *given, const float *weights, const float *bias, int kernel,
                     int stride)
{
    const mr_window_axis axis = *given->axis;
    mr_line line = *given;
    line.axis = &axis;
    const int64_t whole = whole_pixels(&line, kernel, stride);
    const int64_t group = whole ? whole : PIXELS;
    for (int64_t first = 0; first < axis.out; first += group) {
        if (kernel == 0 && mr_should_stop(PIXELS * (mr_line_pixel_cost(&line) + axis.kernel)))
            return;
        /* The last group computes some pixels again, to be a whole one. */
        if (whole)
            first = mr_min(first, axis.out - group);
        if (whole == PIXELS)
            convolve_whole(&line, weights, bias, first, PIXELS, kernel, stride);
        else if (whole)
            convolve_whole(&line, weights, bias, first, PIXELS - 1, kernel, stride);
        const int64_t valid = mr_min(group, axis.out - first);
        convolve_any(&line, weights, bias, first, valid, whole ? line.channels / LANES * LANES : 0,
                     kernel, stride);
        finish_rows(&given->y, first, valid, line.channels);
    }
}

void SIMD(depthwise)(const mr_line *line, const float *weights, const float *bias)
{
    const int64_t kernel = line->axis->dilation == 1 ? line->axis->kernel : 0;
    const int64_t stride = line->axis->stride;
    if (kernel == 3 && stride == 1)
        convolve(line, weights, bias, 3, 1);
    else if (kernel == 3 && stride == 2)
        convolve(line, weights, bias, 3, 2);
    else if (kernel == 5 && stride == 1)
        convolve(line, weights, bias, 5, 1);
    else if (kernel == 5 && stride == 2)
        convolve(line, weights, bias, 5, 2);
    else if (kernel == WIDEST && stride == 1)
        convolve(line, weights, bias, WIDEST, 1);
    else
        convolve(line, weights, bias, 0, 0);
}
