/* Removing the copies that a graph does not need under a target: the inverse of fix.h. */
#ifndef MR_VERIFY_REWRITE_OPTIMIZE_H
#define MR_VERIFY_REWRITE_OPTIMIZE_H

#include "verify/rewrite/commit.h"

/* Removes Copy and Identity nodes, and each Slice or Concat that only copies, until no more can go
 * without a hazard or without renaming an input or output. Fails with MR_UNVERIFIED if the graph
 * has hazards to begin with. */
mr_status mr_optimize_graph(mr_rewrite *out, const mr_graph *graph, const mr_target *target,
                            const mr_observer *observer, mr_error *err);

/* Optimizes a stored version under the model's target, proves the result where the engine can
 * run it and, unless `dry_run`, adds and analyses the new version in one change. */
mr_status mr_optimize_model(mr_rewrite *out, mr_loaded_model *loaded, bool dry_run,
                            const mr_observer *observer, mr_error *err);

#endif
