/* Reading from an analysis which tensors may share bytes, and at what distance. */
#include "verify/plan/alias_graph.h"

#include "base/checked.h"
#include "base/sets.h"
#include "gen/sql.h"
#include "repo/db.h"
#include "verify/hazards/kinds.h"

/* Finding which nodes may overtake which takes quadratic time. In larger graphs all may. */
enum {
    MAX_ORDERED_NODES = 20000
};

typedef enum verdict {
    SAFE,
    SAFE_IF_DEAD,
    NEVER_SAFE
} verdict;

bool mr_plan_can_hold(const mr_tensor *tensor)
{
    return !tensor->block->owner && tensor->value.kind == MR_DENSE &&
           tensor->value.dtype != MR_STRING;
}

/* `start`, `back` and `ahead` are in elements of the buffer: see extents.sql. */
static mr_extent extent_of_row(mr_query *row, const mr_graph *graph, const mr_tensor *tensor)
{
    mr_extent extent = {.buffer_id = (int)mr_column_int(row, 1), .size_bytes = MR_UNKNOWN};
    const int bits = mr_dtype_bits(graph->tensors[extent.buffer_id]->value.dtype);
    const int64_t back = mr_column_int(row, 4);
    if (mr_column_is_null(row, 2) || bits % 8 != 0 ||
        !mr_mul(&extent.low, mr_column_int(row, 2) - back, bits / 8)) {
        extent.low = 0;
        return extent;
    }
    extent.dense = mr_column_int(row, 3);
    extent.size_bytes = mr_array_bytes(&tensor->value);
    if (!extent.dense && extent.size_bytes > 0 &&
        !mr_mul(&extent.size_bytes, back + mr_column_int(row, 5) + 1, bits / 8))
        extent.size_bytes = MR_UNKNOWN;
    return extent;
}

static mr_status read_extents(mr_alias_graph *s, mr_error *err)
{
    mr_query rows = mr_query_open(s->analysis.store, mr_sql_plan_extents,
                                  MR_ARGS(mr_int(s->analysis.id), mr_int(s->analysis.version_id)));
    while (mr_query_next(&rows)) {
        const mr_tensor *tensor = s->graph->tensors[mr_column_int(&rows, 0)];
        s->extents[tensor->id] = extent_of_row(&rows, s->graph, tensor);
    }
    return mr_query_close(&rows, err);
}

bool mr_alias_graph_folds(const mr_alias_graph *aliases, const mr_tensor *tensor)
{
    return tensor->producer && aliases->effects[tensor->producer->position].kind == MR_EFFECT_FOLD;
}

const mr_tensor *mr_alias_graph_bound(const mr_alias_graph *aliases, const mr_tensor *output)
{
    const mr_node *maker = output->producer;
    return maker ? mr_effect_of(&aliases->effects[maker->position], output->slot)->bound : NULL;
}

/* A plan has no say in a binding, so only the hazards of operands decide where it works in place.
 */
static mr_status judge_writers(verdict *verdicts, mr_alias_graph *s, mr_error *err)
{
    MR_TRY(mr_analysis_hazards(&s->hazards, &s->hazard_count, &s->arena, &s->analysis, err));
    const mr_hazard *hazards = s->hazards;
    for (size_t i = 0; i < s->hazard_count; i++) {
        if (mr_kind_find(hazards[i].kind) == &mr_kinds[MR_KIND_OUTPUT_ALIASED])
            s->aliased[hazards[i].tensor_id] = &hazards[i];
        if (hazards[i].slot < 0 || mr_kind_find(hazards[i].kind)->at_load)
            continue;
        verdict *v = &verdicts[hazards[i].position];
        s->unsafe_count += *v == SAFE;
        const bool if_dead = *v != NEVER_SAFE && mr_kind_find(hazards[i].kind)->safe_if_dead;
        *v = if_dead ? SAFE_IF_DEAD : NEVER_SAFE;
    }
    return MR_OK;
}

static bool add_edge(mr_alias_graph *s, mr_edge_kind kind, const mr_node *node, int slot,
                     int result)
{
    const mr_tensor *made = node->outputs[result];
    const mr_tensor *operand = slot >= 0 ? node->inputs[slot]
                               : made    ? mr_alias_graph_bound(s, made)
                                         : NULL;
    const mr_alias_edge edge = {kind, slot, operand, made};
    if (!edge.operand || !edge.result || !mr_plan_can_hold(edge.operand) ||
        !mr_plan_can_hold(edge.result))
        return true;
    const bool one_buffer =
        s->extents[edge.operand->id].buffer_id == s->extents[edge.result->id].buffer_id;
    if (!one_buffer && kind != MR_EDGE_IF_DEAD)
        return true;
    if (!mr_arena_grow(&s->arena, (void *)&s->items, s->count, sizeof(mr_alias_edge)))
        return false;
    s->items[s->count++] = edge;
    return true;
}

/* A Concat that puts views back together lies in a buffer that is older than itself. */
static bool rejoins(const mr_alias_graph *s, const mr_node *concat)
{
    const mr_tensor *result = concat->outputs[0];
    const mr_node *owner =
        result ? s->graph->tensors[s->extents[result->id].buffer_id]->producer : NULL;
    return !owner || owner->position < concat->position;
}

/* What a branch hands through has no one address, so a plan has it copied to the result. */
static bool add_edges(mr_alias_graph *s, const mr_node *node, int result, verdict safety)
{
    const mr_effect *first = &s->effects[node->position];
    const mr_effect *effect = mr_effect_of(first, result);
    if (effect->kind == MR_EFFECT_VIEW || effect->kind == MR_EFFECT_PASS ||
        (effect->kind == MR_EFFECT_PLACE && rejoins(s, node)))
        return add_edge(s, MR_EDGE_VIEW, node, effect->slot, result);
    if (effect->bound)
        return add_edge(s, MR_EDGE_IN_PLACE, node, -1, result);
    for (int slot = 0; effect->kind == MR_EFFECT_PLACE && slot < node->input_count; slot++)
        if (!add_edge(s, MR_EDGE_PLACED, node, slot, result))
            return false;
    if (!mr_effect_writes(effect) || safety == NEVER_SAFE ||
        (first->is_private && first->is_private[effect->slot]))
        return true;
    const bool safe = safety == SAFE && effect->kind == MR_EFFECT_OVERWRITE;
    return add_edge(s, safe ? MR_EDGE_IN_PLACE : MR_EDGE_IF_DEAD, node, effect->slot, result);
}

static bool uses_any(mr_tensor *const *tensors, int count, const int *follows, int position)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->producer &&
            follows[tensors[i]->producer->position] == position + 1)
            return true;
    return false;
}

/* The last node that writes to the arena and does not descend from main node `index`. `follows`
 * holds, for each node, one more than the position that it was last found to descend from. */
static int last_independent(const mr_block *main, int index, int *follows)
{
    const int position = main->nodes[index]->position;
    int last = position;
    follows[position] = position + 1;
    for (int i = index + 1; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        if (uses_any(node->inputs, node->input_count, follows, position) ||
            uses_any(node->captures, node->capture_count, follows, position))
            follows[node->position] = position + 1;
        else if (!mr_node_is_constant(node))
            last = node->position;
    }
    return last;
}

static mr_status find_done_by(mr_alias_graph *s, mr_error *err)
{
    const mr_block *main = s->graph->main;
    int *follows = mr_arena_alloc(&s->arena, (size_t)s->graph->node_count, sizeof(int));
    if (!follows)
        return mr_no_memory(err);
    for (int i = 0; i < main->node_count; i++) {
        int *done_by = &s->done_by[main->nodes[i]->position];
        if (!s->target->plans_any_order)
            *done_by = main->nodes[i]->position;
        else if (main->node_count > MAX_ORDERED_NODES)
            *done_by = s->graph->node_count;
        else
            *done_by = last_independent(main, i, follows);
    }
    return MR_OK;
}

mr_status mr_alias_graph_open(mr_alias_graph *out, const mr_graph *graph, const mr_target *target,
                              mr_error *err)
{
    *out = (mr_alias_graph){.graph = graph, .target = target};
    out->extents = mr_arena_alloc(&out->arena, (size_t)graph->tensor_count, sizeof(mr_extent));
    out->groups = mr_arena_alloc(&out->arena, (size_t)graph->tensor_count, sizeof(int));
    out->done_by = mr_arena_alloc(&out->arena, (size_t)graph->node_count, sizeof(int));
    verdict *verdicts = mr_arena_alloc(&out->arena, (size_t)graph->node_count, sizeof(verdict));
    out->aliased = (const mr_hazard **)mr_arena_alloc(&out->arena, (size_t)graph->tensor_count,
                                                      sizeof(mr_hazard *));
    if (!out->aliased || !out->extents || !out->groups || !out->done_by || !verdicts)
        return mr_no_memory(err);
    mr_sets_reset(out->groups, graph->tensor_count);

    mr_analysis analysis;
    MR_TRY(mr_analyse_apart(&analysis, graph, target, "planned", 1, err));
    out->analysis = analysis;
    MR_TRY(mr_analysis_effects(&out->effects, &out->arena, &out->analysis, graph, err));
    MR_TRY(read_extents(out, err));
    MR_TRY(judge_writers(verdicts, out, err));
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        for (int result = 0; result < node->output_count; result++)
            if (!add_edges(out, node, result, verdicts[node->position]))
                return mr_no_memory(err);
    }
    return find_done_by(out, err);
}

void mr_alias_graph_close(mr_alias_graph *aliases)
{
    mr_store_close(aliases->analysis.store);
    mr_arena_free(&aliases->arena);
}

const mr_tensor *mr_alias_graph_group(mr_alias_graph *aliases, const mr_tensor *tensor)
{
    return aliases->graph->tensors[mr_sets_find(aliases->groups, tensor->id)];
}

void mr_alias_graph_join(mr_alias_graph *aliases, const mr_alias_edge *edge)
{
    const int older = mr_sets_find(aliases->groups, edge->operand->id);
    const int newer = mr_sets_find(aliases->groups, edge->result->id);
    const bool newer_leads = edge->kind == MR_EDGE_PLACED;
    aliases->groups[newer_leads ? older : newer] = newer_leads ? newer : older;
}

mr_extent mr_alias_graph_within_group(mr_alias_graph *aliases, const mr_tensor *tensor)
{
    const mr_tensor *head = mr_alias_graph_group(aliases, tensor);
    const mr_extent *outer = &aliases->extents[head->id];
    const mr_extent whole = {.size_bytes = mr_array_bytes(&head->value), .dense = head == tensor};
    mr_extent extent = aliases->extents[tensor->id];
    extent.low -= outer->low;
    /* A head that the target would stride is dense once it has bytes of its own. Nothing is then
     * known of its views but that they are within it. */
    const bool known = head != tensor && outer->dense &&
                       mr_within(extent.low, extent.size_bytes, whole.size_bytes);
    return known ? extent : whole;
}
