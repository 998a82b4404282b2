/* PyTorch's convolutions, poolings, paddings and resamplings, of one to three spatial axes. */
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/ops/aten/aten.h"

/* The detail of an operator whose name gives the number of its spatial axes. */
typedef struct spatial {
    int axes;
    const char *mode;
} spatial;

/* One entry for each of `count` axes, twice over, as ONNX wants its pads. */
static mr_shape per_axis(mr_composer *c, const char *name, int count, int64_t otherwise)
{
    const mr_shape given = mr_aten_ints(c, name);
    mr_shape list = {.rank = count};
    if (given.rank > 1 && given.rank != count)
        mr_compose_fail(c, MR_INVALID, "'%s' must have %d entries", name, count);
    for (int i = 0; i < 2 * count; i++)
        list.dims[i] = given.rank ? given.dims[i % count % given.rank] : otherwise;
    return list;
}

/* PyTorch takes an image without a batch axis too. */
static const mr_array *batched(mr_composer *c, int axes)
{
    const mr_array *x = c->in[0];
    return x->shape.rank == axes + 1 ? mr_apply2(c, "Unsqueeze", x, mr_aten_list(c, 0)) : x;
}

static const mr_array *unbatched(mr_composer *c, const mr_array *y)
{
    return y->shape.rank > c->in[0]->shape.rank ? mr_apply2(c, "Squeeze", y, mr_aten_list(c, 0))
                                                : y;
}

/* The detail is set if it is always transposed. */
static const mr_array *convolve(mr_composer *c)
{
    const int axes = c->in[1]->shape.rank - 2;
    if (axes < 1 || axes > 3)
        return mr_compose_fail(c, MR_INVALID, "the weight must have 3 to 5 axes");
    const char *word = mr_node_string(c->node, "padding", NULL);
    const mr_shape strides = per_axis(c, "stride", axes, 1);
    const mr_shape dilations = per_axis(c, "dilation", axes, 1);
    const mr_shape pads = word ? (mr_shape){0} : per_axis(c, "padding", axes, 0);
    const mr_shape extra = per_axis(c, "output_padding", axes, 0);
    const char *mode = word && strcmp(word, "same") == 0 ? "SAME_UPPER" : "VALID";
    const mr_attr attrs[] = {MR_INTS_ATTR("strides", strides.dims, axes),
                             MR_INTS_ATTR("dilations", dilations.dims, axes),
                             MR_INT_ATTR("group", mr_aten_int(c, "groups", 1)),
                             word ? (mr_attr)MR_STRING_ATTR("auto_pad", mode)
                                  : (mr_attr)MR_INTS_ATTR("pads", pads.dims, 2 * axes),
                             MR_INTS_ATTR("output_padding", extra.dims, axes)};
    const bool transposed = mr_aten_int(c, "transposed", c->detail != NULL);
    const int count = (int)MR_COUNT(attrs) - !transposed;
    return unbatched(c, mr_apply(c, transposed ? "ConvTranspose" : "Conv",
                                 MR_OPERANDS(batched(c, axes), c->in[1], mr_aten_tensor(c, "bias")),
                                 attrs, count));
}

/* PyTorch counts within a channel, and of a window's NaNs it takes the last. `pooled` has the
 * results of MaxPool with these attributes. */
static const mr_array *places_of_maxima(mr_composer *c, const mr_array *x,
                                        const mr_array *const pooled[2], const mr_attr *attrs,
                                        int count)
{
    if (!mr_shape_known(&x->shape))
        return pooled[1];
    mr_shape plane = x->shape;
    plane.dims[0] = plane.dims[1] = 1;
    const mr_array *places =
        mr_apply2(c, "Mod", pooled[1], mr_literal(c, MR_I64, (double)mr_shape_count(&plane)));
    if (!mr_dtype_is_float(x->dtype))
        return places;
    mr_array *own = mr_compose_table(c, MR_F64, &plane);
    for (int64_t i = own->data ? mr_shape_count(&plane) : 0; i-- > 0;)
        ((double *)own->data)[i] = (double)i;
    const mr_array *marked =
        mr_aten_where(c, mr_apply1(c, "IsNaN", x), own, mr_literal(c, MR_F64, -1));
    const mr_array *last =
        mr_apply_cast(c, mr_apply(c, "MaxPool", MR_OPERANDS(marked), attrs, count), MR_I64);
    return mr_aten_where(c, mr_apply1(c, "IsNaN", pooled[0]), last, places);
}

static const mr_array *pool(mr_composer *c)
{
    const spatial *how = c->detail;
    const int axes = how->axes;
    const bool averages = strcmp(how->mode, "AveragePool") == 0;
    const mr_array *x = batched(c, axes);
    const mr_shape kernel = per_axis(c, "kernel_size", axes, 0);
    const mr_shape strides =
        mr_aten_ints(c, "stride").rank ? per_axis(c, "stride", axes, 1) : kernel;
    const mr_shape dilations = per_axis(c, "dilation", axes, 1);
    mr_shape pads = per_axis(c, "padding", axes, 0);
    int64_t rounds_up = mr_aten_int(c, "ceil_mode", 0);
    const int64_t divisor = mr_aten_int(c, "divisor_override", 0);
    const mr_attr attrs[] = {
        MR_INTS_ATTR("kernel_shape", kernel.dims, axes),
        MR_INTS_ATTR("strides", strides.dims, axes),
        MR_INTS_ATTR("dilations", dilations.dims, axes),
        MR_INTS_ATTR("pads", pads.dims, 2 * axes),
        {.name = "ceil_mode", .type = MR_ATTR_INT, .count = 1, .ints = &rounds_up},
        MR_INT_ATTR("count_include_pad", divisor || mr_aten_int(c, "count_include_pad", 1))};
    const int count = (int)MR_COUNT(attrs) - !averages;
    const mr_array *y[2];
    mr_apply_many(y, c->node->output_count > 1 ? 2 : 1, c, how->mode, MR_OPERANDS(x), attrs, count);
    if (divisor && rounds_up && mr_shape_known(&y[0]->shape) && mr_shape_known(&x->shape)) {
        /* More padding makes the last windows whole, so that each is divided by the same count. */
        for (int i = 0; i < axes; i++)
            pads.dims[axes + i] =
                mr_max(0, (y[0]->shape.dims[2 + i] - 1) * strides.dims[i] + kernel.dims[i] -
                              x->shape.dims[2 + i] - pads.dims[i]);
        rounds_up = 0;
        y[0] = mr_apply(c, how->mode, MR_OPERANDS(x), attrs, count);
    }
    if (divisor)
        y[0] =
            mr_apply2(c, "Mul", y[0],
                      mr_literal(c, x->dtype, (double)mr_shape_count(&kernel) / (double)divisor));
    if (c->node->output_count > 1 && c->status == MR_OK)
        mr_compose_yield(c, 1, unbatched(c, places_of_maxima(c, x, y, attrs, count)));
    return unbatched(c, y[0]);
}

/* Pools an axis down to `size` cells, whose windows may overlap. */
static const mr_array *adapt(mr_composer *c, const mr_array *x, int axis, int64_t size,
                             bool averages)
{
    mr_shape shape = x->shape;
    if (shape.rank < 0)
        return x;
    const int64_t have = shape.dims[axis];
    shape.dims[axis] = size;
    mr_array *y = mr_compose_array(c, MR_F64, &shape);
    const int64_t inner = mr_shape_product(&shape, axis + 1, shape.rank);
    for (int64_t i = y->data ? mr_shape_count(&shape) : 0; i-- > 0;) {
        const int64_t cell = i / inner % size;
        const int64_t from = cell * have / size;
        const int64_t to = mr_ceil_div((cell + 1) * have, size);
        double sum = 0;
        double most = -INFINITY;
        for (int64_t k = from; k < to; k++) {
            const double value =
                mr_get_double(x->data, x->dtype, (i / inner / size * have + k) * inner + i % inner);
            sum += value;
            most = value > most || isnan(value) ? value : most;
        }
        ((double *)y->data)[i] = averages ? sum / (double)(to - from) : most;
    }
    return y;
}

static const mr_array *adaptive_pool(mr_composer *c)
{
    const spatial *how = c->detail;
    const int axes = how->axes;
    const mr_array *x = c->in[0];
    const int rank = x->shape.rank;
    const mr_shape size = mr_aten_sizes(c, "output_size");
    if (rank <= axes || size.rank != axes)
        return mr_compose_fail(c, MR_INVALID, "it takes an image and %d sizes", axes);
    if (c->node->output_count > 1)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a use of its indices");
    /* The usual sizes have tuned steps: the image's own, and one pixel. */
    mr_shape pixels = {0};
    bool same = true;
    bool single = mr_dtype_is_float(x->dtype) && mr_shape_count(&x->shape) > 0;
    for (int i = 0; i < axes; i++) {
        pixels.dims[pixels.rank++] = rank - axes + i;
        same = same && size.dims[i] > 0 && size.dims[i] == x->shape.dims[rank - axes + i];
        single = single && size.dims[i] == 1;
    }
    if (same || single)
        return mr_aten_result(c, same ? x : mr_aten_reduce(c, how->mode, x, &pixels, true));
    for (int back = 1; back <= axes; back++)
        x = adapt(c, x, rank - back, size.dims[axes - back], strcmp(how->mode, "ReduceMean") == 0);
    return mr_aten_result(c, x);
}

static const mr_array *pad_with(mr_composer *c, const mr_array *x, const int64_t *pads,
                                const char *mode)
{
    return mr_apply(c, "Pad",
                    MR_OPERANDS(x, mr_literal_ints(c, pads, 2 * (int64_t)c->in[0]->shape.rank),
                                mr_aten_value(c, "value", x->dtype)),
                    MR_ATTRS(MR_STRING_ATTR("mode", mode)));
}

/* PyTorch crops last, so it may reflect or repeat elements that it then cuts off. */
static const mr_array *pad(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const mr_shape given = mr_aten_ints(c, mr_node_attr(c->node, "pad") ? "pad" : "padding");
    const char *mode = mr_node_string(c->node, "mode", c->detail);
    mode = strcmp(mode, "replicate") == 0 ? "edge" : mode;
    mode = strcmp(mode, "circular") == 0 ? "wrap" : mode;
    int64_t pads[2 * MR_MAX_RANK] = {0};
    int64_t crops[2 * MR_MAX_RANK] = {0};
    bool cropped = false;
    if (given.rank % 2 || given.rank > 2 * rank)
        return mr_compose_fail(c, MR_INVALID, "'pad' must have two entries for each padded axis");
    for (int i = 0; i < given.rank; i++) {
        if (given.dims[i] == MR_ATEN_OPEN)
            return mr_compose_unknown();
        const bool later = given.dims[i] < 0 && strcmp(mode, "wrap") != 0;
        (later ? crops : pads)[i % 2 * rank + rank - 1 - i / 2] = given.dims[i];
        cropped |= later;
    }
    const mr_array *y = pad_with(c, c->in[0], pads, mode);
    return cropped ? pad_with(c, y, crops, "constant") : y;
}

/* PyTorch finds the nearest sample in float32, whose rounding shows unless the factor is whole. Its
 * kernel for small images ignores the factor of an axis whose size stays or doubles. */
static const mr_array *nearest_along(mr_composer *c, const mr_array *x, const mr_shape *sizes,
                                     int axis, double factor)
{
    enum {
        SMALL_IMAGE = 128
    };
    const int64_t have = c->in[0]->shape.dims[2 + axis];
    const int64_t size = sizes->dims[axis];
    const bool small = sizes->rank == 2 && sizes->dims[0] <= SMALL_IMAGE - sizes->dims[1];
    if (small && (size == have || size - have == have))
        factor = 0;
    const float step = factor > 0 ? (float)(1 / factor) : (float)have / (float)size;
    mr_array *index = mr_compose_table(c, MR_I64, &(mr_shape){1, {size}});
    for (int64_t i = 0; index->data && i < size; i++)
        ((int64_t *)index->data)[i] = mr_min((int64_t)((float)i * step), have - 1);
    return mr_aten_along(c, "Gather", MR_OPERANDS(x, index), 2 + axis);
}

/* A graph that was stored without `exact_bits` may hold a factor that was rounded down, which a
 * product in float32 mostly makes up for. */
static int64_t scaled_size(const mr_composer *c, int64_t have, double factor)
{
    const double size = mr_node_attr(c->node, "exact_bits") ? (double)have * factor
                                                            : (double)((float)have * (float)factor);
    return size >= 0 && size < INT32_MAX ? (int64_t)size : MR_UNKNOWN;
}

/* A float32 next to `factor` from which Resize finds `size`. */
static float scale_giving(int64_t size, int64_t have, double factor)
{
    float scale = (float)factor;
    for (int tries = 0; tries < 4; tries++) {
        const float rounded = floorf((float)have * scale);
        const double exact = floor((double)have * (double)scale);
        if (exact != (double)size || (double)rounded != exact)
            scale = nextafterf(scale, exact < (double)size ? INFINITY : 0);
    }
    return scale;
}

/* Factors decide where samples lie, unless the corners do. */
static const mr_array *upsample(mr_composer *c)
{
    const spatial *how = c->detail;
    const mr_array *x = c->in[0];
    const mr_attr *factors = mr_node_attr(c->node, "scale_factors");
    const bool corners = mr_aten_int(c, "align_corners", 0);
    const bool nearest = strcmp(how->mode, "nearest") == 0;
    mr_shape size = mr_aten_sizes(c, "output_size");
    double exact[3] = {0};
    float scales[3] = {0};
    bool whole = true;
    if (x->shape.rank != how->axes + 2 || (factors ? (int)factors->count : size.rank) != how->axes)
        return mr_compose_fail(c, MR_INVALID, "it takes an image and %d sizes or factors",
                               how->axes);
    if (!nearest && !mr_dtype_is_float(x->dtype))
        return mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(x->dtype));
    size.rank = how->axes;
    for (int i = 0; i < size.rank; i++) {
        const int64_t have = x->shape.dims[2 + i];
        if (factors) {
            exact[i] = mr_aten_exact(c->node, "scale_factors", (size_t)i, 0);
            size.dims[i] = scaled_size(c, have, exact[i]);
            scales[i] = scale_giving(size.dims[i], have, exact[i]);
        }
        /* Linear interpolation leaves an axis alone if its size stays, whatever the factor. */
        if (size.dims[i] == have && strcmp(how->mode, "linear") == 0)
            scales[i] = 1;
        whole &= have > 0 && size.dims[i] % have == 0 && scales[i] == floorf(scales[i]);
    }
    if (!mr_shape_known(&size))
        return mr_compose_unknown();
    if (nearest && !whole) {
        for (int i = 0; i < size.rank; i++)
            x = nearest_along(c, x, &size, i, exact[i]);
        return x;
    }
    const mr_array by = {.dtype = MR_F32, .shape = {1, {size.rank}}, .data = scales};
    const bool by_factors = factors && !corners;
    const char *coordinates = nearest ? "asymmetric" : "half_pixel";
    coordinates = corners ? "align_corners" : coordinates;
    return mr_apply(c, "Resize",
                    MR_OPERANDS(x, NULL, by_factors ? &by : NULL,
                                by_factors ? NULL : mr_literal_ints(c, size.dims, size.rank)),
                    MR_ATTRS(MR_INTS_ATTR("axes", ((const int64_t[]){2, 3, 4}), size.rank),
                             MR_STRING_ATTR("mode", how->mode),
                             MR_STRING_ATTR("nearest_mode", "floor"),
                             MR_STRING_ATTR("coordinate_transformation_mode", coordinates)));
}

static const mr_array *sample_grid(mr_composer *c)
{
    static const char *const modes[] = {"linear", "nearest", "cubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    const uint64_t mode = (uint64_t)mr_aten_int(c, "interpolation_mode", 0);
    const uint64_t padding = (uint64_t)mr_aten_int(c, "padding_mode", 0);
    if (mode >= MR_COUNT(modes) || padding >= MR_COUNT(paddings))
        return mr_compose_fail(c, MR_UNSUPPORTED, "its mode of interpolation or padding");
    return mr_apply(c, "GridSample", c->in, 2,
                    MR_ATTRS(MR_STRING_ATTR("mode", modes[mode]),
                             MR_STRING_ATTR("padding_mode", paddings[padding]),
                             MR_INT_ATTR("align_corners", mr_aten_int(c, "align_corners", 0))));
}

static const mr_array *fold_columns(mr_composer *c)
{
    const mr_shape size = per_axis(c, "output_size", 2, 0);
    const mr_shape kernel = per_axis(c, "kernel_size", 2, 0);
    const mr_shape dilations = per_axis(c, "dilation", 2, 1);
    const mr_shape pads = per_axis(c, "padding", 2, 0);
    const mr_shape strides = per_axis(c, "stride", 2, 1);
    if (!mr_shape_known(&size))
        return mr_compose_unknown();
    const mr_array *y = mr_apply(c, "Col2Im",
                                 MR_OPERANDS(batched(c, 1), mr_literal_ints(c, size.dims, 2),
                                             mr_literal_ints(c, kernel.dims, 2)),
                                 MR_ATTRS(MR_INTS_ATTR("dilations", dilations.dims, 2),
                                          MR_INTS_ATTR("pads", pads.dims, 4),
                                          MR_INTS_ATTR("strides", strides.dims, 2)));
    return c->in[0]->shape.rank == 2 ? unbatched(c, y) : y;
}

static const mr_array *pixel_shuffle(mr_composer *c)
{
    if (c->in[0]->shape.rank > 4)
        return mr_compose_fail(c, MR_UNSUPPORTED, "more than one batch axis");
    return unbatched(
        c, mr_apply(c, "DepthToSpace", MR_OPERANDS(batched(c, 2)),
                    MR_ATTRS(MR_INT_ATTR("blocksize", mr_aten_int(c, "upscale_factor", 1)),
                             MR_STRING_ATTR("mode", "CRD"))));
}

#define SPATIAL(axes, mode) (&(const spatial){axes, mode})
#define CONV "stride:I dilation:I groups:i "
#define POOL "kernel_size:I stride:I padding:I ceil_mode:i "
#define FACTORS "output_size:I scale_factors:F align_corners:i"
#define GRID "interpolation_mode:i padding_mode:i align_corners:i"
#define UPSAMPLE(op, axes, mode, corrected)                                               \
    MR_ATEN_WITH("upsample_" op #axes "d.vec", 1, FACTORS, upsample, SPATIAL(axes, mode), \
                 .corrected_in = (corrected), .corrected_for = "a factor that is not whole")
#define PAD(op, attributes, mode) MR_ATEN_OP(op, 1, attributes, pad, mode)
#define WITH_AXES(n)                                                                          \
    MR_ATEN_OP("conv" #n "d", 2, CONV "padding:I", convolve, NULL),                           \
        MR_ATEN_OP("conv" #n "d.padding", 2, CONV "padding:s", convolve, NULL),               \
        MR_ATEN_OP("max_pool" #n "d", 1, POOL "dilation:I", pool, SPATIAL(n, "MaxPool")),     \
        MR_ATEN_INDEXED("max_pool" #n "d_with_indices", POOL "dilation:I", pool,              \
                        SPATIAL(n, "MaxPool")),                                               \
        MR_ATEN_OP("avg_pool" #n "d", 1, POOL "count_include_pad:i divisor_override:i", pool, \
                   SPATIAL(n, "AveragePool")),                                                \
        MR_ATEN_OP("adaptive_avg_pool" #n "d", 1, "output_size:I", adaptive_pool,             \
                   SPATIAL(n, "ReduceMean")),                                                 \
        PAD("reflection_pad" #n "d", "padding:I", "reflect"),                                 \
        PAD("replication_pad" #n "d", "padding:I", "edge"),                                   \
        UPSAMPLE("nearest", n, "nearest", (n) == 2 ? 2 : 0)
#define TRANSPOSED(op) MR_ATEN_OP(op, 2, CONV "padding:I output_padding:I", convolve, "transposed")

const mr_op mr_ops_aten_images[] = {
    WITH_AXES(1),
    WITH_AXES(2),
    WITH_AXES(3),
    MR_ATEN_OP("convolution", 2, CONV "padding:I output_padding:I transposed:i", convolve, NULL),
    TRANSPOSED("conv_transpose1d"),
    TRANSPOSED("conv_transpose2d.input"),
    TRANSPOSED("conv_transpose3d.input"),
    MR_ATEN_OP("_adaptive_avg_pool2d", 1, "output_size:I", adaptive_pool, SPATIAL(2, "ReduceMean")),
    MR_ATEN_OP("_adaptive_avg_pool3d", 1, "output_size:I", adaptive_pool, SPATIAL(3, "ReduceMean")),
    MR_ATEN_INDEXED("adaptive_max_pool2d", "output_size:I", adaptive_pool, SPATIAL(2, "ReduceMax")),
    MR_ATEN_INDEXED("adaptive_max_pool3d", "output_size:I", adaptive_pool, SPATIAL(3, "ReduceMax")),
    PAD("pad", "pad:I mode:s value:s", "constant"),
    PAD("constant_pad_nd", "pad:I value:s", "constant"),
    UPSAMPLE("linear", 1, "linear", 0),
    UPSAMPLE("bilinear", 2, "linear", 2),
    UPSAMPLE("trilinear", 3, "linear", 0),
    UPSAMPLE("bicubic", 2, "cubic", 0),
    MR_ATEN_OP("grid_sampler", 2, GRID, sample_grid, NULL),
    MR_ATEN_OP("grid_sampler_2d", 2, GRID, sample_grid, NULL),
    MR_ATEN_OP("grid_sampler_3d", 2, GRID, sample_grid, NULL),
    MR_ATEN_OP("col2im", 1, "output_size:I kernel_size:I dilation:I padding:I stride:I",
               fold_columns, NULL),
    MR_ATEN_WITH("pixel_shuffle", 1, "upscale_factor:i", pixel_shuffle, NULL, .flags = MR_OP_MOVES),
    {0},
};
