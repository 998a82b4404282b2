/* Cloning part of a graph as a graph of its own. */
#ifndef MR_VERIFY_REWRITE_EXTRACT_H
#define MR_VERIFY_REWRITE_EXTRACT_H

#include "verify/model/loaded.h"

/* Which part. Tensors and nodes are those of the main block; a node brings its bodies along. */
typedef struct mr_cut {
    /* The inputs. If there are any, and `nodes` is NULL, the part may need no others. */
    const mr_tensor *const *from;
    size_t from_count;
    /* The outputs. If there are none: the results of `nodes` that are needed outside them or by
     * nothing, else the graph's outputs that depend on `from`. */
    const mr_tensor *const *to;
    size_t to_count;
    /* NULL, or by position the nodes to stay within. What they need from others becomes an input,
     * unless it is a constant. */
    const bool *nodes;
} mr_cut;

/* Makes an inferred graph of what the cut's outputs need. Its tensors keep their origins, and it
 * borrows the weights of `graph`, which must outlive it. Bound dimensions become fixed. */
mr_status mr_extract_graph(mr_graph **out, const mr_graph *graph, const mr_cut *cut, mr_error *err);

/* Adds that part of a stored version as the next version of `model`, and analyses it. */
mr_status mr_extract_model(mr_version *out, const mr_loaded_model *loaded, const mr_cut *cut,
                           const char *model, mr_error *err);

#endif
