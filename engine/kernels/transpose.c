/* Transposing in blocks that threads share. */
#include "engine/kernels/transpose.h"

#include <string.h>

#include "engine/kernels/kernels.h"

/* A block and its transpose fill 32 KB, so each cache line is used whole before it is evicted. */
enum {
    SIDE = 64
};

typedef struct transpose_job {
    float *y;
    int64_t y_stride;
    const float *x;
    int64_t x_stride;
    int64_t rows;
    int64_t columns;
} transpose_job;

static void run_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const transpose_job *job = context;
    const mr_kernels *kernels = mr_kernels_get();
    const int64_t down = mr_ceil_div(job->rows, SIDE);
    const int64_t across = mr_ceil_div(job->columns, SIDE);
    for (int64_t block = begin; block < end; block++) {
        const int64_t matrix = block / (down * across);
        const int64_t row = block % down * SIDE;
        const int64_t column = block / down % across * SIDE;
        kernels->transpose(
            job->y + (matrix * job->columns + column) * job->y_stride + row, job->y_stride,
            job->x + (matrix * job->rows + row) * job->x_stride + column, job->x_stride,
            mr_min(SIDE, job->rows - row), mr_min(SIDE, job->columns - column));
    }
}

void mr_transpose(void *y, int64_t y_stride, const void *x, int64_t x_stride, int64_t count,
                  int64_t rows, int64_t columns, mr_pool *pool)
{
    if ((rows == 1 || columns == 1) && x_stride == columns && y_stride == rows) {
        memcpy(y, x, (size_t)(count * rows * columns) * sizeof(float));
        return;
    }
    transpose_job job = {y, y_stride, x, x_stride, rows, columns};
    mr_pool_for(pool, count * mr_ceil_div(rows, SIDE) * mr_ceil_div(columns, SIDE),
                16 * mr_min(rows, SIDE) * mr_min(columns, SIDE), run_blocks, &job);
}
