/* Inference, node by node: the operator's shape rule, then the kernel itself if operands are known
 * and results small, then the file's declarations for whatever is still open. */
#include "engine/infer/infer.h"
#include "engine/infer/inference.h"
#include "engine/kernels/host.h"

enum {
    /* Made-up symbols count down from here, far from those that have names. */
    FIRST_FRESH_SYMBOL = -(1 << 30),
    MAX_FOLDED_OPERAND_BYTES = 16 * MR_SMALL_WEIGHT_BYTES
};

mr_status mr_inference_begin(mr_inference *inference, const mr_graph *graph, mr_arena *keep,
                             mr_error *err)
{
    *inference = (mr_inference){.graph = graph,
                                .keep = keep,
                                .last_symbol = FIRST_FRESH_SYMBOL,
                                .visits_left = 4 * (int64_t)graph->node_count + 1000};
    const size_t count = (size_t)graph->tensor_count;
    inference->values = mr_arena_alloc(&inference->tables, count, sizeof(mr_array));
    inference->partials = mr_arena_alloc(&inference->tables, count, sizeof(mr_partial));
    inference->doubtful = mr_arena_alloc(&inference->tables, count, sizeof(bool));
    inference->assumed = mr_arena_alloc(&inference->tables, count, sizeof(mr_assumed));
    if (!inference->values || !inference->partials || !inference->doubtful || !inference->assumed)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const mr_tensor *tensor = graph->tensors[i];
        inference->values[i] =
            tensor->role == MR_ROLE_CONSTANT ? tensor->value : mr_array_unknown();
        if (tensor->replaceable)
            inference->values[i].data = NULL;
    }
    return MR_OK;
}

void mr_inference_end(mr_inference *inference)
{
    mr_arena_free(&inference->tables);
    mr_arena_free(&inference->scratch);
}

int64_t mr_fresh_symbol(mr_inference *inference)
{
    return --inference->last_symbol;
}

void mr_infer_set(mr_inference *inference, const mr_tensor *tensor, const mr_array *value)
{
    mr_array *own = &inference->values[tensor->id];
    *own = *value;
    /* The items of a sequence may differ from one another, which a symbol would deny. */
    for (int i = 0; own->kind == MR_DENSE && i < own->shape.rank; i++)
        if (own->shape.dims[i] == MR_UNKNOWN)
            own->shape.dims[i] = mr_fresh_symbol(inference);
}

bool mr_node_has_bodies(const mr_node *node)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].type == MR_ATTR_BLOCK)
            return true;
    return false;
}

static bool is_within(const mr_array *array, int64_t most_bytes)
{
    const int64_t bytes = array->kind == MR_DENSE ? mr_array_bytes(array) : MR_UNKNOWN;
    return bytes >= 0 && bytes <= most_bytes;
}

static bool worth_folding(const mr_call *call)
{
    for (int i = 0; i < call->in_count; i++) {
        const mr_array *operand = call->in[i];
        if (!operand)
            continue;
        if (!mr_op_reads_data(call->op, i)
                ? !mr_shape_known(&operand->shape) || operand->dtype == MR_DTYPE_UNKNOWN
                : !operand->data || !is_within(operand, MAX_FOLDED_OPERAND_BYTES))
            return false;
    }
    for (int i = 0; i < call->out_count; i++) {
        const mr_array *result = call->out[i];
        if (result && (result->kind != MR_DENSE || (mr_shape_known(&result->shape) &&
                                                    !is_within(result, MR_SMALL_WEIGHT_BYTES))))
            return false;
    }
    return call->op->flags & (MR_OP_CHEAP | MR_OP_ELEMENTWISE | MR_OP_RESHAPES | MR_OP_MOVES);
}

/* A kernel that fails here leaves its results unknown, and will fail again in a run. */
static mr_status fold(mr_inference *inference, mr_call *call, mr_error *err)
{
    mr_runtime runtime = {.memory_limit_bytes = MAX_FOLDED_OPERAND_BYTES};
    call->runtime = &runtime;
    const mr_status ran = mr_call_run(call, err);
    call->runtime = NULL;
    if (ran != MR_OK)
        return ran == MR_NO_MEMORY ? ran : mr_call_infer(call, err);

    mr_status status = MR_OK;
    for (int i = 0; i < call->out_count; i++) {
        mr_array *result = call->out[i];
        if (!result)
            continue;
        mr_array computed = *result;
        result->owned = false;
        result->data = NULL;
        if (is_within(result, MR_SMALL_WEIGHT_BYTES)) {
            result->data =
                mr_arena_copy(inference->keep, computed.data, (size_t)mr_array_bytes(result));
            if (!result->data)
                status = mr_no_memory(err);
        }
        mr_array_free(&computed);
    }
    return status;
}

/* Fails with MR_UNSUPPORTED where the rule cannot be trusted. */
static mr_status apply_rule(mr_inference *inference, const mr_node *node, mr_arena *lists,
                            mr_error *err)
{
    mr_call call;
    MR_TRY(mr_call_open(&call, node, lists, err));
    call.scratch = &inference->scratch;
    for (int i = 0; i < call.in_count; i++)
        call.in[i] = node->inputs[i] ? &inference->values[node->inputs[i]->id] : NULL;
    for (int i = 0; i < call.out_count; i++)
        call.out[i] = node->outputs[i] ? &inference->values[node->outputs[i]->id] : NULL;

    if (!(call.op->flags & MR_OP_ELEMENTWISE) && call.op->supports) {
        mr_call_infer_types(&call);
        MR_TRY(call.op->supports(&call, err));
    }
    const bool runs = mr_call_supported(&call, err) == MR_OK;
    const mr_status status = mr_call_infer(&call, err);
    if (status != MR_OK) {
        mr_call_infer_types(&call);
        return runs || status == MR_NO_MEMORY ? status : MR_UNSUPPORTED;
    }
    if (mr_node_has_bodies(node))
        return mr_infer_control(inference, &call, err);
    if (runs && worth_folding(&call))
        return fold(inference, &call, err);
    if (runs && inference->takes_hints && !mr_infer_partial(inference, &call))
        return mr_no_memory(err);
    return call.op->run ? MR_OK : MR_UNSUPPORTED;
}

static bool contradicts(const mr_shape *a, const mr_shape *b)
{
    if (a->rank != b->rank)
        return a->rank >= 0 && b->rank >= 0;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] >= 0 && b->dims[i] >= 0 && a->dims[i] != b->dims[i])
            return true;
    return false;
}

/* Fills in what a rule left open. Returns whether the declaration added anything. */
static bool take_hint(const mr_inference *inference, const mr_tensor *tensor, bool no_rule)
{
    mr_array *value = &inference->values[tensor->id];
    mr_array hint = mr_infer_declared(inference, tensor);
    if (!inference->takes_hints || !tensor->declared || contradicts(&value->shape, &hint.shape))
        return false;
    /* Exporters leave the sizes that they saw for their sample input. Those may change with the
     * size of an input or, where a rule cannot tell them, with its data. */
    if ((inference->dynamic_inputs || !no_rule) && mr_shape_known(&tensor->declared->shape))
        for (int i = 0; i < hint.shape.rank; i++)
            hint.shape.dims[i] = MR_UNKNOWN;

    if (value->dtype == MR_DTYPE_UNKNOWN && value->shape.rank < 0 && value->kind == MR_DENSE) {
        *value = hint;
        return true;
    }
    bool taken = false;
    if (value->dtype == MR_DTYPE_UNKNOWN) {
        value->dtype = hint.dtype;
        taken = true;
    }
    if (value->shape.rank < 0) {
        value->shape = hint.shape;
        taken = true;
    }
    for (int i = 0; i < hint.shape.rank; i++) {
        if (value->shape.dims[i] == MR_UNKNOWN && hint.shape.dims[i] != MR_UNKNOWN) {
            value->shape.dims[i] = hint.shape.dims[i];
            taken = true;
        }
    }
    return taken;
}

static bool any_doubtful(const mr_inference *inference, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && inference->doubtful[tensors[i]->id])
            return true;
    return false;
}

static mr_assumed most_assumed(mr_assumed most, const mr_inference *inference,
                               mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && inference->assumed[tensors[i]->id] > most)
            most = inference->assumed[tensors[i]->id];
    return most;
}

mr_assumed mr_infer_assumed(const mr_inference *inference, const mr_node *node)
{
    mr_assumed most = most_assumed(MR_ASSUMED_NOTHING, inference, node->inputs, node->input_count);
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].type == MR_ATTR_BLOCK)
            most = most_assumed(most, inference, node->attrs[i].block->outputs,
                                node->attrs[i].block->output_count);
    return most_assumed(most, inference, node->captures, node->capture_count);
}

/* What a hint has added to a shape. */
static mr_assumed assumed_by(const mr_shape *before, const mr_shape *after)
{
    if (before->rank != after->rank)
        return MR_ASSUMED_RANK;
    for (int i = 0; i < after->rank; i++)
        if (before->dims[i] != after->dims[i])
            return MR_ASSUMED_SIZES;
    return MR_ASSUMED_NOTHING;
}

mr_status mr_infer_node(mr_inference *inference, const mr_node *node, mr_error *err)
{
    if (mr_node_is_constant(node))
        return MR_OK;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            inference->values[node->outputs[i]->id] = mr_array_unknown();
            inference->partials[node->outputs[i]->id] = (mr_partial){0};
        }
    }
    /* The nodes of a body reset the scratch arena while this one's call is still in use. */
    const bool has_bodies = mr_node_has_bodies(node);
    mr_status status =
        apply_rule(inference, node, has_bodies ? &inference->tables : &inference->scratch, err);
    mr_arena_reset(&inference->scratch);
    if (status == MR_UNSUPPORTED && has_bodies)
        MR_TRY(mr_infer_foreign_bodies(inference, node, err));

    const bool doubtful = any_doubtful(inference, node->inputs, node->input_count) ||
                          any_doubtful(inference, node->captures, node->capture_count);
    const mr_assumed inherited = mr_infer_assumed(inference, node);
    for (int i = 0; i < node->output_count; i++) {
        const mr_tensor *result = node->outputs[i];
        if (!result)
            continue;
        const mr_shape by_rule = inference->values[result->id].shape;
        const bool hinted = take_hint(inference, result, status == MR_UNSUPPORTED);
        const mr_assumed own = assumed_by(&by_rule, &inference->values[result->id].shape);
        inference->assumed[result->id] = own > inherited ? own : inherited;
        inference->doubtful[result->id] = doubtful || hinted || has_bodies;
        mr_infer_set(inference, result, &inference->values[result->id]);
    }
    if (status == MR_OK || status == MR_UNSUPPORTED || (doubtful && status != MR_NO_MEMORY))
        return MR_OK;
    return mr_fail_at(err, status, node);
}

static mr_status infer_main_block(mr_inference *inference, mr_error *err)
{
    const mr_deadline never = {0};
    const mr_block *block = inference->graph->main;
    inference->takes_hints = true;
    MR_TRY(mr_infer_inputs(inference, err));
    for (int i = 0; i < block->node_count; i++) {
        MR_TRY(mr_deadline_check(&never, "shape inference", err));
        MR_TRY(mr_infer_node(inference, block->nodes[i], err));
    }
    return MR_OK;
}

mr_status mr_graph_infer(mr_graph *graph, mr_error *err)
{
    const fenv_t mode = mr_standard_float_mode();
    mr_inference inference;
    mr_status status = mr_inference_begin(&inference, graph, &graph->arena, err);
    if (status == MR_OK)
        status = infer_main_block(&inference, err);
    for (int i = 0; status == MR_OK && i < graph->tensor_count; i++) {
        if (graph->tensors[i]->role != MR_ROLE_CONSTANT)
            graph->tensors[i]->value = inference.values[i];
        graph->tensors[i]->assumed = inference.assumed[i];
    }
    mr_inference_end(&inference);
    (void)fesetenv(&mode);
    return status;
}
