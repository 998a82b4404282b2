/* A call that comes here has passed its operator's own checks, and takes its multipliers from the
 * same functions as the operator's kernel does. What is unusual is left to that kernel. */
#include "engine/ops/tflite/integer_forms.h"

#include <math.h>
#include <string.h>

#include "engine/layers/integer.h"
#include "engine/ops/tflite/integer.h"

enum {
    RESULT = MR_TFLITE_RESULT,
    WEIGHTS = MR_TFLITE_WEIGHTS,
    CHANNELS = 3,
    /* A sum of so many codes fits an int32. */
    MAX_AVERAGED = 1 << 22,
    /* Each pair of remainders by the strides is a layer of its own. */
    MAX_TRANSPOSED_STRIDE = 32
};

/* Only the node's parameters are read through it. */
static mr_composer composer_of(const mr_call *call, mr_error *ignored)
{
    return (mr_composer){.node = call->node,
                         .in = call->in,
                         .in_count = call->in_count,
                         .call = (mr_call *)call,
                         .err = ignored};
}

/* Gives the form the type of its codes and the limits of its result, which has that type too. */
static bool read_codes(mr_integer_form *form, mr_composer *c, int data)
{
    const mr_dtype dtype = c->in[data]->dtype;
    if (!mr_dtype_in(dtype, MR_BYTE_CODES) || mr_tflite_result_type(c) != dtype ||
        !mr_tflite_is_quantised(c, data))
        return false;
    const mr_tflite_limits limits = mr_tflite_limits_of(c, NULL);
    form->dtype = dtype;
    form->zero = mr_tflite_zero(c, data);
    form->requantisation.codes = (mr_quantiser){1, limits.zero, limits.low, limits.high, false};
    return c->status == MR_OK && mr_is_code(dtype, form->zero) && mr_is_code(dtype, limits.zero) &&
           limits.low <= limits.high;
}

static bool read_window(mr_window *out, const mr_call *call, const int64_t kernel[2])
{
    const mr_node *node = call->node;
    const int64_t *x = call->in[0]->shape.dims;
    const int64_t strides[] = {mr_tflite_extent(node, "stride_h"),
                               mr_tflite_extent(node, "stride_w")};
    const int64_t dilations[] = {mr_tflite_extent(node, "dilation_h_factor"),
                                 mr_tflite_extent(node, "dilation_w_factor")};
    const char *padding = mr_tflite_auto_pad(node);
    mr_attr attrs[] = {MR_STRING_ATTR("auto_pad", padding), MR_INTS_ATTR("strides", strides, 2),
                       MR_INTS_ATTR("dilations", dilations, 2)};
    mr_error ignored;
    return mr_window_read(out, &(mr_node){.attrs = attrs, .attr_count = MR_COUNT(attrs)},
                          &(mr_shape){4, {x[0], x[CHANNELS], x[1], x[2]}}, kernel,
                          &ignored) == MR_OK;
}

/* Whether the kernels can take every filter's zero point and factor. */
static bool read_filters(mr_integer_form *form, mr_composer *c, int data)
{
    const mr_quantisation weights = mr_tflite_quantisation(c, WEIGHTS);
    mr_requantisation *how = &form->requantisation;
    for (int64_t i = 0; i < mr_integer_form_columns(form); i++) {
        const int64_t zero = weights.zero_points[weights.count > 1 ? i : 0];
        const double factor = mr_tflite_layer_factor(c, data, i);
        if (!mr_is_code(form->weight_dtype, zero) || !(factor >= 0 && isfinite(factor)))
            return false;
        form->weight_zeros[i] = (int32_t)zero;
        if (how->kind == MR_RESCALE_FLOAT64) {
            how->factors[i] = factor;
        } else {
            const mr_multiplier multiplier = mr_multiplier_of(factor);
            how->fractions[i] = multiplier.fraction;
            how->exponents[i] = multiplier.exponent;
        }
    }
    return c->status == MR_OK;
}

/* The form has its geometry. */
static mr_status describe_sums(mr_integer_form *form, const mr_call *call, mr_tflite_layer layer,
                               mr_arena *arena, mr_error *err)
{
    mr_error ignored;
    mr_composer c = composer_of(call, &ignored);
    const int data = mr_tflite_data_slot(layer);
    const int64_t columns = mr_integer_form_columns(form);
    const int64_t scales = mr_tflite_quantisation(&c, WEIGHTS).count;
    const mr_array *bias = mr_call_input(call, data > WEIGHTS ? data + 1 : WEIGHTS + 1);
    if (!read_codes(form, &c, data) || call->in[WEIGHTS]->dtype != form->dtype ||
        (scales != 1 && scales != columns) || (bias && (bias->dtype != MR_I32 || !bias->data)))
        return MR_OK;
    MR_TRY(mr_integer_form_sums(
        form, form->dtype, form->dtype,
        mr_tflite_rescales_in_fixed_point(&c, layer) ? MR_RESCALE_FIXED_POINT : MR_RESCALE_FLOAT64,
        arena, err));
    if (bias)
        memcpy(form->bias, bias->data, (size_t)columns * sizeof *form->bias);
    if (!read_filters(form, &c, data))
        form->kind = MR_INTEGER_NONE;
    return MR_OK;
}

/* Of a filter [O,H,W,I]. */
static void read_filter_strides(mr_integer_form *form, const int64_t *filter)
{
    form->filters = filter[0] / form->groups;
    form->channel_stride = 1;
    form->tap_stride = filter[CHANNELS];
    form->filter_stride = filter[1] * filter[2] * filter[CHANNELS];
    form->group_stride = form->filters * form->filter_stride;
}

static mr_status describe_conv(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                               mr_error *err)
{
    const int64_t *x = call->in[0]->shape.dims;
    const int64_t *filter = call->in[WEIGHTS]->shape.dims;
    mr_window window;
    if (!read_window(&window, call, filter + 1) ||
        !mr_integer_form_window(form, &window, x[0], filter[CHANNELS]))
        return MR_OK;
    form->groups = x[CHANNELS] / filter[CHANNELS];
    read_filter_strides(form, filter);
    return describe_sums(form, call, MR_TFLITE_CONV, arena, err);
}

/* Its filter is [1,H,W,O]. */
static mr_status describe_depthwise(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                    mr_error *err)
{
    const int64_t *x = call->in[0]->shape.dims;
    const int64_t *filter = call->in[WEIGHTS]->shape.dims;
    mr_window window;
    if (filter[0] != 1 || !read_window(&window, call, filter + 1) ||
        !mr_integer_form_window(form, &window, x[0], 1))
        return MR_OK;
    form->groups = x[CHANNELS];
    form->filters = form->group_stride = filter[CHANNELS] / x[CHANNELS];
    form->filter_stride = 1;
    form->tap_stride = filter[CHANNELS];
    return describe_sums(form, call, MR_TFLITE_DEPTHWISE, arena, err);
}

/* Its padding is that of the convolution which it reverses. */
static mr_status describe_transposed(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                     mr_error *err)
{
    const mr_shape *x = &call->in[mr_tflite_data_slot(MR_TFLITE_TRANSPOSED)]->shape;
    const int64_t *filter = call->in[WEIGHTS]->shape.dims;
    if (mr_shape_count(x) == 0 || mr_shape_count(&call->in[WEIGHTS]->shape) == 0)
        return MR_OK;
    for (int i = 0; i < 2; i++) {
        const int64_t stride = mr_tflite_extent(call->node, i == 0 ? "stride_h" : "stride_w");
        const int64_t size = call->out[0]->shape.dims[1 + i];
        if (stride > MAX_TRANSPOSED_STRIDE)
            return MR_OK;
        const int64_t reach = (size - 1) / stride * stride + filter[1 + i];
        form->axes[i] = (mr_window_axis){
            .in = x->dims[1 + i],
            .out = size,
            .kernel = filter[1 + i],
            .stride = stride,
            .pad_begin = mr_tflite_pads_same(call->node) ? mr_max(reach - size, 0) / 2 : 0};
    }
    form->transposed = true;
    form->batch = x->dims[0];
    form->groups = 1;
    form->channels = x->dims[CHANNELS];
    read_filter_strides(form, filter);
    return describe_sums(form, call, MR_TFLITE_TRANSPOSED, arena, err);
}

static mr_status describe_dense(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                mr_error *err)
{
    return mr_integer_form_product(form, &call->in[0]->shape, &call->in[WEIGHTS]->shape, true)
               ? describe_sums(form, call, MR_TFLITE_DENSE, arena, err)
               : MR_OK;
}

static mr_status describe_matmul(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                 mr_error *err)
{
    return !mr_node_int(call->node, "adj_x", 0) &&
                   mr_integer_form_product(form, &call->in[0]->shape, &call->in[WEIGHTS]->shape,
                                           mr_node_int(call->node, "adj_y", 0) != 0)
               ? describe_sums(form, call, MR_TFLITE_MATMUL, arena, err)
               : MR_OK;
}

static int32_t clamped(int64_t code, const mr_quantiser *codes)
{
    return (int32_t)mr_clamp(code, codes->low, codes->high);
}

static int32_t average(const void *detail, int32_t sum, int64_t count)
{
    const int32_t half = (int32_t)count / 2;
    return clamped((sum < 0 ? sum - half : sum + half) / (int32_t)count, detail);
}

static mr_status describe_pool(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                               mr_error *err)
{
    mr_error ignored;
    mr_composer c = composer_of(call, &ignored);
    const int64_t *x = call->in[0]->shape.dims;
    const int64_t kernel[] = {mr_tflite_extent(call->node, "filter_height"),
                              mr_tflite_extent(call->node, "filter_width")};
    mr_window window;
    if (!read_codes(form, &c, 0) || !read_window(&window, call, kernel) ||
        mr_min(window.in_count, kernel[0] * kernel[1]) > MAX_AVERAGED ||
        !mr_integer_form_pooling(form, &window, x[0], x[CHANNELS]))
        return MR_OK;
    form->kind = call->op->lowering == &mr_tflite_as_max_pool ? MR_INTEGER_MAX : MR_INTEGER_MEAN;
    form->mean = average;
    form->mean_detail = mr_arena_copy(arena, &form->requantisation.codes, sizeof(mr_quantiser));
    return form->mean_detail ? MR_OK : mr_no_memory(err);
}

typedef struct rescaled_mean {
    int32_t zero;
    mr_multiplier multiplier;
    mr_quantiser codes;
} rescaled_mean;

static int32_t rescale_mean(const void *detail, int32_t sum, int64_t count)
{
    const rescaled_mean *mean = detail;
    const int64_t steps = mr_multiply((int32_t)(sum - count * mean->zero), mean->multiplier);
    return clamped(steps + mean->codes.zero, &mean->codes);
}

/* Neighbouring axes are one window, over a line whose channels are the axes after them. */
static mr_status describe_mean(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                               mr_error *err)
{
    mr_error ignored;
    mr_composer c = composer_of(call, &ignored);
    const mr_shape *x = &call->in[0]->shape;
    mr_tflite_list axes;
    if (!read_codes(form, &c, 0) || !mr_tflite_ints(&axes, &c, 1, MR_UNKNOWN) || axes.count == 0)
        return MR_OK;
    uint32_t mask = 0;
    for (int i = 0; i < axes.count; i++)
        mask |= 1U << (axes.at[i] < 0 ? axes.at[i] + x->rank : axes.at[i]);
    const int first = __builtin_ctz(mask);
    const int end = first + __builtin_popcount(mask);
    const int64_t length = mr_shape_product(x, first, end);
    const mr_window window = {1, {{length, 1, length, 1, 1, 0, 0}}, length, 1, length};
    if (mask >> end != 0 || !mr_integer_form_pooling(form, &window, mr_shape_product(x, 0, first),
                                                     mr_shape_product(x, end, x->rank)))
        return MR_OK;
    const rescaled_mean mean = {
        form->zero,
        mr_tflite_mean_multiplier(length, mr_tflite_scale(&c, 0), mr_tflite_scale(&c, RESULT)),
        form->requantisation.codes};
    form->kind = MR_INTEGER_MEAN;
    form->mean = rescale_mean;
    form->mean_detail = mr_arena_copy(arena, &mean, sizeof mean);
    return form->mean_detail ? MR_OK : mr_no_memory(err);
}

static mr_status describe_bilinear(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                   mr_error *err)
{
    mr_error ignored;
    const mr_composer c = composer_of(call, &ignored);
    const mr_array *x = call->in[0];
    if (!mr_dtype_in(x->dtype, MR_BYTE_CODES))
        return MR_OK;
    for (int i = 0; i < 2; i++) {
        const int64_t size = call->out[0]->shape.dims[1 + i];
        form->axes[i] = (mr_window_axis){.in = x->shape.dims[1 + i], .out = size};
        form->positions[i] = mr_arena_alloc(arena, (size_t)size, sizeof(mr_between));
        if (!form->positions[i])
            return mr_no_memory(err);
        for (int64_t position = 0; position < size; position++)
            form->positions[i][position] = mr_tflite_locate(&c, 1 + i, size, position);
    }
    form->kind = MR_INTEGER_BILINEAR;
    form->dtype = x->dtype;
    form->whole_parts = x->dtype == MR_I8;
    form->batch = x->shape.dims[0];
    form->groups = 1;
    form->channels = form->filters = x->shape.dims[CHANNELS];
    return MR_OK;
}

static bool has_single_scales(const mr_node *node)
{
    const mr_attr *counts = mr_node_attr(node, "scale_counts");
    for (size_t i = 0; counts && i < counts->count; i++)
        if (counts->ints[i] > 1)
            return false;
    return true;
}

static mr_status describe_elementwise(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                      mr_error *err)
{
    (void)arena;
    (void)err;
    if (has_single_scales(call->node))
        form->kind = MR_INTEGER_ELEMENTWISE;
    return MR_OK;
}

static mr_status describe_quantise(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                   mr_error *err)
{
    mr_error ignored;
    mr_composer c = composer_of(call, &ignored);
    const int32_t zero = mr_tflite_zero(&c, RESULT);
    if (call->in[0]->dtype != MR_F32 || !mr_is_code(call->out[0]->dtype, zero))
        return describe_elementwise(form, call, arena, err);
    form->kind = MR_INTEGER_QUANTISE;
    form->requantisation.codes =
        mr_quantiser_to(call->out[0]->dtype, mr_tflite_scale(&c, RESULT), zero);
    form->requantisation.codes.ties_away = true;
    return MR_OK;
}

static mr_status describe_concat(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                 mr_error *err)
{
    (void)arena;
    (void)err;
    if (has_single_scales(call->node))
        form->kind = MR_INTEGER_CONCAT;
    return MR_OK;
}

#define FORM(name, ...) \
    const mr_lowering name = {.integer = &(const mr_integer_lowering){__VA_ARGS__}}

FORM(mr_tflite_as_conv, .weights = WEIGHTS, .describe = describe_conv);
FORM(mr_tflite_as_depthwise, .weights = WEIGHTS, .describe = describe_depthwise);
FORM(mr_tflite_as_transposed, .data = 2, .weights = WEIGHTS, .describe = describe_transposed);
FORM(mr_tflite_as_dense, .weights = WEIGHTS, .describe = describe_dense);
FORM(mr_tflite_as_matmul, .weights = WEIGHTS, .describe = describe_matmul);
FORM(mr_tflite_as_max_pool, .describe = describe_pool);
FORM(mr_tflite_as_average_pool, .describe = describe_pool);
FORM(mr_tflite_as_mean, .describe = describe_mean);
FORM(mr_tflite_as_bilinear, .describe = describe_bilinear);
FORM(mr_tflite_as_elementwise, .describe = describe_elementwise);
FORM(mr_tflite_as_quantise, .describe = describe_quantise);
FORM(mr_tflite_as_concat, .describe = describe_concat);
