/* The graph that a session plans in place of the file's. For inputs of given shapes, each composed
 * operator (engine/op/compose.h) is replaced by the ONNX nodes that it is made of, and each float16
 * node by the float32 one that it is defined by and a rounding. The results have the same bits.
 *
 * The file's tensors keep their ids. Every node is `part_of` one of the file's. */
#ifndef MR_ENGINE_RUNTIME_EXPAND_H
#define MR_ENGINE_RUNTIME_EXPAND_H

#include "engine/op/op.h"

/* Whether the graph has anything to expand. */
bool mr_graph_expands(const mr_graph *graph);

/* `values` says, by tensor id, what inference has found for the inputs; only constants have data.
 * It and `source` must outlive the result, which the caller frees even after a failure. */
mr_status mr_graph_expand(mr_graph **out, const mr_graph *source, const mr_array *values,
                          const mr_tensor *const *returned, size_t returned_count,
                          mr_runtime *runtime, mr_error *err);

#endif
