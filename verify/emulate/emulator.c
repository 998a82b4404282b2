/* Walking a graph: the order of nodes, tensor lifetimes, bodies, and whole runs. */
#include "verify/emulate/emulator.h"

#include <string.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/graph/entry.h"
#include "engine/infer/infer.h"
#include "engine/kernels/host.h"

static mr_tensor_state *state_of(const mr_emulator *emu, const mr_tensor *tensor)
{
    return &emu->tensors[tensor->id];
}

static void release(mr_tensor_state *state)
{
    mr_live_free(state->live);
    mr_live_free(state->handed);
    state->live = state->handed = NULL;
    if (!state->watched)
        mr_array_free(&state->snapshot);
}

/* Starts the lifetime of a tensor that has just been given its memory. */
static mr_status begin_life(mr_emulator *emu, const mr_tensor *tensor, mr_error *err)
{
    mr_tensor_state *state = state_of(emu, tensor);
    state->uses_left = state->use_count;
    if (emu->dry_run)
        state->shape = state->live->value.shape;
    if (state->watched || state->copied) {
        mr_array_free(&state->snapshot);
        MR_TRY(mr_live_copy(&state->snapshot, state->live, err));
    }
    if (state->uses_left == 0 && !state->constant)
        release(state);
    return MR_OK;
}

static void end_uses(mr_emulator *emu, const mr_node *node, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        const mr_tensor *tensor = tensors[i];
        if (tensor && tensor->block == node->block && !state_of(emu, tensor)->constant &&
            --state_of(emu, tensor)->uses_left == 0)
            release(state_of(emu, tensor));
    }
}

/* Takes over `*array`, which is borrowed unless it says otherwise. */
static mr_status make_live(mr_emulator *emu, const mr_tensor *tensor, mr_array *array,
                           mr_faults on_write, mr_error *err)
{
    mr_tensor_state *state = state_of(emu, tensor);
    MR_TRY(mr_live_adopt(&state->live, array, emu->scenario.track_only, err));
    state->live->log->on_write = on_write;
    state->live->buffer->owner = tensor;
    return begin_life(emu, tensor, err);
}

static mr_array borrowed(const mr_array *array)
{
    mr_array alias = *array;
    alias.owned = false;
    return alias;
}

mr_effect mr_emulator_effect(const mr_emulator *emulator, const mr_node *node, int result)
{
    mr_effect effect = *mr_effect_of(&emulator->emulation->effects[node->position], result);
    int place = 0;
    while (effect.bound && effect.bound->block->inputs[place] != effect.bound)
        place++;
    if (effect.bound)
        effect.bound = node->block->inputs[place];
    return effect;
}

mr_status mr_emulator_find(mr_live_tensor **out, mr_emulator *emulator, const mr_tensor *tensor,
                           mr_error *err)
{
    mr_tensor_state *state = state_of(emulator, tensor);
    if (!state->live) {
        const mr_array *given =
            tensor->replaceable ? mr_tensor_map_find(emulator->inputs, tensor->name) : NULL;
        if (!given && !state->weight.data && tensor->role == MR_ROLE_CONSTANT)
            MR_TRY(mr_tensor_load(&state->weight, tensor, err));
        mr_array value = borrowed(given ? given : &state->weight);
        MR_TRY(
            make_live(emulator, tensor, &value, mr_fault_bit(MR_KIND_CONSTANT_OVERWRITTEN), err));
    }
    *out = state->live;
    return MR_OK;
}

static mr_status run_node(mr_emulator *emu, const mr_node *node, mr_error *err)
{
    if (mr_node_is_constant(node))
        return MR_OK;
    MR_TRY(mr_deadline_check(&emu->runtime.deadline, "the run", err));
    const bool folded = emu->emulation->effects[node->position].kind == MR_EFFECT_FOLD;
    MR_TRY(folded ? mr_emulator_fold(emu, node, err) : mr_emu_step_run(emu, node, err));
    for (int i = 0; i < node->output_count && !folded; i++)
        if (node->outputs[i])
            MR_TRY(begin_life(emu, node->outputs[i], err));
    end_uses(emu, node, node->inputs, node->input_count);
    end_uses(emu, node, node->captures, node->capture_count);
    return MR_OK;
}

static void mark_producers(bool *early, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->producer)
            early[tensors[i]->producer->position] = true;
}

/* Marks the focus, the nodes that enclose it, and all that those cannot start without. */
static void mark_early(mr_emulator *emu)
{
    const mr_graph *graph = emu->emulation->graph;
    memset(emu->early, 0, (size_t)graph->node_count * sizeof *emu->early);
    if (!emu->scenario.focus_first)
        return;
    for (const mr_node *node = emu->scenario.focus; node; node = node->block->owner)
        emu->early[node->position] = true;
    bool needs_state = false;
    for (int position = emu->scenario.focus->position; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        if (mr_node_has_state(node))
            needs_state = emu->early[position] |= needs_state;
        if (emu->early[position]) {
            mark_producers(emu->early, node->inputs, node->input_count);
            mark_producers(emu->early, node->captures, node->capture_count);
        }
    }
}

static mr_status run_nodes(mr_emulator *emu, const mr_block *block, bool early, mr_error *err)
{
    for (int i = 0; i < block->node_count; i++)
        if (emu->early[block->nodes[i]->position] == early && !mr_node_is_entry(block->nodes[i]))
            MR_TRY(run_node(emu, block->nodes[i], err));
    return MR_OK;
}

static void release_block(mr_emulator *emu, const mr_block *block)
{
    for (int i = 0; i < block->input_count; i++)
        release(state_of(emu, block->inputs[i]));
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] && !state_of(emu, node->outputs[slot])->constant)
                release(state_of(emu, node->outputs[slot]));
    }
}

static mr_status run_block(mr_array *outputs, mr_runtime *runtime, const mr_block *block,
                           const mr_array *inputs, mr_error *err)
{
    mr_emulator *emu = (mr_emulator *)runtime;
    const bool callers = !block->owner && !emu->emulation->owns_inputs;
    mr_status status = MR_OK;
    for (int i = 0; i < block->output_count; i++)
        outputs[i] = (mr_array){0};
    for (int i = 0; status == MR_OK && i < block->input_count; i++) {
        mr_array input = borrowed(&inputs[i]);
        const bool lent = callers && !state_of(emu, block->inputs[i])->bound;
        status = make_live(emu, block->inputs[i], &input,
                           lent ? mr_fault_bit(MR_KIND_INPUT_OVERWRITTEN) : 0, err);
    }
    if (status == MR_OK)
        status = run_nodes(emu, block, true, err);
    if (status == MR_OK)
        status = run_nodes(emu, block, false, err);
    if (status == MR_OK)
        status = mr_emulator_return(outputs, emu, block, err);
    for (int i = 0; status != MR_OK && i < block->output_count; i++)
        mr_array_free(&outputs[i]);
    release_block(emu, block);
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

static mr_status add_watched(mr_tensor_map *outputs, mr_emulator *emu, const mr_tensor *tensor,
                             mr_error *err)
{
    mr_live_tensor *live = NULL;
    mr_array array;
    if (state_of(emu, tensor)->constant)
        MR_TRY(mr_emulator_find(&live, emu, tensor, err));
    MR_TRY(mr_array_clone(&array, &state_of(emu, tensor)->snapshot, err));
    return add_output(outputs, tensor->name, &array, err);
}

static int64_t owned_bytes(const mr_array *array)
{
    return array->owned && array->kind == MR_DENSE ? mr_array_bytes(array) : 0;
}

/* What is left from earlier runs: weights, their overwritten copies, and watched tensors. */
static int64_t held_bytes(const mr_emulator *emu)
{
    int64_t bytes = 0;
    for (int i = 0; i < emu->emulation->graph->tensor_count; i++) {
        const mr_tensor_state *state = &emu->tensors[i];
        bytes += owned_bytes(&state->weight) + owned_bytes(&state->snapshot) +
                 (state->live ? owned_bytes(&state->live->buffer->storage) : 0);
    }
    return bytes;
}

static mr_status run_once(mr_tensor_map *outputs, mr_emulator *emu, mr_error *err)
{
    const mr_session_options *options = &emu->emulation->options;
    const mr_block *block = emu->emulation->graph->main;
    emu->runtime.deadline = mr_deadline_after(options->timeout_seconds);
    mr_budget budget = {emu->runtime.deadline, emu->runtime.memory_limit_bytes,
                        .used_bytes = held_bytes(emu)};
    mr_budget_use(&budget);
    mr_tensor_map variables = {0};
    emu->runtime.variables = &variables;
    mr_status status = run_block(emu->main_outputs, &emu->runtime, block, emu->main_inputs, err);
    emu->runtime.variables = NULL;
    mr_tensor_map_free(&variables);
    for (int i = 0; status == MR_OK && i < block->output_count; i++)
        status = add_output(outputs, block->outputs[i]->name, &emu->main_outputs[i], err);
    for (size_t i = 0; status == MR_OK && i < options->watch_count; i++)
        status = add_watched(outputs, emu, options->watch[i], err);
    for (int i = 0; i < block->output_count; i++)
        mr_array_free(&emu->main_outputs[i]);
    return mr_budget_end(status, err);
}

mr_faults mr_emulator_faults(const mr_emulator *emulator)
{
    mr_faults all = 0;
    for (int i = 0; i <= emulator->emulation->graph->node_count; i++)
        all |= emulator->faults[i];
    return all;
}

mr_status mr_emulator_run(mr_tensor_map *outputs, mr_emulator *emulator,
                          const mr_scenario *scenario, mr_error *err)
{
    const mr_graph *graph = emulator->emulation->graph;
    emulator->scenario = *scenario;
    mark_early(emulator);
    memset(emulator->faults, 0, ((size_t)graph->node_count + 1) * sizeof *emulator->faults);
    for (int i = 0; i < graph->tensor_count; i++)
        release(&emulator->tensors[i]);
    MR_TRY(run_once(outputs, emulator, err));
    if (scenario->track_only ||
        !(mr_emulator_faults(emulator) & mr_fault_bit(MR_KIND_CONSTANT_OVERWRITTEN)))
        return MR_OK;
    mr_tensor_map_free(outputs);
    return run_once(outputs, emulator, err);
}

static void count_uses(mr_emulator *emu, const mr_block *block, mr_tensor *const *tensors,
                       int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->block == block)
            state_of(emu, tensors[i])->use_count++;
}

/* An input that a result is written to lives until its block ends, whoever reads it. */
static void keep_written_inputs(mr_emulator *emu, const mr_node *node)
{
    for (int result = 0; result < node->output_count; result++) {
        const mr_effect effect = mr_emulator_effect(emu, node, result);
        if (effect.bound) {
            state_of(emu, effect.bound)->bound = true;
            state_of(emu, effect.bound)->use_count++;
        }
        if (effect.updates_carried || (effect.kind == MR_EFFECT_PASS && effect.slot >= 0))
            state_of(emu, mr_node_carry(node).inputs[result])->use_count++;
    }
}

static void init_tensor_states(mr_emulator *emu)
{
    const mr_emulation *emulation = emu->emulation;
    const mr_graph *graph = emulation->graph;
    for (int i = 0; i < graph->tensor_count; i++) {
        const mr_tensor *tensor = graph->tensors[i];
        emu->tensors[i].shape = tensor->value.shape;
        emu->tensors[i].constant =
            tensor->role == MR_ROLE_CONSTANT ||
            (tensor->producer &&
             emulation->effects[tensor->producer->position].kind == MR_EFFECT_FOLD);
    }
    for (int i = 0; i < graph->block_count; i++)
        count_uses(emu, graph->blocks[i], graph->blocks[i]->outputs,
                   graph->blocks[i]->output_count);
    for (size_t i = 0; i < emulation->options.watch_count; i++)
        state_of(emu, emulation->options.watch[i])->watched = true;
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        const bool *is_private = emulation->effects[position].is_private;
        keep_written_inputs(emu, node);
        count_uses(emu, node->block, node->inputs, node->input_count);
        count_uses(emu, node->block, node->captures, node->capture_count);
        for (int slot = 0; is_private && slot < node->input_count; slot++)
            if (is_private[slot] && node->inputs[slot])
                state_of(emu, node->inputs[slot])->copied = true;
    }
}

static mr_status require_support(const mr_graph *graph, mr_error *err)
{
    mr_text unsupported = {0};
    mr_graph_unsupported(&unsupported, graph);
    mr_status status = mr_text_status(&unsupported, err);
    if (status == MR_OK && unsupported.size > 0)
        status = mr_fail(err, MR_UNSUPPORTED, "the engine lacks:\n%.*s", (int)unsupported.size - 1,
                         unsupported.bytes);
    mr_text_free(&unsupported);
    return status;
}

static mr_status find_inputs(mr_emulator *emu, mr_error *err)
{
    const mr_block *block = emu->emulation->graph->main;
    for (int i = 0; i < block->input_count; i++) {
        const mr_array *given = mr_tensor_map_find(emu->inputs, block->inputs[i]->name);
        if (!given)
            return mr_fail(err, MR_INVALID, "input '%s' is missing", block->inputs[i]->name);
        emu->main_inputs[i] = borrowed(given);
    }
    return MR_OK;
}

static mr_status do_dry_run(mr_emulator *emu, mr_error *err)
{
    mr_tensor_map outputs = {0};
    emu->dry_run = true;
    const mr_status status =
        mr_emulator_run(&outputs, emu, &(mr_scenario){.track_only = true}, err);
    emu->dry_run = false;
    mr_tensor_map_free(&outputs);
    return status;
}

mr_status mr_emulator_open(mr_emulator *emulator, const mr_emulation *emulation,
                           const mr_tensor_map *inputs, mr_error *err)
{
    const mr_graph *graph = emulation->graph;
    mr_emulator *emu = emulator;
    *emu = (mr_emulator){.emulation = emulation, .inputs = inputs};
    emu->runtime.run_block = run_block;
    emu->runtime.float_qdq = emulation->options.float_qdq;
    emu->runtime.memory_limit_bytes = emulation->options.memory_limit_bytes;
    if (emu->runtime.memory_limit_bytes == 0)
        emu->runtime.memory_limit_bytes = mr_host_memory_bytes();
    MR_TRY(require_support(graph, err));
    emu->tensors = mr_arena_alloc(&emu->arena, (size_t)graph->tensor_count, sizeof *emu->tensors);
    emu->faults = mr_arena_alloc(&emu->arena, (size_t)graph->node_count + 1, sizeof *emu->faults);
    emu->early = mr_arena_alloc(&emu->arena, (size_t)graph->node_count, sizeof *emu->early);
    emu->main_inputs =
        mr_arena_alloc(&emu->arena, (size_t)graph->main->input_count, sizeof(mr_array));
    emu->main_outputs =
        mr_arena_alloc(&emu->arena, (size_t)graph->main->output_count, sizeof(mr_array));
    if (!emu->tensors || !emu->faults || !emu->early || !emu->main_inputs || !emu->main_outputs)
        return mr_no_memory(err);
    MR_TRY(find_inputs(emu, err));
    if (emulation->options.threads != 1)
        MR_TRY(mr_pool_new(&emu->runtime.pool, emulation->options.threads, err));
    init_tensor_states(emu);
    if (!mr_emulator_optimise(emu))
        return mr_no_memory(err);
    if (mr_placement_needs_dry_run(emu))
        MR_TRY(do_dry_run(emu, err));
    mr_placement_plan(emu);
    return MR_OK;
}

void mr_emulator_close(mr_emulator *emulator)
{
    for (int i = 0; emulator->tensors && i < emulator->emulation->graph->tensor_count; i++) {
        mr_live_free(emulator->tensors[i].live);
        mr_live_free(emulator->tensors[i].handed);
        mr_array_free(&emulator->tensors[i].snapshot);
        mr_array_free(&emulator->tensors[i].weight);
    }
    mr_pool_free(emulator->runtime.pool);
    mr_arena_free(&emulator->arena);
}
