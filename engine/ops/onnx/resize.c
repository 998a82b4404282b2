/* Resize and Upsample. Images of float32, and in a session those of 8-bit codes, go through
 * layers; all else, through a plain loop. */
#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/layers/integer.h"
#include "engine/layers/layer.h"
#include "engine/layers/sampling.h"
#include "engine/op/loops/walk.h"
#include "engine/op/operand_domain.h"

static mr_status infer_resize(mr_call *call, mr_error *err)
{
    return mr_sampling_shape(&call->out[0]->shape, call, err);
}

/* The blend over the axes from `axis` on, within the input's sub-array number `offset`. */
static double blend(const mr_sampling *sampling, const mr_array *x, const int64_t *index, int axis,
                    int64_t offset)
{
    if (axis == x->shape.rank)
        return mr_get_double(x->data, x->dtype, offset);
    const mr_blend *along = &sampling->axes[axis];
    double sum = -0.0;
    for (int64_t tap = along->starts[index[axis]]; tap < along->starts[index[axis] + 1]; tap++)
        sum += along->weights[tap] * blend(sampling, x, index, axis + 1,
                                           offset * x->shape.dims[axis] + along->sources[tap]);
    return sum;
}

/* The first input that a position reads, or -1 if it lies outside. */
static int64_t first_source(const mr_sampling *sampling, const mr_shape *x, const int64_t *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t *starts = sampling->axes[axis].starts + index[axis];
        if (starts[0] == starts[1])
            return -1;
        offset = offset * x->dims[axis] + sampling->axes[axis].sources[starts[0]];
    }
    return offset;
}

/* Integers round to nearest and saturate, since a cubic overshoots. */
static double fit(double value, mr_dtype dtype)
{
    if (!mr_dtype_in(dtype, MR_INTEGERS))
        return value;
    const bool is_signed = mr_dtype_in(dtype, MR_SIGNED);
    const double limit = ldexp(1, mr_dtype_bits(dtype) - is_signed);
    return fmax(is_signed ? -limit : 0, fmin(nearbyint(value), floor(nextafter(limit, 0))));
}

static mr_status run_resize(mr_call *call, mr_error *err)
{
    bool done = false;
    MR_TRY(mr_layer_run_nchw(&done, call, err));
    if (!done)
        MR_TRY(mr_resize_channels_last(&done, call, err));
    if (done)
        return MR_OK;
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    mr_sampling sampling;
    MR_TRY(mr_sampling_new(&sampling, call, call->scratch, err));
    int64_t index[MR_MAX_RANK] = {0};
    int64_t at = 0;
    do {
        const int64_t source = first_source(&sampling, &x->shape, index);
        if (source < 0)
            mr_set_double(y->data, y->dtype, at, fit(sampling.outside, y->dtype));
        else if (sampling.nearest)
            memcpy(mr_element(y, at), mr_element(x, source), mr_dtype_size(y->dtype));
        else
            mr_set_double(y->data, y->dtype, at, fit(blend(&sampling, x, index, 0, 0), y->dtype));
        at++;
    } while (mr_index_next(index, y->shape.dims, y->shape.rank) && !mr_should_stop(256));
    return MR_OK;
}

static bool has_sources_everywhere(const mr_blend *blend)
{
    for (int64_t i = 0; i < blend->out; i++)
        if (blend->starts[i] == blend->starts[i + 1])
            return false;
    return true;
}

static mr_status describe_codes(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                mr_error *err)
{
    const mr_array *x = call->in[0];
    if (!mr_dtype_in(x->dtype, MR_BYTE_CODES) || x->shape.rank != 4)
        return MR_OK;
    for (int slot = 1; slot < call->in_count; slot++)
        if (!mr_input_settled(call, slot))
            return MR_OK;
    mr_sampling *sampling = mr_arena_alloc(arena, 1, sizeof *sampling);
    if (!sampling)
        return mr_no_memory(err);
    MR_TRY(mr_sampling_new(sampling, call, arena, err));
    form->channels_first = sampling->unchanged[1];
    const int first = form->channels_first ? 2 : 1;
    const int channel_axis = form->channels_first ? 1 : 3;
    form->blends = sampling->axes + first;
    if (!sampling->unchanged[0] || !sampling->unchanged[channel_axis] ||
        !has_sources_everywhere(&form->blends[0]) || !has_sources_everywhere(&form->blends[1]))
        return MR_OK;
    for (int i = 0; i < 2; i++)
        form->axes[i] =
            (mr_window_axis){.in = x->shape.dims[first + i], .out = form->blends[i].out};
    form->kind = MR_INTEGER_RESAMPLE;
    form->dtype = x->dtype;
    form->batch = x->shape.dims[0];
    form->groups = 1;
    form->channels = form->filters = x->shape.dims[channel_axis];
    return MR_OK;
}

static const mr_integer_lowering of_codes = {.describe = describe_codes};
static const mr_lowering as_layer = {.layer = mr_resize_layer, .integer = &of_codes};

#define RESIZE(op, opset, least, most, attributes, ...)                                        \
    {                                                                                          \
        .name = (op), .since = (opset), .min_inputs = (least), .max_inputs = (most),           \
        .attrs = (attributes), .dtypes = MR_NUMBERS | MR_ONLY(MR_BOOL), .flags = MR_OP_WIDENS, \
        .supports = mr_sampling_supports, .infer = infer_resize, .prepare = mr_layer_prepare,  \
        .run = run_resize, .lowering = &as_layer, __VA_ARGS__                                  \
    }

const mr_op mr_ops_resize[] = {
    RESIZE("Upsample", 7, 1, 1, "mode:s scales:F", ),
    RESIZE("Upsample", 9, 2, 2, "mode:s", MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 1)})),
    RESIZE("Resize", 10, 2, 2, "mode:s", MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 1)})),
    RESIZE("Resize", 11, 1, 4,
           "mode:s coordinate_transformation_mode:s nearest_mode:s cubic_coeff_a:f "
           "exclude_outside:i extrapolation_value:f antialias:i axes:I keep_aspect_ratio_policy:s",
           MR_DOMAINS({MR_OPERAND(2), MR_RANGE(1, 1)}, {MR_OPERAND(3), MR_RANGE(1, 4)}),
           .corrected_in = 2,
           .corrected_for = "align_corners with a scaled size that is not whole"),
    {0},
};
