/* Post-ops. Each runs over a whole block before the next starts, so dispatch costs little, and
 * values pass between ops in buffers that stay in the first-level cache. */
#include "engine/kernels/simd/functions.h"
#include "engine/kernels/simd/simd.h"

/* 4 KB a buffer: long enough to hide the dispatch, short enough for a few to share the cache. */
enum {
    BLOCK = 1024
};

typedef struct op_block {
    float *y;
    int64_t y_stride;
    mr_operand operands[3]; /* all in memory, from the block's first element on */
    int64_t rows;
    int64_t columns;
    float alpha;
    float beta;
} op_block;

INLINE vec hard_sigmoid(vec a, vec alpha, vec beta)
{
    return vec_clip(vec_fma(a, alpha, beta), vec_set(0), vec_set(1));
}

/* Each kind, and its result for vectors of the operands a, b and c. */
/* clang-format off */
#define POST_OPS(X)                                                    \
    X(COPY, a)                                                         \
    X(NEG, -a)                                                         \
    X(ABS, vec_abs(a))                                                 \
    X(SQRT, vec_sqrt(a))                                               \
    X(RECIPROCAL, vec_set(1) / a)                                      \
    X(SQUARE, a * a)                                                   \
    X(CUBE, a * a * a)                                                 \
    X(CLIP, vec_clip(a, alpha, beta))                                  \
    X(LEAKY_RELU, vec_if_less(a, vec_set(0), a * alpha, a))            \
    X(EXP, vec_exp(a))                                                 \
    X(TANH, vec_tanh(a))                                               \
    X(ERF, vec_erf(a))                                                 \
    X(SIGMOID, vec_sigmoid(a))                                         \
    X(SWISH, a * vec_sigmoid(a * alpha))                               \
    X(HARD_SIGMOID, hard_sigmoid(a, alpha, beta))                      \
    X(HARD_SWISH, a * hard_sigmoid(a, alpha, beta))                    \
    X(ERF_GATE, vec_erf(a / alpha) + beta)                             \
    X(GELU, vec_gelu(a))                                               \
    X(GELU_TANH, vec_gelu_tanh(a))                                     \
    X(ELU, vec_if_less(a, vec_set(0), alpha * vec_expm1(a), beta * a)) \
    X(MISH, vec_mish(a))                                               \
    X(SOFTPLUS, vec_softplus(a))                                       \
    X(SOFTSIGN, a / (vec_set(1) + vec_abs(a)))                         \
    X(ROUND_TO_HALF, vec_round_to_half(a))                             \
    X(ADD, a + b)                                                      \
    X(SUB, a - b)                                                      \
    X(MUL, a * b)                                                      \
    X(DIV, a / b)                                                      \
    X(MAX, vec_max_or_nan(a, b))                                       \
    X(MIN, vec_if_nan(a, a, vec_min(a, b)))                            \
    X(PRELU, vec_if_less(a, vec_set(0), a * b, a))                     \
    X(FMA, vec_fma(a, b, c))
/* clang-format on */

INLINE vec apply(mr_post_op_kind kind, const vec operands[3], vec alpha, vec beta)
{
    const vec a = operands[0];
    const vec b = operands[1];
    const vec c = operands[2];
#define RESULT(name, result) \
    case MR_POST_##name:     \
        return (result);
    switch (kind) {
        POST_OPS(RESULT)
    }
    return a;
}

/* An operand that is constant along the row is read from one broadcast vector with a step of 0, so
 * that one loop without branches serves every operand. */
INLINE void run_op(mr_post_op_kind kind, const op_block *given)
{
    const op_block block = *given;
    const int arity = mr_post_op_arity(kind);
    const vec alpha = vec_set(block.alpha);
    const vec beta = vec_set(block.beta);
    const int64_t whole = block.columns / LANES * LANES;
    const vec_part tail = part_of(mr_max(block.columns - whole, 1));
    _Alignas(MR_CACHE_LINE) float spread[3][LANES];
    vec v[3] = {alpha, alpha, alpha};
    /* The rows of a panel's epilogue are too short to pay for anything else. */
    bool all_adjacent = true;
    UNROLL
    for (int i = 0; i < arity; i++)
        all_adjacent = all_adjacent && block.operands[i].column_stride == 1;
    if (all_adjacent && block.columns == (int64_t)PANEL_VECTORS * LANES && PANEL_VECTORS == 2) {
        for (int64_t row = 0; row < block.rows; row++) {
            UNROLL
            for (int64_t j = 0; j < PANEL_VECTORS; j++) {
                UNROLL
                for (int i = 0; i < arity; i++)
                    v[i] = vec_load(block.operands[i].data + row * block.operands[i].row_stride +
                                    j * LANES);
                vec_store(block.y + row * block.y_stride + j * LANES, apply(kind, v, alpha, beta));
            }
        }
        return;
    }
    for (int64_t row = 0; row < block.rows; row++) {
        const float *from[3] = {NULL, NULL, NULL};
        UNROLL
        for (int i = 0; i < arity; i++) {
            from[i] = block.operands[i].data + row * block.operands[i].row_stride;
            if (block.operands[i].column_stride == 0) {
                vec_store(spread[i], vec_set(*from[i]));
                from[i] = spread[i];
            }
        }
        float *y = block.y + row * block.y_stride;
        for (int64_t column = 0; column < whole; column += LANES) {
            UNROLL
            for (int i = 0; i < arity; i++) {
                v[i] = vec_load(from[i]);
                from[i] += (int64_t)block.operands[i].column_stride * LANES;
            }
            vec_store(y + column, apply(kind, v, alpha, beta));
        }
        if (whole < block.columns) {
            UNROLL
            for (int i = 0; i < arity; i++)
                v[i] = vec_load_part(from[i], tail);
            vec_store_part(y + whole, apply(kind, v, alpha, beta), tail);
        }
    }
}

/* Each kind gets a loop of its own. */
static void dispatch(mr_post_op_kind kind, const op_block *block)
{
#define LOOP(name, result)             \
    case MR_POST_##name:               \
        run_op(MR_POST_##name, block); \
        break;
    switch (kind) {
        POST_OPS(LOOP)
    }
}

static void run_block(const mr_destination *y, const mr_operand *x, int64_t rows, int64_t columns)
{
    _Alignas(MR_CACHE_LINE) float buffers[MR_MAX_POST_OPS - 1][BLOCK];
    const mr_epilogue *epilogue = y->epilogue;
    const int64_t width = mr_round_up(columns, LANES);
    op_block block = {.rows = rows, .columns = columns};
    for (int i = 0; i < epilogue->rest.count; i++) {
        const mr_post_op *op = &epilogue->rest.ops[i];
        const mr_operand *operands[] = {&op->a, &op->b, &op->c};
        for (int j = 0; j < mr_post_op_arity(op->kind); j++) {
            mr_operand operand = *operands[j];
            if (operand.data)
                operand.data += y->row * operand.row_stride + y->column * operand.column_stride;
            else if (operand.value > 0)
                operand = mr_operand_matrix(buffers[epilogue->buffers[operand.value]], width);
            else
                operand = *x;
            block.operands[j] = operand;
        }
        const bool last = i + 1 == epilogue->rest.count;
        block.y = last ? y->data : buffers[epilogue->buffers[i + 1]];
        block.y_stride = last ? y->stride : width;
        block.alpha = op->alpha;
        block.beta = op->beta;
        dispatch(op->kind, &block);
    }
}

void SIMD(post_ops)(const mr_destination *y, const float *x, int64_t x_stride, int64_t rows,
                    int64_t columns)
{
    if (y->epilogue->uniform && y->stride == columns && x_stride == columns) {
        columns *= rows;
        rows = 1;
    }
    const bool buffered = y->epilogue->rest.count > 1;
    const int64_t width = buffered ? mr_min(BLOCK, mr_round_up(columns, LANES)) : columns;
    const int64_t height = buffered ? BLOCK / width : rows;
    for (int64_t row = 0; row < rows; row += height)
        for (int64_t column = 0; column < columns; column += width) {
            const mr_destination to = mr_destination_at(y, row, column);
            const mr_operand from = mr_operand_matrix(x + row * x_stride + column, x_stride);
            run_block(&to, &from, mr_min(height, rows - row), mr_min(width, columns - column));
        }
}
