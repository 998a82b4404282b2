#include "tests/fuzz/input.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "engine/infer/infer.h"
#include "import/model.h"

static mr_text folder;

static void remove_folder(void)
{
    mr_folder_remove(folder.bytes);
}

void fuzz_require(mr_status status, const mr_error *err)
{
    if (status == MR_OK)
        return;
    fprintf(stderr, "unexpected failure: %s\n", err->message);
    abort();
}

const char *fuzz_path(const char *name)
{
    static char path[PATH_MAX];
    mr_error err;
    if (!folder.bytes) {
        fuzz_require(mr_folder_make_temporary(&folder, &err), &err);
        atexit(remove_folder);
    }
    snprintf(path, sizeof path, "%s/%s", folder.bytes, name);
    return path;
}

const char *fuzz_file(const char *name, const uint8_t *bytes, size_t size)
{
    mr_error err;
    const char *path = fuzz_path(name);
    fuzz_require(mr_file_write(path, bytes, size, &err), &err);
    return path;
}

/* NumPy's files do not say which 8-bit float they hold. */
static bool keeps_types(const mr_tensor_map *arrays, const char *copy)
{
    for (size_t i = 0; i < arrays->count; i++)
        if (mr_dtype_in(arrays->items[i].array.dtype, MR_FLOAT8S))
            return mr_path_has_extension(copy, ".pb");
    return true;
}

void fuzz_arrays(const char *name, const char *copy, const mr_graph *graph, const uint8_t *bytes,
                 size_t size)
{
    mr_error err;
    mr_tensor_map first = {0};
    mr_tensor_map second = {0};
    const char *path = fuzz_file(name, bytes, size);
    if (mr_arrays_read(&first, path, graph, MR_INPUTS, NULL, &err) == MR_OK &&
        keeps_types(&first, copy)) {
        path = fuzz_path(copy);
        fuzz_require(mr_arrays_write(path, &first, MR_INPUTS, &err), &err);
        fuzz_require(mr_arrays_read(&second, path, graph, MR_INPUTS, NULL, &err), &err);
        for (size_t i = 0; i < first.count; i++) {
            const mr_array *again = mr_tensor_map_find(&second, first.items[i].name);
            if (!again || !mr_array_identical(again, &first.items[i].array))
                abort();
        }
    }
    mr_tensor_map_free(&first);
    mr_tensor_map_free(&second);
}

void fuzz_model(const char *name, const char *copy, const uint8_t *bytes, size_t size)
{
    mr_error err;
    mr_graph *graph = NULL;
    mr_source source;
    if (mr_model_read(&graph, &source, fuzz_file(name, bytes, size), NULL, &err) != MR_OK)
        return;
    const char *path = fuzz_path(copy);
    if (mr_graph_infer(graph, &err) == MR_OK &&
        mr_model_write(path, graph, &source, &err) == MR_OK) {
        mr_graph *again = NULL;
        mr_source files;
        fuzz_require(mr_model_read(&again, &files, path, NULL, &err), &err);
        if (again->node_count != graph->node_count)
            abort();
        mr_graph_free(again);
        mr_source_close(&files);
    }
    mr_graph_free(graph);
    mr_source_close(&source);
}
