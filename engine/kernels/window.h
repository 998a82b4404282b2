/* The geometry of a window that slides over an image, for convolution, pooling and their kin.
 * Along each axis, tap t of output o reads input o * stride - pad_begin + t * dilation. */
#ifndef MR_ENGINE_KERNELS_WINDOW_H
#define MR_ENGINE_KERNELS_WINDOW_H

#include "engine/graph/graph.h"

typedef struct mr_window_axis {
    int64_t in; /* `in`, `out` and `kernel` are negative while not known */
    int64_t out;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t pad_begin;
    int64_t pad_end;
} mr_window_axis;

typedef struct mr_window {
    int rank; /* spatial axes only */
    mr_window_axis axes[MR_MAX_RANK];
    /* Products over the axes, or MR_UNKNOWN. */
    int64_t in_count;
    int64_t out_count;
    int64_t tap_count;
} mr_window;

/* Reads kernel_shape, strides, dilations, pads, auto_pad and ceil_mode, and works out the output.
 * `image` is [N, C, spatial...]. `kernel` has a size for each spatial axis, or is NULL if only
 * kernel_shape gives them. */
mr_status mr_window_read(mr_window *out, const mr_node *node, const mr_shape *image,
                         const int64_t *kernel, mr_error *err);

/* The same for ConvTranspose and MaxUnpool, with output_padding and output_shape. It gives the
 * window that they reverse: `out` is the size of their operand, `in` that of their result, and
 * pads may be negative. */
mr_status mr_window_read_transposed(mr_window *out, const mr_node *node, const mr_shape *image,
                                    const int64_t *kernel, mr_error *err);

/* [batch, channels, each axis's `out`] */
mr_shape mr_window_shape(const mr_window *window, int64_t batch, int64_t channels);

/* The flat input position that a flat tap of a flat output position reads; -1 in the padding. */
int64_t mr_window_source(const mr_window *window, int64_t position, int64_t tap);

/* The taps [*first, *end) of one output that fall inside the image along an axis. */
void mr_window_taps(int64_t *first, int64_t *end, const mr_window_axis *axis, int64_t position);

/* How many of them fall inside the padded image, which with ceil_mode may not be all. */
int64_t mr_window_padded_taps(const mr_window_axis *axis, int64_t position);

/* The shape rule of a convolution: checks x [N,C,...] against w [M,C/group,...], the attribute
 * `group` and `bias` [M] (which may be NULL), and gives the window and the result's shape. */
mr_status mr_window_convolve(mr_window *window, mr_shape *result, const mr_node *node,
                             const mr_shape *x, const mr_shape *w, const mr_shape *bias,
                             mr_error *err);

#endif
