/* Telling a recipe from other text, and compiling its graphs. */
#include "import/tflite/recipe/recipe.h"

#include <ctype.h>
#include <string.h>

#include "base/checked.h"
#include "base/file.h"
#include "import/tflite/recipe/compiler.h"
#include "import/tflite/schema.h"
#include "import/tflite/tflite.h"

enum {
    MAX_RECIPE_BYTES = 16 << 20,
    SNIFFED_BYTES = 32 << 10
};

/* The start of a text file without its comments and white space. Returns false for other files. */
static bool condense(char *text, size_t size, bool wide)
{
    size_t kept = 0;
    bool comment = false;
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = (unsigned char)text[i];
        if (byte < ' ' && !isspace(byte) && !(wide && (byte == 0 || comment)))
            return false;
        comment = byte == '#' || (comment && byte != '\n' && byte != '\r');
        if (!comment && byte > ' ')
            text[kept++] = (char)byte;
    }
    text[kept] = '\0';
    return true;
}

/* Caffe's and ONNX's text forms have `name` and `input` too, but no operands. */
static bool recognise(const mr_sniff *sniff)
{
    char text[SNIFFED_BYTES + 1];
    mr_error ignored;
    if (!sniff->stream || mr_sniff_bad_download(sniff))
        return false;
    const size_t size = (size_t)mr_min(sniff->stream->size_bytes, SNIFFED_BYTES);
    const bool wide = mr_sniff_has(sniff, 0, "\xff\xfe") || mr_sniff_has(sniff, 0, "\xfe\xff");
    if (mr_stream_read(text, sniff->stream, 0, size, &ignored) != MR_OK ||
        !condense(text, size, wide))
        return false;
    for (const char *at = text; (at = strstr(at, "opera")); at++) {
        const char *after = at + (strncmp(at, "operand", 7) == 0     ? 7
                                  : strncmp(at, "operation", 9) == 0 ? 9
                                                                     : 0);
        after += strspn(after, ":[");
        if (*after == '{' || *after == '<')
            return true;
    }
    return false;
}

void mr_recipe_add_ints(mr_recipe_compiler *compiler, int64_t from, const mr_field *message,
                        const char *name, int64_t least)
{
    int64_t at = mr_build_vector(&compiler->builder, from, NULL, mr_field_count(message, name), 4);
    for (const mr_field *f = mr_field_find(message, name); f; f = mr_field_next(f), at += 4)
        mr_build_put(&compiler->builder, at, 4,
                     mr_field_int(&compiler->document, f, least, INT32_MAX));
}

void mr_recipe_add_indices(mr_recipe_compiler *compiler, int64_t from, const mr_field *message,
                           const char *name, const mr_map *operands)
{
    int64_t at = mr_build_vector(&compiler->builder, from, NULL, mr_field_count(message, name), 4);
    for (const mr_field *f = mr_field_find(message, name); f; f = mr_field_next(f), at += 4) {
        const char *operand = mr_field_string(&compiler->document, f);
        const int64_t *index = *operand ? mr_map_get(operands, operand) : NULL;
        if (!index && (*operand || strcmp(message->name, "operation") != 0))
            mr_document_fail(&compiler->document, MR_INVALID, f->place, "no operand is named '%s'",
                             operand);
        mr_build_put(&compiler->builder, at, 4, index ? *index : -1);
    }
}

static void add_operands(mr_map *indices, mr_recipe_compiler *c, int64_t from,
                         const mr_field *graph)
{
    mr_document *d = &c->document;
    const int64_t at =
        mr_build_vector(&c->builder, from, NULL, mr_field_count(graph, "operand"), 4);
    int64_t count = 0;
    for (const mr_field *f = mr_field_find(graph, "operand"); f; f = mr_field_next(f)) {
        mr_recipe_add_operand(c, at + 4 * count, f);
        const char *name = mr_field_string(d, mr_field_require(d, f, "name"));
        if (mr_map_get(indices, name))
            mr_document_fail(d, MR_INVALID, f->name_place, "an earlier operand is named '%s' too",
                             name);
        int64_t *index = mr_document_allocate(d, 1, sizeof *index);
        if (!index)
            return;
        *index = count++;
        if (!mr_map_put(indices, &d->arena, name, index))
            d->status = mr_no_memory(d->err);
    }
}

static void add_graph(mr_recipe_compiler *c, int64_t from, const mr_field *graph)
{
    mr_flat_builder *builder = &c->builder;
    mr_fields fields = {0};
    mr_map operands = {0};
    mr_fields_refer(&fields, MR_SLOT(MR_SUBGRAPH_NAME + 1) - 1);
    mr_build_table(builder, from, &fields);
    const char *name = mr_field_string(&c->document, mr_field_find(graph, "name"));
    mr_build_string(builder, fields.at[MR_SUBGRAPH_NAME], name, strlen(name));
    add_operands(&operands, c, fields.at[MR_SUBGRAPH_TENSORS], graph);
    int64_t at = mr_build_vector(builder, fields.at[MR_SUBGRAPH_OPERATORS], NULL,
                                 mr_field_count(graph, "operation"), 4);
    for (const mr_field *f = mr_field_find(graph, "operation"); f; f = mr_field_next(f), at += 4)
        mr_recipe_add_operation(c, at, f, &operands);
    mr_recipe_add_indices(c, fields.at[MR_SUBGRAPH_INPUTS], graph, "input", &operands);
    mr_recipe_add_indices(c, fields.at[MR_SUBGRAPH_OUTPUTS], graph, "output", &operands);
}

static int64_t count_fillers(const mr_field *graph)
{
    int64_t count = 0;
    for (const mr_field *f = mr_field_find(graph, "operand"); f; f = mr_field_next(f))
        count += mr_field_find(f, "filler") != NULL;
    return count;
}

#define GRAPH_FIELDS "operand*", "operation*", "input*", "output*", "name"

static mr_status compile(mr_recipe_compiler *c)
{
    mr_document *d = &c->document;
    mr_flat_builder *builder = &c->builder;
    const mr_field *top = &d->top;
    MR_ALLOW(d, top, GRAPH_FIELDS, "version", "graph*");
    int64_t fillers = count_fillers(top);
    for (const mr_field *f = mr_field_find(top, "graph"); f; f = mr_field_next(f)) {
        MR_ALLOW(d, f, GRAPH_FIELDS);
        fillers += count_fillers(f);
    }
    mr_fields model = {0};
    mr_fields_set(&model, MR_MODEL_VERSION, 4, MR_TFL_VERSION);
    mr_fields_refer(&model, MR_SLOT(MR_MODEL_CODES) | MR_SLOT(MR_MODEL_SUBGRAPHS) |
                                MR_SLOT(MR_MODEL_BUFFERS));
    mr_build_begin(builder, MR_TFL_IDENTIFIER);
    mr_build_table(builder, 0, &model);
    /* Buffer 0 is always empty. */
    int64_t at = mr_build_vector(builder, model.at[MR_MODEL_BUFFERS], NULL, 1 + fillers, 4);
    mr_build_buffer(builder, at, 0);
    c->next_buffer = at + 4;
    c->buffer_count = 1;

    at = mr_build_vector(builder, model.at[MR_MODEL_SUBGRAPHS], NULL,
                         1 + mr_field_count(top, "graph"), 4);
    add_graph(c, at, top);
    for (const mr_field *f = mr_field_find(top, "graph"); f; f = mr_field_next(f))
        add_graph(c, at += 4, f);
    at = mr_build_vector(builder, model.at[MR_MODEL_CODES], NULL, c->code_count, 4);
    for (int64_t i = 0; i < c->code_count; i++)
        mr_build_code(builder, at + 4 * i, &c->codes[i]);
    MR_TRY(d->status);
    return mr_build_finish(builder, d->err);
}

static mr_status replace_main_file(mr_source *source, const mr_text *bytes, mr_error *err)
{
    mr_stream *compiled = NULL;
    const char *name = mr_arena_string(&source->arena, source->files[0].stream->name);
    const char *kept = mr_arena_copy(&source->arena, bytes->bytes, bytes->size);
    if (!name || !kept)
        return mr_no_memory(err);
    MR_TRY(mr_stream_open_memory(&compiled, name, kept, bytes->size, err));
    mr_stream_close(source->files[0].stream);
    source->files[0].stream = compiled;
    return MR_OK;
}

static mr_status read_file(mr_graph *graph, mr_source *source, const char *path,
                           const mr_observer *observer, mr_error *err)
{
    mr_text text = {0};
    mr_recipe_compiler compiler = {0};
    mr_status status = mr_file_read_text(&text, path, MAX_RECIPE_BYTES, err);
    if (status == MR_OK)
        status = mr_document_parse(&compiler.document, mr_text_string(&text), text.size, err);
    if (status == MR_OK)
        status = compile(&compiler);
    if (status == MR_OK)
        status = replace_main_file(source, &compiler.builder.bytes, err);
    mr_text_free(&text);
    mr_build_free(&compiler.builder);
    mr_arena_free(&compiler.document.arena);
    return status == MR_OK ? mr_tflite_format.read(graph, source, path, observer, err) : status;
}

const mr_format mr_recipe_format = {.name = "tflite", .recognise = recognise, .read = read_file};
