/* Running one node: finding its operands, applying its effect and giving its results memory. */
#include <stdlib.h>

#include "engine/op/eval.h"
#include "verify/emulate/emulator.h"

void mr_emu_step_blame(mr_emu_step *step, mr_kind_id fault)
{
    step->emulator->faults[step->node->position] |= mr_fault_bit(fault);
}

bool mr_emu_step_reads_data(const mr_emu_step *step, int slot)
{
    return mr_op_reads_data(step->op, slot);
}

void mr_emu_step_use(mr_emu_step *step, int slot, bool data)
{
    const mr_live_tensor *live = step->operands[slot];
    if (live)
        mr_write_log_read(step->emulator->faults, live->log, &live->footprint, data);
}

void mr_emu_step_use_except(mr_emu_step *step, int except)
{
    for (int slot = 0; slot < step->node->input_count; slot++)
        if (slot != except)
            mr_emu_step_use(step, slot, mr_emu_step_reads_data(step, slot));
}

mr_status mr_emu_step_evaluate(mr_emu_step *step, mr_error *err)
{
    for (int slot = 0; slot < step->node->input_count; slot++) {
        if (step->operands[slot] && !step->in[slot]) {
            MR_TRY(mr_live_read(&step->values[slot], step->operands[slot], err));
            step->in[slot] = &step->values[slot];
        }
    }
    return mr_node_eval(step->out, step->node, step->in, &step->emulator->runtime, err);
}

void mr_emu_step_reset(mr_emu_step *step)
{
    for (int slot = 0; slot < step->node->input_count; slot++) {
        mr_array_free(&step->values[slot]);
        step->in[slot] = NULL;
    }
    for (int slot = 0; slot < step->node->output_count; slot++)
        mr_array_free(&step->out[slot]);
}

static void force_branch(mr_emu_step *step)
{
    static uint8_t truths[] = {0, 1};
    const mr_scenario *scenario = &step->emulator->scenario;
    bool then = scenario->branching == MR_BRANCH_THEN;
    for (const mr_node *node = scenario->focus; node; node = node->block->owner)
        if (node->block->owner == step->node)
            then = node->block == mr_node_then_body(step->node);
    step->values[0] = (mr_array){.dtype = MR_BOOL, .data = &truths[then]};
    step->in[0] = &step->values[0];
}

static mr_status run_plain(mr_emu_step *step, mr_error *err)
{
    const mr_scenario *scenario = &step->emulator->scenario;
    mr_emu_step_use_except(step, -1);
    if (scenario->branching != MR_BRANCH_BY_CONDITION && (step->op->flags & MR_OP_BRANCHES))
        force_branch(step);
    MR_TRY(mr_emu_step_evaluate(step, err));
    const mr_live_tensor *asked = mr_op_reads_data(step->op, 0) ? NULL : step->operands[0];
    if (asked && !scenario->track_only && mr_write_log_taken(asked->log, &asked->footprint))
        mr_poison(&step->out[0], 0);
    return MR_OK;
}

bool mr_emu_step_is_private(const mr_emu_step *step, int slot)
{
    return step->effect.is_private && step->effect.is_private[slot];
}

/* The first slot with the same private copy: a node has one for each tensor. */
static int first_private_slot(const mr_emu_step *step, int slot)
{
    int first = 0;
    while (step->node->inputs[first] != step->node->inputs[slot] ||
           !mr_emu_step_is_private(step, first))
        first++;
    return first;
}

static mr_status find_operand(mr_emu_step *step, int slot, mr_error *err)
{
    const mr_tensor *tensor = step->node->inputs[slot];
    mr_live_tensor *live = NULL;
    MR_TRY(mr_emulator_find(&live, step->emulator, tensor, err));
    if (!mr_emu_step_is_private(step, slot)) {
        step->operands[slot] = live;
        return MR_OK;
    }
    if (first_private_slot(step, slot) < slot) {
        step->operands[slot] = step->operands[first_private_slot(step, slot)];
        return MR_OK;
    }
    mr_array copy;
    MR_TRY(mr_array_clone(&copy, &step->emulator->tensors[tensor->id].snapshot, err));
    return mr_live_adopt(&step->operands[slot], &copy, step->emulator->scenario.track_only, err);
}

mr_status mr_emu_step_store(mr_emu_step *step, int slot, mr_live_tensor *live, mr_error *err)
{
    mr_array *result = &step->out[slot];
    step->results[slot] = live;
    if (!live->buffer->storage.data || !mr_has_cells(result) ||
        mr_dtype_size(result->dtype) > live->buffer->cell_bytes) {
        mr_live_detach(live, result);
        return MR_OK;
    }
    return mr_emu_buffer_write(live->buffer, &live->footprint, result,
                               mr_shape_count(&result->shape), err);
}

static mr_status bind_result(mr_emu_step *step, int slot, mr_error *err)
{
    mr_emulator *emu = step->emulator;
    const mr_tensor *tensor = step->node->outputs[slot];
    if (emu->dry_run)
        emu->tensors[tensor->id].shares = step->results[slot] != NULL;
    if (!step->results[slot]) {
        mr_live_tensor *part = NULL;
        MR_TRY(mr_placement_find(&part, emu, tensor, &step->out[slot], err));
        MR_TRY(part ? mr_emu_step_store(step, slot, part, err)
                    : mr_live_adopt(&step->results[slot], &step->out[slot],
                                    emu->scenario.track_only, err));
    }
    mr_live_free(emu->tensors[tensor->id].live);
    emu->tensors[tensor->id].live = step->results[slot];
    step->results[slot] = NULL;
    return MR_OK;
}

static mr_status apply_effect(mr_emu_step *step, mr_error *err)
{
    const mr_node *node = step->node;
    const int slot = step->effect.slot;
    const bool applies = slot >= 0 && slot < node->input_count && node->inputs[slot] &&
                         node->output_count > 0 && node->outputs[0];
    switch (applies ? step->effect.kind : MR_EFFECT_NONE) {
    case MR_EFFECT_VIEW:
        return mr_emu_step_is_private(step, slot) ? run_plain(step, err)
                                                  : mr_emu_step_view(step, err);
    case MR_EFFECT_OVERWRITE:
        return mr_emu_step_overwrite(step, err);
    case MR_EFFECT_TAKE:
        return mr_emu_step_take(step, err);
    case MR_EFFECT_PLACE:
        return mr_node_has(node, MR_OP_CONCATENATES) ? mr_emu_step_place(step, err)
                                                     : run_plain(step, err);
    default:
        return run_plain(step, err);
    }
}

static mr_status run_step(mr_emu_step *step, mr_error *err)
{
    for (int slot = 0; slot < step->node->input_count; slot++)
        if (step->node->inputs[slot])
            MR_TRY(find_operand(step, slot, err));
    MR_TRY(apply_effect(step, err));
    for (int slot = 0; slot < step->node->output_count; slot++)
        if (step->node->outputs[slot])
            MR_TRY(bind_result(step, slot, err));
    return MR_OK;
}

bool mr_emulator_is_exempt(const mr_emulator *emulator, const mr_node *node)
{
    const mr_scenario *scenario = &emulator->scenario;
    return scenario->exempt && scenario->exempt[node->position] && node != scenario->focus;
}

/* An exempt Concat still places what it can, since other hazards may depend on that. */
static mr_effect effect_of(const mr_emulator *emulator, const mr_node *node)
{
    mr_effect effect = emulator->emulation->effects[node->position];
    if (effect.kind != MR_EFFECT_PLACE && mr_emulator_is_exempt(emulator, node))
        effect.kind = MR_EFFECT_NONE;
    return effect;
}

mr_status mr_emu_step_run(mr_emulator *emulator, const mr_node *node, mr_error *err)
{
    const size_t in_count = (size_t)node->input_count;
    const size_t count = in_count + (size_t)node->output_count + 1;
    mr_emu_step step = {
        .emulator = emulator,
        .node = node,
        .op = mr_op_find(node),
        .effect = effect_of(emulator, node),
        .operands = (mr_live_tensor **)calloc(count, sizeof(mr_live_tensor *)),
        .values = calloc(count, sizeof(mr_array)),
        .in = (const mr_array **)calloc(count, sizeof(mr_array *)),
    };
    mr_status status = step.operands && step.values && step.in ? MR_OK : mr_no_memory(err);
    if (status == MR_OK) {
        step.results = step.operands + in_count;
        step.out = step.values + in_count;
        status = run_step(&step, err);
        mr_emu_step_reset(&step);
        for (int slot = 0; slot < node->output_count; slot++)
            mr_live_free(step.results[slot]);
        for (int slot = 0; slot < node->input_count; slot++)
            if (mr_emu_step_is_private(&step, slot) && first_private_slot(&step, slot) == slot)
                mr_live_free(step.operands[slot]);
    }
    free((void *)step.operands);
    free(step.values);
    free((void *)step.in);
    return status;
}
