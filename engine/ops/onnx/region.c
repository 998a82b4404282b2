/* Pooling regions of interest to a fixed grid of bins: between pixels, or on whole ones. */
#include <inttypes.h>
#include <math.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/number.h"
#include "engine/op/loops/walk.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/onnx/interpolate.h"

static const char *const poolings[] = {"avg", "max", NULL};
static const char *const origins[] = {"half_pixel", "output_half_pixel", NULL};

static mr_status supports_regions(const mr_call *call, mr_error *err)
{
    MR_TRY(mr_supports_choice(call, "mode", poolings, err));
    return mr_supports_choice(call, "coordinate_transformation_mode", origins, err);
}

static mr_status infer_regions(mr_call *call, mr_error *err)
{
    const int64_t height = mr_node_int(call->node, "output_height", 1);
    const int64_t width = mr_node_int(call->node, "output_width", 1);
    MR_TRY(mr_call_same_types(call, 0, 2, err));
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 4, err));
    MR_TRY(mr_expect(call, 2, MR_INDEX_TYPES, 1, err));
    const int64_t count = call->in[2]->shape.dims[0];
    MR_TRY(mr_expect_shape(call, 1, (mr_shape){2, {count, 4}}, err));
    if (height < 1 || width < 1)
        return mr_fail(err, MR_INVALID, "output_height and output_width must be positive");
    call->out[0]->shape = (mr_shape){4, {count, call->in[0]->shape.dims[1], height, width}};
    return MR_OK;
}

static mr_status read_image_index(int64_t *out, const mr_call *call, int slot, int64_t position,
                                  mr_error *err)
{
    *out = mr_get_int(call->in[slot]->data, call->in[slot]->dtype, position);
    if (*out < 0 || *out >= call->in[0]->shape.dims[0])
        return mr_fail(err, MR_INVALID, "the batch index %" PRId64 " is out of range", *out);
    return MR_OK;
}

/* A region's bins, along the rows and along the columns. */
typedef struct region {
    const double *image;
    double start[2];
    double bin[2];
    int64_t samples[2];
} region;

static mr_status read_region(region *out, const mr_call *call, int64_t index, mr_error *err)
{
    enum {
        MAX_SAMPLES = 1 << 12
    };
    const mr_array *boxes = call->in[1];
    const double scale = mr_node_float(call->node, "spatial_scale", 1);
    const int64_t ratio = mr_node_int(call->node, "sampling_ratio", 0);
    const bool centred =
        call->node->opset >= 16 && mr_choice(call, "coordinate_transformation_mode", origins) == 0;
    for (int axis = 0; axis < 2; axis++) {
        const double start = mr_get_double(boxes->data, boxes->dtype, 4 * index + 1 - axis) * scale;
        const double size =
            mr_get_double(boxes->data, boxes->dtype, 4 * index + 3 - axis) * scale - start;
        out->start[axis] = centred ? start - 0.5 : start;
        out->bin[axis] =
            (centred || size > 1 ? size : 1) / (double)call->out[0]->shape.dims[2 + axis];
        const double samples = ratio > 0 ? (double)ratio : ceilf((float)out->bin[axis]);
        if (!isfinite(size) || samples > MAX_SAMPLES)
            return mr_fail(err, MR_LIMIT,
                           "region %" PRId64 " needs more than %d samples along a bin", index,
                           MAX_SAMPLES);
        out->samples[axis] = samples > 0 ? (int64_t)samples : 0;
    }
    return MR_OK;
}

/* As fmax, which however may choose either of two zeros. */
static double greater(double so_far, double next)
{
    return next >= so_far ? next : so_far;
}

/* ONNX defines the maximum over the weighted pixels, not over the interpolated values. */
static double greatest_tap(const mr_taps *taps, const double *image)
{
    double greatest = taps->count > 0 ? -INFINITY : 0;
    for (int i = 0; i < taps->count; i++)
        greatest = greater(greatest, taps->weights[i] * image[taps->offsets[i]]);
    return greatest;
}

/* Pools one bin of every channel into `totals`. */
static void pool_bin(double *totals, const region *box, const int64_t *bin, const int64_t *dims,
                     bool maximum)
{
    const int64_t count = box->samples[0] * box->samples[1];
    for (int64_t channel = 0; channel < dims[1]; channel++)
        totals[channel] = maximum && count > 0 ? -INFINITY : 0;
    for (int64_t i = 0; i < count && !mr_should_stop(64 + 16 * dims[1]); i++) {
        const int64_t sample[] = {i / box->samples[1], i % box->samples[1]};
        double point[2];
        bool inside = true;
        for (int axis = 0; axis < 2; axis++) {
            const double within = ((double)sample[axis] + 0.5) / (double)box->samples[axis];
            point[axis] = box->start[axis] + ((double)bin[axis] + within) * box->bin[axis];
            inside &= point[axis] >= -1 && point[axis] <= (double)dims[2 + axis];
        }
        mr_taps taps;
        mr_taps_at(&taps, point, dims + 2, 2,
                   (mr_interpolator){MR_INTERPOLATE_LINEAR, MR_OUTSIDE_BORDER, true});
        taps.count = inside ? taps.count : 0;
        for (int64_t channel = 0; channel < dims[1]; channel++) {
            const double *plane = box->image + channel * (dims[2] * dims[3]);
            if (maximum)
                totals[channel] = greater(totals[channel], greatest_tap(&taps, plane));
            else
                totals[channel] += mr_taps_read(&taps, plane) / (double)count;
        }
    }
}

static mr_status run_regions(mr_call *call, mr_error *err)
{
    const int64_t *dims = call->in[0]->shape.dims;
    const mr_array *y = call->out[0];
    const mr_around at = mr_shape_around(&y->shape, 1);
    const bool maximum = mr_choice(call, "mode", poolings) == 1;
    const double *images = NULL;
    mr_array totals;
    MR_TRY(mr_input_as(&images, call, 0, MR_F64, err));
    MR_TRY(mr_scratch_array(&totals, call, MR_F64, &(mr_shape){1, {at.length}}, err));
    for (int64_t index = 0; index < at.outer; index++) {
        int64_t image = 0;
        MR_TRY(read_image_index(&image, call, 2, index, err));
        region box = {.image = images + image * mr_shape_product(&call->in[0]->shape, 1, 4)};
        MR_TRY(read_region(&box, call, index, err));
        for (int64_t i = 0; i < at.inner; i++) {
            const int64_t bin[] = {i / y->shape.dims[3], i % y->shape.dims[3]};
            MR_TRY(mr_budget_check(err));
            pool_bin(totals.data, &box, bin, dims, maximum);
            for (int64_t channel = 0; channel < at.length; channel++)
                mr_set_double(y->data, y->dtype, (index * at.length + channel) * at.inner + i,
                              ((const double *)totals.data)[channel]);
        }
    }
    return MR_OK;
}

static mr_status infer_whole_regions(mr_call *call, mr_error *err)
{
    mr_shape bins;
    MR_TRY(mr_call_same_types(call, 0, 2, err));
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 4, err));
    MR_TRY(mr_expect_shape(call, 1, (mr_shape){2, {MR_UNKNOWN, 5}}, err));
    MR_TRY(mr_call_shape(&bins, call, "pooled_shape", -1, err));
    if (bins.rank != 2)
        return mr_fail(err, MR_INVALID, "pooled_shape must have 2 entries");
    call->out[0]->shape = (mr_shape){
        4, {call->in[1]->shape.dims[0], call->in[0]->shape.dims[1], bins.dims[0], bins.dims[1]}};
    return MR_OK;
}

/* The pixels [range[0], range[1]) of one bin along an axis, rounded outwards in float32. */
static void whole_bin(int64_t *range, const mr_call *call, const int64_t *index, int axis)
{
    const float scale = mr_node_float(call->node, "spatial_scale", 1);
    const int64_t corner = 5 * index[0] + (axis == 2 ? 2 : 1);
    const float first = roundf((float)mr_number_load(call->in[1], corner).real * scale);
    const float last = roundf((float)mr_number_load(call->in[1], corner + 2).real * scale);
    const float bin = fmaxf(last - first + 1, 1) / (float)call->out[0]->shape.dims[axis];
    const float edges[] = {floorf((float)index[axis] * bin), ceilf((float)(index[axis] + 1) * bin)};
    for (int i = 0; i < 2; i++)
        range[i] = (int64_t)fmin(fmaxf(first + edges[i], 0),
                                 fmin((double)call->in[0]->shape.dims[axis], 0x1p62));
}

static mr_status run_whole_regions(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const int64_t *dims = x->shape.dims;
    int64_t index[4] = {0};
    int64_t position = 0;
    do {
        int64_t image = 0;
        int64_t rows[2];
        int64_t columns[2];
        MR_TRY(read_image_index(&image, call, 1, 5 * index[0], err));
        whole_bin(rows, call, index, 2);
        whole_bin(columns, call, index, 3);
        if (mr_should_stop(64 +
                           16 * mr_max(rows[1] - rows[0], 0) * mr_max(columns[1] - columns[0], 0)))
            break;
        const bool empty = rows[0] >= rows[1] || columns[0] >= columns[1];
        double greatest = empty ? 0 : -INFINITY;
        for (int64_t row = rows[0]; !empty && row < rows[1]; row++) {
            const int64_t start = ((image * dims[1] + index[1]) * dims[2] + row) * dims[3];
            for (int64_t column = columns[0]; column < columns[1]; column++)
                greatest = greater(greatest, mr_number_load(x, start + column).real);
        }
        mr_set_double(y->data, y->dtype, position++, greatest);
    } while (mr_index_next(index, y->shape.dims, 4));
    return MR_OK;
}

const mr_op mr_ops_region[] = {
    {.name = "RoiAlign",
     .since = 10,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = "coordinate_transformation_mode:s mode:s output_height:i output_width:i "
              "sampling_ratio:i spatial_scale:f",
     .dtypes = MR_FLOATS,
     .supports = supports_regions,
     .infer = infer_regions,
     .run = run_regions,
     MR_DOMAINS({MR_OPERAND(2), MR_INDICES})},
    {.name = "MaxRoiPool",
     .since = 1,
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = "pooled_shape:I spatial_scale:f",
     .dtypes = MR_FLOATS,
     .infer = infer_whole_regions,
     .run = run_whole_regions},
    {0},
};
