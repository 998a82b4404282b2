/* TFLite's element-wise operators, reductions and normalisations.
 *
 * On quantised tensors ADD, SUB and MUL follow the runtime's integer arithmetic. The rest work on
 * the real numbers, or on the stored values where the runtime does. */
#include <math.h>

#include "engine/ops/tflite/tflite.h"

static const mr_array *x_of(mr_composer *c)
{
    return mr_tflite_real(c, 0);
}

static double scale_of(mr_composer *c, int slot)
{
    return mr_tflite_quantisation(c, slot).scales[0];
}

static const mr_array *unary(mr_composer *c)
{
    return mr_tflite_from_real(c, mr_apply1(c, c->detail, x_of(c)));
}

static const mr_array *binary(mr_composer *c)
{
    const mr_array *a = x_of(c);
    return mr_tflite_from_real(c, mr_apply2(c, c->detail, a, mr_tflite_real(c, 1)));
}

/* Both operands are brought to a finer common scale first. */
static const mr_array *add(mr_composer *c)
{
    if (!mr_tflite_is_quantised(c, 0))
        return binary(c);
    const double finer = c->in[0]->dtype == MR_I16 ? 0x1p15 : 0x1p20;
    const double common = 2 * fmax(scale_of(c, 0), scale_of(c, 1));
    const mr_array *terms[2];
    for (int i = 0; i < 2; i++) {
        terms[i] = mr_apply2(c, "Mul", mr_tflite_centred(c, i), mr_literal(c, MR_F64, finer));
        terms[i] = mr_tflite_rescale(c, terms[i], scale_of(c, i) / common, NULL);
    }
    const mr_array *sum = mr_apply2(c, c->detail, terms[0], terms[1]);
    const double factor = common / (finer * scale_of(c, MR_TFLITE_RESULT));
    return mr_tflite_from_steps(c, mr_tflite_rescale(c, sum, factor, NULL));
}

static const mr_array *multiply(mr_composer *c)
{
    if (!mr_tflite_is_quantised(c, 0))
        return binary(c);
    const mr_array *a = mr_tflite_centred(c, 0);
    const mr_array *product = mr_apply2(c, "Mul", a, mr_tflite_centred(c, 1));
    const float factor =
        (float)scale_of(c, 0) * (float)scale_of(c, 1) / (float)scale_of(c, MR_TFLITE_RESULT);
    return mr_tflite_from_steps(c, mr_tflite_rescale(c, product, factor, NULL));
}

static const mr_array *add_all(mr_composer *c)
{
    const mr_array *sum = x_of(c);
    for (int i = 1; i < c->in_count; i++)
        sum = mr_apply2(c, "Add", sum, mr_tflite_real(c, i));
    return mr_tflite_from_real(c, sum);
}

static const mr_array *on_stored_values(mr_composer *c)
{
    return mr_apply(c, c->detail, c->in, c->in_count, MR_NO_ATTRS);
}

static const mr_array *square(mr_composer *c)
{
    const mr_array *x = x_of(c);
    if (c->in_count > 1)
        x = mr_apply2(c, "Sub", x, mr_tflite_real(c, 1));
    return mr_tflite_from_real(c, mr_apply2(c, "Mul", x, x));
}

static const mr_array *not_equal(mr_composer *c)
{
    return mr_apply1(c, "Not", binary(c));
}

static const mr_array *power(mr_composer *c)
{
    if (!mr_dtype_is_float(c->in[1]->dtype))
        mr_compose_not_negative(c, c->in[1], "an integer exponent");
    return binary(c);
}

/* With a detail, that operator is applied to the root. Quantised values have no NaN to give. */
static const mr_array *root(mr_composer *c)
{
    const mr_array *x = x_of(c);
    if (mr_tflite_is_quantised(c, 0))
        mr_compose_not_negative(c, x, "a quantised operand");
    x = mr_apply1(c, "Sqrt", x);
    return mr_tflite_from_real(c, c->detail ? mr_apply1(c, c->detail, x) : x);
}

static const mr_array *clamp(mr_composer *c)
{
    return mr_tflite_from_real(c, mr_tflite_activate(c, x_of(c), c->node->op));
}

static const mr_array *with_attribute(mr_composer *c, const char *op, mr_attr attr)
{
    return mr_tflite_from_real(c, mr_apply(c, op, MR_OPERANDS(x_of(c)), &attr, 1));
}

static const mr_array *leaky(mr_composer *c)
{
    const float alpha = mr_node_float(c->node, "alpha", 0);
    return with_attribute(c, "LeakyRelu", (mr_attr)MR_FLOAT_ATTR("alpha", alpha));
}

/* Unlike ONNX's, its slope may be larger than its operand. */
static const mr_array *parametric(mr_composer *c)
{
    const mr_array *x = x_of(c);
    const mr_array *negative = mr_apply2(c, "Less", x, mr_literal(c, x->dtype, 0));
    const mr_array *sloped = mr_apply2(c, "Mul", x, mr_tflite_real(c, 1));
    return mr_tflite_from_real(c,
                               mr_apply(c, "Where", MR_OPERANDS(negative, sloped, x), MR_NO_ATTRS));
}

static const mr_array *gelu(mr_composer *c)
{
    const char *form = mr_node_int(c->node, "approximate", 0) ? "tanh" : "none";
    return with_attribute(c, "Gelu", (mr_attr)MR_STRING_ATTR("approximate", form));
}

static const mr_array *cast(mr_composer *c)
{
    return mr_apply_cast(c, c->in[0], mr_tflite_result_type(c));
}

static const mr_array *dequantise(mr_composer *c)
{
    return mr_apply_cast(c, x_of(c), mr_tflite_result_type(c));
}

static const mr_array *quantise(mr_composer *c)
{
    if (!mr_tflite_is_quantised(c, MR_TFLITE_RESULT))
        return mr_compose_fail(c, MR_UNSUPPORTED, "a result that is not quantised to 8 or 16 bits");
    if (!mr_tflite_is_quantised(c, 0))
        return mr_tflite_from_real(c, c->in[0]);
    const double factor = scale_of(c, 0) / scale_of(c, MR_TFLITE_RESULT);
    return mr_tflite_from_steps(c, mr_tflite_rescale(c, mr_tflite_centred(c, 0), factor, NULL));
}

static const mr_array *softmax(mr_composer *c)
{
    const mr_array *x = x_of(c);
    const mr_array *beta = mr_literal(c, x->dtype, mr_node_float(c->node, "beta", 0));
    return mr_tflite_from_real(c, mr_apply1(c, "Softmax", mr_apply2(c, "Mul", x, beta)));
}

static const mr_array *normalise(mr_composer *c)
{
    const mr_array *x = x_of(c);
    const mr_array *norm = mr_apply2(c, "ReduceL2", x, mr_literal_ints(c, (int64_t[]){-1}, 1));
    norm = mr_apply2(c, "Max", norm, mr_literal(c, x->dtype, 1e-6));
    return mr_tflite_from_real(c, mr_apply2(c, "Div", x, norm));
}

static const mr_array *local_response(mr_composer *c)
{
    const int64_t size = 2 * (int64_t)(int32_t)mr_node_int(c->node, "radius", 0) + 1;
    const mr_array *y =
        mr_apply(c, "LRN", MR_OPERANDS(mr_tflite_nchw(c, x_of(c))),
                 MR_ATTRS(MR_INT_ATTR("size", size),
                          MR_FLOAT_ATTR("alpha", mr_node_float(c->node, "alpha", 0) * (float)size),
                          MR_FLOAT_ATTR("beta", mr_node_float(c->node, "beta", 0)),
                          MR_FLOAT_ATTR("bias", mr_node_float(c->node, "bias", 0))));
    return mr_tflite_from_real(c, mr_tflite_nhwc(c, y));
}

static const mr_array *reduce(mr_composer *c)
{
    mr_tflite_list axes;
    if (!mr_tflite_ints(&axes, c, 1, MR_UNKNOWN))
        return mr_compose_unknown();
    const mr_array *x = x_of(c);
    return mr_tflite_from_real(
        c, mr_apply(c, c->detail, MR_OPERANDS(x, mr_tflite_axes(c, axes.at, (size_t)axes.count)),
                    MR_ATTRS(MR_INT_ATTR("keepdims", mr_node_int(c->node, "keep_dims", 0)),
                             MR_INT_ATTR("noop_with_empty_axes", 1))));
}

static const mr_array *arg_max(mr_composer *c)
{
    mr_tflite_list axis;
    if (!mr_tflite_ints(&axis, c, 1, 1))
        return mr_compose_unknown();
    const mr_array *y =
        mr_apply(c, "ArgMax", MR_OPERANDS(c->in[0]),
                 MR_ATTRS(MR_INT_ATTR("axis", axis.at[0]), MR_INT_ATTR("keepdims", 0)));
    return mr_apply_cast(c, y, mr_tflite_result_type(c));
}

#define EACH_WITH(op, count, attributes, definition, with, ...)                            \
    {                                                                                      \
        MR_TFLITE_OP(op, count, count, attributes), MR_COMPOSED_WITH(definition, with),    \
            .flags = MR_OP_ELEMENTWISE | ((count) > 1 ? MR_OP_BROADCASTS : 0), __VA_ARGS__ \
    }
#define EACH(...) EACH_WITH(__VA_ARGS__, )
#define REAL .rule = mr_tflite_domain_real
#define UNARY(op, onnx) EACH(op, 1, "", unary, onnx)
#define BINARY(op, onnx) EACH(op, 2, "", binary, onnx)
#define REDUCTION(op, onnx)                                                    \
    {                                                                          \
        MR_TFLITE_OP(op, 2, 2, "keep_dims:i"), MR_COMPOSED_WITH(reduce, onnx), \
            MR_DOMAINS({MR_OPERAND(1), MR_AXES}), .flags = MR_OP_CHEAP         \
    }

const mr_op mr_ops_tflite_maths[] = {
    EACH_WITH("ADD", 2, "activation:s", add, "Add",
              MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = mr_domain_addend})),
    EACH_WITH("SUB", 2, "activation:s", add, "Sub",
              MR_DOMAINS({MR_OPERAND(0), .rule = mr_domain_minuend})),
    EACH("MUL", 2, "activation:s", multiply, "Mul"),
    EACH_WITH("DIV", 2, "activation:s", binary, "Div",
              MR_DOMAINS({MR_OPERAND(1), MR_NONZERO, REAL})),
    EACH("MAXIMUM", 2, "", on_stored_values, "Max"),
    EACH("MINIMUM", 2, "", on_stored_values, "Min"),
    EACH_WITH("SELECT_V2", 3, "", on_stored_values, "Where",
              MR_DOMAINS({MR_OPERANDS_FROM(1), MR_AS_RESULT})),
    EACH("SQUARED_DIFFERENCE", 2, "", square, NULL),
    EACH("PRELU", 2, "", parametric, NULL),
    EACH("NOT_EQUAL", 2, "", not_equal, "Equal"),
    BINARY("EQUAL", "Equal"),
    BINARY("LESS", "Less"),
    BINARY("LESS_EQUAL", "LessOrEqual"),
    BINARY("GREATER", "Greater"),
    BINARY("GREATER_EQUAL", "GreaterOrEqual"),
    EACH_WITH("POW", 2, "", power, "Pow",
              MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = mr_domain_power})),
    {MR_TFLITE_OP("ADD_N", 1, MR_VARIADIC, ""), MR_COMPOSED(add_all), .flags = MR_OP_ELEMENTWISE},

    EACH("RELU", 1, "", clamp, NULL),
    EACH("RELU6", 1, "", clamp, NULL),
    EACH("RELU_N1_TO_1", 1, "", clamp, NULL),
    EACH("RELU_0_TO_1", 1, "", clamp, NULL),
    EACH("LEAKY_RELU", 1, "alpha:f", leaky, NULL),
    EACH("GELU", 1, "approximate:i", gelu, NULL),
    EACH("SQUARE", 1, "", square, NULL),
    EACH_WITH("RSQRT", 1, "", root, "Reciprocal", MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE, REAL})),
    UNARY("LOGISTIC", "Sigmoid"),
    UNARY("TANH", "Tanh"),
    UNARY("ELU", "Elu"),
    UNARY("HARD_SWISH", "HardSwish"),
    UNARY("EXP", "Exp"),
    EACH_WITH("LOG", 1, "", unary, "Log", MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE, REAL})),
    EACH_WITH("SQRT", 1, "", root, NULL, MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE, REAL})),
    UNARY("NEG", "Neg"),
    UNARY("ABS", "Abs"),
    UNARY("FLOOR", "Floor"),
    UNARY("CEIL", "Ceil"),
    UNARY("ROUND", "Round"),
    UNARY("SIN", "Sin"),
    UNARY("COS", "Cos"),
    EACH_WITH("CAST", 1, "", cast, NULL, MR_DOMAINS({MR_OPERAND(0), MR_AS_RESULT})),
    EACH_WITH("QUANTIZE", 1, "", quantise, NULL, MR_DOMAINS({MR_OPERAND(0), REAL})),
    EACH("DENSIFY", 1, "", cast, NULL), /* the reader has made its operand dense already */
    EACH_WITH("DEQUANTIZE", 1, "", dequantise, NULL, MR_DOMAINS({MR_OPERAND(0), REAL})),

    {MR_TFLITE_OP("SOFTMAX", 1, 1, "beta:f"), MR_COMPOSED(softmax)},
    {MR_TFLITE_OP("LOG_SOFTMAX", 1, 1, ""), MR_COMPOSED_WITH(unary, "LogSoftmax")},
    {MR_TFLITE_OP("L2_NORMALIZATION", 1, 1, "activation:s"), MR_COMPOSED(normalise)},
    {MR_TFLITE_OP("LOCAL_RESPONSE_NORMALIZATION", 1, 1, "radius:i bias:f alpha:f beta:f"),
     MR_COMPOSED(local_response)},
    REDUCTION("MEAN", "ReduceMean"),
    REDUCTION("SUM", "ReduceSum"),
    REDUCTION("REDUCE_MAX", "ReduceMax"),
    REDUCTION("REDUCE_MIN", "ReduceMin"),
    REDUCTION("REDUCE_PROD", "ReduceProd"),
    {MR_TFLITE_OP("ARG_MAX", 2, 2, ""), MR_COMPOSED(arg_max), MR_DOMAINS({MR_OPERAND(1), MR_AXES})},
    {0},
};
