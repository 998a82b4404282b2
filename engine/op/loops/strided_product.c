/* One sum at a time, with rows shared among the threads. */
#include "engine/op/loops/strided_product.h"

#include <math.h>

#include "engine/op/loops/number.h"

typedef struct loop_job {
    const mr_array *c;
    const mr_array *a;
    const mr_array *b;
    const mr_product *product;
} loop_job;

static void loop_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const loop_job *job = context;
    const mr_product *p = job->product;
    for (int64_t item = begin; item < end; item++) {
        const int64_t matrix = item / p->m;
        const int64_t row = item % p->m;
        const int64_t a = mr_batch_offset(p, p->a.batch_strides, matrix) + row * p->a.row_stride;
        const int64_t b = mr_batch_offset(p, p->b.batch_strides, matrix);
        const int64_t c = mr_batch_offset(p, p->c_batch_strides, matrix) + row * p->c_row_stride;
        for (int64_t column = 0; column < p->n; column++) {
            mr_number sum = {0};
            for (int64_t k = 0; k < p->k; k++) {
                const int64_t left = a + k * p->a.column_stride;
                const int64_t right = b + k * p->b.row_stride + column * p->b.column_stride;
                if (job->c->dtype == MR_F64)
                    sum.real = fma(((const double *)job->a->data)[left],
                                   ((const double *)job->b->data)[right], sum.real);
                else
                    sum.natural += mr_number_load(job->a, left).natural *
                                   mr_number_load(job->b, right).natural;
            }
            mr_number_store(job->c, c + column, sum);
        }
    }
}

void mr_loop_strided_product(const mr_array *c, const mr_array *a, const mr_array *b,
                             const mr_product *product, mr_pool *pool)
{
    int64_t rows = product->m;
    for (int axis = 0; axis < product->batch_rank; axis++)
        rows *= product->batch[axis];
    loop_job job = {c, a, b, product};
    mr_pool_for(pool, rows, 64 * product->n * product->k, loop_rows, &job);
}
