/* Checking a plan that says itself which tensors share bytes. C follows its references to the
 * places that each tensor may have; lifetimes and overlaps are SQL, as for any plan. */
#include <inttypes.h>
#include <string.h>

#include "base/sets.h"
#include "engine/graph/entry.h"
#include "engine/op/op.h"
#include "repo/db.h"
#include "verify/plan/lifetime.h"
#include "verify/plan/overlaps.h"

enum {
    /* Branches that hand on each other's results can double the places at every step. */
    MAX_PLACES = 4096
};

typedef struct row_range {
    size_t first;
    size_t end;
} row_range;

typedef struct checker {
    mr_overlaps *o;
    row_range *places; /* by tensor id */
    const mr_lifetime *lives;
} checker;

static const mr_block *branch(const mr_node *node, int side)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].block && side-- == 0)
            return node->attrs[i].block;
    return NULL;
}

static int base_count(const mr_plan_entry *entry)
{
    const mr_node *node = entry->of->producer;
    if (entry->placing != MR_PLACING_VIEW && entry->placing != MR_PLACING_REFERENCE &&
        entry->placing != MR_PLACING_IN_PLACE)
        return 0;
    if (node && mr_node_has(node, MR_OP_BRANCHES))
        return 2;
    return node && entry->slot < 0 ? node->input_count : 1;
}

/* NULL for an omitted operand. */
static const mr_tensor *base_at(const mr_plan_entry *entry, int index)
{
    const mr_tensor *tensor = entry->of;
    const mr_node *node = tensor->producer ? tensor->producer : tensor->block->owner;
    if (tensor->producer && mr_node_has(node, MR_OP_BRANCHES))
        return branch(node, index)->outputs[tensor->slot];
    if (tensor->producer && mr_node_carry(node).count > tensor->slot)
        return mr_node_carry(node).outputs[tensor->slot];
    return node->inputs[entry->slot < 0 ? index : entry->slot];
}

/* Inputs are set in order, so one may cover whatever earlier one nothing reads. */
static mr_status add_own_place(checker *c, const mr_plan_entry *entry, mr_error *err)
{
    const mr_tensor *tensor = entry->of;
    const int arena = entry->arena >= 0 ? entry->arena : (int)c->o->plan->arena_count + tensor->id;
    return mr_overlaps_add_row(c->o,
                               (mr_planned){.tensor = tensor,
                                            .arena = arena,
                                            .offset = entry->offset,
                                            .size_bytes = entry->size_bytes,
                                            .storage = tensor,
                                            .group = tensor,
                                            .shows = tensor,
                                            .block = tensor->block,
                                            .over_operands = entry->placing == MR_PLACING_GIVEN,
                                            .given = entry->placing == MR_PLACING_GIVEN,
                                            .kept = entry->kept},
                               err);
}

static mr_status add_places_of_base(checker *c, const mr_plan_entry *entry, int index,
                                    mr_error *err)
{
    const mr_tensor *tensor = entry->of;
    const mr_tensor *base = base_at(entry, index);
    const mr_node *node = tensor->producer;
    const row_range range = base ? c->places[base->id] : (row_range){0};
    for (size_t i = range.first; i < range.end; i++) {
        mr_planned row = c->o->rows[i];
        row.tensor = tensor;
        row.kept = entry->kept;
        if (entry->placing == MR_PLACING_IN_PLACE) {
            row.group = row.shows = tensor;
            row.given = row.over_operands = false;
        }
        if (node && mr_node_has(node, MR_OP_BRANCHES) &&
            (!row.block->owner || row.block->owner->position < node->position))
            row.block = branch(node, index);
        MR_TRY(mr_overlaps_add_row(c->o, row, err));
    }
    return MR_OK;
}

static mr_status add_conflict(checker *c, const mr_plan_entry *entry, const mr_tensor *victim,
                              const char *problem, mr_error *err)
{
    const mr_node *reader = c->lives[entry->of->id].first_reader;
    const char *bytes = mr_overlaps_bytes(c->o, entry->arena < 0 ? INT32_MAX : entry->arena,
                                          entry->offset, entry->offset + entry->size_bytes);
    const char *summary = bytes && problem
                              ? mr_arena_format(c->o->arena, "%s reads %s from %s, but %s",
                                                reader ? mr_node_label(reader) : "the caller",
                                                entry->of->name, bytes, problem)
                              : NULL;
    return mr_overlaps_add_fault(c->o,
                                 (mr_finding){.kind = mr_kinds[MR_KIND_PLACEMENT_CONFLICT].name,
                                              .tensor = entry->of,
                                              .victim = victim,
                                              .reader = reader,
                                              .advice = victim == entry->of ? entry->advice : NULL,
                                              .certain = true,
                                              .summary = summary},
                                 err);
}

/* A view has a fixed offset, so it does not follow a base that is a reference. */
static mr_status check_view(checker *c, const mr_plan_entry *entry, mr_error *err)
{
    const row_range range = c->places[entry->of->id];
    for (size_t i = range.first; i < range.end; i++) {
        const mr_planned *row = &c->o->rows[i];
        if (row->arena == entry->arena && row->offset == entry->offset)
            continue;
        const char *bytes =
            mr_overlaps_bytes(c->o, row->arena, row->offset, row->offset + row->size_bytes);
        const mr_tensor *base = base_at(entry, 0);
        const bool refers = base != row->storage;
        const char *problem =
            bytes
                ? mr_arena_format(c->o->arena, "it is a view of %s, which is in %s%s%s", base->name,
                                  bytes, refers ? " with " : "", refers ? row->storage->name : "")
                : NULL;
        return add_conflict(c, entry, row->storage, problem, err);
    }
    return MR_OK;
}

static mr_status check_fit(checker *c, const mr_plan_entry *entry, mr_error *err)
{
    const int64_t end = entry->offset + entry->size_bytes;
    if (entry->arena < 0 || end <= c->o->plan->arenas[entry->arena].size_bytes)
        return MR_OK;
    const char *bytes = mr_overlaps_bytes(c->o, entry->arena, entry->offset, end);
    const char *summary =
        bytes ? mr_arena_format(c->o->arena, "%s is given %s, which has only %" PRId64,
                                entry->of->name, bytes, c->o->plan->arenas[entry->arena].size_bytes)
              : NULL;
    return mr_overlaps_add_fault(c->o,
                                 (mr_finding){.kind = mr_kinds[MR_KIND_DOES_NOT_FIT].name,
                                              .tensor = entry->of,
                                              .victim = entry->of,
                                              .certain = true,
                                              .summary = summary},
                                 err);
}

static mr_status place(checker *c, const mr_plan_entry *entry, mr_error *err)
{
    const size_t first = c->o->row_count;
    if (entry->placing == MR_PLACING_WRITTEN || entry->placing == MR_PLACING_GIVEN)
        MR_TRY(add_own_place(c, entry, err));
    for (int i = 0; i < base_count(entry); i++) {
        MR_TRY(add_places_of_base(c, entry, i, err));
        if (c->o->row_count - first > MAX_PLACES)
            return mr_fail(err, MR_LIMIT, "'%s' may lie in more than %d places", entry->of->name,
                           MAX_PLACES);
    }
    c->places[entry->of->id] = (row_range){first, c->o->row_count};
    if (entry->placing == MR_PLACING_VIEW)
        MR_TRY(check_view(c, entry, err));
    if (entry->placing == MR_PLACING_UNWRITTEN)
        MR_TRY(add_conflict(c, entry, entry->of, "nothing has put such a tensor there", err));
    return check_fit(c, entry, err);
}

/* A view must have the offset of all that it may show, and so must the references between. */
static mr_status join_units(const checker *c, mr_error *err)
{
    const mr_plan *plan = c->o->plan;
    int *units = c->o->survey->units;
    bool *viewed = mr_arena_alloc(c->o->arena, (size_t)c->o->graph->tensor_count, sizeof *viewed);
    if (!viewed)
        return mr_no_memory(err);
    for (size_t i = plan->count; i-- > 0;) {
        const mr_plan_entry *entry = &plan->entries[i];
        const int id = entry->of->id;
        for (int k = 0; (viewed[id] || entry->placing == MR_PLACING_VIEW) && k < base_count(entry);
             k++) {
            const mr_tensor *base = base_at(entry, k);
            if (!base)
                continue;
            viewed[base->id] = true;
            units[mr_sets_find(units, id)] = mr_sets_find(units, base->id);
        }
    }
    for (int id = 0; id < c->o->graph->tensor_count; id++)
        units[id] = mr_sets_find(units, id);
    return MR_OK;
}

static bool reads(const checker *c, const mr_node *node, int slot)
{
    const mr_tensor *result = node->output_count > 0 ? node->outputs[0] : NULL;
    const mr_plan_entry *entry = result ? c->o->entries[result->id] : NULL;
    if (!entry || node->last_position > node->position)
        return mr_node_reads_data(node, slot);
    return mr_node_reads_data(node, slot) && entry->placing != MR_PLACING_VIEW &&
           entry->placing != MR_PLACING_REFERENCE && !(entry->ignores_base && slot == entry->slot);
}

static mr_status put_unread(const checker *c, mr_error *err)
{
    const mr_graph *graph = c->o->graph;
    mr_query put =
        mr_query_open(c->o->analysis->store, "INSERT INTO unread VALUES (?1, ?2)", MR_NO_ARGS);
    for (int position = 0; position < graph->node_count; position++)
        for (int slot = 0; slot < graph->nodes[position]->input_count; slot++)
            if (!reads(c, graph->nodes[position], slot))
                mr_query_run(&put, MR_ARGS(mr_int(position), mr_int(slot)));
    return mr_query_close(&put, err);
}

/* These work position for position in the graph, but not in ExecuTorch's memory. Its tril begins
 * by clearing the result. */
static bool needs_own_bytes(const mr_node *node)
{
    return mr_node_int(node, "reorders", 0) || strcmp(node->op, "tril") == 0;
}

/* Whether the node copes if this result has exactly the bytes of an operand. */
static bool copes(const mr_plan_entry *entry, const mr_node *node, int slot)
{
    const mr_tensor *operand = node->inputs[slot];
    if (entry->placing == MR_PLACING_IN_PLACE && slot == entry->slot)
        return true;
    return entry->of->slot == 0 && !node->added && !needs_own_bytes(node) && operand->declared &&
           mr_dtype_bits(operand->declared->dtype) == mr_dtype_bits(entry->of->declared->dtype) &&
           (mr_node_in_place_safe(node, slot) || (slot == 0 && mr_node_has(node, MR_OP_RESHAPES)));
}

static bool copes_in_every_slot(const checker *c, const mr_plan_entry *entry, const mr_node *node,
                                const mr_tensor *operand)
{
    for (int slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] == operand && reads(c, node, slot) && !copes(entry, node, slot))
            return false;
    return true;
}

static mr_status put_in_place(const checker *c, mr_error *err)
{
    const mr_plan *plan = c->o->plan;
    mr_query put =
        mr_query_open(c->o->analysis->store, "INSERT INTO in_place VALUES (?1, ?2)", MR_NO_ARGS);
    for (const mr_plan_entry *entry = plan->entries; entry && entry < plan->entries + plan->count;
         entry++) {
        const mr_node *node = entry->of->producer;
        if (!node && entry->placing == MR_PLACING_IN_PLACE)
            mr_query_run(&put, MR_ARGS(mr_int(entry->of->id), mr_int(base_at(entry, 0)->id)));
        for (int slot = 0; node && entry->of->slot == 0 && slot < node->input_count; slot++)
            if (node->inputs[slot] && copes(entry, node, slot) &&
                copes_in_every_slot(c, entry, node, node->inputs[slot]))
                mr_query_run(&put, MR_ARGS(mr_int(entry->of->id), mr_int(node->inputs[slot]->id)));
    }
    return mr_query_close(&put, err);
}

static mr_status put_bodies(const checker *c, mr_error *err)
{
    const mr_graph *graph = c->o->graph;
    mr_query put =
        mr_query_open(c->o->analysis->store, "INSERT INTO body VALUES (?, ?, ?, ?, ?)", MR_NO_ARGS);
    for (int id = 0; id < graph->block_count; id++) {
        const mr_block *body = graph->blocks[id];
        const mr_node *owner = body->owner;
        if (mr_block_is_entry(body))
            continue;
        const bool branches = mr_node_has(owner, MR_OP_BRANCHES);
        mr_query_run(&put,
                     MR_ARGS(mr_int(id), mr_int(owner->position), mr_int(owner->last_position),
                             mr_int_or_null(branches ? owner->inputs[0]->id : -1),
                             mr_int(mr_node_then_body(owner) == body)));
    }
    return mr_query_close(&put, err);
}

/* The exporter removes a call whose result nothing reads, so its only reader is beyond doubt. */
static bool has_one_sure_reader(const mr_graph *graph, const mr_tensor *tensor)
{
    int count = 0;
    for (int position = 0; position < graph->node_count; position++)
        for (int slot = 0; slot < graph->nodes[position]->input_count; slot++)
            count += graph->nodes[position]->inputs[slot] == tensor;
    for (int id = 0; id < graph->block_count; id++)
        for (int i = 0; i < graph->blocks[id]->output_count; i++)
            count += graph->blocks[id]->outputs[i] == tensor;
    return count == 1 && tensor->producer && tensor->producer->output_count == 1;
}

static bool could_show(const mr_plan_entry *view, const mr_plan_entry *base)
{
    const mr_block *block = view->of->block;
    while (block != base->of->block && block->owner)
        block = block->owner->block;
    return block == base->of->block && view->arena == base->arena && view->offset == base->offset &&
           view->size_bytes == base->size_bytes &&
           view->of->declared->dtype == base->of->declared->dtype;
}

/* A view is taken to show what was last put in its bytes. If the tensor that was there before is
 * still needed, that is a guess, and parting the two could give the view the wrong contents. */
static void advise_on_views(const checker *c, mr_finding *fault)
{
    const mr_plan *plan = c->o->plan;
    if (fault->advice || mr_kind_find(fault->kind) != &mr_kinds[MR_KIND_LIFETIME_OVERLAP])
        return;
    for (const mr_plan_entry *view = plan->entries; view && view < plan->entries + plan->count;
         view++)
        if (view->placing == MR_PLACING_VIEW && base_at(view, 0) == fault->tensor &&
            could_show(view, c->o->entries[fault->victim->id])) {
            if (!has_one_sure_reader(c->o->graph, fault->tensor))
                fault->advice = "a later view has the bytes of both, and the file does not say "
                                "which it shows: export with remove_view_copy=False";
            return;
        }
}

static mr_status survey(checker *c, mr_error *err)
{
    const mr_plan *plan = c->o->plan;
    MR_TRY(mr_overlaps_open(c->o, err));
    for (size_t i = 0; i < plan->count; i++) {
        c->o->entries[plan->entries[i].of->id] = &plan->entries[i];
        MR_TRY(place(c, &plan->entries[i], err));
    }
    MR_TRY(join_units(c, err));
    MR_TRY(put_unread(c, err));
    MR_TRY(put_in_place(c, err));
    MR_TRY(put_bodies(c, err));
    MR_TRY(mr_overlaps_find(c->o, err));
    for (size_t i = 0; i < c->o->survey->fault_count; i++)
        advise_on_views(c, &c->o->survey->faults[i]);
    return MR_OK;
}

mr_status mr_explicit_plan_survey(mr_overlaps *o, mr_error *err)
{
    const size_t count = (size_t)o->graph->tensor_count;
    checker c = {.o = o,
                 .places = mr_arena_alloc(o->arena, count, sizeof *c.places),
                 .lives = mr_lifetimes(o->arena, o->graph, o->target, NULL)};
    o->entries = (const mr_plan_entry **)mr_arena_alloc(o->arena, count, sizeof(mr_plan_entry *));
    if (!c.places || !c.lives || !o->entries)
        return mr_no_memory(err);
    mr_analysis analysis;
    MR_TRY(mr_analyse_apart(&analysis, o->graph, o->target, "planned", 1, err));
    o->analysis = &analysis;
    mr_status status = mr_store_begin(analysis.store, err);
    if (status == MR_OK)
        status = mr_store_end(analysis.store, survey(&c, err), err);
    mr_store_close(analysis.store);
    o->analysis = NULL;
    return status;
}
