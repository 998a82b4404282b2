/* Operators that normalise within one example. Layer, RMS, instance and group normalisation differ
 * only in how long a row is and along which axes the scale and the shift vary. */
#include <math.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/kernels/kernels.h"
#include "engine/kernels/maths.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/shape_helpers.h"

static void normalise_doubles(double *y, const double *x, int64_t count, const mr_row_norm *norm,
                              int64_t row)
{
    double mean = 0;
    double squares = 0;
    for (int64_t i = 0; i < count && norm->centre; i++)
        mean += x[i];
    mean /= (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    const double inverse = 1 / sqrt(squares / (double)count + norm->epsilon);
    for (int64_t i = 0; i < count; i++)
        y[i] = (x[i] - mean) * inverse;
    if (norm->means)
        norm->means[row] = (float)mean;
    if (norm->inverse_deviations)
        norm->inverse_deviations[row] = (float)inverse;
}

static void normalise(const mr_call *call, int64_t rows, int64_t columns, mr_row_norm *norm)
{
    const void *x = call->in[0]->data;
    void *y = call->out[0]->data;
    norm->epsilon = mr_node_float(call->node, "epsilon", 1e-5F);
    if (call->in[0]->dtype == MR_F32)
        mr_normalise_rows(y, x, rows, columns, norm, call->runtime->pool);
    else
        for (int64_t row = 0; row < rows && !mr_should_stop(16 * columns); row++)
            normalise_doubles((double *)y + row * columns, (const double *)x + row * columns,
                              columns, norm, row);
}

typedef struct combination {
    mr_dtype dtype;
    mr_post_op_kind op;
} combination;

static bool combine_row(const mr_row *row, const void *context)
{
    const combination *how = context;
    if (how->dtype == MR_F32)
        mr_span_binary(row->out, how->op, row->out, 1, row->in[0], (int)row->steps[0], row->count);
    else
        for (int64_t i = 0; i < row->count; i++) {
            double *y = (double *)row->out + i;
            const double other = ((const double *)row->in[0])[i * row->steps[0]];
            *y = how->op == MR_POST_MUL ? *y * other : *y + other;
        }
    return true;
}

/* Multiplies the result by operand 1, or adds operand 2 to it, seen as having these shapes. */
static void combine(const mr_call *call, int slot, const mr_shape *result, const mr_shape *shape)
{
    const mr_dtype dtype = call->out[0]->dtype;
    const mr_array y = {.dtype = dtype, .shape = *result, .data = call->out[0]->data};
    const mr_array other = {.dtype = dtype, .shape = *shape, .data = call->in[slot]->data};
    const mr_array *in = &other;
    const combination how = {dtype, slot == 1 ? MR_POST_MUL : MR_POST_ADD};
    mr_loop_broadcast(call->runtime->pool, &y, &in, 1, combine_row, &how, 8);
}

/* Statistics are never taken in less than float32, whatever stash_type allows. */
static mr_status supports_stash(const mr_call *call, mr_error *err)
{
    const bool shown = mr_call_output(call, 1) || mr_call_output(call, 2);
    return mr_supports_attr_dtype(call, "stash_type",
                                  shown ? MR_ONLY(MR_F32) | MR_HALVES : MR_FLOATS, err);
}

static void stash_types(mr_call *call)
{
    for (int i = 1; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = mr_attr_dtype(call, "stash_type", MR_F32);
}

static mr_status infer_layer(mr_call *call, mr_error *err)
{
    int axis = 0;
    mr_shape shape = call->in[0]->shape;
    MR_TRY(mr_call_axis(&axis, call, -1, err));
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    MR_TRY(mr_expect_broadcast(call, 1, &shape, err));
    MR_TRY(mr_expect_broadcast(call, 2, &shape, err));
    if (!mr_call_output(call, 0))
        return mr_fail(err, MR_INVALID, "the first result is missing");
    call->out[0]->shape = shape;
    for (int i = axis; i < shape.rank; i++)
        shape.dims[i] = 1;
    for (int i = 1; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->shape = shape;
    return MR_OK;
}

/* An operand's data, if it is float32 and has exactly one number for each column; else NULL. */
static const float *per_column(const mr_call *call, int slot, int axes, int64_t columns)
{
    const mr_array *array = mr_call_input(call, slot);
    if (!array || array->dtype != MR_F32 || mr_shape_count(&array->shape) != columns)
        return NULL;
    const int rank = array->shape.rank;
    return mr_shape_product(&array->shape, (int)mr_max(rank - axes, 0), rank) == columns
               ? array->data
               : NULL;
}

static mr_status run_layer(mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, -1, err));
    const int64_t columns = mr_shape_product(x, axis, x->rank);
    mr_row_norm norm = {.centre = mr_node_is(call->node, "LayerNormalization"),
                        .scale = per_column(call, 1, x->rank - axis, columns),
                        .means = mr_call_output(call, 1) ? call->out[1]->data : NULL,
                        .inverse_deviations = mr_call_output(call, 2) ? call->out[2]->data : NULL};
    norm.shift = norm.scale ? per_column(call, 2, x->rank - axis, columns) : NULL;
    normalise(call, mr_shape_product(x, 0, axis), columns, &norm);
    if (!norm.scale)
        combine(call, 1, x, &call->in[1]->shape);
    if (!norm.shift && mr_call_input(call, 2))
        combine(call, 2, x, &call->in[2]->shape);
    return MR_OK;
}

/* An instance is a group of one channel. */
static int64_t count_groups(const mr_call *call)
{
    return mr_node_is(call->node, "InstanceNormalization")
               ? call->in[0]->shape.dims[1]
               : mr_node_int(call->node, "num_groups", 0);
}

static mr_status infer_groups(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    MR_TRY(mr_call_same_types(call, 0, 3, err));
    const int64_t channels = call->in[0]->shape.dims[1];
    const int64_t groups = count_groups(call);
    if (groups != channels && (groups < 1 || (channels >= 0 && channels % groups != 0)))
        return mr_fail(err, MR_INVALID, "num_groups does not divide the channels of %s",
                       mr_shape_label(&call->in[0]->shape).text);
    /* Opset 18 has a scale for each group, and opset 21 one for each channel. */
    const mr_shape parameters = {1, {call->op->since == 18 ? groups : channels}};
    MR_TRY(mr_expect_shape(call, 1, parameters, err));
    MR_TRY(mr_expect_shape(call, 2, parameters, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_groups(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_shape *x = &call->in[0]->shape;
    const int64_t each = mr_shape_product(x, 1, x->rank);
    const int64_t groups = count_groups(call);
    const int64_t scales = call->in[1]->shape.dims[0];
    mr_row_norm norm = {.centre = true};
    normalise(call, x->dims[0] * groups, each / groups, &norm);
    for (int slot = 1; slot <= 2; slot++)
        combine(call, slot, &(mr_shape){3, {x->dims[0], scales, each / scales}},
                &(mr_shape){2, {scales, 1}});
    return MR_OK;
}

static mr_status infer_response(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    if (mr_node_int(call->node, "size", 0) < 1)
        return mr_fail(err, MR_INVALID, "size must be at least 1");
    return mr_infer_same_shape(call, err);
}

static mr_status run_response(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const mr_around shape = mr_shape_around(&y->shape, 1);
    const int64_t size = mr_node_int(call->node, "size", 1);
    const double alpha = mr_node_float(call->node, "alpha", 1e-4F) / (double)size;
    const double beta = mr_node_float(call->node, "beta", 0.75F);
    const double bias = mr_node_float(call->node, "bias", 1);
    const double *x = NULL;
    MR_TRY(mr_input_as(&x, call, 0, MR_F64, err));
    for (int64_t plane = 0, at = 0; plane < shape.outer * shape.length; plane++) {
        const int64_t before = mr_min((size - 1) / 2, plane % shape.length);
        const int64_t after = mr_min(size / 2, shape.length - 1 - plane % shape.length);
        for (int64_t i = 0; i < shape.inner; i++, at++) {
            if (at % 16 == 0 && mr_should_stop(64 * (before + after + 16)))
                return mr_budget_check(err);
            double sum = 0;
            for (int64_t c = -before; c <= after; c++)
                sum += x[at + c * shape.inner] * x[at + c * shape.inner];
            const double base = bias + alpha * sum;
            /* Nearly every model has the default power, which two roots give ten times faster. */
            const double power = beta == 0.75 ? sqrt(base * sqrt(base)) : mr_pow(base, beta);
            mr_set_double(y->data, y->dtype, at, x[at] / power);
        }
    }
    return MR_OK;
}

static mr_status infer_unit(mr_call *call, mr_error *err)
{
    int axis = 0;
    const int64_t p = mr_node_int(call->node, "p", 2);
    MR_TRY(mr_call_axis(&axis, call, -1, err));
    if (p != 1 && p != 2)
        return mr_fail(err, MR_INVALID, "p must be 1 or 2");
    return mr_infer_same_shape(call, err);
}

/* A vector of zeros stays as it is. */
static mr_status run_unit(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const bool squares = mr_node_int(call->node, "p", 2) == 2;
    int axis = 0;
    const double *x = NULL;
    MR_TRY(mr_call_axis(&axis, call, -1, err));
    MR_TRY(mr_input_as(&x, call, 0, MR_F64, err));
    const mr_around shape = mr_shape_around(&y->shape, axis);
    const int64_t span = shape.length * shape.inner;
    for (int64_t row = 0; row < shape.outer * shape.inner && !mr_should_stop(32 * shape.length);
         row++) {
        const int64_t start = row / shape.inner * span + row % shape.inner;
        double sum = 0;
        for (int64_t at = start; at < start + span; at += shape.inner)
            sum += squares ? x[at] * x[at] : fabs(x[at]);
        const double norm = squares ? sqrt(sum) : sum;
        for (int64_t at = start; at < start + span; at += shape.inner)
            mr_set_double(y->data, y->dtype, at, norm == 0 ? 0 : x[at] / norm);
    }
    return MR_OK;
}

#define NORM(op, opset, least, most, results, attributes, kind)                         \
    {                                                                                   \
        .name = (op), .since = (opset), .min_inputs = (least), .max_inputs = (most),    \
        .max_outputs = (results), .attrs = (attributes), .dtypes = MR_FLOATS,           \
        .flags = MR_OP_WIDENS, .supports = supports_stash, .result_types = stash_types, \
        .infer = infer_##kind, .run = run_##kind                                        \
    }

const mr_op mr_ops_normalise[] = {
    NORM("LayerNormalization", 17, 2, 3, 3, "axis:i epsilon:f stash_type:i", layer),
    NORM("RMSNormalization", 23, 2, 2, 1, "axis:i epsilon:f stash_type:i", layer),
    NORM("InstanceNormalization", 6, 3, 3, 1, "epsilon:f", groups),
    NORM("GroupNormalization", 18, 3, 3, 1, "epsilon:f num_groups:i", groups),
    NORM("GroupNormalization", 21, 3, 3, 1, "epsilon:f num_groups:i stash_type:i", groups),
    NORM("LRN", 1, 1, 1, 1, "alpha:f beta:f bias:f size:i", response),
    NORM("LpNormalization", 1, 1, 1, 1, "axis:i p:i", unit),
    {0},
};
