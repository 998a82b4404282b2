/* A float16 operator is defined as the float32 one with its results rounded. So each float16 tensor
 * gets a float32 one with the same values, nodes work on those, and the rounding is a post-op.
 * Casts between the two remain only where something needs the other type. */
#include "engine/op/compose.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/lowering.h"
#include "engine/runtime/expansion.h"

enum {
    ROUNDING_COST = 4
};

static bool round_row(const mr_row *row, const void *context)
{
    (void)context;
    mr_span_unary(row->out, MR_POST_ROUND_TO_HALF, row->in[0], row->count);
    return true;
}

static mr_status run_rounding(mr_call *call, mr_error *err)
{
    (void)err;
    mr_loop_broadcast(call->runtime->pool, call->out[0], call->in, 1, round_row, NULL,
                      ROUNDING_COST);
    return MR_OK;
}

static bool rounding_as_post_op(mr_post_op *out, const mr_call *call)
{
    (void)call;
    out->kind = MR_POST_ROUND_TO_HALF;
    return true;
}

static const mr_op rounding = {.name = "RoundToFloat16",
                               .min_inputs = 1,
                               .max_inputs = 1,
                               .dtypes = MR_ONLY(MR_F32),
                               .flags = MR_OP_ELEMENTWISE,
                               .infer = mr_infer_same_shape,
                               .run = run_rounding,
                               .lowering = &(const mr_lowering){.post_op = rounding_as_post_op}};

static bool is_half(mr_tensor *tensor)
{
    return tensor && mr_expanded(tensor)->planned.dtype == MR_F16;
}

static mr_tensor *float32_like(mr_expansion *x, mr_tensor *tensor)
{
    return mr_expansion_tensor(x, MR_F32, &mr_expanded(tensor)->planned.shape);
}

static mr_status append_cast(mr_expansion *x, mr_tensor *to, mr_tensor *from, mr_error *err)
{
    static const int64_t types[] = {MR_F32, MR_F16};
    static mr_attr attrs[] = {{"to", MR_ATTR_INT, 1, .ints = &types[0]},
                              {"to", MR_ATTR_INT, 1, .ints = &types[1]}};
    mr_tensor *pair[] = {from, to};
    mr_node cast = mr_unary_node("Cast", pair);
    cast.attrs = &attrs[is_half(to)];
    cast.attr_count = 1;
    return mr_expansion_append(x, &cast, err);
}

static bool is_visible(const mr_tensor *tensor, const mr_block *block)
{
    while (block != tensor->block && block->owner)
        block = block->owner->block;
    return block == tensor->block;
}

/* A weight is widened in the main block, ahead of the node whose body is being written, so that
 * all bodies share the result. */
static mr_status add_widening(mr_expansion *x, mr_tensor *wide, mr_tensor *half, mr_error *err)
{
    mr_block *reader = x->block;
    mr_block *block = half->role == MR_ROLE_CONSTANT ? x->graph->main : reader;
    wide->block = x->block = block;
    MR_TRY(append_cast(x, wide, half, err));
    x->block = reader;
    if (block != reader) {
        mr_node **last = block->nodes + block->node_count - 1;
        mr_node *cast = last[0];
        last[0] = last[-1];
        last[-1] = cast;
    }
    return MR_OK;
}

/* Replaces a float16 operand by its float32 one. */
static mr_status widen(mr_tensor **operand, mr_expansion *x, mr_error *err)
{
    mr_expanded_tensor *half = mr_expanded(*operand);
    if (!half->is_narrowed && !(half->widened && is_visible(half->widened, x->block))) {
        half->widened = float32_like(x, *operand);
        if (!half->widened)
            return mr_no_memory(err);
        MR_TRY(add_widening(x, half->widened, *operand, err));
    }
    *operand = half->widened;
    return MR_OK;
}

/* Computes a float16 result from a float32 one, which `is_exact` if rounding cannot change it. */
static mr_status narrow(mr_expansion *x, mr_tensor *result, mr_tensor *wide, bool is_exact,
                        mr_error *err)
{
    mr_tensor *pair[] = {wide, is_exact ? wide : float32_like(x, result)};
    if (!pair[1])
        return mr_no_memory(err);
    mr_node node = mr_unary_node(rounding.name, pair);
    node.descriptor = &rounding;
    if (!is_exact)
        MR_TRY(mr_expansion_append(x, &node, err));
    mr_expanded(result)->widened = pair[1];
    mr_expanded(result)->is_narrowed = true;
    return append_cast(x, result, pair[1], err);
}

static mr_status expand_cast(bool *done, mr_expansion *x, const mr_call *call, mr_error *err)
{
    mr_tensor *pair[] = {call->node->inputs[0], call->node->outputs[0]};
    if (call->in[0]->dtype == MR_F32 && is_half(pair[1])) {
        *done = true;
        return narrow(x, pair[1], pair[0], false, err);
    }
    if (!mr_expanded(pair[0])->is_narrowed || call->out[0]->dtype != MR_F32)
        return MR_OK;
    *done = true;
    pair[0] = mr_expanded(pair[0])->widened;
    const mr_node copy = mr_unary_node("Identity", pair);
    return mr_expansion_append(x, &copy, err);
}

/* Dropout has the flag, but in training it also scales. */
static bool only_moves(const mr_call *call)
{
    return call->op->flags & MR_OP_MOVES && !mr_node_has_state(call->node);
}

/* An operator that only moves elements goes with the type that its operands already have. */
static bool is_worth_widening(const mr_call *call)
{
    bool any_narrowed = false;
    for (int i = 0; i < call->in_count; i++) {
        if (call->in[i] && call->in[i]->dtype == MR_BF16)
            return false;
        any_narrowed |= call->in[i] && mr_expanded(call->node->inputs[i])->is_narrowed;
    }
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i] && call->out[i]->dtype == MR_BF16)
            return false;
    return mr_call_widens(call) ||
           (any_narrowed && only_moves(call) && !mr_op_is_composed(call->op));
}

static mr_array *widened_type(mr_arena *arena, const mr_array *array)
{
    mr_array *type = mr_arena_copy(arena, array, sizeof *array);
    if (type && type->dtype == MR_F16) {
        type->dtype = MR_F32;
        type->data = NULL;
    }
    return type;
}

/* Not so if an attribute names the type, or if a shape depends on a float16 constant. */
static mr_status has_float32_form(bool *out, const mr_call *call, mr_error *err)
{
    mr_call wide;
    MR_TRY(mr_call_open(&wide, call->node, call->scratch, err));
    wide.scratch = call->scratch;
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i] && !(wide.in[i] = widened_type(call->scratch, call->in[i])))
            return mr_no_memory(err);
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i] && !(wide.out[i] = widened_type(call->scratch, call->out[i])))
            return mr_no_memory(err);
    mr_status status = mr_call_supported(&wide, err);
    if (status == MR_OK)
        status = mr_call_infer(&wide, err);
    *out = status == MR_OK;
    for (int i = 0; *out && i < call->out_count; i++) {
        const mr_array *result = call->out[i];
        *out =
            !result || (wide.out[i]->dtype == (result->dtype == MR_F16 ? MR_F32 : result->dtype) &&
                        mr_shape_same(&wide.out[i]->shape, &result->shape));
    }
    return status == MR_NO_MEMORY ? status : MR_OK;
}

static bool is_half_exactly(float number)
{
    float rounded = 0;
    mr_span_unary(&rounded, MR_POST_ROUND_TO_HALF, &number, 1);
    return rounded == number;
}

/* Whether each element of the results is one of the operands', or 0. */
static bool only_picks(const mr_call *call)
{
    /* An attribute may hold a number that float16 does not, such as a bound or a filler. */
    for (int i = 0; i < call->node->attr_count; i++)
        if (call->node->attrs[i].type == MR_ATTR_FLOAT)
            return false;
    if (only_moves(call) || call->op->arithmetic == MR_SELECTS)
        return true;
    const mr_lowering *lowering = mr_op_lowering(call->op);
    mr_post_op post_op = {0};
    return lowering->post_op && lowering->post_op(&post_op, call) && post_op.kind == MR_POST_CLIP &&
           is_half_exactly(post_op.alpha) && is_half_exactly(post_op.beta);
}

static mr_status emit_widened(mr_expansion *x, const mr_call *call, mr_error *err)
{
    const mr_node *half = call->node;
    mr_node node = *half;
    node.inputs =
        mr_arena_copy(&x->scratch, half->inputs, (size_t)half->input_count * sizeof(void *));
    node.outputs =
        mr_arena_copy(&x->scratch, half->outputs, (size_t)half->output_count * sizeof(void *));
    if (!node.inputs || !node.outputs)
        return mr_no_memory(err);
    for (int i = 0; i < node.input_count; i++)
        if (is_half(node.inputs[i]))
            MR_TRY(widen(&node.inputs[i], x, err));
    for (int i = 0; i < node.output_count; i++)
        if (is_half(node.outputs[i]) && !(node.outputs[i] = float32_like(x, node.outputs[i])))
            return mr_no_memory(err);
    MR_TRY(mr_expansion_emit(x, &node, err));
    for (int i = 0; i < node.output_count; i++)
        if (is_half(half->outputs[i]))
            MR_TRY(narrow(x, half->outputs[i], node.outputs[i], only_picks(call), err));
    return MR_OK;
}

mr_status mr_expand_float16(bool *done, mr_expansion *x, const mr_call *call, mr_error *err)
{
    if (call->op->symbolic == MR_SYMBOLIC_CAST && !call->node->domain[0])
        return expand_cast(done, x, call, err);
    if (is_worth_widening(call))
        MR_TRY(has_float32_form(done, call, err));
    return *done ? emit_widened(x, call, err) : MR_OK;
}
