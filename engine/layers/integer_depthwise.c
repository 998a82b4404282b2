/* Integer depthwise convolution. A task takes one strip of channels through a band of lines. */
#include "engine/layers/integer_internal.h"

enum {
    /* A band's pairs should stay in the first-level cache, but the lines that it shares with its
     * neighbours are paired up twice. */
    BAND_BYTES = 20 << 10,
    MIN_BAND_LINES = 6,
    /* A band holds its padding and what a stride skips, so these must be modest. */
    MAX_REACH = 256,
    /* A band cannot be stopped midway, so a time-out is late by at most about so many products. */
    MAX_BAND_PRODUCTS = 1 << 28
};

typedef struct depthwise_layer {
    mr_summing_layer summing;
    mr_depthwise_band band; /* what all have in common, and the first strip's weights */
    int64_t band_lines;     /* of results */
    int64_t strips;
} depthwise_layer;

typedef struct depthwise_job {
    const depthwise_layer *depthwise;
    mr_summing_run run;
    int64_t bands;    /* of one image */
    uint32_t *memory; /* for each thread, sums and then pairs */
    int64_t sum_words;
    int64_t thread_words;
} depthwise_job;

bool mr_integer_depthwise_suits(const mr_integer_form *form)
{
    for (int i = 0; i < 2; i++) {
        const mr_window_axis *axis = &form->axes[i];
        if (axis->stride > MAX_REACH || axis->dilation > MAX_REACH ||
            (axis->out - 1) * axis->stride + (axis->kernel - 1) * axis->dilation >
                axis->in + 2 * (int64_t)MAX_REACH)
            return false;
    }
    const mr_window_axis *axes = form->axes;
    const int64_t pixels = mr_min(axes[0].out, MIN_BAND_LINES * axes[0].dilation) * axes[1].out;
    return pixels <= MAX_BAND_PRODUCTS / (axes[0].kernel * axes[1].kernel) && !form->stacked &&
           form->groups > 1 && form->channels == 1 && form->filters == 1;
}

static int64_t lines_read(const mr_window_axis *down, int64_t lines)
{
    return (lines - 1) * down->stride + (down->kernel - 1) * down->dilation + 1;
}

static void run_bands(void *context, int64_t begin, int64_t end, int worker)
{
    const depthwise_job *job = context;
    const depthwise_layer *depthwise = job->depthwise;
    const mr_integer_form *form = depthwise->summing.layer.form;
    const mr_integer_kernels *kernels = depthwise->summing.layer.kernels;
    const mr_window_axis *axes = form->axes;
    uint32_t *sums = job->memory + worker * job->thread_words;
    for (int64_t item = begin; item < end; item++) {
        const int64_t channel = item % depthwise->strips * kernels->strip;
        const int64_t line = item / depthwise->strips % job->bands * depthwise->band_lines;
        const int64_t image = item / depthwise->strips / job->bands;
        const int64_t lines = mr_min(depthwise->band_lines, axes[0].out - line);
        mr_code_images x = job->run.x;
        x.data += image * axes[0].in * axes[1].in * x.pixel_stride + channel;
        x.channels = mr_min(kernels->strip, form->groups - channel);
        mr_depthwise_band band = depthwise->band;
        band.pairs = sums + job->sum_words;
        band.first_line = line * axes[0].stride - axes[0].pad_begin;
        band.lines = lines_read(&axes[0], lines);
        band.pixel_count = lines * axes[1].out;
        band.weights += channel * band.tap_count;
        band.start = job->run.start + channel;
        kernels->depthwise(sums, &band, &x);
        const int64_t row = (image * axes[0].out + line) * axes[1].out;
        kernels->requantise(&job->run.y, row, channel, sums, band.pixel_count, x.channels);
        mr_summing_run_finish(&job->run, row, channel, band.pixel_count, x.channels);
    }
}

static mr_status run_depthwise(const mr_integer_layer *layer, const mr_integer_io *io,
                               mr_error *err)
{
    const depthwise_layer *depthwise = (const depthwise_layer *)layer;
    const mr_depthwise_band *band = &depthwise->band;
    const int64_t strip = layer->kernels->strip;
    depthwise_job job = {.depthwise = depthwise,
                         .bands = mr_ceil_div(layer->form->axes[0].out, depthwise->band_lines),
                         .sum_words = mr_round_up(band->pixel_count, MR_SUM_ROWS) * strip};
    MR_TRY(mr_summing_run_begin(&job.run, &depthwise->summing, io, err));
    job.thread_words =
        mr_round_up(job.sum_words + band->lines * band->pairs_per_line * strip, MR_LINE_FLOATS);
    job.memory = mr_sum_buffer(io->scratch, mr_pool_threads(io->pool), job.thread_words);
    if (!job.memory)
        return mr_no_memory(err);
    mr_pool_for(io->pool, layer->form->batch * job.bands * depthwise->strips,
                job.sum_words * 4 * (band->tap_count + 4), run_bands, &job);
    return MR_OK;
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* Pairs start at the pixels where a window or a pair of its taps does, and nowhere else. */
static mr_status lay_out_band(depthwise_layer *depthwise, mr_arena *arena, mr_error *err)
{
    const mr_window_axis *down = &depthwise->summing.layer.form->axes[0];
    const mr_window_axis *across = down + 1;
    const int64_t strip = depthwise->summing.layer.kernels->strip;
    const int64_t pairs = mr_ceil_div(across->kernel, 2);
    mr_depthwise_band *band = &depthwise->band;
    band->pair_step = greatest_common_divisor(across->stride, 2 * across->dilation);
    const int64_t pixel_step = across->stride / band->pair_step;
    const int64_t tap_step = 2 * across->dilation / band->pair_step;
    band->pairs_per_line = (across->out - 1) * pixel_step + (pairs - 1) * tap_step + 1;
    const int64_t line_words = band->pairs_per_line * strip;
    const int64_t most =
        mr_max(BAND_BYTES / (line_words * 4 * down->stride), MIN_BAND_LINES * down->dilation);
    depthwise->band_lines = mr_ceil_div(down->out, mr_ceil_div(down->out, most));
    band->lines = lines_read(down, depthwise->band_lines);
    band->pixel_count = depthwise->band_lines * across->out;
    band->tap_count = down->kernel * pairs;

    int64_t *pixels =
        mr_arena_alloc(arena, (size_t)mr_round_up(band->pixel_count, MR_SUM_ROWS), sizeof *pixels);
    int64_t *taps = mr_arena_alloc(arena, (size_t)band->tap_count, sizeof *taps);
    if (!pixels || !taps)
        return mr_no_memory(err);
    for (int64_t i = 0; i < band->pixel_count; i++)
        pixels[i] =
            i / across->out * down->stride * line_words + i % across->out * pixel_step * strip;
    for (int64_t i = 0; i < band->tap_count; i++)
        taps[i] = i / pairs * down->dilation * line_words + i % pairs * tap_step * strip;
    band->pixels = pixels;
    band->taps = taps;
    return MR_OK;
}

static mr_status pack(depthwise_layer *depthwise, const uint8_t *weights, mr_arena *arena,
                      mr_error *err)
{
    const mr_integer_form *form = depthwise->summing.layer.form;
    const int64_t strip = depthwise->summing.layer.kernels->strip;
    const int64_t width = form->axes[1].kernel;
    const int64_t tap_count = depthwise->band.tap_count;
    uint32_t *packed =
        mr_arena_alloc(arena, (size_t)(depthwise->strips * strip * tap_count), sizeof *packed);
    if (!packed)
        return mr_no_memory(err);
    for (int64_t channel = 0; channel < form->groups; channel++) {
        const uint8_t *from = weights + channel * form->group_stride;
        uint32_t *to = packed + channel / strip * strip * tap_count + channel % strip;
        for (int64_t i = 0; i < form->axes[0].kernel; i++, to += mr_ceil_div(width, 2) * strip) {
            for (int64_t j = 0; j < width; j++, from += form->tap_stride) {
                const int32_t weight =
                    (*from ^ mr_code_flip(form->weight_dtype)) + mr_weight_offset(form, channel);
                to[j / 2 * strip] |= (uint32_t)(uint16_t)weight << j % 2 * 16;
                depthwise->summing.weight_sums[channel] += (uint32_t)weight;
            }
        }
    }
    depthwise->band.weights = packed;
    return MR_OK;
}

mr_status mr_integer_depthwise_new(const mr_integer_layer **out, const mr_integer_form *form,
                                   const uint8_t *weights, mr_arena *arena, mr_error *err)
{
    depthwise_layer *depthwise = mr_arena_alloc(arena, 1, sizeof *depthwise);
    if (!depthwise)
        return mr_no_memory(err);
    mr_integer_layer *layer = &depthwise->summing.layer;
    MR_TRY(mr_summing_layer_init(&depthwise->summing, form, arena, err));
    layer->kernel = "integer depthwise";
    layer->run = run_depthwise;
    depthwise->strips = mr_ceil_div(form->groups, layer->kernels->strip);
    *out = layer;
    MR_TRY(lay_out_band(depthwise, arena, err));
    return pack(depthwise, weights, arena, err);
}
