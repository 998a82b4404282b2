/* The files that a model came in: its main file, and any that hold external data. They are on
 * disk during an import, and in the store afterwards. */
#ifndef MR_BASE_SOURCE_H
#define MR_BASE_SOURCE_H

#include "base/arena.h"
#include "base/stream.h"

typedef struct mr_source_file {
    const char *path; /* relative to the model's folder; "" for the main file */
    mr_stream *stream;
} mr_source_file;

/* A zeroed source is empty. The main file comes first. */
typedef struct mr_source {
    mr_source_file *files;
    size_t count;
    mr_arena arena;
} mr_source;

/* Takes over `stream`, which is closed if the call fails. */
mr_status mr_source_add(mr_source *source, const char *path, mr_stream *stream, mr_error *err);

/* NULL if the source has no such file. */
mr_stream *mr_source_find(const mr_source *source, const char *path);

void mr_source_close(mr_source *source);

#endif
