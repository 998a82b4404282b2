/* A stand-in for a user's runtime, with planted flaws. It borrows the engine's kernels, but shares
 * buffers by its own simple means and knows nothing of targets or the analysis.
 *
 * Flaws are words separated by spaces:
 *
 *     overwrite=Relu,Add,Sub:1   take=Neg   view=Reshape,Identity   (dense views only)
 *     guard=sole or last         the operand must have no other, or no later, reader
 *     spare=outputs,constants,inputs
 *     see=hop, ends or all       the guard also looks one view up, at the root, or at all aliases
 *     wrong=Tanh   lacks=Erf     a kernel that is wrong, and one that is missing
 *     rigid=Add                  a kernel that cannot broadcast */
#ifndef MR_TESTS_STANDIN_H
#define MR_TESTS_STANDIN_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

/* Gives the outputs of the last of `runs` runs, between which the weights stay as they are left. */
mr_status standin_run(mr_tensor_map *outputs, const char *flaws, const mr_graph *graph,
                      const mr_tensor_map *inputs, int runs, mr_error *err);

#endif
