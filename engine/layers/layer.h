/* Layers: the heavy float32 operators in NHWC, with strides and a fused epilogue. The operators'
 * own kernels wrap the same code, so both give the same bits.
 *
 * A layer sees its operand and result as matrices. Each row is a pixel's channels, and the rows are
 * in the order [N, spatial...]. */
#ifndef MR_ENGINE_LAYERS_LAYER_H
#define MR_ENGINE_LAYERS_LAYER_H

#include "engine/op/lowering.h"

/* Strides are the elements from one row to the next. y overlaps nothing that is read. */
typedef struct mr_layer_io {
    float *y;
    int64_t y_stride;
    const float *x;
    int64_t x_stride;
    const mr_post_ops *post_ops; /* applied to the rows of y; may be NULL */
    mr_arena *scratch;           /* the caller resets it afterwards */
    mr_pool *pool;
} mr_layer_io;

struct mr_layer {
    const char *kernel; /* for profiles */
    double flops;
    mr_status (*run)(const mr_layer *layer, const mr_layer_io *io, mr_error *err);
};

/* For descriptors to put in their mr_lowering. They read ONNX's attributes. */
mr_layer_maker mr_conv_layer, mr_conv_transpose_layer, mr_max_pool_layer, mr_average_pool_layer,
    mr_global_max_layer, mr_global_mean_layer, mr_reduce_mean_layer, mr_resize_layer;

/* Makes the layer that an inferred call's descriptor names. Operands after the first must have
 * their data, which is not read afterwards. Gives NULL if the call has none: for a type other than
 * float32, an empty array, MaxPool's indices, or Resize of other than spatial axes. */
mr_status mr_layer_new(const mr_layer **out, const mr_call *call, mr_arena *arena, mr_error *err);

/* An operator's `prepare` that makes its layer, and its `run` on NCHW arrays. The latter makes the
 * layer itself if need be, and does nothing but clear *done if there is none. */
mr_status mr_layer_prepare(const void **state, uint32_t *absorbed, const mr_call *call,
                           mr_arena *arena, mr_error *err);
mr_status mr_layer_run_nchw(bool *done, mr_call *call, mr_error *err);

/* Likewise for Resize of an array whose last axis is the channels, as in models from TensorFlow. */
mr_status mr_resize_channels_last(bool *done, mr_call *call, mr_error *err);

#endif
