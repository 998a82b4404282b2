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

/* An inferred graph with one Copy more, in front of operand `slot` of the node at `position`. It
 * borrows the weights of the original. */
mr_status mr_insert_copy(mr_graph **out, const mr_graph *graph, int position, int slot,
                         mr_error *err);

/* The same with an equal constant of its own for that operand, which must be a weight that the
 * caller cannot replace. */
mr_status mr_insert_constant(mr_graph **out, const mr_graph *graph, int position, int slot,
                             mr_error *err);

#endif
