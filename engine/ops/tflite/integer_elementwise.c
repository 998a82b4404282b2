#include <math.h>
#include <stdlib.h>

#include "base/budget.h"
#include "engine/ops/tflite/integer.h"

enum {
    RESULT = MR_TFLITE_RESULT
};

static const mr_array *broadcast_like(mr_composer *c, const mr_array *x, const mr_array *other)
{
    if (mr_shape_same(&x->shape, &other->shape))
        return x;
    return mr_apply2(c, "Add", x, mr_apply2(c, "Mul", other, mr_literal(c, MR_I32, 0)));
}

static const mr_array *apply_rule(mr_composer *c, mr_tflite_rule *rule, const void *parameters,
                                  const mr_array *a, const mr_array *b)
{
    mr_array *y = mr_compose_array(c, MR_I32, &a->shape);
    for (int64_t i = y->data ? mr_shape_count(&y->shape) : 0; i-- > 0 && mr_keeps_going(i);)
        ((int32_t *)y->data)[i] =
            rule(parameters, ((const int32_t *)a->data)[i], ((const int32_t *)b->data)[i]);
    return y;
}

const mr_array *mr_tflite_map(mr_composer *c, mr_tflite_rule *rule, const void *parameters,
                              const char *activation)
{
    const mr_array *a = mr_tflite_steps(c, 0);
    const mr_array *b = c->in_count > 1 ? mr_tflite_steps(c, 1) : a;
    const mr_array *first = broadcast_like(c, a, b);
    const mr_array *y = apply_rule(c, rule, parameters, first, broadcast_like(c, b, a));
    return mr_tflite_from_steps(c, y, mr_tflite_limits_of(c, activation));
}

/* From the scale of operand 0, times a factor, to that of the result. */
static mr_multiplier to_result(mr_composer *c, double factor)
{
    return mr_multiplier_of(mr_tflite_scale(c, 0) * factor / mr_tflite_scale(c, RESULT));
}

static int32_t wrapped(int64_t x)
{
    return (int32_t)x;
}

/* The common scale is twice the larger one, and the result is the `power` of a sum. */
static mr_tflite_sum common_scale(mr_composer *c, int shift, int power)
{
    const float scales[2] = {mr_tflite_scale(c, 0), mr_tflite_scale(c, 1)};
    const double common = 2 * fmaxf(scales[0], scales[1]);
    const double step = ldexp(power == 2 ? common * common : common, -shift * power);
    return (mr_tflite_sum){
        shift,
        {mr_multiplier_of(scales[0] / common), mr_multiplier_of(scales[1] / common)},
        mr_multiplier_of(step / mr_tflite_scale(c, RESULT))};
}

/* Where all scales of int16 are powers of two, a file may ask for mere shifts. */
static bool shifts_only(mr_tflite_sum *out, mr_composer *c)
{
    int powers[3];
    for (int slot = RESULT; slot < 2; slot++)
        if (!mr_tflite_is_power_of_two(&powers[slot + 1], mr_tflite_scale(c, slot)))
            return false;
    if (!mr_tflite_recorded_option(c, "pot_scale_int16"))
        return false;
    *out = (mr_tflite_sum){.result = mr_multiplier_of(1)};
    for (int i = 0; i < 2; i++)
        out->terms[i] =
            (mr_multiplier){INT32_MAX, (int)mr_clamp(powers[1 + i] - powers[0], -31, 0)};
    if (fmax(powers[1], powers[2]) != powers[0])
        mr_compose_fail(c, MR_UNSUPPORTED,
                        "pot_scale_int16 unless the result has the larger scale");
    return true;
}

mr_tflite_sum mr_tflite_sum_of(mr_composer *c)
{
    const bool wide = c->in[0]->dtype == MR_I16;
    mr_tflite_sum sum;
    return wide && shifts_only(&sum, c) ? sum : common_scale(c, wide ? 15 : 20, 1);
}

static int64_t term(const mr_tflite_sum *sum, int index, int32_t x)
{
    return mr_multiply(x * (1 << sum->shift), sum->terms[index]);
}

static int32_t add(const void *parameters, int32_t a, int32_t b)
{
    const mr_tflite_sum *sum = parameters;
    return mr_multiply(wrapped(term(sum, 0, a) + term(sum, 1, b)), sum->result);
}

static int32_t subtract(const void *parameters, int32_t a, int32_t b)
{
    const mr_tflite_sum *sum = parameters;
    return mr_multiply(wrapped(term(sum, 0, a) - term(sum, 1, b)), sum->result);
}

static int32_t squared_difference(const void *parameters, int32_t a, int32_t b)
{
    const mr_tflite_sum *sum = parameters;
    const int64_t difference = term(sum, 0, a) - term(sum, 1, b);
    return mr_multiply(wrapped(difference * difference), sum->result);
}

static const mr_array *combine(mr_composer *c, mr_tflite_rule *rule, mr_dtypes types,
                               mr_tflite_sum sum)
{
    if (sum.result.exponent > 0 && sum.shift > 0 && rule != subtract)
        mr_compose_fail(c, MR_UNSUPPORTED, "a result with so small a scale");
    return mr_tflite_has_types(c, 2, types) ? mr_tflite_map(c, rule, &sum, NULL)
                                            : mr_compose_unknown();
}

const mr_array *mr_tflite_integer_add(mr_composer *c)
{
    return combine(c, add, MR_TFLITE_NARROW, mr_tflite_sum_of(c));
}

const mr_array *mr_tflite_integer_sub(mr_composer *c)
{
    return combine(c, subtract, MR_TFLITE_NARROW, mr_tflite_sum_of(c));
}

const mr_array *mr_tflite_integer_squared_difference(mr_composer *c)
{
    return combine(c, squared_difference, MR_ONLY(MR_I8), common_scale(c, 7, 2));
}

mr_multiplier mr_tflite_product_of(mr_composer *c)
{
    return to_result(c, mr_tflite_scale(c, 1));
}

static int32_t multiply(const void *parameters, int32_t a, int32_t b)
{
    return mr_multiply(a * b, *(const mr_multiplier *)parameters);
}

const mr_array *mr_tflite_integer_mul(mr_composer *c)
{
    const mr_multiplier m = mr_tflite_product_of(c);
    mr_tflite_has_types(c, 2, MR_TFLITE_NARROW);
    return mr_tflite_map(c, multiply, &m, NULL);
}

/* A small quotient needs a shift of 32 bits or more. The runtime's then takes its count modulo 32
 * and rounds up what is not negative, which gives nonsense: 0 / 20 may be 1, and -1 / 16 saturate.
 */
static int32_t divide(const void *parameters, int32_t a, int32_t b)
{
    const mr_multiplier *m = parameters;
    const int32_t above = b < 0 ? -a : a;
    const mr_multiplier inverse = mr_fixed_reciprocal(abs(b), 31);
    const int room = __builtin_clrsb(above);
    const int32_t quotient = mr_multiply(above, (mr_multiplier){inverse.fraction, room});
    const int bits = (int)mr_clamp(room - m->exponent - inverse.exponent, 0, 63);
    const int32_t scaled = mr_fixed_product(quotient, m->fraction);
    return bits < 32 ? mr_rounding_shift(scaled, bits)
                     : wrapped((int64_t)(scaled >> bits % 32) + (scaled >= 0));
}

const mr_array *mr_tflite_integer_div(mr_composer *c)
{
    const double below = (double)mr_tflite_scale(c, 1) * mr_tflite_scale(c, RESULT);
    const mr_multiplier m = mr_multiplier_of(mr_tflite_scale(c, 0) / below);
    mr_tflite_has_types(c, 2, MR_TFLITE_NARROW);
    const mr_array *divisors = mr_tflite_steps(c, 1);
    for (int64_t i = mr_compose_is_running(c) && divisors->data ? mr_shape_count(&divisors->shape)
                                                                : 0;
         i-- > 0;)
        if (((const int32_t *)divisors->data)[i] == 0)
            return mr_compose_fail(c, MR_INVALID, "a quantised divisor is zero");
    return mr_tflite_map(c, divide, &m, NULL);
}

static int32_t rescale(const void *parameters, int32_t a, int32_t b)
{
    (void)b;
    return mr_multiply(a, *(const mr_multiplier *)parameters);
}

static int32_t magnitude(const void *parameters, int32_t a, int32_t b)
{
    return rescale(parameters, abs(a), b);
}

const mr_array *mr_tflite_integer_relu(mr_composer *c)
{
    const mr_multiplier m = to_result(c, 1);
    mr_tflite_has_types(c, 1, MR_TFLITE_NARROW);
    return mr_tflite_map(c, rescale, &m, c->node->op);
}

const mr_array *mr_tflite_integer_abs(mr_composer *c)
{
    const mr_multiplier m = to_result(c, 1);
    mr_tflite_has_types(c, 1, MR_TFLITE_SIGNED);
    return mr_tflite_map(c, magnitude, &m, NULL);
}

typedef struct slopes {
    mr_multiplier positive;
    mr_multiplier negative;
    int sign;
} slopes;

static int32_t parametric(const void *parameters, int32_t a, int32_t b)
{
    const slopes *s = parameters;
    return a >= 0 ? mr_multiply(a, s->positive) : mr_multiply(a * b, s->negative);
}

static int32_t leaky(const void *parameters, int32_t a, int32_t b)
{
    const slopes *s = parameters;
    (void)b;
    return a >= 0 ? mr_multiply(a, s->positive)
                  : wrapped((int64_t)s->sign * mr_multiply(a, s->negative));
}

const mr_array *mr_tflite_integer_prelu(mr_composer *c)
{
    const slopes s = {to_result(c, 1), mr_tflite_product_of(c), 1};
    const mr_dtype dtype = c->in[0]->dtype;
    if (c->in[1]->dtype != (dtype == MR_U8 ? MR_U8 : MR_I8))
        mr_compose_fail(c, MR_UNSUPPORTED, "slopes of %s for %s", mr_dtype_name(c->in[1]->dtype),
                        mr_dtype_name(dtype));
    mr_tflite_has_types(c, 1, MR_TFLITE_NARROW);
    return mr_tflite_map(c, parametric, &s, NULL);
}

const mr_array *mr_tflite_integer_leaky_relu(mr_composer *c)
{
    const float alpha = mr_node_float(c->node, "alpha", 0);
    const slopes s = {to_result(c, 1), to_result(c, fabsf(alpha)), alpha < 0 ? -1 : 1};
    mr_tflite_has_types(c, 1, MR_TFLITE_NARROW);
    return mr_tflite_map(c, leaky, &s, NULL);
}

static int32_t to_16_bits(int64_t x)
{
    return (int32_t)mr_clamp(x, INT16_MIN, INT16_MAX);
}

static int32_t short_product(int32_t x, mr_multiplier m)
{
    return to_16_bits((x * to_16_bits((m.fraction + INT64_C(0x8000)) >> 16) + (1 << 14)) >> 15);
}

/* In 16 bits, x is multiplied by a ramp that rises from 0 to 1 over [-3, 3]. The first multiplier
 * leads to the result's scale, and the second to that of a ramp from -1 to 1. */
static int32_t hard_swish(const void *parameters, int32_t a, int32_t b)
{
    const mr_multiplier *m = parameters;
    const int32_t x = (int16_t)(a * 128);
    const int up = m[1].exponent;
    (void)b;
    int32_t ramp = short_product(up > 0 ? to_16_bits(x * (INT64_C(1) << (up - 1))) : x, m[1]);
    ramp = up > 0 ? to_16_bits(2 * (int64_t)ramp) : mr_rounding_shift(ramp, -up);
    ramp = (ramp + (1 << 15)) >> 1;
    return mr_rounding_shift(ramp * short_product(x, m[0]) / (1 << 15), -m[0].exponent);
}

const mr_array *mr_tflite_integer_hard_swish(mr_composer *c)
{
    /* These factors are worked out in float32. */
    const float finer = mr_tflite_scale(c, 0) / 128;
    const mr_multiplier m[2] = {mr_multiplier_of(finer / mr_tflite_scale(c, RESULT)),
                                mr_multiplier_of(finer / 0x3p-15F)};
    if (m[0].exponent > 0)
        mr_compose_fail(c, MR_UNSUPPORTED, "a result with so small a scale");
    mr_tflite_has_types(c, 1, MR_TFLITE_BYTES);
    return mr_tflite_map(c, hard_swish, m, NULL);
}

/* The runtime cuts the fraction off here. */
static int32_t square_root(const void *parameters, int32_t a, int32_t b)
{
    const float *scales = parameters;
    (void)b;
    return (int32_t)fminf(sqrtf(scales[0] * (float)a) / scales[1], 0x1p30F);
}

const mr_array *mr_tflite_integer_sqrt(mr_composer *c)
{
    const float scales[2] = {mr_tflite_scale(c, 0), mr_tflite_scale(c, RESULT)};
    mr_tflite_has_types(c, 1, MR_TFLITE_SIGNED);
    mr_compose_not_negative(c, mr_tflite_real(c, 0), "a quantised operand");
    return mr_tflite_map(c, square_root, scales, NULL);
}

const mr_array *mr_tflite_integer_quantise(mr_composer *c)
{
    const float scale = mr_tflite_scale(c, RESULT);
    if (c->in[0]->dtype == MR_F32)
        return mr_tflite_from_steps(c, mr_apply2(c, "Div", c->in[0], mr_literal(c, MR_F32, scale)),
                                    mr_tflite_limits_of(c, NULL));
    if (!mr_dtype_in(c->in[0]->dtype, MR_TFLITE_NARROW | MR_ONLY(MR_I32)))
        mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(c->in[0]->dtype));
    const mr_multiplier m = mr_multiplier_of((double)mr_tflite_scale(c, 0) / scale);
    return mr_tflite_map(c, rescale, &m, NULL);
}

static int32_t rescale_finely(const void *parameters, int32_t a, int32_t b)
{
    return rescale(parameters, a * 256, b);
}

const mr_array *mr_tflite_comparable(mr_composer *c, int slot)
{
    const mr_multiplier m = mr_multiplier_of(mr_tflite_scale(c, slot));
    const mr_array *x = mr_tflite_steps(c, slot);
    if (!mr_dtype_in(c->in[slot]->dtype, MR_TFLITE_NARROW))
        mr_compose_fail(c, MR_UNSUPPORTED, "quantised %s", mr_dtype_name(c->in[slot]->dtype));
    return apply_rule(c, rescale_finely, &m, x, x);
}

const mr_array *mr_tflite_joinable(mr_composer *c, int slot)
{
    const mr_quantisation from = mr_tflite_quantisation(c, slot);
    const mr_quantisation to = mr_tflite_quantisation(c, RESULT);
    if (from.scales[0] == to.scales[0] && from.zero_points[0] == to.zero_points[0])
        return c->in[slot];
    mr_tflite_has_types(c, c->in_count, MR_ONLY(MR_U8));
    const float factor = mr_tflite_scale(c, slot) * (1 / mr_tflite_scale(c, RESULT));
    const float offset = (float)-mr_tflite_zero(c, slot) * factor;
    const mr_array *x = mr_apply_cast(c, c->in[slot], MR_F32);
    x = mr_apply2(c, "Mul", x, mr_literal(c, MR_F32, factor));
    x = mr_apply2(c, "Add", x, mr_literal(c, MR_F32, offset));
    return mr_tflite_from_steps(c, x, mr_tflite_limits_of(c, "NONE"));
}
