/* 3 x 3 convolution by Winograd's F(4,3), which needs a quarter of the multiplications. Tiles of
 * the image and the weights are each transformed to 36 points, each point is a matrix product over
 * the channels, and the products are transformed back.
 *
 * Transformed weights are four times the size of the given ones, so they are not kept but made
 * afresh in each run. That saves memory and packing, and also time: making them in the cache is
 * faster than reading them from main memory. */
#include "engine/layers/internal.h"

enum {
    POINTS = MR_WINOGRAD_POINTS,
    /* Transformed weights of up to 640 KB fit the second-level cache beside a block of tiles. Each
     * thread transforms them once, and uses them for many short blocks. */
    RESIDENT_FLOATS = 160 * 1024,
    SHORT_TILES = 36,
    /* Larger ones are made for each block, a slice at a time, and a block is as long as the cache
     * allows, to share that cost. */
    LONG_TILES = 64,
    /* A slice is then at most 300 KB. One of a narrow panel is twice as deep, and still smaller. */
    SLICE_DEPTH = 32,
    NARROW_PANEL = 24,
    /* Fewer would not fill one tile of the product. */
    MIN_TILES = 8
};

/* What one thread works in. Each buffer is 36 points. Threads share none of them: making the same
 * points twice is cheaper than passing them between caches. */
typedef struct workspace {
    float *inputs; /* a buffer for each slice */
    float *sums;
    float *weights; /* a slice, or if they are resident, all of them panel by panel */
    int64_t block;  /* whose transformed tiles `inputs` holds; -1 before the first */
} workspace;

typedef struct winograd_job {
    const mr_conv *conv;
    const mr_layer_io *io;
    const mr_epilogue *epilogue;
    int64_t across; /* tiles */
    int64_t down;
    int64_t tiles;
    int64_t blocks;
    bool resident;
    int64_t slice_depth;  /* its channels, padded to whole vectors */
    int64_t input_stride; /* from point to point */
    int64_t sum_stride;
    int64_t weight_stride;
    workspace *spaces;
} winograd_job;

/* With few channels the transforms cost more than they save, and in a small image so do the parts
 * of tiles that overhang it. */
bool mr_winograd_suits(const mr_conv *conv)
{
    const mr_window *window = &conv->window;
    if (window->rank != 2 || conv->groups != 1 || conv->channels < 16 || conv->filters < 16)
        return false;
    for (const mr_window_axis *axis = window->axes; axis < window->axes + 2; axis++)
        if (axis->kernel != 3 || axis->stride != 1 || axis->dilation != 1 || axis->out < 4)
            return false;
    return window->out_count >= 100;
}

static int64_t count_tiles(const mr_conv *conv, int axis)
{
    return mr_ceil_div(conv->window.axes[axis].out, MR_WINOGRAD_OUT);
}

static int clamp(int64_t value, int limit)
{
    return (int)mr_max(0, mr_min(value, limit));
}

static mr_tile tile_at(const winograd_job *job, int64_t index, bool input)
{
    const mr_window_axis *rows = &job->conv->window.axes[0];
    const mr_window_axis *columns = rows + 1;
    const int64_t line = index / job->across;
    const int64_t image = line / job->down;
    const int64_t top = line % job->down * MR_WINOGRAD_OUT - (input ? rows->pad_begin : 0);
    const int64_t left = index % job->across * MR_WINOGRAD_OUT - (input ? columns->pad_begin : 0);
    const int64_t height = input ? rows->in : rows->out;
    const int64_t width = input ? columns->in : columns->out;
    const int side = input ? MR_WINOGRAD_IN : MR_WINOGRAD_OUT;
    return (mr_tile){(image * height + top) * width + left,
                     width,
                     clamp(-top, side),
                     clamp(height - top, side),
                     clamp(-left, side),
                     clamp(width - left, side)};
}

/* An odd number of cache lines, so that the 36 points do not compete for one set of the cache. */
static int64_t point_stride(int64_t floats)
{
    return (mr_ceil_div(floats, MR_LINE_FLOATS) | 1) * MR_LINE_FLOATS;
}

static void transform_all_weights(const winograd_job *job, const workspace *space)
{
    const mr_packed *packed = &job->conv->weights;
    for (int64_t panel = 0; panel < packed->panels; panel++) {
        const mr_columns columns = mr_packed_columns(packed, panel);
        packed->kernels->winograd_weights(space->weights + panel * POINTS * job->weight_stride,
                                          job->weight_stride, mr_packed_panel(packed, 0, columns),
                                          job->conv->channels, columns.width);
    }
}

/* The inputs lie slice after slice, so that the products read them in one stream. */
static void transform_tile(float *points, const winograd_job *job, int64_t index)
{
    const mr_conv *conv = job->conv;
    const mr_tile tile = tile_at(job, index, true);
    for (int64_t k = 0; k < conv->channels; k += job->slice_depth) {
        conv->weights.kernels->winograd_input(points, job->input_stride, job->io->x + k,
                                              job->io->x_stride, &tile,
                                              mr_min(job->slice_depth, conv->channels - k));
        points += POINTS * job->input_stride;
    }
}

/* The 36 products of a block of tiles and a panel. */
static void multiply_points(const winograd_job *job, const workspace *space, int64_t tiles,
                            int64_t panel, mr_prefetch prefetch)
{
    static const int64_t one_run = 0;
    const mr_packed *packed = &job->conv->weights;
    const int64_t channels = job->conv->channels;
    const mr_columns columns = mr_packed_columns(packed, panel);
    float *weights = space->weights + (job->resident ? panel * POINTS * job->weight_stride : 0);
    const float *given = mr_packed_panel(packed, 0, columns);
    mr_panel product = {.rows = tiles,
                        .columns = columns.width,
                        .a = space->inputs,
                        .a_stride = job->slice_depth,
                        .runs = &one_run,
                        .run_count = 1,
                        .start_stride = columns.width,
                        .c.stride = columns.width};
    for (int64_t k = 0; k < channels; k += product.run_length) {
        product.run_length = mr_min(job->slice_depth, channels - k);
        const int64_t given_count = 9 * product.run_length * columns.width;
        if (!job->resident) {
            packed->kernels->winograd_weights(weights, job->weight_stride, given,
                                              product.run_length, columns.width);
            prefetch.count = 0;
            mr_prefetch_add(&prefetch, given, given_count, 2 * given_count);
        }
        given += given_count;
        product.prefetch = prefetch;
        for (int i = 0; i < prefetch.count; i++)
            product.prefetch.spans[i].bytes /= POINTS;
        for (int64_t point = 0; point < POINTS; point++, product.a += job->input_stride) {
            product.b = weights + point * job->weight_stride;
            product.c.data = space->sums + point * job->sum_stride;
            product.start = k > 0 ? product.c.data : NULL;
            packed->kernels->multiply(&product);
            for (int i = 0; i < prefetch.count; i++)
                product.prefetch.spans[i].address += (uintptr_t)product.prefetch.spans[i].bytes;
        }
    }
}

/* As tiles [first, end) are multiplied, the same share of the image is prefetched, far enough on to
 * have arrived when the next block of `tiles` needs it. */
static mr_prefetch next_pixels(const winograd_job *job, int64_t first, int64_t end, int64_t tiles)
{
    const mr_conv *conv = job->conv;
    const mr_layer_io *io = job->io;
    const int64_t pixels = conv->batch * conv->window.out_count;
    const int64_t lead = tiles + job->across;
    const int64_t from = mr_min((first + lead) * pixels / job->tiles, pixels);
    const int64_t to = mr_min((end + lead) * pixels / job->tiles, pixels);
    const int64_t line = conv->window.axes[1].in;
    mr_prefetch prefetch = {0};
    mr_prefetch_add_rows(&prefetch, io->x, io->x_stride, conv->channels, from + line, to + line);
    mr_prefetch_add_rows(&prefetch, io->y, io->y_stride, conv->filters, from, to);
    if (job->epilogue)
        mr_prefetch_add_rows(&prefetch, job->epilogue->residual, job->epilogue->residual_stride,
                             conv->filters, from, to);
    return prefetch;
}

/* An item is a block of tiles and a panel. */
static void run_items(void *context, int64_t begin, int64_t end, int worker)
{
    const winograd_job *job = context;
    const mr_conv *conv = job->conv;
    const mr_kernels *kernels = conv->weights.kernels;
    const int64_t panels = conv->weights.panels;
    const mr_destination y = {job->io->y, job->io->y_stride, job->epilogue, 0, 0};
    workspace *space = &job->spaces[worker];
    if (job->resident && space->block < 0)
        transform_all_weights(job, space);
    for (int64_t item = begin; item < end; item++) {
        const int64_t block = item / panels;
        const int64_t panel = item % panels;
        const int64_t first = block * job->tiles / job->blocks;
        const int64_t tiles = (block + 1) * job->tiles / job->blocks - first;
        for (int64_t i = 0; i < tiles && space->block != block; i++)
            transform_tile(space->inputs + i * job->slice_depth, job, first + i);
        space->block = block;
        multiply_points(job, space, tiles, panel,
                        next_pixels(job, first + tiles * panel / panels,
                                    first + tiles * (panel + 1) / panels, tiles));
        const mr_columns columns = mr_packed_columns(&conv->weights, panel);
        const mr_destination destination = mr_destination_at(&y, 0, columns.first);
        for (int64_t i = 0; i < tiles; i++) {
            const mr_tile tile = tile_at(job, first + i, false);
            kernels->winograd_output(&destination, &tile, space->sums + i * columns.width,
                                     job->sum_stride, conv->bias + columns.first, columns.count);
        }
    }
}

static mr_status make_spaces(winograd_job *job, mr_error *err)
{
    const mr_packed *packed = &job->conv->weights;
    const int threads = mr_pool_threads(job->io->pool);
    const int64_t width = mr_packed_widest(packed);
    const int64_t tiles = mr_ceil_div(job->tiles, job->blocks);
    job->sum_stride = point_stride(tiles * width);
    const int64_t depth = mr_round_up(job->conv->channels, packed->kernels->lanes);
    job->slice_depth = job->resident
                           ? depth
                           : mr_min(depth, width <= NARROW_PANEL ? 2 * SLICE_DEPTH : SLICE_DEPTH);
    job->input_stride = point_stride(tiles * job->slice_depth);
    const int64_t inputs = mr_ceil_div(depth, job->slice_depth) * job->input_stride;
    job->weight_stride = point_stride(job->slice_depth * width);
    const int64_t each = POINTS * (inputs + job->sum_stride +
                                   job->weight_stride * (job->resident ? packed->panels : 1));
    float *memory = mr_floats(job->io->scratch, threads, each);
    job->spaces = mr_arena_alloc(job->io->scratch, (size_t)threads, sizeof *job->spaces);
    if (!memory || !job->spaces)
        return mr_no_memory(err);
    for (int i = 0; i < threads; i++, memory += each) {
        float *sums = memory + POINTS * inputs;
        job->spaces[i] = (workspace){memory, sums, sums + POINTS * job->sum_stride, -1};
    }
    return MR_OK;
}

static mr_status run_winograd(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    const mr_conv *conv = (const mr_conv *)layer;
    const int64_t panels = conv->weights.panels;
    const int64_t points = POINTS * conv->channels * conv->filters;
    mr_epilogue epilogue;
    winograd_job job = {conv, io, mr_epilogue_plan(&epilogue, io->post_ops, true),
                        .across = count_tiles(conv, 1), .down = count_tiles(conv, 0)};
    job.tiles = conv->batch * job.down * job.across;
    job.resident = job.tiles > LONG_TILES && points <= RESIDENT_FLOATS;
    job.blocks = mr_even_blocks(mr_ceil_div(job.tiles, job.resident ? SHORT_TILES : LONG_TILES),
                                panels, job.tiles / MIN_TILES, io->pool);
    MR_TRY(make_spaces(&job, err));
    mr_pool_for(io->pool, job.blocks * panels, 2 * points / panels * (job.tiles / job.blocks),
                run_items, &job);
    return MR_OK;
}

mr_status mr_winograd_init(mr_conv *conv, const mr_call *call, mr_arena *arena, mr_error *err)
{
    conv->layer.kernel = "winograd";
    conv->layer.run = run_winograd;
    return mr_conv_pack(conv, call, false, arena, err);
}
