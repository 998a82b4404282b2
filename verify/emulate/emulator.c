/* Walking a graph: the order of nodes, the lives of tensors, bodies, and whole runs. */
#include "verify/emulate/emulator.h"

#include <string.h>

#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "engine/kernels/host.h"

static mr_tensor_state *state_of(const mr_machine *m, const mr_tensor *tensor)
{
    return &m->tensors[tensor->id];
}

static void release(mr_tensor_state *state)
{
    mr_held_free(state->held);
    state->held = NULL;
    if (!state->watched)
        mr_array_free(&state->as_made);
}

/* Starts the life of a tensor that has just been given its memory. */
static mr_status begin_life(mr_machine *m, const mr_tensor *tensor, mr_error *err)
{
    mr_tensor_state *state = state_of(m, tensor);
    state->uses_left = state->use_count;
    if (m->rehearsing)
        state->shape = state->held->value.shape;
    if (state->watched || state->copied) {
        mr_array_free(&state->as_made);
        MR_TRY(mr_held_copy(&state->as_made, state->held, err));
    }
    if (state->uses_left == 0 && tensor->role != MR_ROLE_CONSTANT)
        release(state);
    return MR_OK;
}

static void end_uses(mr_machine *m, const mr_node *node, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        const mr_tensor *tensor = tensors[i];
        if (tensor && tensor->block == node->block && tensor->role != MR_ROLE_CONSTANT &&
            --state_of(m, tensor)->uses_left == 0)
            release(state_of(m, tensor));
    }
}

/* Takes over `*array`, which is borrowed unless it says otherwise. */
static mr_status hold(mr_machine *m, const mr_tensor *tensor, mr_array *array, mr_faults on_write,
                      mr_error *err)
{
    mr_tensor_state *state = state_of(m, tensor);
    MR_TRY(mr_held_adopt(&state->held, array, m->scenario.harmless, err));
    state->held->ledger->on_write = on_write;
    return begin_life(m, tensor, err);
}

static mr_array borrowed(const mr_array *array)
{
    mr_array loan = *array;
    loan.owned = false;
    return loan;
}

mr_status mr_machine_find(mr_held **out, mr_machine *machine, const mr_tensor *tensor,
                          mr_error *err)
{
    mr_tensor_state *state = state_of(machine, tensor);
    if (!state->held) {
        const mr_array *given =
            tensor->replaceable ? mr_tensor_map_find(machine->inputs, tensor->name) : NULL;
        if (!given && !state->weight.data)
            MR_TRY(mr_tensor_load(&state->weight, tensor, err));
        mr_array value = borrowed(given ? given : &state->weight);
        MR_TRY(hold(machine, tensor, &value, mr_fault_bit(MR_FAULT_CONSTANT_OVERWRITTEN), err));
    }
    *out = state->held;
    return MR_OK;
}

static mr_status run_node(mr_machine *m, const mr_node *node, mr_error *err)
{
    if (node->output_count == 1 && node->outputs[0] && node->outputs[0]->role == MR_ROLE_CONSTANT)
        return MR_OK;
    MR_TRY(mr_deadline_check(&m->runtime.deadline, "the run", err));
    MR_TRY(mr_turn_run(m, node, err));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            MR_TRY(begin_life(m, node->outputs[i], err));
    end_uses(m, node, node->inputs, node->input_count);
    end_uses(m, node, node->captures, node->capture_count);
    return MR_OK;
}

static void mark_producers(bool *early, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->producer)
            early[tensors[i]->producer->position] = true;
}

/* Marks the focus, the nodes that enclose it, and all that those cannot start without. */
static void mark_early(mr_machine *m)
{
    const mr_graph *graph = m->emulation->graph;
    memset(m->early, 0, (size_t)graph->node_count * sizeof *m->early);
    if (!m->scenario.focus_first)
        return;
    for (const mr_node *node = m->scenario.focus; node; node = node->block->owner)
        m->early[node->position] = true;
    for (int position = m->scenario.focus->position; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        if (m->early[position]) {
            mark_producers(m->early, node->inputs, node->input_count);
            mark_producers(m->early, node->captures, node->capture_count);
        }
    }
}

static mr_status run_nodes(mr_machine *m, const mr_block *block, bool early, mr_error *err)
{
    for (int i = 0; i < block->node_count; i++)
        if (m->early[block->nodes[i]->position] == early)
            MR_TRY(run_node(m, block->nodes[i], err));
    return MR_OK;
}

static mr_status hand_back(mr_array *outputs, mr_machine *m, const mr_block *block, mr_error *err)
{
    for (int i = 0; i < block->output_count; i++) {
        mr_held *held = NULL;
        MR_TRY(mr_machine_find(&held, m, block->outputs[i], err));
        mr_ledger_hand_back(m->faults, held->ledger, &held->footprint, block);
        MR_TRY(mr_held_copy(&outputs[i], held, err));
    }
    return MR_OK;
}

static void release_block(mr_machine *m, const mr_block *block)
{
    for (int i = 0; i < block->input_count; i++)
        release(state_of(m, block->inputs[i]));
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] && node->outputs[slot]->role != MR_ROLE_CONSTANT)
                release(state_of(m, node->outputs[slot]));
    }
}

static mr_status run_block(mr_array *outputs, mr_runtime *runtime, const mr_block *block,
                           const mr_array *inputs, mr_error *err)
{
    mr_machine *m = (mr_machine *)runtime;
    const bool callers = !block->owner && !m->emulation->owns_inputs;
    mr_status status = MR_OK;
    for (int i = 0; i < block->output_count; i++)
        outputs[i] = (mr_array){0};
    for (int i = 0; status == MR_OK && i < block->input_count; i++) {
        mr_array input = borrowed(&inputs[i]);
        status = hold(m, block->inputs[i], &input,
                      callers ? mr_fault_bit(MR_FAULT_INPUT_OVERWRITTEN) : 0, err);
    }
    if (status == MR_OK)
        status = run_nodes(m, block, true, err);
    if (status == MR_OK)
        status = run_nodes(m, block, false, err);
    if (status == MR_OK)
        status = hand_back(outputs, m, block, err);
    for (int i = 0; status != MR_OK && i < block->output_count; i++)
        mr_array_free(&outputs[i]);
    release_block(m, block);
    return status;
}

static mr_status add_output(mr_tensor_map *outputs, const char *name, mr_array *array,
                            mr_error *err)
{
    const bool is_sequence = array->kind == MR_SEQUENCE;
    for (int64_t i = 0; i < (is_sequence ? array->item_count : 1); i++) {
        const mr_array *part = is_sequence ? &array->items[i] : array;
        if (part->kind == MR_DENSE)
            mr_canonicalise_nans(part->data, part->dtype, mr_shape_count(&part->shape));
    }
    return mr_tensor_map_add(outputs, name, array, err);
}

static mr_status add_watched(mr_tensor_map *outputs, mr_machine *m, const mr_tensor *tensor,
                             mr_error *err)
{
    mr_held *held = NULL;
    mr_array array;
    if (tensor->role == MR_ROLE_CONSTANT)
        MR_TRY(mr_machine_find(&held, m, tensor, err));
    MR_TRY(mr_array_clone(&array, &state_of(m, tensor)->as_made, err));
    return add_output(outputs, tensor->name, &array, err);
}

static mr_status run_once(mr_tensor_map *outputs, mr_machine *m, mr_error *err)
{
    const mr_session_options *options = &m->emulation->options;
    const mr_block *block = m->emulation->graph->main;
    m->runtime.deadline = mr_deadline_after(options->timeout_seconds);
    mr_status status = run_block(m->main_outputs, &m->runtime, block, m->main_inputs, err);
    for (int i = 0; status == MR_OK && i < block->output_count; i++)
        status = add_output(outputs, block->outputs[i]->name, &m->main_outputs[i], err);
    for (size_t i = 0; status == MR_OK && i < options->watch_count; i++)
        status = add_watched(outputs, m, options->watch[i], err);
    for (int i = 0; i < block->output_count; i++)
        mr_array_free(&m->main_outputs[i]);
    return status;
}

mr_faults mr_machine_faults(const mr_machine *machine)
{
    mr_faults all = 0;
    for (int i = 0; i < machine->emulation->graph->node_count; i++)
        all |= machine->faults[i];
    return all;
}

mr_status mr_machine_run(mr_tensor_map *outputs, mr_machine *machine, const mr_scenario *scenario,
                         mr_error *err)
{
    const mr_graph *graph = machine->emulation->graph;
    machine->scenario = *scenario;
    mark_early(machine);
    memset(machine->faults, 0, (size_t)graph->node_count * sizeof *machine->faults);
    for (int i = 0; i < graph->tensor_count; i++)
        release(&machine->tensors[i]);
    MR_TRY(run_once(outputs, machine, err));
    if (scenario->harmless ||
        !(mr_machine_faults(machine) & mr_fault_bit(MR_FAULT_CONSTANT_OVERWRITTEN)))
        return MR_OK;
    mr_tensor_map_free(outputs);
    return run_once(outputs, machine, err);
}

static void count_uses(mr_machine *m, const mr_block *block, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->block == block)
            state_of(m, tensors[i])->use_count++;
}

static void survey(mr_machine *m)
{
    const mr_emulation *emulation = m->emulation;
    const mr_graph *graph = emulation->graph;
    for (int i = 0; i < graph->tensor_count; i++)
        m->tensors[i].shape = graph->tensors[i]->value.shape;
    for (int i = 0; i < graph->block_count; i++)
        count_uses(m, graph->blocks[i], graph->blocks[i]->outputs, graph->blocks[i]->output_count);
    for (size_t i = 0; i < emulation->options.watch_count; i++)
        state_of(m, emulation->options.watch[i])->watched = true;
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        const bool *is_private = emulation->effects[position].is_private;
        count_uses(m, node->block, node->inputs, node->input_count);
        count_uses(m, node->block, node->captures, node->capture_count);
        for (int slot = 0; is_private && slot < node->input_count; slot++)
            if (is_private[slot] && node->inputs[slot])
                state_of(m, node->inputs[slot])->copied = true;
    }
}

static mr_status require_support(const mr_graph *graph, mr_error *err)
{
    mr_text lacks = {0};
    mr_graph_unsupported(&lacks, graph);
    mr_status status = mr_text_status(&lacks, err);
    if (status == MR_OK && lacks.size > 0)
        status = mr_fail(err, MR_UNSUPPORTED, "the engine lacks:\n%.*s", (int)lacks.size - 1,
                         lacks.bytes);
    mr_text_free(&lacks);
    return status;
}

static mr_status find_inputs(mr_machine *m, mr_error *err)
{
    const mr_block *block = m->emulation->graph->main;
    for (int i = 0; i < block->input_count; i++) {
        const mr_array *given = mr_tensor_map_find(m->inputs, block->inputs[i]->name);
        if (!given)
            return mr_fail(err, MR_INVALID, "input '%s' is missing", block->inputs[i]->name);
        m->main_inputs[i] = borrowed(given);
    }
    return MR_OK;
}

static mr_status rehearse(mr_machine *m, mr_error *err)
{
    mr_tensor_map outputs = {0};
    m->rehearsing = true;
    const mr_status status = mr_machine_run(&outputs, m, &(mr_scenario){.harmless = true}, err);
    m->rehearsing = false;
    mr_tensor_map_free(&outputs);
    return status;
}

mr_status mr_machine_open(mr_machine *machine, const mr_emulation *emulation,
                          const mr_tensor_map *inputs, mr_error *err)
{
    const mr_graph *graph = emulation->graph;
    mr_machine *m = machine;
    *m = (mr_machine){.emulation = emulation, .inputs = inputs};
    m->runtime.run_block = run_block;
    m->runtime.memory_limit_bytes = emulation->options.memory_limit_bytes;
    if (m->runtime.memory_limit_bytes == 0)
        m->runtime.memory_limit_bytes = mr_host_memory_bytes();
    MR_TRY(require_support(graph, err));
    m->tensors = mr_arena_alloc(&m->arena, (size_t)graph->tensor_count, sizeof *m->tensors);
    m->faults = mr_arena_alloc(&m->arena, (size_t)graph->node_count, sizeof *m->faults);
    m->early = mr_arena_alloc(&m->arena, (size_t)graph->node_count, sizeof *m->early);
    m->main_inputs = mr_arena_alloc(&m->arena, (size_t)graph->main->input_count, sizeof(mr_array));
    m->main_outputs =
        mr_arena_alloc(&m->arena, (size_t)graph->main->output_count, sizeof(mr_array));
    if (!m->tensors || !m->faults || !m->early || !m->main_inputs || !m->main_outputs)
        return mr_no_memory(err);
    MR_TRY(find_inputs(m, err));
    if (emulation->options.threads != 1)
        MR_TRY(mr_pool_new(&m->runtime.pool, emulation->options.threads, err));
    survey(m);
    if (mr_places_need_rehearsal(m))
        MR_TRY(rehearse(m, err));
    mr_places_plan(m);
    return MR_OK;
}

void mr_machine_close(mr_machine *machine)
{
    for (int i = 0; machine->tensors && i < machine->emulation->graph->tensor_count; i++) {
        mr_held_free(machine->tensors[i].held);
        mr_array_free(&machine->tensors[i].as_made);
        mr_array_free(&machine->tensors[i].weight);
    }
    mr_pool_free(machine->runtime.pool);
    mr_arena_free(&machine->arena);
}
