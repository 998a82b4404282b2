/* What can be known of a graph without running it. */
#ifndef MR_ENGINE_INFER_INFER_H
#define MR_ENGINE_INFER_INFER_H

#include "engine/op/op.h"

/* Sets every tensor's `value` afresh from the declared inputs and the graph's bindings: types,
 * shapes, and the data of small results that follow from constants and shapes. Where an operator
 * is unknown, the file's declarations stand in. Fails on a binding that names nothing or
 * contradicts the file, and on a node of the main block whose operands cannot go together. */
mr_status mr_graph_infer(mr_graph *graph, mr_error *err);

/* Appends one line for each distinct operator, attribute value or type of an inferred graph that
 * the engine lacks; nothing if it can run the graph. */
void mr_graph_unsupported(mr_text *out, const mr_graph *graph);

/* The layout of one result of a node, if it shares the memory of operand 0 with the given layout
 * (mr_op.view). Returns false if the operator has no such rule or something is unknown. */
bool mr_node_view(mr_layout *layout, const mr_node *node, int result);

#endif
