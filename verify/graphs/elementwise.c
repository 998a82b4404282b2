/* Drawing element-wise operators. */
#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/operand_domain.h"
#include "verify/graphs/recipes.h"

/* Mostly x's own shape; else the forms of a bias or a scale, and any that broadcasts. */
static mr_tensor *broadcast_operand(mr_drawing *d)
{
    mr_builder *b = d->b;
    const int rank = d->shape.rank;
    if (!mr_build_rarely(b, 2))
        return mr_draw_partner(d, d->shape);
    switch (mr_build_between(b, 0, 5)) {
    case 0:
        return mr_draw_weight(d, (mr_shape){0});
    case 1:
        return mr_draw_weight(d, mr_channel_shape(d->shape));
    case 2:
        return mr_draw_weight(d, (mr_shape){1, {rank ? d->shape.dims[rank - 1] : 1}});
    case 3: /* what an optimiser takes for a neutral element */
        return mr_build_scalar(b, d->dtype, (double)mr_build_between(b, 0, 1));
    default:
        return mr_draw_partner(d, mr_build_broadcast_shape(b, d->shape));
    }
}

static void exchange_rarely(mr_drawing *d, int first)
{
    mr_tensor **operands = d->draft.operands + first;
    if (d->draft.operand_count > first + 1 && mr_build_rarely(d->b, 3)) {
        mr_tensor *second = operands[1];
        operands[1] = operands[0];
        operands[0] = second;
    }
}

static bool lies_in(const mr_array *x, mr_values values)
{
    const int64_t count = mr_shape_count(&x->shape);
    for (int64_t i = 0; i < count; i++) {
        const double value = mr_get_double(x->data, x->dtype, i);
        if (values.kind == MR_VALUES_RANGE ? value < values.low || value > values.high
                                           : fabs(value) < values.low)
            return false;
    }
    return true;
}

/* The operand, or if it leaves the values that the descriptor asks for, a Clip of it. */
static mr_tensor *within(mr_builder *b, mr_tensor *operand, mr_values values)
{
    if (values.kind == MR_VALUES_NONZERO)
        values = (mr_values){.kind = MR_VALUES_NONZERO, 0.1, 4};
    else if (values.kind != MR_VALUES_RANGE)
        return operand;
    if (lies_in(&operand->value, values))
        return operand;
    if (b->plain)
        return NULL;
    mr_tensor *low = mr_build_scalar(b, operand->value.dtype, values.low);
    mr_tensor *high = mr_build_scalar(b, operand->value.dtype, values.high);
    return mr_build_node(b, "Clip", MR_TENSORS(operand, low, high), "");
}

static bool fit_domains(mr_drawing *d)
{
    mr_draft *draft = &d->draft;
    const mr_node node = {.op = draft->op,
                          .domain = "",
                          .opset = d->b->opset,
                          .inputs = draft->operands,
                          .input_count = draft->operand_count};
    for (int slot = 0; slot < draft->operand_count; slot++)
        if (!draft->operands[slot])
            return false;
    for (int slot = 0; slot < draft->operand_count; slot++) {
        const mr_values values = mr_operand_values(&node, slot, (mr_values){0});
        draft->operands[slot] = within(d->b, draft->operands[slot], values);
        if (!draft->operands[slot])
            return false;
    }
    return true;
}

bool mr_draw_elementwise(mr_drawing *d)
{
    static const char *const reals[] = {"0.125", "0.25", "0.5", "1", "1.5", "2"};
    mr_builder *b = d->b;
    const mr_op *op = mr_op_find(&(mr_node){.op = d->draft.op, .domain = "", .opset = b->opset});
    if (!mr_dtype_in(d->dtype, op->dtypes))
        return false;
    int64_t count = op->min_inputs;
    if (op->max_inputs == MR_VARIADIC)
        count = mr_build_rarely(b, 3) ? mr_build_between(b, 1, 4) : 2;
    while (d->draft.operand_count < count)
        mr_draft_operand(&d->draft, broadcast_operand(d));
    exchange_rarely(d, 0);
    for (const char *attr = op->attrs; attr && *attr; attr += strspn(attr, " ")) {
        const int length = (int)strcspn(attr, ":");
        if (attr[length + 1] == 'f' && !mr_build_rarely(b, 2))
            mr_draft_attr(&d->draft, "%.*s=%s", length, attr, MR_PICK(b, reals));
        attr += strcspn(attr, " ");
    }
    return fit_domains(d);
}

static bool cast(mr_drawing *d)
{
    static const mr_dtype types[] = {MR_F32, MR_F32, MR_F64, MR_I32, MR_I64, MR_BOOL};
    const mr_dtype to = d->b->plain ? d->dtype : MR_PICK(d->b, types);
    if (mr_drawing_is(d, "CastLike"))
        mr_draft_operand(&d->draft, mr_build_weight(d->b, to, (mr_shape){1, {1}}));
    else
        mr_draft_attr(&d->draft, "to=%d", to);
    return true;
}

static bool clip(mr_drawing *d)
{
    static const double bounds[][2] = {{0, 6}, {-1, 1}, {0, 1}, {-2, 3}, {1, 2}, {-3, -1}};
    mr_builder *b = d->b;
    const double *pair = mr_build_rarely(b, 2) ? MR_PICK(b, bounds) : bounds[0];
    const bool no_low = mr_build_rarely(b, 6);
    if (no_low)
        mr_draft_omit(&d->draft);
    else
        mr_draft_operand(&d->draft, mr_build_scalar(b, d->dtype, pair[0]));
    if (no_low || !mr_build_rarely(b, 6))
        mr_draft_operand(&d->draft, mr_build_scalar(b, d->dtype, pair[1]));
    return true;
}

static bool prelu(mr_drawing *d)
{
    mr_shape slope = mr_channel_shape(d->shape);
    if (d->b->plain && slope.rank > 1) /* as PyTorch's first exporter writes it */
        memmove(slope.dims, slope.dims + 1, (size_t)--slope.rank * sizeof *slope.dims);
    if (mr_build_rarely(d->b, 2))
        slope = mr_build_broadcast_shape(d->b, d->shape);
    mr_draft_operand(&d->draft, mr_draw_weight(d, slope));
    return true;
}

static bool power(mr_drawing *d)
{
    static const double exponents[] = {2, 2, 3, 1, 0.5, -1, -0.5, 0};
    const double exponent = d->b->plain ? 2 : MR_PICK(d->b, exponents);
    if (mr_build_rarely(d->b, 4))
        return mr_draw_elementwise(d);
    if (exponent < 1)
        d->draft.operands[0] = within(d->b, d->x, (mr_values){.kind = MR_VALUES_RANGE, 0.1, 4});
    mr_draft_operand(&d->draft, mr_build_scalar(d->b, d->dtype, exponent));
    return true;
}

/* Of integers alone: in floats it jumps wherever the quotient rounds to a whole number. */
static bool mod(mr_drawing *d)
{
    mr_draw_flag(d, "fmod", 2);
    return mr_draw_elementwise(d);
}

static bool gelu(mr_drawing *d)
{
    mr_draw_string(d, "approximate", mr_build_rarely(d->b, 2) ? "tanh" : "none", "none");
    return true;
}

static bool where(mr_drawing *d)
{
    mr_builder *b = d->b;
    const mr_shape shape = mr_build_rarely(b, 3) ? mr_build_broadcast_shape(b, d->shape) : d->shape;
    if (d->dtype == MR_BOOL) {
        d->dtype = MR_F32;
        mr_draft_operand(&d->draft, broadcast_operand(d));
    } else {
        d->draft.operands[0] = mr_build_rarely(b, 2) ? mr_build_input(b, MR_BOOL, shape)
                                                     : mr_build_weight(b, MR_BOOL, shape);
        mr_draft_operand(&d->draft, d->x);
    }
    mr_draft_operand(&d->draft, broadcast_operand(d));
    exchange_rarely(d, 1);
    return true;
}

const mr_recipe mr_elementwise_recipes[] = {
    {.op = "Cast", "Cast", cast},
    {.op = "CastLike", "Cast", cast},
    {.op = "Celu", "unary", mr_draw_elementwise, .dtypes = MR_ONLY(MR_F32)},
    {.op = "Clip", "unary", clip},
    {.op = "Erf", "unary", .dtypes = MR_FLOATS},
    {.op = "Gelu", "unary", gelu},
    {.op = "Mod", "binary", mod, .dtypes = MR_INTEGERS},
    {.op = "PRelu", NULL, prelu, .dtypes = MR_FLOATS},
    {.op = "Pow", "binary", power, .dtypes = MR_FLOATS},
    {.op = "Shrink", "unary", mr_draw_elementwise, .dtypes = MR_FLOATS},
    {.op = "Where", NULL, where},
    {0},
};
