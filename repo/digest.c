/* OpenSSL's plain SHA-256 functions cannot fail and need no start-up, where EVP's first load their
 * providers, which would be felt in every command. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "repo/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

mr_hash mr_hash_start(void)
{
    mr_hash hash;
    SHA256_Init(&hash.state);
    return hash;
}

void mr_hash_add(mr_hash *hash, const void *bytes, size_t size)
{
    SHA256_Update(&hash->state, bytes, size);
}

void mr_hash_end(uint8_t *digest, mr_hash *hash)
{
    SHA256_Final(digest, &hash->state);
}

/* A value is a byte for its type, its number or length in LEB128, and then any bytes. */
void mr_hash_add_value(mr_hash *hash, mr_arg value)
{
    uint8_t head[11] = {(uint8_t)value.type};
    size_t size = 1;
    uint64_t number = value.type == SQLITE_INTEGER ? (uint64_t)value.integer : value.size;
    for (; number >= 0x80; number >>= 7)
        head[size++] = (uint8_t)(number | 0x80);
    head[size++] = (uint8_t)number;
    mr_hash_add(hash, head, size);
    if (value.size > 0)
        mr_hash_add(hash, value.bytes, value.size);
}

static mr_arg column_value(mr_query *q, int column)
{
    mr_arg value = {.type = sqlite3_column_type(q->stmt, column)};
    if (value.type == SQLITE_INTEGER)
        value.integer = mr_column_int(q, column);
    else if (value.type != SQLITE_NULL)
        value.bytes = mr_column_blob(&value.size, q, column);
    return value;
}

mr_status mr_hash_add_rows(mr_hash *hash, mr_store *store, const char *sql, int64_t id,
                           mr_error *err)
{
    mr_query q = mr_query_open(store, sql, MR_ARGS(mr_int(id)));
    const int columns = sqlite3_column_count(q.stmt);
    while (mr_query_next(&q))
        for (int i = 0; i < columns; i++)
            mr_hash_add_value(hash, column_value(&q, i));
    mr_hash_add(hash, "", 1);
    return mr_query_close(&q, err);
}

void mr_digest_to_hex(char *hex, const uint8_t *digest)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < MR_DIGEST_BYTES; i++) {
        *hex++ = digits[digest[i] >> 4];
        *hex++ = digits[digest[i] & 15];
    }
    *hex = '\0';
}

uint64_t mr_checksum(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}
