/* What a target allows a plan to share: links from operands to results, which a plan takes up or
 * not. Tensors joined by links that it took up form a group. */
#ifndef MR_VERIFY_PLAN_ALIAS_GRAPH_H
#define MR_VERIFY_PLAN_ALIAS_GRAPH_H

#include "verify/plan/plan.h"

typedef enum mr_link_kind {
    MR_LINK_VIEW,
    MR_LINK_IN_PLACE, /* an overwrite without any hazard */
    MR_LINK_IF_DEAD,  /* an overwrite or take that is safe only if nothing needs the operand */
    MR_LINK_PLACED    /* the operand is part of the result */
} mr_link_kind;

typedef struct mr_link {
    mr_link_kind kind;
    int slot;
    const mr_tensor *operand;
    const mr_tensor *result;
} mr_link;

/* Where a tensor lies when every link is taken up. */
typedef struct mr_extent {
    int buffer_id;
    int64_t low;        /* its first byte within the buffer */
    int64_t size_bytes; /* from there to its last; MR_UNKNOWN if that is not known */
    bool dense;
} mr_extent;

typedef struct mr_links {
    const mr_graph *graph;
    const mr_target *target;
    mr_analysis analysis; /* in a scratch store */
    mr_link *items;       /* of the main block, by position */
    size_t count;
    size_t unsafe_count; /* writers with a hazard */
    mr_extent *extents;  /* by tensor id */
    int *groups;         /* a union-find forest over tensor ids */
    /* By position: the last node that may run before that one has. In stored order, itself. */
    int *settled;
    mr_arena arena;
} mr_links;

/* Every tensor starts in a group of its own. Close it whether or not this succeeds. */
mr_status mr_links_open(mr_links *out, const mr_graph *graph, const mr_target *target,
                        mr_error *err);
void mr_links_close(mr_links *links);

/* The tensor that names a group: the outermost Concat that holds it, else its oldest member. */
const mr_tensor *mr_links_group(mr_links *links, const mr_tensor *tensor);
void mr_links_join(mr_links *links, const mr_link *link);

/* Where a tensor lies, counted from the start of the tensor that names its group. */
mr_extent mr_links_within_group(mr_links *links, const mr_tensor *tensor);

/* Whether an arena can hold it: it is in the main block, and no sequence or array of strings. */
bool mr_plan_can_hold(const mr_tensor *tensor);

/* mr_plan_check, with every tensor still in a group of its own. */
mr_status mr_links_check(mr_plan_finding **out, size_t *count, mr_arena *arena, const mr_plan *plan,
                         mr_links *links, mr_error *err);

#endif
