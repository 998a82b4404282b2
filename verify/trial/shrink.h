/* Finding a few nodes that still fail in the same way, in few runs. */
#ifndef MR_VERIFY_TRIAL_SHRINK_H
#define MR_VERIFY_TRIAL_SHRINK_H

#include "verify/trial/trial.h"

/* Zeroed options shrink as far as possible. */
typedef struct mr_shrink_options {
    int enough_nodes; /* after the first search, a graph that has no more than this is left so */
    /* Optional. Sees each smaller trial that fails, and ends the shrinking by returning true. */
    bool (*stops_at)(void *context, const mr_trial *trial);
    void *context;
} mr_shrink_options;

/* `*trial` has just failed. It is replaced by the smallest trial found that has the same symptom,
 * which owns the old one. That holds after a failure or an interrupt too. An exhausted tester ends
 * the search, and is no failure. `options` may be NULL. */
mr_status mr_trial_shrink(mr_trial **trial, mr_tester *tester, const mr_shrink_options *options,
                          mr_error *err);

/* The nodes of the main block, but for those that only name a weight. */
int mr_trial_node_count(const mr_trial *trial);

#endif
