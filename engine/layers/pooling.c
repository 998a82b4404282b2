/* Pooling as layers. */
#include "engine/layers/internal.h"

typedef struct pool_layer {
    mr_layer layer;
    mr_window window;
    mr_pooling pooling;
    int64_t batch;
    int64_t channels;
} pool_layer;

static void pool_line(const mr_layer *layer, const mr_line *line, int64_t padded_taps)
{
    const mr_pooling pooling = ((const pool_layer *)layer)->pooling;
    mr_kernels_get()->pool(line, pooling,
                           pooling == MR_POOL_PADDED_MEAN ? padded_taps : line->source_count);
}

static mr_status run_pool(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    const pool_layer *self = (const pool_layer *)layer;
    return mr_for_lines(layer, &self->window, self->batch, self->channels, pool_line, io, err);
}

/* A layer whose window is a whole image, taken as one line. */
static pool_layer *new_layer(const mr_call *call, mr_layer layer, mr_arena *arena)
{
    const mr_shape *x = &call->in[0]->shape;
    const int64_t pixels = mr_shape_product(x, 2, x->rank);
    const mr_window whole = {1, {{pixels, 1, pixels, 1, 1, 0, 0}}, pixels, 1, pixels};
    const pool_layer self = {layer, whole, MR_POOL_MAX, x->dims[0], x->dims[1]};
    return mr_arena_copy(arena, &self, sizeof self);
}

static mr_status new_windowed(const mr_layer **out, const mr_call *call, mr_pooling pooling,
                              mr_arena *arena, mr_error *err)
{
    pool_layer *self = new_layer(call, (mr_layer){"pool", 0, run_pool}, arena);
    if (!self)
        return mr_no_memory(err);
    self->pooling = pooling;
    *out = &self->layer;
    return mr_window_read(&self->window, call->node, &call->in[0]->shape, NULL, err);
}

mr_status mr_max_pool_layer(const mr_layer **out, const mr_call *call, mr_arena *arena,
                            mr_error *err)
{
    return new_windowed(out, call, MR_POOL_MAX, arena, err);
}

mr_status mr_average_pool_layer(const mr_layer **out, const mr_call *call, mr_arena *arena,
                                mr_error *err)
{
    const bool padded = mr_node_int(call->node, "count_include_pad", 0) != 0;
    return new_windowed(out, call, padded ? MR_POOL_PADDED_MEAN : MR_POOL_MEAN, arena, err);
}

mr_status mr_global_max_layer(const mr_layer **out, const mr_call *call, mr_arena *arena,
                              mr_error *err)
{
    *out = (const mr_layer *)new_layer(call, (mr_layer){"pool", 0, run_pool}, arena);
    return *out ? MR_OK : mr_no_memory(err);
}

/* Threads share the channels in strips. Narrower ones would have each fetch the other's lines. */
enum {
    STRIP = 4 * MR_LINE_FLOATS
};

typedef struct mean_job {
    const pool_layer *self;
    const mr_layer_io *io;
} mean_job;

static void mean_strips(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const mean_job *job = context;
    const mr_layer_io *io = job->io;
    const int64_t pixels = job->self->window.in_count;
    const int64_t strips = mr_ceil_div(job->self->channels, STRIP);
    for (int64_t image = begin / strips; image * strips < end; image++) {
        const int64_t first = mr_max(begin - image * strips, 0) * STRIP;
        const int64_t last = mr_min((end - image * strips) * STRIP, job->self->channels);
        mr_kernels_get()->column_means(io->y + image * io->y_stride + first,
                                       io->x + image * pixels * io->x_stride + first, io->x_stride,
                                       pixels, last - first);
    }
}

static mr_status run_mean(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    (void)err;
    const pool_layer *self = (const pool_layer *)layer;
    mean_job job = {self, io};
    mr_pool_for(io->pool, self->batch * mr_ceil_div(self->channels, STRIP),
                8 * STRIP * self->window.in_count, mean_strips, &job);
    mr_post_ops_run(io->y, io->y_stride, io->y, io->y_stride, self->batch, self->channels,
                    io->post_ops, io->pool);
    return MR_OK;
}

/* Pixels are summed in order as doubles, divided by their number, and rounded once. */
mr_status mr_global_mean_layer(const mr_layer **out, const mr_call *call, mr_arena *arena,
                               mr_error *err)
{
    *out = (const mr_layer *)new_layer(call, (mr_layer){"mean", 0, run_mean}, arena);
    return *out ? MR_OK : mr_no_memory(err);
}

/* Only a mean over exactly the spatial axes has a layer. */
mr_status mr_reduce_mean_layer(const mr_layer **out, const mr_call *call, mr_arena *arena,
                               mr_error *err)
{
    const int rank = call->in[0]->shape.rank;
    mr_ints axes;
    MR_TRY(mr_call_ints(&axes, call, "axes", 1, err));
    unsigned reduced = 0;
    for (int64_t i = 0; axes.known && i < axes.count; i++)
        reduced |= 1U << (axes.values[i] < 0 ? axes.values[i] + rank : axes.values[i]);
    return reduced == (1U << rank) - 4 ? mr_global_mean_layer(out, call, arena, err) : MR_OK;
}
