#include "verify/trial/pack.h"

#include "engine/infer/infer.h"

enum {
    FIRST_SIZE = 16,
    MAX_NODES = 600, /* some converters take quadratic time */
    GROWTH = 3
};

static const char *packed_name(mr_arena *arena, size_t member, const char *name)
{
    return mr_arena_format(arena, "g%zu_%s", member, name);
}

static bool add_tensors(mr_graph *pack, const mr_graph *graph, size_t member)
{
    for (int id = 0; id < graph->tensor_count; id++) {
        const mr_tensor *from = graph->tensors[id];
        const char *name = packed_name(&pack->arena, member, from->name);
        mr_tensor *tensor = name ? mr_graph_add_tensor(pack, pack->main, name) : NULL;
        if (!tensor)
            return false;
        tensor->declared = from->declared;
        if (from->role == MR_ROLE_CONSTANT) {
            tensor->role = MR_ROLE_CONSTANT;
            tensor->weight = from->weight;
            tensor->value = from->value;
        }
    }
    return true;
}

static void map_tensors(mr_tensor **to, mr_tensor *const *from, int count, mr_tensor *const *by_id)
{
    for (int i = 0; i < count; i++)
        to[i] = from[i] ? by_id[from[i]->id] : NULL;
}

static bool add_member(mr_graph *pack, const mr_graph *graph, size_t member)
{
    const int first = pack->tensor_count;
    if (!add_tensors(pack, graph, member))
        return false;
    mr_tensor *const *by_id = pack->tensors + first;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *from = graph->nodes[i];
        mr_node *node =
            mr_graph_add_node(pack, pack->main, from->op, from->input_count, from->output_count);
        if (!node || !(node->name = packed_name(&pack->arena, member, mr_node_label(from))))
            return false;
        node->domain = from->domain;
        node->opset = from->opset;
        node->attrs = from->attrs;
        node->attr_count = from->attr_count;
        map_tensors(node->inputs, from->inputs, from->input_count, by_id);
        map_tensors(node->outputs, from->outputs, from->output_count, by_id);
    }
    bool done = true;
    for (int i = 0; i < graph->main->input_count; i++)
        done &= mr_graph_add_input(pack, pack->main, by_id[graph->main->inputs[i]->id]);
    for (int i = 0; i < graph->main->output_count; i++)
        done &= mr_graph_add_output(pack, pack->main, by_id[graph->main->outputs[i]->id]);
    return done;
}

mr_status mr_pack_graphs(mr_graph **out, mr_trial *const *trials, size_t count, mr_error *err)
{
    mr_graph *pack = NULL;
    MR_TRY(mr_graph_new(&pack, trials[0]->graph->format, err));
    pack->main->name = trials[0]->graph->main->name;
    mr_status status = MR_OK;
    for (size_t i = 0; i < count && status == MR_OK; i++)
        status = add_member(pack, trials[i]->graph, i) ? MR_OK : mr_no_memory(err);
    if (status == MR_OK)
        status = mr_graph_finish(pack, err);
    if (status == MR_OK)
        status = mr_graph_infer(pack, err);
    if (status == MR_OK)
        *out = pack;
    else
        mr_graph_free(pack);
    return status;
}

static mr_status lend_inputs(mr_trial *pack, mr_trial *const *trials, size_t count, mr_error *err)
{
    mr_tensor *const *input = pack->graph->main->inputs;
    for (size_t i = 0; i < count; i++) {
        const mr_block *main = trials[i]->graph->main;
        for (int k = 0; k < main->input_count; k++)
            MR_TRY(mr_tensor_map_lend(&pack->inputs, (*input++)->name,
                                      mr_tensor_map_find(&trials[i]->inputs, main->inputs[k]->name),
                                      err));
    }
    return MR_OK;
}

static mr_status judge_members(const mr_trial *pack, mr_trial *const *trials, size_t count,
                               const mr_tester *tester, mr_error *err)
{
    mr_tensor *const *output = pack->graph->main->outputs;
    for (size_t i = 0; i < count; i++) {
        mr_trial *trial = trials[i];
        mr_tensor_map_free(&trial->actual);
        for (size_t k = 0; k < trial->expected.count; k++)
            MR_TRY(mr_tensor_map_add_copy(&trial->actual, trial->expected.items[k].name,
                                          mr_tensor_map_find(&pack->actual, (*output++)->name),
                                          err));
        MR_TRY(mr_trial_judge(trial, tester, err));
    }
    return MR_OK;
}

/* `*ran` says whether the runtime gave outputs. The pack itself expects none, so it is not judged.
 */
static mr_status run_pack(bool *ran, mr_trial *const *trials, size_t count, mr_tester *tester,
                          mr_error *err)
{
    if (count == 1) {
        MR_TRY(mr_trial_run(trials[0], tester, err));
        *ran = mr_symptom_has_outputs(&trials[0]->symptom);
        return MR_OK;
    }
    mr_graph *graph = NULL;
    MR_TRY(mr_pack_graphs(&graph, trials, count, err));
    mr_trial pack = {.graph = graph};
    mr_status status = lend_inputs(&pack, trials, count, err);
    if (status == MR_OK)
        status = mr_trial_run(&pack, tester, err);
    *ran = status == MR_OK && mr_symptom_has_outputs(&pack.symptom);
    if (*ran)
        status = judge_members(&pack, trials, count, tester, err);
    mr_tensor_map_free(&pack.inputs);
    mr_tensor_map_free(&pack.actual);
    mr_graph_free(graph);
    return status;
}

/* How many of the first trials, at most `most`, can share a model. */
static size_t count_fitting(mr_trial *const *trials, size_t most)
{
    const int opset = trials[0]->graph->nodes[0]->opset;
    int nodes = trials[0]->graph->node_count;
    size_t count = 1;
    while (count < most && trials[count]->graph->nodes[0]->opset == opset &&
           (nodes += trials[count]->graph->node_count) <= MAX_NODES)
        count++;
    return count;
}

static int count_nodes(mr_trial *const *trials, size_t count)
{
    int nodes = 0;
    for (size_t i = 0; i < count; i++)
        nodes += trials[i]->graph->node_count;
    return nodes;
}

/* A pack has failed whose members all run. Its size is not the cause if a far larger one has run,
 * but what two members have in common, or chance. */
static void lower_limit(mr_packing *packing, mr_trial *const *trials, size_t count)
{
    if (2 * count_nodes(trials, count) > packing->most_nodes)
        packing->limit = count / 2 > packing->limit / 4 ? count / 2 : packing->limit / 4;
    packing->size = packing->limit;
}

/* Packs grow while they run. After a failure they start again from one, since failures come in
 * runs, as when a runtime lacks most operators. */
mr_status mr_trials_run_packed(size_t *done, mr_trial *const *trials, size_t count,
                               mr_packing *packing, mr_tester *tester, mr_error *err)
{
    size_t suspects = 0; /* one of so many trials from `*done` on made a pack fail */
    size_t failed = 0;   /* the size of the last pack that did */
    if (packing->size == 0)
        *packing = (mr_packing){.size = FIRST_SIZE, .limit = MAX_NODES};
    for (*done = 0; *done < count;) {
        size_t size = suspects ? (suspects + 1) / 2 : packing->size;
        size = count_fitting(trials + *done, size < count - *done ? size : count - *done);
        bool ran = false;
        const mr_status status = run_pack(&ran, trials + *done, size, tester, err);
        if (status != MR_OK)
            return tester->exhausted ? MR_OK : status;
        if (!ran && size > 1) {
            suspects = failed = size;
            continue;
        }
        const int nodes = ran ? count_nodes(trials + *done, size) : 0;
        packing->most_nodes = nodes > packing->most_nodes ? nodes : packing->most_nodes;
        *done += size;
        if (!ran) {
            packing->size = 1;
        } else if (suspects == size) { /* each of them has run */
            lower_limit(packing, trials + *done - failed, failed);
        } else if (!suspects && size == packing->size) {
            packing->size = GROWTH * size < packing->limit ? GROWTH * size : packing->limit;
        }
        suspects = ran && suspects ? suspects - size : 0;
    }
    return MR_OK;
}
