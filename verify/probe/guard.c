/* A guard is taken to be a conjunction of the clauses below. A clause that would have stopped a
 * write which did happen is ruled out. Of the others, the one that explains most of the writes that
 * did not happen is taken, until none explains more. So a guard errs towards reporting hazards. */
#include "verify/probe/guard.h"

#include <string.h>

/* Where two explain equally much, the earlier wins, so weaker clauses come first. */
static const char *const clauses[] = {
    "later_readers = 0",
    "readers = 1",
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
    if (pattern.depth == MR_MAX_VIEW_DEPTH || pattern.side == MR_SIDE_AFTER)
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

static void list_patterns(mr_pattern_set *set)
{
    set->count = 0;
    for (int depth = 0; depth <= MR_MAX_VIEW_DEPTH; depth++) {
        for (mr_side_view side = MR_SIDE_NONE; side <= MR_SIDE_AFTER; side++)
            for (int victim = 0; victim <= depth; victim++)
                for (mr_victim_use use = MR_VICTIM_LATER; use <= MR_VICTIM_OUTPUT; use++)
                    add_variants(
                        set,
                        (mr_pattern){.depth = depth, .victim = victim, .side = side, .use = use});
        for (mr_victim_use use = MR_VICTIM_EARLIER; depth == 0 && use <= MR_VICTIM_ROOM; use++)
            add(set, (mr_pattern){.use = use});
    }
}

/* Asks the analysis itself, so that a clause means here what it will mean in the target. */
static mr_status try_clause(mr_pattern_set *set, size_t clause, const mr_test_batch *batch,
                            const mr_test_marks *marks, mr_arena *arena, mr_error *err)
{
    const char *definition =
        mr_arena_format(arena,
                        "{\"rules\": [{\"ops\": [\"Identity\"], \"effect\": \"view\"},"
                        "{\"ops\": [\"Add\"], \"effect\": \"take\", \"when\": \"%s\"}]}",
                        clauses[clause]);
    if (!definition)
        return mr_no_memory(err);
    mr_target *target = NULL;
    mr_analysis analysis = {0};
    mr_effect *effects = NULL;
    MR_TRY(mr_target_parse(&target, definition, "clause", err));
    mr_status status = mr_analyse_apart(&analysis, batch->graph, target, "patterns", 1, err);
    if (status == MR_OK) {
        status = mr_analysis_effects(&effects, arena, &analysis, batch->graph, err);
        mr_store_close(analysis.store);
    }
    for (size_t i = 0; status == MR_OK && i < set->count; i++)
        if (effects[marks[i].writer->position].kind == MR_EFFECT_NONE)
            set->blocked_by[i] |= 1U << clause;
    mr_target_free(target);
    return status;
}

mr_status mr_pattern_set_make(mr_pattern_set *out, mr_error *err)
{
    mr_test_graph tests[MR_MAX_PATTERNS];
    mr_test_marks marks[MR_MAX_PATTERNS];
    list_patterns(out);
    for (size_t i = 0; i < out->count; i++) {
        out->blocked_by[i] = 0;
        tests[i] = (mr_test_graph){.pattern = out->patterns[i],
                                   .writer = mr_op_spec_named("Add"),
                                   .view = mr_op_spec_named("Identity"),
                                   .neutral = mr_op_spec_named("MatMul")};
    }
    mr_test_batch batch;
    mr_arena arena = {0};
    mr_status status = mr_test_batch_build(&batch, marks, tests, out->count, err);
    for (size_t clause = 0; status == MR_OK && clause < MR_COUNT(clauses); clause++)
        status = try_clause(out, clause, &batch, marks, &arena, err);
    mr_arena_free(&arena);
    mr_test_batch_free(&batch);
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

mr_guard_doubts mr_guard_fit(mr_text *when, const mr_pattern_set *set,
                             const mr_test_outcome *outcomes)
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
    chosen |= assumed;
    for (size_t clause = 0; clause < MR_COUNT(clauses); clause++)
        if (chosen >> clause & 1)
            mr_text_format(when, "%s%s", when->size ? " AND " : "", clauses[clause]);
    return (mr_guard_doubts){unexplained, assumed != 0};
}
