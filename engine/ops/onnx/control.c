/* If, Loop and SequenceMap. Their shape rules only check signatures and leave the results unknown;
 * inference looks into the bodies itself (infer/bodies.c), and the runtime runs them. */
#include <inttypes.h>

#include "engine/graph/convert.h"
#include "engine/op/loop_body.h"
#include "engine/op/operand_domain.h"

/* An operand that is omitted or unknown passes. */
static mr_status expect_one(const mr_array *array, mr_dtype dtype, const char *what, mr_error *err)
{
    if (!array)
        return MR_OK;
    const int64_t count = mr_shape_count(&array->shape);
    if (array->kind == MR_DENSE && (array->dtype == dtype || array->dtype == MR_DTYPE_UNKNOWN) &&
        (count == 1 || count == MR_UNKNOWN))
        return MR_OK;
    return mr_fail(err, MR_INVALID, "%s must be one %s, but is %s", what, mr_dtype_name(dtype),
                   mr_array_label(array).text);
}

static mr_status expect_present(const mr_call *call, int first, mr_error *err)
{
    for (int i = first; i < call->in_count; i++)
        if (!call->in[i])
            return mr_fail(err, MR_INVALID, "operand %d is missing", i);
    return MR_OK;
}

static bool is_true(const mr_array *condition)
{
    return mr_get_int(condition->data, MR_BOOL, 0) != 0;
}

static mr_status infer_if(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_body(call, "then_branch", 0, call->out_count, err));
    MR_TRY(mr_expect_body(call, "else_branch", 0, call->out_count, err));
    return expect_one(call->in[0], MR_BOOL, "the condition", err);
}

static mr_status run_if(mr_call *call, mr_error *err)
{
    const mr_block *branch =
        mr_node_block(call->node, is_true(call->in[0]) ? "then_branch" : "else_branch");
    mr_array *outputs =
        mr_arena_alloc(call->scratch, (size_t)branch->output_count, sizeof *outputs);
    if (!outputs)
        return mr_no_memory(err);
    MR_TRY(call->runtime->run_block(outputs, call->runtime, branch, NULL, err));
    for (int i = 0; i < branch->output_count; i++)
        mr_call_give(call, i, &outputs[i]);
    return MR_OK;
}

/* Loop's operands and its body's inputs are alike: a count, a condition, the carried values. */
enum {
    COUNT,
    CONDITION,
    FIRST_VALUE
};

static int loop_value_count(const mr_call *call)
{
    return call->in_count > FIRST_VALUE ? call->in_count - FIRST_VALUE : 0;
}

static mr_carry loop_carry(const mr_node *node)
{
    return mr_carry_from(node, FIRST_VALUE, 1, node->input_count - FIRST_VALUE);
}

static mr_status infer_loop(mr_call *call, mr_error *err)
{
    const int values = loop_value_count(call);
    MR_TRY(mr_expect_body(call, "body", FIRST_VALUE + values,
                          1 + (call->out_count > values ? call->out_count : values), err));
    MR_TRY(expect_present(call, FIRST_VALUE, err));
    MR_TRY(expect_one(mr_call_input(call, COUNT), MR_I64, "the trip count", err));
    return expect_one(mr_call_input(call, CONDITION), MR_BOOL, "the condition", err);
}

static mr_status iterate(mr_iterations *iterations, mr_error *err)
{
    const mr_call *call = iterations->call;
    const mr_array *most = mr_call_input(call, COUNT);
    const mr_array *first_condition = mr_call_input(call, CONDITION);
    const int64_t limit = most ? mr_get_int(most->data, MR_I64, 0) : INT64_MAX;
    /* ONNX has a loop with only a trip count ignore what its body says. */
    const bool heeds_body = first_condition || !most;
    uint8_t goes_on = !first_condition || is_true(first_condition);
    for (int64_t iteration = 0; iteration < limit && (goes_on || !heeds_body); iteration++) {
        mr_iterations_lend(iterations, COUNT, &(mr_array){.dtype = MR_I64, .data = &iteration});
        mr_iterations_lend(iterations, CONDITION, &(mr_array){.dtype = MR_BOOL, .data = &goes_on});
        MR_TRY(mr_iterations_next(iterations, err));
        MR_TRY(expect_one(&iterations->inputs[CONDITION], MR_BOOL, "the body's condition", err));
        goes_on = is_true(&iterations->inputs[CONDITION]);
    }
    return MR_OK;
}

static mr_status run_loop(mr_call *call, mr_error *err)
{
    const int values = loop_value_count(call);
    mr_iterations iterations;
    mr_status status = mr_iterations_begin(&iterations, call, CONDITION, 1 + values, err);
    for (int i = FIRST_VALUE; status == MR_OK && i < call->in_count; i++)
        mr_iterations_lend(&iterations, i, call->in[i]);
    if (status == MR_OK)
        status = iterate(&iterations, err);
    for (int i = 0; status == MR_OK && i < call->out_count; i++)
        status = i < values ? mr_iterations_give_carried(&iterations, i, FIRST_VALUE + i, err)
                            : mr_iterations_give_stacked(&iterations, i, i - values, 0, err);
    mr_iterations_end(&iterations);
    return status;
}

static mr_status infer_sequence_map(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_body(call, "body", call->in_count, call->out_count, err));
    return expect_present(call, 0, err);
}

static mr_status map_items(mr_iterations *iterations, mr_error *err)
{
    const mr_call *call = iterations->call;
    const int64_t count = call->in[0]->item_count;
    for (int i = 0; i < call->in_count; i++) {
        const mr_array *operand = call->in[i];
        if (operand->kind == MR_SEQUENCE && operand->item_count != count)
            return mr_fail(err, MR_INVALID,
                           "operand %d has %" PRId64 " items, but operand 0 has %" PRId64, i,
                           operand->item_count, count);
        if (operand->kind != MR_SEQUENCE && (i == 0 || operand->kind != MR_DENSE))
            return mr_fail(err, MR_INVALID, "operand %d must be a sequence, but is %s", i,
                           mr_array_label(operand).text);
    }
    for (int64_t k = 0; k < count; k++) {
        for (int i = 0; i < call->in_count; i++)
            mr_iterations_lend(iterations, i,
                               call->in[i]->kind == MR_SEQUENCE ? &call->in[i]->items[k]
                                                                : call->in[i]);
        MR_TRY(mr_iterations_next(iterations, err));
    }
    return MR_OK;
}

static mr_status run_sequence_map(mr_call *call, mr_error *err)
{
    mr_iterations iterations;
    mr_status status = mr_iterations_begin(&iterations, call, 0, 0, err);
    if (status == MR_OK)
        status = map_items(&iterations, err);
    for (int i = 0; status == MR_OK && i < call->out_count; i++)
        mr_call_give(call, i, &iterations.collected[i].sequence);
    mr_iterations_end(&iterations);
    return status;
}

#define CONTROL(op_name, first_opset, more_flags)                                                \
    .name = (op_name), .since = (first_opset), .max_outputs = MR_VARIADIC, .dtypes = MR_MOVABLE, \
    .flags = MR_OP_CONTAINERS | MR_OP_ANY_RANK | (more_flags),                                   \
    .result_types = mr_types_from_bodies

const mr_op mr_ops_control[] = {
    {CONTROL("If", 1, MR_OP_BRANCHES), .symbolic = MR_SYMBOLIC_IF, .min_inputs = 1, .max_inputs = 1,
     .attrs = "then_branch:b else_branch:b", .infer = infer_if, .run = run_if},
    {CONTROL("Loop", 1, 0), .symbolic = MR_SYMBOLIC_LOOP, .max_inputs = MR_VARIADIC,
     .attrs = "body:b", .infer = infer_loop, .run = run_loop, .carry = loop_carry,
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(2, 3)}, {MR_OPERAND(1), MR_RANGE(1, 1)})},
    {CONTROL("SequenceMap", 17, 0), .symbolic = MR_SYMBOLIC_SEQUENCE_MAP, .min_inputs = 1,
     .max_inputs = MR_VARIADIC, .attrs = "body:b", .infer = infer_sequence_map,
     .run = run_sequence_map},
    {0}};
