/* Running a model once, over samples or steps, or timing it. */
#ifndef MR_API_RUN_H
#define MR_API_RUN_H

#include "api/executor.h"
#include "api/workspace.h"
#include "verify/cases/series.h"

typedef struct mr_run_options {
    mr_executor executor;
    const char *inputs_path; /* NULL to generate the inputs from `seed` */
    uint64_t seed;
    mr_stepping stepping;
    mr_strings tensors;       /* names of tensors to give beside the outputs */
    const char *save_outputs; /* paths as for mr_arrays_write, or NULL */
    const char *save_inputs;
    size_t timed_runs; /* after the first, which packs weights and touches memory */
    const mr_observer *observer;
} mr_run_options;

/* Free it whether or not the call succeeded, before the model is closed. */
typedef struct mr_run_result {
    int64_t sample_count; /* or steps; 0 for a single run. The rest is about the last. */
    mr_tensor_map inputs;
    mr_tensor_map outputs;
    double median_seconds; /* of the timed runs */
    double min_seconds;
    double min_cpu_seconds; /* of all this process's threads together */
    int64_t arena_bytes;    /* negative unless the engine ran */
    mr_step_profile *steps; /* if the session profiles: each step's least time in a warm run */
    size_t step_count;
    mr_producer *producer; /* which the outputs and steps may borrow from */
} mr_run_result;

mr_status mr_run(mr_run_result *out, const mr_workspace *workspace, mr_loaded_model *loaded,
                 const mr_run_options *options, mr_error *err);
void mr_run_result_free(mr_run_result *result);

#endif
