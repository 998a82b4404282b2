/* Whole chunks are read straight into the caller's memory. Parts of chunks come from a small cache
 * that all streams of the store share, so an open weight costs no buffer. */
#include "repo/chunk.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/hint.h"
#include "repo/digest.h"

size_t mr_chunk_size(int64_t size_bytes, int64_t offset)
{
    return (size_t)mr_min(size_bytes - offset, MR_CHUNK_BYTES);
}

/* Mixes in the content's digest and the ordinal, so that a misplaced chunk fails its checksum. */
static int64_t placed(uint64_t checksum, const mr_content *content, int64_t ordinal)
{
    return (int64_t)(checksum + mr_checksum(content->digest, MR_DIGEST_BYTES) + (uint64_t)ordinal);
}

mr_status mr_chunk_write(const mr_content *content, int64_t offset, const void *bytes,
                         uint64_t checksum, mr_error *err)
{
    const int64_t ordinal = offset / MR_CHUNK_BYTES;
    return mr_db_run(
        content->store,
        "INSERT INTO chunk (content_id, ordinal, checksum, bytes) VALUES (?1, ?2, ?3, ?4)",
        MR_ARGS(mr_int(content->id), mr_int(ordinal), mr_int(placed(checksum, content, ordinal)),
                mr_blob(bytes, mr_chunk_size(content->stream.size_bytes, offset))),
        err);
}

/* Gives SQLITE_CORRUPT for a row that is not a blob of that size. */
static int read_blob(void *out, sqlite3 *db, int64_t row, size_t size)
{
    sqlite3_blob *blob = NULL;
    int rc = sqlite3_blob_open(db, "main", "chunk", "bytes", row, 0, &blob);
    if (rc == SQLITE_ERROR || (rc == SQLITE_OK && sqlite3_blob_bytes(blob) != (int)size))
        rc = SQLITE_CORRUPT;
    if (rc == SQLITE_OK)
        rc = sqlite3_blob_read(blob, out, (int)size, 0);
    sqlite3_blob_close(blob);
    return rc;
}

/* A large chunk's pages are read once. Passing them through a few buffers, which stay in the
 * processor's cache, is faster than filling SQLite's, and leaves no memory held. */
static int read_past_cache(void *out, const mr_store *store, int64_t row, size_t size)
{
    if (size < MR_CHUNK_BYTES / 4 || store->depth > 0)
        return read_blob(out, store->db, row, size);
    sqlite3_exec(store->db, "PRAGMA cache_size = -256", NULL, NULL, NULL);
    const int rc = read_blob(out, store->db, row, size);
    sqlite3_exec(store->db, MR_USUAL_PAGE_CACHE, NULL, NULL, NULL);
    return rc;
}

mr_status mr_chunk_read(void *out, const mr_content *content, int64_t offset, mr_error *err)
{
    mr_store *store = content->store;
    const int64_t ordinal = offset / MR_CHUNK_BYTES;
    const size_t size = mr_chunk_size(content->stream.size_bytes, offset);
    if (mr_interrupted())
        return mr_db_fail(store, SQLITE_INTERRUPT, err);

    mr_query q = mr_query_open(
        store, "SELECT id, checksum FROM chunk WHERE content_id = ?1 AND ordinal = ?2",
        MR_ARGS(mr_int(content->id), mr_int(ordinal)));
    int rc = mr_query_next(&q) ? read_past_cache(out, store, mr_column_int(&q, 0), size)
                               : SQLITE_CORRUPT;
    if (rc == SQLITE_OK && placed(mr_checksum(out, size), content, ordinal) != mr_column_int(&q, 1))
        rc = SQLITE_CORRUPT;
    MR_TRY(mr_query_close(&q, err));
    if (rc == SQLITE_OK)
        return MR_OK;
    memset(out, 0, size);
    if (rc != SQLITE_CORRUPT)
        return mr_db_fail(store, rc, err);
    return mr_fail(err, MR_DAMAGED,
                   "%s: the stored bytes of '%s' are damaged; for the versions affected, see: %s",
                   store->path, content->stream.name,
                   mr_hint(store->path, "fsck", NULL, NULL).text);
}

static mr_status cached_chunk(const uint8_t **out, const mr_content *content, int64_t offset,
                              mr_error *err)
{
    mr_store *store = content->store;
    const int64_t ordinal = offset / MR_CHUNK_BYTES;
    const size_t size = mr_chunk_size(content->stream.size_bytes, offset);
    mr_cached_chunk *oldest = &store->chunks[0];
    for (mr_cached_chunk *slot = store->chunks; slot < store->chunks + MR_CACHED_CHUNKS; slot++) {
        if (slot->size == size && slot->ordinal == ordinal &&
            memcmp(slot->digest, content->digest, MR_DIGEST_BYTES) == 0) {
            slot->last_use = ++store->chunk_clock;
            *out = slot->bytes;
            return MR_OK;
        }
        if (slot->last_use < oldest->last_use)
            oldest = slot;
    }
    if (!oldest->bytes)
        oldest->bytes = malloc(MR_CHUNK_BYTES);
    if (!oldest->bytes)
        return mr_no_memory(err);
    oldest->size = 0;
    MR_TRY(mr_chunk_read(oldest->bytes, content, offset, err));
    memcpy(oldest->digest, content->digest, MR_DIGEST_BYTES);
    oldest->ordinal = ordinal;
    oldest->size = size;
    oldest->last_use = ++store->chunk_clock;
    *out = oldest->bytes;
    return MR_OK;
}

static mr_status read_range(uint8_t *out, const mr_content *content, int64_t offset, size_t size,
                            mr_error *err)
{
    while (size > 0) {
        const size_t skipped = (size_t)(offset % MR_CHUNK_BYTES);
        const int64_t start = offset - (int64_t)skipped;
        const size_t whole = mr_chunk_size(content->stream.size_bytes, start);
        const size_t part = whole - skipped < size ? whole - skipped : size;
        if (part == whole) {
            MR_TRY(mr_chunk_read(out, content, start, err));
        } else {
            const uint8_t *chunk = NULL;
            MR_TRY(cached_chunk(&chunk, content, start, err));
            memcpy(out, chunk + skipped, part);
        }
        out += part;
        offset += (int64_t)part;
        size -= part;
    }
    return MR_OK;
}

static mr_status read_stream(void *out, mr_stream *stream, int64_t offset, size_t size,
                             mr_error *err)
{
    const mr_content *content = (const mr_content *)stream;
    /* Different weights may be read from different threads. */
    sqlite3_mutex *mutex = sqlite3_db_mutex(content->store->db);
    sqlite3_mutex_enter(mutex);
    const mr_status status = read_range(out, content, offset, size, err);
    sqlite3_mutex_leave(mutex);
    return status;
}

mr_content mr_content_make(mr_store *store, const char *name, int64_t id, const uint8_t *digest,
                           int64_t size_bytes)
{
    mr_content content = {
        .stream = {.name = name, .size_bytes = size_bytes, .read = read_stream},
        .store = store,
        .id = id,
    };
    memcpy(content.digest, digest, MR_DIGEST_BYTES);
    return content;
}

mr_status mr_content_from_row(mr_content *out, mr_query *query, int column, const char *name,
                              mr_error *err)
{
    size_t digest_size = 0;
    const uint8_t *digest = mr_column_blob(&digest_size, query, column + 1);
    const int64_t size = mr_column_int(query, column + 2);
    if (digest_size != MR_DIGEST_BYTES || size < 0)
        return mr_fail(err, MR_DAMAGED, "%s: the stored bytes of '%s' are missing",
                       query->store->path, name);
    *out = mr_content_make(query->store, name, mr_column_int(query, column), digest, size);
    return MR_OK;
}
