/* What the integer kernels share. Each file of this folder is compiled once for each instruction
 * set, as those above it are, and once more for VNNI. */
#ifndef MR_ENGINE_KERNELS_SIMD_INTEGER_INTEGER_H
#define MR_ENGINE_KERNELS_SIMD_INTEGER_INTEGER_H

#include "engine/kernels/integer.h"
#include "engine/kernels/simd/integer/ivector.h"
#include "engine/kernels/simd/simd.h"

/* A tile of a product takes three quarters of the registers for its sums. */
enum {
    STRIP = 2 * LANES,
    TILE_ROWS = REGISTERS * 3 / 8
};

_Static_assert((int)STRIP <= MR_MAX_STRIP && MR_SUM_ROWS % TILE_ROWS == 0, "buffers are too small");

/* These are described in mr_integer_kernels. */
void SIMD(gather_codes)(uint32_t *rows, int64_t words, bool narrow, const mr_code_images *x,
                        int64_t first, int64_t count);
void SIMD(multiply_codes)(const mr_integer_panel *panel);
void SIMD(depthwise_codes)(uint32_t *sums, const mr_depthwise_band *band, const mr_code_images *x);
void SIMD(requantise)(const mr_integer_destination *y, int64_t row, int64_t column,
                      const uint32_t *sums, int64_t rows, int64_t columns);
void SIMD(window_max)(uint8_t *y, const mr_code_window *window, uint8_t low, uint8_t high);
void SIMD(window_sums)(uint32_t *sums, const mr_code_window *window);
void SIMD(blend_codes)(uint8_t *y, const uint8_t *const corners[4], int64_t channels,
                       const mr_code_blend *how);
void SIMD(quantise)(uint8_t *y, const float *x, int64_t count, const mr_quantiser *how);
void SIMD(dequantise)(float *y, const uint8_t *x, int64_t count, uint8_t flip, int32_t zero,
                      float scale);
void SIMD(extend_range)(float *range, const float *x, int64_t count);

#endif
