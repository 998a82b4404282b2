/* Test graphs share no tensor, so one model can hold many and each is judged by its own witness.
 * Only a runner that fails outright affects the others, and then the model is halved until it
 * runs. */
#include "verify/probe/harness.h"

#include <stdio.h>

#include "verify/arrays/compare.h"
#include "verify/emulate/emulate.h"
#include "verify/rewrite/export.h"

enum {
    BATCH_SIZE = 96,
    /* Halving stops here. With the runs that confirm evidence, five minutes at 0.4 s each. */
    RUN_BUDGET = 600
};

/* Damage changes values by about their own size, so these can allow for approximate kernels. */
static const mr_bounds bounds = {.rtol = 2e-3, .atol = 2e-3};

typedef struct batch_run {
    mr_test_batch batch;
    mr_test_marks marks[BATCH_SIZE];
    mr_target *target;
    mr_tensor_map expected;
    mr_tensor_map actual;
    bool ran;
} batch_run;

static void batch_run_free(batch_run *s)
{
    mr_test_batch_free(&s->batch);
    mr_target_free(s->target);
    mr_tensor_map_free(&s->expected);
    mr_tensor_map_free(&s->actual);
}

static mr_status run_batch(batch_run *s, mr_harness *harness, const mr_test_graph *tests,
                           size_t count, mr_error *err)
{
    char definition[64];
    snprintf(definition, sizeof definition, "{\"copy\": \"%s\", \"rules\": []}",
             harness->copy ? harness->copy : "Slice");
    MR_TRY(mr_target_parse(&s->target, definition, "probe", err));
    MR_TRY(mr_test_batch_build(&s->batch, s->marks, tests, count, err));

    mr_session *session = NULL;
    mr_status status =
        mr_session_new(&session, s->batch.graph, &(mr_session_options){.threads = 1}, err);
    if (status == MR_OK)
        status = mr_session_run(&s->expected, session, &s->batch.inputs, err);
    mr_session_free(session);
    MR_TRY(status);

    harness->run_count++;
    status = mr_runner_run_graph(&s->actual, harness->runner, s->batch.graph, s->target, NULL,
                                 &s->batch.inputs, err);
    s->ran = status == MR_OK;
    if (status == MR_INVALID)
        harness->last_failure = *err;
    return status == MR_INVALID ? MR_OK : status;
}

static bool witness_matches(const batch_run *s, size_t test, const mr_tensor_map *expected)
{
    const char *name = s->marks[test].witness->name;
    return mr_compare(mr_tensor_map_find(&s->actual, name), mr_tensor_map_find(expected, name),
                      bounds)
               .verdict == MR_MATCHES;
}

/* `*ran` says whether the test graphs ran as one model. */
static mr_status run_or_split(bool *ran, mr_test_outcome *outcomes, mr_harness *harness,
                              const mr_test_graph *tests, size_t count, mr_error *err)
{
    *ran = false;
    harness->exhausted |= harness->run_count >= RUN_BUDGET;
    if (harness->exhausted)
        return MR_OK;
    if (!harness->batch_limit || count <= harness->batch_limit) {
        batch_run s = {0};
        const mr_status status = run_batch(&s, harness, tests, count, err);
        *ran = s.ran;
        for (size_t i = 0; i < count && s.ran; i++)
            outcomes[i] = witness_matches(&s, i, &s.expected) ? MR_TEST_RIGHT : MR_TEST_WRONG;
        batch_run_free(&s);
        if (status == MR_OK && !*ran && count == 1)
            outcomes[0] = MR_TEST_BROKEN;
        if (status != MR_OK || *ran || count == 1)
            return status;
    }

    const size_t half = (count + 1) / 2;
    bool first_ran;
    bool second_ran;
    MR_TRY(run_or_split(&first_ran, outcomes, harness, tests, half, err));
    MR_TRY(run_or_split(&second_ran, outcomes + half, harness, tests + half, count - half, err));
    if (first_ran && second_ran && (!harness->batch_limit || count <= harness->batch_limit))
        harness->batch_limit = half; /* the runner failed because of the size */
    return MR_OK;
}

mr_status mr_harness_run(mr_test_outcome *outcomes, mr_harness *harness, const mr_test_graph *tests,
                         size_t count, mr_error *err)
{
    for (size_t i = 0; i < count; i++)
        outcomes[i] = MR_TEST_NOT_RUN;
    for (size_t first = 0; first < count; first++) {
        if (outcomes[first] != MR_TEST_NOT_RUN || !mr_test_graph_possible(&tests[first]) ||
            harness->exhausted)
            continue;
        mr_test_graph batched[BATCH_SIZE];
        mr_test_outcome seen[BATCH_SIZE] = {0};
        size_t places[BATCH_SIZE];
        size_t batched_count = 0;
        for (size_t i = first; i < count && batched_count < BATCH_SIZE; i++) {
            if (outcomes[i] == MR_TEST_NOT_RUN && mr_test_graph_possible(&tests[i]) &&
                mr_test_graph_opset(&tests[i]) == mr_test_graph_opset(&tests[first])) {
                places[batched_count] = i;
                batched[batched_count++] = tests[i];
            }
        }
        bool ran;
        MR_TRY(run_or_split(&ran, seen, harness, batched, batched_count, err));
        for (size_t i = 0; i < batched_count; i++)
            outcomes[places[i]] = seen[i];
    }
    return MR_OK;
}

static mr_status explained_by_overwrite(bool *out, const batch_run *s, const mr_test_graph *test,
                                        mr_error *err)
{
    const mr_graph *graph = s->batch.graph;
    mr_arena arena = {0};
    mr_effect *effects = mr_arena_alloc(&arena, (size_t)graph->node_count, sizeof *effects);
    if (!effects)
        return mr_no_memory(err);
    for (int i = 0; test->view && i < graph->node_count; i++)
        if (mr_node_is(graph->nodes[i], test->view->op))
            effects[i] = (mr_effect){.kind = MR_EFFECT_VIEW, .certain = true};
    effects[s->marks[0].writer->position] = (mr_effect){
        .kind = MR_EFFECT_OVERWRITE, .slot = test->slot, .certain = true, .vouched = true};

    const mr_emulation emulation = {
        .graph = graph, .effects = effects, .owns_inputs = true, .options.threads = 1};
    mr_tensor_map emulated = {0};
    const mr_status status = mr_emulate(&emulated, &emulation, &s->batch.inputs, err);
    *out = status == MR_OK && witness_matches(s, 0, &emulated);
    mr_tensor_map_free(&emulated);
    mr_arena_free(&arena);
    return status;
}

mr_status mr_harness_confirm(bool *confirmed, bool *overwritten, mr_harness *harness,
                             const mr_test_graph *test, const char *folder, mr_error *err)
{
    batch_run s = {0};
    mr_status status = run_batch(&s, harness, test, 1, err);
    *confirmed = status == MR_OK && !(s.ran && witness_matches(&s, 0, &s.expected));
    *overwritten = false;
    if (*confirmed && s.ran)
        status = explained_by_overwrite(overwritten, &s, test, err);
    if (*confirmed && status == MR_OK)
        status = mr_test_folder_export(folder, s.batch.graph, s.target, NULL, &s.batch.inputs,
                                       &s.expected, err);
    batch_run_free(&s);
    return status;
}
