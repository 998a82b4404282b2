/* How the library, which never prints, tells its caller about things short of failure. */
#ifndef MR_BASE_OBSERVER_H
#define MR_BASE_OBSERVER_H

#include <stdint.h>

#include "base/error.h"

/* Either function may be NULL, and so may any pointer to an observer. */
typedef struct mr_observer {
    void (*notice)(void *context, const char *message);
    /* `total` is -1 when unknown. The last call for a task has done == total. */
    void (*progress)(void *context, const char *task, int64_t done, int64_t total);
    void *context;
} mr_observer;

void mr_notice(const mr_observer *observer, const char *format, ...) MR_PRINTF(2, 3);
void mr_progress(const mr_observer *observer, const char *task, int64_t done, int64_t total);

#endif
