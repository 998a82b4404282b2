/* The inner loop of integer matrix products and convolutions. A tile of sums stays in registers
 * while the words of its rows go by; a vector spans columns. */
#include "engine/kernels/simd/integer/integer.h"

/* `rows`, `vectors` and `narrow` are constants. One prefetch is issued for each word, `step` bytes
 * further on each time. */
INLINE void tile(const mr_integer_panel *panel, int64_t row, uintptr_t prefetch, uintptr_t step,
                 int rows, int vectors, bool narrow)
{
    const int64_t words = panel->words;
    const uint32_t *a = panel->a + row * words;
    const char *b = panel->b;
    ivec sums[TILE_ROWS][2];
    UNROLL
    for (int i = 0; i < rows; i++) {
        UNROLL
        for (int64_t j = 0; j < vectors; j++)
            sums[i][j] = ivec_load(panel->start + j * LANES);
    }
    const uint32_t *const end = a + words;
    do {
        ivec weights[2];
        UNROLL
        for (int j = 0; j < vectors; j++, b += narrow ? NARROW_DEPTH * LANES : (int)sizeof(ivec))
            weights[j] = narrow ? ivec_load_narrow(b) : ivec_load(b);
        __builtin_prefetch((const void *)prefetch, 0, 2); /* NOLINT(*-int-to-ptr) */
        prefetch += step;
        UNROLL
        for (int i = 0; i < rows; i++) {
            const ivec x = ivec_set(a[i * words]);
            UNROLL
            for (int j = 0; j < vectors; j++)
                sums[i][j] = narrow ? ivec_dot_narrow(sums[i][j], x, weights[j])
                                    : ivec_dot_pairs(sums[i][j], x, weights[j]);
        }
    } while (++a < end);
    uint32_t *to = panel->sums + row * STRIP;
    UNROLL
    for (int64_t i = 0; i < rows; i++) {
        UNROLL
        for (int64_t j = 0; j < vectors; j++)
            ivec_store(to + i * STRIP + j * LANES, sums[i][j]);
    }
}

INLINE void tiles(const mr_integer_panel *panel, int vectors, bool narrow)
{
    const int64_t word_bytes = (int64_t)vectors * LANES * (narrow ? NARROW_DEPTH : 4);
    uintptr_t prefetch = (uintptr_t)panel->b + (uintptr_t)(panel->words * word_bytes);
    const uintptr_t step =
        panel->prefetch_bytes
            ? (uintptr_t)mr_ceil_div(panel->prefetch_bytes,
                                     mr_max(panel->rows / TILE_ROWS, 1) * panel->words)
            : 0;
    int64_t row = 0;
    for (; row + TILE_ROWS <= panel->rows; row += TILE_ROWS) {
        tile(panel, row, prefetch, step, TILE_ROWS, vectors, narrow);
        prefetch += step * (uintptr_t)panel->words;
    }
    for (; row + TILE_ROWS / 3 <= panel->rows; row += TILE_ROWS / 3)
        tile(panel, row, prefetch, 0, TILE_ROWS / 3, vectors, narrow);
    for (; row < panel->rows; row++)
        tile(panel, row, prefetch, 0, 1, vectors, narrow);
}

void SIMD(multiply_codes)(const mr_integer_panel *panel)
{
    if (panel->narrow && panel->columns > LANES)
        tiles(panel, 2, true);
    else if (panel->narrow)
        tiles(panel, 1, true);
    else if (panel->columns > LANES)
        tiles(panel, 2, false);
    else
        tiles(panel, 1, false);
}
