/* The LSTM with int8 data and weights and an int16 cell, and SVDF with int8 data. A gate's sum has
 * 12 bits after the point, and its value 15. */
#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "engine/ops/tflite/recurrent.h"

enum {
    INTERMEDIATES = MR_GATES + 1 /* the sums before layer normalisation, and the hidden state */
};

/* A matrix of int8 that multiplies a vector of int8. */
typedef struct product {
    const int8_t *weights; /* NULL if the layer has none */
    int64_t length;
    int32_t zero;        /* of the vector */
    const int32_t *bias; /* or NULL */
    mr_multiplier scale;
} product;

static int32_t row_of(const product *p, int64_t row, const int8_t *x)
{
    if (!p->weights)
        return 0;
    const int8_t *weights = p->weights + row * p->length;
    uint32_t sum = p->bias ? (uint32_t)p->bias[row] : 0;
    for (int64_t i = 0; i < p->length; i++)
        sum += (uint32_t)(weights[i] * (x[i] - p->zero));
    return mr_multiply((int32_t)sum, p->scale);
}

static int16_t to_16_bits(int64_t x)
{
    return (int16_t)mr_clamp(x, INT16_MIN, INT16_MAX);
}

/* The data of an operand that, if it is there, must have this type. */
static const void *data_of(mr_composer *c, int slot, mr_dtype dtype)
{
    const mr_array *given = mr_call_input(c->call, slot);
    if (given && given->dtype != dtype)
        mr_compose_fail(c, MR_UNSUPPORTED, "quantised data with %s as operand %d",
                        mr_dtype_name(given->dtype), slot);
    return given ? given->data : NULL;
}

/* The LSTM works its factors out in float32. */
static mr_multiplier scale_between(mr_composer *c, int weights, float from, float to)
{
    return mr_multiplier_of(mr_tflite_scale(c, weights) * from / to);
}

static product product_of(mr_composer *c, int weights, float from, int32_t zero, float to, int bias)
{
    if (!mr_tflite_has_rank(c, weights, 2))
        return (product){0};
    return (product){data_of(c, weights, MR_I8), c->in[weights]->shape.dims[1], zero,
                     data_of(c, bias, MR_I32), scale_between(c, weights, from, to)};
}

typedef struct gate {
    product input;
    product recurrent;
    const int16_t *peephole;
    mr_multiplier peephole_scale;
    const int16_t *norm;
    const int32_t *norm_bias;
    mr_multiplier norm_scale;
    int32_t least_variance;
} gate;

typedef struct lstm {
    gate gates[MR_GATES];
    int64_t cells;
    int64_t outputs;
    int cell_bits; /* before the point */
    int32_t cell_clip;
    mr_multiplier hidden_scale;
    int32_t hidden_zero;
    product projection;
    int32_t output_zero;
    int32_t output_clip;
} lstm;

static gate read_gate(mr_composer *c, int index, float normalised_scale, float cell_scale)
{
    const int norm = MR_LSTM_NORMS + index;
    const int bias = MR_LSTM_BIASES + index;
    const int peephole = mr_lstm_peephole(index);
    const bool normalises = mr_call_input(c->call, norm);
    const float scale = normalises ? normalised_scale : 0x1p-12F;
    gate g = {.input = product_of(c, MR_LSTM_WEIGHTS + index, mr_tflite_scale(c, 0),
                                  mr_tflite_zero(c, 0), scale, normalises ? -1 : bias),
              .recurrent =
                  product_of(c, MR_LSTM_RECURRENT + index, mr_tflite_scale(c, MR_LSTM_HIDDEN),
                             mr_tflite_zero(c, MR_LSTM_HIDDEN), scale, -1),
              .peephole = data_of(c, peephole, MR_I16),
              .norm = data_of(c, norm, MR_I16),
              .norm_bias = data_of(c, bias, MR_I32)};
    if (mr_call_input(c->call, peephole))
        g.peephole_scale = scale_between(c, peephole, cell_scale, scale);
    if (normalises) {
        g.norm_scale = mr_multiplier_of(0x1p12 * mr_tflite_scale(c, norm));
        g.least_variance = (int32_t)fminf(fmaxf(10000 * mr_tflite_scale(c, norm), 1), 0x1p30F);
    }
    return g;
}

/* 0 if there is none. */
static int32_t clip_of(mr_composer *c, const char *option, int slot, float most)
{
    return (int32_t)fminf(fmaxf(mr_node_float(c->node, option, 0) / mr_tflite_scale(c, slot), 0),
                          most);
}

static void read_lstm(lstm *l, mr_composer *c)
{
    const mr_attr *scales = mr_node_attr(c->node, "intermediate_scales");
    const int64_t zero = mr_node_int_at(c->node, "intermediate_zero_points", MR_GATES);
    int power = 0;
    data_of(c, MR_LSTM_HIDDEN, MR_I8);
    data_of(c, MR_LSTM_CELL, MR_I16);
    mr_tflite_has_types(c, 1, MR_ONLY(MR_I8));
    if (!mr_tflite_is_power_of_two(&power, mr_tflite_scale(c, MR_LSTM_CELL)) || power < -15 ||
        power > -9)
        mr_compose_fail(c, MR_UNSUPPORTED, "a cell whose scale is not 2^-15 to 2^-9");
    if (!scales || scales->count != INTERMEDIATES || zero < INT8_MIN || zero > INT8_MAX) {
        mr_compose_fail(c, MR_UNSUPPORTED, "an integer LSTM without five intermediate tensors");
        return;
    }
    if (c->status != MR_OK)
        return;
    l->cell_bits = 15 + power;
    l->cell_clip = clip_of(c, "cell_clip", MR_LSTM_CELL, INT16_MAX);
    l->hidden_scale = mr_multiplier_of((float)(0x1p-30 / scales->floats[MR_GATES]));
    l->hidden_zero = (int32_t)zero;
    for (int index = 0; index < MR_GATES; index++) {
        if (l->cells != l->outputs && mr_call_input(c->call, mr_lstm_peephole(index)))
            mr_compose_fail(c, MR_UNSUPPORTED, "integer peepholes with a projection");
        if (mr_call_input(c->call, MR_LSTM_WEIGHTS + index))
            l->gates[index] = read_gate(c, index, scales->floats[index], ldexpf(1, power));
    }
    if (!mr_call_input(c->call, MR_LSTM_PROJECTION))
        return;
    l->hidden_zero = -l->hidden_zero; /* as the runtime has it, on both sides of the product */
    l->projection = product_of(c, MR_LSTM_PROJECTION, scales->floats[MR_GATES], l->hidden_zero,
                               mr_tflite_scale(c, MR_LSTM_HIDDEN), MR_LSTM_PROJECTION_BIAS);
    l->output_zero = mr_tflite_zero(c, MR_LSTM_HIDDEN);
    l->output_clip = clip_of(c, "proj_clip", MR_TFLITE_RESULT, INT8_MAX);
}

/* The mean and the normalised values have 10 more bits after the point. */
static void normalise(int16_t *x, const gate *g, int64_t cells)
{
    int64_t sum = 0;
    int64_t squares = 0;
    for (int64_t i = 0; i < cells; i++) {
        sum += x[i];
        squares += (int64_t)x[i] * x[i];
    }
    const int64_t mean = sum * 1024 / cells;
    const int32_t variance = (int32_t)((squares * ((1 << 20) / cells) - mean * mean) / (1 << 20));
    const mr_multiplier inverse =
        mr_fixed_inverse_root(variance < 1 ? g->least_variance : variance);
    for (int64_t i = 0; i < cells; i++) {
        const int64_t unit = mr_multiply((int32_t)(1024 * (int64_t)x[i] - mean), inverse);
        const int32_t scaled = (int32_t)(unit * g->norm[i] + g->norm_bias[i]);
        x[i] = to_16_bits(mr_multiply(mr_rounding_shift(scaled, 10), g->norm_scale));
    }
}

/* One row of the batch, at one time. */
typedef struct step {
    const int8_t *x;
    int8_t *hidden;
    int16_t *cell;
    int16_t *gates[MR_GATES];
    int8_t *unprojected;
} step;

static void open_gate(const step *s, const lstm *l, int index)
{
    const gate *g = &l->gates[index];
    int16_t *y = s->gates[index];
    for (int64_t i = 0; i < l->cells; i++) {
        y[i] = to_16_bits(row_of(&g->input, i, s->x));
        y[i] = to_16_bits((int64_t)y[i] + row_of(&g->recurrent, i, s->hidden));
        if (g->peephole)
            y[i] = to_16_bits((int64_t)y[i] +
                              mr_multiply(g->peephole[i] * s->cell[i], g->peephole_scale));
    }
    if (g->norm)
        normalise(y, g, l->cells);
    for (int64_t i = 0; i < l->cells; i++)
        y[i] = (int16_t)(index == MR_GATE_CELL ? mr_fixed_tanh : mr_fixed_logistic)(y[i], 3, 16);
}

static int64_t within(int64_t x, int32_t clip)
{
    return clip > 0 ? mr_clamp(x, -clip, clip) : x;
}

static void take_step(const step *s, const lstm *l)
{
    const bool coupled = !l->gates[MR_GATE_INPUT].input.weights;
    for (int index = coupled; index < MR_GATE_OUTPUT; index++)
        open_gate(s, l, index);
    for (int64_t i = 0; i < l->cells; i++) {
        const int32_t forget = s->gates[MR_GATE_FORGET][i];
        const int32_t input = coupled ? INT16_MAX - forget : s->gates[MR_GATE_INPUT][i];
        const int64_t kept = mr_rounding_shift(forget * s->cell[i], 15);
        const int32_t added =
            mr_rounding_shift(input * s->gates[MR_GATE_CELL][i], 15 + l->cell_bits);
        s->cell[i] = (int16_t)within(to_16_bits(kept + added), l->cell_clip);
    }
    open_gate(s, l, MR_GATE_OUTPUT);
    int8_t *shown = l->projection.weights ? s->unprojected : s->hidden;
    for (int64_t i = 0; i < l->cells; i++) {
        const int32_t value =
            s->gates[MR_GATE_OUTPUT][i] * mr_fixed_tanh(s->cell[i], l->cell_bits, 16);
        shown[i] = (int8_t)mr_clamp((int64_t)mr_multiply(value, l->hidden_scale) + l->hidden_zero,
                                    INT8_MIN, INT8_MAX);
    }
    for (int64_t i = 0; l->projection.weights && i < l->outputs; i++) {
        const int64_t value = (int64_t)row_of(&l->projection, i, shown) + l->output_zero;
        s->hidden[i] = (int8_t)within(mr_clamp(value, INT8_MIN, INT8_MAX), l->output_clip);
    }
}

const mr_array *mr_tflite_integer_lstm(mr_composer *c, const mr_array *x, mr_array *hidden,
                                       mr_array *cell)
{
    const int64_t *dims = x->shape.dims;
    lstm l = {.cells = cell->shape.dims[1], .outputs = hidden->shape.dims[1]};
    read_lstm(&l, c);
    const mr_array *work = mr_compose_array(c, MR_I16, &(mr_shape){2, {MR_GATES + 1, l.cells}});
    mr_array *y = mr_compose_array(c, MR_I8, &(mr_shape){3, {dims[0], dims[1], l.outputs}});
    const int64_t rows = y->data && l.cells > 0 && l.outputs > 0 ? dims[0] * dims[1] : 0;
    for (int64_t row = 0; row < rows && !mr_should_stop(l.cells * (dims[2] + l.outputs)); row++) {
        int16_t *gates = work->data;
        step s = {.x = (const int8_t *)x->data + row * dims[2],
                  .hidden = (int8_t *)hidden->data + row % dims[1] * l.outputs,
                  .cell = (int16_t *)cell->data + row % dims[1] * l.cells,
                  .unprojected = (int8_t *)(gates + MR_GATES * l.cells)};
        for (int index = 0; index < MR_GATES; index++)
            s.gates[index] = gates + index * l.cells;
        take_step(&s, &l);
        memcpy((int8_t *)y->data + row * l.outputs, s.hidden, (size_t)l.outputs);
    }
    return y;
}

/* The runtime leaves out the activation. */
const mr_array *mr_tflite_integer_svdf(mr_composer *c, int64_t units, mr_array *memory)
{
    enum {
        WEIGHTS = 1,
        OVER_TIME,
        BIAS,
        STATE
    };
    const int64_t *dims = memory->shape.dims;
    const int16_t *over_time = data_of(c, OVER_TIME, MR_I16);
    const int32_t *bias = data_of(c, BIAS, MR_I32);
    data_of(c, STATE, MR_I16);
    mr_tflite_has_types(c, 1, MR_ONLY(MR_I8));
    const double kept_scale = mr_tflite_scale(c, STATE);
    const product filters = {
        data_of(c, WEIGHTS, MR_I8), c->in[WEIGHTS]->shape.dims[1], mr_tflite_zero(c, 0), NULL,
        mr_multiplier_of((double)mr_tflite_scale(c, 0) * mr_tflite_scale(c, WEIGHTS) / kept_scale)};
    const mr_multiplier to_result = mr_multiplier_of(kept_scale * mr_tflite_scale(c, OVER_TIME) /
                                                     mr_tflite_scale(c, MR_TFLITE_RESULT));
    mr_array *y = mr_compose_array(c, MR_I32, &(mr_shape){2, {dims[0], units}});
    const int64_t rank = dims[1] / units;
    for (int64_t i = 0; y->data && i < dims[0] * units && !mr_should_stop(rank * filters.length);
         i++) {
        const int8_t *x = (const int8_t *)c->in[0]->data + i / units * filters.length;
        uint32_t sum = bias ? (uint32_t)bias[i % units] : 0;
        for (int64_t k = i * rank; k < (i + 1) * rank; k++) {
            int16_t *kept = (int16_t *)memory->data + k * dims[2];
            memmove(kept, kept + 1, (size_t)(dims[2] - 1) * sizeof *kept);
            kept[dims[2] - 1] = to_16_bits(row_of(&filters, k % dims[1], x));
            for (int64_t age = 0; age < dims[2]; age++)
                sum += (uint32_t)(kept[age] * over_time[k % dims[1] * dims[2] + age]);
        }
        ((int32_t *)y->data)[i] = mr_multiply((int32_t)sum, to_result);
    }
    return mr_tflite_from_steps(c, y, mr_tflite_limits_of(c, "NONE"));
}
