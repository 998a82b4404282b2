/* The thread pool. Work is split over outputs and never over a sum, so the number of threads
 * cannot change a bit. */
#ifndef MR_ENGINE_KERNELS_POOL_H
#define MR_ENGINE_KERNELS_POOL_H

#include <stdint.h>

#include "base/error.h"

typedef struct mr_pool mr_pool;

/* Does items [begin, end). `worker` is below mr_pool_threads and picks the thread's scratch. */
typedef void mr_task(void *context, int64_t begin, int64_t end, int worker);

/* With 0 threads, as many as the process may really use. */
mr_status mr_pool_new(mr_pool **out, int threads, mr_error *err);
void mr_pool_free(mr_pool *pool);

/* 1 for a NULL pool. */
int mr_pool_threads(const mr_pool *pool);

/* Does items [0, count) and returns when all are done. `item_cost` is roughly the arithmetic
 * operations in one item; work too small to be worth sharing stays on the calling thread, and
 * so does a call from within a task, where `worker` is then the calling task's.
 * Once the run must stop, the items that are left are skipped: see base/budget.h. A task whose
 * single item can be long asks mr_should_stop itself. */
void mr_pool_for(mr_pool *pool, int64_t count, int64_t item_cost, mr_task *task, void *context);

#endif
