/* Bytes are hashed before any is written, so that content which the store has costs no writing.
 * New content is then read a second time, and checksums show that it did not change meanwhile. */
#include "repo/content.h"

#include <stdlib.h>
#include <string.h>

#include "repo/chunk.h"
#include "repo/digest.h"

typedef struct input {
    const mr_weight *bytes;
    uint8_t *buffer;
    int64_t buffered; /* the offset of the chunk in `buffer`; -1 for none */
    uint8_t digest[MR_DIGEST_BYTES];
    uint64_t checksums; /* of all chunks, folded together */
} input;

static uint64_t fold(uint64_t checksums, uint64_t checksum)
{
    return checksums * 31 + checksum;
}

static mr_status chunk_at(const uint8_t **out, input *in, int64_t offset, mr_error *err)
{
    if (mr_interrupted())
        return mr_fail(err, MR_INTERRUPTED, "interrupted");
    *out = in->bytes->memory ? (const uint8_t *)in->bytes->memory + offset : in->buffer;
    if (in->bytes->memory || in->buffered == offset)
        return MR_OK;
    in->buffered = offset;
    return mr_weight_read(in->buffer, in->bytes, offset,
                          mr_chunk_size(in->bytes->size_bytes, offset), err);
}

static mr_status hash_input(input *in, mr_error *err)
{
    mr_hash hash = mr_hash_start();
    for (int64_t offset = 0; offset < in->bytes->size_bytes; offset += MR_CHUNK_BYTES) {
        const size_t size = mr_chunk_size(in->bytes->size_bytes, offset);
        const uint8_t *chunk = NULL;
        MR_TRY(chunk_at(&chunk, in, offset, err));
        mr_hash_add(&hash, chunk, size);
        in->checksums = fold(in->checksums, mr_checksum(chunk, size));
    }
    mr_hash_end(in->digest, &hash);
    return MR_OK;
}

static mr_status write_chunks(const mr_content *content, input *in, mr_error *err)
{
    uint64_t checksums = 0;
    for (int64_t offset = 0; offset < in->bytes->size_bytes; offset += MR_CHUNK_BYTES) {
        const uint8_t *chunk = NULL;
        MR_TRY(chunk_at(&chunk, in, offset, err));
        const uint64_t checksum = mr_checksum(chunk, mr_chunk_size(in->bytes->size_bytes, offset));
        checksums = fold(checksums, checksum);
        MR_TRY(mr_chunk_write(content, offset, chunk, checksum, err));
    }
    if (checksums != in->checksums)
        return mr_fail(err, MR_IO, "%s changed while it was being read",
                       in->bytes->memory ? "an array" : in->bytes->stream->name);
    return MR_OK;
}

/* Leaves *id alone if there is none. */
static mr_status find(int64_t *id, int64_t *size, mr_store *store, const uint8_t *digest,
                      mr_error *err)
{
    mr_query q = mr_query_open(store, "SELECT id, size FROM content WHERE digest = ?1",
                               MR_ARGS(mr_blob(digest, MR_DIGEST_BYTES)));
    if (mr_query_next(&q)) {
        *id = mr_column_int(&q, 0);
        *size = mr_column_int(&q, 1);
    }
    return mr_query_close(&q, err);
}

static mr_status add(mr_content *content, input *in, mr_error *err)
{
    MR_TRY(mr_db_run(content->store, "INSERT INTO content (digest, size) VALUES (?1, ?2)",
                     MR_ARGS(mr_blob(in->digest, MR_DIGEST_BYTES), mr_int(in->bytes->size_bytes)),
                     err));
    content->id = sqlite3_last_insert_rowid(content->store->db);
    return write_chunks(content, in, err);
}

/* If the stored copy is damaged, the new bytes replace it. */
static mr_status mend(const mr_content *content, int64_t stored_size, input *in, mr_error *err)
{
    const int64_t size = in->bytes->size_bytes;
    mr_status status = stored_size == size ? MR_OK : MR_DAMAGED;
    uint64_t checksums = 0;
    in->buffered = -1;
    for (int64_t offset = 0; status == MR_OK && offset < size; offset += MR_CHUNK_BYTES) {
        status = mr_chunk_read(in->buffer, content, offset, err);
        if (status == MR_OK)
            checksums = fold(checksums, mr_checksum(in->buffer, mr_chunk_size(size, offset)));
    }
    if (status == MR_OK ? checksums == in->checksums : status != MR_DAMAGED)
        return status;
    MR_TRY(mr_db_run(content->store,
                     "DELETE FROM chunk WHERE content_id = ?1;"
                     "UPDATE content SET size = ?2 WHERE id = ?1",
                     MR_ARGS(mr_int(content->id), mr_int(size)), err));
    return write_chunks(content, in, err);
}

mr_status mr_content_store(int64_t *id, mr_store *store, const mr_weight *bytes, uint8_t *buffer,
                           mr_error *err)
{
    int64_t stored_size = -1;
    *id = 0;
    if (bytes->digest)
        MR_TRY(find(id, &stored_size, store, bytes->digest, err));
    if (stored_size == bytes->size_bytes)
        return MR_OK;

    input in = {.bytes = bytes, .buffered = -1};
    in.buffer = buffer;
    MR_TRY(hash_input(&in, err));
    if (bytes->digest && memcmp(bytes->digest, in.digest, MR_DIGEST_BYTES) != 0)
        return mr_fail(err, MR_DAMAGED, "a weight does not match its digest");
    MR_TRY(find(id, &stored_size, store, in.digest, err));
    mr_content content = mr_content_make(store, "a weight", *id, in.digest, bytes->size_bytes);
    MR_TRY(*id ? mend(&content, stored_size, &in, err) : add(&content, &in, err));
    *id = content.id;
    return MR_OK;
}

mr_status mr_content_put(int64_t *id, mr_store *store, const mr_weight *bytes, mr_error *err)
{
    uint8_t *buffer = malloc(mr_chunk_size(bytes->size_bytes, 0) + 1);
    if (!buffer)
        return mr_no_memory(err);
    mr_status status = mr_store_begin(store, err);
    if (status == MR_OK)
        status = mr_store_end(store, mr_content_store(id, store, bytes, buffer, err), err);
    free(buffer);
    return status;
}

static void close_stream(mr_stream *stream)
{
    free(stream);
}

mr_status mr_content_open(mr_stream **out, mr_store *store, int64_t id, mr_error *err)
{
    mr_content *content = malloc(sizeof *content);
    if (!content)
        return mr_no_memory(err);
    /* The join gives a row of NULLs for content that is missing. */
    mr_query q =
        mr_query_open(store, "SELECT id, digest, size FROM (SELECT 1) LEFT JOIN content ON id = ?1",
                      MR_ARGS(mr_int(id)));
    mr_status status =
        mr_query_next(&q) ? mr_content_from_row(content, &q, 0, "an array", err) : MR_OK;
    status = mr_query_finish(&q, status, err);
    if (status != MR_OK) {
        free(content);
        return status;
    }
    content->stream.close = close_stream;
    *out = &content->stream;
    return MR_OK;
}
