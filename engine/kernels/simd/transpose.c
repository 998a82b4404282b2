/* Transposing through registers, a square of vectors at a time. */
#include "engine/kernels/simd/simd.h"

INLINE void square(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                   int64_t columns)
{
    vec v[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        v[i] = i < rows ? vec_load_part(x + i * x_stride, part_of(columns)) : vec_set(0);
    vec_transpose(v);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < columns)
            vec_store_part(y + i * y_stride, v[i], part_of(rows));
}

void SIMD(transpose)(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                     int64_t columns)
{
    for (int64_t column = 0; column < columns; column += LANES)
        for (int64_t row = 0; row < rows; row += LANES) {
            float *to = y + column * y_stride + row;
            const float *from = x + row * x_stride + column;
            /* Stores that miss the cache wait for one another, and these go to more places than
             * the hardware follows. */
            for (int64_t i = 0; row % MR_LINE_FLOATS == 0 && i < mr_min(LANES, columns - column);
                 i++)
                __builtin_prefetch(to + i * y_stride + mr_min(rows - row, MR_LINE_FLOATS), 1, 2);
            if (rows - row >= LANES && columns - column >= LANES)
                square(to, y_stride, from, x_stride, LANES, LANES);
            else
                square(to, y_stride, from, x_stride, rows - row, columns - column);
        }
}
