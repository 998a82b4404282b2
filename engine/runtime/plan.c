/* Planning takes two walks through the expanded graph. The first infers shapes from the real inputs
 * and folds constants. The second lowers each remaining node in the first way that suits it. */
#include <stddef.h>
#include <string.h>

#include "base/budget.h"
#include "engine/runtime/expand.h"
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

bool mr_can_be_tuned(const mr_program *program, const mr_node *node)
{
    if (program->options.own_buffers || program->options.run_node || program->folding ||
        node->input_count == 0 || !node->inputs[0] || node->output_count == 0 ||
        !node->outputs[0] || mr_node_has_bodies(node))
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
        mr_lower_embedding, mr_lower_view,  mr_lower_concat,
        mr_lower_product,   mr_lower_layer, mr_lower_elementwise};
    MR_TRY(mr_lower_integer(program, node, err));
    if (program->done[node->position])
        return MR_OK;
    if (mr_can_be_tuned(program, node)) {
        mr_call call;
        MR_TRY(mr_program_call(&call, program, node, &program->scratch, err));
        const mr_status status = mr_call_supported(&call, err);
        /* A body may never run, so its plain step is left to fail. */
        if (status != MR_OK && !(status == MR_UNSUPPORTED && node->block->owner))
            return status;
        for (size_t i = 0; status == MR_OK && i < MR_COUNT(lowerings); i++) {
            MR_TRY(lowerings[i](program, &call, err));
            if (program->done[node->position])
                return MR_OK;
        }
    }
    return mr_lower_plain(program, node, err);
}

/* Makes each heap buffer of the block end after its last step. */
static void schedule_releases(mr_block_plan *block_plan)
{
    for (mr_buffer *buffer = block_plan->buffers; buffer; buffer = buffer->next) {
        if (buffer->kind != MR_BUFFER_HEAP)
            continue;
        mr_buffer **list = buffer->last < block_plan->count
                               ? &block_plan->steps[buffer->last].released
                               : &block_plan->released;
        buffer->next_released = *list;
        *list = buffer;
    }
}

/* Inference has left data in the results that are the same in every iteration. */
static bool was_folded(mr_program *program, const mr_node *node)
{
    if (mr_node_has_state(node))
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !mr_value(program, node->outputs[i])->data)
            return mr_node_is_constant(node);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            mr_plan_of(program, node->outputs[i])->constant = true;
    return true;
}

static mr_status note_inputs(mr_program *program, mr_block_plan *block_plan, mr_error *err)
{
    const mr_block *block = block_plan->block;
    mr_arena *arena = &program->plan_arena;
    block_plan->inputs = mr_arena_alloc(arena, (size_t)block->input_count, sizeof(mr_array *));
    if (!block_plan->inputs)
        return mr_no_memory(err);
    for (int i = 0; i < block->input_count; i++) {
        if (!mr_is_planned(program, block->inputs[i]))
            continue;
        block_plan->inputs[i] =
            mr_arena_copy(arena, mr_value(program, block->inputs[i]), sizeof(mr_array));
        if (!block_plan->inputs[i])
            return mr_no_memory(err);
    }
    return MR_OK;
}

static mr_status lower_nodes(mr_program *program, const mr_block *block, mr_error *err)
{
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
static mr_status make_returned_views(mr_program *program, mr_block_plan *block_plan, mr_error *err)
{
    block_plan->results =
        mr_arena_alloc(&program->plan_arena, block_plan->returned_count, sizeof(mr_address));
    if (!block_plan->results)
        return mr_no_memory(err);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < block_plan->returned_count; i++) {
            const mr_tensor *tensor = block_plan->returned[i];
            mr_view *view;
            MR_TRY(mr_view_in_format(&view, program, tensor->producer, tensor, MR_ROW_MAJOR, err));
            block_plan->results[i] = mr_use_view(program, view);
        }
    }
    return MR_OK;
}

/* Leaves the block as the current one. */
static mr_status lower_block(mr_program *program, const mr_block *block, mr_error *err)
{
    mr_block_plan *block_plan = &program->block_plans[block->id];
    *block_plan = (mr_block_plan){
        .block = block,
        .open = true,
        .returned = block->owner ? (const mr_tensor *const *)block->outputs : program->returned,
        .returned_count = block->owner ? (size_t)block->output_count : program->returned_count,
        .arena = program->arenas};
    for (const mr_block *outer = block; outer->owner; outer = outer->owner->block)
        block_plan->arena++;
    program->current = block_plan;
    MR_TRY(note_inputs(program, block_plan, err));
    MR_TRY(lower_nodes(program, block, err));
    MR_TRY(make_returned_views(program, block_plan, err));
    block_plan->open = false;
    schedule_releases(block_plan);
    return mr_plan_memory(program, block_plan, err);
}

mr_status mr_lower_bodies(mr_program *program, const mr_node *node, mr_error *err)
{
    mr_block_plan *outer = program->current;
    mr_status status = MR_OK;
    for (int i = 0; status == MR_OK && i < node->attr_count; i++)
        if (node->attrs[i].type == MR_ATTR_BLOCK)
            status = lower_block(program, node->attrs[i].block, err);
    program->current = outer;
    return status;
}

static mr_status begin_inference(mr_program *program, const mr_feed *feeds, size_t count,
                                 mr_error *err)
{
    const mr_graph *graph = program->graph;
    MR_TRY(mr_inference_begin(&program->inference, graph, &program->plan_arena, err));
    mr_array *values = program->inference.values;
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->role == MR_ROLE_CONSTANT)
            values[i] = graph->tensors[i]->value;
    for (size_t i = 0; i < count; i++) {
        mr_array *value = &values[feeds[i].tensor->id];
        *value = mr_array_unknown();
        value->kind = feeds[i].array.kind;
        value->dtype = feeds[i].array.dtype;
        if (value->kind == MR_DENSE)
            value->shape = feeds[i].array.shape;
        else
            value->item_count = MR_UNKNOWN;
    }
    return MR_OK;
}

/* A caller who takes over the running of nodes, or wants none tuned, gets the file's own. */
static mr_status expand(mr_program *program, const mr_feed *feeds, size_t count, mr_error *err)
{
    const mr_block *block = program->source->main;
    if (program->options.own_buffers || program->options.run_node ||
        !mr_graph_expands(program->source))
        return MR_OK;
    MR_TRY(begin_inference(program, feeds, count, err));
    for (int i = 0; i < block->node_count; i++) {
        MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
        MR_TRY(mr_infer_node(&program->inference, block->nodes[i], err));
    }
    MR_TRY(mr_graph_expand(&program->expanded, program->source, program->inference.values,
                           program->returned, program->returned_count, &program->runtime, err));
    mr_inference_end(&program->inference);
    program->graph = program->expanded;
    return MR_OK;
}

static mr_status begin(mr_program *program, const mr_feed *feeds, size_t count, mr_error *err)
{
    const mr_graph *graph = program->graph;
    mr_arena *arena = &program->plan_arena;
    MR_TRY(begin_inference(program, feeds, count, err));
    program->tensor_plans =
        mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof *program->tensor_plans);
    program->eliminated =
        mr_arena_alloc(arena, (size_t)graph->node_count, sizeof *program->eliminated);
    program->done = mr_arena_alloc(arena, (size_t)graph->node_count, sizeof *program->done);
    program->block_plans = mr_arena_alloc(arena, (size_t)graph->block_count, sizeof(mr_block_plan));
    /* No block is deeper than there are blocks. */
    program->arenas = mr_arena_alloc(arena, (size_t)graph->block_count, sizeof(mr_array));
    if (!program->tensor_plans || !program->eliminated || !program->done || !program->block_plans ||
        !program->arenas)
        return mr_no_memory(err);
    program->values = program->inference.values;
    program->current = &program->block_plans[graph->main->id];
    return MR_OK;
}

static void seed_plans(mr_program *program, const mr_feed *feeds, size_t count)
{
    const mr_graph *graph = program->graph;
    for (int i = 0; i < graph->tensor_count; i++)
        program->tensor_plans[i].constant = graph->tensors[i]->role == MR_ROLE_CONSTANT;
    for (size_t i = 0; i < count; i++)
        mr_plan_of(program, feeds[i].tensor)->constant = false;
    for (size_t i = 0; i < program->returned_count; i++)
        mr_plan_of(program, program->returned[i])->returned = true;
    for (int i = 0; i < graph->block_count; i++)
        for (int k = 0; k < graph->blocks[i]->output_count; k++)
            mr_plan_of(program, graph->blocks[i]->outputs[k])->returned = true;
    for (int i = 0; i < graph->node_count; i++)
        for (int k = 0; k < graph->nodes[i]->input_count; k++)
            if (graph->nodes[i]->inputs[k])
                mr_plan_of(program, graph->nodes[i]->inputs[k])->readers_left++;
}

/* Inferring a node infers its bodies too. */
static mr_status infer_and_fold(mr_program *program, const mr_block *block, mr_error *err)
{
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
        if (!block->owner)
            MR_TRY(mr_infer_node(&program->inference, node, err));
        for (int k = 0; k < node->attr_count; k++)
            if (node->attrs[k].type == MR_ATTR_BLOCK)
                MR_TRY(infer_and_fold(program, node->attrs[k].block, err));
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
           mr_can_be_tuned(program, node) && !mr_plan_of(program, node->inputs[0])->constant &&
           mr_shape_same(&mr_value(program, node->inputs[0])->shape,
                         &mr_value(program, node->outputs[0])->shape);
}

/* The copies that `fix` adds would otherwise stand in the middle of fused steps. */
static mr_status bypass_copies(mr_program *program, mr_error *err)
{
    for (int i = 0; i < program->graph->node_count; i++) {
        const mr_node *node = program->graph->nodes[i];
        if (program->done[node->position] || !changes_nothing(program, node))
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
    for (int i = 0; i < program->graph->node_count; i++) {
        const mr_node *node = program->graph->nodes[i];
        for (int k = 0; !program->done[node->position] && k < node->input_count; k++) {
            if (!node->inputs[k])
                continue;
            mr_tensor_plan *plan = mr_plan_of(program, node->inputs[k]);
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

static mr_status make_plan(mr_program *program, const mr_feed *feeds, size_t count, mr_error *err)
{
    mr_reserve_huge_pages(program, &program->plan_arena);
    mr_reserve_huge_pages(program, &program->staging);
    MR_TRY(expand(program, feeds, count, err));
    MR_TRY(begin(program, feeds, count, err));
    seed_plans(program, feeds, count);
    MR_TRY(infer_and_fold(program, program->graph->main, err));
    MR_TRY(bypass_copies(program, err));
    MR_TRY(list_readers(program, err));
    mr_choose_formats(program);
    MR_TRY(lower_block(program, program->graph->main, err));
    mr_staging_to_scratch(program);
    MR_TRY(mr_settle_constants(program, err));
    if (program->options.profile) {
        program->profile = mr_arena_alloc(&program->plan_arena, (size_t)program->current->count,
                                          sizeof *program->profile);
        if (!program->profile)
            return mr_no_memory(err);
    }
    MR_TRY(mr_budget_check(err));
    return mr_allocate_arena(program, program->current, err);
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
    for (int i = 0; program->values && i < program->graph->block_count; i++)
        mr_release(program, &program->arenas[i]);
    mr_inference_end(&program->inference);
    mr_graph_free(program->expanded);
    program->graph = program->source;
    mr_arena_free(&program->staging);
    mr_arena_free(&program->plan_arena);
    const size_t start = offsetof(mr_program, plan_arena);
    memset((char *)program + start, 0, sizeof *program - start);
}
