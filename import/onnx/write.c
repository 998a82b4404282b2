/* Writing a model and its data file. writer.h has an overview. */
#include <string.h>

#include "base/name.h"
#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/onnx.h"
#include "import/onnx/reader.h"
#include "import/onnx/writer.h"

enum {
    MAX_MODEL_BYTES = INT32_MAX, /* what protobuf's own parsers take */
    PAGE_BYTES = 4096,
    USUAL_OPSET = 18
};

mr_status mr_onnx_carry(mr_onnx_writer *w, mr_span message, uint32_t written)
{
    mr_wire wire = mr_wire_start(&w->proto, message);
    while (mr_wire_next(&wire)) {
        const mr_weight field = {wire.whole.size, NULL, w->proto.stream, wire.whole.offset, NULL};
        if (wire.number >= 32 || !(written & MR_FIELD(wire.number)))
            mr_encode_verbatim(&w->out, &field);
    }
    return wire.status;
}

static mr_status note_location(void *context, const char *location, mr_error *err)
{
    (void)location, (void)err;
    mr_onnx_writer *w = context;
    w->needs_source_data = w->source != NULL;
    return MR_OK;
}

mr_status mr_onnx_note_carried(mr_onnx_writer *w, mr_proto *proto, mr_onnx_part part,
                               mr_span message)
{
    const mr_onnx_visitor visitor = {.external = note_location, .context = w};
    return mr_onnx_survey(proto, part, message, &visitor);
}

/* MODEL.data, or MODEL.1.data and so on if that is not ours to replace. */
static mr_status choose_data_name(mr_onnx_writer *w)
{
    const char *base = mr_path_base(w->external.model_path);
    const char *model = mr_name_from_bytes(&w->arena, base, strlen(base));
    for (int attempt = 0; model; attempt++) {
        const char *name = attempt == 0 ? mr_arena_format(&w->arena, "%s.data", model)
                                        : mr_arena_format(&w->arena, "%s.%d.data", model, attempt);
        if (!name)
            break;
        const char *obstacle = NULL;
        MR_TRY(mr_external_writer_obstacle(&obstacle, &w->external, name, w->err));
        if (!obstacle && !(w->needs_source_data && mr_source_find(w->source, name))) {
            w->data_name = name;
            return MR_OK;
        }
    }
    return mr_no_memory(w->err);
}

/* Large weights start on a page, so that a runtime can map them. */
mr_status mr_onnx_put_external(int64_t *offset, mr_onnx_writer *w, const mr_weight *weight)
{
    static const uint8_t zeros[PAGE_BYTES];
    if (!w->data_name)
        MR_TRY(choose_data_name(w));
    const int64_t alignment = weight->size_bytes >= INT64_C(16) * PAGE_BYTES ? PAGE_BYTES : 64;
    const mr_weight padding = {-w->data.size_bytes & (alignment - 1), .memory = zeros};
    mr_encode_verbatim(&w->data, &padding);
    *offset = w->data.size_bytes;
    mr_encode_verbatim(&w->data, weight);
    return MR_OK;
}

static void write_opset(mr_encoder *out, const char *domain, int version)
{
    const size_t opset = mr_encode_begin(out, MODEL_OPSET);
    mr_encode_name(out, OPSET_DOMAIN, domain);
    mr_encode_int(out, OPSET_VERSION, version);
    mr_encode_end(out, opset);
}

/* The source's imports are carried over. This adds those that only the nodes know. */
static mr_status write_new_opsets(mr_onnx_writer *w, mr_span model)
{
    mr_map imported = {0};
    MR_TRY(mr_onnx_read_opsets(&imported, &w->proto, &w->arena, model, MODEL_OPSET));
    for (int i = 0; i < w->graph->node_count; i++) {
        const mr_node *node = w->graph->nodes[i];
        if (mr_map_get(&imported, node->domain))
            continue;
        write_opset(&w->out, node->domain, node->opset);
        if (!mr_map_put(&imported, &w->arena, node->domain, w))
            return mr_no_memory(w->err);
    }
    if (imported.count == 0)
        write_opset(&w->out, "", USUAL_OPSET);
    return MR_OK;
}

/* The IR version that ONNX released with the graph's opset, and at least 4, from which
 * initializers need not be inputs. */
static int64_t ir_version_for(const mr_graph *graph)
{
    static const int first_opsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
    int opset = USUAL_OPSET;
    for (int i = graph->node_count - 1; i >= 0; i--)
        if (!*graph->nodes[i]->domain)
            opset = graph->nodes[i]->opset;
    int64_t version = 4;
    for (size_t i = 0; i < MR_COUNT(first_opsets); i++)
        version += opset >= first_opsets[i];
    return version;
}

static mr_status encode_model(mr_onnx_writer *w, mr_span model)
{
    mr_encoder_free(&w->out);
    mr_encoder_free(&w->data);
    w->data_name = NULL;
    mr_encode_int(&w->out, MODEL_IR_VERSION, w->ir_version);
    if (model.size == 0) {
        mr_encode_name(&w->out, MODEL_PRODUCER, "modelrepo");
        mr_encode_name(&w->out, MODEL_PRODUCER_VERSION, MR_VERSION);
    }
    MR_TRY(mr_onnx_write_graph(w, MODEL_GRAPH, w->graph->main));
    MR_TRY(mr_onnx_carry(w, model, MR_FIELD(MODEL_IR_VERSION) | MR_FIELD(MODEL_GRAPH)));
    return w->ir_version >= 3 ? write_new_opsets(w, model) : MR_OK;
}

static mr_status prepare(mr_onnx_writer *w, mr_span model)
{
    const mr_graph *graph = w->graph;
    MR_TRY(mr_graph_new(&w->symbols, graph->format, w->err));
    w->first_const = mr_arena_alloc(&w->arena, (size_t)graph->block_count, sizeof(mr_tensor *));
    w->next_const = mr_arena_alloc(&w->arena, (size_t)graph->tensor_count, sizeof(mr_tensor *));
    if (!w->first_const || !w->next_const)
        return mr_no_memory(w->err);
    for (int i = graph->tensor_count - 1; i >= 0; i--) {
        const mr_tensor *tensor = graph->tensors[i];
        if (tensor->role == MR_ROLE_CONSTANT && !tensor->producer) {
            w->next_const[i] = w->first_const[tensor->block->id];
            w->first_const[tensor->block->id] = tensor;
        }
    }

    MrOnnx__Model *head = NULL;
    MR_TRY(mr_proto_unpack(&head, &w->proto, &mr_onnx__model__descriptor, model));
    w->ir_version = head->ir_version > 0 ? head->ir_version : ir_version_for(graph);
    mr_wire wire = mr_wire_start(&w->proto, model);
    while (mr_wire_next(&wire)) {
        if (wire.number == MODEL_FUNCTION)
            MR_TRY(mr_onnx_note_carried(w, &w->proto, MR_ONNX_FUNCTION, wire.body));
        else if (wire.number == MODEL_TRAINING)
            MR_TRY(mr_onnx_note_carried(w, &w->proto, MR_ONNX_TRAINING, wire.body));
    }
    return wire.status;
}

static mr_status write_files(mr_output **model, mr_onnx_writer *w)
{
    MR_TRY(mr_output_open(model, w->external.model_path, w->err));
    MR_TRY(mr_encoder_write(*model, &w->out, w->err));
    if (w->data_name) {
        mr_output *data = NULL;
        MR_TRY(mr_external_writer_open(&data, &w->external, w->data_name, w->err));
        MR_TRY(mr_encoder_write(data, &w->data, w->err));
    }
    return w->needs_source_data ? mr_external_writer_write_data(&w->external, w->source, w->err)
                                : MR_OK;
}

static mr_status write_model(mr_output **out, mr_onnx_writer *w, const char *path, mr_span model)
{
    MR_TRY(mr_external_writer_start(&w->external, w->err));
    MR_TRY(prepare(w, model));
    MR_TRY(encode_model(w, model));
    /* Only encoding shows whether the model is too large or needs the source's data files. */
    w->all_external = w->out.size_bytes > MAX_MODEL_BYTES;
    if (w->all_external || w->needs_source_data)
        MR_TRY(encode_model(w, model));
    if (w->out.size_bytes > MAX_MODEL_BYTES)
        return mr_fail(w->err, MR_LIMIT, "cannot write %s: ONNX allows 2 GiB besides weights",
                       path);
    return write_files(out, w);
}

mr_status mr_onnx_write(const char *path, const mr_graph *graph, const mr_source *source,
                        mr_error *err)
{
    mr_stream nothing = {.name = path};
    mr_onnx_writer w = {.graph = graph,
                        .err = err,
                        .external = {.model_path = path,
                                     .list_data = mr_onnx_list_data,
                                     .relocate_data = mr_onnx_relocate_data}};
    w.source = source && source->count > 0 ? source : NULL;
    const mr_span model =
        mr_proto_open(&w.proto, w.source ? source->files[0].stream : &nothing, err);
    mr_output *output = NULL;
    mr_status status = write_model(&output, &w, path, model);
    status = mr_external_writer_finish(&w.external, output, status, err);
    mr_proto_close(&w.proto);
    mr_encoder_free(&w.out);
    mr_encoder_free(&w.data);
    mr_graph_free(w.symbols);
    mr_arena_free(&w.arena);
    return status;
}
