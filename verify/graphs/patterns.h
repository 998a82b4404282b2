/* The patterns of nodes that runtimes fuse, fold or rewrite. */
#ifndef MR_VERIFY_GRAPHS_PATTERNS_H
#define MR_VERIFY_GRAPHS_PATTERNS_H

#include "verify/graphs/builder.h"

/* The enumerated graphs: each pattern by itself, and with each inner tensor as an output or read
 * again. The index wraps around, and the seed chooses the sizes and values. `out` is zeroed if the
 * graph cannot be built. */
size_t mr_pattern_count(void);
mr_status mr_example_of_pattern(mr_example *out, size_t index, uint64_t seed, mr_error *err);

/* Any pattern on `x`. Unless the builder is plain, it may only nearly match. Gives the last result,
 * and a refusal leaves nothing behind. */
mr_tensor *mr_build_pattern(mr_builder *b, mr_tensor *x);

#endif
