/* float32 goes to the vector kernel; the other types are summed plainly, in the same order. */
#include "engine/op/loops/product.h"

#include <string.h>

#include "engine/op/loops/strided_product.h"
#include "engine/op/shape_helpers.h"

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
