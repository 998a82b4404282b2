/* Bytes that can be read at any offset without holding them all: a file, stored content or
 * memory. Weights travel between importers, the store and the engine in this form. */
#ifndef MR_BASE_STREAM_H
#define MR_BASE_STREAM_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct mr_stream mr_stream;

/* An implementation embeds this as its first member. Use a stream from one thread at a time. */
struct mr_stream {
    const char *name; /* for messages */
    int64_t size_bytes;
    /* Called only for ranges within size_bytes. */
    mr_status (*read)(void *out, mr_stream *stream, int64_t offset, size_t size, mr_error *err);
    void (*close)(mr_stream *stream); /* may be NULL */
};

/* Reads exactly `size` bytes; a range beyond the end is an error. */
mr_status mr_stream_read(void *out, mr_stream *stream, int64_t offset, size_t size, mr_error *err);

/* A regular file. Small reads are buffered. Reads fail once it has been written to. */
mr_status mr_stream_open_file(mr_stream **out, const char *path, mr_error *err);

/* As above, for a file of its final size that the caller writes before reading it. */
mr_status mr_stream_open_unfilled(mr_stream **out, const char *path, mr_error *err);

/* Borrows `name` and `bytes`. */
mr_status mr_stream_open_memory(mr_stream **out, const char *name, const void *bytes, size_t size,
                                mr_error *err);

void mr_stream_close(mr_stream *stream);

#endif
