/* PyTorch's normalisations and softmaxes. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/ops/aten/aten.h"

static const mr_array *parameter(mr_composer *c, const char *name, double otherwise,
                                 const mr_shape *shape)
{
    return mr_aten_spread(c, mr_aten_value_or(c, name, c->in[0]->dtype, otherwise), shape);
}

/* That of rms_norm is by default the precision of the type. */
static double exact_epsilon(const mr_composer *c)
{
    const bool wide = c->in[0]->dtype == MR_F64;
    const double precision = wide ? DBL_EPSILON : FLT_EPSILON;
    const double usual = wide ? 1e-5 : 1e-5F;
    return mr_aten_exact(c->node, "eps", 0,
                         strcmp(c->node->op, "rms_norm") == 0 ? precision : usual);
}

/* ONNX's operators take a float32. Where that is not exact they are given 1, and operands in units
 * of the true one. */
static float epsilon(const mr_composer *c)
{
    const double exact = exact_epsilon(c);
    return exact > 0 && (double)(float)exact != exact ? 1 : (float)exact;
}

static const mr_array *in_epsilons(mr_composer *c, const mr_array *x, bool squared)
{
    const double exact = exact_epsilon(c);
    return exact > 0 && (double)epsilon(c) != exact
               ? mr_apply2(c, "Div", x, mr_literal(c, x->dtype, squared ? exact : sqrt(exact)))
               : x;
}

static mr_shape axes_from(int first, int rank)
{
    mr_shape axes = {0};
    for (int axis = first < 0 ? 0 : first; axis < rank; axis++)
        axes.dims[axes.rank++] = axis;
    return axes;
}

typedef struct moments {
    const mr_array *mean;
    const mr_array *variance;
} moments;

static moments moments_of(mr_composer *c, const mr_array *x, const mr_shape *axes, bool keep)
{
    x = mr_apply_cast(c, x, MR_F64);
    const mr_array *centred =
        mr_apply2(c, "Sub", x, mr_aten_reduce(c, "ReduceMean", x, axes, true));
    return (moments){
        mr_aten_reduce(c, "ReduceMean", x, axes, keep),
        mr_aten_reduce(c, "ReduceMean", mr_apply2(c, "Mul", centred, centred), axes, keep)};
}

/* The further results of the native forms: the mean and the inverse standard deviation. */
static void yield_moments(mr_composer *c, const mr_array *x, const mr_shape *axes, bool keep)
{
    if (c->node->output_count < 2)
        return;
    const moments m = moments_of(c, x, axes, keep);
    const mr_array *spread = mr_apply1(
        c, "Sqrt", mr_apply2(c, "Add", m.variance, mr_literal(c, MR_F64, exact_epsilon(c))));
    mr_compose_yield(c, 1, mr_aten_result(c, m.mean));
    mr_compose_yield(c, 2, mr_aten_result(c, mr_apply1(c, "Reciprocal", spread)));
}

static const mr_array *refuse_training(mr_composer *c)
{
    return mr_compose_fail(c, MR_UNSUPPORTED, "training mode; call eval() before exporting");
}

/* Without running statistics it takes those of the batch, which changes no state. */
static const mr_array *batch_norm(mr_composer *c)
{
    const mr_array *x = c->in[0];
    if (x->shape.rank < 2)
        return mr_compose_fail(c, MR_INVALID, "the input has no channels");
    const mr_shape channels = {1, {x->shape.dims[1]}};
    moments m = {mr_aten_tensor(c, "running_mean"), mr_aten_tensor(c, "running_var")};
    if (m.mean && m.variance) {
        if (mr_aten_int(c, "training", 0))
            return refuse_training(c);
        for (int slot = 1; slot < c->node->output_count; slot++)
            mr_compose_yield(c, slot, mr_compose_table(c, x->dtype, &(mr_shape){1, {0}}));
    } else {
        mr_shape axes = axes_from(1, x->shape.rank);
        axes.dims[0] = 0;
        m = moments_of(c, x, &axes, false);
        yield_moments(c, x, &axes, false);
    }
    x = mr_aten_widened(c, x); /* the statistics may be beyond the range of float16 */
    const mr_array *weight =
        mr_aten_spread(c, mr_aten_value_or(c, "weight", x->dtype, 1), &channels);
    const mr_array *bias = mr_aten_spread(c, mr_aten_value_or(c, "bias", x->dtype, 0), &channels);
    m.mean = in_epsilons(c, mr_apply_cast(c, m.mean, x->dtype), false);
    m.variance = in_epsilons(c, mr_apply_cast(c, m.variance, x->dtype), true);
    return mr_aten_result(
        c, mr_apply(c, "BatchNormalization",
                    MR_OPERANDS(in_epsilons(c, x, false), weight, bias, m.mean, m.variance),
                    MR_ATTRS(MR_FLOAT_ATTR("epsilon", epsilon(c)))));
}

static const mr_array *in_groups(mr_composer *c, int64_t groups)
{
    const mr_shape *shape = &c->in[0]->shape;
    if (shape->rank < 2 || groups < 1)
        return mr_compose_fail(c, MR_INVALID, "it needs channels, and a group");
    const mr_shape channels = {1, {shape->dims[1]}};
    const int64_t size = mr_shape_product(shape, 1, shape->rank);
    const mr_shape rows = {3, {shape->dims[0], groups, size < 0 ? MR_UNKNOWN : size / groups}};
    if (c->node->output_count > 1)
        yield_moments(c, mr_compose_reshaped(c, c->in[0], &rows), &(mr_shape){1, {2}}, false);
    return mr_apply(
        c, "GroupNormalization",
        MR_OPERANDS(in_epsilons(c, c->in[0], false), parameter(c, "weight", 1, &channels),
                    parameter(c, "bias", 0, &channels)),
        MR_ATTRS(MR_INT_ATTR("num_groups", groups), MR_FLOAT_ATTR("epsilon", epsilon(c))));
}

static const mr_array *group_norm(mr_composer *c)
{
    return in_groups(c, mr_aten_int(c, c->detail, 0));
}

static const mr_array *instance_norm(mr_composer *c)
{
    if (!mr_aten_int(c, "use_input_stats", 1))
        return batch_norm(c);
    if (mr_aten_tensor(c, "running_mean"))
        return refuse_training(c);
    const int64_t channels = c->in[0]->shape.dims[1];
    return channels < 0 ? mr_compose_unknown() : in_groups(c, channels);
}

static const mr_array *layer_norm(mr_composer *c)
{
    const mr_shape shape = mr_aten_sizes(c, "normalized_shape");
    const mr_shape axes = axes_from(c->in[0]->shape.rank - shape.rank, c->in[0]->shape.rank);
    yield_moments(c, c->in[0], &axes, true);
    return mr_apply(
        c, "LayerNormalization",
        MR_OPERANDS(in_epsilons(c, c->in[0], false), parameter(c, "weight", 1, &shape),
                    parameter(c, "bias", 0, &shape)),
        MR_ATTRS(MR_INT_ATTR("axis", -shape.rank), MR_FLOAT_ATTR("epsilon", epsilon(c))));
}

static const mr_array *rms_norm(mr_composer *c)
{
    const mr_shape shape = mr_aten_sizes(c, "normalized_shape");
    return mr_apply(
        c, "RMSNormalization",
        MR_OPERANDS(in_epsilons(c, c->in[0], false), parameter(c, "weight", 1, &shape)),
        MR_ATTRS(MR_INT_ATTR("axis", -shape.rank), MR_FLOAT_ATTR("epsilon", epsilon(c))));
}

static const mr_array *softmax(mr_composer *c)
{
    const mr_array *x = mr_aten_with_axis(c, mr_aten_result(c, c->in[0]));
    return mr_aten_as_given(c,
                            mr_aten_along(c, c->detail, MR_OPERANDS(x), mr_aten_int(c, "dim", -1)));
}

/* A row that is all minus infinity gives zeros. */
static const mr_array *safe_softmax(mr_composer *c)
{
    const mr_array *x = mr_aten_with_axis(c, mr_aten_result(c, c->in[0]));
    const mr_array *most = mr_apply2(c, "ReduceMax", x, mr_aten_list(c, mr_aten_int(c, "dim", -1)));
    const mr_array *blind =
        mr_aten_as_given(c, mr_apply2(c, "Equal", most, mr_literal(c, x->dtype, -INFINITY)));
    return mr_aten_where(c, blind, mr_literal(c, x->dtype, 0), softmax(c));
}

#define BATCH "training:i momentum:f eps:f cudnn_enabled:i"
#define NATIVE(op, attributes, definition, with) \
    MR_ATEN_WITH(op, 1, attributes, definition, with, .max_outputs = 3)
#define SOFTMAX(op, onnx) MR_ATEN_OP(op, 1, "dim:i dtype:s half_to_float:i", softmax, onnx)

const mr_op mr_ops_aten_norms[] = {
    MR_ATEN_WITH("batch_norm", 1, BATCH, batch_norm, NULL, .corrected_in = 2,
                 .corrected_for = "statistics that are wider than the input"),
    NATIVE("_native_batch_norm_legit", BATCH, batch_norm, NULL),
    NATIVE("_native_batch_norm_legit.no_stats", BATCH, batch_norm, NULL),
    NATIVE("_native_batch_norm_legit_no_training", BATCH, batch_norm, NULL),
    MR_ATEN_OP("instance_norm", 1, "use_input_stats:i " BATCH, instance_norm, NULL),
    MR_ATEN_OP("group_norm", 1, "num_groups:i eps:f cudnn_enabled:i", group_norm, "num_groups"),
    NATIVE("native_group_norm", "N:i C:i HxW:i group:i eps:f", group_norm, "group"),
    MR_ATEN_OP("layer_norm", 1, "normalized_shape:I eps:f cudnn_enable:i", layer_norm, NULL),
    NATIVE("native_layer_norm", "normalized_shape:I eps:f", layer_norm, NULL),
    MR_ATEN_OP("rms_norm", 1, "normalized_shape:I eps:f", rms_norm, NULL),
    SOFTMAX("softmax.int", "Softmax"),
    SOFTMAX("_softmax", "Softmax"),
    SOFTMAX("log_softmax.int", "LogSoftmax"),
    SOFTMAX("_log_softmax", "LogSoftmax"),
    MR_ATEN_OP("_safe_softmax", 1, "dim:i dtype:s", safe_softmax, "Softmax"),
    {0},
};
