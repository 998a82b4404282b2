/* Copies a model with a single number changed: the largest value of its largest float32 weight.
 * usage: scale_weight IN OUT FACTOR */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "import/model.h"

static const mr_tensor *largest_weight(const mr_graph *graph)
{
    const mr_tensor *largest = NULL;
    for (int i = 0; i < graph->tensor_count; i++) {
        const mr_tensor *tensor = graph->tensors[i];
        if (tensor->role == MR_ROLE_CONSTANT && tensor->value.dtype == MR_F32 &&
            tensor->weight.size_bytes > (largest ? largest->weight.size_bytes : 0))
            largest = tensor;
    }
    return largest;
}

static mr_status scale_within(char *file, size_t size, const mr_array *weight, float factor,
                              mr_error *err)
{
    const float *values = weight->data;
    const size_t count = (size_t)mr_shape_count(&weight->shape);
    char *found = memmem(file, size, values, count * sizeof *values);
    if (!found)
        return mr_fail(err, MR_INVALID, "the weight is not in the main file");
    size_t largest = 0;
    for (size_t i = 1; i < count; i++)
        largest = fabsf(values[i]) > fabsf(values[largest]) ? i : largest;
    const float scaled = values[largest] * factor;
    memcpy(found + largest * sizeof scaled, &scaled, sizeof scaled);
    return MR_OK;
}

static mr_status write_scaled(const char *path, const mr_graph *graph, mr_stream *stream,
                              float factor, mr_error *err)
{
    const mr_tensor *tensor = largest_weight(graph);
    if (!tensor)
        return mr_fail(err, MR_INVALID, "the model has no float32 weight");
    const size_t size = (size_t)stream->size_bytes;
    mr_array weight;
    MR_TRY(mr_tensor_load(&weight, tensor, err));
    char *file = malloc(size);
    mr_status status = file ? mr_stream_read(file, stream, 0, size, err) : mr_no_memory(err);
    if (status == MR_OK)
        status = scale_within(file, size, &weight, factor, err);
    if (status == MR_OK)
        status = mr_file_write(path, file, size, err);
    free(file);
    mr_array_free(&weight);
    return status;
}

int main(int argc, char **argv)
{
    mr_error err = {"usage: scale_weight IN OUT FACTOR"};
    mr_graph *graph = NULL;
    mr_source source = {0};
    mr_status status = argc == 4 ? mr_model_read(&graph, &source, argv[1], NULL, &err) : MR_INVALID;
    if (status == MR_OK)
        status = write_scaled(argv[2], graph, source.files[0].stream, strtof(argv[3], NULL), &err);
    if (status != MR_OK)
        (void)fprintf(stderr, "%s\n", err.message);
    mr_graph_free(graph);
    mr_source_close(&source);
    return status == MR_OK ? 0 : 2;
}
