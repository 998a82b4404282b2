/* Reading a graph: its tensors, weights and attributes. */
#include "engine/graph/graph.h"

#include <string.h>

#include "base/checked.h"

mr_tensor *mr_graph_find_tensor(const mr_graph *graph, const char *name)
{
    mr_tensor *in_body = NULL;
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_tensor *tensor = graph->tensors[id];
        if (strcmp(tensor->name, name) != 0)
            continue;
        if (tensor->block == graph->main)
            return tensor;
        if (!in_body)
            in_body = tensor;
    }
    return in_body;
}

int64_t mr_graph_weight_bytes(const mr_graph *graph)
{
    int64_t total = 0;
    for (int id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->role == MR_ROLE_CONSTANT &&
            !mr_add(&total, total, graph->tensors[id]->weight.size_bytes))
            return INT64_MAX;
    return total;
}

mr_status mr_weight_read(void *out, const mr_weight *weight, int64_t offset, size_t size,
                         mr_error *err)
{
    if (size == 0)
        return MR_OK;
    if (!mr_within(offset, (int64_t)size, weight->size_bytes) ||
        (!weight->memory && !weight->stream))
        return mr_fail(err, MR_INVALID, "a weight has fewer bytes than are needed");
    if (!weight->memory)
        return mr_stream_read(out, weight->stream, weight->offset + offset, size, err);
    memcpy(out, (const char *)weight->memory + offset, size);
    return MR_OK;
}

mr_status mr_tensor_load(mr_array *out, const mr_tensor *tensor, mr_error *err)
{
    mr_array array = {.dtype = tensor->value.dtype, .shape = tensor->value.shape};
    mr_status status = MR_OK;
    if (tensor->weight.memory && array.dtype != MR_STRING) {
        array.data = (void *)tensor->weight.memory;
    } else {
        status = mr_array_new(&array, tensor->value.dtype, &tensor->value.shape, err);
        if (status == MR_OK)
            status =
                mr_weight_read(array.data, &tensor->weight, 0, (size_t)mr_array_bytes(&array), err);
    }
    if (status != MR_OK) {
        mr_array_free(&array);
        return mr_fail_in(err, status, "weight '%s'", tensor->name);
    }
    *out = array;
    return MR_OK;
}

const char *mr_node_label(const mr_node *node)
{
    if (*node->name)
        return node->name;
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot])
            return node->outputs[slot]->name;
    return node->op;
}

bool mr_node_is(const mr_node *node, const char *op)
{
    return !*node->domain && strcmp(node->op, op) == 0;
}

bool mr_node_is_constant(const mr_node *node)
{
    return node->output_count == 1 && node->outputs[0] &&
           node->outputs[0]->role == MR_ROLE_CONSTANT;
}

bool mr_node_is_copy(const mr_node *node)
{
    return strcmp(node->domain, MR_DOMAIN) == 0 && strcmp(node->op, "Copy") == 0;
}

bool mr_copy_broadcasts(const mr_node *node)
{
    return node && mr_node_is_copy(node) && (node->input_count > 1 || mr_node_attr(node, "shape"));
}

const mr_attr *mr_node_attr(const mr_node *node, const char *name)
{
    for (int i = 0; i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

static const mr_attr *single(const mr_node *node, const char *name, mr_attr_type type)
{
    const mr_attr *attr = mr_node_attr(node, name);
    return attr && attr->type == type && attr->count == 1 ? attr : NULL;
}

int64_t mr_node_int(const mr_node *node, const char *name, int64_t otherwise)
{
    const mr_attr *attr = single(node, name, MR_ATTR_INT);
    return attr ? attr->ints[0] : otherwise;
}

float mr_node_float(const mr_node *node, const char *name, float otherwise)
{
    const mr_attr *attr = single(node, name, MR_ATTR_FLOAT);
    return attr ? attr->floats[0] : otherwise;
}

const char *mr_node_string(const mr_node *node, const char *name, const char *otherwise)
{
    const mr_attr *attr = single(node, name, MR_ATTR_STRING);
    return attr ? attr->strings[0].bytes : otherwise;
}

mr_block *mr_node_block(const mr_node *node, const char *name)
{
    const mr_attr *attr = mr_node_attr(node, name);
    return attr && attr->type == MR_ATTR_BLOCK ? attr->block : NULL;
}
