/* Rearranging right-hand matrices into panels. A cold run spends most of its time here, so it is
 * shared among threads and transposes with vectors. */
#include "engine/kernels/packed.h"

#include <string.h>

#include "base/budget.h"

enum {
    WIDEST_PANEL = 64,
    /* Rows go through a buffer of 16 KB when their order changes. */
    BUFFER_ROWS = 64
};

mr_packed mr_packed_layout(int64_t count, int64_t k, int64_t n)
{
    const mr_kernels *kernels = mr_kernels_get();
    const int64_t vectors = mr_ceil_div(n, kernels->lanes);
    /* A panel of one vector is bound by its loads, so an odd one joins a panel of two. */
    const int64_t panels = kernels->panel_vectors == 2 && vectors > 1
                               ? vectors / 2
                               : mr_ceil_div(vectors, kernels->panel_vectors);
    return (mr_packed){kernels, count, k, n, vectors, panels, NULL};
}

void mr_pack_rows(float *to, const mr_kernels *kernels, const float *b, const mr_matrices *strides,
                  int64_t depth, mr_columns columns)
{
    if (columns.count < columns.width)
        memset(to, 0, (size_t)(depth * columns.width) * sizeof(float));
    if (strides->column_stride == 1) {
        for (int64_t k = 0; k < depth; k++)
            memcpy(to + k * columns.width, b + k * strides->row_stride,
                   (size_t)columns.count * sizeof(float));
    } else if (strides->row_stride == 1) {
        kernels->transpose(to, columns.width, b, strides->column_stride, columns.count, depth);
    } else {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < columns.count; j++)
                to[k * columns.width + j] = b[k * strides->row_stride + j * strides->column_stride];
    }
}

void mr_packed_read_column(float *to, const mr_packed *packed, int64_t column)
{
    /* The last panel that starts at or before the column's vector. */
    const int64_t vector = column / packed->kernels->lanes;
    const int64_t panel = ((vector + 1) * packed->panels - 1) / packed->vectors;
    const mr_columns columns = mr_packed_columns(packed, panel);
    const float *from = mr_packed_panel(packed, 0, columns) + column - columns.first;
    for (int64_t k = 0; k < packed->k; k++)
        to[k] = from[k * columns.width];
}

typedef struct pack_job {
    const mr_packed *packed;
    const mr_matrices *b;
    int64_t taps;
} pack_job;

static void pack_by_tap(float *to, const pack_job *job, const float *b, mr_columns columns)
{
    _Alignas(MR_CACHE_LINE) float buffer[BUFFER_ROWS * WIDEST_PANEL];
    const int64_t channels = job->packed->k / job->taps;
    for (int64_t first = 0; first < job->packed->k; first += BUFFER_ROWS) {
        const int64_t depth = mr_min(BUFFER_ROWS, job->packed->k - first);
        mr_pack_rows(buffer, job->packed->kernels, b + first * job->b->row_stride, job->b, depth,
                     columns);
        for (int64_t k = first; k < first + depth; k++)
            memcpy(to + (k % job->taps * channels + k / job->taps) * columns.width,
                   buffer + (k - first) * columns.width, (size_t)columns.width * sizeof(float));
    }
}

static void pack_panels(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pack_job *job = context;
    const mr_packed *packed = job->packed;
    for (int64_t item = begin; item < end; item++) {
        const int64_t matrix = item / packed->panels;
        const mr_columns columns = mr_packed_columns(packed, item % packed->panels);
        const float *b = job->b->data + matrix * job->b->batch_strides[0] +
                         columns.first * job->b->column_stride;
        float *to = mr_packed_panel(packed, matrix, columns);
        if (job->taps > 1)
            pack_by_tap(to, job, b, columns);
        else
            mr_pack_rows(to, packed->kernels, b, job->b, packed->k, columns);
    }
}

mr_status mr_packed_fill(mr_packed *packed, const mr_matrices *b, int64_t taps, mr_arena *arena,
                         mr_pool *pool, mr_error *err)
{
    packed->data =
        mr_floats(arena, packed->count * packed->k, packed->vectors * packed->kernels->lanes);
    if (!packed->data)
        return mr_no_memory(err);
    pack_job job = {packed, b, taps};
    mr_pool_for(pool, packed->count * packed->panels, packed->k * 32 * WIDEST_PANEL, pack_panels,
                &job);
    return mr_budget_check(err);
}

mr_status mr_gemm_pack(const mr_packed **out, const mr_matrices *b, int64_t k, int64_t n,
                       mr_arena *arena, mr_pool *pool, mr_error *err)
{
    mr_packed *packed = mr_arena_alloc(arena, 1, sizeof *packed);
    if (!packed)
        return mr_no_memory(err);
    *packed = mr_packed_layout(1, k, n);
    MR_TRY(mr_packed_fill(packed, b, 1, arena, pool, err));
    *out = packed;
    return MR_OK;
}
