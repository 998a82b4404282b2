/* Recipes of the operators that compute across positions. They keep to what ONNX defines one way
 * in every opset: no window starts in the padding, and no sample falls between two nearest. */
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "verify/graphs/recipes.h"

static const int64_t channel_counts[] = {1, 2, 3, 4, 8, 16};

typedef struct window {
    int axes;
    int64_t kernel[MR_MAX_RANK];
    int64_t strides[MR_MAX_RANK];
    int64_t dilations[MR_MAX_RANK];
    int64_t pads[2 * MR_MAX_RANK];
    bool dilated;
} window;

/* The usual one is 1 or 3 wide and keeps the size. */
static window draw_window(mr_drawing *d, int64_t side, bool may_dilate)
{
    mr_builder *b = d->b;
    window w = {.axes = d->shape.rank - 2};
    const bool uneven = mr_build_rarely(b, 4);
    const bool odd_pads = mr_build_rarely(b, 3);
    const int64_t stride = mr_build_rarely(b, 4) ? 2 : 1;
    w.dilated = may_dilate && mr_build_rarely(b, 6);
    for (int i = 0; i < w.axes; i++) {
        const int64_t size = d->shape.dims[2 + i];
        w.kernel[i] = uneven ? mr_build_between(b, 1, mr_min(size, 4)) : side;
        w.strides[i] = uneven ? mr_build_between(b, 1, 3) : stride;
        w.dilations[i] = w.dilated ? mr_build_between(b, uneven ? 1 : 2, 2) : 1;
        for (int end = i; end < 2 * w.axes; end += w.axes)
            w.pads[end] =
                odd_pads ? mr_build_between(b, 0, w.kernel[i] / 2) : (w.kernel[i] - 1) / 2;
    }
    return w;
}

static bool window_fits(const mr_drawing *d, const window *w)
{
    for (int i = 0; i < w->axes; i++) {
        const int64_t size = d->shape.dims[2 + i];
        if ((w->kernel[i] - 1) * w->dilations[i] >= size + w->pads[i] + w->pads[w->axes + i] ||
            w->dilations[i] > size)
            return false;
    }
    return true;
}

static void write_window(mr_drawing *d, const window *w, bool may_pad_itself)
{
    static const char *const modes[] = {"SAME_UPPER", "SAME_LOWER", "VALID"};
    bool skips = w->dilated;
    for (int i = 0; i < w->axes; i++)
        skips |= w->strides[i] > w->kernel[i] || w->kernel[i] > d->shape.dims[2 + i];
    mr_draw_list(d, "strides", w->axes, w->strides, 1);
    if (may_pad_itself && !skips && mr_build_rarely(d->b, 6))
        mr_draft_attr(&d->draft, "auto_pad=%s", MR_PICK(d->b, modes));
    else
        mr_draw_list(d, "pads", 2 * w->axes, w->pads, 0);
}

/* That of an earlier kernel, if the two are to share their weights. */
static int64_t kernel_side(mr_drawing *d)
{
    const mr_block *main = d->b->example.graph->main;
    for (int i = 0; d->b->shares_weights && i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        if (mr_node_is(node, "Conv") || mr_node_is(node, "ConvTranspose"))
            return node->inputs[1]->value.shape.dims[2];
    }
    return mr_build_one_in(d->b, 2) ? 1 : 3;
}

static bool convolution(mr_drawing *d)
{
    mr_builder *b = d->b;
    const bool transposed = mr_drawing_is(d, "ConvTranspose");
    const window w = draw_window(d, kernel_side(d), true);
    if (w.axes > 3 || (!transposed && !window_fits(d, &w)))
        return false;
    const int64_t in = d->shape.dims[1];
    int64_t groups = 1;
    if (mr_build_rarely(b, 4))
        groups = in % 2 == 0 && mr_build_one_in(b, 3) ? 2 : in;
    int64_t out = in;
    if (mr_build_rarely(b, 3))
        out = groups > 1 ? groups * mr_build_between(b, 1, 3) : MR_PICK(b, channel_counts);

    mr_shape weights = {d->shape.rank, {transposed ? in : out, (transposed ? out : in) / groups}};
    int64_t extra[MR_MAX_RANK];
    for (int i = 0; i < w.axes; i++) {
        weights.dims[2 + i] = w.kernel[i];
        extra[i] = mr_build_between(b, 0, w.strides[i] - 1);
    }
    mr_draft_operand(&d->draft, mr_draw_weight(d, weights));
    if (!mr_build_rarely(b, 2))
        mr_draft_operand(&d->draft, mr_draw_weight(d, (mr_shape){1, {out}}));
    if (!mr_build_rarely(b, 8))
        mr_draft_list(&d->draft, "kernel_shape", w.axes, w.kernel);
    write_window(d, &w, !transposed);
    mr_draw_list(d, "dilations", w.axes, w.dilations, 1);
    mr_draw_int(d, "group", groups, 1);
    if (transposed)
        mr_draw_list(d, "output_padding", w.axes, extra, 0);
    return true;
}

static bool pool(mr_drawing *d)
{
    mr_builder *b = d->b;
    const bool is_max = mr_drawing_is(d, "MaxPool");
    const window w = draw_window(d, mr_build_rarely(b, 2) ? 2 : 3, is_max);
    if (w.axes > 3 || !window_fits(d, &w))
        return false;
    bool may_ceil = !mr_drawing_is(d, "LpPool") && !w.dilated;
    for (int i = 0; i < w.axes; i++)
        may_ceil &= w.strides[i] + w.pads[w.axes + i] <= w.kernel[i];
    const bool ceils = may_ceil && mr_draw_flag(d, "ceil_mode", 4);
    mr_draft_list(&d->draft, "kernel_shape", w.axes, w.kernel);
    write_window(d, &w, !ceils);
    if (w.dilated)
        mr_draft_list(&d->draft, "dilations", w.axes, w.dilations);
    if (mr_drawing_is(d, "LpPool"))
        mr_draw_int(d, "p", mr_build_between(b, 1, 2), 2);
    else if (!is_max && !ceils)
        mr_draw_flag(d, "count_include_pad", 2);
    return true;
}

static void draw_epsilon(mr_drawing *d)
{
    if (!mr_build_rarely(d->b, 2))
        mr_draft_attr(&d->draft, "epsilon=%s", mr_build_rarely(d->b, 3) ? "0.5" : "0.01");
}

static bool channel_norm(mr_drawing *d)
{
    mr_builder *b = d->b;
    const int64_t count = d->shape.dims[1];
    const mr_shape channels = {1, {count}};
    mr_draft_operand(&d->draft, mr_draw_weight(d, channels));
    /* A scale that is its own bias would hide their being exchanged. */
    const bool shares = b->shares_weights;
    b->shares_weights = false;
    mr_draft_operand(&d->draft, mr_build_weight(b, d->dtype, channels));
    b->shares_weights = shares;
    draw_epsilon(d);
    if (mr_drawing_is(d, "BatchNormalization")) {
        mr_draft_operand(&d->draft, mr_build_weight(b, d->dtype, channels));
        mr_draft_operand(&d->draft, mr_build_weight_in(b, d->dtype, channels, 0.5, 2));
        return true;
    }
    if (mr_drawing_is(d, "GroupNormalization")) {
        mr_draft_attr(&d->draft, "num_groups=%d", count % 2 == 0 && mr_build_one_in(b, 2) ? 2 : 1);
        if (b->opset < 21) /* its earlier form was withdrawn */
            return false;
    }
    return mr_shape_product(&d->shape, 2, d->shape.rank) > 2;
}

static bool layer_norm(mr_drawing *d)
{
    const int rank = d->shape.rank;
    const int axis = mr_build_rarely(d->b, 3) ? mr_draw_any_axis(d) : rank - 1;
    mr_shape tail = {.rank = rank - axis};
    for (int i = 0; i < tail.rank; i++)
        tail.dims[i] = d->shape.dims[axis + i];
    mr_draft_operand(&d->draft, mr_draw_weight(d, tail));
    if (!mr_build_rarely(d->b, 3))
        mr_draft_operand(&d->draft, mr_draw_weight(d, tail));
    mr_draw_int(d, "axis", mr_build_rarely(d->b, 3) ? axis : axis - rank, -1);
    draw_epsilon(d);
    return mr_shape_count(&tail) > 2;
}

static bool lrn(mr_drawing *d)
{
    mr_draft_attr(&d->draft, "size=%d alpha=0.5", mr_build_one_in(d->b, 2) ? 3 : 5);
    if (mr_build_rarely(d->b, 2))
        mr_draft_attr(&d->draft, "beta=0.5 bias=2");
    return d->shape.rank == 4;
}

static int64_t last_or_any_axis(mr_drawing *d)
{
    return mr_build_rarely(d->b, 2) ? mr_draw_wrapped(d, mr_draw_any_axis(d), d->shape.rank) : -1;
}

/* Not of zeros, whose norm ONNX was late to define. */
static bool lp_norm(mr_drawing *d)
{
    for (int64_t i = 0; i < mr_shape_count(&d->shape); i++)
        if (mr_get_double(d->x->value.data, d->dtype, i) == 0)
            return false;
    mr_draw_int(d, "axis", last_or_any_axis(d), -1);
    mr_draw_int(d, "p", mr_build_between(d->b, 1, 2), 2);
    return true;
}

static bool softmax(mr_drawing *d)
{
    mr_draw_int(d, "axis", last_or_any_axis(d), d->b->opset >= 13 ? -1 : 1);
    return true;
}

static bool matmul(mr_drawing *d)
{
    mr_builder *b = d->b;
    const int rank = d->shape.rank;
    const bool x_second = mr_build_rarely(b, 5);
    const int64_t inner = d->shape.dims[x_second && rank > 1 ? rank - 2 : rank - 1];
    const int64_t outer = mr_build_rarely(b, 2) ? MR_PICK(b, channel_counts) : inner;
    mr_shape other = {.rank = 2};
    if (rank > 2 && mr_build_rarely(b, 2))
        other = mr_build_one_in(b, 2) ? d->shape : mr_build_broadcast_shape(b, d->shape);
    if (other.rank < 2 || mr_build_rarely(b, 10)) {
        other = (mr_shape){1, {inner}};
    } else {
        other.dims[other.rank - 2] = x_second ? outer : inner;
        other.dims[other.rank - 1] = x_second ? inner : outer;
    }
    mr_draft_operand(&d->draft, d->x);
    d->draft.operands[x_second ? 0 : 1] =
        mr_build_rarely(b, 2) ? mr_draw_partner(d, other) : mr_build_weight(b, d->dtype, other);
    return true;
}

static bool gemm(mr_drawing *d)
{
    mr_builder *b = d->b;
    if (d->shape.rank != 2)
        return false;
    const bool trans_a = mr_draw_flag(d, "transA", 5);
    const bool trans_b = mr_draw_flag(d, "transB", 2);
    const int64_t inner = d->shape.dims[!trans_a];
    const int64_t outer = mr_build_rarely(b, 2) ? MR_PICK(b, channel_counts) : inner;
    const mr_shape weights = {2, {trans_b ? outer : inner, trans_b ? inner : outer}};
    mr_draft_operand(&d->draft, mr_draw_weight(d, weights));
    mr_shape bias = {1, {outer}};
    if (mr_build_rarely(b, 3))
        bias = mr_build_broadcast_shape(b, (mr_shape){2, {d->shape.dims[trans_a], outer}});
    if (!mr_build_rarely(b, 4))
        mr_draft_operand(&d->draft, mr_draw_weight(d, bias));
    if (mr_build_rarely(b, 4))
        mr_draft_attr(&d->draft, "alpha=0.5");
    if (mr_build_rarely(b, 4))
        mr_draft_attr(&d->draft, "beta=2");
    return true;
}

static bool reduction(mr_drawing *d)
{
    if (mr_drawing_is(d, "ReduceLogSum"))
        d->draft.operands[0] = mr_build_node(d->b, "Exp", MR_TENSORS(d->x), "");
    int64_t axes[MR_MAX_RANK];
    if (!mr_build_rarely(d->b, 8))
        mr_draft_axes(&d->draft, d->b, mr_draw_axes(axes, d, d->shape.rank), axes);
    mr_draw_int(d, "keepdims", !mr_build_rarely(d->b, 2), 1);
    return true;
}

static bool arg_extreme(mr_drawing *d)
{
    mr_draw_int(d, "axis", last_or_any_axis(d), 0);
    mr_draw_int(d, "keepdims", !mr_build_rarely(d->b, 2), 1);
    if (d->b->opset >= 12)
        mr_draw_flag(d, "select_last_index", 4);
    return true;
}

static bool cumulative(mr_drawing *d)
{
    mr_draft_operand(&d->draft, mr_build_scalar(d->b, MR_I64, (double)last_or_any_axis(d)));
    mr_draw_flag(d, "exclusive", 3);
    mr_draw_flag(d, "reverse", 3);
    return true;
}

static bool top_k(mr_drawing *d)
{
    const int64_t axis = last_or_any_axis(d);
    const int64_t k =
        mr_build_between(d->b, 1, d->shape.dims[axis < 0 ? axis + d->shape.rank : axis]);
    mr_draft_operand(&d->draft, mr_build_ints(d->b, 1, &k));
    mr_draw_int(d, "axis", axis, -1);
    mr_draw_int(d, "largest", !mr_build_rarely(d->b, 3), 1);
    d->draft.result_count = 2;
    return true;
}

static bool resize(mr_drawing *d)
{
    static const char *const modes[] = {"nearest", "nearest", "linear", "linear", "cubic"};
    static const char *const mappings[] = {"half_pixel", "asymmetric", "pytorch_half_pixel",
                                           "align_corners"};
    static const char *const roundings[] = {"round_prefer_floor", "floor", "ceil",
                                            "round_prefer_ceil"};
    mr_builder *b = d->b;
    const int rank = d->shape.rank;
    const char *mode = b->plain ? modes[0] : MR_PICK(b, modes);
    const bool nearest = mode[0] == 'n';
    mr_draw_string(d, "mode", mode, "nearest");
    mr_draw_string(d, "coordinate_transformation_mode",
                   mappings[mr_build_between(b, 0, nearest ? 2 : 3)], "half_pixel");
    if (nearest)
        mr_draw_string(d, "nearest_mode", MR_PICK(b, roundings), "round_prefer_floor");

    float scales[MR_MAX_RANK];
    int64_t sizes[MR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const int64_t size = d->shape.dims[axis];
        sizes[axis] = axis < 2 || mr_build_rarely(b, 6) ? size : 2 * size;
        if (axis >= 2 && size % 2 == 0 && size > 2 && mr_build_rarely(b, 4))
            sizes[axis] = nearest || mr_build_one_in(b, 2) ? size / 2 : 3 * size / 2;
        scales[axis] = (float)sizes[axis] / (float)size;
    }
    mr_draft_omit(&d->draft);
    if (mr_build_rarely(b, 2)) {
        mr_draft_omit(&d->draft);
        mr_draft_operand(&d->draft, mr_draw_sizes(d, rank, sizes));
    } else {
        const mr_array array = {.dtype = MR_F32, .shape = {1, {rank}}, .data = scales};
        mr_draft_operand(&d->draft, mr_build_constant(b, &array));
    }
    return b->opset >= 13 && (mode[0] == 'c' ? rank == 4 : rank <= 5);
}

#define REALS .dtypes = MR_FLOATS
#define NUMBERS .dtypes = MR_NUMBERS

const mr_recipe mr_layer_recipes[] = {
    {.op = "Conv", "convolution", convolution, 3},
    {.op = "ConvTranspose", "convolution", convolution, 3},
    {.op = "MaxPool", "pooling", pool, 3},
    {.op = "AveragePool", "pooling", pool, 3},
    {.op = "LpPool", "pooling", pool, 3},
    {.op = "GlobalAveragePool", "global pooling", NULL, 3},
    {.op = "GlobalMaxPool", "global pooling", NULL, 3},
    {.op = "BatchNormalization", NULL, channel_norm, 2},
    {.op = "InstanceNormalization", NULL, channel_norm, 3},
    {.op = "GroupNormalization", NULL, channel_norm, 3},
    {.op = "LayerNormalization", NULL, layer_norm, 1},
    {.op = "LRN", NULL, lrn, 4},
    {.op = "LpNormalization", NULL, lp_norm, 1},
    {.op = "Softmax", "softmax", softmax, 1},
    {.op = "LogSoftmax", "softmax", softmax, 1},
    {.op = "Hardmax", "softmax", softmax, 1},
    {.op = "MatMul", "product", matmul, 1},
    {.op = "Gemm", "product", gemm, 2, REALS},
    {.op = "ReduceSum", "reduction", reduction, 1},
    {.op = "ReduceMax", "reduction", reduction, 1, NUMBERS},
    {.op = "ReduceMin", "reduction", reduction, 1, NUMBERS},
    {.op = "ReduceProd", "reduction", reduction, 1},
    {.op = "ReduceMean", "reduction", reduction, 1, REALS},
    {.op = "ReduceL1", "reduction", reduction, 1},
    {.op = "ReduceL2", "reduction", reduction, 1, REALS},
    {.op = "ReduceLogSum", "reduction", reduction, 1, REALS},
    {.op = "ReduceLogSumExp", "reduction", reduction, 1, REALS},
    {.op = "ReduceSumSquare", "reduction", reduction, 1},
    {.op = "ArgMax", "arg", arg_extreme, 1},
    {.op = "ArgMin", "arg", arg_extreme, 1},
    {.op = "CumSum", NULL, cumulative, 1},
    {.op = "TopK", NULL, top_k, 1},
    {.op = "Resize", NULL, resize, 3, REALS},
    {0},
};
