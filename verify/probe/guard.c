/* A guard is taken to be a conjunction of the clauses below. A clause that would have stopped a
 * write which did happen is ruled out. Of the others, the one that explains most of the writes that
 * did not happen is taken, until none explains more. So a guard errs towards reporting hazards. */
#include "verify/probe/guard.h"

#include <string.h>

#include "verify/trial/pack.h"

/* Where two explain equally much, the earlier wins, so weaker clauses come first. */
static const char *const clauses[] = {
    "later_readers = 0",
    [MR_CLAUSE_SOLE_READER] = "readers = 1",
    /* Its other readers, if any, work in place too. */
    [MR_CLAUSE_ALL_IN_PLACE] =
        "NOT EXISTS (SELECT 1 FROM operands WHERE tensor = this.tensor AND only_reads)",
    "NOT is_output",
    "NOT is_constant",
    "NOT is_input",
    "fits",
    "NOT result_is_output",
    /* The tensor that the operand is a view of, but no further. */
    ("NOT (is_view AND EXISTS (SELECT 1 FROM operands WHERE tensor = this.base AND position > "
     "this.position))"),
    "NOT (is_view AND (SELECT count(*) FROM operands WHERE tensor = this.base) > 1)",
    "NOT (is_view AND EXISTS (SELECT 1 FROM operands WHERE tensor = this.base AND is_output))",
    "NOT (is_view AND EXISTS (SELECT 1 FROM operands WHERE tensor = this.base AND is_constant))",
    "NOT (is_view AND EXISTS (SELECT 1 FROM operands WHERE tensor = this.base AND is_input))",
    /* The other end of the chain, but not its middle. */
    "NOT EXISTS (SELECT 1 FROM operands WHERE tensor = this.root AND position > this.position)",
    "root_readers = 1",
    "NOT root_is_output",
    /* Everything that shares the buffer. */
    "alias_later_readers = 0",
    "alias_readers = 1",
    "NOT alias_is_output",
    "NOT alias_is_constant",
    "NOT alias_is_input",
    "NOT is_view",
    "is_view",
    /* A runtime that checks everything but the size. */
    "NOT fits",
};

static void add(mr_pattern_set *set, mr_pattern pattern)
{
    if (set->count < MR_MAX_PATTERNS)
        set->patterns[set->count++] = pattern;
}

/* The patterns of one victim: plain, and then with each condition that a guard might test. */
static void add_variants(mr_pattern_set *set, mr_pattern pattern)
{
    add(set, pattern);
    if (pattern.depth == MR_MAX_VIEW_DEPTH || pattern.side == MR_AFTER)
        return;
    for (int place = 0; place <= pattern.depth; place++) {
        mr_pattern busy = pattern;
        busy.read_earlier = 1U << place;
        add(set, busy);
    }
    mr_pattern variant = pattern;
    variant.result_is_output = true;
    add(set, variant);
    variant = pattern;
    /* Runners often mishandle an output that is the input itself, whatever the runtime does. */
    for (variant.root = MR_ROOT_INPUT; variant.root <= MR_ROOT_CONSTANT; variant.root++)
        if (variant.root != MR_ROOT_INPUT || !mr_pattern_outputs_root(&variant))
            add(set, variant);
}

void mr_pattern_set_list(mr_pattern_set *set)
{
    *set = (mr_pattern_set){0};
    for (int depth = 0; depth <= MR_MAX_VIEW_DEPTH; depth++) {
        for (mr_place side = MR_ABSENT; side <= MR_AFTER; side++)
            for (int victim = 0; victim <= depth; victim++)
                for (mr_victim_use use = MR_VICTIM_LATER; use <= MR_VICTIM_OUTPUT; use++)
                    add_variants(
                        set,
                        (mr_pattern){.depth = depth, .victim = victim, .side = side, .use = use});
        for (mr_victim_use use = MR_VICTIM_EARLIER; depth == 0 && use <= MR_VICTIM_ROOM; use++)
            add(set,
                (mr_pattern){.use = use, .peer = use == MR_VICTIM_PEER ? MR_AFTER : MR_ABSENT});
        if (depth == 0)
            add(set, (mr_pattern){.use = MR_VICTIM_OUTPUT, .peer = MR_AFTER});
    }
}

size_t mr_pattern_with(const mr_pattern_set *set, mr_victim_use use)
{
    size_t pattern = 0;
    while (set->patterns[pattern].use != use)
        pattern++;
    return pattern;
}

static bool writes(const mr_effect *effects, int position)
{
    return position >= 0 && effects[position].kind != MR_EFFECT_NONE;
}

/* Asks the analysis itself, so that a clause means here what it will mean in the target. */
static mr_status try_clause(mr_pattern_set *set, size_t clause, const mr_graph *graph,
                            const mr_test_marks *marks, mr_arena *arena, mr_error *err)
{
    const char *definition =
        mr_arena_format(arena,
                        "{\"terms\": [{\"name\": \"only_reads\", \"is\": \"op <> 'Add'\"}],"
                        "\"rules\": [{\"ops\": [\"Identity\"], \"effect\": \"view\"},"
                        "{\"ops\": [\"Add\"], \"effect\": \"take\", \"when\": \"%s\"}]}",
                        clauses[clause]);
    if (!definition)
        return mr_no_memory(err);
    mr_target *target = NULL;
    mr_analysis analysis = {0};
    mr_effect *effects = NULL;
    MR_TRY(mr_target_parse(&target, definition, "clause", err));
    mr_status status = mr_analyse_apart(&analysis, graph, target, "patterns", 1, err);
    if (status == MR_OK) {
        status = mr_analysis_effects(&effects, arena, &analysis, graph, err);
        mr_store_close(analysis.store);
    }
    for (size_t i = 0; status == MR_OK && i < set->count; i++)
        if (!writes(effects, marks[i].writer) &&
            (set->patterns[i].use == MR_VICTIM_PEER || !writes(effects, marks[i].peer)))
            set->blocked_by[i] |= 1U << clause;
    mr_target_free(target);
    return status;
}

mr_status mr_pattern_set_analyse(mr_pattern_set *set, mr_error *err)
{
    static const mr_probed_op writer = {"Add", .slot_count = 2, .opset = 13};
    static const mr_probed_op view = {"Identity", .slot_count = 1, .opset = 13};
    static const mr_probed_op neutral = {"Neg", .slot_count = 1, .opset = 13};
    const mr_neutrals neutrals = {{&neutral}, 1};
    mr_trial *trials[MR_MAX_PATTERNS] = {0};
    mr_test_marks marks[MR_MAX_PATTERNS];
    mr_status status = MR_OK;
    int first = 0;
    for (size_t i = 0; status == MR_OK && i < set->count; i++) {
        const mr_test_graph test = {set->patterns[i], &writer, .view = &view,
                                    .neutrals = &neutrals};
        status = mr_test_graph_build(&trials[i], &marks[i], &test, err);
        if (status != MR_OK)
            break;
        marks[i].writer += first;
        marks[i].peer += marks[i].peer >= 0 ? first : 0;
        first += trials[i]->graph->node_count;
    }
    mr_graph *graph = NULL;
    mr_arena arena = {0};
    if (status == MR_OK)
        status = mr_pack_graphs(&graph, trials, set->count, err);
    for (size_t clause = 0; status == MR_OK && clause < MR_COUNT(clauses); clause++)
        status = try_clause(set, clause, graph, marks, &arena, err);
    mr_arena_free(&arena);
    mr_graph_free(graph);
    for (size_t i = 0; i < set->count; i++)
        mr_trial_free(trials[i]);
    return status;
}

/* The patterns that went right although no clause of `chosen` stops the write. */
static size_t count_unexplained(const mr_pattern_set *set, const mr_test_outcome *outcomes,
                                uint32_t chosen)
{
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += outcomes[i] == MR_TEST_RIGHT && !(set->blocked_by[i] & chosen);
    return count;
}

/* A runner runs a model once, so a write to a constant shows only if the constant is needed again,
 * and that may be just what the guard looks for. Constants count as protected unless seen not to
 * be. */
static uint32_t sparing_constants(uint32_t ruled_out)
{
    uint32_t open = 0;
    for (size_t clause = 0; clause < MR_COUNT(clauses); clause++) {
        if (!strstr(clauses[clause], "is_constant"))
            continue;
        if (ruled_out >> clause & 1)
            break; /* each sees further than the one before */
        const bool covers_the_others = strstr(clauses[clause], "alias_") != NULL;
        open = (covers_the_others ? 0 : open) | 1U << clause;
    }
    return open;
}

mr_guard_fit mr_fit_guard(const mr_pattern_set *set, const mr_test_outcome *outcomes)
{
    uint32_t ruled_out = 0;
    for (size_t i = 0; i < set->count; i++)
        ruled_out |= outcomes[i] == MR_TEST_WRONG ? set->blocked_by[i] : 0;

    uint32_t chosen = 0;
    for (uint32_t best = 1; best;) {
        best = 0;
        for (uint32_t bit = 1; bit < 1U << MR_COUNT(clauses); bit <<= 1)
            if (!(bit & ruled_out) && count_unexplained(set, outcomes, chosen | bit) <
                                          count_unexplained(set, outcomes, chosen | best))
                best = bit;
        chosen |= best;
    }

    /* An early choice may have been made needless by later ones. */
    const size_t unexplained = count_unexplained(set, outcomes, chosen);
    for (uint32_t bit = 1U << MR_COUNT(clauses); bit >>= 1;)
        if (count_unexplained(set, outcomes, chosen & ~bit) == unexplained)
            chosen &= ~bit;
    const uint32_t assumed = sparing_constants(ruled_out) & ~chosen;
    return (mr_guard_fit){chosen | assumed, unexplained, assumed != 0};
}

void mr_guard_write(mr_text *when, mr_guard guard)
{
    for (size_t clause = 0; clause < MR_COUNT(clauses); clause++)
        if (guard >> clause & 1)
            mr_text_format(when, "%s%s", when->size ? " AND " : "", clauses[clause]);
}
