/* What differs between two graphs: in structure, in weights and in the values they compute. */
#ifndef MR_VERIFY_DIFF_DIFF_H
#define MR_VERIFY_DIFF_DIFF_H

#include "base/observer.h"
#include "engine/graph/tensor_map.h"
#include "verify/diff/match.h"

/* How far the elements of two arrays of one type and shape are apart. */
typedef struct mr_distance {
    int64_t compared;
    int64_t differing; /* in their bits */
    double largest;    /* infinite if a NaN or an infinity is on one side only */
    double relative;   /* the Euclidean norm of the change over that of the first array */
} mr_distance;

typedef struct mr_change {
    /* "added", "removed", "attribute", "operand", "order", "opset", "input" or "output" for
     * structure; "added", "removed", "type" or "values" for weights and values. */
    const char *kind;
    const char *name; /* in the first graph, unless only the second has it */
    const char *detail;
    mr_distance distance; /* for "values" */
} mr_change;

typedef struct mr_changes {
    mr_change *items;
    size_t count;
} mr_changes;

/* A zeroed diff is empty. Free its arena. It borrows names from the graphs. */
typedef struct mr_diff {
    mr_match match;
    mr_changes structure;
    mr_changes weights;
    int64_t renamed; /* nodes; a new name is no difference */

    /* Set by mr_diff_values. */
    mr_changes outputs;
    mr_changes first; /* at most one: the first tensor, in execution order, whose value differs */
    const char *not_run; /* why values could not be compared, or NULL */

    mr_arena arena;
} mr_diff;

/* Compares the structure and the weights of two inferred graphs. */
mr_status mr_diff_graphs(mr_diff *out, const mr_graph *a, const mr_graph *b, mr_error *err);

bool mr_diff_same(const mr_diff *diff);

typedef struct mr_diff_options {
    const mr_tensor_map *inputs; /* of the first graph; NULL to generate them from `seed` */
    uint64_t seed;
    double timeout_seconds; /* for each run; 0: none */
    int64_t watch_bytes;    /* how much of each graph's tensors to hold at once; 0: 256 MiB */
    const mr_observer *observer;
} mr_diff_options;

/* Then, unless they are the same, runs both on the same inputs. The engine runs them, so
 * hazards do not affect the values. A graph that the engine cannot run is a result, not a failure.
 */
mr_status mr_diff_values(mr_diff *diff, const mr_diff_options *options, mr_error *err);

#endif
