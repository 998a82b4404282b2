#include <math.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/ops/tflite/integer.h"

enum {
    RESULT = MR_TFLITE_RESULT,
    DIFFERENCE_BITS = 5, /* before the point, in an exponent */
    SUM_BITS = 12        /* and in a sum of exponentials */
};

/* Turns a row of steps into the result's. Returns false if the runtime's sum would overflow. */
typedef bool row_rule(int32_t *y, const int32_t *x, int64_t length, const void *parameters);

/* These kernels take the zero point of their result to be `zero`, whatever the file says. */
static const mr_array *each_row(mr_composer *c, row_rule *rule, const void *parameters,
                                int32_t zero)
{
    const mr_array *x = mr_tflite_steps(c, 0);
    const int rank = c->in[0]->shape.rank;
    const int64_t length = rank > 0 ? c->in[0]->shape.dims[rank - 1] : 1;
    const mr_dtype dtype = mr_tflite_result_type(c);
    const int32_t high = dtype == MR_U8 ? UINT8_MAX : dtype == MR_I8 ? INT8_MAX : INT16_MAX;
    mr_array *y = mr_compose_array(c, MR_I32, &x->shape);
    const int64_t count = y->data ? mr_shape_count(&y->shape) : 0;
    for (int64_t i = 0; i < count && !mr_should_stop(64 * length); i += length)
        if (!rule((int32_t *)y->data + i, (const int32_t *)x->data + i, length, parameters))
            return mr_compose_fail(c, MR_INVALID, "a row's sum overflows the runtime's integers");
    return mr_tflite_from_steps(c, y,
                                (mr_tflite_limits){zero, dtype == MR_U8 ? 0 : -high - 1, high});
}

static int32_t largest(const int32_t *x, int64_t length)
{
    int32_t most = x[0];
    for (int64_t i = 1; i < length; i++)
        most = x[i] > most ? x[i] : most;
    return most;
}

typedef struct exponents {
    mr_multiplier of_steps;
    int32_t least; /* the steps below a row's largest past which an element counts as nothing */
    int result_bits;
} exponents;

static exponents exponents_of(mr_composer *c, double beta)
{
    const double factor = ldexp(beta * mr_tflite_scale(c, 0), 31 - DIFFERENCE_BITS);
    if (!(factor > 1))
        mr_compose_fail(c, MR_UNSUPPORTED, "so small a scale or beta");
    const mr_multiplier m = mr_multiplier_of(factor > 1 ? factor : 1);
    const int32_t most = ((1 << DIFFERENCE_BITS) - 1) << (31 - DIFFERENCE_BITS);
    return (exponents){m, -(most >> m.exponent), mr_dtype_bits(mr_tflite_result_type(c))};
}

/* Gives each element's exponential, and returns their sum. */
static int64_t exponentiate(int32_t *y, const int32_t *x, int64_t length, const exponents *e)
{
    const int32_t most = largest(x, length);
    int64_t sum = 0;
    for (int64_t i = 0; i < length; i++) {
        const int32_t below = x[i] - most;
        y[i] = below < e->least
                   ? 0
                   : mr_fixed_exp(mr_multiply(below, e->of_steps), DIFFERENCE_BITS, 32);
        sum += mr_rounding_shift(y[i], SUM_BITS);
    }
    return sum;
}

static bool softmax(int32_t *y, const int32_t *x, int64_t length, const void *parameters)
{
    const exponents *e = parameters;
    const int64_t sum = exponentiate(y, x, length, e);
    if (sum > INT32_MAX)
        return false;
    mr_multiplier share = mr_fixed_reciprocal((int32_t)sum, SUM_BITS);
    share.exponent -= 31 - e->result_bits;
    for (int64_t i = 0; i < length; i++)
        y[i] = mr_multiply(y[i], share);
    return true;
}

typedef struct tables {
    mr_multiplier of_steps;
    int16_t exponentials[MR_TFLITE_TABLE_SIZE];
    int16_t reciprocals[MR_TFLITE_TABLE_SIZE];
} tables;

static bool wide_softmax(int32_t *y, const int32_t *x, int64_t length, const void *parameters)
{
    const tables *t = parameters;
    const int32_t most = largest(x, length);
    int64_t sum = 0;
    for (int64_t i = 0; i < length; i++) {
        const int64_t exponent = mr_multiply(x[i] - most, t->of_steps);
        sum += y[i] = mr_tflite_interpolate(t->exponentials, exponent + INT16_MAX);
    }
    if (sum < 2 || sum > INT32_MAX)
        return false;
    const int power = 31 - __builtin_clz((uint32_t)sum);
    const int64_t mantissa = ((sum << (30 - power)) + (1 << 13)) >> 14;
    const int64_t share = mr_tflite_interpolate(t->reciprocals, mantissa - 0x18000);
    for (int64_t i = 0; i < length; i++)
        y[i] = (int32_t)mr_max((y[i] * share + (1 << (power - 1))) >> power, 0);
    return true;
}

const mr_array *mr_tflite_integer_softmax(mr_composer *c)
{
    const float beta = mr_node_float(c->node, "beta", 0);
    const mr_dtype result = mr_tflite_result_type(c);
    if (result != MR_I16 || !mr_dtype_in(c->in[0]->dtype, MR_TFLITE_NARROW))
        mr_tflite_has_types(c, 1, MR_TFLITE_BYTES);
    if (c->in[0]->dtype != MR_I16) {
        const exponents e = exponents_of(c, beta);
        return each_row(c, softmax, &e,
                        result == MR_U8   ? 0
                        : result == MR_I8 ? INT8_MIN
                                          : INT16_MIN);
    }
    tables t = {.of_steps = mr_multiplier_of(mr_tflite_scale(c, 0) * beta / (10.0 / UINT16_MAX))};
    if (mr_compose_is_running(c))
        mr_tflite_softmax_tables(t.exponentials, t.reciprocals);
    return each_row(c, wide_softmax, &t, 0);
}

/* The result has four bits after the point. */
static bool log_softmax(int32_t *y, const int32_t *x, int64_t length, const void *parameters)
{
    const exponents *e = parameters;
    const int64_t sum = exponentiate(y, x, length, e);
    if (sum > INT32_MAX)
        return false;
    const int32_t log_sum = mr_fixed_log((int32_t)sum);
    const int32_t most = largest(x, length);
    for (int64_t i = 0; i < length; i++) {
        const int32_t below = x[i] - most;
        const int64_t value =
            below < e->least ? INT32_MIN : (int64_t)mr_multiply(below, e->of_steps) - log_sum;
        y[i] = mr_rounding_shift((int32_t)mr_max(value, INT32_MIN), 31 - DIFFERENCE_BITS - 4);
    }
    return true;
}

const mr_array *mr_tflite_integer_log_softmax(mr_composer *c)
{
    const exponents e = exponents_of(c, 1);
    mr_tflite_has_types(c, 1, MR_TFLITE_BYTES);
    return each_row(c, log_softmax, &e, c->in[0]->dtype == MR_U8 ? UINT8_MAX : INT8_MAX);
}

/* The result has seven bits after the point, which int8 and uint8 gain at different moments. */
static bool normalise(int32_t *y, const int32_t *x, int64_t length, const void *parameters)
{
    const bool is_signed = *(const mr_dtype *)parameters == MR_I8;
    int64_t sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += (int64_t)x[i] * x[i];
    mr_multiplier m = mr_fixed_inverse_root((int32_t)sum);
    m.exponent += is_signed ? 7 : 0;
    for (int64_t i = 0; i < length; i++)
        y[i] = mr_multiply(is_signed ? x[i] : 128 * x[i], m);
    return sum <= INT32_MAX;
}

const mr_array *mr_tflite_integer_l2_normalisation(mr_composer *c)
{
    mr_tflite_has_types(c, 1, MR_TFLITE_BYTES);
    return each_row(c, normalise, &c->in[0]->dtype, c->in[0]->dtype == MR_U8 ? 128 : 0);
}

/* Gives the result's steps for a row of the operand's, whose scales are `from` and `to`. */
typedef int32_t reduction(const int32_t *x, int64_t length, double from, double to);

static int32_t total(const int32_t *x, int64_t length)
{
    uint32_t sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += (uint32_t)x[i];
    return (int32_t)sum;
}

static int32_t sum_of(const int32_t *x, int64_t length, double from, double to)
{
    return mr_multiply(total(x, length), mr_multiplier_of(from / to));
}

/* The division goes into the multiplier, whose fraction is cut and not rounded. */
mr_multiplier mr_tflite_mean_multiplier(int64_t length, double from, double to)
{
    const mr_multiplier m = mr_multiplier_of(from / to);
    const int bits =
        (int)mr_min(mr_min(63 - __builtin_clzll((uint64_t)length), 32), 31 + m.exponent);
    const int32_t fraction = (int32_t)(m.fraction * (INT64_C(1) << bits) / length);
    return (mr_multiplier){fraction, m.exponent - bits};
}

static int32_t mean_of(const int32_t *x, int64_t length, double from, double to)
{
    return mr_multiply(total(x, length), mr_tflite_mean_multiplier(length, from, to));
}

/* Each factor takes its share of the change of scale. */
static int32_t product_of(const int32_t *x, int64_t length, double from, double to)
{
    const mr_multiplier m = mr_multiplier_of(from / mr_pow(to, 1.0 / (double)length));
    int32_t product = x[0];
    for (int64_t i = 1; i < length; i++)
        product = mr_multiply_wide((int64_t)product * x[i], m);
    return mr_multiply_wide(product, m);
}

static const mr_array *reduce(mr_composer *c, reduction *rule, mr_dtypes types)
{
    const mr_shape *given = &c->in[0]->shape;
    const float from = mr_tflite_scale(c, 0);
    const float to = mr_tflite_scale(c, RESULT);
    mr_tflite_list axes;
    if (!mr_tflite_has_types(c, 1, types) || !mr_tflite_ints(&axes, c, 1, MR_UNKNOWN))
        return mr_compose_unknown();
    bool reduced[MR_MAX_RANK] = {0};
    for (int i = 0, axis = 0; i < axes.count && mr_tflite_axis(&axis, c, axes.at[i], given->rank);
         i++)
        reduced[axis] = true;
    int64_t order[MR_MAX_RANK];
    int placed = 0;
    mr_shape shape = {0};
    for (int axis = 0; axis < given->rank; axis++) {
        if (!reduced[axis])
            order[placed++] = axis;
        if (!reduced[axis] || mr_node_int(c->node, "keep_dims", 0))
            shape.dims[shape.rank++] = reduced[axis] ? 1 : given->dims[axis];
    }
    for (int axis = 0; axis < given->rank; axis++)
        if (reduced[axis])
            order[placed++] = axis;
    if (mr_shape_count(given) == 0 && mr_shape_count(&shape) > 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a reduction of no quantised elements");

    const mr_array *x = mr_apply_transpose(c, mr_tflite_steps(c, 0), order, given->rank);
    mr_array *y = mr_compose_array(c, MR_I32, &shape);
    const int64_t rows = y->data ? mr_shape_count(&shape) : 0;
    const int64_t length = rows > 0 ? mr_shape_count(given) / rows : 0;
    for (int64_t i = 0; i < rows && !mr_should_stop(length); i++)
        ((int32_t *)y->data)[i] = rule((const int32_t *)x->data + i * length, length, from, to);
    return mr_tflite_from_steps(c, y, mr_tflite_limits_of(c, NULL));
}

const mr_array *mr_tflite_integer_mean(mr_composer *c)
{
    return reduce(c, mean_of, MR_TFLITE_NARROW);
}

const mr_array *mr_tflite_integer_sum(mr_composer *c)
{
    return reduce(c, sum_of, MR_TFLITE_NARROW);
}

const mr_array *mr_tflite_integer_product(mr_composer *c)
{
    return reduce(c, product_of, MR_TFLITE_SIGNED);
}
