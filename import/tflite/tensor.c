/* Reading tensors: their names, types, data and quantisation. */
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/entry.h"
#include "import/tflite/reader.h"

enum {
    MAX_STATE_BYTES = 256 << 20
};

static mr_shape read_shape(mr_flat *flat, int64_t table, int slot, int64_t least)
{
    const mr_flat_vector dims = mr_flat_list(flat, table, slot, 4);
    mr_shape shape = {0};
    if (dims.count > MR_MAX_RANK)
        mr_flat_fail(flat, MR_LIMIT, "rank %" PRId64 " is past the limit of %d", dims.count,
                     MR_MAX_RANK);
    for (; flat->status == MR_OK && shape.rank < dims.count; shape.rank++)
        if ((shape.dims[shape.rank] = mr_flat_int_at(flat, dims, shape.rank)) < least)
            mr_flat_fail(flat, MR_INVALID, "dimension %d is negative", shape.rank);
    return shape;
}

static mr_status read_quantisation(mr_tfl_entry *entry, mr_flat *flat, int64_t tensor,
                                   const mr_array *type)
{
    const int64_t table = mr_flat_child(flat, tensor, MR_TENSOR_QUANTIZATION);
    entry->scheme = mr_flat_int(flat, table, MR_QUANT_SCHEME, 1, 0);
    entry->details = entry->scheme != 0 ? mr_flat_child(flat, table, MR_QUANT_DETAILS) : 0;
    if (entry->scheme != 0 || !mr_dtype_in(type->dtype, MR_INTEGERS | MR_PACKED))
        return flat->status;
    entry->scales = mr_flat_list(flat, table, MR_QUANT_SCALE, 4);
    entry->zero_points = mr_flat_list(flat, table, MR_QUANT_ZERO_POINT, 8);
    const int64_t count = entry->scales.count;
    if (count > 0 && entry->zero_points.count != count && entry->zero_points.count != 1)
        return mr_flat_fail(flat, MR_INVALID,
                            "it has %" PRId64 " scales, but %" PRId64 " zero points", count,
                            entry->zero_points.count);
    if (count <= 1)
        return flat->status;
    entry->dimension = mr_flat_int(flat, table, MR_QUANT_DIMENSION, 4, 0);
    if (entry->dimension < 0 || entry->dimension >= type->shape.rank)
        return mr_flat_fail(flat, MR_INVALID,
                            "quantized_dimension must be in range [0, %d), but is %" PRId64,
                            type->shape.rank, entry->dimension);
    if (type->shape.dims[entry->dimension] != count)
        mr_flat_fail(flat, MR_INVALID,
                     "it has %" PRId64 " scales for quantized_dimension %" PRId64 " of %s", count,
                     entry->dimension, mr_shape_label(&type->shape).text);
    return flat->status;
}

/* The file has a count, where each string starts and where the last ends, and then the bytes. */
static mr_status read_strings(mr_weight *out, mr_tfl_reader *r, mr_flat_vector data, int64_t count)
{
    mr_flat *flat = &r->file.flat;
    if (count < 0 || count > data.count / 4 - 2 || mr_flat_signed(flat, data.at, 4) != count)
        return mr_flat_fail(flat, MR_INVALID, "its strings do not match its shape");
    char *bytes = mr_flat_allocate(flat, &r->graph->arena, data.count, 1);
    const mr_flat_vector bounds = {data.at + 4, count + 1};
    *out = (mr_weight){.memory = bytes};
    for (int64_t i = 0; bytes && i < count; i++) {
        const int64_t start = mr_flat_int_at(flat, bounds, i);
        const int64_t size = mr_flat_int_at(flat, bounds, i + 1) - start;
        if (!mr_within(start, size, data.count) || size + 4 > data.count - out->size_bytes)
            return mr_flat_fail(flat, MR_INVALID, "string %" PRId64 " is outside its buffer", i);
        memcpy(bytes + out->size_bytes, &size, 4);
        mr_flat_read(bytes + out->size_bytes + 4, flat, data.at + start, (size_t)size);
        out->size_bytes += 4 + size;
    }
    return flat->status;
}

/* A variable starts as zeros, and for working memory they are as good as anything. */
static mr_status make_zeros(mr_weight *out, mr_tfl_reader *r, const mr_array *type)
{
    *out = (mr_weight){.size_bytes = mr_array_bytes(type)};
    if (mr_dtype_bits(type->dtype) == 0)
        return mr_fail(r->err, MR_INVALID, "it has no data, and no operator writes it");
    if (out->size_bytes < 0 || out->size_bytes > MAX_STATE_BYTES - r->state_bytes)
        return mr_fail(r->err, MR_LIMIT,
                       "sparse tensors and those without data are past the limit of %d MiB",
                       MAX_STATE_BYTES >> 20);
    r->state_bytes += out->size_bytes;
    out->memory = mr_arena_alloc(&r->graph->arena, (size_t)out->size_bytes, 1);
    return out->memory ? MR_OK : mr_no_memory(r->err);
}

/* An input with open dimensions has the sizes of `shape` until it is resized, as in the runtime. */
static mr_status declare(mr_tfl_reader *r, mr_tensor *tensor, int64_t table, mr_array type,
                         bool as_input)
{
    const mr_shape open = read_shape(&r->file.flat, table, MR_TENSOR_SIGNATURE, MR_UNKNOWN);
    const mr_binding binding = {tensor->name, true, type.shape};
    MR_TRY(r->file.flat.status);
    for (int axis = 0; open.rank == type.shape.rank && axis < open.rank; axis++)
        if (open.dims[axis] == MR_UNKNOWN)
            type.shape.dims[axis] = MR_UNKNOWN;
    const bool binds = as_input && mr_block_is_entry(tensor->block) && !mr_shape_known(&type.shape);
    const bool held = mr_graph_declare(r->graph, tensor, &type) &&
                      (!as_input || mr_graph_add_input(r->graph, tensor->block, tensor)) &&
                      (!binds || mr_graph_bind(r->graph, &binding));
    return held ? MR_OK : mr_no_memory(r->err);
}

static mr_status read_tensor(mr_tfl_entry *entry, mr_tfl_reader *r, int64_t table, bool as_input)
{
    mr_flat *flat = &r->file.flat;
    mr_tensor *tensor = entry->tensor;
    mr_array type = {.dtype = mr_tfl_dtype(mr_flat_int(flat, table, MR_TENSOR_TYPE, 1, 0))};
    type.kind = type.dtype == MR_DTYPE_UNKNOWN ? MR_OPAQUE : MR_DENSE;
    type.shape = read_shape(flat, table, MR_TENSOR_SHAPE, 0);
    const int64_t sparsity = mr_flat_child(flat, table, MR_TENSOR_SPARSITY);
    entry->sparse = sparsity != 0;
    if (sparsity && (as_input || entry->written))
        return mr_flat_fail(flat, MR_UNSUPPORTED, "it is sparse, but no constant");
    if (mr_flat_int(flat, table, MR_TENSOR_EXTERNAL, 4, 0))
        return mr_flat_fail(flat, MR_UNSUPPORTED, "its data is in another file");
    const mr_flat_vector data =
        mr_tfl_buffer(&r->file, mr_flat_int(flat, table, MR_TENSOR_BUFFER, 4, 0));
    MR_TRY(read_quantisation(entry, flat, table, &type));

    if (data.count > 0 && entry->written)
        return mr_fail(r->err, MR_INVALID, "it has data, but an operator writes it");
    if (entry->written || (as_input && (data.count == 0 || !mr_block_is_entry(tensor->block))))
        return declare(r, tensor, table, type, as_input);
    mr_weight weight = {.size_bytes = data.count, .stream = flat->stream, .offset = data.at};
    if (data.count == 0 || sparsity)
        MR_TRY(make_zeros(&weight, r, &type));
    else if (type.kind == MR_OPAQUE)
        return mr_fail(r->err, MR_UNSUPPORTED, "it is a constant of a type that is not known");
    else if (type.dtype == MR_STRING)
        MR_TRY(read_strings(&weight, r, data, mr_shape_count(&type.shape)));
    if (sparsity)
        MR_TRY(mr_tfl_densify((void *)weight.memory, flat, sparsity, data, &type));
    entry->unset = data.count == 0 && !sparsity && weight.size_bytes > 0 &&
                   !mr_flat_int(flat, table, MR_TENSOR_IS_VARIABLE, 1, 0);
    tensor->replaceable = as_input;
    MR_TRY(flat->status);
    return mr_graph_set_weight(r->graph, tensor, type.dtype, &type.shape, &weight, r->err);
}

/* Tensor files go by name, so one that is empty or taken is followed by '#' and a number. */
static mr_tensor *add_tensor(mr_tfl_reader *r, mr_block *block, const char *label, int64_t index)
{
    const char *name = *label ? label : mr_arena_format(&r->scratch, "#%" PRId64, index);
    while (name && mr_map_get(&r->names, name))
        name = mr_arena_format(&r->scratch, "%s#%d", name, r->graph->tensor_count);
    mr_tensor *tensor = name ? mr_graph_add_tensor(r->graph, block, name) : NULL;
    return tensor && mr_map_put(&r->names, &r->scratch, tensor->name, tensor) ? tensor : NULL;
}

mr_status mr_tfl_use_tensor(mr_tfl_entry **out, mr_tfl_reader *reader, mr_tfl_scope *scope,
                            int64_t index, bool as_input)
{
    mr_flat *flat = &reader->file.flat;
    const int64_t table = mr_flat_table_at(flat, scope->subgraph.tensors, index, "tensor");
    MR_TRY(flat->status);
    mr_tfl_entry *entry = *out = &scope->entries[index];
    if (entry->tensor && as_input)
        return mr_fail(reader->err, MR_INVALID, "'%s' is an input twice", entry->tensor->name);
    if (entry->tensor)
        return MR_OK;
    const char *label = mr_flat_name(flat, &reader->scratch, table, MR_TENSOR_NAME);
    MR_TRY(flat->status);
    entry->tensor = add_tensor(reader, scope->block, label, index);
    if (!entry->tensor)
        return mr_no_memory(reader->err);
    entry->tensor->span = (mr_span){index, 1};
    const mr_status status = read_tensor(entry, reader, table, as_input);
    return status == MR_OK ? MR_OK
                           : mr_fail_in(reader->err, status, "tensor '%s'", entry->tensor->name);
}
