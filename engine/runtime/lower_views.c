/* Nodes that need no step: reshapes, slices and transposes become strides, and the operands of a
 * Concat along the channels are computed where the result wants them. */
#include "engine/runtime/program.h"

/* Turns a layout of `from` into one of `to` with the same elements in the same order, if strides
 * can express that. Both shapes are cut into runs of axes with equal products. */
static bool reshape_layout(mr_layout *layout, const mr_shape *from, const mr_shape *to)
{
    int order[MR_MAX_RANK];
    mr_form_order(order, from->rank, MR_FORM_DENSE);
    mr_layout reshaped = {.offset = layout->offset};
    int from_end = from->rank;
    for (int to_end = to->rank; to_end > 0;) {
        int from_start = from_end;
        int to_start = to_end - 1;
        int64_t from_count = 1;
        int64_t to_count = to->dims[to_start];
        while (from_count != to_count) {
            if (from_count < to_count)
                from_count *= from->dims[--from_start];
            else
                to_count *= to->dims[--to_start];
        }
        int64_t stride;
        if (!mr_single_stride(&stride, layout, from, order, from_start, from_end, 1))
            return false;
        for (int axis = to_end - 1; axis >= to_start; axis--) {
            reshaped.strides[axis] = stride;
            stride *= to->dims[axis];
        }
        from_end = from_start;
        to_end = to_start;
    }
    *layout = reshaped;
    return true;
}

/* Where strides will not do, as in a channel shuffle, the one copy goes straight into the form
 * that the readers want. */
static mr_status copy_reshaped(mr_program *program, const mr_call *call, const mr_view *from,
                               mr_error *err)
{
    const mr_tensor *result = call->node->outputs[0];
    const mr_shape *from_shape = &call->in[0]->shape;
    const mr_shape *to_shape = &call->out[0]->shape;
    mr_layout image = mr_form_layout(to_shape, MR_FORM_IMAGE);
    const bool as_image =
        mr_plan_of(program, result)->wants_image && reshape_layout(&image, to_shape, from_shape);
    mr_view *place = mr_new_place(program, result, as_image ? MR_FORM_IMAGE : MR_FORM_DENSE);
    if (!place)
        return mr_no_memory(err);
    mr_plan_of(program, result)->place = place;
    const mr_view to = {place->region,
                        as_image ? image : mr_form_layout(from_shape, MR_FORM_DENSE)};
    return mr_add_copy(program, call->node, &to, from, from_shape, err);
}

static bool only_reshapes(const mr_call *call)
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
    if (!call->op->view && !only_reshapes(call))
        return MR_OK;
    for (int i = 1; i < call->in_count; i++)
        if (call->in[i] && !call->in[i]->data)
            return MR_OK;
    const mr_view *operand = mr_place_of(program, node->inputs[0]);
    mr_view *places = mr_arena_alloc(&program->keep, (size_t)call->out_count, sizeof *places);
    if (!operand || !places)
        return mr_no_memory(err);

    for (int i = 0; i < call->out_count; i++) {
        places[i] = *operand;
        if (call->out[i] && call->op->view && !call->op->view(&places[i].layout, call, i))
            return MR_OK;
    }
    program->done[node->position] = true;
    if (!call->op->view &&
        !reshape_layout(&places[0].layout, &call->in[0]->shape, &call->out[0]->shape))
        return copy_reshaped(program, call, operand, err);
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            mr_plan_of(program, node->outputs[i])->place = &places[i];
    return MR_OK;
}

static bool is_float_image(const mr_program *program, const mr_tensor *tensor)
{
    if (!tensor || !mr_is_planned(program, tensor))
        return false;
    const mr_array *value = mr_value(program, tensor);
    return value->dtype == MR_F32 && value->shape.rank >= 3 && mr_shape_count(&value->shape) > 0;
}

static int64_t channels_of(const mr_program *program, const mr_tensor *tensor)
{
    return mr_value(program, tensor)->shape.dims[1];
}

static bool joins_channels(const mr_program *program, const mr_node *node)
{
    if (!mr_node_is(node, "Concat") || node->output_count != 1 ||
        !is_float_image(program, node->outputs[0]))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!is_float_image(program, node->inputs[i]))
            return false;
    const int64_t axis = mr_node_int(node, "axis", 1);
    return axis == 1 || axis == 1 - mr_value(program, node->outputs[0])->shape.rank;
}

/* Whether the operands already lie side by side in a later Concat, as in DenseNet. */
static bool operands_are_neighbours(const mr_program *program, const mr_node *node)
{
    const mr_tensor_plan *first = mr_plan_of(program, node->inputs[0]);
    int64_t channel = first->home_channel;
    for (int i = 0; i < node->input_count; i++) {
        const mr_tensor_plan *facts = mr_plan_of(program, node->inputs[i]);
        if (!facts->home || facts->home != first->home || facts->home_channel != channel)
            return false;
        channel += channels_of(program, node->inputs[i]);
    }
    return true;
}

static void choose_homes(mr_program *program, const mr_node *node)
{
    mr_tensor_plan *result = mr_plan_of(program, node->outputs[0]);
    if (!result->home) {
        const mr_tensor_plan *first = mr_plan_of(program, node->inputs[0]);
        const bool within_another = operands_are_neighbours(program, node);
        result->home = within_another ? first->home : node->outputs[0];
        result->home_channel = within_another ? first->home_channel : 0;
    }
    int64_t channel = result->home_channel;
    for (int i = 0; i < node->input_count; i++) {
        mr_tensor_plan *operand = mr_plan_of(program, node->inputs[i]);
        if (!operand->home) {
            operand->home = result->home;
            operand->home_channel = channel;
        }
        channel += channels_of(program, node->inputs[i]);
    }
}

/* Whether the operands of a node should be images because a result should. */
static bool passes_form_on(const mr_program *program, const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (!op || !(op->flags & MR_OP_ELEMENTWISE || mr_node_is(node, "Concat") ||
                 mr_node_is(node, "Split") || mr_node_is(node, "Slice") ||
                 mr_node_is(node, "BatchNormalization")))
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && mr_plan_of(program, node->outputs[i])->wants_image)
            return true;
    return false;
}

void mr_choose_forms(mr_program *program)
{
    const mr_block *block = program->graph->main;
    for (int i = block->node_count - 1; i >= 0; i--) {
        const mr_node *node = block->nodes[i];
        if (program->done[node->position])
            continue;
        if (joins_channels(program, node))
            choose_homes(program, node);
        const int images = passes_form_on(program, node) ? node->input_count : mr_reads_image(node);
        for (int k = 0; k < images && k < node->input_count; k++)
            if (is_float_image(program, node->inputs[k]))
                mr_plan_of(program, node->inputs[k])->wants_image = true;
    }
}

static bool has_image_operand(const mr_program *program, const mr_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const mr_tensor_plan *facts = mr_plan_of(program, node->inputs[i]);
        const mr_shape *shape = &mr_value(program, node->inputs[i])->shape;
        if (facts->at_home ||
            (facts->place && mr_is_in_form(&facts->place->layout, shape, MR_FORM_IMAGE) &&
             !mr_is_in_form(&facts->place->layout, shape, MR_FORM_DENSE)))
            return true;
    }
    return false;
}

/* Any other Concat is a copy of each operand too, which reads views as they are. */
mr_status mr_lower_concat(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    if (!mr_node_is(node, "Concat"))
        return MR_OK;
    const mr_tensor_plan *result = mr_plan_of(program, node->outputs[0]);
    const bool as_image = is_float_image(program, node->outputs[0]) &&
                          (result->wants_image ||
                           (joins_channels(program, node) && has_image_operand(program, node)));
    int axis;
    MR_TRY(mr_axis(&axis, mr_node_int(node, "axis", 1), call->out[0]->shape.rank, err));
    const mr_view *whole =
        mr_place_result(program, node->outputs[0], as_image ? MR_FORM_IMAGE : MR_FORM_DENSE);
    if (!whole)
        return mr_no_memory(err);

    program->done[node->position] = true;
    mr_view part = *whole;
    for (int i = 0; i < call->in_count; i++) {
        const mr_shape *shape = &call->in[i]->shape;
        if (mr_shape_count(shape) == 0)
            continue;
        mr_tensor_plan *facts = mr_plan_of(program, node->inputs[i]);
        const bool is_home = result->at_home && axis == 1 && facts->home == result->home &&
                             facts->home_channel == part.layout.offset;
        if (!is_home || !facts->at_home) {
            const mr_view *from = mr_place_of(program, node->inputs[i]);
            if (!from)
                return mr_no_memory(err);
            MR_TRY(mr_add_copy(program, node, &part, from, shape, err));
            facts->at_home = facts->at_home || is_home;
        }
        part.layout.offset += shape->dims[axis] * part.layout.strides[axis];
    }
    return MR_OK;
}
