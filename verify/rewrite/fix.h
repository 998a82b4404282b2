/* Repairing hazards with copies, none of which can be left out. */
#ifndef MR_VERIFY_REWRITE_FIX_H
#define MR_VERIFY_REWRITE_FIX_H

#include "verify/rewrite/commit.h"

/* Repairs an inferred graph so that it has no hazard, before or after its copies are lowered.
 * An obstacle is a result, not a failure. */
mr_status mr_fix_graph(mr_rewrite *out, const mr_graph *graph, const mr_target *target,
                       const mr_observer *observer, mr_error *err);

/* Repairs a stored version under the model's target, proves the result where the engine can run
 * it and, unless `dry_run`, adds and analyses the new version in one change. A model that needs
 * no copy gets a version only if the change of target matters: if it has hazards under its own, or
 * holds copies, whose spelling the target decides. */
mr_status mr_fix_model(mr_rewrite *out, mr_loaded_model *loaded, bool dry_run,
                       const mr_observer *observer, mr_error *err);

/* Makes the gaps of the analysed model those that are left after its repair. */
void mr_fix_update_gaps(mr_loaded_model *loaded, const mr_rewrite *fix);

#endif
