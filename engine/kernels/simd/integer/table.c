/* The integer kernels of one instruction set. */
#include "engine/kernels/simd/integer/integer.h"

const mr_integer_kernels SIMD(integer_kernels) = {
    .lanes = LANES,
    .strip = STRIP,
    .tile_rows = TILE_ROWS,
    .narrow_depth = NARROW_DEPTH,
    .gather = SIMD(gather_codes),
    .multiply = SIMD(multiply_codes),
    .depthwise = SIMD(depthwise_codes),
    .requantise = SIMD(requantise),
    .window_max = SIMD(window_max),
    .window_sums = SIMD(window_sums),
    .blend = SIMD(blend_codes),
    .quantise = SIMD(quantise),
    .dequantise = SIMD(dequantise),
    .extend_range = SIMD(extend_range),
};
