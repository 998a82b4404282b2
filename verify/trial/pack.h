/* Many small trials in one model, for runners that are slow to start. Their graphs must have been
 * made in memory, and have no bodies. */
#ifndef MR_VERIFY_TRIAL_PACK_H
#define MR_VERIFY_TRIAL_PACK_H

#include "verify/trial/trial.h"

/* An inferred graph with the nodes of each trial in turn. They share no tensor. */
mr_status mr_pack_graphs(mr_graph **out, mr_trial *const *trials, size_t count, mr_error *err);

/* What has been learnt about the size of packs. Zero it to begin with. */
typedef struct mr_packing {
    size_t size;
    size_t limit;
    int most_nodes; /* of any that has run */
} mr_packing;

/* Sets the symptom of each trial. A pack that gives no outputs is divided until the trial to blame
 * runs alone. `*done` is less than `count` if the tester was exhausted, which is no failure. */
mr_status mr_trials_run_packed(size_t *done, mr_trial *const *trials, size_t count,
                               mr_packing *packing, mr_tester *tester, mr_error *err);

#endif
