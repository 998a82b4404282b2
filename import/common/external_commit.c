/* Replacing a model and its data files as one change, though a rename moves only one file.
 *
 * Data under new names is put in place first, and renaming the model commits it. If new data needs
 * a name that the old model uses, an interim model is committed instead: the new one, reading a
 * second copy of the data from a hidden staging folder. That frees the names, and the model proper
 * follows. Hard links would save the copy, but ONNX's loader refuses data that has them.
 *
 * Nothing has a name until all is written. If the process dies after that, the next export to the
 * same path finds the staging folder and clears up. It knows the data files that no model uses by
 * claims there: symbolic links, named for a file's identity, whose text is its location. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/deadline.h"
#include "base/sha256.h"
#include "import/common/external.h"
#include "import/common/external_write.h"

enum {
    MAX_PAUSE_MICROSECONDS = 20000,
    MAX_OPEN_FILES = 128 /* a model may have thousands, which then wait in the staging folder */
};

typedef struct mr_pending_file {
    const char *location;
    const char *path;
    char *staged; /* its location in the staging folder */
    const char *staged_path;
    mr_output *output; /* NULL once it is there */
} pending_file;

static char *path_of(mr_external_writer *external, const char *location)
{
    return location ? mr_data_path(&external->arena, external->model_path, location) : NULL;
}

/* Inode numbers are reused, so the time of writing is a part of the name. */
static const char *claim_path(mr_external_writer *external, const struct stat *file)
{
    return path_of(external,
                   mr_arena_format(&external->arena, "%s/claim-%ju-%jd-%ld", external->staging,
                                   (uintmax_t)file->st_ino, (intmax_t)file->st_mtim.tv_sec,
                                   file->st_mtim.tv_nsec));
}

/* Without symbolic links there are no claims, and a killed export may leave a file behind. */
static mr_status claim(mr_external_writer *external, const char *path, const char *location,
                       mr_error *err)
{
    struct stat file;
    if (lstat(path, &file) != 0)
        return MR_OK;
    const char *link = claim_path(external, &file);
    return !link || (symlink(location, link) != 0 && errno == ENOMEM) ? mr_no_memory(err) : MR_OK;
}

static void remove_if_abandoned(mr_external_writer *external, DIR *staging, const char *name)
{
    char text[PATH_MAX] = "";
    const char *location = NULL;
    mr_error unused;
    struct stat file;
    if (readlinkat(dirfd(staging), name, text, sizeof text - 1) <= 0 ||
        mr_data_location(&location, &external->arena, text, &unused) != MR_OK)
        return;
    const char *path = path_of(external, location);
    const char *link = path && lstat(path, &file) == 0 ? claim_path(external, &file) : NULL;
    if (link && strcmp(mr_path_base(link), name) == 0 && !mr_external_writer_user(external, &file))
        unlink(path);
}

/* Removes what an export left, as far as no model in the folder needs it. */
static mr_status clear_up(mr_external_writer *external, mr_error *err)
{
    const char *path = external->staging_path;
    struct stat facts;
    if (!path || lstat(path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return MR_OK;
    MR_TRY(mr_external_writer_survey(external, err));
    DIR *staging = opendir(path);
    if (!staging)
        return mr_fail_errno(err, "cannot list %s", path);
    bool in_use = false;
    for (const struct dirent *entry; (entry = readdir(staging));) {
        remove_if_abandoned(external, staging, entry->d_name);
        in_use |= fstatat(dirfd(staging), entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISREG(facts.st_mode) && mr_external_writer_user(external, &facts);
    }
    closedir(staging);
    if (!in_use)
        mr_folder_remove(path);
    external->interim_found = in_use;
    return MR_OK;
}

/* Exports to one path share a staging folder, so they take turns. A lock file could be left behind,
 * so each locks a byte of the model's folder instead. A folder takes only shared locks: an export
 * that then finds another's gives its own up, and tries again. Without locks, it just goes on. */
static mr_status wait_for_turn(mr_external_writer *external, off_t byte, mr_error *err)
{
    const char *path = path_of(external, ".");
    if (!path)
        return mr_no_memory(err);
    for (unsigned seed = (unsigned)getpid(); (external->locked_folder = opendir(path));) {
        const int fd = dirfd(external->locked_folder);
        struct flock own = {.l_type = F_RDLCK, .l_start = byte, .l_len = 1};
        struct flock other = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
        if (fcntl(fd, F_OFD_SETLK, &own) != 0 || fcntl(fd, F_OFD_GETLK, &other) != 0 ||
            other.l_type == F_UNLCK)
            break;
        closedir(external->locked_folder);
        external->locked_folder = NULL;
        MR_TRY(mr_deadline_check(NULL, "writing", err));
        usleep((unsigned)rand_r(&seed) % MAX_PAUSE_MICROSECONDS);
    }
    return MR_OK;
}

mr_status mr_external_writer_start(mr_external_writer *external, mr_error *err)
{
    const char *base = mr_path_base(external->model_path);
    mr_hex digest;
    mr_hex_of(digest, base, strlen(base));
    snprintf(external->staging, sizeof external->staging, ".modelrepo-%.16s.export", digest);
    external->staging_path = path_of(external, external->staging);
    if (!external->staging_path)
        return mr_no_memory(err);
    /* The reader of a pipe could keep the others waiting without end. */
    if (!mr_path_exists(external->model_path) || mr_path_is_file(external->model_path))
        MR_TRY(wait_for_turn(external, strtol(digest + sizeof digest - 8, NULL, 16), err));
    return clear_up(external, err);
}

static mr_status stage_open_files(mr_external_writer *external, mr_error *err)
{
    pending_file *const files = external->pending;
    for (size_t i = external->staged_count; i < external->pending_count; i++)
        MR_TRY(mr_output_sync(files[i].output, err));
    for (; external->staged_count < external->pending_count; external->staged_count++) {
        pending_file *file = &files[external->staged_count];
        MR_TRY(mr_folder_make(external->staging_path, err));
        mr_output *output = file->output;
        file->output = NULL;
        MR_TRY(mr_output_close_as(output, file->staged_path, MR_OK, err));
    }
    return MR_OK;
}

mr_status mr_external_writer_open(mr_output **out, mr_external_writer *external,
                                  const char *location, mr_error *err)
{
    if (external->pending_count - external->staged_count == MAX_OPEN_FILES)
        MR_TRY(stage_open_files(external, err));
    pending_file file = {.location = location, .path = path_of(external, location)};
    do {
        file.staged =
            mr_arena_format(&external->arena, "%s/%zu.data", external->staging, external->serial++);
        file.staged_path = path_of(external, file.staged);
    } while (file.staged_path && mr_path_exists(file.staged_path));
    const char *folder = file.path ? mr_data_path(&external->arena, file.path, ".") : NULL;
    if (!folder || !file.staged_path ||
        !mr_arena_grow(&external->arena, &external->pending, external->pending_count, sizeof file))
        return mr_no_memory(err);
    if (strchr(location, '/'))
        MR_TRY(mr_folder_make(folder, err));
    MR_TRY(mr_output_open(&file.output, file.path, err));
    external->pending[external->pending_count++] = file;
    *out = file.output;
    return MR_OK;
}

static mr_status copy_for_interim(mr_external_writer *external, size_t index, mr_error *err)
{
    mr_output *copy = NULL;
    MR_TRY(mr_external_writer_open(&copy, external, external->pending[index].location, err));
    const pending_file *file = &external->pending[index];
    mr_stream *from = NULL;
    MR_TRY(file->output ? mr_output_read(&from, file->output, err)
                        : mr_stream_open_file(&from, file->staged_path, err));
    const mr_status status = mr_output_copy(copy, from, 0, from->size_bytes, err);
    mr_stream_close(from);
    return status;
}

static mr_status write_interim(mr_output **out, mr_external_writer *external, mr_output *model,
                               mr_error *err)
{
    const size_t count = external->pending_count;
    mr_map moves = {0};
    for (size_t i = 0; i < count; i++) {
        MR_TRY(copy_for_interim(external, i, err));
        const pending_file *copy = &external->pending[count + i];
        if (!mr_map_put(&moves, &external->arena, copy->location, copy->staged))
            return mr_no_memory(err);
    }
    mr_stream *from = NULL;
    MR_TRY(mr_output_open(out, external->model_path, err));
    MR_TRY(mr_output_read(&from, model, err));
    const mr_status status = external->relocate_data(*out, from, &moves, err);
    mr_stream_close(from);
    return status == MR_OK ? mr_output_sync(*out, err) : status;
}

static mr_status put_data_in_place(mr_external_writer *external, mr_output *model, mr_error *err)
{
    const size_t count = external->pending_count;
    bool takes_old_name = false;
    for (size_t i = 0; i < count; i++)
        takes_old_name |= mr_path_exists(external->pending[i].path);
    mr_output *interim = NULL;
    mr_status status = mr_output_sync(model, err);
    if (status == MR_OK && takes_old_name)
        status = write_interim(&interim, external, model, err);
    if (status == MR_OK)
        status = stage_open_files(external, err);
    for (size_t i = 0; status == MR_OK && i < count; i++) {
        const pending_file *file = &external->pending[i];
        status = claim(external, file->path, file->location, err);
        if (status == MR_OK)
            status = claim(external, file->staged_path, file->location, err);
    }
    MR_TRY(mr_output_close(interim, status, err));
    for (size_t i = 0; i < count; i++)
        if (rename(external->pending[i].staged_path, external->pending[i].path) != 0)
            return mr_fail_errno(err, "cannot write %s", external->pending[i].path);
    return MR_OK;
}

mr_status mr_external_writer_finish(mr_external_writer *external, mr_output *model,
                                    mr_status status, mr_error *err)
{
    if (status == MR_OK)
        status = put_data_in_place(external, model, err);
    status = mr_output_close(model, status, err);
    for (size_t i = 0; i < external->pending_count; i++)
        mr_output_close(external->pending[i].output, status, err);

    mr_error unused; /* what cannot be cleared up now is left for the next export */
    if (status != MR_OK || external->interim_found)
        (void)clear_up(external, &unused);
    else if (external->pending_count > 0)
        mr_folder_remove(external->staging_path);
    if (external->locked_folder)
        closedir(external->locked_folder);
    mr_arena_free(&external->arena);
    return status;
}
