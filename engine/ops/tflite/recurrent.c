/* TFLite's LSTMs, RNNs and SVDF, in floats and hybrid. */
#include "engine/ops/tflite/recurrent.h"

#include <string.h>

#include "engine/op/variables.h"

static const mr_array *operand(const mr_composer *c, int slot)
{
    return mr_call_input(c->call, slot);
}

/* Fails the composer unless the operand is there with this shape. */
static void expect(mr_composer *c, int slot, mr_shape shape)
{
    const mr_array *given = operand(c, slot);
    if (!given || !mr_shape_same(&given->shape, &shape))
        mr_compose_fail(c, MR_INVALID, "operand %d must have the shape %s", slot,
                        mr_shape_label(&shape).text);
}

static void allow(mr_composer *c, int slot, mr_shape shape)
{
    if (operand(c, slot))
        expect(c, slot, shape);
}

/* The state in a variable tensor, which is to be changed in place. It starts as the real number 0.
 */
static mr_array *state_in(mr_composer *c, int slot, mr_shape shape)
{
    const mr_tensor *tensor = c->node->inputs[slot];
    const mr_array *given = c->in[slot];
    if (tensor->role != MR_ROLE_CONSTANT || mr_tflite_has_other_uses(c->node, slot))
        mr_compose_fail(c, MR_UNSUPPORTED, "state that is also used in other ways");
    if (mr_shape_count(&given->shape) != mr_shape_count(&shape))
        expect(c, slot, shape);
    const int64_t zero = given->dtype == MR_I8 ? mr_tflite_zero(c, slot) : 0;
    mr_array *state = mr_compose_array(c, given->dtype, &shape);
    if (!state->data)
        return state;
    const mr_array *kept = mr_tensor_map_find(c->call->runtime->variables, tensor->name);
    const size_t bytes = (size_t)mr_array_bytes(state);
    if (kept && kept->kind == MR_DENSE && (size_t)mr_array_bytes(kept) == bytes)
        memcpy(state->data, kept->data, bytes);
    else
        memset(state->data, (int)zero, bytes);
    return state;
}

static void keep_state(mr_composer *c, int slot, const mr_array *state)
{
    if (!mr_compose_is_running(c) || c->status != MR_OK)
        return;
    mr_tensor_map *variables = c->call->runtime->variables;
    size_t place = 0;
    c->status = mr_variable_find(&place, variables, c->node->inputs[slot]->name, c->err);
    if (c->status == MR_OK)
        c->status = mr_variable_assign(&variables->items[place].array, state, c->err);
}

static bool all_shapes_known(mr_composer *c)
{
    mr_compose_is_running(c); /* a session must not take these layers apart */
    for (int slot = 0; slot < c->in_count; slot++)
        if (operand(c, slot) && mr_shape_count(&c->in[slot]->shape) < 0)
            return false;
    return true;
}

/* The operands of a layer on floats, with any quantised weights as the numbers they stand for. */
typedef struct layer {
    mr_composer *c;
    const mr_array *real[MR_LSTM_OPERANDS];
} layer;

static layer open_layer(mr_composer *c)
{
    layer l = {.c = c};
    for (int slot = 0; slot < c->in_count; slot++) {
        if (!operand(c, slot))
            continue;
        if (mr_tflite_quantisation(c, slot).count > 1)
            mr_compose_fail(c, MR_UNSUPPORTED, "weights with several scales");
        l.real[slot] = mr_tflite_hybrid_weights(c, slot);
        if (l.real[slot]->dtype != MR_F32)
            mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(c->in[slot]->dtype));
    }
    return l;
}

/* Rows of x times the matrix in a slot. */
static const mr_array *times(const layer *l, const mr_array *x, int slot)
{
    mr_composer *c = l->c;
    const mr_array *w = l->real[slot];
    if (!w)
        return mr_compose_fail(c, MR_INVALID, "operand %d is missing", slot);
    if (w->shape.rank == 1)
        return mr_apply2(c, "Mul", x, w);
    if (c->in[slot]->dtype != MR_F32)
        x = mr_tflite_round_rows(c, x, w->shape.dims[1],
                                 mr_node_int(c->node, "asymmetric_quantize_inputs", 0));
    return mr_apply(c, "Gemm", MR_OPERANDS(x, w), MR_ATTRS(MR_INT_ATTR("transB", 1)));
}

static const mr_array *plus(mr_composer *c, const mr_array *a, const mr_array *b)
{
    return b ? mr_apply2(c, "Add", a, b) : a;
}

static const mr_array *clipped(mr_composer *c, const mr_array *x, const char *option)
{
    const float bound = mr_node_float(c->node, option, 0);
    if (!(bound > 0))
        return x;
    return mr_apply(c, "Clip",
                    MR_OPERANDS(x, mr_literal(c, MR_F32, -bound), mr_literal(c, MR_F32, bound)),
                    MR_NO_ATTRS);
}

static const mr_array *activated(mr_composer *c, const mr_array *x)
{
    return strcmp(mr_node_string(c->node, "activation", ""), "TANH") == 0
               ? mr_apply1(c, "Tanh", x)
               : mr_tflite_activate(c, x, NULL);
}

/* With a detail, a layer takes a sequence; without, one step. These go to and from the order
 * [time, batch, features]. */
static const mr_array *swap_time(mr_composer *c, const mr_array *x)
{
    return mr_node_int(c->node, "time_major", 0)
               ? x
               : mr_apply_transpose(c, x, (const int64_t[]){1, 0, 2}, 3);
}

static const mr_array *sequence_in(mr_composer *c)
{
    const int64_t *dims = c->in[0]->shape.dims;
    if (!mr_tflite_has_rank(c, 0, c->detail ? 3 : 2))
        return mr_compose_unknown();
    return c->detail ? swap_time(c, c->in[0])
                     : mr_compose_reshaped(c, c->in[0], &(mr_shape){3, {1, dims[0], dims[1]}});
}

static const mr_array *sequence_out(mr_composer *c, const mr_array *y)
{
    const int64_t *dims = y->shape.dims;
    return c->detail ? swap_time(c, y)
                     : mr_compose_reshaped(c, y, &(mr_shape){2, {dims[1], dims[2]}});
}

/* What every step of the sequence adds through the weights in a slot, as [time, batch, units]. */
static const mr_array *all_steps(const layer *l, const mr_array *x, int slot)
{
    const int64_t *dims = x->shape.dims;
    const mr_shape rows = {2, {mr_shape_product(&x->shape, 0, 2), dims[2]}};
    const mr_array *y = times(l, mr_compose_reshaped(l->c, x, &rows), slot);
    return mr_compose_reshaped(l->c, y, &(mr_shape){3, {dims[0], dims[1], y->shape.dims[1]}});
}

static const mr_array *step_of(mr_composer *c, const mr_array *steps, int64_t time)
{
    return mr_apply2(c, "Gather", steps, mr_literal(c, MR_I64, (double)time));
}

/* How many steps to take now. Before a run the first shows what the engine lacks. */
static int64_t steps_to_take(const mr_array *y)
{
    return y->data ? (mr_shape_count(&y->shape) > 0) * y->shape.dims[0] : y->shape.dims[0] > 0;
}

static void put_step(mr_array *y, int64_t time, const mr_array *step)
{
    if (y->data && step->data) {
        const size_t bytes = (size_t)mr_array_bytes(step);
        memcpy((char *)y->data + (size_t)time * bytes, step->data, bytes);
    }
}

static const mr_array *gate_of(const layer *l, int gate, const mr_array *given,
                               const mr_array *hidden, const mr_array *cell)
{
    mr_composer *c = l->c;
    const int peephole = mr_lstm_peephole(gate);
    const mr_array *bias = l->real[MR_LSTM_BIASES + gate];
    const mr_array *norm = l->real[MR_LSTM_NORMS + gate];
    const mr_array *sum = plus(c, given, times(l, hidden, MR_LSTM_RECURRENT + gate));
    if (operand(c, peephole))
        sum = plus(c, sum, times(l, cell, peephole));
    sum = norm ? mr_apply(c, "LayerNormalization", MR_OPERANDS(sum, norm, bias),
                          MR_ATTRS(MR_FLOAT_ATTR("epsilon", 1e-8F)))
               : plus(c, sum, bias);
    return gate == MR_GATE_CELL ? activated(c, sum) : mr_apply1(c, "Sigmoid", sum);
}

/* `state` is the hidden one and then the cell's. Without weights, the input gate is the opposite of
 * the forget gate. */
static void lstm_step(const mr_array *state[2], const layer *l, const mr_array *const *all,
                      int64_t time)
{
    mr_composer *c = l->c;
    const mr_array *gates[MR_GATES] = {0};
    for (int gate = 0; gate < MR_GATE_OUTPUT; gate++)
        if (all[gate])
            gates[gate] = gate_of(l, gate, step_of(c, all[gate], time), state[0], state[1]);
    if (!gates[MR_GATE_INPUT])
        gates[MR_GATE_INPUT] = mr_apply2(c, "Sub", mr_literal(c, MR_F32, 1), gates[MR_GATE_FORGET]);
    const mr_array *kept = mr_apply2(c, "Mul", gates[MR_GATE_FORGET], state[1]);
    state[1] =
        clipped(c, plus(c, kept, mr_apply2(c, "Mul", gates[MR_GATE_INPUT], gates[MR_GATE_CELL])),
                "cell_clip");
    const mr_array *shown =
        gate_of(l, MR_GATE_OUTPUT, step_of(c, all[MR_GATE_OUTPUT], time), state[0], state[1]);
    state[0] = mr_apply2(c, "Mul", shown, activated(c, state[1]));
    if (l->real[MR_LSTM_PROJECTION])
        state[0] = clipped(
            c, plus(c, times(l, state[0], MR_LSTM_PROJECTION), l->real[MR_LSTM_PROJECTION_BIAS]),
            "proj_clip");
}

static const mr_array *real_lstm(mr_composer *c, const mr_array *x, const mr_array *state[2])
{
    const layer l = open_layer(c);
    const mr_array *all[MR_GATES] = {0};
    for (int gate = 0; c->status == MR_OK && gate < MR_GATES; gate++)
        if (l.real[MR_LSTM_WEIGHTS + gate])
            all[gate] = all_steps(&l, x, MR_LSTM_WEIGHTS + gate);
    const int64_t *sizes = state[0]->shape.dims;
    mr_array *y =
        mr_compose_array(c, MR_F32, &(mr_shape){3, {x->shape.dims[0], sizes[0], sizes[1]}});
    for (int64_t time = 0; c->status == MR_OK && time < steps_to_take(y); time++) {
        lstm_step(state, &l, all, time);
        put_step(y, time, state[0]);
    }
    return y;
}

static void check_gates(mr_composer *c, int64_t features, int64_t cells, int64_t outputs)
{
    const mr_shape per_cell = {1, {cells}};
    const bool diagonal = mr_node_int(c->node, "diagonal_recurrent_tensors", 0);
    for (int gate = operand(c, MR_LSTM_WEIGHTS) ? 0 : 1; gate < MR_GATES; gate++) {
        expect(c, MR_LSTM_WEIGHTS + gate, (mr_shape){2, {cells, features}});
        expect(c, MR_LSTM_RECURRENT + gate, diagonal ? per_cell : (mr_shape){2, {cells, outputs}});
        expect(c, MR_LSTM_BIASES + gate, per_cell);
        allow(c, mr_lstm_peephole(gate), per_cell);
        allow(c, MR_LSTM_NORMS + gate, per_cell);
    }
    if (cells != outputs || operand(c, MR_LSTM_PROJECTION))
        expect(c, MR_LSTM_PROJECTION, (mr_shape){2, {outputs, cells}});
    allow(c, MR_LSTM_PROJECTION_BIAS, (mr_shape){1, {outputs}});
}

static const mr_array *lstm(mr_composer *c)
{
    if (strcmp(mr_node_string(c->node, "kernel_type", "FULL"), "FULL") != 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "the kernel type BASIC");
    if (!c->detail)
        mr_tflite_recorded_option(c, "asymmetric_quantize_inputs");
    const mr_array *x = sequence_in(c);
    const mr_array *weights = operand(c, MR_LSTM_WEIGHTS + MR_GATE_OUTPUT);
    const mr_array *recurrent = operand(c, MR_LSTM_RECURRENT + MR_GATE_OUTPUT);
    if (!weights || !recurrent || !operand(c, MR_LSTM_HIDDEN) || !operand(c, MR_LSTM_CELL) ||
        weights->shape.rank != 2 || recurrent->shape.rank < 1)
        return mr_compose_fail(c, MR_INVALID, "it lacks its state or the output gate's weights");
    if (!all_shapes_known(c) || c->status != MR_OK)
        return mr_compose_unknown();
    const int64_t cells = weights->shape.dims[0];
    const int64_t outputs = recurrent->shape.dims[recurrent->shape.rank - 1];
    check_gates(c, x->shape.dims[2], cells, outputs);
    mr_array *hidden = state_in(c, MR_LSTM_HIDDEN, (mr_shape){2, {x->shape.dims[1], outputs}});
    mr_array *cell = state_in(c, MR_LSTM_CELL, (mr_shape){2, {x->shape.dims[1], cells}});
    if (c->status != MR_OK)
        return mr_compose_unknown();
    const mr_array *state[2] = {hidden, cell};
    const mr_array *y = mr_tflite_is_quantised(c, 0) ? mr_tflite_integer_lstm(c, x, hidden, cell)
                                                     : real_lstm(c, x, state);
    keep_state(c, MR_LSTM_HIDDEN, state[0]);
    keep_state(c, MR_LSTM_CELL, state[1]);
    return sequence_out(c, y);
}

/* The operands of RNN, and those of SVDF, whose second weights run over time. */
enum {
    WEIGHTS = 1,
    SECOND_WEIGHTS,
    BIAS,
    STATE
};

static bool has_simple_operands(mr_composer *c)
{
    mr_tflite_recorded_option(c, "asymmetric_quantize_inputs");
    if (!operand(c, STATE))
        mr_compose_fail(c, MR_INVALID, "it lacks its state");
    return mr_tflite_has_rank(c, WEIGHTS, 2) && mr_tflite_has_rank(c, SECOND_WEIGHTS, 2) &&
           all_shapes_known(c);
}

static const mr_array *rnn(mr_composer *c)
{
    const mr_array *x = sequence_in(c);
    if (!has_simple_operands(c))
        return mr_compose_unknown();
    const int64_t *dims = x->shape.dims;
    const int64_t units = c->in[WEIGHTS]->shape.dims[0];
    expect(c, WEIGHTS, (mr_shape){2, {units, dims[2]}});
    expect(c, SECOND_WEIGHTS, (mr_shape){2, {units, units}});
    expect(c, BIAS, (mr_shape){1, {units}});
    const layer l = open_layer(c);
    const mr_array *hidden = state_in(c, STATE, (mr_shape){2, {dims[1], units}});
    const mr_array *all = plus(c, all_steps(&l, x, WEIGHTS), l.real[BIAS]);
    mr_array *y = mr_compose_array(c, MR_F32, &(mr_shape){3, {dims[0], dims[1], units}});
    for (int64_t time = 0; c->status == MR_OK && time < steps_to_take(y); time++) {
        hidden = activated(c, plus(c, step_of(c, all, time), times(&l, hidden, SECOND_WEIGHTS)));
        put_step(y, time, hidden);
    }
    keep_state(c, STATE, hidden);
    return sequence_out(c, y);
}

static const mr_array *real_svdf(mr_composer *c, int64_t units, const mr_array **memory)
{
    const layer l = open_layer(c);
    const int64_t *dims = (*memory)->shape.dims;
    const mr_array *last = mr_literal_ints(c, (const int64_t[]){2}, 1);
    const mr_array *newest = mr_apply2(c, "Unsqueeze", times(&l, c->in[0], WEIGHTS), last);
    const mr_array *older =
        mr_apply(c, "Slice",
                 MR_OPERANDS(*memory, mr_literal_ints(c, (const int64_t[]){1}, 1),
                             mr_literal_ints(c, dims + 2, 1), last),
                 MR_NO_ATTRS);
    *memory = mr_apply(c, "Concat", MR_OPERANDS(older, newest), MR_ATTRS(MR_INT_ATTR("axis", 2)));
    const mr_array *terms =
        mr_compose_reshaped(c, mr_apply2(c, "Mul", *memory, l.real[SECOND_WEIGHTS]),
                            &(mr_shape){3, {dims[0], units, dims[1] / units * dims[2]}});
    const mr_array *sums =
        mr_apply(c, "ReduceSum", MR_OPERANDS(terms, last), MR_ATTRS(MR_INT_ATTR("keepdims", 0)));
    return activated(c, plus(c, sums, l.real[BIAS]));
}

/* Each filter keeps its last responses, and a unit sums `rank` filters over those. */
static const mr_array *svdf(mr_composer *c)
{
    if (!mr_tflite_has_rank(c, 0, 2) || !has_simple_operands(c))
        return mr_compose_unknown();
    const int64_t *given = c->in[0]->shape.dims;
    const int64_t *kept = c->in[SECOND_WEIGHTS]->shape.dims;
    const int64_t rank = mr_node_int(c->node, "rank", 0);
    if (rank < 1 || kept[0] < 1 || kept[0] % rank != 0 || kept[1] < 1)
        return mr_compose_fail(c, MR_INVALID, "its rank does not fit its filters");
    const int64_t units = kept[0] / rank;
    expect(c, WEIGHTS, (mr_shape){2, {kept[0], given[1]}});
    allow(c, BIAS, (mr_shape){1, {units}});
    mr_array *memory = state_in(c, STATE, (mr_shape){3, {given[0], kept[0], kept[1]}});
    if (c->status != MR_OK)
        return mr_compose_unknown();
    const mr_array *next = memory;
    const mr_array *y = mr_tflite_is_quantised(c, 0) ? mr_tflite_integer_svdf(c, units, memory)
                                                     : real_svdf(c, units, &next);
    keep_state(c, STATE, next);
    return y;
}

#define RECURRENT(op, least, most, attributes, ...)                                             \
    {                                                                                           \
        MR_TFLITE_OP(op, least, most, "activation:s asymmetric_quantize_inputs:i " attributes), \
            __VA_ARGS__, .flags = MR_OP_STATEFUL                                                \
    }
#define GATED "cell_clip:f proj_clip:f intermediate_scales:F intermediate_zero_points:I "

const mr_op mr_ops_tflite_recurrent[] = {
    RECURRENT("UNIDIRECTIONAL_SEQUENCE_LSTM", 1, MR_LSTM_OPERANDS,
              GATED "time_major:i diagonal_recurrent_tensors:i",
              MR_COMPOSED_WITH(lstm, "sequence")),
    {MR_TFLITE_OP("LSTM", 1, MR_LSTM_OPERANDS,
                  GATED "activation:s asymmetric_quantize_inputs:i kernel_type:s"),
     MR_COMPOSED(lstm), .flags = MR_OP_STATEFUL, .max_outputs = 4 /* of the BASIC kernel */},
    RECURRENT("UNIDIRECTIONAL_SEQUENCE_RNN", 5, 5, "time_major:i",
              MR_COMPOSED_WITH(rnn, "sequence")),
    RECURRENT("RNN", 5, 5, "", MR_COMPOSED(rnn)),
    RECURRENT("SVDF", 3, 5, "rank:i", MR_COMPOSED(svdf)),
    {0},
};
