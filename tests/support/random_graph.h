/* Random graphs and random targets, as text, so that a failure can be pasted into a test.
 *
 * A graph is valid and has small, known shapes. Its nodes are element-wise operators, reshapings,
 * slices, transposes, broadcasts, Concats, shape queries, a few that read at other positions, and
 * If, Loop and Scan. They prefer to use the same few tensors, so that hazards are common. */
#ifndef MR_TESTS_RANDOM_GRAPH_H
#define MR_TESTS_RANDOM_GRAPH_H

#include "base/text.h"

enum {
    RANDOM_MAX_CONDITIONS = 3
};

typedef struct random_graph_options {
    int most_nodes; /* in the main block, beside the first */
    bool bodies;
    bool copies; /* Copy nodes, which no model file can hold */
    /* Inputs h0 and h1 with outputs g0 and g1 of their shapes, chains of weights, and loops that
     * carry two values and may not run. */
    bool state;
} random_graph_options;

/* Appends a graph in the notation of graph_text.h. It starts with "input x: float32[4,4];". Each
 * If, and with `state` each Loop, has an input of its own as its condition, c0, c1 and so on;
 * returns their number. */
int random_graph(mr_text *out, uint64_t seed, random_graph_options options);

/* Appends a target file about the operators of those graphs. With state it may also bind g* to h*,
 * fold constants, want distinct outputs, and have rules for later results and for bodies. */
void random_target(mr_text *out, uint64_t seed, bool with_state);

/* A number in [0, count), from a state that may start as any seed. */
int random_below(uint64_t *state, int count);

#endif
