/* Element-wise nodes, views and Concats of codes as lookups (quantised.h). Every table comes from
 * the operator's own kernel, so it has that kernel's bits, whatever the format. */
#include <string.h>

#include "engine/op/eval.h"
#include "engine/runtime/quantised.h"

enum {
    MAX_OPERANDS = 8,
    /* A function of two codes has a table of 64 KB, which a small tensor does not repay. */
    MIN_FOR_PAIRS = 512,
    MAX_FUSED_NODES = 8
};

static bool is_scalar(const mr_program *program, const mr_tensor *tensor)
{
    const mr_array *value = mr_value(program, tensor);
    return mr_plan_of(program, tensor)->constant && value->data &&
           mr_shape_count(&value->shape) == 1;
}

static bool is_codes(const mr_array *array)
{
    return mr_dtype_in(array->dtype, MR_BYTE_CODES);
}

static bool is_elementwise(const mr_call *call, const mr_integer_form *form)
{
    if (call->out_count != 1 || call->in_count > MAX_OPERANDS)
        return false;
    /* A quantised operator may have a scale for each channel, which only its form rules out. */
    if (call->op->arithmetic != MR_QUANTISED)
        return call->op->flags & MR_OP_ELEMENTWISE && !call->op->shape_only;
    return form->kind == MR_INTEGER_ELEMENTWISE || form->kind == MR_INTEGER_QUANTISE ||
           form->kind == MR_INTEGER_DEQUANTISE;
}

/* Runs a node on tables, and copies its result to an arena. Leaves that without data if the node
 * refuses some code, as a division may, or does not give `count` entries that a step can read. */
static mr_status evaluate(mr_array *out, mr_program *program, const mr_node *node,
                          const mr_array **operands, int64_t count, mr_arena *arena, mr_error *err)
{
    mr_array result;
    const mr_status status = mr_node_eval(&result, node, operands, &program->runtime, err);
    *out = (mr_array){.dtype = result.dtype, .shape = {1, {count}}};
    if (status != MR_OK)
        return status == MR_INVALID || status == MR_UNSUPPORTED ? MR_OK : status;
    const bool fits =
        mr_dtype_in(result.dtype, MR_BYTE_CODES | MR_ONLY(MR_BOOL) | MR_ONLY(MR_F32)) &&
        mr_shape_count(&result.shape) == count;
    if (fits)
        out->data = mr_arena_copy(arena, result.data, (size_t)mr_array_bytes(&result));
    mr_array_free(&result);
    return !fits || out->data ? MR_OK : mr_no_memory(err);
}

/* The same for a node whose operands, other than `tensor`, must be scalars. */
static mr_status evaluate_on(mr_array *table, mr_program *program, const mr_node *node,
                             const mr_tensor *tensor, mr_arena *arena, mr_error *err)
{
    const mr_array operand = *table;
    const mr_tensor *original = mr_original(program, tensor);
    const mr_array *operands[MAX_OPERANDS] = {0};
    table->data = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const mr_tensor *input = node->inputs[i];
        if (input && mr_original(program, input) == original)
            operands[i] = &operand;
        else if (input && is_scalar(program, input))
            operands[i] = mr_value(program, input);
        else if (input)
            return MR_OK;
    }
    return evaluate(table, program, node, operands, mr_shape_count(&operand.shape), arena, err);
}

static mr_status lookup_of_codes(mr_lookup *out, mr_program *program, const mr_tensor *tensor,
                                 mr_error *err)
{
    const mr_view *view = mr_view_of(program, tensor);
    uint8_t *table = mr_arena_alloc(&program->plan_arena, MR_CODE_COUNT, 1);
    if (!view || !table)
        return mr_no_memory(err);
    for (int i = 0; i < MR_CODE_COUNT; i++)
        table[i] = (uint8_t)i;
    const mr_dtype dtype = mr_value(program, tensor)->dtype;
    *out = (mr_lookup){.codes = *view,
                       .code_dtype = dtype,
                       .table = {.dtype = dtype, .shape = {1, {MR_CODE_COUNT}}, .data = table}};
    return MR_OK;
}

/* A constant that was dequantised, such as a bias, is a lookup of its codes too. */
static bool is_lookup(const mr_program *program, const mr_tensor *tensor)
{
    const mr_tensor_plan *plan = mr_plan_of(program, tensor);
    return plan->lookup || is_codes(mr_value(program, tensor)) ||
           (plan->deferred && is_scalar(program, tensor->producer->inputs[1]));
}

/* Of a tensor that is_lookup. The table is left without data if it has none after all. */
static mr_status lookup_of(mr_lookup *out, mr_program *program, const mr_tensor *tensor,
                           mr_error *err)
{
    const mr_tensor_plan *plan = mr_plan_of(program, tensor);
    if (plan->lookup) {
        *out = *plan->lookup;
        return MR_OK;
    }
    const mr_tensor *codes = plan->deferred ? tensor->producer->inputs[0] : tensor;
    MR_TRY(lookup_of_codes(out, program, codes, err));
    return plan->deferred ? evaluate_on(&out->table, program, tensor->producer, codes,
                                        &program->plan_arena, err)
                          : MR_OK;
}

mr_status mr_fill_lookup(mr_program *program, const mr_tensor *tensor, mr_error *err)
{
    mr_tensor_plan *plan = tensor ? mr_plan_of(program, tensor) : NULL;
    if (!plan || !plan->lookup || plan->view)
        return MR_OK;
    mr_lookup *lookup = plan->lookup;
    tensor = mr_original(program, tensor);
    if (mr_lookup_is_identity(lookup)) {
        plan->view = &lookup->codes;
        return MR_OK;
    }
    const mr_array *value = mr_value(program, tensor);
    const mr_view *y = mr_result_like(program, tensor, &lookup->codes);
    if (!y)
        return mr_no_memory(err);
    /* Later readers take the new codes, so that the old ones can go. */
    if (is_codes(value))
        plan->lookup = NULL;
    return mr_add_lookup(program, tensor->producer, y, lookup, &value->shape, err);
}

mr_status mr_set_lookup(mr_program *program, const mr_tensor *tensor, const mr_lookup *lookup,
                        mr_error *err)
{
    mr_tensor_plan *plan = mr_plan_of(program, tensor);
    plan->lookup = mr_arena_copy(&program->plan_arena, lookup, sizeof *lookup);
    if (!plan->lookup)
        return mr_no_memory(err);
    bool waits = !plan->returned;
    for (int i = 0; i < plan->reader_count; i++)
        waits = waits && plan->readers[i]->block == tensor->producer->block;
    return waits ? MR_OK : mr_fill_lookup(program, tensor, err);
}

/* Where strides cannot give a new shape, the codes are copied. */
static mr_status reshape_codes(mr_lookup *lookup, mr_program *program, const mr_call *call,
                               mr_error *err)
{
    const mr_tensor *result = call->node->outputs[0];
    const mr_shape *from = &call->in[0]->shape;
    const mr_shape *to = &call->out[0]->shape;
    if (mr_layout_reshape(&lookup->codes.layout, from, to))
        return MR_OK;
    mr_layout nhwc = mr_format_layout(to, MR_NHWC);
    const bool as_nhwc =
        mr_plan_of(program, result)->wants_nhwc && mr_layout_reshape(&nhwc, to, from);
    const mr_view old = lookup->codes;
    const mr_view *view = mr_new_codes(program, result, &old, as_nhwc ? MR_NHWC : MR_ROW_MAJOR);
    if (!view)
        return mr_no_memory(err);
    lookup->codes = *view;
    return mr_add_copy(program, call->node,
                       &(mr_view){view->buffer, as_nhwc ? nhwc : mr_layout_dense(from)}, &old, from,
                       err);
}

static mr_status lower_view(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_lookup *operand = mr_plan_of(program, node->inputs[0])->lookup;
    if (!operand || (!call->op->view && !mr_only_reshapes(call)))
        return MR_OK;
    for (int i = 1; i < call->in_count; i++)
        if (call->in[i] && !call->in[i]->data)
            return MR_OK;
    mr_lookup *results =
        mr_arena_alloc(&program->scratch, (size_t)call->out_count, sizeof *results);
    if (!results)
        return mr_no_memory(err);
    for (int i = 0; i < call->out_count; i++) {
        results[i] = *operand;
        if (call->out[i] && call->op->view && !call->op->view(&results[i].codes.layout, call, i))
            return MR_OK;
    }
    program->done[node->position] = true;
    if (!call->op->view)
        MR_TRY(reshape_codes(&results[0], program, call, err));
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            MR_TRY(mr_set_lookup(program, node->outputs[i], &results[i], err));
    return MR_OK;
}

/* The operands of an element-wise node as tables over one or two views of codes. */
typedef struct tabulation {
    mr_lookup lookups[MAX_OPERANDS];
    const mr_array *operands[MAX_OPERANDS];
    const mr_lookup *sources[2];
    int source_count; /* 0 if there are no such tables */
} tabulation;

static int source_index(const tabulation *t, const mr_view *codes, const mr_shape *shape)
{
    int i = 0;
    while (i < t->source_count &&
           (t->sources[i]->codes.buffer != codes->buffer ||
            !mr_layout_equal(&t->sources[i]->codes.layout, &codes->layout, shape)))
        i++;
    return i;
}

static mr_status tabulate(tabulation *t, mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_shape *shape = &call->out[0]->shape;
    *t = (tabulation){0};
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i] && !is_scalar(program, node->inputs[i]) &&
            !is_lookup(program, node->inputs[i]))
            return MR_OK;
    for (int i = 0; i < call->in_count; i++) {
        t->operands[i] = call->in[i];
        if (!call->in[i] || is_scalar(program, node->inputs[i]))
            continue;
        mr_lookup *lookup = &t->lookups[i];
        MR_TRY(lookup_of(lookup, program, node->inputs[i], err));
        mr_layout_broadcast(&lookup->codes.layout, &call->in[i]->shape, shape);
        const int source = source_index(t, &lookup->codes, shape);
        if (source == 2 || !lookup->table.data) {
            t->source_count = 0;
            return MR_OK;
        }
        if (source == t->source_count)
            t->sources[t->source_count++] = lookup;
        if (source == 0)
            lookup->table.shape = (mr_shape){2, {MR_CODE_COUNT, 1}};
        t->operands[i] = &lookup->table;
    }
    return MR_OK;
}

/* The node, and those after it that lead from its result to codes. Returns their number, or 0. */
static int nodes_to_codes(const mr_node **nodes, mr_program *program, const mr_node *node)
{
    for (int count = 0; count < MAX_FUSED_NODES;) {
        nodes[count++] = node;
        if (is_codes(mr_value(program, node->outputs[0])))
            return count;
        mr_call reader;
        mr_integer_form form;
        mr_error ignored;
        if (!mr_sole_reader(&reader, program, node) ||
            mr_integer_describe(&form, &reader, &program->scratch, &ignored) != MR_OK ||
            !is_elementwise(&reader, &form))
            return 0;
        node = reader.node;
    }
    return 0;
}

/* Takes a table of the first node's result through the others. */
static mr_status evaluate_after(mr_array *table, mr_program *program, const mr_node **nodes,
                                int count, mr_error *err)
{
    for (int i = 1; table->data && i < count; i++)
        MR_TRY(evaluate_on(table, program, nodes[i], nodes[i - 1]->outputs[0], &program->scratch,
                           err));
    if (!table->data)
        return MR_OK;
    table->data = mr_arena_copy(&program->plan_arena, table->data, (size_t)mr_array_bytes(table));
    for (int i = 0; i < count; i++)
        program->done[nodes[i]->position] = true;
    return table->data ? MR_OK : mr_no_memory(err);
}

static bool repeats(const mr_view *view, const mr_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && view->layout.strides[i] == 0)
            return true;
    return false;
}

static mr_status lower_pair(mr_program *program, const mr_call *call, tabulation *t, mr_error *err)
{
    const mr_shape *shape = &call->out[0]->shape;
    const mr_node *nodes[MAX_FUSED_NODES];
    const int count = nodes_to_codes(nodes, program, call->node);
    if (count == 0 || mr_shape_count(shape) < MIN_FOR_PAIRS)
        return MR_OK;
    mr_array table;
    MR_TRY(evaluate(&table, program, call->node, t->operands,
                    (int64_t)MR_CODE_COUNT * MR_CODE_COUNT, &program->scratch, err));
    MR_TRY(evaluate_after(&table, program, nodes, count, err));
    if (!table.data)
        return MR_OK;
    const mr_view operands[] = {t->sources[0]->codes, t->sources[1]->codes};
    const mr_view *y = mr_result_like(program, nodes[count - 1]->outputs[0],
                                      &operands[repeats(&operands[0], shape)]);
    if (!y)
        return mr_no_memory(err);
    return mr_add_pair_lookup(program, call->node, y, operands, table.data, shape, err);
}

mr_status mr_lower_lookup(mr_program *program, const mr_call *call, const mr_integer_form *form,
                          mr_error *err)
{
    if (!is_elementwise(call, form))
        return lower_view(program, call, err);
    tabulation t;
    MR_TRY(tabulate(&t, program, call, err));
    if (t.source_count != 1)
        return t.source_count == 2 ? lower_pair(program, call, &t, err) : MR_OK;
    mr_lookup result = {.codes = t.sources[0]->codes, .code_dtype = t.sources[0]->code_dtype};
    MR_TRY(evaluate(&result.table, program, call->node, t.operands, MR_CODE_COUNT,
                    &program->plan_arena, err));
    if (!result.table.data)
        return MR_OK;
    if (form->kind == MR_INTEGER_DEQUANTISE && mr_lookup_is_identity(t.sources[0]))
        result.linear = form->requantisation.codes;
    program->done[call->node->position] = true;
    return mr_set_lookup(program, call->node->outputs[0], &result, err);
}

static bool joins_lookups(const mr_program *program, const mr_call *call,
                          const mr_integer_form *form)
{
    bool tables = form->kind == MR_INTEGER_CONCAT;
    if (!tables &&
        (!(call->op->flags & MR_OP_CONCATENATES) || call->op->arithmetic == MR_QUANTISED))
        return false;
    for (int i = 0; i < call->in_count; i++) {
        const mr_tensor *operand = call->node->inputs[i];
        if (!is_lookup(program, operand) || mr_shape_count(&call->in[i]->shape) == 0)
            return false;
        tables = tables || mr_plan_of(program, operand)->lookup;
    }
    return tables;
}

/* The node joins the tables of its operands, as it would the operands. */
static mr_status join_tables(mr_array *out, mr_lookup *lookups, mr_program *program,
                             const mr_call *call, int axis, mr_error *err)
{
    const mr_array **operands =
        mr_arena_alloc(&program->scratch, (size_t)call->in_count, sizeof(mr_array *));
    if (!lookups || !operands)
        return mr_no_memory(err);
    mr_shape shape = call->out[0]->shape;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? MR_CODE_COUNT : 1;
    *out = (mr_array){0};
    for (int i = 0; i < call->in_count; i++) {
        MR_TRY(lookup_of(&lookups[i], program, call->node->inputs[i], err));
        if (!lookups[i].table.data)
            return MR_OK;
        lookups[i].table.shape = shape;
        operands[i] = &lookups[i].table;
    }
    return evaluate(out, program, call->node, operands, (int64_t)call->in_count * MR_CODE_COUNT,
                    &program->scratch, err);
}

static bool is_only_nhwc(const mr_layout *layout, const mr_shape *shape)
{
    return shape->rank >= 3 && mr_pixel_stride(layout, shape) > 0 &&
           !mr_layout_is_dense(layout, shape);
}

mr_status mr_lower_lookup_concat(mr_program *program, const mr_call *call,
                                 const mr_integer_form *form, mr_error *err)
{
    const mr_node *nodes[MAX_FUSED_NODES];
    const int count =
        joins_lookups(program, call, form) ? nodes_to_codes(nodes, program, call->node) : 0;
    if (count == 0)
        return MR_OK;
    int axis = 0;
    mr_array tables;
    mr_lookup *lookups = mr_arena_alloc(&program->scratch, (size_t)call->in_count, sizeof *lookups);
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    MR_TRY(join_tables(&tables, lookups, program, call, axis, err));
    MR_TRY(evaluate_after(&tables, program, nodes, count, err));
    if (!tables.data)
        return MR_OK;

    const mr_tensor *result = nodes[count - 1]->outputs[0];
    const bool nhwc = mr_plan_of(program, result)->wants_nhwc ||
                      is_only_nhwc(&lookups[0].codes.layout, &call->in[0]->shape);
    const mr_view *whole = mr_result_view(program, result, nhwc ? MR_NHWC : MR_ROW_MAJOR);
    if (!whole)
        return mr_no_memory(err);
    mr_view part = *whole;
    for (int i = 0; i < call->in_count; i++) {
        const mr_shape *shape = &call->in[i]->shape;
        lookups[i].table.dtype = tables.dtype;
        lookups[i].table.data = (uint8_t *)tables.data + (size_t)i * MR_CODE_COUNT;
        MR_TRY(mr_add_lookup(program, call->node, &part, &lookups[i], shape, err));
        part.layout.offset += shape->dims[axis] * part.layout.strides[axis];
    }
    return MR_OK;
}
