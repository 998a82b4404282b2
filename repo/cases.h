/* Cases in the store. A case is a name within a model; each time it is recorded it gains a
 * recording: inputs, reference outputs and perhaps every layer. Recordings never change. */
#ifndef MR_REPO_CASES_H
#define MR_REPO_CASES_H

#include "engine/graph/state.h"
#include "engine/graph/tensor_map.h"
#include "repo/version.h"

typedef enum mr_tolerance_kind {
    MR_TOLERANCE_UNSET, /* which for a stored case is fixed */
    MR_TOLERANCE_FIXED,
    MR_TOLERANCE_MEASURED /* the model's own noise takes the place of rtol and atol */
} mr_tolerance_kind;

/* A zeroed tolerance leaves each type its defaults. */
typedef struct mr_tolerance {
    bool has_rtol;
    bool has_atol;
    double rtol;
    double atol;
    mr_dtype only; /* if set, the other types keep their defaults */
    mr_tolerance_kind kind;
    mr_dtype precision; /* the narrowest arithmetic that is allowed; unknown for the model's own */
} mr_tolerance;

/* Unknown unless the name is float32, float16 or bfloat16. */
mr_dtype mr_precision_named(const char *name);

/* Replaces what `change` gives, and keeps the rest. An rtol or an atol makes it fixed. */
void mr_tolerance_change(mr_tolerance *tolerance, const mr_tolerance *change);

typedef struct mr_output_tolerance {
    const char *output;
    mr_tolerance tolerance;
} mr_output_tolerance;

typedef enum mr_part {
    MR_PART_INPUTS,
    MR_PART_OUTPUTS,
    MR_PART_LAYERS,
    MR_PART_COUNT
} mr_part;

typedef struct mr_recording {
    int64_t id;
    const char *name; /* of its case */
    int64_t version;  /* the number of the version that it was made on */
    const char *producer;
    int64_t numerics; /* the engine's numerics version; 0 for another producer */
    mr_tolerance tolerance;
    mr_output_tolerance *output_tolerances; /* what these give replaces that */
    size_t output_tolerance_count;
    int64_t layer_count;
    int64_t sample_count;    /* of a data set, or the steps of a case with state; else 0 */
    mr_state_pattern *state; /* whole names; only the first sample holds these inputs */
    size_t state_count;
    bool stepped;          /* state inside the model carries over from sample to sample */
    const char *signature; /* the entry point that was run; NULL for the first */
    /* Covers the case's name, the version's digest, the producer, the settings and the arrays,
     * and so is the same in every store. */
    char digest[2 * MR_DIGEST_BYTES + 1];
} mr_recording;

/* Stores a recording whose name, producer, numerics and tolerance are set, and sets the rest.
 * With `unless_held`, nothing is added if the case's newest recording in the version's family is
 * the same, and `*recording` becomes that one. */
mr_status mr_recording_add(mr_recording *recording, mr_store *store, const mr_version *version,
                           const mr_tensor_map parts[MR_PART_COUNT], bool unless_held,
                           mr_error *err);

/* The same in parts, within the caller's transaction. A sample's `name` may be "", and is NULL if
 * it is the recording's only one. */
mr_status mr_recording_begin(mr_recording *recording, mr_store *store, const mr_version *version,
                             mr_error *err);
mr_status mr_recording_add_sample(mr_recording *recording, mr_store *store, const char *name,
                                  const mr_tensor_map parts[MR_PART_COUNT], mr_error *err);
mr_status mr_recording_end(mr_recording *recording, mr_store *store, bool unless_held,
                           mr_error *err);

/* Stores a recording that was read from the store once more, with the tolerances that it has now
 * and the same arrays, as the newest of its case. */
mr_status mr_recording_amend(mr_recording *recording, mr_store *store, mr_error *err);

/* Deletes every recording of a case, and leaves a note of that for other stores. */
mr_status mr_case_remove(mr_store *store, int64_t model_id, const char *name, mr_error *err);

/* An output's own tolerance, which is zeroed if it has none. The second gives one that may be
 * changed, or NULL when out of memory. */
const mr_tolerance *mr_output_tolerance_find(const mr_recording *recording, const char *output);
mr_tolerance *mr_output_tolerance_add(mr_recording *recording, mr_arena *arena, const char *output);

/* Fails with MR_NOT_FOUND unless it has a reference of that name. */
mr_status mr_recording_require_output(mr_store *store, const mr_recording *recording,
                                      const char *output, mr_error *err);

/* Whether it uses anything that release 0.1.0 does not know. */
mr_status mr_recording_has_settings(bool *out, mr_store *store, int64_t recording_id,
                                    mr_error *err);

/* Computes a recording's digest from its rows, as 64 digits and a NUL. */
mr_status mr_recording_digest(char *hex, mr_store *store, int64_t recording_id, mr_error *err);

/* The recordings to verify against, by name: each case's newest recording from the version's
 * family, else from the nearest earlier family. `name` picks one case; NULL takes all. */
mr_status mr_recordings_for(mr_recording **out, size_t *count, mr_arena *arena, mr_store *store,
                            const mr_version *version, const char *name, mr_error *err);

/* Whether an engine older than `numerics` recorded a case on this very version. */
mr_status mr_version_recorded_before(bool *out, mr_store *store, const mr_version *version,
                                     int numerics, mr_error *err);

/* Appends the name of a sample's file, if it had one. */
mr_status mr_sample_name(mr_text *out, mr_store *store, int64_t recording_id, int64_t sample,
                         mr_error *err);

/* Appends the arrays of one part of a sample, or of the first. */
mr_status mr_sample_load(mr_tensor_map *out, mr_store *store, int64_t recording_id, int64_t sample,
                         mr_part part, mr_error *err);
mr_status mr_recording_load(mr_tensor_map *out, mr_store *store, int64_t recording_id, mr_part part,
                            mr_error *err);

/* A measure of the work of verifying a version against a recording, equal in every store. */
mr_status mr_recording_cost(double *out, mr_store *store, const mr_version *version,
                            int64_t recording_id, mr_error *err);

/* A row of the results view. A number that is negative or a string that is NULL is unknown. */
typedef struct mr_result {
    const char *runner;
    bool passed;
    double max_error;
    const char *override;
    const char *verdict;
    double noise_ratio;
    int64_t wrong_sample;
    const char *culprit;
    const char *details; /* kept until the same runner's next result for the version and case */
    bool doubtful;       /* a pass that means little */
} mr_result;

mr_status mr_result_add(mr_store *store, const mr_version *version, int64_t recording_id,
                        const mr_result *result, mr_error *err);

#endif
