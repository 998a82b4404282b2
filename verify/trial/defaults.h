/* The attributes that an ONNX node may leave out, and what they then are. */
#ifndef MR_VERIFY_TRIAL_DEFAULTS_H
#define MR_VERIFY_TRIAL_DEFAULTS_H

#include "engine/graph/graph.h"

/* Adds to `clone`, a node of `graph`, those that the inferred `node` leaves out. False when out of
 * memory. */
bool mr_write_out_defaults(mr_graph *graph, mr_node *clone, const mr_node *node);

#endif
