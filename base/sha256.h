/* SHA-256, which names stored content, versions and a remote's objects, and checks downloads. */
#ifndef MR_BASE_SHA256_H
#define MR_BASE_SHA256_H

#include <openssl/sha.h>

#include "base/stream.h"

/* A digest as lower-case digits and a NUL. */
typedef char mr_hex[2 * SHA256_DIGEST_LENGTH + 1];

typedef SHA256_CTX mr_hash;

mr_hash mr_hash_start(void);
void mr_hash_add(mr_hash *hash, const void *bytes, size_t size);
void mr_hash_end(uint8_t *digest, mr_hash *hash);
void mr_digest_to_hex(mr_hex hex, const uint8_t *digest);

/* The digest of some bytes, and of a range of a stream. */
void mr_hex_of(mr_hex out, const void *bytes, size_t size);
mr_status mr_hex_of_stream(mr_hex out, mr_stream *stream, int64_t offset, int64_t size_bytes,
                           mr_error *err);

#endif
