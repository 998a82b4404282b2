/* Lowering replaces each Copy by nodes of the graph's format (import/common/copy.h) that really
 * copy under a target. */
#ifndef MR_VERIFY_REWRITE_LOWER_COPIES_H
#define MR_VERIFY_REWRITE_LOWER_COPIES_H

#include "verify/hazards/analysis.h"

/* Makes an inferred graph without Copy nodes from an inferred one, which must outlive it. The
 * target's own spelling is used unless another leaves fewer hazards. New nodes are marked as
 * added, and new constants have no node. */
mr_status mr_lower_copies(mr_graph **out, const mr_graph *graph, const mr_target *target,
                          mr_error *err);

/* The hazards of that graph, found in an open transaction of a scratch store. Each `position` is
 * that of the node of `graph` that the writer came from; of the other numbers only `slot` holds. */
mr_status mr_lowered_hazards(mr_hazard **out, size_t *count, mr_arena *arena, mr_store *scratch,
                             const mr_graph *graph, const mr_target *target, mr_error *err);

bool mr_graph_has_copies(const mr_graph *graph);

#endif
