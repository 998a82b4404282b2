/* What the steps of a probe share. */
#include "verify/probe/prober.h"

#include <string.h>

enum {
    BUILT_AT_ONCE = 256
};

static mr_test_outcome outcome_of(const mr_symptom *symptom)
{
    if (mr_symptom_passes(symptom))
        return MR_TEST_RIGHT;
    if (mr_symptom_has_outputs(symptom))
        return MR_TEST_WRONG;
    return symptom->kind == MR_SYMPTOM_UNSUPPORTED ? MR_TEST_REFUSED : MR_TEST_BROKEN;
}

mr_status mr_prober_run(mr_test_outcome *outcomes, mr_prober *p, const mr_test_graph *tests,
                        size_t count, mr_error *err)
{
    mr_status status = MR_OK;
    for (size_t i = 0; i < count; i++)
        outcomes[i] = MR_TEST_NOT_RUN;
    for (size_t next = 0; status == MR_OK && next < count;) {
        mr_trial *trials[BUILT_AT_ONCE];
        size_t places[BUILT_AT_ONCE] = {0};
        size_t built = 0;
        size_t done = 0;
        for (; status == MR_OK && next < count && built < BUILT_AT_ONCE; next++) {
            status = mr_test_graph_build(&trials[built], &(mr_test_marks){0}, &tests[next], err);
            places[built] = next;
            built += trials[built] != NULL;
        }
        if (status == MR_OK)
            status = mr_trials_run_packed(&done, trials, built, &p->packing, &p->tester, err);
        for (size_t i = 0; i < done; i++) {
            outcomes[places[i]] = outcome_of(&trials[i]->symptom);
            if (outcomes[places[i]] > MR_TEST_WRONG)
                p->refusal = trials[i]->symptom.what;
        }
        for (size_t i = 0; i < built; i++)
            mr_trial_free(trials[i]);
        p->cut_short |= done < built;
        next = done < built ? count : next;
    }
    return status;
}

const mr_probed_op *mr_prober_op(const mr_prober *p, const char *name)
{
    for (size_t i = 0; i < p->op_count; i++)
        if (strcmp(p->ops[i].name, name) == 0)
            return &p->ops[i];
    return NULL;
}

bool mr_words_have(const mr_words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return true;
    return false;
}

mr_status mr_words_add(mr_words *words, mr_arena *arena, const char *word, mr_error *err)
{
    if (word && mr_words_have(words, word))
        return MR_OK;
    if (!word || !mr_arena_grow(arena, (void *)&words->items, words->count, sizeof word))
        return mr_no_memory(err);
    words->items[words->count++] = word;
    return MR_OK;
}

void mr_words_join(mr_text *out, const mr_words *words, const char *quote, const char *between)
{
    for (size_t i = 0; i < words->count; i++)
        mr_text_format(out, "%s%s%s%s", i ? between : "", quote, words->items[i], quote);
}

mr_status mr_prober_other_bug(mr_prober *p, const mr_probed_op *const *ops, size_t count,
                              mr_error *err)
{
    mr_arena *arena = &p->learnt->arena;
    const char *names = ops[0]->name;
    for (size_t i = 1; names && i < count; i++)
        names = mr_arena_format(arena, "%s with %s", names, ops[i]->name);
    return mr_words_add(count == 1 ? &p->learnt->wrong : &p->doubted[MR_DOUBT_OTHER_BUG], arena,
                        names, err);
}

mr_status mr_prober_add_flaw(mr_prober *p, mr_flaw flaw, const char *suffix, const mr_trial *trial,
                             mr_error *err)
{
    mr_learnt_target *learnt = p->learnt;
    mr_arena *arena = &learnt->arena;
    flaw.evidence = flaw.effect == MR_RULE_VIEW
                        ? mr_arena_format(arena, "%s-view", flaw.op)
                        : mr_arena_format(arena, "%s-%d%s", flaw.op, flaw.slot, suffix);
    const char *folder =
        flaw.evidence ? mr_arena_format(arena, "%s/%s", p->evidence_folder, flaw.evidence) : NULL;
    if (!folder || !mr_arena_grow(arena, &learnt->flaws, learnt->flaw_count, sizeof flaw))
        return mr_no_memory(err);
    learnt->flaws[learnt->flaw_count++] = flaw;
    return trial ? mr_trial_write(folder, trial, &p->tester, err) : MR_OK;
}

mr_flaw *mr_prober_flaw(const mr_prober *p, const char *op, int slot, bool fusion)
{
    for (size_t i = 0; i < p->learnt->flaw_count; i++) {
        mr_flaw *flaw = &p->learnt->flaws[i];
        if (flaw->effect != MR_RULE_VIEW && !flaw->first && flaw->slot == slot &&
            (flaw->effect == MR_RULE_FUSE) == fusion && strcmp(flaw->op, op) == 0)
            return flaw;
    }
    return NULL;
}
