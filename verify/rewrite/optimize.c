/* Descriptors say which nodes only copy, and pruning decides which of those can go. */
#include "verify/rewrite/optimize.h"

#include "engine/op/op.h"
#include "verify/hazards/operators.h"
#include "verify/rewrite/prune.h"

typedef bool removal_test(const mr_candidate *candidate, const mr_node *node);

/* Whether a Copy that broadcasts does so only for the node after it, which would do so anyway. An
 * extract can separate the two, or make the copy an output. */
static bool broadcasts_for_next(const mr_graph *graph, const mr_node *copy)
{
    const mr_node *next = copy;
    while (next->position + 1 < graph->node_count && mr_node_is_copy(next))
        next = graph->nodes[next->position + 1];
    for (int slot = 0; slot < copy->block->output_count; slot++)
        if (copy->block->outputs[slot] == copy->outputs[0])
            return false;
    for (int slot = 0; slot < next->input_count; slot++)
        if (next->inputs[slot] == copy->outputs[0])
            return mr_node_has(next, MR_OP_BROADCASTS);
    return false;
}

static bool only_copies(const mr_candidate *candidate, const mr_node *node)
{
    return mr_copy_broadcasts(node) ? broadcasts_for_next(candidate->graph, node)
                                    : mr_node_only_copies(candidate->graph, node);
}

static bool stays(const mr_candidate *candidate, const mr_node *node)
{
    (void)candidate;
    (void)node;
    return false;
}

static mr_status list_removed(mr_rewrite *out, const mr_graph *graph, const int *labels,
                              mr_error *err)
{
    int left = 0;
    for (int position = 0; position < graph->node_count; position++) {
        if (left < out->graph->node_count && labels[left] == position) {
            left++;
        } else if (graph->nodes[position]->input_count >
                   0) { /* else it made a constant for a copy */
            if (!mr_arena_grow(&out->arena, (void *)&out->removed, out->removed_count,
                               sizeof(mr_node *)))
                return mr_no_memory(err);
            out->removed[out->removed_count++] = graph->nodes[position];
        }
    }
    return MR_OK;
}

/* Leaves `out` without a graph if what is left has hazards once it is lowered. */
static mr_status prune_candidate(mr_rewrite *out, mr_candidate *candidate, const mr_graph *graph,
                                 const mr_criteria *criteria, removal_test *is_removable,
                                 mr_error *err)
{
    MR_TRY(mr_candidate_check(candidate, criteria, err));
    if (candidate->hazard_count)
        return mr_fail(err, MR_UNVERIFIED, "'%s' has a hazard (%s) under target %s",
                       mr_node_label(graph->nodes[candidate->hazards[0].position]),
                       candidate->hazards[0].kind, criteria->target->name);
    int *labels = mr_arena_alloc(&out->arena, (size_t)graph->node_count, sizeof(int));
    if (!labels)
        return mr_no_memory(err);
    for (int position = 0; position < graph->node_count; position++)
        labels[position] = position;
    const mr_pruning pruning = {
        .is_removable = is_removable, .expect_many = true, .labels = labels};
    MR_TRY(mr_prune(candidate, criteria, &pruning, err));
    MR_TRY(mr_candidate_check(candidate,
                              &(mr_criteria){.target = criteria->target, .lowered = true}, err));
    if (candidate->hazard_count)
        return MR_OK;
    MR_TRY(mr_analysis_effects(&out->effects, &out->arena, &candidate->analysis, candidate->graph,
                               err));
    out->graph = candidate->graph;
    candidate->graph = NULL;
    return list_removed(out, graph, labels, err);
}

static mr_status attempt(mr_rewrite *out, const mr_graph *graph, const mr_criteria *criteria,
                         removal_test *is_removable, mr_error *err)
{
    mr_candidate candidate;
    mr_status status = mr_candidate_open(&candidate, graph, criteria->target, err);
    if (status == MR_OK)
        status = prune_candidate(out, &candidate, graph, criteria, is_removable, err);
    mr_store_close(candidate.scratch);
    mr_candidate_free(&candidate);
    return status;
}

static mr_status optimize_under(mr_rewrite *out, const mr_graph *graph, const mr_target *target,
                                const mr_observer *observer, mr_error *err)
{
    mr_criteria criteria = {.target = target, .observer = observer};
    MR_TRY(attempt(out, graph, &criteria, only_copies, err));
    criteria.lowered = true;
    return out->graph ? MR_OK : attempt(out, graph, &criteria, only_copies, err);
}

mr_status mr_optimize_graph(mr_rewrite *out, const mr_graph *graph, const mr_target *target,
                            const mr_observer *observer, mr_error *err)
{
    *out = (mr_rewrite){0};
    const mr_target doubting = mr_target_doubting(target);
    const mr_status status = optimize_under(out, graph, &doubting, observer, err);
    if (status != MR_UNVERIFIED || !mr_graph_rests_on_declarations(graph))
        return status;
    /* If only its declarations make it clean, no removal can be shown to be safe. */
    return attempt(out, graph, &(mr_criteria){.target = target, .lowered = true}, stays, err);
}

static mr_status require_sound_plan(mr_loaded_model *loaded, const mr_graph *graph, mr_error *err)
{
    const mr_model_view model = mr_loaded_view(loaded, graph);
    mr_plan_verdict plan;
    MR_TRY(mr_model_check_plan(&plan, &loaded->arena, &model, err));
    if (plan.count == 0)
        return MR_OK;
    return mr_fail(err, MR_UNVERIFIED, "%s is not optimized, as %sits plan %s has a fault: %s",
                   loaded->label, graph == loaded->graph ? "" : "without the copies ", plan.name,
                   plan.faults[0].summary);
}

mr_status mr_optimize_model(mr_rewrite *out, mr_loaded_model *loaded, bool dry_run,
                            const mr_observer *observer, mr_error *err)
{
    *out = (mr_rewrite){0};
    MR_TRY(require_sound_plan(loaded, loaded->graph, err));
    const mr_status status = mr_optimize_graph(out, loaded->graph, loaded->target, observer, err);
    if (status == MR_UNVERIFIED)
        return mr_fail(err, status,
                       "%s must be repaired before it can be optimized: %s\nRepair it with: %s",
                       loaded->label, err->message, mr_loaded_repair_hint(loaded).text);
    MR_TRY(status);
    out->changed = out->removed_count > 0;
    if (out->changed)
        MR_TRY(require_sound_plan(loaded, out->graph, err));
    return mr_rewrite_finish(out, loaded, MR_BY_OPTIMIZE, dry_run, err);
}
