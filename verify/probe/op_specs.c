/* The operators that a probe tries. */
#include <string.h>

#include "verify/probe/test_graph.h"

#define POSITIVE .low = 0.25f, .high = 3
#define WITHIN_ONE .low = -0.875f, .high = 0.875f

const mr_op_spec mr_op_specs[] = {
    {.op = "Reshape", .form = MR_FORM_RESHAPE},
    {.op = "Identity", .form = MR_FORM_SAME},
    {.op = "Flatten", .form = MR_FORM_FLATTEN},
    {.op = "Squeeze", .form = MR_FORM_SQUEEZE},
    {.op = "Unsqueeze", .form = MR_FORM_UNSQUEEZE},
    {.op = "Dropout", .form = MR_FORM_SAME},
    {.op = "Transpose", .form = MR_FORM_TRANSPOSE},
    {.op = "Slice", .form = MR_FORM_SLICE},
    {.op = "Split", .form = MR_FORM_SPLIT},
    {.op = "Expand", .form = MR_FORM_EXPAND},
    {.op = "Cast", .form = MR_FORM_CAST},
    {.op = "Concat", .form = MR_FORM_CONCAT},

    {.op = "Add", .form = MR_FORM_BINARY},
    {.op = "Sub", .form = MR_FORM_BINARY},
    {.op = "Mul", .form = MR_FORM_BINARY},
    {.op = "Div", .form = MR_FORM_BINARY, POSITIVE},
    {.op = "Pow", .form = MR_FORM_BINARY, POSITIVE},
    {.op = "Max", .form = MR_FORM_BINARY},
    {.op = "Min", .form = MR_FORM_BINARY},
    {.op = "Sum", .form = MR_FORM_BINARY},
    {.op = "Mean", .form = MR_FORM_BINARY},
    {.op = "Where", .form = MR_FORM_WHERE},

    {.op = "Relu"},
    {.op = "LeakyRelu"},
    {.op = "PRelu", .form = MR_FORM_PRELU},
    {.op = "Clip", .form = MR_FORM_CLIP},
    {.op = "Sigmoid"},
    {.op = "Tanh"},
    {.op = "HardSigmoid"},
    {.op = "HardSwish", .opset = 14},
    {.op = "Gelu", .opset = 20},
    {.op = "Mish", .opset = 18},
    {.op = "Elu"},
    {.op = "Selu"},
    {.op = "Celu"},
    {.op = "Softplus"},
    {.op = "Softsign"},
    {.op = "ThresholdedRelu"},
    {.op = "Shrink", WITHIN_ONE},

    {.op = "Neg"},
    {.op = "Abs"},
    {.op = "Sign"},
    {.op = "Floor"},
    {.op = "Ceil"},
    {.op = "Round"},
    {.op = "Exp"},
    {.op = "Erf"},
    {.op = "Log", POSITIVE},
    {.op = "Sqrt", POSITIVE},
    {.op = "Reciprocal", POSITIVE},
    {.op = "Sin"},
    {.op = "Cos"},
    {.op = "Tan", WITHIN_ONE},
    {.op = "Asin", WITHIN_ONE},
    {.op = "Acos", WITHIN_ONE},
    {.op = "Atan"},
    {.op = "Sinh"},
    {.op = "Cosh"},
    {.op = "Asinh"},
    {.op = "Acosh", .low = 1.25f, .high = 4},
    {.op = "Atanh", WITHIN_ONE},

    {.op = "Softmax"},
    {.op = "LogSoftmax"},
    {.op = "BatchNormalization", .form = MR_FORM_CHANNEL_NORM},
    {.op = "InstanceNormalization", .form = MR_FORM_CHANNEL_NORM},
    {.op = "LayerNormalization", .form = MR_FORM_LAYER_NORM, .opset = 17},
    {.op = "MatMul", .form = MR_FORM_MATMUL},
    {.op = "Conv", .form = MR_FORM_CONV},
    {.op = "MaxPool", .form = MR_FORM_POOL},
    {.op = "AveragePool", .form = MR_FORM_POOL},
};

const size_t mr_op_spec_count = MR_COUNT(mr_op_specs);

const mr_op_spec *mr_op_spec_named(const char *op)
{
    for (size_t i = 0; i < mr_op_spec_count; i++)
        if (strcmp(mr_op_specs[i].op, op) == 0)
            return &mr_op_specs[i];
    return NULL;
}

int mr_op_spec_first_slot(const mr_op_spec *spec)
{
    return spec->form == MR_FORM_WHERE;
}

int mr_op_spec_end_slot(const mr_op_spec *spec)
{
    return spec->form == MR_FORM_WHERE ? 3 : spec->form == MR_FORM_BINARY ? 2 : 1;
}
