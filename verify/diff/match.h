/* Working out which nodes of two graphs are the same nodes, whatever they are called. */
#ifndef MR_VERIFY_DIFF_MATCH_H
#define MR_VERIFY_DIFF_MATCH_H

#include "engine/graph/graph.h"

/* One graph, and for its parts their partners in the other, or NULL. */
typedef struct mr_match_side {
    const mr_graph *graph;
    const mr_node **nodes;     /* by position */
    const mr_tensor **tensors; /* by id */
} mr_match_side;

typedef struct mr_match {
    mr_match_side a;
    mr_match_side b;
} mr_match;

/* Partners have the same operator. Their results are partners too, and so are the inputs of the
 * two graphs and of matching bodies. Other constants get none here. */
mr_status mr_match_graphs(mr_match *out, mr_arena *arena, const mr_graph *a, const mr_graph *b,
                          mr_error *err);

/* Makes two tensors partners, unless either is NULL or has one. */
void mr_match_tensors(mr_match *match, const mr_tensor *a, const mr_tensor *b);

/* The tensor that a chain of Copy nodes started from. */
const mr_tensor *mr_before_copies(const mr_tensor *tensor);

/* For each of `a`, the index of its counterpart in `b` or -1: by name, else by position. */
int *mr_match_slots(mr_arena *arena, mr_tensor *const *a, int a_count, mr_tensor *const *b,
                    int b_count);

#endif
