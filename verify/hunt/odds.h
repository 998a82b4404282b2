/* What a runtime has refused or got wrong, so that a search draws less of it.
 *
 * A node has features, such as its operator at one rank or with one value of an attribute, and a
 * graph has one for each way in which two of its nodes meet. Each feature counts the runs that it
 * passed and the failures that it was blamed for. */
#ifndef MR_VERIFY_HUNT_ODDS_H
#define MR_VERIFY_HUNT_ODDS_H

#include "engine/graph/graph.h"

/* Zero it, but for the seed. Running out of memory only makes it forget. */
typedef struct mr_odds {
    uint64_t random;
    mr_map tallies;
    mr_arena arena;
} mr_odds;

void mr_odds_pass(mr_odds *odds, const mr_graph *graph);

/* Blames a graph that has been shrunk: its node, or if it has several the ways in which they meet.
 * `weight` is 1 for a failure that is cheap to meet again. */
void mr_odds_blame(mr_odds *odds, const mr_graph *graph, double weight);

/* Seeded decisions, which are true for whatever has not failed. The first is an mr_node_filter. */
bool mr_odds_allow_node(void *odds, const mr_node *node);
bool mr_odds_allow_links(mr_odds *odds, const mr_graph *graph);

void mr_odds_free(mr_odds *odds);

#endif
