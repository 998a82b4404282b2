#include "verify/rewrite/move.h"

#include "base/checked.h"

static mr_status list_move(mr_rewrite *rewrite, const mr_plan_entry *entry, int64_t from,
                           mr_error *err)
{
    if (!mr_arena_grow(&rewrite->arena, &rewrite->moves, rewrite->move_count, sizeof(mr_fix_move)))
        return mr_no_memory(err);
    mr_plan_move(rewrite->graph->tensors[entry->of->id], entry->offset);
    rewrite->moves[rewrite->move_count++] =
        (mr_fix_move){entry->of->name, from, entry->offset, entry->size_bytes};
    return MR_OK;
}

static mr_status repair(mr_rewrite *rewrite, mr_plan *plan, const mr_target *target, mr_error *err)
{
    int64_t *offsets = mr_arena_alloc(&plan->arena, plan->count, sizeof *offsets);
    if (!offsets)
        return mr_no_memory(err);
    for (size_t i = 0; i < plan->count; i++)
        offsets[i] = plan->entries[i].offset;
    /* A tensor that stays is listed too if its arena must grow to hold it. */
    const mr_plan_arena *arenas = mr_arena_copy(
        &plan->arena, plan->arenas ? (void *)plan->arenas : "", plan->arena_count * sizeof *arenas);
    if (!arenas)
        return mr_no_memory(err);
    MR_TRY(mr_plan_repair(plan, rewrite->graph, target, err));
    for (size_t i = 0; i < plan->count; i++) {
        const mr_plan_entry *entry = &plan->entries[i];
        const bool outgrows = plan->is_explicit && entry->arena >= 0 &&
                              entry->offset + entry->size_bytes > arenas[entry->arena].size_bytes &&
                              !entry->pinned;
        if (entry->offset != offsets[i] || outgrows)
            MR_TRY(list_move(rewrite, entry, offsets[i], err));
    }
    return MR_OK;
}

static bool has_views(const mr_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->entries[i].placing == MR_PLACING_VIEW)
            return true;
    return false;
}

mr_status mr_move_tensors(mr_rewrite *rewrite, bool *infers_views, const mr_loaded_model *loaded,
                          mr_error *err)
{
    const mr_model_view repaired = mr_loaded_view(loaded, rewrite->graph);
    mr_plan plan = {0};
    mr_status status = mr_model_plan(&plan, &repaired, err);
    const int64_t bytes_before = mr_plan_arena_bytes(&plan);
    *infers_views = has_views(&plan);
    if (status == MR_OK && plan.origin)
        status = repair(rewrite, &plan, loaded->target, err);
    /* The format has the last word on the sizes of its arenas. */
    if (status == MR_OK && rewrite->move_count > 0) {
        mr_plan_free(&plan);
        status = mr_model_plan(&plan, &repaired, err);
    }
    if (status == MR_OK && plan.origin) {
        rewrite->arena_bytes = mr_plan_arena_bytes(&plan);
        rewrite->grown_bytes = mr_max(rewrite->arena_bytes - bytes_before, 0);
    }
    mr_plan_free(&plan);
    return status;
}
