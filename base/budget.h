/* The time and memory that a run may use. A budget belongs to the threads that do the run, so the
 * allocators and the innermost loops reach it without an argument. Outside a run there is none,
 * and nothing is stopped or refused. */
#ifndef MR_BASE_BUDGET_H
#define MR_BASE_BUDGET_H

#include <stdatomic.h>
#include <stdint.h>

#include "base/deadline.h"

enum {
    /* The work between two looks at the clock, in arithmetic operations: 0.1 to 30 ms. */
    MR_POLL_COST = 1 << 23
};

typedef struct mr_budget {
    mr_deadline deadline;
    int64_t limit_bytes;
    _Atomic int64_t used_bytes;
    _Atomic int64_t refused_bytes; /* the last request that did not fit */
    _Atomic int64_t left_bytes;    /* at that time */
    atomic_bool stopped;
} mr_budget;

/* Makes `budget`, which may be NULL, this thread's. */
void mr_budget_use(mr_budget *budget);
mr_budget *mr_budget_current(void);

/* Ends the use of this thread's budget, and returns the status of the run. One that was stopped or
 * ended late fails, and one that ran out of memory at the limit says so. */
mr_status mr_budget_end(mr_status status, mr_error *err);

/* For long loops: counts about `cost` operations, and says whether the time is up or an interrupt
 * has come. The loop then just ends. Its results are undefined, and the run fails. */
bool mr_should_stop(int64_t cost);

/* The same for the condition of a loop over elements, where a call for each would be felt. */
static inline bool mr_keeps_going(int64_t element)
{
    return (element & 1023) != 1023 || !mr_should_stop(1 << 16);
}

/* Fails if a loop has been told to stop. It must precede any use of that loop's results as sizes
 * or addresses, and any keeping of them for a later run. */
mr_status mr_budget_check(mr_error *err);

/* What the limit leaves; INT64_MAX without a budget. */
int64_t mr_budget_left_bytes(void);

/* Counts memory as used, unless it does not fit. */
bool mr_budget_take(int64_t size_bytes);

/* Counts memory as used whether it fits or not, or, with a negative size, as free again. */
void mr_budget_add(int64_t size_bytes);

/* Fails with MR_LIMIT: "`what` would take 1.0 GB, but the memory limit of 100 MB leaves 99 MB". A
 * negative size is one that overflowed. */
mr_status mr_fail_memory_limit(mr_error *err, const char *what, int64_t size_bytes,
                               int64_t limit_bytes, int64_t left_bytes);

#endif
