/* State inside a model: named variables that last from one run to the next.
 *
 * There are two ways to have some. A kernel with MR_OP_STATEFUL reads and assigns variables itself.
 * Or a node of the main block has the attribute `updates`, which names for each result the constant
 * whose next value that is, or "". A session then feeds that constant from the variable of its
 * name. Whoever runs the model owns the variables, and an empty map is a fresh start. */
#ifndef MR_ENGINE_OP_VARIABLES_H
#define MR_ENGINE_OP_VARIABLES_H

#include "engine/graph/tensor_map.h"
#include "engine/op/op.h"

/* The place of a variable in the map. One that is new is added, with the kind MR_NOTHING. */
mr_status mr_variable_find(size_t *out, mr_tensor_map *variables, const char *name, mr_error *err);

/* Gives a variable a copy of `value`. */
mr_status mr_variable_assign(mr_array *variable, const mr_array *value, mr_error *err);

/* Appends a copy of every variable. */
mr_status mr_variables_copy(mr_tensor_map *out, const mr_tensor_map *variables, mr_error *err);

/* The constant whose next value a result is, or NULL. Takes linear time if it has a name for one.
 */
const mr_tensor *mr_node_updates(const mr_graph *graph, const mr_node *node, int result);

/* Whether a run of the main block can depend on the runs before. */
bool mr_graph_has_state(const mr_graph *graph);

#endif
