/* Post-ops: a short list of element-wise float32 operations over a matrix.
 *
 * An element-wise operator is a list of one. Several operators fused, or the epilogue of a
 * convolution, are a longer list. Each op rounds as it would alone, so fusing changes no bit. */
#ifndef MR_ENGINE_KERNELS_POST_OPS_H
#define MR_ENGINE_KERNELS_POST_OPS_H

#include <stdint.h>

#include "engine/kernels/pool.h"

typedef enum mr_post_op_kind {
    /* Of operand a. */
    MR_POST_COPY,
    MR_POST_NEG,
    MR_POST_ABS,
    MR_POST_SQRT,
    MR_POST_RECIPROCAL,
    MR_POST_SQUARE,
    MR_POST_CUBE,       /* (a * a) * a */
    MR_POST_CLIP,       /* to [alpha, beta]; Relu is [0, infinity] */
    MR_POST_LEAKY_RELU, /* with the slope alpha */
    MR_POST_EXP,
    MR_POST_TANH,
    MR_POST_ERF,
    MR_POST_SIGMOID,
    MR_POST_SWISH,        /* a * sigmoid(alpha * a) */
    MR_POST_HARD_SIGMOID, /* alpha * a + beta, clipped to [0, 1] */
    MR_POST_HARD_SWISH,   /* a times that */
    MR_POST_ERF_GATE,     /* erf(a / alpha) + beta */
    MR_POST_GELU,
    MR_POST_GELU_TANH,
    MR_POST_ELU, /* a < 0 ? alpha * (e^a - 1) : beta * a */
    MR_POST_MISH,
    MR_POST_SOFTPLUS,
    MR_POST_SOFTSIGN,
    MR_POST_ROUND_TO_HALF, /* the nearest float16 */
    /* Of a and b. */
    MR_POST_ADD,
    MR_POST_SUB,
    MR_POST_MUL,
    MR_POST_DIV,
    MR_POST_MAX,   /* NaN if either is, else a > b ? a : b */
    MR_POST_MIN,   /* NaN if either is, else a < b ? a : b */
    MR_POST_PRELU, /* a < 0 ? a * b : a */
    /* Of a, b and c. */
    MR_POST_FMA /* a * b + c, rounded once */
} mr_post_op_kind;

/* Memory, read at data[row * row_stride + column * column_stride]; or, if `data` is NULL, a value
 * of the list itself: 0 is its input and i the result of its i-th op, counting from 1. */
typedef struct mr_operand {
    const float *data;
    int64_t row_stride;
    int column_stride; /* 0 or 1 */
    int value;
} mr_operand;

typedef struct mr_post_op {
    mr_post_op_kind kind;
    float alpha;
    float beta;
    mr_operand a;
    mr_operand b;
    mr_operand c;
} mr_post_op;

enum {
    MR_MAX_POST_OPS = 20
};

/* Its result is that of its last op, or its input if it has none. */
typedef struct mr_post_ops {
    int count;
    mr_post_op ops[MR_MAX_POST_OPS];
} mr_post_ops;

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

/* y = post_ops(x) on `rows` x `columns` elements, with strides in elements. y may be x, or a matrix
 * operand with y's stride. x may be NULL if no op reads value 0. */
void mr_post_ops_run(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                     int64_t columns, const mr_post_ops *list, mr_pool *pool);

/* One op on a span, on the calling thread. A stride is 0 or 1, and y may be an operand. */
void mr_span_unary(float *y, mr_post_op_kind kind, const float *a, int64_t count);
void mr_span_binary(float *y, mr_post_op_kind kind, const float *a, int a_stride, const float *b,
                    int b_stride, int64_t count);

#endif
