/* Writing nodes, their attributes, and tensors. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/writer.h"

/* Of a tensor, all fields up to its list of uint64 are its type, name or data. */
#define TENSOR_FIELDS \
    ((MR_FIELD(TENSOR_UINT64S + 1) - 1) | MR_FIELD(TENSOR_EXTERNAL) | MR_FIELD(TENSOR_LOCATION))
#define ATTRIBUTE_FIELDS                                                     \
    ((MR_FIELD(ATTRIBUTE_GRAPHS + 1) - 1) | MR_FIELD(ATTRIBUTE_TYPE_VALUE) | \
     MR_FIELD(ATTRIBUTE_TYPE) | MR_FIELD(ATTRIBUTE_SPARSE))
#define NODE_FIELDS ((MR_FIELD(NODE_ATTRIBUTE + 1) - 1) | MR_FIELD(NODE_DOMAIN))

static mr_status write_strings(mr_onnx_writer *w, const mr_weight *weight)
{
    uint32_t length = 0;
    for (int64_t at = 0; at < weight->size_bytes; at += length) {
        MR_TRY(mr_weight_read(&length, weight, at, sizeof length, w->err));
        at += (int64_t)sizeof length;
        if (!mr_within(at, length, weight->size_bytes))
            return mr_fail(w->err, MR_INVALID, "a tensor of strings is damaged");
        const char *memory = weight->memory ? (const char *)weight->memory + at : NULL;
        const mr_weight string = {length, memory, weight->stream, weight->offset + at, NULL};
        mr_encode_weight(&w->out, TENSOR_STRINGS, &string);
    }
    return MR_OK;
}

static void write_entry(mr_encoder *out, const char *key, const char *value)
{
    const size_t entry = mr_encode_begin(out, TENSOR_EXTERNAL);
    mr_encode_name(out, ENTRY_KEY, key);
    mr_encode_name(out, ENTRY_VALUE, value);
    mr_encode_end(out, entry);
}

static mr_status write_external(mr_onnx_writer *w, const mr_weight *weight)
{
    int64_t offset = 0;
    char number[24];
    MR_TRY(mr_onnx_put_external(&offset, w, weight));
    write_entry(&w->out, "location", w->data_name);
    snprintf(number, sizeof number, "%" PRId64, offset);
    write_entry(&w->out, "offset", number);
    snprintf(number, sizeof number, "%" PRId64, weight->size_bytes);
    write_entry(&w->out, "length", number);
    mr_encode_int(&w->out, TENSOR_LOCATION, LOCATION_EXTERNAL);
    return MR_OK;
}

mr_status mr_onnx_write_tensor(mr_onnx_writer *w, uint32_t number, const char *name,
                               const mr_array *type, const mr_weight *weight, mr_span span)
{
    MrOnnx__Tensor *was = NULL;
    span = mr_onnx_original(w, span);
    MR_TRY(mr_proto_unpack(&was, &w->proto, &mr_onnx__tensor__descriptor, span));
    const bool external = (was->location == LOCATION_EXTERNAL && weight->size_bytes > 0) ||
                          (w->all_external && weight->size_bytes > MR_SMALL_WEIGHT_BYTES);

    const size_t tensor = mr_encode_begin(&w->out, number);
    mr_encode_tensor_head(&w->out, name, type);
    if (type->dtype == MR_STRING)
        MR_TRY(write_strings(w, weight));
    else if (external)
        MR_TRY(write_external(w, weight));
    else
        mr_encode_weight(&w->out, TENSOR_RAW, weight);
    MR_TRY(mr_onnx_carry(w, span, name ? TENSOR_FIELDS : TENSOR_FIELDS & ~MR_FIELD(TENSOR_NAME)));
    mr_encode_end(&w->out, tensor);
    return MR_OK;
}

/* The attribute of that name in the node's source, or an empty span. */
static mr_status find_original(mr_span *out, mr_onnx_writer *w, const mr_node *node,
                               const char *name)
{
    *out = (mr_span){0, 0};
    mr_wire wire = mr_wire_start(&w->proto, mr_onnx_original(w, node->span));
    while (out->size == 0 && mr_wire_seek(&wire, NODE_ATTRIBUTE)) {
        MrOnnx__Attribute *head = NULL;
        MR_TRY(mr_proto_unpack(&head, &w->proto, &mr_onnx__attribute__descriptor, wire.body));
        const char *found = mr_proto_name(&w->proto.unpacked, head->name);
        if (!found)
            return mr_no_memory(w->err);
        if (strcmp(found, name) == 0)
            *out = wire.body;
    }
    return wire.status;
}

static mr_status write_opaque(mr_onnx_writer *w, const mr_attr *attr)
{
    const mr_bytes *bytes = &attr->strings[0];
    mr_stream *stream = NULL;
    mr_proto proto;
    MR_TRY(mr_stream_open_memory(&stream, attr->name, bytes->bytes, bytes->size, w->err));
    const mr_span whole = mr_proto_open(&proto, stream, w->err);
    mr_status status = mr_onnx_note_carried(w, &proto, MR_ONNX_ATTRIBUTE, whole);

    /* Its name may differ from the one in its bytes, which a function's caller gave it. */
    mr_wire wire = mr_wire_start(&proto, whole);
    while (status == MR_OK && mr_wire_next(&wire)) {
        const mr_weight field = {wire.whole.size, .memory = bytes->bytes + wire.whole.offset};
        if (wire.number != ATTRIBUTE_NAME)
            mr_encode_verbatim(&w->out, &field);
    }
    mr_proto_close(&proto);
    mr_stream_close(stream);
    return status == MR_OK ? wire.status : status;
}

/* The field that holds each type. */
static const uint8_t value_fields[] = {
    [MR_ATTR_INT] = ATTRIBUTE_INT,         [MR_ATTR_INTS] = ATTRIBUTE_INTS,
    [MR_ATTR_FLOAT] = ATTRIBUTE_FLOAT,     [MR_ATTR_FLOATS] = ATTRIBUTE_FLOATS,
    [MR_ATTR_STRING] = ATTRIBUTE_STRING,   [MR_ATTR_STRINGS] = ATTRIBUTE_STRINGS,
    [MR_ATTR_ARRAY] = ATTRIBUTE_TENSOR,    [MR_ATTR_BLOCK] = ATTRIBUTE_GRAPH,
    [MR_ATTR_TYPE] = ATTRIBUTE_TYPE_VALUE,
};

static mr_status write_value(mr_onnx_writer *w, const mr_node *node, const mr_attr *attr)
{
    const uint32_t field = value_fields[attr->type];
    mr_span original;
    mr_span tensor;
    MR_TRY(find_original(&original, w, node, attr->name));
    if (attr->type == MR_ATTR_ARRAY) {
        MR_TRY(mr_proto_find(&tensor, &w->proto, original, ATTRIBUTE_TENSOR));
        MR_TRY(mr_onnx_write_tensor(w, field, NULL, attr->array, attr->weight, tensor));
    } else if (attr->type == MR_ATTR_BLOCK) {
        MR_TRY(mr_onnx_write_graph(w, field, attr->block));
    } else if (attr->type == MR_ATTR_TYPE) {
        mr_onnx_write_type(w, field, attr->array);
    }
    for (size_t i = 0; i < attr->count; i++) {
        if (attr->type == MR_ATTR_INT || attr->type == MR_ATTR_INTS)
            mr_encode_int(&w->out, field, attr->ints[i]);
        else if (attr->type == MR_ATTR_FLOAT || attr->type == MR_ATTR_FLOATS)
            mr_encode_float(&w->out, field, &attr->floats[i]);
        else if (attr->type == MR_ATTR_STRING || attr->type == MR_ATTR_STRINGS)
            mr_encode_bytes(&w->out, field, attr->strings[i].bytes, attr->strings[i].size);
    }
    mr_encode_int(&w->out, ATTRIBUTE_TYPE, field - 1);
    return mr_onnx_carry(w, original, ATTRIBUTE_FIELDS);
}

/* The length of NAME if the attribute is the body NAME[index] of a list of graphs, else 0. */
static size_t list_name_length(const mr_attr *attr, int index)
{
    char suffix[16];
    const size_t tail = (size_t)snprintf(suffix, sizeof suffix, "[%d]", index);
    const size_t length = strlen(attr->name);
    const bool listed = attr->type == MR_ATTR_BLOCK && length > tail &&
                        strcmp(attr->name + length - tail, suffix) == 0;
    return listed ? length - tail : 0;
}

/* Writes the list that starts at attribute `*at`, and moves past it. */
static mr_status write_bodies(mr_onnx_writer *w, const mr_node *node, int *at)
{
    const mr_attr *first = &node->attrs[*at];
    const size_t length = list_name_length(first, 0);
    const char *name = mr_arena_copy(&w->arena, first->name, length);
    if (!name)
        return mr_no_memory(w->err);
    mr_encode_name(&w->out, ATTRIBUTE_NAME, name);
    for (int k = 0; *at < node->attr_count && list_name_length(&first[k], k) == length; k++, ++*at)
        MR_TRY(mr_onnx_write_graph(w, ATTRIBUTE_GRAPHS, first[k].block));
    mr_encode_int(&w->out, ATTRIBUTE_TYPE, HOLDS_GRAPHS);
    return MR_OK;
}

static mr_status write_attribute(mr_onnx_writer *w, const mr_node *node, int *at)
{
    const mr_attr *attr = &node->attrs[*at];
    if (attr->type == MR_ATTR_BLOCK && list_name_length(attr, 0) > 0)
        return write_bodies(w, node, at);
    ++*at;
    /* The reader made a sparse value dense. */
    const bool dense = attr->type == MR_ATTR_ARRAY && mr_node_is(node, "Constant");
    mr_encode_name(&w->out, ATTRIBUTE_NAME, dense ? "value" : attr->name);
    return attr->type == MR_ATTR_OPAQUE ? write_opaque(w, attr) : write_value(w, node, attr);
}

mr_status mr_onnx_write_node(mr_onnx_writer *w, const mr_node *node)
{
    mr_encoder *out = &w->out;
    const size_t message = mr_encode_begin(out, GRAPH_NODE);
    for (int i = 0; i < node->input_count; i++)
        mr_encode_name(out, NODE_INPUT, node->inputs[i] ? node->inputs[i]->name : "");
    for (int i = 0; i < node->output_count; i++)
        mr_encode_name(out, NODE_OUTPUT, node->outputs[i] ? node->outputs[i]->name : "");
    if (*node->name)
        mr_encode_name(out, NODE_NAME, node->name);
    mr_encode_name(out, NODE_OP, node->op);
    for (int at = 0; at < node->attr_count;) {
        const size_t attribute = mr_encode_begin(out, NODE_ATTRIBUTE);
        MR_TRY(write_attribute(w, node, &at));
        mr_encode_end(out, attribute);
    }
    if (*node->domain)
        mr_encode_name(out, NODE_DOMAIN, node->domain);
    MR_TRY(mr_onnx_carry(w, mr_onnx_original(w, node->span), NODE_FIELDS));
    mr_encode_end(out, message);
    return MR_OK;
}
