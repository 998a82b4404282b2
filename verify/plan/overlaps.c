#include "verify/plan/overlaps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sets.h"
#include "gen/sql.h"
#include "repo/db.h"

/* The columns of lifetime-overlap.sql. */
enum {
    WRITTEN,
    VICTIM,
    STEP,
    READER,
    ARENA,
    LOW,
    HIGH,
    ONE_STORAGE
};

mr_status mr_overlaps_open(mr_overlaps *o, mr_error *err)
{
    o->survey->units = mr_arena_alloc(o->arena, (size_t)o->graph->tensor_count, sizeof(int));
    if (!o->survey->units)
        return mr_no_memory(err);
    mr_sets_reset(o->survey->units, o->graph->tensor_count);
    return mr_db_run(o->analysis->store, mr_sql_plan_workspace, MR_NO_ARGS, err);
}

mr_status mr_overlaps_add_row(mr_overlaps *o, mr_planned row, mr_error *err)
{
    if (!mr_arena_grow(o->arena, &o->rows, o->row_count, sizeof row))
        return mr_no_memory(err);
    o->rows[o->row_count++] = row;
    return MR_OK;
}

mr_status mr_overlaps_add_fault(mr_overlaps *o, mr_finding fault, mr_error *err)
{
    mr_plan_survey *survey = o->survey;
    if (!fault.summary ||
        !mr_arena_grow(o->arena, &survey->faults, survey->fault_count, sizeof fault))
        return mr_no_memory(err);
    fault.slot = -1;
    if (!fault.node && fault.tensor->role == MR_ROLE_RESULT)
        fault.node = fault.tensor->producer;
    survey->faults[survey->fault_count++] = fault;
    return MR_OK;
}

const char *mr_overlaps_bytes(const mr_overlaps *o, int arena, int64_t low, int64_t high)
{
    const bool listed = (size_t)arena < o->plan->arena_count;
    if (o->plan->is_explicit && !listed)
        return "memory outside the arenas";
    return mr_arena_format(o->arena, "bytes %" PRId64 " to %" PRId64 "%s%s", low, high - 1,
                           listed ? " of " : "", listed ? o->plan->arenas[arena].name : "");
}

static mr_status put_rows(const mr_overlaps *o, mr_error *err)
{
    mr_query put = mr_query_open(
        o->analysis->store, "INSERT INTO planned VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        MR_NO_ARGS);
    for (size_t i = 0; i < o->row_count; i++) {
        const mr_planned *p = &o->rows[i];
        mr_query_run(&put, MR_ARGS(mr_int((int64_t)i), mr_int(p->tensor->id), mr_int(p->arena),
                                   mr_int(p->offset), mr_int(p->size_bytes), mr_int(p->storage->id),
                                   mr_int(p->group->id), mr_int(p->shows->id), mr_int(p->block->id),
                                   mr_int_or_null(p->replaces ? p->replaces->id : -1),
                                   mr_int(p->over_operands), mr_int(p->given), mr_int(p->kept)));
    }
    return mr_query_close(&put, err);
}

/* Until when the victim is needed. */
static const char *need_of(const mr_overlaps *o, mr_query *row, const mr_node *reader)
{
    if (!reader)
        return mr_column_int(row, STEP) < 0 ? "from the start" : "to the end of the run";
    const bool next_round = reader->position < mr_column_int(row, STEP) &&
                            reader->last_position < mr_column_int(row, STEP);
    return mr_arena_format(o->arena, "for %s%s", mr_node_label(reader),
                           next_round ? " in the loop's next round" : "");
}

static const char *remark_on(const mr_overlaps *o, const mr_finding *fault, const mr_node *reader)
{
    if (!reader || reader != fault->tensor->producer || reader == fault->victim->producer)
        return "";
    return mr_arena_format(o->arena, "; %s cannot work in place there%s%s", mr_node_label(reader),
                           o->entries ? "" : " under target ", o->entries ? "" : o->target->name);
}

static mr_status add_overlap(mr_overlaps *o, mr_query *row, mr_error *err)
{
    const mr_graph *graph = o->graph;
    const int64_t position = mr_column_int(row, READER);
    const mr_node *reader =
        position >= 0 && position < graph->node_count ? graph->nodes[position] : NULL;
    mr_finding fault = {.kind = mr_kinds[MR_KIND_LIFETIME_OVERLAP].name,
                        .tensor = graph->tensors[mr_column_int(row, WRITTEN)],
                        .victim = graph->tensors[mr_column_int(row, VICTIM)],
                        .certain = true};
    fault.reader = reader == fault.victim->producer ? NULL : reader;
    if (o->entries && mr_column_int(row, ONE_STORAGE))
        fault.advice = o->entries[fault.tensor->id]->advice;
    const mr_node *writer = o->entries ? fault.tensor->producer : NULL;
    const char *bytes = mr_overlaps_bytes(o, (int)mr_column_int(row, ARENA),
                                          mr_column_int(row, LOW), mr_column_int(row, HIGH));
    const char *need = need_of(o, row, reader);
    const char *remark = remark_on(o, &fault, reader);
    const char *subject = writer && !writer->added
                              ? mr_arena_format(o->arena, "%s writes %s to", mr_node_label(writer),
                                                fault.tensor->name)
                              : mr_arena_format(o->arena, "%s is given", fault.tensor->name);
    if (subject && bytes && need && remark)
        fault.summary = mr_arena_format(o->arena, "%s %s, which %s holds %s%s", subject, bytes,
                                        fault.victim->name, need, remark);
    return mr_overlaps_add_fault(o, fault, err);
}

static mr_status read_spans(mr_overlaps *o, mr_error *err)
{
    mr_plan_survey *survey = o->survey;
    mr_status status = MR_OK;
    mr_query q = mr_query_open(o->analysis->store, "SELECT id, first, last FROM span", MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        const mr_planned *p = &o->rows[mr_column_int(&q, 0)];
        const mr_plan_span span = {.tensor = p->tensor,
                                   .unit = survey->units[p->storage->id],
                                   .arena = p->arena,
                                   .offset = p->offset,
                                   .size_bytes = p->size_bytes,
                                   .first = (int)mr_column_int(&q, 1),
                                   .last = (int)mr_column_int(&q, 2),
                                   .is_view = p->shows != p->tensor};
        if (mr_arena_grow(o->arena, &survey->spans, survey->span_count, sizeof span))
            survey->spans[survey->span_count++] = span;
        else
            status = mr_no_memory(err);
    }
    return mr_query_finish(&q, status, err);
}

static mr_status read_clashes(mr_overlaps *o, mr_error *err)
{
    mr_plan_survey *survey = o->survey;
    mr_status status = MR_OK;
    mr_query q = mr_query_open(o->analysis->store,
                               "SELECT storage_id, victim_storage_id, tensor_id, victim_id, arena,"
                               " low, high, born, min(step) FROM clash GROUP BY 1, 2, 3, 4",
                               MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        const mr_plan_clash clash = {
            .units = {survey->units[mr_column_int(&q, 0)], survey->units[mr_column_int(&q, 1)]},
            .victim = o->graph->tensors[mr_column_int(&q, 3)],
            .damage = {.tensor = o->graph->tensors[mr_column_int(&q, 2)],
                       .arena = (int)mr_column_int(&q, 4),
                       .offset = mr_column_int(&q, 5),
                       .size_bytes = mr_column_int(&q, 6) - mr_column_int(&q, 5),
                       .first = (int)mr_column_int(&q, 7),
                       .last = (int)mr_column_int(&q, 8)}};
        if (mr_arena_grow(o->arena, &survey->clashes, survey->clash_count, sizeof clash))
            survey->clashes[survey->clash_count++] = clash;
        else
            status = mr_no_memory(err);
    }
    return mr_query_finish(&q, status, err);
}

static int by_position(const void *a, const void *b)
{
    const mr_finding *x = a;
    const mr_finding *y = b;
    const int order = (x->node ? x->node->position : -1) - (y->node ? y->node->position : -1);
    if (order || x->tensor != y->tensor)
        return order ? order : x->tensor->id - y->tensor->id;
    return strcmp(x->kind, y->kind);
}

mr_status mr_overlaps_find(mr_overlaps *o, mr_error *err)
{
    const mr_analysis *analysis = o->analysis;
    mr_plan_survey *survey = o->survey;
    MR_TRY(put_rows(o, err));
    MR_TRY(mr_db_run(analysis->store, mr_sql_plan_lifetimes,
                     MR_ARGS(mr_int(analysis->id), mr_int(analysis->version_id),
                             mr_int(o->graph->node_count), mr_int(o->plan->is_explicit),
                             mr_int(o->plan->owns_inputs)),
                     err));
    MR_TRY(mr_db_run(analysis->store, mr_sql_plan_clashes, MR_NO_ARGS, err));
    mr_status status = MR_OK;
    mr_query rows = mr_query_open(analysis->store, mr_sql_plan_lifetime_overlap, MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&rows))
        status = add_overlap(o, &rows, err);
    MR_TRY(mr_query_finish(&rows, status, err));
    if (survey->fault_count == 0)
        return MR_OK;
    qsort(survey->faults, survey->fault_count, sizeof(mr_finding), by_position);
    if (!survey->detailed)
        return MR_OK;
    MR_TRY(read_spans(o, err));
    return read_clashes(o, err);
}
