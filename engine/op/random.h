/* Nodes that draw random numbers. Each has a generator among the model's variables, so it counts as
 * having state: it is never folded, and draws afresh in each round of a loop and in each step. */
#ifndef MR_ENGINE_OP_RANDOM_H
#define MR_ENGINE_OP_RANDOM_H

#include "engine/op/op.h"

/* Whether it may draw. Such an operator takes the attribute `seed`, and either has MR_OP_STATEFUL
 * or, as Dropout, draws unless operand 1 or operand 2 is zero. */
bool mr_node_is_random(const mr_node *node);

/* The first such node in any block, or NULL. */
const mr_node *mr_graph_first_random(const mr_graph *graph);

/* The state of the node's generator, for mr_random_bits. It starts from the attribute `seed`, or
 * without one from the node's label, and is valid until another variable is added. */
mr_status mr_call_generator(uint64_t **out, const mr_call *call, mr_error *err);

#endif
