/* The integer inner loops that exist once for each instruction set, and what they are given.
 *
 * A code is one byte of a quantised tensor. Kernels see every code as unsigned: they exclusive-or
 * it with a `flip`, which is 0x80 for int8 and 0 for uint8. Sums are exact modulo 2^32, so neither
 * their order nor the instruction set can change a bit. */
#ifndef MR_ENGINE_KERNELS_INTEGER_H
#define MR_ENGINE_KERNELS_INTEGER_H

#include "engine/kernels/kernels.h"

enum {
    /* The most columns that a kernel takes at once. Arrays with an entry for each column have this
     * many more, which are read and ignored. */
    MR_MAX_STRIP = 32,
    /* Buffers of sums, and a depthwise convolution's pixels, come in multiples of this. */
    MR_SUM_ROWS = 12
};

/* From real numbers to codes: round(x / scale) + zero, clamped. NaN gives `low`. */
typedef struct mr_quantiser {
    float scale;
    int32_t zero;
    int32_t low;
    int32_t high;
    bool ties_away; /* from zero, and not to even */
} mr_quantiser;

typedef enum mr_rescaling {
    MR_RESCALE_NONE,       /* the int32 sum itself */
    MR_RESCALE_TO_REAL,    /* the float32 fma(sum, scale, shift) */
    MR_RESCALE_VIA_REAL,   /* the code of that */
    MR_RESCALE_FLOAT32,    /* sum * scale, rounded to even */
    MR_RESCALE_FLOAT64,    /* sum * factor, with ties away from zero */
    MR_RESCALE_FIXED_POINT /* mr_multiply of fixed_point.h */
} mr_rescaling;

/* What becomes of sums. The last three kinds then add the zero point of `codes`, and clamp. */
typedef struct mr_requantisation {
    mr_rescaling kind;
    float *scales; /* each array has an entry for each column */
    float *shifts;
    double *factors;
    int32_t *fractions; /* not negative */
    int32_t *exponents;
    mr_quantiser codes;
} mr_requantisation;

/* Where results go: `data` is element [0, 0], and `stride` counts elements. */
typedef struct mr_integer_destination {
    void *data;
    int64_t stride;
    const mr_requantisation *how;
    const mr_epilogue *epilogue; /* for real results, or NULL. Its `rest` is left to the caller. */
} mr_integer_destination;

/* Images of codes with the channels last, and a window over their height and width. */
typedef struct mr_code_images {
    const uint8_t *data;
    const uint8_t *end; /* a vector may be loaded from anywhere before this */
    int64_t pixel_stride;
    int64_t channels;
    const mr_window_axis *axes;
    uint8_t flip;
    uint8_t padding; /* the flipped code that is read outside an image */
} mr_code_images;

/* Gathered rows times one panel of packed weights. Each lane multiplies a 32-bit word of a row by
 * as many weights. Weights are int8 if `narrow`, else int16. A word holds two 16-bit codes, or with
 * narrow weights `narrow_depth` of them. */
typedef struct mr_integer_panel {
    uint32_t *sums; /* [rows][strip] */
    int64_t rows;
    int64_t columns;
    const uint32_t *a; /* [rows][words] */
    int64_t words;
    const void *b; /* [words][columns, padded to whole vectors][codes in a word] */
    bool narrow;
    const uint32_t *start;  /* of each column's sums */
    int64_t prefetch_bytes; /* that follow the panel and are needed next */
} mr_integer_panel;

/* Some lines of one strip of channels, for a depthwise convolution. A word of `pairs` holds the
 * 16-bit codes of one channel at two neighbouring taps. */
typedef struct mr_depthwise_band {
    uint32_t *pairs;    /* [lines][pairs_per_line][strip] */
    int64_t first_line; /* negative in the padding */
    int64_t lines;
    int64_t pairs_per_line;
    int64_t pair_step;     /* the pixels from one pair to the next */
    const int64_t *pixels; /* for each result, where its window starts in `pairs` */
    int64_t pixel_count;
    const int64_t *taps; /* for each pair of taps, where it is within a window */
    int64_t tap_count;
    const uint32_t *weights; /* [tap_count][strip] pairs of int16 */
    const uint32_t *start;
} mr_depthwise_band;

/* The part of a pooling window that lies inside its image. Steps count bytes. */
typedef struct mr_code_window {
    const uint8_t *first;
    const uint8_t *end; /* as in mr_code_images */
    int64_t counts[2];
    int64_t steps[2];
    int64_t channels;
    uint8_t flip;
} mr_code_window;

/* The weights of the two lines and the two columns around a point. If `whole`, each pair is whole
 * numbers that add up to 1024, and the exact result is rounded with ties away from zero. If not,
 * each code times `down` times `across` is added in float32, and ties go upwards. */
typedef struct mr_code_blend {
    float down[2];
    float across[2];
    bool whole;
    uint8_t flip;
} mr_code_blend;

typedef struct mr_integer_kernels {
    int64_t lanes;
    int64_t strip; /* the columns of a panel: two vectors */
    int64_t tile_rows;
    int64_t narrow_depth; /* 4 with a dot product of bytes, else 2 */

    /* Writes the windows of `count` results as rows of words, and up to a strip of words beyond. */
    void (*gather)(uint32_t *rows, int64_t words, bool narrow, const mr_code_images *x,
                   int64_t first, int64_t count);
    void (*multiply)(const mr_integer_panel *panel);

    /* Of the one image at `x`, which has at most a strip of channels. */
    void (*depthwise)(uint32_t *sums, const mr_depthwise_band *band, const mr_code_images *x);

    /* Turns sums [rows][strip] into the results from [row, column] on. */
    void (*requantise)(const mr_integer_destination *y, int64_t row, int64_t column,
                       const uint32_t *sums, int64_t rows, int64_t columns);

    /* The largest code of each channel, clamped to flipped bounds; and the sum of flipped codes. */
    void (*window_max)(uint8_t *y, const mr_code_window *window, uint8_t low, uint8_t high);
    void (*window_sums)(uint32_t *sums, const mr_code_window *window);

    /* Corner i is in line i % 2 and column i / 2. */
    void (*blend)(uint8_t *y, const uint8_t *const corners[4], int64_t channels,
                  const mr_code_blend *how);

    void (*quantise)(uint8_t *y, const float *x, int64_t count, const mr_quantiser *how);
    /* (flipped code - zero) * scale */
    void (*dequantise)(float *y, const uint8_t *x, int64_t count, uint8_t flip, int32_t zero,
                       float scale);
    /* Widens range[0] and range[1] to the least and the greatest element. NaN is ignored. */
    void (*extend_range)(float *range, const float *x, int64_t count);
} mr_integer_kernels;

/* The set in use (isa.h). */
const mr_integer_kernels *mr_integer_kernels_get(void);

static inline uint8_t mr_code_flip(mr_dtype dtype)
{
    return dtype == MR_I8 ? 0x80 : 0;
}

#endif
