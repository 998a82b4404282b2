#include "engine/op/compose.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/dispatch.h"

enum {
    FOLDED_ELEMENTS = 64
};

typedef struct mr_composed_array {
    mr_array array;
    struct mr_composed_array *next;
} composed_array;

const mr_array *mr_compose_unknown(void)
{
    static const mr_array unknown = {.shape.rank = MR_UNKNOWN};
    return &unknown;
}

const mr_array *mr_compose_fail(mr_composer *c, mr_status status, const char *format, ...)
{
    if (c->status == MR_OK) {
        va_list args;
        va_start(args, format);
        vsnprintf(c->err->message, sizeof c->err->message, format, args);
        va_end(args);
        c->status = status;
    }
    return mr_compose_unknown();
}

static void *allocate(mr_composer *c, size_t count, size_t item_bytes)
{
    void *memory = c->status == MR_OK ? mr_arena_alloc(c->call->scratch, count, item_bytes) : NULL;
    if (!memory)
        mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
    return memory;
}

/* An array that is released when the definition ends; NULL after a failure. */
static mr_array *add_array(mr_composer *c)
{
    composed_array *added = allocate(c, 1, sizeof *added);
    if (!added)
        return NULL;
    *added = (composed_array){mr_array_unknown(), c->made};
    c->made = added;
    return &added->array;
}

static bool can_fold(const mr_call *step)
{
    const int64_t count = mr_shape_count(&step->out[0]->shape);
    bool known = count >= 0 && count <= FOLDED_ELEMENTS;
    for (int i = 0; known && i < step->in_count; i++)
        known =
            !step->in[i] || (mr_op_reads_data(step->op, i) ? step->in[i]->data != NULL
                                                           : mr_shape_known(&step->in[i]->shape));
    return known;
}

static mr_status take_step(mr_array *const *results, mr_composer *c, const mr_node *node,
                           const mr_array *const *operands)
{
    mr_runtime alone = {0};
    mr_call step;
    MR_TRY(mr_call_open(&step, node, c->call->scratch, c->err));
    step.scratch = c->call->scratch;
    step.runtime = c->running ? c->call->runtime : &alone;
    memcpy(step.in, operands, (size_t)node->input_count * sizeof *operands);
    memcpy(step.out, results, (size_t)node->output_count * sizeof *results);
    MR_TRY(mr_call_supported(&step, c->err));
    MR_TRY(mr_call_infer(&step, c->err));
    return c->running || can_fold(&step) ? mr_call_run(&step, c->err) : MR_OK;
}

void mr_apply_many(const mr_array **results, int result_count, mr_composer *c, const char *op,
                   const mr_array *const *operands, int operand_count, const mr_attr *attrs,
                   int attr_count)
{
    /* mr_call_open asks of a node's tensors only whether they are there. */
    static mr_tensor present;
    mr_tensor *outputs[MR_COMPOSE_RESULTS] = {&present, &present, &present};
    mr_tensor **inputs = allocate(c, (size_t)operand_count, sizeof(mr_tensor *));
    mr_array *made[MR_COMPOSE_RESULTS];
    for (int i = 0; i < result_count; i++) {
        made[i] = add_array(c);
        results[i] = mr_compose_unknown();
    }
    if (!inputs || c->status != MR_OK)
        return;
    for (int i = 0; i < operand_count; i++)
        inputs[i] = operands[i] ? &present : NULL;
    const mr_node node = {.name = op,
                          .op = op,
                          .domain = "",
                          .opset = MR_COMPOSE_OPSET,
                          .inputs = inputs,
                          .input_count = operand_count,
                          .outputs = outputs,
                          .output_count = result_count,
                          .attrs = (mr_attr *)attrs,
                          .attr_count = attr_count};
    c->status = take_step(made, c, &node, operands);
    for (int i = 0; c->status == MR_OK && i < result_count; i++)
        results[i] = made[i];
}

const mr_array *mr_apply(mr_composer *c, const char *op, const mr_array *const *operands,
                         int operand_count, const mr_attr *attrs, int attr_count)
{
    const mr_array *result = NULL;
    mr_apply_many(&result, 1, c, op, operands, operand_count, attrs, attr_count);
    return result;
}

const mr_array *mr_apply1(mr_composer *c, const char *op, const mr_array *x)
{
    return mr_apply(c, op, MR_OPERANDS(x), MR_NO_ATTRS);
}

const mr_array *mr_apply2(mr_composer *c, const char *op, const mr_array *a, const mr_array *b)
{
    return mr_apply(c, op, MR_OPERANDS(a, b), MR_NO_ATTRS);
}

const mr_array *mr_apply_cast(mr_composer *c, const mr_array *x, mr_dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    return mr_apply(c, "Cast", MR_OPERANDS(x), MR_ATTRS(MR_INT_ATTR("to", dtype)));
}

const mr_array *mr_apply_transpose(mr_composer *c, const mr_array *x, const int64_t *order,
                                   int rank)
{
    bool moves = rank != x->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        moves |= order[axis] != axis;
    if (!moves)
        return x;
    return mr_apply(c, "Transpose", MR_OPERANDS(x), MR_ATTRS(MR_INTS_ATTR("perm", order, rank)));
}

static const mr_array *literal(mr_composer *c, mr_dtype dtype, mr_shape shape, void *data)
{
    mr_array *array = data ? add_array(c) : NULL;
    if (!array)
        return mr_compose_unknown();
    *array = (mr_array){.dtype = dtype, .shape = shape, .data = data};
    return array;
}

const mr_array *mr_literal(mr_composer *c, mr_dtype dtype, double value)
{
    if (!mr_dtype_in(dtype, MR_MOVABLE))
        return mr_compose_unknown();
    void *data = allocate(c, 1, sizeof value);
    if (data)
        mr_set_double(data, dtype, 0, value);
    return literal(c, dtype, (mr_shape){0}, data);
}

const mr_array *mr_literal_ints(mr_composer *c, const int64_t *values, int64_t count)
{
    int64_t *data = allocate(c, (size_t)count, sizeof *values);
    for (int64_t i = 0; data && i < count; i++)
        data[i] = values[i];
    return literal(c, MR_I64, (mr_shape){1, {count}}, data);
}

const mr_array *mr_compose_reshaped(mr_composer *c, const mr_array *x, const mr_shape *shape)
{
    const int64_t have = mr_shape_count(&x->shape);
    const int64_t want = mr_shape_count(shape);
    if (have >= 0 && mr_shape_known(shape) && have != want)
        return mr_compose_fail(c, MR_INVALID, "%s cannot be reshaped to %s",
                               mr_shape_label(&x->shape).text, mr_shape_label(shape).text);
    mr_array *array = add_array(c);
    if (!array)
        return mr_compose_unknown();
    *array = (mr_array){.dtype = x->dtype, .shape = *shape, .data = want >= 0 ? x->data : NULL};
    return array;
}

mr_array *mr_compose_array(mr_composer *c, mr_dtype dtype, const mr_shape *shape)
{
    static _Thread_local mr_array nothing;
    mr_array *array = add_array(c);
    if (array) {
        *array = (mr_array){.dtype = dtype, .shape = *shape};
        mr_call holder = {.out = &array, .out_count = 1, .runtime = c->call->runtime};
        if (c->running)
            c->status = mr_call_allocate(&holder, 0, c->err);
    }
    nothing = mr_array_unknown();
    return array && c->status == MR_OK ? array : &nothing;
}

const mr_array *mr_compose_not_negative(mr_composer *c, const mr_array *x, const char *what)
{
    const int64_t count = c->running && c->status == MR_OK ? mr_shape_count(&x->shape) : 0;
    for (int64_t i = 0; i < count; i++)
        if (mr_get_double(x->data, x->dtype, i) < 0)
            return mr_compose_fail(c, MR_INVALID, "%s is negative: %g", what,
                                   mr_get_double(x->data, x->dtype, i));
    return x;
}

void mr_compose_yield(mr_composer *c, int slot, const mr_array *result)
{
    mr_array *out = mr_call_output(c->call, slot);
    if (!out || c->status != MR_OK)
        return;
    if (!c->running) {
        out->dtype = result->dtype == MR_DTYPE_UNKNOWN ? out->dtype : result->dtype;
        out->shape = result->shape;
        return;
    }
    const bool settled = out->data != NULL;
    if (!result->data || result->dtype != out->dtype ||
        (settled && !mr_shape_same(&result->shape, &out->shape))) {
        mr_compose_fail(c, MR_INVALID, "result %d is %s, but should be %s", slot,
                        mr_array_label(result).text, mr_array_label(out).text);
        return;
    }
    out->shape = result->shape;
    if (!settled)
        c->status = mr_call_allocate(c->call, slot, c->err);
    if (c->status == MR_OK && out->data)
        memmove(out->data, result->data, (size_t)mr_array_bytes(out));
}

static mr_status compose(mr_call *call, bool running, mr_error *err)
{
    const mr_composition *composition = call->op->detail;
    mr_composer c = {.node = call->node,
                     .in = call->in,
                     .in_count = call->in_count,
                     .detail = composition->detail,
                     .call = call,
                     .running = running,
                     .err = err};
    mr_compose_yield(&c, 0, composition->define(&c));
    for (composed_array *made = c.made; made; made = made->next)
        mr_array_free(&made->array);
    return c.status;
}

/* Whatever a step lacks shows when the definition is tried, with its results thrown away. */
mr_status mr_composed_supports(const mr_call *call, mr_error *err)
{
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i] && (call->in[i]->dtype == MR_DTYPE_UNKNOWN || call->in[i]->shape.rank < 0))
            return MR_OK;
    mr_arena scratch = {0};
    mr_call trial = *call;
    trial.out_count = 0;
    trial.scratch = &scratch;
    const mr_status status = compose(&trial, false, err);
    mr_arena_free(&scratch);
    return status == MR_UNSUPPORTED || status == MR_NO_MEMORY ? status : MR_OK;
}

mr_status mr_composed_infer(mr_call *call, mr_error *err)
{
    return compose(call, false, err);
}

mr_status mr_composed_run(mr_call *call, mr_error *err)
{
    return compose(call, true, err);
}
