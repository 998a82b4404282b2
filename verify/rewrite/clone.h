/* Building one graph from the parts of another. A clone borrows the weights and attribute values
 * of its source, which must outlive it. */
#ifndef MR_VERIFY_REWRITE_CLONE_H
#define MR_VERIFY_REWRITE_CLONE_H

#include "engine/graph/graph.h"

typedef struct mr_cloner mr_cloner;

struct mr_cloner {
    const mr_graph *from;
    mr_graph *to;
    mr_tensor **tensors; /* by id in `from` */
    mr_tensor **reads;   /* likewise: what its readers will read, which starts as its clone */
    mr_block **blocks;   /* by id in `from` */
    mr_node **nodes;     /* by position in `from` */
    /* Called for each node of a block. It is mr_clone_node unless the caller changes it. */
    mr_status (*visit)(mr_cloner *cloner, mr_block *block, const mr_node *node, mr_error *err);
    mr_arena arena;
};

/* Starts a graph with the symbols of `from`, and a clone of each tensor that `wanted` marks by
 * id, or of all if it is NULL. Close the cloner whether or not this succeeds. */
mr_status mr_cloner_open(mr_cloner *out, const mr_graph *from, const bool *wanted, mr_error *err);

/* Appends a clone of `node`, with its bodies, to `block`. */
mr_status mr_clone_node(mr_cloner *cloner, mr_block *block, const mr_node *node, mr_error *err);

/* Clones the inputs, nodes and outputs of a block into an empty one. */
mr_status mr_clone_block(mr_cloner *cloner, mr_block *block, const mr_block *from, mr_error *err);

/* Finishes and infers the new graph. */
mr_status mr_cloner_finish(mr_cloner *cloner, mr_error *err);

/* Hands the new graph over if `status` is MR_OK, else frees it. Returns `status`. */
mr_status mr_cloner_close(mr_graph **out, mr_cloner *cloner, mr_status status);

/* For each tensor, by id, whether it is an output of some block. NULL when out of memory. */
bool *mr_output_flags(mr_arena *arena, const mr_graph *graph);

#endif
