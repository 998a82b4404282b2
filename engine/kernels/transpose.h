/* Transposing matrices of any 4-byte elements, whose bits are kept. */
#ifndef MR_ENGINE_KERNELS_TRANSPOSE_H
#define MR_ENGINE_KERNELS_TRANSPOSE_H

#include "engine/kernels/pool.h"

/* For each of `count` matrices, y[column * y_stride + row] = x[row * x_stride + column]. The
 * matrices follow each other: rows * x_stride elements apart in x, columns * y_stride in y. */
void mr_transpose(void *y, int64_t y_stride, const void *x, int64_t x_stride, int64_t count,
                  int64_t rows, int64_t columns, mr_pool *pool);

#endif
