/* Activations as operators. engine/ops/onnx/activation_functions.c has the functions. */
#include "base/budget.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/loops/number.h"
#include "engine/op/lowering.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/onnx/activation_functions.h"

static const char *const approximations[] = {"none", "tanh", NULL};

/* The bounds of Clip are attributes, and from opset 11 operands. */
static bool read_activation(mr_activation *out, const mr_call *call)
{
    const char *names[2];
    const char *name = call->op->detail ? call->op->detail : call->op->name;
    const bool approximate = mr_choice(call, "approximate", approximations) == 1;
    if (!mr_activation_find(out, names, approximate ? "GeluTanh" : name))
        return false;
    double *parameters[] = {&out->alpha, &out->beta};
    for (int i = 0; i < 2; i++) {
        if (!mr_input_settled(call, i + 1))
            return false;
        if (names[i] && mr_node_attr(call->node, names[i]))
            *parameters[i] = mr_node_float(call->node, names[i], 0);
        *parameters[i] = mr_input_real(call, i + 1, *parameters[i]);
    }
    return true;
}

/* Before opset 7, exporters meant a list of slopes for the channels and not for the last axis. */
static mr_status supports_slopes(const mr_call *call, mr_error *err)
{
    const mr_shape *slopes = &call->in[1]->shape;
    if (call->node->opset < 7 && call->in[0]->shape.rank > 2 && slopes->rank == 1 &&
        slopes->dims[0] != 1)
        return mr_fail(err, MR_UNSUPPORTED, "a slope for each channel, as before opset 7");
    return MR_OK;
}

static mr_status supports_activation(const mr_call *call, mr_error *err)
{
    if (mr_node_is(call->node, "PRelu"))
        return supports_slopes(call, err);
    return mr_supports_choice(call, "approximate", approximations, err);
}

static mr_status infer_activation(mr_call *call, mr_error *err)
{
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    MR_TRY(mr_expect(call, 1, MR_ANY_TYPE, MR_ONE_ELEMENT, err));
    MR_TRY(mr_expect(call, 2, MR_ANY_TYPE, MR_ONE_ELEMENT, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_activation(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    mr_activation activation;
    if (!read_activation(&activation, call))
        return mr_fail(err, MR_INVALID, "the parameters are not known");
    mr_activate(call->out[0]->data, x->data, x->dtype, mr_shape_count(&x->shape), &activation,
                call->runtime->pool);
    return MR_OK;
}

/* Integers are clipped as integers, since a double does not hold all of them. Relu is Clip from 0.
 */
static mr_status run_clip(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    if (mr_dtype_is_float(x->dtype))
        return run_activation(call, err);
    const mr_dtype wide = mr_wide_dtype(x->dtype);
    const mr_array *low = mr_call_input(call, 1);
    const mr_array *high = mr_call_input(call, 2);
    const bool raises = low || mr_node_is(call->node, "Relu");
    const mr_number least = low ? mr_number_load(low, 0) : (mr_number){0};
    const mr_number most = high ? mr_number_load(high, 0) : (mr_number){0};
    const int64_t count = mr_shape_count(&x->shape);
    for (int64_t i = 0; i < count && mr_keeps_going(i); i++) {
        mr_number value = mr_number_load(x, i);
        if (raises)
            value = mr_binary_apply(&mr_binary_greatest, wide, value, least);
        if (high)
            value = mr_binary_apply(&mr_binary_least, wide, value, most);
        mr_number_store(call->out[0], i, value);
    }
    return MR_OK;
}

static mr_status infer_prelu(mr_call *call, mr_error *err)
{
    MR_TRY(supports_slopes(call, err));
    MR_TRY(mr_call_same_types(call, 0, 2, err));
    MR_TRY(mr_expect_broadcast(call, 1, &call->in[0]->shape, err));
    return mr_infer_same_shape(call, err);
}

static bool prelu_row(const mr_row *row, const void *context)
{
    const mr_dtype dtype = *(const mr_dtype *)context;
    if (dtype == MR_F32) {
        mr_span_binary(row->out, MR_POST_PRELU, row->in[0], (int)row->steps[0], row->in[1],
                       (int)row->steps[1], row->count);
        return true;
    }
    const mr_dtype wide = mr_wide_dtype(dtype);
    const mr_array y = {.dtype = dtype, .data = row->out};
    const mr_array x = {.dtype = dtype, .data = (void *)row->in[0]};
    const mr_array slope = {.dtype = dtype, .data = (void *)row->in[1]};
    for (int64_t i = 0; i < row->count; i++) {
        mr_number value = mr_number_load(&x, i * row->steps[0]);
        if (wide == MR_F64 ? value.real < 0 : wide == MR_I64 && value.integer < 0)
            value = mr_binary_apply(&mr_binary_multiply, wide, value,
                                    mr_number_load(&slope, i * row->steps[1]));
        mr_number_store(&y, i, value);
    }
    return true;
}

static mr_status run_prelu(mr_call *call, mr_error *err)
{
    (void)err;
    mr_loop_broadcast(call->runtime->pool, call->out[0], call->in, 2, prelu_row,
                      &call->out[0]->dtype, 8);
    return MR_OK;
}

static mr_status infer_gated(mr_call *call, mr_error *err)
{
    MR_TRY(mr_call_same_types(call, 0, 2, err));
    MR_TRY(mr_expect_shape(call, 1, call->in[0]->shape, err));
    return mr_infer_same_shape(call, err);
}

/* The activation that `detail` names, times operand 1, which the result may be written over. */
static mr_status run_gated(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    mr_array gate;
    MR_TRY(mr_scratch_array(&gate, call, y->dtype, &y->shape, err));
    mr_call gating = *call;
    gating.in_count = 1;
    gating.out = (mr_array *[]){&gate};
    MR_TRY(run_activation(&gating, err));
    const int64_t count = mr_shape_count(&y->shape);
    if (y->dtype == MR_F32)
        mr_span_binary(y->data, MR_POST_MUL, gate.data, 1, call->in[1]->data, 1, count);
    for (int64_t i = 0; y->dtype == MR_F64 && i < count; i++)
        ((double *)y->data)[i] = ((double *)gate.data)[i] * ((double *)call->in[1]->data)[i];
    return MR_OK;
}

static bool as_post_op(mr_post_op *out, const mr_call *call)
{
    if (call->op->run == run_prelu) {
        out->kind = MR_POST_PRELU;
        return call->node->opset >= 7;
    }
    mr_activation activation;
    return read_activation(&activation, call) && mr_activation_as_post_op(out, &activation);
}

static const mr_lowering fusable = {.post_op = as_post_op};

#define FLAGS (MR_OP_ELEMENTWISE | MR_OP_IN_PLACE | MR_OP_WIDENS)
#define DESCRIBE_AS(how, op, opset, least, most, attributes, types, rule, kernel)               \
    {                                                                                           \
        .name = (op), .since = (opset), .min_inputs = (least), .max_inputs = (most),            \
        .attrs = (attributes), .dtypes = (types), .flags = FLAGS, .arithmetic = (how),          \
        .supports = supports_activation, .infer = (rule), .run = (kernel), .lowering = &fusable \
    }
#define DESCRIBE(...) DESCRIBE_AS(MR_ROUNDS, __VA_ARGS__)
#define SQUASHING(op, opset, types) \
    DESCRIBE_AS(MR_SQUASHES, op, opset, 1, 1, "", types, infer_activation, run_activation)
#define ACTIVATION(op, opset, attributes) \
    DESCRIBE(op, opset, 1, 1, attributes, MR_FLOATS, infer_activation, run_activation)
#define GATED(op, opset, attributes, gate)                                                       \
    {                                                                                            \
        .name = (op), .since = (opset), .min_inputs = 2, .max_inputs = 2, .attrs = (attributes), \
        .dtypes = MR_FLOATS, .flags = FLAGS, .detail = (gate), .supports = supports_activation,  \
        .infer = infer_gated, .run = run_gated                                                   \
    }

const mr_op mr_ops_activation[] = {
    ACTIVATION("Celu", 12, "alpha:f"),
    ACTIVATION("Clip", 6, "min:f max:f"),
    DESCRIBE("Clip", 11, 1, 3, "", MR_NUMBERS, infer_activation, run_clip),
    ACTIVATION("Elu", 6, "alpha:f"),
    SQUASHING("Erf", 9, MR_NUMBERS),
    ACTIVATION("Exp", 6, ""),
    GATED("GeGLU", 29, "approximate:s", "Gelu"),
    ACTIVATION("Gelu", 20, "approximate:s"),
    ACTIVATION("HardSigmoid", 6, "alpha:f beta:f"),
    ACTIVATION("HardSwish", 14, ""),
    ACTIVATION("LeakyRelu", 6, "alpha:f"),
    ACTIVATION("Mish", 18, ""),
    DESCRIBE("PRelu", 6, 2, 2, "", MR_NUMBERS, infer_prelu, run_prelu),
    {.name = "PRelu",
     .since = 7,
     .min_inputs = 2,
     .max_inputs = 2,
     .dtypes = MR_NUMBERS,
     .flags = FLAGS | MR_OP_BROADCASTS,
     .supports = supports_activation,
     .infer = infer_prelu,
     .run = run_prelu,
     .lowering = &fusable},
    DESCRIBE("Relu", 6, 1, 1, "", MR_FLOATS | MR_SIGNED, infer_activation, run_clip),
    ACTIVATION("Selu", 6, "alpha:f gamma:f"),
    DESCRIBE("Shrink", 9, 1, 1, "bias:f lambd:f", MR_NUMBERS, infer_activation, run_activation),
    SQUASHING("Sigmoid", 6, MR_FLOATS),
    ACTIVATION("Softplus", 1, ""),
    ACTIVATION("Softsign", 1, ""),
    GATED("SwiGLU", 28, "alpha:f", "Swish"),
    ACTIVATION("Swish", 24, "alpha:f"),
    SQUASHING("Tanh", 6, MR_FLOATS),
    ACTIVATION("ThresholdedRelu", 10, "alpha:f"),
    {0},
};
