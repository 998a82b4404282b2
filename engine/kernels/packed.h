/* The inside of the matrix product, for the convolutions that are built on it. */
#ifndef MR_ENGINE_KERNELS_PACKED_H
#define MR_ENGINE_KERNELS_PACKED_H

#include "engine/kernels/gemm.h"
#include "engine/kernels/kernels.h"

/* Matrices [k,n] cut into panels of a few vectors of columns. A panel holds its rows one after
 * another and the next panel follows, so a product reads all of it once, in order. */
struct mr_packed {
    const mr_kernels *kernels;
    int64_t count; /* of matrices */
    int64_t k;
    int64_t n;
    int64_t vectors; /* that hold n */
    int64_t panels;
    float *data;
};

/* The columns of one panel. Vectors are spread evenly, since a panel of one is slower. */
typedef struct mr_columns {
    int64_t first;
    int64_t count;
    int64_t width; /* `count`, padded to whole vectors */
} mr_columns;

static inline mr_columns mr_packed_columns(const mr_packed *packed, int64_t panel)
{
    const int64_t first = panel * packed->vectors / packed->panels * packed->kernels->lanes;
    const int64_t end = (panel + 1) * packed->vectors / packed->panels * packed->kernels->lanes;
    return (mr_columns){first, mr_min(end, packed->n) - first, end - first};
}

/* The width to size a buffer by, since a panel may have one vector more than a full one. */
static inline int64_t mr_packed_widest(const mr_packed *packed)
{
    return mr_ceil_div(packed->vectors, packed->panels) * packed->kernels->lanes;
}

static inline float *mr_packed_panel(const mr_packed *packed, int64_t matrix, mr_columns columns)
{
    const int64_t width = packed->vectors * packed->kernels->lanes;
    return packed->data + (matrix * width + columns.first) * packed->k;
}

/* The layout alone, for the instruction set in use. */
mr_packed mr_packed_layout(int64_t count, int64_t k, int64_t n);

/* Gives a layout its data from `b`, whose first batch stride leads from matrix to matrix. With
 * several `taps`, the rows of b are [channel][tap] and become [tap][channel]. */
mr_status mr_packed_fill(mr_packed *packed, const mr_matrices *b, int64_t taps, mr_arena *arena,
                         mr_pool *pool, mr_error *err);

/* Packs `depth` rows of one panel; `b` points at the first element of them. */
void mr_pack_rows(float *to, const mr_kernels *kernels, const float *b, const mr_matrices *strides,
                  int64_t depth, mr_columns columns);

/* Copies one column of a single packed matrix. */
void mr_packed_read_column(float *to, const mr_packed *packed, int64_t column);

/* Raises a number of blocks, each of `each` items, to at most `most`, until the threads get equal
 * shares. */
int64_t mr_even_blocks(int64_t blocks, int64_t each, int64_t most, const mr_pool *pool);

/* What makes a product a convolution. The batch is its groups, whose results stand side by side,
 * and each has its own packed matrix and its own stretch of the bias. */
typedef struct mr_gather {
    const int64_t *rows; /* as in mr_panel */
    const int64_t *runs;
    int64_t run_count;
} mr_gather;

mr_status mr_gemm_gathered(const mr_product *product, const mr_gather *gather, mr_arena *scratch,
                           mr_pool *pool, mr_error *err);

#endif
