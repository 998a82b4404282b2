/* Overwriting and taking an operand. Kernels always compute into fresh memory; where a kernel that
 * worked in place would see its own writes, it is run piece by piece so that it does. */
#include <string.h>

#include "base/checked.h"
#include "verify/emulate/emulator.h"

static mr_live_tensor *destination(const mr_emu_step *step)
{
    return step->operands[step->effect.slot];
}

static int64_t size_in_bits(const mr_array *array)
{
    return array->kind == MR_DENSE ? mr_shape_count(&array->shape) * mr_dtype_bits(array->dtype)
                                   : 0;
}

static bool has_room(const mr_emu_step *step)
{
    return destination(step)->value.kind != MR_DENSE ||
           size_in_bits(&step->out[0]) <= size_in_bits(&destination(step)->value);
}

/* Whether the kernel is done with an element of the destination when it writes there. */
static bool works_in_place(const mr_emu_step *step)
{
    return step->effect.vouched || mr_node_in_place_safe(step->node, step->effect.slot);
}

/* Whether some written cell is read for another position than one that it is written for. */
static bool reads_written_cell(const mr_emu_step *step, const mr_write *write,
                               const mr_live_tensor *other)
{
    const mr_footprint written =
        mr_footprint_broadcast(&destination(step)->footprint, &step->out[0].shape);
    const mr_footprint read = mr_footprint_broadcast(&other->footprint, &step->out[0].shape);
    if (mr_footprint_same(&written, &read))
        return false;
    const bool written_again =
        !write->distinct ||
        mr_shape_count(&written.shape) > mr_shape_count(&destination(step)->footprint.shape);
    mr_address_iter w = mr_address_first(&written);
    for (mr_address_iter r = mr_address_first(&read); r.index < r.count; mr_address_next(&r)) {
        if ((written_again || r.address != w.address) && (!write->cells || write->cells[r.address]))
            return true;
        mr_address_next(&w);
    }
    return false;
}

static bool damages_other_operand(const mr_emu_step *step, const mr_write *write)
{
    const bool elementwise = (step->op->flags & MR_OP_ELEMENTWISE) && !write->took;
    for (int slot = 0; slot < step->node->input_count; slot++) {
        const mr_live_tensor *other = step->operands[slot];
        if (slot == step->effect.slot || !other || other->log != destination(step)->log ||
            !(write->took || mr_emu_step_reads_data(step, slot)))
            continue;
        if (elementwise ? reads_written_cell(step, write, other)
                        : mr_write_touches(write, &other->footprint))
            return true;
    }
    return false;
}

static mr_status compute_result(mr_emu_step *step, mr_error *err)
{
    mr_emu_step_use_except(step, -1);
    return mr_emu_step_evaluate(step, err);
}

/* The runtime's guard sees the sizes that the analysis did not know. */
static bool guard_refuses(const mr_emu_step *step)
{
    return step->effect.only_if_it_fits && !has_room(step);
}

/* Logs the write of a computed result and records the faults that need no later reader.
 * `*correct` says whether a kernel working in place would get that result. */
static mr_status record_write(bool *correct, mr_emu_step *step, bool takes, mr_error *err)
{
    mr_live_tensor *live = destination(step);
    if (!has_room(step))
        mr_emu_step_blame(step, MR_KIND_DOES_NOT_FIT);
    *correct = true;
    if (mr_shape_count(&live->footprint.shape) == 0)
        return MR_OK;

    const mr_write *write = NULL;
    MR_TRY(mr_write_log_add(&write, live->log, step->node, takes, &live->footprint,
                            live->buffer->cell_count, err));
    step->emulator->faults[step->node->position] |= live->log->on_write;
    const bool overlap = damages_other_operand(step, write) || !(takes || works_in_place(step));
    if (overlap)
        mr_emu_step_blame(step, MR_KIND_OPERAND_OVERLAP);
    if (!write->distinct)
        mr_emu_step_blame(step, MR_KIND_SELF_OVERLAP);
    *correct = (!overlap && write->distinct) || live->detached || !mr_has_cells(&step->out[0]);
    return MR_OK;
}

/* The one element of a footprint that an element-wise operator needs for one position. */
static mr_footprint element_at(const mr_footprint *footprint, const mr_address_iter *position)
{
    const mr_footprint wide = mr_footprint_broadcast(footprint, &position->footprint->shape);
    mr_footprint one = {.shape.rank = footprint->shape.rank, .layout.offset = wide.layout.offset};
    for (int axis = 0; axis < one.shape.rank; axis++)
        one.shape.dims[axis] = 1;
    for (int axis = 0; axis < wide.shape.rank; axis++)
        one.layout.offset += position->at[axis] * wide.layout.strides[axis];
    return one;
}

static mr_status read_element(mr_array *out, const mr_live_tensor *live,
                              const mr_address_iter *position, mr_error *err)
{
    mr_live_tensor one = *live;
    mr_emu_buffer own = {.cell_bytes = mr_dtype_size(live->value.dtype), .storage = live->value};
    if (live->detached) {
        one.buffer = &own;
        one.footprint = mr_footprint_dense(&live->value.shape);
        one.detached = false;
    }
    one.footprint = element_at(&one.footprint, position);
    one.value.shape = one.footprint.shape;
    return mr_live_copy(out, &one, err);
}

static mr_status overwrite_by_elements(mr_emu_step *step, const mr_footprint *footprint,
                                       mr_error *err)
{
    for (mr_address_iter c = mr_address_first(footprint); c.index < c.count; mr_address_next(&c)) {
        MR_TRY(mr_deadline_check(&step->emulator->runtime.deadline, "the run", err));
        mr_emu_step_reset(step);
        for (int slot = 0; slot < step->node->input_count; slot++) {
            if (step->operands[slot]) {
                MR_TRY(read_element(&step->values[slot], step->operands[slot], &c, err));
                step->in[slot] = &step->values[slot];
            }
        }
        MR_TRY(mr_emu_step_evaluate(step, err));
        const mr_footprint cell = {.layout.offset = c.address};
        MR_TRY(mr_emu_buffer_write(destination(step)->buffer, &cell, &step->out[0], 1, err));
    }
    return MR_OK;
}

/* Computes the result again from the operands as they now are, but keeps its first `kept_bytes`. */
static mr_status recompute(mr_emu_step *step, int64_t kept_bytes, mr_error *err)
{
    mr_array correct = step->out[0];
    step->out[0] = (mr_array){0};
    for (int slot = 1; slot < step->node->output_count; slot++)
        mr_array_free(&step->out[slot]);
    mr_status status = mr_emu_step_evaluate(step, err);
    if (status == MR_OK)
        memcpy(step->out[0].data, correct.data,
               (size_t)mr_min(kept_bytes, mr_array_bytes(&step->out[0])));
    mr_array_free(&correct);
    return status;
}

static void unload_operand(mr_emu_step *step, int slot)
{
    mr_array_free(&step->values[slot]);
    step->in[slot] = NULL;
}

/* The order in which a real kernel such as Conv writes its result is unknown. As a model of it, the
 * second half is computed after the first half has been written. */
static mr_status overwrite_by_halves(mr_emu_step *step, mr_error *err)
{
    mr_live_tensor *live = destination(step);
    const mr_array *result = &step->out[0];
    const int64_t half = mr_shape_count(&result->shape) / 2;
    const size_t size = mr_dtype_size(result->dtype);
    MR_TRY(size > live->buffer->cell_bytes
               ? mr_live_poison(live, err)
               : mr_emu_buffer_write(live->buffer, &live->footprint, result,
                                     mr_min(half, mr_shape_count(&live->footprint.shape)), err));
    for (int slot = 0; slot < step->node->input_count; slot++)
        unload_operand(step, slot);
    return recompute(step, half * (int64_t)size, err);
}

/* For a result that does not stay in its operand's buffer: poisons the operand, and the part of the
 * result that did not fit. */
static mr_status clobber(mr_emu_step *step, mr_error *err)
{
    if (step->emulator->scenario.track_only)
        return MR_OK;
    if (!has_room(step))
        mr_poison(&step->out[0], mr_array_bytes(&destination(step)->value));
    return mr_live_poison(destination(step), err);
}

/* A smaller result lies at the start of an operand that has no gaps. */
static bool keeps_layout(mr_footprint *footprint, const mr_emu_step *step)
{
    const mr_footprint *operand = &destination(step)->footprint;
    const mr_shape *shape = &step->out[0].shape;
    if (step->out[0].kind != MR_DENSE || destination(step)->value.kind != MR_DENSE ||
        !has_room(step))
        return false;
    if (mr_shape_count(shape) >= mr_shape_count(&operand->shape))
        return mr_footprint_reshape(footprint, operand, shape);
    mr_footprint gapless = mr_footprint_dense(&operand->shape);
    *footprint = mr_footprint_dense(shape);
    gapless.layout.offset = footprint->layout.offset = operand->layout.offset;
    return mr_footprint_same(operand, &gapless);
}

mr_status mr_emu_step_overwrite(mr_emu_step *step, mr_error *err)
{
    const bool elementwise = step->op->flags & MR_OP_ELEMENTWISE;
    bool correct = true;
    MR_TRY(compute_result(step, err));
    if (guard_refuses(step))
        return MR_OK;
    MR_TRY(record_write(&correct, step, false, err));
    if (!correct && !elementwise)
        MR_TRY(overwrite_by_halves(step, err));

    /* A private copy may be made wherever the result is wanted. */
    mr_footprint footprint;
    if (mr_emu_step_is_private(step, step->effect.slot) || !keeps_layout(&footprint, step))
        return clobber(step, err);
    mr_live_tensor *result = NULL;
    MR_TRY(mr_live_share(&result, destination(step), &step->out[0], &footprint, false, err));
    step->results[0] = result;
    mr_placement_join(step->emulator, step->node->outputs[0], result);
    /* The kernel may use the rest of the operand as scratch memory. */
    if (mr_shape_count(&footprint.shape) < mr_shape_count(&destination(step)->footprint.shape)) {
        MR_TRY(mr_live_poison(destination(step), err));
    }
    if (correct || !elementwise || step->node->output_count > 1)
        return mr_emu_step_store(step, 0, result, err);
    return overwrite_by_elements(step, &footprint, err);
}

/* The taken operand keeps its values. Every alias of it is poisoned, the node's other operands
 * included. */
static mr_status recompute_after_take(mr_emu_step *step, mr_error *err)
{
    mr_live_tensor *live = destination(step);
    for (int slot = 0; slot < step->node->input_count; slot++)
        unload_operand(step, slot);
    MR_TRY(mr_live_copy(&step->values[step->effect.slot], live, err));
    step->in[step->effect.slot] = &step->values[step->effect.slot];
    MR_TRY(mr_live_poison(live, err));
    MR_TRY(recompute(step, 0, err));
    /* Of a view whose elements share cells, the buffer has room only for those cells. */
    mr_poison(&step->out[0], live->buffer->cell_count * (int64_t)live->buffer->cell_bytes);
    return MR_OK;
}

mr_status mr_emu_step_take(mr_emu_step *step, mr_error *err)
{
    bool correct = true;
    MR_TRY(compute_result(step, err));
    if (guard_refuses(step))
        return MR_OK;
    MR_TRY(record_write(&correct, step, true, err));
    return correct ? clobber(step, err) : recompute_after_take(step, err);
}
