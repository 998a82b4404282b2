/* Fitting a guard to the patterns in which a writer did damage and those in which it did not. */
#ifndef MR_VERIFY_PROBE_GUARD_H
#define MR_VERIFY_PROBE_GUARD_H

#include "verify/probe/harness.h"

enum {
    MR_MAX_PATTERNS = 320
};

/* Every pattern that tells guards apart, the simplest first, and the clauses that block each. */
typedef struct mr_pattern_set {
    mr_pattern patterns[MR_MAX_PATTERNS];
    uint32_t blocked_by[MR_MAX_PATTERNS]; /* bit c: clause c is false for the pattern's writer */
    size_t count;
} mr_pattern_set;

mr_status mr_pattern_set_make(mr_pattern_set *out, mr_error *err);

typedef struct mr_guard_doubts {
    size_t unexplained;     /* patterns that went right although the guard lets the write happen */
    bool assumed_constants; /* the guard excludes constants, which no pattern could show */
} mr_guard_doubts;

/* Appends a `when` that holds in every pattern that went wrong, and in as few as it can of those
 * that went right; nothing if there is no guard. */
mr_guard_doubts mr_guard_fit(mr_text *when, const mr_pattern_set *set,
                             const mr_test_outcome *outcomes);

#endif
