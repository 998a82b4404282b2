/* Overwriting and taking an operand. Kernels always compute into fresh memory; where a kernel that
 * worked in place would see its own writes, it is run piece by piece so that it does. */
#include <string.h>

#include "base/checked.h"
#include "verify/emulate/emulator.h"

static mr_held *destination(const mr_turn *turn)
{
    return turn->operands[turn->effect.slot];
}

static int64_t size_in_bits(const mr_array *array)
{
    return array->kind == MR_DENSE ? mr_shape_count(&array->shape) * mr_dtype_bits(array->dtype)
                                   : 0;
}

static bool has_room(const mr_turn *turn)
{
    return destination(turn)->value.kind != MR_DENSE ||
           size_in_bits(&turn->out[0]) <= size_in_bits(&destination(turn)->value);
}

/* Whether the kernel is done with an element of the destination when it writes there. */
static bool works_in_place(const mr_turn *turn)
{
    static const char *const on_their_data[] = {
        "BatchNormalization", "DequantizeLinear", "Dropout", "QuantizeLinear", "Scatter",
        "ScatterElements",    "ScatterND",        "Trilu",
    };
    if (turn->effect.vouched || (turn->op->flags & MR_OP_ELEMENTWISE))
        return true;
    for (size_t i = 0; turn->effect.slot == 0 && i < MR_COUNT(on_their_data); i++)
        if (mr_node_is(turn->node, on_their_data[i]))
            return true;
    return turn->effect.slot == 0 && (turn->op->flags & MR_OP_RESHAPES);
}

/* Whether some written cell is read for another position than one that it is written for. */
static bool out_of_step(const mr_turn *turn, const mr_write *write, const mr_held *other)
{
    const mr_footprint written =
        mr_footprint_broadcast(&destination(turn)->footprint, &turn->out[0].shape);
    const mr_footprint read = mr_footprint_broadcast(&other->footprint, &turn->out[0].shape);
    if (mr_footprint_same(&written, &read))
        return false;
    const bool written_again =
        !write->distinct ||
        mr_shape_count(&written.shape) > mr_shape_count(&destination(turn)->footprint.shape);
    mr_tour w = mr_tour_start(&written);
    for (mr_tour r = mr_tour_start(&read); r.index < r.count; mr_tour_step(&r)) {
        if ((written_again || r.address != w.address) && (!write->cells || write->cells[r.address]))
            return true;
        mr_tour_step(&w);
    }
    return false;
}

static bool damages_other_operand(const mr_turn *turn, const mr_write *write)
{
    const bool elementwise = (turn->op->flags & MR_OP_ELEMENTWISE) && !write->took;
    for (int slot = 0; slot < turn->node->input_count; slot++) {
        const mr_held *other = turn->operands[slot];
        if (slot == turn->effect.slot || !other || other->ledger != destination(turn)->ledger ||
            !(write->took || mr_turn_reads_data(turn, slot)))
            continue;
        if (elementwise ? out_of_step(turn, write, other)
                        : mr_write_touches(write, &other->footprint))
            return true;
    }
    return false;
}

/* Computes the sound result, enters the write and blames the node for all that is plain already.
 * `*sound` says whether the node would still get that result. */
static mr_status enter_write(bool *sound, mr_turn *turn, bool takes, mr_error *err)
{
    mr_held *held = destination(turn);
    mr_turn_use_all_but(turn, -1);
    MR_TRY(mr_turn_evaluate(turn, err));
    if (!has_room(turn))
        mr_turn_blame(turn, MR_FAULT_DOES_NOT_FIT);
    *sound = true;
    if (mr_shape_count(&held->footprint.shape) == 0)
        return MR_OK;

    const mr_write *write = NULL;
    MR_TRY(mr_ledger_write(&write, held->ledger, turn->node, takes, &held->footprint,
                           held->buffer->cell_count, err));
    turn->machine->faults[turn->node->position] |= held->ledger->on_write;
    const bool overlap = damages_other_operand(turn, write) || !(takes || works_in_place(turn));
    if (overlap)
        mr_turn_blame(turn, MR_FAULT_OPERAND_OVERLAP);
    if (!write->distinct)
        mr_turn_blame(turn, MR_FAULT_SELF_OVERLAP);
    *sound = (!overlap && write->distinct) || held->apart || !mr_has_cells(&turn->out[0]);
    return MR_OK;
}

/* The one element of a footprint that an element-wise operator needs for one position. */
static mr_footprint element_at(const mr_footprint *footprint, const mr_tour *position)
{
    const mr_footprint wide = mr_footprint_broadcast(footprint, &position->footprint->shape);
    mr_footprint one = {.shape.rank = footprint->shape.rank, .layout.offset = wide.layout.offset};
    for (int axis = 0; axis < one.shape.rank; axis++)
        one.shape.dims[axis] = 1;
    for (int axis = 0; axis < wide.shape.rank; axis++)
        one.layout.offset += position->at[axis] * wide.layout.strides[axis];
    return one;
}

static mr_status read_element(mr_array *out, const mr_held *held, const mr_tour *position,
                              mr_error *err)
{
    mr_held one = *held;
    mr_cells own = {.cell_bytes = mr_dtype_size(held->value.dtype), .storage = held->value};
    if (held->apart) {
        one.buffer = &own;
        one.footprint = mr_footprint_dense(&held->value.shape);
        one.apart = false;
    }
    one.footprint = element_at(&one.footprint, position);
    one.value.shape = one.footprint.shape;
    return mr_held_copy(out, &one, err);
}

static mr_status overwrite_by_elements(mr_turn *turn, const mr_footprint *footprint, mr_error *err)
{
    for (mr_tour c = mr_tour_start(footprint); c.index < c.count; mr_tour_step(&c)) {
        MR_TRY(mr_deadline_check(&turn->machine->runtime.deadline, "the run", err));
        mr_turn_forget(turn);
        for (int slot = 0; slot < turn->node->input_count; slot++) {
            if (turn->operands[slot]) {
                MR_TRY(read_element(&turn->values[slot], turn->operands[slot], &c, err));
                turn->in[slot] = &turn->values[slot];
            }
        }
        MR_TRY(mr_turn_evaluate(turn, err));
        const mr_footprint cell = {.layout.offset = c.address};
        MR_TRY(mr_cells_write(destination(turn)->buffer, &cell, &turn->out[0], 1, err));
    }
    return MR_OK;
}

/* Computes the result again from the operands as they now are, but keeps its first `kept_bytes`. */
static mr_status recompute(mr_turn *turn, int64_t kept_bytes, mr_error *err)
{
    mr_array sound = turn->out[0];
    turn->out[0] = (mr_array){0};
    for (int slot = 1; slot < turn->node->output_count; slot++)
        mr_array_free(&turn->out[slot]);
    mr_status status = mr_turn_evaluate(turn, err);
    if (status == MR_OK)
        memcpy(turn->out[0].data, sound.data,
               (size_t)mr_min(kept_bytes, mr_array_bytes(&turn->out[0])));
    mr_array_free(&sound);
    return status;
}

static void forget_operand(mr_turn *turn, int slot)
{
    mr_array_free(&turn->values[slot]);
    turn->in[slot] = NULL;
}

/* The order in which a Conv visits its results is its own secret. Here the second half of them is
 * computed once the first half has been written. */
static mr_status overwrite_by_halves(mr_turn *turn, mr_error *err)
{
    mr_held *held = destination(turn);
    const mr_array *result = &turn->out[0];
    const int64_t half = mr_shape_count(&result->shape) / 2;
    const size_t size = mr_dtype_size(result->dtype);
    MR_TRY(size > held->buffer->cell_bytes
               ? mr_held_poison(held, err)
               : mr_cells_write(held->buffer, &held->footprint, result,
                                mr_min(half, mr_shape_count(&held->footprint.shape)), err));
    for (int slot = 0; slot < turn->node->input_count; slot++)
        forget_operand(turn, slot);
    return recompute(turn, half * (int64_t)size, err);
}

/* For a result that gets other memory: the operand is lost, and so is all that had no room. */
static mr_status spoil(mr_turn *turn, mr_error *err)
{
    if (turn->machine->scenario.harmless)
        return MR_OK;
    if (!has_room(turn))
        mr_poison(&turn->out[0], mr_array_bytes(&destination(turn)->value));
    return mr_held_poison(destination(turn), err);
}

/* A smaller result lies at the start of an operand that has no gaps. */
static bool keeps_layout(mr_footprint *footprint, const mr_turn *turn)
{
    const mr_footprint *operand = &destination(turn)->footprint;
    const mr_shape *shape = &turn->out[0].shape;
    if (turn->out[0].kind != MR_DENSE || destination(turn)->value.kind != MR_DENSE ||
        !has_room(turn))
        return false;
    if (mr_shape_count(shape) >= mr_shape_count(&operand->shape))
        return mr_footprint_reshape(footprint, operand, shape);
    mr_footprint gapless = mr_footprint_dense(&operand->shape);
    *footprint = mr_footprint_dense(shape);
    gapless.layout.offset = footprint->layout.offset = operand->layout.offset;
    return mr_footprint_same(operand, &gapless);
}

mr_status mr_turn_overwrite(mr_turn *turn, mr_error *err)
{
    const bool elementwise = turn->op->flags & MR_OP_ELEMENTWISE;
    bool sound = true;
    MR_TRY(enter_write(&sound, turn, false, err));
    if (!sound && !elementwise)
        MR_TRY(overwrite_by_halves(turn, err));

    /* A private copy may be made wherever the result is wanted. */
    mr_footprint footprint;
    if (mr_turn_is_private(turn, turn->effect.slot) || !keeps_layout(&footprint, turn))
        return spoil(turn, err);
    mr_held *result = NULL;
    MR_TRY(mr_held_share(&result, destination(turn), &turn->out[0], &footprint, false, err));
    turn->results[0] = result;
    mr_places_join(turn->machine, turn->node->outputs[0], result);
    /* The kernel may use what its result leaves of the operand as it likes. */
    if (mr_shape_count(&footprint.shape) < mr_shape_count(&destination(turn)->footprint.shape)) {
        MR_TRY(mr_held_poison(destination(turn), err));
    }
    if (sound || !elementwise || turn->node->output_count > 1)
        return mr_turn_settle(turn, 0, result, err);
    return overwrite_by_elements(turn, &footprint, err);
}

/* The node keeps what it took, and everyone else, its own other operands too, finds rubbish. */
static mr_status recompute_after_take(mr_turn *turn, mr_error *err)
{
    mr_held *held = destination(turn);
    for (int slot = 0; slot < turn->node->input_count; slot++)
        forget_operand(turn, slot);
    MR_TRY(mr_held_copy(&turn->values[turn->effect.slot], held, err));
    turn->in[turn->effect.slot] = &turn->values[turn->effect.slot];
    MR_TRY(mr_held_poison(held, err));
    MR_TRY(recompute(turn, 0, err));
    /* Of a view whose elements share cells, the buffer has room only for those cells. */
    mr_poison(&turn->out[0], held->buffer->cell_count * (int64_t)held->buffer->cell_bytes);
    return MR_OK;
}

mr_status mr_turn_take(mr_turn *turn, mr_error *err)
{
    bool sound = true;
    MR_TRY(enter_write(&sound, turn, true, err));
    return sound ? spoil(turn, err) : recompute_after_take(turn, err);
}
