/* Recording reference cases, and verifying versions against them. */
#ifndef MR_API_CASES_H
#define MR_API_CASES_H

#include "api/executor.h"
#include "api/workspace.h"
#include "verify/cases/record.h"
#include "verify/cases/suite.h"

/* mr_record with the executor's producer and memory limit. */
mr_status mr_record_from(mr_recording *out, mr_loaded_model *loaded, const mr_executor *executor,
                         mr_record_options options, mr_error *err);

typedef struct mr_verify_options {
    mr_strings refs;       /* each must have a case; if empty, the latest version of every model */
    const char *case_name; /* NULL for all */
    size_t shard_index;    /* from 0 */
    size_t shard_count;    /* 0 for all cases */
    mr_executor executor;
    mr_suite_options suite;
    const char *junit_path;
    bool stored_only;
    /* For refs that are model files, and so have no cases. */
    const char *inputs_path;
    const mr_tensor_map *inputs; /* as in mr_series_options */
    bool seeded;
    uint64_t seed;
    mr_stepping stepping;
    mr_load_options load;
} mr_verify_options;

/* Free its suite, whether or not the call succeeded. */
typedef struct mr_verify_result {
    mr_suite suite;
    size_t passed;
    size_t failed;                /* including the cases that could not be run */
    const mr_suite_case *not_run; /* the first of those, or NULL */
} mr_verify_result;

/* Fails with MR_NOT_FOUND if there is nothing to verify. A case that fails or cannot be run is a
 * result. The executor replaces options->suite.open_producer, unless the caller has set that. */
mr_status mr_verify(mr_verify_result *out, mr_workspace *workspace, const mr_verify_options *given,
                    mr_error *err);

#endif
