/* From the plots in which a writer did damage, and those in which it did not, to its guard. */
#ifndef MR_VERIFY_PROBE_GUARD_H
#define MR_VERIFY_PROBE_GUARD_H

#include "verify/probe/harness.h"

enum {
    MR_MAX_PLOTS = 320
};

/* Every plot that tells guards apart, the simplest first, and what each clause makes of it. */
typedef struct mr_playbook {
    mr_plot plots[MR_MAX_PLOTS];
    uint32_t blocked_by[MR_MAX_PLOTS]; /* bit c: clause c is false for the plot's writer */
    size_t count;
} mr_playbook;

mr_status mr_playbook_make(mr_playbook *out, mr_error *err);

typedef struct mr_guard_doubts {
    size_t unexplained;     /* plots that went right although the guard lets the write happen */
    bool assumed_constants; /* the guard spares constants, which no plot could show */
} mr_guard_doubts;

/* Appends a `when` that holds in every plot that went wrong, and in as few as it can of those that
 * went right; nothing if there is no guard. */
mr_guard_doubts mr_guard_fit(mr_text *when, const mr_playbook *book, const mr_sight *sights);

#endif
