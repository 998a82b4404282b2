/* Which values a tensor may hold, judged by the use that a graph makes of it. */
#ifndef MR_VERIFY_ARRAYS_USAGE_H
#define MR_VERIFY_ARRAYS_USAGE_H

#include "engine/graph/graph.h"

typedef enum mr_usage_kind {
    MR_USAGE_ANY,
    MR_USAGE_RANGE,     /* each element lies in [low, high] */
    MR_USAGE_AXES,      /* distinct axes */
    MR_USAGE_NEW_SHAPE, /* a shape for any number of elements */
    MR_USAGE_PARTS      /* sizes that add up to `high` */
} mr_usage_kind;

typedef struct mr_usage {
    mr_usage_kind kind;
    double low;
    double high;
} mr_usage;

/* One usage for each tensor of an inferred graph, by id. Unknown dimensions count as 1. NULL when
 * out of memory. */
mr_usage *mr_usages_find(mr_arena *arena, const mr_graph *graph);

#endif
