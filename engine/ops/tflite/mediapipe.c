/* The custom layer of MediaPipe's segmenters, which LiteRT's default delegate runs. */
#include <string.h>

#include "engine/ops/tflite/tflite.h"

/* The operands are the image, a filter [O,H,W,I] and a bias. With the padding SAME, runtimes agree
 * only where there is nothing to cut off. */
static const mr_array *convolve_transposed(mr_composer *c)
{
    const int64_t strides[] = {mr_tflite_recorded_option(c, "stride_h"),
                               mr_node_int(c->node, "stride_w", 0)};
    if (!mr_tflite_has_rank(c, 0, 4) || !mr_tflite_has_rank(c, 1, 4))
        return mr_compose_unknown();
    const int64_t *filter = c->in[1]->shape.dims;
    if (c->in[0]->dtype != MR_F32)
        return mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(c->in[0]->dtype));
    if (strcmp(mr_node_string(c->node, "padding", ""), "VALID") != 0 &&
        (filter[1] != strides[0] || filter[2] != strides[1]))
        return mr_compose_fail(c, MR_UNSUPPORTED,
                               "the padding SAME with a filter unlike its strides");
    const mr_array *w = mr_apply_transpose(c, c->in[1], (const int64_t[]){3, 0, 1, 2}, 4);
    return mr_tflite_nhwc(c, mr_apply(c, "ConvTranspose",
                                      MR_OPERANDS(mr_tflite_nchw(c, c->in[0]), w, c->in[2]),
                                      MR_ATTRS(MR_INTS_ATTR("strides", strides, 2))));
}

const mr_op mr_ops_tflite_mediapipe[] = {
    {MR_TFLITE_BASE(MR_TFLITE_CUSTOM_DOMAIN, "Convolution2DTransposeBias", 3, 3,
                    "padding:s stride_w:i stride_h:i"),
     MR_COMPOSED(convolve_transposed)},
    {0},
};
