/* Running one node: finding its operands, applying its effect and housing its results. */
#include <stdlib.h>

#include "engine/eval.h"
#include "verify/emulate/machine.h"

void mr_step_blame(mr_step *step, mr_fault fault)
{
    step->machine->faults[step->node->position] |= mr_fault_bit(fault);
}

bool mr_step_reads_data(const mr_step *step, int slot)
{
    return !(step->op->flags & MR_OP_SHAPE_ONLY) && !(slot > 0 && mr_node_is_copy(step->node));
}

void mr_step_use(mr_step *step, int slot, bool data)
{
    const mr_held *held = step->operands[slot];
    if (held)
        mr_ledger_read(step->machine->faults, held->ledger, &held->region, data);
}

void mr_step_use_all_but(mr_step *step, int except)
{
    for (int slot = 0; slot < step->node->input_count; slot++)
        if (slot != except)
            mr_step_use(step, slot, mr_step_reads_data(step, slot));
}

mr_status mr_step_read(mr_step *step, mr_error *err)
{
    for (int slot = 0; slot < step->node->input_count; slot++) {
        if (step->operands[slot] && !step->in[slot]) {
            MR_TRY(mr_held_read(&step->values[slot], step->operands[slot], err));
            step->in[slot] = &step->values[slot];
        }
    }
    return MR_OK;
}

void mr_step_forget(mr_step *step)
{
    for (int slot = 0; slot < step->node->input_count; slot++) {
        mr_array_free(&step->values[slot]);
        step->in[slot] = NULL;
    }
    for (int slot = 0; slot < step->node->output_count; slot++)
        mr_array_free(&step->out[slot]);
}

mr_status mr_step_evaluate(mr_step *step, mr_error *err)
{
    MR_TRY(mr_step_read(step, err));
    return mr_node_eval(step->out, step->node, step->in, &step->machine->runtime, err);
}

static void force_branch(mr_step *step)
{
    static uint8_t truths[] = {0, 1};
    const mr_scenario *scenario = &step->machine->scenario;
    bool then = scenario->branching == MR_BRANCH_THEN;
    for (const mr_node *node = scenario->focus; node; node = node->block->owner)
        if (node->block->owner == step->node)
            then = node->block == mr_node_block(step->node, "then_branch");
    step->values[0] = (mr_array){.dtype = MR_BOOL, .data = &truths[then]};
    step->in[0] = &step->values[0];
}

static mr_status run_plain(mr_step *step, mr_error *err)
{
    const mr_scenario *scenario = &step->machine->scenario;
    mr_step_use_all_but(step, -1);
    if (scenario->branching != MR_BRANCH_BY_CONDITION && mr_node_is(step->node, "If"))
        force_branch(step);
    MR_TRY(mr_step_evaluate(step, err));
    const mr_held *asked = step->op->flags & MR_OP_SHAPE_ONLY ? step->operands[0] : NULL;
    if (asked && !scenario->harmless && mr_ledger_taken(asked->ledger, &asked->region))
        mr_poison(&step->out[0], 0);
    return MR_OK;
}

static bool is_private(const mr_step *step, int slot)
{
    return step->effect.is_private && step->effect.is_private[slot];
}

/* The first slot with the same private copy: a node has one for each tensor. */
static int first_private_slot(const mr_step *step, int slot)
{
    int first = 0;
    while (step->node->inputs[first] != step->node->inputs[slot] || !is_private(step, first))
        first++;
    return first;
}

static mr_status find_operand(mr_step *step, int slot, mr_error *err)
{
    const mr_tensor *tensor = step->node->inputs[slot];
    mr_held *held = NULL;
    MR_TRY(mr_machine_find(&held, step->machine, tensor, err));
    if (!is_private(step, slot)) {
        step->operands[slot] = held;
        return MR_OK;
    }
    if (first_private_slot(step, slot) < slot) {
        step->operands[slot] = step->operands[first_private_slot(step, slot)];
        return MR_OK;
    }
    mr_array copy;
    MR_TRY(mr_array_clone(&copy, &step->machine->tensors[tensor->id].as_made, err));
    return mr_held_adopt(&step->operands[slot], &copy, step->machine->scenario.harmless, err);
}

mr_status mr_step_settle(mr_step *step, int slot, mr_held *held, mr_error *err)
{
    mr_array *result = &step->out[slot];
    step->results[slot] = held;
    if (!held->buffer->storage.data || !mr_has_cells(result) ||
        mr_dtype_size(result->dtype) > held->buffer->cell_bytes) {
        mr_held_set_apart(held, result);
        return MR_OK;
    }
    return mr_buffer_write(held->buffer, &held->region, result, mr_shape_count(&result->shape),
                           err);
}

static mr_status house_result(mr_step *step, int slot, mr_error *err)
{
    mr_machine *m = step->machine;
    const mr_tensor *tensor = step->node->outputs[slot];
    if (!step->results[slot]) {
        mr_held *part = NULL;
        MR_TRY(mr_places_find(&part, m, tensor, &step->out[slot], err));
        MR_TRY(part ? mr_step_settle(step, slot, part, err)
                    : mr_held_adopt(&step->results[slot], &step->out[slot], m->scenario.harmless,
                                    err));
    }
    mr_held_free(m->tensors[tensor->id].held);
    m->tensors[tensor->id].held = step->results[slot];
    step->results[slot] = NULL;
    return MR_OK;
}

static mr_status apply_effect(mr_step *step, mr_error *err)
{
    const mr_node *node = step->node;
    const int slot = step->effect.slot;
    const bool applies = slot >= 0 && slot < node->input_count && node->inputs[slot] &&
                         node->output_count > 0 && node->outputs[0];
    switch (applies ? step->effect.kind : MR_EFFECT_NONE) {
    case MR_EFFECT_VIEW:
        return mr_step_view(step, err);
    case MR_EFFECT_OVERWRITE:
        return mr_step_overwrite(step, err);
    case MR_EFFECT_TAKE:
        return mr_step_take(step, err);
    case MR_EFFECT_PLACE:
        return mr_node_is(node, "Concat") ? mr_step_place(step, err) : run_plain(step, err);
    default:
        return run_plain(step, err);
    }
}

static mr_status run_step(mr_step *step, mr_error *err)
{
    for (int slot = 0; slot < step->node->input_count; slot++)
        if (step->node->inputs[slot])
            MR_TRY(find_operand(step, slot, err));
    MR_TRY(apply_effect(step, err));
    for (int slot = 0; slot < step->node->output_count; slot++)
        if (step->node->outputs[slot])
            MR_TRY(house_result(step, slot, err));
    return MR_OK;
}

mr_effect mr_machine_effect(const mr_machine *machine, const mr_node *node)
{
    const mr_scenario *scenario = &machine->scenario;
    mr_effect effect = machine->emulation->effects[node->position];
    if (machine->rehearsing ||
        (scenario->spared && scenario->spared[node->position] && node != scenario->focus))
        effect.kind = MR_EFFECT_NONE;
    return effect;
}

mr_status mr_step_run(mr_machine *machine, const mr_node *node, mr_error *err)
{
    const size_t in_count = (size_t)node->input_count;
    const size_t count = in_count + (size_t)node->output_count + 1;
    mr_step step = {
        .machine = machine,
        .node = node,
        .op = mr_op_find(node),
        .effect = mr_machine_effect(machine, node),
        .operands = (mr_held **)calloc(count, sizeof(mr_held *)),
        .values = calloc(count, sizeof(mr_array)),
        .in = (const mr_array **)calloc(count, sizeof(mr_array *)),
    };
    mr_status status = step.operands && step.values && step.in ? MR_OK : mr_no_memory(err);
    if (status == MR_OK) {
        step.results = step.operands + in_count;
        step.out = step.values + in_count;
        status = run_step(&step, err);
        mr_step_forget(&step);
        for (int slot = 0; slot < node->output_count; slot++)
            mr_held_free(step.results[slot]);
        for (int slot = 0; slot < node->input_count; slot++)
            if (is_private(&step, slot) && first_private_slot(&step, slot) == slot)
                mr_held_free(step.operands[slot]);
    }
    free((void *)step.operands);
    free(step.values);
    free((void *)step.in);
    return status;
}
