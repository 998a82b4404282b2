/* Every mode of Resize is a kernel centred on a coordinate: one tap for nearest, a triangle for
 * linear and Keys' curve for cubic, widened when it antialiases. */
#include "engine/layers/sampling.h"

#include <inttypes.h>
#include <math.h>

#include "engine/graph/convert.h"
#include "engine/op/shape_helpers.h"

/* Each enum is in the order of its names, the default first. */
enum {
    NEAREST,
    LINEAR,
    CUBIC,
    BILINEAR
};
static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", NULL};

enum {
    HALF_PIXEL,
    SYMMETRIC,
    PYTORCH,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP
};
static const char *const transforms[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};

enum {
    PREFER_FLOOR,
    PREFER_CEIL,
    FLOOR,
    CEIL
};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                        NULL};

enum {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER
};
static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};

#define MAX_SIZE 0x1p53

typedef struct axis_map {
    int64_t in;
    int64_t out;
    double scale;
    double length; /* in * scale, which `out` rounds */
    double start;  /* of the region of interest */
    double end;
} axis_map;

typedef struct resize {
    int mode;
    int transform;
    int rounding; /* negative before opset 11, where it goes by the scale */
    bool antialias;
    bool exclude_outside;
    double cubic_a;
    axis_map axes[MR_MAX_RANK];
} resize;

mr_status mr_sampling_supports(const mr_call *call, mr_error *err)
{
    MR_TRY(mr_supports_choice(call, "mode", modes, err));
    MR_TRY(mr_supports_choice(call, "coordinate_transformation_mode", transforms, err));
    MR_TRY(mr_supports_choice(call, "nearest_mode", roundings, err));
    if (call->in[0]->dtype == MR_BOOL && mr_choice(call, "mode", modes) != NEAREST)
        return mr_fail(err, MR_UNSUPPORTED, "interpolation of bool");
    return mr_supports_choice(call, "keep_aspect_ratio_policy", policies, err);
}

/* An empty operand counts as omitted. */
static const mr_array *operand(const mr_call *call, int slot)
{
    const mr_array *array = mr_call_input(call, slot);
    return array && mr_shape_count(&array->shape) != 0 ? array : NULL;
}

static mr_status expect_count(const mr_array *array, const char *name, int count, mr_error *err)
{
    const int64_t given = mr_shape_count(&array->shape);
    if (given >= 0 && given != count)
        return mr_fail(err, MR_INVALID, "%s has %" PRId64 " values where %d are needed", name,
                       given, count);
    return MR_OK;
}

static mr_status apply_scales(resize *plan, const mr_axes *axes, const mr_array *scales,
                              mr_error *err)
{
    MR_TRY(expect_count(scales, "scales", axes->count, err));
    for (int i = 0; i < axes->count; i++) {
        axis_map *axis = &plan->axes[axes->at[i]];
        axis->out = MR_UNKNOWN;
        if (!scales->data)
            continue;
        axis->scale = mr_get_double(scales->data, scales->dtype, i);
        axis->length = (double)axis->in * axis->scale;
        if (!(axis->scale > 0 && axis->scale < MAX_SIZE && axis->length < MAX_SIZE))
            return mr_fail(err, MR_INVALID, "the scale %g is out of range", axis->scale);
        /* The product is a float32, as in ONNX's shape inference: 10 * 0.7f is 7, not 6. */
        if (axis->scale == 1)
            axis->out = axis->in;
        else if (axis->in >= 0)
            axis->out = (int64_t)(float)axis->length;
    }
    return MR_OK;
}

static mr_status apply_sizes(resize *plan, const mr_axes *axes, const mr_array *sizes, int policy,
                             mr_error *err)
{
    MR_TRY(expect_count(sizes, "sizes", axes->count, err));
    double common = policy == NOT_LARGER ? INFINITY : 0;
    bool known = sizes->data != NULL;
    for (int i = 0; i < axes->count; i++) {
        axis_map *axis = &plan->axes[axes->at[i]];
        axis->out = sizes->data ? mr_get_int(sizes->data, sizes->dtype, i) : MR_UNKNOWN;
        if (sizes->data && (axis->out < 0 || (axis->in == 0 && axis->out > 0)))
            return mr_fail(err, MR_INVALID, "an axis cannot be resized to %" PRId64, axis->out);
        known = known && axis->in >= 0;
        axis->length = (double)axis->out;
        axis->scale = axis->in > 0 ? axis->length / (double)axis->in : 1;
        common = policy == NOT_LARGER ? fmin(common, axis->scale) : fmax(common, axis->scale);
    }
    for (int i = 0; i < axes->count && policy > STRETCH; i++) {
        axis_map *axis = &plan->axes[axes->at[i]];
        axis->scale = common;
        axis->length = (double)axis->in * common;
        if (known && axis->length >= MAX_SIZE)
            return mr_fail(err, MR_INVALID, "the result is too large");
        axis->out = known ? (int64_t)round(axis->length) : MR_UNKNOWN;
    }
    return MR_OK;
}

static mr_status read_region(resize *plan, const mr_axes *axes, const mr_array *roi, mr_error *err)
{
    if (!roi)
        return mr_fail(err, MR_INVALID, "tf_crop_and_resize needs roi");
    MR_TRY(expect_count(roi, "roi", 2 * axes->count, err));
    for (int i = 0; i < axes->count && roi->data; i++) {
        plan->axes[axes->at[i]].start = mr_get_double(roi->data, roi->dtype, i);
        plan->axes[axes->at[i]].end = mr_get_double(roi->data, roi->dtype, axes->count + i);
    }
    return MR_OK;
}

/* Before opset 11 there are only scales: an operand, or in Upsample 7 an attribute. */
static mr_status read_early(resize *plan, const mr_axes *axes, const mr_call *call, mr_error *err)
{
    plan->transform = ASYMMETRIC;
    plan->rounding = -1;
    const mr_attr *attr = mr_node_attr(call->node, "scales");
    if (attr) {
        const mr_array scales = {
            .dtype = MR_F32, .shape = {1, {(int64_t)attr->count}}, .data = (void *)attr->floats};
        return apply_scales(plan, axes, &scales, err);
    }
    if (!mr_call_input(call, 1))
        return mr_fail(err, MR_INVALID, "scales is missing");
    MR_TRY(mr_expect(call, 1, MR_FLOATS, MR_ANY_SHAPE, err));
    return apply_scales(plan, axes, call->in[1], err);
}

static mr_status read_resize(resize *plan, const mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    const int mode = mr_choice(call, "mode", modes);
    *plan = (resize){.mode = mode == BILINEAR ? LINEAR : mode,
                     .transform = mr_choice(call, "coordinate_transformation_mode", transforms),
                     .rounding = mr_choice(call, "nearest_mode", roundings),
                     .antialias = mr_node_int(call->node, "antialias", 0) != 0,
                     .exclude_outside = mr_node_int(call->node, "exclude_outside", 0) != 0,
                     .cubic_a = mr_node_float(call->node, "cubic_coeff_a", -0.75F)};
    for (int i = 0; i < x->rank; i++)
        plan->axes[i] = (axis_map){x->dims[i], x->dims[i], 1, (double)x->dims[i], 0, 1};
    mr_ints list;
    mr_axes axes;
    MR_TRY(mr_call_ints(&list, call, "axes", -1, err));
    MR_TRY(mr_axes_from(&axes, &list, x->rank, x->rank, err));
    if (call->op->since < 11)
        return read_early(plan, &axes, call, err);
    const mr_array *scales = operand(call, 2);
    const mr_array *sizes = operand(call, 3);
    if (plan->transform == CROP) {
        MR_TRY(mr_expect(call, 1, MR_FLOATS, MR_ANY_SHAPE, err));
        MR_TRY(read_region(plan, &axes, operand(call, 1), err));
    }
    if (scales && sizes && (!mr_shape_known(&scales->shape) || !mr_shape_known(&sizes->shape))) {
        for (int i = 0; i < axes.count; i++)
            plan->axes[axes.at[i]].out = MR_UNKNOWN;
        return MR_OK;
    }
    if (!scales == !sizes)
        return mr_fail(err, MR_INVALID, "exactly one of scales and sizes must be given");
    MR_TRY(mr_expect(call, scales ? 2 : 3, scales ? MR_FLOATS : MR_INDEX_TYPES, MR_ANY_SHAPE, err));
    if (scales)
        return apply_scales(plan, &axes, scales, err);
    return apply_sizes(plan, &axes, sizes, mr_choice(call, "keep_aspect_ratio_policy", policies),
                       err);
}

mr_status mr_sampling_shape(mr_shape *out, const mr_call *call, mr_error *err)
{
    resize plan;
    MR_TRY(read_resize(&plan, call, err));
    out->rank = call->in[0]->shape.rank;
    for (int i = 0; i < out->rank; i++)
        out->dims[i] = plan.axes[i].out;
    return MR_OK;
}

/* Which neighbour is nearest hangs on the last bit of a coordinate. Scales are float32, so there
 * each step rounds to float32 too: 3 / 0.6f is then 5, as meant, and not just below it. */
static double rounded(const resize *plan, double value)
{
    return plan->mode == NEAREST ? (float)value : value;
}

static double coordinate(const resize *plan, const axis_map *axis, double x)
{
    const double scale = rounded(plan, axis->scale);
    const double last = (double)(axis->in - 1);
    const double centre = rounded(plan, (x + 0.5) / scale);
    switch (plan->transform) {
    case SYMMETRIC:
        return (double)axis->in / 2 * (1 - (double)axis->out / axis->length) + centre - 0.5;
    case PYTORCH:
        return axis->out > 1 ? centre - 0.5 : 0;
    case ALIGN_CORNERS:
        return axis->out > 1 ? x * last / (double)(axis->out - 1) : 0;
    case ASYMMETRIC:
        return x / scale;
    case TF_HALF_PIXEL:
        return centre;
    case CROP:
        return axis->start * last + (axis->end - axis->start) * last * (axis->out > 1 ? x : 1) /
                                        (axis->out > 1 ? (double)(axis->out - 1) : 2);
    default:
        return centre - 0.5;
    }
}

static double nearest(const resize *plan, const axis_map *axis, double at)
{
    const int early = axis->scale < 1 ? CEIL : FLOOR;
    switch (plan->rounding < 0 ? early : plan->rounding) {
    case PREFER_CEIL:
        return floor(at + 0.5);
    case FLOOR:
        return floor(at);
    case CEIL:
        return ceil(at);
    default:
        return ceil(at - 0.5);
    }
}

static double weight_at(const resize *plan, double distance)
{
    const double a = plan->cubic_a;
    const double d = fabs(distance);
    if (plan->mode == LINEAR)
        return fmax(1 - d, 0);
    if (d < 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

/* The distance between inputs in the kernel's units: below 1 when antialiasing widens it. */
static double spacing_of(const resize *plan, const axis_map *axis)
{
    return plan->antialias ? fmin(axis->scale, 1) : 1;
}

static double reach_of(const resize *plan, const axis_map *axis)
{
    return plan->mode == NEAREST ? 0 : (plan->mode == CUBIC ? 2 : 1) / spacing_of(plan, axis);
}

/* Appends the taps around a coordinate from entry `first` on, and returns where they end. Those
 * beyond an edge join the one on it. Zero weights are left out, so infinities do not spread. */
static int64_t add_taps(mr_blend *blend, int64_t first, const resize *plan, const axis_map *axis,
                        double at)
{
    const double reach = reach_of(plan, axis);
    int64_t end = first;
    double total = 0;
    for (int64_t i = (int64_t)ceil(at - reach); i <= (int64_t)floor(at + reach); i++) {
        const int64_t source = mr_max(0, mr_min(i, axis->in - 1));
        const double weight = weight_at(plan, ((double)i - at) * spacing_of(plan, axis));
        if (weight == 0 || (plan->exclude_outside && source != i))
            continue;
        if (end == first || blend->sources[end - 1] != source) {
            blend->sources[end] = source;
            blend->weights[end++] = 0;
        }
        blend->weights[end - 1] += weight;
        total += weight;
    }
    for (int64_t i = first; i < end; i++)
        blend->weights[i] /= total;
    return end;
}

static mr_status make_blend(mr_blend *blend, const resize *plan, const axis_map *axis,
                            bool unchanged, mr_arena *arena, mr_error *err)
{
    const size_t most = (size_t)fmin(2 * reach_of(plan, axis) + 2, (double)axis->in);
    const size_t out = (size_t)axis->out;
    *blend = (mr_blend){axis->out, mr_arena_alloc(arena, out + 1, sizeof(int64_t)),
                        mr_arena_alloc(arena, out, most * sizeof(int64_t)),
                        mr_arena_alloc(arena, out, most * sizeof(double))};
    if (!blend->starts || !blend->sources || !blend->weights)
        return mr_no_memory(err);
    const double last = (double)(axis->in - 1);
    int64_t end = 0;
    for (int64_t i = 0; i < axis->out; blend->starts[++i] = end) {
        const double at = unchanged ? (double)i : rounded(plan, coordinate(plan, axis, (double)i));
        if (plan->transform == CROP && !(at >= 0 && at <= last))
            continue;
        if (plan->mode != NEAREST && !unchanged) {
            end = add_taps(blend, end, plan, axis, at);
            continue;
        }
        blend->sources[end] = (int64_t)fmax(0, fmin(nearest(plan, axis, at), last));
        blend->weights[end++] = 1;
    }
    return MR_OK;
}

mr_status mr_sampling_new(mr_sampling *out, const mr_call *call, mr_arena *arena, mr_error *err)
{
    resize plan;
    MR_TRY(read_resize(&plan, call, err));
    out->nearest = plan.mode == NEAREST;
    out->outside = mr_node_float(call->node, "extrapolation_value", 0);
    for (int i = 0; i < call->in[0]->shape.rank; i++) {
        const axis_map *axis = &plan.axes[i];
        out->unchanged[i] = axis->scale == 1 && axis->start == 0 && axis->end == 1;
        MR_TRY(make_blend(&out->axes[i], &plan, axis, out->unchanged[i], arena, err));
    }
    return MR_OK;
}
