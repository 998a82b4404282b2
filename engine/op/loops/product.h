/* Matrix products of any type, for the operators that reduce to them. */
#ifndef MR_ENGINE_OP_LOOPS_PRODUCT_H
#define MR_ENGINE_OP_LOOPS_PRODUCT_H

#include "engine/kernels/gemm.h"
#include "engine/op/op.h"

/* Makes c[count,m,n] = a[count,m,k] b[count,k,n] in the call's scratch memory. The type is float32,
 * float64 or a 64-bit integer. */
mr_status mr_loop_product(mr_array *c, const mr_array *a, const mr_array *b, const mr_call *call,
                          mr_error *err);

/* For types other than float32. The arrays stand in for the product's data. Floats are summed as
 * in gemm.h; integers wrap. */
void mr_loop_strided_product(const mr_array *c, const mr_array *a, const mr_array *b,
                             const mr_product *product, mr_pool *pool);

#endif
