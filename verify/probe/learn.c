/* The steps of a probe:
 *
 *   1. Each operator alone: is it supported, and is its kernel right?
 *   2. Each as a writer, in the patterns that need no view.
 *   3. Views. A view shows only through a writer, and a writer with a guard may show only through a
 *      view, so all pairs are tried until one goes wrong. That writer then tests the other views.
 *   4. Each writer that did damage, in all patterns, from which its guard follows.
 *   5. The operators that can serve as a copy.
 *
 * A runtime whose guard never fails cannot be told from one that shares nothing, and need not be.
 */
#include "verify/probe/learn.h"

#include <string.h>

#include "engine/op/op.h"
#include "verify/probe/guard.h"

enum {
    STEPS = 5,
    CONFIRM_TRIES = 3
};

/* One operator with one of its operands, and what it did in each pattern. */
typedef struct candidate {
    mr_test_graph test; /* without a pattern */
    bool wrong_kernel;
    bool breaks_runner; /* it made the runner fail, which costs runs, so it is tried no further */
    mr_test_outcome outcomes[MR_MAX_PATTERNS];
} candidate;

/* What may stay undecided about an operator. */
typedef enum doubt {
    DOUBT_FLAKY,
    DOUBT_FRAGILE,
    DOUBT_GUARD,
    DOUBT_KINDS
} doubt;

static const char *const doubt_texts[DOUBT_KINDS] = {
    [DOUBT_FLAKY] = "went wrong among other probes but not alone, so the runner may be flaky",
    [DOUBT_FRAGILE] = "damage makes the runner fail, so the guard was not probed through views",
    [DOUBT_GUARD] = "no known guard explains some probes that went right; the target reports those",
};

typedef struct learner {
    mr_learnt_target *learnt;
    const char *evidence_folder;
    mr_harness harness;
    mr_pattern_set set;
    mr_test_outcome *alone; /* one for each of mr_op_specs */
    const mr_op_spec *neutral;
    candidate *candidates;
    size_t candidate_count;
    mr_test_graph copy_test; /* a real copy must make it right; no writer if there is none */
    bool assumed_constants;
    mr_words doubted[DOUBT_KINDS]; /* operators */
    mr_arena scratch;
} learner;

typedef bool pattern_filter(const mr_pattern *pattern);

static bool is_direct(const mr_pattern *pattern)
{
    return pattern->depth == 0 && pattern->side == MR_SIDE_NONE;
}

/* Some runtimes cannot give a constant as an output, and each failed run costs several more. So
 * that pattern is kept for writers that have already done damage. */
static bool is_first_round(const mr_pattern *pattern)
{
    return is_direct(pattern) &&
           !(pattern->root == MR_ROOT_CONSTANT && mr_pattern_outputs_root(pattern));
}

/* A few patterns where damage can come only through a view. Each guard fails in at least one. */
static bool needs_view(const mr_pattern *pattern)
{
    const bool plain = pattern->root == MR_ROOT_RESULT && !pattern->read_earlier &&
                       !pattern->result_is_output && pattern->depth < MR_MAX_VIEW_DEPTH;
    return plain &&
           (pattern->side == MR_SIDE_NONE ? pattern->victim < pattern->depth
                                          : pattern->side == MR_SIDE_BEFORE && pattern->depth == 0);
}

static bool is_any(const mr_pattern *pattern)
{
    return pattern != NULL;
}

static mr_status add_word(mr_learnt_target *learnt, mr_words *words, const char *word,
                          mr_error *err)
{
    for (size_t i = 0; word && i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return MR_OK;
    if (!word || !mr_arena_grow(&learnt->arena, &words->items, words->count, sizeof word))
        return mr_no_memory(err);
    words->items[words->count++] = word;
    return MR_OK;
}

#define UNDECIDED(l, err, ...)                     \
    add_word((l)->learnt, &(l)->learnt->undecided, \
             mr_arena_format(&(l)->learnt->arena, __VA_ARGS__), (err))

static mr_test_graph test_of(const learner *l, const candidate *s, size_t pattern)
{
    mr_test_graph test = s->test;
    test.pattern = l->set.patterns[pattern];
    return test;
}

/* The first pattern from `from` on in which the candidate did damage, or the set's count. */
static size_t first_wrong(const learner *l, const candidate *s, size_t from)
{
    while (from < l->set.count && s->outcomes[from] != MR_TEST_WRONG)
        from++;
    return from;
}

static bool did_damage(const learner *l, const candidate *s)
{
    return first_wrong(l, s, 0) < l->set.count;
}

/* A failure of the runner counts as damage where the writer ran well before and nothing else is
 * new in the test graph. */
static void note_outcome(candidate *s, const mr_pattern *pattern, mr_test_outcome *outcome)
{
    if (*outcome != MR_TEST_BROKEN)
        return;
    const bool blamed = is_direct(pattern) && pattern->root == MR_ROOT_RESULT;
    s->breaks_runner |= blamed && pattern->use <= MR_VICTIM_OUTPUT;
    *outcome = blamed ? MR_TEST_WRONG : MR_TEST_NOT_RUN;
}

/* Runs the patterns that pass `wanted` and are new, for these candidates or only those that have
 * done damage. */
static mr_status run_patterns(learner *l, candidate *candidates, size_t count,
                              pattern_filter *wanted, bool only_damaging, mr_error *err)
{
    mr_arena_reset(&l->scratch);
    const size_t most = count * l->set.count;
    mr_test_graph *tests = mr_arena_buffer(&l->scratch, most, sizeof *tests);
    mr_test_outcome *outcomes = mr_arena_buffer(&l->scratch, most, sizeof *outcomes);
    size_t *places = mr_arena_buffer(&l->scratch, most, sizeof *places);
    if (!tests || !outcomes || !places)
        return mr_no_memory(err);
    size_t test_count = 0;
    for (size_t i = 0; i < count; i++) {
        const candidate *s = &candidates[i];
        const bool left_out = s->breaks_runner || (only_damaging && !did_damage(l, s));
        for (size_t pattern = 0; pattern < l->set.count && !left_out; pattern++) {
            const mr_pattern *p = &l->set.patterns[pattern];
            if (!wanted(p) || s->outcomes[pattern] != MR_TEST_NOT_RUN ||
                (s->wrong_kernel && p->use >= MR_VICTIM_NOTHING))
                continue;
            places[test_count] = i * MR_MAX_PATTERNS + pattern;
            tests[test_count++] = test_of(l, s, pattern);
        }
    }
    MR_TRY(mr_harness_run(outcomes, &l->harness, tests, test_count, err));
    for (size_t i = 0; i < test_count; i++) {
        candidate *s = &candidates[places[i] / MR_MAX_PATTERNS];
        note_outcome(s, &tests[i].pattern, &outcomes[i]);
        s->outcomes[places[i] % MR_MAX_PATTERNS] = outcomes[i];
    }
    return MR_OK;
}

static mr_status try_alone(learner *l, mr_error *err)
{
    mr_test_graph *tests = mr_arena_alloc(&l->scratch, mr_op_spec_count, sizeof *tests);
    l->alone = mr_arena_alloc(&l->learnt->arena, mr_op_spec_count, sizeof *l->alone);
    if (!tests || !l->alone)
        return mr_no_memory(err);
    const mr_pattern bare = {
        .root = MR_ROOT_INPUT, .use = MR_VICTIM_NOTHING, .result_is_output = true};
    for (size_t i = 0; i < mr_op_spec_count; i++)
        tests[i] =
            (mr_test_graph){bare, &mr_op_specs[i], .slot = mr_op_spec_first_slot(&mr_op_specs[i])};
    MR_TRY(mr_harness_run(l->alone, &l->harness, tests, mr_op_spec_count, err));
    for (size_t i = 0; i < mr_op_spec_count; i++)
        if (l->alone[i] != MR_TEST_RIGHT)
            MR_TRY(
                add_word(l->learnt,
                         l->alone[i] == MR_TEST_WRONG ? &l->learnt->wrong : &l->learnt->unsupported,
                         mr_op_specs[i].op, err));
    return MR_OK;
}

/* The first of these that works and does no damage itself, else the first that works. */
static mr_status choose_neutral(learner *l, mr_error *err)
{
    static const char *const choices[] = {"MatMul", "Tanh", "Neg", "Softsign", "Sigmoid", "Abs"};
    for (size_t i = 0; i < MR_COUNT(choices); i++) {
        const mr_op_spec *spec = mr_op_spec_named(choices[i]);
        if (l->alone[spec - mr_op_specs] != MR_TEST_RIGHT)
            continue;
        candidate trial = {.test = {.writer = spec, .neutral = spec}};
        MR_TRY(run_patterns(l, &trial, 1, is_first_round, false, err));
        if (!l->neutral || !did_damage(l, &trial))
            l->neutral = spec;
        if (!did_damage(l, &trial))
            return MR_OK;
    }
    if (l->neutral)
        return UNDECIDED(l, err,
                         "%s builds the probes but does damage itself, so guards may be "
                         "reported weaker than they are",
                         l->neutral->op);
    return mr_fail(err, MR_INVALID,
                   "the runner gets none of MatMul, Tanh, Neg and the like right%s%s",
                   *l->harness.last_failure.message ? ": " : "", l->harness.last_failure.message);
}

static mr_status list_candidates(learner *l, mr_error *err)
{
    l->candidates = mr_arena_alloc(&l->learnt->arena, 2 * mr_op_spec_count, sizeof(candidate));
    if (!l->candidates)
        return mr_no_memory(err);
    for (size_t i = 0; i < mr_op_spec_count; i++) {
        const mr_op_spec *spec = &mr_op_specs[i];
        const bool runs = l->alone[i] == MR_TEST_RIGHT || l->alone[i] == MR_TEST_WRONG;
        for (int slot = mr_op_spec_first_slot(spec); runs && slot < mr_op_spec_end_slot(spec);
             slot++)
            /* A runtime may turn to the second operand only when it cannot have the first. */
            l->candidates[l->candidate_count++] =
                (candidate){.test = {.writer = spec,
                                     .slot = slot,
                                     .neutral = l->neutral,
                                     .other_is_busy = slot > mr_op_spec_first_slot(spec)},
                            .wrong_kernel = l->alone[i] == MR_TEST_WRONG};
    }
    return MR_OK;
}

/* A writer that goes wrong only when its result is larger than the operand has correct guards. If
 * it still does when those must stop the write, then it is the kernel that cannot broadcast. */
static mr_status clear_if_broadcasting_fails(learner *l, candidate *s, mr_error *err)
{
    const size_t pattern = first_wrong(l, s, 0);
    if (pattern == l->set.count || l->set.patterns[pattern].use != MR_VICTIM_ROOM ||
        first_wrong(l, s, pattern + 1) < l->set.count)
        return MR_OK;
    mr_test_graph control = test_of(l, s, pattern);
    mr_test_outcome outcome;
    control.operand_is_busy = true;
    MR_TRY(mr_harness_run(&outcome, &l->harness, &control, 1, err));
    if (outcome != MR_TEST_WRONG && outcome != MR_TEST_BROKEN)
        return MR_OK;
    s->outcomes[pattern] = MR_TEST_NOT_RUN;
    mr_learnt_target *learnt = l->learnt;
    return add_word(learnt, outcome == MR_TEST_WRONG ? &learnt->wrong : &learnt->unsupported,
                    mr_arena_format(&learnt->arena, "broadcasting %s", control.writer->op), err);
}

/* Adds the flaw if one of the candidate's wrong patterns goes wrong by itself too. */
static mr_status confirm_flaw(learner *l, const candidate *s, mr_flaw flaw, mr_error *err)
{
    mr_arena *arena = &l->learnt->arena;
    const bool is_view = flaw.effect == MR_RULE_VIEW;
    flaw.evidence = is_view ? mr_arena_format(arena, "%s-view", flaw.op)
                            : mr_arena_format(arena, "%s-%d", flaw.op, flaw.slot);
    const char *folder =
        flaw.evidence ? mr_arena_format(arena, "%s/%s", l->evidence_folder, flaw.evidence) : NULL;
    if (!folder || !flaw.when ||
        !mr_arena_grow(arena, &l->learnt->flaws, l->learnt->flaw_count, sizeof flaw))
        return mr_no_memory(err);

    size_t pattern = first_wrong(l, s, 0);
    for (int tries = 0; tries < CONFIRM_TRIES && pattern < l->set.count; tries++) {
        const mr_test_graph test = test_of(l, s, pattern);
        bool confirmed;
        bool overwritten;
        MR_TRY(mr_harness_confirm(&confirmed, &overwritten, &l->harness, &test, folder, err));
        pattern = first_wrong(l, s, pattern + 1);
        if (!confirmed)
            continue;
        const bool has_victim = test.pattern.use <= MR_VICTIM_OUTPUT;
        if (flaw.effect == MR_RULE_OVERWRITE && has_victim && !overwritten) {
            flaw.effect = MR_RULE_TAKE;
            flaw.vouch = false;
        }
        if (!l->copy_test.writer && has_victim && !is_view)
            l->copy_test = test;
        l->learnt->flaws[l->learnt->flaw_count++] = flaw;
        return MR_OK;
    }
    return add_word(l->learnt, &l->doubted[DOUBT_FLAKY], flaw.op, err);
}

static bool may_be_view(const learner *l, const candidate *s)
{
    return s->test.writer->form >= MR_FORM_SAME && !s->wrong_kernel && !did_damage(l, s);
}

/* Gives every candidate this view, and discards the outcomes that came from the previous one. */
static void set_view(learner *l, const mr_op_spec *view)
{
    for (size_t i = 0; i < l->candidate_count; i++) {
        l->candidates[i].test.view = view;
        for (size_t pattern = 0; pattern < l->set.count; pattern++)
            if (!is_direct(&l->set.patterns[pattern]))
                l->candidates[i].outcomes[pattern] = MR_TEST_NOT_RUN;
    }
}

/* Finds a candidate that does damage through this view. */
static mr_status try_view_with_all(const candidate **found, learner *l, const mr_op_spec *view,
                                   mr_error *err)
{
    set_view(l, view);
    MR_TRY(run_patterns(l, l->candidates, l->candidate_count, needs_view, false, err));

    /* Prefer an element-wise writer, which suits any view, then the one most often wrong. */
    size_t most = 0;
    for (size_t i = 0; i < l->candidate_count; i++) {
        const candidate *s = &l->candidates[i];
        size_t score = 0;
        for (size_t pattern = 0; pattern < l->set.count; pattern++)
            score += needs_view(&l->set.patterns[pattern]) && s->outcomes[pattern] == MR_TEST_WRONG;
        score *= s->test.writer->form <= MR_FORM_CLIP ? MR_MAX_PATTERNS : 1;
        if (score > most) {
            most = score;
            *found = s;
        }
    }
    return MR_OK;
}

static mr_status find_views(learner *l, mr_error *err)
{
    const candidate *writer = NULL;
    bool *may_view = mr_arena_alloc(&l->learnt->arena, l->candidate_count, sizeof(bool));
    if (!may_view)
        return mr_no_memory(err);
    for (size_t i = 0; i < l->candidate_count; i++)
        may_view[i] = may_be_view(l, &l->candidates[i]);
    for (size_t i = 0; i < l->candidate_count; i++) {
        const mr_op_spec *view = l->candidates[i].test.writer;
        if (may_view[i] && !writer)
            MR_TRY(try_view_with_all(&writer, l, view, err));
        if (!may_view[i] || !writer)
            continue;
        candidate trial = {.test = writer->test, .wrong_kernel = writer->wrong_kernel};
        trial.test.view = view;
        MR_TRY(run_patterns(l, &trial, 1, needs_view, false, err));
        if (did_damage(l, &trial))
            MR_TRY(confirm_flaw(l, &trial, (mr_flaw){view->op, MR_RULE_VIEW, .when = ""}, err));
    }
    /* If no operator is a view, the outcomes with the last one tried say nothing about guards. */
    if (!writer)
        set_view(l, NULL);
    return MR_OK;
}

static mr_status fit_rule(learner *l, const candidate *s, mr_error *err)
{
    const mr_op_spec *writer = s->test.writer;
    mr_flaw flaw = {writer->op, MR_RULE_OVERWRITE, s->test.slot, .vouch = true};
    mr_test_outcome outcomes[MR_MAX_PATTERNS];
    bool any_order = false;
    for (size_t pattern = 0; pattern < l->set.count; pattern++) {
        const mr_victim_use use = l->set.patterns[pattern].use;
        const bool wrong = s->outcomes[pattern] == MR_TEST_WRONG;
        /* These three go right under a plain overwrite, so only their going wrong says anything. */
        const bool harmless = use >= MR_VICTIM_EARLIER && use <= MR_VICTIM_TWICE;
        outcomes[pattern] = harmless && !wrong ? MR_TEST_NOT_RUN : s->outcomes[pattern];
        any_order |= wrong && use == MR_VICTIM_EARLIER;
        flaw.vouch &= !(wrong && use == MR_VICTIM_NOTHING);
        if (wrong && use == MR_VICTIM_TWICE)
            flaw.effect = MR_RULE_TAKE;
    }
    const mr_op *op = mr_op_named(NULL, writer->op);
    flaw.vouch &= flaw.effect == MR_RULE_OVERWRITE && op && !(op->flags & MR_OP_ELEMENTWISE);

    mr_text when = {0};
    const mr_guard_doubts doubts = mr_guard_fit(&when, &l->set, outcomes);
    flaw.when = when.failed ? NULL : mr_arena_string(&l->learnt->arena, mr_text_string(&when));
    mr_text_free(&when);
    const size_t flaws_before = l->learnt->flaw_count;
    MR_TRY(confirm_flaw(l, s, flaw, err));
    if (l->learnt->flaw_count == flaws_before)
        return MR_OK;
    l->learnt->any_order |= any_order;
    l->assumed_constants |= doubts.assumed_constants;
    if (!s->breaks_runner && doubts.unexplained == 0)
        return MR_OK;
    return add_word(l->learnt, &l->doubted[s->breaks_runner ? DOUBT_FRAGILE : DOUBT_GUARD],
                    writer->op, err);
}

static mr_status state_doubt(learner *l, doubt kind, mr_error *err)
{
    const mr_words *ops = &l->doubted[kind];
    const char *list = "";
    for (size_t i = 0; list && i < ops->count; i++)
        list = mr_arena_format(&l->scratch, "%s%s%s", list, i ? ", " : "", ops->items[i]);
    if (!list)
        return mr_no_memory(err);
    return *list ? UNDECIDED(l, err, "%s: %s", list, doubt_texts[kind]) : MR_OK;
}

static bool has_flaw(const mr_learnt_target *learnt, const char *op)
{
    for (size_t i = 0; i < learnt->flaw_count; i++)
        if (strcmp(learnt->flaws[i].op, op) == 0)
            return true;
    return false;
}

static mr_status choose_copy(learner *l, mr_error *err)
{
    static const char *const copy_ops[] = {"Slice", "Concat", "Identity"};
    l->learnt->copy = copy_ops[0];
    if (!l->copy_test.writer)
        return MR_OK;
    l->copy_test.copied = true;
    for (size_t i = 0; i < MR_COUNT(copy_ops); i++) {
        mr_test_outcome outcome = MR_TEST_NOT_RUN;
        l->harness.copy = copy_ops[i];
        if (!has_flaw(l->learnt, copy_ops[i]))
            MR_TRY(mr_harness_run(&outcome, &l->harness, &l->copy_test, 1, err));
        if (outcome == MR_TEST_RIGHT) {
            l->learnt->copy = copy_ops[i];
            return MR_OK;
        }
    }
    return UNDECIDED(l, err, "none of Slice, Concat and Identity was seen to be a real copy");
}

static mr_status learn(learner *l, const mr_observer *observer, mr_error *err)
{
    mr_progress(observer, "probing operators", 0, STEPS);
    MR_TRY(mr_pattern_set_make(&l->set, err));
    MR_TRY(try_alone(l, err));
    MR_TRY(choose_neutral(l, err));
    MR_TRY(list_candidates(l, err));
    mr_progress(observer, "probing writers", 1, STEPS);
    MR_TRY(run_patterns(l, l->candidates, l->candidate_count, is_first_round, false, err));
    for (size_t i = 0; i < l->candidate_count; i++)
        MR_TRY(clear_if_broadcasting_fails(l, &l->candidates[i], err));
    mr_progress(observer, "probing views", 2, STEPS);
    MR_TRY(find_views(l, err));
    mr_progress(observer, "probing guards", 3, STEPS);
    MR_TRY(run_patterns(l, l->candidates, l->candidate_count, is_any, true, err));
    for (size_t i = 0; i < l->candidate_count; i++)
        if (did_damage(l, &l->candidates[i]))
            MR_TRY(fit_rule(l, &l->candidates[i], err));
    mr_progress(observer, "probing copies", 4, STEPS);
    for (doubt kind = 0; kind < DOUBT_KINDS; kind++)
        MR_TRY(state_doubt(l, kind, err));
    if (l->assumed_constants)
        MR_TRY(UNDECIDED(l, err,
                         "one run cannot show whether a constant with a single reader is "
                         "spared; if not, delete the is_constant clauses"));
    if (l->harness.exhausted)
        MR_TRY(UNDECIDED(l, err, "the runner failed so often that not all probes were run"));
    return choose_copy(l, err);
}

mr_status mr_learn(mr_learnt_target *out, const mr_runner *runner, const char *evidence_folder,
                   const mr_observer *observer, mr_error *err)
{
    *out = (mr_learnt_target){0};
    learner l = {.learnt = out, .evidence_folder = evidence_folder, .harness.runner = runner};
    const mr_status status = learn(&l, observer, err);
    mr_progress(observer, "probing", STEPS, STEPS);
    out->run_count = l.harness.run_count;
    mr_arena_free(&l.scratch);
    return status;
}

void mr_learnt_target_free(mr_learnt_target *learnt)
{
    mr_arena_free(&learnt->arena);
    *learnt = (mr_learnt_target){0};
}
