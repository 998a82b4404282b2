#include "base/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.h"

/* Small reads come from a few windows, since a FlatBuffer is read in several places by turns. */
enum {
    WINDOWS = 12,
    WINDOW_BYTES = 8 * 1024
};

typedef struct file_stream {
    mr_stream stream;
    int fd;
    bool may_change;
    struct timespec modified; /* when it was opened */
    int64_t starts[WINDOWS];  /* -1 for an empty window */
    int newest;
    char windows[WINDOWS][WINDOW_BYTES];
    char path[];
} file_stream;

typedef struct memory_stream {
    mr_stream stream;
    const char *bytes;
} memory_stream;

mr_status mr_stream_read(void *out, mr_stream *stream, int64_t offset, size_t size, mr_error *err)
{
    if (size > INT64_MAX || !mr_within(offset, (int64_t)size, stream->size_bytes))
        return mr_fail(err, MR_INVALID,
                       "%s is truncated: it has %" PRId64 " bytes, but %zu are needed at %" PRId64,
                       stream->name, stream->size_bytes, size, offset);
    return size == 0 ? MR_OK : stream->read(out, stream, offset, size, err);
}

void mr_stream_close(mr_stream *stream)
{
    if (stream && stream->close)
        stream->close(stream);
}

/* Weights are read long after their graph, and must not be those of a later export. */
static mr_status check_unchanged(const file_stream *file, mr_error *err)
{
    struct stat facts;
    if (fstat(file->fd, &facts) != 0)
        return mr_fail_errno(err, "cannot read %s", file->path);
    if (facts.st_mtim.tv_sec != file->modified.tv_sec ||
        facts.st_mtim.tv_nsec != file->modified.tv_nsec)
        return mr_fail(err, MR_IO, "%s has been written to since it was opened", file->path);
    return MR_OK;
}

static mr_status read_fully(char *out, file_stream *file, int64_t offset, size_t size,
                            mr_error *err)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(file->fd, out + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return mr_fail(err, MR_IO, "%s became shorter while it was being read", file->path);
        if (got < 0 && errno != EINTR)
            return mr_fail_errno(err, "cannot read %s", file->path);
        done += got > 0 ? (size_t)got : 0;
    }
    return file->may_change ? MR_OK : check_unchanged(file, err);
}

static mr_status read_file(void *out, mr_stream *stream, int64_t offset, size_t size, mr_error *err)
{
    file_stream *file = (file_stream *)stream;
    const int64_t start = offset - offset % WINDOW_BYTES;
    if (size > WINDOW_BYTES / 2 || !mr_within(offset - start, (int64_t)size, WINDOW_BYTES))
        return read_fully(out, file, offset, size, err);
    int window = 0;
    while (window < WINDOWS && file->starts[window] != start)
        window++;
    if (window == WINDOWS) {
        window = file->newest = (file->newest + 1) % WINDOWS;
        file->starts[window] = -1;
        MR_TRY(read_fully(file->windows[window], file, start,
                          (size_t)mr_min(WINDOW_BYTES, stream->size_bytes - start), err));
        file->starts[window] = start;
    }
    memcpy(out, file->windows[window] + (offset - start), size);
    return MR_OK;
}

static void close_file(mr_stream *stream)
{
    close(((file_stream *)stream)->fd);
    free(stream);
}

static mr_status wrap_file(mr_stream **out, int fd, const char *path, mr_error *err)
{
    struct stat facts;
    if (fstat(fd, &facts) != 0)
        return mr_fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(facts.st_mode))
        return mr_fail(err, MR_INVALID, "%s is %s, not a file", path,
                       S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device");
    const size_t path_size = strlen(path) + 1;
    file_stream *file = malloc(sizeof *file + path_size);
    if (!file)
        return mr_no_memory(err);
    memcpy(file->path, path, path_size);
    file->stream = (mr_stream){file->path, facts.st_size, read_file, close_file};
    file->fd = fd;
    file->may_change = false;
    file->modified = facts.st_mtim;
    file->newest = 0;
    for (int i = 0; i < WINDOWS; i++)
        file->starts[i] = -1;
    *out = &file->stream;
    return MR_OK;
}

mr_status mr_stream_open_file(mr_stream **out, const char *path, mr_error *err)
{
    /* Without O_NONBLOCK, opening a pipe that nobody writes to would wait for ever. */
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return mr_fail_errno(err, "cannot open %s", path);
    const mr_status status = wrap_file(out, fd, path, err);
    if (status != MR_OK)
        close(fd);
    return status;
}

mr_status mr_stream_open_unfilled(mr_stream **out, const char *path, mr_error *err)
{
    MR_TRY(mr_stream_open_file(out, path, err));
    ((file_stream *)*out)->may_change = true;
    return MR_OK;
}

static mr_status read_memory(void *out, mr_stream *stream, int64_t offset, size_t size,
                             mr_error *err)
{
    (void)err;
    memcpy(out, ((memory_stream *)stream)->bytes + offset, size);
    return MR_OK;
}

static void close_memory(mr_stream *stream)
{
    free(stream);
}

mr_status mr_stream_open_memory(mr_stream **out, const char *name, const void *bytes, size_t size,
                                mr_error *err)
{
    memory_stream *memory = malloc(sizeof *memory);
    if (!memory)
        return mr_no_memory(err);
    *memory = (memory_stream){{name, (int64_t)size, read_memory, close_memory}, bytes};
    *out = &memory->stream;
    return MR_OK;
}
