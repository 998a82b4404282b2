/* Matrix products in float32. Each result starts from zero and takes sum = fma(a, b, sum) for k in
 * order. Strides, packing, blocking and threads therefore change no bit. */
#ifndef MR_ENGINE_KERNELS_GEMM_H
#define MR_ENGINE_KERNELS_GEMM_H

#include "base/arena.h"
#include "base/limits.h"
#include "engine/kernels/post_ops.h"

/* A matrix, or one for each index of a batch. Strides count elements; 0 broadcasts. */
typedef struct mr_matrices {
    const float *data;
    int64_t row_stride;
    int64_t column_stride;
    int64_t batch_strides[MR_MAX_RANK];
} mr_matrices;

/* A right-hand matrix, rearranged once for many products. */
typedef struct mr_packed mr_packed;

/* c[m,n] = post_ops(a[m,k] b[k,n]) for each index of the batch. The post-ops see the batch's
 * results stacked, as rows of n columns. */
typedef struct mr_product {
    int64_t m;
    int64_t n;
    int64_t k;
    int batch_rank;
    int64_t batch[MR_MAX_RANK];
    mr_matrices a;
    mr_matrices b;
    const mr_packed *packed; /* if not NULL, stands for b throughout the batch */
    float *c;                /* its columns are adjacent, and it overlaps nothing that is read */
    int64_t c_row_stride;
    int64_t c_batch_strides[MR_MAX_RANK];
    const float *bias; /* if not NULL, what each column's sums start from in place of zero */
    const mr_post_ops *post_ops; /* may be NULL */
    /* For a single row. A caller that repeats a product turns this over each time, so that it
     * starts with the part of b that is still in the cache. */
    bool backwards;
} mr_product;

/* Where the matrix with a flat index in the batch starts, for one operand's batch strides. */
int64_t mr_batch_offset(const mr_product *product, const int64_t *strides, int64_t index);

mr_status mr_gemm_pack(const mr_packed **out, const mr_matrices *b, int64_t k, int64_t n,
                       mr_arena *arena, mr_pool *pool, mr_error *err);

/* Takes no scratch memory if b is packed and the columns of a are adjacent. */
mr_status mr_gemm(const mr_product *product, mr_arena *scratch, mr_pool *pool, mr_error *err);

#endif
