/* Overwriting and taking an operand. Kernels always compute into fresh memory; where a kernel that
 * worked in place would see its own writes, it is run piece by piece so that it does. */
#include <string.h>

#include "base/checked.h"
#include "verify/emulate/emulator.h"

static mr_array *result_of(const mr_emu_step *step)
{
    return &step->out[step->result];
}

static int64_t size_in_bits(const mr_array *array)
{
    return array->kind == MR_DENSE ? mr_shape_count(&array->shape) * mr_dtype_bits(array->dtype)
                                   : 0;
}

static bool has_room(const mr_emu_step *step)
{
    return step->destination->value.kind != MR_DENSE ||
           size_in_bits(result_of(step)) <= size_in_bits(&step->destination->value);
}

/* Whether the kernel is done with an element of an operand when it writes that position. */
static bool works_in_place(const mr_emu_step *step, int slot)
{
    return !mr_emu_step_reads_data(step, slot) ||
           (step->result == 0 && mr_node_in_place_safe(step->node, slot));
}

/* Whether some written cell is read for another position than one that it is written for. */
static bool reads_written_cell(const mr_emu_step *step, const mr_write *write,
                               const mr_live_tensor *other)
{
    const mr_footprint written =
        mr_footprint_broadcast(&step->destination->footprint, &result_of(step)->shape);
    const mr_footprint read = mr_footprint_broadcast(&other->footprint, &result_of(step)->shape);
    if (mr_footprint_same(&written, &read))
        return false;
    const bool written_again =
        !write->distinct ||
        mr_shape_count(&written.shape) > mr_shape_count(&step->destination->footprint.shape);
    mr_address_iter w = mr_address_first(&written);
    for (mr_address_iter r = mr_address_first(&read); r.index < r.count; mr_address_next(&r)) {
        if ((written_again || r.address != w.address) && (!write->cells || write->cells[r.address]))
            return true;
        mr_address_next(&w);
    }
    return false;
}

/* A bound result lies row-major from the start of its buffer. */
static bool is_in_step_with_bound(const mr_emu_step *step, int slot)
{
    const mr_live_tensor *other = step->operands[slot];
    if (step->effect.vouched && step->node->inputs[slot] == step->effect.bound)
        return true;
    return works_in_place(step, slot) && mr_footprint_is_dense(&other->footprint) &&
           other->value.dtype == result_of(step)->dtype &&
           size_in_bits(&other->value) == size_in_bits(result_of(step));
}

/* A binding replaces the whole buffer; a rule, the one value that its operand shows. */
static bool is_hit(const mr_emu_step *step, const mr_live_tensor *other)
{
    return other && (step->effect.bound ? other->buffer == step->destination->buffer
                                        : other->log == step->destination->log);
}

static bool damages_other_operand(const mr_emu_step *step, const mr_write *write)
{
    const mr_node *node = step->node;
    const bool elementwise = (step->op->flags & MR_OP_ELEMENTWISE) && !write->took;
    for (int slot = 0; slot < node->input_count; slot++) {
        const mr_live_tensor *other = step->operands[slot];
        if (slot == step->effect.slot || !is_hit(step, other) ||
            !(write->took || mr_emu_step_reads_data(step, slot)) ||
            (step->effect.bound && is_in_step_with_bound(step, slot)))
            continue;
        if (elementwise && !step->effect.bound ? reads_written_cell(step, write, other)
                                               : mr_write_touches(write, &other->footprint))
            return true;
    }
    for (int i = 0; i < node->capture_count; i++) {
        const mr_live_tensor *other = step->emulator->tensors[node->captures[i]->id].live;
        if (is_hit(step, other) && mr_write_touches(write, &other->footprint))
            return true;
    }
    return false;
}

/* The runtime's guard sees the sizes that the analysis did not know. */
static bool guard_refuses(const mr_emu_step *step)
{
    return step->effect.only_if_it_fits && !step->effect.bound && !has_room(step);
}

/* Whoever binds two tensors of unknown sizes gives them a buffer that holds either. */
static bool overflows(const mr_emu_step *step)
{
    return !has_room(step) && !step->effect.only_if_it_fits;
}

/* Earlier nodes may have left their results in a bound buffer. */
static mr_status log_earlier_values(mr_emu_step *step, mr_error *err)
{
    const mr_live_tensor *whole = step->destination;
    const mr_block *block = step->node->block;
    for (int i = 0; i < block->node_count; i++)
        for (int slot = 0; slot < block->nodes[i]->output_count; slot++) {
            const mr_tensor *made = block->nodes[i]->outputs[slot];
            const mr_live_tensor *live = made ? step->emulator->tensors[made->id].live : NULL;
            const mr_write *last = live ? live->log->writes : NULL;
            if (is_hit(step, live) && !(last && last->writer == step->node && !last->cells))
                MR_TRY(mr_write_log_add(&last, live->log, step->node, false, &whole->footprint,
                                        whole->buffer->cell_count, err));
        }
    return MR_OK;
}

/* Logs the write of a computed result and records the faults that need no later reader.
 * `*correct` says whether a kernel working in place would get that result. */
static mr_status record_write(bool *correct, mr_emu_step *step, bool takes, mr_error *err)
{
    mr_live_tensor *live = step->destination;
    if (overflows(step))
        mr_emu_step_blame(step, MR_KIND_DOES_NOT_FIT);
    *correct = true;
    if (mr_shape_count(&live->footprint.shape) == 0)
        return MR_OK;

    const mr_write *write = NULL;
    MR_TRY(mr_write_log_add(&write, live->log, step->node, takes, &live->footprint,
                            live->buffer->cell_count, err));
    if (step->effect.bound)
        MR_TRY(log_earlier_values(step, err));
    step->emulator->faults[step->node->position] |= live->log->on_write;
    const bool overlap = damages_other_operand(step, write) ||
                         !(takes || step->effect.bound || step->effect.vouched ||
                           works_in_place(step, step->effect.slot));
    if (overlap)
        mr_emu_step_blame(step, MR_KIND_OPERAND_OVERLAP);
    if (!write->distinct)
        mr_emu_step_blame(step, MR_KIND_SELF_OVERLAP);
    *correct = (!overlap && write->distinct) || live->detached || !mr_has_cells(result_of(step));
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
        MR_TRY(mr_emu_buffer_write(step->destination->buffer, &cell, result_of(step), 1, err));
    }
    return MR_OK;
}

/* Computes the result again from the operands as they now are, but keeps its first `kept_bytes`. */
static mr_status recompute(mr_emu_step *step, int64_t kept_bytes, mr_error *err)
{
    mr_array correct = *result_of(step);
    *result_of(step) = (mr_array){0};
    for (int slot = 0; slot < step->node->output_count; slot++)
        mr_array_free(&step->out[slot]);
    mr_status status = mr_emu_step_evaluate(step, err);
    if (status == MR_OK)
        memcpy(result_of(step)->data, correct.data,
               (size_t)mr_min(kept_bytes, mr_array_bytes(result_of(step))));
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
    mr_live_tensor *live = step->destination;
    const mr_array *result = result_of(step);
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
    if (overflows(step))
        mr_poison(result_of(step), mr_array_bytes(&step->destination->value));
    return mr_live_poison(step->destination, err);
}

/* A smaller result lies at the start of an operand that has no gaps. */
static bool keeps_layout(mr_footprint *footprint, const mr_emu_step *step)
{
    const mr_footprint *operand = &step->destination->footprint;
    const mr_shape *shape = &result_of(step)->shape;
    if (result_of(step)->kind != MR_DENSE || step->destination->value.kind != MR_DENSE ||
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
    MR_TRY(mr_live_share(&result, step->destination, result_of(step), &footprint, false, err));
    step->results[step->result] = result;
    mr_placement_join(step->emulator, step->node->outputs[step->result], result);
    /* The kernel may use the rest of the operand as scratch memory. */
    if (mr_shape_count(&footprint.shape) < mr_shape_count(&step->destination->footprint.shape)) {
        MR_TRY(mr_live_poison(step->destination, err));
    }
    if (correct || !elementwise || step->node->output_count > 1)
        return mr_emu_step_store(step, step->result, result, err);
    return overwrite_by_elements(step, &footprint, err);
}

/* The taken operand keeps its values. Every alias of it is poisoned, the node's other operands
 * included. */
static mr_status recompute_after_take(mr_emu_step *step, mr_error *err)
{
    mr_live_tensor *live = step->destination;
    for (int slot = 0; slot < step->node->input_count; slot++)
        unload_operand(step, slot);
    MR_TRY(mr_live_copy(&step->values[step->effect.slot], live, err));
    step->in[step->effect.slot] = &step->values[step->effect.slot];
    MR_TRY(mr_live_poison(live, err));
    MR_TRY(recompute(step, 0, err));
    /* Of a view whose elements share cells, the buffer has room only for those cells. */
    mr_poison(result_of(step), live->buffer->cell_count * (int64_t)live->buffer->cell_bytes);
    return MR_OK;
}

mr_status mr_emu_step_take(mr_emu_step *step, mr_error *err)
{
    bool correct = true;
    if (guard_refuses(step))
        return MR_OK;
    MR_TRY(record_write(&correct, step, true, err));
    return correct ? clobber(step, err) : recompute_after_take(step, err);
}
