/* The matrix product for types other than float32. */
#ifndef MR_ENGINE_OP_LOOPS_STRIDED_PRODUCT_H
#define MR_ENGINE_OP_LOOPS_STRIDED_PRODUCT_H

#include "engine/graph/array.h"
#include "engine/kernels/gemm.h"

/* The arrays stand in for the product's data. Floats are summed as in gemm.h; integers wrap. */
void mr_loop_strided_product(const mr_array *c, const mr_array *a, const mr_array *b,
                             const mr_product *product, mr_pool *pool);

#endif
