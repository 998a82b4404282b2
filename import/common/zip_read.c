/* Reading zip archives. Sizes come from the central directory, since a local header may hold only
 * a marker; where the data starts comes from the local header, whose extra field may differ. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/checked.h"
#include "base/name.h"
#include "import/common/zip.h"

enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    CENTRAL_BYTES = 46,
    LOCAL_BYTES = 30,
    MAX_COMMENT_BYTES = 0xffff,
    MAX_DEFLATE_RATIO = 1032,
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
    FLAG_ENCRYPTED = 1,
    PIECE_BYTES = 1 << 14
};

typedef struct entry_stream {
    mr_stream stream;
    mr_stream *archive;
    mr_zip_entry entry;
    int64_t data_offset;
    int64_t checked_bytes; /* `crc` covers this many from the start */
    uLong crc;
    z_stream inflater;
    int64_t taken_bytes;    /* given to the inflater */
    int64_t inflated_bytes; /* got from it */
    uint8_t input[PIECE_BYTES];
    char name[];
} entry_stream;

/* A little-endian number; negative if eight bytes have the top bit set. */
static int64_t number_at(const uint8_t *bytes, size_t width)
{
    int64_t value = 0;
    memcpy(&value, bytes, width);
    return value;
}

static mr_status damaged(mr_error *err)
{
    return mr_fail(err, MR_INVALID, "the zip archive's directory is damaged");
}

/* The end record is the last thing in the file but for a comment. */
static mr_status find_end(int64_t *out, mr_zip *zip, mr_error *err)
{
    const int64_t size = mr_min(zip->stream->size_bytes, END_BYTES + MAX_COMMENT_BYTES);
    const int64_t start = zip->stream->size_bytes - size;
    uint8_t *tail = mr_arena_buffer(&zip->arena, (size_t)size, 1);
    if (!tail)
        return mr_no_memory(err);
    MR_TRY(mr_stream_read(tail, zip->stream, start, (size_t)size, err));
    for (int64_t at = size - END_BYTES; at >= 0; at--) {
        *out = start + at;
        if (memcmp(tail + at, "PK\5\6", 4) == 0 &&
            number_at(tail + at + 20, 2) <= size - at - END_BYTES)
            return MR_OK;
    }
    return mr_fail(err, MR_INVALID, "the zip archive is truncated: its directory is missing");
}

static mr_status find_directory(int64_t *offset, int64_t *size, mr_zip *zip, mr_error *err)
{
    int64_t end = 0;
    uint8_t record[END64_BYTES];
    MR_TRY(find_end(&end, zip, err));
    MR_TRY(mr_stream_read(record, zip->stream, end, END_BYTES, err));
    *size = number_at(record + 12, 4);
    *offset = number_at(record + 16, 4);
    if (end >= LOCATOR_BYTES)
        MR_TRY(mr_stream_read(record, zip->stream, end - LOCATOR_BYTES, LOCATOR_BYTES, err));
    if (memcmp(record, "PK\6\7", 4) == 0) {
        const int64_t end64 = number_at(record + 8, 8);
        if (!mr_within(end64, END64_BYTES, end))
            return damaged(err);
        MR_TRY(mr_stream_read(record, zip->stream, end64, END64_BYTES, err));
        *size = number_at(record + 40, 8);
        *offset = number_at(record + 48, 8);
    }
    return mr_within(*offset, *size, end) ? MR_OK : damaged(err);
}

/* The ZIP64 field holds, in this order, those numbers that stand at their maximum. */
static void widen(mr_zip_entry *entry, const uint8_t *extra, int64_t size)
{
    int64_t *numbers[] = {&entry->size_bytes, &entry->packed_bytes, &entry->header_offset};
    for (int64_t at = 0; at + 4 <= size; at += 4 + number_at(extra + at + 2, 2)) {
        if (number_at(extra + at, 2) != 1)
            continue;
        const int64_t end = mr_min(size, at + 4 + number_at(extra + at + 2, 2));
        int64_t next = at + 4;
        for (size_t i = 0; i < MR_COUNT(numbers) && next + 8 <= end; i++) {
            if (*numbers[i] == UINT32_MAX) {
                *numbers[i] = number_at(extra + next, 8);
                next += 8;
            }
        }
        return;
    }
}

/* Reads the entry at `*at` and moves past it. */
static mr_status read_entry(mr_zip *zip, int64_t *at, int64_t end, uint8_t *scratch, mr_error *err)
{
    uint8_t head[CENTRAL_BYTES];
    if (!mr_within(*at, CENTRAL_BYTES, end))
        return damaged(err);
    MR_TRY(mr_stream_read(head, zip->stream, *at, sizeof head, err));
    const int64_t name_bytes = number_at(head + 28, 2);
    const int64_t extra_bytes = number_at(head + 30, 2);
    const int64_t start = *at + CENTRAL_BYTES;
    *at = start + name_bytes + extra_bytes + number_at(head + 32, 2);
    if (memcmp(head, "PK\1\2", 4) != 0 || *at > end)
        return damaged(err);
    MR_TRY(mr_stream_read(scratch, zip->stream, start, (size_t)(name_bytes + extra_bytes), err));

    mr_zip_entry entry = {
        .name = mr_name_from_bytes(&zip->arena, scratch, (size_t)name_bytes),
        .flags = (uint16_t)number_at(head + 8, 2),
        .method = (uint16_t)number_at(head + 10, 2),
        .crc = (uint32_t)number_at(head + 16, 4),
        .packed_bytes = number_at(head + 20, 4),
        .size_bytes = number_at(head + 24, 4),
        .header_offset = number_at(head + 42, 4),
    };
    widen(&entry, scratch + name_bytes, extra_bytes);
    if (!entry.name || !mr_arena_grow(&zip->arena, &zip->entries, zip->count, sizeof entry))
        return mr_no_memory(err);
    zip->entries[zip->count++] = entry;
    return MR_OK;
}

mr_status mr_zip_open(mr_zip *out, mr_stream *stream, mr_error *err)
{
    *out = (mr_zip){.stream = stream};
    int64_t offset = 0;
    int64_t size = 0;
    MR_TRY(find_directory(&offset, &size, out, err));
    uint8_t *scratch = mr_arena_buffer(&out->arena, 2, UINT16_MAX);
    if (!scratch)
        return mr_no_memory(err);

    /* Entries that overlap could unpack to any multiple of the archive's size. */
    int64_t room = stream->size_bytes;
    for (int64_t at = offset; at < offset + size;) {
        MR_TRY(read_entry(out, &at, offset + size, scratch, err));
        const mr_zip_entry *entry = &out->entries[out->count - 1];
        if (entry->size_bytes < 0 || entry->packed_bytes < 0 || entry->packed_bytes > room)
            return damaged(err);
        room -= entry->packed_bytes;
    }
    return MR_OK;
}

void mr_zip_close(mr_zip *zip)
{
    mr_arena_free(&zip->arena);
    *zip = (mr_zip){0};
}

static mr_status entry_damaged(const char *name, const char *how, mr_error *err)
{
    return mr_fail(err, MR_INVALID, "the zip entry '%s' is damaged: %s", name, how);
}

static mr_status check_crc(entry_stream *s, const uint8_t *bytes, int64_t offset, size_t size,
                           mr_error *err)
{
    const int64_t end = offset + (int64_t)size;
    if (offset <= s->checked_bytes && end > s->checked_bytes) {
        const int64_t seen = s->checked_bytes - offset;
        s->crc = crc32_z(s->crc, bytes + seen, size - (size_t)seen);
        s->checked_bytes = end;
    }
    if (s->checked_bytes == s->entry.size_bytes && s->crc != s->entry.crc)
        return entry_damaged(s->name, "its checksum does not match", err);
    return MR_OK;
}

static mr_status read_stored(void *out, mr_stream *stream, int64_t offset, size_t size,
                             mr_error *err)
{
    entry_stream *s = (entry_stream *)stream;
    MR_TRY(mr_stream_read(out, s->archive, s->data_offset + offset, size, err));
    return check_crc(s, out, offset, size, err);
}

static mr_status inflate_next(uint8_t *out, entry_stream *s, size_t size, mr_error *err)
{
    z_stream *z = &s->inflater;
    for (size_t done = 0; done < size;) {
        if (z->avail_in == 0) {
            const int64_t piece = mr_min(s->entry.packed_bytes - s->taken_bytes, PIECE_BYTES);
            MR_TRY(mr_stream_read(s->input, s->archive, s->data_offset + s->taken_bytes,
                                  (size_t)piece, err));
            s->taken_bytes += piece;
            z->next_in = s->input;
            z->avail_in = (uInt)piece;
        }
        z->next_out = out + done;
        z->avail_out = (uInt)mr_min((int64_t)(size - done), INT32_MAX);
        const int result = inflate(z, Z_NO_FLUSH);
        const size_t now = (size_t)(z->next_out - out);
        s->inflated_bytes += (int64_t)(now - done);
        done = now;
        if (result == Z_MEM_ERROR)
            return mr_no_memory(err);
        if (result != Z_OK && (result != Z_STREAM_END || done < size))
            return entry_damaged(s->name, "it cannot be inflated", err);
    }
    return check_crc(s, out, s->inflated_bytes - (int64_t)size, size, err);
}

static mr_status read_deflated(void *out, mr_stream *stream, int64_t offset, size_t size,
                               mr_error *err)
{
    entry_stream *s = (entry_stream *)stream;
    if (offset < s->inflated_bytes) {
        inflateReset(&s->inflater);
        s->inflater.avail_in = 0;
        s->taken_bytes = s->inflated_bytes = 0;
    }
    uint8_t skipped[PIECE_BYTES];
    while (s->inflated_bytes < offset)
        MR_TRY(
            inflate_next(skipped, s, (size_t)mr_min(offset - s->inflated_bytes, PIECE_BYTES), err));
    return inflate_next(out, s, size, err);
}

static void close_entry(mr_stream *stream)
{
    entry_stream *s = (entry_stream *)stream;
    if (s->entry.method == METHOD_DEFLATED)
        inflateEnd(&s->inflater);
    free(s);
}

static mr_status find_data(int64_t *out, mr_stream *archive, const mr_zip_entry *entry,
                           mr_error *err)
{
    const bool stored = entry->method == METHOD_STORED;
    if ((entry->flags & FLAG_ENCRYPTED) || (!stored && entry->method != METHOD_DEFLATED))
        return mr_fail(err, MR_UNSUPPORTED,
                       "the zip entry '%s' is encrypted, or compressed other than with deflate",
                       entry->name);
    uint8_t head[LOCAL_BYTES];
    if (!mr_within(entry->header_offset, LOCAL_BYTES, archive->size_bytes))
        return damaged(err);
    MR_TRY(mr_stream_read(head, archive, entry->header_offset, sizeof head, err));
    *out = entry->header_offset + LOCAL_BYTES + number_at(head + 26, 2) + number_at(head + 28, 2);
    const bool plausible = stored ? entry->size_bytes == entry->packed_bytes
                                  : entry->size_bytes / MAX_DEFLATE_RATIO <= entry->packed_bytes;
    if (memcmp(head, "PK\3\4", 4) != 0 || !plausible ||
        !mr_within(*out, entry->packed_bytes, archive->size_bytes))
        return entry_damaged(entry->name, "its place or size is impossible", err);
    return MR_OK;
}

mr_status mr_zip_open_entry(mr_stream **out, const mr_zip *zip, const mr_zip_entry *entry,
                            mr_error *err)
{
    int64_t data_offset = 0;
    MR_TRY(find_data(&data_offset, zip->stream, entry, err));
    const size_t name_bytes = strlen(entry->name) + 1;
    const bool stored = entry->method == METHOD_STORED;
    entry_stream *s = calloc(1, sizeof *s + name_bytes);
    if (!s || (!stored && inflateInit2(&s->inflater, -MAX_WBITS) != Z_OK)) {
        free(s);
        return mr_no_memory(err);
    }
    memcpy(s->name, entry->name, name_bytes);
    s->stream =
        (mr_stream){s->name, entry->size_bytes, stored ? read_stored : read_deflated, close_entry};
    s->archive = zip->stream;
    s->entry = *entry;
    s->data_offset = data_offset;
    *out = &s->stream;
    return MR_OK;
}
