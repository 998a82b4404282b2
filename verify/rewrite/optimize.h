/* Removing the copies that a graph does not need under a target: the inverse of fix.h. */
#ifndef MR_VERIFY_REWRITE_OPTIMIZE_H
#define MR_VERIFY_REWRITE_OPTIMIZE_H

#include "verify/model/loaded.h"

/* Free it with mr_optimized_free, whether or not the call succeeded. */
typedef struct mr_optimized {
    mr_graph *graph;    /* inferred; borrows the weights of the original, which must outlive it */
    mr_effect *effects; /* what the target does at each of its nodes */
    const mr_node **removed; /* nodes of the original, by position */
    size_t removed_count;

    /* Set by mr_optimize_model, as in mr_fix. */
    bool proved;
    const char *unproved;
    bool changed;
    mr_version version;

    mr_arena arena;
} mr_optimized;

/* Removes Copy and Identity nodes, and each Slice or Concat that only copies, until no more can go
 * without a hazard or without renaming an input or output. Fails with MR_UNVERIFIED if the graph
 * has hazards to begin with. */
mr_status mr_optimize_graph(mr_optimized *out, const mr_graph *graph, const mr_target *target,
                            const mr_observer *observer, mr_error *err);

/* Optimizes a stored version under the model's target, proves the result where the engine can
 * run it and, unless `dry_run`, adds and analyses the new version in one change. */
mr_status mr_optimize_model(mr_optimized *out, mr_loaded_model *loaded, bool dry_run,
                            const mr_observer *observer, mr_error *err);

void mr_optimized_free(mr_optimized *optimized);

#endif
