/* Finding the parts of a test folder by their names. */
#include "import/test_folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "import/model.h"

long mr_numbered(const char *name, const char *prefix, const char *suffix)
{
    if (strncasecmp(name, prefix, strlen(prefix)) != 0)
        return -1;
    const char *digits = name + strlen(prefix);
    const size_t count = strspn(digits, "0123456789");
    const bool fits = count > 0 && count < 10 && strcasecmp(digits + count, suffix) == 0;
    return fits ? strtol(digits, NULL, 10) : -1;
}

/* The entries that are not hidden, all with the number 0. */
static mr_status list(mr_numbered_path **out, size_t *count, mr_arena *arena, const char *path,
                      mr_error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return mr_fail_errno(err, "cannot list %s", path);
    *out = NULL;
    *count = 0;
    const char *slash = mr_path_has_extension(path, "/") ? "" : "/";
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        const char *file = mr_arena_format(arena, "%s%s%s", path, slash, entry->d_name);
        ok = file && mr_arena_grow(arena, out, *count, sizeof **out);
        if (ok)
            (*out)[(*count)++].path = file;
    }
    closedir(folder);
    return ok ? MR_OK : mr_no_memory(err);
}

static int by_number(const void *a, const void *b)
{
    const mr_numbered_path *x = a;
    const mr_numbered_path *y = b;
    return x->number != y->number ? (x->number > y->number ? 1 : -1) : strcmp(x->path, y->path);
}

mr_status mr_list_numbered(mr_numbered_path **out, size_t *count, mr_arena *arena,
                           const char *folder, const char *prefix, const char *suffix,
                           mr_error *err)
{
    size_t all = 0;
    MR_TRY(list(out, &all, arena, folder, err));
    mr_numbered_path *files = *out;
    *count = 0;
    for (size_t i = 0; i < all; i++) {
        const long number = mr_numbered(mr_path_base(files[i].path), prefix, suffix);
        if (number >= 0)
            files[(*count)++] = (mr_numbered_path){files[i].path, number};
    }
    if (*count > 1)
        qsort(files, *count, sizeof *files, by_number);
    return MR_OK;
}

static mr_status find_model(const char **out, mr_arena *arena, const char *path, mr_error *err)
{
    mr_numbered_path *files = NULL;
    size_t count = 0;
    size_t models = 0;
    MR_TRY(list(&files, &count, arena, path, err));
    for (size_t i = 0; i < count; i++) {
        if (!mr_path_has_extension(files[i].path, ".onnx") || mr_path_is_folder(files[i].path))
            continue;
        *out = files[i].path;
        if (strcasecmp(mr_path_base(*out), "model.onnx") == 0)
            return MR_OK;
        models++;
    }
    for (size_t i = 0; i < count && models == 0; i++) {
        *out = files[i].path;
        models = strncasecmp(mr_path_base(*out), "model.", strlen("model.")) == 0 &&
                 mr_has_model_extension(*out);
    }
    if (models == 0)
        return mr_fail(err, MR_NOT_FOUND, "the folder %s holds no .onnx file or other model", path);
    if (models > 1)
        return mr_fail(err, MR_INVALID,
                       "the folder %s holds %zu .onnx files and none is model.onnx; name one", path,
                       models);
    return MR_OK;
}

mr_status mr_test_folder_read(mr_test_folder *out, mr_arena *arena, const char *path, mr_error *err)
{
    mr_numbered_path *sets = NULL;
    size_t count = 0;
    *out = (mr_test_folder){0};
    MR_TRY(find_model(&out->model_path, arena, path, err));
    MR_TRY(mr_list_numbered(&sets, &count, arena, path, "test_data_set_", "", err));
    out->data_sets = (const char **)mr_arena_alloc(arena, count, sizeof *out->data_sets);
    if (!out->data_sets)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++)
        if (mr_path_is_folder(sets[i].path))
            out->data_sets[out->data_set_count++] = sets[i].path;
    return MR_OK;
}
