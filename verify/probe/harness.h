/* Running test graphs through a runner, many in one model, and comparing them with the engine. */
#ifndef MR_VERIFY_PROBE_HARNESS_H
#define MR_VERIFY_PROBE_HARNESS_H

#include "verify/probe/test_graph.h"
#include "verify/runner/runner.h"

typedef enum mr_test_outcome {
    MR_TEST_NOT_RUN, /* the test graph is impossible, or was not run */
    MR_TEST_RIGHT,
    MR_TEST_WRONG,
    MR_TEST_BROKEN /* even alone, it made the runner fail */
} mr_test_outcome;

/* Set `runner`, and zero the rest. */
typedef struct mr_harness {
    const mr_runner *runner;
    const char *copy;   /* the operator that a Copy is lowered to */
    size_t batch_limit; /* if not 0, larger batches have made the runner fail */
    int run_count;
    bool exhausted;        /* test graphs were left out, to stay within the budget of runs */
    mr_error last_failure; /* of the runner */
} mr_harness;

/* Sets one of `outcomes` for each test graph. */
mr_status mr_harness_run(mr_test_outcome *outcomes, mr_harness *harness, const mr_test_graph *tests,
                         size_t count, mr_error *err);

/* Runs one test graph by itself. If it goes wrong, writes it to `folder` as a test folder, and says
 * whether the wrong values are those that the writer's result would leave in its operand. */
mr_status mr_harness_confirm(bool *confirmed, bool *overwritten, mr_harness *harness,
                             const mr_test_graph *test, const char *folder, mr_error *err);

#endif
