/* PyTorch's activations and transcendental functions. */
#include <math.h>

#include "engine/kernels/maths.h"
#include "engine/ops/aten/elementwise.h"

static const mr_array *clip(mr_composer *c, const mr_array *x, const mr_array *least,
                            const mr_array *most)
{
    return mr_apply(c, "Clip", MR_OPERANDS(x, least, most), MR_NO_ATTRS);
}

/* An integer bound wraps into the type of the result. */
static const mr_array *bound(mr_composer *c, const char *name)
{
    const mr_dtype type = mr_aten_working_type(c);
    const mr_array *x =
        mr_aten_value(c, name, type == MR_I64 ? mr_aten_result_type(c->node) : type);
    return x ? mr_apply_cast(c, x, type) : NULL;
}

static const mr_array *clamp(mr_composer *c)
{
    return mr_aten_result(c,
                          clip(c, mr_aten_argument(c, "self"), bound(c, "min"), bound(c, "max")));
}

static const mr_array *hardtanh(mr_composer *c)
{
    const mr_dtype type = mr_aten_working_type(c);
    return mr_aten_result(c, clip(c, mr_aten_argument(c, "self"),
                                  mr_aten_value_or(c, "min_val", type, -1),
                                  mr_aten_value_or(c, "max_val", type, 1)));
}

static const mr_array *relu6(mr_composer *c)
{
    return mr_aten_result(
        c, clip(c, mr_aten_argument(c, "self"), mr_aten_constant(c, 0), mr_aten_constant(c, 6)));
}

/* ONNX's operators have their constants in float32, so float64 is spelt out here and in `selu`. */
static const mr_array *hardsigmoid(mr_composer *c)
{
    if (c->in[0]->dtype == MR_F64) {
        const mr_array *six = mr_aten_constant(c, 6);
        const mr_array *x = mr_apply2(c, "Add", c->in[0], mr_aten_constant(c, 3));
        return mr_apply2(c, "Div", clip(c, x, mr_aten_constant(c, 0), six), six);
    }
    return mr_aten_result(c, mr_apply(c, "HardSigmoid", MR_OPERANDS(mr_aten_argument(c, "self")),
                                      MR_ATTRS(MR_FLOAT_ATTR("alpha", 1.0F / 6))));
}

static const mr_array *leaky_relu(mr_composer *c)
{
    const mr_array *slope = mr_aten_value_or(c, "negative_slope", mr_aten_working_type(c), 0.01);
    return mr_aten_result(c, mr_apply2(c, "PRelu", mr_aten_argument(c, "self"), slope));
}

static const mr_array *silu(mr_composer *c)
{
    const mr_array *x = mr_aten_argument(c, "self");
    return mr_aten_result(c, mr_apply2(c, "Mul", x, mr_apply1(c, "Sigmoid", x)));
}

static const mr_array *gelu(mr_composer *c)
{
    const char *how = mr_node_string(c->node, "approximate", "none");
    return mr_aten_result(c, mr_apply(c, "Gelu", MR_OPERANDS(mr_aten_argument(c, "self")),
                                      MR_ATTRS(MR_STRING_ATTR("approximate", how))));
}

static const mr_array *clamp_to_tensors(mr_composer *c)
{
    const mr_array *least = bound(c, "min");
    const mr_array *most = bound(c, "max");
    const mr_array *x = mr_aten_argument(c, "self");
    x = least ? mr_apply2(c, "Max", x, least) : x;
    return mr_aten_result(c, most ? mr_apply2(c, "Min", x, most) : x);
}

/* The numbers stand in for arguments that the node lacks. */
static const mr_array *scaled_elu(mr_composer *c, double alpha, double scale)
{
    const mr_dtype type = mr_aten_working_type(c);
    const mr_array *x = mr_aten_argument(c, "self");
    const mr_array *inner = mr_aten_value(c, "input_scale", type);
    const mr_array *zero = mr_aten_constant(c, 0);
    const mr_array *power = mr_apply2(c, "Min", x, zero);
    power = inner ? mr_apply2(c, "Mul", power, inner) : power;
    const mr_array *below = mr_apply1(c, "Elu", power);
    if (inner) /* it may be negative, and Elu is linear above 0 */
        below = mr_aten_where(
            c, mr_apply2(c, "Greater", power, zero),
            mr_apply2(c, "Sub", mr_apply1(c, "Exp", power), mr_aten_constant(c, 1)), below);
    below = mr_apply2(c, "Mul", below, mr_aten_value_or(c, "alpha", type, alpha));
    x = mr_aten_where(c, mr_apply2(c, "Greater", x, zero), x, below);
    return mr_aten_result(c, mr_apply2(c, "Mul", x, mr_aten_value_or(c, "scale", type, scale)));
}

static const mr_array *elu(mr_composer *c)
{
    return scaled_elu(c, 1, 1);
}

static const mr_array *selu(mr_composer *c)
{
    return c->in[0]->dtype == MR_F64 ? scaled_elu(c, 1.6732632423543772, 1.0507009873554805)
                                     : mr_aten_unary(c);
}

static const mr_array *softplus(mr_composer *c)
{
    const mr_array *x = mr_aten_argument(c, "self");
    const mr_array *beta = mr_aten_value_or(c, "beta", mr_aten_working_type(c), 1);
    const mr_array *scaled = mr_apply2(c, "Mul", x, beta);
    const mr_array *linear = mr_apply2(
        c, "Greater", scaled, mr_aten_value_or(c, "threshold", mr_aten_working_type(c), 20));
    return mr_aten_result(
        c,
        mr_aten_where(c, linear, x, mr_apply2(c, "Div", mr_apply1(c, "Softplus", scaled), beta)));
}

/* Functions that ONNX lacks. The logarithms are exact at the powers of their base, since models
 * round them down to pick a bucket. */
typedef struct function {
    double (*of_one)(double x);
    double (*of_two)(double y, double x);
} function;

static double logarithm(double x, double base)
{
    const double y = mr_log(x) / mr_log(base);
    return mr_pow(base, round(y)) == x ? round(y) : y;
}

static double binary_logarithm(double x)
{
    return logarithm(x, 2);
}

static double common_logarithm(double x)
{
    return logarithm(x, 10);
}

static double angle(double y, double x)
{
    double slope = fabs(y / x);
    if (isnan(slope) && !isnan(x) && !isnan(y))
        slope = y == 0 ? 0 : 1;
    return copysign(signbit(x) ? M_PI - mr_atan(slope) : mr_atan(slope), y);
}

static const mr_array *evaluate(mr_composer *c)
{
    const function *f = c->detail;
    const mr_array *a = mr_apply_cast(c, c->in[0], MR_F64);
    const mr_array *b = f->of_two ? mr_apply_cast(c, mr_aten_needed(c, "other"), MR_F64) : a;
    mr_shape shape = a->shape;
    if (c->status != MR_OK || (c->status = mr_broadcast(&shape, &b->shape, c->err)) != MR_OK)
        return mr_compose_unknown();
    const double *first = mr_aten_spread(c, a, &shape)->data;
    const double *second = mr_aten_spread(c, b, &shape)->data;
    mr_array *y = mr_compose_array(c, MR_F64, &shape);
    for (int64_t i = y->data ? mr_shape_count(&shape) : 0; i-- > 0;)
        ((double *)y->data)[i] = f->of_two ? f->of_two(first[i], second[i]) : f->of_one(first[i]);
    return mr_aten_result(c, y);
}

#define ONNX(name) AS(mr_aten_unary, name)
#define OWN(...) AS(evaluate, (&(const function){__VA_ARGS__}))
#define WITHIN(least, most) MR_DOMAINS({MR_OPERAND(0), MR_RANGE(least, most)})

const mr_op mr_ops_aten_functions[] = {
    UNARY("relu", ONNX("Relu")),
    UNARY("sigmoid", ONNX("Sigmoid")),
    UNARY("tanh", ONNX("Tanh")),
    UNARY("hardswish", ONNX("HardSwish")),
    UNARY("mish", ONNX("Mish")),
    BOTH("selu", "", "", AS(selu, "Selu")),
    BOTH("relu6", "", "", AS(relu6, NULL)),
    BOTH("silu", "", "", AS(silu, NULL)),
    BOTH("hardsigmoid", "", "", AS(hardsigmoid, NULL)),
    BOTH("gelu", "", "approximate:s", AS(gelu, NULL)),
    BOTH("elu", "", "alpha:s scale:s input_scale:s", AS(elu, NULL)),
    BOTH("leaky_relu", "", "negative_slope:s", AS(leaky_relu, NULL)),
    BOTH("hardtanh", "", "min_val:s max_val:s", AS(hardtanh, NULL)),
    BOTH("clamp", "", "min:s max:s", AS(clamp, NULL), .corrected_in = 2,
         .corrected_for = "an integer bound that the tensor's type cannot hold"),
    BOTH("clip", "", "min:s max:s", AS(clamp, NULL)),
    BOTH("clamp_min", "", "min:s", AS(clamp, NULL)),
    BOTH("clamp_max", "", "max:s", AS(clamp, NULL)),
    BOTH("clamp", ".Tensor", "", AS(clamp_to_tensors, NULL)),
    EACH("softplus", "beta:s threshold:s", AS(softplus, NULL)),

    UNARY("exp", ONNX("Exp")),
    UNARY("expm1", OWN(.of_one = mr_expm1)),
    UNARY("log", ONNX("Log"), POSITIVE),
    UNARY("log1p", OWN(.of_one = mr_log1p), POSITIVE),
    UNARY("log2", OWN(.of_one = binary_logarithm), POSITIVE),
    UNARY("log10", OWN(.of_one = common_logarithm), POSITIVE),
    UNARY("erf", ONNX("Erf")),
    UNARY("sin", ONNX("Sin")),
    UNARY("cos", ONNX("Cos")),
    UNARY("tan", ONNX("Tan"), WITHIN(-1, 1)),
    UNARY("asin", ONNX("Asin"), WITHIN(-1, 1)),
    UNARY("acos", ONNX("Acos"), WITHIN(-1, 1)),
    UNARY("atan", ONNX("Atan")),
    UNARY("atan2", OWN(.of_two = angle)),
    UNARY("sinh", ONNX("Sinh")),
    UNARY("cosh", ONNX("Cosh")),
    UNARY("asinh", ONNX("Asinh")),
    UNARY("acosh", ONNX("Acosh"), WITHIN(1, 4)),
    UNARY("atanh", ONNX("Atanh"), WITHIN(-0.9, 0.9)),
    {0},
};
