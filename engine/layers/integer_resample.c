/* ONNX's Resize of codes. The sums are those of the operator's own kernel, in float64 and in its
 * order, but for many channels at once. */
#include <string.h>

#include "base/budget.h"
#include "engine/layers/integer_internal.h"

enum {
    CHUNK = 128
};

typedef struct resample_job {
    const mr_integer_form *form;
    const mr_integer_io *io;
} resample_job;

/* Of `count` channels, from those at `image` on. Adding 1.5 * 2^52 rounds to a whole number. */
static void blend_pixel(uint8_t *y, const resample_job *job, const uint8_t *image, int64_t line,
                        int64_t column, int64_t count)
{
    const mr_integer_form *form = job->form;
    const mr_blend *down = &form->blends[0];
    const mr_blend *across = &form->blends[1];
    const uint8_t flip = mr_code_flip(form->dtype);
    double sums[CHUNK];
    double along[CHUNK];
    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int64_t i = down->starts[line]; i < down->starts[line + 1]; i++) {
        memset(along, 0, (size_t)count * sizeof *along);
        for (int64_t j = across->starts[column]; j < across->starts[column + 1]; j++) {
            const uint8_t *x = image + (down->sources[i] * form->axes[1].in + across->sources[j]) *
                                           job->io->x_stride;
            for (int64_t k = 0; k < count; k++)
                along[k] += across->weights[j] * ((x[k] ^ flip) - flip);
        }
        for (int64_t k = 0; k < count; k++)
            sums[k] += down->weights[i] * along[k];
    }
    const double low = -flip;
    const double high = low + UINT8_MAX;
    for (int64_t k = 0; k < count; k++) {
        const double code = sums[k] + 0x1.8p52 - 0x1.8p52;
        const double lowered = code < high ? code : high;
        y[k] = (uint8_t)(int32_t)(lowered > low ? lowered : low);
    }
}

static int64_t sources_of(const mr_blend *blend, int64_t position)
{
    return blend->starts[position + 1] - blend->starts[position];
}

static bool is_copy(const mr_blend *blend, int64_t position)
{
    return sources_of(blend, position) == 1 && blend->weights[blend->starts[position]] == 1;
}

static void resample_lines(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const resample_job *job = context;
    const mr_integer_io *io = job->io;
    const mr_integer_form *form = job->form;
    const mr_window_axis *axes = form->axes;
    const mr_blend *down = &form->blends[0];
    const mr_blend *across = &form->blends[1];
    uint64_t blended = 0;
    for (int64_t item = begin; item < end; item++) {
        const int64_t line = item % axes[0].out;
        const uint8_t *image = io->x + item / axes[0].out * axes[0].in * axes[1].in * io->x_stride;
        uint8_t *y = (uint8_t *)io->y + item * axes[1].out * io->y_stride;
        for (int64_t i = 0; i < axes[1].out; i++, y += io->y_stride) {
            if (is_copy(down, line) && is_copy(across, i)) {
                const int64_t pixel = down->sources[down->starts[line]] * axes[1].in +
                                      across->sources[across->starts[i]];
                memcpy(y, image + pixel * io->x_stride, (size_t)form->channels);
                continue;
            }
            if (++blended % 64 == 0 && mr_should_stop(512 * sources_of(down, line) *
                                                      sources_of(across, i) * form->channels))
                return;
            for (int64_t k = 0; k < form->channels; k += CHUNK)
                blend_pixel(y + k, job, image + k, line, i, mr_min(CHUNK, form->channels - k));
        }
    }
}

static mr_status run_resampling(const mr_integer_layer *layer, const mr_integer_io *io,
                                mr_error *err)
{
    (void)err;
    const mr_integer_form *form = layer->form;
    const mr_blend *blends = form->blends;
    const int64_t taps = mr_ceil_div(blends[0].starts[blends[0].out], blends[0].out) *
                         blends[1].starts[blends[1].out];
    mr_pool_for(io->pool, form->batch * form->axes[0].out, 8 * taps * (form->channels + 8),
                resample_lines, &(resample_job){form, io});
    return MR_OK;
}

mr_status mr_integer_resampling_new(const mr_integer_layer **out, const mr_integer_form *form,
                                    mr_arena *arena, mr_error *err)
{
    const mr_integer_layer layer = {
        .kernel = "integer resize", .run = run_resampling, .form = form};
    *out = mr_arena_copy(arena, &layer, sizeof layer);
    return *out ? MR_OK : mr_no_memory(err);
}
