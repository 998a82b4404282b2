/* The runtime fills its tables with the float32 functions of the C library. These are taken here to
 * be correctly rounded, so the two can differ only where that library's last bit decides a tie. */
#include <math.h>
#include <stdlib.h>

#include "engine/kernels/maths.h"
#include "engine/ops/tflite/integer.h"

enum {
    RESULT = MR_TFLITE_RESULT,
    INTERVALS = MR_TFLITE_TABLE_SIZE - 1
};

/* Takes and gives float32, except for SOFTMAX. `beyond` is the value outside the domain. */
typedef double function(double x, double beyond);

typedef struct table {
    function *of;
    double beyond;
    double from_scale;
    double from_zero;
    double to_scale;
    bool single; /* it is worked out in float32 */
} table;

static double kept(const table *t, double x)
{
    return t->single ? (float)x : x;
}

static int16_t entry(double x)
{
    return (int16_t)fmin(fmax(x, INT16_MIN), INT16_MAX);
}

/* Each entry is moved by half the error that interpolation would make in the middle of its
 * interval. */
static void fill(int16_t *entries, const table *t)
{
    const double first = kept(t, t->from_scale * (INT16_MIN - t->from_zero));
    const double last = kept(t, t->from_scale * (INT16_MAX - t->from_zero));
    const double step = kept(t, last - first) / INTERVALS;
    const double span = kept(t, kept(t, t->to_scale * INT16_MAX) - t->to_scale * INT16_MIN);
    const double inverse = kept(t, 0x1p16 / span);
    for (int i = 0; i < INTERVALS; i++) {
        const double start = kept(t, first + kept(t, i * step));
        const double at[3] = {start, kept(t, start + step / 2),
                              kept(t, first + kept(t, (i + 1) * step))};
        double y[3];
        for (int k = 0; k < 3; k++)
            y[k] = kept(t, kept(t, t->of(at[k], t->beyond)) * inverse);
        const double error = round(kept(t, y[2] + round(y[0])) / 2) - round(y[1]);
        entries[i] = entry(round(y[0]) - round(error / 2));
    }
    entries[INTERVALS] = entry(round(kept(t, kept(t, t->of(last, t->beyond)) * inverse)));
}

int32_t mr_tflite_interpolate(const int16_t *entries, int64_t x)
{
    const int32_t from_first = (int32_t)mr_clamp(x, INT16_MIN, INT16_MAX) - INT16_MIN;
    const int16_t *below = entries + from_first / 128;
    return (int16_t)(below[0] + (((int16_t)(below[1] - below[0]) * (from_first % 128) + 64) >> 7));
}

static int32_t interpolate(const void *parameters, int32_t a, int32_t b)
{
    (void)b;
    return mr_tflite_interpolate(parameters, a);
}

static int32_t look_up(const void *parameters, int32_t a, int32_t b)
{
    (void)b;
    return ((const int16_t *)parameters)[a];
}

static const mr_array *tabulate(mr_composer *c, mr_dtypes types, function *of, double beyond)
{
    const float from = mr_tflite_scale(c, 0);
    const float to = mr_tflite_scale(c, RESULT);
    const int32_t zero = mr_tflite_zero(c, 0);
    const bool fills = mr_tflite_has_types(c, 1, types) && mr_compose_is_running(c);
    int16_t entries[4 * (UINT8_MAX + 1)];
    if (c->in[0]->dtype == MR_I16) {
        if (fills)
            fill(entries, &(table){of, beyond, from, 0, to, true});
        return mr_tflite_map(c, interpolate, entries, NULL);
    }
    int16_t *by_steps = entries + MR_COUNT(entries) / 2;
    const int32_t least = (c->in[0]->dtype == MR_I8 ? INT8_MIN : 0) - zero;
    for (int32_t steps = least; fills && steps <= least + UINT8_MAX; steps++)
        by_steps[steps] = entry(roundf((float)of(from * (float)steps, beyond) * (1 / to)));
    return mr_tflite_map(c, look_up, by_steps, NULL);
}

#define FUNCTION(name, value)                   \
    static double name(double x, double beyond) \
    {                                           \
        (void)beyond;                           \
        return value;                           \
    }

static float gelu_by_tanh(float x)
{
    const float inner = (float)(M_2_SQRTPI * M_SQRT1_2) * (x + 0.044715F * x * x * x);
    return 0.5F * x * (1 + (float)mr_tanh(inner));
}

FUNCTION(exponential, mr_exp(x))
FUNCTION(reciprocal_of_one_plus, 1 / (1 + x))
FUNCTION(logarithm, x > 0 ? mr_log(x) : beyond)
FUNCTION(logistic, 1 / (1 + (float)mr_exp(-x)))
FUNCTION(hyperbolic_tangent, mr_tanh(x))
FUNCTION(elu, x < 0 ? mr_expm1(x) : x)
FUNCTION(gelu, 0.5F * (float)x * (float)(1 + mr_erf((float)x * (float)M_SQRT1_2)))
FUNCTION(rough_gelu, gelu_by_tanh((float)x))
FUNCTION(inverse_root, x > 0 ? 1 / sqrtf((float)x) : beyond)

void mr_tflite_softmax_tables(int16_t *exponentials, int16_t *reciprocals)
{
    const double step = 1.0 / UINT16_MAX;
    fill(exponentials, &(table){exponential, 0, 10.0 / UINT16_MAX, INT16_MAX, 2 * step, false});
    fill(reciprocals, &(table){reciprocal_of_one_plus, 0, step, INT16_MIN, 2 * step, false});
}

const mr_array *mr_tflite_integer_exp(mr_composer *c)
{
    return tabulate(c, MR_TFLITE_SIGNED, exponential, 0);
}

const mr_array *mr_tflite_integer_log(mr_composer *c)
{
    const mr_tflite_limits limits = mr_tflite_limits_of(c, NULL);
    const float least = (float)((int64_t)limits.low - limits.zero) * mr_tflite_scale(c, RESULT);
    return tabulate(c, MR_TFLITE_SIGNED, logarithm, least);
}

const mr_array *mr_tflite_integer_elu(mr_composer *c)
{
    return tabulate(c, MR_ONLY(MR_I8), elu, 0);
}

/* In int16 the errors of the C library's erfcf and tanhf show in the runtime's table. */
const mr_array *mr_tflite_integer_gelu(mr_composer *c)
{
    return tabulate(c, MR_TFLITE_BYTES, mr_node_int(c->node, "approximate", 0) ? rough_gelu : gelu,
                    0);
}

/* The root is first made a whole number with 20 more bits. */
static int32_t fixed_inverse_root(const void *parameters, int32_t a, int32_t b)
{
    const mr_multiplier *to_result = parameters;
    const mr_multiplier root = mr_fixed_inverse_root(a);
    (void)b;
    if (a == 0)
        return INT16_MAX;
    return mr_multiply(mr_multiply(1, (mr_multiplier){root.fraction, root.exponent + 20}),
                       (mr_multiplier){to_result->fraction, to_result->exponent - 20});
}

const mr_array *mr_tflite_integer_rsqrt(mr_composer *c)
{
    const float scale = mr_tflite_scale(c, RESULT);
    mr_compose_not_negative(c, mr_tflite_real(c, 0), "a quantised operand");
    if (c->in[0]->dtype != MR_I8)
        return tabulate(c, MR_ONLY(MR_I16), inverse_root, INT16_MAX * scale);
    const mr_multiplier m = mr_multiplier_of(1.0 / (sqrtf(mr_tflite_scale(c, 0)) * scale));
    mr_tflite_has_types(c, 1, MR_ONLY(MR_I8));
    return mr_tflite_map(c, fixed_inverse_root, &m, NULL);
}

/* LOGISTIC and TANH of int16 share a table of the first at every 24th, with 16 bits after the
 * point. Its entries are lifted to halve the error of interpolation. */
typedef struct sigmoid {
    int32_t entries[UINT8_MAX + 1];
    int64_t multiplier; /* with the shift, to steps of 1 / (3 * 4096) */
    int shift;
} sigmoid;

static double scaled_logistic(int twenty_fourths)
{
    return 0x1p16 / (1 + mr_exp(-twenty_fourths / 24.0));
}

/* With `bits` after the point of the index, and as many more in the value. */
static int32_t read_sigmoid(const sigmoid *s, int32_t x, int bits, int32_t most)
{
    const int64_t distance = llabs((x * s->multiplier + (INT64_C(1) << s->shift >> 1)) >> s->shift);
    if (distance >> bits >= UINT8_MAX)
        return most;
    const int32_t *below = s->entries + (distance >> bits);
    return (below[0] << bits) + (int32_t)(distance % (1 << bits)) * (below[1] - below[0]);
}

static int32_t wide_logistic(const void *parameters, int32_t a, int32_t b)
{
    const int32_t y = read_sigmoid(parameters, a, 9, INT16_MAX << 10);
    (void)b;
    return (a >= 0 ? y + 512 : (1 << 25) - y + 511) >> 10;
}

static int32_t wide_tanh(const void *parameters, int32_t a, int32_t b)
{
    const int32_t y = read_sigmoid(parameters, a, 8, UINT16_MAX << 8) - (1 << 23);
    (void)b;
    return (a >= 0 ? y + 128 : 127 - y) >> 8;
}

/* A scale from 2^-12 up to `coarsest` that is a power of two is taken to be one exactly. */
static const mr_array *squash_widely(mr_composer *c, mr_tflite_rule *rule, int coarsest)
{
    sigmoid s = {.entries[UINT8_MAX] = UINT16_MAX};
    int power = 0;
    if (!mr_tflite_is_power_of_two(&power, mr_tflite_scale(c, RESULT)) || power != -15)
        mr_compose_fail(c, MR_UNSUPPORTED, "an int16 result whose scale is not 1/32768");
    double factor = mr_tflite_scale(c, 0) * 4096.0 * 3;
    if (mr_tflite_is_power_of_two(&power, mr_tflite_scale(c, 0)) && power >= -12 &&
        power <= coarsest)
        factor = 3 << (power + 12);
    else
        for (; factor <= INT16_MAX / 2.0 && s.shift <= 30; s.shift++)
            factor *= 2;
    s.multiplier = (int64_t)fmin(factor, INT32_MAX);
    for (int i = 0; mr_compose_is_running(c) && i < UINT8_MAX; i++) {
        const double chord = (scaled_logistic(i - 1) + scaled_logistic(i + 1)) / 2;
        s.entries[i] = (int32_t)round(scaled_logistic(i) + (scaled_logistic(i) - chord) / 8);
    }
    mr_tflite_has_types(c, 1, MR_ONLY(MR_I16));
    return mr_tflite_map(c, rule, &s, NULL);
}

const mr_array *mr_tflite_integer_logistic(mr_composer *c)
{
    return c->in[0]->dtype == MR_I16 ? squash_widely(c, wide_logistic, -12)
                                     : tabulate(c, MR_TFLITE_BYTES, logistic, 0);
}

const mr_array *mr_tflite_integer_tanh(mr_composer *c)
{
    return c->in[0]->dtype == MR_I16 ? squash_widely(c, wide_tanh, -11)
                                     : tabulate(c, MR_TFLITE_BYTES, hyperbolic_tangent, 0);
}
