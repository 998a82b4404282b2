/* Which generated nodes a runtime can be judged by. */
#ifndef MR_VERIFY_GRAPHS_CONDITIONING_H
#define MR_VERIFY_GRAPHS_CONDITIONING_H

#include "engine/graph/graph.h"

/* Whether it has some elements but few, in at most six axes. */
bool mr_shape_is_small(const mr_shape *shape);

/* Whether it is small, and all its values are far from overflow and underflow. */
bool mr_array_is_moderate(const mr_array *array);

/* Whether the node is discontinuous, as Floor and Less are, in an operand that was rounded. */
bool mr_node_jumps_on_rounding(const mr_node *node);

#endif
