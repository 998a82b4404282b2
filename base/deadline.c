#include "base/deadline.h"

#include <stdatomic.h>
#include <time.h>

static atomic_bool interrupt_asked;

double mr_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

mr_deadline mr_deadline_after(double seconds)
{
    return (mr_deadline){seconds > 0 ? mr_now() + seconds : 0, seconds};
}

mr_status mr_deadline_check(const mr_deadline *deadline, const char *what, mr_error *err)
{
    if (mr_interrupted())
        return mr_fail(err, MR_INTERRUPTED, "%s was interrupted", what);
    if (deadline && deadline->at_seconds > 0 && mr_now() > deadline->at_seconds)
        return mr_fail(err, MR_LIMIT, "%s ran past its time-out of %g s", what,
                       deadline->allowed_seconds);
    return MR_OK;
}

void mr_interrupt_set(bool interrupted)
{
    atomic_store(&interrupt_asked, interrupted);
}

bool mr_interrupted(void)
{
    return atomic_load_explicit(&interrupt_asked, memory_order_relaxed);
}
