/* Building a graph. finish.c checks the result and read.c answers questions on it. */
#include "engine/graph/graph.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Appends to one of the graph's arrays of pointers. `items` is the address of that array. */
static bool append(mr_graph *graph, void *items, int *count, const void *item)
{
    if (!item || *count == INT32_MAX ||
        !mr_arena_grow(&graph->arena, items, (size_t)*count, sizeof item))
        return false;
    char *array;
    memcpy(&array, items, sizeof array);
    memcpy(array + (size_t)(*count)++ * sizeof item, &item, sizeof item);
    return true;
}

static mr_block *new_block(mr_graph *graph, mr_node *owner)
{
    mr_block *block = mr_arena_alloc(&graph->arena, 1, sizeof *block);
    if (!block)
        return NULL;
    *block = (mr_block){.id = graph->block_count, .name = "", .owner = owner};
    return append(graph, &graph->blocks, &graph->block_count, block) ? block : NULL;
}

mr_status mr_graph_new(mr_graph **out, const char *format, mr_error *err)
{
    mr_graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return mr_no_memory(err);
    graph->format = mr_arena_string(&graph->arena, format);
    graph->main = new_block(graph, NULL);
    if (!graph->format || !graph->main) {
        mr_graph_free(graph);
        return mr_no_memory(err);
    }
    *out = graph;
    return MR_OK;
}

void mr_graph_free(mr_graph *graph)
{
    if (!graph)
        return;
    for (int i = 0; i < graph->stream_count; i++)
        mr_stream_close(graph->streams[i]);
    mr_arena_free(&graph->arena);
    free(graph);
}

mr_tensor *mr_graph_add_tensor(mr_graph *graph, mr_block *block, const char *name)
{
    mr_tensor *tensor = mr_arena_alloc(&graph->arena, 1, sizeof *tensor);
    if (!tensor)
        return NULL;
    tensor->id = graph->tensor_count;
    tensor->name = mr_arena_string(&graph->arena, name);
    tensor->block = block;
    tensor->value = mr_array_unknown();
    return tensor->name && append(graph, &graph->tensors, &graph->tensor_count, tensor) ? tensor
                                                                                        : NULL;
}

mr_node *mr_graph_add_node(mr_graph *graph, mr_block *block, const char *op, int input_count,
                           int output_count)
{
    mr_node *node = mr_arena_alloc(&graph->arena, 1, sizeof *node);
    if (!node)
        return NULL;
    *node = (mr_node){
        .name = "",
        .op = mr_arena_string(&graph->arena, op),
        .domain = "",
        .block = block,
        .inputs = mr_arena_alloc(&graph->arena, (size_t)input_count, sizeof(mr_tensor *)),
        .input_count = input_count,
        .outputs = mr_arena_alloc(&graph->arena, (size_t)output_count, sizeof(mr_tensor *)),
        .output_count = output_count,
    };
    const bool whole = node->op && node->inputs && node->outputs;
    return whole && append(graph, &block->nodes, &block->node_count, node) ? node : NULL;
}

mr_attr *mr_graph_add_attr(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type)
{
    const char *copy = mr_arena_string(&graph->arena, name);
    if (!copy ||
        !mr_arena_grow(&graph->arena, &node->attrs, (size_t)node->attr_count, sizeof(mr_attr)))
        return NULL;
    mr_attr *attr = &node->attrs[node->attr_count++];
    *attr = (mr_attr){.name = copy, .type = type};
    return attr;
}

/* Adds an attribute whose values are already in the graph's arena, unless copying them failed. */
static bool add_values(mr_graph *graph, mr_node *node, mr_attr values)
{
    const bool copied = values.ints || values.floats || values.strings;
    mr_attr *attr = copied ? mr_graph_add_attr(graph, node, values.name, values.type) : NULL;
    if (!attr)
        return false;
    values.name = attr->name;
    *attr = values;
    return true;
}

bool mr_graph_add_ints(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type,
                       const int64_t *ints, size_t count)
{
    const int64_t *copy = mr_arena_copy(&graph->arena, ints, count * sizeof *ints);
    return add_values(graph, node, (mr_attr){name, type, count, .ints = copy});
}

bool mr_graph_add_floats(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type,
                         const float *floats, size_t count)
{
    const float *copy = mr_arena_copy(&graph->arena, floats, count * sizeof *floats);
    return add_values(graph, node, (mr_attr){name, type, count, .floats = copy});
}

bool mr_graph_add_string(mr_graph *graph, mr_node *node, const char *name, const char *string)
{
    const mr_bytes bytes = {mr_arena_string(&graph->arena, string), strlen(string)};
    const mr_bytes *copy = bytes.bytes ? mr_arena_copy(&graph->arena, &bytes, sizeof bytes) : NULL;
    return add_values(graph, node, (mr_attr){name, MR_ATTR_STRING, 1, .strings = copy});
}

mr_block *mr_graph_add_block(mr_graph *graph, mr_node *owner, const char *name)
{
    mr_block *block = new_block(graph, owner);
    mr_attr *attr = block ? mr_graph_add_attr(graph, owner, name, MR_ATTR_BLOCK) : NULL;
    if (!attr)
        return NULL;
    attr->block = block;
    attr->count = 1;
    return block;
}

bool mr_graph_add_input(mr_graph *graph, mr_block *block, mr_tensor *tensor)
{
    if (!append(graph, &block->inputs, &block->input_count, tensor))
        return false;
    tensor->role = MR_ROLE_INPUT;
    tensor->slot = block->input_count - 1;
    return true;
}

bool mr_graph_add_output(mr_graph *graph, mr_block *block, mr_tensor *tensor)
{
    return append(graph, &block->outputs, &block->output_count, tensor);
}

bool mr_graph_declare(mr_graph *graph, mr_tensor *tensor, const mr_array *type)
{
    const mr_array declared = {
        .kind = type->kind, .optional = type->optional, .dtype = type->dtype, .shape = type->shape};
    tensor->declared = mr_arena_copy(&graph->arena, &declared, sizeof declared);
    return tensor->declared != NULL;
}

mr_status mr_graph_set_weight(mr_graph *graph, mr_tensor *tensor, mr_dtype dtype,
                              const mr_shape *shape, const mr_weight *weight, mr_error *err)
{
    mr_array value = {.dtype = dtype, .shape = *shape};
    const int64_t needed = dtype == MR_STRING ? weight->size_bytes : mr_array_bytes(&value);
    if (needed < 0 || !mr_shape_known(shape))
        return mr_fail(err, MR_INVALID, "weight '%s' cannot be %s", tensor->name,
                       mr_array_label(&value).text);
    if (needed != weight->size_bytes)
        return mr_fail(err, MR_INVALID, "weight '%s' has %" PRId64 " bytes, but %s needs %" PRId64,
                       tensor->name, weight->size_bytes, mr_array_label(&value).text, needed);

    mr_weight kept = *weight;
    if (!kept.memory && needed <= MR_SMALL_WEIGHT_BYTES) {
        void *memory = mr_arena_alloc(&graph->arena, (size_t)needed, 1);
        if (!memory)
            return mr_no_memory(err);
        MR_TRY(mr_weight_read(memory, weight, 0, (size_t)needed, err));
        kept.memory = memory;
    }
    value.data = dtype == MR_STRING ? NULL : (void *)kept.memory;
    tensor->role = MR_ROLE_CONSTANT;
    tensor->weight = kept;
    tensor->value = value;
    return MR_OK;
}

mr_status mr_graph_add_constant(mr_tensor **out, mr_graph *graph, mr_block *block, const char *name,
                                const mr_array *array, mr_error *err)
{
    mr_weight weight = {.size_bytes = mr_array_bytes(array)};
    if (weight.size_bytes < 0)
        return mr_fail(err, MR_INVALID, "constant '%s' cannot be %s", name,
                       mr_array_label(array).text);
    weight.memory = mr_arena_copy(&graph->arena, array->data, (size_t)weight.size_bytes);
    mr_tensor *tensor = weight.memory ? mr_graph_add_tensor(graph, block, name) : NULL;
    if (!tensor)
        return mr_no_memory(err);
    *out = tensor;
    return mr_graph_set_weight(graph, tensor, array->dtype, &array->shape, &weight, err);
}

bool mr_graph_own_stream(mr_graph *graph, mr_stream *stream)
{
    if (append(graph, &graph->streams, &graph->stream_count, stream))
        return true;
    mr_stream_close(stream);
    return false;
}

/* Named symbols count down from just below MR_UNKNOWN. */
int64_t mr_graph_symbol(mr_graph *graph, const char *name)
{
    const int64_t *found = mr_map_get(&graph->symbol_dims, name);
    if (found)
        return *found;
    const int64_t dim = MR_UNKNOWN - 1 - (int64_t)graph->symbol_count;
    char *copy = mr_arena_string(&graph->arena, name);
    int64_t *kept = mr_arena_copy(&graph->arena, &dim, sizeof dim);
    const bool added = kept && append(graph, &graph->symbols, &graph->symbol_count, copy) &&
                       mr_map_put(&graph->symbol_dims, &graph->arena, copy, kept);
    return added ? dim : MR_UNKNOWN;
}

const char *mr_graph_symbol_name(const mr_graph *graph, int64_t dim)
{
    if (dim >= MR_UNKNOWN || dim < MR_UNKNOWN - (int64_t)graph->symbol_count)
        return NULL;
    return graph->symbols[MR_UNKNOWN - 1 - dim];
}

bool mr_graph_bind(mr_graph *graph, const mr_binding *binding)
{
    mr_binding copy = *binding;
    copy.name = mr_arena_string(&graph->arena, binding->name);
    if (!copy.name)
        return false;
    int at = 0;
    int order = 1;
    for (; at < graph->binding_count; at++) {
        order = strcmp(graph->bindings[at].name, copy.name);
        if (order == 0)
            order = graph->bindings[at].is_shape - copy.is_shape;
        if (order >= 0)
            break;
    }
    if (order != 0) {
        if (!mr_arena_grow(&graph->arena, &graph->bindings, (size_t)graph->binding_count,
                           sizeof copy))
            return false;
        memmove(&graph->bindings[at + 1], &graph->bindings[at],
                (size_t)(graph->binding_count++ - at) * sizeof copy);
    }
    graph->bindings[at] = copy;
    return true;
}

static bool take_name(mr_names *names, const char *name)
{
    return mr_map_put(&names->taken, names->arena, name, names);
}

bool mr_names_open(mr_names *out, mr_arena *arena, const mr_graph *graph)
{
    *out = (mr_names){.arena = arena};
    for (int i = 0; i < graph->tensor_count; i++)
        if (!take_name(out, graph->tensors[i]->name))
            return false;
    for (int i = 0; i < graph->node_count; i++)
        if (!take_name(out, graph->nodes[i]->name))
            return false;
    return true;
}

const char *mr_names_fresh(mr_names *names, const char *stem, const char *suffix)
{
    /* One counter serves all stems, so many copies of one tensor do not each count from 1. */
    const char *name = mr_arena_format(names->arena, "%s_%s", stem, suffix);
    while (name && mr_map_get(&names->taken, name))
        name = mr_arena_format(names->arena, "%s_%s%ld", stem, suffix, ++names->clashes + 1);
    return name && take_name(names, name) ? name : NULL;
}
