/* No model format has modelrepo's Copy. Spelling replaces each one by ordinary nodes that really
 * copy under a target. */
#ifndef MR_VERIFY_REWRITE_LOWER_COPIES_H
#define MR_VERIFY_REWRITE_LOWER_COPIES_H

#include "verify/hazards/analysis.h"

/* Makes an inferred graph without Copy nodes from an inferred one, which must outlive it. The
 * target's own spelling is used unless another leaves fewer hazards. New nodes are marked as
 * added, and new constants have no node. */
mr_status mr_lower_copies(mr_graph **out, const mr_graph *graph, const mr_target *target,
                          mr_error *err);

/* The hazards of that graph, found within a change to a scratch store. Their positions are those of
 * the nodes of `graph` that the writers stand for; their other numbers but `slot` mean nothing. */
mr_status mr_lowered_hazards(mr_hazard **out, size_t *count, mr_arena *arena, mr_store *scratch,
                             const mr_graph *graph, const mr_target *target, mr_error *err);

bool mr_graph_has_copies(const mr_graph *graph);

#endif
