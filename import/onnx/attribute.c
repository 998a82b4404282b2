/* Reading attributes. Lists are walked in the file, since a tree ensemble's are very long. A list
 * of graphs becomes the bodies NAME[0], NAME[1] and so on, so that what they capture is seen. */
#include <string.h>

#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/reader.h"
#include "import/onnx/survey.h"

enum {
    MAX_ATTRIBUTES = 256
};

typedef struct attribute {
    mr_node *node;
    const char *name;
    mr_onnx_scope *scope; /* where its value was written, which for a reference is a caller */
    mr_span span;
    int32_t holds;
    float real;
    int64_t integer;
} attribute;

/* `*reference` is "" unless the attribute stands for one of the call, and holds until the next
 * message is unpacked. */
static mr_status read_head(attribute *a, const char **reference, mr_onnx_reader *r)
{
    MrOnnx__Attribute *head = NULL;
    MR_TRY(mr_proto_unpack(&head, &r->proto, &mr_onnx__attribute__descriptor, a->span));
    if (!a->name)
        a->name = mr_proto_name(&r->arena, head->name);
    a->holds = head->type;
    a->real = head->real;
    a->integer = head->integer;
    *reference = mr_proto_name(&r->proto.unpacked, head->reference);
    return a->name && *reference ? MR_OK : mr_no_memory(r->err);
}

/* Follows references out through the calls. `a->span.offset` is 0 if they lead to no value. */
static mr_status find_value(attribute *a, mr_onnx_reader *r)
{
    const char *reference = NULL;
    MR_TRY(read_head(a, &reference, r));
    if (!*reference)
        return MR_OK;
    mr_onnx_scope *scope = a->scope;
    if (!scope->call)
        return mr_fail(r->err, MR_INVALID, "it refers to '%s' outside any function", reference);
    const mr_span *given = mr_map_get(&scope->call->attributes, reference);
    const mr_span *fallback = mr_map_get(&scope->call->function->defaults, reference);

    a->span = given ? *given : (mr_span){0, 0};
    a->scope = scope->call->caller;
    if (given)
        MR_TRY(find_value(a, r));
    if (a->span.offset == 0 && fallback) {
        a->span = *fallback;
        a->scope = scope;
        MR_TRY(read_head(a, &reference, r));
    }
    return mr_onnx_charge(r, a->span.size);
}

/* The first IR version did not say what an attribute holds. */
static mr_status guess_type(attribute *a, mr_proto *proto)
{
    mr_wire wire = mr_wire_start(proto, a->span);
    while (a->holds == 0 && mr_wire_next(&wire))
        if (wire.number >= ATTRIBUTE_FLOAT && wire.number <= ATTRIBUTE_GRAPHS)
            a->holds = (int32_t)wire.number - 1;
    return wire.status;
}

static mr_status add_attr(mr_attr **out, mr_onnx_reader *r, const attribute *a, mr_attr_type type)
{
    *out = mr_graph_add_attr(r->graph, a->node, a->name, type);
    return *out ? MR_OK : mr_no_memory(r->err);
}

static mr_status read_numbers(mr_onnx_reader *r, const attribute *a)
{
    const bool floats = a->holds == HOLDS_FLOATS;
    const size_t width = floats ? sizeof(float) : sizeof(int64_t);
    const mr_numbers start =
        floats ? mr_numbers_start(&r->proto, a->span, ATTRIBUTE_FLOATS, MR_WIRE_FIXED32)
               : mr_numbers_start(&r->proto, a->span, ATTRIBUTE_INTS, MR_WIRE_VARINT);
    mr_attr *attr = NULL;
    MR_TRY(add_attr(&attr, r, a, floats ? MR_ATTR_FLOATS : MR_ATTR_INTS));
    mr_numbers numbers = start;
    for (attr->count = 0; mr_numbers_next(&numbers);)
        attr->count++;
    MR_TRY(numbers.wire.status);

    void *values = mr_arena_alloc(&r->graph->arena, attr->count, width);
    if (!values)
        return mr_no_memory(r->err);
    attr->floats = floats ? values : NULL;
    attr->ints = floats ? NULL : values;
    numbers = start;
    for (size_t i = 0; i < attr->count && mr_numbers_next(&numbers); i++)
        memcpy((char *)values + i * width, &numbers.wire.value, width);
    return numbers.wire.status;
}

static mr_status read_bytes(mr_bytes *out, mr_onnx_reader *r, mr_span span)
{
    char *bytes = mr_arena_alloc(&r->graph->arena, (size_t)span.size + 1, 1);
    *out = (mr_bytes){bytes, (size_t)span.size};
    return bytes ? mr_proto_read(bytes, &r->proto, span) : mr_no_memory(r->err);
}

static mr_status add_strings(mr_bytes **out, mr_onnx_reader *r, const attribute *a,
                             mr_attr_type type, size_t count)
{
    mr_attr *attr = NULL;
    MR_TRY(add_attr(&attr, r, a, type));
    attr->strings = *out = mr_arena_alloc(&r->graph->arena, count, sizeof **out);
    attr->count = count;
    return *out ? MR_OK : mr_no_memory(r->err);
}

static mr_status read_one_string(mr_onnx_reader *r, const attribute *a, mr_attr_type type,
                                 mr_span span)
{
    mr_bytes *string = NULL;
    MR_TRY(add_strings(&string, r, a, type, 1));
    return read_bytes(string, r, span);
}

static mr_status read_strings(mr_onnx_reader *r, const attribute *a)
{
    size_t count = 0;
    mr_bytes *strings = NULL;
    MR_TRY(mr_proto_count(&count, &r->proto, a->span, ATTRIBUTE_STRINGS));
    MR_TRY(add_strings(&strings, r, a, MR_ATTR_STRINGS, count));
    mr_wire wire = mr_wire_start(&r->proto, a->span);
    for (size_t i = 0; i < count && mr_wire_seek(&wire, ATTRIBUTE_STRINGS); i++)
        MR_TRY(read_bytes(&strings[i], r, wire.body));
    return wire.status;
}

/* `weight` is NULL for a bare type. */
static mr_status add_array(mr_onnx_reader *r, const attribute *a, const mr_array *type,
                           const mr_weight *weight)
{
    mr_arena *arena = &r->graph->arena;
    mr_attr *attr = NULL;
    MR_TRY(add_attr(&attr, r, a, weight ? MR_ATTR_ARRAY : MR_ATTR_TYPE));
    attr->array = mr_arena_copy(arena, type, sizeof *type);
    attr->weight = weight ? mr_arena_copy(arena, weight, sizeof *weight) : NULL;
    return attr->array && (attr->weight || !weight) ? MR_OK : mr_no_memory(r->err);
}

static mr_status read_array(mr_onnx_reader *r, const attribute *a, bool sparse, mr_span message)
{
    mr_onnx_tensor tensor;
    MR_TRY((sparse ? mr_onnx_read_sparse : mr_onnx_read_tensor)(&tensor, &r->tensors, message));
    mr_weight *weight = &tensor.weight;
    if (!weight->memory && weight->size_bytes <= MR_SMALL_WEIGHT_BYTES) {
        const size_t size = (size_t)weight->size_bytes;
        void *memory = mr_arena_alloc(&r->graph->arena, size, 1);
        if (!memory)
            return mr_no_memory(r->err);
        MR_TRY(mr_weight_read(memory, weight, 0, size, r->err));
        weight->memory = memory;
    }
    return add_array(r, a, &tensor.type, weight);
}

static mr_status read_type(mr_onnx_reader *r, const attribute *a, mr_span message)
{
    mr_array type;
    bool negative = false;
    MR_TRY(mr_onnx_read_type(&type, &negative, &r->proto, r->graph, message));
    return type.kind == MR_OPAQUE ? read_one_string(r, a, MR_ATTR_OPAQUE, a->span)
                                  : add_array(r, a, &type, NULL);
}

static mr_status read_body(mr_onnx_reader *r, const attribute *a, const char *name, int depth,
                           mr_span message)
{
    if (depth > MR_MAX_NESTING)
        return mr_onnx_too_deep(r->err);
    mr_onnx_scope body = {.outer = a->scope, .call = a->scope->call, .depth = depth};
    body.block = name ? mr_graph_add_block(r->graph, a->node, name) : NULL;
    return body.block ? mr_onnx_read_graph(r, &body, message) : mr_no_memory(r->err);
}

static mr_status read_bodies(mr_onnx_reader *r, const attribute *a, int depth)
{
    size_t count = 0;
    mr_wire wire = mr_wire_start(&r->proto, a->span);
    while (mr_wire_seek(&wire, ATTRIBUTE_GRAPHS)) {
        const char *name = mr_arena_format(&r->arena, "%s[%zu]", a->name, count++);
        MR_TRY(read_body(r, a, name, depth, wire.body));
    }
    MR_TRY(wire.status);
    return count > 0 ? MR_OK : read_one_string(r, a, MR_ATTR_OPAQUE, a->span);
}

static mr_status read_value(mr_onnx_reader *r, const attribute *a, int depth)
{
    mr_span body;
    bool added = false;
    switch (a->holds) {
    case HOLDS_FLOAT:
        added = mr_graph_add_floats(r->graph, a->node, a->name, MR_ATTR_FLOAT, &a->real, 1);
        return added ? MR_OK : mr_no_memory(r->err);
    case HOLDS_INT:
        added = mr_graph_add_ints(r->graph, a->node, a->name, MR_ATTR_INT, &a->integer, 1);
        return added ? MR_OK : mr_no_memory(r->err);
    case HOLDS_FLOATS:
    case HOLDS_INTS:
        return read_numbers(r, a);
    case HOLDS_STRING:
        MR_TRY(mr_proto_find(&body, &r->proto, a->span, ATTRIBUTE_STRING));
        return read_one_string(r, a, MR_ATTR_STRING, body);
    case HOLDS_STRINGS:
        return read_strings(r, a);
    case HOLDS_TENSOR:
        MR_TRY(mr_proto_find(&body, &r->proto, a->span, ATTRIBUTE_TENSOR));
        return read_array(r, a, false, body);
    case HOLDS_SPARSE:
        if (!mr_node_is(a->node, "Constant"))
            break;
        MR_TRY(mr_proto_find(&body, &r->proto, a->span, ATTRIBUTE_SPARSE));
        return read_array(r, a, true, body);
    case HOLDS_GRAPH:
        MR_TRY(mr_proto_find(&body, &r->proto, a->span, ATTRIBUTE_GRAPH));
        return read_body(r, a, a->name, depth + 1, body);
    case HOLDS_GRAPHS:
        return read_bodies(r, a, depth + 1);
    case HOLDS_TYPE:
        MR_TRY(mr_proto_find(&body, &r->proto, a->span, ATTRIBUTE_TYPE_VALUE));
        return read_type(r, a, body);
    default:
        break;
    }
    return read_one_string(r, a, MR_ATTR_OPAQUE, a->span);
}

mr_status mr_onnx_read_attribute(mr_onnx_reader *r, mr_onnx_scope *scope, mr_node *node,
                                 mr_span message)
{
    if (node->attr_count >= MAX_ATTRIBUTES)
        return mr_fail(r->err, MR_LIMIT, "it is past the limit of %d attributes", MAX_ATTRIBUTES);
    attribute a = {.node = node, .scope = scope, .span = message};
    mr_status status = find_value(&a, r);
    if (status == MR_OK && !*a.name)
        return mr_fail(r->err, MR_INVALID, "an attribute has no name");
    if (status == MR_OK && mr_node_attr(node, a.name))
        status = mr_fail(r->err, MR_INVALID, "it is given twice");
    if (status == MR_OK)
        status = guess_type(&a, &r->proto);
    if (status == MR_OK && a.span.offset != 0)
        status = read_value(r, &a, scope->depth);
    if (status == MR_OK || r->located || !a.name)
        return status;
    return mr_fail_in(r->err, status, "attribute '%s'", a.name);
}

static mr_status encode_strings(mr_weight *out, mr_onnx_reader *r, const mr_attr *attr)
{
    size_t size = 0;
    for (size_t i = 0; i < attr->count; i++)
        size += sizeof(uint32_t) + attr->strings[i].size;
    char *data = mr_arena_alloc(&r->graph->arena, size, 1);
    if (!data)
        return mr_no_memory(r->err);
    *out = (mr_weight){.size_bytes = (int64_t)size, .memory = data};
    for (size_t i = 0; i < attr->count; i++) {
        const uint32_t length = (uint32_t)attr->strings[i].size;
        data = mempcpy(mempcpy(data, &length, sizeof length), attr->strings[i].bytes, length);
    }
    return MR_OK;
}

mr_status mr_onnx_read_constant(mr_onnx_reader *r, const mr_node *node)
{
    if (node->attr_count != 1 || node->output_count != 1 || node->input_count != 0)
        return mr_fail(r->err, MR_INVALID, "a Constant needs one value, one result and no operand");
    const mr_attr *attr = node->attrs;
    const int64_t count = (int64_t)attr->count;
    const bool is_list =
        attr->type == MR_ATTR_INTS || attr->type == MR_ATTR_FLOATS || attr->type == MR_ATTR_STRINGS;
    mr_array type = {.dtype = MR_STRING, .shape = {is_list, {is_list ? count : 0}}};
    mr_weight weight;
    switch (attr->type) {
    case MR_ATTR_INT:
    case MR_ATTR_INTS:
        type.dtype = MR_I64;
        weight = (mr_weight){.size_bytes = mr_array_bytes(&type), .memory = attr->ints};
        break;
    case MR_ATTR_FLOAT:
    case MR_ATTR_FLOATS:
        type.dtype = MR_F32;
        weight = (mr_weight){.size_bytes = mr_array_bytes(&type), .memory = attr->floats};
        break;
    case MR_ATTR_STRING:
    case MR_ATTR_STRINGS:
        MR_TRY(encode_strings(&weight, r, attr));
        break;
    case MR_ATTR_ARRAY:
        type = *attr->array;
        weight = *attr->weight;
        break;
    default:
        return mr_fail(r->err, MR_INVALID, "its attribute '%s' is not a value", attr->name);
    }
    if (!node->outputs[0])
        return MR_OK;
    return mr_graph_set_weight(r->graph, node->outputs[0], type.dtype, &type.shape, &weight,
                               r->err);
}
