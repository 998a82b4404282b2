/* A suspect gets a rule only if one of its test graphs also goes wrong by itself, and a copy in
 * front of the writer cures that. So a faulty kernel or a crash is not taken for sharing. */
#include "engine/op/op.h"
#include "verify/probe/prober.h"

enum {
    CONFIRM_TRIES = 3,
    COPY_SEARCHES = 6
};

size_t mr_first_damage(const mr_prober *p, const mr_suspect *s, size_t from)
{
    while (from < p->set.count &&
           (s->outcomes[from] != MR_TEST_WRONG || p->set.patterns[from].use >= MR_VICTIM_NOTHING))
        from++;
    return from;
}

static mr_test_graph test_of(const mr_prober *p, const mr_suspect *s, size_t pattern)
{
    mr_test_graph test = s->test;
    test.pattern = p->set.patterns[pattern];
    return test;
}

/* The first spelling that cures anything becomes the target's. */
static mr_status try_copy(mr_evidence *e, mr_prober *p, mr_error *err)
{
    static const char *const spellings[] = {"Slice", "Concat", "Max", "Reverse", "Identity"};
    const bool searches = !p->copy_works && p->copy_searches++ < COPY_SEARCHES;
    for (size_t i = 0; !e->cured && i < (searches ? MR_COUNT(spellings) : 1); i++) {
        e->copy.spelling = searches ? spellings[i] : p->learnt->copy;
        MR_TRY(mr_edit_cures(&e->cured, e->trial, &e->copy, &p->tester, err));
    }
    p->copy_works |= e->cured;
    p->learnt->copy = e->cured ? e->copy.spelling : p->learnt->copy;
    return MR_OK;
}

/* The caller frees the trial either way. */
static mr_status run_alone(mr_evidence *e, mr_prober *p, const mr_test_graph *test, mr_error *err)
{
    mr_test_marks marks;
    mr_trial_free(e->trial);
    *e = (mr_evidence){0};
    MR_TRY(mr_test_graph_build(&e->trial, &marks, test, err));
    MR_TRY(mr_trial_run(e->trial, &p->tester, err));
    e->copy = (mr_edit){MR_EDIT_COPY, marks.writer, test->slot, NULL};
    if (!mr_symptom_passes(&e->trial->symptom))
        return try_copy(e, p, err);
    mr_trial_free(e->trial);
    e->trial = NULL;
    return MR_OK;
}

/* Where no copy is known to work, a victim's wrong values must do. */
mr_status mr_confirm(bool *out, mr_evidence *e, mr_prober *p, const mr_test_graph *test,
                     mr_error *err)
{
    const int max_runs = p->tester.max_runs;
    p->tester.max_runs = 0;
    const mr_status status = run_alone(e, p, test, err);
    p->tester.max_runs = max_runs;
    *out = e->cured ||
           (e->trial && !p->copy_works && e->trial->symptom.kind == MR_SYMPTOM_WRONG_VALUES);
    return status;
}

static mr_status confirm_damage(bool *out, mr_evidence *e, mr_prober *p, const mr_suspect *s,
                                mr_error *err)
{
    *out = false;
    size_t pattern = mr_first_damage(p, s, 0);
    for (int tries = 0; !*out && tries < CONFIRM_TRIES && pattern < p->set.count; tries++) {
        const mr_test_graph test = test_of(p, s, pattern);
        MR_TRY(mr_confirm(out, e, p, &test, err));
        pattern = mr_first_damage(p, s, pattern + 1);
    }
    return *out ? MR_OK : mr_prober_doubt(p, MR_DOUBT_UNCONFIRMED, s->test.writer->name, err);
}

mr_status mr_learn_view(mr_prober *p, const mr_suspect *through_it, mr_error *err)
{
    mr_evidence e = {0};
    bool confirmed = false;
    mr_status status = confirm_damage(&confirmed, &e, p, through_it, err);
    if (status == MR_OK && confirmed)
        status = mr_prober_add_flaw(
            p, (mr_flaw){.op = through_it->test.view->name, .effect = MR_RULE_VIEW}, "", e.trial,
            err);
    mr_trial_free(e.trial);
    return status;
}

/* One tensor in both slots may fail whatever the guard says, so it gets a rule of its own. */
static mr_status learn_twice(mr_evidence *e, mr_prober *p, const mr_suspect *s, mr_error *err)
{
    const size_t pattern = mr_pattern_with(&p->set, MR_VICTIM_TWICE);
    const mr_test_graph test = test_of(p, s, pattern);
    if (s->outcomes[pattern] <= MR_TEST_RIGHT || test.slot != test.writer->first_slot)
        return MR_OK;
    MR_TRY(run_alone(e, p, &test, err));
    const mr_flaw flaw = {test.writer->name, MR_RULE_TAKE, test.slot, .condition = MR_TWICE,
                          .first = true};
    return e->cured ? mr_prober_add_flaw(p, flaw, "-twice", e->trial, err) : MR_OK;
}

/* A writer that spoils its own result may have correct guards. If it still does so when those must
 * stop the write, the kernel is at fault. If a copy cures it, it is the maker's neighbourhood. */
static mr_status confirm_own_damage(bool *out, mr_evidence *e, mr_prober *p, const mr_suspect *s,
                                    size_t pattern, mr_error *err)
{
    mr_test_graph test = test_of(p, s, pattern);
    mr_test_outcome outcome = s->outcomes[pattern];
    mr_learnt_target *learnt = p->learnt;
    if (outcome <= MR_TEST_RIGHT)
        return MR_OK;
    test.operand_is_busy = true;
    if (outcome != MR_TEST_REFUSED)
        MR_TRY(mr_prober_run(&outcome, p, &test, 1, err));
    test.operand_is_busy = false;
    if (outcome == MR_TEST_RIGHT) {
        MR_TRY(run_alone(e, p, &test, err));
        *out = e->trial && !e->cured;
    } else if (outcome != MR_TEST_NOT_RUN && test.pattern.use == MR_VICTIM_ROOM) {
        return mr_words_add(
            outcome == MR_TEST_WRONG ? &learnt->wrong : &learnt->unsupported, &learnt->arena,
            mr_arena_format(&learnt->arena, "broadcasting %s", test.writer->name), err);
    } else if (outcome == MR_TEST_WRONG) {
        return mr_words_add(&learnt->wrong, &learnt->arena, test.writer->name, err);
    }
    return MR_OK;
}

/* Sets the guard, and notes what it leaves in doubt. */
static mr_status fit(mr_flaw *flaw, mr_prober *p, const mr_suspect *s, mr_error *err)
{
    if (!p->analysed)
        MR_TRY(mr_pattern_set_analyse(&p->set, err));
    p->analysed = true;
    mr_test_outcome outcomes[MR_MAX_PATTERNS];
    for (size_t pattern = 0; pattern < p->set.count; pattern++) {
        const mr_victim_use use = p->set.patterns[pattern].use;
        const bool wrong = s->outcomes[pattern] == MR_TEST_WRONG;
        /* These may go right although the write happens, so only their going wrong says anything.
         */
        const bool harmless = use >= MR_VICTIM_EARLIER && use <= MR_VICTIM_NOTHING;
        outcomes[pattern] =
            (harmless && !wrong) || use == MR_VICTIM_TWICE ? MR_TEST_NOT_RUN : s->outcomes[pattern];
        p->learnt->any_order |= wrong && use == MR_VICTIM_EARLIER;
        flaw->vouch &= !(wrong && use == MR_VICTIM_NOTHING);
    }
    const mr_guard_fit fitted = mr_fit_guard(&p->set, outcomes);
    flaw->guard = fitted.guard;
    p->assumed_constants |= fitted.assumed_constants;
    if (!s->breaks_runner && fitted.unexplained == 0)
        return MR_OK;
    return mr_prober_doubt(p, s->breaks_runner ? MR_DOUBT_FRAGILE : MR_DOUBT_GUARD, flaw->op, err);
}

/* A fusion accounts for the damage to the operand itself, but not for that to what it is a view of.
 */
static mr_status confirm_write(bool *out, mr_rule_effect *effect, mr_evidence *e, mr_prober *p,
                               mr_suspect *s, mr_error *err)
{
    for (int turn = 0; turn < 2 && mr_did_damage(p, s); turn++) {
        MR_TRY(confirm_damage(out, e, p, s, err));
        if (!*out)
            break;
        mr_cure cure = {.edit = e->copy};
        MR_TRY(mr_cure_classify(&cure, e->trial, &p->tester, err));
        if (cure.effect == MR_RULE_OVERWRITE && !cure.overwrites)
            MR_TRY(mr_prober_doubt(p, MR_DOUBT_REWRITE, s->test.writer->name, err));
        if (cure.effect != MR_RULE_FUSE) {
            *effect = cure.effect;
            break;
        }
        MR_TRY(mr_learn_fusion(p, e->trial, &e->copy, err));
        *out = false;
        for (size_t i = 0; i < p->set.count; i++) {
            const mr_pattern *pattern = &p->set.patterns[i];
            if (s->outcomes[i] == MR_TEST_WRONG && pattern->victim == pattern->depth &&
                pattern->side == MR_ABSENT)
                s->outcomes[i] = MR_TEST_NOT_RUN;
        }
    }
    return MR_OK;
}

static mr_status learn_write(mr_evidence *e, mr_prober *p, mr_suspect *s, mr_error *err)
{
    mr_flaw flaw = {.op = s->test.writer->name, .effect = MR_RULE_OVERWRITE, .slot = s->test.slot};
    bool confirmed = false;
    MR_TRY(confirm_write(&confirmed, &flaw.effect, e, p, s, err));
    for (mr_victim_use use = MR_VICTIM_NOTHING; use <= MR_VICTIM_ROOM && !confirmed; use++)
        if (use != MR_VICTIM_TWICE)
            MR_TRY(confirm_own_damage(&confirmed, e, p, s, mr_pattern_with(&p->set, use), err));
    if (!confirmed)
        return MR_OK;
    flaw.vouch = flaw.effect == MR_RULE_OVERWRITE &&
                 !(mr_op_named(NULL, flaw.op)->flags & MR_OP_ELEMENTWISE);
    if (s->test.other == MR_OTHER_CONSTANT)
        flaw.condition = "(SELECT is_constant FROM operands WHERE position = this.position AND "
                         "slot = this.slot - 1)";
    MR_TRY(fit(&flaw, p, s, err));
    return mr_prober_add_flaw(p, flaw, "", e->trial, err);
}

mr_status mr_learn_writer(mr_prober *p, mr_suspect *s, mr_error *err)
{
    if (mr_prober_flaw(p, s->test.writer->name, s->test.slot, false))
        return MR_OK; /* it was found beside another kind of other operand */
    mr_evidence e = {0};
    mr_status status = learn_write(&e, p, s, err);
    if (status == MR_OK)
        status = learn_twice(&e, p, s, err);
    mr_trial_free(e.trial);
    return status;
}
