/* OpenSSL's plain SHA-256 functions cannot fail and need no start-up, where EVP's first load their
 * providers, which would be felt in every command. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/sha256.h"

#include "base/checked.h"
#include "base/deadline.h"

mr_hash mr_hash_start(void)
{
    mr_hash hash;
    SHA256_Init(&hash);
    return hash;
}

void mr_hash_add(mr_hash *hash, const void *bytes, size_t size)
{
    SHA256_Update(hash, bytes, size);
}

void mr_hash_end(uint8_t *digest, mr_hash *hash)
{
    SHA256_Final(digest, hash);
}

void mr_digest_to_hex(mr_hex hex, const uint8_t *digest)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        *hex++ = digits[digest[i] >> 4];
        *hex++ = digits[digest[i] & 15];
    }
    *hex = '\0';
}

static void end_as_hex(mr_hex out, mr_hash *hash)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    mr_hash_end(digest, hash);
    mr_digest_to_hex(out, digest);
}

void mr_hex_of(mr_hex out, const void *bytes, size_t size)
{
    mr_hash hash = mr_hash_start();
    mr_hash_add(&hash, bytes, size);
    end_as_hex(out, &hash);
}

mr_status mr_hex_of_stream(mr_hex out, mr_stream *stream, int64_t offset, int64_t size_bytes,
                           mr_error *err)
{
    mr_hash hash = mr_hash_start();
    char piece[65536];
    for (int64_t at = 0; at < size_bytes; at += (int64_t)sizeof piece) {
        const size_t size = (size_t)mr_min(size_bytes - at, sizeof piece);
        MR_TRY(mr_deadline_check(NULL, "hashing", err));
        MR_TRY(mr_stream_read(piece, stream, offset + at, size, err));
        mr_hash_add(&hash, piece, size);
    }
    end_as_hex(out, &hash);
    return MR_OK;
}
