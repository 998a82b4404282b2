/* Packing buffers with known lifetimes into one arena. */
#ifndef MR_ENGINE_RUNTIME_ARENA_PLANNER_H
#define MR_ENGINE_RUNTIME_ARENA_PLANNER_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A buffer is live from step `first` to step `last`, both included. */
typedef struct mr_arena_item {
    int64_t size_bytes;
    int first;
    int last;
    int64_t offset; /* set by mr_pack */
} mr_arena_item;

/* Gives each buffer an offset that is a multiple of `alignment`, so that buffers which are live
 * together share no byte, and reports the size of the arena. */
mr_status mr_pack(int64_t *arena_bytes, mr_arena_item *buffers, size_t count, int64_t alignment,
                  mr_error *err);

/* The most bytes live at once, below which no packing can go. */
mr_status mr_pack_lower_bound(int64_t *out, const mr_arena_item *buffers, size_t count,
                              mr_error *err);

#endif
