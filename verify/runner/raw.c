#include "verify/runner/raw.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"

mr_status mr_raw_write_inputs(const char *folder, const mr_tensor_map *inputs, mr_error *err)
{
    MR_TRY(mr_folder_make(folder, err));
    for (size_t k = 0; k < inputs->count; k++) {
        const mr_array *array = &inputs->items[k].array;
        if (array->kind != MR_DENSE)
            return mr_fail(err, MR_UNSUPPORTED, "input '%s' is no plain tensor; use --io pb",
                           inputs->items[k].name);
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/input_%zu.bin", folder, k);
        MR_TRY(mr_file_write(path, array->data, (size_t)mr_array_bytes(array), err));
    }
    return MR_OK;
}

/* The size of a dimension, given the sizes of the symbolic dimensions in the inputs. */
static int64_t resolve(int64_t dim, const mr_graph *graph, const mr_tensor_map *inputs)
{
    for (int i = 0; dim < MR_UNKNOWN && i < graph->main->input_count; i++) {
        const mr_tensor *input = graph->main->inputs[i];
        const mr_array *given = mr_tensor_map_find(inputs, input->name);
        for (int axis = 0; given && axis < input->value.shape.rank; axis++)
            if (input->value.shape.dims[axis] == dim && axis < given->shape.rank)
                return given->shape.dims[axis];
    }
    return dim < 0 ? MR_UNKNOWN : dim;
}

static mr_status find_type(mr_array *type, const mr_tensor *output, int64_t size_bytes,
                           const mr_graph *graph, const mr_tensor_map *inputs, mr_error *err)
{
    *type = (mr_array){
        .kind = output->value.kind, .dtype = output->value.dtype, .shape = output->value.shape};
    const mr_array *declared = output->declared;
    int open_axis = -1;
    for (int axis = 0; axis < type->shape.rank; axis++) {
        int64_t *dim = &type->shape.dims[axis];
        *dim = resolve(*dim, graph, inputs);
        if (*dim < 0 && declared && declared->shape.rank == type->shape.rank)
            *dim = resolve(declared->shape.dims[axis], graph, inputs);
        if (*dim < 0 && open_axis < 0) {
            open_axis = axis;
            *dim = 1;
        }
    }
    const int64_t step_bytes = mr_array_bytes(type);
    if (step_bytes < 0)
        return mr_fail(err, MR_UNSUPPORTED,
                       "a raw file cannot tell the shape of output '%s', which is %s; use --io npz "
                       "or --io pb, or import the model with --dim",
                       output->name, mr_array_label(&output->value).text);
    if (open_axis >= 0 && step_bytes > 0)
        type->shape.dims[open_axis] = size_bytes / step_bytes;
    if (mr_array_bytes(type) != size_bytes)
        return mr_fail(err, MR_INVALID, "output '%s' has %" PRId64 " bytes, but %s needs %" PRId64,
                       output->name, size_bytes, mr_array_label(type).text, mr_array_bytes(type));
    return MR_OK;
}

static mr_status read_output(mr_tensor_map *out, mr_stream *file, const mr_tensor *output,
                             const mr_graph *graph, const mr_tensor_map *inputs, mr_error *err)
{
    mr_array type;
    mr_array array;
    MR_TRY(find_type(&type, output, file->size_bytes, graph, inputs, err));
    MR_TRY(mr_array_new(&array, type.dtype, &type.shape, err));
    MR_TRY(mr_tensor_map_add(out, output->name, &array, err));
    return mr_stream_read(array.data, file, 0, (size_t)file->size_bytes, err);
}

mr_status mr_raw_read_outputs(mr_tensor_map *out, const char *folder, const mr_graph *graph,
                              const mr_tensor_map *inputs, mr_error *err)
{
    for (int k = 0; k < graph->main->output_count; k++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/output_%d.bin", folder, k);
        if (!mr_path_exists(path))
            continue;
        mr_stream *file = NULL;
        MR_TRY(mr_stream_open_file(&file, path, err));
        const mr_status status =
            read_output(out, file, graph->main->outputs[k], graph, inputs, err);
        mr_stream_close(file);
        MR_TRY(status);
    }
    return MR_OK;
}
