/* Sorting for operators. qsort cannot be stopped, and takes memory outside the run's budget. */
#ifndef MR_ENGINE_OP_LOOPS_SORT_H
#define MR_ENGINE_OP_LOOPS_SORT_H

#include <stdint.h>

typedef struct mr_ranked {
    uint64_t key;
    int64_t index;
} mr_ranked;

typedef int mr_ranked_order(const mr_ranked *a, const mr_ranked *b, const void *context);

/* By key, and then by index. It takes no context. */
int mr_by_key(const mr_ranked *a, const mr_ranked *b, const void *context);

/* `spare` has room for half of them, and `cost` is that of one comparison. If the run is stopped,
 * the items are all still there, in some order. */
void mr_loop_sort(mr_ranked *items, mr_ranked *spare, int64_t count, mr_ranked_order *order,
                  const void *context, int64_t cost);

#endif
