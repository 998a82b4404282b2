/* Which values a tensor may hold, judged by the use that a graph makes of it. */
#ifndef MR_VERIFY_ARRAYS_USAGE_H
#define MR_VERIFY_ARRAYS_USAGE_H

#include "engine/op/operand_domain.h"

typedef struct mr_usage {
    mr_values values;
    bool from_body; /* every restriction crossed the inputs or outputs of a body */
} mr_usage;

/* One usage for each tensor of an inferred graph, by id. Unknown dimensions count as 1. NULL when
 * out of memory. */
mr_usage *mr_usages_find(mr_arena *arena, const mr_graph *graph);

#endif
