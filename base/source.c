#include "base/source.h"

#include <string.h>

mr_status mr_source_add(mr_source *source, const char *path, mr_stream *stream, mr_error *err)
{
    const char *copy = mr_arena_string(&source->arena, path);
    if (!copy ||
        !mr_arena_grow(&source->arena, &source->files, source->count, sizeof *source->files)) {
        mr_stream_close(stream);
        return mr_no_memory(err);
    }
    source->files[source->count++] = (mr_source_file){copy, stream};
    return MR_OK;
}

mr_stream *mr_source_find(const mr_source *source, const char *path)
{
    for (size_t i = 0; i < source->count; i++)
        if (strcmp(source->files[i].path, path) == 0)
            return source->files[i].stream;
    return NULL;
}

void mr_source_close(mr_source *source)
{
    for (size_t i = 0; i < source->count; i++)
        mr_stream_close(source->files[i].stream);
    mr_arena_free(&source->arena);
    *source = (mr_source){0};
}
