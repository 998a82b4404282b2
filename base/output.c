/* Output files. Each is written without a name, and then linked or renamed into place, so that a
 * reader, or a crash, sees the old file or the whole new one and nothing else. Where O_TMPFILE is
 * not to be had, as on NFS, it has a hidden name meanwhile. A pipe or a device is written directly.
 */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/deadline.h"
#include "base/sha256.h"

enum {
    COPY_BYTES = 1 << 20
};

struct mr_output {
    FILE *file;
    char *path;
    mr_text temporary; /* leads to the file; empty if `path` is written directly */
    bool unnamed;      /* `temporary` is under /proc */
};

static int create_temporary(mr_output *output)
{
    static atomic_uint serial;
    mr_text *name = &output->temporary;
    const int folder_length = (int)(mr_path_base(output->path) - output->path);
    mr_text_format(name, "%.*s.", folder_length, output->path);
    int fd = name->failed ? -1 : open(name->bytes, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (fd >= 0) {
        mr_text_clear(name);
        mr_text_format(name, "/proc/self/fd/%d", fd);
        output->unnamed = !name->failed && mr_path_exists(name->bytes);
        if (output->unnamed)
            return fd;
        close(fd);
    }
    do {
        mr_text_clear(name);
        mr_text_format(name, "%.*s.modelrepo-%ld-%u.tmp", folder_length, output->path,
                       (long)getpid(), atomic_fetch_add(&serial, 1));
        errno = ENOMEM;
        fd = name->failed ? -1 : open(name->bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (fd < 0 && errno == EEXIST);
    return fd;
}

/* After ">> log", /dev/stdout leads to a file whose contents are meant to stay. */
static bool is_appended_to(const struct stat *file)
{
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && stream.st_dev == file->st_dev &&
            stream.st_ino == file->st_ino && (fcntl(fd, F_GETFL) & O_APPEND))
            return true;
    return false;
}

static mr_status start(mr_output *output, const char *path, mr_error *err)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    const bool appends = exists && is_appended_to(&old);
    const bool direct = appends || (exists && !S_ISREG(old.st_mode));
    /* A symbolic link stays, and the file that it names is replaced. */
    output->path = exists && !direct ? realpath(path, NULL) : strdup(path);
    if (!output->path)
        return mr_fail_errno(err, "cannot write %s", path);

    const int fd = direct ? open(path, O_WRONLY | O_CLOEXEC | (appends ? O_APPEND : 0))
                          : create_temporary(output);
    if (fd < 0) {
        const mr_status status = mr_fail_errno(err, "cannot write %s", path);
        mr_text_free(&output->temporary);
        return status;
    }
    if (exists && !direct)
        fchmod(fd, old.st_mode & 0777);
    output->file = fdopen(fd, "wb");
    if (output->file)
        return MR_OK;
    close(fd);
    return mr_no_memory(err);
}

mr_status mr_output_open(mr_output **out, const char *path, mr_error *err)
{
    mr_output *output = calloc(1, sizeof *output);
    if (!output)
        return mr_no_memory(err);
    const mr_status status = start(output, path, err);
    if (status != MR_OK) {
        mr_output_close(output, status, err);
        return status;
    }
    *out = output;
    return MR_OK;
}

mr_status mr_output_write(mr_output *output, const void *bytes, size_t size, mr_error *err)
{
    if (size > 0 && fwrite(bytes, 1, size, output->file) != size)
        return mr_fail_errno(err, "cannot write %s", output->path);
    return MR_OK;
}

mr_status mr_output_copy(mr_output *output, mr_stream *from, int64_t offset, int64_t size,
                         mr_error *err)
{
    if (size <= 0)
        return MR_OK;
    char *piece = malloc((size_t)mr_min(size, COPY_BYTES));
    mr_status status = piece ? MR_OK : mr_no_memory(err);
    for (int64_t done = 0; done < size && status == MR_OK; done += COPY_BYTES) {
        const size_t piece_size = (size_t)mr_min(size - done, COPY_BYTES);
        status = mr_deadline_check(NULL, "writing", err);
        if (status == MR_OK)
            status = mr_stream_read(piece, from, offset + done, piece_size, err);
        if (status == MR_OK)
            status = mr_output_write(output, piece, piece_size, err);
    }
    free(piece);
    return status;
}

mr_status mr_output_sync(mr_output *output, mr_error *err)
{
    /* What is in a folder of mr_folder_make_temporary need not outlast a power cut, and waiting for
     * the disk can take longer than a small model's whole run. */
    const bool lasts = output->temporary.bytes && !strstr(output->path, "/modelrepo-scratch-");
    if (fflush(output->file) != 0 || (lasts && fsync(fileno(output->file)) != 0))
        return mr_fail_errno(err, "cannot write %s", output->path);
    return MR_OK;
}

mr_status mr_output_read(mr_stream **out, mr_output *output, mr_error *err)
{
    if (fflush(output->file) != 0)
        return mr_fail_errno(err, "cannot write %s", output->path);
    return mr_stream_open_file(out, mr_text_string(&output->temporary), err);
}

static bool link_unnamed(const mr_output *output, const char *path)
{
    return linkat(AT_FDCWD, output->temporary.bytes, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* A writer holds a lock on its file for as long as that has the name `step`. So a file that is
 * still there once its lock is free was left by a process that died. */
static bool clear_step(const char *step)
{
    const int fd = open(step, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT;
    struct stat held;
    struct stat there;
    const bool cleared =
        flock(fd, LOCK_EX) == 0 && fstat(fd, &held) == 0 &&
        (lstat(step, &there) != 0 || there.st_ino != held.st_ino || unlink(step) == 0);
    close(fd);
    return cleared;
}

/* Only a rename replaces a file, and it needs a name to start from. That name follows from `path`,
 * so that the next writer finds what a kill between the two calls has left. */
static bool give_name(const mr_output *output, const char *path)
{
    if (!output->unnamed)
        return rename(output->temporary.bytes, path) == 0;
    if (link_unnamed(output, path))
        return true;
    if (errno != EEXIST)
        return false;
    const char *base = mr_path_base(path);
    char step[PATH_MAX + 64];
    mr_hex digest;
    mr_hex_of(digest, base, strlen(base));
    snprintf(step, sizeof step, "%.*s.modelrepo-%.16s-%ju.tmp", (int)(base - path), path, digest,
             (uintmax_t)geteuid());
    flock(fileno(output->file), LOCK_EX);
    while (!link_unnamed(output, step))
        if (errno != EEXIST || !clear_step(step))
            return false;
    if (rename(step, path) == 0)
        return true;
    const int cause = errno;
    unlink(step);
    errno = cause;
    return false;
}

mr_status mr_output_close_as(mr_output *output, const char *path, mr_status status, mr_error *err)
{
    const char *temporary = output->temporary.bytes;
    if (status == MR_OK)
        status = mr_output_sync(output, err);
    if (status == MR_OK && temporary && !give_name(output, path))
        status = mr_fail_errno(err, "cannot write %s", output->path);
    if (output->file && fclose(output->file) != 0 && status == MR_OK)
        status = mr_fail_errno(err, "cannot write %s", output->path);
    if (status != MR_OK && temporary && !output->unnamed)
        unlink(temporary);
    mr_text_free(&output->temporary);
    free(output->path);
    free(output);
    return status;
}

mr_status mr_output_close(mr_output *output, mr_status status, mr_error *err)
{
    return output ? mr_output_close_as(output, output->path, status, err) : status;
}

mr_status mr_file_write(const char *path, const void *bytes, size_t size, mr_error *err)
{
    mr_output *output = NULL;
    MR_TRY(mr_output_open(&output, path, err));
    return mr_output_close(output, mr_output_write(output, bytes, size, err), err);
}
