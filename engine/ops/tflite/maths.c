/* TFLite's element-wise operators, reductions and normalisations. integer.h has their definitions
 * for quantised tensors. */
#include <math.h>
#include <string.h>

#include "engine/ops/tflite/integer.h"
#include "engine/ops/tflite/integer_forms.h"

/* An operator's definitions. `real` is given `onnx` as its detail, and so is `integer`. */
typedef struct forms {
    mr_definition *real;
    const char *onnx;
    mr_definition *integer; /* NULL if the runtime has no such kernel */
} forms;

static const mr_array *by_type(mr_composer *c)
{
    const forms *f = c->detail;
    c->detail = f->onnx;
    if (!mr_tflite_is_quantised(c, 0))
        return f->real(c);
    return f->integer ? f->integer(c) : mr_compose_fail(c, MR_UNSUPPORTED, "quantised operands");
}

static const mr_array *direct(mr_composer *c)
{
    return mr_apply(c, c->detail, c->in, c->in_count, MR_NO_ATTRS);
}

static const mr_array *activated(mr_composer *c)
{
    return mr_tflite_activate(c, direct(c), NULL);
}

static const mr_array *add_all(mr_composer *c)
{
    const mr_array *sum = c->in[0];
    for (int i = 1; i < c->in_count; i++)
        sum = mr_apply2(c, "Add", sum, c->in[i]);
    return sum;
}

static const mr_array *square(mr_composer *c)
{
    const mr_array *x = c->in_count > 1 ? mr_apply2(c, "Sub", c->in[0], c->in[1]) : c->in[0];
    return mr_apply2(c, "Mul", x, x);
}

/* The runtime orders int16 by their stored values. */
static const mr_array *compare(mr_composer *c)
{
    if (!mr_tflite_is_quantised(c, 0) ||
        (c->in[0]->dtype == MR_I16 && strcmp(c->detail, "Equal") != 0))
        return direct(c);
    const mr_array *a = mr_tflite_comparable(c, 0);
    return mr_apply2(c, c->detail, a, mr_tflite_comparable(c, 1));
}

static const mr_array *not_equal(mr_composer *c)
{
    return mr_apply1(c, "Not", compare(c));
}

static const mr_array *power(mr_composer *c)
{
    if (!mr_dtype_is_float(c->in[1]->dtype))
        mr_compose_not_negative(c, c->in[1], "an integer exponent");
    return direct(c);
}

/* The runtime refuses to divide integers by zero. */
static const mr_array *divisor(mr_composer *c)
{
    const mr_array *b = c->in[1];
    if (!mr_dtype_is_float(b->dtype))
        mr_compose_not_negative(c,
                                mr_apply2(c, "Sub", mr_apply1(c, "Abs", mr_apply1(c, "Sign", b)),
                                          mr_literal(c, b->dtype, 1)),
                                "the size of a divisor, less one,");
    return b;
}

static const mr_array *floor_remainder(mr_composer *c)
{
    const mr_array *b = divisor(c);
    if (!mr_dtype_is_float(b->dtype))
        return mr_apply2(c, "Mod", c->in[0], b);
    const mr_array *rest =
        mr_apply(c, "Mod", MR_OPERANDS(c->in[0], b), MR_ATTRS(MR_INT_ATTR("fmod", 1)));
    const mr_array *opposed = mr_apply2(
        c, "Less", mr_apply2(c, "Mul", rest, mr_apply1(c, "Sign", b)), mr_literal(c, b->dtype, 0));
    return mr_apply(c, "Where", MR_OPERANDS(opposed, mr_apply2(c, "Add", rest, b), rest),
                    MR_NO_ATTRS);
}

/* Floats are divided in float64, as in the runtime. */
static const mr_array *floor_quotient(mr_composer *c)
{
    const mr_array *a = c->in[0];
    const mr_dtype wide = mr_dtype_is_float(a->dtype) ? MR_F64 : MR_I64;
    const mr_array *above = mr_apply_cast(c, a, wide);
    if (wide == MR_I64)
        above = mr_apply2(c, "Sub", above, mr_apply_cast(c, floor_remainder(c), wide));
    const mr_array *y = mr_apply2(c, "Div", above, mr_apply_cast(c, c->in[1], wide));
    return mr_apply_cast(c, wide == MR_F64 ? mr_apply1(c, "Floor", y) : y, a->dtype);
}

static const mr_array *where(mr_composer *c, const mr_array *condition, const mr_array *then,
                             const mr_array *otherwise)
{
    return mr_apply(c, "Where", MR_OPERANDS(condition, then, otherwise), MR_NO_ATTRS);
}

/* A list of conditions goes with the first axis. */
static const mr_array *select_rows(mr_composer *c)
{
    const mr_array *condition = c->in[0];
    for (int axis = 1; c->in[0]->shape.rank == 1 && axis < c->in[1]->shape.rank; axis++)
        condition = mr_apply2(c, "Unsqueeze", condition, mr_literal_ints(c, (int64_t[]){-1}, 1));
    return where(c, condition, c->in[1], c->in[2]);
}

/* The sign of a zero shows in its reciprocal. */
static const mr_array *has_sign(mr_composer *c, const mr_array *x)
{
    const mr_array *sum = mr_apply2(c, "Add", x, mr_apply1(c, "Reciprocal", x));
    return mr_apply2(c, "Less", sum, mr_literal(c, x->dtype, 0));
}

static const mr_array *angle(mr_composer *c)
{
    const mr_array *y = c->in[0];
    const mr_array *x = c->in[1];
    const mr_array *slope = where(c, mr_apply2(c, "Equal", y, mr_literal(c, y->dtype, 0)), y,
                                  mr_apply2(c, "Div", y, x));
    const mr_array *acute = mr_apply1(c, "Atan", slope);
    const mr_array *turn =
        where(c, has_sign(c, y), mr_literal(c, y->dtype, -M_PI), mr_literal(c, y->dtype, M_PI));
    return where(c, has_sign(c, x), mr_apply2(c, "Add", acute, turn), acute);
}

static const mr_array *running_sum(mr_composer *c)
{
    return mr_apply(c, "CumSum",
                    MR_OPERANDS(c->in[0], mr_compose_reshaped(c, c->in[1], &(mr_shape){0})),
                    MR_ATTRS(MR_INT_ATTR("exclusive", mr_tflite_recorded_option(c, "exclusive")),
                             MR_INT_ATTR("reverse", mr_node_int(c->node, "reverse", 0))));
}

static const mr_array *inverse_root(mr_composer *c)
{
    return mr_apply1(c, "Reciprocal", mr_apply1(c, "Sqrt", c->in[0]));
}

static const mr_array *clamp(mr_composer *c)
{
    return mr_tflite_activate(c, c->in[0], c->node->op);
}

static const mr_array *leaky(mr_composer *c)
{
    return mr_apply(c, "LeakyRelu", MR_OPERANDS(c->in[0]),
                    MR_ATTRS(MR_FLOAT_ATTR("alpha", mr_node_float(c->node, "alpha", 0))));
}

/* Unlike ONNX's, its slope may be larger than its operand. */
static const mr_array *parametric(mr_composer *c)
{
    const mr_array *x = c->in[0];
    mr_shape both = x->shape;
    mr_error ignored;
    if (mr_shape_known(&both) && mr_shape_known(&c->in[1]->shape) &&
        mr_broadcast(&both, &c->in[1]->shape, &ignored) == MR_OK && mr_shape_same(&both, &x->shape))
        return mr_apply2(c, "PRelu", x, c->in[1]);
    const mr_array *negative = mr_apply2(c, "Less", x, mr_literal(c, x->dtype, 0));
    const mr_array *sloped = mr_apply2(c, "Mul", x, c->in[1]);
    return mr_apply(c, "Where", MR_OPERANDS(negative, sloped, x), MR_NO_ATTRS);
}

static const mr_array *gelu(mr_composer *c)
{
    const char *form = mr_node_int(c->node, "approximate", 0) ? "tanh" : "none";
    return mr_apply(c, "Gelu", MR_OPERANDS(c->in[0]),
                    MR_ATTRS(MR_STRING_ATTR("approximate", form)));
}

/* Unlike in ONNX's, floats saturate in every integer type, and NaN becomes the largest value. */
static const mr_array *cast(mr_composer *c)
{
    const mr_array *x = c->in[0];
    const mr_dtype to = mr_tflite_result_type(c);
    if (!mr_dtype_is_float(x->dtype) || !mr_dtype_in(to, MR_INTEGERS))
        return mr_apply_cast(c, x, to);
    x = mr_apply_cast(c, x, x->dtype == MR_F64 ? MR_F64 : MR_F32);
    const bool is_signed = !mr_dtype_in(to, MR_UNSIGNED);
    const double beyond = ldexp(1, mr_dtype_bits(to) - is_signed);
    const mr_array *largest =
        mr_apply_cast(c, mr_literal(c, MR_I64, is_signed ? beyond - 1 : -1), to);
    const mr_array *raised = mr_apply2(c, "Max", x, mr_literal(c, x->dtype, -beyond * is_signed));
    return where(c, mr_apply2(c, "Less", x, mr_literal(c, x->dtype, beyond)),
                 mr_apply_cast(c, raised, to), largest);
}

static const mr_array *dequantise(mr_composer *c)
{
    if (!mr_dtype_is_float(c->in[0]->dtype) && !mr_tflite_is_quantised(c, 0))
        return mr_compose_fail(c, MR_UNSUPPORTED, "%s without a scale",
                               mr_dtype_name(c->in[0]->dtype));
    return mr_apply_cast(c, mr_tflite_real(c, 0), mr_tflite_result_type(c));
}

static const mr_array *softmax(mr_composer *c)
{
    const mr_array *x = c->in[0];
    const float beta = mr_node_float(c->node, "beta", 0);
    return mr_apply1(c, "Softmax",
                     beta == 1 ? x : mr_apply2(c, "Mul", x, mr_literal(c, x->dtype, beta)));
}

static const mr_array *normalise(mr_composer *c)
{
    const mr_array *x = c->in[0];
    const mr_array *norm = mr_apply2(c, "ReduceL2", x, mr_literal_ints(c, (int64_t[]){-1}, 1));
    norm = mr_apply2(c, "Max", norm, mr_literal(c, x->dtype, 1e-6));
    return mr_tflite_activate(c, mr_apply2(c, "Div", x, norm), NULL);
}

static const mr_array *local_response(mr_composer *c)
{
    const int64_t size = 2 * (int64_t)(int32_t)mr_node_int(c->node, "radius", 0) + 1;
    const mr_array *y =
        mr_apply(c, "LRN", MR_OPERANDS(mr_tflite_nchw(c, c->in[0])),
                 MR_ATTRS(MR_INT_ATTR("size", size),
                          MR_FLOAT_ATTR("alpha", mr_node_float(c->node, "alpha", 0) * (float)size),
                          MR_FLOAT_ATTR("beta", mr_node_float(c->node, "beta", 0)),
                          MR_FLOAT_ATTR("bias", mr_node_float(c->node, "bias", 0))));
    return mr_tflite_nhwc(c, y);
}

static const mr_array *reduce(mr_composer *c)
{
    mr_tflite_list axes;
    if (!mr_tflite_ints(&axes, c, 1, MR_UNKNOWN))
        return mr_compose_unknown();
    /* In NCHW a mean over the pixels is a layer. */
    if (strcmp(c->detail, "ReduceMean") == 0 && c->in[0]->dtype == MR_F32 &&
        c->in[0]->shape.rank == 4 && axes.count == 2 && axes.at[0] == 1 && axes.at[1] == 2) {
        const int64_t keeps = mr_node_int(c->node, "keep_dims", 0) != 0;
        const mr_array *y = mr_apply(
            c, c->detail,
            MR_OPERANDS(mr_tflite_nchw(c, c->in[0]), mr_literal_ints(c, (int64_t[]){2, 3}, 2)),
            MR_ATTRS(MR_INT_ATTR("keepdims", keeps)));
        return keeps ? mr_tflite_nhwc(c, y) : y;
    }
    return mr_apply(c, c->detail,
                    MR_OPERANDS(c->in[0], mr_tflite_axes(c, axes.at, (size_t)axes.count)),
                    MR_ATTRS(MR_INT_ATTR("keepdims", mr_node_int(c->node, "keep_dims", 0)),
                             MR_INT_ATTR("noop_with_empty_axes", 1)));
}

static const mr_array *find_extreme(mr_composer *c)
{
    mr_tflite_list axis;
    if (!mr_tflite_ints(&axis, c, 1, 1))
        return mr_compose_unknown();
    const mr_array *y =
        mr_apply(c, c->detail, MR_OPERANDS(c->in[0]),
                 MR_ATTRS(MR_INT_ATTR("axis", axis.at[0]), MR_INT_ATTR("keepdims", 0)));
    return mr_apply_cast(c, y, mr_tflite_result_type(c));
}

/* Definitions for floats alone, for both, and for either from their stored values. */
#define FLOAT(real, onnx) MR_COMPOSED_WITH(by_type, (&(const forms){real, onnx, NULL}))
#define BOTH(real, onnx, integer)                                                         \
    MR_COMPOSED_WITH(by_type, (&(const forms){real, onnx, mr_tflite_integer_##integer})), \
        MR_TFLITE_CORRECTED
#define STORED MR_COMPOSED_WITH

#define EACH(op, count, attributes, ...)                                      \
    {                                                                         \
        MR_TFLITE_OP(op, count, count, attributes), __VA_ARGS__,              \
            .lowering = &mr_tflite_as_elementwise,                            \
            .flags = MR_OP_ELEMENTWISE | ((count) > 1 ? MR_OP_BROADCASTS : 0) \
    }
#define REDUCTION(op, ...)                                                                        \
    {                                                                                             \
        MR_TFLITE_OP(op, 2, 2, "keep_dims:i"), __VA_ARGS__, MR_DOMAINS({MR_OPERAND(1), MR_AXES}), \
            .flags = MR_OP_CHEAP                                                                  \
    }
#define COMPARISON(op, definition, onnx) \
    EACH(op, 2, "", STORED(definition, onnx), MR_TFLITE_CORRECTED)
#define REAL .rule = mr_tflite_domain_real
#define POSITIVE MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE, REAL})
#define SUMMED "activation:s pot_scale_int16:i"

const mr_op mr_ops_tflite_maths[] = {
    EACH("ADD", 2, SUMMED, BOTH(activated, "Add", add),
         MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = mr_domain_addend})),
    EACH("SUB", 2, SUMMED, BOTH(activated, "Sub", sub),
         MR_DOMAINS({MR_OPERAND(0), .rule = mr_domain_minuend})),
    EACH("MUL", 2, "activation:s", BOTH(activated, "Mul", mul)),
    EACH("DIV", 2, "activation:s", BOTH(activated, "Div", div),
         MR_DOMAINS({MR_OPERAND(1), MR_NONZERO, REAL})),
    EACH("MAXIMUM", 2, "", STORED(direct, "Max")),
    EACH("MINIMUM", 2, "", STORED(direct, "Min")),
    EACH("SELECT_V2", 3, "", STORED(direct, "Where"),
         MR_DOMAINS({MR_OPERANDS_FROM(1), MR_AS_RESULT})),
    {MR_TFLITE_OP("SELECT", 3, 3, ""), MR_COMPOSED(select_rows), .flags = MR_OP_CHEAP,
     MR_DOMAINS({MR_OPERANDS_FROM(1), MR_AS_RESULT})},
    EACH("FLOOR_DIV", 2, "", MR_COMPOSED(floor_quotient), MR_DOMAINS({MR_OPERAND(1), MR_NONZERO})),
    EACH("FLOOR_MOD", 2, "", MR_COMPOSED(floor_remainder), MR_DOMAINS({MR_OPERAND(1), MR_NONZERO})),
    EACH("ATAN2", 2, "", FLOAT(angle, NULL)),
    EACH("LOGICAL_AND", 2, "", STORED(direct, "And")),
    EACH("LOGICAL_OR", 2, "", STORED(direct, "Or")),
    EACH("LOGICAL_NOT", 1, "", STORED(direct, "Not")),
    EACH("BITWISE_XOR", 2, "", STORED(direct, "BitwiseXor")),
    EACH("SQUARED_DIFFERENCE", 2, "", BOTH(square, NULL, squared_difference)),
    EACH("PRELU", 2, "", BOTH(parametric, NULL, prelu)),
    COMPARISON("NOT_EQUAL", not_equal, "Equal"),
    COMPARISON("EQUAL", compare, "Equal"),
    COMPARISON("LESS", compare, "Less"),
    COMPARISON("LESS_EQUAL", compare, "LessOrEqual"),
    COMPARISON("GREATER", compare, "Greater"),
    COMPARISON("GREATER_EQUAL", compare, "GreaterOrEqual"),
    EACH("POW", 2, "", FLOAT(power, "Pow"),
         MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = mr_domain_power})),
    {MR_TFLITE_OP("ADD_N", 1, MR_VARIADIC, ""), FLOAT(add_all, NULL), .flags = MR_OP_ELEMENTWISE},

    EACH("RELU", 1, "", BOTH(clamp, NULL, relu)),
    EACH("RELU6", 1, "", BOTH(clamp, NULL, relu)),
    EACH("RELU_N1_TO_1", 1, "", BOTH(clamp, NULL, relu)),
    EACH("RELU_0_TO_1", 1, "", BOTH(clamp, NULL, relu)),
    EACH("LEAKY_RELU", 1, "alpha:f", BOTH(leaky, NULL, leaky_relu)),
    EACH("GELU", 1, "approximate:i", BOTH(gelu, NULL, gelu)),
    EACH("LOGISTIC", 1, "", BOTH(direct, "Sigmoid", logistic)),
    EACH("TANH", 1, "", BOTH(direct, "Tanh", tanh)),
    EACH("ELU", 1, "", BOTH(direct, "Elu", elu)),
    EACH("HARD_SWISH", 1, "", BOTH(direct, "HardSwish", hard_swish)),
    EACH("EXP", 1, "", BOTH(direct, "Exp", exp)),
    EACH("LOG", 1, "", BOTH(direct, "Log", log), POSITIVE),
    EACH("SQRT", 1, "", BOTH(direct, "Sqrt", sqrt), POSITIVE),
    EACH("RSQRT", 1, "", BOTH(inverse_root, NULL, rsqrt), POSITIVE),
    EACH("ABS", 1, "", BOTH(direct, "Abs", abs)),
    EACH("SQUARE", 1, "", FLOAT(square, NULL)),
    EACH("NEG", 1, "", FLOAT(direct, "Neg")),
    EACH("SIGN", 1, "", FLOAT(direct, "Sign")),
    EACH("FLOOR", 1, "", FLOAT(direct, "Floor")),
    EACH("CEIL", 1, "", FLOAT(direct, "Ceil")),
    EACH("ROUND", 1, "", FLOAT(direct, "Round")),
    EACH("SIN", 1, "", FLOAT(direct, "Sin")),
    EACH("COS", 1, "", FLOAT(direct, "Cos")),
    EACH("CAST", 1, "", MR_COMPOSED(cast), MR_DOMAINS({MR_OPERAND(0), MR_AS_RESULT}),
         .corrected_in = 2, .corrected_for = "TFLite's floats that an integer type cannot hold"),
    {MR_TFLITE_OP("QUANTIZE", 1, 1, ""), MR_COMPOSED(mr_tflite_integer_quantise),
     MR_DOMAINS({MR_OPERAND(0), REAL}), .flags = MR_OP_ELEMENTWISE,
     .lowering = &mr_tflite_as_quantise},
    EACH("DENSIFY", 1, "", MR_COMPOSED(cast)), /* the reader has made its operand dense already */
    EACH("DEQUANTIZE", 1, "", MR_COMPOSED(dequantise), MR_DOMAINS({MR_OPERAND(0), REAL})),

    {MR_TFLITE_OP("SOFTMAX", 1, 1, "beta:f"), BOTH(softmax, NULL, softmax)},
    {MR_TFLITE_OP("LOG_SOFTMAX", 1, 1, ""), BOTH(direct, "LogSoftmax", log_softmax)},
    {MR_TFLITE_OP("L2_NORMALIZATION", 1, 1, "activation:s"),
     BOTH(normalise, NULL, l2_normalisation)},
    {MR_TFLITE_OP("LOCAL_RESPONSE_NORMALIZATION", 1, 1, "radius:i bias:f alpha:f beta:f"),
     FLOAT(local_response, NULL)},
    REDUCTION("MEAN", BOTH(reduce, "ReduceMean", mean), .lowering = &mr_tflite_as_mean),
    REDUCTION("SUM", BOTH(reduce, "ReduceSum", sum)),
    REDUCTION("REDUCE_PROD", BOTH(reduce, "ReduceProd", product)),
    REDUCTION("REDUCE_MAX", STORED(reduce, "ReduceMax")),
    REDUCTION("REDUCE_MIN", STORED(reduce, "ReduceMin")),
    REDUCTION("REDUCE_ANY", STORED(reduce, "ReduceMax")),
    REDUCTION("REDUCE_ALL", STORED(reduce, "ReduceMin")),
    {MR_TFLITE_OP("CUMSUM", 2, 2, "exclusive:i reverse:i"), FLOAT(running_sum, NULL),
     MR_DOMAINS({MR_OPERAND(1), MR_AXES})},
    {MR_TFLITE_OP("ARG_MAX", 2, 2, ""), STORED(find_extreme, "ArgMax"),
     MR_DOMAINS({MR_OPERAND(1), MR_AXES})},
    {MR_TFLITE_OP("ARG_MIN", 2, 2, ""), STORED(find_extreme, "ArgMin"),
     MR_DOMAINS({MR_OPERAND(1), MR_AXES})},
    {0},
};
