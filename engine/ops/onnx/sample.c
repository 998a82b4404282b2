/* Operators that read an image at points given as data (engine/ops/onnx/interpolate.h), in float64.
 */
#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/walk.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/onnx/interpolate.h"

/* The last two are the names that the first and third had before opset 20. */
static const char *const interpolations[] = {"linear",   "nearest", "cubic",
                                             "bilinear", "bicubic", NULL};
static const char *const outsides[] = {"zeros", "border", "reflection", NULL};

static mr_status supports_grid(const mr_call *call, mr_error *err)
{
    if (call->in[0]->shape.rank > 2 + MR_MAX_TAP_AXES)
        return mr_fail(err, MR_UNSUPPORTED, "more than %d spatial axes", MR_MAX_TAP_AXES);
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
    const double value = mr_get_double(grid->data, grid->dtype, index);
    const int64_t span = size - align_corners;
    if (grid->dtype == MR_F64)
        return ((value + 1) * (double)span - !align_corners) / 2;
    return (((float)value + 1) * (float)span - (float)!align_corners) / 2;
}

typedef struct grid_job {
    const mr_call *call;
    const double *images;
    mr_interpolator how;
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
        double point[MR_MAX_TAP_AXES];
        mr_taps taps;
        for (int axis = 0; axis < rank; axis++)
            point[axis] = pixel_of(job->call->in[1], (i + 1) * rank - 1 - axis, x->dims[2 + axis],
                                   job->how.align_corners);
        mr_taps_at(&taps, point, x->dims + 2, rank, job->how);
        for (int64_t plane = i / points * x->dims[1]; plane < (i / points + 1) * x->dims[1];
             plane++)
            mr_set_double(y->data, y->dtype, plane * points + i % points,
                          mr_taps_read(&taps, job->images + plane * pixels));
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
        mr_set_double(y->data, y->dtype, position++, sum);
    } while (mr_index_next(index, y->shape.dims, y->shape.rank) && !mr_should_stop(64));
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
    {0},
};
