/* Direct convolution, as a matrix product that reads its windows in place through two tables: where
 * each window starts, and where each run of adjacent elements lies within a window. Each result is
 * summed from the bias, over taps and within each tap over channels. Padding is read as zeros, from
 * a padded copy of the input, which costs little beside the taps that read it. */
#include "engine/layers/internal.h"

#include <string.h>

/* What the padded copy holds along one axis. Windows that lie wholly in the padding are all alike,
 * so only the nearest on each side is kept. */
typedef struct source_axis {
    int64_t first; /* the outputs whose windows are kept */
    int64_t last;
    bool unfolded; /* each window has its taps side by side, without what lies between them */
    int64_t size;
} source_axis;

/* The input as the product sees it. */
typedef struct source {
    const float *data;
    int64_t stride; /* from pixel to pixel */
    source_axis axes[MR_MAX_RANK];
    int64_t pixels; /* of one image */
} source;

typedef struct pad_job {
    const mr_conv *conv;
    const mr_layer_io *io;
    const source *padded;
    float *data;
} pad_job;

/* Takes the smaller layout, so that the copy grows with neither the pads nor the dilation. */
static source_axis lay_out_axis(const mr_window_axis *axis)
{
    const int64_t extent = (axis->kernel - 1) * axis->dilation + 1;
    const int64_t last =
        mr_min(mr_ceil_div(axis->pad_begin + axis->in, axis->stride), axis->out - 1);
    const int64_t first = mr_min(mr_max(axis->pad_begin - extent, 0) / axis->stride, last);
    const int64_t span = (last - first) * axis->stride + extent;
    const bool unfolded = last - first + 1 <= (span - 1) / axis->kernel;
    return (source_axis){first, last, unfolded,
                         unfolded ? (last - first + 1) * axis->kernel : span};
}

/* The position in the input, perhaps outside it, that a position of the copy holds. */
static int64_t input_position(const mr_window_axis *axis, const source_axis *copy, int64_t at)
{
    const int64_t origin = copy->first * axis->stride - axis->pad_begin;
    if (!copy->unfolded)
        return origin + at;
    return origin + at / axis->kernel * axis->stride + at % axis->kernel * axis->dilation;
}

/* The line of the input that a padded line holds, or -1. */
static int64_t line_within(const pad_job *job, int64_t line)
{
    const mr_window *window = &job->conv->window;
    int64_t within = 0;
    int64_t stride = 1;
    for (int i = window->rank - 2; i >= 0; i--) {
        const source_axis *copy = &job->padded->axes[i];
        const int64_t at = input_position(&window->axes[i], copy, line % copy->size);
        if (at < 0 || at >= window->axes[i].in)
            return -1;
        within += at * stride;
        stride *= window->axes[i].in;
        line /= copy->size;
    }
    return within + line * stride;
}

static void pad_lines(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pad_job *job = context;
    const mr_layer_io *io = job->io;
    const int last = job->conv->window.rank - 1;
    const mr_window_axis *axis = &job->conv->window.axes[last];
    const source_axis *copy = &job->padded->axes[last];
    const int64_t channels = job->padded->stride;
    for (int64_t line = begin; line < end; line++) {
        const int64_t within = line_within(job, line);
        for (int64_t done = 0, count = 0; done < copy->size; done += count) {
            float *to = job->data + (line * copy->size + done) * channels;
            const int64_t at = input_position(axis, copy, done);
            count = copy->unfolded ? 1 : copy->size - done;
            if (at < axis->in)
                count = mr_min(count, at < 0 ? -at : axis->in - at);
            if (within < 0 || at < 0 || at >= axis->in)
                memset(to, 0, (size_t)(count * channels) * sizeof *to);
            else
                mr_post_ops_run(to, channels, io->x + (within * axis->in + at) * io->x_stride,
                                io->x_stride, count, channels, NULL, NULL);
        }
    }
}

static mr_status find_source(source *out, const mr_conv *conv, const mr_layer_io *io, mr_error *err)
{
    const mr_window *window = &conv->window;
    *out = (source){.data = io->x, .stride = io->x_stride, .pixels = 1};
    bool padded = false;
    for (int i = 0; i < window->rank; i++)
        padded = padded || window->axes[i].pad_begin + window->axes[i].pad_end > 0;
    for (int i = 0; i < window->rank; i++) {
        const mr_window_axis *axis = &window->axes[i];
        out->axes[i] =
            padded ? lay_out_axis(axis) : (source_axis){0, axis->out - 1, false, axis->in};
        if (!mr_mul(&out->pixels, out->pixels, out->axes[i].size))
            return mr_no_memory(err);
    }
    if (!padded)
        return MR_OK;
    out->stride = conv->groups * conv->channels;
    pad_job job = {conv, io, out, mr_floats(io->scratch, out->pixels, conv->batch * out->stride)};
    if (!job.data)
        return mr_no_memory(err);
    const int64_t width = out->axes[window->rank - 1].size;
    mr_pool_for(io->pool, conv->batch * out->pixels / width, 8 * width * out->stride, pad_lines,
                &job);
    out->data = job.data;
    return MR_OK;
}

/* Extends a table of `*count` offsets by a slower axis of `repeats` copies. From copy `first` to
 * copy `last` each is `step` further than the one before; the others equal the nearest of those. */
static void repeat(int64_t *table, int64_t *count, int64_t repeats, int64_t step, int64_t first,
                   int64_t last)
{
    const int64_t length = *count;
    for (int64_t copy = 1; copy < repeats; copy++) {
        const int64_t offset = mr_max(mr_min(copy, last) - first, 0) * step;
        for (int64_t i = 0; i < length; i++)
            table[copy * length + i] = table[i] + offset;
    }
    *count *= repeats;
}

static mr_status make_tables(mr_gather *gather, const mr_conv *conv, const source *x,
                             mr_arena *scratch, mr_error *err)
{
    const mr_window *window = &conv->window;
    int64_t *runs = mr_arena_buffer(scratch, (size_t)window->tap_count, sizeof *runs);
    if (!runs)
        return mr_no_memory(err);
    runs[0] = 0;
    *gather = (mr_gather){.runs = runs, .run_count = 1};
    if (window->tap_count == 1 && window->out_count == x->pixels)
        return MR_OK;
    int64_t *rows =
        mr_arena_buffer(scratch, (size_t)(conv->batch * window->out_count), sizeof *rows);
    if (!rows)
        return mr_no_memory(err);
    rows[0] = 0;
    gather->rows = rows;
    int64_t row_count = 1;
    int64_t pixels = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        const mr_window_axis *axis = &window->axes[i];
        const source_axis *held = &x->axes[i];
        const int64_t dilation = held->unfolded ? 1 : axis->dilation;
        const int64_t stride = held->unfolded ? axis->kernel : axis->stride;
        /* Adjacent taps make one run, so a first layer of three channels still has a long loop. */
        const bool touching = i == window->rank - 1 && dilation * x->stride == conv->channels;
        if (!touching && axis->kernel > 1)
            repeat(runs, &gather->run_count, axis->kernel, dilation * pixels * x->stride, 0,
                   axis->kernel);
        if (axis->out > 1)
            repeat(rows, &row_count, axis->out, stride * pixels, held->first, held->last);
        pixels *= held->size;
    }
    repeat(rows, &row_count, conv->batch, pixels, 0, conv->batch);
    return MR_OK;
}

static mr_status run_direct(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    const mr_conv *conv = (const mr_conv *)layer;
    source x;
    mr_gather gather;
    MR_TRY(find_source(&x, conv, io, err));
    MR_TRY(make_tables(&gather, conv, &x, io->scratch, err));
    const mr_product product = {.m = conv->batch * conv->window.out_count,
                                .n = conv->filters,
                                .k = conv->weights.k,
                                .batch_rank = 1,
                                .batch = {conv->groups},
                                .a = {x.data, x.stride, 1, {conv->channels}},
                                .packed = &conv->weights,
                                .c = io->y,
                                .c_row_stride = io->y_stride,
                                .c_batch_strides = {conv->filters},
                                .bias = conv->bias,
                                .post_ops = io->post_ops};
    return mr_gemm_gathered(&product, &gather, io->scratch, io->pool, err);
}

mr_status mr_direct_init(mr_conv *conv, const mr_call *call, mr_arena *arena, mr_error *err)
{
    conv->layer.kernel = conv->window.tap_count == 1 ? "pointwise" : "direct";
    conv->layer.run = run_direct;
    return mr_conv_pack(conv, call, true, arena, err);
}
