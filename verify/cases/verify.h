/* Comparing a producer's outputs with one recording. */
#ifndef MR_VERIFY_CASES_VERIFY_H
#define MR_VERIFY_CASES_VERIFY_H

#include "verify/arrays/compare.h"
#include "verify/cases/producer.h"

typedef struct mr_case_options {
    mr_tolerance tolerance; /* what it gives replaces the case's own */
    bool exact;
    const mr_observer *observer;
} mr_case_options;

typedef struct mr_checked_array {
    const char *name;
    mr_comparison comparison;
} mr_checked_array;

typedef struct mr_outcome {
    bool passed;
    const char *error;         /* why there were no outputs to compare; else NULL */
    mr_checked_array *outputs; /* one for each reference */
    size_t output_count;
    double max_error; /* negative if no values could be compared */
    /* If the case failed and has layers: those that could be compared, in execution order, and the
     * first of them that differs, or NULL. */
    mr_checked_array *layers;
    size_t layer_count;
    const mr_checked_array *divergence;
    const char *diverging_node; /* that made it, as "name (Conv, step 3)" */
    /* If the case failed and the engine has been corrected since it made the reference: in what,
     * and how to record again. Else NULL. */
    const char *doubt;
} mr_outcome;

/* A mismatch, or a producer that fails on these inputs, is an outcome and not a failure. The
 * outcome lives in `arena`. Only reads the store: see mr_result_add. */
mr_status mr_verify_case(mr_outcome *out, mr_arena *arena, const mr_loaded_model *loaded,
                         const mr_recording *recording, mr_producer *producer,
                         const mr_case_options *options, mr_error *err);

/* Appends a line for each thing that is wrong; nothing if the case passed. */
void mr_outcome_describe(mr_text *out, const mr_outcome *outcome);

#endif
