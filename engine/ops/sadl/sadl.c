/* SADL's layers, on NHWC images, in float32 and int16.
 *
 * An int16 X with quantizer Q stands for X / 2^Q. The attribute `quantizers` holds those of the
 * operands. Such arithmetic is done in float64, which holds every sum exactly, and `rescale` then
 * does what SADL's 32-bit registers would. */
#include <inttypes.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/op/compose.h"
#include "engine/op/operand_domain.h"

enum {
    IMAGE_RANK = 4,
    SATURATION = 32767
};

static const int64_t to_nchw[] = {0, 3, 1, 2};
static const int64_t to_nhwc[] = {0, 2, 3, 1};

static bool is_fixed(const mr_composer *c)
{
    return c->in[0]->dtype == MR_I16;
}

static int64_t quantizer(mr_composer *c, int slot)
{
    const mr_attr *all = mr_node_attr(c->node, "quantizers");
    if (all && (size_t)slot < all->count && all->ints[slot] >= -64 && all->ints[slot] <= 64)
        return all->ints[slot];
    mr_compose_fail(c, MR_UNSUPPORTED, "a quantizer that is not fixed in the file");
    return 0;
}

static const mr_array *widened(mr_composer *c, const mr_array *x)
{
    return is_fixed(c) ? mr_apply_cast(c, x, MR_F64) : x;
}

typedef enum overflow {
    WRAPS,
    SATURATES,
    STAYS_WIDE /* the result is float64 again */
} overflow;

/* Shifts whole numbers right, or left for a negative shift. */
static const mr_array *rescale(mr_composer *c, const mr_array *x, int64_t shift, overflow how)
{
    if (shift < -16 || shift > 31)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a shift of %" PRId64 " bits", shift);
    x = mr_apply_cast(c, x, MR_F64);
    mr_array *y = mr_compose_array(c, how == STAYS_WIDE ? MR_F64 : MR_I16, &x->shape);
    for (int64_t i = y->data ? mr_shape_count(&y->shape) : 0; i-- > 0 && mr_keeps_going(i);) {
        const int32_t held = (int32_t)(int64_t)((const double *)x->data)[i];
        const int32_t value = shift < 0 ? (int32_t)((uint32_t)held << -shift) : held >> shift;
        if (how == STAYS_WIDE)
            ((double *)y->data)[i] = value;
        else
            ((int16_t *)y->data)[i] =
                (int16_t)(how == WRAPS ? value : mr_max(-SATURATION, mr_min(value, SATURATION)));
    }
    return y;
}

/* The end of a layer that multiplies by operand 1. */
static const mr_array *product(mr_composer *c, const mr_array *sums)
{
    if (!is_fixed(c))
        return sums;
    const int64_t shift = quantizer(c, 1) + (int32_t)mr_node_int(c->node, "q", 0);
    if (shift < 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "quantizers that add up to less than 0");
    return rescale(c, sums, shift, SATURATES);
}

static const mr_array *aligned(mr_composer *c, const mr_array *x, int slot, int64_t to)
{
    return rescale(c, x, quantizer(c, slot) - to, STAYS_WIDE);
}

static const mr_array *only_float(mr_composer *c, const mr_array *result)
{
    return is_fixed(c) ? mr_compose_fail(c, MR_UNSUPPORTED, "type int16") : result;
}

/* Operand 1 as it meets operand 0: of the same shape, or one value, or one for each channel. */
static const mr_array *spread(mr_composer *c)
{
    const mr_shape *a = &c->in[0]->shape;
    const mr_array *b = c->in[1];
    const int64_t count = mr_shape_count(&b->shape);
    if (mr_shape_same(a, &b->shape) || !mr_shape_known(a) || count < 0)
        return b;
    if (count != 1 && (a->rank == 0 || count != a->dims[a->rank - 1]))
        return mr_compose_fail(c, MR_INVALID, "operand 1 is %s, which does not go with %s",
                               mr_shape_label(&b->shape).text, mr_shape_label(a).text);
    return mr_compose_reshaped(c, b, &(mr_shape){1, {count}});
}

/* A fixed list of the node, or zeros after failing if it has another length. */
static const int64_t *list(mr_composer *c, const char *name, size_t count)
{
    static const int64_t zeros[6];
    const mr_attr *attr = mr_node_attr(c->node, name);
    if (attr && attr->count == count)
        return attr->ints;
    mr_compose_fail(c, MR_INVALID, "'%s' must have %zu entries", name, count);
    return zeros;
}

/* The height and width in a list that is [H,W] or [1,H,W,1]. */
static const int64_t *spatial(mr_composer *c, const char *name)
{
    const mr_attr *attr = mr_node_attr(c->node, name);
    return attr && attr->count == 2 ? attr->ints : list(c, name, IMAGE_RANK) + 1;
}

static const mr_array *nchw(mr_composer *c, const mr_array *x)
{
    return mr_apply_transpose(c, x, to_nchw, IMAGE_RANK);
}

static const mr_array *nhwc(mr_composer *c, const mr_array *x)
{
    return mr_apply_transpose(c, x, to_nhwc, IMAGE_RANK);
}

/* Shapes, axes and indices have the model's type like everything else. */
static const mr_array *integers(mr_composer *c, int slot)
{
    return mr_apply_cast(c, c->in[slot], MR_I64);
}

static const mr_array *same_op(mr_composer *c)
{
    return mr_apply1(c, c->node->op, c->in[0]);
}

static const mr_array *add(mr_composer *c)
{
    if (!is_fixed(c))
        return mr_apply2(c, "Add", c->in[0], spread(c));
    const bool is_bias = c->detail != NULL;
    const int64_t q = is_bias ? quantizer(c, 1) : mr_min(quantizer(c, 0), quantizer(c, 1));
    return rescale(c, mr_apply2(c, "Add", aligned(c, c->in[0], 0, q), aligned(c, spread(c), 1, q)),
                   0, SATURATES);
}

static const mr_array *multiply(mr_composer *c)
{
    return product(c, mr_apply2(c, "Mul", widened(c, c->in[0]), widened(c, spread(c))));
}

/* Applies an operator that chooses or compares, with both operands at the larger quantizer. */
static const mr_array *level(mr_composer *c, const char *op)
{
    if (!is_fixed(c))
        return mr_apply2(c, op, c->in[0], spread(c));
    const int64_t q = mr_max(quantizer(c, 0), quantizer(c, 1));
    return mr_apply2(c, op, aligned(c, c->in[0], 0, q), aligned(c, spread(c), 1, q));
}

static const mr_array *extreme(mr_composer *c)
{
    const mr_array *y = level(c, c->detail);
    return is_fixed(c) ? rescale(c, y, 0, WRAPS) : y;
}

static const mr_array *compare(mr_composer *c)
{
    static const char *const ops[] = {"Less", "Greater", "Equal"};
    const int64_t mode = mr_node_int(c->node, "mode", 0);
    if (mode < 0 || mode > 2)
        return mr_compose_fail(c, MR_UNSUPPORTED, "mode %" PRId64, mode);
    return mr_apply_cast(c, level(c, ops[mode]), c->in[0]->dtype);
}

static const mr_array *where(mr_composer *c)
{
    const mr_array *condition = mr_apply_cast(c, c->in[0], MR_BOOL);
    const mr_array *a = c->in[1];
    const mr_array *b = c->in[2];
    const bool chooses = mr_shape_count(&c->in[0]->shape) == 1;
    if (chooses)
        condition = mr_compose_reshaped(c, condition, &(mr_shape){0});
    if (is_fixed(c) && !chooses) {
        const int64_t q = mr_max(quantizer(c, 1), quantizer(c, 2));
        a = rescale(c, a, quantizer(c, 1) - q, WRAPS);
        b = rescale(c, b, quantizer(c, 2) - q, WRAPS);
    }
    return mr_apply(c, "Where", MR_OPERANDS(condition, a, b), MR_NO_ATTRS);
}

static const mr_array *leaky(mr_composer *c)
{
    const mr_array *x = c->in[0];
    if (!is_fixed(c))
        return mr_apply2(c, "PRelu", x, spread(c));
    const mr_array *negative = mr_apply2(c, "Less", x, mr_literal(c, MR_I16, 0));
    return mr_apply(c, "Where", MR_OPERANDS(negative, multiply(c), x), MR_NO_ATTRS);
}

static const mr_array *matmul(mr_composer *c)
{
    return product(c, mr_apply2(c, "MatMul", widened(c, c->in[0]), widened(c, c->in[1])));
}

static const mr_array *convolve(mr_composer *c)
{
    const mr_array *x = nchw(c, widened(c, c->in[0]));
    const mr_array *w = mr_apply_transpose(c, widened(c, c->in[1]), (int64_t[]){3, 2, 0, 1}, 4);
    const bool transposed = c->detail != NULL;
    const mr_attr attrs[] = {
        MR_INTS_ATTR("strides", spatial(c, "strides"), 2),
        MR_INTS_ATTR("pads", list(c, "pads", 4), 4),
        MR_INT_ATTR("group", mr_node_int(c->node, "groups", 1)),
        MR_INTS_ATTR("output_padding", transposed ? spatial(c, "output_padding") : NULL, 2),
    };
    const mr_array *y = mr_apply(c, transposed ? "ConvTranspose" : "Conv", MR_OPERANDS(x, w), attrs,
                                 transposed ? 4 : 3);
    return product(c, nhwc(c, y));
}

static const mr_array *pool(mr_composer *c)
{
    const mr_array *x = nchw(c, mr_apply_cast(c, c->in[0], MR_F32));
    const mr_array *y = mr_apply(c, c->node->op, MR_OPERANDS(x),
                                 MR_ATTRS(MR_INTS_ATTR("strides", spatial(c, "strides"), 2),
                                          MR_INTS_ATTR("kernel_shape", spatial(c, "window"), 2),
                                          MR_INTS_ATTR("pads", list(c, "pads", 4), 4)));
    return mr_apply_cast(c, nhwc(c, y), c->in[0]->dtype);
}

static const mr_array *average_pool(mr_composer *c)
{
    return only_float(c, pool(c));
}

static const mr_array *reduce_mean(mr_composer *c)
{
    const mr_attr *axes = mr_node_attr(c->node, "axes");
    if (!axes)
        return mr_compose_fail(c, MR_INVALID, "it has no axes");
    const mr_array *operands[] = {c->in[0], mr_literal_ints(c, axes->ints, (int64_t)axes->count)};
    return only_float(
        c, mr_apply(c, "ReduceMean", operands, 2,
                    MR_ATTRS(MR_INT_ATTR("keepdims", mr_node_int(c->node, "keep_dims", 1)))));
}

static const mr_array *concat(mr_composer *c)
{
    const int count = c->in_count - 1;
    const mr_array *axis = integers(c, count);
    const mr_array *parts[8];
    if (count > (int)MR_COUNT(parts) || mr_shape_count(&axis->shape) != 1)
        return mr_compose_fail(c, MR_INVALID, "it needs at most 8 tensors and then one axis");
    if (!axis->data)
        return mr_compose_unknown();
    int64_t q = INT64_MAX;
    for (int i = 0; is_fixed(c) && i < count; i++)
        q = mr_min(q, quantizer(c, i));
    for (int i = 0; i < count; i++)
        parts[i] = is_fixed(c) ? rescale(c, c->in[i], quantizer(c, i) - q, WRAPS) : c->in[i];
    return mr_apply(c, "Concat", parts, count,
                    MR_ATTRS(MR_INT_ATTR("axis", *(int64_t *)axis->data)));
}

static const mr_array *reshape(mr_composer *c)
{
    return mr_apply(c, "Reshape", MR_OPERANDS(c->in[0], integers(c, 1)),
                    MR_ATTRS(MR_INT_ATTR("allowzero", 1)));
}

/* Unlike ONNX's, it keeps the leading axes apart. */
static const mr_array *flatten(mr_composer *c)
{
    mr_shape shape = c->in[0]->shape;
    const int64_t axis = mr_node_int(c->node, "axis", 1);
    if (axis < 0 || axis > shape.rank || axis >= MR_MAX_RANK)
        return mr_compose_fail(c, MR_INVALID, "axis %" PRId64 " is out of range", axis);
    shape.dims[axis] = mr_shape_product(&shape, (int)axis, shape.rank);
    shape.rank = (int)axis + 1;
    return mr_compose_reshaped(c, c->in[0], &shape);
}

static const mr_array *transpose(mr_composer *c)
{
    const mr_array *given = integers(c, 1);
    const int rank = c->in[0]->shape.rank;
    if (!given->data)
        return mr_compose_unknown();
    if (mr_shape_count(&given->shape) != rank)
        return mr_compose_fail(c, MR_INVALID, "the permutation must have %d entries", rank);
    int64_t order[MR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = ((const int64_t *)given->data)[axis];
        order[axis] = order[axis] == -1 ? axis : order[axis];
    }
    return mr_apply_transpose(c, c->in[0], order, rank);
}

static const mr_array *shape_of(mr_composer *c)
{
    return mr_apply_cast(c, mr_apply1(c, "Shape", c->in[0]), c->in[0]->dtype);
}

static const mr_array *with_integers(mr_composer *c)
{
    return mr_apply2(c, c->node->op, c->in[0], integers(c, 1));
}

/* The bounds are for H, W and C. A matrix takes those for C. */
static const mr_array *slice(mr_composer *c)
{
    const mr_shape *shape = &c->in[0]->shape;
    const int64_t *bounds = list(c, "bounds", 6);
    if (shape->rank != IMAGE_RANK && shape->rank != 2)
        return mr_compose_fail(c, MR_INVALID, "it needs rank 2 or 4, not %d", shape->rank);
    if (shape->dims[0] > 1)
        return mr_compose_fail(c, MR_UNSUPPORTED,
                               "a batch above 1, of which SADL copies one image");
    const int count = shape->rank - 1;
    const int64_t *starts = (int64_t[]){bounds[0], bounds[2], bounds[4]} + 3 - count;
    const int64_t *ends = (int64_t[]){bounds[1], bounds[3], bounds[5]} + 3 - count;
    return mr_apply(c, "Slice",
                    MR_OPERANDS(c->in[0], mr_literal_ints(c, starts, count),
                                mr_literal_ints(c, ends, count),
                                mr_literal_ints(c, (int64_t[]){1, 2, 3}, count)),
                    MR_NO_ATTRS);
}

static bool slices_everything(const mr_graph *graph, const mr_node *node)
{
    return mr_copies_sole_operand(graph, node) &&
           mr_shape_same(&node->inputs[0]->value.shape, &node->outputs[0]->value.shape);
}

static const mr_array *scatter(mr_composer *c)
{
    const mr_array *indices = integers(c, 2);
    mr_shape shape = indices->shape;
    if (shape.rank != IMAGE_RANK)
        return mr_compose_fail(c, MR_INVALID, "the indices must be [H,W,C,4]");
    shape.rank--;
    return mr_apply(c, "ScatterND",
                    MR_OPERANDS(c->in[0], indices, mr_compose_reshaped(c, c->in[1], &shape)),
                    MR_NO_ATTRS);
}

static const char *choice(mr_composer *c, const char *name, const char *const *names, int count)
{
    const int64_t value = mr_node_int(c->node, name, 0);
    if (value >= 0 && value < count)
        return names[value];
    mr_compose_fail(c, MR_UNSUPPORTED, "%s %" PRId64, name, value);
    return names[0];
}

#define CHOICE(c, name, ...) choice((c), (name), MR_LIST_OF(const char *, __VA_ARGS__))

/* The grid is [N,W,2,H]. */
static const mr_array *grid_sample(mr_composer *c)
{
    const char *mode = CHOICE(c, "mode", "nearest", "linear", "cubic");
    const char *padding = CHOICE(c, "padding", "border");
    if (is_fixed(c))
        return only_float(c, NULL);
    return nhwc(
        c,
        mr_apply(c, "GridSample", MR_OPERANDS(nchw(c, c->in[0]), nchw(c, c->in[1])),
                 MR_ATTRS(MR_STRING_ATTR("mode", mode), MR_STRING_ATTR("padding_mode", padding),
                          MR_INT_ATTR("align_corners", mr_node_int(c->node, "align_corners", 0)))));
}

/* Operand 1 is in NCHW order. */
static const mr_array *resize(mr_composer *c)
{
    const char *coordinates = CHOICE(c, "coordinates", "half_pixel", "asymmetric");
    const char *mode = CHOICE(c, "mode", "linear", "nearest", "cubic");
    const char *rounding = CHOICE(c, "rounding", "floor", "round_prefer_ceil");
    const bool by_sizes = mr_node_int(c->node, "given", 0) == 1;
    if (is_fixed(c))
        return only_float(c, NULL);
    return nhwc(c, mr_apply(c, "Resize",
                            MR_OPERANDS(nchw(c, c->in[0]), NULL, by_sizes ? NULL : c->in[1],
                                        by_sizes ? integers(c, 1) : NULL),
                            MR_ATTRS(MR_STRING_ATTR("coordinate_transformation_mode", coordinates),
                                     MR_STRING_ATTR("mode", mode),
                                     MR_STRING_ATTR("nearest_mode", rounding))));
}

static const mr_array *pad(mr_composer *c)
{
    const char *mode = CHOICE(c, "mode", "constant", "reflect", "edge");
    const int64_t *p = list(c, "pads", 4);
    const mr_array *pads = mr_literal_ints(c, (int64_t[]){0, p[0], p[1], 0, 0, p[2], p[3], 0}, 8);
    const mr_array *fill =
        c->in_count > 1 ? mr_compose_reshaped(c, c->in[1], &(mr_shape){0}) : NULL;
    return mr_apply(c, "Pad", MR_OPERANDS(c->in[0], pads, fill),
                    MR_ATTRS(MR_STRING_ATTR("mode", mode)));
}

#define LAYER(op, least, most, attributes)                                                   \
    .name = (op), .domain = "sadl", .since = 1, .min_inputs = (least), .max_inputs = (most), \
    .attrs = "quantizers:I " attributes, .dtypes = MR_ONLY(MR_F32) | MR_ONLY(MR_I16)

#define BROADCASTS .flags = (MR_OP_ELEMENTWISE | MR_OP_BROADCASTS)
#define WINDOW "strides:I window:I pads:I"

const mr_op mr_ops_sadl[] = {
    {LAYER("Identity", 1, 1, ""), MR_COMPOSED(same_op), .flags = MR_OP_RESHAPES,
     .only_copies = mr_copies_sole_operand},
    {LAYER("Reshape", 2, 2, ""), MR_COMPOSED(reshape), MR_DOMAINS({MR_OPERAND(1), MR_NEW_SHAPE}),
     .flags = MR_OP_RESHAPES},
    {LAYER("Flatten", 1, 1, "axis:i"), MR_COMPOSED(flatten), .flags = MR_OP_RESHAPES},
    {LAYER("Shape", 1, 1, ""), MR_COMPOSED(shape_of), .flags = MR_OP_CHEAP,
     .shape_only = MR_OPERAND(0)},

    {LAYER("Relu", 1, 1, ""), MR_COMPOSED(same_op), .flags = MR_OP_ELEMENTWISE},
    {LAYER("LeakyRelu", 2, 2, ""), MR_COMPOSED(leaky), .flags = MR_OP_ELEMENTWISE},
    {LAYER("PReLU", 2, 2, ""), MR_COMPOSED(leaky), .flags = MR_OP_ELEMENTWISE},
    {LAYER("Add", 2, 2, ""), MR_COMPOSED(add), BROADCASTS},
    {LAYER("BiasAdd", 2, 2, ""), MR_COMPOSED_WITH(add, "bias"), .flags = MR_OP_ELEMENTWISE},
    {LAYER("Mul", 2, 2, "q:i"), MR_COMPOSED(multiply), BROADCASTS},
    {LAYER("Maximum", 2, 2, ""), MR_COMPOSED_WITH(extreme, "Max"), BROADCASTS},
    {LAYER("Minimum", 2, 2, ""), MR_COMPOSED_WITH(extreme, "Min"), BROADCASTS},
    {LAYER("Compare", 2, 2, "mode:i"), MR_COMPOSED(compare), BROADCASTS},
    {LAYER("Where", 3, 3, ""), MR_COMPOSED(where), BROADCASTS},

    {LAYER("MatMul", 2, 2, "q:i"), MR_COMPOSED(matmul)},
    {LAYER("Conv2D", 2, 2, "strides:I pads:I groups:i q:i"), MR_COMPOSED(convolve)},
    {LAYER("Conv2DTranspose", 2, 2, "strides:I pads:I output_padding:I q:i"),
     MR_COMPOSED_WITH(convolve, "transposed")},
    {LAYER("MaxPool", 1, 1, WINDOW), MR_COMPOSED(pool)},
    {LAYER("AveragePool", 1, 1, WINDOW), MR_COMPOSED(average_pool)},
    {LAYER("ReduceMean", 1, 1, "axes:I keep_dims:i"), MR_COMPOSED(reduce_mean),
     .flags = MR_OP_CHEAP},
    {LAYER("GridSample", 2, 2, "align_corners:i mode:i padding:i"), MR_COMPOSED(grid_sample)},
    {LAYER("Resize", 2, 2, "given:i coordinates:i mode:i rounding:i"), MR_COMPOSED(resize),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 1)})},

    {LAYER("Concat", 2, MR_VARIADIC, ""), MR_COMPOSED(concat)},
    {LAYER("Transpose", 2, 2, ""), MR_COMPOSED(transpose), MR_DOMAINS({MR_OPERAND(1), MR_AXES}),
     .flags = MR_OP_INJECTIVE},
    {LAYER("Expand", 2, 2, ""), MR_COMPOSED(with_integers),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 1)}), .flags = MR_OP_EXPANDS},
    {LAYER("Tile", 2, 2, ""), MR_COMPOSED(with_integers),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 2)})},
    {LAYER("Slice", 1, 1, "bounds:I"), MR_COMPOSED(slice), .flags = MR_OP_INJECTIVE,
     .only_copies = slices_everything},
    {LAYER("ScatterND", 3, 3, ""), MR_COMPOSED(scatter),
     MR_DOMAINS({MR_OPERAND(2), .rule = mr_domain_index_tuples}),
     .flags = MR_OP_IN_PLACE | MR_OP_CHEAP},
    {LAYER("Pad", 1, 2, "mode:i pads:I"), MR_COMPOSED(pad)},
    {0},
};
