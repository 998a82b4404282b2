#include "import/tflite/file.h"

#include <inttypes.h>

#include "base/checked.h"

mr_status mr_tfl_open(mr_tfl_file *out, mr_stream *stream, mr_error *err)
{
    mr_flat *flat = &out->flat;
    *flat = mr_flat_open(stream, err);
    out->root = mr_flat_root(flat);
    out->codes = mr_flat_list(flat, out->root, MR_MODEL_CODES, 4);
    out->subgraphs = mr_flat_list(flat, out->root, MR_MODEL_SUBGRAPHS, 4);
    out->buffers = mr_flat_list(flat, out->root, MR_MODEL_BUFFERS, 4);
    const int64_t version = mr_flat_int(flat, out->root, MR_MODEL_VERSION, 4, 0);
    if (version != MR_TFL_VERSION)
        mr_flat_fail(flat, MR_UNSUPPORTED, "its schema has version %" PRId64 ", not %d", version,
                     MR_TFL_VERSION);
    return flat->status;
}

mr_tfl_subgraph mr_tfl_subgraph_at(mr_tfl_file *file, int64_t index)
{
    mr_flat *flat = &file->flat;
    mr_tfl_subgraph subgraph = {.table =
                                    mr_flat_table_at(flat, file->subgraphs, index, "subgraph")};
    subgraph.tensors = mr_flat_list(flat, subgraph.table, MR_SUBGRAPH_TENSORS, 4);
    subgraph.inputs = mr_flat_list(flat, subgraph.table, MR_SUBGRAPH_INPUTS, 4);
    subgraph.outputs = mr_flat_list(flat, subgraph.table, MR_SUBGRAPH_OUTPUTS, 4);
    subgraph.operators = mr_flat_list(flat, subgraph.table, MR_SUBGRAPH_OPERATORS, 4);
    return subgraph;
}

mr_flat_vector mr_tfl_buffer(mr_tfl_file *file, int64_t index)
{
    mr_flat *flat = &file->flat;
    if (index == 0)
        return (mr_flat_vector){0};
    const int64_t buffer = mr_flat_table_at(flat, file->buffers, index, "buffer");
    const int64_t offset = mr_flat_int(flat, buffer, MR_BUFFER_OFFSET, 8, 0);
    const int64_t size = mr_flat_int(flat, buffer, MR_BUFFER_SIZE, 8, 0);
    if (offset == 0 || offset == 1)
        return mr_flat_list(flat, buffer, MR_BUFFER_DATA, 1);
    if (mr_within(offset, size, flat->stream->size_bytes))
        return (mr_flat_vector){offset, size};
    mr_flat_fail(flat, MR_INVALID, "it is damaged or cut short: buffer %" PRId64 " is past its end",
                 index);
    return (mr_flat_vector){0};
}

int64_t mr_tfl_code_table(mr_tfl_file *file, int64_t operator_table)
{
    const int64_t index = mr_flat_int(&file->flat, operator_table, MR_OPERATOR_CODE, 4, 0);
    return mr_flat_table_at(&file->flat, file->codes, index, "operator code");
}

int64_t mr_tfl_code(mr_tfl_file *file, int64_t operator_table)
{
    const int64_t table = mr_tfl_code_table(file, operator_table);
    const int64_t old = mr_flat_int(&file->flat, table, MR_CODE_OLD, 1, 0);
    return mr_max(old, mr_flat_int(&file->flat, table, MR_CODE_BUILTIN, 4, 0));
}
