/* SHA-256, which names content, sources and versions, and the checksum that guards each read. */
#ifndef MR_REPO_DIGEST_H
#define MR_REPO_DIGEST_H

#include <openssl/sha.h>

#include "engine/graph/graph.h"
#include "repo/db.h"

typedef struct mr_hash {
    SHA256_CTX state;
} mr_hash;

mr_hash mr_hash_start(void);
void mr_hash_add(mr_hash *hash, const void *bytes, size_t size);
void mr_hash_end(uint8_t *digest, mr_hash *hash);

/* Adds one value, spelled so that no two series of values give the same bytes. */
void mr_hash_add_value(mr_hash *hash, mr_arg value);

/* Adds every value that a query gives, and a mark for their end. */
mr_status mr_hash_add_rows(mr_hash *hash, mr_store *store, const char *sql, int64_t id,
                           mr_error *err);

/* Writes 64 digits and a NUL. */
void mr_digest_to_hex(char *hex, const uint8_t *digest);

/* Ten times as fast as SHA-256. It notices damage, but is no proof against forgery. */
uint64_t mr_checksum(const void *bytes, size_t size);

#endif
