#include "verify/model/analyse.h"

#include "import/model.h"
#include "repo/db.h"
#include "verify/model/gaps.h"

mr_status mr_model_plan(mr_plan *out, const mr_model_view *model, mr_error *err)
{
    const mr_format *format = mr_format_named(model->graph->format);
    if (!format->embedded_plan)
        return MR_OK;
    mr_source stored = {0};
    const mr_source *source = model->store ? &stored : model->source;
    mr_status status =
        model->store ? mr_version_source(&stored, model->store, model->version_id, err) : MR_OK;
    if (status == MR_OK && source->count > 0)
        status = format->embedded_plan(out, model->graph, source, err);
    mr_source_close(&stored);
    return status;
}

mr_status mr_model_check_plan(mr_plan_verdict *out, mr_arena *arena, const mr_model_view *model,
                              mr_error *err)
{
    *out = (mr_plan_verdict){0};
    mr_plan plan = {0};
    mr_status status = mr_model_plan(&plan, model, err);
    if (status == MR_OK && plan.origin)
        status = mr_plan_check(&out->faults, &out->count, arena, &plan, model->graph, model->target,
                               err);
    out->name = plan.origin;
    mr_plan_free(&plan);
    return status;
}

static mr_arg position_of(const mr_node *node)
{
    return node ? mr_int(node->position) : mr_null();
}

/* Rows that another process has just stored are left as they are. */
static mr_status store_verdict(const mr_analysis *analysis, const mr_plan_verdict *plan,
                               mr_error *err)
{
    const mr_arg id = mr_int(analysis->id);
    MR_TRY(mr_db_run(analysis->store, "INSERT OR IGNORE INTO embedded_plan VALUES (?1, ?2)",
                     MR_ARGS(id, mr_string(plan->name)), err));
    mr_query insert = mr_query_open(
        analysis->store, "INSERT OR IGNORE INTO plan_fault VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        MR_NO_ARGS);
    for (size_t i = 0; i < plan->count; i++) {
        const mr_finding *f = &plan->faults[i];
        mr_query_run(&insert,
                     MR_ARGS(id, mr_string(f->kind), mr_int(f->tensor->id), position_of(f->node),
                             mr_int(f->victim->id), position_of(f->reader), mr_int(f->certain),
                             mr_string(f->summary), mr_string(f->advice)));
    }
    return mr_query_close(&insert, err);
}

static mr_status add_plan_and_gaps(const mr_analysis *analysis, const mr_model_view *model,
                                   mr_error *err)
{
    mr_arena arena = {0};
    mr_plan_verdict plan;
    mr_status status = mr_model_check_plan(&plan, &arena, model, err);
    if (status == MR_OK && plan.name)
        status = store_verdict(analysis, &plan, err);
    mr_arena_free(&arena);
    return status == MR_OK ? mr_gaps_store(analysis, model, err) : status;
}

mr_status mr_model_analyse(mr_analysis *out, const mr_model_view *model, mr_error *err)
{
    mr_status status = mr_analysis_find(out, model->store, model->version_id, model->target, err);
    if (status != MR_NOT_FOUND)
        return status;
    MR_TRY(mr_store_begin_cache(model->store, err));
    status = mr_analyse(out, model->store, model->version_id, model->graph, model->target, err);
    return mr_store_end(model->store, status == MR_OK ? add_plan_and_gaps(out, model, err) : status,
                        err);
}

mr_status mr_model_analyse_apart(mr_analysis *out, const mr_model_view *model, const char *name,
                                 int64_t number, mr_error *err)
{
    MR_TRY(mr_analyse_apart(out, model->graph, model->target, name, number, err));
    const mr_status status = add_plan_and_gaps(out, model, err);
    if (status != MR_OK)
        mr_store_close(out->store);
    return status;
}
