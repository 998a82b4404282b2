/* Making and checking memory plans.
 *
 * A plan is taken at its word. The target says which results may share their operand's bytes, and
 * the offsets say which do. Inputs and constants that it leaves out are outside the arena, and a
 * view that it leaves out is wherever its operand is. An explicit plan needs no target for that. */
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

/* The bytes that a tensor holds, from one step to another. */
typedef struct mr_plan_span {
    const mr_tensor *tensor;
    int unit;
    int arena;
    int64_t offset;
    int64_t size_bytes;
    int first; /* -1 is before the run */
    int last;  /* the number of nodes is after it */
    bool is_view;
} mr_plan_span;

typedef struct mr_plan_clash {
    int units[2];
    const mr_tensor *victim;
    mr_plan_span damage; /* of the written tensor: from the write until the victim is needed */
} mr_plan_clash;

/* A unit is the tensors that can only be moved together, named by the id of one of them. */
typedef struct mr_plan_survey {
    bool detailed; /* given by the caller: if there are faults, also find the spans and clashes */
    mr_finding *faults;
    size_t fault_count;
    int *units; /* by tensor id */
    mr_plan_span *spans;
    size_t span_count;
    mr_plan_clash *clashes;
    size_t clash_count;
} mr_plan_survey;

/* mr_plan_check, with more to say. `out` is zeroed but for `detailed`. */
mr_status mr_plan_survey_make(mr_plan_survey *out, mr_arena *arena, const mr_plan *plan,
                              const mr_graph *graph, const mr_target *target, mr_error *err);

/* Changes the offsets of a plan from a model's file, and the sizes of its arenas. The faults that
 * no move repairs remain. */
mr_status mr_plan_repair(mr_plan *plan, const mr_graph *graph, const mr_target *target,
                         mr_error *err);

/* The bytes of all its arenas. If it lists none, those up to the end of its last tensor. */
int64_t mr_plan_arena_bytes(const mr_plan *plan);

#endif
