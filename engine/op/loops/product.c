/* float32 goes to the vector kernel; the other types are summed plainly, in the same order. */
#include "engine/op/loops/product.h"

#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "engine/op/loops/number.h"
#include "engine/op/shape_helpers.h"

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
        for (int64_t column = 0; column < p->n && !mr_should_stop(16 * p->k); column++) {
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

mr_status mr_loop_product(mr_array *c, const mr_array *a, const mr_array *b, const mr_call *call,
                          mr_error *err)
{
    const int64_t count = a->shape.dims[0];
    const int64_t m = a->shape.dims[1];
    const int64_t k = a->shape.dims[2];
    const int64_t n = b->shape.dims[2];
    MR_TRY(mr_scratch_array(c, call, a->dtype, &(mr_shape){3, {count, m, n}}, err));
    if (k == 0)
        memset(c->data, 0, (size_t)mr_array_bytes(c));
    if (k == 0 || mr_shape_count(&c->shape) == 0)
        return MR_OK;
    const mr_product product = {.m = m,
                                .n = n,
                                .k = k,
                                .batch_rank = 1,
                                .batch = {count},
                                .a = {a->data, k, 1, {m * k}},
                                .b = {b->data, n, 1, {k * n}},
                                .c = c->data,
                                .c_row_stride = n,
                                .c_batch_strides = {m * n}};
    if (a->dtype == MR_F32)
        return mr_gemm(&product, call->scratch, call->runtime->pool, err);
    mr_loop_strided_product(c, a, b, &product, call->runtime->pool);
    return MR_OK;
}
