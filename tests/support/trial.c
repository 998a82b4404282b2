#include "tests/support/trial.h"

#include <stdlib.h>
#include <string.h>

#include "repo/version.h"

/* Making the schema costs more than a small analysis, so all trials use one store. */
static mr_store *scratch;

static void close_scratch(void)
{
    mr_store_close(scratch);
}

static mr_status analyse(trial *t, const mr_graph *graph, const mr_target *target, mr_error *err)
{
    mr_new_version spec = {.model = "trial", .made_by = MR_BY_IMPORT, .graph = graph};
    mr_version version;
    mr_analysis analysis;
    mr_effect *effects = NULL;
    MR_TRY(mr_store_put_target(&spec.target_id, scratch, target->name, target->definition, err));
    MR_TRY(mr_version_add(&version, NULL, scratch, &spec, err));
    MR_TRY(mr_analyse(&analysis, scratch, version.id, graph, target, err));
    MR_TRY(mr_analysis_hazards(&t->hazards, &t->hazard_count, &t->arena, &analysis, err));
    MR_TRY(mr_analysis_effects(&effects, &t->arena, &analysis, graph, err));
    t->emulation.effects = effects;
    return MR_OK;
}

mr_status trial_open(trial *out, const mr_graph *graph, const mr_target *target, mr_error *err)
{
    *out = (trial){.emulation = {.graph = graph,
                                 .any_order = target->any_order,
                                 .owns_inputs = target->owns_inputs,
                                 .distinct_outputs = target->distinct_outputs,
                                 .options = {.threads = 1, .memory_limit_bytes = 1 << 30}}};
    if (!scratch) {
        MR_TRY(mr_store_open_scratch(&scratch, err));
        (void)atexit(close_scratch);
    }
    MR_TRY(mr_store_begin(scratch, err));
    const mr_status status = analyse(out, graph, target, err);
    (void)mr_store_end(scratch, MR_INTERRUPTED, err); /* any failure undoes the change */
    return status;
}

void trial_free(trial *t)
{
    mr_arena_free(&t->arena);
}

mr_status session_outputs(mr_tensor_map *out, const mr_graph *graph, const mr_tensor_map *inputs,
                          mr_error *err)
{
    const mr_session_options options = {.threads = 1, .memory_limit_bytes = 1 << 30};
    mr_session *session = NULL;
    MR_TRY(mr_session_new(&session, graph, &options, err));
    const mr_status status = mr_session_run(out, session, inputs, err);
    mr_session_free(session);
    return status;
}

bool maps_identical(const mr_tensor_map *a, const mr_tensor_map *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (strcmp(a->items[i].name, b->items[i].name) != 0 ||
            !mr_array_identical(&a->items[i].array, &b->items[i].array))
            return false;
    return a->count == b->count;
}
