/* Sharing the rows of softmax and normalisation among threads. */
#include <math.h>

#include "base/budget.h"
#include "engine/kernels/kernels.h"
#include "engine/kernels/maths.h"

typedef struct rows_job {
    float *y;
    const float *x;
    int64_t columns;
    bool logarithm;
    const mr_row_norm *norm; /* NULL for softmax */
} rows_job;

static void run_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const rows_job *job = context;
    const mr_kernels *kernels = mr_kernels_get();
    for (int64_t row = begin; row < end; row++) {
        const int64_t at = row * job->columns;
        if (job->norm)
            kernels->normalise(job->y + at, job->x + at, job->columns, job->norm, row);
        else
            kernels->softmax(job->y + at, job->x + at, job->columns, job->logarithm);
    }
}

void mr_softmax_rows(float *y, const float *x, int64_t rows, int64_t columns, bool logarithm,
                     mr_pool *pool)
{
    rows_job job = {.x = x, .columns = columns, .logarithm = logarithm};
    job.y = y;
    mr_pool_for(pool, rows, 48 * columns, run_rows, &job);
}

void mr_softmax_doubles(double *y, const double *x, int64_t count, int64_t stride, bool logarithm)
{
    const int64_t end = count * stride;
    double top = -INFINITY;
    double sum = 0;
    double rest = 0; /* without the largest term, which would swamp it if the sum is near 1 */
    for (int64_t i = 0; i < end; i += stride)
        top = x[i] > top ? x[i] : top;
    for (int64_t i = 0, n = 0; i < end && mr_keeps_going(n++); i += stride) {
        const double term = mr_exp(x[i] - top);
        sum += term;
        rest += x[i] < top ? term : 0;
    }
    const double offset = sum < 1 + 0x1p-8 ? mr_log1p(rest) : mr_log(sum);
    for (int64_t i = 0, n = 0; i < end && mr_keeps_going(n++); i += stride)
        y[i] = logarithm ? x[i] - top - offset : mr_exp(x[i] - top) / sum;
}

void mr_normalise_rows(float *y, const float *x, int64_t rows, int64_t columns,
                       const mr_row_norm *norm, mr_pool *pool)
{
    rows_job job = {.x = x, .columns = columns, .norm = norm};
    job.y = y;
    mr_pool_for(pool, rows, 24 * columns, run_rows, &job);
}
