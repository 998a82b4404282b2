/* Putting nodes that a file has out of order into execution order. */
#ifndef MR_ENGINE_GRAPH_SORT_H
#define MR_ENGINE_GRAPH_SORT_H

#include "engine/graph/graph.h"

/* Sorts every block of a graph that is not yet finished but whose tensors know their producers.
 * Of the nodes that are ready, the first in the file always goes next, since order decides which
 * writes in place are safe. Refuses a cycle by name. */
mr_status mr_sort_nodes(bool *moved, mr_graph *graph, mr_error *err);

#endif
