/* Writing tensor files in the form that their path asks for. */
#include <unistd.h>

#include "base/file.h"
#include "import/arrays.h"
#include "import/common/zip.h"
#include "import/numpy/npy.h"
#include "import/onnx/pb.h"

/* Writes an array's .npy form as the entry `name` of `zip`, or by itself if `name` is NULL. */
static mr_status put_npy(mr_zip_writer *zip, const char *name, const mr_array *array, mr_error *err)
{
    mr_text head = {0};
    mr_array body;
    mr_status status = mr_npy_encode(&head, &body, array, err);
    const size_t size = (size_t)mr_array_bytes(&body);
    if (status == MR_OK)
        status = name ? mr_zip_add(zip, name, &head, body.data, size, err)
                      : mr_output_write(zip->output, head.bytes, head.size, err);
    if (status == MR_OK && !name)
        status = mr_output_write(zip->output, body.data, size, err);
    mr_text_free(&head);
    mr_array_free(&body);
    return status;
}

static mr_status write_npy(const char *path, const char *name, const mr_array *array, mr_error *err)
{
    mr_zip_writer plain = {0};
    MR_TRY(mr_output_open(&plain.output, path, err));
    mr_status status = put_npy(&plain, NULL, array, err);
    if (status == MR_UNSUPPORTED)
        status = mr_fail_in(err, status, "cannot write '%s' to %s", name, path);
    return mr_output_close(plain.output, status, err);
}

static mr_status write_npz(const char *path, const mr_tensor_map *arrays, mr_error *err)
{
    mr_zip_writer zip = {0};
    mr_arena arena = {0};
    mr_map written = {0};
    mr_status status = mr_output_open(&zip.output, path, err);
    for (size_t i = 0; status == MR_OK && i < arrays->count; i++) {
        const mr_named_array *item = &arrays->items[i];
        if (mr_map_get(&written, item->name)) /* an output that is listed twice */
            continue;
        const char *entry = mr_arena_format(&arena, "%s.npy", item->name);
        status = entry && mr_map_put(&written, &arena, item->name, &zip)
                     ? put_npy(&zip, entry, &item->array, err)
                     : mr_no_memory(err);
        if (status == MR_UNSUPPORTED)
            status = mr_fail_in(err, status, "cannot write '%s' to %s", item->name, path);
    }
    mr_arena_free(&arena);
    return mr_output_close(zip.output, mr_zip_finish(&zip, status, err), err);
}

/* Files of an earlier, longer set are removed, or they would be read as part of this one. */
static mr_status write_folder(const char *folder, const mr_tensor_map *arrays, mr_side side,
                              mr_error *err)
{
    mr_text path = {0};
    mr_status status = mr_folder_make(folder, err);
    for (size_t i = 0; status == MR_OK; i++) {
        mr_text_clear(&path);
        mr_text_format(&path, "%s/%s_%zu.pb", folder, mr_side_name(side), i);
        status = mr_text_status(&path, err);
        if (status == MR_OK && i < arrays->count)
            status = mr_pb_write(path.bytes, arrays->items[i].name, &arrays->items[i].array, err);
        else if (status == MR_OK && unlink(path.bytes) != 0)
            break;
    }
    mr_text_free(&path);
    return status;
}

mr_status mr_arrays_write(const char *path, const mr_tensor_map *arrays, mr_side side,
                          mr_error *err)
{
    if (mr_path_has_extension(path, "/") || mr_path_is_folder(path))
        return write_folder(path, arrays, side, err);
    if (mr_path_has_extension(path, ".npz"))
        return write_npz(path, arrays, err);
    const bool is_npy = mr_path_has_extension(path, ".npy");
    if (!is_npy && !mr_path_has_extension(path, ".pb"))
        return mr_fail(err, MR_INVALID,
                       "cannot tell what to write to %s: end it with .npz, .npy, .pb or a slash",
                       path);
    if (arrays->count != 1)
        return mr_fail(err, MR_INVALID,
                       "%s can hold one array, but there are %zu; use .npz or a folder", path,
                       arrays->count);
    return (is_npy ? write_npy : mr_pb_write)(path, arrays->items[0].name, &arrays->items[0].array,
                                              err);
}
