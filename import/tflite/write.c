/* Writing a changed graph. New tables go in front of the whole old file and refer into it for all
 * that has not changed, so what modelrepo does not understand is kept too. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "import/tflite/tflite.h"
#include "import/tflite/writer.h"

#define MODEL_LAYOUT "4rrrrrrrrr"
#define METADATA_LAYOUT "r4"
#define SIGNATURE_LAYOUT "rrrr4"
#define TENSOR_MAP_LAYOUT "r4"

/* Positions 0 and 1 mean that the data is not behind the FlatBuffer. */
static bool is_position(int64_t value)
{
    return value > 1;
}

void mr_tfl_copy_table(mr_tfl_writer *writer, int64_t from, int64_t old, const char *layout,
                       mr_fields *fields, unsigned dropped)
{
    mr_flat *flat = &writer->file.flat;
    const int known = (int)strlen(layout);
    unsigned copied = 0;
    for (int slot = 0; slot < mr_flat_slot_count(flat, old); slot++) {
        const int64_t field = mr_flat_field(flat, old, slot);
        if (field && slot >= known)
            mr_flat_fail(flat, MR_UNSUPPORTED,
                         "cannot rewrite a table with a field from a newer schema, in slot %d",
                         slot);
        if (!field || slot >= known || fields->sizes[slot] || (dropped & MR_SLOT(slot)))
            continue;
        const char letter = layout[slot];
        const size_t size = letter == 'r' ? 4 : letter == 'p' ? 8 : (size_t)(letter - '0');
        mr_fields_set(fields, slot, size, mr_flat_signed(flat, field, size));
        copied |= MR_SLOT(slot);
    }
    mr_build_table(&writer->builder, from, fields);
    for (int slot = 0; slot < known; slot++) {
        if (!(copied & MR_SLOT(slot)))
            continue;
        if (layout[slot] == 'r')
            mr_build_refer_to_old(&writer->builder, fields->at[slot],
                                  mr_flat_child(flat, old, slot));
        else if (layout[slot] == 'p' && is_position(fields->values[slot]))
            mr_build_shift(&writer->builder, fields->at[slot], 8);
    }
}

/* A list of the old tables but one, which may be -1, and room for more. Returns its position. */
static int64_t extend_list(mr_tfl_writer *w, int64_t from, mr_flat_vector old, int64_t replaced,
                           int64_t more)
{
    const int64_t at = mr_build_vector(&w->builder, from, NULL, old.count + more, 4);
    for (int64_t i = 0; i < old.count; i++)
        if (i != replaced)
            mr_build_refer_to_old(&w->builder, at + 4 * i,
                                  mr_flat_table_at(&w->file.flat, old, i, "table"));
    return at;
}

/* The index that now serves for an input or an output of the old subgraph, or -1 if none does. */
static int64_t successor(mr_tfl_writer *w, const mr_tfl_part *part, int list, int64_t index)
{
    const mr_block *block = part->block;
    if (index < 0 || index >= part->old.tensors.count)
        return -1;
    const mr_tensor *kept = part->tensors[index];
    if (list == MR_SIGNATURE_INPUTS)
        return kept && (kept->role == MR_ROLE_INPUT || kept->replaceable) ? index : -1;
    for (int i = 0; block->output_count == part->old.outputs.count && i < block->output_count; i++)
        if (mr_flat_int_at(&w->file.flat, part->old.outputs, i) == index &&
            (block->outputs[i] == kept || block->outputs[i]->span.size == 0))
            return w->index_of[block->outputs[i]->id];
    return -1;
}

static const mr_tfl_part *part_of_signature(mr_tfl_writer *w, int64_t signature)
{
    const int64_t index = mr_flat_int(&w->file.flat, signature, MR_SIGNATURE_SUBGRAPH, 4, 0);
    const bool held = index >= 0 && index < w->file.subgraphs.count && w->parts[index].block;
    return held ? &w->parts[index] : NULL;
}

static int64_t mapped_index(mr_tfl_writer *w, const mr_tfl_part *part, int list, int64_t map)
{
    return successor(w, part, list, mr_flat_int(&w->file.flat, map, MR_TENSOR_MAP_INDEX, 4, 0));
}

/* A signature does not fit a part that was cut out with other inputs or outputs. */
static bool signature_fits(mr_tfl_writer *w, int64_t signature)
{
    mr_flat *flat = &w->file.flat;
    const mr_tfl_part *part = part_of_signature(w, signature);
    bool fits = !part || part->block->input_count <= part->old.inputs.count;
    for (int list = MR_SIGNATURE_INPUTS; part && list <= MR_SIGNATURE_OUTPUTS; list++) {
        const mr_flat_vector maps = mr_flat_list(flat, signature, list, 4);
        for (int64_t i = 0; fits && i < maps.count; i++)
            fits = mapped_index(w, part, list, mr_flat_table_at(flat, maps, i, "tensor map")) >= 0;
    }
    return fits;
}

static void write_signature(mr_tfl_writer *w, int64_t from, int64_t signature)
{
    mr_flat *flat = &w->file.flat;
    const mr_tfl_part *part = part_of_signature(w, signature);
    mr_fields fields = {0};
    mr_fields_refer(&fields, part ? MR_SLOT(MR_SIGNATURE_OUTPUTS) : 0);
    mr_tfl_copy_table(w, from, signature, SIGNATURE_LAYOUT, &fields, 0);
    if (!part)
        return;
    const mr_flat_vector maps = mr_flat_list(flat, signature, MR_SIGNATURE_OUTPUTS, 4);
    const int64_t at =
        mr_build_vector(&w->builder, fields.at[MR_SIGNATURE_OUTPUTS], NULL, maps.count, 4);
    for (int64_t i = 0; i < maps.count; i++) {
        const int64_t map = mr_flat_table_at(flat, maps, i, "tensor map");
        fields = (mr_fields){0};
        mr_fields_set(&fields, MR_TENSOR_MAP_INDEX, 4,
                      mapped_index(w, part, MR_SIGNATURE_OUTPUTS, map));
        mr_tfl_copy_table(w, at + 4 * i, map, TENSOR_MAP_LAYOUT, &fields, 0);
    }
}

static void write_signatures(mr_tfl_writer *w, int64_t from)
{
    mr_flat *flat = &w->file.flat;
    const mr_flat_vector old = mr_flat_list(flat, w->file.root, MR_MODEL_SIGNATURES, 4);
    int64_t *kept = mr_flat_allocate(flat, &w->arena, old.count, sizeof *kept);
    int64_t count = 0;
    for (int64_t i = 0; kept && i < old.count; i++) {
        kept[count] = mr_flat_table_at(flat, old, i, "signature");
        const mr_tfl_part *part = part_of_signature(w, kept[count]);
        if (signature_fits(w, kept[count]))
            count++;
        else if (part->block != w->graph->main) /* leaving it out would lose an entry point */
            mr_flat_fail(flat, MR_INVALID,
                         "the signature '%s' names a tensor that is no input or output of its "
                         "subgraph",
                         part->block->name);
    }
    const int64_t at = mr_build_vector(&w->builder, from, NULL, count, 4);
    for (int64_t i = 0; i < count; i++)
        write_signature(w, at + 4 * i, kept[i]);
}

static void write_offsets(mr_tfl_writer *w, int64_t from, const mr_tfl_offline *plan)
{
    const bool covers_all = plan->offsets.count == plan->firsts[w->file.subgraphs.count];
    const int64_t parts = covers_all ? w->part_count : 1;
    int64_t count = 0;
    for (int64_t i = 0; i < parts; i++)
        count += w->parts[i].tensor_count;
    const int32_t header[MR_OFFLINE_HEADER_INTS] = {(int32_t)plan->version, (int32_t)parts,
                                                    (int32_t)count};
    int64_t at = mr_build_buffer(&w->builder, from, 4 * (MR_OFFLINE_HEADER_INTS + count));
    for (int i = 0; i < MR_OFFLINE_HEADER_INTS; i++, at += 4)
        mr_build_put(&w->builder, at, 4, header[i]);
    for (const mr_tfl_part *part = w->parts; part < w->parts + parts; part++) {
        for (int64_t i = 0; i < part->tensor_count; i++, at += 4) {
            const int64_t old =
                mr_flat_int_at(&w->file.flat, plan->offsets, plan->firsts[part->old_index] + i);
            const mr_tensor *tensor = part->block ? part->tensors[i] : NULL;
            mr_build_put(&w->builder, at, 4,
                         tensor        ? plan->by_id[tensor->id]
                         : plan->holds ? old
                                       : -1);
        }
    }
}

/* The old buffers, those of new constants, and room for more. Returns the position of that. */
static int64_t write_buffers(mr_tfl_writer *w, int64_t from, int64_t more)
{
    const mr_flat_vector old = w->file.buffers;
    int64_t at = extend_list(w, from, old, -1, w->buffer_count + more) + 4 * old.count;
    for (int64_t i = 0; i < w->buffer_count; i++, at += 4) {
        const mr_flat_vector data = w->buffers[i];
        const int64_t bytes = mr_build_buffer(&w->builder, at, data.count);
        if (data.count > 0 && !w->builder.bytes.failed)
            mr_flat_read(w->builder.bytes.bytes + bytes, &w->file.flat, data.at,
                         (size_t)data.count);
    }
    return at;
}

/* The new plan gets a buffer of its own, since the old one's may be shared. */
static void write_plan(mr_tfl_writer *w, const mr_fields *model, int64_t buffer,
                       const mr_tfl_offline *plan)
{
    mr_flat *flat = &w->file.flat;
    for (int i = 0; !plan->holds && i < w->graph->node_count; i++)
        if (strcmp(w->graph->nodes[i]->domain, MR_TFLITE_CUSTOM_DOMAIN) == 0)
            mr_flat_fail(flat, MR_UNSUPPORTED,
                         "the file's offline memory plan is not for this graph, and '%s' may "
                         "depend on it; change the model before it is planned",
                         w->graph->nodes[i]->name);
    write_offsets(w, buffer, plan);
    const mr_flat_vector metadata = mr_flat_list(flat, w->file.root, MR_MODEL_METADATA, 4);
    const int64_t at = extend_list(w, model->at[MR_MODEL_METADATA], metadata, plan->entry, 0);
    mr_fields fields = {0};
    mr_fields_set(&fields, MR_METADATA_BUFFER, 4, w->file.buffers.count + w->buffer_count);
    mr_tfl_copy_table(w, at + 4 * plan->entry,
                      mr_flat_table_at(flat, metadata, plan->entry, "entry"), METADATA_LAYOUT,
                      &fields, 0);
}

static bool has_new_constants(const mr_graph *graph)
{
    for (int id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->role == MR_ROLE_CONSTANT && graph->tensors[id]->span.size == 0)
            return true;
    return false;
}

static mr_status build_front(mr_tfl_writer *w)
{
    mr_flat *flat = &w->file.flat;
    mr_flat_builder *builder = &w->builder;
    mr_tfl_offline plan;
    MR_TRY(mr_tfl_place_graph(w));
    MR_TRY(mr_tfl_offline_read(&plan, &w->arena, &w->file, w->graph));
    mr_fields model = {0};
    mr_fields_refer(&model, MR_SLOT(MR_MODEL_CODES) | MR_SLOT(MR_MODEL_SUBGRAPHS) |
                                MR_SLOT(MR_MODEL_SIGNATURES));
    const bool more_buffers = plan.entry >= 0 || has_new_constants(w->graph);
    if (more_buffers)
        mr_fields_refer(&model, MR_SLOT(MR_MODEL_BUFFERS));
    if (plan.entry >= 0)
        mr_fields_refer(&model, MR_SLOT(MR_MODEL_METADATA));
    mr_build_begin(builder, MR_TFL_IDENTIFIER);
    mr_tfl_copy_table(w, 0, w->file.root, MODEL_LAYOUT, &model, 0);

    int64_t at = mr_build_vector(builder, model.at[MR_MODEL_SUBGRAPHS], NULL, w->part_count, 4);
    for (int64_t i = 0; i < w->part_count; i++)
        mr_tfl_write_part(w, at + 4 * i, &w->parts[i]);
    at = extend_list(w, model.at[MR_MODEL_CODES], w->file.codes, -1, w->code_count);
    for (int64_t i = 0; i < w->code_count; i++)
        mr_build_code(builder, at + 4 * (w->file.codes.count + i), &w->codes[i]);
    write_signatures(w, model.at[MR_MODEL_SIGNATURES]);
    if (more_buffers)
        at = write_buffers(w, model.at[MR_MODEL_BUFFERS], plan.entry >= 0);
    if (plan.entry >= 0)
        write_plan(w, &model, at, &plan);
    MR_TRY(flat->status);
    return mr_build_finish(builder, flat->err);
}

typedef struct field_list {
    int64_t *at;
    size_t count;
} field_list;

static void add_positions(field_list *list, mr_tfl_writer *w, mr_flat_vector tables, int slot)
{
    mr_flat *flat = &w->file.flat;
    for (int64_t i = 0; flat->status == MR_OK && i < tables.count; i++) {
        const int64_t field = mr_flat_field(flat, mr_flat_table_at(flat, tables, i, "table"), slot);
        if (!field || !is_position(mr_flat_signed(flat, field, 8)))
            continue;
        /* In a part that was never read, such a field may lie on top of another. */
        if (mr_flat_signed(flat, field, 8) > flat->stream->size_bytes)
            mr_flat_fail(flat, MR_INVALID, "it is damaged: it refers to data beyond its end");
        else if (mr_arena_grow(&w->arena, (void *)&list->at, list->count, sizeof *list->at))
            list->at[list->count++] = field;
        else
            mr_flat_fail(flat, MR_NO_MEMORY, "out of memory");
    }
}

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Data behind the FlatBuffer is found from the start of the file, so those fields are moved on. */
static mr_status copy_old_file(mr_output *output, mr_tfl_writer *w)
{
    mr_flat *flat = &w->file.flat;
    field_list fields = {0};
    add_positions(&fields, w, w->file.buffers, MR_BUFFER_OFFSET);
    for (int64_t i = 0; i < w->file.subgraphs.count; i++)
        add_positions(&fields, w, w->parts[i].old.operators, MR_OPERATOR_LARGE_OPTIONS);
    if (fields.count > 0)
        qsort(fields.at, fields.count, sizeof *fields.at, ascending);
    int64_t done = 0;
    for (size_t i = 0; i < fields.count; i++) {
        if (fields.at[i] < done)
            continue;
        const uint64_t moved =
            (uint64_t)mr_flat_signed(flat, fields.at[i], 8) + w->builder.bytes.size;
        MR_TRY(flat->status);
        MR_TRY(mr_output_copy(output, flat->stream, done, fields.at[i] - done, flat->err));
        MR_TRY(mr_output_write(output, &moved, sizeof moved, flat->err));
        done = fields.at[i] + 8;
    }
    MR_TRY(flat->status);
    return mr_output_copy(output, flat->stream, done, flat->stream->size_bytes - done, flat->err);
}

static mr_status write_model(mr_output **output, mr_tfl_writer *w, const char *path,
                             mr_stream *original, mr_error *err)
{
    MR_TRY(mr_tfl_open(&w->file, original, err));
    MR_TRY(build_front(w));
    MR_TRY(mr_output_open(output, path, err));
    MR_TRY(mr_output_write(*output, w->builder.bytes.bytes, w->builder.bytes.size, err));
    return copy_old_file(*output, w);
}

mr_status mr_tflite_write(const char *path, const mr_graph *graph, const mr_source *source,
                          mr_error *err)
{
    if (!source || source->count == 0)
        return mr_fail(err, MR_UNSUPPORTED,
                       "a TFLite model is written only from the file it came in");
    mr_tfl_writer writer = {.graph = graph};
    mr_output *output = NULL;
    mr_status status = write_model(&output, &writer, path, source->files[0].stream, err);
    status = mr_output_close(output, status, err);
    mr_build_free(&writer.builder);
    mr_arena_free(&writer.arena);
    return status;
}

/* CONCATENATION needs an axis, so a scalar is copied as a list of one. */
static void copy_as_concatenation(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    if (w->copy->outputs[0]->value.shape.rank != 0) {
        mr_copy_add_concat(w, result, "CONCATENATION", operand);
        return;
    }
    const int64_t one = 1;
    mr_tensor *lifted = mr_copy_add_tensor(w, "lifted");
    mr_tensor *copied = mr_copy_add_tensor(w, "whole");
    mr_copy_add_node(w, lifted, "RESHAPE", operand, 1);
    mr_copy_add_ints(w, 1, "new_shape", &one, 1);
    mr_copy_add_concat(w, copied, "CONCATENATION", lifted);
    mr_copy_add_node(w, result, "RESHAPE", copied, 1);
    mr_copy_add_ints(w, 1, "new_shape", &one, 0);
}

static void copy_as_maximum(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    const mr_array *value = &w->copy->outputs[0]->value;
    if (mr_tfl_maximum_version(value->dtype))
        mr_copy_add_binary(w, result, "MAXIMUM", operand, operand);
    else
        copy_as_concatenation(w, result, operand);
}

static const mr_copy_spelling spellings[] = {
    {.emit = copy_as_maximum, .name = "Max", .lasts = true}, {.emit = copy_as_concatenation}};

const mr_copy_hooks mr_tflite_copies = {
    .spellings = spellings, .spelling_count = MR_COUNT(spellings), .default_opset = 1};
