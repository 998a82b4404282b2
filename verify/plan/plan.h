/* Making and checking memory plans.
 *
 * A plan is taken at its word. The target says which results may share their operand's bytes, and
 * the offsets say which do. Inputs and constants that it leaves out are outside the arena, and a
 * view that it leaves out is wherever its operand is. */
#ifndef MR_VERIFY_PLAN_PLAN_H
#define MR_VERIFY_PLAN_PLAN_H

#include "import/common/plan.h"
#include "verify/hazards/explain.h"

/* Reads the columns tensor, offset and size, as a program writes or a spreadsheet saves them. */
mr_status mr_plan_read_csv(mr_plan *out, const char *path, mr_error *err);
mr_status mr_plan_write_csv(const char *path, const mr_plan *plan, mr_error *err);

typedef struct mr_plan_summary {
    int64_t arena_bytes;
    int64_t lower_bound_bytes; /* the most bytes live at once */
    size_t in_place_count;     /* results that are written over an operand */
    size_t unsafe_count;       /* results that the target would write so, but for a hazard */
} mr_plan_summary;

/* Plans an inferred graph, in place wherever the target can do so safely, and checks the plan.
 * Buffers start at multiples of `alignment`. */
mr_status mr_plan_make(mr_plan *out, mr_plan_summary *summary, const mr_graph *graph,
                       const mr_target *target, int64_t alignment, mr_error *err);

/* The faults of a plan for an inferred graph, by position: one for each tensor and kind, with
 * no slot, rule or events, but for the hazards of the target's bindings. An input or a weight has
 * no node. Fails with MR_INVALID if the plan names a tensor that the graph lacks, or leaves out one
 * it needs. */
mr_status mr_plan_check(mr_finding **out, size_t *count, mr_arena *arena, const mr_plan *plan,
                        const mr_graph *graph, const mr_target *target, mr_error *err);

#endif
