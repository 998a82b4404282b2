/* Reading a model and its graphs. reader.h has an overview. */
#include <inttypes.h>
#include <limits.h>

#include "base/checked.h"
#include "engine/graph/sort.h"
#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/onnx.h"
#include "import/onnx/reader.h"
#include "import/onnx/survey.h"

/* ONNX has no magic number. A model is protobuf that starts with one of its fields. */
static bool recognise(const mr_sniff *sniff)
{
    /* The usual start: the IR version, and then a name or the graph, which may hold any text where
     * other formats have their magic. */
    const int second = sniff->head[2] >> 3;
    if (sniff->head[0] == 0x08 && (sniff->head[2] & 7) == MR_WIRE_BYTES && second >= 2 &&
        second <= MODEL_OPSET && sniff->head[3] != 0)
        return true;
    if (sniff->size == 0 || mr_sniff_describe(sniff))
        return false;
    const int number = sniff->head[0] >> 3;
    const int type = sniff->head[0] & 7;
    if (number == MODEL_IR_VERSION || number == 5) /* 5 is the model's own version */
        return type == MR_WIRE_VARINT;
    return type == MR_WIRE_BYTES &&
           ((number >= 2 && number <= MODEL_OPSET) || number == 14 || number == MODEL_FUNCTION);
}

static mr_status read_initializer(mr_onnx_reader *r, mr_onnx_scope *scope, bool sparse,
                                  mr_span message)
{
    mr_onnx_tensor from;
    MR_TRY((sparse ? mr_onnx_read_sparse : mr_onnx_read_tensor)(&from, &r->tensors, message));
    mr_tensor *tensor = mr_map_get(&scope->tensors, from.name);
    if (tensor)
        mr_notice(r->observer, "%s has the initializer '%s' twice; using the later one",
                  r->files.model_path, from.name);
    else
        MR_TRY(mr_onnx_define(&tensor, r, scope, from.name, NULL));
    tensor->span = sparse ? (mr_span){0, 0} : message;
    return mr_graph_set_weight(r->graph, tensor, from.type.dtype, &from.type.shape, &from.weight,
                               r->err);
}

static mr_status read_initializers(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span graph)
{
    mr_wire wire = mr_wire_start(&r->proto, graph);
    while (mr_wire_next(&wire)) {
        const bool sparse = wire.number == GRAPH_SPARSE_INITIALIZER;
        if (sparse || wire.number == GRAPH_INITIALIZER)
            MR_TRY(read_initializer(r, scope, sparse, wire.body));
    }
    return wire.status;
}

static mr_status read_value_name(const char **out, mr_onnx_reader *r, mr_span message)
{
    MrOnnx__Value *value = NULL;
    MR_TRY(mr_proto_unpack(&value, &r->proto, &mr_onnx__value__descriptor, message));
    *out = mr_proto_name(&r->arena, value->name);
    return *out ? MR_OK : mr_no_memory(r->err);
}

/* The first declaration that says anything holds. */
static mr_status declare(mr_onnx_reader *r, mr_tensor *tensor, mr_span value)
{
    if (!tensor || tensor->declared)
        return MR_OK;
    mr_span message;
    mr_array type;
    bool negative = false;
    mr_status status = mr_proto_find(&message, &r->proto, value, VALUE_TYPE);
    if (status == MR_OK)
        status = mr_onnx_read_type(&type, &negative, &r->proto, r->graph, message);
    if (status != MR_OK)
        return mr_fail_in(r->err, status, "tensor '%s'", tensor->name);
    if (negative && !r->negative_dims)
        mr_notice(r->observer, "%s declares a negative dimension for '%s'; taking it as unknown",
                  r->files.model_path, tensor->name);
    r->negative_dims |= negative;

    /* A sparse constant is dense by now. */
    if (message.size == 0 || (type.kind == MR_OPAQUE && tensor->role == MR_ROLE_CONSTANT))
        return MR_OK;
    return mr_graph_declare(r->graph, tensor, &type) ? MR_OK : mr_no_memory(r->err);
}

static mr_status read_inputs(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span graph)
{
    mr_wire wire = mr_wire_start(&r->proto, graph);
    while (mr_wire_seek(&wire, GRAPH_INPUT)) {
        const char *name = NULL;
        MR_TRY(read_value_name(&name, r, wire.body));
        mr_tensor *tensor = mr_map_get(&scope->tensors, name);
        if (tensor && tensor->role == MR_ROLE_CONSTANT) {
            /* Until IR version 4, every initializer had to be listed. */
            tensor->replaceable = r->ir_version >= 4;
        } else {
            MR_TRY(mr_onnx_define(&tensor, r, scope, name, NULL));
            tensor->role = MR_ROLE_INPUT;
            if (!mr_graph_add_input(r->graph, scope->block, tensor))
                return mr_no_memory(r->err);
        }
        MR_TRY(declare(r, tensor, wire.body));
    }
    return wire.status;
}

static mr_status read_outputs(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span graph)
{
    /* All slots first: a use may wait, and its slot must not move meanwhile. */
    static mr_tensor placeholder;
    mr_block *block = scope->block;
    mr_wire wire = mr_wire_start(&r->proto, graph);
    while (mr_wire_seek(&wire, GRAPH_OUTPUT))
        if (!mr_graph_add_output(r->graph, block, &placeholder))
            return mr_no_memory(r->err);
    MR_TRY(wire.status);

    wire = mr_wire_start(&r->proto, graph);
    for (int i = 0; i < block->output_count && mr_wire_seek(&wire, GRAPH_OUTPUT); i++) {
        const char *name = NULL;
        MR_TRY(read_value_name(&name, r, wire.body));
        MR_TRY(mr_onnx_use(&block->outputs[i], r, scope, name, NULL));
        MR_TRY(declare(r, mr_map_get(&scope->tensors, name), wire.body));
    }
    return wire.status;
}

static mr_status read_declarations(mr_onnx_reader *r, const mr_onnx_scope *scope, mr_span graph)
{
    mr_wire wire = mr_wire_start(&r->proto, graph);
    while (mr_wire_seek(&wire, GRAPH_VALUE)) {
        const char *name = NULL;
        MR_TRY(read_value_name(&name, r, wire.body));
        MR_TRY(declare(r, mr_map_get(&scope->tensors, name), wire.body));
    }
    return wire.status;
}

mr_status mr_onnx_read_graph(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span message)
{
    MrOnnx__Graph *head = NULL;
    MR_TRY(mr_proto_unpack(&head, &r->proto, &mr_onnx__graph__descriptor, message));
    const char *name = mr_proto_name(&r->graph->arena, head->name);
    if (!name)
        return mr_no_memory(r->err);
    scope->block->name = name;
    scope->block->span = message;
    MR_TRY(read_initializers(r, scope, message));
    MR_TRY(read_inputs(r, scope, message));
    MR_TRY(mr_onnx_read_nodes(r, scope, message, GRAPH_NODE));
    MR_TRY(read_outputs(r, scope, message));
    MR_TRY(read_declarations(r, scope, message));
    return mr_onnx_close_scope(r, scope);
}

mr_status mr_onnx_read_opsets(mr_map *out, mr_proto *proto, mr_arena *arena, mr_span message,
                              uint32_t number)
{
    mr_wire wire = mr_wire_start(proto, message);
    while (mr_wire_seek(&wire, number)) {
        MrOnnx__Opset *head = NULL;
        MR_TRY(mr_proto_unpack(&head, proto, &mr_onnx__opset__descriptor, wire.body));
        if (head->version < 0 || head->version > INT_MAX)
            return mr_fail(proto->err, MR_INVALID, "%" PRId64 " is not an opset", head->version);
        const char *domain = mr_onnx_domain(arena, head->domain);
        mr_onnx_opset *opset = mr_arena_alloc(arena, 1, sizeof *opset);
        if (!domain || !opset)
            return mr_no_memory(proto->err);
        /* Of two imports of one domain, the higher holds. */
        const mr_onnx_opset *earlier = mr_map_get(out, domain);
        *opset =
            (mr_onnx_opset){domain, (int)mr_max(head->version, earlier ? earlier->version : 0)};
        if (!mr_map_put(out, arena, domain, opset))
            return mr_no_memory(proto->err);
    }
    return wire.status;
}

static mr_status read_header(mr_span *graph, mr_onnx_reader *r, mr_span model)
{
    MrOnnx__Model *head = NULL;
    MR_TRY(mr_proto_find(graph, &r->proto, model, MODEL_GRAPH));
    if (graph->offset == 0)
        return mr_fail(r->err, MR_INVALID,
                       "it is protobuf without an ONNX graph: a truncated model, a tensor file or "
                       "another framework's model");
    MR_TRY(mr_proto_unpack(&head, &r->proto, &mr_onnx__model__descriptor, model));
    r->ir_version = head->ir_version;
    if (r->ir_version <= 0)
        return mr_fail(r->err, MR_INVALID, "it is not an ONNX model: it has no IR version");
    MR_TRY(mr_onnx_read_opsets(&r->opsets, &r->proto, &r->arena, model, MODEL_OPSET));
    if (r->opsets.count == 0 && r->ir_version >= 3)
        return mr_fail(r->err, MR_INVALID, "it imports no opset; the file may be truncated");
    return MR_OK;
}

/* The source must hold every data file, also those of tensors that the graph does not model. */
static mr_status open_data(void *context, const char *location, mr_error *err)
{
    mr_stream *stream = NULL;
    return mr_data_open(&stream, context, location, err);
}

static mr_status read_model(mr_onnx_reader *r, mr_span model)
{
    mr_span graph;
    const mr_onnx_visitor visitor = {.external = open_data, .context = &r->files};
    MR_TRY(read_header(&graph, r, model));
    MR_TRY(mr_onnx_survey(&r->proto, MR_ONNX_MODEL, model, &visitor));
    MR_TRY(mr_onnx_read_functions(r, model, graph));

    mr_onnx_scope scope = {.block = r->graph->main};
    MR_TRY(mr_onnx_read_graph(r, &scope, graph));
    if (r->graph->main->output_count == 0 && r->graph->main->node_count == 0)
        return mr_fail(r->err, MR_INVALID, "its graph has neither nodes nor outputs");
    MR_TRY(mr_onnx_settle_names(r));
    bool moved = false;
    if (r->used_early)
        MR_TRY(mr_sort_nodes(&moved, r->graph, r->err));
    if (moved)
        mr_notice(r->observer, "the nodes of %s are not in topological order; sorted them",
                  r->files.model_path);
    return MR_OK;
}

static mr_status read_file(mr_graph *graph, mr_source *source, const char *path,
                           const mr_observer *observer, mr_error *err)
{
    mr_onnx_reader r = {.graph = graph, .observer = observer, .err = err};
    r.files = (mr_data_files){.source = source, .model_path = path};
    r.tensors = (mr_onnx_tensors){.proto = &r.proto, .arena = &graph->arena, .files = &r.files};
    const mr_status status = read_model(&r, mr_proto_open(&r.proto, source->files[0].stream, err));
    mr_proto_close(&r.proto);
    mr_arena_free(&r.arena);
    return status;
}

static mr_status find_gaps(mr_gaps *out, const mr_graph *graph, const mr_source *source,
                           mr_error *err)
{
    (void)graph;
    mr_proto proto;
    size_t count = 0;
    const mr_span model = mr_proto_open(&proto, source->files[0].stream, err);
    const mr_status status = mr_proto_count(&count, &proto, model, MODEL_TRAINING);
    mr_proto_close(&proto);
    if (count > 0)
        mr_gaps_add(out, (mr_gap){"subgraph", .reason = "the graphs of its training_info"});
    return status;
}

const mr_format mr_onnx_format = {
    .name = "onnx",
    .extension = ".onnx",
    .target = "inplace",
    .domain = "",
    .recognise = recognise,
    .read = read_file,
    .write = mr_onnx_write,
    .copies = &mr_onnx_copies,
    .gaps = find_gaps,
    .list_data = mr_onnx_list_data,
    .relocate_data = mr_onnx_relocate_data,
};
