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
        mr_write_log_read(step->emulator->faults, live->log, live->since, &live->footprint, data);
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
    if (asked && !scenario->track_only &&
        (step->spoilt[0] || mr_write_log_taken(asked->log, asked->since, &asked->footprint)))
        mr_poison(&step->out[0], 0);
    return MR_OK;
}

bool mr_emu_step_is_private(const mr_emu_step *step, int slot)
{
    return step->first->is_private && slot >= 0 && step->first->is_private[slot];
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
    const bool misses = mr_emulator_misses(step->emulator, tensor, step->node, slot);
    if (!mr_emu_step_is_private(step, slot)) {
        if (misses)
            MR_TRY(mr_emulator_spoil(&step->spoilt[slot], live, err));
        step->operands[slot] = misses ? step->spoilt[slot] : live;
        return MR_OK;
    }
    if (first_private_slot(step, slot) < slot) {
        step->operands[slot] = step->operands[first_private_slot(step, slot)];
        return MR_OK;
    }
    mr_array copy;
    MR_TRY(mr_array_clone(&copy, &step->emulator->tensors[tensor->id].snapshot, err));
    if (misses)
        mr_poison(&copy, 0);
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

/* Whether a result shares an operand's memory on some runs, if not on this one. */
static bool takes_varying(const mr_emu_step *step, int result)
{
    const mr_effect *effect = mr_effect_of(step->first, result);
    return (effect->kind == MR_EFFECT_VIEW || effect->kind == MR_EFFECT_OVERWRITE) &&
           effect->slot >= 0 && step->operands[effect->slot]->varies;
}

static mr_status bind_result(mr_emu_step *step, int slot, mr_error *err)
{
    mr_emulator *emu = step->emulator;
    const mr_tensor *tensor = step->node->outputs[slot];
    const bool passes = mr_effect_of(step->first, slot)->kind == MR_EFFECT_PASS;
    const bool varies = passes || takes_varying(step, slot);
    if (emu->dry_run)
        emu->tensors[tensor->id].shares = step->results[slot] || varies;
    if (!step->results[slot]) {
        mr_live_tensor *part = NULL;
        MR_TRY(mr_placement_find(&part, emu, tensor, &step->out[slot], err));
        MR_TRY(part ? mr_emu_step_store(step, slot, part, err)
                    : mr_live_adopt(&step->results[slot], &step->out[slot],
                                    emu->scenario.track_only, err));
    }
    step->results[slot]->varies |= varies;
    if (passes)
        step->results[slot]->since = step->results[slot]->log->count;
    mr_live_free(emu->tensors[tensor->id].live);
    emu->tensors[tensor->id].live = step->results[slot];
    step->results[slot] = NULL;
    return MR_OK;
}

/* Makes a result the one at hand, and says whether it has this effect. An exempt node writes over
 * nothing, but still shares what it can, since other hazards may depend on that. */
static bool turn_to(mr_emu_step *step, int result, mr_effect_kind kind)
{
    step->result = result;
    step->effect = mr_emulator_effect(step->emulator, step->node, result);
    if (step->effect.kind != kind || result >= step->node->output_count ||
        !step->node->outputs[result])
        return false;
    if (kind == MR_EFFECT_VIEW)
        return !mr_emu_step_is_private(step, step->effect.slot) && !step->results[result];
    return !(mr_effect_writes(&step->effect) && mr_emulator_is_exempt(step->emulator, step->node));
}

static mr_status write_result(mr_emu_step *step, mr_error *err)
{
    if (step->effect.bound)
        MR_TRY(mr_emulator_find(&step->destination, step->emulator, step->effect.bound, err));
    else
        step->destination = step->operands[step->effect.slot];
    return step->effect.kind == MR_EFFECT_TAKE ? mr_emu_step_take(step, err)
                                               : mr_emu_step_overwrite(step, err);
}

static mr_status apply_effects(mr_emu_step *step, mr_error *err)
{
    const int count = step->node->output_count;
    if (turn_to(step, 0, MR_EFFECT_VIEW) && mr_effects_only_view(step->first, step->node))
        return mr_emu_step_view(step, err);
    if (turn_to(step, 0, MR_EFFECT_PLACE) && mr_node_has(step->node, MR_OP_CONCATENATES))
        return mr_emu_step_place(step, err);
    for (int result = 0; result < count; result++) {
        if (turn_to(step, result, MR_EFFECT_PASS))
            MR_TRY(mr_emu_step_begin_pass(step, err));
        if (turn_to(step, result, MR_EFFECT_VIEW)) {
            MR_TRY(mr_emu_step_view(step, err));
            mr_emu_step_reset(step);
        }
    }
    MR_TRY(run_plain(step, err));
    for (int result = 0; result < count; result++)
        if (turn_to(step, result, MR_EFFECT_PASS))
            MR_TRY(mr_emu_step_end_pass(step, err));
    for (int result = 0; result < count; result++)
        if (turn_to(step, result, MR_EFFECT_OVERWRITE) || turn_to(step, result, MR_EFFECT_TAKE))
            MR_TRY(write_result(step, err));
    return MR_OK;
}

static mr_status run_step(mr_emu_step *step, mr_error *err)
{
    for (int slot = 0; slot < step->node->input_count; slot++)
        if (step->node->inputs[slot])
            MR_TRY(find_operand(step, slot, err));
    MR_TRY(apply_effects(step, err));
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

/* Folding comes before any run, so it sees weights that nothing has damaged. */
mr_status mr_emulator_fold(mr_emulator *emulator, const mr_node *node, mr_error *err)
{
    for (int slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot])
            mr_emulator_misses(emulator, node->inputs[slot], node, slot);
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && emulator->tensors[node->outputs[slot]->id].weight.dtype)
            return MR_OK;
    const mr_array **in =
        (const mr_array **)calloc((size_t)node->input_count + 1, sizeof(mr_array *));
    mr_array *out = calloc((size_t)node->output_count + 1, sizeof *out);
    mr_status status = in && out ? MR_OK : mr_no_memory(err);
    for (int slot = 0; status == MR_OK && slot < node->input_count; slot++) {
        const mr_tensor *operand = node->inputs[slot];
        if (!operand)
            continue;
        mr_tensor_state *state = &emulator->tensors[operand->id];
        in[slot] =
            operand->replaceable ? mr_tensor_map_find(emulator->inputs, operand->name) : NULL;
        if (!in[slot] && operand->role == MR_ROLE_CONSTANT && !state->weight.data)
            status = mr_tensor_load(&state->weight, operand, err);
        if (!in[slot])
            in[slot] = state->constant ? &state->weight : &operand->value;
    }
    if (status == MR_OK)
        status = mr_node_eval(out, node, in, &emulator->runtime, err);
    for (int slot = 0; status == MR_OK && slot < node->output_count; slot++)
        if (node->outputs[slot])
            emulator->tensors[node->outputs[slot]->id].weight = out[slot];
    free((void *)in);
    free(out);
    return status;
}

mr_status mr_emu_step_run(mr_emulator *emulator, const mr_node *node, mr_error *err)
{
    const size_t in_count = (size_t)node->input_count;
    const size_t count = in_count + (size_t)node->output_count + 1;
    mr_emu_step step = {
        .emulator = emulator,
        .node = node,
        .op = mr_op_find(node),
        .first = &emulator->emulation->effects[node->position],
        .operands = (mr_live_tensor **)calloc(count + in_count, sizeof(mr_live_tensor *)),
        .values = calloc(count, sizeof(mr_array)),
        .in = (const mr_array **)calloc(count, sizeof(mr_array *)),
    };
    mr_status status = step.operands && step.values && step.in ? MR_OK : mr_no_memory(err);
    if (status == MR_OK) {
        step.results = step.operands + in_count;
        step.spoilt = step.operands + count;
        step.out = step.values + in_count;
        status = run_step(&step, err);
        mr_emu_step_reset(&step);
        for (int slot = 0; slot < node->output_count; slot++)
            mr_live_free(step.results[slot]);
        for (int slot = 0; slot < node->input_count; slot++) {
            mr_live_free(step.spoilt[slot]);
            if (mr_emu_step_is_private(&step, slot) && first_private_slot(&step, slot) == slot)
                mr_live_free(step.operands[slot]);
        }
    }
    free((void *)step.operands);
    free(step.values);
    free((void *)step.in);
    return status;
}
