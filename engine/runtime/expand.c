/* Copies a graph node by node, putting recorded steps in the place of compositions. What the new
 * nodes compute and nothing reads is removed at the end. */
#include "engine/runtime/expand.h"

#include "base/checked.h"
#include "engine/infer/inference.h"
#include "engine/layers/integer.h"
#include "engine/op/compose.h"
#include "engine/op/lowering.h"
#include "engine/runtime/expansion.h"

bool mr_graph_expands(const mr_graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->value.dtype == MR_F16)
            return true;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_op *op = mr_op_find(graph->nodes[i]);
        if (op && mr_op_is_composed(op))
            return true;
    }
    return false;
}

static mr_tensor *add_tensor(mr_expansion *x, const mr_tensor *like, const mr_array *planned)
{
    mr_graph *graph = x->graph;
    mr_expanded_tensor *added = mr_arena_alloc(&graph->arena, 1, sizeof *added);
    if (!added || !mr_arena_grow(&graph->arena, &graph->tensors, (size_t)graph->tensor_count,
                                 sizeof(mr_tensor *)))
        return NULL;
    *added = (mr_expanded_tensor){.tensor = *like, .planned = *planned};
    added->tensor.id = graph->tensor_count;
    added->tensor.block = graph->main;
    return graph->tensors[graph->tensor_count++] = &added->tensor;
}

mr_tensor *mr_expansion_tensor(mr_expansion *x, mr_dtype dtype, const mr_shape *shape)
{
    const mr_tensor like = {.name = mr_node_label(x->file_node),
                            .value = {.dtype = dtype, .shape = *shape}};
    return add_tensor(x, &like, &like.value);
}

static void make_constant(mr_tensor *tensor, const mr_array *value)
{
    tensor->role = MR_ROLE_CONSTANT;
    tensor->weight = (mr_weight){.size_bytes = mr_array_bytes(value), .memory = value->data};
    mr_expanded(tensor)->planned = tensor->value = *value;
}

static mr_node *add_node(mr_expansion *x, const mr_node *like)
{
    mr_node *node =
        mr_graph_add_node(x->graph, x->block, like->op, like->input_count, like->output_count);
    if (!node)
        return NULL;
    for (int i = 0; i < like->input_count; i++)
        node->inputs[i] = like->inputs[i];
    for (int i = 0; i < like->output_count; i++) {
        node->outputs[i] = like->outputs[i];
        if (node->outputs[i])
            mr_expanded(node->outputs[i])->removable = !like->part_of;
    }
    node->name = x->file_node->name;
    node->domain = like->domain;
    node->opset = like->opset;
    node->attrs = like->attrs;
    node->attr_count = like->attr_count;
    node->added = like->added;
    node->descriptor = like->descriptor;
    node->part_of = x->file_node;
    x->room--;
    return node;
}

mr_status mr_expansion_append(mr_expansion *x, const mr_node *node, mr_error *err)
{
    return add_node(x, node) ? MR_OK : mr_no_memory(err);
}

mr_node mr_unary_node(const char *op, mr_tensor **tensors)
{
    return (mr_node){.op = op,
                     .domain = "",
                     .opset = MR_COMPOSE_OPSET,
                     .added = true,
                     .inputs = tensors,
                     .input_count = 1,
                     .outputs = tensors + 1,
                     .output_count = 1};
}

/* Gives each value a tensor. A step that computes a result of the call writes that very tensor. */
static mr_status name_values(mr_tensor **tensors, mr_expansion *x, const mr_call *call,
                             const mr_recorded_call *recording, mr_error *err)
{
    for (int i = 0; i < call->in_count; i++)
        tensors[i] = call->node->inputs[i];
    for (int i = 0; i < call->out_count; i++) {
        const int value = recording->results[i];
        if (value >= 0 && !tensors[value])
            tensors[value] = call->node->outputs[i];
    }
    for (int i = call->in_count + 1; i < recording->value_count; i++) {
        const mr_array *value = &recording->values[i];
        if (!tensors[i])
            tensors[i] = mr_expansion_tensor(x, value->dtype, &value->shape);
        if (!tensors[i])
            return mr_no_memory(err);
        if (value->data)
            make_constant(tensors[i], value);
    }
    return MR_OK;
}

static mr_status emit_steps(mr_expansion *x, const mr_call *call, const mr_recorded_call *recording,
                            mr_error *err)
{
    mr_tensor **tensors =
        mr_arena_alloc(&x->scratch, (size_t)recording->value_count, sizeof(mr_tensor *));
    if (!tensors)
        return mr_no_memory(err);
    MR_TRY(name_values(tensors, x, call, recording, err));
    for (int i = 0; i < recording->step_count; i++) {
        const mr_recorded_step *step = &recording->steps[i];
        mr_node node = step->node;
        node.inputs = mr_arena_alloc(&x->scratch, (size_t)node.input_count, sizeof(mr_tensor *));
        if (!node.inputs)
            return mr_no_memory(err);
        for (int k = 0; k < node.input_count; k++)
            node.inputs[k] = step->operands[k] < 0 ? NULL : tensors[step->operands[k]];
        node.outputs = tensors + step->first_result;
        node.added = true;
        node.part_of = step->checks ? x->file_node : NULL;
        MR_TRY(mr_expansion_emit(x, &node, err));
    }
    for (int i = 0; i < call->out_count; i++) {
        if (!call->out[i] || tensors[recording->results[i]] == call->node->outputs[i])
            continue;
        mr_tensor *pair[] = {tensors[recording->results[i]], call->node->outputs[i]};
        const mr_node copy = mr_unary_node("Identity", pair);
        MR_TRY(mr_expansion_emit(x, &copy, err));
    }
    return MR_OK;
}

static bool has_codes(const mr_array *array)
{
    return array && mr_dtype_in(array->dtype, MR_BYTE_CODES);
}

/* Such a node has integer kernels, which want it whole. A hybrid layer has not. */
static bool is_quantised(const mr_call *call)
{
    const mr_integer_lowering *integer = mr_op_lowering(call->op)->integer;
    return integer &&
           (has_codes(mr_call_input(call, integer->data)) || has_codes(mr_call_output(call, 0)));
}

static mr_status expand_composition(bool *done, mr_expansion *x, mr_call call, mr_error *err)
{
    if (!mr_op_is_composed(call.op) || mr_call_widens(&call) || is_quantised(&call))
        return MR_OK;
    /* The steps' attributes and constants must last. */
    call.scratch = &x->graph->arena;
    mr_recorded_call recording;
    MR_TRY(mr_composed_record(&recording, &call, err));
    *done = recording.whole;
    return *done ? emit_steps(x, &call, &recording, err) : MR_OK;
}

static bool is_settled(const mr_array *array)
{
    return array->kind == MR_DENSE && !array->optional && mr_array_bytes(array) >= 0;
}

/* False unless the engine can run the node and all its shapes are known. */
static bool open_call(mr_call *call, mr_expansion *x, const mr_node *node, mr_status *status,
                      mr_error *err)
{
    *status = mr_call_open(call, node, &x->scratch, err);
    if (*status != MR_OK)
        return false;
    call->scratch = &x->scratch;
    call->runtime = x->runtime;
    bool settled = true;
    for (int i = 0; i < call->in_count; i++) {
        call->in[i] = node->inputs[i] ? &mr_expanded(node->inputs[i])->planned : NULL;
        settled = settled && (!call->in[i] || is_settled(call->in[i]));
    }
    for (int i = 0; i < call->out_count; i++) {
        call->out[i] = node->outputs[i] ? &mr_expanded(node->outputs[i])->planned : NULL;
        settled = settled && (!call->out[i] || is_settled(call->out[i]));
    }
    if (settled)
        *status = mr_call_supported(call, err);
    return settled && *status == MR_OK;
}

mr_status mr_expansion_emit(mr_expansion *x, const mr_node *node, mr_error *err)
{
    mr_call call;
    mr_status status = MR_OK;
    bool done = false;
    if (x->room > 0 && open_call(&call, x, node, &status, err)) {
        if (x->widens)
            MR_TRY(mr_expand_float16(&done, x, &call, err));
        if (!done)
            MR_TRY(expand_composition(&done, x, call, err));
    }
    if (status == MR_NO_MEMORY)
        return status;
    return done ? MR_OK : mr_expansion_append(x, node, err);
}

static mr_tensor **copies_of(mr_expansion *x, mr_tensor *const *tensors, int count)
{
    mr_tensor **copies = mr_arena_alloc(&x->scratch, (size_t)count, sizeof(mr_tensor *));
    for (int i = 0; copies && i < count; i++)
        copies[i] = tensors[i] ? x->graph->tensors[tensors[i]->id] : NULL;
    return copies;
}

static mr_status copy_block(mr_expansion *x, mr_block *to, const mr_block *from, mr_error *err);

static mr_status copy_with_bodies(mr_expansion *x, const mr_node *like, mr_error *err)
{
    mr_block *outer = x->block;
    mr_node *node = add_node(x, like);
    if (!node)
        return mr_no_memory(err);
    node->attr_count = 0;
    for (int i = 0; i < like->attr_count; i++) {
        const mr_attr *from = &like->attrs[i];
        if (from->type == MR_ATTR_BLOCK) {
            mr_block *body = mr_graph_add_block(x->graph, node, from->name);
            if (!body)
                return mr_no_memory(err);
            MR_TRY(copy_block(x, body, from->block, err));
        } else {
            mr_attr *attr = mr_graph_add_attr(x->graph, node, from->name, from->type);
            if (!attr)
                return mr_no_memory(err);
            *attr = *from;
        }
    }
    x->block = outer;
    return MR_OK;
}

static mr_status copy_node(mr_expansion *x, const mr_node *from, mr_error *err)
{
    mr_node node = *from;
    node.part_of = from;
    node.inputs = copies_of(x, from->inputs, from->input_count);
    node.outputs = copies_of(x, from->outputs, from->output_count);
    if (!node.inputs || !node.outputs)
        return mr_no_memory(err);
    x->file_node = from;
    if (mr_node_has_bodies(from))
        return copy_with_bodies(x, &node, err);
    bool folded = node.output_count > 0;
    bool needed = false;
    for (int i = 0; i < node.output_count; i++) {
        folded = folded && node.outputs[i] && mr_expanded(node.outputs[i])->planned.data;
        needed = needed || (node.outputs[i] && mr_expanded(node.outputs[i])->needed);
    }
    for (int i = 0; folded && i < node.output_count; i++)
        make_constant(node.outputs[i], &mr_expanded(node.outputs[i])->planned);
    if (folded)
        return MR_OK;
    /* A node that nothing needs may still fail, so it stays. */
    return needed ? mr_expansion_emit(x, &node, err) : mr_expansion_append(x, &node, err);
}

static mr_status copy_block(mr_expansion *x, mr_block *to, const mr_block *from, mr_error *err)
{
    mr_graph *graph = x->graph;
    to->name = from->name;
    x->block = to;
    for (int i = 0; i < from->input_count; i++)
        if (!mr_graph_add_input(graph, to, graph->tensors[from->inputs[i]->id]))
            return mr_no_memory(err);
    for (int i = 0; i < from->output_count; i++)
        if (!mr_graph_add_output(graph, to, graph->tensors[from->outputs[i]->id]))
            return mr_no_memory(err);
    for (int i = 0; i < from->node_count; i++) {
        MR_TRY(mr_deadline_check(&x->runtime->deadline, "the run", err));
        x->room++;
        if (!mr_node_is_constant(from->nodes[i]))
            MR_TRY(copy_node(x, from->nodes[i], err));
        mr_arena_reset(&x->scratch);
    }
    return MR_OK;
}

static void mark_needed(mr_graph *graph, const mr_tensor *const *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i])
            mr_expanded(graph->tensors[tensors[i]->id])->needed = true;
}

#define MARK_NEEDED(graph, tensors, count) \
    mark_needed((graph), (const mr_tensor *const *)(tensors), (size_t)(count))

static bool is_unread(const mr_node *node)
{
    for (int i = 0; i < node->output_count; i++) {
        const mr_expanded_tensor *result = mr_expanded(node->outputs[i]);
        if (!result || !result->removable || result->needed)
            return false;
    }
    return node->output_count > 0;
}

/* From the last node back, so that a whole chain of unread results goes. */
static void remove_unread(mr_graph *graph, mr_block *block)
{
    MARK_NEEDED(graph, block->outputs, block->output_count);
    int first_kept = block->node_count;
    for (int i = block->node_count - 1; i >= 0; i--) {
        mr_node *node = block->nodes[i];
        if (is_unread(node))
            continue;
        block->nodes[--first_kept] = node;
        MARK_NEEDED(graph, node->inputs, node->input_count);
        for (int k = 0; k < node->attr_count; k++)
            if (node->attrs[k].type == MR_ATTR_BLOCK)
                remove_unread(graph, node->attrs[k].block);
    }
    if (first_kept > 0)
        block->nodes += first_kept;
    block->node_count -= first_kept;
}

static mr_status expand(mr_expansion *x, const mr_graph *source, const mr_array *values,
                        const mr_tensor *const *returned, size_t returned_count, mr_error *err)
{
    mr_graph *graph = x->graph;
    for (int i = 0; i < source->tensor_count; i++)
        if (!add_tensor(x, source->tensors[i], &values[i]))
            return mr_no_memory(err);
    mark_needed(graph, returned, returned_count);
    for (int i = 0; i < source->node_count; i++)
        MARK_NEEDED(graph, source->nodes[i]->inputs, source->nodes[i]->input_count);
    for (int i = 0; i < source->block_count; i++)
        MARK_NEEDED(graph, source->blocks[i]->outputs, source->blocks[i]->output_count);
    MR_TRY(copy_block(x, graph->main, source->main, err));

    for (int i = 0; i < graph->tensor_count; i++)
        mr_expanded(graph->tensors[i])->needed = false;
    mark_needed(graph, returned, returned_count);
    remove_unread(graph, graph->main);
    return mr_graph_finish(graph, err);
}

/* The weights double, and the largest is there once more, in both types, while it is packed. About
 * half the memory is left for the tensors. Otherwise each node widens its operands as it runs. */
static bool has_room_to_widen(const mr_graph *source, const mr_runtime *runtime)
{
    int64_t largest = 0;
    for (int i = 0; i < source->tensor_count; i++)
        largest = mr_max(largest, source->tensors[i]->weight.size_bytes);
    return mr_graph_weight_bytes(source) <= runtime->memory_limit_bytes / 4 - largest;
}

mr_status mr_graph_expand(mr_graph **out, const mr_graph *source, const mr_array *values,
                          const mr_tensor *const *returned, size_t returned_count,
                          mr_runtime *runtime, mr_error *err)
{
    MR_TRY(mr_graph_new(out, source->format, err));
    mr_expansion x = {.graph = *out,
                      .runtime = runtime,
                      .room = MR_MAX_NODES / 2 - source->node_count,
                      .widens = has_room_to_widen(source, runtime)};
    const mr_status status = expand(&x, source, values, returned, returned_count, err);
    mr_arena_free(&x.scratch);
    return status;
}
