/* Equal scores may be ranked in any order, and so may everything that is looked up by rank. */
#ifndef MR_VERIFY_NOISE_TIES_H
#define MR_VERIFY_NOISE_TIES_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

/* The ranked scores of one node, along their last axis. */
typedef struct mr_ranking {
    const mr_array *scores;
    double margin;        /* scores that are no further apart are tied */
    const char **outputs; /* the names of those that are computed from the node, each once */
    size_t output_count;
} mr_ranking;

/* Sets the outputs. False when out of memory. */
bool mr_ranking_follow(mr_ranking *ranking, mr_arena *arena, const mr_graph *graph,
                       const mr_node *node);

/* See mr_noise_untie. */
bool mr_ranking_untie(const mr_ranking *ranking, mr_tensor_map *actual,
                      const mr_tensor_map *expected);

#endif
