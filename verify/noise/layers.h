/* The culprit among a model's nodes, from the layers that were recorded for another version. */
#ifndef MR_VERIFY_NOISE_LAYERS_H
#define MR_VERIFY_NOISE_LAYERS_H

#include "engine/runtime/session.h"

/* Runs the engine once, and replaces each result with the layer of its name. `*out` is the node
 * whose result was furthest from that, and so made from the right operands; NULL if none differs.
 */
mr_status mr_blame_by_layers(const mr_node **out, const mr_graph *graph,
                             const mr_tensor_map *inputs, const mr_tensor_map *layers,
                             const mr_session_options *limits, mr_error *err);

#endif
