/* The steps of a probe:
 *
 *   1. Each operator alone: is it supported, and is its kernel right?
 *   2. Each as a writer, in the patterns that need no view.
 *   3. Views. A view shows only through a writer, and a writer with a guard may show only through a
 *      view, so all pairs are tried until one goes wrong. That writer then tests the other views.
 *   4. Each writer that did damage, in all patterns, from which its rule follows.
 *   5. The pairs of operators that runtimes fuse most.
 *   6. Random graphs, which check the target and may widen it.
 *
 * A runtime whose guard never fails cannot be told from one that shares nothing, and need not be.
 */
#include <stdlib.h>

#include "engine/op/op.h"
#include "verify/graphs/builder.h"
#include "verify/probe/prober.h"

enum {
    STEPS = 6,
    RUNS = 750, /* five minutes at 0.4 s each */
    RESIDENT_RUNS = 4000,
    MAX_COPY_RANK = 5
};

typedef bool pattern_filter(const mr_pattern *pattern);

static bool is_bare(const mr_pattern *pattern)
{
    return pattern->use == MR_VICTIM_NOTHING;
}

/* A few patterns where damage can come only through a view. Each guard fails in at least one. */
static bool needs_view(const mr_pattern *pattern)
{
    const bool plain = pattern->root == MR_ROOT_RESULT && !pattern->read_earlier &&
                       !pattern->result_is_output && pattern->depth < MR_MAX_VIEW_DEPTH;
    return plain &&
           (pattern->side == MR_ABSENT ? pattern->victim < pattern->depth
                                       : pattern->side == MR_BEFORE && pattern->depth == 0);
}

static bool is_any(const mr_pattern *pattern)
{
    return pattern != NULL;
}

/* A failure of the runner counts as damage where the writer ran well before and nothing else is
 * new in the test graph. */
static mr_test_outcome read_outcome(mr_suspect *s, const mr_pattern *pattern,
                                    mr_test_outcome outcome)
{
    if (outcome != MR_TEST_BROKEN || pattern->use >= MR_VICTIM_NOTHING ||
        !mr_pattern_is_direct(pattern) || pattern->root != MR_ROOT_RESULT)
        return outcome;
    s->breaks_runner = true;
    return MR_TEST_WRONG;
}

static bool is_worth_running(const mr_prober *p, const mr_suspect *s, size_t pattern)
{
    const mr_pattern *it = &p->set.patterns[pattern];
    return s->outcomes[pattern] == MR_TEST_NOT_RUN &&
           !p->unusable[it->root][mr_pattern_outputs_root(it)] &&
           (s->test.view || mr_pattern_is_direct(it)) &&
           !(s->wrong_kernel && it->use >= MR_VICTIM_PEER && !is_bare(it));
}

/* Runs the patterns that pass `wanted` and are new, for these suspects or only those that have done
 * damage. */
static mr_status run_patterns(mr_prober *p, mr_suspect *suspects, size_t count,
                              pattern_filter *wanted, bool only_damaging, mr_error *err)
{
    mr_arena arena = {0};
    const size_t most = count * p->set.count;
    mr_test_graph *tests = mr_arena_buffer(&arena, most, sizeof *tests);
    mr_test_outcome *outcomes = mr_arena_buffer(&arena, most, sizeof *outcomes);
    size_t *places = mr_arena_buffer(&arena, most, sizeof *places);
    mr_status status = tests && outcomes && places ? MR_OK : mr_no_memory(err);
    size_t test_count = 0;
    for (size_t i = 0; status == MR_OK && i < count; i++) {
        const mr_suspect *s = &suspects[i];
        const bool left_out = s->breaks_runner || (only_damaging && !mr_did_damage(p, s));
        for (size_t pattern = 0; pattern < p->set.count && !left_out; pattern++) {
            if (!wanted(&p->set.patterns[pattern]) || !is_worth_running(p, s, pattern))
                continue;
            places[test_count] = i * MR_MAX_PATTERNS + pattern;
            tests[test_count] = s->test;
            tests[test_count++].pattern = p->set.patterns[pattern];
        }
    }
    if (status == MR_OK)
        status = mr_prober_run(outcomes, p, tests, test_count, err);
    for (size_t i = 0; status == MR_OK && i < test_count; i++) {
        mr_suspect *s = &suspects[places[i] / MR_MAX_PATTERNS];
        s->outcomes[places[i] % MR_MAX_PATTERNS] = read_outcome(s, &tests[i].pattern, outcomes[i]);
    }
    mr_arena_free(&arena);
    return status;
}

static mr_status try_alone(mr_prober *p, mr_error *err)
{
    mr_learnt_target *learnt = p->learnt;
    mr_test_graph tests[MR_MAX_PROBED_OPS];
    MR_TRY(mr_probed_ops(p->ops, &p->op_count, err));
    for (size_t i = 0; i < p->op_count; i++)
        tests[i] = (mr_test_graph){{.root = MR_ROOT_INPUT, .use = MR_VICTIM_NOTHING},
                                   &p->ops[i],
                                   .slot = p->ops[i].first_slot};
    MR_TRY(mr_prober_run(p->alone, p, tests, p->op_count, err));
    for (size_t i = 0; i < p->op_count; i++)
        if (p->alone[i] != MR_TEST_RIGHT)
            MR_TRY(
                mr_words_add(p->alone[i] == MR_TEST_WRONG ? &learnt->wrong : &learnt->unsupported,
                             &learnt->arena, p->ops[i].name, err));
    return MR_OK;
}

/* Runners often cannot take a constant or give one back, and each failed run costs several more. */
static void note_unusable(mr_prober *p, const mr_suspect *neutral)
{
    for (size_t i = 0; i < p->set.count; i++) {
        const mr_pattern *pattern = &p->set.patterns[i];
        if (pattern->root != MR_ROOT_RESULT && neutral->outcomes[i] > MR_TEST_RIGHT)
            p->unusable[pattern->root][mr_pattern_outputs_root(pattern)] = true;
    }
}

static bool is_direct_on_result(const mr_pattern *pattern)
{
    return mr_pattern_is_direct(pattern) && pattern->root == MR_ROOT_RESULT;
}

/* Adds the operator to the neutrals if it works and does no damage itself. */
static mr_status try_neutral(const mr_probed_op **working, mr_prober *p, const char *name,
                             mr_error *err)
{
    const mr_probed_op *op = mr_prober_op(p, name);
    if (!op || !mr_is_right_alone(p, op) || p->neutrals.count == MR_MAX_NEUTRALS)
        return MR_OK;
    const mr_neutrals itself = {{op}, 1};
    mr_suspect s = {.test = {.writer = op, .slot = op->first_slot, .neutrals = &itself}};
    *working = *working ? *working : op;
    MR_TRY(run_patterns(p, &s, 1, is_direct_on_result, false, err));
    if (mr_did_damage(p, &s))
        return MR_OK;
    p->neutrals.ops[p->neutrals.count++] = op;
    if (p->neutrals.count == 1)
        MR_TRY(run_patterns(p, &s, 1, mr_pattern_is_direct, false, err));
    note_unusable(p, &s);
    return MR_OK;
}

/* Those that can hardly work in place come first, then those that round nothing. Any will do if the
 * runner has none of them. */
static mr_status choose_neutrals(mr_prober *p, mr_error *err)
{
    static const char *const choices[] = {"Conv", "MatMul",   "Neg",     "Gemm", "MaxPool",
                                          "Tanh", "Softsign", "Sigmoid", "Abs"};
    const mr_probed_op *working = NULL;
    for (size_t i = 0; i < MR_COUNT(choices); i++)
        MR_TRY(try_neutral(&working, p, choices[i], err));
    for (size_t i = p->op_count; i-- > 0 && p->neutrals.count == 0;)
        MR_TRY(try_neutral(&working, p, p->ops[i].name, err));
    if (p->neutrals.count > 0)
        return MR_OK;
    if (!working)
        return mr_fail(err, MR_INVALID, "the runner gets none of %zu operators right%s%s",
                       p->op_count, *p->refusal.message ? ": " : "", p->refusal.message);
    p->neutrals = (mr_neutrals){{working}, 1};
    return mr_prober_undecided(p, err,
                               "%s builds the probes but does damage itself, so guards may be "
                               "reported weaker than they are",
                               working->name);
}

/* A runtime may turn to the second operand when it cannot have the first, or exchange the two when
 * the first is a constant. Whatever does not even run in a test graph without a victim is left out.
 */
static mr_status list_suspects(mr_prober *p, mr_error *err)
{
    p->suspects = mr_arena_alloc(&p->learnt->arena, 3 * p->op_count, sizeof *p->suspects);
    if (!p->suspects)
        return mr_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < p->op_count; i++) {
        const mr_probed_op *op = &p->ops[i];
        const mr_other_operand last = op->slot_count > 1 ? MR_OTHER_CONSTANT : MR_OTHER_INPUT;
        for (mr_other_operand other = 0; p->alone[i] <= MR_TEST_WRONG && other <= last; other++)
            p->suspects[count++] = (mr_suspect){.test = {.writer = op,
                                                         .slot = op->first_slot + (other > 0),
                                                         .other = other,
                                                         .neutrals = &p->neutrals},
                                                .wrong_kernel = p->alone[i] == MR_TEST_WRONG};
    }
    MR_TRY(run_patterns(p, p->suspects, count, is_bare, false, err));
    for (mr_suspect *s = p->suspects; s < p->suspects + count; s++) {
        bool runs = true;
        for (size_t pattern = 0; pattern < p->set.count; pattern++) {
            runs &= s->outcomes[pattern] <= MR_TEST_WRONG;
            s->outcomes[pattern] = s->wrong_kernel ? MR_TEST_NOT_RUN : s->outcomes[pattern];
        }
        if (runs)
            p->suspects[p->suspect_count++] = *s;
    }
    return MR_OK;
}

/* Gives every suspect this view, and discards the outcomes that came from the previous one. */
static void set_view(mr_prober *p, const mr_probed_op *view)
{
    for (size_t i = 0; i < p->suspect_count; i++) {
        p->suspects[i].test.view = view;
        for (size_t pattern = 0; pattern < p->set.count; pattern++)
            if (!mr_pattern_is_direct(&p->set.patterns[pattern]))
                p->suspects[i].outcomes[pattern] = MR_TEST_NOT_RUN;
    }
}

/* Finds a suspect that does damage through this view. */
static mr_status try_view_with_all(const mr_suspect **found, mr_prober *p, const mr_probed_op *view,
                                   mr_error *err)
{
    set_view(p, view);
    MR_TRY(run_patterns(p, p->suspects, p->suspect_count, needs_view, false, err));

    /* Prefer an element-wise writer, which suits any view, then the one most often wrong. */
    size_t most = 0;
    for (const mr_suspect *s = p->suspects; s < p->suspects + p->suspect_count; s++) {
        size_t score = 0;
        for (size_t pattern = 0; pattern < p->set.count; pattern++)
            score += needs_view(&p->set.patterns[pattern]) && s->outcomes[pattern] == MR_TEST_WRONG;
        if (mr_op_named(NULL, s->test.writer->name)->flags & MR_OP_ELEMENTWISE)
            score *= MR_MAX_PATTERNS;
        *found = score > most ? s : *found;
        most = score > most ? score : most;
    }
    return MR_OK;
}

/* A view that fails with no writer at all, as at another rank, would fail with every suspect. */
static mr_status view_runs(bool *out, mr_prober *p, const mr_probed_op *view, mr_error *err)
{
    mr_suspect s = {.test = {.view = view, .neutrals = &p->neutrals}};
    MR_TRY(run_patterns(p, &s, 1, needs_view, false, err));
    *out = true;
    for (size_t pattern = 0; pattern < p->set.count; pattern++)
        *out &= s.outcomes[pattern] <= MR_TEST_RIGHT;
    return MR_OK;
}

static mr_status find_views(mr_prober *p, mr_error *err)
{
    const mr_suspect *writer = NULL;
    const mr_probed_op *views[MR_MAX_PROBED_OPS];
    size_t count = 0;
    for (const mr_suspect *s = p->suspects; s < p->suspects + p->suspect_count; s++)
        if (mr_probed_op_may_be_view(s->test.writer) && !s->wrong_kernel && !mr_did_damage(p, s))
            views[count++] = s->test.writer;
    for (size_t i = 0; i < count; i++) {
        bool runs = true;
        MR_TRY(view_runs(&runs, p, views[i], err));
        if (runs && !writer)
            MR_TRY(try_view_with_all(&writer, p, views[i], err));
        if (!runs || !writer)
            continue;
        mr_suspect through_it = {.test = writer->test, .wrong_kernel = writer->wrong_kernel};
        through_it.test.view = views[i];
        MR_TRY(run_patterns(p, &through_it, 1, needs_view, false, err));
        if (mr_did_damage(p, &through_it))
            MR_TRY(mr_learn_view(p, &through_it, err));
    }
    /* If no operator is a view, the outcomes with the last one tried say nothing about guards. */
    if (!writer)
        set_view(p, NULL);
    return MR_OK;
}

static mr_status copies_at(bool *out, mr_prober *p, int rank, mr_error *err)
{
    mr_builder b;
    mr_example example;
    mr_trial *trial = NULL;
    const mr_shape shape = {rank, {rank > 1 ? 1 : 4, 4, 4, 4, 4}};
    const char *op = mr_is_right_alone(p, mr_prober_op(p, "Relu")) ? "Relu" : "Neg";
    mr_builder_open(&b, p->neutrals.ops[0]->opset, 0, err);
    mr_build_output(&b, mr_build_node(&b, op, MR_TENSORS(mr_build_input(&b, MR_F32, shape)), ""));
    MR_TRY(mr_builder_finish(&example, &b));
    MR_TRY(mr_trial_of_example(&trial, &example, err));
    mr_status status = mr_edit_cures(
        out, trial, &(mr_edit){.kind = MR_EDIT_COPY, .spelling = p->learnt->copy}, &p->tester, err);
    if (status == MR_OK && !*out) {
        status = mr_trial_run(trial, &p->tester, err);
        *out = !mr_symptom_passes(&trial->symptom); /* no model of that rank needs a copy */
    }
    mr_trial_free(trial);
    return status;
}

static mr_status check_copy(mr_prober *p, mr_error *err)
{
    if (p->learnt->flaw_count == 0)
        return MR_OK;
    if (!p->copy_works)
        return mr_prober_undecided(p, err, "no spelling of a copy was seen to work");
    bool always = true;
    uint32_t ranks = 0;
    for (int rank = 1; rank <= MAX_COPY_RANK; rank++) {
        bool works = rank == 4;
        if (!works)
            MR_TRY(copies_at(&works, p, rank, err));
        ranks |= (uint32_t)works << rank;
        always &= works;
    }
    p->learnt->copy_ranks = always ? 0 : ranks;
    return MR_OK;
}

/* An operator counts as probed once a test graph in which it has a victim has given outputs. */
static mr_status list_probed(mr_prober *p, mr_error *err)
{
    mr_learnt_target *learnt = p->learnt;
    for (const mr_suspect *s = p->suspects; s < p->suspects + p->suspect_count; s++)
        for (size_t i = 0; i < p->set.count; i++)
            if (p->set.patterns[i].use <= MR_VICTIM_OUTPUT &&
                (s->outcomes[i] == MR_TEST_RIGHT || s->outcomes[i] == MR_TEST_WRONG))
                MR_TRY(mr_words_add(&learnt->probed, &learnt->arena, s->test.writer->name, err));
    for (size_t i = 0; i < p->op_count; i++)
        if (!mr_words_have(&learnt->probed, p->ops[i].name) &&
            !mr_words_have(&learnt->unsupported, p->ops[i].name))
            MR_TRY(mr_prober_doubt(p, MR_DOUBT_UNPROBED, p->ops[i].name, err));
    return MR_OK;
}

static mr_status state_doubts(mr_prober *p, mr_error *err)
{
    static const char *const texts[MR_DOUBT_COUNT] = {
        [MR_DOUBT_UNPROBED] =
            "ran alone, but in no graph that could show damage, so there is no rule",
        [MR_DOUBT_UNCONFIRMED] =
            ("went wrong in a probe, but not again or not in a way that a copy "
             "cures, so there is no rule"),
        [MR_DOUBT_REWRITE] =
            ("not shown to overwrite, nor views to share memory: a runtime that moves nodes in "
             "front of views gives the same values, and the rules serve for either"),
        [MR_DOUBT_FRAGILE] =
            "damage makes the runner fail, so the guard was not probed through views",
        [MR_DOUBT_GUARD] =
            "no known guard explains some probes that went right; the target reports those",
        [MR_DOUBT_OTHER_BUG] =
            "wrong together, by a bug that no target can describe; hunt looks for such bugs"};
    for (mr_doubt kind = 0; kind < MR_DOUBT_COUNT; kind++) {
        mr_text ops = {0};
        mr_words_join(&ops, &p->doubted[kind], "", ", ");
        mr_status status = mr_text_status(&ops, err);
        if (status == MR_OK && ops.size > 0)
            status = mr_prober_undecided(p, err, "%s: %s", ops.bytes, texts[kind]);
        mr_text_free(&ops);
        MR_TRY(status);
    }
    if (p->assumed_constants)
        MR_TRY(mr_prober_undecided(p, err,
                                   "one run cannot show whether a constant with a single reader is "
                                   "spared; if not, delete the is_constant clauses"));
    return p->cut_short ? mr_prober_undecided(
                              p, err, "the runner failed so often that not all probes were run")
                        : MR_OK;
}

static mr_status learn(mr_prober *p, const mr_observer *observer, mr_error *err)
{
    p->tester.max_runs = p->budget * 2 / 3;
    mr_progress(observer, "probing operators", 0, STEPS);
    mr_pattern_set_list(&p->set);
    MR_TRY(try_alone(p, err));
    MR_TRY(choose_neutrals(p, err));
    mr_progress(observer, "probing writers", 1, STEPS);
    MR_TRY(list_suspects(p, err));
    MR_TRY(run_patterns(p, p->suspects, p->suspect_count, mr_pattern_is_direct, false, err));
    MR_TRY(list_probed(p, err));
    mr_progress(observer, "probing views", 2, STEPS);
    MR_TRY(find_views(p, err));
    mr_progress(observer, "probing guards", 3, STEPS);
    MR_TRY(run_patterns(p, p->suspects, p->suspect_count, is_any, true, err));
    /* What has been seen must not be lost for want of a few runs. */
    p->tester.max_runs = 0;
    for (size_t i = 0; i < p->suspect_count; i++)
        MR_TRY(mr_learn_writer(p, &p->suspects[i], err));
    MR_TRY(mr_learn_readers(p, err));
    mr_progress(observer, "probing fusions", 4, STEPS);
    p->tester.max_runs = p->budget * 2 / 3;
    MR_TRY(mr_try_usual_fusions(p, err));
    mr_progress(observer, "checking on random graphs", 5, STEPS);
    MR_TRY(mr_check_learnt(p, err));
    p->tester.max_runs = 0;
    MR_TRY(check_copy(p, err));
    return state_doubts(p, err);
}

mr_status mr_learn(mr_learnt_target *out, const mr_runner *runner, const char *evidence_folder,
                   const mr_observer *observer, mr_error *err)
{
    *out = (mr_learnt_target){.copy = "Slice"};
    mr_prober *p = calloc(1, sizeof *p);
    if (!p)
        return mr_no_memory(err);
    p->learnt = out;
    p->evidence_folder = evidence_folder;
    p->tester = (mr_tester){.runner = runner, .floor = MR_GROSS_ERROR, .negligible = 1e-3};
    p->budget = runner->residents ? RESIDENT_RUNS : RUNS;
    const mr_status status = learn(p, observer, err);
    mr_progress(observer, "probing", STEPS, STEPS);
    out->run_count = p->tester.run_count;
    free(p);
    return status;
}

void mr_learnt_target_free(mr_learnt_target *learnt)
{
    mr_arena_free(&learnt->arena);
    *learnt = (mr_learnt_target){0};
}
