/* Repairing a plan by moving tensors.
 *
 * Of each two units that clash, one must move, which is a vertex cover. A unit with one clash left
 * lets the other move, which is never worse. If there is none, the unit with the most clashes
 * moves. Each then gets the lowest offset that is free for its whole life. */
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/deadline.h"
#include "verify/plan/plan.h"

enum {
    /* A move can end a sharing that a target allowed, and so bring up new faults. */
    MAX_ROUNDS = 8,
    MAX_ALIGNMENT = 4096
};

typedef struct unit {
    int arena;
    int64_t low; /* of its entries */
    int64_t high;
    int first; /* of its spans */
    int last;
    int entry_count;
    int clash_count; /* of those that are not yet resolved */
    bool pinned;
    bool moves;
} unit;

typedef struct repairer {
    mr_plan *plan;
    mr_plan_survey survey;
    unit *units; /* by the id that names each */
    int unit_count;
    int64_t alignment;
    mr_arena arena;
} repairer;

static unit *unit_of(const repairer *r, const mr_plan_entry *entry)
{
    return &r->units[r->survey.units[entry->of->id]];
}

/* An offset that the runtime ignores still tells what later views show, so it is kept clear too. */
static bool add_ignored_span(repairer *r, const mr_plan_entry *entry)
{
    mr_plan_survey *survey = &r->survey;
    const mr_node *node = entry->of->producer;
    if (!node || (entry->placing != MR_PLACING_REFERENCE && entry->placing != MR_PLACING_IN_PLACE))
        return true;
    if (!mr_arena_grow(&r->arena, &survey->spans, survey->span_count, sizeof *survey->spans))
        return false;
    survey->spans[survey->span_count++] = (mr_plan_span){entry->of,
                                                         survey->units[entry->of->id],
                                                         entry->arena,
                                                         entry->offset,
                                                         entry->size_bytes,
                                                         node->position,
                                                         .last = node->last_position + 1};
    return true;
}

static bool measure_units(repairer *r)
{
    const mr_plan *plan = r->plan;
    for (int i = 0; i < r->unit_count; i++)
        r->units[i] = (unit){.low = INT64_MAX, .first = INT32_MAX, .last = -1};
    for (const mr_plan_entry *entry = plan->entries; entry && entry < plan->entries + plan->count;
         entry++) {
        unit *u = unit_of(r, entry);
        const bool owns_bytes =
            entry->placing == MR_PLACING_WRITTEN || entry->placing == MR_PLACING_GIVEN;
        u->pinned |= entry->pinned || entry->placing == MR_PLACING_UNWRITTEN ||
                     (entry->arena < 0 ? owns_bytes : u->entry_count && u->arena != entry->arena);
        if (entry->arena < 0)
            continue;
        /* The tensors of an explicit plan's unit all belong at one offset. */
        const int64_t offset = plan->is_explicit ? 0 : entry->offset;
        u->arena = entry->arena;
        u->low = mr_min(u->low, offset);
        u->high = mr_max(u->high, offset + entry->size_bytes);
        u->entry_count++;
        if (!add_ignored_span(r, entry))
            return false;
    }
    for (size_t i = 0; i < r->survey.span_count; i++) {
        const mr_plan_span *span = &r->survey.spans[i];
        unit *u = &r->units[span->unit];
        u->first = (int)mr_min(u->first, span->first);
        u->last = (int)mr_max(u->last, span->last);
    }
    for (int i = 0; i < r->unit_count; i++)
        r->units[i].pinned |= r->units[i].entry_count == 0;
    for (size_t i = 0; plan->is_explicit && i < r->survey.fault_count; i++) {
        const mr_finding *fault = &r->survey.faults[i];
        r->units[r->survey.units[fault->tensor->id]].pinned |= fault->advice != NULL;
        r->units[r->survey.units[fault->victim->id]].pinned |= fault->advice != NULL;
    }
    return true;
}

static int by_units(const void *a, const void *b)
{
    const int *x = ((const mr_plan_clash *)a)->units;
    const int *y = ((const mr_plan_clash *)b)->units;
    return x[0] != y[0] ? x[0] - y[0] : x[1] - y[1];
}

/* Keeps one clash for each pair of units that a move can still part, and counts them. */
static void drop_resolved(repairer *r)
{
    mr_plan_survey *survey = &r->survey;
    size_t kept = 0;
    for (size_t i = 0; i < survey->clash_count; i++)
        for (int side = 0; side < 2; side++)
            r->units[survey->clashes[i].units[side]].clash_count = 0;
    for (size_t i = 0; i < survey->clash_count; i++) {
        const mr_plan_clash clash = survey->clashes[i];
        unit *a = &r->units[clash.units[0]];
        unit *b = &r->units[clash.units[1]];
        if (a == b || a->moves || b->moves || (a->pinned && b->pinned) ||
            (kept > 0 && by_units(&clash, &survey->clashes[kept - 1]) == 0))
            continue;
        a->clash_count++;
        b->clash_count++;
        survey->clashes[kept++] = clash;
    }
    survey->clash_count = kept;
}

static bool is_better(const unit *a, const unit *b)
{
    if (a->clash_count != b->clash_count)
        return a->clash_count > b->clash_count;
    if (a->entry_count != b->entry_count)
        return a->entry_count < b->entry_count;
    return a->high - a->low != b->high - b->low ? a->high - a->low < b->high - b->low
                                                : a->last - a->first < b->last - b->first;
}

static unit *next_to_move(const repairer *r)
{
    unit *best = NULL;
    for (size_t i = 0; i < r->survey.clash_count; i++) {
        unit *a = &r->units[r->survey.clashes[i].units[0]];
        unit *b = &r->units[r->survey.clashes[i].units[1]];
        unit *better = b->pinned || (!a->pinned && is_better(a, b)) ? a : b;
        const unit *other = better == a ? b : a;
        if (other->pinned || other->clash_count == 1)
            return better;
        best = !best || is_better(better, best) ? better : best;
    }
    return best;
}

static mr_status choose_units(repairer *r, mr_error *err)
{
    mr_plan_survey *survey = &r->survey;
    for (size_t i = 0; r->plan->is_explicit && i < survey->fault_count; i++) {
        unit *u = &r->units[survey->units[survey->faults[i].tensor->id]];
        u->moves |= !u->pinned &&
                    mr_kind_find(survey->faults[i].kind) != &mr_kinds[MR_KIND_LIFETIME_OVERLAP];
    }
    for (size_t i = 0; i < survey->clash_count; i++) {
        int *pair = survey->clashes[i].units;
        const int lesser = (int)mr_min(pair[0], pair[1]);
        pair[1] = (int)mr_max(pair[0], pair[1]);
        pair[0] = lesser;
    }
    if (survey->clash_count > 0)
        qsort(survey->clashes, survey->clash_count, sizeof *survey->clashes, by_units);
    for (drop_resolved(r); survey->clash_count > 0; drop_resolved(r)) {
        MR_TRY(mr_deadline_check(&(mr_deadline){0}, "the repair", err));
        next_to_move(r)->moves = true;
    }
    return MR_OK;
}

static bool is_in_the_way(const repairer *r, const mr_plan_span *span, const unit *u,
                          int64_t offset)
{
    return !r->units[span->unit].moves && span->arena == u->arena && span->first <= u->last &&
           span->last >= u->first && span->offset < offset + u->high - u->low &&
           span->offset + span->size_bytes > offset;
}

static bool is_free(const repairer *r, const unit *u, int64_t offset)
{
    for (size_t i = 0; i < r->survey.span_count; i++)
        if (is_in_the_way(r, &r->survey.spans[i], u, offset))
            return false;
    return offset + u->high <= r->plan->arenas[u->arena].size_bytes;
}

static int by_offset(const void *a, const void *b)
{
    const int64_t difference =
        ((const mr_plan_span *)a)->offset - ((const mr_plan_span *)b)->offset;
    return (difference > 0) - (difference < 0);
}

static int64_t choose_offset(repairer *r, const unit *u)
{
    const mr_plan *plan = r->plan;
    mr_plan_survey *survey = &r->survey;
    for (size_t i = 0; plan->is_explicit && i < plan->count; i++) {
        const mr_plan_entry *entry = &plan->entries[i];
        if (unit_of(r, entry) == u && entry->arena >= 0 && is_free(r, u, entry->offset))
            return entry->offset; /* so that one stays */
    }
    if (survey->span_count > 0)
        qsort(survey->spans, survey->span_count, sizeof *survey->spans, by_offset);
    int64_t offset = 0;
    for (size_t i = 0; i < survey->span_count; i++)
        if (is_in_the_way(r, &survey->spans[i], u, offset))
            offset =
                r->alignment *
                mr_ceil_div(survey->spans[i].offset + survey->spans[i].size_bytes, r->alignment);
    return offset;
}

static void move_unit(repairer *r, unit *u)
{
    mr_plan *plan = r->plan;
    const int64_t offset = choose_offset(r, u);
    for (mr_plan_entry *entry = plan->entries; entry && entry < plan->entries + plan->count;
         entry++)
        if (unit_of(r, entry) == u && entry->arena >= 0)
            entry->offset = offset + (plan->is_explicit ? 0 : entry->offset - u->low);
    for (mr_plan_span *span = r->survey.spans;
         span && span < r->survey.spans + r->survey.span_count; span++)
        if (&r->units[span->unit] == u)
            span->offset = offset + (plan->is_explicit ? 0 : span->offset - u->low);
    if (plan->is_explicit && offset + u->high > plan->arenas[u->arena].size_bytes)
        plan->arenas[u->arena].size_bytes = mr_plan_aligned(offset + u->high);
    u->moves = false;
}

static mr_status repair_once(bool *moved, repairer *r, const mr_graph *graph,
                             const mr_target *target, mr_error *err)
{
    r->survey = (mr_plan_survey){.detailed = true};
    MR_TRY(mr_plan_survey_make(&r->survey, &r->arena, r->plan, graph, target, err));
    if (r->survey.fault_count == 0)
        return MR_OK;
    r->unit_count = graph->tensor_count;
    r->units = mr_arena_alloc(&r->arena, (size_t)r->unit_count, sizeof *r->units);
    if (!r->units || !measure_units(r))
        return mr_no_memory(err);
    MR_TRY(choose_units(r, err));
    for (unit *u = r->units; u && u < r->units + r->unit_count; u++) {
        if (!u->moves)
            continue;
        MR_TRY(mr_deadline_check(&(mr_deadline){0}, "the repair", err));
        move_unit(r, u);
        *moved = true;
    }
    return MR_OK;
}

/* ExecuTorch's planner can be told to align to more than 16 bytes, which only its numbers show. */
static int64_t alignment_of(const mr_plan *plan)
{
    int64_t bits = MAX_ALIGNMENT;
    for (size_t i = 0; i < plan->count; i++)
        bits |= plan->entries[i].offset;
    for (size_t i = 0; i < plan->arena_count; i++)
        bits |= plan->arenas[i].size_bytes;
    return mr_plan_aligned(plan->is_explicit ? bits & -bits : 1);
}

mr_status mr_plan_repair(mr_plan *plan, const mr_graph *graph, const mr_target *target,
                         mr_error *err)
{
    mr_status status = MR_OK;
    const int64_t alignment = alignment_of(plan);
    bool moved = true;
    for (int round = 0; status == MR_OK && moved && round < MAX_ROUNDS; round++) {
        repairer r = {.plan = plan, .alignment = alignment};
        moved = false;
        status = repair_once(&moved, &r, graph, target, err);
        mr_arena_free(&r.arena);
    }
    return status;
}

int64_t mr_plan_arena_bytes(const mr_plan *plan)
{
    int64_t total = 0;
    for (size_t i = 0; i < plan->arena_count; i++)
        if (!mr_add(&total, total, plan->arenas[i].size_bytes))
            return INT64_MAX;
    for (size_t i = 0; !plan->is_explicit && i < plan->count; i++)
        total =
            mr_max(total, mr_plan_aligned(plan->entries[i].offset + plan->entries[i].size_bytes));
    return total;
}
