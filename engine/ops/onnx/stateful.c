/* The layers of state-space and linear-attention models. Each takes the state that the tokens
 * before left, and gives the state after its own as result 1. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/kernels/maths.h"
#include "engine/op/loops/walk.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/onnx/activation_functions.h"

#define NARROW_FLOATS (MR_ONLY(MR_F32) | MR_HALVES)

static const float *input_floats(const mr_call *call, int slot)
{
    return mr_call_input(call, slot) ? call->in[slot]->data : NULL;
}

static float *output_floats(const mr_call *call, int slot)
{
    return mr_call_output(call, slot) ? call->out[slot]->data : NULL;
}

static void set_shapes(mr_call *call, const mr_shape *shapes)
{
    for (int slot = 0; slot < call->out_count; slot++)
        if (call->out[slot])
            call->out[slot]->shape = shapes[slot];
}

enum {
    SIGNAL,
    WEIGHT,
    BIAS,
    HISTORY
};

static const char *const activations[] = {"none", "silu", "swish", NULL};

static mr_status supports_conv(const mr_call *call, mr_error *err)
{
    return mr_supports_choice(call, "activation", activations, err);
}

static mr_status infer_conv(mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[SIGNAL]->shape;
    const int64_t dilation = mr_node_int(call->node, "dilation", 1);
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    MR_TRY(mr_expect(call, SIGNAL, MR_ANY_TYPE, 3, err));
    MR_TRY(mr_expect_shape(call, WEIGHT, (mr_shape){3, {x->dims[1], 1, MR_UNKNOWN}}, err));
    MR_TRY(mr_expect_shape(call, BIAS, (mr_shape){1, {x->dims[1]}}, err));
    const int64_t taps = call->in[WEIGHT]->shape.dims[2];
    if (taps == 0 || dilation < 1)
        return mr_fail(err, MR_INVALID, "the kernel's size and dilation must be at least 1");
    mr_shape history = *x;
    MR_TRY(mr_dim_times(&history.dims[2], taps < 0 ? MR_UNKNOWN : taps - 1, dilation, err));
    MR_TRY(mr_expect_shape(call, HISTORY, history, err));
    set_shapes(call, (const mr_shape[]){*x, history});
    return MR_OK;
}

/* One channel of one sample: `kept` values of history, zeros if that is NULL, and then the new. */
typedef struct channel {
    const float *history;
    const float *fresh;
    int64_t kept;
} channel;

static float sample_at(const channel *c, int64_t at)
{
    if (at >= c->kept)
        return c->fresh[at - c->kept];
    return c->history ? c->history[at] : 0;
}

static mr_status run_conv(mr_call *call, mr_error *err)
{
    const int64_t *dims = call->in[SIGNAL]->shape.dims;
    const int64_t length = dims[2];
    const int64_t taps = call->in[WEIGHT]->shape.dims[2];
    const int64_t dilation = mr_node_int(call->node, "dilation", 1);
    const int64_t kept = (taps - 1) * dilation;
    const float *bias = input_floats(call, BIAS);
    const float *history = input_floats(call, HISTORY);
    float *y = output_floats(call, 0);
    float *present = output_floats(call, 1);
    for (int64_t row = 0; row < dims[0] * dims[1]; row++) {
        MR_TRY(mr_call_check_time(call, err));
        const float *weights = mr_element(call->in[WEIGHT], row % dims[1] * taps);
        const channel c = {history ? history + row * kept : NULL,
                           mr_element(call->in[SIGNAL], row * length), kept};
        for (int64_t t = 0; y && t < length; t++) {
            float sum = bias ? bias[row % dims[1]] : 0;
            for (int64_t j = 0; j < taps; j++)
                sum = fmaf(weights[j], sample_at(&c, t + j * dilation), sum);
            y[row * length + t] = sum;
        }
        for (int64_t t = 0; present && t < kept; t++)
            present[row * kept + t] = sample_at(&c, length + t);
    }
    mr_activation swish;
    const char *names[2];
    if (y && mr_choice(call, "activation", activations) > 0 &&
        mr_activation_find(&swish, names, "Swish"))
        mr_activate(y, y, MR_F32, dims[0] * dims[1] * length, &swish, call->runtime->pool);
    return MR_OK;
}

enum {
    QUERY,
    KEY,
    VALUE,
    STATE,
    DECAY,
    BETA
};

static const char *const update_rules[] = {"gated_delta", "gated", "delta", "linear", NULL};

/* There is a state of key_width * value_width for each value head. */
typedef struct recurrence {
    const mr_call *call;
    int64_t heads[3]; /* of the query, key and value */
    int64_t output_heads;
    int64_t key_width;
    int64_t value_width;
    mr_shape state;
    float scale;
} recurrence;

static mr_status supports_linear(const mr_call *call, mr_error *err)
{
    return mr_supports_choice(call, "update_rule", update_rules, err);
}

static void linear_types(mr_call *call)
{
    for (int slot = 1; mr_call_input(call, STATE) && slot < call->out_count; slot++)
        if (call->out[slot])
            call->out[slot]->dtype = call->in[STATE]->dtype;
}

static mr_status read_heads(recurrence *r, const mr_node *node, mr_error *err)
{
    const int64_t q = mr_node_int(node, "q_num_heads", 0);
    const int64_t k = mr_node_int(node, "kv_num_heads", 0);
    const int64_t v = mr_node_int(node, "v_num_heads", 0);
    if (q < 1 || k < 1 || v < 0 || (v == 0 ? q % k != 0 : q != k || v % k != 0))
        return mr_fail(err, MR_INVALID,
                       "q_num_heads=%" PRId64 ", kv_num_heads=%" PRId64 " and v_num_heads=%" PRId64
                       " do not go together",
                       q, k, v);
    r->heads[QUERY] = q;
    r->heads[KEY] = k;
    r->heads[VALUE] = v ? v : k;
    r->output_heads = v ? v : q;
    return MR_OK;
}

/* Decay and beta have a number for each value head of a token, or else `other` of them. */
static mr_status expect_gate(const recurrence *r, int slot, bool wanted, int64_t other,
                             mr_error *err)
{
    const mr_array *gate = mr_call_input(r->call, slot);
    const char *name = slot == DECAY ? "decay" : "beta";
    if (wanted != (gate != NULL))
        return mr_fail(err, MR_INVALID, "this update_rule %s %s", wanted ? "needs" : "takes no",
                       name);
    const int64_t width = gate ? gate->shape.dims[2] : MR_UNKNOWN;
    if (width >= 0 && other >= 0 && width != r->heads[VALUE] && width != other)
        return mr_fail(err, MR_INVALID, "%s of shape %s does not suit %" PRId64 " heads", name,
                       mr_shape_label(&gate->shape).text, r->heads[VALUE]);
    return MR_OK;
}

static mr_status read_recurrence(recurrence *r, const mr_call *call, mr_error *err)
{
    const mr_array *query = call->in[QUERY];
    const mr_shape tokens = {3, {query->shape.dims[0], query->shape.dims[1], MR_UNKNOWN}};
    *r = (recurrence){.call = call, .key_width = MR_UNKNOWN, .value_width = MR_UNKNOWN};
    MR_TRY(read_heads(r, call->node, err));
    for (int slot = QUERY; slot <= BETA; slot++) {
        if (slot == STATE)
            continue;
        MR_TRY(mr_expect(call, slot, MR_ONLY(query->dtype), 3, err));
        MR_TRY(mr_expect_shape(call, slot, tokens, err));
    }
    for (int slot = QUERY; slot <= VALUE; slot++) {
        const int64_t width = call->in[slot]->shape.dims[2];
        if (width >= 0 && (width == 0 || width % r->heads[slot] != 0 ||
                           !mr_dim_merge(slot == VALUE ? &r->value_width : &r->key_width,
                                         width / r->heads[slot])))
            return mr_fail(err, MR_INVALID,
                           "operand %d of shape %s does not suit %" PRId64 " heads", slot,
                           mr_shape_label(&call->in[slot]->shape).text, r->heads[slot]);
    }
    r->state = (mr_shape){4, {tokens.dims[0], r->heads[VALUE], r->key_width, r->value_width}};
    MR_TRY(mr_expect(call, STATE, NARROW_FLOATS, 4, err));
    MR_TRY(mr_expect_shape(call, STATE, r->state, err));
    const char *rule = update_rules[mr_choice(call, "update_rule", update_rules)];
    int64_t each_key = 0;
    MR_TRY(mr_dim_times(&each_key, r->heads[VALUE], r->key_width, err));
    MR_TRY(expect_gate(r, DECAY, strstr(rule, "gated"), each_key, err));
    return expect_gate(r, BETA, strstr(rule, "delta"), 1, err);
}

static mr_status infer_linear(mr_call *call, mr_error *err)
{
    recurrence r;
    MR_TRY(read_recurrence(&r, call, err));
    mr_shape y = call->in[QUERY]->shape;
    mr_shape states = {2, {y.dims[0], y.dims[1]}};
    MR_TRY(mr_dim_times(&y.dims[2], r.output_heads, r.value_width, err));
    MR_TRY(mr_shape_append(&states, &r.state, 1, r.state.rank, err));
    set_shapes(call, (const mr_shape[]){y, r.state, states});
    return MR_OK;
}

/* What an operand has for one of `heads` heads of a token. Adjacent heads share if it has fewer. */
static const float *head_of(const recurrence *r, int slot, int64_t token, int64_t head,
                            int64_t heads)
{
    const int64_t own = head / (heads / r->heads[slot]);
    return mr_element(r->call->in[slot], (token * r->heads[slot] + own) *
                                             (slot == VALUE ? r->value_width : r->key_width));
}

/* The product of a vector of key_width and a state. */
static void recall(float *out, const recurrence *r, const float *vector, const float *state)
{
    memset(out, 0, (size_t)r->value_width * sizeof *out);
    for (int64_t i = 0; i < r->key_width; i++)
        for (int64_t j = 0; j < r->value_width; j++)
            out[j] += vector[i] * state[i * r->value_width + j];
}

static void apply_decay(float *state, const recurrence *r, int64_t token, int64_t head)
{
    const mr_array *decay = r->call->in[DECAY];
    const int64_t per_head = decay->shape.dims[2] / r->heads[VALUE];
    const float *logs = mr_element(decay, (token * r->heads[VALUE] + head) * per_head);
    float factor = 1;
    for (int64_t i = 0; i < r->key_width; i++) {
        if (i < per_head)
            factor = (float)mr_exp(logs[i]);
        for (int64_t j = 0; j < r->value_width; j++)
            state[i * r->value_width + j] *= factor;
    }
}

/* Takes one head's state past a token. `work` has room for value_width numbers. */
static void advance(float *state, float *work, const recurrence *r, int64_t token, int64_t head)
{
    const float *key = head_of(r, KEY, token, head, r->heads[VALUE]);
    const float *update = head_of(r, VALUE, token, head, r->heads[VALUE]);
    const float *betas = input_floats(r->call, BETA);
    if (mr_call_input(r->call, DECAY))
        apply_decay(state, r, token, head);
    if (betas) {
        const int64_t per_token = r->call->in[BETA]->shape.dims[2];
        const float beta = betas[token * per_token + head % per_token];
        recall(work, r, key, state);
        for (int64_t j = 0; j < r->value_width; j++)
            work[j] = beta * (update[j] - work[j]);
        update = work;
    }
    for (int64_t i = 0; i < r->key_width; i++)
        for (int64_t j = 0; j < r->value_width; j++)
            state[i * r->value_width + j] += key[i] * update[j];
}

/* Writes the outputs of the heads that read this state. */
static void answer(float *y, const float *state, const recurrence *r, int64_t token, int64_t head)
{
    const int64_t readers = r->output_heads / r->heads[VALUE];
    for (int64_t reader = head * readers; reader < (head + 1) * readers; reader++) {
        float *out = y + (token * r->output_heads + reader) * r->value_width;
        recall(out, r, head_of(r, QUERY, token, reader, r->output_heads), state);
        for (int64_t j = 0; j < r->value_width; j++)
            out[j] *= r->scale;
    }
}

static mr_status run_linear(mr_call *call, mr_error *err)
{
    recurrence r;
    mr_array state;
    mr_array work;
    MR_TRY(read_recurrence(&r, call, err));
    MR_TRY(
        mr_scratch_array(&state, call, MR_F32, &(mr_shape){2, {r.key_width, r.value_width}}, err));
    MR_TRY(mr_scratch_array(&work, call, MR_F32, &(mr_shape){1, {r.value_width}}, err));
    r.scale = mr_node_float(call->node, "scale", 0);
    if (r.scale == 0)
        r.scale = (float)(1 / sqrt((double)r.key_width));
    const int64_t heads = r.heads[VALUE];
    const int64_t length = call->in[QUERY]->shape.dims[1];
    const int64_t size = r.key_width * r.value_width;
    const size_t size_bytes = (size_t)size * sizeof(float);
    const float *past = input_floats(call, STATE);
    float *y = output_floats(call, 0);
    float *present = output_floats(call, 1);
    float *states = output_floats(call, 2);
    for (int64_t item = 0; item < r.state.dims[0] * heads; item++) {
        const int64_t head = item % heads;
        if (past)
            memcpy(state.data, past + item * size, size_bytes);
        else
            memset(state.data, 0, size_bytes);
        for (int64_t token = item / heads * length, t = 0; t < length; token++, t++) {
            MR_TRY(mr_call_check_time(call, err));
            advance(state.data, work.data, &r, token, head);
            if (y)
                answer(y, state.data, &r, token, head);
            if (states)
                memcpy(states + (token * heads + head) * size, state.data, size_bytes);
        }
        if (present)
            memcpy(present + item * size, state.data, size_bytes);
    }
    return MR_OK;
}

const mr_op mr_ops_stateful[] = {
    {.name = "CausalConvWithState",
     .since = 27,
     .min_inputs = 2,
     .max_inputs = 4,
     .max_outputs = 2,
     .attrs = "activation:s dilation:i",
     .dtypes = NARROW_FLOATS,
     .flags = MR_OP_WIDENS,
     .supports = supports_conv,
     .infer = infer_conv,
     .run = run_conv},
    /* The delta rule diverges unless beta times the squared length of a key is below 2. */
    {.name = "LinearAttention",
     .since = 27,
     .min_inputs = 3,
     .max_inputs = 6,
     .max_outputs = 3,
     .attrs = "chunk_size:i kv_num_heads:i q_num_heads:i v_num_heads:i scale:f update_rule:s",
     .dtypes = NARROW_FLOATS,
     .flags = MR_OP_WIDENS,
     .supports = supports_linear,
     .result_types = linear_types,
     .infer = infer_linear,
     .run = run_linear,
     MR_DOMAINS({MR_OPERAND(KEY), MR_RANGE(-0.1, 0.1)}, {MR_OPERAND(DECAY), MR_RANGE(-1, -0.01)},
                {MR_OPERAND(BETA), MR_RANGE(0.1, 0.9)})},
    {0},
};
