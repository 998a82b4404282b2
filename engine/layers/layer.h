/* The heavy float32 operators in the form that the tuned program runs: channels last, with strides
 * and a fused epilogue. The plain operators wrap the same code, so both give the same bits.
 *
 * A layer maps images to images. Each row is a pixel's channels, in the order [N, spatial...]. */
#ifndef MR_ENGINE_LAYERS_LAYER_H
#define MR_ENGINE_LAYERS_LAYER_H

#include "engine/kernels/post_ops.h"
#include "engine/op/op.h"

/* Strides are the elements from one row to the next. y overlaps nothing that is read. */
typedef struct mr_layer_io {
    float *y;
    int64_t y_stride;
    const float *x;
    int64_t x_stride;
    const mr_chain *chain; /* applied to the rows of y; may be NULL */
    mr_arena *scratch;     /* the caller resets it afterwards */
    mr_pool *pool;
} mr_layer_io;

typedef struct mr_layer {
    const char *kernel; /* for profiles */
    double flops;
    mr_status (*run)(const struct mr_layer *layer, const mr_layer_io *io, mr_error *err);
} mr_layer;

/* Makes the layer for an inferred call of Conv, ConvTranspose, MaxPool, AveragePool,
 * GlobalAveragePool, GlobalMaxPool, Resize or Upsample. Operand 0 is x. The others must have their
 * data, which is not read afterwards. Gives NULL if the call has no such form: another operator
 * or type, an empty array, MaxPool's indices, or Resize of other than spatial axes. */
mr_status mr_layer_new(const mr_layer **out, const mr_call *call, mr_arena *keep, mr_error *err);

/* The mean of each image's pixels: summed in order as doubles, divided by their number, and
 * rounded once. NULL when out of memory. */
const mr_layer *mr_layer_mean(int64_t batch, int64_t pixels, int64_t channels, mr_arena *keep);

/* Whether a call of Gemm only adds one number to each column, which is then mr_product.bias. */
bool mr_gemm_has_plain_bias(const mr_call *call);

/* Sets the op, alpha and beta of the step that a float32 activation is, leaving its operands
 * alone (PRelu's slope is b). False if it is none, or if Clip's bounds have no data. */
bool mr_activation_link(mr_post_op *link, const mr_call *call);

/* BatchNormalization for inference is MR_LINK_FMA of x with these, one for each channel. Gives
 * NULLs if the call is not of that kind, or operands 1 to 4 lack data. */
mr_status mr_batch_norm_factors(const float **scale, const float **shift, const mr_call *call,
                                mr_arena *keep, mr_error *err);

#endif
