/* Recognising nodes that only copy. Pruning decides which of them can go. */
#include "verify/rewrite/optimize.h"

#include <string.h>

#include "verify/rewrite/fix.h"
#include "verify/rewrite/prune.h"

typedef struct int_list {
    const void *data;
    int64_t count;
    bool narrow; /* int32 */
} int_list;

/* A list that a Slice has as an attribute or as a constant operand; empty if it is omitted.
 * Returns false if it may differ from run to run. */
static bool slice_list(int_list *out, const mr_node *node, const char *name, int slot)
{
    const mr_attr *attr = mr_node_attr(node, name);
    const mr_tensor *tensor = slot < node->input_count ? node->inputs[slot] : NULL;
    *out = (int_list){0};
    if (attr && attr->type == MR_ATTR_INTS)
        *out = (int_list){attr->ints, (int64_t)attr->count, false};
    if (!tensor)
        return true;
    const mr_array *value = &tensor->value;
    *out = (int_list){value->data, mr_shape_count(&value->shape), value->dtype == MR_I32};
    return tensor->role == MR_ROLE_CONSTANT && !tensor->replaceable && value->data &&
           (value->dtype == MR_I32 || value->dtype == MR_I64);
}

static bool all_within(const int_list *list, int64_t low, int64_t high)
{
    for (int64_t i = 0; i < list->count; i++) {
        const int64_t value =
            list->narrow ? ((const int32_t *)list->data)[i] : ((const int64_t *)list->data)[i];
        if (value < low || value > high)
            return false;
    }
    return true;
}

/* A size that is only bound proves nothing, since the exported model takes others too. */
static bool slices_everything(const mr_graph *graph, const mr_node *node)
{
    int_list starts;
    int_list ends;
    int_list axes;
    int_list steps;
    if (!slice_list(&starts, node, "starts", 1) || !slice_list(&ends, node, "ends", 2) ||
        !slice_list(&axes, node, "axes", 3) || !slice_list(&steps, node, "steps", 4) ||
        !all_within(&steps, 1, 1))
        return false;
    const mr_shape *from = &node->inputs[0]->value.shape;
    const mr_shape *to = &node->outputs[0]->value.shape;
    if (mr_shape_same(from, to) && !graph->binding_count)
        return true;
    const bool shrinks = mr_shape_known(from) && mr_shape_known(to) && !mr_shape_same(from, to);
    return !shrinks && all_within(&starts, 0, 0) && all_within(&ends, INT32_MAX, INT64_MAX);
}

/* Whether a Copy that broadcasts does so only for the node after it, which would do so anyway. An
 * extract can part the two, or make the copy an output. */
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
            return mr_node_broadcasts(next);
    return false;
}

static bool sadl_only_copies(const mr_node *node)
{
    return strcmp(node->op, "Identity") == 0 ||
           (strcmp(node->op, "Slice") == 0 &&
            mr_shape_same(&node->inputs[0]->value.shape, &node->outputs[0]->value.shape));
}

/* One that applies an activation, or changes the scale of integers, has more than its axis. */
static bool tflite_only_copies(const mr_node *node)
{
    return strcmp(node->op, "CONCATENATION") == 0 && node->attr_count == 1;
}

static bool only_copies(const mr_candidate *candidate, const mr_node *node)
{
    const mr_graph *graph = candidate->graph;
    if (node->input_count < 1 || !node->inputs[0] || node->output_count != 1 || !node->outputs[0])
        return false;
    if (mr_node_is_copy(node))
        return !mr_copy_broadcasts(node) || broadcasts_for_next(graph, node);
    if (strcmp(node->domain, "sadl") == 0)
        return node->input_count == 1 && sadl_only_copies(node);
    if (strcmp(node->domain, "tflite") == 0)
        return node->input_count == 1 && tflite_only_copies(node);
    if (mr_node_is(node, "Slice"))
        return slices_everything(graph, node);
    return node->input_count == 1 && (mr_node_is(node, "Identity") || mr_node_is(node, "Concat"));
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
                                 const mr_criteria *criteria, mr_error *err)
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
    const mr_pruning pruning = {.is_removable = only_copies, .expect_many = true, .labels = labels};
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
                         mr_error *err)
{
    mr_candidate candidate;
    mr_status status = mr_candidate_open(&candidate, graph, criteria->target, err);
    if (status == MR_OK)
        status = prune_candidate(out, &candidate, graph, criteria, err);
    mr_store_close(candidate.scratch);
    mr_candidate_free(&candidate);
    return status;
}

mr_status mr_optimize_graph(mr_rewrite *out, const mr_graph *graph, const mr_target *target,
                            const mr_observer *observer, mr_error *err)
{
    *out = (mr_rewrite){0};
    mr_criteria criteria = {.target = target, .observer = observer};
    MR_TRY(attempt(out, graph, &criteria, err));
    criteria.lowered = true;
    return out->graph ? MR_OK : attempt(out, graph, &criteria, err);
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
        return mr_fail_in(err, status, "%s needs 'modelrepo fix' before it can be optimized",
                          loaded->label);
    MR_TRY(status);
    out->changed = out->removed_count > 0;
    if (out->changed)
        MR_TRY(require_sound_plan(loaded, out->graph, err));
    return mr_rewrite_finish(out, loaded, MR_BY_OPTIMIZE, dry_run, err);
}
