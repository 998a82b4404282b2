#include "api/check.h"

#include <stdlib.h>

#include "base/file.h"
#include "repo/rows.h"
#include "verify/arrays/inputs.h"
#include "verify/hazards/team_rule.h"
#include "verify/plan/plan.h"
#include "verify/rewrite/entry.h"

enum {
    MAX_RULE_BYTES = 1 << 20
};

/* Appends `part.count` findings, and the part that covers them. */
static mr_status add_part(mr_check_result *out, mr_arena *arena, mr_check_part part,
                          const mr_finding *findings, mr_error *err)
{
    part.first = out->finding_count;
    for (size_t i = 0; i < part.count; i++) {
        if (!mr_arena_grow(arena, &out->findings, out->finding_count, sizeof *findings))
            return mr_no_memory(err);
        out->findings[out->finding_count++] = findings[i];
    }
    if (!mr_arena_grow(arena, &out->parts, out->part_count, sizeof part))
        return mr_no_memory(err);
    out->parts[out->part_count++] = part;
    return MR_OK;
}

/* Proves hazards that all lie in one entry point. */
static mr_status prove_in(mr_proof *proofs, mr_loaded_model *loaded, const mr_block *entry,
                          const mr_hazard *hazards, size_t count, const mr_effect *effects,
                          const mr_observer *observer, mr_error *err)
{
    const int first = mr_entry_first_position(entry);
    mr_hazard *moved = mr_arena_copy(&loaded->arena, hazards, count * sizeof *hazards);
    if (!moved)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++)
        moved[i].position -= first;
    mr_graph *graph = NULL;
    MR_TRY(mr_entry_graph(&graph, loaded->graph, entry, err));
    const mr_emulation emulation = {.graph = graph,
                                    .effects = effects + first,
                                    .any_order = loaded->target->any_order,
                                    .owns_inputs = loaded->target->owns_inputs,
                                    .distinct_outputs = loaded->target->distinct_outputs,
                                    .observer = observer};
    mr_tensor_map inputs = {0};
    mr_status status = mr_inputs_generate(&inputs, graph, 0, observer, err);
    if (status == MR_OK)
        status = mr_prove(proofs, &emulation, moved, count, &inputs, err);
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
    return status;
}

static const mr_block *entry_of(const mr_loaded_model *loaded, size_t hazard)
{
    const int position = loaded->hazards[hazard].position;
    return position < 0 ? loaded->graph->main
                        : mr_block_entry(loaded->graph->nodes[position]->block);
}

static mr_status run_proofs(mr_proof *proofs, mr_loaded_model *loaded, const mr_observer *observer,
                            mr_error *err)
{
    mr_effect *effects = NULL;
    MR_TRY(mr_analysis_effects(&effects, &loaded->arena, &loaded->analysis, loaded->graph, err));
    const size_t count = loaded->hazard_count - loaded->plan_fault_count;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const mr_block *entry = entry_of(loaded, first);
        while (end < count && entry_of(loaded, end) == entry)
            end++;
        MR_TRY(prove_in(proofs + first, loaded, entry, loaded->hazards + first, end - first,
                        effects, observer, err));
    }
    return MR_OK;
}

/* Findings stand whether or not the engine can run the model to show them. */
static mr_status prove(mr_proof **out, mr_loaded_model *loaded, const mr_observer *observer,
                       mr_error *err)
{
    *out = mr_arena_alloc(&loaded->arena, loaded->hazard_count, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    mr_error cause;
    const mr_status status = run_proofs(*out, loaded, observer, &cause);
    if (status == MR_OK)
        return MR_OK;
    if (status != MR_UNSUPPORTED && status != MR_INVALID && status != MR_LIMIT)
        return mr_fail(err, status, "%s", cause.message);
    mr_notice(observer, "%s: nothing could be proven: %s", loaded->label, cause.message);
    *out = NULL;
    return MR_OK;
}

/* A part without findings is left out if the other has some, so that nothing calls the model clean.
 */
static mr_status check_hazards(mr_check_result *out, mr_loaded_model *loaded,
                               const mr_check_options *options, mr_error *err)
{
    const size_t count = loaded->hazard_count;
    const mr_check_part plan = {MR_CHECK_EMBEDDED_PLAN, loaded->plan_name,
                                .count = loaded->plan_fault_count};
    mr_check_part target = {MR_CHECK_TARGET, loaded->target->name, .count = count - plan.count};
    mr_finding *findings = NULL;
    MR_TRY(mr_hazards_explain(&findings, &loaded->arena, loaded->hazards, count, &loaded->analysis,
                              loaded->graph, loaded->target, err));
    if (target.count > 0 && options->prove)
        MR_TRY(prove(&target.proofs, loaded, options->observer, err));
    out->not_checked_count = mr_gaps_with_hazards(&loaded->gaps);
    const bool clean = count == 0 && out->not_checked_count == 0;
    if (target.count > 0 || clean)
        MR_TRY(add_part(out, &loaded->arena, target, findings, err));
    if (plan.count > 0 || (clean && plan.name))
        MR_TRY(add_part(out, &loaded->arena, plan, findings + target.count, err));
    return MR_OK;
}

/* The plan's offsets say what runs in place, so the target's own hazards do not count here. */
static mr_status check_plan(mr_check_result *out, mr_loaded_model *loaded,
                            const mr_check_options *options, mr_error *err)
{
    mr_check_part part = {.kind = MR_CHECK_PLAN, .name = options->plan_path};
    mr_plan plan = {0};
    mr_finding *faults = NULL;
    mr_status status = mr_plan_read_csv(&plan, options->plan_path, err);
    if (status == MR_OK)
        status = mr_plan_check(&faults, &part.count, &loaded->arena, &plan, loaded->graph,
                               loaded->target, err);
    mr_plan_free(&plan);
    MR_TRY(status);
    if (loaded->hazard_count > 0)
        mr_notice(options->observer, "without this plan, %s has %zu hazard%s under target %s",
                  loaded->label, loaded->hazard_count, loaded->hazard_count == 1 ? "" : "s",
                  loaded->target->name);
    return add_part(out, &loaded->arena, part, faults, err);
}

/* "name = conv1, op = Conv". NULL when out of memory. */
static const char *row_text(mr_arena *arena, json_t *row)
{
    const char *text = "";
    for (void *at = json_object_iter(row); text && at; at = json_object_iter_next(row, at)) {
        const json_t *value = json_object_iter_value(at);
        char *number = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        const char *shown = json_is_string(value) ? json_string_value(value) : number;
        text = shown ? mr_arena_format(arena, "%s%s%s = %s", text, *text ? ", " : "",
                                       json_object_iter_key(at), shown)
                     : NULL;
        free(number);
    }
    return text;
}

/* A column named "position" ties a row's finding to that node. */
static mr_status add_rule_part(mr_check_result *out, mr_loaded_model *loaded, const char *path,
                               json_t *rows, mr_error *err)
{
    const mr_check_part part = {MR_CHECK_RULE, path, .count = json_array_size(rows), .rows = rows};
    mr_finding *findings = mr_arena_alloc(&loaded->arena, part.count, sizeof *findings);
    if (!findings)
        return mr_no_memory(err);
    for (size_t i = 0; i < part.count; i++) {
        json_t *row = json_array_get(rows, i);
        const json_t *column = json_object_get(row, "position");
        const json_int_t position = json_is_integer(column) ? json_integer_value(column) : -1;
        findings[i] = (mr_finding){
            .kind = mr_path_base(path), .certain = true, .summary = row_text(&loaded->arena, row)};
        if (!findings[i].summary)
            return mr_no_memory(err);
        if (position >= 0 && position < loaded->graph->node_count)
            findings[i].node = loaded->graph->nodes[position];
    }
    return add_part(out, &loaded->arena, part, findings, err);
}

static mr_status query_rule(json_t **rows, const char *sql, const mr_analysis *analysis,
                            mr_error *err)
{
    mr_query query;
    MR_TRY(mr_team_rule_open(&query, sql, analysis, err));
    return mr_rows_json(rows, &query, err);
}

static mr_status check_rule(mr_check_result *out, mr_loaded_model *loaded, const char *path,
                            mr_error *err)
{
    mr_text sql = {0};
    json_t *rows = NULL;
    mr_status status = mr_file_read_text(&sql, path, MAX_RULE_BYTES, err);
    if (status == MR_OK) {
        status = query_rule(&rows, mr_text_string(&sql), &loaded->analysis, err);
        status = status == MR_OK ? add_rule_part(out, loaded, path, rows, err)
                                 : mr_fail_in(err, status, "%s", path);
    }
    if (status != MR_OK)
        json_decref(rows);
    mr_text_free(&sql);
    return status;
}

mr_status mr_check(mr_check_result *out, mr_loaded_model *loaded, const mr_check_options *options,
                   mr_error *err)
{
    *out = (mr_check_result){0};
    MR_TRY(mr_loaded_analyse(loaded, true, err));
    int64_t latest = 1;
    if (loaded->store)
        MR_TRY(mr_db_int(&latest, loaded->store, "SELECT latest FROM version WHERE id = ?1",
                         MR_ARGS(mr_int(loaded->version.id)), err));
    out->latest = latest != 0;
    MR_TRY(options->plan_path ? check_plan(out, loaded, options, err)
                              : check_hazards(out, loaded, options, err));
    for (size_t i = 0; i < options->rule_paths.count; i++)
        MR_TRY(check_rule(out, loaded, options->rule_paths.items[i], err));
    return MR_OK;
}

void mr_check_result_free(mr_check_result *result)
{
    for (size_t i = 0; i < result->part_count; i++)
        json_decref(result->parts[i].rows);
    *result = (mr_check_result){0};
}
