/* Which generated nodes a runtime can be judged by. */
#ifndef MR_VERIFY_GRAPHS_CONDITIONING_H
#define MR_VERIFY_GRAPHS_CONDITIONING_H

#include "engine/graph/graph.h"

/* Whether it has some elements but few, in at most six axes. */
bool mr_shape_is_small(const mr_shape *shape);

/* Whether it is small, and all its values are far from overflow and underflow. */
bool mr_array_is_moderate(const mr_array *array);

/* Whether correct runtimes can differ widely on the node, although its operands and results, which
 * must have their values, are moderate. */
bool mr_node_is_ill_conditioned(const mr_node *node);

#endif
