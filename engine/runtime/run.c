/* Running a planned program, and handing its results to the caller. */
#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/runtime/program.h"

enum {
    NAN_BLOCK = 4096
};

static void release_all(mr_program *program, const mr_buffer *buffer)
{
    for (; buffer; buffer = buffer->next_released)
        mr_release(program, buffer->holder);
}

/* Leaves one page that holds as much as any step has taken, so that later runs allocate nothing. */
static void reset_scratch(mr_arena *scratch)
{
    const size_t held_bytes = scratch->held_bytes;
    mr_arena_reset(scratch);
    if (scratch->held_bytes < held_bytes) {
        mr_arena_free(scratch);
        (void)mr_arena_buffer(scratch, held_bytes, 1);
        mr_arena_reset(scratch);
    }
}

static mr_status run_steps(mr_program *program, const mr_block_plan *block_plan,
                           mr_step_profile *profile, mr_error *err)
{
    for (int i = 0; i < block_plan->count; i++) {
        const mr_step *step = &block_plan->steps[i];
        MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
        const double start = profile ? mr_now() : 0;
        mr_status status = step->run(step->work, program, err);
        if (status == MR_OK)
            status = mr_budget_check(err);
        reset_scratch(&program->scratch);
        if (status == MR_UNSUPPORTED && !mr_node_has_bodies(step->node))
            mr_error_prefix(err, "not supported");
        if (status != MR_OK)
            return mr_fail_at(err, status, step->node);
        release_all(program, step->released);
        const double seconds = profile ? mr_now() - start : 0;
        if (profile && (!profile[i].node || seconds < profile[i].seconds))
            profile[i] =
                (mr_step_profile){mr_file_node(step->node), step->kernel, seconds, step->flops};
    }
    return MR_OK;
}

/* Gives `value` the ownership that `holder` has of its data. The holder still points at the data,
 * so a result that stands twice is moved once and then copied. */
static mr_status move(mr_array *out, mr_program *program, const mr_array *value, mr_array *holder)
{
    program->heap_bytes -= mr_held_bytes(holder);
    holder->owned = false;
    *out = *value;
    out->owned = true;
    return MR_OK;
}

static mr_status copy(mr_array *out, const mr_program *program, const mr_array *value,
                      mr_error *err)
{
    if (value->kind == MR_DENSE)
        MR_TRY(mr_check_memory(program, mr_array_bytes(value), "an output", err));
    return mr_array_clone(out, value, err);
}

static mr_status take_output(mr_array *out, mr_program *program, const mr_block_plan *block_plan,
                             size_t index, mr_error *err)
{
    const mr_tensor *tensor = block_plan->returned[index];
    const mr_address address = block_plan->results[index];
    const mr_buffer *buffer = mr_buffer_root(address.buffer);
    mr_array value = *mr_value(program, tensor);
    if (value.kind == MR_DENSE)
        value.data = mr_at(address);
    const bool fills = buffer->kind == MR_BUFFER_OUTPUT
                           ? buffer->size_bytes == mr_array_bytes(&value)
                           : buffer->kind == MR_BUFFER_HEAP && buffer->tensor->id == tensor->id;
    return fills && buffer->block_plan == block_plan && buffer->holder->owned
               ? move(out, program, &value, buffer->holder)
               : copy(out, program, &value, err);
}

static mr_status allocate_outputs(mr_program *program, const mr_block_plan *block_plan,
                                  mr_error *err)
{
    for (size_t i = 0; i < block_plan->returned_count; i++) {
        const mr_buffer *buffer = mr_buffer_root(block_plan->results[i].buffer);
        if (buffer->kind != MR_BUFFER_OUTPUT || buffer->holder->owned)
            continue;
        const mr_array type = *buffer->holder;
        const mr_node *producer =
            buffer->tensor->producer ? buffer->tensor->producer : block_plan->returned[i]->producer;
        const mr_status status =
            mr_check_memory(program, buffer->size_bytes, mr_array_label(&type).text, err);
        if (status != MR_OK)
            return mr_fail_at(err, status, producer);
        MR_TRY(mr_array_new(buffer->holder, type.dtype, &type.shape, err));
        program->heap_bytes += buffer->size_bytes;
    }
    return MR_OK;
}

static mr_status lend_inputs(mr_program *program, const mr_block_plan *block_plan,
                             const mr_array *inputs, mr_error *err)
{
    const mr_block *block = block_plan->block;
    for (int i = 0; i < block->input_count; i++) {
        const mr_array *planned = block_plan->inputs[i];
        if (planned && (inputs[i].kind != MR_DENSE || inputs[i].dtype != planned->dtype ||
                        !mr_shape_same(&inputs[i].shape, &planned->shape)))
            return mr_fail(err, MR_INVALID, "%s is %s, where the operands implied %s",
                           block->inputs[i]->name, mr_array_label(&inputs[i]).text,
                           mr_array_label(planned).text);
        mr_array *value = mr_value(program, block->inputs[i]);
        *value = inputs[i];
        value->owned = false;
    }
    return MR_OK;
}

mr_status mr_program_run_block(mr_array *outputs, mr_runtime *runtime, const mr_block *block,
                               const mr_array *inputs, mr_error *err)
{
    mr_program *program = (mr_program *)runtime;
    const mr_block_plan *block_plan = &program->block_plans[block->id];
    MR_TRY(lend_inputs(program, block_plan, inputs, err));
    MR_TRY(mr_allocate_arena(program, block_plan, err));
    MR_TRY(allocate_outputs(program, block_plan, err));
    mr_status status = run_steps(program, block_plan, NULL, err);
    size_t taken = 0;
    while (status == MR_OK && taken < block_plan->returned_count) {
        status = take_output(&outputs[taken], program, block_plan, taken, err);
        taken += status == MR_OK;
    }
    while (status != MR_OK && taken > 0)
        mr_array_free(&outputs[--taken]);
    release_all(program, block_plan->released);
    return status;
}

static void canonicalise_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const mr_array *array = context;
    const int64_t first = begin * NAN_BLOCK;
    mr_canonicalise_nans((char *)array->data + first * mr_dtype_bits(array->dtype) / 8,
                         array->dtype,
                         mr_min(end * NAN_BLOCK, mr_shape_count(&array->shape)) - first);
}

static void canonicalise(mr_pool *pool, mr_array *array)
{
    for (int64_t i = 0; array->kind == MR_SEQUENCE && i < array->item_count; i++)
        canonicalise(pool, &array->items[i]);
    if (array->kind == MR_DENSE && mr_dtype_is_float(array->dtype))
        mr_pool_for(pool, mr_ceil_div(mr_shape_count(&array->shape), NAN_BLOCK), NAN_BLOCK,
                    canonicalise_blocks, array);
}

static mr_status return_output(mr_tensor_map *outputs, mr_program *program, size_t index,
                               mr_error *err)
{
    const mr_tensor *tensor = program->returned[index];
    mr_array result;
    MR_TRY(take_output(&result, program, program->current, index, err));
    if (tensor->declared)
        result.optional = tensor->declared->optional || result.kind == MR_NOTHING;
    canonicalise(program->runtime.pool, &result);
    return mr_tensor_map_add(outputs, tensor->name, &result, err);
}

mr_status mr_program_run(mr_tensor_map *outputs, mr_program *program, const mr_feed *feeds,
                         size_t count, mr_error *err)
{
    for (size_t i = 0; i < count; i++)
        *mr_value(program, feeds[i].tensor) = feeds[i].array;
    mr_status status = allocate_outputs(program, program->current, err);
    if (status == MR_OK)
        status = run_steps(program, program->current, program->profile, err);
    for (size_t i = 0; status == MR_OK && i < program->returned_count; i++)
        status = return_output(outputs, program, i, err);
    release_all(program, program->current->released);
    if (status == MR_OK)
        return MR_OK;

    for (int i = 0; i < program->graph->block_count; i++)
        for (const mr_buffer *buffer = program->block_plans[i].buffers; buffer;
             buffer = buffer->next)
            if (buffer->kind == MR_BUFFER_HEAP || buffer->kind == MR_BUFFER_OUTPUT)
                mr_release(program, buffer->holder);
    return status;
}
