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
static pool_layer *new_layer(int64_t batch, int64_t pixels, int64_t channels, mr_arena *keep)
{
    pool_layer *self = mr_arena_alloc(keep, 1, sizeof *self);
    if (self)
        *self = (pool_layer){{"pool", 0, run_pool},
                             {1, {{pixels, 1, pixels, 1, 1, 0, 0}}, pixels, 1, pixels},
                             MR_POOL_MAX,
                             batch,
                             channels};
    return self;
}

mr_status mr_pool_layer(const mr_layer **out, const mr_call *call, mr_arena *keep, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    pool_layer *self = new_layer(x->dims[0], 0, x->dims[1], keep);
    if (!self)
        return mr_no_memory(err);
    if (mr_node_is(call->node, "AveragePool"))
        self->pooling =
            mr_node_int(call->node, "count_include_pad", 0) ? MR_POOL_PADDED_MEAN : MR_POOL_MEAN;
    *out = &self->layer;
    return mr_window_read(&self->window, call->node, x, NULL, err);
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
    mr_chain_run(io->y, io->y_stride, io->y, io->y_stride, self->batch, self->channels, io->chain,
                 io->pool);
    return MR_OK;
}

const mr_layer *mr_layer_mean(int64_t batch, int64_t pixels, int64_t channels, mr_arena *keep)
{
    pool_layer *self = new_layer(batch, pixels, channels, keep);
    if (!self)
        return NULL;
    self->layer = (mr_layer){"mean", 0, run_mean};
    return &self->layer;
}

mr_status mr_global_pool_layer(const mr_layer **out, const mr_call *call, mr_arena *keep,
                               mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    const int64_t pixels = mr_shape_product(x, 2, x->rank);
    if (mr_node_is(call->node, "GlobalAveragePool"))
        *out = mr_layer_mean(x->dims[0], pixels, x->dims[1], keep);
    else
        *out = (const mr_layer *)new_layer(x->dims[0], pixels, x->dims[1], keep);
    return *out ? MR_OK : mr_no_memory(err);
}
