/* TFLite's resource variables. As in the runtime a handle is an int32, here the variable's place
 * among all that there are (engine/op/variables.h). */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/op/dispatch.h"
#include "engine/op/variables.h"
#include "engine/ops/tflite/tflite.h"

static mr_status supports_handle(const mr_call *call, mr_error *err)
{
    return mr_node_attr(call->node, "shared_name")
               ? MR_OK
               : mr_fail(err, MR_UNSUPPORTED, MR_TFLITE_REIMPORT, "the names of its variables");
}

static void handle_type(mr_call *call)
{
    if (mr_call_output(call, 0))
        call->out[0]->dtype = MR_I32;
}

static mr_status expect_results(const mr_call *call, int count, mr_error *err)
{
    return (mr_call_output(call, 0) != NULL) == count
               ? MR_OK
               : mr_fail(err, MR_INVALID, "it must have %s result", count ? "one" : "no");
}

static mr_status infer_handle(mr_call *call, mr_error *err)
{
    MR_TRY(expect_results(call, 1, err));
    call->out[0]->shape = (mr_shape){0};
    return MR_OK;
}

static mr_status find_named(size_t *out, const mr_call *call, const char *first, const char *second,
                            mr_error *err)
{
    const char *name =
        mr_arena_format(call->scratch, "%s %zu %s%s", call->op->name, strlen(first), first, second);
    return name ? mr_variable_find(out, call->runtime->variables, name, err) : mr_no_memory(err);
}

static mr_status run_handle(mr_call *call, mr_error *err)
{
    size_t place = 0;
    MR_TRY(find_named(&place, call, mr_node_string(call->node, "container", ""),
                      mr_node_string(call->node, "shared_name", ""), err));
    *(int32_t *)call->out[0]->data = (int32_t)place;
    return MR_OK;
}

static mr_status variable_of(mr_array **out, const mr_call *call, mr_error *err)
{
    const mr_array *handle = call->in[0];
    mr_tensor_map *variables = call->runtime->variables;
    const int32_t place = mr_shape_count(&handle->shape) == 1 ? *(const int32_t *)handle->data : -1;
    if (place < 0 || (size_t)place >= variables->count ||
        strncmp(variables->items[place].name, "VAR_HANDLE ", strlen("VAR_HANDLE ")) != 0)
        return mr_fail(err, MR_INVALID, "operand 0 is no handle of a variable");
    *out = &variables->items[place].array;
    return MR_OK;
}

/* The runtime holds the result to its declared shape, unless that is a scalar's. */
static mr_status infer_read(mr_call *call, mr_error *err)
{
    MR_TRY(expect_results(call, 1, err));
    const mr_array *declared = call->node->outputs[0]->declared;
    if (declared && declared->shape.rank > 0)
        call->out[0]->shape = declared->shape;
    return MR_OK;
}

static mr_status run_read(mr_call *call, mr_error *err)
{
    mr_array *variable = NULL;
    mr_array *y = call->out[0];
    MR_TRY(variable_of(&variable, call, err));
    if (variable->kind != MR_DENSE)
        return mr_fail(err, MR_INVALID, "its variable has not been assigned");
    if (variable->dtype != y->dtype || (y->data && mr_array_bytes(y) != mr_array_bytes(variable)))
        return mr_fail(err, MR_INVALID, "its variable is %s, but is read as %s",
                       mr_array_label(variable).text, mr_array_label(y).text);
    if (!y->data) {
        y->shape = variable->shape;
        MR_TRY(mr_call_allocate(call, 0, err));
    }
    if (y->data)
        memcpy(y->data, variable->data, (size_t)mr_array_bytes(y));
    return MR_OK;
}

static mr_status infer_assign(mr_call *call, mr_error *err)
{
    return expect_results(call, 0, err);
}

static mr_status run_assign(mr_call *call, mr_error *err)
{
    mr_array *variable = NULL;
    MR_TRY(variable_of(&variable, call, err));
    return mr_variable_assign(variable, call->in[1], err);
}

static mr_status supports_once(const mr_call *call, mr_error *err)
{
    return mr_node_block(call->node, "init")
               ? MR_OK
               : mr_fail(err, MR_UNSUPPORTED, MR_TFLITE_REIMPORT, "the subgraph that it calls");
}

static mr_status infer_once(mr_call *call, mr_error *err)
{
    const mr_block *body = mr_node_block(call->node, "init");
    if (body && body->input_count + body->output_count > 0)
        return mr_fail(err, MR_INVALID, "its subgraph must have no inputs and no outputs");
    return expect_results(call, 0, err);
}

/* A variable says that a subgraph has run, for all the nodes that call it. */
static mr_status run_once(mr_call *call, mr_error *err)
{
    mr_runtime *runtime = call->runtime;
    size_t place = 0;
    const mr_block *stored = mr_node_block(mr_file_node(call->node), "init");
    char subgraph[24];
    snprintf(subgraph, sizeof subgraph, "%" PRId64, stored->span.offset);
    MR_TRY(find_named(&place, call, "", subgraph, err));
    if (runtime->variables->items[place].array.kind == MR_DENSE)
        return MR_OK;
    MR_TRY(runtime->run_block(NULL, runtime, mr_node_block(call->node, "init"), NULL, err));
    const mr_array done = {.dtype = MR_BOOL, .data = &(bool){true}};
    return mr_variable_assign(&runtime->variables->items[place].array, &done, err);
}

#define STATEFUL(op, count, attributes)                                                         \
    .name = (op), .domain = MR_TFLITE_DOMAIN, .since = 1, .min_inputs = (count),                \
    .max_inputs = (count), .dtypes = MR_ONLY(MR_I32), .flags = MR_OP_STATEFUL | MR_OP_ANY_RANK, \
    .arithmetic = MR_SELECTS, .attrs = MR_TFLITE_ATTRS attributes

const mr_op mr_ops_tflite_variables[] = {
    {STATEFUL("VAR_HANDLE", 0, "container:s shared_name:s"), .supports = supports_handle,
     .result_types = handle_type, .infer = infer_handle, .run = run_handle},
    {STATEFUL("READ_VARIABLE", 1, ""), .result_types = mr_tflite_types, .infer = infer_read,
     .run = run_read},
    {STATEFUL("ASSIGN_VARIABLE", 2, ""), .infer = infer_assign, .run = run_assign},
    {STATEFUL("CALL_ONCE", 0, "init:b"), .supports = supports_once, .infer = infer_once,
     .run = run_once},
    {0},
};
