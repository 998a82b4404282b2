/* The kernels of one instruction set. */
#include "engine/kernels/simd/simd.h"

const mr_kernels SIMD(kernels) = {
    .name = VECTOR_NAME,
    .lanes = LANES,
    .panel_vectors = PANEL_VECTORS,
    .multiply = SIMD(multiply),
    .multiply_row = SIMD(multiply_row),
    .post_ops = SIMD(post_ops),
    .transpose = SIMD(transpose),
    .winograd_input = SIMD(winograd_input),
    .winograd_weights = SIMD(winograd_weights),
    .winograd_output = SIMD(winograd_output),
    .depthwise = SIMD(depthwise),
    .pool = SIMD(pool),
    .blend = SIMD(blend),
    .column_means = SIMD(column_means),
    .softmax = SIMD(softmax),
    .normalise = SIMD(normalise),
};
