/* What the kernels share. Each file of this folder is compiled once for each instruction set, and
 * SIMD gives its functions a name of that set's own (engine/kernels.mk). */
#ifndef MR_ENGINE_KERNELS_SIMD_SIMD_H
#define MR_ENGINE_KERNELS_SIMD_SIMD_H

#include "engine/kernels/kernels.h"
#include "engine/kernels/simd/vector.h"

#ifndef MR_ISA
#define MR_ISA scalar
#endif
#define SIMD_PASTE(isa, name) mr_##isa##_##name
#define SIMD_EXPAND(isa, name) SIMD_PASTE(isa, name)
#define SIMD(name) SIMD_EXPAND(MR_ISA, name)

/* The vectors of a full panel: the sums of six such rows take three quarters of the registers. */
enum {
    PANEL_VECTORS = REGISTERS / 8
};

/* These are described in mr_kernels. */
void SIMD(multiply)(const mr_panel *panel);
void SIMD(multiply_row)(const mr_panel *panels);
void SIMD(post_ops)(const mr_destination *y, const float *x, int64_t x_stride, int64_t rows,
                    int64_t columns);
void SIMD(transpose)(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                     int64_t columns);
void SIMD(winograd_input)(float *points, int64_t point_stride, const float *x, int64_t x_stride,
                          const mr_tile *tile, int64_t channels);
void SIMD(winograd_weights)(float *points, int64_t point_stride, const float *weights,
                            int64_t depth, int64_t width);
void SIMD(winograd_output)(const mr_destination *y, const mr_tile *tile, const float *points,
                           int64_t point_stride, const float *bias, int64_t channels);
void SIMD(depthwise)(const mr_line *line, const float *weights, const float *bias);
void SIMD(pool)(const mr_line *line, mr_pooling pooling, int64_t other_taps);
void SIMD(blend)(const mr_line *line, const mr_blend *along, const float *across, float outside);
void SIMD(column_means)(float *y, const float *x, int64_t x_stride, int64_t rows, int64_t columns);
void SIMD(softmax)(float *y, const float *x, int64_t count, bool logarithm);
void SIMD(normalise)(float *y, const float *x, int64_t count, const mr_row_norm *norm, int64_t row);

/* The next in a series of addresses. Left to itself, the compiler works out the whole series before
 * the loop around it, and then has too few registers to hold it. */
INLINE float *advance(const float *p, int64_t step)
{
    float *next = NULL;
    __asm__("" : "=r"(next) : "0"((uintptr_t)p + (uintptr_t)step * sizeof *p));
    return next;
}

/* A destination with the register ops of its epilogue, ready for a loop that stores many tiles. The
 * pointers are all to the destination's own first element. */
typedef struct tile_target {
    float *data;
    int64_t stride;
    const float *scale;
    const float *shift;
    const float *residual;
    int64_t residual_stride;
    bool rounds;
    bool raises; /* to `low` */
    bool lowers; /* to `high` */
    float low;
    float high;
} tile_target;

INLINE tile_target target_of(const mr_destination *y)
{
    const mr_epilogue *e = y->epilogue;
    if (!e)
        return (tile_target){.data = y->data, .stride = y->stride};
    return (tile_target){y->data,
                         y->stride,
                         e->scale ? e->scale + y->column : NULL,
                         e->shift ? e->shift + y->column : NULL,
                         e->residual ? e->residual + y->row * e->residual_stride + y->column : NULL,
                         e->residual_stride,
                         e->rounds,
                         e->clips,
                         e->clips && e->high != INFINITY,
                         e->low,
                         e->high};
}

/* Sums in registers, one row after another. `rows` and `vectors` are constants. */
typedef struct tile_shape {
    int rows;
    int vectors;
    int64_t valid; /* the rows that exist in memory */
    vec_part last; /* of each row's last vector */
} tile_shape;

INLINE vec_part part_at(tile_shape shape, int64_t vector)
{
    return vector + 1 < shape.vectors ? part_of(LANES) : shape.last;
}

INLINE void round_tile(vec *v, int count, bool rounds)
{
    if (__builtin_expect(rounds, 0)) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_round_to_half(v[i]);
    }
}

INLINE void scale_tile(const tile_target *y, int64_t column, vec *v, tile_shape shape)
{
    UNROLL
    for (int64_t j = 0; j < shape.vectors; j++) {
        const vec shift = vec_load_part(y->shift + column + j * LANES, part_at(shape, j));
        if (y->scale) {
            const vec scale = vec_load_part(y->scale + column + j * LANES, part_at(shape, j));
            UNROLL
            for (int64_t i = 0; i < shape.rows; i++)
                v[i * shape.vectors + j] = vec_fma(v[i * shape.vectors + j], scale, shift);
        } else {
            UNROLL
            for (int64_t i = 0; i < shape.rows; i++)
                v[i * shape.vectors + j] += shift;
        }
    }
}

/* Applies the register ops to a tile, and stores it. */
INLINE void store_tile(const tile_target *y, int64_t row, int64_t column, vec *v, tile_shape shape)
{
    const int count = shape.rows * shape.vectors;
    round_tile(v, count, y->rounds);
    if (y->shift) {
        scale_tile(y, column, v, shape);
        round_tile(v, count, y->rounds);
    }
    if (y->residual) {
        const float *from = y->residual + row * y->residual_stride + column;
        UNROLL
        for (int64_t i = 0; i < shape.rows; i++, from = advance(from, y->residual_stride)) {
            UNROLL
            for (int64_t j = 0; j < shape.vectors; j++)
                if (i < shape.valid)
                    v[i * shape.vectors + j] += vec_load_part(from + j * LANES, part_at(shape, j));
        }
        round_tile(v, count, y->rounds);
    }
    if (y->raises) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_max(vec_set(y->low), v[i]);
    }
    if (y->lowers) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_min(vec_set(y->high), v[i]);
    }
    float *to = y->data + row * y->stride + column;
    UNROLL
    for (int64_t i = 0; i < shape.rows; i++, to = advance(to, y->stride)) {
        UNROLL
        for (int64_t j = 0; j < shape.vectors; j++)
            if (i < shape.valid)
                vec_store_part(to + j * LANES, v[i * shape.vectors + j], part_at(shape, j));
    }
}

INLINE bool has_rest(const mr_destination *y)
{
    return y->epilogue && y->epilogue->rest.count > 0;
}

/* Runs the rest of the epilogue on rows that store_tile has written. */
INLINE void finish_rows(const mr_destination *y, int64_t row, int64_t rows, int64_t columns)
{
    if (has_rest(y)) {
        const mr_destination block = mr_destination_at(y, row, 0);
        SIMD(post_ops)(&block, block.data, block.stride, rows, columns);
    }
}

#endif
