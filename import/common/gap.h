/* A gap is a part of a model that its analysis does not cover, or covers only on an assumption.
 * docs/sql.md lists the kinds. */
#ifndef MR_IMPORT_COMMON_GAP_H
#define MR_IMPORT_COMMON_GAP_H

#include <stdint.h>

#include "base/arena.h"

/* Stands for a gap that holds hazards, wherever hazards are listed. */
#define MR_NOT_CHECKED "not-checked"

/* What closes a gap. Stores hold these numbers. */
typedef enum mr_remedy {
    MR_REMEDY_NONE,
    MR_REMEDY_FIX,
    MR_REMEDY_TODAYS_TARGET,
    MR_REMEDY_IMPORT_AGAIN
} mr_remedy;

typedef struct mr_gap {
    const char *kind;
    const char *reason;
    int64_t hazard_count; /* of those that are known to lie in it, which the analysis lacks */
    mr_remedy remedy;
    const char *command; /* or NULL: the remedy for a loaded model, to be pasted into a shell */
} mr_gap;

/* Running out of memory is remembered in `failed`. */
typedef struct mr_gaps {
    mr_arena *arena;
    mr_gap *items;
    size_t count;
    bool failed;
    bool lacks_subgraphs; /* the model's file has some that the graph does not hold */
} mr_gaps;

/* A NULL `reason` is taken to come from a failed allocation. */
static inline void mr_gaps_add(mr_gaps *gaps, mr_gap gap)
{
    if (gap.reason && mr_arena_grow(gaps->arena, &gaps->items, gaps->count, sizeof gap))
        gaps->items[gaps->count++] = gap;
    else
        gaps->failed = true;
}

/* The gap as one line. NULL when out of memory. */
static inline const char *mr_gap_text(mr_arena *arena, const mr_gap *gap)
{
    return mr_arena_format(arena, "not checked: %s%s%s", gap->reason,
                           gap->command ? "; remedy: " : "", gap->command ? gap->command : "");
}

#endif
