/* Operators that read an image at points given as data (engine/stencil.h), in float64. */
#include <inttypes.h>
#include <math.h>

#include "engine/convert.h"
#include "engine/loops/walk.h"
#include "engine/rules.h"
#include "engine/stencil.h"

/* The last two are the names that the first and third had before opset 20. */
static const char *const interpolations[] = {"linear",   "nearest", "cubic",
                                             "bilinear", "bicubic", NULL};
static const char *const outsides[] = {"zeros", "border", "reflection", NULL};

static mr_status supports_grid(const mr_call *call, mr_error *err)
{
    if (call->in[0]->shape.rank > 2 + MR_STENCIL_AXES)
        return mr_fail(err, MR_UNSUPPORTED, "more than %d spatial axes", MR_STENCIL_AXES);
    MR_TRY(mr_supports_choice(call, "mode", interpolations, err));
    return mr_supports_choice(call, "padding_mode", outsides, err);
}

static mr_status infer_grid(mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    mr_shape grid;
    MR_TRY(mr_expect_min_rank(call, 0, 3, err));
    MR_TRY(mr_shape_blank(&grid, x->rank, err));
    grid.dims[0] = x->dims[0];
    grid.dims[x->rank - 1] = x->rank - 2;
    MR_TRY(mr_expect(call, 1, MR_FLOATS, MR_ANY_SHAPE, err));
    MR_TRY(mr_expect_shape(call, 1, grid, err));
    call->out[0]->shape = (mr_shape){2, {x->dims[0], x->dims[1]}};
    return mr_shape_append(&call->out[0]->shape, &call->in[1]->shape, 1, x->rank - 1, err);
}

/* From [-1, 1] to pixels, in the grid's own precision: that decides ties for the nearest one. */
static double pixel_of(const mr_array *grid, int64_t index, int64_t size, bool align_corners)
{
    const double value = mr_load_double(grid->data, grid->dtype, index);
    const int64_t span = size - align_corners;
    if (grid->dtype == MR_F64)
        return ((value + 1) * (double)span - !align_corners) / 2;
    return (((float)value + 1) * (float)span - (float)!align_corners) / 2;
}

typedef struct grid_job {
    const mr_call *call;
    const double *images;
    mr_sampling how;
} grid_job;

static void sample_points(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const grid_job *job = context;
    const mr_shape *x = &job->call->in[0]->shape;
    const mr_array *y = job->call->out[0];
    const int rank = x->rank - 2;
    const int64_t pixels = mr_shape_around(x, 1).inner;
    const int64_t points = mr_shape_around(&y->shape, 1).inner;
    for (int64_t i = begin; i < end; i++) {
        double point[MR_STENCIL_AXES];
        mr_stencil stencil;
        for (int axis = 0; axis < rank; axis++)
            point[axis] = pixel_of(job->call->in[1], (i + 1) * rank - 1 - axis, x->dims[2 + axis],
                                   job->how.align_corners);
        mr_stencil_at(&stencil, point, x->dims + 2, rank, job->how);
        for (int64_t plane = i / points * x->dims[1]; plane < (i / points + 1) * x->dims[1];
             plane++)
            mr_store_double(y->data, y->dtype, plane * points + i % points,
                            mr_stencil_read(&stencil, job->images + plane * pixels));
    }
}

static mr_status run_grid(mr_call *call, mr_error *err)
{
    static const mr_interpolation meanings[] = {MR_INTERPOLATE_LINEAR, MR_INTERPOLATE_NEAREST,
                                                MR_INTERPOLATE_CUBIC, MR_INTERPOLATE_LINEAR,
                                                MR_INTERPOLATE_CUBIC};
    const mr_around y = mr_shape_around(&call->out[0]->shape, 1);
    grid_job job = {.call = call,
                    .how = {meanings[mr_choice(call, "mode", interpolations)],
                            (mr_outside)mr_choice(call, "padding_mode", outsides),
                            mr_node_int(call->node, "align_corners", 0) != 0}};
    MR_TRY(mr_input_as(&job.images, call, 0, MR_F64, err));
    mr_pool_for(call->runtime->pool, y.outer * y.inner, 64 * y.length, sample_points, &job);
    return MR_OK;
}

static mr_status infer_affine(mr_call *call, mr_error *err)
{
    mr_shape size;
    MR_TRY(mr_call_shape(&size, call, NULL, 1, err));
    if (size.rank < 0)
        return MR_OK;
    const int rank = size.rank - 2;
    if (rank != 2 && rank != 3)
        return mr_fail(err, MR_INVALID, "the size must have 4 or 5 entries");
    MR_TRY(mr_expect_shape(call, 0, (mr_shape){3, {size.dims[0], rank, rank + 1}}, err));
    mr_shape *shape = &call->out[0]->shape;
    *shape = (mr_shape){1, {call->in[0]->shape.dims[0]}};
    MR_TRY(mr_shape_append(shape, &size, 2, size.rank, err));
    shape->dims[shape->rank++] = rank;
    return MR_OK;
}

static mr_status run_affine(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const int rank = y->shape.rank - 2;
    const bool align_corners = mr_node_int(call->node, "align_corners", 0) != 0;
    const double *theta = NULL;
    MR_TRY(mr_input_as(&theta, call, 0, MR_F64, err));
    int64_t index[MR_MAX_RANK] = {0};
    int64_t position = 0;
    do {
        const double *row = theta + (index[0] * rank + index[rank + 1]) * (rank + 1);
        double sum = row[rank];
        for (int k = 0; k < rank; k++) {
            const int64_t span = y->shape.dims[rank - k] - align_corners;
            const double doubled = (double)(2 * index[rank - k] + !align_corners);
            sum += row[k] * (span == 0 ? -1 : doubled / (double)span - 1);
        }
        mr_store_double(y->data, y->dtype, position++, sum);
    } while (mr_index_next(index, y->shape.dims, y->shape.rank));
    return MR_OK;
}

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
        MOST_SAMPLES = 1 << 12
    };
    const mr_array *boxes = call->in[1];
    const double scale = mr_node_float(call->node, "spatial_scale", 1);
    const int64_t ratio = mr_node_int(call->node, "sampling_ratio", 0);
    const bool centred =
        call->node->opset >= 16 && mr_choice(call, "coordinate_transformation_mode", origins) == 0;
    for (int axis = 0; axis < 2; axis++) {
        const double start =
            mr_load_double(boxes->data, boxes->dtype, 4 * index + 1 - axis) * scale;
        const double size =
            mr_load_double(boxes->data, boxes->dtype, 4 * index + 3 - axis) * scale - start;
        out->start[axis] = centred ? start - 0.5 : start;
        out->bin[axis] =
            (centred || size > 1 ? size : 1) / (double)call->out[0]->shape.dims[2 + axis];
        const double samples = ratio > 0 ? (double)ratio : ceilf((float)out->bin[axis]);
        if (!isfinite(size) || samples > MOST_SAMPLES)
            return mr_fail(err, MR_LIMIT,
                           "region %" PRId64 " needs more than %d samples along a bin", index,
                           MOST_SAMPLES);
        out->samples[axis] = samples > 0 ? (int64_t)samples : 0;
    }
    return MR_OK;
}

/* ONNX defines the maximum over the weighted pixels, not over the interpolated values. */
static double greatest_tap(const mr_stencil *stencil, const double *image)
{
    double greatest = stencil->count > 0 ? -INFINITY : 0;
    for (int i = 0; i < stencil->count; i++)
        greatest = fmax(greatest, stencil->weights[i] * image[stencil->offsets[i]]);
    return greatest;
}

/* Pools one bin of every channel into `totals`. */
static void pool_bin(double *totals, const region *box, const int64_t *bin, const int64_t *dims,
                     bool maximum)
{
    const int64_t count = box->samples[0] * box->samples[1];
    for (int64_t channel = 0; channel < dims[1]; channel++)
        totals[channel] = maximum && count > 0 ? -INFINITY : 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t sample[] = {i / box->samples[1], i % box->samples[1]};
        double point[2];
        bool inside = true;
        for (int axis = 0; axis < 2; axis++) {
            const double within = ((double)sample[axis] + 0.5) / (double)box->samples[axis];
            point[axis] = box->start[axis] + ((double)bin[axis] + within) * box->bin[axis];
            inside &= point[axis] >= -1 && point[axis] <= (double)dims[2 + axis];
        }
        mr_stencil stencil;
        mr_stencil_at(&stencil, point, dims + 2, 2,
                      (mr_sampling){MR_INTERPOLATE_LINEAR, MR_OUTSIDE_BORDER, true});
        stencil.count = inside ? stencil.count : 0;
        for (int64_t channel = 0; channel < dims[1]; channel++) {
            const double *plane = box->image + channel * dims[2] * dims[3];
            if (maximum)
                totals[channel] = fmax(totals[channel], greatest_tap(&stencil, plane));
            else
                totals[channel] += mr_stencil_read(&stencil, plane) / (double)count;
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
        const int64_t image = mr_load_int(call->in[2]->data, call->in[2]->dtype, index);
        if (image < 0 || image >= dims[0])
            return mr_fail(err, MR_INVALID, "the batch index %" PRId64 " is out of range", image);
        region box = {.image = images + image * dims[1] * dims[2] * dims[3]};
        MR_TRY(read_region(&box, call, index, err));
        for (int64_t i = 0; i < at.inner; i++) {
            const int64_t bin[] = {i / y->shape.dims[3], i % y->shape.dims[3]};
            MR_TRY(mr_call_check_time(call, err));
            pool_bin(totals.data, &box, bin, dims, maximum);
            for (int64_t channel = 0; channel < at.length; channel++)
                mr_store_double(y->data, y->dtype, (index * at.length + channel) * at.inner + i,
                                ((const double *)totals.data)[channel]);
        }
    }
    return MR_OK;
}

const mr_op mr_ops_sample[] = {
    {.name = "GridSample",
     .since = 16,
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = "align_corners:i mode:s padding_mode:s",
     .dtypes = MR_FLOATS,
     .supports = supports_grid,
     .infer = infer_grid,
     .run = run_grid},
    {.name = "AffineGrid",
     .since = 20,
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = "align_corners:i",
     .dtypes = MR_FLOATS,
     .infer = infer_affine,
     .run = run_affine},
    {.name = "RoiAlign",
     .since = 10,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = "coordinate_transformation_mode:s mode:s output_height:i output_width:i "
              "sampling_ratio:i spatial_scale:f",
     .dtypes = MR_FLOATS,
     .supports = supports_regions,
     .infer = infer_regions,
     .run = run_regions},
    {0},
};
