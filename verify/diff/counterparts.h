/* Which tensors of a quantised graph hold the values of the float graph's. Private to
 * verify/diff/. */
#ifndef MR_VERIFY_DIFF_COUNTERPARTS_H
#define MR_VERIFY_DIFF_COUNTERPARTS_H

#include "verify/diff/match.h"

/* By the ids of the first graph: for a float result of its main block, the tensor of the second
 * that later nodes read in its place, or NULL. That may be quantised (engine/op/scale.h). Returns
 * NULL when out of memory. */
const mr_tensor **mr_find_counterparts(mr_arena *arena, const mr_match *match);

/* Of the nodes that lead to a tensor from those before it that have counterparts, the one with most
 * weights, as a convolution is beside the activation that was folded into it. */
const mr_node *mr_layer_before(const mr_tensor *tensor, const mr_tensor *const *counterparts);

#endif
