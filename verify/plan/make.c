/* Making a plan: use every alias edge that is safe, give each group one buffer for as long as any
 * member is needed, and pack the buffers. */
#include "base/checked.h"
#include "base/hint.h"
#include "base/sets.h"
#include "engine/runtime/arena_planner.h"
#include "verify/plan/alias_graph.h"
#include "verify/plan/lifetime.h"

typedef struct planner {
    mr_alias_graph aliases;
    mr_arena_item *buffers;
    size_t count;
    mr_arena_item **buffer_of; /* by the id of a group's head; NULL if it is outside the arena */
} planner;

static void use_safe_edges(mr_alias_graph *aliases, mr_plan_summary *summary)
{
    for (size_t i = 0; i < aliases->count; i++) {
        const mr_alias_edge *edge = &aliases->items[i];
        if (aliases->aliased[edge->result->id] && !mr_alias_graph_bound(aliases, edge->result))
            continue;
        if (edge->kind != MR_EDGE_IF_DEAD)
            mr_alias_graph_join(aliases, edge);
        summary->in_place_count += edge->kind == MR_EDGE_IN_PLACE;
    }
    summary->unsafe_count = aliases->unsafe_count;
}

/* Weights stay where they are, and so do inputs unless their bytes may be used again. */
static bool is_in_arena(const mr_tensor *head, const mr_alias_graph *aliases)
{
    return mr_plan_can_hold(head) && !mr_alias_graph_folds(aliases, head) &&
           (head->role == MR_ROLE_RESULT ||
            (head->role == MR_ROLE_INPUT && aliases->target->owns_inputs));
}

static mr_status fail_unsized(const mr_graph *graph, const mr_tensor *tensor, mr_error *err)
{
    const mr_shape *shape = &tensor->value.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *symbol = mr_graph_symbol_name(graph, shape->dims[axis]);
        if (symbol)
            return mr_fail(err, MR_UNSUPPORTED,
                           "the size of '%s' depends on '%s'; give --dim %s=SIZE", tensor->name,
                           symbol, mr_shell_quote(symbol).text);
    }
    return mr_fail(err, MR_UNSUPPORTED,
                   "the size of '%s', %s, is not known; if it follows from the inputs, "
                   "give --dim NAME=N or --shape INPUT=D,...",
                   tensor->name, mr_array_label(&tensor->value).text);
}

static mr_status make_buffers(planner *p, mr_error *err)
{
    const mr_graph *graph = p->aliases.graph;
    p->buffers =
        mr_arena_alloc(&p->aliases.arena, (size_t)graph->tensor_count, sizeof(mr_arena_item));
    p->buffer_of =
        mr_arena_alloc(&p->aliases.arena, (size_t)graph->tensor_count, sizeof(mr_arena_item *));
    if (!p->buffers || !p->buffer_of)
        return mr_no_memory(err);
    for (int id = 0; id < graph->tensor_count; id++) {
        const mr_tensor *head = graph->tensors[id];
        if (mr_alias_graph_group(&p->aliases, head) != head || !is_in_arena(head, &p->aliases))
            continue;
        const int64_t size_bytes = mr_array_bytes(&head->value);
        if (size_bytes < 0)
            return fail_unsized(graph, head, err);
        const int first = head->producer ? head->producer->position : 0;
        p->buffer_of[id] = &p->buffers[p->count++];
        *p->buffer_of[id] =
            (mr_arena_item){.size_bytes = size_bytes, .first = first, .last = first};
    }
    return MR_OK;
}

static mr_arena_item *buffer_of(planner *p, const mr_tensor *tensor)
{
    return p->buffer_of[mr_alias_graph_group(&p->aliases, tensor)->id];
}

static mr_status measure_lifetimes(planner *p, mr_error *err)
{
    const mr_graph *graph = p->aliases.graph;
    const mr_lifetime *lives =
        mr_lifetimes(&p->aliases.arena, graph, p->aliases.target, p->aliases.done_by);
    if (!lives)
        return mr_no_memory(err);
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_arena_item *buffer = buffer_of(p, graph->tensors[id]);
        if (buffer) {
            buffer->first = (int)mr_min(buffer->first, mr_max(lives[id].first, 0));
            buffer->last = (int)mr_max(buffer->last, mr_min(lives[id].last, graph->node_count));
        }
    }
    return MR_OK;
}

static bool add_entries(mr_plan *plan, planner *p, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        const mr_arena_item *buffer = tensors[i] ? buffer_of(p, tensors[i]) : NULL;
        if (!buffer)
            continue;
        const mr_extent extent = mr_alias_graph_within_group(&p->aliases, tensors[i]);
        if (!mr_plan_add(plan, (mr_plan_entry){.tensor = tensors[i]->name,
                                               .offset = buffer->offset + extent.low,
                                               .size_bytes = extent.size_bytes}))
            return false;
    }
    return true;
}

static mr_status verify(const mr_plan *plan, mr_alias_graph *aliases, mr_error *err)
{
    mr_plan_survey survey = {0};
    mr_sets_reset(aliases->groups, aliases->graph->tensor_count);
    MR_TRY(mr_alias_graph_check(&survey, &aliases->arena, plan, aliases, err));
    const mr_finding *findings = survey.faults;
    const size_t count = survey.fault_count;
    if (count &&
        (findings[0].rule || mr_kind_find(findings[0].kind) == &mr_kinds[MR_KIND_OUTPUT_ALIASED]))
        return mr_fail(err, MR_UNSUPPORTED,
                       "no plan helps the model as it is; see 'modelrepo check': %s",
                       findings[0].summary);
    if (count)
        return mr_fail(err, MR_UNSUPPORTED, "the plan failed its own check: %s",
                       findings[0].summary);
    return MR_OK;
}

static mr_status make(mr_plan *out, mr_plan_summary *summary, planner *p, int64_t alignment,
                      mr_error *err)
{
    use_safe_edges(&p->aliases, summary);
    MR_TRY(make_buffers(p, err));
    MR_TRY(measure_lifetimes(p, err));
    MR_TRY(mr_pack_lower_bound(&summary->lower_bound_bytes, p->buffers, p->count, err));
    MR_TRY(mr_pack(&summary->arena_bytes, p->buffers, p->count, alignment, err));

    const mr_block *main = p->aliases.graph->main;
    bool added = add_entries(out, p, main->inputs, main->input_count);
    for (int i = 0; added && i < main->node_count; i++)
        added = add_entries(out, p, main->nodes[i]->outputs, main->nodes[i]->output_count);
    return added ? verify(out, &p->aliases, err) : mr_no_memory(err);
}

mr_status mr_plan_make(mr_plan *out, mr_plan_summary *summary, const mr_graph *graph,
                       const mr_target *target, int64_t alignment, mr_error *err)
{
    *out = (mr_plan){.origin = "the plan"};
    *summary = (mr_plan_summary){0};
    planner p = {0};
    mr_status status = mr_alias_graph_open(&p.aliases, graph, target, err);
    if (status == MR_OK)
        status = make(out, summary, &p, alignment, err);
    mr_alias_graph_close(&p.aliases);
    return status;
}
