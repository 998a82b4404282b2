/* Some nodes of a trial as a trial of their own. */
#include <stdlib.h>

#include "engine/infer/infer.h"
#include "verify/rewrite/extract.h"
#include "verify/trial/edit.h"

enum {
    READ_INSIDE = 1,
    READ_OUTSIDE = 2,
    IS_OUTPUT = 4
};

static void mark_uses(uint8_t *uses, const mr_block *main, const bool *kept)
{
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        const uint8_t where = kept[node->position] ? READ_INSIDE : READ_OUTSIDE;
        for (int k = 0; k < mr_node_read_count(node); k++)
            if (mr_node_read(node, k))
                uses[mr_node_read(node, k)->id] |= where;
    }
    for (int slot = 0; slot < main->output_count; slot++)
        uses[main->outputs[slot]->id] |= IS_OUTPUT;
}

static mr_status extract(mr_graph **out, mr_arena *arena, const mr_graph *graph, const bool *kept,
                         mr_error *err)
{
    const mr_block *main = graph->main;
    uint8_t *uses = mr_arena_alloc(arena, (size_t)graph->tensor_count, 1);
    const mr_tensor **to = (const mr_tensor **)mr_arena_alloc(
        arena, (size_t)graph->tensor_count + (size_t)main->output_count, sizeof(mr_tensor *));
    if (!uses || !to)
        return mr_no_memory(err);
    mark_uses(uses, main, kept);
    mr_cut cut = {.to = to, .nodes = kept};
    for (int slot = 0; slot < main->output_count; slot++) {
        const mr_tensor *output = main->outputs[slot];
        if (output->role == MR_ROLE_RESULT ? kept[output->producer->position]
                                           : uses[output->id] & READ_INSIDE)
            to[cut.to_count++] = output;
    }
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        bool used = false;
        for (int slot = 0; slot < node->output_count; slot++)
            used |= node->outputs[slot] && uses[node->outputs[slot]->id];
        for (int slot = 0; kept[node->position] && slot < node->output_count; slot++) {
            const mr_tensor *result = node->outputs[slot];
            if (result && (!used || uses[result->id] == READ_OUTSIDE))
                to[cut.to_count++] = result;
        }
    }
    return cut.to_count ? mr_extract_graph(out, graph, &cut, err)
                        : mr_fail(err, MR_INVALID, "the cut leads to no output");
}

/* By id, whether a tensor may differ from call to call. Inference knows the shape arithmetic. */
static bool *find_variables(mr_arena *arena, const mr_graph *graph)
{
    bool *varies = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(bool));
    for (int i = 0; varies && i < graph->main->input_count; i++)
        varies[graph->main->inputs[i]->id] = true;
    for (int i = 0; varies && i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        bool any = false;
        for (int k = 0; k < mr_node_read_count(node); k++)
            any |= mr_node_read(node, k) && varies[mr_node_read(node, k)->id];
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot])
                varies[node->outputs[slot]->id] = any && !node->outputs[slot]->value.data;
    }
    return varies;
}

/* What was constant stays so, since runtimes need that of shapes and often of weights. */
static mr_status settle_inputs(mr_graph *part, mr_arena *arena, mr_trial *from, mr_error *err)
{
    const bool *varies = find_variables(arena, from->graph);
    mr_block *main = part->main;
    int count = 0;
    if (!varies)
        return mr_no_memory(err);
    for (int i = 0; i < main->input_count; i++) {
        mr_tensor *input = main->inputs[i];
        const mr_array *value = NULL;
        MR_TRY(mr_trial_value(&value, from, input->name, err));
        const bool dense = value->kind == MR_DENSE && !input->value.optional;
        if (dense && value->dtype != MR_STRING &&
            !varies[mr_graph_find_tensor(from->graph, input->name)->id]) {
            const mr_weight weight = {.size_bytes = mr_array_bytes(value), .memory = value->data};
            MR_TRY(mr_graph_set_weight(part, input, value->dtype, &value->shape, &weight, err));
            continue;
        }
        if (dense && (!from->open_sizes || input->value.shape.rank < 0) &&
            !mr_graph_declare(part, input, value))
            return mr_no_memory(err);
        main->inputs[count++] = input;
    }
    main->input_count = count;
    MR_TRY(mr_graph_finish(part, err));
    return mr_graph_infer(part, err);
}

mr_status mr_trial_cut(mr_trial **out, mr_trial *from, const bool *kept, mr_error *err)
{
    mr_arena arena = {0};
    mr_graph *part = NULL;
    mr_status status = extract(&part, &arena, from->graph, kept, err);
    if (status == MR_OK)
        status = settle_inputs(part, &arena, from, err);
    mr_arena_free(&arena);
    if (status == MR_OK)
        return mr_trial_derive_part(out, from, part, err);
    mr_graph_free(part);
    return status;
}

mr_status mr_trial_cut_node(mr_trial **out, mr_trial *from, int position, mr_error *err)
{
    bool *kept = calloc((size_t)from->graph->node_count, sizeof *kept);
    if (!kept)
        return mr_no_memory(err);
    kept[position] = true;
    const mr_status status = mr_trial_cut(out, from, kept, err);
    free(kept);
    return status;
}
