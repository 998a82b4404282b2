/* Reading an imported file back from its pieces. */
#include <string.h>

#include "base/checked.h"
#include "repo/chunk.h"
#include "repo/weights.h"

typedef struct piece {
    mr_content content;
    int64_t end; /* within the file */
} piece;

typedef struct pieced_file {
    mr_stream stream;
    piece *pieces;
    size_t count;
} pieced_file;

static mr_status read_file(void *out, mr_stream *stream, int64_t offset, size_t size, mr_error *err)
{
    const pieced_file *file = (const pieced_file *)stream;
    size_t low = 0;
    for (size_t high = file->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (file->pieces[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    for (uint8_t *to = out; size > 0; low++) {
        mr_stream *content = &file->pieces[low].content.stream;
        const int64_t left = file->pieces[low].end - offset;
        const size_t part = (size_t)mr_min(left, (int64_t)size);
        MR_TRY(mr_stream_read(to, content, content->size_bytes - left, part, err));
        to += part;
        offset += (int64_t)part;
        size -= part;
    }
    return MR_OK;
}

static mr_status append_piece(pieced_file *file, mr_arena *arena, mr_query *q, mr_error *err)
{
    if (!mr_arena_grow(arena, &file->pieces, file->count, sizeof *file->pieces))
        return mr_no_memory(err);
    piece *next = &file->pieces[file->count++];
    MR_TRY(mr_content_from_row(&next->content, q, 0, file->stream.name, err));
    const int64_t size = next->content.stream.size_bytes;
    const int64_t skip = mr_column_int(q, 3);
    if (skip < 0 || skip >= size || !mr_add(&next->end, file->stream.size_bytes, size - skip))
        return mr_odd_rows(err, "pieces of a file");
    file->stream.size_bytes = next->end;
    return MR_OK;
}

/* Exporters write to these paths, and the store may come from anyone. */
static bool stays_inside(const char *path)
{
    if (path[0] == '/')
        return false;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        const size_t size = strcspn(part, "/");
        if (size == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += size;
    }
    return true;
}

static mr_status add_file(mr_source *source, const char *path, mr_query *pieces, mr_error *err)
{
    if ((source->count == 0) != (path[0] == '\0') || !stays_inside(path))
        return mr_odd_rows(err, "paths of external data");
    pieced_file *file = mr_arena_alloc(&source->arena, 1, sizeof *file);
    path = mr_arena_string(&source->arena, path);
    if (!file || !path)
        return mr_no_memory(err);
    file->stream = (mr_stream){.name = path[0] ? path : "the model file", .read = read_file};
    while (mr_query_next(pieces))
        MR_TRY(append_piece(file, &source->arena, pieces, err));
    return mr_source_add(source, path, &file->stream, err);
}

static mr_status check_digest(mr_store *store, int64_t id, mr_error *err)
{
    uint8_t digest[MR_DIGEST_BYTES];
    MR_TRY(mr_source_digest(digest, store, id, err));
    int64_t sound = 0;
    MR_TRY(mr_db_int(&sound, store, "SELECT digest = ?2 FROM source WHERE id = ?1",
                     MR_ARGS(mr_int(id), mr_blob(digest, sizeof digest)), err));
    return sound ? MR_OK : mr_fail(err, MR_DAMAGED, "the list of the imported files is damaged");
}

mr_status mr_source_load(mr_source *out, mr_store *store, int64_t id, mr_error *err)
{
    mr_status status = check_digest(store, id, err);
    mr_query files = mr_query_open(
        store, "SELECT ordinal, path FROM source_file WHERE source_id = ?1 ORDER BY ordinal",
        MR_ARGS(mr_int(id)));
    mr_query pieces = mr_query_open(store,
                                    "SELECT c.id, c.digest, c.size, p.skip FROM piece AS p"
                                    " LEFT JOIN content AS c ON c.id = p.content_id"
                                    " WHERE p.source_id = ?1 AND p.file = ?2 ORDER BY p.ordinal",
                                    MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&files)) {
        mr_query_rebind(&pieces, MR_ARGS(mr_int(id), mr_int(mr_column_int(&files, 0))));
        status = add_file(out, mr_column_text(&files, 1), &pieces, err);
    }
    return mr_query_finish(&files, mr_query_finish(&pieces, status, err), err);
}
