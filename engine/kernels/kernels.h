/* The inner loops that exist once for each instruction set, and what they are given. They neither
 * allocate nor use threads: the files beside this one cut the work up and call them. */
#ifndef MR_ENGINE_KERNELS_KERNELS_H
#define MR_ENGINE_KERNELS_KERNELS_H

#include "base/checked.h"
#include "engine/kernels/epilogue.h"
#include "engine/kernels/rows.h"
#include "engine/kernels/window.h"

enum {
    MR_CACHE_LINE = 64,
    MR_LINE_FLOATS = MR_CACHE_LINE / sizeof(float),
    /* So many independent sums keep two FMA units with a latency of four busy. */
    MR_ROW_VECTORS = 8,
    /* Winograd's F(4,3) turns 6 x 6 pixels into 4 x 4. */
    MR_WINOGRAD_IN = 6,
    MR_WINOGRAD_OUT = 4,
    MR_WINOGRAD_POINTS = MR_WINOGRAD_IN * MR_WINOGRAD_IN
};

/* Where results go, and the epilogue that is applied to them. */
typedef struct mr_destination {
    float *data;
    int64_t stride;
    const mr_epilogue *epilogue; /* or NULL */
    int64_t row;                 /* of data[0], in the matrix that the epilogue sees */
    int64_t column;
} mr_destination;

/* Memory that will be needed soon, which a kernel prefetches while it computes. */
typedef struct mr_prefetch {
    int count;
    struct {
        uintptr_t address; /* not a pointer, since it may run past the end of an array */
        int64_t bytes;
    } spans[4];
} mr_prefetch;

/* Adds the elements [first, end) of an array. */
static inline void mr_prefetch_add(mr_prefetch *prefetch, const float *data, int64_t first,
                                   int64_t end)
{
    prefetch->spans[prefetch->count].address = (uintptr_t)data + (uintptr_t)first * sizeof(float);
    prefetch->spans[prefetch->count].bytes = (end - first) * (int64_t)sizeof(float);
    prefetch->count += end > first;
}

/* Adds rows [first, end) of a matrix, unless gaps would be much of them. */
static inline void mr_prefetch_add_rows(mr_prefetch *prefetch, const float *data, int64_t stride,
                                        int64_t columns, int64_t first, int64_t end)
{
    if (data && stride <= columns + columns / 2)
        mr_prefetch_add(prefetch, data, first * stride, end * stride);
}

/* Some rows of a matrix times one panel of a packed matrix. A row of `a` is a list of runs of
 * adjacent elements, which is how a convolution reads its windows in place. */
typedef struct mr_panel {
    int64_t rows;
    int64_t columns;
    const float *a;
    int64_t a_stride;
    const int64_t *a_rows; /* if not NULL, row i starts at a + a_rows[i] * a_stride */
    const int64_t *runs;   /* where each run starts within a row */
    int64_t run_count;
    int64_t run_length;
    const float *b;     /* for each k, `columns` padded to whole vectors */
    const float *start; /* what the sums start from; NULL for zero */
    int64_t start_stride;
    mr_destination c;
    mr_prefetch prefetch;
    bool fetch_c; /* prefetch a tile's results before its sums are begun */
} mr_panel;

/* One line of output pixels along the last axis of a window, and the input lines that it reads. */
typedef struct mr_line {
    const mr_window_axis *axis;
    int64_t channels;
    int64_t source_count; /* lines in the padding are left out */
    const float **sources;
    int64_t *taps; /* for each source, its flat tap over the other axes */
    int64_t x_stride;
    mr_destination y;
} mr_line;

/* Roughly the operations for one output pixel of a window's line. */
static inline int64_t mr_line_pixel_cost(const mr_line *line)
{
    return line->source_count * mr_min(line->axis->kernel, line->axis->in) *
           (line->channels + MR_LINE_FLOATS);
}

typedef enum mr_pooling {
    MR_POOL_MAX,
    MR_POOL_MEAN,       /* of the taps inside the image */
    MR_POOL_PADDED_MEAN /* of those inside the padded image */
} mr_pooling;

/* For each output along an axis, the inputs that it blends: entries [starts[i], starts[i + 1]). */
typedef struct mr_blend {
    int64_t out;
    int64_t *starts;
    int64_t *sources;
    double *weights;
} mr_blend;

/* The part of a Winograd tile that lies inside its image: rows [top, bottom), columns [left,
 * right). Its corner, which may lie outside, is pixel `corner` of an image `width` pixels wide. */
typedef struct mr_tile {
    int64_t corner;
    int64_t width;
    int top;
    int bottom;
    int left;
    int right;
} mr_tile;

typedef struct mr_kernels {
    const char *name;
    int64_t lanes;         /* floats in a vector */
    int64_t panel_vectors; /* in a full panel */

    void (*multiply)(const mr_panel *panel);

    /* One row of one run, times the adjacent full panels that hold MR_ROW_VECTORS vectors. */
    void (*multiply_row)(const mr_panel *panels);

    /* Runs the post-ops in `rest` of y's epilogue. */
    void (*post_ops)(const mr_destination *y, const float *x, int64_t x_stride, int64_t rows,
                     int64_t columns);

    void (*transpose)(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                      int64_t columns);

    /* Each writes or reads a tile's 36 points, `point_stride` apart. */
    void (*winograd_input)(float *points, int64_t point_stride, const float *x, int64_t x_stride,
                           const mr_tile *tile, int64_t channels);
    void (*winograd_weights)(float *points, int64_t point_stride, const float *weights,
                             int64_t depth, int64_t width);
    void (*winograd_output)(const mr_destination *y, const mr_tile *tile, const float *points,
                            int64_t point_stride, const float *bias, int64_t channels);

    /* `weights` is [tap][channel] and `bias` [channel], with channels padded to whole vectors. */
    void (*depthwise)(const mr_line *line, const float *weights, const float *bias);

    /* A mean divides by the taps along the line times `other_taps`. */
    void (*pool)(const mr_line *line, mr_pooling pooling, int64_t other_taps);

    /* Blends along the line, then across its sources. Pixels without sources are `outside`. */
    void (*blend)(const mr_line *line, const mr_blend *along, const float *across, float outside);

    void (*column_means)(float *y, const float *x, int64_t x_stride, int64_t rows, int64_t columns);
    void (*softmax)(float *y, const float *x, int64_t count, bool logarithm);
    void (*normalise)(float *y, const float *x, int64_t count, const mr_row_norm *norm,
                      int64_t row);
} mr_kernels;

/* The set in use (isa.h). */
const mr_kernels *mr_kernels_get(void);

static inline int64_t mr_round_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit * unit;
}

/* The same destination, from another of its elements on. */
static inline mr_destination mr_destination_at(const mr_destination *destination, int64_t row,
                                               int64_t column)
{
    return (mr_destination){destination->data + row * destination->stride + column,
                            destination->stride, destination->epilogue, destination->row + row,
                            destination->column + column};
}

/* Uninitialised memory for `count` x `each` floats. NULL if that overflows or cannot be had. */
static inline float *mr_floats(mr_arena *arena, int64_t count, int64_t each)
{
    int64_t total = 0;
    return mr_mul(&total, count, each) ? mr_arena_buffer(arena, (size_t)total, sizeof(float))
                                       : NULL;
}

#endif
