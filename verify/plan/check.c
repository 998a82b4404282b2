/* Checking a plan. C matches its entries to tensors and works out their bytes from the strides;
 * lifetimes and overlaps are SQL, in sql/plan/. */
#include <inttypes.h>

#include "base/checked.h"
#include "engine/op/op.h"
#include "repo/db.h"
#include "verify/plan/alias_graph.h"
#include "verify/plan/overlaps.h"

typedef struct place {
    const mr_plan_entry *entry;
    bool inherited; /* it has no entry, and is wherever its operand is */
    int arena;      /* these two are the entry's, or inherited */
    int64_t offset; /* negative outside every arena */
    const mr_tensor *shows;
    const mr_tensor *replaces;
} place;

typedef struct checker {
    const mr_plan *plan;
    mr_alias_graph *aliases;
    const mr_graph *graph;
    place *places; /* by tensor id */
    mr_arena *arena;
    mr_overlaps overlaps;
} checker;

static mr_status refuse(const checker *c, const mr_plan_entry *entry, const char *problem,
                        mr_error *err)
{
    if (entry->line)
        return mr_fail(err, MR_INVALID, "%s, line %ld: '%s' %s", c->plan->origin, entry->line,
                       entry->tensor, problem);
    return mr_fail(err, MR_INVALID, "%s: '%s' %s", c->plan->origin, entry->tensor, problem);
}

static mr_status match_entry(checker *c, const mr_map *tensors, const mr_plan_entry *entry,
                             mr_error *err)
{
    const mr_tensor *tensor = mr_map_get(tensors, entry->tensor);
    int64_t end = 0;
    if (!tensor)
        return refuse(c, entry, "is no tensor of the model", err);
    if (!mr_plan_can_hold(tensor))
        return refuse(c, entry, "is in a body, or a sequence or text, which plans leave out", err);
    if (entry->offset < 0 || entry->size_bytes < 0 ||
        !mr_add(&end, entry->offset, mr_max(entry->size_bytes, mr_array_bytes(&tensor->value))) ||
        end > INT64_MAX / 2)
        return refuse(c, entry, "has an offset or size out of range", err);
    place *p = &c->places[tensor->id];
    if (p->entry && (p->arena != entry->arena || p->offset != entry->offset ||
                     p->entry->size_bytes != entry->size_bytes))
        return refuse(c, entry, "has already been given other bytes", err);
    p->entry = entry;
    p->arena = entry->arena;
    p->offset = entry->offset;
    return MR_OK;
}

static mr_status match_entries(checker *c, mr_error *err)
{
    mr_map tensors = {0};
    for (int id = 0; id < c->graph->tensor_count; id++) {
        mr_tensor *tensor = c->graph->tensors[id];
        c->places[id] = (place){.offset = -1, .shows = tensor};
        if ((!tensor->block->owner || !mr_map_get(&tensors, tensor->name)) &&
            !mr_map_put(&tensors, &c->aliases->arena, tensor->name, tensor))
            return mr_no_memory(err);
    }
    for (size_t i = 0; i < c->plan->count; i++)
        MR_TRY(match_entry(c, &tensors, &c->plan->entries[i], err));
    return MR_OK;
}

/* Whether the plan puts the result where the edge would. Planners differ on whether a part of a
 * buffer gets its own offset or the buffer's, so views may have either. */
static bool plan_uses(checker *c, const mr_alias_edge *edge)
{
    const place *operand = &c->places[edge->operand->id];
    place *result = &c->places[edge->result->id];
    const mr_extent *extents = c->aliases->extents;
    const int64_t distance = extents[edge->result->id].low - extents[edge->operand->id].low;
    if (!result->entry && c->plan->partial)
        return false;
    if (!result->entry) {
        /* A result may be left out if it is written over an input that is. */
        const bool inherits =
            edge->kind == MR_EDGE_VIEW || (edge->kind == MR_EDGE_IN_PLACE && operand->offset < 0);
        if (inherits)
            *result =
                (place){.inherited = true,
                        .arena = operand->arena,
                        .offset = operand->offset < 0 ? -1 : mr_max(0, operand->offset + distance),
                        .shows = edge->result};
        return inherits;
    }
    if (operand->offset < 0 || operand->arena != result->arena)
        return false;
    if (edge->kind == MR_EDGE_IF_DEAD)
        return result->offset == operand->offset;
    return result->offset - operand->offset == distance ||
           (edge->kind != MR_EDGE_PLACED && result->offset == operand->offset);
}

static void follow_edges(checker *c)
{
    for (size_t i = 0; i < c->aliases->count; i++) {
        const mr_alias_edge *edge = &c->aliases->items[i];
        place *result = &c->places[edge->result->id];
        if (!plan_uses(c, edge))
            continue;
        if (edge->kind == MR_EDGE_IF_DEAD)
            result->replaces = edge->operand;
        else
            mr_alias_graph_join(c->aliases, edge);
        if (edge->kind == MR_EDGE_VIEW)
            result->shows = c->places[edge->operand->id].shows;
    }
}

static mr_status require_complete(const checker *c, mr_error *err)
{
    const mr_tensor *first = NULL;
    size_t missing = 0;
    for (int id = 0; id < c->graph->tensor_count && !c->plan->partial; id++) {
        const mr_tensor *tensor = c->graph->tensors[id];
        if (tensor->role != MR_ROLE_RESULT || !mr_plan_can_hold(tensor) || c->places[id].entry ||
            c->places[id].inherited || mr_alias_graph_folds(c->aliases, tensor) ||
            mr_array_bytes(&tensor->value) == 0)
            continue;
        first = first ? first : tensor;
        missing++;
    }
    if (missing > 1)
        return mr_fail(err, MR_INVALID, "%s has no place for '%s' and %zu more", c->plan->origin,
                       first->name, missing - 1);
    if (missing)
        return mr_fail(err, MR_INVALID, "%s has no place for '%s'", c->plan->origin, first->name);
    return MR_OK;
}

static mr_status check_size(checker *c, const mr_tensor *tensor, mr_error *err)
{
    const place *p = &c->places[tensor->id];
    const int64_t given = p->entry->size_bytes;
    const int64_t needed = mr_min(mr_array_bytes(&tensor->value),
                                  mr_alias_graph_within_group(c->aliases, tensor).size_bytes);
    /* Some planners list a view as taking no room. */
    if ((needed >= 0 && given >= needed) || (p->shows != tensor && (given == 0 || needed < 0)))
        return MR_OK;
    mr_finding finding = {.kind = mr_kinds[MR_KIND_DOES_NOT_FIT].name,
                          .tensor = tensor,
                          .victim = tensor,
                          .certain = needed >= 0};
    if (finding.certain)
        finding.summary =
            mr_arena_format(c->arena, "%s needs %" PRId64 " bytes, but the plan gives it %" PRId64,
                            tensor->name, needed, given);
    else
        finding.summary = mr_arena_format(
            c->arena, "%s is %s, which may need more than its %" PRId64 " bytes; try --dim",
            tensor->name, mr_array_label(&tensor->value).text, given);
    return mr_overlaps_add_fault(&c->overlaps, finding, err);
}

static mr_status check_bound(checker *c, const mr_tensor *output, mr_error *err)
{
    const mr_tensor *input = mr_alias_graph_bound(c->aliases, output);
    const place *ours = &c->places[output->id];
    const place *its = input ? &c->places[input->id] : NULL;
    if (!its || !ours->entry || (its->arena == ours->arena && its->offset == ours->offset))
        return MR_OK;
    const char *summary = mr_arena_format(
        c->arena, "%s is bound to the buffer of %s, but the plan gives it other bytes",
        output->name, input->name);
    return mr_overlaps_add_fault(&c->overlaps,
                                 (mr_finding){.kind = mr_kinds[MR_KIND_PLACEMENT_CONFLICT].name,
                                              .tensor = output,
                                              .victim = input,
                                              .certain = true,
                                              .summary = summary},
                                 err);
}

static bool share_bytes(const checker *c, const mr_tensor *a, const mr_tensor *b)
{
    const place *first = &c->places[a->id];
    const place *second = &c->places[b->id];
    return first->entry && second->entry && first->arena == second->arena &&
           mr_max(first->offset, second->offset) <
               mr_min(first->offset + first->entry->size_bytes,
                      second->offset + second->entry->size_bytes);
}

/* Bytes that an output has in common with a weight or an output of another group are a
 * lifetime-overlap. That leaves its own group, and the bytes of inputs that are no longer needed.
 */
static mr_status check_distinct(checker *c, const mr_tensor *output, mr_error *err)
{
    const mr_block *main = c->graph->main;
    const mr_hazard *hazard = c->aliases->aliased[output->id];
    const mr_tensor *other = hazard ? c->graph->tensors[hazard->victim_id] : NULL;
    if (other &&
        mr_alias_graph_group(c->aliases, other) != mr_alias_graph_group(c->aliases, output))
        other = NULL;
    for (int i = 0; !other && i < main->input_count; i++)
        if (main->inputs[i] != mr_alias_graph_bound(c->aliases, output) &&
            share_bytes(c, output, main->inputs[i]))
            other = main->inputs[i];
    if (!other)
        return MR_OK;
    const char *summary =
        other == output
            ? mr_arena_format(c->arena, "the output %s is itself an input or a weight",
                              output->name)
            : mr_arena_format(c->arena,
                              "the output %s lies in the bytes of %s, and must be distinct from it",
                              output->name, other->name);
    return mr_overlaps_add_fault(&c->overlaps,
                                 (mr_finding){.kind = mr_kinds[MR_KIND_OUTPUT_ALIASED].name,
                                              .tensor = output,
                                              .victim = other,
                                              .certain = true,
                                              .summary = summary},
                                 err);
}

/* The caller binds its buffers, and the runtime optimises the graph, whatever the plan says. So
 * those hazards stand. */
static mr_status add_standing_hazards(checker *c, mr_error *err)
{
    const mr_alias_graph *s = c->aliases;
    mr_finding *findings = NULL;
    bool any = s->target->bound_count > 0;
    for (size_t i = 0; i < s->hazard_count; i++)
        any |= mr_kind_find(s->hazards[i].kind)->at_load;
    if (!any)
        return MR_OK;
    MR_TRY(mr_hazards_explain(&findings, c->arena, s->hazards, s->hazard_count, &s->analysis,
                              c->graph, s->target, err));
    for (size_t i = 0; i < s->hazard_count; i++) {
        const mr_tensor *written = findings[i].tensor;
        const bool bound = findings[i].slot < 0 && written->role == MR_ROLE_INPUT &&
                           !written->block->owner && findings[i].node;
        if (!bound && !mr_kind_find(findings[i].kind)->at_load)
            continue;
        MR_TRY(mr_overlaps_add_fault(&c->overlaps, findings[i], err));
    }
    return MR_OK;
}

/* A partial plan is in the model's file, where the target's own hazards are reported beside it. */
static mr_status check_outputs(checker *c, mr_error *err)
{
    const mr_block *main = c->graph->main;
    for (int i = 0; i < main->output_count; i++) {
        MR_TRY(check_bound(c, main->outputs[i], err));
        if (c->aliases->target->distinct_outputs)
            MR_TRY(check_distinct(c, main->outputs[i], err));
    }
    return c->plan->partial ? MR_OK : add_standing_hazards(c, err);
}

static mr_status add_row(checker *c, const mr_tensor *tensor, mr_error *err)
{
    const mr_tensor *head = mr_alias_graph_group(c->aliases, tensor);
    const place *p = &c->places[tensor->id];
    const mr_plan_entry *buffer = c->places[head->id].entry;
    c->overlaps.survey->units[tensor->id] = head->id;
    if (!buffer)
        return MR_OK;
    mr_extent extent = mr_alias_graph_within_group(c->aliases, tensor);
    /* Padding belongs to the tensor that it was given to. */
    if (tensor == head || extent.size_bytes < 0)
        extent.size_bytes = mr_max(extent.size_bytes, buffer->size_bytes);
    const mr_planned row = {
        .tensor = tensor,
        .arena = buffer->arena,
        .offset = buffer->offset + extent.low,
        .size_bytes = extent.size_bytes,
        .storage = head,
        .group = head,
        .shows = p->shows,
        .block = c->graph->main,
        .replaces = p->replaces ? mr_alias_graph_group(c->aliases, p->replaces) : NULL,
        .over_operands = p->entry && p->entry->over_operands,
        .given = p->shows->role != MR_ROLE_RESULT || mr_alias_graph_folds(c->aliases, p->shows),
        .kept = mr_alias_graph_folds(c->aliases, tensor)};
    return mr_overlaps_add_row(&c->overlaps, row, err);
}

static bool makes_only_views(const checker *c, const mr_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && c->places[node->outputs[i]->id].shows == node->outputs[i])
            return false;
    return true;
}

static mr_status put_plan(checker *c, mr_error *err)
{
    const mr_alias_graph *s = c->aliases;
    mr_store *scratch = s->analysis.store;
    MR_TRY(mr_overlaps_open(&c->overlaps, err));
    for (int id = 0; id < c->graph->tensor_count; id++)
        MR_TRY(add_row(c, c->graph->tensors[id], err));

    mr_query put =
        mr_query_open(scratch, "INSERT OR IGNORE INTO unread VALUES (?1, ?2)", MR_NO_ARGS);
    for (int position = 0; position < c->graph->node_count; position++)
        for (int slot = 0; slot < c->graph->nodes[position]->input_count; slot++)
            if (!mr_node_reads_data(c->graph->nodes[position], slot))
                mr_query_run(&put, MR_ARGS(mr_int(position), mr_int(slot)));
    const mr_node *previous = NULL;
    for (const mr_alias_edge *edge = s->items; edge && edge < s->items + s->count; edge++) {
        const mr_node *node = edge->result->producer;
        if (node != previous && edge->kind == MR_EDGE_VIEW && makes_only_views(c, node))
            mr_query_run(&put, MR_ARGS(mr_int(node->position), mr_int(edge->slot)));
        previous = node;
    }
    MR_TRY(mr_query_close(&put, err));

    put = mr_query_open(scratch, "INSERT INTO overtaken VALUES (?1, ?2)", MR_NO_ARGS);
    for (int position = 0; position < c->graph->node_count; position++)
        if (s->done_by[position] > position)
            mr_query_run(&put, MR_ARGS(mr_int(position), mr_int(s->done_by[position])));
    return mr_query_close(&put, err);
}

static mr_status find_overlaps(checker *c, mr_error *err)
{
    MR_TRY(put_plan(c, err));
    return mr_overlaps_find(&c->overlaps, err);
}

mr_status mr_alias_graph_check(mr_plan_survey *out, mr_arena *arena, const mr_plan *plan,
                               mr_alias_graph *aliases, mr_error *err)
{
    const mr_graph *graph = aliases->graph;
    checker c = {.plan = plan,
                 .aliases = aliases,
                 .graph = graph,
                 .arena = arena,
                 .overlaps = {out, arena, plan, graph, aliases->target, &aliases->analysis}};
    c.places = mr_arena_alloc(&aliases->arena, (size_t)graph->tensor_count, sizeof(place));
    if (!c.places)
        return mr_no_memory(err);
    MR_TRY(match_entries(&c, err));
    follow_edges(&c);
    MR_TRY(require_complete(&c, err));
    for (int id = 0; id < graph->tensor_count; id++)
        if (c.places[id].entry)
            MR_TRY(check_size(&c, graph->tensors[id], err));
    MR_TRY(check_outputs(&c, err));
    MR_TRY(mr_store_begin(aliases->analysis.store, err));
    return mr_store_end(aliases->analysis.store, find_overlaps(&c, err), err);
}

mr_status mr_plan_survey_make(mr_plan_survey *out, mr_arena *arena, const mr_plan *plan,
                              const mr_graph *graph, const mr_target *target, mr_error *err)
{
    if (plan->is_explicit)
        return mr_explicit_plan_survey(&(mr_overlaps){out, arena, plan, graph, .target = target},
                                       err);
    mr_alias_graph aliases;
    mr_status status = mr_alias_graph_open(&aliases, graph, target, err);
    if (status == MR_OK)
        status = mr_alias_graph_check(out, arena, plan, &aliases, err);
    mr_alias_graph_close(&aliases);
    return status;
}

mr_status mr_plan_check(mr_finding **out, size_t *count, mr_arena *arena, const mr_plan *plan,
                        const mr_graph *graph, const mr_target *target, mr_error *err)
{
    mr_plan_survey survey = {0};
    const mr_status status = mr_plan_survey_make(&survey, arena, plan, graph, target, err);
    *out = survey.faults;
    *count = survey.fault_count;
    return status;
}
