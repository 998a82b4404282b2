/* Constants during planning. A weight is read when a node first needs its data, and dropped once
 * every reader has folded or packed it. Weights that steps read as they are come last, when the
 * buffers that packing went through have been freed. */
#include <string.h>

#include "base/checked.h"
#include "engine/layers/integer.h"
#include "engine/op/eval.h"
#include "engine/runtime/program.h"

enum {
    MAX_DEFERRED_OPERANDS = 3,
    MAX_GROWTH_IN_BODY = 8 /* from 4 bits to float32 */
};

static bool needs_loading(const mr_program *program, const mr_tensor *tensor)
{
    return tensor && tensor->role == MR_ROLE_CONSTANT && mr_plan_of(program, tensor)->constant &&
           !mr_value(program, tensor)->data;
}

static mr_status check_memory_for(const mr_program *program, const mr_tensor *tensor, mr_error *err)
{
    const mr_status status = mr_check_memory(program, tensor->weight.size_bytes, "it", err);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "constant %s", tensor->name);
}

static mr_status compute_on_demand(mr_program *program, const mr_tensor *tensor, mr_error *err)
{
    const mr_node *node = tensor->producer;
    const mr_array *operands[MAX_DEFERRED_OPERANDS] = {0};
    mr_array *value = mr_value(program, tensor);
    for (int i = 0; i < node->input_count; i++) {
        MR_TRY(mr_load_constant(program, node->inputs[i], err));
        operands[i] = node->inputs[i] ? mr_value(program, node->inputs[i]) : NULL;
    }
    MR_TRY(mr_node_eval(value, node, operands, &program->runtime, err));
    program->heap_bytes += mr_held_bytes(value);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            mr_drop_if_unused(program, node->inputs[i]);
    return MR_OK;
}

mr_status mr_load_constant(mr_program *program, const mr_tensor *tensor, mr_error *err)
{
    if (!tensor)
        return MR_OK;
    const mr_tensor_plan *plan = mr_plan_of(program, tensor);
    if ((plan->transposed_from || plan->deferred || plan->widened) &&
        !mr_value(program, tensor)->data)
        return compute_on_demand(program, tensor, err);
    if (!needs_loading(program, tensor))
        return MR_OK;
    mr_array *loaded = &mr_cache_of(program, tensor)->loaded;
    if (!loaded->data) {
        MR_TRY(check_memory_for(program, tensor, err));
        MR_TRY(mr_tensor_load(loaded, tensor, err));
        program->heap_bytes += mr_held_bytes(loaded);
    }
    mr_value(program, tensor)->data = loaded->data;
    return MR_OK;
}

/* A weight that only the current node reads is staged in memory that the next will use again, since
 * faulting in fresh pages costs more than the reading does. */
static mr_status load_operand(mr_program *program, const mr_tensor *tensor, mr_error *err)
{
    if (!needs_loading(program, tensor))
        return mr_load_constant(program, tensor, err);
    const mr_tensor_plan *plan = mr_plan_of(program, tensor);
    if (program->folding || plan->readers_left != 1 || plan->pinned || plan->returned ||
        mr_cache_of(program, tensor)->loaded.data)
        return mr_load_constant(program, tensor, err);

    const size_t size = (size_t)tensor->weight.size_bytes;
    if (size > program->staging.held_bytes)
        MR_TRY(check_memory_for(program, tensor, err));
    void *data = mr_arena_buffer(&program->staging, size, 1);
    if (!data)
        return mr_no_memory(err);
    mr_value(program, tensor)->data = data;
    return mr_weight_read(data, &tensor->weight, 0, size, err);
}

mr_status mr_load_operands(mr_program *program, const mr_node *node, mr_error *err)
{
    for (int i = 0; i < node->input_count; i++)
        MR_TRY(load_operand(program, node->inputs[i], err));
    return MR_OK;
}

static void drop(mr_program *program, const mr_tensor *tensor)
{
    mr_release(program, &mr_cache_of(program, tensor)->loaded);
    mr_array *value = mr_value(program, tensor);
    /* Small constants stay, since shape rules look at them again in every run. */
    if (tensor->role == MR_ROLE_CONSTANT)
        value->data = tensor->value.data;
    else if (mr_held_bytes(value) > MR_SMALL_WEIGHT_BYTES)
        mr_release(program, value);
}

void mr_drop_if_unused(mr_program *program, const mr_tensor *tensor)
{
    const mr_tensor_plan *plan = mr_plan_of(program, tensor);
    if (plan->readers_left == 0 && !plan->pinned && !plan->returned)
        drop(program, tensor);
}

static mr_status move_out_of_staging(mr_program *program, const mr_tensor *tensor, mr_error *err)
{
    mr_array *value = mr_value(program, tensor);
    mr_array *loaded = &mr_cache_of(program, tensor)->loaded;
    if (tensor->role != MR_ROLE_CONSTANT || !value->data || tensor->value.data || loaded->data)
        return MR_OK;
    MR_TRY(check_memory_for(program, tensor, err));
    MR_TRY(mr_array_clone(loaded, value, err));
    program->heap_bytes += mr_held_bytes(loaded);
    value->data = loaded->data;
    return MR_OK;
}

mr_status mr_finish_reads(mr_program *program, const mr_node *node, mr_error *err)
{
    for (int i = 0; i < node->input_count; i++) {
        const mr_tensor *tensor = node->inputs[i];
        if (!tensor)
            continue;
        mr_tensor_plan *plan = mr_plan_of(program, tensor);
        if (--plan->readers_left > 0 || !plan->constant)
            continue;
        if (plan->pinned || plan->returned)
            MR_TRY(move_out_of_staging(program, tensor, err));
        else
            drop(program, tensor);
    }
    mr_arena_reset(&program->staging);
    return MR_OK;
}

mr_status mr_settle_constants(mr_program *program, mr_error *err)
{
    const mr_graph *graph = program->graph;
    /* These still need their operands. */
    for (int i = 0; i < graph->tensor_count; i++)
        if (program->tensor_plans[i].deferred && program->tensor_plans[i].pinned)
            MR_TRY(mr_load_constant(program, graph->tensors[i], err));
    for (int i = 0; i < graph->tensor_count; i++)
        if (program->tensor_plans[i].constant && !program->tensor_plans[i].pinned)
            drop(program, graph->tensors[i]);
    for (int i = 0; i < graph->tensor_count; i++) {
        if (program->tensor_plans[i].pinned) {
            MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
            MR_TRY(mr_load_constant(program, graph->tensors[i], err));
        }
    }
    return MR_OK;
}

static mr_status load_for_bodies(mr_program *program, const mr_node *node, mr_error *err)
{
    for (int i = 0; i < node->attr_count; i++) {
        if (node->attrs[i].type != MR_ATTR_BLOCK)
            continue;
        const mr_block *body = node->attrs[i].block;
        for (const mr_buffer *buffer = program->block_plans[body->id].buffers; buffer;
             buffer = buffer->next)
            MR_TRY(mr_load_constant(program, buffer->tensor, err));
        for (int k = 0; k < body->node_count; k++)
            MR_TRY(load_for_bodies(program, body->nodes[k], err));
    }
    return MR_OK;
}

/* The bodies are about to run, so every constant that their steps have pinned is needed now. */
static mr_status prepare_bodies(mr_program *program, const mr_node *node, mr_error *err)
{
    program->folding = true;
    MR_TRY(mr_lower_bodies(program, node, err));
    program->folding = false;
    MR_TRY(load_for_bodies(program, node, err));
    for (int i = 0; i < node->capture_count; i++)
        if (mr_plan_of(program, node->captures[i])->pinned)
            MR_TRY(mr_load_constant(program, node->captures[i], err));
    return MR_OK;
}

static mr_status compute(mr_program *program, const mr_node *node, mr_arena *lists, mr_error *err)
{
    const mr_array **inputs = mr_arena_alloc(lists, (size_t)node->input_count, sizeof(void *));
    mr_array *outputs = mr_arena_alloc(lists, (size_t)node->output_count, sizeof *outputs);
    if (!inputs || !outputs)
        return mr_no_memory(err);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? mr_value(program, node->inputs[i]) : NULL;
    MR_TRY(prepare_bodies(program, node, err));
    MR_TRY(mr_load_operands(program, node, err));
    MR_TRY(mr_node_eval(outputs, node, inputs, &program->runtime, err));
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            *mr_value(program, node->outputs[i]) = outputs[i];
            mr_plan_of(program, node->outputs[i])->constant = true;
            program->heap_bytes += mr_held_bytes(&outputs[i]);
        }
    }
    program->done[node->position] = true;
    return MR_OK;
}

/* Such a Transpose mostly feeds a product, which can pack the weight as it is, so it is computed
 * only on demand. With tied embeddings that saves a copy of the largest weight. */
static bool transposes_weight(mr_program *program, const mr_node *node)
{
    mr_axes order;
    return mr_is_transpose(&order, program, node) && node->inputs[0] &&
           node->inputs[0]->role == MR_ROLE_CONSTANT && order.count == 2 && order.at[0] == 1;
}

/* So is the float32 form of a float16 weight, which a tied embedding never needs whole. */
static bool defer_widening(mr_program *program, const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (!op || op->symbolic != MR_SYMBOLIC_CAST || node->input_count != 1 ||
        !mr_can_be_tuned(program, node))
        return false;
    mr_tensor_plan *half = mr_plan_of(program, node->inputs[0]);
    const mr_array *wide = mr_value(program, node->outputs[0]);
    if ((node->inputs[0]->role != MR_ROLE_CONSTANT && !half->transposed_from) ||
        mr_value(program, node->inputs[0])->dtype != MR_F16 || wide->dtype != MR_F32 ||
        mr_array_bytes(wide) <= 2 * MR_SMALL_WEIGHT_BYTES)
        return false;
    half->widened_as = node->outputs[0];
    mr_tensor_plan *result = mr_plan_of(program, node->outputs[0]);
    result->widened = result->constant = program->done[node->position] = true;
    return true;
}

/* Integer layers take a dequantised weight's codes, so its floats too are computed only on demand.
 * An operand that cannot be read again from the file is kept for that. */
static bool defer_dequantising(mr_program *program, const mr_node *node)
{
    const mr_integer_lowering *integer = mr_op_lowering(mr_op_find(node))->integer;
    if (!integer || !integer->dequantises || node->input_count > MAX_DEFERRED_OPERANDS ||
        !mr_can_be_tuned(program, node) ||
        !mr_dtype_in(mr_value(program, node->inputs[0])->dtype, MR_BYTE_CODES) ||
        mr_array_bytes(mr_value(program, node->outputs[0])) <= MR_SMALL_WEIGHT_BYTES)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->role != MR_ROLE_CONSTANT)
            mr_plan_of(program, node->inputs[i])->readers_left++;
    mr_tensor_plan *result = mr_plan_of(program, node->outputs[0]);
    result->deferred = result->constant = program->done[node->position] = true;
    return true;
}

/* A body may never run, so only what makes its weights ready is worth doing beforehand. */
static bool prepares_weights(const mr_program *program, const mr_node *node)
{
    int64_t bytes = MR_SMALL_WEIGHT_BYTES;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && mr_is_planned(program, node->inputs[i]))
            bytes = mr_max(bytes, mr_array_bytes(mr_value(program, node->inputs[i])));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] &&
            (!mr_is_planned(program, node->outputs[i]) ||
             mr_array_bytes(mr_value(program, node->outputs[i])) / MAX_GROWTH_IN_BODY > bytes))
            return false;
    return !mr_node_has_bodies(node);
}

mr_status mr_fold_constants(mr_program *program, const mr_node *node, mr_error *err)
{
    for (int i = 0; i < mr_node_read_count(node); i++)
        if (mr_node_read(node, i) && !mr_plan_of(program, mr_node_read(node, i))->constant)
            return MR_OK;
    if (mr_node_has_state(node))
        return MR_OK;
    if (transposes_weight(program, node)) {
        mr_plan_of(program, node->outputs[0])->transposed_from = node->inputs[0];
        mr_plan_of(program, node->inputs[0])->transposed_as = node->outputs[0];
        mr_plan_of(program, node->outputs[0])->constant = true;
        program->done[node->position] = true;
        return MR_OK;
    }
    if (defer_widening(program, node) || defer_dequantising(program, node))
        return MR_OK;
    const bool in_body = node->block->owner != NULL;
    if (in_body && !prepares_weights(program, node))
        return MR_OK;
    /* Not into staging, since after a failure the node's step needs them. */
    for (int i = 0; in_body && i < node->input_count; i++)
        MR_TRY(mr_load_constant(program, node->inputs[i], err));
    mr_arena lists = {0};
    const mr_status status = compute(program, node, &lists, err);
    mr_arena_free(&lists);
    return in_body && (status == MR_INVALID || status == MR_UNSUPPORTED) ? MR_OK : status;
}
