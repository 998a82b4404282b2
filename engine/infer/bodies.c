/* Inference through branches, loops and calls, whose own rules have checked the bodies'
 * signatures. A body may never run, so a node in it that cannot work is no error here. */
#include "engine/graph/entry.h"
#include "engine/infer/inference.h"
#include "engine/op/sequence.h"

static mr_array without_data(const mr_array *value)
{
    mr_array type = *value;
    type.data = NULL;
    type.items = NULL;
    type.owned = false;
    return type;
}

static bool has_no_items(const mr_array *value)
{
    return value->kind == MR_NOTHING || (value->kind == MR_SEQUENCE && value->item_count == 0);
}

/* What holds of a value that is either `a` or `b`. */
static mr_array either(const mr_array *a, const mr_array *b)
{
    if (b->kind != MR_NOTHING && (a->kind == MR_NOTHING || (has_no_items(a) && !has_no_items(b))))
        return either(b, a);
    mr_array merged = without_data(a);
    merged.optional = a->optional || b->optional || a->kind == MR_NOTHING || b->kind == MR_NOTHING;
    if (a->item_count != b->item_count)
        merged.item_count = MR_UNKNOWN;
    if (has_no_items(b))
        return merged;
    if (a->kind != b->kind)
        return mr_array_unknown();
    if (a->dtype != b->dtype)
        merged.dtype = MR_DTYPE_UNKNOWN;
    mr_shape_merge(&merged.shape, &b->shape);
    return merged;
}

static const mr_array *output_of(const mr_inference *inference, const mr_block *body, int index)
{
    return &inference->values[body->outputs[index]->id];
}

static void set_input(mr_inference *inference, const mr_tensor *input, const mr_array *value)
{
    mr_array type = without_data(value);
    if (type.dtype == MR_DTYPE_UNKNOWN && input->declared && inference->takes_hints)
        type.dtype = input->declared->dtype;
    mr_infer_set(inference, input, &type);
    inference->assumed[input->id] = mr_infer_assumed(inference, input->block->owner);
}

/* `*sound` says whether every node could work. */
static mr_status infer_body(bool *sound, mr_inference *inference, const mr_block *body,
                            mr_error *err)
{
    *sound = true;
    for (int i = 0; i < body->node_count; i++) {
        inference->visits_left--;
        const mr_status status = mr_infer_node(inference, body->nodes[i], err);
        if (status == MR_NO_MEMORY)
            return status;
        *sound = *sound && status == MR_OK;
    }
    return MR_OK;
}

static mr_status infer_if(mr_inference *inference, mr_call *call, mr_error *err)
{
    const char *otherwise = call->op->domain ? "else" : "else_branch";
    const mr_block *branches[2] = {mr_node_block(call->node, otherwise),
                                   mr_node_then_body(call->node)};
    bool possible[2];
    for (int i = 0; i < 2; i++) {
        /* TFLite's branches are given the operands after the condition. */
        for (int k = 0; k < branches[i]->input_count; k++)
            set_input(inference, branches[i]->inputs[k], call->in[1 + k]);
        MR_TRY(infer_body(&possible[i], inference, branches[i], err));
    }
    const mr_array *condition = call->in[0];
    if (condition->data && condition->dtype == MR_BOOL && mr_shape_count(&condition->shape) == 1) {
        possible[1] = *(const uint8_t *)condition->data != 0;
        possible[0] = !possible[1];
    }
    if (possible[0] != possible[1])
        branches[possible[0]] = branches[possible[1]];
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            *call->out[i] =
                either(output_of(inference, branches[0], i), output_of(inference, branches[1], i));
    return MR_OK;
}

static mr_status infer_call(mr_inference *inference, mr_call *call, mr_error *err)
{
    const mr_attr *attr = call->node->attrs;
    while (attr->type != MR_ATTR_BLOCK)
        attr++;
    const mr_block *body = attr->block;
    for (int i = 0; i < body->input_count; i++)
        set_input(inference, body->inputs[i], call->in[i]);
    bool sound;
    MR_TRY(infer_body(&sound, inference, body, err));
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            *call->out[i] = without_data(output_of(inference, body, i));
    return MR_OK;
}

/* The values that one iteration of a body hands to the next. */
typedef struct carried {
    const mr_block *body;
    int first_input;
    int first_output;
    int count;
    mr_array *types;
} carried;

static bool same_type(const mr_array *a, const mr_array *b)
{
    if (a->kind != b->kind || a->dtype != b->dtype || a->item_count != b->item_count ||
        a->optional != b->optional || a->shape.rank != b->shape.rank)
        return false;
    for (int i = 0; i < a->shape.rank; i++)
        if (a->shape.dims[i] != b->shape.dims[i])
            return false;
    return true;
}

/* Widens the carried types until they hold for every iteration. Nested loops would multiply the
 * passes, so past a budget the shapes are given up at once. */
static mr_status settle(mr_inference *inference, carried *state, mr_error *err)
{
    for (bool settled = false; !settled;) {
        const bool last_pass = inference->visits_left < 0;
        for (int i = 0; i < state->count; i++) {
            if (last_pass) {
                state->types[i].shape.rank = MR_UNKNOWN;
                state->types[i].item_count = MR_UNKNOWN;
            }
            set_input(inference, state->body->inputs[state->first_input + i], &state->types[i]);
        }
        inference->visits_left -= 1 + state->count;
        const mr_assumed assumed = mr_infer_assumed(inference, state->body->owner);
        bool sound;
        MR_TRY(infer_body(&sound, inference, state->body, err));
        settled = assumed >= mr_infer_assumed(inference, state->body->owner);
        for (int i = 0; !last_pass && i < state->count; i++) {
            const mr_array wider = either(
                &state->types[i], output_of(inference, state->body, state->first_output + i));
            settled = settled && same_type(&wider, &state->types[i]);
            state->types[i] = wider;
        }
    }
    return MR_OK;
}

/* The first results are the carried values, which start as the operands from `first_operand`. */
static mr_status infer_carried(mr_inference *inference, mr_call *call, carried *state,
                               int first_operand, mr_error *err)
{
    state->types = mr_arena_alloc(&inference->tables, (size_t)state->count, sizeof(mr_array));
    if (!state->types)
        return mr_no_memory(err);
    for (int i = 0; i < state->count; i++)
        state->types[i] = without_data(call->in[first_operand + i]);
    MR_TRY(settle(inference, state, err));
    for (int i = 0; i < state->count; i++)
        if (mr_call_output(call, i))
            *call->out[i] = state->types[i];
    return MR_OK;
}

/* The type of `count` items stacked along a new axis. */
static mr_array stacked(const mr_array *item, int64_t axis, int64_t count)
{
    mr_array result = mr_array_unknown();
    result.dtype = item->dtype;
    const int rank = item->shape.rank + 1;
    int at;
    mr_error ignored;
    if (rank <= 0 || rank > MR_MAX_RANK || count == 0 || mr_axis(&at, axis, rank, &ignored))
        return result;
    result.shape = item->shape;
    mr_shape_insert_axis(&result.shape, at, count);
    return result;
}

static bool is_true(const mr_array *condition)
{
    return condition->data && condition->dtype == MR_BOOL &&
           mr_shape_count(&condition->shape) == 1 && *(const uint8_t *)condition->data;
}

static int64_t trip_count(const mr_inference *inference, const mr_call *call, const mr_block *body)
{
    const mr_array *most = mr_call_input(call, 0);
    const mr_array *condition = mr_call_input(call, 1);
    const mr_tensor *goes_on = body->outputs[0];
    while (goes_on->producer && goes_on->block == body &&
           mr_node_has(goes_on->producer, MR_OP_RESHAPES) &&
           mr_node_only_copies(inference->graph, goes_on->producer))
        goes_on = goes_on->producer->inputs[0];
    const bool never_stops = goes_on == body->inputs[1] || is_true(output_of(inference, body, 0));
    if (!most || !most->data || !never_stops || (condition && !is_true(condition)))
        return MR_UNKNOWN;
    const int64_t count = *(const int64_t *)most->data;
    return count < 0 ? 0 : count;
}

static mr_status infer_loop(mr_inference *inference, mr_call *call, mr_error *err)
{
    const mr_block *body = mr_node_block(call->node, "body");
    set_input(inference, body->inputs[0], &(mr_array){.dtype = MR_I64});
    set_input(inference, body->inputs[1], &(mr_array){.dtype = MR_BOOL});
    carried state = {body, .first_input = 2, .first_output = 1, .count = body->input_count - 2};
    MR_TRY(infer_carried(inference, call, &state, 2, err));
    const int64_t trips = trip_count(inference, call, body);
    for (int i = state.count; i < call->out_count; i++)
        if (call->out[i])
            *call->out[i] = stacked(output_of(inference, body, 1 + i), 0, trips);
    return MR_OK;
}

static mr_status infer_while(mr_inference *inference, mr_call *call, mr_error *err)
{
    const mr_block *test = mr_node_block(call->node, "cond");
    carried state = {mr_node_block(call->node, "body"), .count = call->in_count};
    MR_TRY(infer_carried(inference, call, &state, 0, err));
    for (int i = 0; i < state.count; i++)
        set_input(inference, test->inputs[i], &state.types[i]);
    bool sound;
    return infer_body(&sound, inference, test, err);
}

static mr_status infer_scan(mr_inference *inference, mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_block *body = mr_node_block(node, "body");
    carried state = {body, .count = call->in_count - (int)mr_node_int(node, "num_scan_inputs", 0)};
    int64_t trips = MR_UNKNOWN;
    for (int i = state.count; i < call->in_count; i++) {
        mr_array item = *call->in[i];
        int axis;
        if (item.shape.rank >= 0) {
            MR_TRY(mr_axis(&axis, mr_node_int_at(node, "scan_input_axes", i - state.count),
                           item.shape.rank, err));
            if (trips < 0)
                trips = item.shape.dims[axis];
            mr_shape_remove_axis(&item.shape, axis);
        }
        set_input(inference, body->inputs[i], &item);
    }
    MR_TRY(infer_carried(inference, call, &state, 0, err));
    for (int i = state.count; i < call->out_count; i++)
        if (call->out[i])
            *call->out[i] =
                stacked(output_of(inference, body, i),
                        mr_node_int_at(node, "scan_output_axes", i - state.count), trips);
    return MR_OK;
}

static mr_status infer_sequence_map(mr_inference *inference, mr_call *call, mr_error *err)
{
    const mr_block *body = mr_node_block(call->node, "body");
    for (int i = 0; i < call->in_count; i++)
        set_input(inference, body->inputs[i],
                  &(mr_array){.dtype = call->in[i]->dtype, .shape = call->in[i]->shape});
    bool sound;
    MR_TRY(infer_body(&sound, inference, body, err));
    for (int i = 0; i < call->out_count; i++) {
        if (!call->out[i])
            continue;
        const mr_array *item = output_of(inference, body, i);
        *call->out[i] = (mr_array){.kind = MR_SEQUENCE,
                                   .dtype = item->dtype,
                                   .shape = item->shape,
                                   .item_count = MR_UNKNOWN};
        for (int k = 0; k < item->shape.rank; k++)
            if (item->shape.dims[k] < 0)
                call->out[i]->shape.dims[k] = MR_UNKNOWN;
    }
    return MR_OK;
}

mr_status mr_infer_foreign_bodies(mr_inference *inference, const mr_node *node, mr_error *err)
{
    for (int i = 0; i < node->attr_count; i++) {
        if (node->attrs[i].type != MR_ATTR_BLOCK)
            continue;
        const mr_block *body = node->attrs[i].block;
        /* The inputs of an entry point are set along with the main block's. */
        for (int k = 0; !mr_node_is_entry(node) && k < body->input_count; k++) {
            const mr_array value = inference->takes_hints
                                       ? mr_infer_declared(inference, body->inputs[k])
                                       : mr_array_unknown();
            mr_infer_set(inference, body->inputs[k], &value);
            inference->assumed[body->inputs[k]->id] = MR_ASSUMED_RANK;
        }
        bool sound;
        MR_TRY(infer_body(&sound, inference, body, err));
    }
    return MR_OK;
}

mr_status mr_infer_control(mr_inference *inference, mr_call *call, mr_error *err)
{
    /* Until a session has real inputs, the bodies of other formats go by what they declare. Their
     * rules check the bodies' signatures only if the operands are tensors. */
    bool ruled = !inference->takes_hints;
    for (int i = 0; i < call->in_count; i++)
        ruled = ruled && call->in[i] && call->in[i]->kind == MR_DENSE;
    if (call->op->domain && !ruled)
        return mr_infer_foreign_bodies(inference, call->node, err);
    switch (call->op->symbolic) {
    case MR_SYMBOLIC_IF:
        return infer_if(inference, call, err);
    case MR_SYMBOLIC_CALL:
        return infer_call(inference, call, err);
    case MR_SYMBOLIC_LOOP:
        return infer_loop(inference, call, err);
    case MR_SYMBOLIC_WHILE:
        return infer_while(inference, call, err);
    case MR_SYMBOLIC_SCAN:
        return infer_scan(inference, call, err);
    case MR_SYMBOLIC_SEQUENCE_MAP:
        return infer_sequence_map(inference, call, err);
    default:
        return mr_infer_foreign_bodies(inference, call->node, err);
    }
}
