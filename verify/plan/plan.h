/* Memory plans: where in one arena each tensor of the main block lives.
 *
 * A plan is taken at its word. The target says which results may share their operand's bytes, and
 * the offsets say which do. Inputs and constants that it leaves out are outside the arena, and a
 * view that it leaves out is wherever its operand is. */
#ifndef MR_VERIFY_PLAN_PLAN_H
#define MR_VERIFY_PLAN_PLAN_H

#include "verify/hazards/analysis.h"

typedef struct mr_plan_entry {
    const char *tensor;
    int64_t offset;
    int64_t size_bytes;
    long line; /* in the file that it came from, or 0 */
} mr_plan_entry;

/* A zeroed plan is empty. Free it whether or not the call that fills it succeeded. */
typedef struct mr_plan {
    const char *origin; /* what messages call it */
    bool partial;       /* the runtime places the results that are left out by itself */
    mr_plan_entry *entries;
    size_t count;
    mr_arena arena;
} mr_plan;

/* Copies the name. Returns false when out of memory. */
bool mr_plan_add(mr_plan *plan, mr_plan_entry entry);
void mr_plan_free(mr_plan *plan);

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

/* A fault of a plan, with the columns of the hazards view. */
typedef struct mr_plan_finding {
    const char *kind;    /* "lifetime-overlap", or "does-not-fit" for a size that is too small */
    const mr_node *node; /* that writes `tensor`; NULL for an input or a weight */
    const mr_tensor *tensor;
    const mr_tensor *victim; /* that holds some of its bytes; for does-not-fit, itself */
    const mr_node *reader;   /* the first that still needs the victim, or NULL */
    bool certain;
    const char *explanation; /* one sentence, with the bytes concerned */
} mr_plan_finding;

/* The faults of a plan for an inferred graph, by position: one for each tensor and kind. Fails
 * with MR_INVALID if the plan names a tensor that the graph lacks, or leaves out one it needs. */
mr_status mr_plan_check(mr_plan_finding **out, size_t *count, mr_arena *arena, const mr_plan *plan,
                        const mr_graph *graph, const mr_target *target, mr_error *err);

#endif
