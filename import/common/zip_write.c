/* Writing zip archives of stored entries. ZIP64 is used only where a number needs it, for the sake
 * of small readers, and the date is fixed, so that equal contents give equal files. */
#include <zlib.h>

#include "base/checked.h"
#include "base/name.h"
#include "import/common/zip.h"

enum {
    VERSION_PLAIN = 20,
    VERSION_64 = 45,
    FLAG_UTF8 = 0x800,
    FIRST_DATE = 0x21 /* 1 January 1980 */
};

static void put(mr_text *out, int64_t value, size_t width)
{
    mr_text_append(out, &value, width);
}

/* The fields that the local header and the directory share. */
static void put_common(mr_text *out, bool wide, uLong crc, int64_t size, size_t name_bytes,
                       int extra_bytes)
{
    put(out, wide ? VERSION_64 : VERSION_PLAIN, 2);
    put(out, FLAG_UTF8, 2);
    put(out, 0, 4); /* stored, at midnight */
    put(out, FIRST_DATE, 2);
    put(out, (int64_t)crc, 4);
    put(out, wide ? UINT32_MAX : size, 4);
    put(out, wide ? UINT32_MAX : size, 4);
    put(out, (int64_t)name_bytes, 2);
    put(out, wide ? extra_bytes : 0, 2);
}

static void put_wide_sizes(mr_text *out, int field_bytes, int64_t size)
{
    put(out, 1, 2);
    put(out, field_bytes, 2);
    put(out, size, 8);
    put(out, size, 8);
}

static void put_headers(mr_text *local, mr_zip_writer *w, const mr_text *name, uLong crc,
                        int64_t size)
{
    const bool wide = size >= UINT32_MAX || w->size_bytes >= UINT32_MAX;
    mr_text_add(local, "PK\3\4");
    put_common(local, wide, crc, size, name->size, 20);
    mr_text_append(local, mr_text_string(name), name->size);
    if (wide)
        put_wide_sizes(local, 16, size);

    mr_text *central = &w->directory;
    mr_text_add(central, "PK\1\2");
    put(central, VERSION_64, 2);
    put_common(central, wide, crc, size, name->size, 28);
    put(central, 0, 6); /* no comment, first disk, not text */
    put(central, 0, 4); /* no file attributes */
    put(central, wide ? UINT32_MAX : w->size_bytes, 4);
    mr_text_append(central, mr_text_string(name), name->size);
    if (wide) {
        put_wide_sizes(central, 24, size);
        put(central, w->size_bytes, 8);
    }
}

mr_status mr_zip_add(mr_zip_writer *w, const char *name, const mr_text *head, const void *body,
                     size_t size, mr_error *err)
{
    uLong crc = crc32_z(0, (const Bytef *)mr_text_string(head), head->size);
    if (size > 0)
        crc = crc32_z(crc, body, size);
    mr_text bytes = {0};
    mr_text local = {0};
    mr_name_to_bytes(&bytes, name);
    put_headers(&local, w, &bytes, crc, (int64_t)(head->size + size));
    mr_text_append(&local, mr_text_string(head), head->size);
    w->size_bytes += (int64_t)(local.size + size);
    w->count++;

    mr_status status = bytes.failed || local.failed ? mr_no_memory(err) : MR_OK;
    if (bytes.size > UINT16_MAX)
        status = mr_fail(err, MR_LIMIT, "the name '%.60s...' is too long for a zip archive", name);
    if (status == MR_OK)
        status = mr_output_write(w->output, local.bytes, local.size, err);
    mr_text_free(&bytes);
    mr_text_free(&local);
    return status == MR_OK ? mr_output_write(w->output, body, size, err) : status;
}

mr_status mr_zip_finish(mr_zip_writer *w, mr_status status, mr_error *err)
{
    mr_text *out = &w->directory;
    const int64_t size = (int64_t)out->size;
    if (w->count >= UINT16_MAX || w->size_bytes + size >= UINT32_MAX) {
        mr_text_add(out, "PK\6\6");
        put(out, 44, 8); /* the size of the rest of this record */
        put(out, VERSION_64, 2);
        put(out, VERSION_64, 2);
        put(out, 0, 8); /* disk numbers */
        put(out, w->count, 8);
        put(out, w->count, 8);
        put(out, size, 8);
        put(out, w->size_bytes, 8);
        mr_text_add(out, "PK\6\7");
        put(out, 0, 4);
        put(out, w->size_bytes + size, 8);
        put(out, 1, 4); /* disks */
    }
    mr_text_add(out, "PK\5\6");
    put(out, 0, 4); /* disk numbers */
    put(out, mr_min(w->count, UINT16_MAX), 2);
    put(out, mr_min(w->count, UINT16_MAX), 2);
    put(out, mr_min(size, UINT32_MAX), 4);
    put(out, mr_min(w->size_bytes, UINT32_MAX), 4);
    put(out, 0, 2); /* no comment */
    if (status == MR_OK)
        status = mr_text_status(out, err);
    if (status == MR_OK)
        status = mr_output_write(w->output, out->bytes, out->size, err);
    mr_text_free(out);
    return status;
}
