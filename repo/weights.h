/* The weights of a graph on their way into a store, and the files they lie in. Private to repo/. */
#ifndef MR_REPO_WEIGHTS_H
#define MR_REPO_WEIGHTS_H

#include "base/observer.h"
#include "base/source.h"
#include "repo/handle.h"

typedef struct mr_stored_weight {
    const mr_weight *weight;
    int64_t content_id;
} mr_stored_weight;

typedef struct mr_weights {
    mr_stored_weight *items; /* of the constants by id, then of array attributes by position */
    size_t count;
    mr_stored_weight **ranges; /* those not in memory: by stream, offset, and longest first */
    size_t range_count;
    uint8_t *buffer; /* for one chunk */
    mr_arena arena;
} mr_weights;

/* Gives each weight a `content` row. `out` starts zeroed, and the caller frees its arena. */
mr_status mr_weights_store(mr_weights *out, mr_store *store, const mr_graph *graph,
                           const mr_observer *observer, mr_error *err);

/* Stores what the files hold besides `weights`, and gives the id and digest of the source. */
mr_status mr_source_store(int64_t *id, uint8_t *digest, mr_store *store, const mr_source *source,
                          mr_weights *weights, mr_error *err);

/* Adds the files of a stored source to `out`, which the caller closes even after a failure. */
mr_status mr_source_load(mr_source *out, mr_store *store, int64_t id, mr_error *err);

/* The digest of a source's rows as they are now. */
mr_status mr_source_digest(uint8_t *digest, mr_store *store, int64_t id, mr_error *err);

#endif
