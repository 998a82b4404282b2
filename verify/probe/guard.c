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

static void add(mr_playbook *book, mr_plot plot)
{
    if (book->count < MR_MAX_PLOTS)
        book->plots[book->count++] = plot;
}

/* The plots of one victim: plain, and then with each circumstance that a guard might mind. */
static void add_variants(mr_playbook *book, mr_plot plot)
{
    add(book, plot);
    if (plot.depth == MR_MAX_VIEW_DEPTH || plot.side == MR_SIDE_AFTER)
        return;
    for (int place = 0; place <= plot.depth; place++) {
        mr_plot busy = plot;
        busy.read_earlier = 1U << place;
        add(book, busy);
    }
    mr_plot variant = plot;
    variant.result_is_output = true;
    add(book, variant);
    variant = plot;
    /* Runners often mishandle an output that is the input itself, whatever the runtime does. */
    for (variant.root = MR_ROOT_INPUT; variant.root <= MR_ROOT_CONSTANT; variant.root++)
        if (variant.root != MR_ROOT_INPUT || !mr_plot_outputs_root(&variant))
            add(book, variant);
}

static void list_plots(mr_playbook *book)
{
    book->count = 0;
    for (int depth = 0; depth <= MR_MAX_VIEW_DEPTH; depth++) {
        for (mr_side_view side = MR_SIDE_NONE; side <= MR_SIDE_AFTER; side++)
            for (int victim = 0; victim <= depth; victim++)
                for (mr_victim_use need = MR_VICTIM_LATER; need <= MR_VICTIM_OUTPUT; need++)
                    add_variants(
                        book,
                        (mr_plot){.depth = depth, .victim = victim, .side = side, .need = need});
        for (mr_victim_use need = MR_VICTIM_EARLIER; depth == 0 && need <= MR_VICTIM_ROOM; need++)
            add(book, (mr_plot){.need = need});
    }
}

/* Asks the analysis itself, so that a clause means here what it will mean in the target. */
static mr_status try_clause(mr_playbook *book, size_t clause, const mr_stage *stage,
                            const mr_scene_marks *marks, mr_arena *arena, mr_error *err)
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
    mr_status status = mr_analyse_apart(&analysis, stage->graph, target, "plots", 1, err);
    if (status == MR_OK) {
        status = mr_analysis_effects(&effects, arena, &analysis, stage->graph, err);
        mr_store_close(analysis.store);
    }
    for (size_t i = 0; status == MR_OK && i < book->count; i++)
        if (effects[marks[i].writer->position].kind == MR_EFFECT_NONE)
            book->blocked_by[i] |= 1U << clause;
    mr_target_free(target);
    return status;
}

mr_status mr_playbook_make(mr_playbook *out, mr_error *err)
{
    mr_scene scenes[MR_MAX_PLOTS];
    mr_scene_marks marks[MR_MAX_PLOTS];
    list_plots(out);
    for (size_t i = 0; i < out->count; i++) {
        out->blocked_by[i] = 0;
        scenes[i] = (mr_scene){.plot = out->plots[i],
                               .writer = mr_actor_named("Add"),
                               .view = mr_actor_named("Identity"),
                               .neutral = mr_actor_named("MatMul")};
    }
    mr_stage stage;
    mr_arena arena = {0};
    mr_status status = mr_stage_build(&stage, marks, scenes, out->count, err);
    for (size_t clause = 0; status == MR_OK && clause < MR_COUNT(clauses); clause++)
        status = try_clause(out, clause, &stage, marks, &arena, err);
    mr_arena_free(&arena);
    mr_stage_free(&stage);
    return status;
}

/* The plots that went right although no clause of `chosen` stops the write. */
static size_t count_unexplained(const mr_playbook *book, const mr_sight *sights, uint32_t chosen)
{
    size_t count = 0;
    for (size_t i = 0; i < book->count; i++)
        count += sights[i] == MR_SEEN_RIGHT && !(book->blocked_by[i] & chosen);
    return count;
}

/* A runner runs a model once, so a write to a constant shows only if the constant is needed again,
 * and that may be just what the guard looks for. Constants count as spared unless seen not to be.
 */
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

mr_guard_doubts mr_guard_fit(mr_text *when, const mr_playbook *book, const mr_sight *sights)
{
    uint32_t ruled_out = 0;
    for (size_t i = 0; i < book->count; i++)
        ruled_out |= sights[i] == MR_SEEN_WRONG ? book->blocked_by[i] : 0;

    uint32_t chosen = 0;
    for (uint32_t best = 1; best;) {
        best = 0;
        for (uint32_t bit = 1; bit < 1U << MR_COUNT(clauses); bit <<= 1)
            if (!(bit & ruled_out) && count_unexplained(book, sights, chosen | bit) <
                                          count_unexplained(book, sights, chosen | best))
                best = bit;
        chosen |= best;
    }

    /* An early choice may have been made needless by later ones. */
    const size_t unexplained = count_unexplained(book, sights, chosen);
    for (uint32_t bit = 1U << MR_COUNT(clauses); bit >>= 1;)
        if (count_unexplained(book, sights, chosen & ~bit) == unexplained)
            chosen &= ~bit;
    const uint32_t assumed = sparing_constants(ruled_out) & ~chosen;
    chosen |= assumed;
    for (size_t clause = 0; clause < MR_COUNT(clauses); clause++)
        if (chosen >> clause & 1)
            mr_text_format(when, "%s%s", when->size ? " AND " : "", clauses[clause]);
    return (mr_guard_doubts){unexplained, assumed != 0};
}
