/* Recursive walks, steered by a table of which message holds which. */
#include "import/onnx/survey.h"

#include <string.h>

#include "gen/onnx.pb-c.h"
#include "import/common/external.h"
#include "import/onnx/encode.h"
#include "import/onnx/fields.h"
#include "import/onnx/onnx.h"
#include "import/onnx/tensor.h"

/* By part and field number. No field holds a model, so 0 means that there is nothing to enter. */
static const uint8_t inside[MR_ONNX_TENSOR][MODEL_FUNCTION + 1] = {
    [MR_ONNX_MODEL] = {[MODEL_GRAPH] = MR_ONNX_GRAPH,
                       [MODEL_TRAINING] = MR_ONNX_TRAINING,
                       [MODEL_FUNCTION] = MR_ONNX_FUNCTION},
    [MR_ONNX_TRAINING] =
        {[TRAINING_INITIALIZATION] = MR_ONNX_GRAPH, [TRAINING_ALGORITHM] = MR_ONNX_GRAPH},
    [MR_ONNX_FUNCTION] = {[FUNCTION_NODE] = MR_ONNX_NODE, [FUNCTION_DEFAULT] = MR_ONNX_ATTRIBUTE},
    [MR_ONNX_GRAPH] = {[GRAPH_NODE] = MR_ONNX_NODE,
                       [GRAPH_INITIALIZER] = MR_ONNX_TENSOR,
                       [GRAPH_SPARSE_INITIALIZER] = MR_ONNX_SPARSE},
    [MR_ONNX_NODE] = {[NODE_ATTRIBUTE] = MR_ONNX_ATTRIBUTE},
    [MR_ONNX_ATTRIBUTE] = {[ATTRIBUTE_TENSOR] = MR_ONNX_TENSOR,
                           [ATTRIBUTE_TENSORS] = MR_ONNX_TENSOR,
                           [ATTRIBUTE_GRAPH] = MR_ONNX_GRAPH,
                           [ATTRIBUTE_GRAPHS] = MR_ONNX_GRAPH,
                           [ATTRIBUTE_SPARSE] = MR_ONNX_SPARSE,
                           [ATTRIBUTE_SPARSES] = MR_ONNX_SPARSE},
    [MR_ONNX_SPARSE] = {[SPARSE_VALUES] = MR_ONNX_TENSOR, [SPARSE_INDICES] = MR_ONNX_TENSOR},
};

typedef struct survey {
    mr_proto *proto;
    const mr_onnx_visitor *visitor;
    mr_arena arena;
    size_t node_count;
} survey;

mr_status mr_onnx_too_many_nodes(mr_error *err)
{
    return mr_fail(err, MR_LIMIT, "the model is past the limit of %d nodes", MR_MAX_NODES);
}

mr_status mr_onnx_too_deep(mr_error *err)
{
    return mr_fail(err, MR_LIMIT, "the model is past the limit of %d levels of nesting",
                   MR_MAX_NESTING);
}

static mr_status visit_tensor(survey *s, mr_span message)
{
    if (!s->visitor->external)
        return MR_OK;
    mr_onnx_external external;
    mr_arena_reset(&s->arena);
    MR_TRY(mr_onnx_read_external(&external, s->proto, &s->arena, message));
    if (!external.location)
        return MR_OK;
    return s->visitor->external(s->visitor->context, external.location, s->proto->err);
}

/* Counting before entering refuses too long a graph at the cost of one step for each node. */
static mr_status count_nodes(survey *s, mr_span message, uint32_t number)
{
    mr_wire wire = mr_wire_start(s->proto, message);
    while (mr_wire_seek(&wire, number))
        if (++s->node_count > MR_MAX_NODES)
            return mr_onnx_too_many_nodes(s->proto->err);
    return wire.status;
}

static mr_status visit(survey *s, mr_onnx_part part, mr_span message, int depth)
{
    if (depth > MR_MAX_NESTING)
        return mr_onnx_too_deep(s->proto->err);
    if (part == MR_ONNX_TENSOR)
        return visit_tensor(s, message);
    if (part == MR_ONNX_GRAPH || part == MR_ONNX_FUNCTION)
        MR_TRY(count_nodes(s, message, part == MR_ONNX_GRAPH ? GRAPH_NODE : FUNCTION_NODE));
    if (part == MR_ONNX_NODE && s->visitor->node)
        MR_TRY(s->visitor->node(s->visitor->context, message));

    mr_wire wire = mr_wire_start(s->proto, message);
    while (mr_wire_next(&wire)) {
        if (wire.type != MR_WIRE_BYTES || wire.number >= MR_COUNT(inside[part]))
            continue;
        const mr_onnx_part child = (mr_onnx_part)inside[part][wire.number];
        const bool is_body = part == MR_ONNX_ATTRIBUTE && child == MR_ONNX_GRAPH;
        if (child != MR_ONNX_MODEL)
            MR_TRY(visit(s, child, wire.body, depth + is_body));
    }
    return wire.status;
}

mr_status mr_onnx_survey(mr_proto *proto, mr_onnx_part part, mr_span message,
                         const mr_onnx_visitor *visitor)
{
    survey s = {.proto = proto, .visitor = visitor};
    const mr_status status = visit(&s, part, message, 0);
    mr_arena_free(&s.arena);
    return status;
}

mr_status mr_onnx_list_data(mr_stream *model, mr_data_visit *each, void *context, mr_error *err)
{
    mr_proto proto;
    const mr_span whole = mr_proto_open(&proto, model, err);
    const mr_onnx_visitor visitor = {.external = each, .context = context};
    const mr_status status = mr_onnx_survey(&proto, MR_ONNX_MODEL, whole, &visitor);
    mr_proto_close(&proto);
    return status;
}

typedef struct relocation {
    mr_proto proto;
    const mr_map *moves;
    mr_encoder out;
} relocation;

/* Sets `*moved` if an entry of a tensor's external data gives a location that has a new one. */
static mr_status find_move(const char **moved, relocation *r, mr_span message)
{
    MrOnnx__Entry *entry = NULL;
    MR_TRY(mr_proto_unpack(&entry, &r->proto, &mr_onnx__entry__descriptor, message));
    mr_arena *arena = &r->proto.unpacked;
    const char *key = mr_proto_name(arena, entry->key);
    const char *location = mr_proto_name(arena, entry->value);
    if (!key || !location)
        return mr_no_memory(r->proto.err);
    if (strcmp(key, "location") != 0)
        return MR_OK;
    const mr_status status = mr_data_location(&location, arena, location, r->proto.err);
    *moved = status == MR_OK ? mr_map_get(r->moves, location) : NULL;
    return status == MR_NO_MEMORY ? status : MR_OK;
}

static mr_status relocate(relocation *r, mr_onnx_part part, mr_span message, int depth)
{
    if (depth > MR_MAX_NESTING)
        return mr_onnx_too_deep(r->proto.err);
    mr_wire wire = mr_wire_start(&r->proto, message);
    while (mr_wire_next(&wire)) {
        const bool nests = wire.type == MR_WIRE_BYTES;
        const char *moved = NULL;
        mr_onnx_part child = MR_ONNX_MODEL;
        if (nests && part == MR_ONNX_TENSOR && wire.number == TENSOR_EXTERNAL)
            MR_TRY(find_move(&moved, r, wire.body));
        else if (nests && part != MR_ONNX_TENSOR && wire.number < MR_COUNT(inside[part]))
            child = (mr_onnx_part)inside[part][wire.number];
        if (!moved && child == MR_ONNX_MODEL) {
            mr_encode_verbatim(&r->out, &(mr_weight){wire.whole.size, NULL, r->proto.stream,
                                                     wire.whole.offset, NULL});
            continue;
        }
        const size_t field = mr_encode_begin(&r->out, wire.number);
        if (moved) {
            mr_encode_name(&r->out, ENTRY_KEY, "location");
            mr_encode_name(&r->out, ENTRY_VALUE, moved);
        } else {
            const bool is_body = part == MR_ONNX_ATTRIBUTE && child == MR_ONNX_GRAPH;
            MR_TRY(relocate(r, child, wire.body, depth + is_body));
        }
        mr_encode_end(&r->out, field);
    }
    return wire.status;
}

mr_status mr_onnx_relocate_data(mr_output *out, mr_stream *model, const mr_map *moves,
                                mr_error *err)
{
    relocation r = {.moves = moves};
    const mr_span whole = mr_proto_open(&r.proto, model, err);
    mr_status status = relocate(&r, MR_ONNX_MODEL, whole, 0);
    if (status == MR_OK)
        status = mr_encoder_write(out, &r.out, err);
    mr_encoder_free(&r.out);
    mr_proto_close(&r.proto);
    return status;
}
