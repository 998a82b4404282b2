/* Direct convolution, as a matrix product that reads its windows in place through two tables: where
 * each window starts, and where each run of adjacent elements lies within a window. Each result is
 * summed from the bias, over taps and within each tap over channels. Padding is read as zeros, from
 * a padded copy of the input, which costs little beside the taps that read it. */
#include "engine/layers/internal.h"

#include <string.h>

/* The input as the product sees it. */
typedef struct source {
    const float *data;
    int64_t stride;             /* from pixel to pixel */
    int64_t sizes[MR_MAX_RANK]; /* with padding */
    int64_t pixels;             /* of one image */
} source;

typedef struct pad_job {
    const mr_conv *conv;
    const mr_layer_io *io;
    const source *padded;
    float *data;
} pad_job;

/* The line of the input that a padded line holds, or -1. */
static int64_t line_within(const pad_job *job, int64_t line)
{
    const mr_window *window = &job->conv->window;
    int64_t within = 0;
    int64_t stride = 1;
    for (int i = window->rank - 2; i >= 0; i--) {
        const int64_t at = line % job->padded->sizes[i] - window->axes[i].pad_begin;
        if (at < 0 || at >= window->axes[i].in)
            return -1;
        within += at * stride;
        stride *= window->axes[i].in;
        line /= job->padded->sizes[i];
    }
    return within + line * stride;
}

static void pad_lines(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pad_job *job = context;
    const int last = job->conv->window.rank - 1;
    const mr_window_axis *axis = &job->conv->window.axes[last];
    const int64_t channels = job->padded->stride;
    const size_t pixel_bytes = (size_t)channels * sizeof(float);
    for (int64_t line = begin; line < end; line++) {
        float *to = job->data + line * job->padded->sizes[last] * channels;
        const int64_t within = line_within(job, line);
        if (within < 0) {
            memset(to, 0, (size_t)job->padded->sizes[last] * pixel_bytes);
            continue;
        }
        memset(to, 0, (size_t)axis->pad_begin * pixel_bytes);
        to += axis->pad_begin * channels;
        mr_post_ops_run(to, channels, job->io->x + within * axis->in * job->io->x_stride,
                        job->io->x_stride, axis->in, channels, NULL, NULL);
        memset(to + axis->in * channels, 0, (size_t)axis->pad_end * pixel_bytes);
    }
}

static mr_status find_source(source *out, const mr_conv *conv, const mr_layer_io *io, mr_error *err)
{
    const mr_window *window = &conv->window;
    *out = (source){.data = io->x, .stride = io->x_stride, .pixels = 1};
    for (int i = 0; i < window->rank; i++) {
        const mr_window_axis *axis = &window->axes[i];
        out->sizes[i] = axis->pad_begin + axis->in + axis->pad_end;
        if (!mr_mul(&out->pixels, out->pixels, out->sizes[i]))
            return mr_no_memory(err);
    }
    if (out->pixels == window->in_count)
        return MR_OK;
    out->stride = conv->groups * conv->channels;
    pad_job job = {conv, io, out, mr_floats(io->scratch, out->pixels, conv->batch * out->stride)};
    if (!job.data)
        return mr_no_memory(err);
    const int64_t width = out->sizes[window->rank - 1];
    mr_pool_for(io->pool, conv->batch * out->pixels / width, 8 * width * out->stride, pad_lines,
                &job);
    out->data = job.data;
    return MR_OK;
}

/* Extends a table of `*count` offsets by a slower axis: `repeats` copies, each `step` further. */
static void repeat(int64_t *table, int64_t *count, int64_t repeats, int64_t step)
{
    const int64_t length = *count;
    for (int64_t copy = 1; copy < repeats; copy++)
        for (int64_t i = 0; i < length; i++)
            table[copy * length + i] = table[i] + copy * step;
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
        /* Adjacent taps make one run, so a first layer of three channels still has a long loop. */
        const bool touching = i == window->rank - 1 && axis->dilation * x->stride == conv->channels;
        if (!touching && axis->kernel > 1)
            repeat(runs, &gather->run_count, axis->kernel, axis->dilation * pixels * x->stride);
        if (axis->out > 1)
            repeat(rows, &row_count, axis->out, axis->stride * pixels);
        pixels *= x->sizes[i];
    }
    repeat(rows, &row_count, conv->batch, pixels);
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
