/* Test graphs show only what their patterns foresee. So the target is tried on rounds of random
 * graphs. One that it misses is shrunk and cured, which names a node, and the target is widened for
 * that node by the least change that flags the graph. The figures are those of the last round,
 * whose graphs changed nothing. */
#include <stdio.h>

#include "verify/graphs/draw.h"
#include "verify/probe/prober.h"
#include "verify/trial/shrink.h"

enum {
    GRAPHS = 120, /* in a round */
    MAX_STEPS = 8,
    MAX_ROUNDS = 10,
    RUNS_KEPT = 100, /* of the budget, for the last round */
    RUNS_PER_MISS = 60,
    FUTILE_MISSES = 4 /* after so many that no rule could cover, a round looks into no more */
};

typedef struct graph_round {
    mr_prober *p;
    mr_trial *trials[GRAPHS];
    bool flagged[GRAPHS];
    size_t count;
} graph_round;

typedef enum curability {
    NOT_EXAMINED,
    CURED_BY_COPY,
    NOT_CURED_BY_COPY
} curability;

/* A graph that the target misses, and the node that a copy cures in what is left of it. */
typedef struct miss {
    mr_prober *p;
    mr_trial *whole;
    mr_trial *shrunk;
    const mr_node *node;
    const mr_tensor *operand;
    mr_flaw flaw;
    bool covered;
    bool widened; /* the target was, if not by enough */
} miss;

static mr_status analyse(mr_hazard **hazards, size_t *count, mr_arena *arena, const mr_prober *p,
                         const mr_graph *graph, mr_error *err)
{
    mr_text file = {0};
    mr_target *target = NULL;
    mr_analysis analysis = {0};
    mr_status status = mr_learnt_target_write(&file, p->learnt, "learnt", "", err);
    if (status == MR_OK)
        status = mr_target_parse(&target, file.bytes, "the learnt target", err);
    if (status == MR_OK)
        status = mr_analyse_apart(&analysis, graph, target, "random", 1, err);
    if (status == MR_OK) {
        status = mr_analysis_hazards(hazards, count, arena, &analysis, err);
        mr_store_close(analysis.store);
    }
    mr_target_free(target);
    mr_text_free(&file);
    return status;
}

/* Says of each trial whether it has a hazard under the target as it is now. */
static mr_status flag(bool *out, const mr_prober *p, mr_trial *const *trials, size_t count,
                      mr_error *err)
{
    mr_graph *graph = NULL;
    mr_arena arena = {0};
    mr_hazard *hazards = NULL;
    size_t hazard_count = 0;
    MR_TRY(mr_pack_graphs(&graph, trials, count, err));
    const mr_status status = analyse(&hazards, &hazard_count, &arena, p, graph, err);
    int first = 0;
    for (size_t i = 0; status == MR_OK && i < count; i++) {
        const int end = first + trials[i]->graph->node_count;
        out[i] = false;
        for (size_t k = 0; k < hazard_count; k++)
            out[i] |= hazards[k].position >= first && hazards[k].position < end;
        first = end;
    }
    mr_arena_free(&arena);
    mr_graph_free(graph);
    return status;
}

static mr_status covers(miss *m, mr_error *err)
{
    return flag(&m->covered, m->p, &m->whole, 1, err);
}

/* Operators usually share a guard, so all that have this one lose the clauses. */
static mr_status try_without(miss *m, mr_guard guard, mr_guard clauses, mr_error *err)
{
    mr_flaw *known = mr_prober_flaw(m->p, m->flaw.op, m->flaw.slot, m->flaw.effect == MR_RULE_FUSE);
    if (m->covered || !(guard & clauses))
        return MR_OK;
    known->guard = guard & ~clauses;
    MR_TRY(covers(m, err));
    known->guard = m->covered ? known->guard : guard;
    for (size_t i = 0; m->covered && i < m->p->learnt->flaw_count; i++) {
        mr_flaw *flaw = &m->p->learnt->flaws[i];
        if (flaw->effect == known->effect && flaw->effect != MR_RULE_FUSE && flaw->guard == guard)
            flaw->guard = known->guard;
    }
    return MR_OK;
}

static mr_status widen_guard(miss *m, const mr_flaw *known, mr_error *err)
{
    const mr_guard guard = known->guard;
    for (mr_guard bit = 1; bit; bit <<= 1)
        MR_TRY(try_without(m, guard, bit, err));
    return try_without(m, guard, guard, err);
}

static mr_status try_switching(miss *m, bool *setting, bool to, mr_error *err)
{
    if (m->covered || *setting == to)
        return MR_OK;
    *setting = to;
    MR_TRY(covers(m, err));
    *setting = m->covered == to;
    return MR_OK;
}

static mr_status try_flaw(miss *m, mr_flaw flaw, const char *suffix, mr_error *err)
{
    if (m->covered)
        return MR_OK;
    MR_TRY(mr_prober_add_flaw(m->p, flaw, suffix, NULL, err));
    MR_TRY(covers(m, err));
    m->p->learnt->flaw_count--;
    return m->covered ? mr_prober_add_flaw(m->p, flaw, suffix, m->shrunk, err) : MR_OK;
}

static mr_status widen_fusion(miss *m, const mr_edit *copy, mr_error *err)
{
    const mr_flaw *known = mr_prober_flaw(m->p, m->flaw.op, m->flaw.slot, true);
    m->widened = !known || !mr_words_have(&known->makers, m->operand->producer->op);
    MR_TRY(mr_learn_fusion(m->p, m->shrunk, copy, err));
    MR_TRY(covers(m, err));
    return widen_guard(m, mr_prober_flaw(m->p, m->flaw.op, m->flaw.slot, true), err);
}

/* The test graphs showed this operator to be harmless on images, so it may be so at rank 4. */
static mr_status add_writer(miss *m, mr_error *err)
{
    const mr_learnt_target *learnt = m->p->learnt;
    mr_flaw flaw = m->flaw;
    mr_guard usual = 0;
    for (size_t i = learnt->flaw_count; i-- > 0;)
        if (learnt->flaws[i].effect == flaw.effect && !learnt->flaws[i].first)
            usual = learnt->flaws[i].guard;
    flaw.condition = m->operand->value.shape.rank != 4 ? "rank <> 4" : NULL;
    flaw.vouch = flaw.effect == MR_RULE_OVERWRITE;
    flaw.guard = usual;
    char suffix[32];
    (void)snprintf(suffix, sizeof suffix, "-random%d", learnt->check.widenings + 1);
    MR_TRY(try_flaw(m, flaw, suffix, err));
    flaw.guard = 0;
    return usual ? try_flaw(m, flaw, suffix, err) : MR_OK;
}

static mr_status widen_write(miss *m, mr_error *err)
{
    mr_learnt_target *learnt = m->p->learnt;
    const mr_graph *graph = m->shrunk->graph;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_probed_op *op = mr_prober_op(m->p, graph->nodes[i]->op);
        if (graph->nodes[i] != m->node && mr_probed_op_may_be_view(op))
            MR_TRY(try_flaw(m, (mr_flaw){.op = op->name, .effect = MR_RULE_VIEW}, "", err));
    }
    const mr_flaw *known = mr_prober_flaw(m->p, m->flaw.op, m->flaw.slot, false);
    if (known)
        MR_TRY(widen_guard(m, known, err));
    else
        MR_TRY(add_writer(m, err));
    MR_TRY(try_switching(m, &learnt->private_copies, false, err));
    MR_TRY(try_switching(m, &learnt->any_order, true, err));
    return known ? add_writer(m, err) : MR_OK;
}

static mr_status name_other_bug(miss *m, mr_error *err)
{
    if (!mr_symptom_has_outputs(&m->shrunk->symptom))
        return MR_OK;
    MR_TRY(mr_trial_shrink(&m->shrunk, &m->p->tester, NULL, err));
    const mr_probed_op *ops[MAX_STEPS] = {0};
    size_t count = 0;
    for (int i = 0; i < m->shrunk->graph->node_count && count < MAX_STEPS; i++)
        ops[count++] = mr_prober_op(m->p, m->shrunk->graph->nodes[i]->op);
    return mr_prober_other_bug(m->p, ops, count, err);
}

static mr_status examine(curability *out, miss *m, mr_error *err)
{
    mr_prober *p = m->p;
    mr_cure cure;
    MR_TRY(mr_trial_new(&m->shrunk, m->whole->graph, &m->whole->inputs, NULL, err));
    MR_TRY(mr_trial_run(m->shrunk, &p->tester, err));
    if (mr_symptom_passes(&m->shrunk->symptom))
        return MR_OK;
    MR_TRY(mr_trial_shrink(&m->shrunk, &p->tester, &(mr_shrink_options){.enough_nodes = 3}, err));
    MR_TRY(mr_trial_find_cure(&cure, m->shrunk, &p->tester, err));
    if (cure.edit.kind != MR_EDIT_COPY) {
        *out = p->tester.exhausted ? NOT_EXAMINED : NOT_CURED_BY_COPY;
        return *out == NOT_EXAMINED ? MR_OK : name_other_bug(m, err);
    }
    *out = CURED_BY_COPY;
    p->tester.max_runs = 0;
    if (p->tester.exhausted)
        MR_TRY(mr_cure_classify(&cure, m->shrunk, &p->tester, err));
    p->learnt->copy = p->copy_works ? p->learnt->copy : cure.edit.spelling;
    p->copy_works = true;
    m->node = m->shrunk->graph->nodes[cure.edit.position];
    m->operand = m->node->inputs[cure.edit.slot];
    m->flaw = (mr_flaw){mr_prober_op(p, m->node->op)->name, cure.effect, .slot = cure.edit.slot};
    if (m->flaw.effect == MR_RULE_FUSE)
        return widen_fusion(m, &cure.edit, err);
    return cure.overwrites || mr_use_count(m->shrunk->graph, m->operand) > 1 ? widen_write(m, err)
                                                                             : MR_OK;
}

/* Operators with a rule stand for half of the draws. */
static size_t list_ops(const char **out, size_t room, const mr_prober *p)
{
    size_t count = 0;
    for (size_t i = 0; i < p->op_count; i++)
        if (p->alone[i] == MR_TEST_RIGHT)
            out[count++] = p->ops[i].name;
    const size_t flaws = p->learnt->flaw_count;
    const size_t end = 2 * count < room ? 2 * count : room;
    for (size_t i = 0; flaws > 0 && count < end; i++) {
        const mr_probed_op *op =
            i % 4 == 3 ? p->neutrals.ops[0] : mr_prober_op(p, p->learnt->flaws[i % flaws].op);
        out[count++] = mr_is_right_alone(p, op) ? op->name : out[0];
    }
    return count;
}

static mr_status draw(graph_round *r, int number, mr_error *err)
{
    const char *ops[2 * MR_MAX_PROBED_OPS];
    const mr_draw_options options = {
        .ops = {ops, list_ops(ops, MR_COUNT(ops), r->p)}, .max_steps = MAX_STEPS, .plain = true};
    for (int i = 0; i < GRAPHS; i++) {
        mr_example example;
        MR_TRY(mr_example_draw(&example, (uint64_t)number * GRAPHS + (uint64_t)i, &options, err));
        if (example.graph)
            MR_TRY(mr_trial_of_example(&r->trials[r->count], &example, err));
        r->count += r->trials[r->count] != NULL;
    }
    return MR_OK;
}

static mr_status count_miss(mr_prober *p, const mr_trial *trial, mr_error *err)
{
    mr_target_check *check = &p->learnt->check;
    check->wrong++;
    if (check->missed++ > 0)
        return MR_OK;
    const char *folder = mr_arena_format(&p->learnt->arena, "%s/missed", p->evidence_folder);
    return folder ? mr_trial_write(folder, trial, &p->tester, err) : mr_no_memory(err);
}

/* Sets the prober's figures, unless the target is widened. */
static mr_status play(graph_round *r, int number, bool may_widen, mr_error *err)
{
    mr_prober *p = r->p;
    mr_target_check *check = &p->learnt->check;
    const int widenings = check->widenings;
    size_t done = 0;
    curability cures[GRAPHS] = {0};
    MR_TRY(draw(r, number, err));
    p->tester.max_runs = p->tester.run_count + RUNS_KEPT;
    MR_TRY(mr_trials_run_packed(&done, r->trials, r->count, &p->packing, &p->tester, err));
    if (done > 0)
        MR_TRY(flag(r->flagged, p, r->trials, done, err));
    int futile[2] = {0}; /* by whether they gave outputs, so that refusals crowd out no others */
    for (size_t i = 0; may_widen && i < done; i++) {
        const mr_symptom *symptom = &r->trials[i]->symptom;
        if (r->flagged[i] || symptom->kind <= MR_SYMPTOM_UNSUPPORTED ||
            futile[mr_symptom_has_outputs(symptom)] == FUTILE_MISSES ||
            p->tester.run_count + RUNS_PER_MISS > p->budget - RUNS_KEPT)
            continue;
        miss m = {.p = p, .whole = r->trials[i]};
        p->tester.max_runs = p->tester.run_count + RUNS_PER_MISS;
        const mr_status status = examine(&cures[i], &m, err);
        mr_trial_free(m.shrunk);
        MR_TRY(p->tester.exhausted ? MR_OK : status);
        futile[mr_symptom_has_outputs(symptom)] += !m.covered;
        check->widenings += m.covered || m.widened;
        if (m.covered || m.widened)
            MR_TRY(flag(r->flagged, p, r->trials, done, err));
    }
    *check = (mr_target_check){.widenings = check->widenings};
    for (size_t i = 0; check->widenings == widenings && i < done; i++) {
        const mr_symptom *symptom = &r->trials[i]->symptom;
        if (mr_symptom_passes(symptom)) {
            check->right++;
            check->false_alarms += r->flagged[i];
        } else if (!mr_symptom_has_outputs(symptom) && cures[i] != CURED_BY_COPY) {
            check->refused++;
        } else if (r->flagged[i]) {
            check->wrong++;
        } else {
            check->other_bugs += cures[i] == NOT_CURED_BY_COPY;
            MR_TRY(count_miss(p, r->trials[i], err));
        }
    }
    return MR_OK;
}

mr_status mr_check_learnt(mr_prober *p, mr_error *err)
{
    const mr_target_check *check = &p->learnt->check;
    for (int number = 0, before = -1; check->widenings > before; number++) {
        graph_round r = {.p = p};
        before = check->widenings;
        const mr_status status = play(&r, number, number < MAX_ROUNDS - 1, err);
        for (size_t i = 0; i < r.count; i++)
            mr_trial_free(r.trials[i]);
        MR_TRY(status);
    }
    if (check->right + check->wrong < GRAPHS / 4)
        MR_TRY(mr_prober_undecided(p, err, "too few random graphs ran to check the target"));
    if (check->missed == 0)
        return MR_OK;
    return mr_prober_undecided(p, err,
                               "the target misses %d of %d random graphs that went wrong, %d of "
                               "them by a bug that no copy cures; one is "
                               "in the evidence, as 'missed'",
                               check->missed, check->wrong, check->other_bugs);
}
