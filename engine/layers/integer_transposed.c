/* Integer transposed convolution, with one group and codes as results. The results whose positions
 * have the same remainders by the strides are a phase. Each phase meets only some of the taps, and
 * is an ordinary convolution with those in reverse. */
#include <string.h>

#include "engine/layers/integer_internal.h"
#include "engine/op/loops/copy.h"

typedef struct phase {
    mr_integer_form form;
    const mr_integer_layer *layer;
    int64_t first_pixel;
} phase;

typedef struct transposed_layer {
    mr_integer_layer layer;
    phase *phases;
    int64_t phase_count;
} transposed_layer;

static mr_status run_transposed(const mr_integer_layer *layer, const mr_integer_io *io,
                                mr_error *err)
{
    const transposed_layer *transposed = (const transposed_layer *)layer;
    const mr_integer_form *form = layer->form;
    const mr_window_axis *axes = form->axes;
    const mr_window_axis *largest = transposed->phases[0].form.axes;
    const int64_t line_stride = axes[1].out * io->y_stride;
    mr_integer_io dense = *io;
    dense.y_stride = form->filters;
    dense.y = mr_arena_buffer(io->scratch, (size_t)(form->batch * largest[0].out * largest[1].out),
                              (size_t)form->filters);
    if (!dense.y)
        return mr_no_memory(err);
    for (int64_t i = 0; i < transposed->phase_count; i++) {
        const phase *p = &transposed->phases[i];
        MR_TRY(p->layer->run(p->layer, &dense, err));
        const mr_shape shape = {
            4, {form->batch, p->form.axes[0].out, p->form.axes[1].out, form->filters}};
        const mr_layout spread = {p->first_pixel * io->y_stride,
                                  {axes[0].out * line_stride, axes[0].stride * line_stride,
                                   axes[1].stride * io->y_stride, 1}};
        mr_loop_copy(io->pool, io->y, &spread, dense.y, NULL, &shape, 1);
    }
    return MR_OK;
}

/* Returns the tap that the phase's first stands for. A phase that meets none gets one that lies
 * beyond the kernel. */
static int64_t phase_axis(mr_window_axis *out, const mr_window_axis *axis, int64_t remainder)
{
    const int64_t shifted = remainder + axis->pad_begin;
    const int64_t least = shifted % axis->stride;
    const int64_t taps = least < axis->kernel ? mr_ceil_div(axis->kernel - least, axis->stride) : 1;
    *out = (mr_window_axis){.in = axis->in,
                            .out = mr_ceil_div(axis->out - remainder, axis->stride),
                            .kernel = taps,
                            .stride = 1,
                            .dilation = 1,
                            .pad_begin = taps - 1 - shifted / axis->stride};
    return least + (taps - 1) * axis->stride;
}

/* Writes the phase's weights as [filter][tap][channel]. */
static void select_weights(uint8_t *to, const mr_integer_form *part, const mr_integer_form *form,
                           const uint8_t *weights, const int64_t first_taps[2])
{
    const mr_window_axis *axes = form->axes;
    const int64_t width = part->axes[1].kernel;
    for (int64_t filter = 0; filter < form->filters; filter++) {
        for (int64_t tap = 0; tap < part->axes[0].kernel * width; tap++, to += form->channels) {
            const int64_t i = first_taps[0] - tap / width * axes[0].stride;
            const int64_t j = first_taps[1] - tap % width * axes[1].stride;
            if (i >= axes[0].kernel || j >= axes[1].kernel)
                memset(to, form->weight_zeros[filter], (size_t)form->channels);
            else
                mr_copy_row(to, 1,
                            weights + filter * form->filter_stride +
                                (i * axes[1].kernel + j) * form->tap_stride,
                            form->channel_stride, form->channels, 1);
        }
    }
}

static mr_status make_phases(transposed_layer *transposed, const uint8_t *weights, mr_arena *arena,
                             mr_arena *staging, mr_pool *pool, mr_error *err)
{
    const mr_integer_form *form = transposed->layer.form;
    const mr_window_axis *axes = form->axes;
    const int64_t across = mr_min(axes[1].stride, axes[1].out);
    transposed->phase_count = mr_min(axes[0].stride, axes[0].out) * across;
    transposed->phases = mr_arena_alloc(arena, (size_t)transposed->phase_count, sizeof(phase));
    uint8_t *selected = mr_arena_buffer(staging, (size_t)(form->filters * form->channels),
                                        (size_t)(axes[0].kernel * axes[1].kernel));
    if (!transposed->phases || !selected)
        return mr_no_memory(err);
    for (int64_t i = 0; i < transposed->phase_count; i++) {
        phase *p = &transposed->phases[i];
        mr_integer_form *part = &p->form;
        *p = (phase){*form, NULL, i / across * axes[1].out + i % across};
        const int64_t first_taps[] = {phase_axis(&part->axes[0], &axes[0], i / across),
                                      phase_axis(&part->axes[1], &axes[1], i % across)};
        part->transposed = false;
        part->channel_stride = 1;
        part->tap_stride = form->channels;
        part->filter_stride = part->axes[0].kernel * part->axes[1].kernel * form->channels;
        select_weights(selected, part, form, weights, first_taps);
        MR_TRY(mr_integer_gemm_new(&p->layer, part, selected, arena, pool, err));
    }
    return MR_OK;
}

mr_status mr_integer_transposed_new(const mr_integer_layer **out, const mr_integer_form *form,
                                    const uint8_t *weights, mr_arena *arena, mr_pool *pool,
                                    mr_error *err)
{
    transposed_layer *transposed = mr_arena_alloc(arena, 1, sizeof *transposed);
    if (!transposed)
        return mr_no_memory(err);
    transposed->layer =
        (mr_integer_layer){.kernel = "integer transposed", .run = run_transposed, .form = form};
    *out = &transposed->layer;
    mr_arena staging = {0};
    const mr_status status = make_phases(transposed, weights, arena, &staging, pool, err);
    mr_arena_free(&staging);
    return status;
}
