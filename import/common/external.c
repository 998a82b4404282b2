/* Opening data files. A model may have one for each of thousands of tensors, so they hold neither
 * a descriptor nor a buffer between reads. */
#include "import/common/external.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/name.h"
#include "import/common/sniff.h"

typedef struct data_file {
    mr_stream stream;
    struct stat found; /* to notice a file that was replaced or written to between reads */
    char path[];
} data_file;

mr_status mr_data_location(const char **out, mr_arena *arena, const char *location, mr_error *err)
{
    char *clean = mr_arena_string(arena, location);
    if (!clean)
        return mr_no_memory(err);
    bool leaves = *location == '/';
    char *end = clean;
    for (const char *step = location; *step && !leaves; step += strspn(step, "/")) {
        const size_t size = strcspn(step, "/");
        leaves = size == 2 && step[0] == '.' && step[1] == '.';
        if (size != 1 || *step != '.') {
            if (end != clean)
                *end++ = '/';
            end = mempcpy(end, step, size);
        }
        step += size;
    }
    *end = '\0';
    if (leaves)
        return mr_fail(err, MR_INVALID, "external data '%s' is outside the model's folder",
                       location);
    /* A name has \xNN only for NULs and for bytes above ASCII, so it hides no dot or slash. */
    if (!*clean || strstr(clean, "\\x00"))
        return mr_fail(err, MR_INVALID, "external data '%s' is not the name of a file", location);
    *out = clean;
    return MR_OK;
}

char *mr_data_path(mr_arena *arena, const char *model_path, const char *location)
{
    mr_text path = {0};
    mr_text_append(&path, model_path, (size_t)(mr_path_base(model_path) - model_path));
    mr_name_to_bytes(&path, location);
    char *copy = path.failed ? NULL : mr_arena_string(arena, mr_text_string(&path));
    mr_text_free(&path);
    return copy;
}

static mr_status read_open_file(char *out, const data_file *file, int fd, int64_t offset,
                                size_t size, mr_error *err)
{
    struct stat now;
    bool same = fstat(fd, &now) == 0 && now.st_dev == file->found.st_dev &&
                now.st_ino == file->found.st_ino &&
                memcmp(&now.st_mtim, &file->found.st_mtim, sizeof now.st_mtim) == 0;
    while (same && size > 0) {
        const ssize_t got = pread(fd, out, size, offset);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return mr_fail_errno(err, "cannot read %s", file->path);
        same = got > 0;
        out += got;
        offset += got;
        size -= (size_t)got;
    }
    return same ? MR_OK : mr_fail(err, MR_IO, "%s changed while it was being read", file->path);
}

static mr_status read_data(void *out, mr_stream *stream, int64_t offset, size_t size, mr_error *err)
{
    const data_file *file = (const data_file *)stream;
    const int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return mr_fail_errno(err, "cannot open %s", file->path);
    const mr_status status = read_open_file(out, file, fd, offset, size, err);
    close(fd);
    return status;
}

static void close_data(mr_stream *stream)
{
    free(stream);
}

/* Whether a resolved path lies under the folder of `file`, given or resolved. */
static bool is_under_folder_of(const char *resolved, const char *file)
{
    char given[PATH_MAX + 1];
    char folder[PATH_MAX];
    const size_t size = (size_t)(mr_path_base(file) - file);
    if (size >= PATH_MAX)
        return false;
    memcpy(mempcpy(given, file, size), ".", 2);
    if (!realpath(given, folder))
        return false;
    const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(resolved, folder, length) == 0 && resolved[length] == '/';
}

/* Model caches link both the model and its data into one folder of blobs, so the folder that the
 * model's own link leads to counts as the model's too. */
static mr_status resolve(char *resolved, mr_data_files *files, const char *location, mr_error *err)
{
    mr_arena *arena = &files->source->arena;
    char model[PATH_MAX];
    if (!realpath(files->model_path, model))
        return mr_fail_errno(err, "cannot find %s", files->model_path);
    const char *given = mr_data_path(arena, files->model_path, location);
    const char *linked = mr_data_path(arena, model, location);
    if (!given || !linked)
        return mr_no_memory(err);
    if (!realpath(given, resolved) && (errno != ENOENT || !realpath(linked, resolved)))
        return mr_fail_errno(err, "cannot open external data %s", given);
    if (!is_under_folder_of(resolved, files->model_path) && !is_under_folder_of(resolved, model))
        return mr_fail(err, MR_INVALID,
                       "external data '%s' is a link that leads outside the model's folder",
                       location);
    return MR_OK;
}

static mr_status add_file(mr_stream **out, mr_data_files *files, const char *location,
                          mr_error *err)
{
    char resolved[PATH_MAX];
    struct stat found;
    MR_TRY(resolve(resolved, files, location, err));
    if (stat(resolved, &found) != 0)
        return mr_fail_errno(err, "cannot open external data %s", resolved);
    if (!S_ISREG(found.st_mode))
        return mr_fail(err, MR_INVALID, "external data '%s' is not a regular file", location);

    const size_t path_bytes = strlen(resolved) + 1;
    data_file *file = malloc(sizeof *file + path_bytes);
    if (!file)
        return mr_no_memory(err);
    memcpy(file->path, resolved, path_bytes);
    file->found = found;
    file->stream = (mr_stream){file->path, found.st_size, read_data, close_data};
    *out = &file->stream;
    return mr_source_add(files->source, location, &file->stream, err);
}

mr_status mr_data_open(mr_stream **out, mr_data_files *files, const char *location, mr_error *err)
{
    *out = mr_map_get(&files->streams, location);
    if (*out)
        return MR_OK;
    MR_TRY(add_file(out, files, location, err));

    mr_sniff sniff;
    MR_TRY(mr_sniff_stream(&sniff, *out, err));
    const char *what = mr_sniff_bad_download(&sniff);
    if (what)
        return mr_fail(err, MR_INVALID, "external data '%s' is %s", location, what);

    mr_source *source = files->source;
    if (!mr_map_put(&files->streams, &source->arena, source->files[source->count - 1].path, *out))
        return mr_no_memory(err);
    return MR_OK;
}
