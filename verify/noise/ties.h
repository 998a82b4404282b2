/* Equal scores may be ranked in any order, and so may everything that is looked up by rank. */
#ifndef MR_VERIFY_NOISE_TIES_H
#define MR_VERIFY_NOISE_TIES_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

/* What one node ranks. Its entries are the elements of a TopK, or the rows of a suppression. */
typedef struct mr_ranking {
    const mr_node *node;
    const mr_tensor *scored;  /* whose noise decides what is a tie */
    const mr_tensor *indices; /* or NULL */
    double margin;            /* scores that are no further apart are tied */

    mr_shape shape;       /* of the entries */
    int axis;             /* of the scores, along which they are ranked */
    int64_t stride;       /* from an entry to that of the next rank */
    double *scores;       /* for each entry */
    int64_t *lines;       /* for each entry: equal for those that are ranked together */
    const char **outputs; /* the names of those that are computed from the node, each once */
    size_t output_count;
} mr_ranking;

/* Sets the first three members. False if the node ranks nothing. */
bool mr_ranking_of(mr_ranking *out, const mr_node *node);

/* Whether the node gives rows of image, class and box, as NonMaxSuppression does. */
bool mr_ranking_suppresses(const mr_ranking *ranking);

/* Sets the last six, from the engine's values of `scored` and `indices`. False when out of memory.
 */
bool mr_ranking_follow(mr_ranking *ranking, mr_arena *arena, const mr_graph *graph,
                       const mr_tensor_map *values);

/* See mr_noise_untie. */
bool mr_ranking_untie(const mr_ranking *ranking, mr_tensor_map *actual,
                      const mr_tensor_map *expected);

#endif
