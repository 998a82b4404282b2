/* A suite is the cases that one command verifies, of any number of versions. */
#ifndef MR_VERIFY_CASES_SUITE_H
#define MR_VERIFY_CASES_SUITE_H

#include "verify/cases/verify.h"

typedef struct mr_suite_case {
    const mr_version *version; /* the cases of one version share it, and follow each other */
    mr_recording recording;

    /* Set by mr_suite_run. */
    bool done;
    mr_status status;   /* unless MR_OK, the case could not be tried, and outcome.error says why */
    mr_outcome outcome; /* has not passed then either */
    const char *runner; /* the producer's name */
    const char *override; /* the options that replaced the case's tolerance, or NULL */
    double seconds;
    const char **notices; /* kept until the case is reported */
    size_t notice_count;
    mr_arena arena;
} mr_suite_case;

/* A zeroed suite is empty. */
typedef struct mr_suite {
    mr_suite_case *cases;
    size_t count;
    mr_arena arena;
} mr_suite;

/* Adds every case that applies to a version, or only the case `name`. That may be nothing. */
mr_status mr_suite_add(mr_suite *suite, mr_store *store, const mr_version *version,
                       const char *name, mr_error *err);

/* Keeps shard `index` of `count`, counted from 0. The shards have about equal costs, and depend on
 * nothing but the models and cases, so that each case is in exactly one wherever they are made. */
mr_status mr_suite_shard(mr_suite *suite, mr_store *store, size_t index, size_t count,
                         mr_error *err);

typedef struct mr_suite_options {
    int jobs;           /* cases verified at once; 0 is 1 */
    const char *target; /* NULL for each version's own */
    mr_case_options compare;
    /* May be called from several threads at once. The producer is used by one. */
    mr_status (*open_producer)(mr_producer **out, void *context, mr_loaded_model *loaded,
                               const mr_observer *observer, mr_error *err);
    void *producer_context;
    /* Called for each case in the suite's order, on the caller's thread, as are notices. May be
     * NULL. */
    void (*report)(void *context, const mr_suite_case *done);
    void *context;
} mr_suite_options;

/* Verifies every case, whatever happens to the others, and keeps the results if the store is
 * writable. Fails only if it is interrupted or cannot keep them. */
mr_status mr_suite_run(mr_suite *suite, mr_store *store, const mr_suite_options *options,
                       mr_error *err);

/* Appends the options that give a tolerance, as in "--atol 0.001". */
void mr_tolerance_describe(mr_text *out, const mr_tolerance *tolerance);

/* Sets the case's `override` to the options that give this tolerance, if it gives anything. */
mr_status mr_suite_note_override(mr_suite_case *item, const mr_tolerance *given, mr_error *err);

void mr_suite_free(mr_suite *suite);

#endif
