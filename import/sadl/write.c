/* Writing a changed graph in the format of the file that it came from. Layers keep their ids, and
 * Consts their records; new layers get ids that the file never used. */
#include <string.h>

#include "base/checked.h"
#include "base/file.h"
#include "base/name.h"
#include "import/sadl/layout.h"
#include "import/sadl/sadl.h"

typedef struct writer {
    const mr_graph *graph;
    mr_sadl_cursor original;
    mr_sadl_preamble preamble;
    int64_t *ids;  /* by tensor id; -1 for a tensor that is not in the file */
    bool *written; /* likewise */
    mr_text pending;
    mr_output *output;
    mr_arena arena;
    mr_error *err;
} writer;

static void put(writer *w, int64_t value, size_t size)
{
    mr_text_append(&w->pending, &value, size);
}

static void put_ids(writer *w, mr_tensor *const *tensors, int count)
{
    put(w, count, 4);
    for (int i = 0; i < count; i++)
        put(w, w->ids[tensors[i]->id], 4);
}

/* Writes what is pending, and then a part of the original file. */
static mr_status flush(writer *w, int64_t offset, int64_t size)
{
    MR_TRY(mr_text_status(&w->pending, w->err));
    MR_TRY(mr_output_write(w->output, w->pending.bytes, w->pending.size, w->err));
    mr_text_clear(&w->pending);
    return mr_output_copy(w->output, w->original.stream, offset, size, w->err);
}

static void put_head(writer *w, const mr_tensor *tensor, int kind)
{
    mr_text name = {0};
    mr_name_to_bytes(&name, tensor->name);
    const size_t length = name.size < MR_SADL_MAX_NAME_BYTES ? name.size : MR_SADL_MAX_NAME_BYTES;
    put(w, w->ids[tensor->id], 4);
    put(w, kind, 4);
    put(w, (int64_t)length, 4);
    mr_text_append(&w->pending, name.bytes, length);
    w->pending.failed |= name.failed;
    mr_text_free(&name);
    w->written[tensor->id] = true;
}

/* The quantizer of a tensor at a cut, which only the nodes that read it know. */
static int64_t quantizer_of(const mr_graph *graph, const mr_tensor *tensor)
{
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        const mr_attr *all = mr_node_attr(node, "quantizers");
        for (size_t slot = 0; all && slot < all->count && slot < (size_t)node->input_count; slot++)
            if (node->inputs[slot] == tensor)
                return mr_max(all->ints[slot], -1);
    }
    return 0;
}

static mr_status put_dims(writer *w, const mr_tensor *tensor)
{
    const mr_shape *shape = &tensor->value.shape;
    if (!mr_shape_known(shape) || shape->rank < 1 || shape->rank > MR_SADL_MAX_LIST)
        return mr_fail(w->err, MR_UNSUPPORTED, "SADL cannot hold '%s', which is %s", tensor->name,
                       mr_shape_label(shape).text);
    put(w, 0, 4); /* inputs */
    put(w, shape->rank, 4);
    for (int axis = 0; axis < shape->rank; axis++)
        put(w, shape->dims[axis], 4);
    return MR_OK;
}

/* Copies the tensor's record if it has one of this kind. */
static mr_status copy_record(bool *copied, writer *w, const mr_tensor *tensor, int kind)
{
    w->original.at = tensor->span.offset + 4;
    *copied = tensor->span.size > 0 && mr_sadl_int(&w->original, 4) == kind;
    MR_TRY(w->original.status);
    w->written[tensor->id] = true;
    return *copied ? flush(w, tensor->span.offset, tensor->span.size) : MR_OK;
}

static mr_status write_input(writer *w, const mr_tensor *tensor)
{
    bool copied;
    MR_TRY(copy_record(&copied, w, tensor, MR_SADL_PLACEHOLDER));
    if (copied)
        return MR_OK;
    put_head(w, tensor, MR_SADL_PLACEHOLDER);
    MR_TRY(put_dims(w, tensor));
    put(w, quantizer_of(w->graph, tensor), 4);
    return MR_OK;
}

static mr_status write_constant(writer *w, const mr_tensor *tensor)
{
    bool copied = w->written[tensor->id] || tensor->role != MR_ROLE_CONSTANT;
    if (!copied)
        MR_TRY(copy_record(&copied, w, tensor, MR_SADL_CONST));
    if (copied)
        return MR_OK;
    const mr_dtype dtype = tensor->value.dtype;
    if (dtype != w->preamble.dtype)
        return mr_fail(w->err, MR_UNSUPPORTED, "SADL cannot hold the new constant '%s'",
                       tensor->name);
    put_head(w, tensor, MR_SADL_CONST);
    MR_TRY(put_dims(w, tensor));
    put(w, 0, w->preamble.format == 5 ? 2 : 0); /* neither sparse nor column-major */
    put(w, dtype == MR_F32 ? 1 : dtype == MR_I16 ? 2 : 0, 4);
    put(w, quantizer_of(w->graph, tensor), dtype == MR_F32 ? 0 : 4);
    mr_array value;
    MR_TRY(mr_tensor_load(&value, tensor, w->err));
    mr_text_append(&w->pending, value.data, (size_t)tensor->weight.size_bytes);
    mr_array_free(&value);
    return MR_OK;
}

static mr_status put_field(writer *w, const mr_node *node, const mr_sadl_field *field)
{
    if (field->encoding == MR_SADL_GROUPS && w->preamble.format == 2)
        return MR_OK;
    const mr_attr *attr = mr_node_attr(node, field->name);
    if (!attr || !attr->ints)
        return mr_fail(w->err, MR_INVALID, "node '%s' has no '%s'", mr_node_label(node),
                       field->name);
    if (field->encoding == MR_SADL_LIST)
        put(w, (int64_t)attr->count, 4);
    const bool channels_only = field->encoding == MR_SADL_BOUNDS && w->preamble.format < 4;
    for (size_t i = channels_only ? 4 : 0; i < attr->count; i++)
        put(w, attr->ints[i], field->encoding == MR_SADL_BYTE ? 1 : 4);
    return MR_OK;
}

static mr_status write_node(writer *w, const mr_node *node)
{
    int kind = MR_SADL_LAST_KIND;
    while (kind > MR_SADL_PLACEHOLDER && strcmp(mr_sadl_kinds[kind].op, node->op) != 0)
        kind--;
    if (kind == MR_SADL_PLACEHOLDER || strcmp(node->domain, MR_SADL_DOMAIN) != 0)
        return mr_fail(w->err, MR_UNSUPPORTED, "SADL has no layer like '%s' (%s)",
                       mr_node_label(node), node->op);
    for (int slot = 0; slot < node->input_count; slot++)
        MR_TRY(write_constant(w, node->inputs[slot]));
    put_head(w, node->outputs[0], kind);
    put_ids(w, node->inputs, node->input_count);
    for (const mr_sadl_field *field = mr_sadl_kinds[kind].fields; field->name; field++)
        MR_TRY(put_field(w, node, field));
    return MR_OK;
}

/* Marks the tensors that will be layers, which leaves out constants that nothing uses. */
static mr_status mark_layers(int *count, writer *w)
{
    const mr_graph *graph = w->graph;
    for (int id = 0; id < graph->tensor_count; id++)
        w->ids[id] =
            graph->tensors[id]->role == MR_ROLE_INPUT || graph->tensors[id]->producer ? 0 : -1;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        bool whole = node->output_count == 1 && node->outputs[0];
        for (int slot = 0; whole && slot < node->input_count; slot++)
            if ((whole = node->inputs[slot] != NULL))
                w->ids[node->inputs[slot]->id] = 0;
        if (!whole)
            return mr_fail(w->err, MR_INVALID, "node '%s' is no SADL layer", mr_node_label(node));
    }
    for (int slot = 0; slot < graph->main->output_count; slot++)
        w->ids[graph->main->outputs[slot]->id] = 0;
    *count = 0;
    for (int id = 0; id < graph->tensor_count; id++)
        *count += w->ids[id] == 0;
    if (*count > MR_SADL_MAX_LAYERS)
        return mr_fail(w->err, MR_LIMIT, "%d layers are more than SADL's limit of %d", *count,
                       MR_SADL_MAX_LAYERS);
    return MR_OK;
}

static mr_status assign_ids(writer *w)
{
    const mr_graph *graph = w->graph;
    int64_t next = 0;
    for (int id = 0; id < graph->tensor_count; id++) {
        if (w->ids[id] < 0 || graph->tensors[id]->span.size == 0)
            continue;
        w->original.at = graph->tensors[id]->span.offset;
        w->ids[id] = mr_sadl_int(&w->original, 4);
        next = mr_max(next, w->ids[id] + 1);
    }
    for (int id = 0; id < graph->tensor_count; id++)
        if (w->ids[id] == 0 && graph->tensors[id]->span.size == 0)
            w->ids[id] = next++;
    MR_TRY(w->original.status);
    return next <= (int64_t)INT32_MAX + 1 ? MR_OK
                                          : mr_fail(w->err, MR_LIMIT, "no layer id is left to use");
}

static mr_status write_model(writer *w, const char *path)
{
    const mr_graph *graph = w->graph;
    const mr_block *main = graph->main;
    w->ids = mr_arena_alloc(&w->arena, (size_t)graph->tensor_count, sizeof *w->ids);
    w->written = mr_arena_alloc(&w->arena, (size_t)graph->tensor_count, sizeof *w->written);
    if (!w->ids || !w->written)
        return mr_no_memory(w->err);
    w->preamble = mr_sadl_read_preamble(&w->original);
    const int64_t preamble_bytes = w->original.at;
    mr_sadl_take(NULL, &w->original, 4);
    for (int list = 0; list < 2; list++)
        mr_sadl_take(NULL, &w->original, 4 * (int64_t)mr_sadl_int(&w->original, 4));
    const int decided = w->preamble.format == 5 ? mr_sadl_int(&w->original, 1) : 0;
    int layer_count;
    MR_TRY(mark_layers(&layer_count, w));
    MR_TRY(assign_ids(w));

    MR_TRY(mr_output_open(&w->output, path, w->err));
    MR_TRY(flush(w, 0, preamble_bytes));
    put(w, layer_count, 4);
    put_ids(w, main->inputs, main->input_count);
    put_ids(w, main->outputs, main->output_count);
    put(w, decided, w->preamble.format == 5);
    for (int i = 0; i < main->input_count; i++)
        MR_TRY(write_input(w, main->inputs[i]));
    for (int i = 0; i < main->node_count; i++)
        MR_TRY(write_node(w, main->nodes[i]));
    for (int i = 0; i < main->output_count; i++)
        MR_TRY(write_constant(w, main->outputs[i]));
    return flush(w, 0, 0);
}

mr_status mr_sadl_write(const char *path, const mr_graph *graph, const mr_source *source,
                        mr_error *err)
{
    if (!source || source->count == 0)
        return mr_fail(err, MR_UNSUPPORTED,
                       "a SADL model is written only from the file it came in");
    writer w = {
        .graph = graph, .original = {.stream = source->files[0].stream, .err = err}, .err = err};
    mr_status status = write_model(&w, path);
    status = mr_output_close(w.output, status, err);
    mr_text_free(&w.pending);
    mr_arena_free(&w.arena);
    return status;
}

/* SADL's Slice copies only the first image, and only at rank 4. */
static void copy_as_slice(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    static const int64_t bounds[] = {0, INT32_MAX, 0, INT32_MAX, 0, INT32_MAX};
    const mr_shape *shape = &w->copy->outputs[0]->value.shape;
    if (shape->rank == 4 && shape->dims[0] == 1) {
        mr_copy_add_node(w, result, "Slice", operand, 1);
        mr_copy_add_ints(w, 1, "bounds", bounds, MR_COUNT(bounds));
    } else {
        mr_copy_as_swapped_identity(w, result, operand);
    }
}

static const mr_copy_spelling spellings[] = {
    {.emit = copy_as_slice}, {.emit = mr_copy_as_identity}, {.emit = mr_copy_as_swapped_identity}};

const mr_copy_hooks mr_sadl_copies = {
    .spellings = spellings, .spelling_count = MR_COUNT(spellings), .default_opset = 1};
