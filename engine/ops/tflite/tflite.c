#include "engine/ops/tflite/tflite.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/shape_helpers.h"

void mr_tflite_types(mr_call *call)
{
    const char *name = mr_node_string(call->node, "output_type", NULL);
    for (int i = 0; name && i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = mr_dtype_from_name(name);
}

mr_dtype mr_tflite_result_type(const mr_composer *c)
{
    const char *name = mr_node_string(c->node, "output_type", NULL);
    return name ? mr_dtype_from_name(name) : c->in[0]->dtype;
}

bool mr_tflite_ints(mr_tflite_list *out, mr_composer *c, int slot, int count)
{
    const mr_array *operand = c->in[slot];
    const int64_t given = mr_shape_count(&operand->shape);
    if (!mr_dtype_in(operand->dtype, MR_INDEX_TYPES) || given > (int64_t)MR_COUNT(out->at))
        mr_compose_fail(c, MR_INVALID, "operand %d must be a short list of integers, but is %s",
                        slot, mr_array_label(operand).text);
    if (given >= 0 && count >= 0 && given != count)
        mr_compose_fail(c, MR_INVALID, "operand %d must hold %d integers, but is %s", slot, count,
                        mr_array_label(operand).text);
    if (c->status != MR_OK || given < 0 || (given > 0 && !operand->data))
        return false;
    *out = (mr_tflite_list){.count = (int)given};
    /* The runtime's sizes are int32, and within that range no sum or product here overflows. */
    for (int i = 0; i < out->count; i++)
        out->at[i] =
            mr_max(INT32_MIN, mr_min(mr_get_int(operand->data, operand->dtype, i), INT32_MAX));
    return true;
}

bool mr_tflite_axis(int *out, mr_composer *c, int64_t axis, int rank)
{
    if (c->status == MR_OK)
        c->status = mr_axis(out, axis, rank, c->err);
    return c->status == MR_OK;
}

const mr_array *mr_tflite_axes(mr_composer *c, const int64_t *axes, size_t count)
{
    bool named[MR_MAX_RANK] = {0};
    int axis = 0;
    for (size_t i = 0; i < count && mr_tflite_axis(&axis, c, axes[i], c->in[0]->shape.rank); i++)
        named[axis] = true;
    int64_t distinct[MR_MAX_RANK];
    int kept = 0;
    for (axis = 0; axis < MR_MAX_RANK; axis++)
        if (named[axis])
            distinct[kept++] = axis;
    return mr_literal_ints(c, distinct, kept);
}

bool mr_tflite_has_rank(mr_composer *c, int slot, int rank)
{
    if (c->in[slot]->shape.rank != rank)
        mr_compose_fail(c, MR_INVALID, "operand %d must have rank %d, but is %s", slot, rank,
                        mr_array_label(c->in[slot]).text);
    return c->status == MR_OK;
}

const mr_array *mr_tflite_nchw(mr_composer *c, const mr_array *x)
{
    return mr_apply_transpose(c, x, (const int64_t[]){0, 3, 1, 2}, 4);
}

const mr_array *mr_tflite_nhwc(mr_composer *c, const mr_array *x)
{
    return mr_apply_transpose(c, x, (const int64_t[]){0, 2, 3, 1}, 4);
}

const mr_array *mr_tflite_same_bytes(mr_composer *c, const mr_array *x, mr_dtype dtype,
                                     const mr_shape *shape)
{
    const bool running = mr_compose_is_running(c);
    const mr_array same = {.dtype = dtype, .shape = *shape, .data = running ? x->data : NULL};
    const mr_array *y = mr_arena_copy(c->call->scratch, &same, sizeof same);
    if (!y)
        mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
    return c->status == MR_OK ? y : mr_compose_unknown();
}

bool mr_tflite_is_variable(const mr_tensor *constant)
{
    for (int i = 0; i < constant->block->node_count; i++) {
        const mr_node *node = constant->block->nodes[i];
        for (int k = 0; k < node->input_count; k++)
            if (node->inputs[k] == constant && mr_node_has(node, MR_OP_STATEFUL))
                return true;
    }
    return false;
}

bool mr_tflite_has_other_uses(const mr_node *node, int slot)
{
    const mr_block *block = node->block;
    int uses = 0;
    for (int i = 0; i < block->output_count; i++)
        uses += block->outputs[i] == node->inputs[slot];
    for (int i = 0; i < block->node_count; i++)
        for (int k = 0; k < block->nodes[i]->input_count; k++)
            uses += block->nodes[i]->inputs[k] == node->inputs[slot];
    return uses > 1;
}

mr_tflite_range mr_tflite_range_of(mr_composer *c, const char *activation)
{
    static const struct {
        const char *name;
        mr_tflite_range range;
    } ranges[] = {{"NONE", {-INFINITY, INFINITY}},
                  {"RELU", {0, INFINITY}},
                  {"RELU6", {0, 6}},
                  {"RELU_N1_TO_1", {-1, 1}},
                  {"RELU_0_TO_1", {0, 1}}};
    const char *name = activation ? activation : mr_node_string(c->node, "activation", "NONE");
    for (size_t i = 0; i < MR_COUNT(ranges); i++)
        if (strcmp(ranges[i].name, name) == 0)
            return ranges[i].range;
    mr_compose_fail(c, MR_UNSUPPORTED, "the fused activation %s", name);
    return ranges[0].range;
}

const mr_array *mr_tflite_activate(mr_composer *c, const mr_array *x, const char *activation)
{
    const mr_tflite_range bounds = mr_tflite_range_of(c, activation);
    if (isinf(bounds.low))
        return x;
    const mr_array *high = isinf(bounds.high) ? NULL : mr_literal(c, x->dtype, bounds.high);
    return mr_apply(c, "Clip", MR_OPERANDS(x, mr_literal(c, x->dtype, bounds.low), high),
                    MR_NO_ATTRS);
}

int64_t mr_tflite_extent(const mr_node *node, const char *name)
{
    return (int32_t)mr_node_int(node, name, 1);
}

bool mr_tflite_pads_same(const mr_node *node)
{
    return strcmp(mr_node_string(node, "padding", "SAME"), "SAME") == 0;
}

const char *mr_tflite_auto_pad(const mr_node *node)
{
    return mr_tflite_pads_same(node) ? "SAME_UPPER" : "VALID";
}

int64_t mr_tflite_recorded_option(mr_composer *c, const char *name)
{
    if (!mr_node_attr(c->node, name))
        mr_compose_fail(c, MR_UNSUPPORTED,
                        "a version that was stored without the option %s; export it and import it "
                        "again",
                        name);
    return mr_node_int(c->node, name, 0);
}
