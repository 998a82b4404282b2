/* Reading tensor files. NumPy's are known by their content, ONNX's by extension. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "import/arrays.h"
#include "import/common/sniff.h"
#include "import/common/zip.h"
#include "import/numpy/npy.h"
#include "import/onnx/pb.h"
#include "import/test_folder.h"

typedef struct reading {
    mr_tensor_map *out;
    const char *side;
    mr_tensor *const *tensors; /* the inputs or the outputs */
    int count;
    mr_map by_name;
    const mr_observer *observer;
    mr_arena arena;
    mr_error *err;
} reading;

const char *mr_side_name(mr_side side)
{
    return side == MR_INPUTS ? "input" : "output";
}

static mr_array type_of(const mr_tensor *tensor)
{
    if (!tensor)
        return mr_array_unknown();
    mr_array type = tensor->value;
    if (tensor->declared) {
        type.kind = tensor->declared->kind;
        type.optional = tensor->declared->optional;
        if (type.dtype == MR_DTYPE_UNKNOWN)
            type.dtype = tensor->declared->dtype;
    }
    return type;
}

/* Any byte but 0 is true in a file; in memory true is 1. */
static void normalise_booleans(mr_array *array)
{
    for (int64_t i = 0; array->kind == MR_SEQUENCE && i < array->item_count; i++)
        normalise_booleans(&array->items[i]);
    if (array->kind != MR_DENSE || array->dtype != MR_BOOL)
        return;
    uint8_t *bytes = array->data;
    for (int64_t i = mr_array_bytes(array) - 1; i >= 0; i--)
        bytes[i] = bytes[i] != 0;
}

static mr_status add(mr_tensor_map *out, const char *name, mr_array *array, mr_error *err)
{
    normalise_booleans(array);
    return mr_tensor_map_add(out, name, array, err);
}

/* NumPy calls the arrays that it is given without names arr_0, arr_1 and so on. */
static const char *entry_name(reading *r, const char *entry)
{
    const size_t length = strlen(entry) - (mr_path_has_extension(entry, ".npy") ? 4 : 0);
    const char *name = mr_arena_copy(&r->arena, entry, length);
    if (!name || mr_map_get(&r->by_name, name))
        return name;
    const long index = mr_numbered(name, "arr_", "");
    return index >= 0 && index < r->count ? r->tensors[index]->name : name;
}

static mr_status read_entry(reading *r, const mr_zip *zip, const mr_zip_entry *entry, mr_map *seen)
{
    const char *name = entry_name(r, entry->name);
    /* An output that the graph lists twice may come under two numbers. */
    const bool may_repeat = r->by_name.count < (size_t)r->count;
    if (name && mr_map_get(seen, name) && !may_repeat)
        return mr_fail(r->err, MR_INVALID, "it holds the array '%s' twice", name);
    if (!name || !mr_map_put(seen, &r->arena, name, r))
        return mr_no_memory(r->err);
    mr_stream *stream = NULL;
    mr_array array;
    MR_TRY(mr_zip_open_entry(&stream, zip, entry, r->err));
    const mr_dtype expected = type_of(mr_map_get(&r->by_name, name)).dtype;
    const mr_status status = mr_npy_read(&array, stream, expected, r->err);
    mr_stream_close(stream);
    if (status != MR_OK)
        return mr_fail_in(r->err, status, "array '%s'", name);
    return add(r->out, name, &array, r->err);
}

static mr_status read_npz(reading *r, mr_stream *stream)
{
    mr_zip zip;
    mr_map seen = {0};
    mr_status status = mr_zip_open(&zip, stream, r->err);
    for (size_t i = 0; status == MR_OK && i < zip.count; i++) {
        const mr_zip_entry *entry = &zip.entries[i];
        if (entry->size_bytes > 0 || !mr_path_has_extension(entry->name, "/"))
            status = read_entry(r, &zip, entry, &seen);
    }
    mr_zip_close(&zip);
    return status;
}

/* `*name` is the file's own name for the array, or "". */
static mr_status read_single(mr_array *out, const char **name, reading *r, const mr_sniff *sniff,
                             const mr_tensor *tensor)
{
    const mr_array expected = type_of(tensor);
    const char *what = mr_sniff_bad_download(sniff);
    *name = "";
    if (mr_sniff_has(sniff, 0, "\x93NUMPY"))
        return mr_npy_read(out, sniff->stream, expected.dtype, r->err);
    if (!what && mr_path_has_extension(sniff->path, ".pb"))
        return mr_pb_read(out, name, &r->arena, sniff->stream, &expected, r->err);
    what = mr_sniff_describe(sniff);
    return mr_fail(r->err, MR_INVALID, "it is not a tensor file (.npz, .npy or .pb)%s%s",
                   what ? ": it is " : "", what ? what : "");
}

/* `index` is the number of a file in a folder, or -1. */
static mr_status read_stream(reading *r, mr_stream *stream, long index)
{
    mr_sniff sniff;
    MR_TRY(mr_sniff_stream(&sniff, stream, r->err));
    if (index < 0 && (mr_sniff_has(&sniff, 0, "PK\3\4") || mr_sniff_has(&sniff, 0, "PK\5\6")))
        return read_npz(r, stream);

    const long place = index < 0 && r->count == 1 ? 0 : index;
    const mr_tensor *tensor = place >= 0 && place < r->count ? r->tensors[place] : NULL;
    const char *name = NULL;
    mr_array array;
    MR_TRY(read_single(&array, &name, r, &sniff, tensor));
    const mr_tensor *named = mr_map_get(&r->by_name, name);
    if (tensor && named && named != tensor && index >= 0)
        mr_notice(r->observer, "%s is labelled '%s', but goes by its number and is taken as '%s'",
                  stream->name, name, tensor->name);
    if (tensor || *name)
        return add(r->out, tensor ? tensor->name : name, &array, r->err);
    mr_array_free(&array);
    if (index >= 0)
        return mr_fail(r->err, MR_INVALID, "the model has no %s number %ld", r->side, index);
    return mr_fail(r->err, MR_INVALID,
                   "it holds one unnamed array, but the model has %d %ss; use .npz or a folder",
                   r->count, r->side);
}

static mr_status read_file(reading *r, const char *path, long index)
{
    mr_stream *stream = NULL;
    MR_TRY(mr_stream_open_file(&stream, path, r->err));
    const mr_status status = read_stream(r, stream, index);
    mr_stream_close(stream);
    return status == MR_OK ? MR_OK : mr_fail_in(r->err, status, "%s", path);
}

static mr_status read_folder(reading *r, const char *path)
{
    static const char *const extensions[] = {".pb", ".npy"};
    mr_numbered_path *files = NULL;
    size_t count = 0;
    char prefix[16];
    snprintf(prefix, sizeof prefix, "%s_", r->side);
    for (size_t i = 0; count == 0 && i < MR_COUNT(extensions); i++)
        MR_TRY(mr_list_numbered(&files, &count, &r->arena, path, prefix, extensions[i], r->err));
    if (count == 0 && r->count > 0)
        return mr_fail(r->err, MR_NOT_FOUND, "%s holds no %s_0.pb", path, r->side);
    for (size_t i = 0; i < count; i++)
        MR_TRY(read_file(r, files[i].path, files[i].number));
    return MR_OK;
}

static mr_status read_path(reading *r, const char *path)
{
    for (int i = 0; i < r->count; i++)
        if (!mr_map_put(&r->by_name, &r->arena, r->tensors[i]->name, r->tensors[i]))
            return mr_no_memory(r->err);
    return mr_path_is_folder(path) ? read_folder(r, path) : read_file(r, path, -1);
}

mr_status mr_arrays_read(mr_tensor_map *out, const char *path, const mr_graph *graph, mr_side side,
                         const mr_observer *observer, mr_error *err)
{
    const mr_block *block = graph->main;
    reading r = {
        .out = out,
        .side = mr_side_name(side),
        .tensors = side == MR_INPUTS ? block->inputs : block->outputs,
        .count = side == MR_INPUTS ? block->input_count : block->output_count,
        .observer = observer,
        .err = err,
    };
    const mr_status status = read_path(&r, path);
    mr_arena_free(&r.arena);
    return status;
}
