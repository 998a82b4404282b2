/* TFLite's IF, WHILE and composites. Unlike ONNX's, their bodies are given all that they use as
 * inputs. */
#include "engine/graph/convert.h"
#include "engine/op/loop_body.h"
#include "engine/ops/tflite/tflite.h"

static mr_status read_condition(bool *out, const mr_array *condition, mr_error *err)
{
    if (condition->dtype != MR_BOOL || mr_shape_count(&condition->shape) != 1)
        return mr_fail(err, MR_INVALID, "the condition must be one bool, but is %s",
                       mr_array_label(condition).text);
    *out = mr_get_int(condition->data, MR_BOOL, 0) != 0;
    return MR_OK;
}

static mr_status infer_if(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_body(call, "then", call->in_count - 1, call->out_count, err));
    return mr_expect_body(call, "else", call->in_count - 1, call->out_count, err);
}

/* On the operands from `first`. */
static mr_status run_body(mr_call *call, const char *name, int first, mr_error *err)
{
    const mr_block *body = mr_node_block(call->node, name);
    mr_array *inputs = mr_arena_alloc(call->scratch, (size_t)body->input_count, sizeof *inputs);
    mr_array *outputs = mr_arena_alloc(call->scratch, (size_t)body->output_count, sizeof *outputs);
    if (!inputs || !outputs)
        return mr_no_memory(err);
    for (int i = 0; i < body->input_count; i++) {
        inputs[i] = *call->in[first + i];
        inputs[i].owned = false;
    }
    MR_TRY(call->runtime->run_block(outputs, call->runtime, body, inputs, err));
    for (int i = 0; i < body->output_count; i++)
        mr_call_give(call, i, &outputs[i]);
    return MR_OK;
}

static mr_status run_if(mr_call *call, mr_error *err)
{
    bool holds = false;
    MR_TRY(read_condition(&holds, call->in[0], err));
    return run_body(call, holds ? "then" : "else", 1, err);
}

static mr_status supports_composite(const mr_call *call, mr_error *err)
{
    return mr_node_block(call->node, "decomposition")
               ? MR_OK
               : mr_fail(err, MR_UNSUPPORTED, MR_TFLITE_REIMPORT, "the subgraph that it calls");
}

static mr_status infer_composite(mr_call *call, mr_error *err)
{
    return mr_expect_body(call, "decomposition", call->in_count, call->out_count, err);
}

static mr_status run_composite(mr_call *call, mr_error *err)
{
    return run_body(call, "decomposition", 0, err);
}

static mr_status infer_while(mr_call *call, mr_error *err)
{
    if (call->out_count != call->in_count)
        return mr_fail(err, MR_INVALID, "it must have one result for each operand");
    MR_TRY(mr_expect_body(call, "cond", call->in_count, 1, err));
    MR_TRY(mr_expect_body(call, "body", call->in_count, call->in_count, err));
    if (mr_node_block(call->node, "cond")->output_count != 1)
        return mr_fail(err, MR_INVALID, "its condition must have one output");
    return MR_OK;
}

static mr_status iterate(mr_iterations *iterations, mr_error *err)
{
    mr_runtime *runtime = iterations->call->runtime;
    const mr_block *test = mr_node_block(iterations->call->node, "cond");
    for (;;) {
        mr_array condition = {0};
        bool holds = false;
        MR_TRY(runtime->run_block(&condition, runtime, test, iterations->inputs, err));
        const mr_status status = read_condition(&holds, &condition, err);
        mr_array_free(&condition);
        if (status != MR_OK || !holds)
            return status;
        MR_TRY(mr_iterations_next(iterations, err));
    }
}

static mr_status run_while(mr_call *call, mr_error *err)
{
    mr_iterations iterations;
    mr_status status = mr_iterations_begin(&iterations, call, 0, call->in_count, err);
    for (int i = 0; status == MR_OK && i < call->in_count; i++)
        mr_iterations_lend(&iterations, i, call->in[i]);
    if (status == MR_OK)
        status = iterate(&iterations, err);
    for (int i = 0; status == MR_OK && i < call->out_count; i++)
        status = mr_iterations_give_carried(&iterations, i, i, err);
    mr_iterations_end(&iterations);
    return status;
}

#define CONTROL(op, bodies)                                                      \
    .name = (op), .domain = MR_TFLITE_DOMAIN, .since = 1, .min_inputs = 1,       \
    .max_inputs = MR_VARIADIC, .max_outputs = MR_VARIADIC, .dtypes = MR_MOVABLE, \
    .attrs = bodies " " MR_TFLITE_ATTRS, .result_types = mr_types_from_bodies

const mr_op mr_ops_tflite_control[] = {
    {CONTROL("IF", "then:b else:b"), .flags = MR_OP_ANY_RANK | MR_OP_BRANCHES, .infer = infer_if,
     .run = run_if, .symbolic = MR_SYMBOLIC_IF},
    {CONTROL("WHILE", "cond:b body:b"), .flags = MR_OP_ANY_RANK, .infer = infer_while,
     .run = run_while, .symbolic = MR_SYMBOLIC_WHILE},
    {CONTROL("STABLEHLO_COMPOSITE", "decomposition:b"), .flags = MR_OP_ANY_RANK,
     .supports = supports_composite, .infer = infer_composite, .run = run_composite,
     .symbolic = MR_SYMBOLIC_CALL},
    {0},
};
