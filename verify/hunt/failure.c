/* An error is the hardest to judge, as few runtimes say plainly what they lack. It counts as a bug
 * only if the runtime shows that it can do the work: it runs an equivalent graph, or each node by
 * itself. */
#include "verify/hunt/failure.h"

#include <string.h>

#include "verify/noise/perturb.h"
#include "verify/rewrite/clone.h"
#include "verify/trial/shrink.h"

static bool has_other(const mr_symptom *symptom, const char *what)
{
    return symptom->kind == MR_SYMPTOM_WRONG_FORM && strcmp(symptom->signature, what) == 0;
}

bool mr_gave_right_values(const mr_symptom *symptom)
{
    return mr_symptom_passes(symptom) || has_other(symptom, "shape");
}

bool mr_ends_process(const mr_symptom *symptom)
{
    return symptom->kind == MR_SYMPTOM_CRASH || symptom->kind == MR_SYMPTOM_HANG;
}

void mr_tell_odds(mr_odds *odds, const mr_trial *trial)
{
    if (mr_gave_right_values(&trial->symptom))
        mr_odds_pass(odds, trial->graph);
    else
        mr_odds_blame(odds, trial->graph, mr_ends_process(&trial->symptom) ? 3 : 1);
}

static void replace_trial(mr_failure *failure, mr_trial *smaller)
{
    smaller->basis = failure->trial;
    failure->trial = smaller;
}

mr_status mr_failure_try_nodes(mr_failure *failure, mr_tester *tester, mr_odds *odds, mr_error *err)
{
    const mr_graph *graph = failure->trial->graph;
    for (int i = 0; mr_trial_node_count(failure->trial) > 1 && i < graph->node_count; i++) {
        if (mr_node_is_constant(graph->nodes[i]))
            continue;
        mr_trial *alone = NULL;
        MR_TRY(mr_trial_cut_node(&alone, failure->trial, i, err));
        const mr_status status = mr_trial_run(alone, tester, err);
        if (status == MR_OK && !mr_gave_right_values(&alone->symptom) &&
            !has_other(&alone->symptom, "type")) {
            replace_trial(failure, alone);
            break;
        }
        if (status == MR_OK)
            mr_tell_odds(odds, alone);
        mr_trial_free(alone);
        MR_TRY(status);
    }
    return MR_OK;
}

typedef struct constant_remover {
    mr_cloner cloner; /* first, so that its visitor can find the rest */
    int position;     /* or MR_EVERY_NODE */
} constant_remover;

static mr_status skip_constant_node(mr_cloner *cloner, mr_block *block, const mr_node *node,
                                    mr_error *err)
{
    const int position = ((const constant_remover *)cloner)->position;
    const bool chosen = position == MR_EVERY_NODE || position == node->position;
    return chosen && mr_node_is_constant(node) ? MR_OK : mr_clone_node(cloner, block, node, err);
}

/* One Constant node or all become initializers, if the failure stays. */
static mr_status try_initializer(mr_failure *failure, int position, mr_tester *tester,
                                 mr_error *err)
{
    mr_trial *trial = failure->trial;
    constant_remover remover = {.position = position};
    mr_cloner *cloner = &remover.cloner;
    mr_status status = mr_cloner_open(cloner, trial->graph, NULL, err);
    cloner->visit = skip_constant_node;
    if (status == MR_OK)
        status = mr_clone_block(cloner, cloner->to->main, trial->graph->main, err);
    if (status == MR_OK)
        status = mr_cloner_finish(cloner, err);
    mr_graph *graph = NULL;
    mr_trial *plainer = NULL;
    MR_TRY(mr_cloner_close(&graph, cloner, status));
    MR_TRY(mr_trial_derive(&plainer, trial, graph, err));
    bool fails = false;
    status = mr_trial_shows(&fails, plainer, tester, &trial->symptom, err);
    if (status == MR_OK && fails)
        replace_trial(failure, plainer);
    else
        mr_trial_free(plainer);
    return status;
}

/* Trying them one by one may cost a crash each, which only a long graph is worth. */
static mr_status try_initializers(mr_failure *failure, mr_tester *tester, mr_error *err)
{
    enum {
        FEW_NODES = 8
    };
    if (mr_trial_node_count(failure->trial) < failure->trial->graph->node_count)
        MR_TRY(try_initializer(failure, MR_EVERY_NODE, tester, err));
    for (int i = failure->trial->graph->node_count - 1; i >= 0; i--) {
        const mr_graph *graph = failure->trial->graph;
        if (graph->node_count > FEW_NODES && mr_node_is_constant(graph->nodes[i]))
            MR_TRY(try_initializer(failure, i, tester, err));
    }
    return MR_OK;
}

static mr_status require_runs(const mr_tester *tester, mr_error *err)
{
    return tester->exhausted ? mr_fail(err, MR_LIMIT, "the time is up") : MR_OK;
}

mr_status mr_failure_examine(mr_failure_kind *out, mr_failure *failure, mr_tester *tester,
                             mr_odds *odds, mr_error *err)
{
    *out = MR_FAILURE_UNREPEATED;
    const mr_symptom symptom = failure->trial->symptom;
    if (mr_trial_node_count(failure->trial) > 1) {
        bool repeats = false;
        MR_TRY(mr_trial_shows(&repeats, failure->trial, tester, &symptom, err));
        if (!repeats)
            return MR_OK;
        MR_TRY(mr_trial_shrink(&failure->trial, tester, NULL, err));
        MR_TRY(require_runs(tester, err));
    }
    mr_tell_odds(odds, failure->trial);
    *out = MR_FAILURE_REFUSAL;
    if (symptom.kind == MR_SYMPTOM_UNSUPPORTED || has_other(&symptom, "type"))
        return MR_OK;

    MR_TRY(try_initializers(failure, tester, err));
    MR_TRY(mr_trial_find_cure(&failure->cure, failure->trial, tester, err));
    MR_TRY(require_runs(tester, err));
    if (symptom.kind != MR_SYMPTOM_ERROR || failure->cure.edit.kind != MR_EDIT_NONE ||
        mr_trial_node_count(failure->trial) > 1)
        *out = MR_FAILURE_BUG;
    return MR_OK;
}

/* The engine fuses nodes too, and a fault of that would be blamed on the runtime. */
static mr_status check_references(const mr_trial *trial, mr_error *err)
{
    mr_perturbation none = {0};
    const mr_session_options unfused = {
        .threads = 1, .run_node = mr_perturb_node, .run_node_context = &none};
    mr_session *session = NULL;
    mr_tensor_map plain = {0};
    mr_status status = mr_session_new(&session, trial->graph, &unfused, err);
    if (status == MR_OK)
        status = mr_session_run(&plain, session, &trial->inputs, err);
    for (size_t i = 0; status == MR_OK && i < trial->expected.count; i++)
        if (mr_compare(&plain.items[i].array, &trial->expected.items[i].array,
                       (mr_bounds){.rtol = 1e-3, .atol = 1e-3})
                .verdict != MR_MATCHES)
            status = mr_fail(err, MR_INVALID, "the engine's results depend on what it fuses");
    mr_tensor_map_free(&plain);
    mr_session_free(session);
    return status;
}

mr_status mr_failure_confirm(bool *out, mr_failure *failure, mr_tester *tester, mr_error *err)
{
    MR_TRY(check_references(failure->trial, err));
    /* A crash may come of a damaged heap, and then only now and then. */
    mr_trial *trial = failure->trial;
    const int runs = trial->symptom.kind == MR_SYMPTOM_CRASH ? 2 : 1;
    *out = true;
    for (int run = 0; run < runs && *out; run++) {
        if (tester->runner->residents)
            mr_residents_stop(tester->runner->residents);
        MR_TRY(mr_trial_shows(out, trial, tester, &trial->symptom, err));
    }
    return MR_OK;
}
