/* Overwriting and taking an operand. Kernels always compute into fresh memory; where a kernel that
 * worked in place would see its own writes, it is run piece by piece so that it does. */
#include <string.h>

#include "base/checked.h"
#include "verify/emulate/machine.h"

static mr_held *destination(const mr_step *step)
{
    return step->operands[step->effect.slot];
}

static int64_t size_in_bits(const mr_array *array)
{
    return array->kind == MR_DENSE ? mr_shape_count(&array->shape) * mr_dtype_bits(array->dtype)
                                   : 0;
}

static bool has_room(const mr_step *step)
{
    return destination(step)->value.kind != MR_DENSE ||
           size_in_bits(&step->out[0]) <= size_in_bits(&destination(step)->value);
}

/* Whether the kernel is done with an element of the destination when it writes there. */
static bool works_in_place(const mr_step *step)
{
    static const char *const on_their_data[] = {
        "BatchNormalization", "DequantizeLinear", "Dropout", "QuantizeLinear", "Scatter",
        "ScatterElements",    "ScatterND",        "Trilu",
    };
    if (step->op->flags & MR_OP_ELEMENTWISE)
        return true;
    for (size_t i = 0; step->effect.slot == 0 && i < MR_COUNT(on_their_data); i++)
        if (mr_node_is(step->node, on_their_data[i]))
            return true;
    return step->effect.slot == 0 && (step->op->flags & MR_OP_RESHAPES);
}

/* Whether some written cell is read for another position than the one it is written for. */
static bool out_of_step(const mr_step *step, const mr_write *write, const mr_held *other)
{
    const mr_region written = mr_region_broadcast(&destination(step)->region, &step->out[0].shape);
    const mr_region read = mr_region_broadcast(&other->region, &step->out[0].shape);
    mr_cursor w = mr_cursor_start(&written);
    for (mr_cursor r = mr_cursor_start(&read); r.index < r.count; mr_cursor_step(&r)) {
        if (r.address != w.address && (!write->cells || write->cells[r.address]))
            return true;
        mr_cursor_step(&w);
    }
    return false;
}

static bool damages_other_operand(const mr_step *step, const mr_write *write)
{
    const bool elementwise = (step->op->flags & MR_OP_ELEMENTWISE) && !write->took;
    for (int slot = 0; slot < step->node->input_count; slot++) {
        const mr_held *other = step->operands[slot];
        if (slot == step->effect.slot || !other || other->ledger != destination(step)->ledger ||
            !(write->took || mr_step_reads_data(step, slot)))
            continue;
        if (elementwise ? out_of_step(step, write, other) : mr_write_touches(write, &other->region))
            return true;
    }
    return false;
}

/* Computes the sound result, enters the write and blames the node for all that is plain already.
 * `*sound` says whether the node would still get that result. */
static mr_status enter_write(bool *sound, mr_step *step, bool takes, mr_error *err)
{
    mr_held *held = destination(step);
    mr_step_use_all_but(step, -1);
    MR_TRY(mr_step_evaluate(step, err));
    if (!has_room(step))
        mr_step_blame(step, MR_FAULT_DOES_NOT_FIT);
    *sound = true;
    if (mr_shape_count(&held->region.shape) == 0)
        return MR_OK;

    const mr_write *write = NULL;
    MR_TRY(mr_ledger_write(&write, held->ledger, step->node, takes, &held->region,
                           held->buffer->cell_count, err));
    step->machine->faults[step->node->position] |= held->ledger->on_write;
    const bool overlap = damages_other_operand(step, write) || !(takes || works_in_place(step));
    if (overlap)
        mr_step_blame(step, MR_FAULT_OPERAND_OVERLAP);
    if (!write->distinct)
        mr_step_blame(step, MR_FAULT_SELF_OVERLAP);
    *sound = (!overlap && write->distinct) || held->apart || !mr_has_cells(&step->out[0]);
    return MR_OK;
}

/* The one element of a region that an element-wise operator needs at a cursor, as a region. */
static mr_region element_at(const mr_region *region, const mr_cursor *position)
{
    const mr_region wide = mr_region_broadcast(region, &position->region->shape);
    mr_region one = {.shape.rank = region->shape.rank, .layout.offset = wide.layout.offset};
    for (int axis = 0; axis < one.shape.rank; axis++)
        one.shape.dims[axis] = 1;
    for (int axis = 0; axis < wide.shape.rank; axis++)
        one.layout.offset += position->at[axis] * wide.layout.strides[axis];
    return one;
}

static mr_status read_element(mr_array *out, const mr_held *held, const mr_cursor *position,
                              mr_error *err)
{
    mr_held one = *held;
    mr_buffer own = {.cell_bytes = mr_dtype_size(held->value.dtype), .storage = held->value};
    if (held->apart) {
        one.buffer = &own;
        one.region = mr_region_dense(&held->value.shape);
        one.apart = false;
    }
    one.region = element_at(&one.region, position);
    one.value.shape = one.region.shape;
    return mr_held_copy(out, &one, err);
}

static mr_status overwrite_by_elements(mr_step *step, const mr_region *region, mr_error *err)
{
    for (mr_cursor c = mr_cursor_start(region); c.index < c.count; mr_cursor_step(&c)) {
        MR_TRY(mr_deadline_check(&step->machine->runtime.deadline, "the run", err));
        mr_step_forget(step);
        for (int slot = 0; slot < step->node->input_count; slot++) {
            if (step->operands[slot]) {
                MR_TRY(read_element(&step->values[slot], step->operands[slot], &c, err));
                step->in[slot] = &step->values[slot];
            }
        }
        MR_TRY(mr_step_evaluate(step, err));
        const mr_region cell = {.layout.offset = c.address};
        MR_TRY(mr_buffer_write(destination(step)->buffer, &cell, &step->out[0], 1, err));
    }
    return MR_OK;
}

/* Computes the result again from the operands as they now are, but keeps its first `kept_bytes`. */
static mr_status recompute(mr_step *step, int64_t kept_bytes, mr_error *err)
{
    mr_array sound = step->out[0];
    step->out[0] = (mr_array){0};
    for (int slot = 1; slot < step->node->output_count; slot++)
        mr_array_free(&step->out[slot]);
    mr_status status = mr_step_evaluate(step, err);
    if (status == MR_OK)
        memcpy(step->out[0].data, sound.data,
               (size_t)mr_min(kept_bytes, mr_array_bytes(&step->out[0])));
    mr_array_free(&sound);
    return status;
}

static void forget_operand(mr_step *step, int slot)
{
    mr_array_free(&step->values[slot]);
    step->in[slot] = NULL;
}

/* The order in which a Conv visits its results is its own secret. Here the second half of them is
 * computed once the first half has been written. */
static mr_status overwrite_by_halves(mr_step *step, mr_error *err)
{
    mr_held *held = destination(step);
    const mr_array *result = &step->out[0];
    const int64_t half = mr_shape_count(&result->shape) / 2;
    const size_t size = mr_dtype_size(result->dtype);
    MR_TRY(size > held->buffer->cell_bytes
               ? mr_held_poison(held, err)
               : mr_buffer_write(held->buffer, &held->region, result,
                                 mr_min(half, mr_shape_count(&held->region.shape)), err));
    for (int slot = 0; slot < step->node->input_count; slot++)
        forget_operand(step, slot);
    return recompute(step, half * (int64_t)size, err);
}

/* For a result that gets other memory: the operand is lost, and so is all that had no room. */
static mr_status spoil(mr_step *step, mr_error *err)
{
    if (step->machine->scenario.harmless)
        return MR_OK;
    if (!has_room(step))
        mr_poison(&step->out[0], mr_array_bytes(&destination(step)->value));
    return mr_held_poison(destination(step), err);
}

static bool keeps_layout(mr_region *region, const mr_step *step)
{
    const mr_held *held = destination(step);
    return step->out[0].kind == MR_DENSE && held->value.kind == MR_DENSE && has_room(step) &&
           mr_region_reshape(region, &held->region, &step->out[0].shape);
}

mr_status mr_step_overwrite(mr_step *step, mr_error *err)
{
    const bool elementwise = step->op->flags & MR_OP_ELEMENTWISE;
    bool sound = true;
    MR_TRY(enter_write(&sound, step, false, err));
    if (!sound && !elementwise)
        MR_TRY(overwrite_by_halves(step, err));

    mr_region region;
    if (!keeps_layout(&region, step))
        return spoil(step, err);
    mr_held *result = NULL;
    MR_TRY(mr_held_share(&result, destination(step), &step->out[0], &region, NULL, err));
    mr_places_join(step->machine, step->node->outputs[0], result);
    if (sound || !elementwise || step->node->output_count > 1)
        return mr_step_settle(step, 0, result, err);
    step->results[0] = result;
    return overwrite_by_elements(step, &region, err);
}

/* The node keeps what it took, and everyone else, its own other operands too, finds rubbish. */
static mr_status recompute_after_take(mr_step *step, mr_error *err)
{
    mr_held *held = destination(step);
    for (int slot = 0; slot < step->node->input_count; slot++)
        forget_operand(step, slot);
    MR_TRY(mr_held_copy(&step->values[step->effect.slot], held, err));
    step->in[step->effect.slot] = &step->values[step->effect.slot];
    MR_TRY(mr_held_poison(held, err));
    MR_TRY(recompute(step, 0, err));
    /* Of a view whose elements share cells, the buffer has room only for those cells. */
    mr_poison(&step->out[0], held->buffer->cell_count * (int64_t)held->buffer->cell_bytes);
    return MR_OK;
}

mr_status mr_step_take(mr_step *step, mr_error *err)
{
    bool sound = true;
    MR_TRY(enter_write(&sound, step, true, err));
    return sound ? spoil(step, err) : recompute_after_take(step, err);
}
