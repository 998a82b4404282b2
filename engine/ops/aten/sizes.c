/* Symbolic sizes: reading them, Python's arithmetic on them, and the exporter's assertions. */
#include "engine/graph/convert.h"
#include "engine/ops/aten/elementwise.h"

/* Python computes in float64 as soon as one number is real. */
static const mr_array *number(mr_composer *c, const char *name)
{
    bool real = mr_aten_result_type(c->node) == MR_F64 ||
                mr_aten_is_real(mr_node_string(c->node, "a", "")) ||
                mr_aten_is_real(mr_node_string(c->node, "b", ""));
    for (int i = 0; i < c->in_count; i++)
        real |= c->in[i] && c->in[i]->dtype == MR_F64;
    return mr_aten_present(c, mr_aten_value(c, name, real ? MR_F64 : MR_I64), name);
}

static const mr_array *on_two(mr_composer *c, const char *op)
{
    const mr_array *a = number(c, "a");
    return mr_apply2(c, op, a, number(c, "b"));
}

static const mr_array *binary(mr_composer *c)
{
    return mr_aten_result(c, on_two(c, c->detail));
}

/* Without a detail it only converts, which truncates. */
static const mr_array *unary(mr_composer *c)
{
    const mr_array *x = mr_aten_result(c, c->in[0]);
    return c->detail ? mr_apply1(c, c->detail, x) : x;
}

static const mr_array *modulo(mr_composer *c)
{
    const mr_array *a = number(c, "a");
    return mr_aten_floored_rest(c, a, number(c, "b"));
}

static const mr_array *floor_quotient(mr_composer *c)
{
    const mr_array *rest = modulo(c);
    const mr_array *multiple = mr_apply2(c, "Sub", number(c, "a"), rest);
    const mr_array *y = mr_apply2(c, "Div", multiple, number(c, "b"));
    return mr_aten_result(c, y->dtype == MR_F64 ? mr_apply1(c, "Round", y) : y);
}

static const mr_array *differ(mr_composer *c)
{
    return mr_apply1(c, "Not", on_two(c, "Equal"));
}

static const mr_array *if_then_else(mr_composer *c)
{
    const mr_array *test = mr_apply_cast(c, number(c, "b"), MR_BOOL);
    const mr_array *yes = number(c, "t");
    return mr_aten_result(c, mr_aten_where(c, test, yes, number(c, "f")));
}

static const mr_array *size_of(mr_composer *c)
{
    const mr_array *axis = mr_literal(c, MR_I64, (double)mr_aten_int(c, "dim", 0));
    const mr_shape *shape = &c->in[0]->shape;
    return mr_apply2(c, "Gather", mr_literal_ints(c, shape->dims, shape->rank), axis);
}

static const mr_array *count_of(mr_composer *c)
{
    return mr_apply(c, "Size", MR_OPERANDS(c->in[0]), MR_NO_ATTRS);
}

static const mr_array *item(mr_composer *c)
{
    return mr_aten_result(c, mr_compose_reshaped(c, c->in[0], &(mr_shape){0}));
}

/* The exporter has checked the assertion, and types do not change afterwards. */
static const mr_array *holds(mr_composer *c)
{
    return mr_literal(c, MR_BOOL, 1);
}

static const mr_array *must_hold(mr_composer *c)
{
    const mr_array *x = c->in[0];
    if (mr_compose_is_running(c) &&
        (mr_shape_count(&x->shape) != 1 || mr_get_double(x->data, x->dtype, 0) == 0))
        return mr_compose_fail(c, MR_INVALID, "the model's assertion fails: %s",
                               mr_node_string(c->node, "assert_msg", "a tensor is zero"));
    return holds(c);
}

#define PYTHON(module, op, definition, onnx)                                            \
    {                                                                                   \
        .name = (op), .domain = (module), .since = 1, .min_inputs = 1, .max_inputs = 3, \
        .attrs = MR_ATEN_OWN "a:s b:s t:s f:s",                                         \
        .dtypes = MR_ONLY(MR_I64) | MR_ONLY(MR_F64) | MR_ONLY(MR_BOOL),                 \
        .result_types = mr_aten_result_types, MR_COMPOSED_WITH(definition, onnx),       \
        .flags = MR_OP_ELEMENTWISE                                                      \
    }
#define OPERATOR(op, onnx) PYTHON("_operator", op, binary, onnx)
#define QUERY(op, attributes, definition)                                   \
    MR_ATEN_WITH(op, 1, attributes, definition, NULL, .flags = MR_OP_CHEAP, \
                 .shape_only = MR_OPERAND(0))

const mr_op mr_ops_aten_sizes[] = {
    OPERATOR("add", "Add"),
    OPERATOR("sub", "Sub"),
    OPERATOR("mul", "Mul"),
    OPERATOR("truediv", "Div"),
    PYTHON("_operator", "mod", modulo, NULL),
    OPERATOR("pow", "Pow"),
    OPERATOR("eq", "Equal"),
    OPERATOR("lt", "Less"),
    OPERATOR("le", "LessOrEqual"),
    OPERATOR("gt", "Greater"),
    OPERATOR("ge", "GreaterOrEqual"),
    OPERATOR("and_", "BitwiseAnd"),
    OPERATOR("or_", "BitwiseOr"),
    PYTHON("_operator", "ne", differ, NULL),
    PYTHON("_operator", "floordiv", floor_quotient, NULL),
    PYTHON("_operator", "neg", unary, "Neg"),
    PYTHON("_operator", "pos", unary, NULL),
    PYTHON("math", "trunc", unary, NULL),
    PYTHON("torch", "sym_int", unary, NULL),
    PYTHON("torch", "sym_float", unary, NULL),
    PYTHON("torch", "sym_not", unary, "Not"),
    PYTHON("torch", "_sym_sqrt", unary, "Sqrt"),
    PYTHON("torch", "sym_max", binary, "Max"),
    PYTHON("torch", "sym_min", binary, "Min"),
    PYTHON("torch", "sym_ite", if_then_else, NULL),
    QUERY("sym_size.int", "dim:i", size_of),
    QUERY("sym_numel", "", count_of),
    QUERY("_assert_tensor_metadata", "size:I stride:I " MR_ATEN_PLACE, holds),
    MR_ATEN_WITH("item", 1, "", item, NULL, .flags = MR_OP_CHEAP),
    MR_ATEN_WITH("_local_scalar_dense", 1, "", item, NULL, .flags = MR_OP_CHEAP),
    MR_ATEN_OP("_assert_scalar", 1, "assert_msg:s", must_hold, NULL),
    MR_ATEN_OP("_assert_async.msg", 1, "assert_msg:s", must_hold, NULL),
    /* It only guides the compiler. */
    MR_ATEN_OP("sym_constrain_range_for_size", 1, "min:s max:s", holds, NULL),
    {0},
};
