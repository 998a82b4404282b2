/* Reading nodes. Each becomes one node of the graph, unless it calls a function of the model. */
#include <string.h>

#include "base/deadline.h"
#include "engine/op/op.h"
#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/onnx.h"
#include "import/onnx/reader.h"
#include "import/onnx/survey.h"

const char *mr_onnx_domain(mr_arena *arena, ProtobufCBinaryData bytes)
{
    const char *domain = mr_proto_name(arena, bytes);
    return domain && strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

const char **mr_onnx_names(mr_arena *arena, const ProtobufCBinaryData *bytes, size_t count)
{
    const char **names = (const char **)mr_arena_alloc(arena, count, sizeof *names);
    for (size_t i = 0; names && i < count; i++) {
        names[i] = mr_proto_name(arena, bytes[i]);
        if (!names[i])
            return NULL;
    }
    return names;
}

mr_status mr_onnx_read_node_names(mr_onnx_node *out, mr_proto *proto, mr_arena *arena,
                                  mr_span message)
{
    MrOnnx__Node *node = NULL;
    MR_TRY(mr_proto_unpack(&node, proto, &mr_onnx__node__descriptor, message));
    *out = (mr_onnx_node){
        .name = mr_proto_name(arena, node->name),
        .op = mr_proto_name(arena, node->op),
        .domain = mr_onnx_domain(arena, node->domain),
        .overload = mr_proto_name(arena, node->overload),
        .inputs = mr_onnx_names(arena, node->inputs, node->n_inputs),
        .input_count = (int)node->n_inputs,
        .outputs = mr_onnx_names(arena, node->outputs, node->n_outputs),
        .output_count = (int)node->n_outputs,
        .span = message,
    };
    if (!out->name || !out->op || !out->domain || !out->overload || !out->inputs || !out->outputs)
        return mr_no_memory(proto->err);
    return MR_OK;
}

/* Before IR version 3 there were no imports. After it, we guess as ONNX Runtime does. */
static mr_status assume_opset(const mr_onnx_opset **out, mr_onnx_reader *r, const char *domain)
{
    mr_onnx_opset *opset = mr_arena_alloc(&r->arena, 1, sizeof *opset);
    if (!opset || !mr_map_put(&r->opsets, &r->arena, domain, opset))
        return mr_no_memory(r->err);
    *opset = (mr_onnx_opset){domain, *domain || r->ir_version < 3 ? 1 : MR_NEWEST_OPSET};
    if (r->ir_version >= 3)
        mr_notice(r->observer, "%s imports no opset of the domain '%s'; assuming version %d",
                  r->files.model_path, *domain ? domain : "ai.onnx", opset->version);
    *out = opset;
    return MR_OK;
}

static mr_status describe(mr_node *node, mr_onnx_reader *r, const mr_onnx_call *call,
                          const mr_onnx_node *from)
{
    const mr_onnx_opset *opset = call ? mr_map_get(&call->function->opsets, from->domain) : NULL;
    if (!opset)
        opset = mr_map_get(&r->opsets, from->domain);
    if (!opset)
        MR_TRY(assume_opset(&opset, r, from->domain));

    mr_arena *arena = &r->graph->arena;
    node->opset = opset->version;
    node->domain = *from->domain ? mr_arena_string(arena, from->domain) : "";
    node->added = call != NULL;
    if (!call)
        node->span = from->span;
    if (call && *from->name)
        node->name = mr_arena_format(arena, "%s/%s", call->prefix, from->name);
    else
        node->name = mr_arena_string(arena, from->name);
    return node->name && node->domain ? MR_OK : mr_no_memory(r->err);
}

mr_status mr_onnx_add_node(mr_onnx_reader *r, mr_onnx_scope *scope, const mr_onnx_node *from)
{
    if (!*from->op)
        return mr_fail(r->err, MR_INVALID, "it has no operator");
    mr_node *node =
        mr_graph_add_node(r->graph, scope->block, from->op, from->input_count, from->output_count);
    if (!node)
        return mr_no_memory(r->err);
    MR_TRY(describe(node, r, scope->call, from));
    for (int i = 0; i < from->input_count; i++)
        MR_TRY(mr_onnx_use(&node->inputs[i], r, scope, from->inputs[i], node));

    mr_wire wire = mr_wire_start(&r->proto, from->span);
    while (mr_wire_seek(&wire, NODE_ATTRIBUTE))
        MR_TRY(mr_onnx_read_attribute(r, scope, node, wire.body));
    MR_TRY(wire.status);

    /* Results are defined last, since a body cannot see the results of its own node. */
    for (int i = 0; i < from->output_count; i++)
        if (*from->outputs[i])
            MR_TRY(mr_onnx_define(&node->outputs[i], r, scope, from->outputs[i], node));
    return mr_node_is(node, "Constant") ? mr_onnx_read_constant(r, node) : MR_OK;
}

static mr_status read_node(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span message)
{
    if (++r->node_count > MR_MAX_NODES)
        return mr_onnx_too_many_nodes(r->err);
    MR_TRY(mr_deadline_check(&(mr_deadline){0}, "reading", r->err));
    mr_onnx_node node;
    mr_onnx_function *function = NULL;
    MR_TRY(mr_onnx_read_node_names(&node, &r->proto, &r->arena, message));
    MR_TRY(mr_onnx_find_function(&function, r, &node));
    const mr_status status =
        function ? mr_onnx_inline(r, scope, &node, function) : mr_onnx_add_node(r, scope, &node);
    if (status == MR_OK || r->located)
        return status;
    r->located = true;
    const char *label = *node.name || node.output_count == 0 ? node.name : node.outputs[0];
    return mr_fail_in(r->err, status, "node '%s' (%s)", label, node.op);
}

mr_status mr_onnx_read_nodes(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span message,
                             uint32_t number)
{
    mr_wire wire = mr_wire_start(&r->proto, message);
    while (mr_wire_seek(&wire, number))
        MR_TRY(read_node(r, scope, wire.body));
    return wire.status;
}
