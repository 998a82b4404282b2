/* Operators that the engine knows but does not run. Their types and shapes still let a model that
 * has them be checked and repaired. */
#include "engine/op/loops/broadcast.h"
#include "engine/op/shape_helpers.h"

static const char is_random[] = "its results are random, so they have no reference";
static const char on_strings[] = "it works on strings";

static void drawn_type(mr_call *call)
{
    call->out[0]->dtype =
        mr_attr_dtype(call, "dtype", call->in_count > 0 ? call->in[0]->dtype : MR_F32);
}

static mr_status infer_drawn(mr_call *call, mr_error *err)
{
    return mr_call_shape(&call->out[0]->shape, call, "shape", -1, err);
}

static void multinomial_type(mr_call *call)
{
    call->out[0]->dtype = mr_attr_dtype(call, "dtype", MR_I32);
}

static mr_status infer_multinomial(mr_call *call, mr_error *err)
{
    const int64_t samples = mr_node_int(call->node, "sample_size", 1);
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 2, err));
    call->out[0]->shape =
        (mr_shape){2, {call->in[0]->shape.dims[0], samples < 0 ? MR_UNKNOWN : samples}};
    return MR_OK;
}

static void split_types(mr_call *call)
{
    if (mr_call_output(call, 1))
        call->out[1]->dtype = MR_I64;
}

static mr_status infer_image(mr_call *call, mr_error *err)
{
    return mr_shape_blank(&call->out[0]->shape, 3, err);
}

#define REFUSED(op, opset, inputs, reason)                                          \
    .name = (op), .since = (opset), .min_inputs = (inputs), .max_inputs = (inputs), \
    .detail = (reason)

const mr_op mr_ops_refused[] = {
    {REFUSED("RandomNormal", 1, 0, is_random), .attrs = "dtype:i mean:f scale:f seed:f shape:I",
     .result_types = drawn_type, .infer = infer_drawn},
    {REFUSED("RandomUniform", 1, 0, is_random), .attrs = "dtype:i high:f low:f seed:f shape:I",
     .result_types = drawn_type, .infer = infer_drawn},
    {REFUSED("RandomNormalLike", 1, 1, is_random), .attrs = "dtype:i mean:f scale:f seed:f",
     .shape_only = MR_OPERAND(0), .result_types = drawn_type, .infer = mr_infer_same_shape},
    {REFUSED("RandomUniformLike", 1, 1, is_random), .attrs = "dtype:i high:f low:f seed:f",
     .shape_only = MR_OPERAND(0), .result_types = drawn_type, .infer = mr_infer_same_shape},
    {REFUSED("Bernoulli", 15, 1, is_random), .attrs = "dtype:i seed:f", .flags = MR_OP_ELEMENTWISE,
     .result_types = drawn_type, .infer = mr_infer_same_shape},
    {REFUSED("Multinomial", 7, 1, is_random), .attrs = "dtype:i sample_size:i seed:f",
     .result_types = multinomial_type, .infer = infer_multinomial},
    {REFUSED("StringConcat", 20, 2, on_strings), .infer = mr_infer_broadcast},
    {REFUSED("StringSplit", 20, 1, on_strings), .max_outputs = 2, .attrs = "delimiter:s maxsplit:i",
     .result_types = split_types},
    {REFUSED("StringNormalizer", 10, 1, on_strings),
     .attrs = "case_change_action:s is_case_sensitive:i locale:s stopwords:S"},
    {REFUSED("RegexFullMatch", 20, 1, on_strings), .attrs = "pattern:s",
     .result_types = mr_result_bool, .infer = mr_infer_same_shape},
    {REFUSED("ImageDecoder", 20, 1, "ONNX does not fix the pixels that a decoder gives"),
     .attrs = "pixel_format:s", .infer = infer_image},
    {0},
};
