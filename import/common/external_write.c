/* When a name is already taken, the models in the folder are asked for their data files, to find
 * out which of them uses it. */
#include "import/common/external_write.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/deadline.h"
#include "import/common/external.h"

enum {
    COMPARE_BYTES = 1 << 20
};

typedef struct user {
    mr_external_writer *external;
    const char *name; /* "" for the model that is being replaced */
} user;

typedef struct identity {
    char text[48];
} identity;

static identity identity_of(const struct stat *file)
{
    identity out;
    snprintf(out.text, sizeof out.text, "%ju:%ju", (uintmax_t)file->st_dev,
             (uintmax_t)file->st_ino);
    return out;
}

const char *mr_external_writer_user(const mr_external_writer *external, const struct stat *file)
{
    return mr_map_get(&external->users, identity_of(file).text);
}

static mr_status note_user(void *context, const char *location, mr_error *err)
{
    const user *model = context;
    mr_external_writer *external = model->external;
    struct stat file;
    const char *path = mr_data_path(&external->arena, external->model_path, location);
    if (path && stat(path, &file) != 0)
        return MR_OK;
    const char *key = path ? mr_arena_string(&external->arena, identity_of(&file).text) : NULL;
    if (key && !*model->name && mr_map_get(&external->users, key))
        return MR_OK;
    if (!key || !mr_map_put(&external->users, &external->arena, key, (void *)model->name))
        return mr_no_memory(err);
    return MR_OK;
}

static mr_status ask_file(mr_external_writer *external, const char *folder, const char *name,
                          mr_error *err)
{
    const bool replaced = strcmp(name, mr_path_base(external->model_path)) == 0;
    const char *path = mr_arena_format(&external->arena, "%s/%s", folder, name);
    if (!path)
        return mr_no_memory(err);
    const bool unfinished = !replaced && strncmp(name, ".modelrepo-", strlen(".modelrepo-")) == 0;
    if (unfinished || !mr_path_is_file(path))
        return MR_OK;
    user model = {external, replaced ? "" : mr_path_base(path)};
    /* A file that cannot be read as a model needs nothing. */
    mr_stream *stream = NULL;
    mr_status status = mr_stream_open_file(&stream, path, err);
    if (status == MR_OK)
        status = external->list_data(stream, note_user, &model, err);
    const bool opened = stream != NULL;
    mr_stream_close(stream);
    return status == MR_NO_MEMORY || status == MR_INTERRUPTED || (opened && status == MR_IO)
               ? status
               : MR_OK;
}

mr_status mr_external_writer_survey(mr_external_writer *external, mr_error *err)
{
    external->users = (mr_map){0};
    const char *path = mr_data_path(&external->arena, external->model_path, ".");
    if (!path)
        return mr_no_memory(err);
    DIR *folder = opendir(path);
    if (!folder)
        return mr_fail_errno(err, "cannot list %s", path);
    mr_status status = MR_OK;
    for (const struct dirent *entry; status == MR_OK && (entry = readdir(folder));)
        status = ask_file(external, path, entry->d_name, err);
    closedir(folder);
    external->surveyed = true;
    return status;
}

/* Whether one of the folders between the model's and the file is a link or a file. */
static bool passes_link_or_file(char *path, size_t from)
{
    bool diverted = false;
    for (char *slash = strchr(path + from, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct stat step;
        *slash = '\0';
        diverted |= lstat(path, &step) == 0 && !S_ISDIR(step.st_mode);
        *slash = '/';
    }
    return diverted;
}

/* Writing through a link replaces the model at its end, which would keep its old data. */
static mr_status check_model_path(mr_external_writer *external, mr_error *err)
{
    const char *path = external->model_path;
    char real[PATH_MAX];
    if (!mr_path_exists(path))
        return MR_OK;
    if (!mr_path_is_file(path) || !realpath(path, real))
        return mr_fail(err, MR_INVALID, "%s is not a file, so external data cannot go beside it",
                       path);
    const char *folder = mr_data_path(&external->arena, path, ".");
    const char *real_folder = mr_data_path(&external->arena, real, ".");
    if (!folder || !real_folder)
        return mr_no_memory(err);
    if (!mr_path_same_file(folder, real_folder))
        return mr_fail(err, MR_INVALID,
                       "%s is a link into another folder, so external data cannot go beside it; "
                       "export to %s",
                       path, real);
    return MR_OK;
}

mr_status mr_external_writer_obstacle(const char **out, mr_external_writer *external,
                                      const char *location, mr_error *err)
{
    struct stat file;
    MR_TRY(check_model_path(external, err));
    char *path = mr_data_path(&external->arena, external->model_path, location);
    if (!path)
        return mr_no_memory(err);
    *out = NULL;
    if (strcmp(path, external->model_path) == 0)
        *out = "is also the name asked for the model";
    else if (strncmp(location, external->staging, strlen(external->staging)) == 0)
        *out = "has a name that export needs for itself";
    else if (passes_link_or_file(
                 path, (size_t)(mr_path_base(external->model_path) - external->model_path)))
        *out = "lies behind a link or a file";
    if (*out || lstat(path, &file) != 0)
        return MR_OK;

    if (!external->surveyed)
        MR_TRY(mr_external_writer_survey(external, err));
    const char *model = mr_external_writer_user(external, &file);
    if (model && !*model)
        return MR_OK;
    *out = model ? mr_arena_format(&external->arena, "would replace data that %s needs", model)
                 : "would replace another file";
    return *out ? MR_OK : mr_no_memory(err);
}

static mr_status compare(bool *same, mr_stream *a, mr_stream *b, mr_error *err)
{
    *same = a->size_bytes == b->size_bytes;
    char *pieces = malloc((size_t)2 * COMPARE_BYTES);
    mr_status status = pieces ? MR_OK : mr_no_memory(err);
    for (int64_t at = 0; status == MR_OK && *same && at < a->size_bytes; at += COMPARE_BYTES) {
        const size_t size = (size_t)mr_min(a->size_bytes - at, COMPARE_BYTES);
        status = mr_deadline_check(NULL, "writing", err);
        if (status == MR_OK)
            status = mr_stream_read(pieces, a, at, size, err);
        if (status == MR_OK)
            status = mr_stream_read(pieces + size, b, at, size, err);
        *same = status == MR_OK && memcmp(pieces, pieces + size, size) == 0;
    }
    free(pieces);
    return status;
}

/* Sets `*location` if the file must be written and may be. */
static mr_status plan_file(const char **location, mr_external_writer *external,
                           const mr_source_file *file, mr_error *err)
{
    /* The path may have come from a store that someone else made. */
    MR_TRY(mr_data_location(location, &external->arena, file->path, err));
    const char *path = mr_data_path(&external->arena, external->model_path, *location);
    if (!path)
        return mr_no_memory(err);
    mr_stream *there = NULL;
    bool same = false;
    if (strcmp(path, external->model_path) != 0 &&
        mr_stream_open_file(&there, path, err) == MR_OK) {
        const mr_status status = compare(&same, there, file->stream, err);
        mr_stream_close(there);
        MR_TRY(status);
    }
    const char *obstacle = NULL;
    if (same)
        *location = NULL;
    else
        MR_TRY(mr_external_writer_obstacle(&obstacle, external, *location, err));
    if (obstacle)
        return mr_fail(err, MR_INVALID,
                       "cannot write %s: its external data %s %s; export to another folder",
                       external->model_path, path, obstacle);
    return MR_OK;
}

mr_status mr_external_writer_write_data(mr_external_writer *external, const mr_source *source,
                                        mr_error *err)
{
    const char **locations =
        (const char **)mr_arena_alloc(&external->arena, source->count, sizeof(char *));
    if (!locations)
        return mr_no_memory(err);
    if (source->count > 1)
        MR_TRY(check_model_path(external, err));
    for (size_t i = 1; i < source->count; i++)
        MR_TRY(plan_file(&locations[i], external, &source->files[i], err));
    for (size_t i = 1; i < source->count; i++) {
        mr_stream *from = source->files[i].stream;
        mr_output *output = NULL;
        if (!locations[i])
            continue;
        MR_TRY(mr_external_writer_open(&output, external, locations[i], err));
        MR_TRY(mr_output_copy(output, from, 0, from->size_bytes, err));
    }
    return MR_OK;
}
