/* Integer convolutions and matrix products. A task gathers the windows of a block of results as
 * rows, and multiplies them by one panel of packed weights after another. */
#include <string.h>

#include "base/budget.h"
#include "engine/layers/integer_internal.h"

enum {
    /* Weights up to this size stay in the second-level cache from one block to the next, and then a
     * block need only fill half of the first. Larger ones are read as seldom as may be. */
    CACHED_WEIGHT_BYTES = 192 << 10,
    SMALL_BLOCK_BYTES = 16 << 10,
    LARGE_BLOCK_BYTES = 224 << 10,
    MIN_BLOCK_ROWS = 2 * MR_SUM_ROWS,
    MAX_BLOCK_ROWS = 12 * MR_SUM_ROWS,
    TASKS_PER_THREAD = 4
};

typedef struct gemm_layer {
    mr_summing_layer summing;
    bool narrow;
    int64_t depth; /* the codes in a word */
    int64_t words; /* in a row */
    int64_t panels;
    int64_t column_bytes;
    char *packed; /* [group][panel], each as mr_integer_panel.b */
} gemm_layer;

static char *panel_of(const gemm_layer *gemm, int64_t group, int64_t panel)
{
    return gemm->packed +
           (group * gemm->panels + panel) * gemm->summing.layer.kernels->strip * gemm->column_bytes;
}

typedef struct pack_job {
    const gemm_layer *gemm;
    const uint8_t *weights;
} pack_job;

/* Writes one filter down its column of a panel, and returns the sum of its weights. `depth` and
 * `size`, the bytes of a packed weight, are constants. */
static inline __attribute__((always_inline)) uint32_t
pack_filter(char *to, int64_t width, const uint8_t *from, const mr_integer_form *form,
            int32_t offset, uint64_t depth, uint64_t size)
{
    const int64_t taps = form->axes[0].kernel * form->axes[1].kernel;
    const int64_t channels = form->channels;
    const int64_t channel_stride = form->channel_stride;
    const uint8_t flip = mr_code_flip(form->weight_dtype);
    uint32_t sum = 0;
    uint64_t k = 0;
    for (int64_t tap = 0; tap < taps; tap++, from += form->tap_stride) {
        for (int64_t i = 0; i < channels; i++, k++) {
            const int32_t value = (from[i * channel_stride] ^ flip) + offset;
            const int16_t weight = (int16_t)value;
            memcpy(to + (k / depth * depth * (uint64_t)width + k % depth) * size, &weight, size);
            sum += (uint32_t)value;
        }
    }
    return sum;
}

static void pack_panels(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pack_job *job = context;
    const gemm_layer *gemm = job->gemm;
    const mr_integer_form *form = gemm->summing.layer.form;
    const mr_integer_kernels *kernels = gemm->summing.layer.kernels;
    for (int64_t item = begin; item < end; item++) {
        const int64_t group = item / gemm->panels;
        const int64_t first = item % gemm->panels * kernels->strip;
        const int64_t columns = mr_min(kernels->strip, form->filters - first);
        const int64_t width = mr_round_up(columns, kernels->lanes);
        char *to = panel_of(gemm, group, item % gemm->panels);
        memset(to, 0, (size_t)(width * gemm->column_bytes));
        for (int64_t filter = first; filter < first + columns; filter++) {
            const int64_t flat = group * form->filters + filter;
            const int32_t offset = mr_weight_offset(form, form->stacked ? filter : flat);
            const uint8_t *from =
                job->weights + group * form->group_stride + filter * form->filter_stride;
            gemm->summing.weight_sums[flat] =
                !gemm->narrow      ? pack_filter(to, width, from, form, offset, 2, 2)
                : gemm->depth == 2 ? pack_filter(to, width, from, form, offset, 2, 1)
                                   : pack_filter(to, width, from, form, offset, 4, 1);
            to += gemm->column_bytes / gemm->words;
        }
    }
}

/* Each group's results are cut into blocks of rows, and each block's panels into spans. */
typedef struct gemm_job {
    const gemm_layer *gemm;
    mr_summing_run run;
    int64_t rows;
    int64_t block_rows;
    int64_t blocks;
    int64_t span_panels;
    int64_t spans;
    bool prefetches;
    uint32_t *memory; /* for each thread, sums and then gathered rows */
    int64_t thread_words;
} gemm_job;

static void multiply_span(const gemm_job *job, mr_integer_panel *panel, int64_t group, int64_t row,
                          int64_t span)
{
    const gemm_layer *gemm = job->gemm;
    const mr_integer_form *form = gemm->summing.layer.form;
    const mr_integer_kernels *kernels = gemm->summing.layer.kernels;
    const int64_t y_row = form->stacked ? group * job->rows + row : row;
    const int64_t y_column = form->stacked ? 0 : group * form->filters;
    const int64_t first = span * job->span_panels * kernels->strip;
    const int64_t end = mr_min(first + job->span_panels * kernels->strip, form->filters);
    for (int64_t column = first; column < end; column += kernels->strip) {
        if (job->prefetches && mr_should_stop(panel->rows * gemm->words * kernels->strip))
            return;
        panel->columns = mr_min(kernels->strip, end - column);
        panel->b = panel_of(gemm, group, 0) + column * gemm->column_bytes;
        panel->start = job->run.start + group * form->filters + column;
        panel->prefetch_bytes = job->prefetches ? kernels->strip * gemm->column_bytes : 0;
        kernels->multiply(panel);
        kernels->requantise(&job->run.y, y_row, y_column + column, panel->sums, panel->rows,
                            panel->columns);
    }
    mr_summing_run_finish(&job->run, y_row, y_column + first, panel->rows, end - first);
}

static void run_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    const gemm_job *job = context;
    const gemm_layer *gemm = job->gemm;
    const mr_integer_form *form = gemm->summing.layer.form;
    const mr_integer_kernels *kernels = gemm->summing.layer.kernels;
    uint32_t *sums = job->memory + worker * job->thread_words;
    uint32_t *rows = sums + mr_round_up(job->block_rows, MR_SUM_ROWS) * kernels->strip;
    mr_integer_panel panel = {
        .sums = sums, .a = rows, .words = gemm->words, .narrow = gemm->narrow};
    for (int64_t item = begin; item < end; item++) {
        const int64_t span = item % job->spans;
        const int64_t row = item / job->spans % job->blocks * job->block_rows;
        const int64_t group = item / job->spans / job->blocks;
        panel.rows = mr_min(job->block_rows, job->rows - row);
        if (item == begin || span == 0) {
            mr_code_images x = job->run.x;
            x.data += group * (form->stacked ? job->rows * x.pixel_stride : form->channels);
            kernels->gather(rows, gemm->words, gemm->narrow, &x, row, panel.rows);
        }
        multiply_span(job, &panel, group, row, span);
    }
}

/* Threads share out rows if there are enough, and else columns. */
static void cut_work(gemm_job *job, int threads)
{
    const gemm_layer *gemm = job->gemm;
    const mr_integer_form *form = gemm->summing.layer.form;
    const int64_t tile_rows = gemm->summing.layer.kernels->tile_rows;
    job->prefetches = form->filters * gemm->column_bytes > CACHED_WEIGHT_BYTES;
    const int64_t fitting =
        (job->prefetches ? LARGE_BLOCK_BYTES : SMALL_BLOCK_BYTES) / (gemm->words * 4);
    const int64_t most = mr_min(mr_max(fitting, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS);
    job->block_rows = mr_min(
        mr_round_up(mr_ceil_div(job->rows, mr_ceil_div(job->rows, most)), tile_rows), job->rows);
    job->blocks = mr_ceil_div(job->rows, job->block_rows);
    const int64_t tasks = threads > 1 ? (int64_t)threads * TASKS_PER_THREAD : 1;
    job->span_panels = mr_ceil_div(gemm->panels, mr_ceil_div(tasks, form->groups * job->blocks));
    job->spans = mr_ceil_div(gemm->panels, job->span_panels);
}

static mr_status run_gemm(const mr_integer_layer *layer, const mr_integer_io *io, mr_error *err)
{
    const gemm_layer *gemm = (const gemm_layer *)layer;
    const mr_integer_form *form = layer->form;
    const int64_t strip = layer->kernels->strip;
    gemm_job job = {.gemm = gemm, .rows = form->batch * form->axes[0].out * form->axes[1].out};
    MR_TRY(mr_summing_run_begin(&job.run, &gemm->summing, io, err));
    cut_work(&job, mr_pool_threads(io->pool));
    job.thread_words = mr_round_up((mr_round_up(job.block_rows, MR_SUM_ROWS) + 1) * strip +
                                       job.block_rows * gemm->words,
                                   MR_LINE_FLOATS);
    job.memory = mr_sum_buffer(io->scratch, mr_pool_threads(io->pool), job.thread_words);
    if (!job.memory)
        return mr_no_memory(err);
    mr_pool_for(io->pool, form->groups * job.blocks * job.spans,
                job.block_rows * job.span_panels * strip * 2 * (gemm->words + 8), run_blocks, &job);
    return MR_OK;
}

/* Whether the weights are int8 once their zero points are taken away. */
static bool are_narrow(const mr_integer_form *form)
{
    for (int64_t i = 0; i < mr_integer_form_columns(form); i++)
        if (mr_weight_offset(form, i) != INT8_MIN)
            return false;
    return true;
}

mr_status mr_integer_gemm_new(const mr_integer_layer **out, const mr_integer_form *form,
                              const uint8_t *weights, mr_arena *arena, mr_pool *pool, mr_error *err)
{
    gemm_layer *gemm = mr_arena_alloc(arena, 1, sizeof *gemm);
    if (!gemm)
        return mr_no_memory(err);
    mr_integer_layer *layer = &gemm->summing.layer;
    MR_TRY(mr_summing_layer_init(&gemm->summing, form, arena, err));
    layer->kernel = "integer product";
    layer->run = run_gemm;
    gemm->narrow = are_narrow(form);
    gemm->depth = gemm->narrow ? layer->kernels->narrow_depth : 2;
    gemm->words =
        mr_ceil_div(form->channels * form->axes[0].kernel * form->axes[1].kernel, gemm->depth);
    gemm->column_bytes = gemm->words * (gemm->narrow ? gemm->depth : 4);
    gemm->panels = mr_ceil_div(form->filters, layer->kernels->strip);
    const int64_t panel_bytes = layer->kernels->strip * gemm->column_bytes;
    gemm->packed =
        mr_arena_buffer(arena, (size_t)(form->groups * gemm->panels), (size_t)panel_bytes);
    if (!gemm->packed)
        return mr_no_memory(err);
    mr_pool_for(pool, form->groups * gemm->panels, 32 * panel_bytes, pack_panels,
                &(pack_job){gemm, weights});
    *out = layer;
    return mr_budget_check(err);
}
