/* The proof does not use the hazard rules that guided the rewrite: the emulator takes each node's
 * effect from the analysis and really shares the buffers, and only the outputs are compared. */
#include "verify/rewrite/commit.h"

#include "verify/arrays/inputs.h"
#include "verify/emulate/emulate.h"
#include "verify/rewrite/entry.h"

enum {
    PROOF_SEED = 1,
    /* A generated trip count can keep a Loop going for ever. */
    PROOF_SECONDS = 120
};

typedef struct proof {
    mr_graph *original;
    mr_graph *rewritten;
    mr_tensor_map inputs;
    mr_tensor_map expected;
    mr_tensor_map actual;
} proof;

static const mr_session_options proof_options = {.timeout_seconds = PROOF_SECONDS};

static mr_status run_original(proof *p, const mr_graph *graph, mr_error *err)
{
    mr_session *session = NULL;
    MR_TRY(mr_session_new(&session, graph, &proof_options, err));
    mr_status status = mr_inputs_generate(&p->inputs, graph, PROOF_SEED, NULL, err);
    if (status == MR_OK)
        status = mr_session_run(&p->expected, session, &p->inputs, err);
    mr_session_free(session);
    return status;
}

static mr_status emulate_rewritten(proof *p, const mr_target *target, const mr_graph *graph,
                                   const mr_effect *effects, mr_error *err)
{
    const mr_emulation emulation = {.graph = graph,
                                    .effects = effects,
                                    .any_order = target->any_order,
                                    .owns_inputs = target->owns_inputs,
                                    .distinct_outputs = target->distinct_outputs,
                                    .options = proof_options};
    MR_TRY(mr_emulate(&p->actual, &emulation, &p->inputs, err));
    for (size_t i = 0; i < p->expected.count; i++)
        if (i >= p->actual.count ||
            !mr_array_identical(&p->expected.items[i].array, &p->actual.items[i].array))
            return mr_fail(err, MR_INVALID, "output '%s' differs", p->expected.items[i].name);
    return MR_OK;
}

static bool engine_cannot_run(mr_status status)
{
    return status == MR_UNSUPPORTED || status == MR_LIMIT || status == MR_NO_MEMORY;
}

static mr_status prove_entry(const char **unproved, mr_arena *arena, const mr_loaded_model *loaded,
                             const mr_block *before, const mr_graph *graph, const mr_block *after,
                             const mr_effect *effects, mr_error *err)
{
    proof p = {0};
    mr_status status = mr_entry_graph(&p.original, loaded->graph, before, err);
    if (status == MR_OK)
        status = run_original(&p, p.original, err);
    /* Generated inputs may be invalid for the model, as when an unbound image size becomes 1. */
    const bool invalid_inputs = status == MR_INVALID;
    if (status == MR_OK)
        status = mr_entry_graph(&p.rewritten, graph, after, err);
    if (status == MR_OK)
        status = emulate_rewritten(&p, loaded->target, p.rewritten,
                                   effects + mr_entry_first_position(after), err);
    mr_tensor_map_free(&p.inputs);
    mr_tensor_map_free(&p.expected);
    mr_tensor_map_free(&p.actual);
    mr_graph_free(p.original);
    mr_graph_free(p.rewritten);

    if (invalid_inputs || engine_cannot_run(status)) {
        *unproved = mr_arena_string(arena, err->message);
        return *unproved ? MR_OK : mr_no_memory(err);
    }
    if (status == MR_INVALID)
        return mr_fail_in(err, status,
                          "%s: no version was made, as the rewrite failed its proof under "
                          "target %s",
                          loaded->label, loaded->target->name);
    return status;
}

/* A rewrite adds or removes nodes, or gives one a constant of its own, which has no origin yet. */
static bool is_untouched(const mr_block *before, const mr_graph *graph, const mr_block *after)
{
    const mr_node *entry = after->owner;
    for (int position = entry->position + 1; position <= entry->last_position; position++) {
        const mr_node *node = graph->nodes[position];
        for (int slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot] && !node->inputs[slot]->origin)
                return false;
    }
    return entry->last_position - entry->position ==
           before->owner->last_position - before->owner->position;
}

/* Of the entry points that the rewrite has not touched, only the main block is run. */
mr_status mr_prove_same(const char **unproved, mr_arena *arena, const mr_loaded_model *loaded,
                        const mr_graph *graph, const mr_effect *effects, mr_error *err)
{
    *unproved = NULL;
    const mr_block *before = loaded->graph->main;
    for (const mr_block *after = graph->main; before && after;
         after = mr_entry_next(graph, after)) {
        if (!after->owner || !is_untouched(before, graph, after))
            MR_TRY(prove_entry(unproved, arena, loaded, before, graph, after, effects, err));
        before = mr_entry_next(loaded->graph, before);
    }
    return MR_OK;
}

static mr_status add_and_analyse(mr_version *out, const mr_loaded_model *loaded,
                                 mr_new_version *spec, mr_error *err)
{
    const mr_target *target = loaded->target;
    mr_analysis analysis;
    MR_TRY(mr_store_put_target(&spec->target_id, loaded->store, target->name, target->definition,
                               err));
    MR_TRY(mr_version_add(out, NULL, loaded->store, spec, err));
    const mr_model_view model = {spec->graph, target, loaded->store, out->id, NULL};
    return mr_model_analyse(&analysis, &model, err);
}

mr_status mr_commit_version(mr_version *out, const mr_loaded_model *loaded, const mr_graph *graph,
                            const char *model, mr_made_by made_by, mr_error *err)
{
    if (!loaded->store)
        return mr_fail(err, MR_INVALID, "%s is not in a store; import it first", loaded->label);
    mr_new_version spec = {
        .model = model, .made_by = made_by, .graph = graph, .parent = &loaded->version};
    MR_TRY(mr_store_begin(loaded->store, err));
    return mr_store_end(loaded->store, add_and_analyse(out, loaded, &spec, err), err);
}

mr_status mr_rewrite_finish(mr_rewrite *rewrite, const mr_loaded_model *loaded, mr_made_by made_by,
                            bool dry_run, mr_error *err)
{
    rewrite->version = loaded->version;
    if (!rewrite->changed)
        return MR_OK;
    if (rewrite->move_count > 0 && rewrite->copy_count == 0)
        rewrite->unproved = "only offsets changed, which the engine does not use";
    else
        MR_TRY(mr_prove_same(&rewrite->unproved, &rewrite->arena, loaded, rewrite->graph,
                             rewrite->effects, err));
    rewrite->proved = !rewrite->unproved;
    if (dry_run)
        return MR_OK;
    return mr_commit_version(&rewrite->version, loaded, rewrite->graph, loaded->version.model,
                             made_by, err);
}

void mr_rewrite_free(mr_rewrite *rewrite)
{
    mr_graph_free(rewrite->graph);
    mr_arena_free(&rewrite->arena);
    *rewrite = (mr_rewrite){0};
}
