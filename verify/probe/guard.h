/* Fitting a guard to the patterns in which a writer did damage and those in which it did not. */
#ifndef MR_VERIFY_PROBE_GUARD_H
#define MR_VERIFY_PROBE_GUARD_H

#include "verify/probe/test_graph.h"

enum {
    MR_MAX_PATTERNS = 320
};

/* A set of clauses, one bit each, all of which must hold. */
typedef uint32_t mr_guard;

/* The bits of two clauses. The second needs the term `only_reads`. */
enum {
    MR_CLAUSE_SOLE_READER = 1,
    MR_CLAUSE_ALL_IN_PLACE = 2
};

typedef enum mr_test_outcome {
    MR_TEST_NOT_RUN,
    MR_TEST_RIGHT,
    MR_TEST_WRONG,
    MR_TEST_REFUSED, /* as not supported */
    MR_TEST_BROKEN   /* it gave no outputs for another reason */
} mr_test_outcome;

/* Every pattern that tells guards apart, the simplest first. */
typedef struct mr_pattern_set {
    mr_pattern patterns[MR_MAX_PATTERNS];
    mr_guard blocked_by[MR_MAX_PATTERNS]; /* the clauses that would keep its witness right */
    size_t count;
} mr_pattern_set;

void mr_pattern_set_list(mr_pattern_set *set);

/* The place of the first. */
size_t mr_pattern_with(const mr_pattern_set *set, mr_victim_use use);

/* Sets `blocked_by`. */
mr_status mr_pattern_set_analyse(mr_pattern_set *set, mr_error *err);

typedef struct mr_guard_fit {
    mr_guard guard;
    size_t unexplained;     /* patterns that went right although the guard lets the write happen */
    bool assumed_constants; /* the guard excludes constants, which no pattern could show */
} mr_guard_fit;

/* A guard that holds in every pattern that went wrong, and in as few as it can of those that went
 * right. */
mr_guard_fit mr_fit_guard(const mr_pattern_set *set, const mr_test_outcome *outcomes);

/* Appends its clauses to a `when`, which may have some already. */
void mr_guard_write(mr_text *when, mr_guard guard);

#endif
