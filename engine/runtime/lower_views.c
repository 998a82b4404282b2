/* Nodes that need no step: reshapes, slices and transposes become strides, and the operands of a
 * Concat along the channels are computed where the result wants them. */
#include "engine/layers/integer.h"
#include "engine/runtime/program.h"

/* Where strides will not do, as in a channel shuffle, the one copy goes straight into the format
 * that the readers want. */
static mr_status copy_reshaped(mr_program *program, const mr_call *call, const mr_view *from,
                               mr_error *err)
{
    const mr_tensor *result = call->node->outputs[0];
    const mr_shape *from_shape = &call->in[0]->shape;
    const mr_shape *to_shape = &call->out[0]->shape;
    mr_layout nhwc = mr_format_layout(to_shape, MR_NHWC);
    const bool as_nhwc =
        mr_plan_of(program, result)->wants_nhwc && mr_layout_reshape(&nhwc, to_shape, from_shape);
    mr_view *view = mr_new_view(program, result, as_nhwc ? MR_NHWC : MR_ROW_MAJOR);
    if (!view)
        return mr_no_memory(err);
    mr_plan_of(program, result)->view = view;
    const mr_view to = {view->buffer, as_nhwc ? nhwc : mr_layout_dense(from_shape)};
    return mr_add_copy(program, call->node, &to, from, from_shape, err);
}

bool mr_only_reshapes(const mr_call *call)
{
    for (int i = 1; i < call->out_count; i++)
        if (call->out[i])
            return false;
    /* A third operand is Dropout's training mode, which its kernel must see. */
    return (call->op->flags & MR_OP_RESHAPES) && call->in_count <= 2 &&
           call->in[0]->dtype == call->out[0]->dtype &&
           mr_shape_count(&call->in[0]->shape) == mr_shape_count(&call->out[0]->shape);
}

mr_status mr_lower_view(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    if (!call->op->view && !mr_only_reshapes(call))
        return MR_OK;
    for (int i = 1; i < call->in_count; i++)
        if (call->in[i] && !call->in[i]->data)
            return MR_OK;
    const mr_view *operand = mr_view_of(program, node->inputs[0]);
    mr_view *views = mr_arena_alloc(&program->plan_arena, (size_t)call->out_count, sizeof *views);
    if (!operand || !views)
        return mr_no_memory(err);

    for (int i = 0; i < call->out_count; i++) {
        views[i] = *operand;
        if (call->out[i] && call->op->view && !call->op->view(&views[i].layout, call, i))
            return MR_OK;
    }
    program->done[node->position] = true;
    if (!call->op->view &&
        !mr_layout_reshape(&views[0].layout, &call->in[0]->shape, &call->out[0]->shape))
        return copy_reshaped(program, call, operand, err);
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            mr_plan_of(program, node->outputs[i])->view = &views[i];
    return MR_OK;
}

static bool can_be_nhwc(const mr_program *program, const mr_tensor *tensor)
{
    if (!tensor || !mr_is_planned(program, tensor))
        return false;
    const mr_array *value = mr_value(program, tensor);
    return mr_dtype_in(value->dtype, MR_ONLY(MR_F32) | MR_BYTE_CODES) && value->shape.rank >= 3 &&
           mr_shape_count(&value->shape) > 0;
}

static int64_t channels_of(const mr_program *program, const mr_tensor *tensor)
{
    return mr_value(program, tensor)->shape.dims[1];
}

static int concat_axis(const mr_program *program, const mr_node *node)
{
    const int axis = (int)mr_node_int(node, "axis", 0);
    return axis < 0 ? axis + mr_value(program, node->outputs[0])->shape.rank : axis;
}

static bool joins_channels(const mr_program *program, const mr_node *node)
{
    if (!mr_node_has(node, MR_OP_CONCATENATES) || node->output_count != 1 ||
        !can_be_nhwc(program, node->outputs[0]))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!can_be_nhwc(program, node->inputs[i]) ||
            mr_original(program, node->inputs[i])->block != node->block)
            return false;
    return concat_axis(program, node) == 1;
}

/* Whether the operands already lie side by side in a later Concat, as in DenseNet. */
static bool operands_are_neighbours(const mr_program *program, const mr_node *node)
{
    const mr_tensor_plan *first = mr_plan_of(program, node->inputs[0]);
    int64_t channel = first->concat_channel;
    for (int i = 0; i < node->input_count; i++) {
        const mr_tensor_plan *plan = mr_plan_of(program, node->inputs[i]);
        if (!plan->concat_parent || plan->concat_parent != first->concat_parent ||
            plan->concat_channel != channel)
            return false;
        channel += channels_of(program, node->inputs[i]);
    }
    return true;
}

static void choose_concat_parents(mr_program *program, const mr_node *node)
{
    mr_tensor_plan *result = mr_plan_of(program, node->outputs[0]);
    if (!result->concat_parent) {
        const mr_tensor_plan *first = mr_plan_of(program, node->inputs[0]);
        const bool within_another = operands_are_neighbours(program, node);
        result->concat_parent = within_another ? first->concat_parent : node->outputs[0];
        result->concat_channel = within_another ? first->concat_channel : 0;
    }
    int64_t channel = result->concat_channel;
    for (int i = 0; i < node->input_count; i++) {
        mr_tensor_plan *operand = mr_plan_of(program, node->inputs[i]);
        if (!operand->concat_parent) {
            operand->concat_parent = result->concat_parent;
            operand->concat_channel = channel;
        }
        channel += channels_of(program, node->inputs[i]);
    }
}

/* How many of a node's first operands it would like in NHWC: for its layer, or because a reader
 * wants its result so and it passes the format on. */
static int nhwc_operands(const mr_program *program, const mr_node *node)
{
    const mr_lowering *lowering = mr_op_lowering(mr_op_find(node));
    const bool keeps_format = mr_node_has(node, MR_OP_ELEMENTWISE | MR_OP_CONCATENATES) ||
                              lowering->channel_affine || lowering->slices ||
                              (lowering->integer && lowering->integer->keeps_format);
    for (int i = 0; keeps_format && i < node->output_count; i++)
        if (node->outputs[i] && mr_plan_of(program, node->outputs[i])->wants_nhwc)
            return node->input_count;
    return (lowering->layer && !lowering->layer_only_if_nhwc) ||
           (lowering->integer && lowering->integer->wants_nhwc);
}

void mr_choose_formats(mr_program *program)
{
    for (int i = program->graph->node_count - 1; i >= 0; i--) {
        const mr_node *node = program->graph->nodes[i];
        if (program->done[node->position])
            continue;
        if (joins_channels(program, node))
            choose_concat_parents(program, node);
        const int nhwc_count = nhwc_operands(program, node);
        for (int k = 0; k < nhwc_count && k < node->input_count; k++)
            if (can_be_nhwc(program, node->inputs[k]))
                mr_plan_of(program, node->inputs[k])->wants_nhwc = true;
    }
}

static bool has_nhwc_operand(const mr_program *program, const mr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (mr_plan_of(program, node->inputs[i])->in_concat ||
            mr_is_only_nhwc(program, node->inputs[i]))
            return true;
    return false;
}

/* Copies each operand that was not computed in its slice of the result. */
mr_status mr_lower_concat(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    if (!(call->op->flags & MR_OP_CONCATENATES))
        return MR_OK;
    const mr_tensor_plan *result = mr_plan_of(program, node->outputs[0]);
    const bool as_nhwc =
        can_be_nhwc(program, node->outputs[0]) &&
        (result->wants_nhwc || (joins_channels(program, node) && has_nhwc_operand(program, node)));
    const int axis = concat_axis(program, node);
    const mr_view *whole =
        mr_result_view(program, node->outputs[0], as_nhwc ? MR_NHWC : MR_ROW_MAJOR);
    if (!whole)
        return mr_no_memory(err);

    program->done[node->position] = true;
    mr_view part = *whole;
    for (int i = 0; i < call->in_count; i++) {
        const mr_shape *shape = &call->in[i]->shape;
        if (mr_shape_count(shape) == 0)
            continue;
        mr_tensor_plan *plan = mr_plan_of(program, node->inputs[i]);
        const bool is_slot = result->in_concat && axis == 1 &&
                             plan->concat_parent == result->concat_parent &&
                             plan->concat_channel == part.layout.offset;
        if (!is_slot || !plan->in_concat) {
            const mr_view *from = mr_view_of(program, node->inputs[i]);
            if (!from)
                return mr_no_memory(err);
            MR_TRY(mr_add_copy(program, node, &part, from, shape, err));
            plan->in_concat = plan->in_concat || is_slot;
        }
        part.layout.offset += shape->dims[axis] * part.layout.strides[axis];
    }
    return MR_OK;
}
