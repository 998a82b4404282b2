/* Cutting a matrix product into items for threads and into blocks for the caches.
 *
 * An item is a block of rows times one panel, and items run panel by panel, so the rows stay in
 * the cache while the packed matrix streams past. Between blocks of k the sums rest in c. */
#include "engine/kernels/packed.h"

#include "engine/kernels/transpose.h"

enum {
    /* A block of a full panel is at most 128 KB. It is read once for each tile of rows, from the
     * second-level cache, while the next block arrives beside it. */
    BLOCK_FLOATS = 32 * 1024,
    /* A packed matrix of up to 512 KB stays in that cache from one block of rows to the next, */
    RESIDENT_FLOATS = 128 * 1024,
    /* so blocks can be short, and whole rows of c are written close together in time. */
    SHORT_ROWS = 48,
    /* Starting an item costs the same however small it is, so a block is made longer if its panel
     * is narrower than this and its k shorter than that. */
    FULL_WIDTH = 64,
    FULL_DEPTH = 128,
    /* A larger one comes from memory for each block, and needs many rows to pay for that. */
    TALL_ROWS = 256,
    /* Up to this k a tile ends too soon for one prefetch for each k to cover the next tile. */
    SHALLOW = 24,
    /* With fewer than two tiles of rows, a block waits for its panel. */
    MIN_ROWS = 12
};

typedef struct gemm_job {
    const mr_product *product;
    mr_matrices a;
    mr_packed b; /* without data if each block is packed as it is needed */
    const mr_gather *gather;
    const mr_epilogue *epilogue;
    bool resident;
    int64_t depth;  /* the most k in a block */
    int64_t blocks; /* of rows */
    float *buffers; /* for a block that is packed as needed, one for each thread */
    int64_t buffer_floats;
} gemm_job;

int64_t mr_batch_offset(const mr_product *product, const int64_t *strides, int64_t index)
{
    int64_t offset = 0;
    for (int axis = product->batch_rank - 1; axis >= 0; axis--) {
        offset += index % product->batch[axis] * strides[axis];
        index /= product->batch[axis];
    }
    return offset;
}

/* Sets the runs of the block of k that starts at `k`: several whole ones, or a part of one. */
static void choose_runs(mr_panel *panel, const gemm_job *job, const float *a, int64_t k)
{
    static const int64_t one_run = 0;
    const int64_t count = job->gather ? job->gather->run_count : 1;
    const int64_t length = mr_max(job->product->k / count, 1);
    const int64_t left = mr_min(length - k % length, job->product->k);
    panel->a = a + k % length;
    panel->runs = job->gather ? job->gather->runs + k / length : &one_run;
    panel->run_count = mr_min(mr_max(job->depth / length, 1), count - k / length);
    panel->run_length =
        left <= job->depth ? left : mr_ceil_div(left, mr_ceil_div(left, job->depth));
}

/* Runs through k for a panel whose rows, start and destination are set. */
static void multiply_blocks(mr_panel *panel, const gemm_job *job, int64_t matrix,
                            mr_columns columns, int worker)
{
    const mr_product *product = job->product;
    const mr_packed *b = &job->b;
    const float *a = panel->a;
    int64_t k = 0;
    do {
        choose_runs(panel, job, a, k);
        const int64_t depth = panel->run_count * panel->run_length;
        if (b->data) {
            panel->b = mr_packed_panel(b, b->count > 1 ? matrix : 0, columns) + k * columns.width;
            /* A single row is bound by memory already, so prefetching would gain nothing. */
            if ((!job->resident || panel->c.row == 0) && panel->rows > 1)
                mr_prefetch_add(&panel->prefetch, panel->b, depth * columns.width,
                                2 * depth * columns.width);
        } else {
            const float *from = product->b.data + k * product->b.row_stride +
                                columns.first * product->b.column_stride +
                                mr_batch_offset(product, product->b.batch_strides, matrix);
            float *buffer = job->buffers + worker * job->buffer_floats;
            mr_pack_rows(buffer, b->kernels, from, &product->b, depth, columns);
            panel->b = buffer;
        }
        k += depth;
        panel->c.epilogue = k == product->k ? job->epilogue : NULL;
        b->kernels->multiply(panel);
        panel->prefetch.count = 0;
        panel->fetch_c = false;
        panel->start = panel->c.data;
        panel->start_stride = panel->c.stride;
    } while (k < product->k);
}

/* Each panel prefetches its share of the next block's rows: those it reads and those it writes. */
static void fetch_next_block(mr_panel *panel, const gemm_job *job, int64_t row, mr_columns columns)
{
    const mr_product *product = job->product;
    const int64_t rows = mr_min(panel->rows, product->m - row - panel->rows);
    const int64_t first = panel->rows + rows * columns.first / product->n;
    const int64_t end = panel->rows + rows * (columns.first + columns.count) / product->n;
    if (!panel->a_rows)
        mr_prefetch_add_rows(&panel->prefetch, panel->a, panel->a_stride, product->k, first, end);
    if (job->epilogue)
        mr_prefetch_add_rows(&panel->prefetch, job->epilogue->residual,
                             job->epilogue->residual_stride, product->n, panel->c.row + first,
                             panel->c.row + end);
    if (!panel->fetch_c)
        mr_prefetch_add_rows(&panel->prefetch, panel->c.data - columns.first, panel->c.stride,
                             product->n, first, end);
}

static void run_items(void *context, int64_t begin, int64_t end, int worker)
{
    const gemm_job *job = context;
    const mr_product *product = job->product;
    const mr_gather *gather = job->gather;
    for (int64_t item = begin; item < end; item++) {
        const mr_columns columns = mr_packed_columns(&job->b, item % job->b.panels);
        /* Groups share the cache lines of their rows, so a block does all its groups in turn. */
        const int64_t rest = item / job->b.panels;
        const int64_t block = gather ? rest / job->b.count : rest % job->blocks;
        const int64_t matrix = gather ? rest % job->b.count : rest / job->blocks;
        const int64_t row = block * product->m / job->blocks;
        const mr_destination c = {product->c +
                                      mr_batch_offset(product, product->c_batch_strides, matrix),
                                  product->c_row_stride, NULL, gather ? 0 : matrix * product->m,
                                  gather ? matrix * product->n : 0};
        mr_panel panel = {.rows = (block + 1) * product->m / job->blocks - row,
                          .columns = columns.count,
                          .a = job->a.data + mr_batch_offset(product, job->a.batch_strides, matrix),
                          .a_stride = job->a.row_stride,
                          .c = mr_destination_at(&c, row, columns.first),
                          .fetch_c = product->k <= SHALLOW};
        if (gather && gather->rows)
            panel.a_rows = gather->rows + row;
        else
            panel.a += row * panel.a_stride;
        if (product->bias)
            panel.start = product->bias + panel.c.column;
        if (job->resident)
            fetch_next_block(&panel, job, row, columns);
        multiply_blocks(&panel, job, matrix, columns, worker);
    }
}

static bool is_single_row(const gemm_job *job, int64_t count)
{
    return count == 1 && job->product->m == 1 && job->b.data &&
           (!job->gather || (!job->gather->rows && job->gather->run_count == 1));
}

/* One row has too few sums in a panel to hide their latency, so an item is several panels. */
static void run_row_items(void *context, int64_t begin, int64_t end, int worker)
{
    const gemm_job *job = context;
    const mr_product *product = job->product;
    const mr_kernels *kernels = job->b.kernels;
    const int64_t group = MR_ROW_VECTORS / kernels->panel_vectors;
    const mr_destination c = {product->c, product->c_row_stride, job->epilogue, 0, 0};
    for (int64_t i = begin; i < end; i++) {
        const int64_t first = (product->backwards ? begin + end - 1 - i : i) * group;
        const int64_t last = mr_min(first + group, job->b.panels) - 1;
        const mr_columns left = mr_packed_columns(&job->b, first);
        const mr_columns right = mr_packed_columns(&job->b, last);
        const int64_t columns = right.first + right.count - left.first;
        /* A group with a narrower or a wider panel never has this many columns. */
        if (columns != MR_ROW_VECTORS * kernels->lanes) {
            run_items(context, first, last + 1, worker);
            continue;
        }
        const mr_panel panels = {.rows = 1,
                                 .columns = columns,
                                 .a = job->a.data,
                                 .run_length = product->k,
                                 .b = mr_packed_panel(&job->b, 0, left),
                                 .start = product->bias ? product->bias + left.first : NULL,
                                 .c = mr_destination_at(&c, 0, left.first)};
        kernels->multiply_row(&panels);
    }
}

/* Copies `a` so that the elements of each row are adjacent. */
static mr_status gather_rows(gemm_job *job, int64_t count, mr_arena *scratch, mr_pool *pool,
                             mr_error *err)
{
    const mr_product *product = job->product;
    const mr_matrices *a = &product->a;
    float *copy = mr_floats(scratch, count * product->m, product->k);
    if (!copy)
        return mr_no_memory(err);
    job->a = (mr_matrices){.data = copy, .row_stride = product->k, .column_stride = 1};
    int64_t stride = product->m * product->k;
    for (int axis = product->batch_rank - 1; axis >= 0; axis--) {
        job->a.batch_strides[axis] = stride;
        stride *= product->batch[axis];
    }
    for (int64_t matrix = 0; matrix < count; matrix++, copy += product->m * product->k) {
        const float *from = a->data + mr_batch_offset(product, a->batch_strides, matrix);
        if (a->row_stride == 1)
            mr_transpose(copy, product->k, from, a->column_stride, 1, product->k, product->m, pool);
        else
            for (int64_t i = 0; i < product->m; i++)
                for (int64_t k = 0; k < product->k; k++)
                    copy[i * product->k + k] = from[i * a->row_stride + k * a->column_stride];
    }
    return MR_OK;
}

int64_t mr_even_blocks(int64_t blocks, int64_t each, int64_t most, const mr_pool *pool)
{
    const int64_t threads = mr_pool_threads(pool);
    /* With six items a thread, one more or less no longer matters much. */
    while (blocks < most && blocks * each < 6 * threads && blocks * each % threads != 0)
        blocks++;
    return blocks;
}

mr_status mr_gemm_gathered(const mr_product *product, const mr_gather *gather, mr_arena *scratch,
                           mr_pool *pool, mr_error *err)
{
    int64_t count = 1;
    for (int axis = 0; axis < product->batch_rank; axis++)
        count *= product->batch[axis];
    if (count == 0 || product->m == 0 || product->n == 0)
        return MR_OK;
    mr_epilogue epilogue;
    gemm_job job = {.product = product,
                    .a = product->a,
                    .b = product->packed ? *product->packed
                                         : mr_packed_layout(1, product->k, product->n),
                    .gather = gather,
                    .epilogue = mr_epilogue_plan(&epilogue, product->post_ops, true)};
    if (product->a.column_stride != 1 && product->k > 1)
        MR_TRY(gather_rows(&job, count, scratch, pool, err));
    const int64_t width = job.b.kernels->panel_vectors * job.b.kernels->lanes;
    job.depth = BLOCK_FLOATS / width;
    if (!product->packed) {
        job.buffer_floats = mr_min(product->k, job.depth) * mr_packed_widest(&job.b);
        job.buffers = mr_floats(scratch, mr_pool_threads(pool), job.buffer_floats);
        if (!job.buffers)
            return mr_no_memory(err);
    }
    job.resident = product->packed && job.b.count * product->k * product->n <= RESIDENT_FLOATS;
    if (is_single_row(&job, count)) {
        const int64_t group = MR_ROW_VECTORS / job.b.kernels->panel_vectors;
        job.blocks = 1;
        mr_pool_for(pool, mr_ceil_div(job.b.panels, group), 16 * (product->k + 8) * width * group,
                    run_row_items, &job);
        return MR_OK;
    }
    const int64_t short_rows =
        SHORT_ROWS * mr_max(mr_min(FULL_WIDTH / width, FULL_DEPTH / (product->k + 1)), 1);
    job.blocks = mr_even_blocks(job.resident ? mr_max(product->m / short_rows, 1)
                                             : mr_ceil_div(product->m, TALL_ROWS),
                                count * job.b.panels, product->m / MIN_ROWS, pool);
    /* However few the rows, reading a panel takes as long as eight of them. */
    const int64_t cost = 2 * mr_max(product->m / job.blocks, 8) * (product->k + 8) * width;
    mr_pool_for(pool, count * job.blocks * job.b.panels, cost, run_items, &job);
    return MR_OK;
}

mr_status mr_gemm(const mr_product *product, mr_arena *scratch, mr_pool *pool, mr_error *err)
{
    return mr_gemm_gathered(product, NULL, scratch, pool, err);
}
