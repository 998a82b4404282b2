/* PyTorch's operators that work element by element. They compute in float32, float64 or int64, and
 * round once to the type that the file records. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/ops/aten/elementwise.h"

/* The other operand of a sum or a difference, or the number that stands in its place. */
static double offset_of(const mr_domain_query *q)
{
    const double number = strtod(mr_node_string(q->node, "other", "nan"), NULL);
    return mr_node_attr(q->node, "alpha") ? (double)NAN
                                          : mr_operand_number(q->node, 1 - q->slot, number);
}

static mr_values addend(const mr_domain_query *q)
{
    return mr_values_before_offset(q, offset_of(q));
}

static mr_values minuend(const mr_domain_query *q)
{
    return mr_values_before_offset(q, -offset_of(q));
}

static mr_values base_values(const mr_domain_query *q)
{
    const bool whole = fmod(strtod(mr_node_string(q->node, "exponent", "nan"), NULL), 1) == 0;
    return whole ? (mr_values){0} : q->domain->values;
}

mr_dtype mr_aten_working_type(const mr_composer *c)
{
    const mr_dtype result = mr_aten_result_type(c->node);
    bool real = mr_dtype_is_float(result) || mr_aten_is_real(mr_node_string(c->node, "other", ""));
    bool wide = result == MR_F64;
    for (int i = 0; i < c->in_count; i++) {
        real |= c->in[i] && mr_dtype_is_float(c->in[i]->dtype);
        /* A scalar takes the precision of a real result. */
        wide |= c->in[i] && c->in[i]->dtype == MR_F64 &&
                (c->in[i]->shape.rank > 0 || !mr_dtype_is_float(result));
    }
    if (wide)
        return MR_F64;
    return real ? MR_F32 : MR_I64;
}

const mr_array *mr_aten_unary(mr_composer *c)
{
    return mr_aten_result(c, mr_apply1(c, c->detail, mr_aten_argument(c, "self")));
}

static const mr_array *binary(mr_composer *c)
{
    const mr_array *other = mr_aten_argument(c, "other");
    const mr_array *alpha = mr_aten_value(c, "alpha", mr_aten_working_type(c));
    if (alpha)
        other = mr_apply2(c, "Mul", other, alpha);
    return mr_aten_result(c, mr_apply2(c, c->detail, mr_aten_argument(c, "self"), other));
}

static const mr_array *subtract_from(mr_composer *c)
{
    const mr_array *self = mr_apply2(c, "Mul", mr_aten_argument(c, "self"),
                                     mr_aten_value_or(c, "alpha", mr_aten_working_type(c), 1));
    return mr_aten_result(c, mr_apply2(c, "Sub", mr_aten_argument(c, "other"), self));
}

static int kind_of(mr_dtype dtype)
{
    return mr_dtype_is_float(dtype) ? 2 : dtype != MR_BOOL;
}

/* The type that an argument asks for, and its say among those of its kind: a number has less than a
 * scalar tensor, and that less than any other. A Scalar is a number even if it is symbolic. */
typedef struct claim {
    mr_dtype dtype;
    int say;
} claim;

static claim claim_of(const mr_composer *c, const char *name)
{
    const mr_array *x = mr_aten_tensor(c, name);
    const char *scalar = strstr(c->node->op, ".Scalar_Tensor") ? "self" : "other";
    if (x && !(strstr(c->node->op, ".Scalar") && strcmp(name, scalar) == 0))
        return (claim){x->dtype, 3 * kind_of(x->dtype) + 1 + (x->shape.rank > 0)};
    const bool real =
        x ? mr_dtype_is_float(x->dtype) : mr_aten_is_real(mr_node_string(c->node, name, ""));
    return (claim){real ? MR_F32 : MR_I64, 3 * (1 + real)};
}

typedef struct pair {
    const mr_array *self;
    const mr_array *other;
} pair;

static const mr_array *by_way_of(mr_composer *c, const char *name, mr_dtype dtype)
{
    return mr_apply_cast(c, mr_aten_present(c, mr_aten_value(c, name, dtype), name),
                         mr_aten_working_type(c));
}

/* Both are first converted to the type of the one that has more say, and so may be rounded, or wrap
 * around. */
static pair promoted_pair(mr_composer *c)
{
    const claim a = claim_of(c, "self");
    const claim b = claim_of(c, "other");
    const mr_dtype stronger = a.say > b.say ? a.dtype : b.dtype;
    const mr_dtype common = a.say == b.say ? mr_aten_working_type(c) : stronger;
    const mr_array *self = by_way_of(c, "self", common);
    return (pair){self, by_way_of(c, "other", common)};
}

static const mr_array *extreme(mr_composer *c)
{
    const pair x = promoted_pair(c);
    return mr_aten_result(c, mr_apply2(c, c->detail, x.self, x.other));
}

/* Without a detail, it is "not equal". */
static const mr_array *compare(mr_composer *c)
{
    const pair x = promoted_pair(c);
    const mr_array *y = mr_apply2(c, c->detail ? c->detail : "Equal", x.self, x.other);
    return mr_aten_result(c, c->detail ? y : mr_apply1(c, "Not", y));
}

static const mr_array *logical(mr_composer *c)
{
    const mr_array *a = mr_apply_cast(c, c->in[0], MR_BOOL);
    const mr_array *b = mr_aten_value(c, "other", MR_BOOL);
    return mr_aten_result(c, b ? mr_apply2(c, c->detail, a, b) : mr_apply1(c, c->detail, a));
}

static const mr_array *invert(mr_composer *c)
{
    return mr_apply1(c, c->in[0]->dtype == MR_BOOL ? "Not" : "BitwiseNot", c->in[0]);
}

static const mr_array *classify(mr_composer *c)
{
    return mr_apply1(c, c->detail,
                     mr_dtype_is_float(c->in[0]->dtype) ? c->in[0]
                                                        : mr_apply_cast(c, c->in[0], MR_F32));
}

static const mr_array *to_whole(mr_composer *c)
{
    return mr_dtype_is_float(c->in[0]->dtype) ? mr_aten_unary(c) : c->in[0];
}

/* That of NaN is 0. */
static const mr_array *sign(mr_composer *c)
{
    const mr_array *x = mr_aten_argument(c, "self");
    return mr_aten_result(c, mr_aten_where(c, mr_apply2(c, "Equal", x, x), mr_apply1(c, "Sign", x),
                                           mr_aten_constant(c, 0)));
}

static const mr_array *truncated(mr_composer *c, const mr_array *x)
{
    if (!mr_dtype_is_float(x->dtype))
        return x;
    return mr_aten_where(c, mr_apply2(c, "Less", x, mr_aten_constant(c, 0)),
                         mr_apply1(c, "Ceil", x), mr_apply1(c, "Floor", x));
}

static const mr_array *truncate_self(mr_composer *c)
{
    return mr_aten_result(c, truncated(c, mr_aten_argument(c, "self")));
}

/* The remainder with the sign of the dividend. */
static const mr_array *rest_of(mr_composer *c, pair x)
{
    return mr_apply(c, "Mod", MR_OPERANDS(x.self, x.other), MR_ATTRS(MR_INT_ATTR("fmod", 1)));
}

/* Where that remainder and the divisor have opposite signs, so that flooring goes one further. */
static const mr_array *overshoots(mr_composer *c, const mr_array *rest, const mr_array *divisor)
{
    const mr_array *signs =
        mr_apply2(c, "Mul", mr_apply1(c, "Sign", rest), mr_apply1(c, "Sign", divisor));
    return mr_apply2(c, "Less", signs, mr_literal(c, divisor->dtype, 0));
}

const mr_array *mr_aten_floored_rest(mr_composer *c, const mr_array *x, const mr_array *divisor)
{
    const mr_array *rest = rest_of(c, (pair){x, divisor});
    const mr_array *further = overshoots(c, rest, divisor);
    return mr_aten_where(c, further, mr_apply2(c, "Add", rest, divisor), rest);
}

/* With a detail, the result has the sign of the divisor. */
static const mr_array *modulo(mr_composer *c)
{
    const pair x = promoted_pair(c);
    return mr_aten_result(c, c->detail ? mr_aten_floored_rest(c, x.self, x.other) : rest_of(c, x));
}

/* Flooring goes by the exact remainder, as in Python: the rounded quotient may be whole too soon.
 * PyTorch does not round a scalar divisor to 16 bits. */
static const mr_array *divide(mr_composer *c)
{
    const char *mode = mr_node_string(c->node, "rounding_mode", c->detail);
    const pair x = mr_dtype_is_float(mr_aten_result_type(c->node))
                       ? (pair){mr_aten_argument(c, "self"), mr_aten_argument(c, "other")}
                       : promoted_pair(c);
    const mr_array *quotient = mr_apply2(c, "Div", x.self, x.other);
    if (!mode || strcmp(mode, "floor") != 0)
        return mr_aten_result(c, mode ? truncated(c, quotient) : quotient);
    const mr_array *rest = rest_of(c, x);
    if (mr_dtype_is_float(x.self->dtype))
        quotient = mr_aten_where(
            c, mr_apply2(c, "Equal", x.other, mr_aten_constant(c, 0)), quotient,
            mr_apply1(c, "Round", mr_apply2(c, "Div", mr_apply2(c, "Sub", x.self, rest), x.other)));
    const mr_array *further = overshoots(c, rest, x.other);
    return mr_aten_result(
        c, mr_apply2(c, "Sub", quotient, mr_apply_cast(c, further, mr_aten_working_type(c))));
}

static const mr_array *square(mr_composer *c)
{
    const mr_array *x = mr_aten_argument(c, "self");
    return mr_aten_result(c, mr_apply2(c, "Mul", x, x));
}

static const mr_array *choose(mr_composer *c)
{
    const mr_dtype type = mr_aten_result_type(c->node);
    return mr_aten_where(c, mr_apply_cast(c, c->in[0], MR_BOOL),
                         mr_aten_present(c, mr_aten_value(c, "self", type), "self"),
                         mr_aten_present(c, mr_aten_value(c, "other", type), "other"));
}

static const mr_array *power(mr_composer *c)
{
    /* PyTorch takes a root for these, which differs from a power at minus infinity. */
    const double exponent = strtod(mr_node_string(c->node, "exponent", "nan"), NULL);
    const mr_array *x = mr_aten_argument(c, "self");
    /* Among integers a negative power of 0 is 0, as that of 2 is. */
    if (x->dtype == MR_I64) {
        const mr_array *zero = mr_aten_constant(c, 0);
        const mr_array *pole =
            mr_apply2(c, "And", mr_apply2(c, "Equal", x, zero),
                      mr_apply2(c, "Less", mr_aten_argument(c, "exponent"), zero));
        x = mr_aten_where(c, pole, mr_aten_constant(c, 2), x);
    }
    if (fabs(exponent) != 0.5)
        return mr_aten_result(c, mr_apply2(c, "Pow", x, mr_aten_argument(c, "exponent")));
    x = mr_apply1(c, "Sqrt", x);
    return mr_aten_result(c, exponent < 0 ? mr_apply1(c, "Reciprocal", x) : x);
}

static const mr_array *inverse_root(mr_composer *c)
{
    return mr_aten_result(
        c, mr_apply1(c, "Reciprocal", mr_apply1(c, "Sqrt", mr_aten_argument(c, "self"))));
}

/* The argument named by the detail, or zero, in the type of the result and the shape of `self`. */
static const mr_array *assign(mr_composer *c)
{
    const mr_dtype type = mr_aten_result_type(c->node);
    const mr_array *x = c->detail ? mr_aten_present(c, mr_aten_value(c, c->detail, type), c->detail)
                                  : mr_literal(c, type, 0);
    return mr_aten_spread(c, x, &c->in[0]->shape);
}

static const mr_array *masked_fill(mr_composer *c)
{
    const mr_array *value = mr_aten_value(c, "value", c->in[0]->dtype);
    return mr_apply(
        c, "Where",
        MR_OPERANDS(mr_aten_needed(c, "mask"), mr_aten_present(c, value, "value"), c->in[0]),
        MR_NO_ATTRS);
}

/* `self` is a number where a decomposition has exchanged the operands, as of 1 - x. */
#define NUMBERS "self:s other:s "
#define OTHER NUMBERS "alpha:s"
#define BINARY(op, ...)                                            \
    EACH_WITH(MR_OP_BROADCASTS, op ".Tensor", OTHER, __VA_ARGS__), \
        EACH(op "_.Tensor", OTHER, __VA_ARGS__), BOTH(op, ".Scalar", OTHER, __VA_ARGS__)
#define ARITHMETIC(op, ...) BINARY(op, __VA_ARGS__), EACH(op ".out", OTHER, __VA_ARGS__)
#define BITWISE(op, ...)                                                               \
    BINARY("bitwise_" op, __VA_ARGS__), EACH("__" op "__.Tensor", OTHER, __VA_ARGS__), \
        EACH("__" op "__.Scalar", OTHER, __VA_ARGS__),                                 \
        EACH("__i" op "__.Tensor", OTHER, __VA_ARGS__)
#define PAIR(op, ...) EACH_WITH(MR_OP_BROADCASTS, op, "", __VA_ARGS__)
#define LOGICAL(op, onnx) BOTH("logical_" op, "", "", AS(logical, onnx))
#define FILLS(with) AS(assign, with), .shape_only = MR_OPERAND(0)
#define CONVERTS AS(assign, "self"), MR_DOMAINS({MR_OPERAND(0), MR_AS_RESULT})
#define MAY_CONVERT(op, unread)                                                      \
    EACH(op, "copy:i " MR_ATEN_PLACE, CONVERTS, .aliasing = MR_ALIASES_IF_UNCHANGED, \
         .shape_only = (unread))
#define DIVISOR MR_DOMAINS({MR_OPERAND(1), MR_NONZERO})
#define COMPARES(onnx)                    \
    AS(compare, onnx), .corrected_in = 2, \
                       .corrected_for = "a number that the tensor's type cannot hold"
#define WITH_ALPHA(onnx) AS(binary, onnx), .corrected_in = 2, .corrected_for = "a symbolic alpha"
#define POWER AS(power, NULL), MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE, .rule = base_values})
/* ExecuTorch's. The order of the axes in memory changes no element. `reorders` says that the
 * operand has another. */
#define DIM_ORDER(op)                                                                          \
    {                                                                                          \
        .name = (op), .domain = "dim_order_ops", .since = 1, .min_inputs = 1, .max_inputs = 2, \
        .dtypes = MR_MOVABLE, .attrs = MR_ATEN_OWN "dim_order:I reorders:i " MR_ATEN_PLACE,    \
        .result_types = mr_aten_result_types, .flags = MR_OP_ELEMENTWISE, CONVERTS             \
    }

const mr_op mr_ops_aten_elementwise[] = {
    UNARY("neg", AS(mr_aten_unary, "Neg")),
    UNARY("abs", AS(mr_aten_unary, "Abs")),
    UNARY("sqrt", AS(mr_aten_unary, "Sqrt"), POSITIVE),
    UNARY("reciprocal", AS(mr_aten_unary, "Reciprocal"), MR_DOMAINS({MR_OPERAND(0), MR_NONZERO})),
    UNARY("rsqrt", AS(inverse_root, NULL), POSITIVE),
    UNARY("square", AS(square, NULL)),
    UNARY("sign", AS(sign, NULL)),
    UNARY("ceil", AS(to_whole, "Ceil")),
    UNARY("floor", AS(to_whole, "Floor")),
    UNARY("round", AS(to_whole, "Round")),
    UNARY("trunc", AS(truncate_self, NULL)),
    UNARY("bitwise_not", AS(invert, NULL)),
    EACH("isnan", "", AS(classify, "IsNaN")),
    EACH("isinf", "", AS(classify, "IsInf")),

    ARITHMETIC("add", WITH_ALPHA("Add"),
               MR_DOMAINS({MR_OPERAND(0) | MR_OPERAND(1), .rule = addend})),
    ARITHMETIC("sub", WITH_ALPHA("Sub"), MR_DOMAINS({MR_OPERAND(0), .rule = minuend})),
    ARITHMETIC("mul", AS(binary, "Mul")),
    ARITHMETIC("div", AS(binary, "Div"), DIVISOR),
    EACH("rsub.Tensor", OTHER, AS(subtract_from, NULL)),
    EACH("rsub.Scalar", OTHER, AS(subtract_from, NULL)),
    BOTH("div", ".Tensor_mode", NUMBERS "rounding_mode:s", AS(divide, NULL), DIVISOR),
    BOTH("div", ".Scalar_mode", "other:s rounding_mode:s", AS(divide, NULL)),
    BOTH("floor_divide", "", NUMBERS, AS(divide, "floor"), DIVISOR),
    EACH("floor_divide_.Tensor", "other:s", AS(divide, "floor"), DIVISOR),
    BINARY("fmod", AS(modulo, NULL), DIVISOR),
    BINARY("remainder", AS(modulo, "floor"), DIVISOR),
    EACH("remainder.Scalar_Tensor", NUMBERS, AS(modulo, "floor"),
         MR_DOMAINS({MR_OPERAND(0), MR_NONZERO})),
    EACH("pow.Tensor_Scalar", "exponent:s", POWER),
    EACH("pow_.Scalar", "exponent:s", POWER),
    PAIR("pow.Tensor_Tensor", POWER),
    EACH("pow_.Tensor", "", POWER),
    EACH("pow.Scalar", "self:s", POWER),
    PAIR("maximum", AS(extreme, "Max")),
    PAIR("minimum", AS(extreme, "Min")),
    PAIR("max.other", AS(extreme, "Max")),
    PAIR("min.other", AS(extreme, "Min")),

    BINARY("eq", COMPARES("Equal")),
    BINARY("ne", COMPARES(NULL)),
    BINARY("lt", COMPARES("Less")),
    BINARY("le", COMPARES("LessOrEqual")),
    BINARY("gt", COMPARES("Greater")),
    BINARY("ge", COMPARES("GreaterOrEqual")),
    BITWISE("and", AS(binary, "BitwiseAnd")),
    BITWISE("or", AS(binary, "BitwiseOr")),
    BITWISE("xor", AS(binary, "BitwiseXor")),
    LOGICAL("and", "And"),
    LOGICAL("or", "Or"),
    LOGICAL("xor", "Xor"),
    LOGICAL("not", "Not"),
    PAIR("where.self", AS(choose, NULL)),
    EACH("where.ScalarSelf", "self:s", AS(choose, NULL)),
    EACH("where.ScalarOther", "other:s", AS(choose, NULL)),
    EACH("where.Scalar", "self:s other:s", AS(choose, NULL)),

    BOTH("copy", "", "src:s non_blocking:i", FILLS("src")),
    BOTH("fill", ".Tensor", "", FILLS("value")),
    BOTH("fill", ".Scalar", "value:s", FILLS("value")),
    BOTH("zero", "", "", FILLS(NULL)),
    /* Not PyTorch's: it stands for a write that has reached an input or a weight. */
    EACH("write_through", "", FILLS(NULL)),
    BOTH("masked_fill", ".Scalar", "value:s", AS(masked_fill, NULL)),
    BOTH("masked_fill", ".Tensor", "", AS(masked_fill, NULL)),
    MAY_CONVERT("to.dtype", 0),
    MAY_CONVERT("to.dtype_layout", 0),
    MAY_CONVERT("to.device", 0),
    MAY_CONVERT("to.other", MR_OPERAND(1)),
    MAY_CONVERT("type_as", MR_OPERAND(1)),
    EACH("_to_copy", MR_ATEN_PLACE, CONVERTS),
    DIM_ORDER("_to_dim_order_copy"),
    DIM_ORDER("_clone_dim_order"),
    {0},
};
