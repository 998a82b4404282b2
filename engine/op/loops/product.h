/* Products of dense stacks of matrices, for operators that reduce to them. */
#ifndef MR_ENGINE_OP_LOOPS_PRODUCT_H
#define MR_ENGINE_OP_LOOPS_PRODUCT_H

#include "engine/op/op.h"

/* Makes c[count,m,n] = a[count,m,k] b[count,k,n] in the call's scratch memory. The type is float32,
 * float64 or a 64-bit integer. */
mr_status mr_loop_product(mr_array *c, const mr_array *a, const mr_array *b, const mr_call *call,
                          mr_error *err);

#endif
