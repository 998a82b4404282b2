/* The arguments of PyTorch's operators, and those operators that work element by element. They
 * compute in float32, float64 or int64, and round once to the type that the file records. */
#include "engine/ops/aten/aten.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

mr_dtype mr_aten_result_type(const mr_node *node)
{
    const char *name = mr_node_string(node, "result_type", "");
    for (int dtype = 1; dtype < MR_DTYPE_COUNT; dtype++)
        if (strcmp(name, mr_dtype_name((mr_dtype)dtype)) == 0)
            return (mr_dtype)dtype;
    return MR_DTYPE_UNKNOWN;
}

void mr_aten_result_types(mr_call *call)
{
    if (mr_call_output(call, 0))
        call->out[0]->dtype = mr_aten_result_type(call->node);
}

const mr_array *mr_aten_result(mr_composer *c, const mr_array *x)
{
    return mr_apply_cast(c, x, mr_aten_result_type(c->node));
}

/* The first slot from `from` on that belongs to an argument, or in_count. */
static int slot_of(const mr_composer *c, const char *name, int from)
{
    const mr_attr *names = mr_node_attr(c->node, "operands");
    for (int slot = from; names && slot < c->in_count && (size_t)slot < names->count; slot++)
        if (strcmp(names->strings[slot].bytes, name) == 0)
            return slot;
    return c->in_count;
}

const mr_array *mr_aten_tensor(const mr_composer *c, const char *name)
{
    const int slot = slot_of(c, name, 0);
    return slot < c->in_count ? c->in[slot] : NULL;
}

static const mr_array *present(mr_composer *c, const mr_array *x, const char *name)
{
    return x ? x : mr_compose_fail(c, MR_INVALID, "the argument '%s' is missing", name);
}

const mr_array *mr_aten_needed(mr_composer *c, const char *name)
{
    return present(c, mr_aten_tensor(c, name), name);
}

static bool is_real(const char *number)
{
    return number[strspn(number, "-0123456789")] != '\0';
}

const mr_array *mr_aten_value(mr_composer *c, const char *name, mr_dtype dtype)
{
    const mr_array *x = mr_aten_tensor(c, name);
    const char *number = mr_node_string(c->node, name, NULL);
    if (!x && number && is_real(number))
        return mr_literal(c, dtype, strtod(number, NULL));
    if (!x && number)
        x = mr_compose_reshaped(c, mr_literal_ints(c, &(int64_t){strtoll(number, NULL, 10)}, 1),
                                &(mr_shape){0});
    return x ? mr_apply_cast(c, x, dtype) : NULL;
}

const mr_array *mr_aten_value_or(mr_composer *c, const char *name, mr_dtype dtype, double otherwise)
{
    const mr_array *x = mr_aten_value(c, name, dtype);
    return x ? x : mr_literal(c, dtype, otherwise);
}

static int64_t integer_in(const mr_array *x)
{
    const bool known = x && x->data && x->dtype == MR_I64 && x->shape.rank == 0;
    return known ? *(const int64_t *)x->data : MR_ATEN_OPEN;
}

int64_t mr_aten_int(const mr_composer *c, const char *name, int64_t otherwise)
{
    const mr_array *x = mr_aten_tensor(c, name);
    return x ? integer_in(x) : mr_node_int(c->node, name, otherwise);
}

mr_shape mr_aten_ints(mr_composer *c, const char *name)
{
    const mr_attr *attr = mr_node_attr(c->node, name);
    mr_shape list = {0};
    if (attr && attr->count > MR_MAX_RANK)
        mr_compose_fail(c, MR_UNSUPPORTED, "more than %d entries in '%s'", MR_MAX_RANK, name);
    else if (attr)
        list.rank = (int)attr->count;
    for (int i = 0, slot = -1; i < list.rank; i++) {
        list.dims[i] = attr->ints[i];
        if (list.dims[i] == MR_ATEN_OPEN && (slot = slot_of(c, name, slot + 1)) < c->in_count)
            list.dims[i] = integer_in(c->in[slot]);
    }
    return list;
}

mr_shape mr_aten_sizes(mr_composer *c, const char *name)
{
    mr_shape sizes = mr_aten_ints(c, name);
    for (int i = 0; i < sizes.rank; i++) {
        if (sizes.dims[i] < 0 && sizes.dims[i] != MR_ATEN_OPEN)
            mr_compose_fail(c, MR_INVALID, "'%s' has a negative entry", name);
        if (sizes.dims[i] < 0)
            sizes.dims[i] = MR_UNKNOWN;
    }
    return sizes;
}

int mr_aten_axis(mr_composer *c, int64_t axis, int rank)
{
    int found = 0;
    if (c->status == MR_OK)
        c->status = mr_axis(&found, axis, rank ? rank : 1, c->err);
    return c->status == MR_OK ? found : 0;
}

const mr_array *mr_aten_spread(mr_composer *c, const mr_array *x, const mr_shape *shape)
{
    if (!mr_shape_known(shape))
        return mr_compose_array(c, x->dtype, shape);
    if (mr_shape_same(&x->shape, shape))
        return x;
    const mr_array *sizes = mr_literal_ints(c, shape->dims, shape->rank);
    return mr_compose_reshaped(c, mr_apply2(c, "Expand", x, sizes), shape);
}

static bool is_argument(const mr_domain_query *q, const char *name)
{
    const mr_attr *names = mr_node_attr(q->node, "operands");
    return names && names->strings && (size_t)q->slot < names->count &&
           strcmp(names->strings[q->slot].bytes, name) == 0;
}

mr_values mr_aten_domain_indices(const mr_domain_query *q)
{
    if (!is_argument(q, "indices") || q->node->inputs[q->slot]->value.dtype == MR_BOOL)
        return (mr_values){0};
    return mr_values_between(0, mr_operand_extent(q->node, 0, q->slot - 1) - 1);
}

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

static mr_dtype working_type(const mr_composer *c)
{
    const mr_dtype result = mr_aten_result_type(c->node);
    bool real = mr_dtype_is_float(result) || is_real(mr_node_string(c->node, "other", ""));
    bool wide = result == MR_F64;
    for (int i = 0; i < c->in_count; i++) {
        real |= c->in[i] && mr_dtype_is_float(c->in[i]->dtype);
        wide |= c->in[i] && c->in[i]->dtype == MR_F64;
    }
    if (wide)
        return MR_F64;
    return real ? MR_F32 : MR_I64;
}

static const mr_array *argument(mr_composer *c, const char *name)
{
    return present(c, mr_aten_value(c, name, working_type(c)), name);
}

static const mr_array *constant(mr_composer *c, double value)
{
    return mr_literal(c, working_type(c), value);
}

static const mr_array *unary(mr_composer *c)
{
    return mr_aten_result(c, mr_apply1(c, c->detail, argument(c, "self")));
}

static const mr_array *binary(mr_composer *c)
{
    const mr_array *other = argument(c, "other");
    if (mr_node_attr(c->node, "alpha"))
        other = mr_apply2(c, "Mul", other, argument(c, "alpha"));
    return mr_aten_result(c, mr_apply2(c, c->detail, argument(c, "self"), other));
}

static const mr_array *unequal(mr_composer *c)
{
    const mr_array *equal = mr_apply2(c, "Equal", argument(c, "self"), argument(c, "other"));
    return mr_aten_result(c, mr_apply1(c, "Not", equal));
}

static const mr_array *power(mr_composer *c)
{
    return mr_aten_result(c, mr_apply2(c, "Pow", argument(c, "self"), argument(c, "exponent")));
}

static const mr_array *inverse_root(mr_composer *c)
{
    return mr_aten_result(c, mr_apply1(c, "Reciprocal", mr_apply1(c, "Sqrt", argument(c, "self"))));
}

static const mr_array *clip(mr_composer *c, const mr_array *x, const mr_array *least,
                            const mr_array *most)
{
    return mr_apply(c, "Clip", MR_OPERANDS(x, least, most), MR_NO_ATTRS);
}

static const mr_array *clamp(mr_composer *c)
{
    const mr_dtype type = working_type(c);
    return mr_aten_result(c, clip(c, argument(c, "self"), mr_aten_value(c, "min", type),
                                  mr_aten_value(c, "max", type)));
}

static const mr_array *hardtanh(mr_composer *c)
{
    const mr_dtype type = working_type(c);
    return mr_aten_result(c, clip(c, argument(c, "self"), mr_aten_value_or(c, "min_val", type, -1),
                                  mr_aten_value_or(c, "max_val", type, 1)));
}

static const mr_array *relu6(mr_composer *c)
{
    return mr_aten_result(c, clip(c, argument(c, "self"), constant(c, 0), constant(c, 6)));
}

static const mr_array *hardsigmoid(mr_composer *c)
{
    return mr_aten_result(c, mr_apply(c, "HardSigmoid", MR_OPERANDS(argument(c, "self")),
                                      MR_ATTRS(MR_FLOAT_ATTR("alpha", 1.0F / 6))));
}

static const mr_array *leaky_relu(mr_composer *c)
{
    const mr_array *slope = mr_aten_value_or(c, "negative_slope", working_type(c), 0.01);
    return mr_aten_result(c, mr_apply2(c, "PRelu", argument(c, "self"), slope));
}

static const mr_array *silu(mr_composer *c)
{
    const mr_array *x = argument(c, "self");
    return mr_aten_result(c, mr_apply2(c, "Mul", x, mr_apply1(c, "Sigmoid", x)));
}

static const mr_array *gelu(mr_composer *c)
{
    const char *how = mr_node_string(c->node, "approximate", "none");
    return mr_aten_result(c, mr_apply(c, "Gelu", MR_OPERANDS(argument(c, "self")),
                                      MR_ATTRS(MR_STRING_ATTR("approximate", how))));
}

/* The argument named by the detail, or zero, in the type of the result and the shape of `self`. */
static const mr_array *assign(mr_composer *c)
{
    const mr_dtype type = mr_aten_result_type(c->node);
    const mr_array *x = c->detail ? present(c, mr_aten_value(c, c->detail, type), c->detail)
                                  : mr_literal(c, type, 0);
    return mr_aten_spread(c, x, &c->in[0]->shape);
}

static const mr_array *masked_fill(mr_composer *c)
{
    const mr_array *value = mr_aten_value(c, "value", c->in[0]->dtype);
    return mr_apply(c, "Where",
                    MR_OPERANDS(mr_aten_needed(c, "mask"), present(c, value, "value"), c->in[0]),
                    MR_NO_ATTRS);
}

/* Python's arithmetic on symbolic sizes. */
static const mr_array *on_sizes(mr_composer *c)
{
    const mr_array *a = argument(c, "a");
    const mr_array *b = argument(c, "b");
    if (strcmp(c->detail, "Div") == 0)
        a = mr_apply2(c, "Sub", a, mr_apply2(c, "Mod", a, b));
    return mr_aten_result(c, mr_apply2(c, c->detail, a, b));
}

/* The last arguments of these macros are further members of the descriptor. */
#define EACH_WITH(more_flags, op, attributes, ...)                                         \
    {                                                                                      \
        MR_ATEN(op, 1, attributes), .flags = MR_OP_ELEMENTWISE | (more_flags), __VA_ARGS__ \
    }
#define EACH(...) EACH_WITH(0, __VA_ARGS__)
#define BOTH(op, overload, ...) EACH(op overload, __VA_ARGS__), EACH(op "_" overload, __VA_ARGS__)
#define UNARY(op, ...) BOTH(op, "", "", __VA_ARGS__), EACH(op ".out", "", __VA_ARGS__)
#define OTHER "other:s alpha:s"
#define BINARY(op, ...)                                            \
    EACH_WITH(MR_OP_BROADCASTS, op ".Tensor", OTHER, __VA_ARGS__), \
        EACH(op "_.Tensor", OTHER, __VA_ARGS__), BOTH(op, ".Scalar", OTHER, __VA_ARGS__)
#define ARITHMETIC(op, ...) BINARY(op, __VA_ARGS__), EACH(op ".out", OTHER, __VA_ARGS__)
#define BITWISE(op, ...)                                    \
    EACH("__" op "__.Tensor", "other:s", __VA_ARGS__),      \
        EACH("__i" op "__.Tensor", "other:s", __VA_ARGS__), \
        BOTH("bitwise_" op, ".Tensor", "other:s", __VA_ARGS__)
#define AS(definition, with) MR_COMPOSED_WITH(definition, with)
#define FILLS(with) AS(assign, with), .shape_only = MR_OPERAND(0)
#define CONVERTS AS(assign, "self"), MR_DOMAINS({MR_OPERAND(0), MR_AS_RESULT})
#define POSITIVE MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE})
#define POWER AS(power, NULL), MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE, .rule = base_values})
#define SIZES(module, op, onnx)                                                                 \
    {                                                                                           \
        .name = (op), .domain = (module), .since = 1, .min_inputs = 1, .max_inputs = 2,         \
        .attrs = "a:s b:s operands:S result_type:s source:s code:s", .dtypes = MR_ONLY(MR_I64), \
        .result_types = mr_aten_result_types, MR_COMPOSED_WITH(on_sizes, onnx),                 \
        .flags = MR_OP_ELEMENTWISE                                                              \
    }

const mr_op mr_ops_aten[] = {
    UNARY("relu", AS(unary, "Relu")),
    UNARY("sigmoid", AS(unary, "Sigmoid")),
    UNARY("tanh", AS(unary, "Tanh")),
    UNARY("hardswish", AS(unary, "HardSwish")),
    UNARY("neg", AS(unary, "Neg")),
    UNARY("abs", AS(unary, "Abs")),
    UNARY("exp", AS(unary, "Exp")),
    UNARY("log", AS(unary, "Log"), POSITIVE),
    UNARY("sqrt", AS(unary, "Sqrt"), POSITIVE),
    UNARY("sin", AS(unary, "Sin")),
    UNARY("cos", AS(unary, "Cos")),
    BOTH("rsqrt", "", "", AS(inverse_root, NULL), POSITIVE),
    BOTH("relu6", "", "", AS(relu6, NULL)),
    BOTH("silu", "", "", AS(silu, NULL)),
    BOTH("hardsigmoid", "", "", AS(hardsigmoid, NULL)),
    BOTH("gelu", "", "approximate:s", AS(gelu, NULL)),
    BOTH("leaky_relu", "", "negative_slope:s", AS(leaky_relu, NULL)),
    BOTH("hardtanh", "", "min_val:s max_val:s", AS(hardtanh, NULL)),
    BOTH("clamp", "", "min:s max:s", AS(clamp, NULL)),

    ARITHMETIC("add", AS(binary, "Add"),
               MR_DOMAINS({MR_OPERAND(0) | MR_OPERAND(1), .rule = addend})),
    ARITHMETIC("sub", AS(binary, "Sub"), MR_DOMAINS({MR_OPERAND(0), .rule = minuend})),
    ARITHMETIC("mul", AS(binary, "Mul")),
    ARITHMETIC("div", AS(binary, "Div"), MR_DOMAINS({MR_OPERAND(1), MR_NONZERO})),
    EACH("pow.Tensor_Scalar", "exponent:s", POWER),
    EACH("pow_.Scalar", "exponent:s", POWER),
    BINARY("eq", AS(binary, "Equal")),
    BINARY("ne", AS(unequal, NULL)),
    BINARY("lt", AS(binary, "Less")),
    BINARY("le", AS(binary, "LessOrEqual")),
    BINARY("gt", AS(binary, "Greater")),
    BINARY("ge", AS(binary, "GreaterOrEqual")),
    BITWISE("and", AS(binary, "BitwiseAnd")),
    BITWISE("or", AS(binary, "BitwiseOr")),
    BITWISE("xor", AS(binary, "BitwiseXor")),

    BOTH("copy", "", "src:s non_blocking:i", FILLS("src")),
    BOTH("fill", ".Tensor", "", FILLS("value")),
    BOTH("fill", ".Scalar", "value:s", FILLS("value")),
    BOTH("zero", "", "", FILLS(NULL)),
    /* Not PyTorch's: it stands for a write that has reached an input or a weight. */
    EACH("write_through", "", FILLS(NULL)),
    BOTH("masked_fill", ".Scalar", "value:s", AS(masked_fill, NULL)),
    EACH("to.dtype", "copy:i " MR_ATEN_PLACE, CONVERTS, .aliasing = MR_ALIASES_IF_UNCHANGED),
    EACH("to.dtype_layout", "copy:i " MR_ATEN_PLACE, CONVERTS, .aliasing = MR_ALIASES_IF_UNCHANGED),
    EACH("to.device", "copy:i " MR_ATEN_PLACE, CONVERTS, .aliasing = MR_ALIASES_IF_UNCHANGED),
    EACH("_to_copy", MR_ATEN_PLACE, CONVERTS),

    SIZES("_operator", "add", "Add"),
    SIZES("_operator", "sub", "Sub"),
    SIZES("_operator", "mul", "Mul"),
    SIZES("_operator", "floordiv", "Div"),
    SIZES("_operator", "mod", "Mod"),
    SIZES("_operator", "pow", "Pow"),
    SIZES("torch", "sym_max", "Max"),
    SIZES("torch", "sym_min", "Min"),
    {0},
};
