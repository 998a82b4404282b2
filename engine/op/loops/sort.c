/* A merge sort. */
#include "engine/op/loops/sort.h"

#include <string.h>

#include "base/budget.h"

enum {
    POLLED_ITEMS = 64
};

int mr_by_key(const mr_ranked *a, const mr_ranked *b, const void *context)
{
    (void)context;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void mr_loop_sort(mr_ranked *items, mr_ranked *spare, int64_t count, mr_ranked_order *order,
                  const void *context, int64_t cost)
{
    if (count < 2 || (count >= POLLED_ITEMS && mr_should_stop(0)))
        return;
    const int64_t half = count / 2;
    mr_loop_sort(items, spare, half, order, context, cost);
    mr_loop_sort(items + half, spare, count - half, order, context, cost);
    memcpy(spare, items, (size_t)half * sizeof *items);
    int64_t left = 0;
    int64_t right = half;
    int64_t to = 0;
    for (; left < half && right < count; to++) {
        if (to % POLLED_ITEMS == POLLED_ITEMS - 1 && mr_should_stop(POLLED_ITEMS * cost))
            break;
        items[to] =
            order(&items[right], &spare[left], context) < 0 ? items[right++] : spare[left++];
    }
    memcpy(items + to, spare + left, (size_t)(half - left) * sizeof *items);
}
