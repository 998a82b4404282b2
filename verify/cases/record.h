/* Recording a case for a stored version. */
#ifndef MR_VERIFY_CASES_RECORD_H
#define MR_VERIFY_CASES_RECORD_H

#include "verify/cases/series.h"

#define MR_DEFAULT_CASE "default"

/* Zeroed options record the default case with the engine. Given neither inputs nor a seed, a case
 * that exists keeps its inputs, state and tolerance, and a new one gets the inputs of seed 0. */
typedef struct mr_record_options {
    const char *name;
    const char *inputs_path;
    const mr_tensor_map *inputs; /* as in mr_series_options */
    bool seeded;
    uint64_t seed;
    mr_stepping stepping;
    int64_t memory_limit_bytes; /* for generated inputs; 0: what the process may use */
    mr_producer *producer;      /* NULL for the engine, which refuses hazards as MR_UNVERIFIED */
    bool layers;
    mr_tolerance tolerance;
    bool unless_held; /* add nothing if the family already has this very recording */
    const mr_observer *observer;
} mr_record_options;

/* Is one change to the store, which may be inside the caller's. The strings in `*out` live as
 * long as the model. */
mr_status mr_record(mr_recording *out, mr_loaded_model *loaded, const mr_record_options *options,
                    mr_error *err);

/* Records a test_data_set_N folder as the case of that name, with ONNX's tolerance, unless the
 * family already has it. Runs nothing, so the version may have hazards. */
mr_status mr_record_data_set(mr_recording *out, mr_loaded_model *loaded, const char *folder,
                             const mr_observer *observer, mr_error *err);

#endif
