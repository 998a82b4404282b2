/* Reading a TFLite file's subgraphs and operators. A subgraph that several operators call becomes
 * a body of each. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "engine/graph/entry.h"
#include "engine/op/op.h"
#include "engine/ops/tflite/tflite.h"
#include "import/tflite/offline.h"
#include "import/tflite/reader.h"
#include "import/tflite/tflite.h"

static mr_status read_block(mr_tfl_reader *r, mr_block *block, int64_t index, int depth);

static bool recognise(const mr_sniff *sniff)
{
    return mr_sniff_has(sniff, 4, MR_TFL_IDENTIFIER);
}

static mr_status added(bool done, mr_tfl_reader *r)
{
    return done || r->file.flat.status != MR_OK ? r->file.flat.status : mr_no_memory(r->err);
}

static mr_status read_list(mr_tfl_reader *r, mr_node *node, int64_t table,
                           const mr_tfl_option *option)
{
    mr_flat *flat = &r->file.flat;
    const mr_flat_vector list = mr_flat_list(flat, table, option->slot, 4);
    int64_t *values = mr_flat_allocate(flat, &r->scratch, list.count, sizeof *values);
    if (!values || list.at == 0)
        return flat->status;
    for (int64_t i = 0; i < list.count; i++)
        values[i] = mr_flat_int_at(flat, list, i);
    return added(
        mr_graph_add_ints(r->graph, node, option->name, MR_ATTR_INTS, values, (size_t)list.count),
        r);
}

static mr_status read_choice(mr_tfl_reader *r, mr_node *node, const mr_tfl_option *option,
                             int64_t value)
{
    if (value == 0 &&
        (strcmp(option->name, "activation") == 0 || option->choices == mr_tfl_type_names))
        return MR_OK;
    for (int64_t i = 0; option->choices[i]; i++)
        if (i == value)
            return added(mr_graph_add_string(r->graph, node, option->name, option->choices[i]), r);
    return mr_fail(r->err, MR_INVALID, "%" PRId64 " is no %s", value, option->name);
}

/* The body for "then_subgraph_index" is the attribute "then", and so on. */
static mr_status read_body(mr_tfl_reader *r, mr_node *node, const char *option, int64_t index,
                           int depth)
{
    if (depth >= MR_MAX_NESTING)
        return mr_fail(r->err, MR_LIMIT, "subgraphs call themselves, or nest more than %d deep",
                       MR_MAX_NESTING);
    const char *name = mr_arena_copy(&r->graph->arena, option, strcspn(option, "_"));
    mr_block *body = name ? mr_graph_add_block(r->graph, node, name) : NULL;
    return body ? read_block(r, body, index, depth + 1) : mr_no_memory(r->err);
}

static mr_status read_option(mr_tfl_reader *r, mr_node *node, int64_t table,
                             const mr_tfl_option *option, int depth)
{
    mr_flat *flat = &r->file.flat;
    /* Without a table the runtime leaves every option zero, whatever its default. */
    int64_t value = mr_flat_int(flat, table, option->slot, mr_tfl_option_size(option),
                                table ? option->in_file : 0);
    float real;
    MR_TRY(flat->status);
    switch (option->kind) {
    case MR_TFL_INTS:
        return read_list(r, node, table, option);
    case MR_TFL_STRING:
        return added(mr_graph_add_string(r->graph, node, option->name,
                                         mr_flat_name(flat, &r->scratch, table, option->slot)),
                     r);
    case MR_TFL_CHOICE:
        return read_choice(r, node, option, value);
    case MR_TFL_SUBGRAPH:
        return read_body(r, node, option->name, value, depth);
    case MR_TFL_TYPE:
        return MR_OK;
    case MR_TFL_FLOAT:
        memcpy(&real, &value, sizeof real);
        return added(mr_graph_add_floats(r->graph, node, option->name, MR_ATTR_FLOAT, &real, 1), r);
    default:
        value = option->kind == MR_TFL_BOOL ? value != 0 : value;
        return added(mr_graph_add_ints(r->graph, node, option->name, MR_ATTR_INT, &value, 1), r);
    }
}

/* A composite's options are in the second union. Its name and attributes serve only delegates. */
static mr_status read_decomposition(mr_tfl_reader *r, mr_node *node, int64_t table, int depth)
{
    mr_flat *flat = &r->file.flat;
    if (mr_flat_int(flat, table, MR_OPERATOR_SECOND_TAG, 1, 0) != MR_COMPOSITE_TAG)
        return flat->status;
    const int64_t options = mr_flat_child(flat, table, MR_OPERATOR_SECOND_OPTIONS);
    return read_body(r, node, "decomposition_subgraph_index",
                     mr_flat_int(flat, options, MR_COMPOSITE_SUBGRAPH, 4, 0), depth);
}

static mr_dtype declared_dtype(const mr_tensor *tensor)
{
    return !tensor            ? MR_DTYPE_UNKNOWN
           : tensor->declared ? tensor->declared->dtype
                              : tensor->value.dtype;
}

static mr_status add_output_type(mr_tfl_reader *r, mr_node *node)
{
    const mr_dtype operand = declared_dtype(node->input_count ? node->inputs[0] : NULL);
    const mr_dtype result = declared_dtype(node->output_count ? node->outputs[0] : NULL);
    if (result == operand || result == MR_DTYPE_UNKNOWN)
        return MR_OK;
    return added(mr_graph_add_string(r->graph, node, "output_type", mr_dtype_name(result)), r);
}

static mr_status connect(mr_tfl_reader *r, mr_tfl_scope *scope, mr_node *node,
                         mr_flat_vector inputs, mr_flat_vector outputs, mr_tfl_entry **entries)
{
    const mr_op *op = mr_op_find(node);
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const bool reads = i < node->input_count;
        const int slot = reads ? i : i - node->input_count;
        const int64_t index = mr_flat_int_at(&r->file.flat, reads ? inputs : outputs, slot);
        if (index == -1)
            continue;
        MR_TRY(mr_tfl_use_tensor(&entries[i], r, scope, index, false));
        (reads ? node->inputs : node->outputs)[slot] = entries[i]->tensor;
        if (entries[i]->unset && op && op->run)
            return mr_fail(r->err, MR_INVALID,
                           "'%s' has no data and is no input, and no operator writes it",
                           entries[i]->tensor->name);
    }
    return MR_OK;
}

/* A node is named by its operator and its index, as "conv_2d_3", or in subgraph 1 "1/conv_2d_3". */
static mr_node *add_node(mr_tfl_reader *r, mr_block *block, const char *op, int64_t index,
                         int input_count, int output_count)
{
    mr_arena *arena = &r->graph->arena;
    char *name = block->owner ? mr_arena_format(arena, "%" PRId64 "/%s_%" PRId64,
                                                block->span.offset, op, index)
                              : mr_arena_format(arena, "%s_%" PRId64, op, index);
    mr_node *node = name ? mr_graph_add_node(r->graph, block, op, input_count, output_count) : NULL;
    if (!node)
        return NULL;
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter > 0 ? tolower(*letter) : *letter);
    node->name = name;
    node->opset = 1;
    node->span = (mr_span){index, 1};
    return node;
}

static mr_status read_operator(mr_tfl_reader *r, mr_tfl_scope *scope, int64_t index)
{
    mr_flat *flat = &r->file.flat;
    const int64_t table = mr_flat_table_at(flat, scope->subgraph.operators, index, "operator");
    const mr_flat_vector inputs = mr_flat_list(flat, table, MR_OPERATOR_INPUTS, 4);
    const mr_flat_vector outputs = mr_flat_list(flat, table, MR_OPERATOR_OUTPUTS, 4);
    const int64_t code = mr_tfl_code(&r->file, table);
    const mr_tfl_operator known = mr_tfl_operator_of(code);
    const char *op = known.name ? known.name : mr_arena_format(&r->scratch, "CODE_%" PRId64, code);
    if (code == MR_TFL_CUSTOM)
        op = mr_flat_name(flat, &r->scratch, mr_tfl_code_table(&r->file, table), MR_CODE_CUSTOM);
    if (inputs.count + outputs.count > MR_MAX_NODES)
        return mr_fail(r->err, MR_LIMIT, "it has more than %d tensors", MR_MAX_NODES);
    mr_tfl_entry **entries =
        mr_flat_allocate(flat, &r->scratch, inputs.count + outputs.count, sizeof(mr_tfl_entry *));
    if (!entries)
        return flat->status;

    mr_node *node = op ? add_node(r, scope->block, *op ? op : known.name, index, (int)inputs.count,
                                  (int)outputs.count)
                       : NULL;
    if (!node)
        return mr_no_memory(r->err);
    node->domain = code == MR_TFL_CUSTOM ? MR_TFLITE_CUSTOM_DOMAIN : MR_TFLITE_DOMAIN;
    MR_TRY(connect(r, scope, node, inputs, outputs, entries));
    const bool has_options = mr_flat_int(flat, table, MR_OPERATOR_TAG, 1, 0) == known.tag;
    const int64_t options = has_options ? mr_flat_child(flat, table, MR_OPERATOR_OPTIONS) : 0;
    for (const mr_tfl_option *option = known.options; option->name; option++)
        MR_TRY(read_option(r, node, options, option, scope->depth));
    if (code == MR_TFL_CUSTOM)
        MR_TRY(mr_tfl_read_custom_options(r, node, table));
    else if (strcmp(node->op, "STABLEHLO_COMPOSITE") == 0)
        MR_TRY(read_decomposition(r, node, table, scope->depth));
    if (mr_node_attr(node, "cell_clip"))
        MR_TRY(mr_tfl_add_intermediates(r, scope, node, table));
    if (strcmp(node->op, "FULLY_CONNECTED") == 0 && inputs.count > 1 && entries[1] &&
        entries[1]->sparse)
        MR_TRY(added(
            mr_graph_add_ints(r->graph, node, "sparse_weights", MR_ATTR_INT, &(int64_t){1}, 1), r));
    MR_TRY(mr_tfl_find_callees(r, table));
    MR_TRY(add_output_type(r, node));
    return mr_tfl_add_quantisation(r, scope, node, entries);
}

static void mark_written(mr_flat *flat, mr_tfl_scope *scope)
{
    for (int64_t i = 0; flat->status == MR_OK && i < scope->subgraph.operators.count; i++) {
        const int64_t table = mr_flat_table_at(flat, scope->subgraph.operators, i, "operator");
        const mr_flat_vector outputs = mr_flat_list(flat, table, MR_OPERATOR_OUTPUTS, 4);
        for (int64_t slot = 0; flat->status == MR_OK && slot < outputs.count; slot++) {
            const int64_t index = mr_flat_int_at(flat, outputs, slot);
            if (index >= 0 && index < scope->subgraph.tensors.count)
                scope->entries[index].written = true;
        }
    }
}

/* Inputs and outputs are read first, so that they keep their names in a clash. */
static mr_status read_boundary(mr_tfl_reader *r, mr_tfl_scope *scope)
{
    mr_flat *flat = &r->file.flat;
    const mr_tfl_subgraph *subgraph = &scope->subgraph;
    mr_tfl_entry *entry = NULL;
    for (int64_t i = 0; i < subgraph->inputs.count; i++)
        MR_TRY(
            mr_tfl_use_tensor(&entry, r, scope, mr_flat_int_at(flat, subgraph->inputs, i), true));
    for (int64_t i = 0; i < subgraph->outputs.count; i++) {
        const int64_t index = mr_flat_int_at(flat, subgraph->outputs, i);
        MR_TRY(mr_tfl_use_tensor(&entry, r, scope, index, false));
        if (entry->unset)
            return mr_fail(r->err, MR_INVALID, "no operator writes the output '%s'",
                           entry->tensor->name);
        MR_TRY(added(mr_graph_add_output(r->graph, scope->block, entry->tensor), r));
    }
    return MR_OK;
}

static mr_status read_block(mr_tfl_reader *r, mr_block *block, int64_t index, int depth)
{
    mr_flat *flat = &r->file.flat;
    mr_tfl_scope scope = {mr_tfl_subgraph_at(&r->file, index), block, .depth = depth};
    scope.entries =
        mr_flat_allocate(flat, &r->scratch, scope.subgraph.tensors.count, sizeof(mr_tfl_entry));
    if (!scope.entries)
        return flat->status;
    block->span = (mr_span){index, 1};
    block->name = mr_flat_name(flat, &r->graph->arena, scope.subgraph.table, MR_SUBGRAPH_NAME);
    mark_written(flat, &scope);
    MR_TRY(read_boundary(r, &scope));
    for (int64_t i = 0; i < scope.subgraph.operators.count; i++) {
        const mr_status status = read_operator(r, &scope, i);
        if (status != MR_OK)
            return status == MR_LIMIT ? status : mr_fail_in(r->err, status, "operator %" PRId64, i);
    }
    return flat->status;
}

/* An entry point that has something unsupported is left out, and so reported as not checked. A
 * graph cannot take back half a block, so a `trial` finds those, in a graph that is thrown away. */
static mr_status read_model(mr_tfl_reader *r, bool *unsupported, bool trial)
{
    MR_TRY(mr_tfl_find_signatures(r));
    MR_TRY(read_block(r, r->graph->main, 0, 0));
    if (r->first_has_signature)
        r->graph->main->name = r->entry_names[0];
    for (int64_t i = 0; i < r->entry_count; i++) {
        const int64_t index = r->entries[i];
        const char *name = r->entry_names[index];
        if (unsupported[index])
            continue;
        mr_block *block = mr_graph_add_entry(r->graph, name);
        if (!block)
            return mr_no_memory(r->err);
        const mr_status status = read_block(r, block, index, 0);
        unsupported[index] = trial && status == MR_UNSUPPORTED;
        if (unsupported[index])
            r->file.flat.status = MR_OK;
        else if (status != MR_OK)
            return mr_fail_in(r->err, status, "%s", name);
        block->name = name;
        r->graph->main->name = r->entry_names[0];
    }
    return MR_OK;
}

static mr_status find_unsupported(bool *out, const mr_tfl_reader *reader)
{
    mr_tfl_reader trial = {.file = reader->file, .err = reader->err};
    MR_TRY(mr_graph_new(&trial.graph, reader->graph->format, trial.err));
    const mr_status status = read_model(&trial, out, true);
    mr_graph_free(trial.graph);
    mr_arena_free(&trial.scratch);
    return status;
}

static mr_status read_file(mr_graph *graph, mr_source *source, const char *path,
                           const mr_observer *observer, mr_error *err)
{
    (void)path;
    (void)observer;
    mr_tfl_reader reader = {.graph = graph, .err = err};
    MR_TRY(mr_tfl_open(&reader.file, source->files[0].stream, err));
    const int64_t count = reader.file.subgraphs.count;
    bool *unsupported = mr_flat_allocate(&reader.file.flat, &reader.scratch, count, sizeof(bool));
    mr_status status = reader.file.flat.status;
    if (status == MR_OK && count > 1)
        status = find_unsupported(unsupported, &reader);
    if (status == MR_OK)
        status = read_model(&reader, unsupported, false);
    mr_arena_free(&reader.scratch);
    return status;
}

const mr_format mr_tflite_format = {
    .name = "tflite",
    .extension = ".tflite",
    .target = "tflite",
    .domain = MR_TFLITE_DOMAIN,
    .recognise = recognise,
    .read = read_file,
    .write = mr_tflite_write,
    .embedded_plan = mr_tfl_embedded_plan,
    .gaps = mr_tflite_gaps,
    .copies = &mr_tflite_copies,
};
