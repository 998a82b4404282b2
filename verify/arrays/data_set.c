#include "verify/arrays/data_set.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "import/test_folder.h"

/* Runs of digits are compared as numbers. strverscmp would take "010" for a fraction. */
static int naturally(const void *left, const void *right)
{
    static const char digits[] = "0123456789";
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    int order = 0;
    while (order == 0 && *a && *b) {
        if (!strchr(digits, *a) || !strchr(digits, *b)) {
            order = (unsigned char)*a++ - (unsigned char)*b++;
            continue;
        }
        a += strspn(a, "0");
        b += strspn(b, "0");
        const size_t a_length = strspn(a, digits);
        const size_t b_length = strspn(b, digits);
        order = a_length == b_length ? strncmp(a, b, a_length) : (int)a_length - (int)b_length;
        a += a_length;
        b += b_length;
    }
    return order ? order : strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool is_numpy(const char *name)
{
    return mr_path_has_extension(name, ".npy") || mr_path_has_extension(name, ".npz");
}

static bool is_numbered(const char *path, mr_side side, const char *extension)
{
    return mr_numbered(mr_path_base(path), side == MR_INPUTS ? "input_" : "output_", extension) >=
           0;
}

/* The paths of all that is not hidden, in natural order. */
static mr_status list_folder(const char ***out, size_t *count, mr_arena *arena, const char *path,
                             mr_error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return mr_fail(err, MR_IO, "cannot read %s: %s", path, strerror(errno));
    const char *slash = mr_path_has_extension(path, "/") ? "" : "/";
    bool fits = true;
    for (const struct dirent *entry; fits && (entry = readdir(folder));)
        if (*entry->d_name != '.')
            fits =
                mr_arena_grow(arena, (void *)out, *count, sizeof **out) &&
                ((*out)[(*count)++] = mr_arena_format(arena, "%s%s%s", path, slash, entry->d_name));
    closedir(folder);
    if (fits && *count > 0)
        qsort((void *)*out, *count, sizeof **out, naturally);
    return fits ? MR_OK : mr_no_memory(err);
}

mr_status mr_data_set_list(mr_strings *out, mr_arena *arena, const char *path,
                           const mr_graph *graph, mr_side side, const mr_observer *observer,
                           mr_error *err)
{
    *out = (mr_strings){0};
    const char **paths = NULL;
    size_t count = 0;
    if (mr_path_is_folder(path))
        MR_TRY(list_folder(&paths, &count, arena, path, err));
    size_t numbered = 0;
    bool has_pb = false;
    bool has_numpy = false;
    for (size_t i = 0; i < count; i++) {
        has_pb |= is_numbered(paths[i], side, ".pb");
        has_numpy |= is_numpy(paths[i]);
        numbered += is_numbered(paths[i], side, ".npy");
    }
    /* Many input_K.npy for a model with one input can only be samples. */
    const int slots = side == MR_INPUTS ? graph->main->input_count : graph->main->output_count;
    const bool one_run = has_pb || (numbered > 0 && (slots > 1 || numbered == 1));
    const mr_side other = side == MR_INPUTS ? MR_OUTPUTS : MR_INPUTS;
    const char *left_out = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const char *entry = paths[i];
        if ((numbered > 0 && is_numbered(entry, other, ".npy")) ||
            (one_run && is_numbered(entry, side, ".npy")))
            continue;
        if (!one_run && is_numpy(entry))
            paths[kept++] = entry;
        else if (!left_out && (is_numpy(entry) ||
                               (!one_run && (!has_numpy || mr_path_has_extension(entry, ".pb") ||
                                             mr_path_is_folder(entry)))))
            left_out = entry;
    }
    if (left_out && one_run)
        mr_notice(observer,
                  "%s is left out: its folder has %s_K files, and so is one run and no data set",
                  left_out, mr_side_name(side));
    else if (left_out)
        mr_notice(observer,
                  "%s is left out: a data set is the .npy and .npz files at the top of its folder",
                  left_out);
    *out = (mr_strings){paths, kept};
    return MR_OK;
}

mr_status mr_data_set_write(const char *folder, int64_t sample, const mr_tensor_map *arrays,
                            mr_error *err)
{
    MR_TRY(mr_folder_make(folder, err));
    mr_text path = {0};
    mr_text_format(&path, "%s/sample_%" PRId64 ".npz", folder, sample);
    mr_status status = mr_text_status(&path, err);
    if (status == MR_OK)
        status = mr_arrays_write(path.bytes, arrays, MR_OUTPUTS, err);
    mr_text_free(&path);
    return status;
}
