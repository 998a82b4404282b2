/* Softmax and normalisation along each row of a dense float32 matrix; y may be x. A row is summed
 * in 16 interleaved partial sums, whatever the vector width. */
#ifndef MR_ENGINE_KERNELS_ROWS_H
#define MR_ENGINE_KERNELS_ROWS_H

#include <stdbool.h>

#include "engine/kernels/pool.h"

void mr_softmax_rows(float *y, const float *x, int64_t rows, int64_t columns, bool logarithm,
                     mr_pool *pool);

/* The same for one row of float64, whose elements are `stride` apart. */
void mr_softmax_doubles(double *y, const double *x, int64_t count, int64_t stride, bool logarithm);

/* y = (x - mean) / sqrt(variance + epsilon) * scale + shift */
typedef struct mr_row_norm {
    bool centre; /* if not, the mean is taken to be 0 */
    float epsilon;
    const float *scale; /* one for each column, or NULL */
    const float *shift;
    float *means; /* receive one for each row, unless NULL */
    float *inverse_deviations;
} mr_row_norm;

void mr_normalise_rows(float *y, const float *x, int64_t rows, int64_t columns,
                       const mr_row_norm *norm, mr_pool *pool);

#endif
