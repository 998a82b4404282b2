/* Operators that draw random numbers, element after element from the node's own generator. */
#include "engine/op/random.h"

#include <math.h>

#include "base/budget.h"
#include "base/random.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    STRETCH = 4096, /* elements between looks at the clock */
    COST = 64
};

/* In [0, 1), with no more bits than `dtype` holds, so that it does not round to 1. */
static double fraction(uint64_t *generator, mr_dtype dtype)
{
    const int bits = dtype == MR_F64 ? 53 : dtype == MR_F32 ? 24 : dtype == MR_F16 ? 11 : 8;
    return (double)(mr_random_bits(generator) >> (64 - bits)) / (double)(UINT64_C(1) << bits);
}

static bool goes_on(int64_t i, int64_t count)
{
    return i < count && (i % STRETCH != 0 || !mr_should_stop((int64_t)STRETCH * COST));
}

static mr_status run_uniform(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const double low = mr_node_float(call->node, "low", 0);
    const double width = mr_node_float(call->node, "high", 1) - low;
    const int64_t count = mr_shape_count(&y->shape);
    uint64_t *generator = NULL;
    MR_TRY(mr_call_generator(&generator, call, err));
    for (int64_t i = 0; goes_on(i, count); i++)
        mr_set_double(y->data, y->dtype, i, low + width * fraction(generator, y->dtype));
    return MR_OK;
}

/* By Box and Muller's transform. */
static mr_status run_normal(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const double mean = mr_node_float(call->node, "mean", 0);
    const double scale = mr_node_float(call->node, "scale", 1);
    const int64_t count = mr_shape_count(&y->shape);
    uint64_t *generator = NULL;
    MR_TRY(mr_call_generator(&generator, call, err));
    for (int64_t i = 0; goes_on(i, count); i++) {
        const double radius = sqrt(-2 * mr_log(1 - fraction(generator, MR_F64)));
        const double normal = radius * mr_cos(2 * M_PI * fraction(generator, MR_F64));
        mr_set_double(y->data, y->dtype, i, mean + scale * normal);
    }
    return MR_OK;
}

static mr_status run_bernoulli(mr_call *call, mr_error *err)
{
    const mr_array *p = call->in[0];
    const mr_array *y = call->out[0];
    const int64_t count = mr_shape_count(&y->shape);
    uint64_t *generator = NULL;
    MR_TRY(mr_call_generator(&generator, call, err));
    for (int64_t i = 0; goes_on(i, count); i++)
        mr_set_int(y->data, y->dtype, i,
                   fraction(generator, MR_F64) < mr_get_double(p->data, p->dtype, i));
    return MR_OK;
}

/* Running sums of a row's probabilities, but for a common factor. Returns the last. */
static double accumulate(double *sums, const double *logits, int64_t classes)
{
    double most = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < classes; i++)
        most = logits[i] > most ? logits[i] : most;
    for (int64_t i = 0; i < classes; i++)
        sums[i] = sum += mr_exp(logits[i] - most);
    return sum;
}

static int64_t first_above(const double *sums, int64_t count, double value)
{
    int64_t low = 0;
    for (int64_t high = count - 1; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (sums[middle] > value)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static mr_status run_multinomial(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const int64_t classes = call->in[0]->shape.dims[1];
    const int64_t samples = y->shape.dims[1];
    const int64_t count = mr_shape_count(&y->shape);
    const double *logits = NULL;
    uint64_t *generator = NULL;
    mr_array sums;
    double total = 0;
    MR_TRY(mr_input_as(&logits, call, 0, MR_F64, err));
    MR_TRY(mr_scratch_array(&sums, call, MR_F64, &(mr_shape){1, {classes}}, err));
    MR_TRY(mr_call_generator(&generator, call, err));
    for (int64_t i = 0; goes_on(i, count); i++) {
        if (i % samples == 0)
            total = accumulate(sums.data, logits + i / samples * classes, classes);
        if (!(total > 0))
            return mr_fail(err, MR_INVALID, "row %lld has no finite probabilities",
                           (long long)(i / samples));
        mr_set_int(y->data, y->dtype, i,
                   first_above(sums.data, classes, total * fraction(generator, MR_F64)));
    }
    return MR_OK;
}

static mr_status drop(mr_call *call, double ratio, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *mask = mr_call_output(call, 1);
    const int64_t count = mr_shape_count(&x->shape);
    uint64_t *generator = NULL;
    if (!(ratio >= 0 && ratio < 1))
        return mr_fail(err, MR_INVALID, "the ratio %g is not in [0, 1)", ratio);
    MR_TRY(mr_call_generator(&generator, call, err));
    for (int64_t i = 0; goes_on(i, count); i++) {
        const bool kept = fraction(generator, MR_F64) >= ratio;
        mr_set_double(call->out[0]->data, x->dtype, i,
                      mr_get_double(x->data, x->dtype, i) * kept / (1 - ratio));
        if (mask)
            mr_set_int(mask->data, mask->dtype, i, kept);
    }
    return MR_OK;
}

static mr_status run_dropout(mr_call *call, mr_error *err)
{
    const double ratio = mr_input_real(call, 1, 0.5);
    if (mr_input_int(call, 2, 0) != 0 && ratio != 0)
        return drop(call, ratio, err);
    const mr_array *mask = mr_call_output(call, 1);
    if (mask) {
        mr_number one;
        mr_set_int(&one, mask->dtype, 0, 1);
        mr_loop_fill(call->runtime->pool, mask, &one);
    }
    mr_loop_copy_all(call->runtime->pool, call->out[0], call->in[0]);
    return MR_OK;
}

static mr_status supports_drawn(const mr_call *call, mr_error *err)
{
    if (call->in_count > 0 && !mr_node_attr(call->node, "dtype"))
        return mr_supports_input_dtype(call, 0, MR_FLOATS, err);
    return mr_supports_attr_dtype(call, "dtype", MR_FLOATS, err);
}

static mr_status supports_bernoulli(const mr_call *call, mr_error *err)
{
    return mr_supports_attr_dtype(call, "dtype", MR_NUMBERS | MR_ONLY(MR_BOOL), err);
}

static mr_status supports_multinomial(const mr_call *call, mr_error *err)
{
    return mr_supports_attr_dtype(call, "dtype", MR_INDEX_TYPES, err);
}

static void drawn_type(mr_call *call)
{
    if (mr_call_output(call, 0))
        call->out[0]->dtype =
            mr_attr_dtype(call, "dtype", call->in_count > 0 ? call->in[0]->dtype : MR_F32);
}

static void multinomial_type(mr_call *call)
{
    if (mr_call_output(call, 0))
        call->out[0]->dtype = mr_attr_dtype(call, "dtype", MR_I32);
}

static void dropout_types(mr_call *call)
{
    mr_array *mask = mr_call_output(call, 1);
    if (mask && call->node->opset >= 10)
        mask->dtype = MR_BOOL;
}

/* An operator with state need have no result, but these do. */
static mr_status expect_result(const mr_call *call, mr_error *err)
{
    return mr_call_output(call, 0) ? MR_OK : mr_fail(err, MR_INVALID, "result 0 is missing");
}

static mr_status infer_drawn(mr_call *call, mr_error *err)
{
    MR_TRY(expect_result(call, err));
    return call->in_count > 0 ? mr_infer_same_shape(call, err)
                              : mr_call_shape(&call->out[0]->shape, call, "shape", -1, err);
}

static mr_status infer_multinomial(mr_call *call, mr_error *err)
{
    const int64_t samples = mr_node_int(call->node, "sample_size", 1);
    MR_TRY(expect_result(call, err));
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 2, err));
    if (samples < 0)
        return mr_fail(err, MR_INVALID, "sample_size is negative");
    call->out[0]->shape = (mr_shape){2, {call->in[0]->shape.dims[0], samples}};
    return MR_OK;
}

static mr_status infer_dropout(mr_call *call, mr_error *err)
{
    MR_TRY(expect_result(call, err));
    MR_TRY(mr_expect(call, 1, MR_FLOATS | MR_FLOAT8S, MR_ONE_ELEMENT, err));
    MR_TRY(mr_expect(call, 2, MR_ONLY(MR_BOOL), MR_ONE_ELEMENT, err));
    if (mr_call_output(call, 1))
        call->out[1]->shape = call->in[0]->shape;
    return mr_infer_same_shape(call, err);
}

#define RANDOM(op, opset, inputs, attributes, kind)                                 \
    .name = (op), .since = (opset), .min_inputs = (inputs), .max_inputs = (inputs), \
    .attrs = "dtype:i seed:f" attributes, .run = run_##kind
#define DRAWN(op, inputs, attributes, kind)                                                 \
    RANDOM(op, 1, inputs, attributes, kind), .dtypes = MR_MOVABLE, .flags = MR_OP_STATEFUL, \
                                             .supports = supports_drawn,                    \
                                             .result_types = drawn_type, .infer = infer_drawn

const mr_op mr_ops_random[] = {
    {DRAWN("RandomNormal", 0, " mean:f scale:f shape:I", normal)},
    {DRAWN("RandomUniform", 0, " high:f low:f shape:I", uniform)},
    {DRAWN("RandomNormalLike", 1, " mean:f scale:f", normal), .shape_only = MR_OPERAND(0)},
    {DRAWN("RandomUniformLike", 1, " high:f low:f", uniform), .shape_only = MR_OPERAND(0)},
    {RANDOM("Bernoulli", 15, 1, "", bernoulli), .dtypes = MR_FLOATS,
     .flags = MR_OP_STATEFUL | MR_OP_IN_PLACE, .supports = supports_bernoulli,
     .result_types = drawn_type, .infer = infer_drawn, MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 1)})},
    {RANDOM("Multinomial", 7, 1, " sample_size:i", multinomial), .dtypes = MR_FLOATS,
     .flags = MR_OP_STATEFUL, .supports = supports_multinomial, .result_types = multinomial_type,
     .infer = infer_multinomial},
    {.name = "Dropout",
     .since = 7,
     .min_inputs = 1,
     .max_inputs = 3,
     .max_outputs = 2,
     .attrs = "ratio:f seed:i",
     .dtypes = MR_FLOATS | MR_FLOAT8S,
     .flags = MR_OP_RESHAPES | MR_OP_MOVES | MR_OP_IN_PLACE,
     .result_types = dropout_types,
     .infer = infer_dropout,
     .run = run_dropout,
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0.5)}, {MR_OPERAND(2), MR_RANGE(0, 0)})},
    {0},
};
