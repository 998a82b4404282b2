/* PyTorch's recurrent layers and cells. Each layer and direction is one step of ONNX's. */
#include "engine/ops/aten/aten.h"

enum {
    MAX_GATES = 4,
    MAX_STATES = 2
};

typedef struct cell {
    const char *op;
    int states;
    int gates;
    int64_t order[MAX_GATES]; /* for each of ONNX's gates, PyTorch's */
} cell;

static const cell lstm = {"LSTM", 2, 4, {0, 3, 1, 2}};
static const cell gru = {"GRU", 1, 3, {1, 0, 2}};
static const cell rnn = {"RNN", 1, 1, {0}};

static const mr_array *joined(mr_composer *c, const mr_array *a, const mr_array *b, int axis)
{
    return a ? mr_aten_along(c, "Concat", MR_OPERANDS(a, b), axis) : b;
}

static const mr_array *with_leading_axis(mr_composer *c, const mr_array *x)
{
    return mr_apply2(c, "Unsqueeze", x, mr_aten_list(c, 0));
}

/* A weight or a bias with its gates in ONNX's order, for one direction. */
static const mr_array *regated(mr_composer *c, const mr_array *x, int64_t hidden)
{
    const cell *kind = c->detail;
    const mr_array *y = NULL;
    for (int i = 0; i < kind->gates; i++)
        y = joined(c, y,
                   mr_aten_slice(c, x, 0, kind->order[i] * hidden, (kind->order[i] + 1) * hidden),
                   0);
    return with_leading_axis(c, y);
}

/* `weights` are those of the input and the state, and then their biases or NULL. Gives the output
 * as [time, batch, hidden], and replaces the states, each [1, batch, hidden], with the last ones.
 */
static const mr_array *scan(mr_composer *c, const mr_array *x, const mr_array *const *weights,
                            const mr_array **states, bool reverse)
{
    const cell *kind = c->detail;
    if (!weights[0] || !weights[1] || weights[1]->shape.rank != 2 || !weights[2] != !weights[3])
        return mr_compose_fail(c, MR_INVALID, "its weights are incomplete");
    const int64_t hidden = weights[1]->shape.dims[1];
    if (hidden < 0 || hidden > INT32_MAX)
        return mr_compose_unknown();
    const mr_array *bias =
        weights[2] ? joined(c, regated(c, weights[2], hidden), regated(c, weights[3], hidden), 1)
                   : NULL;
    const mr_array *operands[] = {x,
                                  regated(c, weights[0], hidden),
                                  regated(c, weights[1], hidden),
                                  bias,
                                  NULL,
                                  states[0],
                                  states[1]};
    const char *direction = reverse ? "reverse" : "forward";
    const mr_attr attrs[] = {MR_INT_ATTR("hidden_size", hidden),
                             MR_STRING_ATTR("direction", direction),
                             MR_INT_ATTR("linear_before_reset", 1)};
    const mr_array *results[1 + MAX_STATES];
    mr_apply_many(results, 1 + kind->states, c, kind->op, operands, 5 + kind->states, attrs,
                  2 + (kind == &gru));
    for (int i = 0; i < kind->states; i++)
        states[i] = results[1 + i];
    return mr_apply2(c, "Squeeze", results[0], mr_aten_list(c, 1));
}

static mr_aten_tensors initial_states(mr_composer *c)
{
    const mr_aten_tensors given = mr_aten_tensors_of(c, "hx");
    if (given.count != ((const cell *)c->detail)->states || !given.items[0] ||
        !given.items[given.count - 1])
        mr_compose_fail(c, MR_INVALID, "its initial state is incomplete");
    return given;
}

static const mr_array *layers(mr_composer *c)
{
    const mr_aten_tensors initial = initial_states(c);
    const mr_aten_tensors params = mr_aten_tensors_of(c, "params");
    const int directions = mr_aten_int(c, "bidirectional", 0) ? 2 : 1;
    const int each = mr_aten_int(c, "has_biases", 1) ? 4 : 2;
    const int count = params.count / each / directions;
    const bool batch_first = mr_aten_int(c, "batch_first", 0);
    static const int64_t swap[] = {1, 0, 2};
    if (count < 1 || count != mr_aten_int(c, "num_layers", 1) ||
        count * each * directions != params.count)
        return mr_compose_fail(c, MR_UNSUPPORTED, "projections");
    if (mr_aten_int(c, "train", 0) && mr_node_float(c->node, "dropout", 0) > 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "dropout; call eval() before exporting");
    const mr_array *x = batch_first ? mr_apply_transpose(c, c->in[0], swap, 3) : c->in[0];
    const mr_array *last[MAX_STATES] = {0};
    for (int layer = 0; layer < count && c->status == MR_OK; layer++) {
        const mr_array *y = NULL;
        for (int at = layer * directions; at < (layer + 1) * directions; at++) {
            const mr_array *weights[4] = {0};
            const mr_array *states[MAX_STATES] = {0};
            for (int i = 0; i < each; i++)
                weights[i] = params.items[at * each + i];
            for (int i = 0; i < initial.count; i++)
                states[i] = mr_aten_slice(c, initial.items[i], 0, at, at + 1);
            y = joined(c, y, scan(c, x, weights, states, at % directions), 2);
            for (int i = 0; i < initial.count; i++)
                last[i] = joined(c, last[i], states[i], 0);
        }
        x = y;
    }
    for (int i = 0; i < MAX_STATES && last[i]; i++)
        mr_compose_yield(c, 1 + i, last[i]);
    return batch_first ? mr_apply_transpose(c, x, swap, 3) : x;
}

static const mr_array *one_step(mr_composer *c)
{
    const mr_aten_tensors initial = initial_states(c);
    const mr_array *weights[] = {mr_aten_tensor(c, "w_ih"), mr_aten_tensor(c, "w_hh"),
                                 mr_aten_tensor(c, "b_ih"), mr_aten_tensor(c, "b_hh")};
    const mr_array *states[MAX_STATES] = {0};
    if (c->status != MR_OK)
        return mr_compose_unknown();
    for (int i = 0; i < initial.count; i++)
        states[i] = with_leading_axis(c, initial.items[i]);
    scan(c, with_leading_axis(c, c->in[0]), weights, states, false);
    if (states[1])
        mr_compose_yield(c, 1, mr_apply2(c, "Squeeze", states[1], mr_aten_list(c, 0)));
    return mr_apply2(c, "Squeeze", states[0], mr_aten_list(c, 0));
}

#define RECURRENT(op, kind, states)                                                           \
    MR_ATEN_WITH(op ".input", 1,                                                              \
                 "has_biases:i num_layers:i dropout:f train:i bidirectional:i batch_first:i", \
                 layers, &(kind), .max_outputs = 1 + (states)),                               \
        MR_ATEN_WITH(op "_cell", 1, "", one_step, &(kind), .max_outputs = (states))

const mr_op mr_ops_aten_recurrent[] = {
    RECURRENT("lstm", lstm, 2),
    RECURRENT("gru", gru, 1),
    RECURRENT("rnn_tanh", rnn, 1),
    {0},
};
