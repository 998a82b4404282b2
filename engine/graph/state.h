/* State: an output of one call that is an input of the next, written OUT=IN. A `*` stands for the
 * same part of both names, as in present.*=past_key_values.*. */
#ifndef MR_ENGINE_GRAPH_STATE_H
#define MR_ENGINE_GRAPH_STATE_H

#include "engine/graph/graph.h"

typedef struct mr_state_pattern {
    const char *output;
    const char *input;
} mr_state_pattern;

typedef struct mr_state_pair {
    const mr_tensor *output;
    const mr_tensor *input;
} mr_state_pair;

typedef struct mr_state_pairs {
    mr_state_pair *items;
    size_t count;
    const char **lacking; /* a sentence for each pair that is named and that the graph lacks */
    size_t lacking_count;
} mr_state_pairs;

/* Fails unless both names have one `*`, or neither has any. */
mr_status mr_state_pattern_check(const mr_state_pattern *pattern, mr_error *err);

/* The pairs that checked patterns name. Fails if an input or an output is in two different ones. */
mr_status mr_state_pairs_find(mr_state_pairs *out, mr_arena *arena, const mr_graph *graph,
                              const mr_state_pattern *patterns, size_t count, mr_error *err);

#endif
