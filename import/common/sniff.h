/* Telling what a file is from its first bytes. */
#ifndef MR_IMPORT_COMMON_SNIFF_H
#define MR_IMPORT_COMMON_SNIFF_H

#include <stdbool.h>

#include "base/stream.h"

typedef struct mr_sniff {
    const char *path;
    mr_stream *stream; /* NULL for a folder */
    uint8_t head[512]; /* zero beyond `size` */
    size_t size;
} mr_sniff;

mr_status mr_sniff_stream(mr_sniff *out, mr_stream *stream, mr_error *err);

/* Whether the bytes of `magic`, without its NUL, stand at `offset`. */
bool mr_sniff_has(const mr_sniff *sniff, size_t offset, const char *magic);

/* If the file is what a failed download or checkout leaves behind, says so in words that follow
 * "it is": "a Git LFS pointer...". Otherwise NULL. */
const char *mr_sniff_bad_download(const mr_sniff *sniff);

/* The same, and also for well-known kinds of file that hold no graph or that we do not read. */
const char *mr_sniff_describe(const mr_sniff *sniff);

#endif
