/* A product of float32 rows by 8-bit weights, which quantises the rows in each run as ONNX's
 * DynamicQuantizeLinear does. It serves kernels that multiply by one weight many times. */
#ifndef MR_ENGINE_LAYERS_INTEGER_DYNAMIC_H
#define MR_ENGINE_LAYERS_INTEGER_DYNAMIC_H

#include "engine/layers/integer.h"

typedef struct mr_dynamic_product mr_dynamic_product;

/* For `rows` rows and the matrix `index` of weights [count,K,N], none of which is empty. The
 * scales and zero points are [count] or [count,N]. */
mr_status mr_dynamic_product_new(const mr_dynamic_product **out, int64_t rows,
                                 const mr_array *weights, const mr_array *scales,
                                 const mr_array *zeros, int64_t index, mr_arena *arena,
                                 mr_pool *pool, mr_error *err);

/* Both matrices are dense. Several threads may run products at once. */
mr_status mr_dynamic_product_run(float *y, const mr_dynamic_product *product, const float *x,
                                 mr_pool *pool, mr_error *err);

#endif
