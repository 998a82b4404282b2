/* Going through a window's output line by line, for depthwise convolution and pooling. All axes but
 * the last are dealt with here, so that their kernels serve any number of them. */
#include "engine/layers/internal.h"

#include "base/budget.h"

typedef struct lines_job {
    const mr_layer *layer;
    const mr_window *window;
    mr_line_function *function;
    const float *x;
    mr_line line;     /* the first, with the lists of the first thread */
    int64_t capacity; /* in each thread's lists */
} lines_job;

/* Replaces each source by those that the taps of one more axis reach from it. It works backwards,
 * so that the list can grow in place. */
static void widen(mr_line *line, const mr_window_axis *axis, int64_t position, int64_t stride)
{
    int64_t first = 0;
    int64_t end = 0;
    mr_window_taps(&first, &end, axis, position);
    const int64_t origin = position * axis->stride - axis->pad_begin;
    for (int64_t source = line->source_count - 1; source >= 0; source--)
        for (int64_t tap = end - 1; tap >= first; tap--) {
            const int64_t to = source * (end - first) + tap - first;
            line->sources[to] = line->sources[source] + (origin + tap * axis->dilation) * stride;
            line->taps[to] = line->taps[source] * axis->kernel + tap;
        }
    line->source_count *= end - first;
}

static void run_lines(void *context, int64_t begin, int64_t end, int worker)
{
    const lines_job *job = context;
    const mr_window *window = job->window;
    mr_line line = job->line;
    line.sources += worker * job->capacity;
    line.taps += worker * job->capacity;
    for (int64_t index = begin; index < end; index++) {
        int64_t lines = window->out_count / line.axis->out;
        int64_t stride = window->in_count * line.x_stride;
        int64_t padded_taps = 1;
        line.y = mr_destination_at(&job->line.y, index * line.axis->out, 0);
        line.source_count = 1;
        line.sources[0] = job->x + index / lines * stride;
        line.taps[0] = 0;
        for (const mr_window_axis *axis = window->axes; axis < line.axis; axis++) {
            lines /= axis->out;
            stride /= axis->in;
            const int64_t position = index / lines % axis->out;
            widen(&line, axis, position, stride);
            padded_taps *= mr_window_padded_taps(axis, position);
        }
        job->function(job->layer, &line, padded_taps);
    }
}

mr_status mr_for_lines(const mr_layer *layer, const mr_window *window, int64_t batch,
                       int64_t channels, mr_line_function *function, const mr_layer_io *io,
                       mr_error *err)
{
    mr_epilogue epilogue;
    const mr_window_axis *last = &window->axes[window->rank - 1];
    lines_job job = {
        layer,         window,
        function,      io->x,
        .capacity = 1, .line = {.axis = last, .channels = channels, .x_stride = io->x_stride}};
    /* Only convolution holds its sums in registers long enough to gain from register ops. */
    job.line.y = mr_layer_output(io, &epilogue, layer->flops > 0);
    for (const mr_window_axis *axis = window->axes; axis < last; axis++)
        job.capacity *= mr_min(axis->kernel, axis->in);
    const int64_t taps = job.capacity * mr_min(last->kernel, last->in);
    const int64_t cost = last->out * channels * (16 + 4 * mr_min(taps, MR_POLL_COST));
    /* A cache line of slack keeps the threads' lists apart. */
    job.capacity += MR_CACHE_LINE / 8;
    const size_t count = (size_t)(job.capacity * mr_pool_threads(io->pool));
    job.line.sources = mr_arena_buffer(io->scratch, count, sizeof *job.line.sources);
    job.line.taps = mr_arena_buffer(io->scratch, count, sizeof *job.line.taps);
    if (!job.line.sources || !job.line.taps)
        return mr_no_memory(err);
    mr_pool_for(io->pool, batch * (window->out_count / last->out), cost, run_lines, &job);
    return MR_OK;
}
