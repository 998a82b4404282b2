/* Operators on an image's patches, one column for each place of a window (engine/kernels/window.h):
 * adding such columns back into an image, and convolving patches whose taps have been moved. */
#include <inttypes.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/kernels/window.h"
#include "engine/op/loops/number.h"
#include "engine/op/loops/product.h"
#include "engine/op/loops/walk.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/onnx/interpolate.h"

static mr_status read_columns(mr_window *window, mr_shape *image, const mr_call *call,
                              mr_error *err)
{
    const int64_t *x = call->in[0]->shape.dims;
    mr_shape size;
    mr_shape block;
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 3, err));
    MR_TRY(mr_call_shape(&size, call, NULL, 1, err));
    MR_TRY(mr_call_shape(&block, call, NULL, 2, err));
    if (size.rank < 0 || block.rank < 0)
        return mr_shape_blank(image, MR_UNKNOWN, err);
    MR_TRY(mr_expect_shape(call, 2, (mr_shape){1, {size.rank}}, err));
    *image = (mr_shape){2, {x[0], MR_UNKNOWN}};
    MR_TRY(mr_shape_append(image, &size, 0, size.rank, err));
    MR_TRY(mr_window_read(window, call->node, image, block.dims, err));
    if (window->tap_count > 0 && x[1] >= 0)
        image->dims[1] = x[1] / window->tap_count;
    mr_shape columns = {3, {x[0], 0, window->out_count}};
    MR_TRY(mr_dim_times(&columns.dims[1], image->dims[1], window->tap_count, err));
    return mr_expect_shape(call, 0, columns, err);
}

static mr_status infer_columns(mr_call *call, mr_error *err)
{
    mr_window window;
    return read_columns(&window, &call->out[0]->shape, call, err);
}

static mr_status run_columns(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const mr_dtype wide = mr_wide_dtype(y->dtype);
    mr_window window = {0};
    mr_shape image;
    mr_array totals;
    MR_TRY(read_columns(&window, &image, call, err));
    MR_TRY(mr_scratch_array(&totals, call, wide, &y->shape, err));
    memset(totals.data, 0, (size_t)mr_array_bytes(&totals));
    const int64_t planes = y->shape.dims[0] * y->shape.dims[1];
    const int64_t per_plane = mr_shape_count(&x->shape) / planes;
    for (int64_t i = 0; window.out_count > 0 && i < per_plane; i++) {
        const int64_t pixel = mr_window_source(&window, i % window.out_count, i / window.out_count);
        for (int64_t plane = 0; pixel >= 0 && plane < planes; plane++) {
            mr_number *total = (mr_number *)totals.data + plane * window.in_count + pixel;
            *total = mr_binary_apply(&mr_binary_add, wide, *total,
                                     mr_number_load(x, plane * per_plane + i));
        }
    }
    mr_convert(y->data, y->dtype, totals.data, wide, mr_shape_count(&y->shape));
    return MR_OK;
}

enum {
    IMAGE,
    FILTERS,
    OFFSETS,
    BIAS,
    MASK
};

static mr_status supports_deformed(const mr_call *call, mr_error *err)
{
    if (call->in[IMAGE]->shape.rank > 2 + MR_MAX_TAP_AXES)
        return mr_fail(err, MR_UNSUPPORTED, "more than %d spatial axes", MR_MAX_TAP_AXES);
    return MR_OK;
}

static mr_status read_deformed(mr_window *window, mr_shape *result, const mr_call *call,
                               mr_error *err)
{
    const mr_shape *x = &call->in[IMAGE]->shape;
    const mr_array *bias = mr_call_input(call, BIAS);
    const int64_t groups = mr_node_int(call->node, "offset_group", 1);
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    MR_TRY(mr_window_convolve(window, result, call->node, x, &call->in[FILTERS]->shape,
                              bias ? &bias->shape : NULL, err));
    if (groups < 1 || (x->dims[1] >= 0 && x->dims[1] % groups != 0))
        return mr_fail(err, MR_INVALID, "offset_group=%" PRId64 " does not suit %s", groups,
                       mr_shape_label(x).text);
    mr_shape shape = *result;
    MR_TRY(mr_dim_times(&shape.dims[1], groups, window->tap_count, err));
    MR_TRY(mr_expect_shape(call, MASK, shape, err));
    MR_TRY(mr_dim_times(&shape.dims[1], shape.dims[1], window->rank, err));
    return mr_expect_shape(call, OFFSETS, shape, err);
}

static mr_status infer_deformed(mr_call *call, mr_error *err)
{
    mr_window window;
    return read_deformed(&window, &call->out[0]->shape, call, err);
}

typedef struct deformation {
    const mr_call *call;
    mr_window window;
    const double *images;
    mr_array patches; /* [batch, channel, tap, place] */
} deformation;

/* An item is one tap at one place, for the channels of one image that share their offsets. */
static void read_patches(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const deformation *job = context;
    const mr_window *window = &job->window;
    const mr_shape *x = &job->call->in[IMAGE]->shape;
    const mr_array *mask = mr_call_input(job->call, MASK);
    const int64_t channels = x->dims[1] / mr_node_int(job->call->node, "offset_group", 1);
    const int64_t places = window->out_count;
    const int64_t per_plane = window->tap_count * places;
    for (int64_t item = begin; item < end; item++) {
        double point[MR_MAX_TAP_AXES];
        int64_t place = item % places;
        int64_t tap = item / places;
        for (int k = window->rank - 1; k >= 0; k--) {
            const mr_window_axis *axis = &window->axes[k];
            const int64_t moved = (item / places * window->rank + k) * places + item % places;
            point[k] = (double)(place % axis->out * axis->stride - axis->pad_begin +
                                tap % axis->kernel * axis->dilation) +
                       mr_number_load(job->call->in[OFFSETS], moved).real;
            place /= axis->out;
            tap /= axis->kernel;
        }
        mr_taps taps;
        mr_taps_at(&taps, point, x->dims + 2, window->rank, (mr_interpolator){0});
        const double weight = mask ? mr_number_load(mask, item).real : 1;
        for (int64_t plane = item / per_plane * channels; plane < (item / per_plane + 1) * channels;
             plane++)
            mr_set_double(job->patches.data, job->patches.dtype,
                          plane * per_plane + item % per_plane,
                          weight * mr_taps_read(&taps, job->images + plane * window->in_count));
    }
}

static mr_status run_deformed(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const mr_array *bias = mr_call_input(call, BIAS);
    const int64_t groups = mr_node_int(call->node, "group", 1);
    const int64_t *x = call->in[IMAGE]->shape.dims;
    deformation job = {.call = call};
    mr_shape result;
    MR_TRY(read_deformed(&job.window, &result, call, err));
    const mr_around at = mr_shape_around(&result, 1);
    MR_TRY(mr_input_as(&job.images, call, IMAGE, MR_F64, err));
    MR_TRY(mr_scratch_array(&job.patches, call, y->dtype,
                            &(mr_shape){4, {x[0], x[1], job.window.tap_count, at.inner}}, err));
    mr_pool_for(call->runtime->pool, mr_shape_count(&call->in[OFFSETS]->shape) / job.window.rank,
                64 + 16 * x[1], read_patches, &job);

    const int64_t depth = x[1] / groups * job.window.tap_count;
    const mr_array filters = {.dtype = y->dtype,
                              .shape = {3, {groups, at.length / groups, depth}},
                              .data = call->in[FILTERS]->data};
    for (int64_t image = 0; image < at.outer; image++) {
        const mr_array patches = {.dtype = y->dtype,
                                  .shape = {3, {groups, depth, at.inner}},
                                  .data =
                                      mr_element(&job.patches, image * groups * depth * at.inner)};
        mr_array sums;
        MR_TRY(mr_loop_product(&sums, &filters, &patches, call, err));
        for (int64_t i = 0; i < at.length * at.inner; i++)
            mr_set_double(y->data, y->dtype, image * at.length * at.inner + i,
                          mr_number_load(&sums, i).real +
                              (bias ? mr_number_load(bias, i / at.inner).real : 0));
    }
    return MR_OK;
}

const mr_op mr_ops_patches[] = {
    {.name = "Col2Im",
     .since = 18,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = "dilations:I pads:I strides:I",
     .dtypes = MR_NUMBERS | MR_ONLY(MR_BOOL),
     .infer = infer_columns,
     .run = run_columns},
    {.name = "DeformConv",
     .since = 19,
     .min_inputs = 3,
     .max_inputs = 5,
     .attrs = "dilations:I group:i kernel_shape:I offset_group:i pads:I strides:I",
     .dtypes = MR_FLOATS,
     .flags = MR_OP_WIDENS,
     .supports = supports_deformed,
     .infer = infer_deformed,
     .run = run_deformed},
    {0},
};
