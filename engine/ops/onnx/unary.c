/* Functions of one element, other than the activations. Elements are widened a chunk at a time,
 * so that each function is written once for all types. */
#include <math.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/loops/number.h"
#include "engine/op/lowering.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    CHUNK = 256,
    COST = 32
};

typedef struct unary {
    double (*real)(double x);
    int64_t (*integer)(int64_t x);
    int64_t (*natural)(int64_t x); /* for the bits of a uint64, where that differs */
    mr_post_op_kind float32;       /* a faster way to the same bits, unless 0 */
} unary;

typedef struct job {
    const unary *function;
    mr_dtype from;
    mr_dtype to;
} job;

static double negate(double x)
{
    return -x;
}

static double reciprocal(double x)
{
    return 1 / x;
}

static double sign(double x)
{
    return isnan(x) ? x : (x > 0) - (x < 0);
}

static double is_nan(double x)
{
    return isnan(x) != 0;
}

static double is_infinite(double x)
{
    return isinf(x) != 0;
}

static double is_positive_infinity(double x)
{
    return x == INFINITY;
}

static double is_negative_infinity(double x)
{
    return x == -INFINITY;
}

static double never(double x)
{
    (void)x;
    return 0;
}

static int64_t negate_integer(int64_t x)
{
    return (int64_t)(0 - (uint64_t)x);
}

static int64_t abs_integer(int64_t x)
{
    return x < 0 ? negate_integer(x) : x;
}

static int64_t sign_integer(int64_t x)
{
    return (x > 0) - (x < 0);
}

static int64_t unchanged(int64_t x)
{
    return x;
}

static int64_t is_zero(int64_t x)
{
    return x == 0;
}

static int64_t is_nonzero(int64_t x)
{
    return x != 0;
}

static int64_t complement(int64_t x)
{
    return ~x;
}

static bool float32_row(const mr_row *row, const void *context)
{
    const job *work = context;
    mr_span_unary(row->out, work->function->float32, row->in[0], row->count);
    return true;
}

static bool widened_row(const mr_row *row, const void *context)
{
    const job *work = context;
    const unary *function = work->function;
    const mr_dtype wide = mr_wide_dtype(work->from);
    const bool natural = wide == MR_U64 && function->natural;
    mr_number values[CHUNK];
    for (int64_t first = 0; first < row->count; first += CHUNK) {
        const int64_t count = mr_min(CHUNK, row->count - first);
        mr_convert(values, wide,
                   (const char *)row->in[0] + (size_t)first * mr_dtype_size(work->from), work->from,
                   count);
        for (int64_t i = 0; i < count; i++) {
            if (wide == MR_F64)
                values[i].real = function->real(values[i].real);
            else
                values[i].integer =
                    (natural ? function->natural : function->integer)(values[i].integer);
        }
        mr_convert((char *)row->out + (size_t)first * mr_dtype_size(work->to), work->to, values,
                   wide, count);
    }
    return true;
}

static mr_status apply(mr_call *call, const unary *function)
{
    const job work = {function, call->in[0]->dtype, call->out[0]->dtype};
    const bool fast = work.from == MR_F32 && function->float32 != 0;
    mr_loop_broadcast(call->runtime->pool, call->out[0], call->in, 1,
                      fast ? float32_row : widened_row, &work, fast ? 4 : COST);
    return MR_OK;
}

static mr_status run_unary(mr_call *call, mr_error *err)
{
    (void)err;
    return apply(call, call->op->detail);
}

static mr_status run_log(mr_call *call, mr_error *err)
{
    (void)err;
    return apply(call,
                 &(const unary){.real = call->in[0]->dtype == MR_F64 ? mr_log : mr_log_narrow});
}

static mr_status run_is_inf(mr_call *call, mr_error *err)
{
    (void)err;
    static const unary tests[2][2] = {{{.real = never}, {.real = is_positive_infinity}},
                                      {{.real = is_negative_infinity}, {.real = is_infinite}}};
    return apply(call, &tests[mr_node_int(call->node, "detect_negative", 1) != 0]
                             [mr_node_int(call->node, "detect_positive", 1) != 0]);
}

static bool as_post_op(mr_post_op *out, const mr_call *call)
{
    out->kind = ((const unary *)call->op->detail)->float32;
    return out->kind != MR_POST_COPY;
}

static const mr_lowering fusable = {.post_op = as_post_op};

#define ELEMENTWISE(op, opset, types)                                                    \
    .name = (op), .since = (opset), .min_inputs = 1, .max_inputs = 1, .dtypes = (types), \
    .flags = MR_OP_ELEMENTWISE, .infer = mr_infer_same_shape
#define UNARY(op, opset, types, ...)                                       \
    ELEMENTWISE(op, opset, types), .run = run_unary, .lowering = &fusable, \
                                   .detail = (&(const unary){__VA_ARGS__})

const mr_op mr_ops_unary[] = {
    {UNARY("Abs", 6, MR_NUMBERS, fabs, abs_integer, unchanged, MR_POST_ABS)},
    {UNARY("Neg", 6, MR_FLOATS | MR_SIGNED, negate, negate_integer, NULL, MR_POST_NEG)},
    {UNARY("Sign", 9, MR_NUMBERS, sign, sign_integer, is_nonzero, 0)},
    {UNARY("Reciprocal", 6, MR_FLOATS, .real = reciprocal, .float32 = MR_POST_RECIPROCAL),
     MR_DOMAINS({MR_OPERAND(0), MR_NONZERO})},
    {UNARY("Sqrt", 6, MR_FLOATS, .real = sqrt, .float32 = MR_POST_SQRT),
     MR_DOMAINS({MR_OPERAND(0), MR_NOT_NEGATIVE})},
    {UNARY("Floor", 6, MR_FLOATS, .real = floor)},
    {UNARY("Ceil", 6, MR_FLOATS, .real = ceil)},
    {UNARY("Round", 11, MR_FLOATS, .real = rint)},
    {ELEMENTWISE("Log", 6, MR_FLOATS), .run = run_log, MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE})},
    {UNARY("Log1p", 29, MR_FLOATS, .real = mr_log1p),
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(-0.9, 3)})},
    {UNARY("Expm1", 29, MR_FLOATS, .real = mr_expm1)},
    {UNARY("Sin", 7, MR_FLOATS, .real = mr_sin)},
    {UNARY("Cos", 7, MR_FLOATS, .real = mr_cos)},
    {UNARY("Tan", 7, MR_FLOATS, .real = mr_tan)},
    {UNARY("Asin", 7, MR_FLOATS, .real = mr_asin),
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(-0.9, 0.9)})},
    {UNARY("Acos", 7, MR_FLOATS, .real = mr_acos),
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(-0.9, 0.9)})},
    {UNARY("Atan", 7, MR_FLOATS, .real = mr_atan)},
    {UNARY("Sinh", 9, MR_FLOATS, .real = mr_sinh)},
    {UNARY("Cosh", 9, MR_FLOATS, .real = mr_cosh)},
    {UNARY("Asinh", 9, MR_FLOATS, .real = mr_asinh)},
    {UNARY("Acosh", 9, MR_FLOATS, .real = mr_acosh), MR_DOMAINS({MR_OPERAND(0), MR_RANGE(1, 3)})},
    {UNARY("Atanh", 9, MR_FLOATS, .real = mr_atanh),
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(-0.9, 0.9)})},
    {UNARY("Not", 1, MR_ONLY(MR_BOOL), .integer = is_zero)},
    {UNARY("BitwiseNot", 18, MR_INTEGERS, .integer = complement)},
    {UNARY("IsNaN", 9, MR_FLOATS | MR_FLOAT8S, .real = is_nan), .result_types = mr_result_bool},
    {ELEMENTWISE("IsInf", 10, MR_FLOATS | MR_FLOAT8S),
     .attrs = "detect_negative:i detect_positive:i", .result_types = mr_result_bool,
     .run = run_is_inf},
    {0},
};
