/* Model-local functions. A call is replaced by the function's nodes, read again from the file in a
 * scope of their own. A few bytes of calls can stand for any number of nodes, so the growth is
 * worked out, once for each function, before anything is built. */
#include <string.h>

#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/reader.h"
#include "import/onnx/survey.h"

enum {
    MAX_INLINED_BYTES = 1 << 30,
    MAX_PREFIX_BYTES = 200
};

/* Names never hold the byte 0xff, so it can separate them. */
static const char *function_key(mr_arena *arena, const char *domain, const char *name,
                                const char *overload)
{
    if (!domain || !name || !overload)
        return NULL;
    return mr_arena_format(arena, "%s\xff%s\xff%s", domain, name, overload);
}

/* Maps the names of the attributes in field `number` to their spans. */
static mr_status index_attributes(mr_map *out, mr_onnx_reader *r, mr_span message, uint32_t number)
{
    mr_wire wire = mr_wire_start(&r->proto, message);
    while (mr_wire_seek(&wire, number)) {
        MrOnnx__Attribute *head = NULL;
        MR_TRY(mr_proto_unpack(&head, &r->proto, &mr_onnx__attribute__descriptor, wire.body));
        const char *name = mr_proto_name(&r->arena, head->name);
        mr_span *span = mr_arena_copy(&r->arena, &wire.body, sizeof wire.body);
        if (!name || !span || !mr_map_put(out, &r->arena, name, span))
            return mr_no_memory(r->err);
    }
    return wire.status;
}

static mr_status add_function(mr_onnx_reader *r, mr_span message)
{
    MrOnnx__Function *head = NULL;
    MR_TRY(mr_proto_unpack(&head, &r->proto, &mr_onnx__function__descriptor, message));
    mr_arena *arena = &r->arena;
    const char *name = mr_proto_name(arena, head->name);
    const char *key = function_key(arena, mr_onnx_domain(arena, head->domain), name,
                                   mr_proto_name(arena, head->overload));
    if (key && mr_map_get(&r->functions, key))
        return mr_fail(r->err, MR_INVALID, "function '%s' is defined twice", name);
    mr_onnx_function *function = mr_arena_alloc(arena, 1, sizeof *function);
    if (!key || !function || !mr_map_put(&r->functions, arena, key, function))
        return mr_no_memory(r->err);
    *function = (mr_onnx_function){.name = name, .span = message, .size_bytes = message.size};
    MR_TRY(mr_onnx_read_opsets(&function->opsets, &r->proto, arena, message, FUNCTION_OPSET));
    return index_attributes(&function->defaults, r, message, FUNCTION_DEFAULT);
}

mr_status mr_onnx_find_function(mr_onnx_function **out, mr_onnx_reader *r, const mr_onnx_node *node)
{
    *out = NULL;
    if (r->functions.count == 0)
        return MR_OK;
    const char *key = function_key(&r->proto.unpacked, node->domain, node->op, node->overload);
    if (!key)
        return mr_no_memory(r->err);
    *out = mr_map_get(&r->functions, key);
    return MR_OK;
}

static mr_status grows_too_much(mr_error *err)
{
    return mr_fail(err, MR_LIMIT, "its functions are past the limit of 1 GiB when inlined");
}

static mr_status calls_too_deep(mr_error *err)
{
    return mr_fail(err, MR_LIMIT, "its functions are past the limit of %d levels of nesting",
                   MR_MAX_NESTING);
}

mr_status mr_onnx_charge(mr_onnx_reader *r, int64_t size_bytes)
{
    r->inlined_bytes += size_bytes;
    return r->inlined_bytes > MAX_INLINED_BYTES ? grows_too_much(r->err) : MR_OK;
}

typedef struct measuring {
    mr_onnx_reader *reader;
    mr_onnx_function *function;
    int depth;
} measuring;

static mr_status measure(mr_onnx_reader *r, mr_onnx_function *function, mr_onnx_part part,
                         int depth);

static mr_status measure_node(void *context, mr_span message)
{
    const measuring *m = context;
    mr_onnx_reader *r = m->reader;
    mr_onnx_node node;
    mr_onnx_function *callee = NULL;
    MR_TRY(mr_onnx_read_node_names(&node, &r->proto, &r->proto.unpacked, message));
    MR_TRY(mr_onnx_find_function(&callee, r, &node));
    m->function->node_count++;
    if (callee) {
        MR_TRY(measure(r, callee, MR_ONNX_FUNCTION, m->depth + 1));
        m->function->node_count += callee->node_count;
        m->function->size_bytes += callee->size_bytes;
    }
    if (m->function->node_count > MR_MAX_NODES)
        return mr_fail_in(r->err, mr_onnx_too_many_nodes(r->err), "with its functions inlined");
    return m->function->size_bytes > MAX_INLINED_BYTES ? grows_too_much(r->err) : MR_OK;
}

static mr_status measure(mr_onnx_reader *r, mr_onnx_function *function, mr_onnx_part part,
                         int depth)
{
    if (function->measured)
        return MR_OK;
    if (function->entered)
        return mr_fail(r->err, MR_INVALID, "function '%s' is recursive", function->name);
    if (depth > MR_MAX_NESTING)
        return calls_too_deep(r->err);
    function->entered = true;
    measuring m = {r, function, depth};
    const mr_onnx_visitor visitor = {.node = measure_node, .context = &m};
    MR_TRY(mr_onnx_survey(&r->proto, part, function->span, &visitor));
    function->measured = true;
    return MR_OK;
}

mr_status mr_onnx_read_functions(mr_onnx_reader *r, mr_span model, mr_span graph)
{
    mr_wire wire = mr_wire_start(&r->proto, model);
    while (mr_wire_seek(&wire, MODEL_FUNCTION))
        MR_TRY(add_function(r, wire.body));
    MR_TRY(wire.status);
    mr_onnx_function whole = {.span = graph};
    return r->functions.count > 0 ? measure(r, &whole, MR_ONNX_GRAPH, 0) : MR_OK;
}

/* The path of calls that leads here, or just "call" if that has grown too long to repeat. */
static const char *prefix_for(mr_arena *arena, const mr_onnx_call *outer, const mr_onnx_node *node)
{
    const char *label = *node->name ? node->name : node->op;
    const char *prefix = outer ? mr_arena_format(arena, "%s/%s", outer->prefix, label) : label;
    return prefix && strlen(prefix) > MAX_PREFIX_BYTES ? "call" : prefix;
}

/* Pairs the function's names for its operands and results with the caller's. */
static mr_status bind_parameters(const char ***results, mr_onnx_reader *r, mr_onnx_scope *scope,
                                 const mr_onnx_node *node)
{
    MrOnnx__Function *head = NULL;
    const mr_span message = scope->call->function->span;
    MR_TRY(mr_proto_unpack(&head, &r->proto, &mr_onnx__function__descriptor, message));
    if ((size_t)node->input_count > head->n_inputs || (size_t)node->output_count > head->n_outputs)
        return mr_fail(r->err, MR_INVALID, "the function has only %zu operands and %zu results",
                       head->n_inputs, head->n_outputs);
    const char **inputs = mr_onnx_names(&r->arena, head->inputs, head->n_inputs);
    const char **outputs = mr_onnx_names(&r->arena, head->outputs, head->n_outputs);
    bool ok = inputs && outputs;
    for (int i = 0; ok && i < (int)head->n_inputs; i++) {
        const char *argument = i < node->input_count ? node->inputs[i] : "";
        ok = mr_map_put(&scope->arguments, &r->arena, inputs[i], (void *)argument);
    }
    for (int i = 0; ok && i < node->output_count; i++)
        if (*node->outputs[i] && !mr_map_get(&scope->result_names, outputs[i]))
            ok = mr_map_put(&scope->result_names, &r->arena, outputs[i], (void *)node->outputs[i]);
    *results = outputs;
    return ok ? MR_OK : mr_no_memory(r->err);
}

/* A result that is an operand, or that repeats an earlier result, needs a node to give it its name.
 */
static mr_status return_result(mr_onnx_reader *r, mr_onnx_scope *scope, const char *inside,
                               const char *outside)
{
    mr_tensor *tensor = mr_map_get(&scope->tensors, inside);
    if (!tensor && !mr_map_get(&scope->arguments, inside))
        return mr_fail(r->err, MR_INVALID, "the function does not define its result '%s'", inside);
    if (!tensor || mr_map_get(&scope->result_names, inside) != outside) {
        const char *alias = mr_arena_format(&r->arena, "\xff%s", outside);
        if (!alias || !mr_map_put(&scope->result_names, &r->arena, alias, (void *)outside))
            return mr_no_memory(r->err);
        const mr_onnx_node identity = {"", "Identity", "", "", &inside, 1, &alias, 1, {0, 0}};
        MR_TRY(mr_onnx_add_node(r, scope, &identity));
        tensor = mr_map_get(&scope->tensors, alias);
    }
    return mr_onnx_bind(r, scope->call->caller, outside, tensor);
}

mr_status mr_onnx_inline(mr_onnx_reader *r, mr_onnx_scope *scope, const mr_onnx_node *node,
                         const mr_onnx_function *function)
{
    mr_onnx_call call = {.function = function,
                         .caller = scope,
                         .prefix = prefix_for(&r->arena, scope->call, node),
                         .depth = scope->call ? scope->call->depth + 1 : 1};
    if (!call.prefix)
        return mr_no_memory(r->err);
    if (call.depth > MR_MAX_NESTING)
        return calls_too_deep(r->err);
    MR_TRY(mr_onnx_charge(r, function->span.size));
    MR_TRY(index_attributes(&call.attributes, r, node->span, NODE_ATTRIBUTE));

    mr_onnx_scope inside = {.block = scope->block, .call = &call, .depth = scope->depth};
    const char **results = NULL;
    MR_TRY(bind_parameters(&results, r, &inside, node));
    MR_TRY(mr_onnx_read_nodes(r, &inside, function->span, FUNCTION_NODE));
    for (int i = 0; i < node->output_count; i++)
        if (*node->outputs[i])
            MR_TRY(return_result(r, &inside, results[i], node->outputs[i]));
    return mr_onnx_close_scope(r, &inside);
}
