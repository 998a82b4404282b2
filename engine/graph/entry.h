/* Entry points: the blocks that are called from outside the graph, such as TFLite's signatures.
 *
 * The main block is the first. Each other is the body of an Entry node, which has no operands and
 * no results, and does nothing when the main block runs. These nodes come last in the main block.
 * Entry points share no tensors, and each is lent its inputs by its caller. Where there are
 * several, a block's name is the one that it is called by. verify/rewrite/entry.h makes one a graph
 * of its own, to run it. */
#ifndef MR_ENGINE_GRAPH_ENTRY_H
#define MR_ENGINE_GRAPH_ENTRY_H

#include "engine/graph/graph.h"

/* Appends an Entry node to the main block and gives its empty body. NULL when out of memory. */
mr_block *mr_graph_add_entry(mr_graph *graph, const char *name);

bool mr_node_is_entry(const mr_node *node);
bool mr_block_is_entry(const mr_block *block);

/* The entry point that a block is, or lies in. */
const mr_block *mr_block_entry(const mr_block *block);

/* The entry point after `entry`, or NULL after the last. */
const mr_block *mr_entry_next(const mr_graph *graph, const mr_block *entry);

/* The position of its first node. The others follow without a break. */
static inline int mr_entry_first_position(const mr_block *entry)
{
    return entry->owner ? entry->owner->position + 1 : 0;
}

#endif
