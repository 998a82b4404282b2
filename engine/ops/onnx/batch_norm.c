/* BatchNormalization, and MeanVarianceNormalization, which measures a batch in the same way.
 * Each channel's four parameters become a scale and a shift, worked out in float64 and rounded
 * once, and each element is one FMA with them. */
#include <math.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/kernels/kernels.h"
#include "engine/op/loops/walk.h"
#include "engine/op/lowering.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    SCALE = 1,
    SHIFT,
    MEAN,
    VARIANCE
};

/* For each position along the axes that are kept. */
typedef struct moments {
    double *means;
    double *variances;
    mr_walk walk; /* through the elements, and their places in those two lists */
} moments;

/* Adds each element's distance from its mean, or the square of that, and divides by `count`. */
static void average(double *sums, const moments *of, const double *x, bool square, int64_t count)
{
    mr_cursor at;
    for (mr_cursor_start(&at, &of->walk, 0, of->walk.count);
         at.length > 0 && !mr_should_stop(32 * at.length); mr_cursor_next(&at, &of->walk))
        for (int64_t i = 0; i < at.length; i++) {
            const int64_t to = at.offsets[1] + i * of->walk.strides[0][1];
            const double value = x[at.offsets[0] + i] - (square ? of->means[to] : 0);
            sums[to] += square ? value * value : value;
        }
    for (int64_t i = 0; i < count; i++)
        sums[i] /= (double)of->walk.count / (double)count;
}

static mr_status measure(moments *out, const mr_call *call, uint32_t axes, mr_error *err)
{
    const mr_shape *shape = &call->in[0]->shape;
    mr_shape kept = *shape;
    for (int i = 0; i < kept.rank; i++)
        kept.dims[i] = axes >> i & 1 ? 1 : kept.dims[i];
    mr_layout layouts[] = {mr_layout_dense(shape), mr_layout_dense(&kept)};
    mr_layout_broadcast(&layouts[1], &kept, shape);
    mr_walk_init(&out->walk, shape, layouts, 2);
    const int64_t count = mr_shape_count(&kept);
    const double *x = NULL;
    MR_TRY(mr_input_as(&x, call, 0, MR_F64, err));
    out->means = mr_arena_alloc(call->scratch, (size_t)count, sizeof(double));
    out->variances = mr_arena_alloc(call->scratch, (size_t)count, sizeof(double));
    if (!out->means || !out->variances)
        return mr_no_memory(err);
    average(out->means, out, x, false, count);
    average(out->variances, out, x, true, count);
    return MR_OK;
}

static bool is_training(const mr_call *call)
{
    return mr_node_int(call->node, "training_mode", 0) != 0;
}

static mr_status supports_batch_norm(const mr_call *call, mr_error *err)
{
    bool more_results = false;
    for (int i = 1; i < call->out_count; i++)
        more_results = more_results || call->out[i];
    if ((more_results && !is_training(call)) ||
        (call->node->opset < 7 && !mr_node_int(call->node, "is_test", 0)))
        return mr_fail(err, MR_UNSUPPORTED, "training without the attribute training_mode");
    return MR_OK;
}

static void batch_norm_types(mr_call *call)
{
    for (int i = 1; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = call->in[MEAN]->dtype;
}

/* With spatial = 0, which went in opset 9, each position has parameters of its own. */
static mr_shape parameter_shape(const mr_call *call)
{
    const mr_shape *x = &call->in[0]->shape;
    mr_shape shape = {1, {1}};
    if (x->rank > 1 && mr_node_int(call->node, "spatial", 1) == 0)
        shape.rank = x->rank - 1;
    for (int i = 0; i < shape.rank && x->rank > 1; i++)
        shape.dims[i] = x->dims[i + 1];
    return shape;
}

static mr_status infer_batch_norm(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_min_rank(call, 0, 1, err));
    if (!mr_call_output(call, 0))
        return mr_fail(err, MR_INVALID, "the first result is missing");
    for (int slot = SCALE; slot <= VARIANCE; slot++) {
        MR_TRY(mr_expect(call, slot, MR_FLOATS, MR_ANY_SHAPE, err));
        MR_TRY(mr_expect_shape(call, slot, parameter_shape(call), err));
    }
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->shape = call->in[i == 0 ? 0 : MEAN]->shape;
    return MR_OK;
}

static double parameter(const mr_call *call, int slot, int64_t channel)
{
    return mr_get_double(call->in[slot]->data, call->in[slot]->dtype, channel);
}

/* All scales and then all shifts, in the input's type. NULL when out of memory. */
static void *fold(const mr_call *call, const moments *batch, mr_arena *arena)
{
    const mr_dtype dtype = call->in[0]->dtype;
    const int64_t count = mr_shape_count(&call->in[SCALE]->shape);
    const double epsilon = mr_node_float(call->node, "epsilon", 1e-5F);
    void *factors = mr_arena_buffer(arena, (size_t)count, 2 * mr_dtype_size(dtype));
    for (int64_t i = 0; i < count && factors; i++) {
        const double mean = batch ? batch->means[i] : parameter(call, MEAN, i);
        const double variance = batch ? batch->variances[i] : parameter(call, VARIANCE, i);
        mr_set_double(factors, dtype, i, parameter(call, SCALE, i) / sqrt(variance + epsilon));
        mr_set_double(factors, dtype, count + i,
                      parameter(call, SHIFT, i) - mean * mr_get_double(factors, dtype, i));
    }
    return factors;
}

static mr_status as_affine(const float **scale, const float **shift, const mr_call *call,
                           mr_arena *keep, mr_error *err)
{
    *scale = *shift = NULL;
    if (call->in[0]->dtype != MR_F32 || is_training(call) || call->in[SCALE]->shape.rank != 1)
        return MR_OK;
    for (int slot = SCALE; slot <= VARIANCE; slot++)
        if (!call->in[slot]->data)
            return MR_OK;
    *scale = fold(call, NULL, keep);
    if (!*scale)
        return mr_no_memory(err);
    *shift = *scale + call->in[SCALE]->shape.dims[0];
    return MR_OK;
}

static void update_running(const mr_call *call, int result, const double *measured)
{
    const mr_array *running = mr_call_output(call, result);
    const double momentum = mr_node_float(call->node, "momentum", 0.9F);
    for (int64_t i = 0; running && i < running->shape.dims[0]; i++)
        mr_set_double(running->data, running->dtype, i,
                      parameter(call, MEAN + result - 1, i) * momentum +
                          measured[i] * (1 - momentum));
}

static void apply(const mr_call *call, const void *factors)
{
    const mr_array *x = call->in[0];
    const int64_t count = mr_shape_count(&x->shape);
    if (count == 0)
        return;
    const int64_t images = x->shape.dims[0];
    const int64_t channels = mr_shape_count(&call->in[SCALE]->shape);
    const int64_t inner = count / images / channels;
    if (x->dtype == MR_F64) {
        for (int64_t i = 0; i < count && mr_keeps_going(i); i++) {
            const double *scale = (const double *)factors + i / inner % channels;
            ((double *)call->out[0]->data)[i] =
                fma(((const double *)x->data)[i], *scale, scale[channels]);
        }
        return;
    }
    const float *scale = factors;
    const float *from = x->data;
    float *to = call->out[0]->data;
    mr_operand (*const along)(const float *) = inner == 1 ? mr_operand_columns : mr_operand_rows;
    const mr_post_ops post_ops = {1,
                                  {{MR_POST_FMA, .b = along(scale), .c = along(scale + channels)}}};
    if (inner == 1)
        mr_post_ops_run(to, channels, from, channels, images, channels, &post_ops,
                        call->runtime->pool);
    for (int64_t at = 0; at < count && inner > 1; at += channels * inner)
        mr_post_ops_run(to + at, inner, from + at, inner, channels, inner, &post_ops,
                        call->runtime->pool);
}

static mr_status run_batch_norm(mr_call *call, mr_error *err)
{
    moments batch;
    const bool training = is_training(call);
    if (training)
        MR_TRY(measure(&batch, call, ~(1U << 1), err));
    const void *factors = fold(call, training ? &batch : NULL, call->scratch);
    if (!factors)
        return mr_no_memory(err);
    apply(call, factors);
    if (training) {
        update_running(call, 1, batch.means);
        update_running(call, 2, batch.variances);
    }
    return MR_OK;
}

static mr_status read_axes(mr_axes *axes, const mr_call *call, mr_error *err)
{
    static const int64_t usual[] = {0, 2, 3};
    mr_ints list;
    MR_TRY(mr_call_ints(&list, call, "axes", -1, err));
    if (!list.given)
        list = (mr_ints){true, true, MR_COUNT(usual), usual};
    return mr_axes_from(axes, &list, 0, call->in[0]->shape.rank, err);
}

static mr_status infer_standardise(mr_call *call, mr_error *err)
{
    mr_axes axes;
    MR_TRY(read_axes(&axes, call, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_standardise(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    mr_axes axes;
    moments of;
    MR_TRY(read_axes(&axes, call, err));
    MR_TRY(measure(&of, call, axes.count > 0 ? axes.mask : ~0U, err));
    const double epsilon =
        mr_node_attr(call->node, "epsilon") ? mr_node_float(call->node, "epsilon", 0) : 1e-9;
    mr_cursor at;
    for (mr_cursor_start(&at, &of.walk, 0, of.walk.count);
         at.length > 0 && !mr_should_stop(32 * at.length); mr_cursor_next(&at, &of.walk))
        for (int64_t i = 0; i < at.length && mr_keeps_going(i); i++) {
            const int64_t place = at.offsets[1] + i * of.walk.strides[0][1];
            const double centred =
                mr_get_double(x->data, x->dtype, at.offsets[0] + i) - of.means[place];
            mr_set_double(call->out[0]->data, x->dtype, at.offsets[0] + i,
                          centred / (sqrt(of.variances[place]) + epsilon));
        }
    return MR_OK;
}

#define BATCH_NORM(opset, attributes, results)                                            \
    {                                                                                     \
        .name = "BatchNormalization", .since = (opset), .min_inputs = 5, .max_inputs = 5, \
        .max_outputs = (results), .attrs = "epsilon:f momentum:f " attributes,            \
        .dtypes = MR_FLOATS, .flags = MR_OP_WIDENS | MR_OP_IN_PLACE,                      \
        .supports = supports_batch_norm, .result_types = batch_norm_types,                \
        .infer = infer_batch_norm, .run = run_batch_norm,                                 \
        MR_DOMAINS({MR_OPERAND(4), MR_RANGE(0.1, 2)}), .lowering = &affine                \
    }

static const mr_lowering affine = {.channel_affine = as_affine};

const mr_op mr_ops_batch_norm[] = {
    BATCH_NORM(6, "spatial:i is_test:i", 5),
    BATCH_NORM(14, "training_mode:i", 3),
    {.name = "MeanVarianceNormalization",
     .since = 9,
     .min_inputs = 1,
     .max_inputs = 1,
     .attrs = "axes:I epsilon:f",
     .dtypes = MR_FLOATS,
     .flags = MR_OP_WIDENS,
     .infer = infer_standardise,
     .run = run_standardise},
    {0},
};
