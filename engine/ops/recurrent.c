/* RNN, GRU and LSTM. What the inputs give to the gates is one matrix product for the whole
 * sequence; each step then multiplies the state of the whole batch, and updates each example.
 * The cells are written once, on spans of float32 or float64. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/activation.h"
#include "engine/loops/strided_product.h"
#include "engine/loops/walk.h"
#include "engine/rules.h"

enum {
    X,
    W,
    R,
    B,
    LENGTHS,
    INITIAL_H,
    INITIAL_C,
    PEEPHOLES
};
enum {
    Y,
    FINAL_H,
    FINAL_C
};
enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL
};
static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

typedef struct pass pass;

/* One example at one step. */
typedef struct example {
    char *given; /* the gates' share from the input, and then the gates themselves */
    char *fed;   /* their share from the state */
    char *h;
    char *c; /* LSTM's cell, or GRU's state after the reset gate */
} example;

typedef struct cell {
    int gates;
    int activation_count;
    const char *activations[3];
    void (*before)(const pass *run, const example *at); /* GRU's gates, which its product needs */
    void (*update)(const pass *run, const example *at);
} cell;

/* The weights of one direction: W, R, and the last gate of R if it is multiplied apart. */
enum {
    PRODUCTS = 3
};
typedef const mr_packed *packed_weights[2][PRODUCTS];

/* One direction of one call. */
struct pass {
    const mr_call *call;
    const cell *cell;
    int64_t direction;
    mr_dtype dtype;
    int64_t steps;
    int64_t batch;
    int64_t hidden;
    int64_t span; /* the bytes of `hidden` numbers */
    bool batch_first;
    bool split; /* a GRU that resets its state before the product */
    bool coupled;
    mr_activation clip;
    mr_activation activations[3];
    example all; /* the buffers of the whole batch; `given` has every step */
    const mr_packed *const *packed;
};

static const char *operand_at(const pass *run, int slot, int spans, int first)
{
    const mr_array *array = mr_call_input(run->call, slot);
    return array ? (const char *)array->data + (run->direction * spans + first) * run->span : NULL;
}

/* y = a op b, on a number of spans. */
static void combine(const pass *run, char *y, const char *a, mr_link_op op, const char *b,
                    int spans)
{
    const int64_t count = spans * run->hidden;
    if (run->dtype == MR_F32) {
        mr_span_binary((float *)y, op, (const float *)a, 1, (const float *)b, 1, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const double left = ((const double *)a)[i];
        const double right = ((const double *)b)[i];
        ((double *)y)[i] =
            op == MR_LINK_MUL ? left * right : left + (op == MR_LINK_ADD ? right : -right);
    }
}

/* Turns `spans` sums, from gate `first` on, into gates. */
static char *open_gates(const pass *run, const example *at, int first, int spans, int activation)
{
    char *gates = at->given + first * run->span;
    combine(run, gates, gates, MR_LINK_ADD, at->fed + first * run->span, spans);
    if (run->clip.real)
        mr_activate(gates, gates, run->dtype, spans * run->hidden, &run->clip, NULL);
    mr_activate(gates, gates, run->dtype, spans * run->hidden, &run->activations[activation], NULL);
    return gates;
}

static void update_rnn(const pass *run, const example *at)
{
    memcpy(at->h, open_gates(run, at, 0, 1, 0), (size_t)run->span);
}

/* GRU's gates are update, reset and hidden. */
static void reset_gru(const pass *run, const example *at)
{
    const char *reset = open_gates(run, at, 0, 2, 0) + run->span;
    combine(run, at->c, at->h, MR_LINK_MUL, reset, 1);
}

static void update_gru(const pass *run, const example *at)
{
    char *fed = at->fed + 2 * run->span;
    if (operand_at(run, B, 6, 5))
        combine(run, fed, fed, MR_LINK_ADD, operand_at(run, B, 6, 5), 1);
    if (!run->split)
        combine(run, fed, fed, MR_LINK_MUL, at->given + run->span, 1);
    const char *candidate = open_gates(run, at, 2, 1, 1);
    combine(run, at->h, at->h, MR_LINK_SUB, candidate, 1);
    combine(run, at->h, at->h, MR_LINK_MUL, at->given, 1);
    combine(run, at->h, at->h, MR_LINK_ADD, candidate, 1);
}

/* LSTM's gates are input, output, forget and cell. h is spent by now, and serves as scratch. */
static char *lstm_gate(const pass *run, const example *at, int gate)
{
    if (operand_at(run, PEEPHOLES, 3, gate)) {
        char *fed = at->fed + gate * run->span;
        combine(run, at->h, at->c, MR_LINK_MUL, operand_at(run, PEEPHOLES, 3, gate), 1);
        combine(run, fed, fed, MR_LINK_ADD, at->h, 1);
    }
    return open_gates(run, at, gate, 1, 0);
}

static void update_lstm(const pass *run, const example *at)
{
    const char *input = lstm_gate(run, at, 0);
    char *candidate = open_gates(run, at, 3, 1, 1);
    if (run->coupled)
        combine(run, candidate, candidate, MR_LINK_SUB, at->c, 1);
    else
        combine(run, at->c, at->c, MR_LINK_MUL, lstm_gate(run, at, 2), 1);
    combine(run, candidate, candidate, MR_LINK_MUL, input, 1);
    combine(run, at->c, at->c, MR_LINK_ADD, candidate, 1);
    const char *output = lstm_gate(run, at, 1);
    mr_activate(at->h, at->c, run->dtype, run->hidden, &run->activations[2], NULL);
    combine(run, at->h, at->h, MR_LINK_MUL, output, 1);
}

static int64_t count_directions(const mr_call *call)
{
    return mr_choice(call, "direction", directions) == BIDIRECTIONAL ? 2 : 1;
}

/* Each activation in turn takes the next alpha and the next beta, if it has such a parameter. */
static mr_status read_activations(mr_activation *out, const mr_call *call, int64_t direction,
                                  mr_error *err)
{
    const cell *kind = call->op->detail;
    const mr_attr *names = mr_node_attr(call->node, "activations");
    const mr_attr *lists[] = {mr_node_attr(call->node, "activation_alpha"),
                              mr_node_attr(call->node, "activation_beta")};
    const int64_t count = kind->activation_count;
    if (names && (int64_t)names->count < count * count_directions(call))
        return mr_fail(err, MR_INVALID, "too few activations");
    size_t used[] = {0, 0};
    for (int64_t i = 0; i < (direction + 1) * count; i++) {
        const char *name = names ? names->strings[i].bytes : kind->activations[i % count];
        const char *parameters[2];
        mr_activation *activation = &out[i % count];
        if (!mr_activation_find(activation, parameters, name))
            return mr_fail(err, MR_UNSUPPORTED, "the activation '%s'", name);
        for (int j = 0; j < 2; j++)
            if (parameters[j] && lists[j] && used[j] < lists[j]->count)
                *(j == 0 ? &activation->alpha : &activation->beta) = lists[j]->floats[used[j]++];
    }
    return MR_OK;
}

static mr_status supports_recurrent(const mr_call *call, mr_error *err)
{
    mr_activation activations[3];
    MR_TRY(mr_supports_choice(call, "direction", directions, err));
    return read_activations(activations, call, count_directions(call) - 1, err);
}

static mr_status infer_recurrent(mr_call *call, mr_error *err)
{
    for (int slot = X; slot < call->in_count; slot++)
        MR_TRY(mr_expect(call, slot, MR_ONLY(slot == LENGTHS ? MR_I32 : call->in[X]->dtype),
                         slot <= R ? 3 : MR_ANY_SHAPE, err));
    const int64_t *x = call->in[X]->shape.dims;
    const bool batch_first = mr_node_int(call->node, "layout", 0) != 0;
    const int64_t batch = x[!batch_first];
    const int64_t ways = count_directions(call);
    const int64_t hidden = mr_node_int(call->node, "hidden_size", call->in[R]->shape.dims[2]);
    if (hidden == 0 || hidden > INT32_MAX ||
        (hidden < 0 && mr_node_attr(call->node, "hidden_size")))
        return mr_fail(err, MR_INVALID, "hidden_size is out of range");
    const int64_t size = mr_max(hidden, MR_UNKNOWN);
    const int64_t gates = ((const cell *)call->op->detail)->gates * size;
    const mr_shape state = {3, {batch_first ? batch : ways, batch_first ? ways : batch, hidden}};
    const mr_shape shapes[] = {[W] = {3, {ways, gates, x[2]}},
                               [R] = {3, {ways, gates, hidden}},
                               [B] = {2, {ways, 2 * gates}},
                               [LENGTHS] = {1, {batch}},
                               [INITIAL_H] = state,
                               [INITIAL_C] = state,
                               [PEEPHOLES] = {2, {ways, 3 * size}}};
    for (int slot = W; slot <= PEEPHOLES; slot++)
        MR_TRY(mr_expect_shape(call, slot, shapes[slot], err));
    const mr_shape all = batch_first ? (mr_shape){4, {batch, x[1], ways, hidden}}
                                     : (mr_shape){4, {x[0], ways, batch, hidden}};
    for (int slot = Y; slot < call->out_count; slot++)
        if (call->out[slot])
            call->out[slot]->shape = slot == Y ? all : state;
    return MR_OK;
}

static pass read_pass(const mr_call *call)
{
    pass run = {call,
                call->op->detail,
                .dtype = call->in[X]->dtype,
                .hidden = call->in[R]->shape.dims[2],
                .batch_first = mr_node_int(call->node, "layout", 0) != 0,
                .coupled = mr_node_int(call->node, "input_forget", 0) != 0};
    run.steps = call->in[X]->shape.dims[run.batch_first];
    run.batch = call->in[X]->shape.dims[!run.batch_first];
    run.span = run.hidden * (int64_t)mr_dtype_size(run.dtype);
    run.split = run.cell->before && mr_node_int(call->node, "linear_before_reset", 0) == 0;
    const char *unused[2];
    if (mr_node_attr(call->node, "clip") && mr_activation_find(&run.clip, unused, "Clip")) {
        run.clip.beta = mr_node_float(call->node, "clip", INFINITY);
        run.clip.alpha = -run.clip.beta;
    }
    return run;
}

/* One of the three products, without its left side and its result. */
static mr_product product_of(const pass *run, int which)
{
    const mr_array *weights = run->call->in[which == 0 ? W : R];
    const int64_t width = run->cell->gates * run->hidden;
    const int64_t k = weights->shape.dims[2];
    const int64_t first = which == 2 ? width - run->hidden : 0;
    return (mr_product){
        .m = run->batch * (which == 0 ? run->steps : 1),
        .n = width - first - (which == 1 && run->split ? run->hidden : 0),
        .k = k,
        .a = {NULL, k, 1, {0}},
        .b = {weights->data ? mr_element(weights, (run->direction * width + first) * k) : NULL,
              1,
              k,
              {0}},
        .c_row_stride = width};
}

static mr_status pack_weights(packed_weights **out, const mr_call *call, mr_arena *keep,
                              mr_error *err)
{
    pass run = read_pass(call);
    *out = mr_arena_alloc(keep, 1, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    for (; run.direction < count_directions(call) && run.dtype == MR_F32; run.direction++)
        for (int which = 0; which < 2 + run.split; which++) {
            const mr_product product = product_of(&run, which);
            MR_TRY(mr_gemm_pack(&(**out)[run.direction][which], &product.b, product.k, product.n,
                                keep, call->runtime->pool, err));
        }
    return MR_OK;
}

static mr_status prepare_recurrent(const void **state, uint32_t *absorbed, const mr_call *call,
                                   mr_arena *keep, mr_error *err)
{
    if (call->in[X]->dtype != MR_F32 || !call->in[W]->data || !call->in[R]->data)
        return MR_OK;
    packed_weights *packed = NULL;
    MR_TRY(pack_weights(&packed, call, keep, err));
    *state = packed;
    *absorbed |= 1U << W | 1U << R;
    return MR_OK;
}

static mr_status multiply(const pass *run, void *y, const void *x, int which, mr_error *err)
{
    mr_product product = product_of(run, which);
    mr_pool *pool = run->call->runtime->pool;
    if (run->dtype == MR_F32) {
        product.a.data = x;
        product.c = y;
        product.packed = run->packed[which];
        return mr_gemm(&product, run->call->scratch, pool, err);
    }
    mr_loop_strided_product(
        &(mr_array){.dtype = MR_F64, .data = y}, &(mr_array){.dtype = MR_F64, .data = (void *)x},
        &(mr_array){.dtype = MR_F64, .data = (void *)product.b.data}, &product, pool);
    return MR_OK;
}

static int64_t length_of(const pass *run, int64_t index)
{
    const mr_array *lengths = mr_call_input(run->call, LENGTHS);
    return lengths ? ((const int32_t *)lengths->data)[index] : run->steps;
}

/* Applies a part of the cell to each example that has not ended, and records its state. */
static void advance(const pass *run, int64_t step, void (*part)(const pass *, const example *))
{
    const mr_array *y = part == run->cell->update ? mr_call_output(run->call, Y) : NULL;
    const bool reverse =
        run->direction == 1 || mr_choice(run->call, "direction", directions) == REVERSE;
    const int64_t ways = count_directions(run->call);
    const int64_t width = run->cell->gates * run->span;
    for (int64_t i = 0; i < run->batch; i++) {
        if (step >= length_of(run, i))
            continue;
        const int64_t time = reverse ? length_of(run, i) - 1 - step : step;
        const int64_t row = run->batch_first ? i * run->steps + time : time * run->batch + i;
        const example at = {run->all.given + row * width, run->all.fed + i * width,
                            run->all.h + i * run->span, run->all.c + i * run->span};
        part(run, &at);
        const int64_t place = run->batch_first ? row * ways + run->direction
                                               : (time * ways + run->direction) * run->batch + i;
        if (y)
            memcpy((char *)y->data + place * run->span, at.h, (size_t)run->span);
    }
}

/* Copies a state from an operand, or to a result. */
static void move_state(const pass *run, char *state, const mr_array *array, bool load)
{
    if (load)
        memset(state, 0, (size_t)(run->batch * run->span));
    for (int64_t i = 0; i < run->batch && array; i++, state += run->span) {
        const int64_t place = run->batch_first ? i * count_directions(run->call) + run->direction
                                               : run->direction * run->batch + i;
        char *outside = (char *)array->data + place * run->span;
        memcpy(load ? state : outside, load ? outside : state, (size_t)run->span);
    }
}

static mr_status run_pass(pass *run, mr_error *err)
{
    const mr_call *call = run->call;
    const int gates = run->cell->gates;
    MR_TRY(read_activations(run->activations, call, run->direction, err));
    MR_TRY(multiply(run, run->all.given, call->in[X]->data, 0, err));
    /* GRU's reset gate may apply to the last bias of the state, so that one is added later. */
    for (int64_t row = 0; row < run->steps * run->batch && mr_call_input(call, B); row++) {
        char *given = run->all.given + row * gates * run->span;
        combine(run, given, given, MR_LINK_ADD, operand_at(run, B, 2 * gates, 0), gates);
        combine(run, given, given, MR_LINK_ADD, operand_at(run, B, 2 * gates, gates),
                gates - (run->cell->before != NULL));
    }
    move_state(run, run->all.h, mr_call_input(call, INITIAL_H), true);
    move_state(run, run->all.c, mr_call_input(call, INITIAL_C), true);
    for (int64_t step = 0; step < run->steps; step++) {
        MR_TRY(mr_deadline_check(&call->runtime->deadline, "the run", err));
        MR_TRY(multiply(run, run->all.fed, run->all.h, 1, err));
        if (run->cell->before)
            advance(run, step, run->cell->before);
        if (run->split)
            MR_TRY(multiply(run, run->all.fed + 2 * run->span, run->all.c, 2, err));
        advance(run, step, run->cell->update);
    }
    move_state(run, run->all.h, mr_call_output(call, FINAL_H), false);
    move_state(run, run->all.c, mr_call_output(call, FINAL_C), false);
    return MR_OK;
}

static mr_status run_recurrent(mr_call *call, mr_error *err)
{
    pass run = read_pass(call);
    for (int64_t i = 0; i < run.batch; i++)
        if (length_of(&run, i) < 0 || length_of(&run, i) > run.steps)
            return mr_fail(err, MR_INVALID, "sequence_lens holds %" PRId64 " for %" PRId64 " steps",
                           length_of(&run, i), run.steps);
    packed_weights *packed = (packed_weights *)call->state;
    if (!packed)
        MR_TRY(pack_weights(&packed, call, call->scratch, err));
    int64_t rows = 0;
    if (!mr_mul(&rows, run.batch, run.steps))
        return mr_no_memory(err);
    const size_t batch = (size_t)run.batch;
    const size_t width = (size_t)(run.cell->gates * run.span);
    run.all = (example){mr_arena_buffer(call->scratch, (size_t)rows, width),
                        mr_arena_buffer(call->scratch, batch, width),
                        mr_arena_buffer(call->scratch, batch, (size_t)run.span),
                        mr_arena_buffer(call->scratch, batch, (size_t)run.span)};
    if (!run.all.given || !run.all.fed || !run.all.h || !run.all.c)
        return mr_no_memory(err);
    if (mr_call_output(call, Y) && mr_call_input(call, LENGTHS))
        memset(call->out[Y]->data, 0, (size_t)mr_array_bytes(call->out[Y]));
    for (; run.direction < count_directions(call); run.direction++) {
        run.packed = (*packed)[run.direction];
        MR_TRY(run_pass(&run, err));
    }
    return MR_OK;
}

static const cell rnn = {1, 1, {"Tanh"}, NULL, update_rnn};
static const cell gru = {3, 2, {"Sigmoid", "Tanh"}, reset_gru, update_gru};
static const cell lstm = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, NULL, update_lstm};

#define RECURRENT(op, kind, operands, results, attributes)                                      \
    {                                                                                           \
        .name = (op), .since = 7, .min_inputs = 3, .max_inputs = (operands),                    \
        .max_outputs = (results),                                                               \
        .attrs = "activation_alpha:F activation_beta:F activations:S clip:f direction:s "       \
                 "hidden_size:i layout:i" attributes,                                           \
        .dtypes = MR_FLOATS, .flags = MR_OP_WIDENS, .detail = &(kind),                          \
        .supports = supports_recurrent, .infer = infer_recurrent, .prepare = prepare_recurrent, \
        .run = run_recurrent                                                                    \
    }

const mr_op mr_ops_recurrent[] = {
    RECURRENT("RNN", rnn, 6, 2, ""),
    RECURRENT("GRU", gru, 6, 2, " linear_before_reset:i"),
    RECURRENT("LSTM", lstm, 8, 3, " input_forget:i"),
    {0},
};
