/* Comparing a producer's outputs with one recording. */
#ifndef MR_VERIFY_CASES_VERIFY_H
#define MR_VERIFY_CASES_VERIFY_H

#include "verify/cases/series.h"
#include "verify/noise/judge.h"

typedef struct mr_case_options {
    mr_tolerance tolerance; /* what it gives replaces the case's own */
    bool exact;
    mr_stepping stepping;      /* if it is given for a stored case, it must be that case's own */
    bool judges_passes;        /* measure the noise even for a case that passes a fixed tolerance */
    mr_session_options limits; /* for the engine's runs that measure it */
    mr_examiner *examine;      /* of a failure that is beyond the noise; or NULL */
    const void *examiner_context;
    bool
        runs_once; /* under a fixed tolerance, the producer is not run again to examine a failure */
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
    bool measured; /* the tolerance was */
    /* Under a fixed tolerance it has no say, and no verdict if the engine cannot run the model. */
    mr_judgement judgement;
    bool unexamined;  /* a measured tolerance would look for a culprit */
    double max_error; /* negative if no values could be compared */
    /* If the case failed and has layers: the first of them that differs, or NULL. */
    const mr_checked_array *divergence;
    const char *diverging_node; /* its maker, as "name (Conv, step 3)", unless another is blamed */
    /* If the case failed and the engine has been corrected since it made the reference: in what,
     * and how to record again. Else NULL. */
    const char *doubt;
    /* A case with samples or steps ends at the first that fails, which the rest is then about. */
    int64_t sample_count; /* 0 for a single run */
    bool has_state;
    const char *failed_at; /* as "step 7 (7.npz)"; or NULL */
    int64_t wrong_sample;  /* if so */
} mr_outcome;

/* A mismatch, or a producer that fails on these inputs, is an outcome and not a failure. The
 * outcome lives in `arena`. Only reads the store: see mr_result_add. */
mr_status mr_verify_case(mr_outcome *out, mr_arena *arena, const mr_loaded_model *loaded,
                         const mr_recording *recording, mr_producer *producer,
                         const mr_case_options *options, mr_error *err);

/* As above. Unless the inputs are the recording's, the engine's outputs for them are the
 * references, no store is needed, and of the recording only the name and the tolerance count. */
mr_status mr_verify_inputs(mr_outcome *out, mr_arena *arena, const mr_loaded_model *loaded,
                           const mr_recording *recording, const mr_series *inputs,
                           mr_producer *producer, const mr_case_options *options, mr_error *err);

/* "3 samples  max error 1e-06", or as much of that as is known. */
mr_label mr_outcome_summary(const mr_outcome *outcome);

/* Appends a line for each thing that is wrong, or that makes a pass doubtful. */
void mr_outcome_describe(mr_text *out, const mr_outcome *outcome);

/* That text and the errors by layer, as a store keeps them for a failure: JSON such as
 * {"text": "...", "own": true, "layers": [[NAME, ERROR, NOISE, FAILS]]}, with null for a number
 * that is not finite. NULL when out of memory. */
const char *mr_outcome_details(mr_arena *arena, const mr_outcome *outcome);

#endif
