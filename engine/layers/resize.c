/* Resizing the spatial axes of an image, line by line. A line blends several input lines, whose
 * weights are the products of those along all axes but the last. */
#include "engine/layers/internal.h"
#include "engine/layers/sampling.h"

typedef struct resize_layer {
    mr_layer layer;
    mr_sampling sampling;
    mr_shape x;
    int64_t lines;
    int64_t capacity; /* for the sources of one line */
} resize_layer;

typedef struct resize_job {
    const resize_layer *self;
    const mr_layer_io *io;
    mr_destination y;
    const float **sources;
    float *weights;
} resize_job;

/* Replaces each source by those that one more axis blends, backwards so as to work in place. */
static void spread(mr_line *line, float *weights, const mr_blend *axis, int64_t position,
                   int64_t stride)
{
    const int64_t first = axis->starts[position];
    const int64_t count = axis->starts[position + 1] - first;
    for (int64_t to = line->source_count * count - 1; to >= 0; to--) {
        const int64_t tap = first + to % count;
        line->sources[to] = line->sources[to / count] + axis->sources[tap] * stride;
        weights[to] = weights[to / count] * (float)axis->weights[tap];
    }
    line->source_count *= count;
}

static void resize_lines(void *context, int64_t begin, int64_t end, int worker)
{
    const resize_job *job = context;
    const resize_layer *self = job->self;
    const int last = self->x.rank - 1;
    const mr_blend *axes = self->sampling.axes;
    float *weights = job->weights + worker * self->capacity;
    mr_line line = {.channels = self->x.dims[1],
                    .sources = job->sources + worker * self->capacity,
                    .x_stride = job->io->x_stride};
    for (int64_t index = begin; index < end; index++) {
        int64_t lines = self->lines / self->x.dims[0];
        int64_t stride = mr_shape_product(&self->x, 2, last + 1) * line.x_stride;
        line.y = mr_destination_at(&job->y, index * axes[last].out, 0);
        line.source_count = 1;
        line.sources[0] = job->io->x + index / lines * stride;
        weights[0] = 1;
        for (int i = 2; i < last; i++) {
            lines /= axes[i].out;
            stride /= self->x.dims[i];
            spread(&line, weights, &axes[i], index / lines % axes[i].out, stride);
        }
        mr_kernels_get()->blend(&line, &axes[last], weights, self->sampling.outside);
    }
}

static mr_status run_resize(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    const resize_layer *self = (const resize_layer *)layer;
    const size_t count = (size_t)(self->capacity * mr_pool_threads(io->pool));
    mr_epilogue epilogue;
    resize_job job = {self, io, mr_layer_output(io, &epilogue, false),
                      mr_arena_buffer(io->scratch, count, sizeof(float *)),
                      mr_arena_buffer(io->scratch, count, sizeof(float))};
    if (!job.sources || !job.weights)
        return mr_no_memory(err);
    const int64_t width = self->sampling.axes[self->x.rank - 1].out;
    mr_pool_for(io->pool, self->lines, 32 * width * self->x.dims[1], resize_lines, &job);
    return MR_OK;
}

/* `channel_axis` is 1 or the last. */
static mr_status make_layer(const mr_layer **out, const mr_call *call, int channel_axis,
                            mr_arena *arena, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    if (x->rank < 3)
        return MR_OK;
    resize_layer *self = mr_arena_alloc(arena, 1, sizeof *self);
    if (!self)
        return mr_no_memory(err);
    *self = (resize_layer){{"resize", 0, run_resize}, .x = *x, .lines = x->dims[0], .capacity = 1};
    MR_TRY(mr_sampling_new(&self->sampling, call, arena, err));
    if (!self->sampling.unchanged[0] || !self->sampling.unchanged[channel_axis])
        return MR_OK;
    for (int i = channel_axis; i > 1; i--) {
        self->sampling.axes[i] = self->sampling.axes[i - 1];
        self->x.dims[i] = x->dims[i - 1];
    }
    self->x.dims[1] = x->dims[channel_axis];
    for (int i = 2; i < x->rank - 1; i++) {
        const mr_blend *axis = &self->sampling.axes[i];
        int64_t most = 1;
        for (int64_t at = 0; at < axis->out; at++)
            most = mr_max(most, axis->starts[at + 1] - axis->starts[at]);
        self->capacity *= most;
        self->lines *= axis->out;
    }
    self->capacity += MR_LINE_FLOATS; /* keeps the threads' lists apart */
    *out = &self->layer;
    return MR_OK;
}

mr_status mr_resize_layer(const mr_layer **out, const mr_call *call, mr_arena *arena, mr_error *err)
{
    return make_layer(out, call, 1, arena, err);
}

mr_status mr_resize_channels_last(bool *done, mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_layer *layer = NULL;
    if (x->dtype == MR_F32)
        MR_TRY(make_layer(&layer, call, x->shape.rank - 1, call->scratch, err));
    *done = layer != NULL;
    if (!layer)
        return MR_OK;
    const int64_t channels = x->shape.dims[x->shape.rank - 1];
    const mr_layer_io io = {call->out[0]->data, channels,          x->data, channels, NULL,
                            call->scratch,      mr_call_pool(call)};
    return layer->run(layer, &io, err);
}
