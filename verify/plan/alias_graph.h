/* What a target allows a plan to share: an edge from an operand to each result that may alias it.
 * A plan uses an edge or not, and the tensors joined by the edges that it uses form a group. */
#ifndef MR_VERIFY_PLAN_ALIAS_GRAPH_H
#define MR_VERIFY_PLAN_ALIAS_GRAPH_H

#include "verify/plan/plan.h"

typedef enum mr_edge_kind {
    MR_EDGE_VIEW,
    MR_EDGE_IN_PLACE, /* an overwrite without any hazard, or a binding */
    MR_EDGE_IF_DEAD,  /* an overwrite or take that is safe only if nothing needs the operand */
    MR_EDGE_PLACED    /* the operand is part of the result */
} mr_edge_kind;

typedef struct mr_alias_edge {
    mr_edge_kind kind;
    int slot; /* -1 for a binding */
    const mr_tensor *operand;
    const mr_tensor *result;
} mr_alias_edge;

/* Where a tensor lies when every edge is used. */
typedef struct mr_extent {
    int buffer_id;
    int64_t low;        /* its first byte within the buffer */
    int64_t size_bytes; /* from there to its last; MR_UNKNOWN if that is not known */
    bool dense;
} mr_extent;

typedef struct mr_alias_graph {
    const mr_graph *graph;
    const mr_target *target;
    mr_analysis analysis; /* in a scratch store */
    mr_effect *effects;
    mr_hazard *hazards;
    size_t hazard_count;
    mr_alias_edge *items; /* of the main block, by position */
    size_t count;
    size_t unsafe_count;       /* writers with a hazard */
    mr_extent *extents;        /* by tensor id */
    const mr_hazard **aliased; /* by tensor id: its output-aliased, or NULL */
    int *groups;               /* a union-find forest over tensor ids */
    /* By position: the last node that may run before that one has. In stored order, itself. */
    int *done_by;
    mr_arena arena;
} mr_alias_graph;

/* Every tensor starts in a group of its own. Close it whether or not this succeeds. */
mr_status mr_alias_graph_open(mr_alias_graph *out, const mr_graph *graph, const mr_target *target,
                              mr_error *err);
void mr_alias_graph_close(mr_alias_graph *aliases);

/* The tensor that names a group: the outermost Concat that holds it, else its oldest member. */
const mr_tensor *mr_alias_graph_group(mr_alias_graph *aliases, const mr_tensor *tensor);
void mr_alias_graph_join(mr_alias_graph *aliases, const mr_alias_edge *edge);

/* Where a tensor lies, counted from the start of the tensor that names its group. */
mr_extent mr_alias_graph_within_group(mr_alias_graph *aliases, const mr_tensor *tensor);

/* Whether an arena can hold it: it is in the main block, and no sequence or array of strings. */
bool mr_plan_can_hold(const mr_tensor *tensor);

/* Whether the target folds it into a weight. */
bool mr_alias_graph_folds(const mr_alias_graph *aliases, const mr_tensor *tensor);

/* The input whose buffer the caller gives to this output, or NULL. */
const mr_tensor *mr_alias_graph_bound(const mr_alias_graph *aliases, const mr_tensor *output);

/* mr_plan_survey_make, with every tensor still in a group of its own. */
mr_status mr_alias_graph_check(mr_plan_survey *out, mr_arena *arena, const mr_plan *plan,
                               mr_alias_graph *aliases, mr_error *err);

#endif
