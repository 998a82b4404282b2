/* A memory plan: the bytes that each tensor of the main block has in some arena. It comes from a
 * model's own file, from a CSV file or from the planner. */
#ifndef MR_IMPORT_COMMON_PLAN_H
#define MR_IMPORT_COMMON_PLAN_H

#include <stdint.h>

#include "base/arena.h"

typedef struct mr_plan_entry {
    const char *tensor;
    int arena; /* tensors in different arenas never meet */
    int64_t offset;
    int64_t size_bytes;
    bool over_operands; /* its node schedules its own reads and writes, so they may overlap */
    long line;          /* in the file that it came from, or 0 */
} mr_plan_entry;

/* A zeroed plan is empty. Free it whether or not the call that fills it succeeded. */
typedef struct mr_plan {
    const char *origin; /* what messages call it */
    bool partial;       /* the runtime gives each result that is left out bytes of its own */
    mr_plan_entry *entries;
    size_t count;
    mr_arena arena;
} mr_plan;

/* Copies the name. Returns false when out of memory. */
bool mr_plan_add(mr_plan *plan, mr_plan_entry entry);
void mr_plan_free(mr_plan *plan);

#endif
