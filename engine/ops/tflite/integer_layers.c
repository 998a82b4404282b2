#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/ops/tflite/integer.h"

static bool is_hybrid(const mr_composer *c, mr_tflite_layer layer)
{
    return mr_dtype_is_float(c->in[mr_tflite_data_slot(layer)]->dtype) &&
           !mr_dtype_is_float(c->in[MR_TFLITE_WEIGHTS]->dtype);
}

static bool rounds_asymmetrically(mr_composer *c, mr_tflite_layer layer)
{
    if (layer == MR_TFLITE_DENSE || layer == MR_TFLITE_MATMUL)
        return mr_tflite_recorded_option(c, "asymmetric_quantize_inputs") ||
               mr_node_attr(c->node, "block_scales");
    const mr_quantisation weights = mr_tflite_quantisation(c, MR_TFLITE_WEIGHTS);
    for (int64_t i = 1; i < weights.count; i++)
        if (weights.scales[i] != weights.scales[0])
            return true;
    const bool grouped = c->in[0]->shape.dims[3] != c->in[MR_TFLITE_WEIGHTS]->shape.dims[3];
    return layer != MR_TFLITE_CONV || grouped;
}

/* A convolution rounds each image by itself, and a product each row. */
static const mr_array *hybrid_data(mr_composer *c, mr_tflite_layer layer)
{
    const mr_array *x = c->in[mr_tflite_data_slot(layer)];
    const int rank = x->shape.rank;
    if (x->dtype != MR_F32 || (layer == MR_TFLITE_MATMUL && rank < 2))
        return mr_compose_fail(c, MR_UNSUPPORTED, "a hybrid layer on %s", mr_array_label(x).text);
    if (layer == MR_TFLITE_MATMUL && mr_node_int(c->node, "adj_x", 0))
        return mr_compose_fail(c, MR_UNSUPPORTED, "a hybrid layer with adj_x");
    const bool asymmetric = rounds_asymmetrically(c, layer);
    const int64_t length = layer == MR_TFLITE_DENSE    ? c->in[MR_TFLITE_WEIGHTS]->shape.dims[1]
                           : layer == MR_TFLITE_MATMUL ? x->shape.dims[rank - 1]
                                                       : mr_shape_product(&x->shape, 1, rank);
    return mr_tflite_round_rows(c, x, length, asymmetric);
}

const mr_array *mr_tflite_layer_data(mr_composer *c, mr_tflite_layer layer)
{
    return is_hybrid(c, layer) ? hybrid_data(c, layer)
                               : mr_tflite_centred(c, mr_tflite_data_slot(layer));
}

static bool weights_fit(const mr_composer *c, mr_tflite_layer layer)
{
    const mr_dtype data = c->in[mr_tflite_data_slot(layer)]->dtype;
    const mr_dtype weights = c->in[MR_TFLITE_WEIGHTS]->dtype;
    if (data == MR_U8 || weights == MR_U8)
        return data == weights && layer != MR_TFLITE_MATMUL;
    if (weights == MR_I16)
        return data == MR_I16 && (layer == MR_TFLITE_DENSE || layer == MR_TFLITE_MATMUL);
    return mr_dtype_in(weights, MR_TFLITE_SIGNED_WEIGHTS) && mr_dtype_in(data, MR_TFLITE_SIGNED);
}

/* Whether the runtime takes the weights' zero point off. Elsewhere it ignores that. */
static bool heeds_zero_point(mr_composer *c, mr_tflite_layer layer)
{
    return mr_tflite_quantisation(c, MR_TFLITE_WEIGHTS).count == 1 &&
           (c->in[MR_TFLITE_WEIGHTS]->dtype == MR_U8 || layer == MR_TFLITE_DENSE ||
            layer == MR_TFLITE_MATMUL);
}

const mr_array *mr_tflite_layer_weights(mr_composer *c, mr_tflite_layer layer)
{
    const int data = mr_tflite_data_slot(layer);
    const mr_quantisation q = mr_tflite_quantisation(c, MR_TFLITE_WEIGHTS);
    if (is_hybrid(c, layer))
        return mr_tflite_hybrid_weights(c, MR_TFLITE_WEIGHTS);
    if (q.count == 0 && !mr_tflite_is_quantised(c, data))
        return c->in[MR_TFLITE_WEIGHTS];
    if (q.count == 0 || !weights_fit(c, layer))
        return mr_compose_fail(
            c, MR_UNSUPPORTED, "data of %s with weights of %s%s", mr_dtype_name(c->in[data]->dtype),
            mr_dtype_name(c->in[MR_TFLITE_WEIGHTS]->dtype), q.count ? "" : " that have no scale");
    for (int64_t i = heeds_zero_point(c, layer) ? 1 : 0; i < q.count; i++)
        if (q.zero_points[i] != 0)
            return mr_compose_fail(c, MR_UNSUPPORTED, "signed weights with a zero point");
    return mr_tflite_centred(c, MR_TFLITE_WEIGHTS);
}

double mr_tflite_layer_factor(mr_composer *c, int data, int64_t channel)
{
    const mr_quantisation weights = mr_tflite_quantisation(c, MR_TFLITE_WEIGHTS);
    return (double)mr_tflite_scale(c, data) * weights.scales[weights.count > 1 ? channel : 0] /
           mr_tflite_scale(c, MR_TFLITE_RESULT);
}

bool mr_tflite_rescales_in_fixed_point(const mr_composer *c, mr_tflite_layer layer)
{
    return layer != MR_TFLITE_DENSE || c->in[MR_TFLITE_WEIGHTS]->dtype == MR_I16 ||
           mr_node_int(c->node, "sparse_weights", 0);
}

/* Whether the runtime's sums have 64 bits. */
static bool sums_widely(const mr_composer *c, mr_tflite_layer layer)
{
    const int data = mr_tflite_data_slot(layer);
    const mr_array *bias = mr_call_input(c->call, data > 0 ? data + 1 : 2);
    if (c->in[data]->dtype != MR_I16)
        return false;
    if (c->in[MR_TFLITE_WEIGHTS]->dtype == MR_I16)
        return true;
    return bias ? bias->dtype == MR_I64
                : strcmp(mr_node_string(c->node, "quantized_bias_type", ""), "INT32") != 0;
}

static void rescale_channel(double *to, const double *sums, int64_t count, int64_t stride,
                            double factor, bool wide, bool fixed_point)
{
    const mr_multiplier m = mr_multiplier_of(factor);
    for (int64_t i = 0; i < count; i += stride) {
        const int64_t exact = fabs(sums[i]) < 0x1p62 ? (int64_t)sums[i] : 0;
        const int64_t sum = wide ? exact : (int32_t)exact;
        to[i] = !fixed_point ? (double)sum * factor
                : wide       ? mr_multiply_wide(sum, m)
                             : mr_multiply((int32_t)sum, m);
    }
}

const mr_array *mr_tflite_layer_result(mr_composer *c, mr_tflite_layer layer, const mr_array *sums,
                                       int outputs)
{
    const int data = mr_tflite_data_slot(layer);
    const mr_dtype dtype = c->in[data]->dtype;
    const mr_dtype result = mr_tflite_result_type(c);
    if (!mr_tflite_is_quantised(c, data))
        return mr_tflite_activate(c, sums, NULL);
    if (layer == MR_TFLITE_MATMUL && dtype == MR_I8 && result == MR_I32)
        return mr_compose_fail(c, MR_UNSUPPORTED, "sums that are not rescaled");
    if (result != dtype && !(layer == MR_TFLITE_DENSE && dtype == MR_U8 && result == MR_I16))
        return mr_compose_fail(c, MR_UNSUPPORTED, "a result of %s for data of %s",
                               mr_dtype_name(result), mr_dtype_name(dtype));
    const mr_quantisation weights = mr_tflite_quantisation(c, MR_TFLITE_WEIGHTS);
    if (weights.count > 1 &&
        (weights.dimension != outputs || layer == MR_TFLITE_MATMUL || dtype == MR_U8))
        return mr_compose_fail(c, MR_UNSUPPORTED, "weights with several scales along that axis");
    mr_tflite_scale(c, data);
    const bool wide = sums_widely(c, layer);
    const bool fixed_point = mr_tflite_rescales_in_fixed_point(c, layer);
    mr_array *steps = mr_compose_array(c, MR_F64, &sums->shape);
    const int64_t count = steps->data ? mr_shape_count(&sums->shape) : 0;
    for (int64_t i = 0; i < mr_min(weights.count, count) && !mr_should_stop(count); i++)
        rescale_channel((double *)steps->data + i, (const double *)sums->data + i, count - i,
                        weights.count, mr_tflite_layer_factor(c, data, i), wide, fixed_point);
    return mr_tflite_from_steps(c, steps, mr_tflite_limits_of(c, NULL));
}

mr_between mr_tflite_locate(const mr_composer *c, int axis, int64_t to, int64_t position)
{
    const int64_t from = c->in[0]->shape.dims[axis];
    const int64_t ends = mr_node_int(c->node, "align_corners", 0) && to > 1;
    const bool centred = mr_node_int(c->node, "half_pixel_centers", 0);
    mr_between b;
    if (c->in[0]->dtype == MR_U8) {
        const float step = (float)(from - ends) / (float)(to - ends);
        const float x = centred ? ((float)position + 0.5F) * step - 0.5F : (float)position * step;
        b = (mr_between){{mr_max((int64_t)floorf(x), 0), (int64_t)ceilf(x)}, x};
        b.part -= (float)b.at[0];
    } else {
        const int64_t step = (1024 * (from - ends) + (to - ends) / 2) / (to - ends);
        const int64_t x = position * step + (centred ? step / 2 - 512 : 0);
        b = (mr_between){{mr_max(x / 1024, 0), (x + 1023) / 1024}, (float)(x % 1024)};
    }
    for (int i = 0; i < 2; i++)
        b.at[i] = mr_clamp(b.at[i], 0, from - 1);
    return b;
}

static double blend(const mr_array *x, int64_t first, mr_between row, mr_between column)
{
    const int64_t *dims = x->shape.dims;
    const float whole = x->dtype == MR_U8 ? 1 : 1024;
    float rounded = 0;
    double exact = 0;
    for (int corner = 0; corner < 4; corner++) {
        const int64_t at = (row.at[corner % 2] * dims[2] + column.at[corner / 2]) * dims[3];
        const float value = (float)mr_get_int(x->data, x->dtype, first + at);
        const float down = corner % 2 ? row.part : whole - row.part;
        const float across = corner / 2 ? column.part : whole - column.part;
        rounded += value * down * across;
        exact += (double)value * down * across;
    }
    return x->dtype == MR_U8 ? truncf(rounded + 0.5F) : round(exact * 0x1p-20);
}

const mr_array *mr_tflite_integer_bilinear(mr_composer *c, const int64_t size[2])
{
    const mr_array *x = c->in[0];
    const int64_t *dims = x->shape.dims;
    if (dims[1] == 0 || dims[2] == 0)
        mr_compose_fail(c, MR_INVALID, "an empty image cannot be resized");
    mr_tflite_has_types(c, 1, MR_TFLITE_NARROW);
    mr_array *y =
        mr_compose_array(c, x->dtype, &(mr_shape){4, {dims[0], size[0], size[1], dims[3]}});
    const int64_t count = y->data ? mr_shape_count(&y->shape) : 0;
    for (int64_t pixel = 0; pixel * dims[3] < count && !mr_should_stop(16 * dims[3]); pixel++) {
        const mr_between row = mr_tflite_locate(c, 1, size[0], pixel / size[1] % size[0]);
        const mr_between column = mr_tflite_locate(c, 2, size[1], pixel % size[1]);
        const int64_t image = pixel / size[1] / size[0] * mr_shape_product(&x->shape, 1, 4);
        for (int64_t k = 0; k < dims[3]; k++)
            mr_set_double(y->data, y->dtype, pixel * dims[3] + k, blend(x, image + k, row, column));
    }
    return y;
}
