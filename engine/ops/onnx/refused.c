/* Operators that the engine knows but does not run. Their types and shapes still let a model that
 * has them be checked and repaired. */
#include "engine/op/loops/broadcast.h"
#include "engine/op/shape_helpers.h"

static const char on_strings[] = "it works on strings";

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
