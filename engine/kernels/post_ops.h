/* Element-wise float32 arithmetic, as a short list of steps, its links, over a matrix.
 *
 * An element-wise operator is a chain of one step. Several operators fused, or the epilogue of a
 * convolution, are a longer chain. Each step rounds as it would alone, so fusing changes no bit. */
#ifndef MR_ENGINE_KERNELS_POST_OPS_H
#define MR_ENGINE_KERNELS_POST_OPS_H

#include <stdint.h>

#include "engine/kernels/pool.h"

typedef enum mr_link_op {
    /* Of operand a. */
    MR_LINK_COPY,
    MR_LINK_NEG,
    MR_LINK_ABS,
    MR_LINK_SQRT,
    MR_LINK_RECIPROCAL,
    MR_LINK_SQUARE,
    MR_LINK_CUBE,       /* (a * a) * a */
    MR_LINK_CLIP,       /* to [alpha, beta]; Relu is [0, infinity] */
    MR_LINK_LEAKY_RELU, /* with the slope alpha */
    MR_LINK_EXP,
    MR_LINK_TANH,
    MR_LINK_ERF,
    MR_LINK_SIGMOID,
    MR_LINK_SWISH,        /* a * sigmoid(alpha * a) */
    MR_LINK_HARD_SIGMOID, /* alpha * a + beta, clipped to [0, 1] */
    MR_LINK_HARD_SWISH,   /* a times that */
    MR_LINK_ERF_GATE,     /* erf(a / alpha) + beta */
    MR_LINK_GELU,
    MR_LINK_GELU_TANH,
    MR_LINK_ELU, /* a < 0 ? alpha * (e^a - 1) : beta * a */
    MR_LINK_MISH,
    MR_LINK_SOFTPLUS,
    MR_LINK_SOFTSIGN,
    /* Of a and b. */
    MR_LINK_ADD,
    MR_LINK_SUB,
    MR_LINK_MUL,
    MR_LINK_DIV,
    MR_LINK_MAX,   /* NaN if either is, else a > b ? a : b */
    MR_LINK_MIN,   /* NaN if either is, else a < b ? a : b */
    MR_LINK_PRELU, /* a < 0 ? a * b : a */
    /* Of a, b and c. */
    MR_LINK_FMA /* a * b + c, rounded once */
} mr_link_op;

/* Memory, read at data[row * row_stride + column * column_stride]; or, if `data` is NULL, a value
 * of the chain itself: 0 is its input and i the result of its i-th step, counting from 1. */
typedef struct mr_operand {
    const float *data;
    int64_t row_stride;
    int column_stride; /* 0 or 1 */
    int value;
} mr_operand;

typedef struct mr_post_op {
    mr_link_op op;
    float alpha;
    float beta;
    mr_operand a;
    mr_operand b;
    mr_operand c;
} mr_post_op;

enum {
    MR_MAX_LINKS = 12
};

/* Its result is that of its last step, or its input if it has none. */
typedef struct mr_chain {
    int count;
    mr_post_op links[MR_MAX_LINKS];
} mr_chain;

static inline mr_operand mr_operand_value(int value)
{
    return (mr_operand){.value = value};
}

static inline mr_operand mr_operand_scalar(const float *data)
{
    return (mr_operand){.data = data};
}

/* One number for each column, such as a channel's bias. */
static inline mr_operand mr_operand_columns(const float *data)
{
    return (mr_operand){.data = data, .column_stride = 1};
}

/* One number for each row. */
static inline mr_operand mr_operand_rows(const float *data)
{
    return (mr_operand){.data = data, .row_stride = 1};
}

static inline mr_operand mr_operand_matrix(const float *data, int64_t row_stride)
{
    return (mr_operand){.data = data, .row_stride = row_stride, .column_stride = 1};
}

/* y = chain(x) on `rows` x `columns` elements, with strides in elements. y may be x, or a matrix
 * operand with y's stride. x may be NULL if no step reads value 0. */
void mr_chain_run(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                  int64_t columns, const mr_chain *chain, mr_pool *pool);

/* One step on a span, on the calling thread. A stride is 0 or 1, and y may be an operand. */
void mr_span_unary(float *y, mr_link_op op, const float *a, int64_t count);
void mr_span_binary(float *y, mr_link_op op, const float *a, int a_stride, const float *b,
                    int b_stride, int64_t count);

#endif
