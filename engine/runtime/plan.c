/* Planning takes two walks through the main block. The first infers shapes from the real inputs
 * and folds constants. The second lowers each remaining node in the first way that suits it. */
#include <stddef.h>
#include <string.h>

#include "base/budget.h"
#include "engine/runtime/program.h"

mr_status mr_program_call(mr_call *call, mr_program *program, const mr_node *node, mr_arena *lists,
                          mr_error *err)
{
    MR_TRY(mr_call_open(call, node, lists, err));
    call->scratch = &program->scratch;
    call->runtime = &program->runtime;
    for (int i = 0; i < call->in_count; i++)
        call->in[i] = node->inputs[i] ? mr_value(program, node->inputs[i]) : NULL;
    for (int i = 0; i < call->out_count; i++)
        call->out[i] = node->outputs[i] ? mr_value(program, node->outputs[i]) : NULL;
    return MR_OK;
}

bool mr_is_planned(const mr_program *program, const mr_tensor *tensor)
{
    const mr_array *value = mr_value(program, tensor);
    return value->kind == MR_DENSE && !value->optional && mr_shape_known(&value->shape) &&
           mr_dtype_in(value->dtype, MR_MOVABLE | MR_PACKED) && mr_array_bytes(value) >= 0;
}

bool mr_is_transpose(mr_axes *order, mr_program *program, const mr_node *node)
{
    const mr_lowering *lowering = mr_op_lowering(mr_op_find(node));
    mr_call call;
    mr_error ignored;
    return lowering->permutation && node->output_count == 1 && node->outputs[0] &&
           mr_is_planned(program, node->outputs[0]) &&
           mr_program_call(&call, program, node, &program->scratch, &ignored) == MR_OK &&
           lowering->permutation(order, &call, &ignored) == MR_OK;
}

mr_status mr_add_step(mr_program *program, const mr_step *step, mr_error *err)
{
    mr_block_plan *block_plan = program->current;
    if (!mr_arena_grow(&program->plan_arena, &block_plan->steps, (size_t)block_plan->count,
                       sizeof *step))
        return mr_no_memory(err);
    block_plan->steps[block_plan->count++] = *step;
    return MR_OK;
}

static bool has_elements(const mr_program *program, const mr_tensor *tensor)
{
    const mr_array *value = mr_value(program, tensor);
    return mr_is_planned(program, tensor) && mr_dtype_in(value->dtype, MR_MOVABLE) &&
           mr_shape_count(&value->shape) > 0;
}

static bool can_be_tuned(const mr_program *program, const mr_node *node)
{
    if (program->options.own_buffers || program->options.run_node || node->input_count == 0 ||
        !node->inputs[0] || node->output_count == 0 || !node->outputs[0] ||
        mr_node_has_bodies(node))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !mr_is_planned(program, node->inputs[i]))
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !has_elements(program, node->outputs[i]))
            return false;
    return has_elements(program, node->inputs[0]);
}

static mr_status lower(mr_program *program, const mr_node *node, mr_error *err)
{
    static mr_status (*const lowerings[])(mr_program *, const mr_call *, mr_error *) = {
        mr_lower_view, mr_lower_concat, mr_lower_product, mr_lower_layer, mr_lower_elementwise};
    if (can_be_tuned(program, node)) {
        mr_call call;
        MR_TRY(mr_program_call(&call, program, node, &program->scratch, err));
        MR_TRY(mr_call_supported(&call, err));
        for (size_t i = 0; i < MR_COUNT(lowerings); i++) {
            MR_TRY(lowerings[i](program, &call, err));
            if (program->done[node->position])
                return MR_OK;
        }
    }
    return mr_lower_plain(program, node, err);
}

/* Makes each heap buffer of the block end after its last step. */
static void schedule_releases(mr_program *program, mr_block_plan *block_plan)
{
    const mr_block *block = block_plan->block;
    for (int i = 0; i < block->node_count; i++) {
        for (int k = 0; k < block->nodes[i]->output_count; k++) {
            const mr_tensor *result = block->nodes[i]->outputs[k];
            const mr_view *view = result ? mr_plan_of(program, result)->view : NULL;
            if (!view || view->buffer->kind != MR_BUFFER_HEAP || view->buffer->tensor != result)
                continue;
            mr_buffer *buffer = view->buffer;
            mr_buffer **list = buffer->last < block_plan->count
                                   ? &block_plan->steps[buffer->last].released
                                   : &block_plan->released;
            buffer->next_released = *list;
            *list = buffer;
        }
    }
}

/* Inference has left data in the results that are the same in every iteration. */
static bool was_folded(mr_program *program, const mr_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !mr_value(program, node->outputs[i])->data)
            return mr_node_is_constant(node);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            mr_plan_of(program, node->outputs[i])->constant = true;
    return true;
}

static mr_status lower_body(mr_program *program, const mr_block *body, mr_error *err)
{
    program->current = &program->block_plans[body->id];
    program->current->block = body;
    for (int i = 0; i < body->node_count; i++) {
        const mr_node *node = body->nodes[i];
        const mr_status status =
            was_folded(program, node) ? MR_OK : mr_lower_plain(program, node, err);
        if (status != MR_OK)
            return mr_fail_at(err, status, node);
    }
    for (int i = 0; i < body->output_count; i++) {
        if (body->outputs[i]->block != body)
            continue;
        const mr_view *view = mr_view_of(program, body->outputs[i]);
        if (!view)
            return mr_no_memory(err);
        mr_use_view(program, view);
    }
    schedule_releases(program, program->current);
    return MR_OK;
}

mr_status mr_lower_bodies(mr_program *program, const mr_node *node, mr_error *err)
{
    mr_block_plan *outer = program->current;
    mr_status status = MR_OK;
    for (int i = 0; status == MR_OK && i < node->attr_count; i++)
        if (node->attrs[i].type == MR_ATTR_BLOCK)
            status = lower_body(program, node->attrs[i].block, err);
    program->current = outer;
    return status;
}

static mr_status begin(mr_program *program, mr_error *err)
{
    const mr_graph *graph = program->graph;
    mr_arena *arena = &program->plan_arena;
    mr_reserve_huge_pages(program, arena);
    mr_reserve_huge_pages(program, &program->staging);
    MR_TRY(mr_inference_begin(&program->inference, graph, arena, err));
    program->tensor_plans =
        mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof *program->tensor_plans);
    program->eliminated =
        mr_arena_alloc(arena, (size_t)graph->node_count, sizeof *program->eliminated);
    program->done = mr_arena_alloc(arena, (size_t)graph->node_count, sizeof *program->done);
    program->block_plans = mr_arena_alloc(arena, (size_t)graph->block_count, sizeof(mr_block_plan));
    program->results = mr_arena_alloc(arena, program->returned_count, sizeof *program->results);
    if (!program->tensor_plans || !program->eliminated || !program->done || !program->block_plans ||
        !program->results)
        return mr_no_memory(err);
    program->values = program->inference.values;
    program->current = &program->block_plans[graph->main->id];
    program->current->block = graph->main;
    return MR_OK;
}

static void seed_values(mr_program *program, const mr_feed *feeds, size_t count)
{
    const mr_graph *graph = program->graph;
    for (int i = 0; i < graph->tensor_count; i++) {
        if (graph->tensors[i]->role == MR_ROLE_CONSTANT) {
            program->tensor_plans[i].constant = true;
            program->values[i] = graph->tensors[i]->value;
        }
    }
    for (size_t i = 0; i < count; i++) {
        mr_array *value = mr_value(program, feeds[i].tensor);
        mr_plan_of(program, feeds[i].tensor)->constant = false;
        *value = mr_array_unknown();
        value->kind = feeds[i].array.kind;
        value->dtype = feeds[i].array.dtype;
        if (value->kind == MR_DENSE)
            value->shape = feeds[i].array.shape;
        else
            value->item_count = MR_UNKNOWN;
    }
    for (size_t i = 0; i < program->returned_count; i++)
        mr_plan_of(program, program->returned[i])->returned = true;
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        for (int k = 0; k < mr_node_read_count(node); k++)
            if (mr_node_read(node, k))
                mr_plan_of(program, mr_node_read(node, k))->readers_left++;
    }
}

static mr_status infer_and_fold(mr_program *program, mr_error *err)
{
    const mr_block *block = program->graph->main;
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
        MR_TRY(mr_infer_node(&program->inference, node, err));
        if (was_folded(program, node))
            program->done[node->position] = true;
        else
            MR_TRY(mr_fold_constants(program, node, err));
        program->eliminated[node->position] = program->done[node->position];
        if (program->eliminated[node->position])
            MR_TRY(mr_finish_reads(program, node, err));
    }
    return MR_OK;
}

static bool changes_nothing(const mr_program *program, const mr_node *node)
{
    return mr_node_only_copies(program->graph, node) && node->output_count == 1 &&
           can_be_tuned(program, node) && !mr_plan_of(program, node->inputs[0])->constant &&
           mr_shape_same(&mr_value(program, node->inputs[0])->shape,
                         &mr_value(program, node->outputs[0])->shape);
}

/* The copies that `fix` adds would otherwise stand in the middle of fused steps. */
static mr_status bypass_copies(mr_program *program, mr_error *err)
{
    const mr_block *block = program->graph->main;
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        if (program->eliminated[node->position] || !changes_nothing(program, node))
            continue;
        mr_tensor_plan *operand = mr_plan_of(program, node->inputs[0]);
        mr_tensor_plan *result = mr_plan_of(program, node->outputs[0]);
        operand->readers_left += result->readers_left;
        operand->returned = operand->returned || result->returned;
        result->original = mr_original(program, node->inputs[0]);
        program->eliminated[node->position] = program->done[node->position] = true;
        MR_TRY(mr_finish_reads(program, node, err));
    }
    return MR_OK;
}

static mr_status list_readers(mr_program *program, mr_error *err)
{
    const mr_block *block = program->graph->main;
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        for (int k = 0; !program->done[node->position] && k < mr_node_read_count(node); k++) {
            if (!mr_node_read(node, k))
                continue;
            mr_tensor_plan *plan = mr_plan_of(program, mr_node_read(node, k));
            if (!plan->readers)
                plan->readers = mr_arena_alloc(&program->plan_arena, (size_t)plan->readers_left,
                                               sizeof(mr_node *));
            if (!plan->readers)
                return mr_no_memory(err);
            plan->readers[plan->reader_count++] = node;
        }
    }
    return MR_OK;
}

static mr_status lower_main_block(mr_program *program, mr_error *err)
{
    const mr_block *block = program->graph->main;
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        if (program->eliminated[node->position])
            continue;
        MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
        const mr_status status = program->done[node->position] ? MR_OK : lower(program, node, err);
        if (status != MR_OK)
            return mr_fail_at(err, status, node);
        program->done[node->position] = true;
        MR_TRY(mr_finish_reads(program, node, err));
        mr_arena_reset(&program->scratch);
    }
    return MR_OK;
}

/* All copies come first, so that the results' lifetimes then reach beyond the last step. */
static mr_status make_returned_views(mr_program *program, mr_error *err)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < program->returned_count; i++) {
            const mr_tensor *tensor = program->returned[i];
            mr_view *view;
            MR_TRY(mr_view_in_format(&view, program, tensor->producer, tensor, MR_ROW_MAJOR, err));
            program->results[i] = mr_use_view(program, view);
        }
    }
    return MR_OK;
}

static mr_status make_plan(mr_program *program, const mr_feed *feeds, size_t count, mr_error *err)
{
    MR_TRY(begin(program, err));
    seed_values(program, feeds, count);
    MR_TRY(infer_and_fold(program, err));
    MR_TRY(bypass_copies(program, err));
    MR_TRY(list_readers(program, err));
    mr_choose_formats(program);
    MR_TRY(lower_main_block(program, err));
    MR_TRY(make_returned_views(program, err));
    schedule_releases(program, program->current);
    mr_staging_to_scratch(program);
    MR_TRY(mr_settle_constants(program, err));
    if (program->options.profile) {
        program->profile = mr_arena_alloc(&program->plan_arena, (size_t)program->current->count,
                                          sizeof *program->profile);
        if (!program->profile)
            return mr_no_memory(err);
    }
    MR_TRY(mr_budget_check(err));
    return mr_plan_memory(program, err);
}

mr_status mr_program_plan(mr_program *program, const mr_feed *feeds, size_t count, mr_error *err)
{
    mr_program_forget_plan(program);
    const mr_status status = make_plan(program, feeds, count, err);
    if (status != MR_OK)
        mr_program_forget_plan(program);
    return status;
}

void mr_program_forget_plan(mr_program *program)
{
    for (int i = 0; program->values && i < program->graph->tensor_count; i++)
        mr_release(program, &program->values[i]);
    mr_release(program, &program->arena);
    mr_inference_end(&program->inference);
    mr_arena_free(&program->staging);
    mr_arena_free(&program->plan_arena);
    const size_t start = offsetof(mr_program, plan_arena);
    memset((char *)program + start, 0, sizeof *program - start);
}
