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

mr_status mr_rounds_begin(mr_rounds *rounds, mr_call *call, int first_carried, int carried_count,
                          mr_error *err)
{
    const mr_block *body = mr_node_block(call->node, "body");
    const int collected_count = body->output_count - carried_count;
    *rounds =
        (mr_rounds){.call = call, .first_carried = first_carried, .carried_count = carried_count};
    rounds->inputs = mr_arena_alloc(call->scratch, (size_t)body->input_count, sizeof(mr_array));
    rounds->outputs = mr_arena_alloc(call->scratch, (size_t)body->output_count, sizeof(mr_array));
    rounds->collected =
        mr_arena_alloc(call->scratch, (size_t)collected_count, sizeof(mr_collector));
    if (!rounds->inputs || !rounds->outputs || !rounds->collected)
        return mr_no_memory(err);
    rounds->body = body;
    rounds->collected_count = collected_count;
    for (int i = 0; i < collected_count; i++) {
        MR_TRY(mr_collector_begin(&rounds->collected[i],
                                  body->outputs[carried_count + i]->value.dtype, call->runtime,
                                  err));
    }
    return MR_OK;
}

void mr_rounds_end(mr_rounds *rounds)
{
    for (int i = 0; rounds->body && i < rounds->body->input_count; i++)
        mr_array_free(&rounds->inputs[i]);
    for (int i = 0; rounds->body && i < rounds->body->output_count; i++)
        mr_array_free(&rounds->outputs[i]);
    for (int i = 0; i < rounds->collected_count; i++)
        mr_array_free(&rounds->collected[i].sequence);
}

void mr_rounds_lend(mr_rounds *rounds, int input, const mr_array *array)
{
    mr_array_free(&rounds->inputs[input]);
    rounds->inputs[input] = *array;
    rounds->inputs[input].owned = false;
}

static mr_status carry(mr_rounds *rounds, int index, mr_error *err)
{
    mr_array *input = &rounds->inputs[rounds->first_carried + index];
    mr_array *output = &rounds->outputs[index];
    if (input->kind == MR_DENSE && output->kind != MR_NOTHING &&
        (output->kind != MR_DENSE || output->dtype != input->dtype))
        return mr_fail(err, MR_INVALID, "the body turns %s from %s into %s",
                       rounds->body->inputs[rounds->first_carried + index]->name,
                       mr_array_label(input).text, mr_array_label(output).text);
    mr_array_free(input);
    *input = *output;
    *output = mr_array_unknown();
    return MR_OK;
}

mr_status mr_rounds_next(mr_rounds *rounds, mr_error *err)
{
    mr_runtime *runtime = rounds->call->runtime;
    MR_TRY(mr_deadline_check(&runtime->deadline, "the run", err));
    MR_TRY(runtime->run_block(rounds->outputs, runtime, rounds->body, rounds->inputs, err));
    for (int i = 0; i < rounds->carried_count; i++)
        MR_TRY(carry(rounds, i, err));
    for (int i = 0; i < rounds->collected_count; i++) {
        /* The collectors share one allowance, which is handed round. */
        mr_collector *collector = &rounds->collected[i];
        MR_TRY(mr_collect(collector, &rounds->outputs[rounds->carried_count + i], err));
        rounds->collected[(i + 1) % rounds->collected_count].room_bytes = collector->room_bytes;
    }
    return MR_OK;
}

mr_status mr_rounds_give_carried(mr_rounds *rounds, int slot, int input, mr_error *err)
{
    mr_array *value = &rounds->inputs[input];
    const mr_array lent = *value;
    if (!lent.owned)
        MR_TRY(mr_array_clone(value, &lent, err));
    mr_call_give(rounds->call, slot, value);
    return MR_OK;
}

/* With no round to show it, an item's shape is what inference found, with 0 for what it did not. */
static mr_status give_none(mr_rounds *rounds, int slot, int index, int64_t axis, mr_error *err)
{
    const mr_tensor *output = rounds->body->outputs[rounds->carried_count + index];
    mr_array *result = rounds->call->out[slot];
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
    return mr_call_allocate(rounds->call, slot, err);
}

mr_status mr_rounds_give_stacked(mr_rounds *rounds, int slot, int index, int64_t axis,
                                 mr_error *err)
{
    if (!mr_call_output(rounds->call, slot))
        return MR_OK;
    const mr_array *items = &rounds->collected[index].sequence;
    return items->item_count > 0 ? mr_call_join(rounds->call, slot, items, axis, true, err)
                                 : give_none(rounds, slot, index, axis, err);
}
