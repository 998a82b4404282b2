/* Digests of rows, which name sources, versions and cases, and the checksum that guards each
 * read. */
#ifndef MR_REPO_DIGEST_H
#define MR_REPO_DIGEST_H

#include "base/sha256.h"
#include "engine/graph/graph.h"
#include "repo/db.h"

/* Adds every value that a query gives, and a mark for their end. */
mr_status mr_hash_add_rows(mr_hash *hash, mr_store *store, const char *sql, int64_t id,
                           mr_error *err);

/* Ten times as fast as SHA-256. It notices damage, but is no proof against forgery. */
uint64_t mr_checksum(const void *bytes, size_t size);

#endif
