#include "engine/op/loop_body.h"

#include "base/checked.h"

mr_status mr_expect_body(const mr_call *call, const char *name, int input_count, int output_count,
                         mr_error *err)
{
    const mr_block *body = mr_node_block(call->node, name);
    if (!body)
        return mr_fail(err, MR_INVALID, "attribute %s is missing", name);
    if (body->input_count != input_count || body->output_count < output_count)
        return mr_fail(err, MR_INVALID, "%s has %d inputs and %d outputs, but needs %d and %d",
                       name, body->input_count, body->output_count, input_count, output_count);
    return MR_OK;
}

void mr_types_from_bodies(mr_call *call)
{
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = MR_DTYPE_UNKNOWN;
}

mr_status mr_iterations_begin(mr_iterations *iterations, mr_call *call, int first_carried,
                              int carried_count, mr_error *err)
{
    const mr_block *body = mr_node_block(call->node, "body");
    const int collected_count = body->output_count - carried_count;
    *iterations = (mr_iterations){
        .call = call, .first_carried = first_carried, .carried_count = carried_count};
    iterations->inputs = mr_arena_alloc(call->scratch, (size_t)body->input_count, sizeof(mr_array));
    iterations->outputs =
        mr_arena_alloc(call->scratch, (size_t)body->output_count, sizeof(mr_array));
    iterations->collected =
        mr_arena_alloc(call->scratch, (size_t)collected_count, sizeof(mr_collector));
    if (!iterations->inputs || !iterations->outputs || !iterations->collected)
        return mr_no_memory(err);
    iterations->body = body;
    iterations->collected_count = collected_count;
    for (int i = 0; i < collected_count; i++) {
        MR_TRY(mr_collector_begin(&iterations->collected[i],
                                  body->outputs[carried_count + i]->value.dtype, call->runtime,
                                  err));
    }
    return MR_OK;
}

void mr_iterations_end(mr_iterations *iterations)
{
    for (int i = 0; iterations->body && i < iterations->body->input_count; i++)
        mr_array_free(&iterations->inputs[i]);
    for (int i = 0; iterations->body && i < iterations->body->output_count; i++)
        mr_array_free(&iterations->outputs[i]);
    for (int i = 0; i < iterations->collected_count; i++)
        mr_array_free(&iterations->collected[i].sequence);
}

void mr_iterations_lend(mr_iterations *iterations, int input, const mr_array *array)
{
    mr_array_free(&iterations->inputs[input]);
    iterations->inputs[input] = *array;
    iterations->inputs[input].owned = false;
}

static mr_status carry(mr_iterations *iterations, int index, mr_error *err)
{
    mr_array *input = &iterations->inputs[iterations->first_carried + index];
    mr_array *output = &iterations->outputs[index];
    if (input->kind == MR_DENSE && output->kind != MR_NOTHING &&
        (output->kind != MR_DENSE || output->dtype != input->dtype))
        return mr_fail(err, MR_INVALID, "the body turns %s from %s into %s",
                       iterations->body->inputs[iterations->first_carried + index]->name,
                       mr_array_label(input).text, mr_array_label(output).text);
    mr_array_free(input);
    *input = *output;
    *output = mr_array_unknown();
    return MR_OK;
}

mr_status mr_iterations_next(mr_iterations *iterations, mr_error *err)
{
    mr_runtime *runtime = iterations->call->runtime;
    MR_TRY(mr_deadline_check(&runtime->deadline, "the run", err));
    MR_TRY(runtime->run_block(iterations->outputs, runtime, iterations->body, iterations->inputs,
                              err));
    for (int i = 0; i < iterations->carried_count; i++)
        MR_TRY(carry(iterations, i, err));
    for (int i = 0; i < iterations->collected_count; i++) {
        /* The collectors share one memory limit. */
        mr_collector *collector = &iterations->collected[i];
        MR_TRY(mr_collect(collector, &iterations->outputs[iterations->carried_count + i], err));
        iterations->collected[(i + 1) % iterations->collected_count].room_bytes =
            collector->room_bytes;
    }
    return MR_OK;
}

mr_status mr_iterations_give_carried(mr_iterations *iterations, int slot, int input, mr_error *err)
{
    mr_array *value = &iterations->inputs[input];
    const mr_array lent = *value;
    if (!lent.owned)
        MR_TRY(mr_array_clone(value, &lent, err));
    mr_call_give(iterations->call, slot, value);
    return MR_OK;
}

/* Without an iteration, an item has its inferred shape, with 0 for each unknown dimension. */
static mr_status give_none(mr_iterations *iterations, int slot, int index, int64_t axis,
                           mr_error *err)
{
    const mr_tensor *output = iterations->body->outputs[iterations->carried_count + index];
    mr_array *result = iterations->call->out[slot];
    result->dtype = output->value.dtype;
    result->shape = output->value.shape;
    if (result->dtype == MR_DTYPE_UNKNOWN)
        return mr_fail(err, MR_INVALID, "the body never ran, and the type of %s is not declared",
                       output->name);
    if (result->shape.rank < 0 || result->shape.rank == MR_MAX_RANK) {
        result->shape.rank = 0;
        axis = 0;
    }
    for (int i = 0; i < result->shape.rank; i++)
        result->shape.dims[i] = mr_max(result->shape.dims[i], 0);
    int at;
    MR_TRY(mr_axis(&at, axis, result->shape.rank + 1, err));
    mr_shape_insert_axis(&result->shape, at, 0);
    return mr_call_allocate(iterations->call, slot, err);
}

mr_status mr_iterations_give_stacked(mr_iterations *iterations, int slot, int index, int64_t axis,
                                     mr_error *err)
{
    if (!mr_call_output(iterations->call, slot))
        return MR_OK;
    const mr_array *items = &iterations->collected[index].sequence;
    return items->item_count > 0 ? mr_call_join(iterations->call, slot, items, axis, true, err)
                                 : give_none(iterations, slot, index, axis, err);
}
