/* Stopping long work: time-outs and Ctrl-C. */
#ifndef MR_BASE_DEADLINE_H
#define MR_BASE_DEADLINE_H

#include <stdbool.h>

#include "base/error.h"

/* A zeroed deadline never passes, but still notices an interrupt. */
typedef struct mr_deadline {
    double at_seconds;
    double allowed_seconds;
} mr_deadline;

/* Seconds on a monotonic clock. */
double mr_now(void);

/* A deadline that starts now; none if `seconds` is 0. */
mr_deadline mr_deadline_after(double seconds);

/* Fails with MR_INTERRUPTED or MR_LIMIT. `what` is the subject of the message: "the query". */
mr_status mr_deadline_check(const mr_deadline *deadline, const char *what, mr_error *err);

/* Asks all work in this process to stop. Safe in a signal handler. */
void mr_interrupt_set(bool interrupted);
bool mr_interrupted(void);

#endif
