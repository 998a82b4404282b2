/* Seeded random graphs. */
#ifndef MR_VERIFY_GRAPHS_DRAW_H
#define MR_VERIFY_GRAPHS_DRAW_H

#include "verify/graphs/builder.h"

typedef struct mr_draw_options {
    mr_strings ops; /* the operators to draw, where one may stand several times; none for all */
    /* At most this many operators or patterns are applied. Each may take several nodes. */
    int max_steps;
    /* Float32 images at opset 13 or the first that has all of `ops`, with common attributes written
     * out, and much fan-out. Every node is one of `ops`. */
    bool plain;
    mr_node_filter *allows; /* or NULL */
    void *context;
} mr_draw_options;

/* `out` is zeroed if every node that was tried was refused. */
mr_status mr_example_draw(mr_example *out, uint64_t seed, const mr_draw_options *options,
                          mr_error *err);

#endif
