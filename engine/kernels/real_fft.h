/* The Fourier transform of real float32 signals whose length is a power of two. It works in float64
 * with the same operations for every signal, so its bits depend on nothing else. */
#ifndef MR_ENGINE_KERNELS_REAL_FFT_H
#define MR_ENGINE_KERNELS_REAL_FFT_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MR_REAL_FFT_WORK = 4 /* the doubles of working memory for each sample of the length */
};

typedef struct mr_real_fft {
    int64_t rows;
    int64_t samples; /* in each row, which is cut or padded with zeros to the length */
    int64_t length;  /* at least 2 */
    bool wide;       /* results are float64, and not rounded to float32 */
    double *work;
} mr_real_fft;

/* Gives each row's bins from 0 to length / 2, as pairs of a real and an imaginary part. */
void mr_real_fft_run(void *bins, const float *signals, const mr_real_fft *how);

#endif
