/* Stored content, a MiB at a time. Nothing is read without being checked. Private to repo/. */
#ifndef MR_REPO_CHUNK_H
#define MR_REPO_CHUNK_H

#include "repo/handle.h"

/* A row of `content`. As a stream it holds no memory and needs no closing. */
typedef struct mr_content {
    mr_stream stream;
    mr_store *store;
    int64_t id;
    uint8_t digest[MR_DIGEST_BYTES];
} mr_content;

/* `name` is borrowed, and says in messages what the content is. */
mr_content mr_content_make(mr_store *store, const char *name, int64_t id, const uint8_t *digest,
                           int64_t size_bytes);

/* From three columns of the current row, starting at `column`: id, digest and size. */
mr_status mr_content_from_row(mr_content *out, mr_query *query, int column, const char *name,
                              mr_error *err);

/* The size of the chunk that starts at `offset` within `size_bytes`. */
size_t mr_chunk_size(int64_t size_bytes, int64_t offset);

/* Reads the whole chunk that starts at `offset` from the store itself, never from the cache. */
mr_status mr_chunk_read(void *out, const mr_content *content, int64_t offset, mr_error *err);

/* `checksum` is mr_checksum of the chunk's bytes. */
mr_status mr_chunk_write(const mr_content *content, int64_t offset, const void *bytes,
                         uint64_t checksum, mr_error *err);

/* As mr_content_put, inside the caller's change. `buffer` has room for a chunk of them. */
mr_status mr_content_store(int64_t *id, mr_store *store, const mr_weight *bytes, uint8_t *buffer,
                           mr_error *err);

#endif
