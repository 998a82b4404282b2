/* The limits past which a model is refused. docs/limits.md states them for users. */
#ifndef MR_BASE_LIMITS_H
#define MR_BASE_LIMITS_H

enum {
    MR_MAX_RANK = 16,
    MR_MAX_NESTING = 32,
    MR_MAX_NODES = 5000000
};

#endif
