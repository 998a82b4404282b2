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

/* A tile of a product takes three quarters of the registers for its sums: 6 rows of this many
 * vectors. The rest hold one row of the panel and one element of the other matrix. */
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

INLINE void round_rows(vec *v, int count, bool rounds)
{
    if (__builtin_expect(rounds, 0)) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_round_to_half(v[i]);
    }
}

/* Applies the register ops of y's epilogue to `count` vectors, one for each row from `row` on, and
 * stores the first `valid` of them. `count` is a constant. */
INLINE void store_rows(const mr_destination *y, int64_t row, int64_t column, vec *v, int count,
                       int64_t valid, vec_part part)
{
    const mr_epilogue *epilogue = y->epilogue;
    const bool rounds = epilogue && epilogue->rounds;
    round_rows(v, count, rounds);
    if (epilogue && epilogue->scale) {
        const vec scale = vec_load_part(epilogue->scale + y->column + column, part);
        const vec shift = vec_load_part(epilogue->shift + y->column + column, part);
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_fma(v[i], scale, shift);
    } else if (epilogue && epilogue->shift) {
        const vec shift = vec_load_part(epilogue->shift + y->column + column, part);
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] += shift;
        round_rows(v, count, rounds);
    }
    if (epilogue && epilogue->residual) {
        const int64_t stride = epilogue->residual_stride;
        const float *residual = epilogue->residual + (y->row + row) * stride + y->column + column;
        UNROLL
        for (int i = 0; i < count; i++)
            if (i < valid)
                v[i] += vec_load_part(residual + i * stride, part);
        round_rows(v, count, rounds);
    }
    if (epilogue && epilogue->clips) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_clip(v[i], vec_set(epilogue->low), vec_set(epilogue->high));
    }
    const int64_t stride = y->stride;
    float *to = y->data + row * stride + column;
    UNROLL
    for (int i = 0; i < count; i++)
        if (i < valid)
            vec_store_part(to + i * stride, v[i], part);
}

/* The commonest register ops, copied out of an epilogue so that a loop need not read them again
 * after every store. The pointers are to y's own first element. */
typedef struct simple_ops {
    const float *shift;
    const float *residual;
    int64_t residual_stride;
    bool clips;
    bool rounds;
    float low;
    float high;
} simple_ops;

INLINE bool has_simple_ops(const mr_destination *y)
{
    return !y->epilogue || !y->epilogue->scale;
}

INLINE simple_ops simple_ops_of(const mr_destination *y)
{
    const mr_epilogue *e = y->epilogue;
    if (!e)
        return (simple_ops){0};
    return (simple_ops){e->shift ? e->shift + y->column : NULL,
                        e->residual ? e->residual + y->row * e->residual_stride + y->column : NULL,
                        e->residual_stride,
                        e->clips,
                        e->rounds,
                        e->low,
                        e->high};
}

/* store_rows for `rows` x `vectors` whole vectors, one row after another. Both are constants. */
INLINE void store_whole(float *y, int64_t stride, const simple_ops *ops, int64_t row,
                        int64_t column, vec *v, int rows, int vectors)
{
    const int count = rows * vectors;
    round_rows(v, count, ops->rounds);
    if (ops->shift) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] += vec_load(ops->shift + column + (int64_t)(i % vectors) * LANES);
        round_rows(v, count, ops->rounds);
    }
    if (ops->residual) {
        const float *residual = ops->residual + row * ops->residual_stride + column;
        UNROLL
        for (int i = 0; i < rows; i++, residual += ops->residual_stride) {
            UNROLL
            for (int64_t j = 0; j < vectors; j++)
                v[(int64_t)i * vectors + j] += vec_load(residual + j * LANES);
        }
        round_rows(v, count, ops->rounds);
    }
    if (ops->clips) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_max(vec_set(ops->low), v[i]);
    }
    if (ops->clips && ops->high != INFINITY) {
        UNROLL
        for (int i = 0; i < count; i++)
            v[i] = vec_min(vec_set(ops->high), v[i]);
    }
    y += row * stride + column;
    UNROLL
    for (int i = 0; i < rows; i++, y += stride) {
        UNROLL
        for (int64_t j = 0; j < vectors; j++)
            vec_store(y + j * LANES, v[(int64_t)i * vectors + j]);
    }
}

/* Runs the rest of the epilogue on rows that store_rows has written. */
INLINE void finish_rows(const mr_destination *y, int64_t row, int64_t rows, int64_t columns)
{
    if (y->epilogue && y->epilogue->rest.count > 0) {
        const mr_destination block = mr_destination_at(y, row, 0);
        SIMD(post_ops)(&block, block.data, block.stride, rows, columns);
    }
}

#endif
