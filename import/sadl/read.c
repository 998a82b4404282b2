/* Reading a SADL file. Records have no lengths, so it is read from start to end.
 *
 * Only Placeholders and Consts store a quantizer. Those of the other tensors follow from them, and
 * each node of an integer model is told its operands' in the attribute `quantizers`. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/name.h"
#include "import/sadl/layout.h"
#include "import/sadl/sadl.h"

/* A quantizer that is chosen at run time. */
static const int64_t open_quantizer = INT64_MIN;

typedef struct layer {
    mr_tensor *tensor;
    int64_t quantizer;
} layer;

typedef struct reader {
    mr_sadl_cursor cursor;
    mr_sadl_preamble preamble;
    mr_graph *graph;
    mr_map by_id;
    mr_map by_name;
    mr_arena scratch;
} reader;

static bool recognise(const mr_sniff *sniff)
{
    return mr_sniff_has(sniff, 0, "SADL0");
}

static mr_status find_layer(const layer **out, reader *r, int64_t id)
{
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, id);
    *out = mr_map_get(&r->by_id, key);
    return *out ? MR_OK : mr_fail(r->cursor.err, MR_INVALID, "no earlier layer has the id %s", key);
}

static mr_status read_placeholder(reader *r, layer *added)
{
    mr_array type = {.dtype = r->preamble.dtype};
    mr_shape *shape = &type.shape;
    shape->rank =
        mr_sadl_list(shape->dims, &r->cursor, "a Placeholder's rank", 1, MR_SADL_MAX_LIST);
    added->quantizer = mr_sadl_int(&r->cursor, 4);
    MR_TRY(r->cursor.status);
    if (added->quantizer < 0)
        added->quantizer = open_quantizer;
    if (shape->rank == 1)
        *shape = (mr_shape){2, {1, shape->dims[0]}};
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = mr_max(shape->dims[axis], MR_UNKNOWN);
    const bool held = mr_graph_declare(r->graph, added->tensor, &type) &&
                      mr_graph_add_input(r->graph, r->graph->main, added->tensor);
    return held ? MR_OK : mr_no_memory(r->cursor.err);
}

static mr_status read_field(reader *r, mr_node *node, const mr_sadl_field *field)
{
    mr_sadl_cursor *cursor = &r->cursor;
    int64_t values[MR_SADL_MAX_LIST] = {0, INT32_MAX, 0, INT32_MAX};
    int count = field->encoding == MR_SADL_BOUNDS ? 6 : field->encoding == MR_SADL_FOUR ? 4 : 1;
    if (field->encoding == MR_SADL_GROUPS && r->preamble.format == 2)
        return MR_OK;
    if (field->encoding == MR_SADL_LIST)
        count = mr_sadl_list(values, cursor, "the length of a list", 1, MR_SADL_MAX_LIST);
    else
        for (int i = count == 6 && r->preamble.format < 4 ? 4 : 0; i < count; i++)
            values[i] = mr_sadl_int(cursor, field->encoding == MR_SADL_BYTE ? 1 : 4);
    MR_TRY(cursor->status);
    const mr_attr_type type = field->encoding >= MR_SADL_LIST ? MR_ATTR_INTS : MR_ATTR_INT;
    return mr_graph_add_ints(r->graph, node, field->name, type, values, (size_t)count)
               ? MR_OK
               : mr_no_memory(cursor->err);
}

static bool is_op(const mr_node *node, const char *op)
{
    return strcmp(node->op, op) == 0;
}

static int64_t result_quantizer(const mr_node *node, const int64_t *operands)
{
    const int count = node->input_count - is_op(node, "Concat");
    if (count < 1 || is_op(node, "Compare") || is_op(node, "Shape"))
        return 0;
    if (is_op(node, "BiasAdd"))
        return operands[count - 1];
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (int i = is_op(node, "Where") && count > 1; i < count; i++) {
        least = mr_min(least, operands[i]);
        most = mr_max(most, operands[i]);
    }
    if (is_op(node, "Add") || is_op(node, "Concat"))
        return least;
    if (is_op(node, "Maximum") || is_op(node, "Minimum") || is_op(node, "Where"))
        return least == open_quantizer ? least : most;
    return operands[0] == open_quantizer ? operands[0] : operands[0] - mr_node_int(node, "q", 0);
}

static mr_status read_node(reader *r, layer *added, const mr_sadl_kind *kind, const int64_t *ids,
                           int count)
{
    mr_node *node = mr_graph_add_node(r->graph, r->graph->main, kind->op, count, 1);
    if (!node)
        return mr_no_memory(r->cursor.err);
    node->domain = MR_SADL_DOMAIN;
    node->opset = r->preamble.format;
    node->outputs[0] = added->tensor;
    added->tensor->producer = node;
    int64_t quantizers[MR_SADL_MAX_INPUTS] = {0};
    for (int slot = 0; slot < count; slot++) {
        const layer *operand = NULL;
        MR_TRY(find_layer(&operand, r, ids[slot]));
        node->inputs[slot] = operand->tensor;
        quantizers[slot] = operand->quantizer;
    }
    for (const mr_sadl_field *field = kind->fields; field->name; field++)
        MR_TRY(read_field(r, node, field));
    if (r->preamble.dtype == MR_F32)
        return MR_OK;
    added->quantizer = result_quantizer(node, quantizers);
    return mr_graph_add_ints(r->graph, node, "quantizers", MR_ATTR_INTS, quantizers, (size_t)count)
               ? MR_OK
               : mr_no_memory(r->cursor.err);
}

/* A layer's name is only a label, but tensor files go by name, so a repeated one gets its id. */
static mr_status add_tensor(layer *added, reader *r, const char *label, const char *key)
{
    const char *name = label;
    while (name && mr_map_get(&r->by_name, name))
        name = mr_arena_format(&r->scratch, "%s#%s", name, key);
    added->tensor = name ? mr_graph_add_tensor(r->graph, r->graph->main, name) : NULL;
    return added->tensor && mr_map_put(&r->by_name, &r->scratch, added->tensor->name, added)
               ? MR_OK
               : mr_no_memory(r->cursor.err);
}

static mr_status read_layer(reader *r)
{
    mr_sadl_cursor *cursor = &r->cursor;
    const int64_t start = cursor->at;
    const int32_t id = mr_sadl_int(cursor, 4);
    const int kind = mr_sadl_count(cursor, "its kind", 1, MR_SADL_LAST_KIND);
    char bytes[MR_SADL_MAX_NAME_BYTES];
    const int length = mr_sadl_count(cursor, "the length of its name", 0, MR_SADL_MAX_NAME_BYTES);
    mr_sadl_take(bytes, cursor, length);
    int64_t ids[MR_SADL_MAX_INPUTS];
    const int most = kind > MR_SADL_PLACEHOLDER ? MR_SADL_MAX_INPUTS : 0;
    const int count = mr_sadl_list(ids, cursor, "the number of its inputs", 0, most);
    MR_TRY(cursor->status);

    layer *added = mr_arena_alloc(&r->scratch, 1, sizeof *added);
    const char *key = mr_arena_format(&r->scratch, "%d", id);
    const char *label = mr_name_from_bytes(&r->graph->arena, bytes, (size_t)length);
    if (!added || !key || !label)
        return mr_no_memory(cursor->err);
    if (mr_map_get(&r->by_id, key))
        return mr_fail(cursor->err, MR_INVALID, "an earlier layer has the id %s too", key);
    MR_TRY(add_tensor(added, r, *label ? label : key, key));
    if (kind == MR_SADL_CONST)
        MR_TRY(
            mr_sadl_read_const(&added->quantizer, r->graph, added->tensor, cursor, &r->preamble));
    else if (kind == MR_SADL_PLACEHOLDER)
        MR_TRY(read_placeholder(r, added));
    else
        MR_TRY(read_node(r, added, &mr_sadl_kinds[kind], ids, count));

    added->tensor->span = (mr_span){start, cursor->at - start};
    if (added->tensor->producer) {
        added->tensor->producer->name = label;
        added->tensor->producer->span = added->tensor->span;
    }
    return mr_map_put(&r->by_id, &r->scratch, key, added) ? MR_OK : mr_no_memory(cursor->err);
}

static mr_status read_model(reader *r, const mr_observer *observer)
{
    mr_sadl_cursor *cursor = &r->cursor;
    int64_t *inputs = mr_arena_alloc(&r->scratch, MR_SADL_MAX_LAYERS, sizeof *inputs);
    int64_t *outputs = mr_arena_alloc(&r->scratch, MR_SADL_MAX_LAYERS, sizeof *outputs);
    if (!inputs || !outputs)
        return mr_no_memory(cursor->err);
    r->preamble = mr_sadl_read_preamble(cursor);
    const int count = mr_sadl_count(cursor, "the number of layers", 1, MR_SADL_MAX_LAYERS);
    const int input_count = mr_sadl_list(inputs, cursor, "the number of inputs", 0, count);
    const int output_count =
        mr_sadl_list(outputs, cursor, "the number of outputs", 1, MR_SADL_MAX_LAYERS);
    mr_sadl_take(NULL, cursor, r->preamble.format == 5); /* whether sparsity is decided */
    MR_TRY(cursor->status);

    for (int i = 0; i < count; i++) {
        const mr_status status = read_layer(r);
        if (status != MR_OK)
            return mr_fail_in(cursor->err, status, "layer %d of %d", i + 1, count);
    }
    /* SADL binds inputs in the order of the Placeholders, so the header's list is only checked. */
    const layer *found = NULL;
    for (int i = 0; i < input_count; i++) {
        MR_TRY(find_layer(&found, r, inputs[i]));
        if (found->tensor->role != MR_ROLE_INPUT)
            return mr_fail(cursor->err, MR_INVALID, "input '%s' is no Placeholder",
                           found->tensor->name);
    }
    for (int i = 0; i < output_count; i++) {
        MR_TRY(find_layer(&found, r, outputs[i]));
        if (!mr_graph_add_output(r->graph, r->graph->main, found->tensor))
            return mr_no_memory(cursor->err);
    }
    if (cursor->at < cursor->stream->size_bytes)
        mr_notice(observer, "%s has bytes after its last layer", cursor->stream->name);
    return MR_OK;
}

static mr_status read_file(mr_graph *graph, mr_source *source, const char *path,
                           const mr_observer *observer, mr_error *err)
{
    (void)path;
    reader r = {.cursor = {.stream = source->files[0].stream, .err = err}, .graph = graph};
    const mr_status status = read_model(&r, observer);
    mr_arena_free(&r.scratch);
    return status;
}

const mr_format mr_sadl_format = {
    .name = "sadl",
    .extension = ".sadl",
    .target = "sadl",
    .domain = MR_SADL_DOMAIN,
    .recognise = recognise,
    .read = read_file,
    .write = mr_sadl_write,
    .copies = &mr_sadl_copies,
};
