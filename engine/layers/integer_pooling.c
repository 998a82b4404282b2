/* The maximum and the mean of windows of codes, and their bilinear resizing. */
#include "base/budget.h"
#include "engine/layers/integer_internal.h"

typedef struct pooling_job {
    const mr_integer_layer *layer;
    const mr_integer_io *io;
    int64_t pixel_cost;
    uint32_t *sums; /* for each thread */
} pooling_job;

/* Narrows a window to the taps of one axis that fall inside the image. */
static void clip_axis(mr_code_window *window, int index, const mr_window_axis *axis,
                      int64_t position, int64_t stride)
{
    int64_t first;
    int64_t end;
    mr_window_taps(&first, &end, axis, position);
    window->counts[index] = end - first;
    window->steps[index] = end - first > 1 ? axis->dilation * stride : 0;
    window->first += (position * axis->stride - axis->pad_begin + first * axis->dilation) * stride;
}

static void average(uint8_t *y, uint32_t *sums, const mr_integer_layer *layer,
                    const mr_code_window *window)
{
    const mr_integer_form *form = layer->form;
    const int64_t count = window->counts[0] * window->counts[1];
    const uint32_t flips = (uint32_t)count * window->flip;
    layer->kernels->window_sums(sums, window);
    for (int64_t i = 0; i < window->channels; i++)
        y[i] = (uint8_t)form->mean(form->mean_detail, (int32_t)(sums[i] - flips), count);
}

static void pool_lines(void *context, int64_t begin, int64_t end, int worker)
{
    const pooling_job *job = context;
    const mr_integer_io *io = job->io;
    const mr_integer_form *form = job->layer->form;
    const mr_window_axis *axes = form->axes;
    const mr_quantiser *bounds = &form->requantisation.codes;
    const int64_t line_stride = axes[1].in * io->x_stride;
    const uint8_t flip = mr_code_flip(form->dtype);
    for (int64_t line = begin; line < end; line++) {
        mr_code_window lines = {.first = io->x + line / axes[0].out * axes[0].in * line_stride,
                                .end = io->x +
                                       (form->batch * axes[0].in * axes[1].in - 1) * io->x_stride +
                                       form->channels,
                                .channels = form->channels,
                                .flip = flip};
        clip_axis(&lines, 0, &axes[0], line % axes[0].out, line_stride);
        uint8_t *y = (uint8_t *)io->y + line * axes[1].out * io->y_stride;
        for (int64_t i = 0; i < axes[1].out; i++, y += io->y_stride) {
            if (i % 64 == 63 && mr_should_stop(64 * job->pixel_cost))
                return;
            mr_code_window window = lines;
            clip_axis(&window, 1, &axes[1], i, io->x_stride);
            if (form->kind == MR_INTEGER_MAX)
                job->layer->kernels->window_max(y, &window, (uint8_t)(bounds->low + flip),
                                                (uint8_t)(bounds->high + flip));
            else
                average(y, job->sums + worker * mr_round_up(form->channels, MR_LINE_FLOATS),
                        job->layer, &window);
        }
    }
}

static mr_status run_pooling(const mr_integer_layer *layer, const mr_integer_io *io, mr_error *err)
{
    const mr_integer_form *form = layer->form;
    const mr_window_axis *axes = form->axes;
    const int64_t taps = mr_min(axes[0].kernel, axes[0].in) * mr_min(axes[1].kernel, axes[1].in);
    pooling_job job = {layer, io, (taps + 4) * (form->channels + MR_CACHE_LINE),
                       mr_sum_buffer(io->scratch, mr_pool_threads(io->pool),
                                     mr_round_up(form->channels, MR_LINE_FLOATS))};
    if (!job.sums)
        return mr_no_memory(err);
    mr_pool_for(io->pool, form->batch * axes[0].out, axes[1].out * job.pixel_cost, pool_lines,
                &job);
    return MR_OK;
}

static void resize_lines(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pooling_job *job = context;
    const mr_integer_io *io = job->io;
    const mr_integer_form *form = job->layer->form;
    const mr_window_axis *axes = form->axes;
    const float unit = form->whole_parts ? 1024 : 1;
    for (int64_t line = begin; line < end; line++) {
        const uint8_t *image = io->x + line / axes[0].out * axes[0].in * axes[1].in * io->x_stride;
        const mr_between *down = &form->positions[0][line % axes[0].out];
        uint8_t *y = (uint8_t *)io->y + line * axes[1].out * io->y_stride;
        for (int64_t i = 0; i < axes[1].out; i++) {
            const mr_between *across = &form->positions[1][i];
            const uint8_t *corners[4];
            for (int k = 0; k < 4; k++)
                corners[k] =
                    image + (down->at[k % 2] * axes[1].in + across->at[k / 2]) * io->x_stride;
            const mr_code_blend how = {{unit - down->part, down->part},
                                       {unit - across->part, across->part},
                                       form->whole_parts,
                                       mr_code_flip(form->dtype)};
            job->layer->kernels->blend(y + i * io->y_stride, corners, form->channels, &how);
        }
    }
}

static mr_status run_resizing(const mr_integer_layer *layer, const mr_integer_io *io, mr_error *err)
{
    (void)err;
    const mr_integer_form *form = layer->form;
    mr_pool_for(io->pool, form->batch * form->axes[0].out,
                form->axes[1].out * 16 * (form->channels + MR_CACHE_LINE), resize_lines,
                &(pooling_job){.layer = layer, .io = io});
    return MR_OK;
}

mr_status mr_integer_pooling_new(const mr_integer_layer **out, const mr_integer_form *form,
                                 mr_arena *arena, mr_error *err)
{
    const bool resizes = form->kind == MR_INTEGER_BILINEAR;
    const mr_integer_layer layer = {.kernel = resizes ? "integer resize" : "integer pooling",
                                    .run = resizes ? run_resizing : run_pooling,
                                    .form = form,
                                    .kernels = mr_integer_kernels_get()};
    *out = mr_arena_copy(arena, &layer, sizeof layer);
    return *out ? MR_OK : mr_no_memory(err);
}
