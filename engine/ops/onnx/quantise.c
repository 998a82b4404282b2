/* Between real numbers and their codes: real = (code - zero point) * scale, with a scale and a
 * zero point for the tensor, for each position on an axis, or for each block along one. */
#include <inttypes.h>
#include <math.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/layers/integer.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

static mr_values real_values(const mr_domain_query *q)
{
    return mr_values_dequantised(q->result, mr_operand_number(q->node, 1, 1),
                                 mr_operand_number(q->node, 2, 0));
}

static mr_values stored_values(const mr_domain_query *q)
{
    const mr_dtype dtype = q->node->inputs[0]->value.dtype;
    const double zero_point = mr_operand_number(q->node, 2, 0);
    const bool never_negative = dtype == MR_I8 ? zero_point == INT8_MIN
                                               : mr_dtype_in(dtype, MR_UNSIGNED) && zero_point == 0;
    if (q->result.zero_too && never_negative)
        return (mr_values){0};
    return mr_values_quantised(q->result, mr_operand_number(q->node, 1, 1), zero_point);
}

#define CODES                                                                          \
    (MR_ONLY(MR_I8) | MR_ONLY(MR_U8) | MR_ONLY(MR_I16) | MR_ONLY(MR_U16) | MR_PACKED | \
     (MR_FLOAT8S & ~MR_ONLY(MR_F8E8M0)))
#define SCALES (MR_FLOATS | MR_ONLY(MR_I32) | MR_ONLY(MR_F8E8M0))

enum {
    CHUNK = 512, /* a whole number of bytes in every type */
    COST = 32
};

typedef struct job job;

/* Transforms `count` values whose scales and zero points are `step` apart, 0 or 1. */
typedef void transform(double *values, int64_t count, const job *work, int64_t parameter,
                       int64_t step);

struct job {
    const mr_array *x;
    const mr_array *y;
    transform *apply;
    const double *scales;
    const double *zeros; /* NULL if there are none */
    mr_around at;
    int64_t block; /* 0 unless there are blocks */
    mr_dtype precision;
    mr_rounding rounding;
};

static double rounded_to(mr_dtype dtype, double value)
{
    if (dtype == MR_F32)
        return (float)value;
    uint16_t half = 0;
    if (dtype == MR_F64)
        return value;
    mr_set_double(&half, dtype, 0, value);
    return mr_get_double(&half, dtype, 0);
}

/* The common case, in a form that vectorises. Adding 1.5 * 2^23 rounds to a whole number. */
static void quantise_alike(double *values, int64_t count, float scale, int zero, int least,
                           int most)
{
    const float low = (float)(least - zero);
    const float high = (float)(most - zero);
    for (int64_t i = 0; i < count; i++) {
        float code = (float)values[i] / scale + 0x1.8p23F - 0x1.8p23F;
        code = code > low ? code : low;
        values[i] = code < high ? code : high;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] += zero;
}

static void quantise(double *values, int64_t count, const job *work, int64_t parameter,
                     int64_t step)
{
    const mr_dtype dtype = work->y->dtype;
    const mr_dtype precision = work->precision;
    const bool whole = !mr_dtype_is_float(dtype);
    const int codes = 1 << mr_dtype_bits(dtype);
    const int least =
        mr_dtype_in(dtype, MR_SIGNED | MR_ONLY(MR_I4) | MR_ONLY(MR_I2)) ? -codes / 2 : 0;
    const int most = least + codes - 1;
    if (whole && precision == MR_F32 && step == 0) {
        quantise_alike(values, count, (float)work->scales[parameter],
                       work->zeros ? (int)work->zeros[parameter] : 0, least, most);
        return;
    }
    for (int64_t i = 0; i < count; i++, parameter += step) {
        const double scale = rounded_to(precision, work->scales[parameter]);
        double code = rounded_to(precision, rounded_to(precision, values[i]) / scale);
        if (whole)
            code = rint(code);
        if (work->zeros)
            code += work->zeros[parameter];
        if (whole && !(code >= least))
            code = least;
        values[i] = whole && code > most ? most : code;
    }
}

static void dequantise(double *values, int64_t count, const job *work, int64_t parameter,
                       int64_t step)
{
    const double *scales = work->scales + parameter;
    const double *zeros = work->zeros ? work->zeros + parameter : NULL;
    const double scale = scales[0];
    const double zero = zeros ? zeros[0] : 0;
    for (int64_t i = 0; step == 0 && i < count; i++)
        values[i] = (values[i] - zero) * scale;
    for (int64_t i = 0; step != 0 && i < count; i++)
        values[i] = (values[i] - (zeros ? zeros[i] : 0)) * scales[i];
}

/* Transforms the longest run from `position` on whose parameters are evenly spaced. */
static int64_t transform_run(double *values, int64_t most, const job *work, int64_t position)
{
    const mr_around at = work->at;
    const int64_t inner = position % at.inner;
    const int64_t along = position / at.inner % at.length;
    int64_t parameter = along;
    int64_t count = at.inner - inner;
    if (work->block > 0) {
        const int64_t outer = position / at.inner / at.length;
        parameter =
            (outer * mr_ceil_div(at.length, work->block) + along / work->block) * at.inner + inner;
        if (at.inner == 1)
            count = mr_min(work->block - along % work->block, at.length - along);
    }
    count = mr_min(count, most);
    work->apply(values, count, work, parameter, work->block > 0 && at.inner > 1);
    return count;
}

static char *chunk_of(const mr_array *array, int64_t chunk)
{
    return (char *)array->data + chunk * (CHUNK / 8) * mr_dtype_bits(array->dtype);
}

static void transform_chunks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const job *work = context;
    const int64_t total = mr_shape_count(&work->x->shape);
    double values[CHUNK];
    for (int64_t chunk = begin; chunk < end; chunk++) {
        const int64_t count = mr_min(CHUNK, total - chunk * CHUNK);
        mr_convert(values, MR_F64, chunk_of(work->x, chunk), work->x->dtype, count);
        for (int64_t done = 0; done < count;)
            done += transform_run(values + done, count - done, work, chunk * CHUNK + done);
        mr_convert_rounding(chunk_of(work->y, chunk), work->y->dtype, values, MR_F64, count,
                            work->rounding);
    }
}

static void transform_all(job *work, mr_pool *pool)
{
    mr_pool_for(pool, mr_ceil_div(mr_shape_count(&work->x->shape), CHUNK), (int64_t)CHUNK * COST,
                transform_chunks, work);
}

static bool decodes(const mr_call *call)
{
    return mr_node_is(call->node, "DequantizeLinear");
}

static mr_status infer_linear(mr_call *call, mr_error *err)
{
    const mr_shape *scale = &call->in[1]->shape;
    const int64_t block = mr_node_int(call->node, "block_size", 0);
    const mr_dtype code = (decodes(call) ? call->in[0] : call->out[0])->dtype;
    MR_TRY(mr_expect(call, 1, SCALES, MR_ANY_SHAPE, err));
    MR_TRY(mr_expect(call, 2, MR_ONLY(code), MR_ANY_SHAPE, err));
    if (block < 0)
        return mr_fail(err, MR_INVALID, "block_size cannot be %" PRId64, block);
    if (mr_shape_count(scale) == 1) {
        MR_TRY(mr_expect(call, 2, MR_ANY_TYPE, MR_ONE_ELEMENT, err));
    } else if (mr_shape_known(scale)) {
        mr_shape shape = call->in[0]->shape;
        int axis = 0;
        MR_TRY(mr_call_axis(&axis, call, 1, err));
        if (block == 0)
            shape = (mr_shape){1, {shape.dims[axis]}};
        else if (shape.dims[axis] >= 0)
            shape.dims[axis] = mr_ceil_div(shape.dims[axis], block);
        MR_TRY(mr_expect_shape(call, 1, shape, err));
        MR_TRY(mr_expect_shape(call, 2, *scale, err));
    }
    return mr_infer_same_shape(call, err);
}

static mr_status run_linear(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_dtype scale = call->in[1]->dtype;
    job work = {.x = x,
                .y = call->out[0],
                .apply = decodes(call) ? dequantise : quantise,
                .at = {1, 1, mr_shape_count(&x->shape)},
                .precision = mr_attr_dtype(call, "precision",
                                           mr_dtype_in(scale, MR_FLOATS) ? scale : MR_F32),
                .rounding = {.overflows = mr_node_int(call->node, "saturate", 1) == 0}};
    MR_TRY(mr_input_as(&work.scales, call, 1, MR_F64, err));
    MR_TRY(mr_input_as(&work.zeros, call, 2, MR_F64, err));
    if (mr_shape_count(&call->in[1]->shape) != 1) {
        int axis = 0;
        MR_TRY(mr_call_axis(&axis, call, 1, err));
        work.at = mr_shape_around(&x->shape, axis);
        work.block = mr_node_int(call->node, "block_size", 0);
    }
    transform_all(&work, call->runtime->pool);
    return MR_OK;
}

static void quantised_type(mr_call *call)
{
    const mr_array *zero = mr_call_input(call, 2);
    call->out[0]->dtype = mr_attr_dtype(call, "output_dtype", zero ? zero->dtype : MR_U8);
}

static mr_status supports_quantise(const mr_call *call, mr_error *err)
{
    MR_TRY(mr_supports_attr_dtype(call, "output_dtype", CODES, err));
    MR_TRY(mr_supports_attr_dtype(call, "precision", MR_FLOATS, err));
    return mr_supports_input_dtype(call, 2, CODES, err);
}

static void dequantised_type(mr_call *call)
{
    call->out[0]->dtype = mr_attr_dtype(call, "output_dtype", call->in[1]->dtype);
}

static mr_status supports_dequantise(const mr_call *call, mr_error *err)
{
    if (mr_node_int(call->node, "output_dtype", 0) == 0)
        return mr_supports_input_dtype(call, 1, MR_FLOATS, err);
    return mr_supports_attr_dtype(call, "output_dtype", MR_FLOATS, err);
}

static void dynamic_types(mr_call *call)
{
    for (int slot = 0; slot < call->out_count; slot++) {
        if (call->out[slot])
            call->out[slot]->dtype = slot == 1 ? MR_F32 : MR_U8;
    }
}

static mr_status infer_dynamic(mr_call *call, mr_error *err)
{
    (void)err;
    for (int slot = 0; slot < call->out_count; slot++) {
        if (call->out[slot])
            call->out[slot]->shape = slot == 0 ? call->in[0]->shape : (mr_shape){0};
    }
    return MR_OK;
}

static mr_status run_dynamic(mr_call *call, mr_error *err)
{
    const int64_t count = mr_shape_count(&call->in[0]->shape);
    mr_quantiser codes;
    MR_TRY(mr_quantiser_for(&codes, call->in[0]->data, count, call->scratch, call->runtime->pool,
                            err));
    const double parameters[] = {codes.scale, codes.zero};
    for (int slot = 1; slot < call->out_count; slot++) {
        if (call->out[slot])
            mr_set_double(call->out[slot]->data, call->out[slot]->dtype, 0, parameters[slot > 1]);
    }
    job work = {.x = call->in[0],
                .y = call->out[0],
                .apply = quantise,
                .scales = &parameters[0],
                .zeros = &parameters[1],
                .at = {1, 1, count},
                .precision = MR_F32};
    if (work.y)
        transform_all(&work, call->runtime->pool);
    return MR_OK;
}

static mr_status describe_linear(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                 mr_error *err)
{
    (void)arena;
    (void)err;
    const mr_array *codes = decodes(call) ? call->in[0] : call->out[0];
    const mr_array *reals = decodes(call) ? call->out[0] : call->in[0];
    if (reals->dtype == MR_F32 && mr_attr_dtype(call, "precision", MR_F32) == MR_F32 &&
        mr_quantiser_from(&form->requantisation.codes, call, 1, codes->dtype))
        form->kind = decodes(call) ? MR_INTEGER_DEQUANTISE : MR_INTEGER_QUANTISE;
    return MR_OK;
}

static mr_status describe_dynamic(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                  mr_error *err)
{
    (void)call;
    (void)arena;
    (void)err;
    form->kind = MR_INTEGER_QUANTISE_DYNAMIC;
    return MR_OK;
}

const mr_op mr_ops_quantise[] = {
    {.name = "QuantizeLinear",
     .since = 10,
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = "axis:i block_size:i output_dtype:i precision:i saturate:i",
     .dtypes = MR_FLOATS | MR_ONLY(MR_I32),
     .flags = MR_OP_IN_PLACE,
     .arithmetic = MR_QUANTISED,
     .supports = supports_quantise,
     .result_types = quantised_type,
     MR_DOMAINS({MR_OPERAND(0), .rule = real_values}, {MR_OPERAND(1), MR_RANGE(0.01, 0.1)}),
     .infer = infer_linear,
     .run = run_linear,
     MR_INTEGER_LOWERING(.keeps_format = true, .describe = describe_linear)},
    {.name = "DequantizeLinear",
     .since = 10,
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = "axis:i block_size:i output_dtype:i",
     .dtypes = CODES | MR_ONLY(MR_I32),
     .flags = MR_OP_IN_PLACE,
     .arithmetic = MR_QUANTISED,
     .supports = supports_dequantise,
     .result_types = dequantised_type,
     MR_DOMAINS({MR_OPERAND(0), .rule = stored_values}, {MR_OPERAND(1), MR_RANGE(0.01, 0.1)}),
     .infer = infer_linear,
     .run = run_linear,
     MR_INTEGER_LOWERING(.keeps_format = true, .dequantises = true, .describe = describe_linear)},
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .min_inputs = 1,
     .max_inputs = 1,
     .max_outputs = 3,
     .dtypes = MR_ONLY(MR_F32),
     .arithmetic = MR_QUANTISED,
     .result_types = dynamic_types,
     .infer = infer_dynamic,
     .run = run_dynamic,
     MR_INTEGER_LOWERING(.keeps_format = true, .describe = describe_dynamic)},
    {0},
};
