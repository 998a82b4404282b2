/* Zip archives, ZIP64 included: entries in as streams, and entries out from memory. */
#ifndef MR_IMPORT_COMMON_ZIP_H
#define MR_IMPORT_COMMON_ZIP_H

#include "base/arena.h"
#include "base/file.h"

typedef struct mr_zip_entry {
    const char *name; /* as base/name.h spells it; a folder's ends with a slash */
    int64_t size_bytes;
    int64_t packed_bytes;
    int64_t header_offset;
    uint32_t crc;
    uint16_t method;
    uint16_t flags;
} mr_zip_entry;

typedef struct mr_zip {
    mr_stream *stream;
    mr_zip_entry *entries; /* in the order of the archive's directory */
    size_t count;
    mr_arena arena;
} mr_zip;

/* Reads the directory. Borrows `stream`. Close the archive whether or not this fails. */
mr_status mr_zip_open(mr_zip *out, mr_stream *stream, mr_error *err);
void mr_zip_close(mr_zip *zip);

/* A stored or deflated entry, which borrows the archive's stream but not the mr_zip. Reading it
 * from start to end checks its CRC. Going back in a deflated entry inflates it again. */
mr_status mr_zip_open_entry(mr_stream **out, const mr_zip *zip, const mr_zip_entry *entry,
                            mr_error *err);

/* Set `output` and zero the rest. */
typedef struct mr_zip_writer {
    mr_output *output;
    mr_text directory;
    int64_t size_bytes;
    int64_t count;
} mr_zip_writer;

/* Stores `head` followed by `size` bytes of `body` as one entry. */
mr_status mr_zip_add(mr_zip_writer *writer, const char *name, const mr_text *head, const void *body,
                     size_t size, mr_error *err);

/* Writes the directory if `status` is MR_OK, and releases the writer. The output stays open. */
mr_status mr_zip_finish(mr_zip_writer *writer, mr_status status, mr_error *err);

#endif
