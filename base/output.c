/* Output files. Each is written beside its destination and renamed into place, so that a reader,
 * or a crash, sees the old file or the whole new one. A pipe or a device is written directly. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/deadline.h"

enum {
    COPY_BYTES = 1 << 20
};

struct mr_output {
    FILE *file;
    char *path;
    mr_text temporary; /* empty if `path` is written directly */
};

static int create_temporary(mr_output *output)
{
    static atomic_uint serial;
    const int folder_length = (int)(mr_path_base(output->path) - output->path);
    for (;;) {
        mr_text_clear(&output->temporary);
        mr_text_format(&output->temporary, "%.*s.modelrepo-%ld-%u.tmp", folder_length, output->path,
                       (long)getpid(), atomic_fetch_add(&serial, 1));
        if (output->temporary.failed) {
            errno = ENOMEM;
            return -1;
        }
        const int fd = open(output->temporary.bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
}

static mr_status start(mr_output *output, const char *path, mr_error *err)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    const bool direct = exists && !S_ISREG(old.st_mode);
    /* A symbolic link stays, and the file that it names is replaced. */
    output->path = exists && !direct ? realpath(path, NULL) : strdup(path);
    if (!output->path)
        return mr_fail_errno(err, "cannot write %s", path);

    const int fd = direct ? open(path, O_WRONLY | O_CLOEXEC) : create_temporary(output);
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

mr_status mr_output_close(mr_output *output, mr_status status, mr_error *err)
{
    if (!output)
        return status;
    const char *temporary = output->temporary.bytes;
    if (status == MR_OK &&
        (fflush(output->file) != 0 || (temporary && fsync(fileno(output->file)) != 0)))
        status = mr_fail_errno(err, "cannot write %s", output->path);
    if (output->file && fclose(output->file) != 0 && status == MR_OK)
        status = mr_fail_errno(err, "cannot write %s", output->path);
    if (status == MR_OK && temporary && rename(temporary, output->path) != 0)
        status = mr_fail_errno(err, "cannot write %s", output->path);
    if (status != MR_OK && temporary)
        unlink(temporary);
    mr_text_free(&output->temporary);
    free(output->path);
    free(output);
    return status;
}

mr_status mr_file_write(const char *path, const void *bytes, size_t size, mr_error *err)
{
    mr_output *output = NULL;
    MR_TRY(mr_output_open(&output, path, err));
    return mr_output_close(output, mr_output_write(output, bytes, size, err), err);
}
