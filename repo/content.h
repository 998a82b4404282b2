/* Content: weights, reference arrays and the other bytes of model files, each stored once under
 * its SHA-256. */
#ifndef MR_REPO_CONTENT_H
#define MR_REPO_CONTENT_H

#include "engine/graph/graph.h"
#include "repo/store.h"

/* Stores the bytes unless the store has them, and gives the id of their `content` row. */
mr_status mr_content_put(int64_t *id, mr_store *store, const mr_weight *bytes, mr_error *err);

/* A stream that fails with MR_DAMAGED rather than give bytes other than those stored. */
mr_status mr_content_open(mr_stream **out, mr_store *store, int64_t id, mr_error *err);

#endif
