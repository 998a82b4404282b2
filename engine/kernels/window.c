/* Reading a window's attributes, and the arithmetic of its positions. */
#include "engine/kernels/window.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"

/* With attributes below 2^31 and sizes below 2^60, sums of a few of their products fit. */
#define MAX_ATTRIBUTE INT32_MAX
#define MAX_SIZE ((int64_t)1 << 60)

typedef enum auto_pad {
    PAD_NOTSET,
    PAD_VALID,
    PAD_SAME_UPPER,
    PAD_SAME_LOWER
} auto_pad;

static mr_status read_auto_pad(auto_pad *out, const mr_node *node, mr_error *err)
{
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
    const char *name = mr_node_string(node, "auto_pad", "");
    for (size_t i = 0; i < MR_COUNT(names); i++)
        if (!*name || strcmp(name, names[i]) == 0) {
            *out = (auto_pad)i;
            return MR_OK;
        }
    return mr_fail(err, MR_INVALID, "auto_pad '%s' is not one that ONNX defines", name);
}

/* Reads `count` values of at least `least`. An absent or empty list gives `otherwise`. */
static mr_status read_list(int64_t *out, const mr_node *node, const char *name, int count,
                           int64_t least, int64_t otherwise, mr_error *err)
{
    const mr_attr *attr = mr_node_attr(node, name);
    const bool given = attr && attr->type == MR_ATTR_INTS && attr->count > 0;
    if (given && attr->count != (size_t)count)
        return mr_fail(err, MR_INVALID, "%s has %zu values where the input needs %d", name,
                       attr->count, count);
    for (int i = 0; i < count; i++) {
        out[i] = given ? attr->ints[i] : otherwise;
        if (given && (out[i] < least || out[i] > MAX_ATTRIBUTE))
            return mr_fail(err, MR_INVALID, "%s holds %" PRId64 ", which is out of range", name,
                           out[i]);
    }
    return MR_OK;
}

static mr_status read_kernel(int64_t *sizes, const mr_node *node, int rank, const int64_t *kernel,
                             mr_error *err)
{
    MR_TRY(read_list(sizes, node, "kernel_shape", rank, 1, MR_UNKNOWN, err));
    if (!kernel)
        return sizes[0] < 0 ? mr_fail(err, MR_INVALID, "kernel_shape is missing") : MR_OK;
    for (int i = 0; i < rank; i++) {
        if (kernel[i] < 0)
            continue;
        if (kernel[i] == 0 || kernel[i] > MAX_ATTRIBUTE)
            return mr_fail(err, MR_INVALID, "a kernel cannot have the size %" PRId64, kernel[i]);
        if (sizes[i] >= 0 && sizes[i] != kernel[i])
            return mr_fail(err, MR_INVALID,
                           "kernel_shape has %" PRId64 " where the weights have %" PRId64, sizes[i],
                           kernel[i]);
        sizes[i] = kernel[i];
    }
    return MR_OK;
}

/* Sets all but `out`, with the image's sizes as `in`. */
static mr_status read_axes(mr_window *window, auto_pad *mode, const mr_node *node,
                           const mr_shape *image, const int64_t *kernel, mr_error *err)
{
    const int rank = image->rank - 2;
    if (rank < 1)
        return mr_fail(err, MR_INVALID, "the input %s needs batch, channel and spatial axes",
                       mr_shape_label(image).text);
    int64_t sizes[MR_MAX_RANK] = {0};
    int64_t strides[MR_MAX_RANK] = {0};
    int64_t dilations[MR_MAX_RANK] = {0};
    int64_t pads[2 * MR_MAX_RANK] = {0};
    MR_TRY(read_auto_pad(mode, node, err));
    MR_TRY(read_kernel(sizes, node, rank, kernel, err));
    MR_TRY(read_list(strides, node, "strides", rank, 1, 1, err));
    MR_TRY(read_list(dilations, node, "dilations", rank, 1, 1, err));
    if (*mode == PAD_NOTSET)
        MR_TRY(read_list(pads, node, "pads", 2 * rank, 0, 0, err));
    window->rank = rank;
    for (int i = 0; i < rank; i++) {
        if (image->dims[i + 2] > MAX_SIZE || sizes[i] * dilations[i] > MAX_SIZE)
            return mr_fail(err, MR_INVALID, "spatial axis %d is too large", i);
        window->axes[i] = (mr_window_axis){.in = image->dims[i + 2],
                                           .out = MR_UNKNOWN,
                                           .kernel = sizes[i],
                                           .stride = strides[i],
                                           .dilation = dilations[i],
                                           .pad_begin = pads[i],
                                           .pad_end = pads[rank + i]};
    }
    return MR_OK;
}

static mr_status count_positions(mr_window *window, mr_error *err)
{
    mr_shape in = {.rank = window->rank};
    mr_shape out = in;
    mr_shape kernel = in;
    for (int i = 0; i < window->rank; i++) {
        in.dims[i] = window->axes[i].in;
        out.dims[i] = window->axes[i].out;
        kernel.dims[i] = window->axes[i].kernel;
    }
    window->in_count = mr_shape_count(&in);
    window->out_count = mr_shape_count(&out);
    window->tap_count = mr_shape_count(&kernel);
    if (window->tap_count < 0 && mr_shape_known(&kernel))
        return mr_fail(err, MR_INVALID, "the kernel %s is too large", mr_shape_label(&kernel).text);
    return MR_OK;
}

static int64_t extent_of(const mr_window_axis *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* SAME_UPPER puts an odd element of padding at the end, and all else at the beginning. */
static void split_padding(mr_window_axis *axis, int64_t total, auto_pad mode)
{
    axis->pad_begin = mode == PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

static mr_status slide(mr_window_axis *axis, auto_pad mode, bool ceil_mode, mr_error *err)
{
    const bool same = mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER;
    if (axis->kernel < 0)
        return MR_OK;
    const int64_t extent = extent_of(axis);
    if (axis->in < 0) {
        if (axis->stride == 1 && (same || axis->pad_begin + axis->pad_end == extent - 1))
            axis->out = axis->in;
        return MR_OK;
    }
    if (same) {
        axis->out = mr_ceil_div(axis->in, axis->stride);
        split_padding(axis, mr_max((axis->out - 1) * axis->stride + extent - axis->in, 0), mode);
        return MR_OK;
    }
    const int64_t padded = axis->in + axis->pad_begin + axis->pad_end;
    const int64_t room = padded - extent + (ceil_mode ? axis->stride - 1 : 0);
    if (room < 0)
        return mr_fail(err, MR_INVALID,
                       "a window of %" PRId64 " does not fit a padded input of %" PRId64, extent,
                       padded);
    axis->out = room / axis->stride + 1;
    /* Rounding up never adds a window that starts beyond the image. */
    if (ceil_mode && (axis->out - 1) * axis->stride >= axis->in + axis->pad_begin)
        axis->out--;
    return MR_OK;
}

mr_status mr_window_read(mr_window *out, const mr_node *node, const mr_shape *image,
                         const int64_t *kernel, mr_error *err)
{
    auto_pad mode = PAD_NOTSET;
    MR_TRY(read_axes(out, &mode, node, image, kernel, err));
    for (int i = 0; i < out->rank; i++)
        MR_TRY(slide(&out->axes[i], mode, mr_node_int(node, "ceil_mode", 0) != 0, err));
    return count_positions(out, err);
}

/* `wanted` is the size that output_shape asks for, or negative. */
static mr_status slide_transposed(mr_window_axis *axis, auto_pad mode, int64_t extra,
                                  int64_t wanted, mr_error *err)
{
    axis->out = axis->in;
    axis->in = wanted;
    if (axis->out < 0 || axis->kernel < 0)
        return MR_OK;
    int64_t stretched = 0;
    if (!mr_mul(&stretched, axis->out, axis->stride) || stretched > MAX_SIZE)
        return mr_fail(err, MR_INVALID, "the result is too large");
    const int64_t full = stretched - axis->stride + extent_of(axis) + extra;
    if (wanted < 0 && (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER))
        wanted = stretched;
    if (wanted >= 0) {
        /* A result larger than the windows cover grows at its end. */
        split_padding(axis, mr_max(full - wanted, 0), mode);
        axis->pad_end = full - wanted - axis->pad_begin;
    }
    axis->in = full - axis->pad_begin - axis->pad_end;
    return axis->in < 0 ? mr_fail(err, MR_INVALID, "the pads are larger than the result") : MR_OK;
}

mr_status mr_window_read_transposed(mr_window *out, const mr_node *node, const mr_shape *image,
                                    const int64_t *kernel, mr_error *err)
{
    auto_pad mode = PAD_NOTSET;
    MR_TRY(read_axes(out, &mode, node, image, kernel, err));
    /* Some exporters put the batch and the channels into output_shape too. */
    const mr_attr *shape = mr_node_attr(node, "output_shape");
    const int skip = shape && shape->count == (size_t)image->rank ? 2 : 0;
    int64_t wanted[MR_MAX_RANK] = {0};
    int64_t extra[MR_MAX_RANK] = {0};
    MR_TRY(read_list(wanted, node, "output_shape", out->rank + skip, 0, MR_UNKNOWN, err));
    MR_TRY(read_list(extra, node, "output_padding", out->rank, 0, 0, err));
    for (int i = 0; i < out->rank; i++)
        MR_TRY(slide_transposed(&out->axes[i], mode, extra[i], wanted[skip + i], err));
    return count_positions(out, err);
}

mr_shape mr_window_shape(const mr_window *window, int64_t batch, int64_t channels)
{
    mr_shape shape = {window->rank + 2, {batch, channels}};
    for (int i = 0; i < window->rank; i++)
        shape.dims[i + 2] = window->axes[i].out;
    return shape;
}

int64_t mr_window_source(const mr_window *window, int64_t position, int64_t tap)
{
    int64_t source = 0;
    int64_t stride = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        const mr_window_axis *axis = &window->axes[i];
        const int64_t at = position % axis->out * axis->stride - axis->pad_begin +
                           tap % axis->kernel * axis->dilation;
        if (at < 0 || at >= axis->in)
            return -1;
        source += at * stride;
        stride *= axis->in;
        position /= axis->out;
        tap /= axis->kernel;
    }
    return source;
}

/* How many taps of an output lie before the input position `limit`. */
static int64_t taps_before(const mr_window_axis *axis, int64_t position, int64_t limit)
{
    const int64_t distance = mr_max(limit - (position * axis->stride - axis->pad_begin), 0);
    return mr_min(axis->dilation == 1 ? distance : mr_ceil_div(distance, axis->dilation),
                  axis->kernel);
}

void mr_window_taps(int64_t *first, int64_t *end, const mr_window_axis *axis, int64_t position)
{
    *first = taps_before(axis, position, 0);
    *end = taps_before(axis, position, axis->in);
}

int64_t mr_window_padded_taps(const mr_window_axis *axis, int64_t position)
{
    return taps_before(axis, position, axis->in + axis->pad_end);
}

mr_status mr_window_convolve(mr_window *window, mr_shape *result, const mr_node *node,
                             const mr_shape *x, const mr_shape *w, const mr_shape *bias,
                             mr_error *err)
{
    if (w->rank != x->rank)
        return mr_fail(err, MR_INVALID, "the input %s and the weights %s differ in rank",
                       mr_shape_label(x).text, mr_shape_label(w).text);
    MR_TRY(mr_window_read(window, node, x, w->dims + 2, err));
    const int64_t group = mr_node_int(node, "group", 1);
    const int64_t channels = x->dims[1];
    const int64_t filters = w->dims[0];
    if (group < 1 || (filters >= 0 && filters % group != 0) ||
        (channels >= 0 &&
         (channels % group != 0 || (w->dims[1] >= 0 && w->dims[1] != channels / group))))
        return mr_fail(err, MR_INVALID,
                       "the weights %s do not fit the channels of the input %s with group %" PRId64,
                       mr_shape_label(w).text, mr_shape_label(x).text, group);
    if (bias &&
        (bias->rank != 1 || (filters >= 0 && bias->dims[0] >= 0 && bias->dims[0] != filters)))
        return mr_fail(err, MR_INVALID, "the bias %s does not fit the weights %s",
                       mr_shape_label(bias).text, mr_shape_label(w).text);
    *result = mr_window_shape(window, x->dims[0], filters);
    return MR_OK;
}
