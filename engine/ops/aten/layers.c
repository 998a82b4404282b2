/* PyTorch's layers, reductions, lookups and constructors, in terms of ONNX's operators. */
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/ops/aten/aten.h"

static const mr_array *list_of(mr_composer *c, int64_t value)
{
    return mr_literal_ints(c, &value, 1);
}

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
    return x->shape.rank == axes + 1 ? mr_apply2(c, "Unsqueeze", x, list_of(c, 0)) : x;
}

static const mr_array *unbatched(mr_composer *c, const mr_array *y)
{
    return y->shape.rank > c->in[0]->shape.rank ? mr_apply2(c, "Squeeze", y, list_of(c, 0)) : y;
}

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
    const int count = (int)MR_COUNT(attrs) - (strcmp(c->detail, "Conv") == 0);
    return unbatched(c, mr_apply(c, c->detail,
                                 MR_OPERANDS(batched(c, axes), c->in[1], mr_aten_tensor(c, "bias")),
                                 attrs, count));
}

static const mr_array *pool(mr_composer *c)
{
    const mr_shape kernel = per_axis(c, "kernel_size", 2, 0);
    const mr_shape strides = mr_aten_ints(c, "stride").rank ? per_axis(c, "stride", 2, 1) : kernel;
    const mr_shape dilations = per_axis(c, "dilation", 2, 1);
    const mr_shape pads = per_axis(c, "padding", 2, 0);
    const int64_t rounds_up = mr_aten_int(c, "ceil_mode", 0);
    const int64_t divisor = mr_aten_int(c, "divisor_override", 0);
    if (divisor && rounds_up)
        return mr_compose_fail(c, MR_UNSUPPORTED, "divisor_override together with ceil_mode");
    const mr_attr attrs[] = {
        MR_INTS_ATTR("kernel_shape", kernel.dims, 2),
        MR_INTS_ATTR("strides", strides.dims, 2),
        MR_INTS_ATTR("dilations", dilations.dims, 2),
        MR_INTS_ATTR("pads", pads.dims, 4),
        MR_INT_ATTR("ceil_mode", rounds_up),
        MR_INT_ATTR("count_include_pad", divisor || mr_aten_int(c, "count_include_pad", 1))};
    const int count = (int)MR_COUNT(attrs) - (strcmp(c->detail, "MaxPool") == 0);
    const mr_array *y = mr_apply(c, c->detail, MR_OPERANDS(batched(c, 2)), attrs, count);
    if (divisor)
        y = mr_apply2(c, "Mul", y,
                      mr_literal(c, y->dtype, (double)mr_shape_count(&kernel) / (double)divisor));
    return unbatched(c, y);
}

/* Averages an axis down to `size` cells, whose windows may overlap. */
static const mr_array *adapt(mr_composer *c, const mr_array *x, int axis, int64_t size)
{
    mr_shape shape = x->shape;
    const int64_t have = shape.dims[axis];
    shape.dims[axis] = size;
    mr_array *y = mr_compose_array(c, MR_F64, &shape);
    const int64_t inner = mr_shape_product(&shape, axis + 1, shape.rank);
    for (int64_t i = y->data ? mr_shape_count(&shape) : 0; i-- > 0;) {
        const int64_t cell = i / inner % size;
        const int64_t from = cell * have / size;
        const int64_t to = mr_ceil_div((cell + 1) * have, size);
        double sum = 0;
        for (int64_t k = from; k < to; k++)
            sum +=
                mr_get_double(x->data, x->dtype, (i / inner / size * have + k) * inner + i % inner);
        ((double *)y->data)[i] = sum / (double)(to - from);
    }
    return y;
}

static const mr_array *adaptive_pool(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const mr_shape size = mr_aten_sizes(c, "output_size");
    if (rank < 3 || size.rank != 2)
        return mr_compose_fail(c, MR_INVALID, "it takes an image and two sizes");
    const mr_array *rows = adapt(c, c->in[0], rank - 1, size.dims[1]);
    return mr_aten_result(c, adapt(c, rows, rank - 2, size.dims[0]));
}

static const mr_array *parameter(mr_composer *c, const char *name, double otherwise,
                                 const mr_shape *shape)
{
    return mr_aten_spread(c, mr_aten_value_or(c, name, c->in[0]->dtype, otherwise), shape);
}

static const mr_array *batch_norm(mr_composer *c)
{
    const mr_array *mean = mr_aten_value(c, "running_mean", c->in[0]->dtype);
    if (mr_aten_int(c, "training", 0) || !mean)
        return mr_compose_fail(c, MR_UNSUPPORTED, "training mode; call eval() before exporting");
    return mr_apply(c, "BatchNormalization",
                    MR_OPERANDS(c->in[0], parameter(c, "weight", 1, &mean->shape),
                                parameter(c, "bias", 0, &mean->shape), mean,
                                parameter(c, "running_var", 1, &mean->shape)),
                    MR_ATTRS(MR_FLOAT_ATTR("epsilon", mr_node_float(c->node, "eps", 1e-5F))));
}

static const mr_array *layer_norm(mr_composer *c)
{
    const mr_shape shape = mr_aten_sizes(c, "normalized_shape");
    return mr_apply(
        c, "LayerNormalization",
        MR_OPERANDS(c->in[0], parameter(c, "weight", 1, &shape), parameter(c, "bias", 0, &shape)),
        MR_ATTRS(MR_INT_ATTR("axis", -shape.rank),
                 MR_FLOAT_ATTR("epsilon", mr_node_float(c->node, "eps", 1e-5F))));
}

static const mr_array *prelu(mr_composer *c)
{
    mr_shape shape = {.rank = (int)mr_max(c->in[0]->shape.rank - 1, 0)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i ? 1 : mr_shape_count(&c->in[1]->shape);
    return mr_apply2(c, "PRelu", c->in[0], mr_compose_reshaped(c, c->in[1], &shape));
}

static const mr_array *on_two(mr_composer *c)
{
    return mr_apply2(c, c->detail, c->in[0], c->in[1]);
}

static const mr_array *linear(mr_composer *c)
{
    mr_shape shape = c->in[0]->shape;
    if (shape.rank == 0 || c->in[1]->shape.rank != 2)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a scalar input, or a weight that is no matrix");
    const int last = shape.rank - 1;
    const mr_shape rows = {2, {mr_shape_product(&shape, 0, last), shape.dims[last]}};
    const mr_array *y = mr_apply(
        c, "Gemm",
        MR_OPERANDS(mr_compose_reshaped(c, c->in[0], &rows), c->in[1], mr_aten_tensor(c, "bias")),
        MR_ATTRS(MR_INT_ATTR("transB", 1)));
    shape.dims[last] = c->in[1]->shape.dims[0];
    return mr_compose_reshaped(c, y, &shape);
}

static const mr_array *scaled(mr_composer *c, const mr_array *x, const char *factor)
{
    const mr_array *by = mr_aten_value(c, factor, x->dtype);
    return by ? mr_apply2(c, "Mul", x, by) : x;
}

static const mr_array *addmm(mr_composer *c)
{
    const mr_array *product = scaled(c, mr_apply2(c, "MatMul", c->in[1], c->in[2]), "alpha");
    return mr_apply2(c, "Add", product, scaled(c, c->in[0], "beta"));
}

static const mr_array *where(mr_composer *c, const mr_array *test, const mr_array *yes,
                             const mr_array *no)
{
    return mr_apply(c, "Where", MR_OPERANDS(test, yes, no), MR_NO_ATTRS);
}

/* Keys or values, with each head repeated for all the query heads that share it. */
static const mr_array *for_all_heads(mr_composer *c, const mr_array *x)
{
    const int axis = x->shape.rank - 3;
    if (!mr_aten_int(c, "enable_gqa", 0) || axis < 0)
        return x;
    const int64_t heads = c->in[0]->shape.dims[axis];
    mr_array *index = mr_compose_array(c, MR_I64, &(mr_shape){1, {heads}});
    for (int64_t i = 0; index->data && i < heads; i++)
        ((int64_t *)index->data)[i] = i * x->shape.dims[axis] / heads;
    return mr_apply(c, "Gather", MR_OPERANDS(x, index), MR_ATTRS(MR_INT_ATTR("axis", axis)));
}

static const mr_array *attention(mr_composer *c)
{
    const mr_shape *query = &c->in[0]->shape;
    const int rank = query->rank;
    if (rank < 2 || c->in[1]->shape.rank != rank || c->in[2]->shape.rank != rank)
        return mr_compose_fail(c, MR_UNSUPPORTED, "query, key and value of different ranks");
    if (mr_node_float(c->node, "dropout_p", 0) > 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "dropout; call eval() before exporting");
    const mr_dtype type = c->in[0]->dtype == MR_F64 ? MR_F64 : MR_F32;
    int64_t order[MR_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    const mr_array *keys = mr_apply_transpose(c, for_all_heads(c, c->in[1]), order, rank);
    const mr_array *scores =
        mr_apply2(c, "MatMul", mr_apply_cast(c, c->in[0], type), mr_apply_cast(c, keys, type));
    const double usual = 1 / sqrt((double)mr_max(query->dims[rank - 1], 1));
    scores = mr_apply2(c, "Mul", scores, mr_aten_value_or(c, "scale", type, usual));

    const mr_array *never = mr_literal(c, type, -INFINITY);
    const mr_array *mask = mr_aten_tensor(c, "attn_mask");
    if (mr_aten_int(c, "is_causal", 0)) {
        const mr_shape square = {2, {query->dims[rank - 2], c->in[1]->shape.dims[rank - 2]}};
        mask =
            mr_apply(c, "Trilu", MR_OPERANDS(mr_aten_spread(c, mr_literal(c, MR_BOOL, 1), &square)),
                     MR_ATTRS(MR_INT_ATTR("upper", 0)));
    }
    if (mask && mask->dtype == MR_BOOL)
        scores = where(c, mask, scores, never);
    else if (mask)
        scores = mr_apply2(c, "Add", scores, mr_apply_cast(c, mask, type));
    /* A query that may attend to nothing gets zeros. */
    const mr_array *blind =
        mr_apply2(c, "Equal", mr_apply2(c, "ReduceMax", scores, list_of(c, -1)), never);
    const mr_array *weights =
        where(c, blind, mr_literal(c, type, 0), mr_apply1(c, "Softmax", scores));
    return mr_aten_result(
        c, mr_apply2(c, "MatMul", weights, mr_apply_cast(c, for_all_heads(c, c->in[2]), type)));
}

static const mr_array *along(mr_composer *c, const char *op, const mr_array *const *operands,
                             int count, int64_t axis)
{
    return mr_apply(c, op, operands, count, MR_ATTRS(MR_INT_ATTR("axis", axis)));
}

static const mr_array *softmax(mr_composer *c)
{
    return along(c, c->detail, MR_OPERANDS(mr_aten_result(c, c->in[0])), mr_aten_int(c, "dim", -1));
}

static const mr_array *reduce(mr_composer *c)
{
    const mr_shape axes = mr_aten_ints(c, "dim");
    return mr_apply(
        c, c->detail,
        MR_OPERANDS(mr_aten_result(c, c->in[0]), mr_literal_ints(c, axes.dims, axes.rank)),
        MR_ATTRS(MR_INT_ATTR("keepdims", mr_aten_int(c, "keepdim", 0))));
}

static const mr_array *cumsum(mr_composer *c)
{
    const mr_array *axis = mr_literal(c, MR_I64, (double)mr_aten_int(c, "dim", 0));
    return mr_apply2(c, "CumSum", mr_aten_result(c, c->in[0]), axis);
}

static const mr_array *diff(mr_composer *c)
{
    const int64_t axis = mr_aten_int(c, "dim", -1);
    const int64_t rounds = mr_aten_int(c, "n", 1);
    const mr_dtype type =
        mr_aten_result_type(c->node) == MR_BOOL ? MR_I64 : mr_aten_result_type(c->node);
    const mr_array *x = mr_apply_cast(c, c->in[0], type);
    const mr_array *before = mr_aten_value(c, "prepend", type);
    const mr_array *after = mr_aten_value(c, "append", type);
    if (rounds > MR_MAX_RANK)
        return mr_compose_fail(c, MR_UNSUPPORTED, "n above %d", MR_MAX_RANK);
    x = before && rounds ? along(c, "Concat", MR_OPERANDS(before, x), axis) : x;
    x = after && rounds ? along(c, "Concat", MR_OPERANDS(x, after), axis) : x;
    for (int64_t i = 0; i < rounds; i++) {
        const mr_array *later = mr_apply(
            c, "Slice", MR_OPERANDS(x, list_of(c, 1), list_of(c, INT64_MAX), list_of(c, axis)),
            MR_NO_ATTRS);
        const mr_array *earlier =
            mr_apply(c, "Slice", MR_OPERANDS(x, list_of(c, 0), list_of(c, -1), list_of(c, axis)),
                     MR_NO_ATTRS);
        x = mr_apply_cast(c, mr_aten_result(c, mr_apply2(c, "Sub", later, earlier)), type);
    }
    return mr_aten_result(c, x);
}

static const mr_array *cat(mr_composer *c)
{
    const mr_array **parts = (const mr_array **)mr_arena_alloc(
        c->call->scratch, (size_t)c->in_count, sizeof(mr_array *));
    int count = 0;
    if (!parts)
        return mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
    /* An empty list goes with any shape. */
    for (int i = 0; i < c->in_count; i++)
        if (c->in[i] && !mr_shape_same(&c->in[i]->shape, &(mr_shape){1, {0}}))
            parts[count++] = mr_aten_result(c, c->in[i]);
    return count ? along(c, "Concat", parts, count, mr_aten_int(c, "dim", 0))
                 : mr_aten_result(c, c->in[0]);
}

static const mr_array *gather(mr_composer *c)
{
    mr_compose_not_negative(c, c->in[1], "an index");
    return along(c, c->detail, c->in, 2, mr_aten_int(c, "dim", 0));
}

/* Several indices, broadcast together and side by side on a new last axis. */
static const mr_array *stack_indices(mr_composer *c, const int64_t *axes, int count)
{
    const mr_array *columns[MR_MAX_RANK];
    mr_shape shape = {0};
    for (int i = 0; i < count && c->status == MR_OK; i++)
        c->status = mr_broadcast(&shape, &c->in[axes[i] + 1]->shape, c->err);
    for (int i = 0; i < count; i++) {
        const mr_array *index = c->in[axes[i] + 1];
        if (index->dtype == MR_BOOL || index->dtype == MR_U8)
            return mr_compose_fail(c, MR_UNSUPPORTED, "a mask as an index");
        index = mr_aten_spread(c, mr_apply_cast(c, index, MR_I64), &shape);
        columns[i] = mr_apply2(c, "Unsqueeze", index, list_of(c, -1));
    }
    return along(c, "Concat", columns, count, -1);
}

/* As in NumPy, the axes of the indices come first, unless the indexed axes are neighbours. */
static const mr_array *index_with(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    int64_t order[MR_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < rank && axis + 1 < c->in_count; axis++)
        if (c->in[axis + 1])
            order[count++] = axis;
    if (count == 0 || c->in_count > rank + 1)
        return mr_compose_fail(c, MR_INVALID, "the indices do not go with the axes");
    const int leading = order[count - 1] - order[0] == count - 1 ? (int)order[0] : 0;
    for (int axis = 0, next = count; axis < rank; axis++)
        if (axis + 1 >= c->in_count || !c->in[axis + 1])
            order[next++] = axis;
    const mr_array *y = mr_apply2(c, "GatherND", mr_apply_transpose(c, c->in[0], order, rank),
                                  stack_indices(c, order, count));
    const int index_rank = y->shape.rank - (rank - count);
    for (int i = 0; i < y->shape.rank; i++)
        order[i] = i < leading + index_rank ? (i + index_rank) % (leading + index_rank) : i;
    return y->shape.rank < 0 ? y : mr_apply_transpose(c, y, order, y->shape.rank);
}

static const mr_array *pad(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const mr_shape given = mr_aten_ints(c, "pad");
    int64_t pads[2 * MR_MAX_RANK] = {0};
    if (given.rank % 2 || given.rank > 2 * rank)
        return mr_compose_fail(c, MR_INVALID, "'pad' must have two entries for each padded axis");
    for (int i = 0; i < given.rank; i++) {
        if (given.dims[i] == MR_ATEN_OPEN)
            return mr_compose_unknown();
        pads[i % 2 * rank + rank - 1 - i / 2] = given.dims[i];
    }
    const char *mode = mr_node_string(c->node, "mode", "constant");
    mode = strcmp(mode, "replicate") == 0 ? "edge" : mode;
    mode = strcmp(mode, "circular") == 0 ? "wrap" : mode;
    return mr_apply(c, "Pad",
                    MR_OPERANDS(c->in[0], mr_literal_ints(c, pads, 2 * (int64_t)rank),
                                mr_aten_value(c, "value", c->in[0]->dtype)),
                    MR_ATTRS(MR_STRING_ATTR("mode", mode)));
}

/* Factors decide where samples lie, unless the corners do. */
static const mr_array *upsample(mr_composer *c)
{
    const mr_attr *factors = mr_node_attr(c->node, "scale_factors");
    const bool corners = mr_aten_int(c, "align_corners", 0);
    mr_shape size = mr_aten_sizes(c, "output_size");
    if (c->in[0]->shape.rank != 4 || (factors ? factors->count : (size_t)size.rank) != 2)
        return mr_compose_fail(c, MR_INVALID, "it takes an image and two sizes or factors");
    for (size_t i = 0; factors && i < 2; i++) {
        const double wanted = (float)c->in[0]->shape.dims[2 + i] * factors->floats[i];
        size.dims[i] = wanted >= 0 && wanted < INT32_MAX ? (int64_t)wanted : MR_UNKNOWN;
    }
    size.rank = 2;
    if (!mr_shape_known(&size))
        return mr_compose_unknown();
    const mr_array scales = {
        .dtype = MR_F32, .shape = {1, {2}}, .data = factors ? (void *)factors->floats : NULL};
    const bool by_factors = factors && !corners;
    const char *coordinates = strcmp(c->detail, "nearest") == 0 ? "asymmetric" : "half_pixel";
    coordinates = corners ? "align_corners" : coordinates;
    const char *mode = c->detail;
    return mr_apply(c, "Resize",
                    MR_OPERANDS(c->in[0], NULL, by_factors ? &scales : NULL,
                                by_factors ? NULL : mr_literal_ints(c, size.dims, 2)),
                    MR_ATTRS(MR_INTS_ATTR("axes", ((const int64_t[]){2, 3}), 2),
                             MR_STRING_ATTR("mode", mode), MR_STRING_ATTR("nearest_mode", "floor"),
                             MR_STRING_ATTR("coordinate_transformation_mode", coordinates)));
}

static const mr_array *arange(mr_composer *c)
{
    const mr_dtype type = mr_dtype_is_float(mr_aten_result_type(c->node)) ? MR_F64 : MR_I64;
    return mr_aten_result(c, mr_apply(c, "Range",
                                      MR_OPERANDS(mr_aten_value_or(c, "start", type, 0),
                                                  mr_aten_value_or(c, "end", type, 0),
                                                  mr_aten_value_or(c, "step", type, 1)),
                                      MR_NO_ATTRS));
}

/* The detail is set for ones. Without `size`, the shape is that of operand 0. */
static const mr_array *full(mr_composer *c)
{
    const mr_array *like = mr_node_attr(c->node, "size") ? NULL : mr_aten_needed(c, "self");
    const mr_shape shape = like ? like->shape : mr_aten_sizes(c, "size");
    const mr_dtype type = mr_aten_result_type(c->node);
    return mr_aten_spread(c, mr_aten_value_or(c, "fill_value", type, c->detail != NULL), &shape);
}

static const mr_array *size_of(mr_composer *c)
{
    const mr_array *axis = mr_literal(c, MR_I64, (double)mr_aten_int(c, "dim", 0));
    const mr_shape *shape = &c->in[0]->shape;
    return mr_apply2(c, "Gather", mr_literal_ints(c, shape->dims, shape->rank), axis);
}

/* The exporter has checked the assertion, and types do not change afterwards. */
static const mr_array *holds(mr_composer *c)
{
    return mr_literal(c, MR_BOOL, 1);
}

#define LAYER_WITH(op, least, attributes, definition, with, ...)                        \
    {                                                                                   \
        MR_ATEN(op, least, attributes), MR_COMPOSED_WITH(definition, with), __VA_ARGS__ \
    }
#define LAYER(...) LAYER_WITH(__VA_ARGS__, )
#define FILL "fill_value:s " MR_ATEN_PLACE
#define FULL(op, with)                                                                     \
    LAYER(op, 0, "size:I " FILL, full, with),                                              \
        LAYER_WITH("new_" op, 1, "size:I " FILL, full, with, .shape_only = MR_OPERAND(0)), \
        LAYER_WITH(op "_like", 1, FILL, full, with, .shape_only = MR_OPERAND(0))
#define CONV "stride:I dilation:I groups:i "
#define POOL "kernel_size:I stride:I padding:I ceil_mode:i "
#define RANGE "start:s end:s step:s " MR_ATEN_PLACE

const mr_op mr_ops_aten_layers[] = {
    LAYER("conv1d", 2, CONV "padding:I", convolve, "Conv"),
    LAYER("conv2d", 2, CONV "padding:I", convolve, "Conv"),
    LAYER("conv2d.padding", 2, CONV "padding:s", convolve, "Conv"),
    LAYER("conv_transpose2d.input", 2, CONV "padding:I output_padding:I", convolve,
          "ConvTranspose"),
    LAYER("max_pool2d", 1, POOL "dilation:I", pool, "MaxPool"),
    LAYER("avg_pool2d", 1, POOL "count_include_pad:i divisor_override:i", pool, "AveragePool"),
    LAYER("adaptive_avg_pool2d", 1, "output_size:I", adaptive_pool, NULL),
    LAYER("batch_norm", 1, "training:i momentum:f eps:f cudnn_enabled:i", batch_norm, NULL),
    LAYER("layer_norm", 1, "normalized_shape:I eps:f cudnn_enable:i", layer_norm, NULL),
    LAYER_WITH("prelu", 2, "", prelu, NULL, .flags = MR_OP_IN_PLACE),
    LAYER("linear", 2, "", linear, NULL),
    LAYER("matmul", 2, "", on_two, "MatMul"),
    LAYER("mm", 2, "", on_two, "MatMul"),
    LAYER("bmm", 2, "", on_two, "MatMul"),
    LAYER("addmm", 3, "alpha:s beta:s", addmm, NULL),
    LAYER("scaled_dot_product_attention", 3, "dropout_p:f is_causal:i scale:s enable_gqa:i",
          attention, NULL),
    LAYER("softmax.int", 1, "dim:i dtype:s", softmax, "Softmax"),
    LAYER("log_softmax.int", 1, "dim:i dtype:s", softmax, "LogSoftmax"),
    LAYER("mean", 1, "dtype:s", reduce, "ReduceMean"),
    LAYER("mean.dim", 1, "dim:I keepdim:i dtype:s", reduce, "ReduceMean"),
    LAYER("sum", 1, "dtype:s", reduce, "ReduceSum"),
    LAYER("sum.dim_IntList", 1, "dim:I keepdim:i dtype:s", reduce, "ReduceSum"),
    LAYER("cumsum", 1, "dim:i dtype:s", cumsum, NULL),
    LAYER("diff", 1, "n:i dim:i", diff, NULL),
    LAYER_WITH("cat", 1, "dim:i", cat, NULL, MR_DOMAINS({MR_OPERANDS_FROM(0), MR_AS_RESULT})),
    LAYER_WITH("embedding", 2, "padding_idx:i scale_grad_by_freq:i sparse:i", gather, "Gather",
               MR_DOMAINS({MR_OPERAND(1), MR_INDICES})),
    LAYER_WITH("gather", 2, "dim:i sparse_grad:i", gather, "GatherElements",
               MR_DOMAINS({MR_OPERAND(1), MR_INDICES, .attr = "dim"})),
    LAYER_WITH("index.Tensor", 1, "", index_with, NULL, .flags = MR_OP_MOVES,
               MR_DOMAINS({MR_OPERANDS_FROM(1), .rule = mr_aten_domain_indices})),
    LAYER("pad", 1, "pad:I mode:s value:s", pad, NULL),
    LAYER("upsample_nearest2d.vec", 1, "output_size:I scale_factors:F", upsample, "nearest"),
    LAYER("upsample_bilinear2d.vec", 1, "output_size:I scale_factors:F align_corners:i", upsample,
          "linear"),
    LAYER("arange", 0, RANGE, arange, NULL),
    LAYER("arange.start", 0, RANGE, arange, NULL),
    LAYER("arange.start_step", 0, RANGE, arange, NULL),
    FULL("zeros", NULL),
    FULL("ones", "ones"),
    FULL("full", NULL),
    {MR_ATEN("sym_size.int", 1, "dim:i"), MR_COMPOSED(size_of), .flags = MR_OP_CHEAP,
     .shape_only = MR_OPERAND(0)},
    {MR_ATEN("_assert_tensor_metadata", 1, "size:I stride:I " MR_ATEN_PLACE), MR_COMPOSED(holds),
     .flags = MR_OP_CHEAP, .shape_only = MR_OPERAND(0)},
    {0},
};
