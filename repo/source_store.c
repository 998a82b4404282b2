/* Keeping imported files as pieces. The weights in a file are already content. What lies between
 * them is cut by content-defined chunking, not at fixed offsets, so that after an edit to the
 * graph, or to a weight that the file encodes, all the pieces further off are still shared. */
#include <string.h>

#include "base/checked.h"
#include "repo/chunk.h"
#include "repo/digest.h"
#include "repo/weights.h"

/* These decide the pieces and so the digests: they are part of the format. */
enum {
    MIN_PIECE_BYTES = 16 << 10,
    MAX_PIECE_BYTES = 256 << 10,
    CUT_BITS = 15, /* past the minimum, one place in 2^15 is a cut */
    WINDOW_BYTES = 64
};

typedef struct cutter {
    mr_store *store;
    const mr_weights *weights;
    mr_query insert;
    int64_t source_id;
    int64_t file;
    int64_t ordinal;
    uint8_t *bytes; /* MAX_PIECE_BYTES of them */
    uint64_t gear[256];
} cutter;

/* The length of the first piece, by a rolling hash of the last WINDOW_BYTES. */
static size_t first_cut(const cutter *c, size_t size)
{
    uint64_t rolling = 0;
    for (size_t i = MIN_PIECE_BYTES - WINDOW_BYTES; i < size; i++) {
        rolling = (rolling << 1) + c->gear[c->bytes[i]];
        if (rolling >> (64 - CUT_BITS) == 0 && i >= MIN_PIECE_BYTES)
            return i + 1;
    }
    return size;
}

static void add_piece(cutter *c, int64_t content_id, int64_t skip)
{
    mr_query_run(&c->insert, MR_ARGS(mr_int(c->source_id), mr_int(c->file), mr_int(c->ordinal),
                                     mr_int(content_id), mr_int(skip)));
    c->ordinal++;
}

static mr_status add_gap(cutter *c, mr_stream *stream, int64_t from, int64_t to, mr_error *err)
{
    size_t held = 0;
    while (from < to && c->insert.rc == SQLITE_OK) {
        const size_t size = (size_t)mr_min(to - from, MAX_PIECE_BYTES);
        MR_TRY(mr_stream_read(c->bytes + held, stream, from + (int64_t)held, size - held, err));
        const size_t cut = first_cut(c, size);
        const mr_weight piece = {.size_bytes = (int64_t)cut, .memory = c->bytes};
        int64_t content_id = 0;
        MR_TRY(mr_content_store(&content_id, c->store, &piece, c->weights->buffer, err));
        add_piece(c, content_id, 0);
        held = size - cut;
        memmove(c->bytes, c->bytes + cut, held);
        from += (int64_t)cut;
    }
    return MR_OK;
}

static size_t first_range_in(const mr_weights *weights, const mr_stream *stream)
{
    size_t low = 0;
    for (size_t high = weights->range_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if ((uintptr_t)weights->ranges[middle]->weight->stream < (uintptr_t)stream)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static mr_status add_file(cutter *c, const mr_source_file *file, mr_error *err)
{
    MR_TRY(mr_db_run(c->store, "INSERT INTO source_file VALUES (?1, ?2, ?3)",
                     MR_ARGS(mr_int(c->source_id), mr_int(c->file), mr_string(file->path)), err));
    c->ordinal = 0;
    int64_t done = 0;
    for (size_t i = first_range_in(c->weights, file->stream); i < c->weights->range_count; i++) {
        const mr_stored_weight *range = c->weights->ranges[i];
        const mr_weight *weight = range->weight;
        if (weight->stream != file->stream)
            break;
        if (weight->offset + weight->size_bytes <= done)
            continue;
        MR_TRY(add_gap(c, file->stream, done, weight->offset, err));
        add_piece(c, range->content_id, mr_max(done - weight->offset, 0));
        done = weight->offset + weight->size_bytes;
    }
    return add_gap(c, file->stream, done, file->stream->size_bytes, err);
}

mr_status mr_source_digest(uint8_t *digest, mr_store *store, int64_t id, mr_error *err)
{
    mr_hash hash = mr_hash_start();
    MR_TRY(mr_hash_add_rows(
        &hash, store, "SELECT ordinal, path FROM source_file WHERE source_id = ?1 ORDER BY ordinal",
        id, err));
    MR_TRY(mr_hash_add_rows(&hash, store,
                            "SELECT p.file, c.digest, c.size, p.skip FROM piece AS p"
                            " LEFT JOIN content AS c ON c.id = p.content_id"
                            " WHERE p.source_id = ?1 ORDER BY p.file, p.ordinal",
                            id, err));
    mr_hash_end(digest, &hash);
    return MR_OK;
}

/* Names the new rows by their digest. If the store had that source, its row stays, and so do its
 * pieces unless they are damaged. */
static mr_status settle(int64_t *id, uint8_t *digest, mr_store *store, int64_t fresh, mr_error *err)
{
    MR_TRY(mr_source_digest(digest, store, fresh, err));
    const mr_arg name = mr_blob(digest, MR_DIGEST_BYTES);
    *id = fresh;
    MR_TRY(mr_db_int(id, store, "SELECT id FROM source WHERE digest = ?1", MR_ARGS(name), err));
    if (*id == fresh)
        return mr_db_run(store, "UPDATE source SET digest = ?2 WHERE id = ?1",
                         MR_ARGS(mr_int(fresh), name), err);

    uint8_t stored[MR_DIGEST_BYTES];
    MR_TRY(mr_source_digest(stored, store, *id, err));
    if (memcmp(stored, digest, sizeof stored) != 0)
        MR_TRY(mr_db_run(store,
                         "DELETE FROM source_file WHERE source_id = ?1;"
                         "INSERT INTO source_file SELECT ?1, ordinal, path FROM source_file WHERE "
                         "source_id = ?2;"
                         "UPDATE piece SET source_id = ?1 WHERE source_id = ?2",
                         MR_ARGS(mr_int(*id), mr_int(fresh)), err));
    return mr_db_run(store, "DELETE FROM source WHERE id = ?1", MR_ARGS(mr_int(fresh)), err);
}

mr_status mr_source_store(int64_t *id, uint8_t *digest, mr_store *store, const mr_source *source,
                          mr_weights *weights, mr_error *err)
{
    cutter c = {.store = store, .weights = weights};
    c.bytes = mr_arena_buffer(&weights->arena, MAX_PIECE_BYTES, 1);
    if (!c.bytes)
        return mr_no_memory(err);
    for (size_t i = 0; i < MR_COUNT(c.gear); i++)
        c.gear[i] = mr_checksum(&(uint8_t){(uint8_t)i}, 1);
    MR_TRY(mr_db_run(store, "INSERT INTO source (digest) VALUES (zeroblob(32))", MR_NO_ARGS, err));
    c.source_id = sqlite3_last_insert_rowid(store->db);

    mr_status status = MR_OK;
    c.insert = mr_query_open(store, "INSERT INTO piece VALUES (?1, ?2, ?3, ?4, ?5)", MR_NO_ARGS);
    for (; status == MR_OK && c.insert.rc == SQLITE_OK && (size_t)c.file < source->count; c.file++)
        status = add_file(&c, &source->files[c.file], err);
    MR_TRY(mr_query_finish(&c.insert, status, err));
    return settle(id, digest, store, c.source_id, err);
}
