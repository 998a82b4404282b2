/* Each activation in float64, which is its definition, and which step stands for it in float32. */
#include "engine/ops/onnx/activation_functions.h"

#include <math.h>
#include <strings.h>

#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"

/* All take both parameters, whether or not they use them. */
#define FUNCTION(name, value)                               \
    static double name(double x, double alpha, double beta) \
    {                                                       \
        (void)alpha;                                        \
        (void)beta;                                         \
        return (value);                                     \
    }

static double clip(double x, double low, double high)
{
    const double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

/* clang-format off */
FUNCTION(exponential, mr_exp(x))
FUNCTION(error_function, mr_erf(x))
FUNCTION(tangent, mr_tanh(x))
FUNCTION(scaled_tangent, alpha * mr_tanh(beta * x))
FUNCTION(affine, alpha * x + beta)
FUNCTION(leaky, x < 0 ? alpha * x : x)
FUNCTION(thresholded, x > alpha ? x : 0)
FUNCTION(shrink, x < -alpha ? x + beta : x > alpha ? x - beta : 0)
FUNCTION(sigmoid, 1 / (1 + mr_exp(-x)))
FUNCTION(swish, x * sigmoid(alpha * x, 0, 0))
FUNCTION(hard_sigmoid, clip(alpha * x + beta, 0, 1))
FUNCTION(hard_swish, x * hard_sigmoid(x, alpha, beta))
FUNCTION(gelu, 0.5 * x * (1 + mr_erf(x * M_SQRT1_2)))
FUNCTION(gelu_tanh, x * sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x), 0, 0))
FUNCTION(elu, x < 0 ? alpha * mr_expm1(x) : x)
FUNCTION(selu, beta * elu(x, alpha, 0))
FUNCTION(celu, x < 0 ? alpha * mr_expm1(x / alpha) : x)
FUNCTION(softplus, (x > 0 ? x : 0) + mr_log1p(mr_exp(-fabs(x))))
FUNCTION(softsign, x / (1 + fabs(x)))
FUNCTION(mish, x * mr_tanh(softplus(x, 0, 0)))
/* clang-format on */

static const struct {
    const char *name;
    mr_activation activation;
    const char *parameters[2];
} table[] = {
    {"Affine", {affine, MR_POST_COPY, 1, 0}, {"alpha", "beta"}},
    {"Celu", {celu, MR_POST_COPY, 1, 0}, {"alpha"}},
    {"Clip", {clip, MR_POST_CLIP, -INFINITY, INFINITY}, {"min", "max"}},
    {"Elu", {elu, MR_POST_ELU, 1, 1}, {"alpha"}},
    {"Erf", {error_function, MR_POST_ERF, 0, 0}, {NULL}},
    {"Exp", {exponential, MR_POST_EXP, 0, 0}, {NULL}},
    {"Gelu", {gelu, MR_POST_GELU, 0, 0}, {NULL}},
    {"GeluTanh", {gelu_tanh, MR_POST_GELU_TANH, 0, 0}, {NULL}},
    {"HardSigmoid", {hard_sigmoid, MR_POST_HARD_SIGMOID, 0.2F, 0.5}, {"alpha", "beta"}},
    {"HardSwish", {hard_swish, MR_POST_HARD_SWISH, 1.0 / 6, 0.5}, {NULL}},
    {"LeakyRelu", {leaky, MR_POST_LEAKY_RELU, 0.01F, 0}, {"alpha"}},
    {"Mish", {mish, MR_POST_MISH, 0, 0}, {NULL}},
    {"Relu", {clip, MR_POST_CLIP, 0, INFINITY}, {NULL}},
    {"ScaledTanh", {scaled_tangent, MR_POST_COPY, 1, 1}, {"alpha", "beta"}},
    {"Selu", {selu, MR_POST_ELU, 1.67326319F, 1.05070102F}, {"alpha", "gamma"}},
    {"Shrink", {shrink, MR_POST_COPY, 0.5, 0}, {"lambd", "bias"}},
    {"Sigmoid", {sigmoid, MR_POST_SIGMOID, 0, 0}, {NULL}},
    {"Softplus", {softplus, MR_POST_SOFTPLUS, 0, 0}, {NULL}},
    {"Softsign", {softsign, MR_POST_SOFTSIGN, 0, 0}, {NULL}},
    {"Swish", {swish, MR_POST_SWISH, 1, 0}, {"alpha"}},
    {"Tanh", {tangent, MR_POST_TANH, 0, 0}, {NULL}},
    {"ThresholdedRelu", {thresholded, MR_POST_COPY, 1, 0}, {"alpha"}},
};

bool mr_activation_find(mr_activation *out, const char *parameters[2], const char *name)
{
    for (size_t i = 0; i < MR_COUNT(table); i++)
        if (strcasecmp(table[i].name, name) == 0) {
            *out = table[i].activation;
            parameters[0] = table[i].parameters[0];
            parameters[1] = table[i].parameters[1];
            return true;
        }
    return false;
}

bool mr_activation_as_post_op(mr_post_op *post_op, const mr_activation *activation)
{
    post_op->kind = activation->post_op;
    post_op->alpha =
        (float)(activation->alpha * (post_op->kind == MR_POST_ELU ? activation->beta : 1));
    post_op->beta = (float)activation->beta;
    return post_op->kind != MR_POST_COPY;
}

typedef struct plain_job {
    void *y;
    const void *x;
    mr_dtype dtype;
    const mr_activation *activation;
} plain_job;

static void activate_plainly(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const plain_job *job = context;
    const mr_activation *f = job->activation;
    for (int64_t i = begin; i < end; i++)
        mr_set_double(job->y, job->dtype, i,
                      f->real(mr_get_double(job->x, job->dtype, i), f->alpha, f->beta));
}

void mr_activate(void *y, const void *x, mr_dtype dtype, int64_t count,
                 const mr_activation *activation, mr_pool *pool)
{
    mr_post_ops post_ops;
    post_ops.count = 1;
    post_ops.ops[0].a = mr_operand_value(0);
    plain_job job = {y, x, dtype, activation};
    if (dtype == MR_F32 && mr_activation_as_post_op(post_ops.ops, activation))
        mr_post_ops_run(y, count, x, count, 1, count, &post_ops, pool);
    else
        mr_pool_for(pool, count, 1024, activate_plainly, &job);
}
