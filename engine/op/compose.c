#include "engine/op/compose.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/dispatch.h"

enum {
    FOLDED_ELEMENTS = 64,
    /* A definition that unrolls a long loop gains little, and would swell the plan. */
    MAX_RECORDED_STEPS = 256
};

typedef struct mr_composed_array {
    mr_array array;
    struct mr_composed_array *next;
    int value; /* its number in the recording, or 0 */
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
    *added = (composed_array){mr_array_unknown(), c->made, 0};
    c->made = added;
    return &added->array;
}

/* Ends a recording at once, since nothing more of it is needed. */
static void abandon_recording(mr_composer *c)
{
    if (c->recording)
        mr_compose_fail(c, MR_UNSUPPORTED, "it cannot be recorded");
}

static void *keep(mr_composer *c, const void *from, size_t count, size_t item_bytes)
{
    void *copy = from ? allocate(c, count, item_bytes) : NULL;
    return copy ? memcpy(copy, from, count * item_bytes) : NULL;
}

static int add_value(mr_composer *c, const mr_array *array)
{
    mr_recorded_call *recording = c->recording;
    if (!mr_arena_grow(c->call->scratch, &recording->values, (size_t)recording->value_count,
                       sizeof *array)) {
        mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
        return -1;
    }
    recording->values[recording->value_count] =
        (mr_array){.dtype = array->dtype, .shape = array->shape};
    return recording->value_count++;
}

/* The number of an operand or of a step's result. Any other array becomes a constant. */
static int value_of(mr_composer *c, const mr_array *array)
{
    if (!array)
        return -1;
    for (int i = 0; i < c->in_count; i++)
        if (c->in[i] == array)
            return i;
    for (const composed_array *made = c->made; made; made = made->next)
        if (&made->array == array && made->value)
            return made->value;
    if (!array->data)
        abandon_recording(c);
    const int value = c->status == MR_OK ? add_value(c, array) : -1;
    if (value >= 0)
        c->recording->values[value].data = keep(c, array->data, (size_t)mr_array_bytes(array), 1);
    return value;
}

/* A definition's attributes are on its stack. */
static mr_attr *keep_attrs(mr_composer *c, const mr_node *node)
{
    mr_attr *attrs = keep(c, node->attrs, (size_t)node->attr_count, sizeof *attrs);
    for (int i = 0; attrs && i < node->attr_count; i++) {
        mr_attr *attr = &attrs[i];
        attr->ints = keep(c, attr->ints, attr->count, sizeof *attr->ints);
        attr->floats = keep(c, attr->floats, attr->count, sizeof *attr->floats);
        mr_bytes *strings = keep(c, attr->strings, attr->count, sizeof *strings);
        for (size_t k = 0; strings && k < attr->count; k++)
            strings[k].bytes = keep(c, strings[k].bytes, strings[k].size + 1, 1);
        attr->strings = strings;
        if (attr->array || attr->block)
            abandon_recording(c);
    }
    return attrs;
}

static void record_step(mr_composer *c, const mr_node *node, const mr_array *const *operands,
                        mr_array *const *results)
{
    mr_recorded_call *recording = c->recording;
    mr_recorded_step step = {.node = *node, .checks = node->descriptor != NULL};
    step.node.name = step.node.op = keep(c, node->op, strlen(node->op) + 1, 1);
    step.node.attrs = keep_attrs(c, node);
    step.operands = allocate(c, (size_t)node->input_count, sizeof(int));
    for (int i = 0; step.operands && i < node->input_count; i++)
        step.operands[i] = value_of(c, operands[i]);
    step.first_result = recording->value_count;
    for (int i = 0; i < node->output_count; i++) {
        if (results[i]->kind != MR_DENSE || !mr_shape_known(&results[i]->shape))
            abandon_recording(c);
        ((composed_array *)results[i])->value = add_value(c, results[i]);
    }
    if (recording->step_count == MAX_RECORDED_STEPS)
        abandon_recording(c);
    if (mr_arena_grow(c->call->scratch, &recording->steps, (size_t)recording->step_count,
                      sizeof step))
        recording->steps[recording->step_count++] = step;
    else
        mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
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

/* `node` has its operator, its attributes and its counts of operands and results. */
static void apply(const mr_array **results, mr_composer *c, mr_node node,
                  const mr_array *const *operands)
{
    const int operand_count = node.input_count;
    const int result_count = node.output_count;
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
    node.name = node.op;
    node.domain = "";
    node.opset = MR_COMPOSE_OPSET;
    node.inputs = inputs;
    node.outputs = outputs;
    c->status = take_step(made, c, &node, operands);
    if (c->status == MR_OK && c->recording && !made[0]->data)
        record_step(c, &node, operands, made);
    for (int i = 0; c->status == MR_OK && i < result_count; i++)
        results[i] = made[i];
}

void mr_apply_many(const mr_array **results, int result_count, mr_composer *c, const char *op,
                   const mr_array *const *operands, int operand_count, const mr_attr *attrs,
                   int attr_count)
{
    const mr_node node = {.op = op,
                          .input_count = operand_count,
                          .output_count = result_count,
                          .attrs = (mr_attr *)attrs,
                          .attr_count = attr_count};
    apply(results, c, node, operands);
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
    if (c->recording && !mr_shape_known(shape))
        abandon_recording(c);
    if (c->recording && mr_shape_same(&x->shape, shape))
        return x;
    if (c->recording)
        return mr_apply(
            c, "Reshape",
            MR_OPERANDS(x, mr_literal_ints(c, shape->dims, shape->rank < 0 ? 0 : shape->rank)),
            MR_ATTRS(MR_INT_ATTR("allowzero", 1)));
    mr_array *array = add_array(c);
    if (!array)
        return mr_compose_unknown();
    *array = (mr_array){.dtype = x->dtype, .shape = *shape, .data = want >= 0 ? x->data : NULL};
    return array;
}

mr_array *mr_compose_table(mr_composer *c, mr_dtype dtype, const mr_shape *shape)
{
    static _Thread_local mr_array nothing;
    mr_array *array = add_array(c);
    if (array) {
        *array = (mr_array){.dtype = dtype, .shape = *shape};
        mr_call holder = {.out = &array, .out_count = 1, .runtime = c->call->runtime};
        if (c->running || c->recording)
            c->status = mr_call_allocate(&holder, 0, c->err);
    }
    nothing = mr_array_unknown();
    return array && c->status == MR_OK ? array : &nothing;
}

mr_array *mr_compose_array(mr_composer *c, mr_dtype dtype, const mr_shape *shape)
{
    abandon_recording(c);
    return mr_compose_table(c, dtype, shape);
}

bool mr_compose_is_running(mr_composer *c)
{
    abandon_recording(c);
    return c->running;
}

static mr_status run_not_negative(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    for (int64_t i = 0; i < mr_shape_count(&x->shape); i++)
        if (mr_get_double(x->data, x->dtype, i) < 0)
            return mr_fail(err, MR_INVALID, "%s is negative: %g",
                           mr_node_string(call->node, "what", ""),
                           mr_get_double(x->data, x->dtype, i));
    memmove(call->out[0]->data, x->data, (size_t)mr_array_bytes(x));
    return MR_OK;
}

const mr_array *mr_compose_not_negative(mr_composer *c, const mr_array *x, const char *what)
{
    static const mr_op check = {.name = "NotNegative",
                                .min_inputs = 1,
                                .max_inputs = 1,
                                .attrs = "what:s",
                                .dtypes = MR_MOVABLE | MR_PACKED,
                                .infer = mr_infer_same_shape,
                                .run = run_not_negative};
    if (!c->running && !c->recording)
        return x;
    mr_attr attr = MR_STRING_ATTR("what", what);
    const mr_node node = {.op = check.name,
                          .descriptor = &check,
                          .input_count = 1,
                          .output_count = 1,
                          .attrs = &attr,
                          .attr_count = 1};
    const mr_array *checked = NULL;
    apply(&checked, c, node, &x);
    return checked;
}

void mr_compose_yield(mr_composer *c, int slot, const mr_array *result)
{
    mr_array *out = mr_call_output(c->call, slot);
    if (!out || c->status != MR_OK)
        return;
    if (c->recording) {
        if (result->dtype != out->dtype || !mr_shape_same(&result->shape, &out->shape))
            abandon_recording(c);
        c->recording->results[slot] = value_of(c, result);
        return;
    }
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

static mr_status compose(mr_call *call, bool running, mr_recorded_call *recording, mr_error *err)
{
    const mr_composition *composition = call->op->detail;
    mr_composer c = {.node = call->node,
                     .in = call->in,
                     .in_count = call->in_count,
                     .detail = composition->detail,
                     .call = call,
                     .running = running,
                     .recording = recording,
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
    const mr_status status = compose(&trial, false, NULL, err);
    mr_arena_free(&scratch);
    return status == MR_UNSUPPORTED || status == MR_NO_MEMORY ? status : MR_OK;
}

mr_status mr_composed_infer(mr_call *call, mr_error *err)
{
    return compose(call, false, NULL, err);
}

mr_status mr_composed_run(mr_call *call, mr_error *err)
{
    return compose(call, true, NULL, err);
}

static bool is_used(const mr_recorded_call *recording, const mr_call *call, int value)
{
    for (int i = 0; i < call->out_count; i++)
        if (recording->results[i] == value)
            return true;
    for (int i = 0; i < recording->step_count; i++)
        for (int k = 0; k < recording->steps[i].node.input_count; k++)
            if (recording->steps[i].operands[k] == value)
                return true;
    return false;
}

/* If no step reads an operand whose data is not known yet, the definition itself will. */
static bool covers_call(const mr_recorded_call *recording, const mr_call *call)
{
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i] && recording->results[i] < 0)
            return false;
    for (int i = 0; i < call->in_count; i++) {
        int first = 0;
        while (call->in[first] != call->in[i])
            first++;
        if (call->in[i] && !call->in[i]->data && mr_op_reads_data(call->op, i) &&
            !is_used(recording, call, first))
            return false;
    }
    return true;
}

mr_status mr_composed_record(mr_recorded_call *out, const mr_call *call, mr_error *err)
{
    *out = (mr_recorded_call){0};
    if (call->in_count > MAX_RECORDED_STEPS)
        return MR_OK;
    out->results = mr_arena_alloc(call->scratch, (size_t)call->out_count, sizeof(int));
    if (!out->results)
        return mr_no_memory(err);
    for (int i = 0; i < call->out_count; i++)
        out->results[i] = -1;
    /* The operands' numbers are taken, and one more, so that no result of a step has 0. */
    for (; out->value_count <= call->in_count; out->value_count++)
        if (!mr_arena_grow(call->scratch, &out->values, (size_t)out->value_count, sizeof(mr_array)))
            return mr_no_memory(err);
    mr_call copy = *call;
    const mr_status status = compose(&copy, false, out, err);
    out->whole = status == MR_OK && covers_call(out, call);
    return status == MR_NO_MEMORY ? status : MR_OK;
}
