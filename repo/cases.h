/* Cases in the store. A case is a name within a model; each time it is recorded it gains a
 * recording: inputs, reference outputs and perhaps every layer. Recordings never change. */
#ifndef MR_REPO_CASES_H
#define MR_REPO_CASES_H

#include "engine/graph/tensor_map.h"
#include "repo/version.h"

/* A zeroed tolerance leaves each type its defaults. */
typedef struct mr_tolerance {
    bool has_rtol;
    bool has_atol;
    double rtol;
    double atol;
    mr_dtype only; /* if set, the other types keep their defaults */
} mr_tolerance;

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
    int64_t layer_count;
    /* Covers the case's name, the version's digest, the producer, the tolerance and the arrays,
     * and so is the same in every store. */
    char digest[2 * MR_DIGEST_BYTES + 1];
} mr_recording;

/* Stores a recording whose name, producer, numerics and tolerance are set, and sets the rest.
 * With `unless_held`, nothing is added if the case's newest recording in the version's family is
 * the same, and `*recording` becomes that one. */
mr_status mr_recording_add(mr_recording *recording, mr_store *store, const mr_version *version,
                           const mr_tensor_map parts[MR_PART_COUNT], bool unless_held,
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

/* Appends the arrays of one part. */
mr_status mr_recording_load(mr_tensor_map *out, mr_store *store, int64_t recording_id, mr_part part,
                            mr_error *err);

/* A measure of the work of verifying a version against a recording, equal in every store. */
mr_status mr_recording_cost(double *out, mr_store *store, const mr_version *version,
                            int64_t recording_id, mr_error *err);

/* Keeps a verdict for the results view. `max_error` is negative if nothing was compared. */
mr_status mr_result_add(mr_store *store, const mr_version *version, int64_t recording_id,
                        const char *runner, bool passed, double max_error, mr_error *err);

#endif
