/* From a generated graph that failed to the smallest one that shows a bug. */
#ifndef MR_VERIFY_HUNT_FAILURE_H
#define MR_VERIFY_HUNT_FAILURE_H

#include "verify/hunt/odds.h"
#include "verify/trial/cure.h"

typedef struct mr_failure {
    mr_trial *trial;
    mr_cure cure;
} mr_failure;

typedef enum mr_failure_kind {
    MR_FAILURE_UNREPEATED, /* as when an earlier graph had damaged the process */
    MR_FAILURE_REFUSAL,    /* the runtime lacks something, or may well */
    MR_FAILURE_BUG
} mr_failure_kind;

/* Whether a run gave the right values. Another shape for them is a runtime's way with scalars. */
bool mr_gave_right_values(const mr_symptom *symptom);

bool mr_ends_process(const mr_symptom *symptom);

/* Tells them how the last run of a trial ended, which has been shrunk if it failed. */
void mr_tell_odds(mr_odds *odds, const mr_trial *trial);

/* These three fail with MR_LIMIT if the tester is exhausted. */

/* Runs each node alone until one fails, which then becomes the trial. Most failures are of one
 * node, and a run that passes costs far less than a crash. */
mr_status mr_failure_try_nodes(mr_failure *failure, mr_tester *tester, mr_odds *odds,
                               mr_error *err);

/* After that, shrinks the trial, looks for its cure and tells the odds. */
mr_status mr_failure_examine(mr_failure_kind *out, mr_failure *failure, mr_tester *tester,
                             mr_odds *odds, mr_error *err);

/* Whether it fails alike as the first graph of a fresh process. Fails with MR_INVALID if the
 * engine's own results are in doubt. */
mr_status mr_failure_confirm(bool *out, mr_failure *failure, mr_tester *tester, mr_error *err);

#endif
