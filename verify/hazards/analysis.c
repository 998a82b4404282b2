/* Making analyses, finding them again and reading them back. What is read is checked against the
 * graph, since a store may have come from anyone. */
#include "verify/hazards/analysis.h"

#include <stdlib.h>
#include <string.h>

#include "repo/db.h"
#include "repo/schema.h"
#include "repo/version.h"
#include "verify/hazards/kinds.h"
#include "verify/hazards/sharing.h"

mr_status mr_analysis_find(mr_analysis *out, mr_store *store, int64_t version_id,
                           const mr_target *target, mr_error *err)
{
    mr_query q = mr_query_open(store,
                               "SELECT a.id, a.target_id FROM analysis AS a "
                               "JOIN target AS t ON t.id = a.target_id "
                               "WHERE a.version_id = ?1 AND t.definition = ?2",
                               MR_ARGS(mr_int(version_id), mr_string(target->definition)));
    bool found = mr_query_next(&q);
    if (found)
        *out = (mr_analysis){.store = store,
                             .version_id = version_id,
                             .target_id = mr_column_int(&q, 1),
                             .id = mr_column_int(&q, 0)};
    MR_TRY(mr_query_close(&q, err));
    if (!found)
        return mr_fail(err, MR_NOT_FOUND, "the version has not been checked under target %s",
                       target->name);
    return MR_OK;
}

static bool is_open(const mr_sharing *sharing, int position)
{
    const mr_rule_choice *choice = &sharing->choices[position];
    return !choice->is_final &&
           (choice->declined > 0 || sharing->decisions[position].has_alternative);
}

/* A node keeps a rule under which it has a hazard. Otherwise it moves on to its next, and after
 * the last returns to its first. */
static mr_status revise(mr_rule_choice *choices, const mr_analysis *analysis, mr_sharing *sharing,
                        mr_error *err)
{
    mr_hazard *hazards = NULL;
    size_t count = 0;
    MR_TRY(mr_db_run(analysis->store, "SAVEPOINT choice", MR_NO_ARGS, err));
    MR_TRY(mr_sharing_store(analysis, sharing, err));
    MR_TRY(mr_analysis_hazards(&hazards, &count, &sharing->arena, analysis, err));
    for (size_t i = 0; i < count; i++)
        if (hazards[i].position >= 0)
            choices[hazards[i].position].is_final = true;
    for (int position = 0; position < sharing->graph->node_count; position++) {
        if (!is_open(sharing, position))
            continue;
        if (sharing->decisions[position].has_alternative)
            choices[position].declined++;
        else
            choices[position] = (mr_rule_choice){.is_final = true};
    }
    return mr_db_run(analysis->store, "ROLLBACK TO choice; RELEASE choice", MR_NO_ARGS, err);
}

/* A result has one effect, but a guard that meets an unknown can leave several possible. Each is
 * then tried, so that a harmless one hides none that does damage. */
static mr_status store_worst(const mr_analysis *analysis, const mr_graph *graph,
                             const mr_target *target, mr_error *err)
{
    mr_rule_choice *choices = calloc((size_t)graph->node_count + 1, sizeof *choices);
    mr_status status = choices ? MR_OK : mr_no_memory(err);
    for (bool open = true; open && status == MR_OK;) {
        mr_sharing sharing = {0};
        status = mr_sharing_find(&sharing, graph, target, choices, err);
        open = false;
        for (int position = 0; status == MR_OK && position < graph->node_count; position++)
            open |= is_open(&sharing, position);
        if (status == MR_OK)
            status = open ? revise(choices, analysis, &sharing, err)
                          : mr_sharing_store(analysis, &sharing, err);
        mr_arena_free(&sharing.arena);
    }
    free(choices);
    return status;
}

static mr_status make(mr_analysis *out, const mr_graph *graph, const mr_target *target,
                      mr_error *err)
{
    MR_TRY(mr_store_put_target(&out->target_id, out->store, target->name, target->definition, err));
    /* `made_by` is NULL, which fails, if another release has remade the cache since it was opened.
     */
    MR_TRY(mr_db_run(out->store,
                     "INSERT OR IGNORE INTO checked_target VALUES (NULL, ?1, ?2);"
                     "INSERT INTO analysis VALUES (NULL, ?1, ?2,"
                     " (SELECT number FROM analysis_version WHERE number = ?3), ?4, ?5)",
                     MR_ARGS(mr_int(out->version_id), mr_int(out->target_id),
                             mr_int(MR_ANALYSIS_VERSION), mr_int(target->any_order),
                             mr_int(target->owns_inputs)),
                     err));
    out->id = sqlite3_last_insert_rowid(mr_db(out->store));
    return store_worst(out, graph, target, err);
}

mr_status mr_analyse(mr_analysis *out, mr_store *store, int64_t version_id, const mr_graph *graph,
                     const mr_target *target, mr_error *err)
{
    mr_status status = mr_analysis_find(out, store, version_id, target, err);
    if (status != MR_NOT_FOUND)
        return status;
    MR_TRY(mr_store_begin_cache(store, err));
    /* Another process may have made it while this one waited to write. */
    status = mr_analysis_find(out, store, version_id, target, err);
    if (status == MR_NOT_FOUND) {
        *out = (mr_analysis){.store = store, .version_id = version_id};
        status = make(out, graph, target, err);
    }
    return mr_store_end(store, status, err);
}

static mr_status add_and_analyse(mr_analysis *out, mr_store *store, mr_new_version *spec,
                                 const mr_target *target, mr_error *err)
{
    mr_version version;
    bool added = false;
    MR_TRY(mr_store_put_target(&spec->target_id, store, target->name, target->definition, err));
    MR_TRY(mr_version_add(&version, &added, store, spec, err));
    return mr_analyse(out, store, version.id, spec->graph, target, err);
}

mr_status mr_analyse_apart(mr_analysis *out, const mr_graph *graph, const mr_target *target,
                           const char *model, int64_t number, mr_error *err)
{
    mr_store *store = NULL;
    MR_TRY(mr_store_open_scratch(&store, err));
    mr_new_version spec = {
        .model = model, .made_by = MR_BY_IMPORT, .graph = graph, .number = number};
    mr_status status = mr_store_begin(store, err);
    if (status == MR_OK)
        status = mr_store_end(store, add_and_analyse(out, store, &spec, target, err), err);
    if (status != MR_OK) {
        mr_store_close(store);
        *out = (mr_analysis){0};
    }
    return status;
}

mr_status mr_analysis_damaged(mr_error *err)
{
    return mr_fail(err, MR_DAMAGED,
                   "the stored analysis does not match its graph: the store is damaged");
}

static mr_status read_hazard(mr_hazard *out, mr_query *row, mr_error *err)
{
    *out = (mr_hazard){
        .kind = mr_kind_find(mr_column_text(row, 0))->name,
        .position = (int)mr_column_int(row, 1),
        .slot = (int)mr_column_int(row, 2),
        .tensor_id = (int)mr_column_int(row, 3),
        .victim_id = (int)mr_column_int(row, 4),
        .reader_position = (int)mr_column_int(row, 5),
        .certain = mr_column_int(row, 6) != 0,
        .result = (int)mr_column_int(row, 7),
        .root_id = (int)mr_column_int(row, 8),
    };
    return out->kind && mr_column_int(row, 9) ? MR_OK : mr_analysis_damaged(err);
}

mr_status mr_analysis_hazards(mr_hazard **out, size_t *count, mr_arena *arena,
                              const mr_analysis *analysis, mr_error *err)
{
    *out = NULL;
    *count = 0;
    mr_query q = mr_query_open(
        analysis->store,
        "WITH found AS MATERIALIZED (SELECT * FROM hazard WHERE analysis_id = ?1) "
        "SELECT kind, coalesce(position, -1), coalesce(slot, -1), tensor_id, victim_id,"
        "  coalesce(reader_position, -1), certain, coalesce(result, -1), root_id,"
        "  min(coalesce(position, 0), coalesce(slot, 0), tensor_id, victim_id,"
        "      coalesce(reader_position, 0)) >= 0"
        "  AND max(coalesce(position, -1), coalesce(reader_position, -1))"
        "    < (SELECT count(*) FROM node WHERE version_id = ?2)"
        "  AND max(tensor_id, victim_id) < (SELECT count(*) FROM tensor WHERE version_id = ?2) "
        "FROM found ORDER BY result IS NULL, position, kind, tensor_id, victim_id",
        MR_ARGS(mr_int(analysis->id), mr_int(analysis->version_id)));
    mr_status status = MR_OK;
    while (status == MR_OK && mr_query_next(&q))
        status = mr_arena_grow(arena, (void *)out, *count, sizeof **out)
                     ? read_hazard(&(*out)[(*count)++], &q, err)
                     : mr_no_memory(err);
    return mr_query_finish(&q, status, err);
}

/* The node that a row's first two columns name an operand of, or NULL. */
static const mr_node *node_of(mr_query *row, const mr_graph *graph)
{
    int64_t position = mr_column_int(row, 0);
    int64_t slot = mr_column_int(row, 1);
    const mr_node *node =
        position >= 0 && position < graph->node_count ? graph->nodes[position] : NULL;
    return node && slot >= 0 && slot < node->input_count && node->inputs[slot] ? node : NULL;
}

/* Whether the effect names only what the node and its block have. */
static bool is_possible(const mr_effect *effect, const mr_node *node, int result)
{
    if (effect->kind == MR_EFFECT_KIND_COUNT || effect->slot < -1 ||
        effect->slot >= node->input_count ||
        ((effect->updates_carried || (effect->kind == MR_EFFECT_PASS && effect->slot >= 0)) &&
         result >= mr_node_carry(node).count))
        return false;
    if (effect->bound &&
        (effect->bound->role != MR_ROLE_INPUT || effect->bound->block != node->block))
        return false;
    if (effect->slot >= 0)
        return node->inputs[effect->slot] != NULL;
    return effect->kind == MR_EFFECT_FOLD || effect->kind == MR_EFFECT_PASS ||
           (effect->kind == MR_EFFECT_OVERWRITE && effect->bound);
}

static mr_status read_effect(mr_effect *effects, mr_arena *arena, mr_query *row,
                             const mr_graph *graph, mr_error *err)
{
    const int64_t position = mr_column_int(row, 0);
    const int64_t result = mr_column_int(row, 1);
    const int64_t bound = mr_column_int(row, 5);
    if (position < 0 || position >= graph->node_count || result < 0 ||
        result >= mr_effect_count(graph->nodes[position]) || bound >= graph->tensor_count)
        return mr_analysis_damaged(err);
    const mr_node *node = graph->nodes[position];
    mr_effect *effect = mr_effect_edit(&effects[position], arena, node, (int)result);
    if (!effect)
        return mr_no_memory(err);
    while (effect->kind < MR_EFFECT_KIND_COUNT &&
           strcmp(mr_column_text(row, 2), mr_effect_names[effect->kind]) != 0)
        effect->kind++;
    effect->slot = (int)mr_column_int(row, 3);
    effect->rule = (int)mr_column_int(row, 4);
    effect->bound = bound < 0 ? NULL : graph->tensors[bound];
    effect->certain = mr_column_int(row, 6) != 0;
    effect->dropped = mr_column_int(row, 7) != 0;
    effect->vouched = mr_column_int(row, 8) != 0;
    effect->only_if_it_fits = mr_column_int(row, 9) != 0;
    effect->updates_carried = mr_column_int(row, 10) != 0;
    return is_possible(effect, node, (int)result) ? MR_OK : mr_analysis_damaged(err);
}

static mr_status read_operand_effect(mr_effect *effects, mr_arena *arena, mr_query *row,
                                     const mr_graph *graph, mr_error *err)
{
    const mr_node *node = node_of(row, graph);
    if (!node)
        return mr_analysis_damaged(err);
    mr_effect *effect = &effects[node->position];
    bool **flags = mr_column_int(row, 2) ? &effect->is_private : &effect->is_placed;
    return mr_effect_flag(flags, arena, node, (int)mr_column_int(row, 1), err);
}

static mr_status read_optimisation(mr_effect *effects, mr_arena *arena, mr_query *row,
                                   const mr_graph *graph, mr_error *err)
{
    const mr_node *node = node_of(row, graph);
    if (!node)
        return mr_analysis_damaged(err);
    const mr_optimisation found = {mr_column_int(row, 2) ? MR_RULE_FUSE : MR_RULE_REPACK,
                                   (int)mr_column_int(row, 3), mr_column_int(row, 4) != 0};
    return mr_effect_optimise(&effects[node->position], arena, node, (int)mr_column_int(row, 1),
                              found, err);
}

mr_status mr_analysis_effects(mr_effect **out, mr_arena *arena, const mr_analysis *analysis,
                              const mr_graph *graph, mr_error *err)
{
    *out = mr_arena_alloc(arena, (size_t)graph->node_count, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    for (int position = 0; position < graph->node_count; position++)
        (*out)[position].certain = true;

    mr_status status = MR_OK;
    mr_query q = mr_query_open(
        analysis->store,
        "SELECT position, result, kind, coalesce(slot, -1), coalesce(rule, 0),"
        "  coalesce(bound_id, -1), certain, dropped, vouched, if_it_fits, updates_carried "
        "FROM effect WHERE analysis_id = ?1",
        MR_ARGS(mr_int(analysis->id)));
    while (status == MR_OK && mr_query_next(&q))
        status = read_effect(*out, arena, &q, graph, err);
    MR_TRY(mr_query_finish(&q, status, err));

    q = mr_query_open(
        analysis->store,
        "SELECT position, slot, kind = 'private' FROM operand_effect WHERE analysis_id = ?1",
        MR_ARGS(mr_int(analysis->id)));
    while (status == MR_OK && mr_query_next(&q))
        status = read_operand_effect(*out, arena, &q, graph, err);
    MR_TRY(mr_query_finish(&q, status, err));

    q = mr_query_open(analysis->store,
                      "SELECT position, slot, effect = 'fuse', rule, certain "
                      "FROM optimised_operand WHERE analysis_id = ?1",
                      MR_ARGS(mr_int(analysis->id)));
    while (status == MR_OK && mr_query_next(&q))
        status = read_optimisation(*out, arena, &q, graph, err);
    return mr_query_finish(&q, status, err);
}
