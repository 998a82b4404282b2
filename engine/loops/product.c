/* float32 goes to the vector kernel; the other types are summed plainly, in the same order. */
#include "engine/loops/product.h"

#include <string.h>

#include "engine/kernels/gemm.h"
#include "engine/loops/number.h"
#include "engine/rules.h"

typedef struct job {
    const mr_array *a;
    const mr_array *b;
    const mr_array *c;
} job;

static void multiply_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const job *work = context;
    const int64_t m = work->a->shape.dims[1];
    const int64_t k = work->a->shape.dims[2];
    const int64_t n = work->b->shape.dims[2];
    const bool real = work->c->dtype == MR_F64;
    for (int64_t row = begin; row < end; row++) {
        mr_number *c = (mr_number *)work->c->data + row * n;
        for (int64_t i = 0; i < k; i++) {
            const mr_number a = ((const mr_number *)work->a->data)[row * k + i];
            const mr_number *b = (const mr_number *)work->b->data + (row / m * k + i) * n;
            for (int64_t j = 0; real && j < n; j++)
                c[j].real += a.real * b[j].real;
            for (int64_t j = 0; !real && j < n; j++)
                c[j].natural += a.natural * b[j].natural;
        }
    }
}

mr_status mr_loop_product(mr_array *c, const mr_array *a, const mr_array *b, const mr_call *call,
                          mr_error *err)
{
    const int64_t count = a->shape.dims[0];
    const int64_t m = a->shape.dims[1];
    const int64_t k = a->shape.dims[2];
    const int64_t n = b->shape.dims[2];
    MR_TRY(mr_scratch_array(c, call, a->dtype, &(mr_shape){3, {count, m, n}}, err));
    if (a->dtype != MR_F32 || k == 0)
        memset(c->data, 0, (size_t)mr_array_bytes(c));
    if (k == 0 || mr_shape_count(&c->shape) == 0)
        return MR_OK;
    if (a->dtype != MR_F32) {
        mr_pool_for(call->runtime->pool, count * m, 8 * k * n, multiply_rows, &(job){a, b, c});
        return MR_OK;
    }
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
    return mr_gemm(&product, call->scratch, call->runtime->pool, err);
}
