/* The arrays of a recording, as rows that name their content. Private to repo/. */
#ifndef MR_REPO_CASES_ARRAYS_H
#define MR_REPO_CASES_ARRAYS_H

#include "repo/cases.h"

mr_status mr_recording_store(mr_store *store, int64_t recording_id, int64_t sample, mr_part part,
                             const mr_tensor_map *arrays, mr_error *err);

#endif
