/* Running the SQL rewrites. C says which operands get copies and which nodes go; SQL does it. */
#include "verify/rewrite/candidate.h"

#include "base/deadline.h"
#include "engine/op/op.h"
#include "gen/sql.h"
#include "repo/db.h"
#include "verify/rewrite/lower_copies.h"

mr_status mr_candidate_open(mr_candidate *out, const mr_graph *graph, const mr_target *target,
                            mr_error *err)
{
    *out = (mr_candidate){.first_new_id = graph->tensor_count};
    MR_TRY(mr_store_open_scratch(&out->scratch, err));
    MR_TRY(mr_db_run(out->scratch, mr_sql_rewrite_workspace, MR_NO_ARGS, err));
    /* The transaction is never committed, since the store is thrown away. */
    MR_TRY(mr_store_begin(out->scratch, err));
    mr_new_version spec = {.model = "candidate", .made_by = MR_BY_IMPORT, .graph = graph};
    MR_TRY(mr_store_put_target(&spec.target_id, out->scratch, target ? target->name : "",
                               target ? target->definition : "{}", err));
    MR_TRY(mr_version_add(&out->version, NULL, out->scratch, &spec, err));
    return mr_version_load(&out->graph, out->scratch, out->version.id, err);
}

static mr_status start(mr_candidate *out, const mr_candidate *from, mr_error *err)
{
    *out = (mr_candidate){.scratch = from->scratch, .first_new_id = from->first_new_id};
    MR_TRY(mr_deadline_check(&(mr_deadline){0}, "the rewrite", err));
    MR_TRY(mr_db_run(from->scratch,
                     "DELETE FROM copy_site; DELETE FROM boundary_site; DELETE FROM removal;"
                     "DELETE FROM constant_site; DELETE FROM constant_removal;"
                     "DELETE FROM node_map; DELETE FROM tensor_map",
                     MR_NO_ARGS, err));
    return mr_version_add_empty(&out->version, from->scratch, &from->version, err);
}

static mr_status run(mr_candidate *out, const mr_candidate *from, const char *sql, mr_error *err)
{
    return mr_db_run(from->scratch, sql, MR_ARGS(mr_int(from->version.id), mr_int(out->version.id)),
                     err);
}

/* `sql` takes a position, a slot, a fresh name and how the copy broadcasts. */
static mr_status put_sites(const mr_candidate *from, const char *sql, const mr_copy_site *sites,
                           size_t count, mr_error *err)
{
    static const char *const broadcasts[] = {NULL, "to shape", "like operands"};
    mr_arena arena = {0};
    mr_names names;
    mr_status status = mr_names_open(&names, &arena, from->graph) ? MR_OK : mr_no_memory(err);
    mr_query put = mr_query_open(from->scratch, sql, MR_NO_ARGS);
    for (const mr_copy_site *site = sites; status == MR_OK && site < sites + count; site++) {
        const mr_tensor *operand = from->graph->nodes[site->position]->inputs[site->slot];
        const char *name = mr_names_fresh(&names, operand->name, "copy");
        if (!name)
            status = mr_no_memory(err);
        else if (!mr_query_run(&put,
                               MR_ARGS(mr_int(site->position), mr_int(site->slot), mr_string(name),
                                       mr_string(broadcasts[site->broadcast]))))
            break;
    }
    status = mr_query_finish(&put, status, err);
    mr_arena_free(&arena);
    return status;
}

static mr_status insert(mr_candidate *out, const mr_candidate *from, const char *sql, mr_error *err)
{
    MR_TRY(run(out, from, mr_sql_rewrite_make_room, err));
    MR_TRY(run(out, from, mr_sql_rewrite_clone, err));
    MR_TRY(run(out, from, sql, err));
    return mr_version_load(&out->graph, out->scratch, out->version.id, err);
}

mr_status mr_candidate_insert(mr_candidate *out, const mr_candidate *from,
                              const mr_copy_site *sites, size_t count, mr_error *err)
{
    MR_TRY(start(out, from, err));
    MR_TRY(put_sites(from,
                     "INSERT INTO copy_site VALUES (?1, ?2, ?3, ?4) "
                     "ON CONFLICT DO UPDATE SET broadcasts = coalesce(broadcasts, ?4)",
                     sites, count, err));
    return insert(out, from, mr_sql_rewrite_insert_copies, err);
}

mr_status mr_candidate_insert_constants(mr_candidate *out, const mr_candidate *from,
                                        const mr_copy_site *sites, size_t count, mr_error *err)
{
    MR_TRY(start(out, from, err));
    MR_TRY(put_sites(from, "INSERT INTO constant_site SELECT ?1, ?2, ?3 WHERE ?4 IS NULL", sites,
                     count, err));
    return insert(out, from, mr_sql_rewrite_insert_constants, err);
}

mr_status mr_candidate_source_of(const mr_tensor **out, const mr_candidate *candidate,
                                 const mr_tensor *constant, mr_error *err)
{
    int64_t id = 0;
    MR_TRY(mr_db_int(&id, candidate->scratch, "SELECT source_id FROM own_constant WHERE name = ?1",
                     MR_ARGS(mr_string(constant->name)), err));
    *out = candidate->graph->tensors[id];
    return MR_OK;
}

static mr_status put_boundary_sites(const mr_candidate *from, const mr_tensor *const *tensors,
                                    size_t count, mr_error *err)
{
    mr_arena arena = {0};
    mr_names names;
    mr_status status = mr_names_open(&names, &arena, from->graph) ? MR_OK : mr_no_memory(err);
    mr_query put = mr_query_open(
        from->scratch, "INSERT OR IGNORE INTO boundary_site VALUES (?1, ?2, ?3, ?4)", MR_NO_ARGS);
    for (size_t i = 0; status == MR_OK && i < count; i++) {
        const mr_node *maker = tensors[i]->producer;
        const mr_node *owner = tensors[i]->block->owner;
        const int after = maker ? maker->last_position : owner ? owner->position : -1;
        const bool is_output = maker || mr_is_private_weight(tensors[i]);
        const char *name = mr_names_fresh(&names, tensors[i]->name, is_output ? "shared" : "copy");
        if (name)
            mr_query_run(&put, MR_ARGS(mr_int(tensors[i]->id), mr_int(is_output), mr_string(name),
                                       mr_int(after)));
        else
            status = mr_no_memory(err);
    }
    status = mr_query_finish(&put, status, err);
    mr_arena_free(&arena);
    return status;
}

mr_status mr_candidate_insert_at_boundary(mr_candidate *out, const mr_candidate *from,
                                          const mr_tensor *const *tensors, size_t count,
                                          mr_error *err)
{
    MR_TRY(start(out, from, err));
    MR_TRY(put_boundary_sites(from, tensors, count, err));
    return insert(out, from, mr_sql_rewrite_insert_boundary_copies, err);
}

static mr_status put_removals(const mr_candidate *from, const bool *removed,
                              const mr_tensor *const *sources, mr_error *err)
{
    mr_query put = mr_query_open(from->scratch, "INSERT INTO removal VALUES (?1)", MR_NO_ARGS);
    for (int position = 0; position < from->graph->node_count; position++)
        if (removed[position])
            mr_query_run(&put, MR_ARGS(mr_int(position)));
    MR_TRY(mr_query_close(&put, err));
    put = mr_query_open(from->scratch, "INSERT INTO constant_removal VALUES (?1, ?2)", MR_NO_ARGS);
    for (int id = from->first_new_id; id < from->graph->tensor_count; id++)
        if (sources[id])
            mr_query_run(&put, MR_ARGS(mr_int(id), mr_int(sources[id]->id)));
    return mr_query_close(&put, err);
}

static mr_status read_old_positions(int **out, mr_candidate *candidate, mr_error *err)
{
    const int count = candidate->graph->node_count;
    *out = mr_arena_alloc(&candidate->arena, (size_t)count, sizeof(int));
    if (!*out)
        return mr_no_memory(err);
    mr_query kept = mr_query_open(candidate->scratch,
                                  "SELECT old FROM node_map WHERE kept ORDER BY old", MR_NO_ARGS);
    for (int position = 0; position < count && mr_query_next(&kept); position++)
        (*out)[position] = (int)mr_column_int(&kept, 0);
    return mr_query_close(&kept, err);
}

mr_status mr_candidate_remove(mr_candidate *out, int **was, const mr_candidate *from,
                              const bool *removed, const mr_tensor *const *sources, mr_error *err)
{
    MR_TRY(start(out, from, err));
    MR_TRY(put_removals(from, removed, sources, err));
    MR_TRY(run(out, from, mr_sql_rewrite_remove_copies, err));
    MR_TRY(run(out, from, mr_sql_rewrite_clone, err));
    MR_TRY(mr_version_load(&out->graph, out->scratch, out->version.id, err));
    return read_old_positions(was, out, err);
}

mr_status mr_candidate_check(mr_candidate *candidate, const mr_criteria *criteria, mr_error *err)
{
    if (!candidate->analysis.store) {
        MR_TRY(mr_analyse(&candidate->analysis, candidate->scratch, candidate->version.id,
                          candidate->graph, criteria->target, err));
        MR_TRY(mr_analysis_hazards(&candidate->hazards, &candidate->hazard_count, &candidate->arena,
                                   &candidate->analysis, err));
    }
    if (candidate->hazard_count || !criteria->lowered || !mr_graph_has_copies(candidate->graph))
        return MR_OK;
    return mr_lowered_hazards(&candidate->hazards, &candidate->hazard_count, &candidate->arena,
                              candidate->scratch, candidate->graph, criteria->target, err);
}

const mr_tensor *mr_hazard_anchor(const mr_hazard *hazard, const mr_node *writer)
{
    if (mr_node_is_copy(writer))
        return hazard->slot < 0 ? writer->outputs[0] : writer->inputs[0];
    if (hazard->slot >= 0)
        return writer->inputs[hazard->slot];
    const mr_tensor *result = writer->outputs[hazard->result];
    return result ? result : mr_node_carry(writer).inputs[hazard->result];
}

void mr_candidate_replace(mr_candidate *candidate, mr_candidate *next)
{
    mr_candidate_free(candidate);
    *candidate = *next;
    *next = (mr_candidate){0};
}

void mr_candidate_free(mr_candidate *candidate)
{
    mr_graph_free(candidate->graph);
    mr_arena_free(&candidate->arena);
    candidate->graph = NULL;
}
