/* When each tensor's contents are needed, for the planner and the report. The check of a plan works
 * this out again in sql/plan/lifetimes.sql, so that each tests the other. */
#ifndef MR_VERIFY_PLAN_LIFETIME_H
#define MR_VERIFY_PLAN_LIFETIME_H

#include "verify/hazards/analysis.h"

enum {
    MR_FOREVER = INT32_MAX
};

/* Steps are positions of nodes. */
typedef struct mr_lifetime {
    int first; /* -1: from before the run */
    int last;  /* MR_FOREVER: beyond the run */
    const mr_node *first_reader;
} mr_lifetime;

/* One for each tensor, or NULL when out of memory. `done_by` gives, for each node, the last that
 * may run before it; NULL is the stored order. */
mr_lifetime *mr_lifetimes(mr_arena *arena, const mr_graph *graph, const mr_target *target,
                          const int *done_by);

#endif
