/* The attributes that say how a node's tensors are quantised (engine/ops/tflite/quantisation.h). */
#include <string.h>

#include "base/checked.h"
#include "import/tflite/reader.h"

/* The scales of blocks are a float16 tensor that no operator reads. False if they are anything
 * else, or the blocks are not runs within a row, or have zero points. */
static bool find_block_scales(mr_weight *out, mr_tfl_reader *r, const mr_tfl_scope *scope,
                              const mr_tfl_entry *entry)
{
    mr_flat *flat = &r->file.flat;
    const int64_t index = mr_flat_int(flat, entry->details, MR_BLOCKS_SCALES, 4, 0);
    if (entry->scheme != MR_TFL_BLOCKWISE || index < 0 || index >= scope->subgraph.tensors.count ||
        mr_flat_int(flat, entry->details, MR_BLOCKS_ZERO_POINTS, 4, 0) > 0 ||
        mr_flat_list(flat, entry->details, MR_BLOCKS_SHAPE, 4).count > 0)
        return false;
    const int64_t table = mr_flat_table_at(flat, scope->subgraph.tensors, index, "tensor");
    const mr_flat_vector data =
        mr_tfl_buffer(&r->file, mr_flat_int(flat, table, MR_TENSOR_BUFFER, 4, 0));
    *out = (mr_weight){.size_bytes = data.count, .stream = flat->stream, .offset = data.at};
    return data.count > 0 && data.count % 2 == 0 &&
           mr_tfl_dtype(mr_flat_int(flat, table, MR_TENSOR_TYPE, 1, 0)) == MR_F16;
}

static bool add_block_scales(mr_tfl_reader *r, mr_node *node, const mr_tfl_entry *entry,
                             const mr_weight *scales)
{
    mr_arena *arena = &r->graph->arena;
    const int64_t size = mr_flat_int(&r->file.flat, entry->details, MR_BLOCKS_SIZE, 4, 0);
    const mr_array type = {.dtype = MR_F16, .shape = {1, {scales->size_bytes / 2}}};
    mr_attr *attr = mr_graph_add_ints(r->graph, node, "block_size", MR_ATTR_INT, &size, 1)
                        ? mr_graph_add_attr(r->graph, node, "block_scales", MR_ATTR_ARRAY)
                        : NULL;
    if (!attr)
        return false;
    attr->count = 1;
    attr->array = mr_arena_copy(arena, &type, sizeof type);
    attr->weight = mr_arena_copy(arena, scales, sizeof *scales);
    return attr->array && attr->weight;
}

/* No descriptor lists the attribute for a scheme that is not known, so the node is analysed and
 * never run. */
static mr_status add_scheme(mr_tfl_reader *r, const mr_tfl_scope *scope, mr_node *node,
                            const mr_tfl_entry *entry, int slot)
{
    static const char unknown[] = "custom_or_blockwise_quantization";
    mr_weight scales;
    const bool added =
        slot == 1 && find_block_scales(&scales, r, scope, entry)
            ? add_block_scales(r, node, entry, &scales)
            : mr_node_attr(node, unknown) ||
                  mr_graph_add_ints(r->graph, node, unknown, MR_ATTR_INT, &entry->scheme, 1);
    return added ? r->file.flat.status : mr_no_memory(r->err);
}

mr_status mr_tfl_add_intermediates(mr_tfl_reader *reader, const mr_tfl_scope *scope, mr_node *node,
                                   int64_t operator_table)
{
    mr_flat *flat = &reader->file.flat;
    const mr_flat_vector indices = mr_flat_list(flat, operator_table, MR_OPERATOR_INTERMEDIATES, 4);
    float scales[5] = {0};
    int64_t zeros[MR_COUNT(scales)] = {0};
    if (indices.count != (int64_t)MR_COUNT(scales))
        return flat->status;
    for (int64_t i = 0; i < indices.count; i++) {
        const int64_t tensor = mr_flat_table_at(flat, scope->subgraph.tensors,
                                                mr_flat_int_at(flat, indices, i), "tensor");
        const int64_t table = mr_flat_child(flat, tensor, MR_TENSOR_QUANTIZATION);
        const mr_flat_vector scale = mr_flat_list(flat, table, MR_QUANT_SCALE, 4);
        const mr_flat_vector zero = mr_flat_list(flat, table, MR_QUANT_ZERO_POINT, 8);
        if (scale.count > 0)
            mr_flat_read(&scales[i], flat, scale.at, sizeof *scales);
        zeros[i] = zero.count > 0 ? mr_flat_signed(flat, zero.at, 8) : 0;
    }
    const bool added = mr_graph_add_floats(reader->graph, node, "intermediate_scales",
                                           MR_ATTR_FLOATS, scales, MR_COUNT(scales)) &&
                       mr_graph_add_ints(reader->graph, node, "intermediate_zero_points",
                                         MR_ATTR_INTS, zeros, MR_COUNT(zeros));
    return added ? flat->status : mr_no_memory(reader->err);
}

/* Whether every tensor has one scale and one zero point, and the same. */
static bool is_uniform(const float *scales, const int64_t *zero_points, const int64_t *counts,
                       int count)
{
    for (int i = 0; i < count; i++)
        if (counts[i] != 1 || scales[i] != scales[0] || zero_points[i] != zero_points[0])
            return false;
    return true;
}

mr_status mr_tfl_add_quantisation(mr_tfl_reader *reader, const mr_tfl_scope *scope, mr_node *node,
                                  mr_tfl_entry *const *entries)
{
    mr_flat *flat = &reader->file.flat;
    mr_graph *graph = reader->graph;
    const int count = node->input_count + node->output_count;
    for (int i = 0; i < count; i++)
        if (entries[i] && entries[i]->scheme != 0)
            MR_TRY(add_scheme(reader, scope, node, entries[i], i < node->input_count ? i : -1));
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += entries[i] ? entries[i]->scales.count : 0;
    if (total == 0)
        return MR_OK;
    total = mr_min(total, flat->budget_bytes); /* too many either way, but without overflow */
    float *scales = mr_flat_allocate(flat, &reader->scratch, total, sizeof *scales);
    int64_t *zeros = mr_flat_allocate(flat, &reader->scratch, total, sizeof *zeros);
    int64_t *counts = mr_flat_allocate(flat, &reader->scratch, count, sizeof *counts);
    int64_t *dimensions = mr_flat_allocate(flat, &reader->scratch, count, sizeof *dimensions);
    if (!scales || !zeros || !counts || !dimensions)
        return flat->status;
    for (int64_t i = 0, done = 0; i < count; done += counts[i++]) {
        if (!entries[i])
            continue;
        const mr_flat_vector points = entries[i]->zero_points;
        counts[i] = entries[i]->scales.count;
        dimensions[i] = entries[i]->dimension;
        mr_flat_read(scales + done, flat, entries[i]->scales.at,
                     (size_t)counts[i] * sizeof *scales);
        for (int64_t k = 0; k < counts[i]; k++)
            zeros[done + k] = mr_flat_signed(flat, points.at + (points.count > 1 ? 8 * k : 0), 8);
    }
    MR_TRY(flat->status);
    /* Such a node only moves bytes. With no attribute but its axis, it is recognised as a copy. */
    if (strcmp(node->op, "CONCATENATION") == 0 && !mr_node_attr(node, "activation") &&
        is_uniform(scales, zeros, counts, count))
        return MR_OK;
    const bool added =
        mr_graph_add_ints(graph, node, "scale_counts", MR_ATTR_INTS, counts, (size_t)count) &&
        mr_graph_add_floats(graph, node, "scales", MR_ATTR_FLOATS, scales, (size_t)total) &&
        mr_graph_add_ints(graph, node, "zero_points", MR_ATTR_INTS, zeros, (size_t)total) &&
        mr_graph_add_ints(graph, node, "quantized_dimensions", MR_ATTR_INTS, dimensions,
                          (size_t)count);
    return added ? MR_OK : mr_no_memory(reader->err);
}
