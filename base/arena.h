/* An arena hands out memory that is all released at once. */
#ifndef MR_BASE_ARENA_H
#define MR_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* A zeroed arena is empty and has no limit. */
typedef struct mr_arena {
    struct mr_arena_page *page;
    size_t held_bytes;
    size_t limit_bytes; /* if not 0, allocations that would hold more than this fail */
} mr_arena;

/* Memory aligned to 64 bytes. A large block asks for huge pages, which cost a fraction of the time
 * to fault in. NULL if there is none to be had, or none in the budget of the thread's run. */
void *mr_allocate_bulk(size_t size_bytes);
void mr_free_bulk(void *memory);

/* Zeroed memory for `count` items, aligned for any C type. NULL if there is none to be had;
 * never NULL merely because `count` is 0. */
void *mr_arena_alloc(mr_arena *arena, size_t count, size_t item_bytes);

/* Memory for vector kernels: aligned to 64 bytes and not zeroed. */
void *mr_arena_buffer(mr_arena *arena, size_t count, size_t item_bytes);

/* Copies, each followed by a NUL. */
void *mr_arena_copy(mr_arena *arena, const void *bytes, size_t size_bytes);
char *mr_arena_string(mr_arena *arena, const char *text);
char *mr_arena_format(mr_arena *arena, const char *format, ...) MR_PRINTF(2, 3);

/* Makes room for one more item in an array that starts as NULL and grows only through this
 * function. `items` is the address of the array's pointer. The new item is zeroed. */
bool mr_arena_grow(mr_arena *arena, void *items, size_t count, size_t item_bytes);

/* Forgets all allocations but keeps the largest page, so that a loop stops calling malloc. */
void mr_arena_reset(mr_arena *arena);
void mr_arena_free(mr_arena *arena);

#endif
