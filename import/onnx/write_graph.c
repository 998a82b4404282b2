/* Writing graphs and the declarations in them. A declaration that still holds is copied from the
 * source, since it may say more than we model: a map type, a denotation, a doc string. */
#include <string.h>

#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/tensor.h"
#include "import/onnx/writer.h"

#define GRAPH_FIELDS                                                             \
    (MR_FIELD(GRAPH_NODE) | MR_FIELD(GRAPH_NAME) | MR_FIELD(GRAPH_INITIALIZER) | \
     MR_FIELD(GRAPH_INPUT) | MR_FIELD(GRAPH_OUTPUT) | MR_FIELD(GRAPH_VALUE) |    \
     MR_FIELD(GRAPH_SPARSE_INITIALIZER))

/* A block being written, with the spans of its source's declarations by name: one map each for
 * GRAPH_INPUT, GRAPH_OUTPUT and GRAPH_VALUE. */
typedef struct declarations {
    const mr_block *block;
    mr_map originals[3];
    const char **input_names; /* the source's, in its order */
    size_t input_count;
    mr_map listed; /* the tensors that have been declared so far */
} declarations;

static void write_tensor_type(mr_onnx_writer *w, const mr_array *type)
{
    mr_encoder *out = &w->out;
    const size_t tensor = mr_encode_begin(out, TYPE_TENSOR);
    mr_encode_int(out, TYPE_ELEMENT, type->dtype);
    if (type->shape.rank >= 0) {
        const size_t shape = mr_encode_begin(out, TYPE_SHAPE);
        for (int i = 0; i < type->shape.rank; i++) {
            const int64_t size = type->shape.dims[i];
            const char *symbol = mr_graph_symbol_name(w->graph, size);
            const size_t dimension = mr_encode_begin(out, SHAPE_DIMENSION);
            if (size >= 0)
                mr_encode_int(out, DIMENSION_SIZE, size);
            else if (symbol)
                mr_encode_name(out, DIMENSION_SYMBOL, symbol);
            mr_encode_end(out, dimension);
        }
        mr_encode_end(out, shape);
    }
    mr_encode_end(out, tensor);
}

void mr_onnx_write_type(mr_onnx_writer *w, uint32_t number, const mr_array *type)
{
    const size_t message = mr_encode_begin(&w->out, number);
    const bool optional = type->optional || type->kind == MR_NOTHING;
    if (optional || type->kind == MR_SEQUENCE) {
        mr_array element = *type;
        element.optional = false;
        if (!optional || type->kind == MR_NOTHING)
            element.kind = MR_DENSE;
        const size_t wrapper = mr_encode_begin(&w->out, optional ? TYPE_OPTIONAL : TYPE_SEQUENCE);
        mr_onnx_write_type(w, TYPE_ELEMENT, &element);
        mr_encode_end(&w->out, wrapper);
    } else {
        write_tensor_type(w, type);
    }
    mr_encode_end(&w->out, message);
}

static mr_status index_originals(declarations *d, mr_onnx_writer *w)
{
    mr_wire wire = mr_wire_start(&w->proto, mr_onnx_original(w, d->block->span));
    while (mr_wire_next(&wire)) {
        if (wire.number < GRAPH_INPUT || wire.number > GRAPH_VALUE)
            continue;
        MrOnnx__Value *value = NULL;
        MR_TRY(mr_proto_unpack(&value, &w->proto, &mr_onnx__value__descriptor, wire.body));
        const char *name = mr_proto_name(&w->arena, value->name);
        mr_span *span = mr_arena_copy(&w->arena, &wire.body, sizeof wire.body);
        mr_map *map = &d->originals[wire.number - GRAPH_INPUT];
        if (!name || !span || !mr_map_put(map, &w->arena, name, span))
            return mr_no_memory(w->err);
        if (wire.number != GRAPH_INPUT)
            continue;
        if (!mr_arena_grow(&w->arena, (void *)&d->input_names, d->input_count, sizeof name))
            return mr_no_memory(w->err);
        d->input_names[d->input_count++] = name;
    }
    return wire.status;
}

/* Whether the source's declaration at `value` says what `type` says. */
static mr_status still_holds(bool *out, mr_onnx_writer *w, mr_span value, const mr_array *type)
{
    mr_span message;
    mr_array was;
    bool negative = false;
    MR_TRY(mr_proto_find(&message, &w->proto, value, VALUE_TYPE));
    MR_TRY(mr_onnx_read_type(&was, &negative, &w->proto, w->symbols, message));
    *out = was.kind == type->kind && was.optional == type->optional && was.dtype == type->dtype &&
           was.shape.rank == type->shape.rank;
    for (int i = 0; *out && i < was.shape.rank; i++) {
        const char *a = mr_graph_symbol_name(w->symbols, was.shape.dims[i]);
        const char *b = mr_graph_symbol_name(w->graph, type->shape.dims[i]);
        *out = a && b ? strcmp(a, b) == 0 : !a && was.shape.dims[i] == type->shape.dims[i];
    }
    return MR_OK;
}

/* The declaration, completed by inference. A shape inferred in a body may hold only for the first
 * iteration or under the bound dimensions, so it is not declared. */
static mr_array best_type(const mr_tensor *tensor, const mr_block *block, uint32_t field)
{
    mr_array type = tensor->declared ? *tensor->declared : tensor->value;
    const bool exact = tensor->role == MR_ROLE_CONSTANT || (!block->owner && field != GRAPH_VALUE);
    if (type.dtype == MR_DTYPE_UNKNOWN)
        type.dtype = tensor->value.dtype;
    if (!tensor->declared || type.shape.rank < 0)
        type.shape = exact ? tensor->value.shape : mr_array_unknown().shape;
    return type;
}

static mr_status declare(mr_onnx_writer *w, declarations *d, uint32_t field,
                         const mr_tensor *tensor)
{
    const mr_span *same_field = mr_map_get(&d->originals[field - GRAPH_INPUT], tensor->name);
    const mr_span *original = same_field;
    for (size_t i = 0; !original && i < MR_COUNT(d->originals); i++)
        original = mr_map_get(&d->originals[i], tensor->name);
    const mr_array type = best_type(tensor, d->block, field);
    bool keep = original && type.kind == MR_OPAQUE;
    if (same_field && tensor->declared)
        MR_TRY(still_holds(&keep, w, *same_field, tensor->declared));
    const bool known = type.kind != MR_OPAQUE && type.dtype != MR_DTYPE_UNKNOWN;
    keep |= same_field && !known;

    const size_t value = mr_encode_begin(&w->out, field);
    mr_encode_name(&w->out, VALUE_NAME, tensor->name);
    if (!keep && known)
        mr_onnx_write_type(w, VALUE_TYPE, &type);
    if (original)
        MR_TRY(
            mr_onnx_carry(w, *original, MR_FIELD(VALUE_NAME) | (keep ? 0 : MR_FIELD(VALUE_TYPE))));
    mr_encode_end(&w->out, value);
    if (field != GRAPH_VALUE && !mr_map_put(&d->listed, &w->arena, tensor->name, d))
        return mr_no_memory(w->err);
    return MR_OK;
}

static mr_status declare_value(mr_onnx_writer *w, declarations *d, const mr_tensor *tensor)
{
    if (!tensor || !tensor->declared || mr_map_get(&d->listed, tensor->name))
        return MR_OK;
    return declare(w, d, GRAPH_VALUE, tensor);
}

/* Before IR version 4 an initializer must be an input too. A new constant would so change the
 * graph's inputs, and becomes a node instead, where Constant takes every type. */
static bool becomes_node(const mr_onnx_writer *w, const mr_tensor *constant)
{
    enum {
        ALL_TYPES_SINCE = 9
    };
    if (w->ir_version >= 4 || constant->span.size > 0)
        return false;
    for (int i = 0; i < w->graph->node_count; i++)
        if (!*w->graph->nodes[i]->domain)
            return w->graph->nodes[i]->opset >= ALL_TYPES_SINCE;
    return false;
}

static mr_status write_constant_node(mr_onnx_writer *w, const mr_tensor *constant)
{
    const size_t node = mr_encode_begin(&w->out, GRAPH_NODE);
    mr_encode_name(&w->out, NODE_OUTPUT, constant->name);
    mr_encode_name(&w->out, NODE_OP, "Constant");
    const size_t attribute = mr_encode_begin(&w->out, NODE_ATTRIBUTE);
    mr_encode_name(&w->out, ATTRIBUTE_NAME, "value");
    mr_encode_int(&w->out, ATTRIBUTE_TYPE, ATTRIBUTE_TENSOR - 1);
    MR_TRY(mr_onnx_write_tensor(w, ATTRIBUTE_TENSOR, NULL, &constant->value, &constant->weight,
                                constant->span));
    mr_encode_end(&w->out, attribute);
    mr_encode_end(&w->out, node);
    return MR_OK;
}

static bool is_listed_as_input(const mr_onnx_writer *w, const mr_tensor *constant)
{
    return constant->replaceable || (w->ir_version < 4 && !becomes_node(w, constant));
}

/* Initializers keep the places that they had in the source's list, and the block's own inputs fill
 * the other places in their order. */
static mr_status declare_inputs(mr_onnx_writer *w, declarations *d)
{
    const mr_block *block = d->block;
    mr_map constants = {0};
    for (const mr_tensor *t = w->first_const[block->id]; t; t = w->next_const[t->id])
        if (is_listed_as_input(w, t) && !mr_map_put(&constants, &w->arena, t->name, (void *)t))
            return mr_no_memory(w->err);
    int next = 0;
    for (size_t i = 0; i < d->input_count; i++) {
        const mr_tensor *constant = mr_map_get(&constants, d->input_names[i]);
        if (constant && !mr_map_get(&d->listed, constant->name))
            MR_TRY(declare(w, d, GRAPH_INPUT, constant));
        else if (!constant && next < block->input_count)
            MR_TRY(declare(w, d, GRAPH_INPUT, block->inputs[next++]));
    }
    while (next < block->input_count)
        MR_TRY(declare(w, d, GRAPH_INPUT, block->inputs[next++]));
    for (const mr_tensor *t = w->first_const[block->id]; t; t = w->next_const[t->id])
        if (is_listed_as_input(w, t) && !mr_map_get(&d->listed, t->name))
            MR_TRY(declare(w, d, GRAPH_INPUT, t));
    return MR_OK;
}

static mr_status write_declarations(mr_onnx_writer *w, const mr_block *block)
{
    declarations d = {.block = block};
    MR_TRY(index_originals(&d, w));
    const mr_tensor *constants = w->first_const[block->id];
    MR_TRY(declare_inputs(w, &d));
    for (int i = 0; i < block->output_count; i++)
        MR_TRY(declare(w, &d, GRAPH_OUTPUT, block->outputs[i]));

    for (const mr_tensor *t = constants; t; t = w->next_const[t->id])
        MR_TRY(declare_value(w, &d, t));
    for (int i = 0; i < block->node_count; i++)
        for (int k = 0; k < block->nodes[i]->output_count; k++)
            MR_TRY(declare_value(w, &d, block->nodes[i]->outputs[k]));
    return MR_OK;
}

mr_status mr_onnx_write_graph(mr_onnx_writer *w, uint32_t number, const mr_block *block)
{
    const size_t message = mr_encode_begin(&w->out, number);
    for (const mr_tensor *t = w->first_const[block->id]; t; t = w->next_const[t->id])
        if (becomes_node(w, t))
            MR_TRY(write_constant_node(w, t));
    for (int i = 0; i < block->node_count; i++)
        MR_TRY(mr_onnx_write_node(w, block->nodes[i]));
    mr_encode_name(&w->out, GRAPH_NAME, *block->name ? block->name : "graph");
    for (const mr_tensor *t = w->first_const[block->id]; t; t = w->next_const[t->id])
        if (!becomes_node(w, t))
            MR_TRY(mr_onnx_write_tensor(w, GRAPH_INITIALIZER, t->name, &t->value, &t->weight,
                                        t->span));
    MR_TRY(write_declarations(w, block));
    MR_TRY(mr_onnx_carry(w, mr_onnx_original(w, block->span), GRAPH_FIELDS));
    mr_encode_end(&w->out, message);
    return MR_OK;
}
