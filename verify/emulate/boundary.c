/* What happens where a block ends: a body hands tensors through, a loop writes its carried values
 * back, and the caller gets outputs that may share memory. */
#include <stdlib.h>
#include <string.h>

#include "verify/emulate/emulator.h"

static const mr_effect *owner_effect(const mr_emulator *emu, const mr_block *body, int result)
{
    return mr_effect_of(&emu->emulation->effects[body->owner->position], result);
}

static bool is_weight(const mr_live_tensor *live)
{
    return live->log->on_write & mr_fault_bit(MR_KIND_CONSTANT_OVERWRITTEN);
}

static mr_status share(mr_live_tensor **out, const mr_live_tensor *live, mr_error *err)
{
    return mr_live_share(out, live, &live->value, &live->footprint, true, err);
}

static mr_live_tensor **handed_as(mr_emulator *emu, const mr_node *node, int result)
{
    return &emu->tensors[node->outputs[result]->id].handed;
}

static bool passes(const mr_emulator *emu, const mr_block *body, int result)
{
    return result < body->owner->output_count && body->owner->outputs[result] &&
           owner_effect(emu, body, result)->kind == MR_EFFECT_PASS;
}

mr_status mr_emu_step_begin_pass(mr_emu_step *step, mr_error *err)
{
    const int slot = step->effect.slot;
    mr_live_tensor **handed = handed_as(step->emulator, step->node, step->result);
    mr_live_free(*handed);
    *handed = NULL;
    return slot < 0 || mr_emu_step_is_private(step, slot)
               ? MR_OK
               : share(handed, step->operands[slot], err);
}

/* A loop whose body makes the value anew still counts as sharing its operand, whatever the trip
 * count. The result is then detached, to keep its values. */
mr_status mr_emu_step_end_pass(mr_emu_step *step, mr_error *err)
{
    mr_live_tensor **handed = handed_as(step->emulator, step->node, step->result);
    if (!*handed)
        MR_TRY(mr_emu_step_begin_pass(step, err));
    mr_array *result = &step->out[step->result];
    mr_live_tensor **made = &step->results[step->result];
    const mr_live_tensor *base = *handed;
    mr_footprint footprint = base ? base->footprint : (mr_footprint){0};
    if (!base || result->kind != base->value.kind ||
        (result->kind == MR_DENSE &&
         !mr_footprint_reshape(&footprint, &base->footprint, &result->shape)))
        return MR_OK;
    MR_TRY(mr_live_share(made, base, result, &footprint, true, err));
    mr_array held = {0};
    if (!step->emulator->scenario.track_only && mr_has_cells(result) &&
        base->buffer->storage.data && result->dtype == base->value.dtype)
        MR_TRY(mr_live_read(&held, *made, err));
    if (!held.data || memcmp(held.data, result->data, (size_t)mr_array_bytes(result)) != 0)
        mr_live_detach(*made, result);
    mr_array_free(&held);
    mr_live_free(*handed);
    *handed = NULL;
    return MR_OK;
}

/* What a body's output is outside the body, or NULL if the body made it. */
static const mr_live_tensor *seen_from_outside(mr_emulator *emu, const mr_block *body,
                                               const mr_live_tensor *output)
{
    const mr_node *owner = body->owner;
    const mr_carry carry = mr_node_carry(owner);
    for (int i = 0; i < carry.count; i++)
        if (passes(emu, body, i) && emu->tensors[carry.inputs[i]->id].live->log == output->log)
            return *handed_as(emu, owner, i);
    for (int i = 0; i < owner->capture_count; i++) {
        const mr_live_tensor *captured = emu->tensors[owner->captures[i]->id].live;
        if (captured && captured->log == output->log)
            return output;
    }
    return is_weight(output) ? output : NULL;
}

static mr_status hand_through(mr_emulator *emu, const mr_block *body, mr_error *err)
{
    const mr_node *owner = body->owner;
    const mr_carry carry = mr_node_carry(owner);
    mr_tensor *const *outputs = carry.count > 0 ? carry.outputs : body->outputs;
    const int count = carry.count > 0 ? carry.count : body->output_count;
    /* All are found before any is replaced, since carried values may change places. */
    mr_live_tensor **next = (mr_live_tensor **)calloc((size_t)count + 1, sizeof(mr_live_tensor *));
    mr_status status = next ? MR_OK : mr_no_memory(err);
    for (int i = 0; status == MR_OK && i < count; i++) {
        const mr_live_tensor *found =
            passes(emu, body, i) ? seen_from_outside(emu, body, emu->tensors[outputs[i]->id].live)
                                 : NULL;
        if (found)
            status = share(&next[i], found, err);
    }
    for (int i = 0; next && i < count; i++)
        if (passes(emu, body, i)) {
            mr_live_free(*handed_as(emu, owner, i));
            *handed_as(emu, owner, i) = next[i];
        }
    free((void *)next);
    return status;
}

/* Copies output `index` of a loop's body into the buffer of its carried value, unless it was made
 * there. */
static mr_status write_back(mr_emulator *emu, const mr_block *body, int index,
                            const mr_array *value, mr_error *err)
{
    const mr_node *loop = body->owner;
    const mr_carry carry = mr_node_carry(loop);
    const int result = carry.count > 0 ? index - (int)(carry.outputs - body->outputs) : -1;
    if (result < 0 || result >= loop->output_count ||
        !owner_effect(emu, body, result)->updates_carried ||
        carry.outputs[result] == carry.inputs[result] ||
        emu->tensors[carry.inputs[result]->id].bound || mr_emulator_is_exempt(emu, loop))
        return MR_OK;
    mr_live_tensor *carried = emu->tensors[carry.inputs[result]->id].live;
    for (int i = index + 1; i < body->output_count; i++) {
        const mr_live_tensor *later = emu->tensors[body->outputs[i]->id].live;
        if (later && later->buffer == carried->buffer &&
            mr_shape_count(&later->footprint.shape) > 0)
            emu->faults[loop->position] |= mr_fault_bit(MR_KIND_OPERAND_OVERLAP);
    }
    if (!mr_has_cells(value) || value->dtype != carried->value.dtype ||
        !mr_shape_same(&value->shape, &carried->value.shape))
        return MR_OK;
    return mr_emu_buffer_write(carried->buffer, &carried->footprint, value,
                               mr_shape_count(&value->shape), err);
}

static mr_status touch(bool *out, const mr_live_tensor *a, const mr_live_tensor *b, mr_error *err)
{
    if (a->buffer != b->buffer || mr_shape_count(&a->footprint.shape) == 0)
        return MR_OK;
    const mr_write *cells = NULL;
    mr_write_log *log = mr_write_log_new();
    const mr_status status =
        log ? mr_write_log_add(&cells, log, NULL, false, &a->footprint, a->buffer->cell_count, err)
            : mr_no_memory(err);
    *out |= status == MR_OK && mr_write_touches(cells, &b->footprint);
    mr_write_log_release(log);
    return status;
}

static int64_t order_of(const mr_tensor *tensor)
{
    return tensor->producer ? ((int64_t)tensor->producer->position << 32) + tensor->slot : -1;
}

static mr_status is_aliased(bool *out, const mr_emulator *emu, const mr_block *main, int index,
                            mr_error *err)
{
    const mr_tensor *output = main->outputs[index];
    const mr_live_tensor *live = emu->tensors[output->id].live;
    const mr_tensor *owner = live->buffer->owner;
    const mr_tensor *bound =
        output->producer ? mr_emulator_effect(emu, output->producer, output->slot).bound : NULL;
    *out = owner && owner != bound && mr_shape_count(&live->footprint.shape) > 0;
    for (int i = 0; i < main->output_count && !*out; i++)
        if (order_of(main->outputs[i]) < order_of(output) ||
            (main->outputs[i] == output && i < index))
            MR_TRY(touch(out, live, emu->tensors[main->outputs[i]->id].live, err));
    return MR_OK;
}

/* The caller refills its inputs and writes to its outputs, and so spoils one that is not distinct.
 */
static mr_status check_distinct(mr_array *outputs, mr_emulator *emu, const mr_block *main,
                                mr_error *err)
{
    for (int i = 0; i < main->output_count; i++) {
        const mr_node *maker = main->outputs[i]->producer;
        bool aliased = false;
        MR_TRY(is_aliased(&aliased, emu, main, i, err));
        if (!aliased || (maker && mr_emulator_is_exempt(emu, maker)))
            continue;
        emu->faults[maker ? maker->position : emu->emulation->graph->node_count] |=
            mr_fault_bit(MR_KIND_OUTPUT_ALIASED);
        if (!emu->scenario.track_only)
            mr_poison(&outputs[i], 0);
    }
    return MR_OK;
}

mr_status mr_emulator_return(mr_array *outputs, mr_emulator *emulator, const mr_block *block,
                             mr_error *err)
{
    for (int i = 0; i < block->output_count; i++) {
        mr_live_tensor *live = NULL;
        MR_TRY(mr_emulator_find(&live, emulator, block->outputs[i], err));
        mr_write_log_return(emulator->faults, live->log, live->since, &live->footprint, block);
        MR_TRY(mr_live_copy(&outputs[i], live, err));
        if (mr_emulator_misses(emulator, block->outputs[i], NULL, i))
            mr_poison(&outputs[i], 0);
        if (block->owner)
            MR_TRY(write_back(emulator, block, i, &outputs[i], err));
    }
    if (block->owner)
        return hand_through(emulator, block, err);
    return emulator->emulation->distinct_outputs ? check_distinct(outputs, emulator, block, err)
                                                 : MR_OK;
}
