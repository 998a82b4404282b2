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

/* For a constant kernel and stride. Neighbouring windows overlap, so each input is loaded once
 * and given to every sum that takes it. */
INLINE void sum_sliding(vec sums[PIXELS], const mr_line *line, position at, int kernel, int stride,
                        bool inside)
{
    const int64_t left = at.first * stride - line->axis->pad_begin;
    const int64_t x_stride = line->x_stride;
    const uint64_t in = (uint64_t)line->axis->in;
    for (int64_t source = 0; source < line->source_count; source++) {
        const float *w = at.weights + line->taps[source] * kernel * at.tap_stride;
        vec weights[WIDEST];
        UNROLL
        for (int tap = 0; tap < kernel; tap++)
            weights[tap] = vec_load(w + tap * at.tap_stride);
        const float *x = line->sources[source] + at.channel;
        int64_t offset = left * x_stride;
        UNROLL
        for (int j = 0; j < (PIXELS - 1) * stride + kernel; j++, offset += x_stride) {
            if (!inside && (uint64_t)(left + j) >= in)
                continue;
            const vec v = vec_load_part(x + offset, at.part);
            UNROLL
            for (int i = 0; i < PIXELS; i++)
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

/* `kernel` and `stride` are constants, or 0 for any. Channels are the inner loop, so that memory
 * is read and written in order. */
INLINE void convolve(const mr_line *given, const float *weights, const float *bias, int kernel,
                     int stride)
{
    const mr_line line = *given;
    const int64_t tap_stride = mr_round_up(line.channels, LANES);
    for (int64_t first = 0; first < line.axis->out; first += PIXELS) {
        if (kernel == 0 && mr_should_stop(PIXELS * (mr_line_pixel_cost(&line) + line.axis->kernel)))
            return;
        const int64_t valid = mr_min(PIXELS, line.axis->out - first);
        const int64_t left = first * stride - line.axis->pad_begin;
        const bool inside =
            left >= 0 && left + (int64_t)(PIXELS - 1) * stride + kernel <= line.axis->in;
        for (int64_t channel = 0; channel < line.channels; channel += LANES) {
            const position at = {first, channel, weights + channel, tap_stride,
                                 part_of(line.channels - channel)};
            vec sums[PIXELS];
            UNROLL
            for (int i = 0; i < PIXELS; i++)
                sums[i] = vec_load(bias + channel);
            /* A masked load occupies an FMA port, so whole vectors have loops of their own. */
            const position whole = {first, channel, at.weights, tap_stride, part_of(LANES)};
            if (kernel == 0)
                sum_any(sums, &line, at, valid);
            else if (line.channels - channel < LANES)
                sum_sliding(sums, &line, at, kernel, stride, false);
            else if (inside)
                sum_sliding(sums, &line, whole, kernel, stride, true);
            else
                sum_sliding(sums, &line, whole, kernel, stride, false);
            store_rows(&line.y, first, channel, sums, PIXELS, valid, at.part);
        }
        finish_rows(&line.y, first, valid, line.channels);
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
