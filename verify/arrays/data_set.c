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

static bool is_sample(const char *name)
{
    return *name != '.' &&
           (mr_path_has_extension(name, ".npy") || mr_path_has_extension(name, ".npz"));
}

mr_status mr_data_set_list(mr_strings *out, mr_arena *arena, const char *path,
                           const mr_graph *graph, mr_side side, mr_error *err)
{
    *out = (mr_strings){0};
    if (!mr_path_is_folder(path))
        return MR_OK;
    DIR *folder = opendir(path);
    if (!folder)
        return mr_fail(err, MR_IO, "cannot read %s: %s", path, strerror(errno));
    const char *prefix = side == MR_INPUTS ? "input_" : "output_";
    const char *slash = mr_path_has_extension(path, "/") ? "" : "/";
    const char **paths = NULL;
    size_t count = 0;
    int numbered = 0;
    bool has_pb = false;
    bool fits = true;
    for (const struct dirent *entry; fits && (entry = readdir(folder));) {
        has_pb |= mr_numbered(entry->d_name, prefix, ".pb") >= 0;
        numbered += mr_numbered(entry->d_name, prefix, ".npy") >= 0;
        if (is_sample(entry->d_name))
            fits = mr_arena_grow(arena, (void *)&paths, count, sizeof *paths) &&
                   (paths[count++] = mr_arena_format(arena, "%s%s%s", path, slash, entry->d_name));
    }
    closedir(folder);
    if (!fits)
        return mr_no_memory(err);
    /* Many input_K.npy for a model with one input can only be samples. */
    const int slots = side == MR_INPUTS ? graph->main->input_count : graph->main->output_count;
    if (count == 0 || has_pb || (numbered > 0 && (slots > 1 || numbered == 1)))
        return MR_OK;
    qsort((void *)paths, count, sizeof *paths, naturally);
    *out = (mr_strings){paths, count};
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
