/* Transposed convolution, as GEMM and col2im. A matrix product gives the partial result of each
 * input pixel and tap, and each output line then adds its partials to the bias in the order of the
 * taps. The depthwise form has no sums over channels, so it multiplies as it adds.
 *
 * With a large kernel the partials would dwarf the result, so they are made for a band of input
 * pixels at a time. Later taps read earlier pixels, so bands from the last to the first keep the
 * order of each sum. */
#include "engine/layers/internal.h"

#include "base/budget.h"
#include "engine/kernels/transpose.h"

enum {
    /* A band has at most this many partials, or this many for each element of the result. */
    BAND_FLOATS = 1 << 20,
    PARTIALS_PER_RESULT = 4
};

typedef struct gather_job {
    const mr_conv *conv;
    const float *partials; /* [pixel][group][tap][filter]; if depthwise, the input itself */
    int64_t partial_stride;
    mr_destination y;
    int64_t first_pixel; /* the band */
    int64_t end_pixel;
} gather_job;

/* The input line that contributes to an output line through a tap of the other axes, or -1. The
 * window is the reversed one: `out` describes the operand. */
static int64_t source_line_of(const mr_window *window, int64_t line, int64_t tap)
{
    int64_t source_line = 0;
    int64_t stride = 1;
    for (int i = window->rank - 2; i >= 0; i--) {
        const mr_window_axis *axis = &window->axes[i];
        const int64_t at = line % axis->in + axis->pad_begin - tap % axis->kernel * axis->dilation;
        if (at < 0 || at % axis->stride != 0 || at / axis->stride >= axis->out)
            return -1;
        source_line += at / axis->stride * stride;
        stride *= axis->out;
        line /= axis->in;
        tap /= axis->kernel;
    }
    return source_line + line * stride;
}

static void add_tap(const mr_destination *y, const gather_job *job, int64_t source_line,
                    int64_t tap)
{
    const mr_conv *conv = job->conv;
    const mr_window_axis *axis = &conv->window.axes[conv->window.rank - 1];
    const int64_t origin = tap % axis->kernel * axis->dilation - axis->pad_begin;
    const int64_t start = source_line * axis->out - job->first_pixel; /* of the line, in the band */
    const int64_t first = mr_max(mr_ceil_div(mr_max(-origin, 0), axis->stride), -start);
    const int64_t end =
        mr_min(mr_min(mr_ceil_div(mr_max(axis->in - origin, 0), axis->stride), axis->out),
               job->end_pixel - job->first_pixel - start);
    if (first >= end)
        return;
    const float *partials = job->partials + (start + first) * job->partial_stride;
    float *to = mr_destination_at(y, origin + first * axis->stride, 0).data;
    const int64_t stride = y->stride * axis->stride;
    mr_post_ops post_ops;
    post_ops.count = 1;
    if (mr_conv_is_depthwise(conv)) {
        const float *weights =
            conv->weights.data + tap * mr_round_up(conv->groups, conv->weights.kernels->lanes);
        post_ops.ops[0] =
            (mr_post_op){MR_POST_FMA, .a = mr_operand_matrix(partials, job->partial_stride),
                         .b = mr_operand_columns(weights)};
        mr_post_ops_run(to, stride, to, stride, end - first, conv->groups, &post_ops, NULL);
        return;
    }
    for (int64_t group = 0; group < conv->groups; group++, to += conv->filters) {
        const float *part = partials + group * conv->weights.n + tap * conv->filters;
        post_ops.ops[0] =
            (mr_post_op){MR_POST_ADD, .b = mr_operand_matrix(part, job->partial_stride)};
        mr_post_ops_run(to, stride, to, stride, end - first, conv->filters, &post_ops, NULL);
    }
}

static void gather_lines(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const gather_job *job = context;
    const mr_conv *conv = job->conv;
    const mr_window_axis *axis = &conv->window.axes[conv->window.rank - 1];
    const int64_t filters = conv->groups * conv->filters;
    for (int64_t line = begin; line < end; line++) {
        const mr_destination y = mr_destination_at(&job->y, line * axis->in, 0);
        if (job->end_pixel == conv->batch * conv->window.out_count)
            mr_post_ops_run(y.data, y.stride, conv->bias, 0, axis->in, filters, NULL, NULL);
        for (int64_t row = 0; row < conv->window.tap_count / axis->kernel; row++) {
            const int64_t source_line = source_line_of(&conv->window, line, row);
            if ((source_line + 1) * axis->out <= job->first_pixel ||
                source_line * axis->out >= job->end_pixel)
                continue;
            for (int64_t tap = 0; tap < axis->kernel && !mr_should_stop(axis->out * (filters + 16));
                 tap++)
                add_tap(&y, job, source_line, row * axis->kernel + tap);
        }
        if (y.epilogue && job->first_pixel == 0)
            conv->weights.kernels->post_ops(&y, y.data, y.stride, axis->in, filters);
    }
}

static mr_status multiply(float *partials, const gather_job *job, const mr_layer_io *io,
                          mr_error *err)
{
    static const int64_t one_run = 0;
    const mr_conv *conv = job->conv;
    const mr_gather groups = {.runs = &one_run, .run_count = 1};
    const mr_product product = {
        .m = job->end_pixel - job->first_pixel,
        .n = conv->weights.n,
        .k = conv->channels,
        .batch_rank = 1,
        .batch = {conv->groups},
        .a = {io->x + job->first_pixel * io->x_stride, io->x_stride, 1, {conv->channels}},
        .packed = &conv->weights,
        .c = partials,
        .c_row_stride = job->partial_stride,
        .c_batch_strides = {conv->weights.n}};
    return mr_gemm_gathered(&product, &groups, io->scratch, io->pool, err);
}

static mr_status run_transposed(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    const mr_conv *conv = (const mr_conv *)layer;
    const mr_window *window = &conv->window;
    const mr_window_axis *axis = &window->axes[window->rank - 1];
    const int64_t filters = conv->groups * conv->filters;
    const int64_t pixels = conv->batch * window->out_count;
    mr_epilogue epilogue;
    gather_job job = {conv, io->x, io->x_stride, mr_layer_output(io, &epilogue, false), 0, pixels};
    int64_t band = pixels;
    float *partials = NULL;
    if (!mr_conv_is_depthwise(conv)) {
        const int64_t results = conv->batch * window->in_count * filters;
        job.partial_stride = conv->groups * conv->weights.n;
        band = mr_min(pixels, mr_ceil_div(mr_max(BAND_FLOATS, PARTIALS_PER_RESULT * results),
                                          job.partial_stride));
        job.partials = partials = mr_floats(io->scratch, band, job.partial_stride);
        if (!partials)
            return mr_no_memory(err);
    }
    for (; job.end_pixel > 0; job.end_pixel = job.first_pixel) {
        job.first_pixel = mr_max(job.end_pixel - band, 0);
        if (partials)
            MR_TRY(multiply(partials, &job, io, err));
        mr_pool_for(io->pool, conv->batch * window->in_count / axis->in,
                    32 * (axis->in * filters + window->tap_count / axis->kernel), gather_lines,
                    &job);
        MR_TRY(mr_budget_check(err));
    }
    return MR_OK;
}

mr_status mr_conv_transpose_layer(const mr_layer **out, const mr_call *call, mr_arena *arena,
                                  mr_error *err)
{
    mr_conv *conv = NULL;
    MR_TRY(mr_conv_new(&conv, call, true, arena, err));
    mr_window_squeeze(&conv->window);
    conv->layer.kernel = "transposed";
    conv->layer.run = run_transposed;
    *out = &conv->layer;
    if (mr_conv_is_depthwise(conv))
        return mr_conv_pack_depthwise(conv, call, arena, err);
    /* The weights come as [channel][filter][tap], and the filters of a tap must be adjacent. */
    const int64_t taps = conv->window.tap_count;
    const int64_t n = taps * conv->filters;
    mr_arena temporary = {0};
    float *by_tap = mr_floats(&temporary, conv->groups * conv->channels, n);
    if (!by_tap)
        return mr_no_memory(err);
    mr_transpose(by_tap, conv->filters, call->in[1]->data, taps, conv->groups * conv->channels,
                 conv->filters, taps, mr_call_pool(call));
    const mr_matrices weights = {by_tap, n, 1, {conv->channels * n}};
    conv->weights = mr_packed_layout(conv->groups, conv->channels, n);
    const mr_status status =
        mr_packed_fill(&conv->weights, &weights, 1, arena, mr_call_pool(call), err);
    mr_arena_free(&temporary);
    return status;
}
