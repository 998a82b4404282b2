#include "engine/op/scale.h"

#include "engine/graph/convert.h"
#include "engine/op/op.h"

/* TFLite's operators have an entry for each operand and then each result. */
static mr_scale from_attributes(const mr_node *node, size_t index)
{
    const mr_attr *counts = mr_node_attr(node, "scale_counts");
    const mr_attr *scales = mr_node_attr(node, "scales");
    const mr_attr *zeros = mr_node_attr(node, "zero_points");
    if (!counts || !counts->ints || !scales || !scales->floats || !zeros || !zeros->ints ||
        index >= counts->count || counts->ints[index] != 1)
        return (mr_scale){0};
    size_t at = 0;
    for (size_t i = 0; i < index; i++)
        at += (size_t)counts->ints[i];
    if (at >= scales->count || at >= zeros->count)
        return (mr_scale){0};
    return (mr_scale){(double)scales->floats[at], (double)zeros->ints[at]};
}

static bool is_scalar(const mr_tensor *tensor)
{
    return tensor && tensor->value.data && mr_shape_count(&tensor->value.shape) == 1;
}

/* ONNX's take their result's scale and zero point as their last such pair of operands, and
 * QLinearConcat as its first. */
static mr_scale from_operands(const mr_node *node, mr_dtype dtype)
{
    const bool leads = node->input_count > 1 && node->inputs[1] && is_scalar(node->inputs[0]) &&
                       mr_dtype_is_float(node->inputs[0]->value.dtype) &&
                       node->inputs[1]->value.dtype == dtype;
    for (int i = leads ? 0 : node->input_count - 2; i >= 0; i--) {
        const mr_tensor *step = node->inputs[i];
        const mr_tensor *zero = node->inputs[i + 1];
        if (is_scalar(step) && is_scalar(zero) && mr_dtype_is_float(step->value.dtype) &&
            zero->value.dtype == dtype)
            return (mr_scale){mr_get_double(step->value.data, step->value.dtype, 0),
                              mr_get_double(zero->value.data, dtype, 0)};
    }
    return (mr_scale){0};
}

mr_scale mr_tensor_scale(const mr_tensor *tensor)
{
    const mr_node *node = tensor->producer;
    if (!mr_dtype_in(tensor->value.dtype, MR_INTEGERS))
        return (mr_scale){0};
    for (int i = 0; !node && i < tensor->block->node_count; i++) {
        const mr_node *reader = tensor->block->nodes[i];
        for (int slot = 0; slot < reader->input_count; slot++)
            if (reader->inputs[slot] == tensor)
                return from_attributes(reader, (size_t)slot);
    }
    const mr_op *op = node ? mr_op_find(node) : NULL;
    if (!op || op->arithmetic != MR_QUANTISED)
        return (mr_scale){0};
    const mr_scale scale = from_attributes(node, (size_t)node->input_count + (size_t)tensor->slot);
    return scale.step != 0 ? scale : from_operands(node, tensor->value.dtype);
}

double mr_scaled_get(const mr_array *array, mr_scale scale, int64_t index)
{
    const double value = mr_get_double(array->data, array->dtype, index);
    return scale.step != 0 ? (value - scale.zero_point) * scale.step : value;
}
