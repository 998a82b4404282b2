/* TFLite's convolutions, matrix products, pooling and resizing, on NHWC images. What differs
 * for quantised tensors is in integer_layers.c. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/ops/tflite/integer.h"
#include "engine/ops/tflite/integer_forms.h"

enum {
    IMAGE_RANK = 4,
    CHANNELS = 3,
    WEIGHTS = MR_TFLITE_WEIGHTS
};

#define PAIR(c, height, width) \
    ((const int64_t[]){mr_tflite_extent((c)->node, (height)), mr_tflite_extent((c)->node, (width))})
#define STRIDES(c) PAIR(c, "stride_h", "stride_w")

/* Adds the bias and makes the result. Axis `outputs` of the weights has become the last of `sums`.
 */
static const mr_array *finish(mr_composer *c, mr_tflite_layer layer, const mr_array *sums,
                              int outputs)
{
    const int data = mr_tflite_data_slot(layer);
    const mr_array *bias = mr_call_input(c->call, data > WEIGHTS ? data + 1 : WEIGHTS + 1);
    if (bias) {
        const int64_t given = mr_shape_count(&bias->shape);
        const int64_t needed = c->in[WEIGHTS]->shape.dims[outputs];
        if (given >= 0 && needed >= 0 && given != needed)
            return mr_compose_fail(c, MR_INVALID,
                                   "the bias has %" PRId64 " values for %" PRId64 " channels",
                                   given, needed);
        bias = mr_compose_reshaped(c, bias, &(mr_shape){1, {needed < 0 ? given : needed}});
        if (sums->dtype != MR_DTYPE_UNKNOWN)
            sums = mr_apply2(c, "Add", sums, mr_apply_cast(c, bias, sums->dtype));
    }
    return mr_tflite_layer_result(c, layer, sums, outputs);
}

static const mr_array *refuse_channels(mr_composer *c, int data)
{
    return mr_compose_fail(c, MR_INVALID, "the channels of the input %s and the filter %s disagree",
                           mr_shape_label(&c->in[data]->shape).text,
                           mr_shape_label(&c->in[WEIGHTS]->shape).text);
}

/* The filter is [O,H,W,I], or if depthwise [1,H,W,O]. */
static const mr_array *convolve(mr_composer *c)
{
    const bool depthwise = c->detail != NULL;
    const mr_tflite_layer layer = depthwise ? MR_TFLITE_DEPTHWISE : MR_TFLITE_CONV;
    if (!mr_tflite_has_rank(c, 0, IMAGE_RANK) || !mr_tflite_has_rank(c, WEIGHTS, IMAGE_RANK))
        return mr_compose_unknown();
    const mr_array *w =
        mr_apply_transpose(c, mr_tflite_layer_weights(c, layer),
                           depthwise ? (int64_t[]){3, 0, 1, 2} : (int64_t[]){0, 3, 1, 2}, 4);
    const int64_t channels = c->in[0]->shape.dims[CHANNELS];
    const int64_t last = c->in[WEIGHTS]->shape.dims[CHANNELS];
    if (channels < 0 || last < 0)
        return mr_compose_unknown();
    if (channels == 0 || last == 0 || (depthwise ? last % channels : channels % last) != 0)
        return refuse_channels(c, 0);
    const mr_array *sums = mr_apply(
        c, "Conv", MR_OPERANDS(mr_tflite_nchw(c, mr_tflite_layer_data(c, layer)), w),
        MR_ATTRS(MR_STRING_ATTR("auto_pad", mr_tflite_auto_pad(c->node)),
                 MR_INTS_ATTR("strides", STRIDES(c), 2),
                 MR_INTS_ATTR("dilations", PAIR(c, "dilation_h_factor", "dilation_w_factor"), 2),
                 MR_INT_ATTR("group", depthwise ? channels : channels / last)));
    return finish(c, layer, mr_tflite_nhwc(c, sums), depthwise ? CHANNELS : 0);
}

/* The whole product is cut or padded to the size in operand 0, from where the padding of the
 * forward convolution ends. */
static const mr_array *convolve_transposed(mr_composer *c)
{
    const mr_tflite_layer layer = MR_TFLITE_TRANSPOSED;
    const int data = mr_tflite_data_slot(layer);
    if (!mr_tflite_has_rank(c, data, IMAGE_RANK) || !mr_tflite_has_rank(c, WEIGHTS, IMAGE_RANK))
        return mr_compose_unknown();
    const int64_t *filter = c->in[WEIGHTS]->shape.dims;
    const int64_t channels = c->in[data]->shape.dims[CHANNELS];
    if (channels >= 0 && filter[CHANNELS] >= 0 && channels != filter[CHANNELS])
        return refuse_channels(c, data);
    const int64_t *strides = STRIDES(c);
    const mr_array *w =
        mr_apply_transpose(c, mr_tflite_layer_weights(c, layer), (int64_t[]){3, 0, 1, 2}, 4);
    const mr_array *whole = mr_tflite_nhwc(
        c, mr_apply(c, "ConvTranspose",
                    MR_OPERANDS(mr_tflite_nchw(c, mr_tflite_layer_data(c, layer)), w),
                    MR_ATTRS(MR_INTS_ATTR("strides", strides, 2))));
    mr_tflite_list size;
    if (!mr_tflite_ints(&size, c, 0, IMAGE_RANK) || !mr_shape_known(&whole->shape))
        return mr_compose_unknown();
    int64_t starts[2];
    int64_t ends[2];
    int64_t pads[2 * IMAGE_RANK] = {0};
    for (int i = 0; i < 2; i++) {
        const int64_t wanted = size.at[1 + i];
        if (wanted < 1)
            return mr_compose_fail(c, MR_INVALID, "the output shape must be positive");
        const int64_t reach = (wanted - 1) / strides[i] * strides[i] + filter[1 + i];
        starts[i] = mr_tflite_pads_same(c->node) ? mr_max(reach - wanted, 0) / 2 : 0;
        ends[i] = starts[i] + wanted;
        pads[IMAGE_RANK + 1 + i] = mr_max(ends[i] - whole->shape.dims[1 + i], 0);
    }
    if (pads[IMAGE_RANK + 1] > 0 || pads[IMAGE_RANK + 2] > 0)
        whole = mr_apply2(c, "Pad", whole, mr_literal_ints(c, pads, MR_COUNT(pads)));
    const mr_array *sums =
        mr_apply(c, "Slice",
                 MR_OPERANDS(whole, mr_literal_ints(c, starts, 2), mr_literal_ints(c, ends, 2),
                             mr_literal_ints(c, (int64_t[]){1, 2}, 2)),
                 MR_NO_ATTRS);
    return finish(c, layer, sums, 0);
}

static const mr_array *fully_connected(mr_composer *c)
{
    if (strcmp(mr_node_string(c->node, "weights_format", "DEFAULT"), "DEFAULT") != 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "shuffled weights");
    const mr_array *w = mr_tflite_layer_weights(c, MR_TFLITE_DENSE);
    if (!mr_tflite_has_rank(c, WEIGHTS, 2) || c->in[WEIGHTS]->shape.dims[1] < 0)
        return mr_compose_unknown();
    const int64_t *dims = c->in[WEIGHTS]->shape.dims;
    const mr_array *rows = mr_apply2(c, "Reshape", mr_tflite_layer_data(c, MR_TFLITE_DENSE),
                                     mr_literal_ints(c, (int64_t[]){-1, dims[1]}, 2));
    const mr_array *y =
        finish(c, MR_TFLITE_DENSE,
               mr_apply(c, "Gemm", MR_OPERANDS(rows, w), MR_ATTRS(MR_INT_ATTR("transB", 1))), 0);
    mr_shape kept = c->in[0]->shape;
    if (!mr_node_int(c->node, "keep_num_dims", 0) || kept.rank == 0)
        return y;
    kept.dims[kept.rank - 1] = dims[0];
    return mr_compose_reshaped(c, y, &kept);
}

static const mr_array *adjoint(mr_composer *c, const mr_array *x, const char *flag)
{
    const int rank = x->shape.rank;
    if (rank < 2 || !mr_node_int(c->node, flag, 0))
        return x;
    int64_t order[MR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return mr_apply_transpose(c, x, order, rank);
}

static const mr_array *batch_matmul(mr_composer *c)
{
    const mr_array *b = adjoint(c, mr_tflite_layer_weights(c, MR_TFLITE_MATMUL), "adj_y");
    const mr_array *a = adjoint(c, mr_tflite_layer_data(c, MR_TFLITE_MATMUL), "adj_x");
    return finish(c, MR_TFLITE_MATMUL, mr_apply2(c, "MatMul", a, b),
                  c->in[WEIGHTS]->shape.rank - (mr_node_int(c->node, "adj_y", 0) ? 2 : 1));
}

/* Pooling keeps the scale, so it works on the stored values. */
static const mr_array *pool(mr_composer *c)
{
    if (!mr_tflite_has_rank(c, 0, IMAGE_RANK))
        return mr_compose_unknown();
    const bool quantised = mr_tflite_is_quantised(c, 0);
    const mr_array *x = quantised ? mr_apply_cast(c, c->in[0], MR_F64) : c->in[0];
    const mr_array *y = mr_apply(
        c, c->detail, MR_OPERANDS(mr_tflite_nchw(c, x)),
        MR_ATTRS(MR_STRING_ATTR("auto_pad", mr_tflite_auto_pad(c->node)),
                 MR_INTS_ATTR("strides", STRIDES(c), 2),
                 MR_INTS_ATTR("kernel_shape", PAIR(c, "filter_height", "filter_width"), 2)));
    y = mr_tflite_nhwc(c, y);
    if (!quantised)
        return mr_tflite_activate(c, y, NULL);
    const mr_tflite_limits limits = mr_tflite_limits_of(c, NULL);
    return mr_tflite_from_steps(c, y, (mr_tflite_limits){0, limits.low, limits.high});
}

static bool read_size(mr_tflite_list *size, mr_composer *c)
{
    if (!mr_tflite_has_rank(c, 0, IMAGE_RANK) || !mr_tflite_ints(size, c, 1, 2))
        return false;
    if (size->at[0] < 1 || size->at[1] < 1)
        mr_compose_fail(c, MR_INVALID, "the new size must be positive");
    return c->status == MR_OK;
}

static const mr_array *resize_bilinear(mr_composer *c)
{
    mr_tflite_list size;
    if (!read_size(&size, c))
        return mr_compose_unknown();
    if (!mr_dtype_is_float(c->in[0]->dtype))
        return mr_tflite_integer_bilinear(c, size.at);
    const char *mode = mr_node_int(c->node, "align_corners", 0)        ? "align_corners"
                       : mr_node_int(c->node, "half_pixel_centers", 0) ? "half_pixel"
                                                                       : "asymmetric";
    const mr_array *y = mr_apply(
        c, "Resize",
        MR_OPERANDS(mr_tflite_nchw(c, c->in[0]), NULL, NULL, mr_literal_ints(c, size.at, 2)),
        MR_ATTRS(MR_STRING_ATTR("mode", "linear"), MR_INTS_ATTR("axes", ((int64_t[]){2, 3}), 2),
                 MR_STRING_ATTR("coordinate_transformation_mode", mode)));
    return mr_tflite_nhwc(c, y);
}

/* Positions are worked out in float32, since the runtime's rounding decides the ties. */
static const mr_array *resize_nearest(mr_composer *c)
{
    mr_tflite_list size;
    if (!read_size(&size, c))
        return mr_compose_unknown();
    const bool aligned = mr_node_int(c->node, "align_corners", 0);
    const float centre = mr_node_int(c->node, "half_pixel_centers", 0) ? 0.5F : 0;
    const mr_array *y = c->in[0];
    for (int axis = 1; axis <= 2; axis++) {
        const int64_t from = c->in[0]->shape.dims[axis];
        const int64_t to = size.at[axis - 1];
        const int64_t ends = aligned && to > 1;
        const float step = (float)(from - ends) / (float)(to - ends);
        mr_array *sources = mr_compose_table(c, MR_I64, &(mr_shape){1, {to}});
        for (int64_t i = 0; sources->data && i < to; i++) {
            const float at = ((float)i + centre) * step;
            ((int64_t *)sources->data)[i] = mr_min((int64_t)(aligned ? roundf(at) : at), from - 1);
        }
        y = mr_apply(c, "Gather", MR_OPERANDS(y, sources), MR_ATTRS(MR_INT_ATTR("axis", axis)));
    }
    return y;
}

static const mr_array *move_blocks(mr_composer *c)
{
    return mr_tflite_nhwc(
        c, mr_apply(c, c->detail, MR_OPERANDS(mr_tflite_nchw(c, c->in[0])),
                    MR_ATTRS(MR_INT_ATTR("blocksize", mr_tflite_extent(c->node, "block_size")))));
}

static mr_values declared_size(const mr_domain_query *q)
{
    const mr_tensor *y = q->node->output_count > 0 ? q->node->outputs[0] : NULL;
    return y && y->declared && y->declared->shape.rank == IMAGE_RANK
               ? (mr_values){.kind = MR_VALUES_DIMS, .shape = &y->declared->shape}
               : mr_values_between(1, 4);
}

#define WINDOW "padding:s stride_w:i stride_h:i activation:s "
#define BIASED "quantized_bias_type:s "
#define HYBRID "asymmetric_quantize_inputs:i "
#define DILATED WINDOW BIASED "dilation_w_factor:i dilation_h_factor:i "
#define POOLED WINDOW "filter_width:i filter_height:i"
#define RESIZED "align_corners:i half_pixel_centers:i"

const mr_op mr_ops_tflite_layers[] = {
    {MR_TFLITE_OP("CONV_2D", 2, 3, DILATED), MR_COMPOSED(convolve), MR_TFLITE_CORRECTED,
     .lowering = &mr_tflite_as_conv},
    {MR_TFLITE_OP("DEPTHWISE_CONV_2D", 2, 3, DILATED "depth_multiplier:i"),
     MR_COMPOSED_WITH(convolve, "depthwise"), MR_TFLITE_CORRECTED,
     .lowering = &mr_tflite_as_depthwise},
    {MR_TFLITE_OP("TRANSPOSE_CONV", 3, 4, WINDOW BIASED), MR_COMPOSED(convolve_transposed),
     MR_TFLITE_CORRECTED, MR_DOMAINS({MR_OPERAND(0), .rule = declared_size}),
     .lowering = &mr_tflite_as_transposed},
    {MR_TFLITE_OP("FULLY_CONNECTED", 2, 3,
                  BIASED HYBRID MR_TFLITE_BLOCKWISE
                  "activation:s weights_format:s keep_num_dims:i sparse_weights:i"),
     MR_COMPOSED(fully_connected), MR_TFLITE_CORRECTED, .lowering = &mr_tflite_as_dense},
    {MR_TFLITE_OP("BATCH_MATMUL", 2, 2, HYBRID "adj_x:i adj_y:i"), MR_COMPOSED(batch_matmul),
     MR_TFLITE_CORRECTED, .lowering = &mr_tflite_as_matmul},
    {MR_TFLITE_OP("AVERAGE_POOL_2D", 1, 1, POOLED), MR_COMPOSED_WITH(pool, "AveragePool"),
     .lowering = &mr_tflite_as_average_pool},
    {MR_TFLITE_OP("MAX_POOL_2D", 1, 1, POOLED), MR_COMPOSED_WITH(pool, "MaxPool"),
     .lowering = &mr_tflite_as_max_pool},
    {MR_TFLITE_OP("RESIZE_BILINEAR", 2, 2, RESIZED), MR_COMPOSED(resize_bilinear),
     MR_TFLITE_CORRECTED, MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 4)}),
     .lowering = &mr_tflite_as_bilinear},
    {MR_TFLITE_OP("RESIZE_NEAREST_NEIGHBOR", 2, 2, RESIZED), MR_COMPOSED(resize_nearest),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 4)})},
    {MR_TFLITE_OP("DEPTH_TO_SPACE", 1, 1, "block_size:i"),
     MR_COMPOSED_WITH(move_blocks, "DepthToSpace")},
    {MR_TFLITE_OP("SPACE_TO_DEPTH", 1, 1, "block_size:i"),
     MR_COMPOSED_WITH(move_blocks, "SpaceToDepth")},
    {0},
};
