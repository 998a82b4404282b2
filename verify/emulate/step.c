/* Running one node: finding its operands, applying its effect and housing its results. */
#include <stdlib.h>

#include "engine/op/eval.h"
#include "verify/emulate/emulator.h"

void mr_turn_blame(mr_turn *turn, mr_fault fault)
{
    turn->machine->faults[turn->node->position] |= mr_fault_bit(fault);
}

bool mr_turn_reads_data(const mr_turn *turn, int slot)
{
    return !(turn->op->flags & MR_OP_SHAPE_ONLY) && !(slot > 0 && mr_node_is_copy(turn->node));
}

void mr_turn_use(mr_turn *turn, int slot, bool data)
{
    const mr_held *held = turn->operands[slot];
    if (held)
        mr_ledger_read(turn->machine->faults, held->ledger, &held->footprint, data);
}

void mr_turn_use_all_but(mr_turn *turn, int except)
{
    for (int slot = 0; slot < turn->node->input_count; slot++)
        if (slot != except)
            mr_turn_use(turn, slot, mr_turn_reads_data(turn, slot));
}

mr_status mr_turn_read(mr_turn *turn, mr_error *err)
{
    for (int slot = 0; slot < turn->node->input_count; slot++) {
        if (turn->operands[slot] && !turn->in[slot]) {
            MR_TRY(mr_held_read(&turn->values[slot], turn->operands[slot], err));
            turn->in[slot] = &turn->values[slot];
        }
    }
    return MR_OK;
}

void mr_turn_forget(mr_turn *turn)
{
    for (int slot = 0; slot < turn->node->input_count; slot++) {
        mr_array_free(&turn->values[slot]);
        turn->in[slot] = NULL;
    }
    for (int slot = 0; slot < turn->node->output_count; slot++)
        mr_array_free(&turn->out[slot]);
}

mr_status mr_turn_evaluate(mr_turn *turn, mr_error *err)
{
    MR_TRY(mr_turn_read(turn, err));
    return mr_node_eval(turn->out, turn->node, turn->in, &turn->machine->runtime, err);
}

static void force_branch(mr_turn *turn)
{
    static uint8_t truths[] = {0, 1};
    const mr_scenario *scenario = &turn->machine->scenario;
    bool then = scenario->branching == MR_BRANCH_THEN;
    for (const mr_node *node = scenario->focus; node; node = node->block->owner)
        if (node->block->owner == turn->node)
            then = node->block == mr_node_block(turn->node, "then_branch");
    turn->values[0] = (mr_array){.dtype = MR_BOOL, .data = &truths[then]};
    turn->in[0] = &turn->values[0];
}

static mr_status run_plain(mr_turn *turn, mr_error *err)
{
    const mr_scenario *scenario = &turn->machine->scenario;
    mr_turn_use_all_but(turn, -1);
    if (scenario->branching != MR_BRANCH_BY_CONDITION && mr_node_is(turn->node, "If"))
        force_branch(turn);
    MR_TRY(mr_turn_evaluate(turn, err));
    const mr_held *asked = turn->op->flags & MR_OP_SHAPE_ONLY ? turn->operands[0] : NULL;
    if (asked && !scenario->harmless && mr_ledger_taken(asked->ledger, &asked->footprint))
        mr_poison(&turn->out[0], 0);
    return MR_OK;
}

bool mr_turn_is_private(const mr_turn *turn, int slot)
{
    return turn->effect.is_private && turn->effect.is_private[slot];
}

/* The first slot with the same private copy: a node has one for each tensor. */
static int first_private_slot(const mr_turn *turn, int slot)
{
    int first = 0;
    while (turn->node->inputs[first] != turn->node->inputs[slot] ||
           !mr_turn_is_private(turn, first))
        first++;
    return first;
}

static mr_status find_operand(mr_turn *turn, int slot, mr_error *err)
{
    const mr_tensor *tensor = turn->node->inputs[slot];
    mr_held *held = NULL;
    MR_TRY(mr_machine_find(&held, turn->machine, tensor, err));
    if (!mr_turn_is_private(turn, slot)) {
        turn->operands[slot] = held;
        return MR_OK;
    }
    if (first_private_slot(turn, slot) < slot) {
        turn->operands[slot] = turn->operands[first_private_slot(turn, slot)];
        return MR_OK;
    }
    mr_array copy;
    MR_TRY(mr_array_clone(&copy, &turn->machine->tensors[tensor->id].as_made, err));
    return mr_held_adopt(&turn->operands[slot], &copy, turn->machine->scenario.harmless, err);
}

mr_status mr_turn_settle(mr_turn *turn, int slot, mr_held *held, mr_error *err)
{
    mr_array *result = &turn->out[slot];
    turn->results[slot] = held;
    if (!held->buffer->storage.data || !mr_has_cells(result) ||
        mr_dtype_size(result->dtype) > held->buffer->cell_bytes) {
        mr_held_set_apart(held, result);
        return MR_OK;
    }
    return mr_cells_write(held->buffer, &held->footprint, result, mr_shape_count(&result->shape),
                          err);
}

static mr_status house_result(mr_turn *turn, int slot, mr_error *err)
{
    mr_machine *m = turn->machine;
    const mr_tensor *tensor = turn->node->outputs[slot];
    if (m->rehearsing)
        m->tensors[tensor->id].shares = turn->results[slot] != NULL;
    if (!turn->results[slot]) {
        mr_held *part = NULL;
        MR_TRY(mr_places_find(&part, m, tensor, &turn->out[slot], err));
        MR_TRY(part ? mr_turn_settle(turn, slot, part, err)
                    : mr_held_adopt(&turn->results[slot], &turn->out[slot], m->scenario.harmless,
                                    err));
    }
    mr_held_free(m->tensors[tensor->id].held);
    m->tensors[tensor->id].held = turn->results[slot];
    turn->results[slot] = NULL;
    return MR_OK;
}

static mr_status apply_effect(mr_turn *turn, mr_error *err)
{
    const mr_node *node = turn->node;
    const int slot = turn->effect.slot;
    const bool applies = slot >= 0 && slot < node->input_count && node->inputs[slot] &&
                         node->output_count > 0 && node->outputs[0];
    switch (applies ? turn->effect.kind : MR_EFFECT_NONE) {
    case MR_EFFECT_VIEW:
        return mr_turn_is_private(turn, slot) ? run_plain(turn, err) : mr_turn_view(turn, err);
    case MR_EFFECT_OVERWRITE:
        return mr_turn_overwrite(turn, err);
    case MR_EFFECT_TAKE:
        return mr_turn_take(turn, err);
    case MR_EFFECT_PLACE:
        return mr_node_is(node, "Concat") ? mr_turn_place(turn, err) : run_plain(turn, err);
    default:
        return run_plain(turn, err);
    }
}

static mr_status run_turn(mr_turn *turn, mr_error *err)
{
    for (int slot = 0; slot < turn->node->input_count; slot++)
        if (turn->node->inputs[slot])
            MR_TRY(find_operand(turn, slot, err));
    MR_TRY(apply_effect(turn, err));
    for (int slot = 0; slot < turn->node->output_count; slot++)
        if (turn->node->outputs[slot])
            MR_TRY(house_result(turn, slot, err));
    return MR_OK;
}

bool mr_machine_spares(const mr_machine *machine, const mr_node *node)
{
    const mr_scenario *scenario = &machine->scenario;
    return scenario->spared && scenario->spared[node->position] && node != scenario->focus;
}

/* A Concat that is spared still places what it can, since other hazards may depend on that. */
static mr_effect effect_of(const mr_machine *machine, const mr_node *node)
{
    mr_effect effect = machine->emulation->effects[node->position];
    if (effect.kind != MR_EFFECT_PLACE && mr_machine_spares(machine, node))
        effect.kind = MR_EFFECT_NONE;
    return effect;
}

mr_status mr_turn_run(mr_machine *machine, const mr_node *node, mr_error *err)
{
    const size_t in_count = (size_t)node->input_count;
    const size_t count = in_count + (size_t)node->output_count + 1;
    mr_turn turn = {
        .machine = machine,
        .node = node,
        .op = mr_op_find(node),
        .effect = effect_of(machine, node),
        .operands = (mr_held **)calloc(count, sizeof(mr_held *)),
        .values = calloc(count, sizeof(mr_array)),
        .in = (const mr_array **)calloc(count, sizeof(mr_array *)),
    };
    mr_status status = turn.operands && turn.values && turn.in ? MR_OK : mr_no_memory(err);
    if (status == MR_OK) {
        turn.results = turn.operands + in_count;
        turn.out = turn.values + in_count;
        status = run_turn(&turn, err);
        mr_turn_forget(&turn);
        for (int slot = 0; slot < node->output_count; slot++)
            mr_held_free(turn.results[slot]);
        for (int slot = 0; slot < node->input_count; slot++)
            if (mr_turn_is_private(&turn, slot) && first_private_slot(&turn, slot) == slot)
                mr_held_free(turn.operands[slot]);
    }
    free((void *)turn.operands);
    free(turn.values);
    free((void *)turn.in);
    return status;
}
