/* The links of a chain. Each runs over a whole block before the next starts, so choosing what to do
 * costs little, and values pass between links in buffers that stay in the first-level cache. */
#include "engine/kernels/simd/functions.h"
#include "engine/kernels/simd/simd.h"

/* 4 KB a buffer: long enough to hide a link's start, short enough for a few to share the cache. */
enum {
    BLOCK = 1024
};

typedef struct link_block {
    float *y;
    int64_t y_stride;
    mr_operand operands[3]; /* all in memory, from the block's first element on */
    int64_t rows;
    int64_t columns;
    float alpha;
    float beta;
} link_block;

INLINE vec hard_sigmoid(vec a, vec alpha, vec beta)
{
    return vec_clip(vec_fma(a, alpha, beta), vec_set(0), vec_set(1));
}

INLINE vec apply(mr_link_op op, const vec operands[3], vec alpha, vec beta)
{
    const vec a = operands[0];
    const vec b = operands[1];
    switch (op) {
    case MR_LINK_COPY:
        break;
    case MR_LINK_NEG:
        return -a;
    case MR_LINK_ABS:
        return vec_abs(a);
    case MR_LINK_SQRT:
        return vec_sqrt(a);
    case MR_LINK_RECIPROCAL:
        return vec_set(1) / a;
    case MR_LINK_SQUARE:
        return a * a;
    case MR_LINK_CUBE:
        return a * a * a;
    case MR_LINK_CLIP:
        return vec_clip(a, alpha, beta);
    case MR_LINK_LEAKY_RELU:
        return vec_if_less(a, vec_set(0), a * alpha, a);
    case MR_LINK_EXP:
        return vec_exp(a);
    case MR_LINK_TANH:
        return vec_tanh(a);
    case MR_LINK_ERF:
        return vec_erf(a);
    case MR_LINK_SIGMOID:
        return vec_sigmoid(a);
    case MR_LINK_SWISH:
        return a * vec_sigmoid(a * alpha);
    case MR_LINK_HARD_SIGMOID:
        return hard_sigmoid(a, alpha, beta);
    case MR_LINK_HARD_SWISH:
        return a * hard_sigmoid(a, alpha, beta);
    case MR_LINK_ERF_GATE:
        return vec_erf(a / alpha) + beta;
    case MR_LINK_GELU:
        return vec_gelu(a);
    case MR_LINK_GELU_TANH:
        return vec_gelu_tanh(a);
    case MR_LINK_ELU:
        return vec_if_less(a, vec_set(0), alpha * vec_expm1(a), beta * a);
    case MR_LINK_MISH:
        return vec_mish(a);
    case MR_LINK_SOFTPLUS:
        return vec_softplus(a);
    case MR_LINK_SOFTSIGN:
        return a / (vec_set(1) + vec_abs(a));
    case MR_LINK_ADD:
        return a + b;
    case MR_LINK_SUB:
        return a - b;
    case MR_LINK_MUL:
        return a * b;
    case MR_LINK_DIV:
        return a / b;
    case MR_LINK_MAX:
        return vec_max_or_nan(a, b);
    case MR_LINK_MIN:
        return vec_if_nan(a, a, vec_min(a, b));
    case MR_LINK_PRELU:
        return vec_if_less(a, vec_set(0), a * b, a);
    case MR_LINK_FMA:
        return vec_fma(a, b, operands[2]);
    }
    return a;
}

/* An operand that is the same along the row is read again and again from one spread vector, so
 * that one loop without branches serves every kind. */
INLINE void run_link(mr_link_op op, const link_block *given)
{
    const link_block block = *given;
    const int arity = mr_link_arity(op);
    const vec alpha = vec_set(block.alpha);
    const vec beta = vec_set(block.beta);
    const int64_t whole = block.columns / LANES * LANES;
    const vec_part tail = part_of(mr_max(block.columns - whole, 1));
    _Alignas(MR_CACHE_LINE) float spread[3][LANES];
    for (int64_t row = 0; row < block.rows; row++) {
        const float *from[3] = {NULL, NULL, NULL};
        vec v[3] = {alpha, alpha, alpha};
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
            vec_store(y + column, apply(op, v, alpha, beta));
        }
        if (whole < block.columns) {
            UNROLL
            for (int i = 0; i < arity; i++)
                v[i] = vec_load_part(from[i], tail);
            vec_store_part(y + whole, apply(op, v, alpha, beta), tail);
        }
    }
}

/* Each op gets a loop of its own. */
static void dispatch(mr_link_op op, const link_block *block)
{
#define LOOP(name)                       \
    case MR_LINK_##name:                 \
        run_link(MR_LINK_##name, block); \
        break
    switch (op) {
        LOOP(COPY);
        LOOP(NEG);
        LOOP(ABS);
        LOOP(SQRT);
        LOOP(RECIPROCAL);
        LOOP(SQUARE);
        LOOP(CUBE);
        LOOP(CLIP);
        LOOP(LEAKY_RELU);
        LOOP(EXP);
        LOOP(TANH);
        LOOP(ERF);
        LOOP(SIGMOID);
        LOOP(SWISH);
        LOOP(HARD_SIGMOID);
        LOOP(HARD_SWISH);
        LOOP(ERF_GATE);
        LOOP(GELU);
        LOOP(GELU_TANH);
        LOOP(ELU);
        LOOP(MISH);
        LOOP(SOFTPLUS);
        LOOP(SOFTSIGN);
        LOOP(ADD);
        LOOP(SUB);
        LOOP(MUL);
        LOOP(DIV);
        LOOP(MAX);
        LOOP(MIN);
        LOOP(PRELU);
        LOOP(FMA);
    }
#undef LOOP
}

static void run_block(const mr_destination *y, const mr_operand *x, int64_t rows, int64_t columns)
{
    _Alignas(MR_CACHE_LINE) float buffers[MR_MAX_LINKS - 1][BLOCK];
    const mr_epilogue *epilogue = y->epilogue;
    const int64_t width = mr_round_up(columns, LANES);
    link_block block = {.rows = rows, .columns = columns};
    for (int i = 0; i < epilogue->rest.count; i++) {
        const mr_post_op *link = &epilogue->rest.links[i];
        const mr_operand *operands[] = {&link->a, &link->b, &link->c};
        for (int j = 0; j < mr_link_arity(link->op); j++) {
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
        block.alpha = link->alpha;
        block.beta = link->beta;
        dispatch(link->op, &block);
    }
}

void SIMD(links)(const mr_destination *y, const float *x, int64_t x_stride, int64_t rows,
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
            const mr_destination to = mr_target_at(y, row, column);
            const mr_operand from = mr_operand_matrix(x + row * x_stride + column, x_stride);
            run_block(&to, &from, mr_min(height, rows - row), mr_min(width, columns - column));
        }
}
