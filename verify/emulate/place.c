/* Copy-free Concats. The result is allocated just before its first operand is computed, and each
 * producer writes into its slice. The Concat itself only checks that each operand is in its
 * slice. */
#include <string.h>

#include "verify/emulate/emulator.h"

static bool asks_for(const mr_effect *effect, int slot)
{
    return effect->kind == MR_EFFECT_PLACE && effect->is_placed && effect->is_placed[slot];
}

static bool is_placing(const mr_emulator *emu, const mr_node *node)
{
    return emu->emulation->effects[node->position].kind == MR_EFFECT_PLACE &&
           mr_node_has(node, MR_OP_CONCATENATES) && node->outputs[0];
}

static const mr_shape *planned_shape(const mr_emulator *emu, const mr_tensor *tensor)
{
    return &emu->tensors[tensor->id].shape;
}

static bool shapes_known(const mr_emulator *emu, const mr_node *concat)
{
    for (int slot = 0; slot < concat->input_count; slot++)
        if (!concat->inputs[slot] || !mr_shape_known(planned_shape(emu, concat->inputs[slot])))
            return false;
    return mr_shape_known(planned_shape(emu, concat->outputs[0]));
}

bool mr_placement_needs_dry_run(const mr_emulator *emulator)
{
    const mr_graph *graph = emulator->emulation->graph;
    for (int i = 0; i < graph->node_count; i++)
        if (is_placing(emulator, graph->nodes[i]))
            return true;
    return false;
}

/* The operand that this tensor overwrites in place with the same shape and type, or NULL. */
static const mr_tensor *overwritten_by(const mr_emulator *emu, const mr_tensor *tensor)
{
    if (!tensor->producer)
        return NULL;
    const mr_effect *first = &emu->emulation->effects[tensor->producer->position];
    const mr_effect *effect = mr_effect_of(first, tensor->slot);
    if (effect->kind != MR_EFFECT_OVERWRITE || effect->bound ||
        (first->is_private && first->is_private[effect->slot]))
        return NULL;
    const mr_tensor *operand = tensor->producer->inputs[effect->slot];
    return operand && operand->value.dtype == tensor->value.dtype &&
                   mr_shape_same(planned_shape(emu, operand), planned_shape(emu, tensor))
               ? operand
               : NULL;
}

static int concat_axis(const mr_node *concat, int rank)
{
    const int64_t axis = mr_node_int(concat, "axis", 0);
    return (int)(axis < 0 ? axis + rank : axis);
}

/* The first Concat to ask gets the tensor, with the chain of operands that it overwrites. */
static void claim(mr_emulator *emu, const mr_node *concat, int slot, int64_t start)
{
    const mr_tensor *operand = concat->inputs[slot];
    const mr_tensor *first = operand;
    while (overwritten_by(emu, first))
        first = overwritten_by(emu, first);
    if (emu->tensors[first->id].place.concat || emu->tensors[first->id].shares ||
        first->role != MR_ROLE_RESULT || emu->tensors[first->id].constant ||
        first->block != concat->block || mr_shape_count(planned_shape(emu, operand)) == 0)
        return;
    emu->tensors[first->id].place = emu->tensors[operand->id].place =
        (mr_reservation){concat, slot, start};
}

void mr_placement_plan(mr_emulator *emulator)
{
    const mr_graph *graph = emulator->emulation->graph;
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        if (!is_placing(emulator, node) || !shapes_known(emulator, node))
            continue;
        const int axis = concat_axis(node, planned_shape(emulator, node->outputs[0])->rank);
        int64_t start = 0;
        for (int slot = 0; slot < node->input_count; slot++) {
            if (asks_for(&emulator->emulation->effects[position], slot))
                claim(emulator, node, slot, start);
            start += planned_shape(emulator, node->inputs[slot])->dims[axis];
        }
    }
}

static mr_footprint part_of(const mr_live_tensor *whole, const mr_node *concat, int64_t start,
                            const mr_shape *shape)
{
    mr_footprint part = {*shape, whole->footprint.layout};
    part.layout.offset += start * part.layout.strides[concat_axis(concat, shape->rank)];
    return part;
}

/* NULL if the tensor has no place. */
static const mr_reservation *place_of(const mr_emulator *emu, const mr_tensor *tensor)
{
    const mr_reservation *place = &emu->tensors[tensor->id].place;
    return place->concat ? place : NULL;
}

static mr_live_tensor *whole_of(const mr_emulator *emu, const mr_reservation *place)
{
    return emu->tensors[place->concat->outputs[0]->id].live;
}

void mr_placement_join(const mr_emulator *emulator, const mr_tensor *tensor, mr_live_tensor *live)
{
    const mr_reservation *place = place_of(emulator, tensor);
    const mr_live_tensor *whole = place ? whole_of(emulator, place) : NULL;
    if (!whole || whole->buffer != live->buffer || place->concat->inputs[place->slot] != tensor)
        return;
    const mr_footprint part =
        part_of(whole, place->concat, place->start, planned_shape(emulator, tensor));
    if (!mr_footprint_same(&live->footprint, &part))
        return;
    mr_write_log_release(live->log);
    live->log = whole->log;
    live->log->users++;
}

/* The Concat's result must have its memory. */
static mr_status share_part(mr_live_tensor **out, mr_emulator *emu, const mr_tensor *tensor,
                            mr_error *err)
{
    const mr_reservation *place = place_of(emu, tensor);
    const mr_live_tensor *whole = whole_of(emu, place);
    const mr_array type = {.dtype = whole->value.dtype, .shape = *planned_shape(emu, tensor)};
    const mr_footprint part = part_of(whole, place->concat, place->start, &type.shape);
    MR_TRY(mr_live_share(out, whole, &type, &part, false, err));
    mr_placement_join(emu, tensor, *out);
    return MR_OK;
}

static mr_status allocate_result(mr_emulator *emu, const mr_tensor *result, mr_dtype dtype,
                                 mr_error *err)
{
    mr_live_tensor **live = &emu->tensors[result->id].live;
    if (place_of(emu, result))
        return share_part(live, emu, result, err);
    mr_array array = {.dtype = dtype, .shape = *planned_shape(emu, result)};
    if (!emu->scenario.track_only) {
        MR_TRY(mr_array_new(&array, dtype, planned_shape(emu, result), err));
        memset(array.data, 0, (size_t)mr_array_bytes(&array));
    }
    return mr_live_adopt(live, &array, emu->scenario.track_only, err);
}

mr_status mr_placement_find(mr_live_tensor **out, mr_emulator *emulator, const mr_tensor *tensor,
                            const mr_array *array, mr_error *err)
{
    const mr_reservation *place = place_of(emulator, tensor);
    if (!place || !mr_has_cells(array) ||
        !mr_shape_same(&array->shape, planned_shape(emulator, tensor)))
        return MR_OK;
    /* Concats nest, so the outermost result that lacks memory gets it first. */
    while (!whole_of(emulator, place)) {
        const mr_tensor *result = place->concat->outputs[0];
        while (place_of(emulator, result) && !whole_of(emulator, place_of(emulator, result)))
            result = place_of(emulator, result)->concat->outputs[0];
        MR_TRY(allocate_result(emulator, result, array->dtype, err));
    }
    return share_part(out, emulator, tensor, err);
}

static bool is_empty(const mr_live_tensor *live)
{
    return mr_shape_count(&live->footprint.shape) == 0;
}

static bool lies_in(const mr_live_tensor *whole, const mr_emu_step *step, int slot, int64_t start)
{
    const mr_live_tensor *operand = step->operands[slot];
    const mr_footprint part = part_of(whole, step->node, start, &operand->footprint.shape);
    return operand->log == whole->log && mr_footprint_same(&operand->footprint, &part);
}

/* Views that are joined again in order, as after a Split, already lie where they should. */
static mr_status find_rejoined(mr_live_tensor **out, const mr_emu_step *step,
                               const mr_array *result, mr_error *err)
{
    const int axis = concat_axis(step->node, result->shape.rank);
    mr_live_tensor whole = {0};
    int64_t start = 0;
    for (int slot = 0; slot < step->node->input_count; slot++) {
        const mr_live_tensor *operand = step->operands[slot];
        if (is_empty(operand))
            continue;
        if (start == 0)
            whole = *operand;
        if (!asks_for(&step->effect, slot) || !operand->is_view || operand->varies ||
            !lies_in(&whole, step, slot, start))
            return MR_OK;
        start += operand->footprint.shape.dims[axis];
    }
    whole.footprint.shape = result->shape;
    return start > 0 ? mr_live_share(out, &whole, result, &whole.footprint, true, err) : MR_OK;
}

/* An operand that lies in place is not read. Any other is copied, and if the runtime believes it
 * to be in place, its part is poisoned. */
static mr_status check_parts(mr_emu_step *step, const mr_live_tensor *whole, mr_array *result,
                             mr_error *err)
{
    const int axis = concat_axis(step->node, result->shape.rank);
    const mr_live_tensor dense = {.footprint = mr_footprint_dense(&result->shape)};
    mr_emu_buffer filled = {.cell_bytes = mr_dtype_size(result->dtype), .storage = *result};
    const bool harms =
        !step->emulator->scenario.track_only && !mr_emulator_is_exempt(step->emulator, step->node);
    int64_t start = 0;
    for (int slot = 0; slot < step->node->input_count; slot++) {
        const mr_live_tensor *operand = step->operands[slot];
        const bool asked = asks_for(&step->effect, slot) && !is_empty(operand);
        const bool in_place = asked && whole && lies_in(whole, step, slot, start);
        mr_emu_step_use(step, slot, !in_place);
        if (asked && !in_place)
            mr_emu_step_blame(step, MR_KIND_PLACEMENT_CONFLICT);
        if (asked && !in_place && harms) {
            const mr_footprint part = part_of(&dense, step->node, start, &operand->footprint.shape);
            mr_array poisoned;
            MR_TRY(mr_live_copy(&poisoned, operand, err));
            mr_poison(&poisoned, 0);
            const mr_status status =
                mr_emu_buffer_write(&filled, &part, &poisoned, mr_shape_count(&part.shape), err);
            mr_array_free(&poisoned);
            MR_TRY(status);
        }
        start += operand->footprint.shape.dims[axis];
    }
    return MR_OK;
}

static bool as_planned(const mr_emu_step *step, const mr_array *result)
{
    const mr_emulator *emu = step->emulator;
    for (int slot = 0; slot < step->node->input_count; slot++)
        if (!mr_shape_same(&step->operands[slot]->footprint.shape,
                           planned_shape(emu, step->node->inputs[slot])))
            return false;
    return mr_has_cells(result);
}

mr_status mr_emu_step_place(mr_emu_step *step, mr_error *err)
{
    MR_TRY(mr_emu_step_evaluate(step, err));
    /* Shapes that change from one iteration of a loop to the next allow no plan. */
    if (!as_planned(step, &step->out[0])) {
        mr_emu_step_use_except(step, -1);
        return MR_OK;
    }
    mr_live_tensor **allocated = &step->emulator->tensors[step->node->outputs[0]->id].live;
    step->results[0] = *allocated;
    *allocated = NULL;
    if (!step->results[0])
        MR_TRY(find_rejoined(&step->results[0], step, &step->out[0], err));
    MR_TRY(check_parts(step, step->results[0], &step->out[0], err));
    /* For the parts that lay in place, this writes what is already there. */
    return step->results[0] ? mr_emu_step_store(step, 0, step->results[0], err) : MR_OK;
}
