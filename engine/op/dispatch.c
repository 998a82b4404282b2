/* Checks a node against its descriptor, so that shape rules and kernels need not, and takes it
 * through the stages of a call. */
#include "engine/op/dispatch.h"

#include <string.h>

#include "base/budget.h"
#include "engine/op/loops/copy.h"

static bool is_implemented(const mr_op *op)
{
    return op && (op->run || op->detail);
}

static mr_status refuse_operator(const mr_node *node, mr_error *err)
{
    if (!is_implemented(mr_op_named(node->domain, node->op)))
        return mr_fail(err, MR_UNSUPPORTED, "operator %s%s%s", node->domain,
                       node->domain[0] ? "." : "", node->op);
    return mr_fail(err, MR_UNSUPPORTED, "operator %s at opset %d (too old)", node->op, node->opset);
}

char mr_op_attr_type(const mr_op *op, const char *name)
{
    const char *list = op->attrs;
    const size_t length = strlen(name);
    while (list && *list) {
        const size_t word = strcspn(list, ":");
        if (word == length && memcmp(list, name, length) == 0)
            return list[word + 1];
        list += strcspn(list, " ");
        list += strspn(list, " ");
    }
    return 0;
}

static mr_status check_attributes(const mr_node *node, const mr_op *op, mr_error *err)
{
    static const char letters[] = "?iIfFsSabt?"; /* by mr_attr_type */
    for (int i = 0; i < node->attr_count; i++) {
        const mr_attr *attr = &node->attrs[i];
        const char letter = mr_op_attr_type(op, attr->name);
        if (!letter)
            return mr_fail(err, MR_UNSUPPORTED, "attribute %s", attr->name);
        if (letter != letters[attr->type])
            return mr_fail(err, MR_UNSUPPORTED, "attribute %s of an unexpected type", attr->name);
    }
    return MR_OK;
}

static int count_without_omitted_tail(mr_tensor *const *tensors, int count, int most)
{
    while (count > most && !tensors[count - 1])
        count--;
    return count;
}

static mr_status check_arity(const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_op *op = call->op;
    const int max_outputs = op->max_outputs ? op->max_outputs : 1;
    if (call->in_count > op->max_inputs)
        return mr_fail(err, MR_INVALID, "has %d operands, but takes at most %d", call->in_count,
                       op->max_inputs);
    if (call->out_count > max_outputs)
        return mr_fail(err, MR_INVALID, "has %d results, but gives at most %d", call->out_count,
                       max_outputs);
    if (call->out_count == 0 ? !mr_node_has_state(node) : max_outputs == 1 && !node->outputs[0])
        return mr_fail(err, MR_INVALID, "has no result");

    int required = op->min_inputs;
    if (op->max_inputs == MR_VARIADIC && !(op->flags & MR_OP_CONTAINERS) &&
        call->in_count > required)
        required = call->in_count;
    for (int i = 0; i < required; i++)
        if (i >= call->in_count || !node->inputs[i])
            return mr_fail(err, MR_INVALID, "operand %d is missing", i);
    return MR_OK;
}

mr_status mr_call_open(mr_call *call, const mr_node *node, mr_arena *lists, mr_error *err)
{
    const mr_op *op = mr_op_find(node);
    *call = (mr_call){.node = node, .op = is_implemented(op) ? op : NULL};
    if (!call->op)
        return refuse_operator(node, err);
    MR_TRY(check_attributes(node, op, err));
    call->in_count = count_without_omitted_tail(node->inputs, node->input_count, op->max_inputs);
    call->out_count = count_without_omitted_tail(node->outputs, node->output_count,
                                                 op->max_outputs ? op->max_outputs : 1);
    MR_TRY(check_arity(call, err));
    call->in = mr_arena_alloc(lists, (size_t)call->in_count, sizeof(mr_array *));
    call->out = mr_arena_alloc(lists, (size_t)call->out_count, sizeof(mr_array *));
    return call->in && call->out ? MR_OK : mr_no_memory(err);
}

mr_status mr_call_supported(const mr_call *call, mr_error *err)
{
    const mr_op *op = call->op;
    if (!op->run)
        return mr_fail(err, MR_UNSUPPORTED, "%s", (const char *)op->detail);
    for (int i = 0; i < call->in_count; i++) {
        const mr_array *operand = call->in[i];
        if (!operand)
            continue;
        if (operand->kind == MR_OPAQUE)
            return mr_fail(err, MR_UNSUPPORTED, "an operand that is not a tensor or a sequence");
        if (operand->kind != MR_DENSE && !(op->flags & MR_OP_CONTAINERS))
            return mr_fail(err, MR_UNSUPPORTED, "a sequence or an empty optional as operand %d", i);
        const mr_dtypes handled = i == 0 ? op->dtypes : MR_MOVABLE | MR_PACKED;
        if (operand->dtype != MR_DTYPE_UNKNOWN && !mr_dtype_in(operand->dtype, handled))
            return mr_fail(err, MR_UNSUPPORTED, "type %s", mr_dtype_name(operand->dtype));
    }
    return op->supports ? op->supports(call, err) : MR_OK;
}

void mr_call_infer_types(mr_call *call)
{
    const mr_array *first = mr_call_input(call, 0);
    for (int i = 0; i < call->out_count; i++) {
        if (!call->out[i])
            continue;
        *call->out[i] = mr_array_unknown();
        call->out[i]->dtype = first ? first->dtype : MR_DTYPE_UNKNOWN;
    }
    if (call->op->result_types)
        call->op->result_types(call);
}

static bool can_infer(const mr_call *call)
{
    for (int i = 0; i < call->in_count; i++) {
        const mr_array *operand = call->in[i];
        if (!operand)
            continue;
        if (operand->kind != MR_DENSE && !(call->op->flags & MR_OP_CONTAINERS))
            return false;
        if ((operand->shape.rank < 0 || operand->dtype == MR_DTYPE_UNKNOWN) &&
            !(call->op->flags & MR_OP_ANY_RANK))
            return false;
    }
    return call->op->infer != NULL;
}

mr_status mr_call_infer(mr_call *call, mr_error *err)
{
    mr_call_infer_types(call);
    if (!can_infer(call))
        return MR_OK;
    /* Identity and Copy pass a sequence on, and with it what is known of its length. */
    if (call->op->flags & MR_OP_MOVES && call->op->flags & MR_OP_CONTAINERS)
        call->out[0]->item_count = call->in[0]->item_count;
    return call->op->infer(call, err);
}

static bool is_half(const mr_array *array)
{
    return array && mr_dtype_in(array->dtype, MR_HALVES);
}

bool mr_call_widens(const mr_call *call)
{
    if (!(call->op->flags & MR_OP_WIDENS))
        return false;
    for (int i = 0; i < call->in_count; i++)
        if (is_half(call->in[i]))
            return true;
    for (int i = 0; i < call->out_count; i++)
        if (is_half(call->out[i]))
            return true;
    return false;
}

/* A float32 stand-in, with scratch memory if the array has memory. NULL when out of memory. */
static mr_array *stand_in(mr_arena *scratch, const mr_array *half)
{
    mr_array *wide = mr_arena_alloc(scratch, 1, sizeof *wide);
    if (!wide)
        return NULL;
    *wide = (mr_array){.dtype = MR_F32, .shape = half->shape};
    if (!half->data)
        return wide;
    wide->data = mr_arena_buffer(scratch, (size_t)mr_shape_count(&half->shape), sizeof(float));
    return wide->data ? wide : NULL;
}

static mr_status widen(mr_call *wide, const mr_call *call, mr_error *err)
{
    *wide = *call;
    wide->in = mr_arena_copy(call->scratch, call->in, (size_t)call->in_count * sizeof(void *));
    wide->out = mr_arena_copy(call->scratch, call->out, (size_t)call->out_count * sizeof(void *));
    if (!wide->in || !wide->out)
        return mr_no_memory(err);
    for (int i = 0; i < call->in_count; i++) {
        const mr_array *half = call->in[i];
        if (!is_half(half))
            continue;
        wide->in[i] = stand_in(call->scratch, half);
        if (!wide->in[i])
            return mr_no_memory(err);
        if (half->data)
            mr_loop_convert(call->runtime->pool, wide->in[i], half);
    }
    for (int i = 0; i < call->out_count; i++) {
        if (!is_half(call->out[i]))
            continue;
        wide->out[i] = stand_in(call->scratch, call->out[i]);
        if (!wide->out[i])
            return mr_no_memory(err);
    }
    return MR_OK;
}

static mr_status narrow(mr_call *call, int slot, const mr_array *wide, mr_error *err)
{
    mr_array *half = call->out[slot];
    if (!half->data) {
        half->shape = wide->shape;
        MR_TRY(mr_call_allocate(call, slot, err));
    }
    mr_loop_convert(call->runtime->pool, half, wide);
    return MR_OK;
}

static mr_status run_widened(mr_call *call, mr_error *err)
{
    mr_call wide;
    MR_TRY(widen(&wide, call, err));
    mr_status status = mr_budget_check(err);
    if (status == MR_OK)
        status = call->op->run(&wide, err);
    for (int i = 0; i < call->out_count; i++) {
        if (wide.out[i] == call->out[i])
            continue;
        if (status == MR_OK)
            status = narrow(call, i, wide.out[i], err);
        mr_array_free(wide.out[i]);
    }
    return status;
}

static mr_status allocate_and_run(mr_call *call, mr_error *err)
{
    bool all_empty = true;
    for (int i = 0; i < call->out_count; i++) {
        const mr_array *result = call->out[i];
        if (!result)
            continue;
        const bool settled = result->kind == MR_DENSE && mr_shape_known(&result->shape);
        if (settled && !result->data)
            MR_TRY(mr_call_allocate(call, i, err));
        if (!settled || mr_shape_count(&result->shape) != 0)
            all_empty = false;
    }
    if (all_empty && !mr_node_has_state(call->node))
        return MR_OK;
    return mr_call_widens(call) ? run_widened(call, err) : call->op->run(call, err);
}

mr_status mr_call_run(mr_call *call, mr_error *err)
{
    if ((call->op->flags & MR_OP_STATEFUL) && !call->runtime->variables)
        return mr_fail(err, MR_UNSUPPORTED,
                       "it has state, so it cannot be run apart from its model");
    mr_status status = allocate_and_run(call, err);
    if (status == MR_OK)
        status = mr_budget_check(err);
    for (int i = 0; status != MR_OK && i < call->out_count; i++)
        if (call->out[i])
            mr_array_free(call->out[i]);
    return status;
}
