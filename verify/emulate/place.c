/* Copy-free Concats. The result is allocated when the first of its operands is made, and that is
 * then made inside it. The Concat itself only looks whether each operand lies where it should. */
#include <string.h>

#include "verify/emulate/emulator.h"

static bool asks_for(const mr_effect *effect, int slot)
{
    return effect->kind == MR_EFFECT_PLACE && effect->is_placed && effect->is_placed[slot];
}

static bool is_placing(const mr_machine *m, const mr_node *node)
{
    return m->emulation->effects[node->position].kind == MR_EFFECT_PLACE &&
           mr_node_is(node, "Concat") && node->outputs[0];
}

static const mr_shape *planned_shape(const mr_machine *m, const mr_tensor *tensor)
{
    return &m->tensors[tensor->id].shape;
}

static bool shapes_known(const mr_machine *m, const mr_node *concat)
{
    for (int slot = 0; slot < concat->input_count; slot++)
        if (!concat->inputs[slot] || !mr_shape_known(planned_shape(m, concat->inputs[slot])))
            return false;
    return mr_shape_known(planned_shape(m, concat->outputs[0]));
}

bool mr_places_need_rehearsal(const mr_machine *machine)
{
    const mr_graph *graph = machine->emulation->graph;
    for (int i = 0; i < graph->node_count; i++)
        if (is_placing(machine, graph->nodes[i]))
            return true;
    return false;
}

/* The tensor whose memory this one takes over as it is, or NULL. */
static const mr_tensor *overwritten_by(const mr_machine *m, const mr_tensor *tensor)
{
    if (!tensor->producer || tensor->slot != 0)
        return NULL;
    const mr_effect *effect = &m->emulation->effects[tensor->producer->position];
    if (effect->kind != MR_EFFECT_OVERWRITE ||
        (effect->is_private && effect->is_private[effect->slot]))
        return NULL;
    const mr_tensor *operand = tensor->producer->inputs[effect->slot];
    return operand && operand->value.dtype == tensor->value.dtype &&
                   mr_shape_same(planned_shape(m, operand), planned_shape(m, tensor))
               ? operand
               : NULL;
}

static int concat_axis(const mr_node *concat, int rank)
{
    const int64_t axis = mr_node_int(concat, "axis", 0);
    return (int)(axis < 0 ? axis + rank : axis);
}

/* The first Concat to ask gets the tensor, together with those that it is written over. */
static void claim(mr_machine *m, const mr_node *concat, int slot, int64_t start)
{
    const mr_tensor *operand = concat->inputs[slot];
    const mr_tensor *first = operand;
    while (overwritten_by(m, first))
        first = overwritten_by(m, first);
    if (m->tensors[first->id].place.concat || m->tensors[first->id].shares ||
        first->role != MR_ROLE_RESULT || first->block != concat->block ||
        mr_shape_count(planned_shape(m, operand)) == 0)
        return;
    m->tensors[first->id].place = m->tensors[operand->id].place =
        (mr_reservation){concat, slot, start};
}

void mr_places_plan(mr_machine *machine)
{
    const mr_graph *graph = machine->emulation->graph;
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        if (!is_placing(machine, node) || !shapes_known(machine, node))
            continue;
        const int axis = concat_axis(node, planned_shape(machine, node->outputs[0])->rank);
        int64_t start = 0;
        for (int slot = 0; slot < node->input_count; slot++) {
            if (asks_for(&machine->emulation->effects[position], slot))
                claim(machine, node, slot, start);
            start += planned_shape(machine, node->inputs[slot])->dims[axis];
        }
    }
}

static mr_footprint part_of(const mr_held *whole, const mr_node *concat, int64_t start,
                            const mr_shape *shape)
{
    mr_footprint part = {*shape, whole->footprint.layout};
    part.layout.offset += start * part.layout.strides[concat_axis(concat, shape->rank)];
    return part;
}

/* NULL if the tensor has no place. */
static const mr_reservation *place_of(const mr_machine *m, const mr_tensor *tensor)
{
    const mr_reservation *place = &m->tensors[tensor->id].place;
    return place->concat ? place : NULL;
}

static mr_held *whole_of(const mr_machine *m, const mr_reservation *place)
{
    return m->tensors[place->concat->outputs[0]->id].held;
}

void mr_places_join(const mr_machine *machine, const mr_tensor *tensor, mr_held *held)
{
    const mr_reservation *place = place_of(machine, tensor);
    const mr_held *whole = place ? whole_of(machine, place) : NULL;
    if (!whole || whole->buffer != held->buffer || place->concat->inputs[place->slot] != tensor)
        return;
    const mr_footprint part =
        part_of(whole, place->concat, place->start, planned_shape(machine, tensor));
    if (!mr_footprint_same(&held->footprint, &part))
        return;
    mr_ledger_release(held->ledger);
    held->ledger = whole->ledger;
    held->ledger->users++;
}

/* The Concat's result must have its memory. */
static mr_status share_part(mr_held **out, mr_machine *m, const mr_tensor *tensor, mr_error *err)
{
    const mr_reservation *place = place_of(m, tensor);
    const mr_held *whole = whole_of(m, place);
    const mr_array type = {.dtype = whole->value.dtype, .shape = *planned_shape(m, tensor)};
    const mr_footprint part = part_of(whole, place->concat, place->start, &type.shape);
    MR_TRY(mr_held_share(out, whole, &type, &part, false, err));
    mr_places_join(m, tensor, *out);
    return MR_OK;
}

static mr_status allocate_result(mr_machine *m, const mr_tensor *result, mr_dtype dtype,
                                 mr_error *err)
{
    mr_held **held = &m->tensors[result->id].held;
    if (place_of(m, result))
        return share_part(held, m, result, err);
    mr_array array = {.dtype = dtype, .shape = *planned_shape(m, result)};
    if (!m->scenario.harmless) {
        MR_TRY(mr_array_new(&array, dtype, planned_shape(m, result), err));
        memset(array.data, 0, (size_t)mr_array_bytes(&array));
    }
    return mr_held_adopt(held, &array, m->scenario.harmless, err);
}

mr_status mr_places_find(mr_held **out, mr_machine *machine, const mr_tensor *tensor,
                         const mr_array *array, mr_error *err)
{
    const mr_reservation *place = place_of(machine, tensor);
    if (!place || !mr_has_cells(array) ||
        !mr_shape_same(&array->shape, planned_shape(machine, tensor)))
        return MR_OK;
    /* Concats nest, so the outermost result that lacks memory gets it first. */
    while (!whole_of(machine, place)) {
        const mr_tensor *result = place->concat->outputs[0];
        while (place_of(machine, result) && !whole_of(machine, place_of(machine, result)))
            result = place_of(machine, result)->concat->outputs[0];
        MR_TRY(allocate_result(machine, result, array->dtype, err));
    }
    return share_part(out, machine, tensor, err);
}

static bool is_empty(const mr_held *held)
{
    return mr_shape_count(&held->footprint.shape) == 0;
}

static bool lies_in(const mr_held *whole, const mr_turn *turn, int slot, int64_t start)
{
    const mr_held *operand = turn->operands[slot];
    const mr_footprint part = part_of(whole, turn->node, start, &operand->footprint.shape);
    return operand->ledger == whole->ledger && mr_footprint_same(&operand->footprint, &part);
}

/* Views that are joined again in order, as after a Split, already lie where they should. */
static mr_status find_rejoined(mr_held **out, const mr_turn *turn, const mr_array *result,
                               mr_error *err)
{
    const int axis = concat_axis(turn->node, result->shape.rank);
    mr_held whole = {0};
    int64_t start = 0;
    for (int slot = 0; slot < turn->node->input_count; slot++) {
        const mr_held *operand = turn->operands[slot];
        if (is_empty(operand))
            continue;
        if (start == 0)
            whole = *operand;
        if (!asks_for(&turn->effect, slot) || !operand->is_view ||
            !lies_in(&whole, turn, slot, start))
            return MR_OK;
        start += operand->footprint.shape.dims[axis];
    }
    whole.footprint.shape = result->shape;
    return start > 0 ? mr_held_share(out, &whole, result, &whole.footprint, true, err) : MR_OK;
}

/* An operand that lies in place is not read. Any other is copied, and if the runtime believes it
 * to be in place, its part holds rubbish. */
static mr_status check_parts(mr_turn *turn, const mr_held *whole, mr_array *result, mr_error *err)
{
    const int axis = concat_axis(turn->node, result->shape.rank);
    const mr_held dense = {.footprint = mr_footprint_dense(&result->shape)};
    mr_cells filled = {.cell_bytes = mr_dtype_size(result->dtype), .storage = *result};
    const bool harms =
        !turn->machine->scenario.harmless && !mr_machine_spares(turn->machine, turn->node);
    int64_t start = 0;
    for (int slot = 0; slot < turn->node->input_count; slot++) {
        const mr_held *operand = turn->operands[slot];
        const bool asked = asks_for(&turn->effect, slot) && !is_empty(operand);
        const bool in_place = asked && whole && lies_in(whole, turn, slot, start);
        mr_turn_use(turn, slot, !in_place);
        if (asked && !in_place)
            mr_turn_blame(turn, MR_FAULT_PLACEMENT_CONFLICT);
        if (asked && !in_place && harms) {
            const mr_footprint part = part_of(&dense, turn->node, start, &operand->footprint.shape);
            mr_array rubbish;
            MR_TRY(mr_held_copy(&rubbish, operand, err));
            mr_poison(&rubbish, 0);
            const mr_status status =
                mr_cells_write(&filled, &part, &rubbish, mr_shape_count(&part.shape), err);
            mr_array_free(&rubbish);
            MR_TRY(status);
        }
        start += operand->footprint.shape.dims[axis];
    }
    return MR_OK;
}

static bool as_planned(const mr_turn *turn, const mr_array *result)
{
    const mr_machine *m = turn->machine;
    for (int slot = 0; slot < turn->node->input_count; slot++)
        if (!mr_shape_same(&turn->operands[slot]->footprint.shape,
                           planned_shape(m, turn->node->inputs[slot])))
            return false;
    return mr_has_cells(result);
}

mr_status mr_turn_place(mr_turn *turn, mr_error *err)
{
    MR_TRY(mr_turn_evaluate(turn, err));
    /* Shapes that change from one round of a loop to the next allow no plan. */
    if (!as_planned(turn, &turn->out[0])) {
        mr_turn_use_all_but(turn, -1);
        return MR_OK;
    }
    mr_held **allocated = &turn->machine->tensors[turn->node->outputs[0]->id].held;
    turn->results[0] = *allocated;
    *allocated = NULL;
    if (!turn->results[0])
        MR_TRY(find_rejoined(&turn->results[0], turn, &turn->out[0], err));
    MR_TRY(check_parts(turn, turn->results[0], &turn->out[0], err));
    /* For the parts that lay in place, this writes what is already there. */
    return turn->results[0] ? mr_turn_settle(turn, 0, turn->results[0], err) : MR_OK;
}
