/* Writing blocks as subgraphs. An operator of the old file keeps all but its lists of tensors, and
 * a new tensor takes its type and quantisation from an old one. */
#include <string.h>

#include "base/name.h"
#include "engine/graph/entry.h"
#include "engine/ops/tflite/tflite.h"
#include "import/tflite/writer.h"

#define SUBGRAPH_LAYOUT "rrrrr4"
#define TENSOR_LAYOUT "r14rr1rr1r4"
#define COMPOSITE_LAYOUT "r4r14"
#define OPERATOR_LAYOUT "4rr1rr1rrp81r4"

static mr_tfl_part *part_of(const mr_tfl_writer *w, const mr_block *block)
{
    return &w->parts[w->part_of[block->id]];
}

static int64_t old_tensor(mr_tfl_writer *w, const mr_tfl_part *part, int64_t index)
{
    return mr_flat_table_at(&w->file.flat, part->old.tensors, index, "tensor");
}

static int64_t old_operator(mr_tfl_writer *w, const mr_node *node)
{
    return mr_flat_table_at(&w->file.flat, part_of(w, node->block)->old.operators,
                            node->span.offset, "operator");
}

/* The runtime runs an initialiser once for all signatures only if they name the same subgraph. So
 * CALL_ONCE keeps its index, and what the graph has for its later callers is not written. */
static bool is_spare(const mr_tfl_writer *w, const mr_block *block)
{
    if (!block->owner)
        return false;
    return w->part_of[block->owner->block->id] >= w->part_count ||
           (mr_node_block(block->owner, "init") && w->parts[block->span.offset].block);
}

/* Bodies that were one subgraph may have been repaired differently, so each gets its own. Entry
 * points are placed in a first pass, so that they keep the indices by which they are called. */
static mr_status place_blocks(mr_tfl_writer *w)
{
    mr_flat *flat = &w->file.flat;
    for (; w->part_count < w->file.subgraphs.count; w->part_count++) {
        const mr_tfl_subgraph old = mr_tfl_subgraph_at(&w->file, w->part_count);
        w->parts[w->part_count] = (mr_tfl_part){
            .old = old, .old_index = w->part_count, .tensor_count = old.tensors.count};
    }
    int64_t spares_from = w->part_count + w->graph->block_count;
    for (int i = 0; i < 2 * w->graph->block_count; i++) {
        const int id = i % w->graph->block_count;
        const mr_block *block = w->graph->blocks[id];
        if (mr_block_is_entry(block) != (i == id))
            continue;
        const int64_t index = block->span.offset;
        const mr_tfl_subgraph old = mr_tfl_subgraph_at(&w->file, index);
        MR_TRY(flat->status);
        w->part_of[id] = is_spare(w, block)      ? --spares_from
                         : w->parts[index].block ? w->part_count++
                                                 : index;
        *part_of(w, block) = (mr_tfl_part){
            .old = old, .old_index = index, .block = block, .tensor_count = old.tensors.count};
    }
    return flat->status;
}

static mr_status place_tensors(mr_tfl_writer *w)
{
    const mr_graph *graph = w->graph;
    mr_flat *flat = &w->file.flat;
    for (int id = 0; id < graph->tensor_count; id++) {
        const mr_tensor *tensor = graph->tensors[id];
        mr_tfl_part *part = part_of(w, tensor->block);
        w->index_of[id] = tensor->span.size > 0 ? tensor->span.offset : part->tensor_count++;
        w->like[id] = tensor->span.size > 0 ? old_tensor(w, part, tensor->span.offset) : 0;
    }
    for (int id = 0; id < graph->block_count; id++) {
        mr_tfl_part *part = part_of(w, graph->blocks[id]);
        part->tensors = mr_flat_allocate(flat, &w->arena, part->tensor_count, sizeof(mr_tensor *));
    }
    for (int id = 0; flat->status == MR_OK && id < graph->tensor_count; id++) {
        const mr_tensor **place = &part_of(w, graph->tensors[id]->block)->tensors[w->index_of[id]];
        if (*place)
            return mr_flat_fail(flat, MR_INVALID, "'%s' and '%s' stand for one tensor of the file",
                                (*place)->name, graph->tensors[id]->name);
        *place = graph->tensors[id];
    }
    return flat->status;
}

/* A new tensor in an old operator's slot inherits the type of the one that was there. */
static void inherit_from_slots(mr_tfl_writer *w, const mr_node *node, mr_tensor *const *tensors,
                               int count, int list)
{
    mr_flat *flat = &w->file.flat;
    const mr_flat_vector old = mr_flat_list(flat, old_operator(w, node), list, 4);
    for (int slot = 0; slot < count; slot++)
        if (tensors[slot] && !w->like[tensors[slot]->id])
            w->like[tensors[slot]->id] =
                old_tensor(w, part_of(w, node->block), mr_flat_int_at(flat, old, slot));
}

static bool is_added_copy(const mr_node *node)
{
    const bool is_maximum = strcmp(node->op, "MAXIMUM") == 0;
    return strcmp(node->domain, MR_TFLITE_DOMAIN) == 0 && node->input_count == 1 + is_maximum &&
           node->output_count == 1 && node->inputs[0] && node->outputs[0] &&
           (is_maximum || strcmp(node->op, "CONCATENATION") == 0 ||
            strcmp(node->op, "RESHAPE") == 0);
}

mr_status mr_tfl_place_graph(mr_tfl_writer *writer)
{
    const mr_graph *graph = writer->graph;
    mr_flat *flat = &writer->file.flat;
    mr_arena *arena = &writer->arena;
    writer->parts = mr_flat_allocate(flat, arena, writer->file.subgraphs.count + graph->block_count,
                                     sizeof *writer->parts);
    writer->part_of = mr_flat_allocate(flat, arena, graph->block_count, sizeof(int64_t));
    writer->index_of = mr_flat_allocate(flat, arena, graph->tensor_count, sizeof(int64_t));
    writer->like = mr_flat_allocate(flat, arena, graph->tensor_count, sizeof(int64_t));
    MR_TRY(flat->status);
    MR_TRY(place_blocks(writer));
    MR_TRY(place_tensors(writer));
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        if (mr_node_is_entry(node))
            continue;
        if (node->span.size > 0) {
            inherit_from_slots(writer, node, node->inputs, node->input_count, MR_OPERATOR_INPUTS);
            inherit_from_slots(writer, node, node->outputs, node->output_count,
                               MR_OPERATOR_OUTPUTS);
        } else if (!is_added_copy(node)) {
            return mr_flat_fail(flat, MR_UNSUPPORTED, "cannot add '%s' (%s) to a TFLite file",
                                mr_node_label(node), node->op);
        } else if (!writer->like[node->outputs[0]->id]) {
            writer->like[node->outputs[0]->id] = writer->like[node->inputs[0]->id];
        }
    }
    return flat->status;
}

static void write_ints(mr_flat_builder *builder, int64_t from, const int64_t *values, int64_t count)
{
    const int64_t at = mr_build_vector(builder, from, NULL, count, 4);
    for (int64_t i = 0; i < count; i++)
        mr_build_put(builder, at + 4 * i, 4, values[i]);
}

/* Whether the name is still the file's, perhaps with what the reader added to make it unique. */
static bool keeps_name(mr_tfl_writer *w, const mr_tensor *tensor)
{
    const char *old = mr_flat_name(&w->file.flat, &w->arena, w->like[tensor->id], MR_TENSOR_NAME);
    if (strncmp(tensor->name, old, strlen(old)) != 0)
        return false;
    const char *rest = tensor->name + strlen(old);
    return !*rest || (*rest == '#' && strspn(rest, "#0123456789") == strlen(rest));
}

/* A new constant is equal to the one that it stands in for. A runtime keeps a constant in its
 * buffer, so it gets one of its own. Returns the index of that. */
static int64_t add_buffer(mr_tfl_writer *w, int64_t like)
{
    mr_flat *flat = &w->file.flat;
    if (!mr_arena_grow(&w->arena, (void *)&w->buffers, (size_t)w->buffer_count,
                       sizeof *w->buffers)) {
        mr_flat_fail(flat, MR_NO_MEMORY, "out of memory");
        return 0;
    }
    w->buffers[w->buffer_count] =
        mr_tfl_buffer(&w->file, mr_flat_int(flat, like, MR_TENSOR_BUFFER, 4, 0));
    return w->file.buffers.count + w->buffer_count++;
}

static void write_tensor(mr_tfl_writer *w, int64_t from, const mr_tensor *tensor)
{
    mr_flat *flat = &w->file.flat;
    const int64_t like = w->like[tensor->id];
    const bool is_new = tensor->span.size == 0;
    const bool is_copy = is_new && tensor->role != MR_ROLE_CONSTANT;
    if (!like)
        mr_flat_fail(flat, MR_UNSUPPORTED, "cannot add '%s' to a TFLite file", tensor->name);
    if (is_copy && mr_flat_field(flat, like, MR_TENSOR_SPARSITY))
        mr_flat_fail(flat, MR_UNSUPPORTED, "cannot add '%s', a copy of a sparse tensor",
                     tensor->name);
    if (!is_new && keeps_name(w, tensor)) {
        mr_build_refer_to_old(&w->builder, from, like);
        return;
    }
    /* A scalar is copied as a list of one. */
    const mr_shape *shape = &tensor->value.shape;
    const bool reshaped = is_copy && mr_shape_known(shape) &&
                          shape->rank != mr_flat_list(flat, like, MR_TENSOR_SHAPE, 4).count;
    mr_fields fields = {0};
    mr_fields_refer(&fields, MR_SLOT(MR_TENSOR_NAME) | (reshaped ? MR_SLOT(MR_TENSOR_SHAPE) : 0));
    if (is_new && !is_copy)
        mr_fields_set(&fields, MR_TENSOR_BUFFER, 4, add_buffer(w, like));
    mr_tfl_copy_table(w, from, like, TENSOR_LAYOUT, &fields,
                      (is_copy ? MR_SLOT(MR_TENSOR_BUFFER) | MR_SLOT(MR_TENSOR_IS_VARIABLE) : 0) |
                          (reshaped ? MR_SLOT(MR_TENSOR_SIGNATURE) : 0));
    if (reshaped)
        write_ints(&w->builder, fields.at[MR_TENSOR_SHAPE], shape->dims, shape->rank);
    mr_text name = {0};
    mr_name_to_bytes(&name, tensor->name);
    mr_build_string(&w->builder, fields.at[MR_TENSOR_NAME], mr_text_string(&name), name.size);
    w->builder.bytes.failed |= name.failed;
    mr_text_free(&name);
}

static void write_indices(mr_tfl_writer *w, int64_t from, mr_tensor *const *tensors, int count)
{
    const int64_t at = mr_build_vector(&w->builder, from, NULL, count, 4);
    for (int64_t i = 0; i < count; i++)
        mr_build_put(&w->builder, at + 4 * i, 4, tensors[i] ? w->index_of[tensors[i]->id] : -1);
}

/* The version of CONCATENATION that first took the type, or 0 if none does. */
static int concatenation_version(mr_dtype dtype)
{
    static const int versions[MR_DTYPE_COUNT] = {
        [MR_F32] = 1,  [MR_I32] = 1, [MR_I64] = 1, [MR_U8] = 1,
        [MR_BOOL] = 1, [MR_I8] = 2,  [MR_I16] = 3, [MR_U32] = 4};
    return versions[dtype];
}

int mr_tfl_maximum_version(mr_dtype dtype)
{
    static const int versions[MR_DTYPE_COUNT] = {
        [MR_F32] = 1, [MR_I32] = 1, [MR_I64] = 1, [MR_U8] = 1, [MR_I8] = 2, [MR_I16] = 4};
    return versions[dtype];
}

static int64_t code_of_copy(mr_tfl_writer *w, const mr_node *node)
{
    mr_flat *flat = &w->file.flat;
    const mr_dtype dtype =
        mr_tfl_dtype(mr_flat_int(flat, w->like[node->outputs[0]->id], MR_TENSOR_TYPE, 1, 0));
    mr_tfl_code_entry entry = {.code = MR_TFL_CONCATENATION,
                               .version = concatenation_version(dtype)};
    if (strcmp(node->op, "RESHAPE") == 0)
        entry = (mr_tfl_code_entry){.code = MR_TFL_RESHAPE, .version = 1};
    if (strcmp(node->op, "MAXIMUM") == 0)
        entry =
            (mr_tfl_code_entry){.code = MR_TFL_MAXIMUM, .version = mr_tfl_maximum_version(dtype)};
    if (entry.version == 0)
        mr_flat_fail(flat, MR_UNSUPPORTED, "TFLite cannot copy '%s', which is %s",
                     node->inputs[0]->name, mr_dtype_name(dtype));
    for (int64_t i = 0; i < w->code_count; i++)
        if (w->codes[i].code == entry.code && w->codes[i].version == entry.version)
            return i;
    if (!mr_arena_grow(&w->arena, (void *)&w->codes, (size_t)w->code_count, sizeof entry)) {
        mr_flat_fail(flat, MR_NO_MEMORY, "out of memory");
        return 0;
    }
    w->codes[w->code_count] = entry;
    return w->code_count++;
}

/* The options of a copy, which are its axis or its shape, or the subgraphs of IF or WHILE. */
static void write_options(mr_tfl_writer *w, int64_t from, const mr_node *node)
{
    const mr_attr *shape = mr_node_attr(node, "new_shape");
    mr_fields fields = {0};
    if (shape)
        mr_fields_refer(&fields, MR_SLOT(0));
    else
        mr_fields_set(&fields, 0, 4, mr_node_int(node, "axis", 0));
    for (int i = 0, slot = 0; i < node->attr_count && slot < MR_BUILD_MAX_SLOTS; i++)
        if (node->attrs[i].type == MR_ATTR_BLOCK)
            mr_fields_set(&fields, slot++, 4, w->part_of[node->attrs[i].block->id]);
    mr_build_table(&w->builder, from, &fields);
    if (shape)
        write_ints(&w->builder, fields.at[0], shape->ints, (int64_t)shape->count);
}

static void write_composite(mr_tfl_writer *w, int64_t from, const mr_block *body)
{
    const int64_t old =
        mr_flat_child(&w->file.flat, old_operator(w, body->owner), MR_OPERATOR_SECOND_OPTIONS);
    mr_fields fields = {0};
    mr_fields_set(&fields, MR_COMPOSITE_SUBGRAPH, 4, w->part_of[body->id]);
    mr_tfl_copy_table(w, from, old, COMPOSITE_LAYOUT, &fields, 0);
}

static void write_operator(mr_tfl_writer *w, int64_t from, const mr_node *node)
{
    const bool is_new = node->span.size == 0;
    const bool has_new_options =
        (is_new && node->attr_count) || mr_node_block(node, "then") || mr_node_block(node, "body");
    const mr_block *decomposition = mr_node_block(node, "decomposition");
    mr_fields fields = {0};
    if (decomposition)
        mr_fields_refer(&fields, MR_SLOT(MR_OPERATOR_SECOND_OPTIONS));
    mr_fields_refer(&fields, MR_SLOT(MR_OPERATOR_INPUTS) | MR_SLOT(MR_OPERATOR_OUTPUTS) |
                                 (has_new_options ? MR_SLOT(MR_OPERATOR_OPTIONS) : 0));
    if (is_new) {
        const int64_t index = code_of_copy(w, node);
        if (w->file.flat.status != MR_OK)
            return;
        mr_fields_set(&fields, MR_OPERATOR_CODE, 4, w->file.codes.count + index);
        mr_fields_set(&fields, MR_OPERATOR_TAG, 1, mr_tfl_operator_of(w->codes[index].code).tag);
    }
    mr_tfl_copy_table(w, from, is_new ? 0 : old_operator(w, node), OPERATOR_LAYOUT, &fields, 0);
    write_indices(w, fields.at[MR_OPERATOR_INPUTS], node->inputs, node->input_count);
    write_indices(w, fields.at[MR_OPERATOR_OUTPUTS], node->outputs, node->output_count);
    if (has_new_options)
        write_options(w, fields.at[MR_OPERATOR_OPTIONS], node);
    if (decomposition)
        write_composite(w, fields.at[MR_OPERATOR_SECOND_OPTIONS], decomposition);
}

/* Constants that the file lists among its inputs keep their places there. */
static void write_inputs(mr_tfl_writer *w, int64_t from, const mr_tfl_part *part)
{
    const mr_block *block = part->block;
    const mr_flat_vector old = part->old.inputs;
    int64_t *indices =
        mr_flat_allocate(&w->file.flat, &w->arena, old.count + block->input_count, sizeof *indices);
    int64_t count = 0;
    for (int64_t i = 0, next = 0; indices && (i < old.count || next < block->input_count); i++) {
        const int64_t index = mr_flat_int_at(&w->file.flat, old, i);
        const mr_tensor *was =
            index >= 0 && index < part->tensor_count ? part->tensors[index] : NULL;
        if (was && was->replaceable)
            indices[count++] = index;
        else if (next < block->input_count)
            indices[count++] = w->index_of[block->inputs[next++]->id];
    }
    write_ints(&w->builder, from, indices, count);
}

void mr_tfl_write_part(mr_tfl_writer *writer, int64_t from, const mr_tfl_part *part)
{
    mr_flat_builder *builder = &writer->builder;
    const mr_block *block = part->block;
    if (!block) {
        mr_build_refer_to_old(builder, from, part->old.table);
        return;
    }
    mr_fields fields = {0};
    mr_fields_refer(&fields, MR_SLOT(MR_SUBGRAPH_TENSORS) | MR_SLOT(MR_SUBGRAPH_INPUTS) |
                                 MR_SLOT(MR_SUBGRAPH_OUTPUTS) | MR_SLOT(MR_SUBGRAPH_OPERATORS));
    mr_tfl_copy_table(writer, from, part->old.table, SUBGRAPH_LAYOUT, &fields, 0);
    write_inputs(writer, fields.at[MR_SUBGRAPH_INPUTS], part);
    write_indices(writer, fields.at[MR_SUBGRAPH_OUTPUTS], block->outputs, block->output_count);
    int64_t at =
        mr_build_vector(builder, fields.at[MR_SUBGRAPH_TENSORS], NULL, part->tensor_count, 4);
    for (int64_t i = 0; i < part->tensor_count; i++) {
        if (part->tensors[i])
            write_tensor(writer, at + 4 * i, part->tensors[i]);
        else
            mr_build_refer_to_old(builder, at + 4 * i, old_tensor(writer, part, i));
    }
    int count = 0;
    while (count < block->node_count && !mr_node_is_entry(block->nodes[count]))
        count++;
    at = mr_build_vector(builder, fields.at[MR_SUBGRAPH_OPERATORS], NULL, count, 4);
    for (int64_t i = 0; i < count; i++)
        write_operator(writer, at + 4 * i, block->nodes[i]);
}
