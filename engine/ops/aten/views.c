/* PyTorch's views. A strided view is defined once, by how it changes a shape and a layout; that
 * gives its shape rule, its kernel and its rule for the hazard analysis. */
#include "base/checked.h"
#include "engine/op/loops/copy.h"
#include "engine/ops/aten/aten.h"

typedef struct window {
    mr_shape shape;
    mr_layout layout; /* means nothing while some size or argument is not known */
    bool open;        /* some argument is not known */
} window;

/* Turns the window on operand 0 into that of one result. */
typedef struct geometry {
    void (*move)(window *w, mr_composer *c, int result);
} geometry;

static int64_t given(window *w, int64_t value)
{
    w->open |= value == MR_ATEN_OPEN;
    return value;
}

static int axis_of(const window *w, mr_composer *c, const char *name, int64_t otherwise)
{
    return mr_aten_axis(c, mr_aten_int(c, name, otherwise), w->shape.rank);
}

static void remove_axis(window *w, int axis)
{
    if (w->shape.rank == 0)
        return;
    for (w->shape.rank--; axis < w->shape.rank; axis++) {
        w->shape.dims[axis] = w->shape.dims[axis + 1];
        w->layout.strides[axis] = w->layout.strides[axis + 1];
    }
}

static void append_axis(window *w, mr_composer *c, int64_t size, int64_t stride)
{
    if (w->shape.rank == MR_MAX_RANK) {
        mr_compose_fail(c, MR_UNSUPPORTED, "more than %d axes", MR_MAX_RANK);
        return;
    }
    w->shape.dims[w->shape.rank] = size;
    w->layout.strides[w->shape.rank++] = stride;
}

/* Keeps `length` elements of an axis, from `start` on. */
static void cut(window *w, mr_composer *c, int axis, int64_t start, int64_t length)
{
    if (w->open || w->shape.dims[axis] < 0) {
        w->shape.dims[axis] = length < 0 ? MR_UNKNOWN : length;
    } else if (w->shape.rank == 0 || !mr_within(start, length, w->shape.dims[axis])) {
        mr_compose_fail(c, MR_INVALID, "it reaches beyond axis %d of %s", axis,
                        mr_shape_label(&w->shape).text);
    } else {
        w->layout.offset += start * w->layout.strides[axis];
        w->shape.dims[axis] = length;
    }
}

static int64_t from_end(int64_t index, int64_t size)
{
    return index < 0 && index != MR_ATEN_OPEN && size >= 0 ? index + size : index;
}

static void slice(window *w, mr_composer *c, int result)
{
    (void)result;
    const int axis = axis_of(w, c, "dim", 0);
    const int64_t size = w->shape.dims[axis];
    const int64_t step = given(w, mr_aten_int(c, "step", 1));
    int64_t start = from_end(given(w, mr_aten_int(c, "start", 0)), size);
    int64_t end = from_end(given(w, mr_aten_int(c, "end", INT64_MAX)), size);
    if (start == 0 && end == INT64_MAX && step == 1)
        return;
    if (w->open || size < 0) {
        w->shape.dims[axis] = MR_UNKNOWN;
    } else if (step < 1) {
        mr_compose_fail(c, MR_INVALID, "the step must be positive");
    } else {
        start = mr_max(0, mr_min(start, size));
        end = mr_max(start, mr_min(end, size));
        cut(w, c, axis, start, mr_ceil_div(end - start, step));
        w->layout.strides[axis] *= w->shape.dims[axis] > 1 ? step : 1;
    }
}

static void narrow(window *w, mr_composer *c, int result)
{
    (void)result;
    const int axis = axis_of(w, c, "dim", 0);
    const int64_t start = given(w, mr_aten_int(c, "start", 0));
    const int64_t length = given(w, mr_aten_int(c, "length", 0));
    cut(w, c, axis, from_end(start, w->shape.dims[axis]), length);
}

/* Also unbind, which has no index. */
static void select_one(window *w, mr_composer *c, int result)
{
    const int axis = axis_of(w, c, "dim", 0);
    const int64_t index = given(w, mr_aten_int(c, "index", result));
    cut(w, c, axis, from_end(index, w->shape.dims[axis]), 1);
    remove_axis(w, axis);
}

/* Also chunk. */
static void split(window *w, mr_composer *c, int result)
{
    const int axis = axis_of(w, c, "dim", 0);
    const int64_t size = w->shape.dims[axis];
    const int64_t chunks = mr_node_int(c->node, "chunks", 0);
    int64_t piece = given(w, mr_aten_int(c, "split_size", 0));
    int64_t start = 0;
    if (w->open || size < 0) {
        w->shape.dims[axis] = MR_UNKNOWN;
        return;
    }
    piece = chunks > 0 ? mr_ceil_div(size, chunks) : piece;
    if (piece < 0 || !mr_mul(&start, piece, result))
        mr_compose_fail(c, MR_INVALID, "the size of a piece is out of range");
    else
        cut(w, c, axis, start, mr_min(piece, size - start));
}

static void split_with_sizes(window *w, mr_composer *c, int result)
{
    const mr_attr *attr = mr_node_attr(c->node, "split_sizes");
    const mr_shape resolved =
        mr_aten_tensor(c, "split_sizes") ? mr_aten_ints(c, "split_sizes") : (mr_shape){0};
    bool sound = attr && (size_t)result < attr->count;
    int64_t start = 0;
    int64_t length = 0;
    for (int i = 0; sound && i <= result; i++) {
        sound = w->open || mr_add(&start, start, length);
        length = given(w, i < resolved.rank ? resolved.dims[i] : attr->ints[i]);
    }
    if (sound)
        cut(w, c, axis_of(w, c, "dim", 0), start, length);
    else
        mr_compose_fail(c, MR_INVALID, "'split_sizes' does not go with the results");
}

static void permute(window *w, mr_composer *c, int result)
{
    (void)result;
    const window from = *w;
    const mr_shape order = mr_aten_ints(c, "dims");
    unsigned seen = 0;
    for (int i = 0; i < order.rank; i++) {
        const int axis = mr_aten_axis(c, order.dims[i], from.shape.rank);
        seen |= 1U << axis;
        w->shape.dims[i] = from.shape.dims[axis];
        w->layout.strides[i] = from.layout.strides[axis];
    }
    if (order.rank != from.shape.rank || seen + 1 != 1U << order.rank)
        mr_compose_fail(c, MR_INVALID, "'dims' must name each axis once");
}

/* Also t, which names no axes. */
static void transpose(window *w, mr_composer *c, int result)
{
    (void)result;
    const window from = *w;
    const int axes[] = {axis_of(w, c, "dim0", 0), axis_of(w, c, "dim1", -1)};
    for (int i = 0; i < 2; i++) {
        w->shape.dims[axes[i]] = from.shape.dims[axes[1 - i]];
        w->layout.strides[axes[i]] = from.layout.strides[axes[1 - i]];
    }
}

static void reverse_axes(window *w, mr_composer *c, int result)
{
    (void)c;
    (void)result;
    const window from = *w;
    for (int i = 0, last = from.shape.rank - 1; i <= last; i++) {
        w->shape.dims[i] = from.shape.dims[last - i];
        w->layout.strides[i] = from.layout.strides[last - i];
    }
}

static void expand(window *w, mr_composer *c, int result)
{
    (void)result;
    const window from = *w;
    const mr_array *like = mr_aten_tensor(c, "other");
    w->shape = like ? like->shape : mr_aten_ints(c, "size");
    bool sound = w->shape.rank >= from.shape.rank;
    for (int i = 0; i < w->shape.rank; i++) {
        const int axis = i - (w->shape.rank - from.shape.rank);
        const int64_t have = axis < 0 ? 1 : from.shape.dims[axis];
        int64_t *want = &w->shape.dims[i];
        if (!like && *want == -1)
            *want = have;
        else if (!like && *want < 0)
            *want = MR_UNKNOWN;
        sound &= have == 1 || have == *want || have < 0 || *want < 0;
        w->layout.strides[i] = axis >= 0 && have == *want ? from.layout.strides[axis] : 0;
    }
    if (!sound)
        mr_compose_fail(c, MR_INVALID, "%s cannot be expanded to %s",
                        mr_shape_label(&from.shape).text, mr_shape_label(&w->shape).text);
}

static void diagonal(window *w, mr_composer *c, int result)
{
    (void)result;
    const int row = axis_of(w, c, "dim1", 0);
    const int column = axis_of(w, c, "dim2", 1);
    const int64_t offset = mr_max(mr_node_int(c->node, "offset", 0), -INT64_MAX);
    int64_t length = MR_UNKNOWN;
    if (row == column) {
        mr_compose_fail(c, MR_INVALID, "a diagonal needs two axes");
        return;
    }
    if (w->shape.dims[row] >= 0 && w->shape.dims[column] >= 0)
        length = mr_max(0, mr_min(w->shape.dims[row] + mr_min(offset, 0),
                                  w->shape.dims[column] - mr_max(offset, 0)));
    if (length > 0)
        cut(w, c, offset < 0 ? row : column, offset < 0 ? -offset : offset, length);
    const int64_t stride = w->layout.strides[row] + w->layout.strides[column];
    remove_axis(w, row > column ? row : column);
    remove_axis(w, row > column ? column : row);
    append_axis(w, c, length, stride);
}

static void unfold(window *w, mr_composer *c, int result)
{
    (void)result;
    const int axis = axis_of(w, c, "dimension", 0);
    const int64_t size = mr_node_int(c->node, "size", 0);
    const int64_t step = mr_node_int(c->node, "step", 1);
    const int64_t have = w->shape.dims[axis];
    if (size < 0 || step < 1 || (have >= 0 && size > have)) {
        mr_compose_fail(c, MR_INVALID, "the size or the step is out of range");
        return;
    }
    append_axis(w, c, size, w->layout.strides[axis]);
    w->shape.dims[axis] = have < 0 ? MR_UNKNOWN : (have - size) / step + 1;
    w->layout.strides[axis] *= w->shape.dims[axis] > 1 ? step : 1;
}

/* Gives a window the layout that the node states. Returns how many elements a storage needs to
 * hold it, or MR_UNKNOWN. */
static int64_t lay_out(window *w, mr_composer *c)
{
    const mr_shape strides = mr_aten_sizes(c, "stride");
    int64_t last = w->layout.offset = given(w, mr_aten_int(c, "storage_offset", 0));
    w->open |= !mr_shape_known(&strides) || !mr_shape_known(&w->shape);
    if (w->open)
        return MR_UNKNOWN;
    bool sound = strides.rank == w->shape.rank && last >= 0;
    for (int i = 0; sound && i < strides.rank; i++) {
        int64_t span = 0;
        w->layout.strides[i] = w->shape.dims[i] > 1 ? strides.dims[i] : 0;
        sound =
            mr_mul(&span, w->shape.dims[i] - 1, w->layout.strides[i]) && mr_add(&last, last, span);
    }
    if (!sound || last == INT64_MAX) {
        mr_compose_fail(c, MR_INVALID, "the strides or the offset are out of range");
        return MR_UNKNOWN;
    }
    return mr_shape_count(&w->shape) == 0 ? 0 : last + 1;
}

static void check_reach(mr_composer *c, int64_t reach, const mr_shape *storage)
{
    if (mr_shape_count(storage) >= 0 && reach > mr_shape_count(storage))
        mr_compose_fail(c, MR_INVALID, "it reaches beyond its storage");
}

/* The elements of operand 0, in row-major order, are the whole storage. */
static void as_strided(window *w, mr_composer *c, int result)
{
    (void)result;
    const window from = *w;
    w->shape = mr_aten_sizes(c, "size");
    check_reach(c, lay_out(w, c), &from.shape);
    if (w->open || c->status != MR_OK || mr_shape_count(&from.shape) <= 0 ||
        mr_shape_count(&w->shape) == 0)
        return;
    w->layout.offset += from.layout.offset;
    const mr_layout dense = mr_layout_dense(&from.shape);
    for (int i = 0; i < from.shape.rank; i++)
        w->open |= from.shape.dims[i] > 1 && from.layout.strides[i] != dense.strides[i];
}

static window window_of(mr_composer *c, int result)
{
    window w = {.shape = c->in[0]->shape};
    if (mr_shape_count(&w.shape) > 0)
        w.layout = mr_layout_dense(&w.shape);
    ((const geometry *)c->detail)->move(&w, c, result);
    return w;
}

static bool view_rule(mr_layout *layout, const mr_call *call, int result)
{
    mr_error ignored;
    mr_composer c = {
        .node = call->node, .in = call->in, .in_count = call->in_count, .err = &ignored};
    window w = {.shape = call->in[0]->shape, .layout = *layout};
    if (!mr_shape_known(&w.shape))
        return false;
    const mr_composition *composition = call->op->detail;
    ((const geometry *)composition->detail)->move(&w, &c, result);
    if (c.status != MR_OK || w.open || !mr_shape_known(&w.shape))
        return false;
    *layout = w.layout;
    return true;
}

/* Does nothing before a run, or after a failure. A NULL layout is dense. */
static void copy(mr_composer *c, mr_array *to, const mr_layout *to_layout, const mr_array *from,
                 const mr_layout *from_layout, const mr_shape *shape)
{
    if (c->running && c->status == MR_OK && mr_shape_count(shape) > 0)
        mr_loop_copy(NULL, to->data, to_layout, from->data, from_layout, shape,
                     mr_dtype_size(to->dtype));
}

static const mr_array *strided(mr_composer *c)
{
    const mr_array *first = mr_compose_unknown();
    for (int result = c->node->output_count - 1; result >= 0; result--) {
        const window w = window_of(c, result);
        if (c->running && w.open)
            return mr_compose_fail(c, MR_INVALID, "an argument is not an integer");
        mr_array *y = mr_compose_array(c, c->in[0]->dtype, &w.shape);
        copy(c, y, NULL, c->in[0], &w.layout, &w.shape);
        if (result > 0)
            mr_compose_yield(c, result, y);
        first = y;
    }
    return first;
}

static const mr_array *with_part(mr_composer *c, const mr_array *whole, const window *w,
                                 const mr_array *part)
{
    if (c->running && w->open)
        return mr_compose_fail(c, MR_INVALID, "an argument is not an integer");
    mr_array *y = mr_compose_array(c, whole->dtype, &whole->shape);
    part = mr_aten_spread(c, mr_apply_cast(c, part, whole->dtype), &w->shape);
    copy(c, y, NULL, whole, NULL, &whole->shape);
    copy(c, y, &w->layout, part, NULL, &w->shape);
    return y;
}

static const mr_array *scatter(mr_composer *c)
{
    const window w = window_of(c, 0);
    return with_part(c, c->in[0], &w, mr_aten_needed(c, "src"));
}

/* Not PyTorch's: a storage with the tensor `src` written into it. Without `storage` it starts as
 * zeros, `elements` of them or as many as `src` needs. */
static const mr_array *write_back(mr_composer *c)
{
    window w = {.shape = c->in[0]->shape};
    const int64_t reach = lay_out(&w, c);
    const mr_array *storage = mr_aten_tensor(c, "storage");
    const int64_t elements = mr_max(reach, mr_node_int(c->node, "elements", MR_UNKNOWN));
    if (!storage)
        storage = mr_aten_spread(c, mr_literal(c, c->in[0]->dtype, 0), &(mr_shape){1, {elements}});
    check_reach(c, reach, &storage->shape);
    return with_part(c, storage, &w, c->in[0]);
}

#define GEOMETRY(move) (&(const geometry){move})
#define STRIDED(op, attributes, move, kind, unread, when)                             \
    {                                                                                 \
        MR_ATEN_MOVE(op, 1, attributes), MR_COMPOSED_WITH(strided, GEOMETRY(move)),   \
            .view = view_rule, .flags = MR_OP_MOVES | (kind), .shape_only = (unread), \
            .aliasing = MR_ALIASES_##when, .max_outputs = MR_VARIADIC                 \
    }
#define VIEW(op, attributes, move) STRIDED(op, attributes, move, MR_OP_INJECTIVE, 0, ALWAYS)
#define WITH_COPY(op, overload, attributes, move, kind)      \
    STRIDED(op overload, attributes, move, kind, 0, ALWAYS), \
        STRIDED(op "_copy" overload, attributes, move, kind, 0, NEVER)
#define SCATTER(op, attributes, move)                                               \
    {                                                                               \
        MR_ATEN_MOVE(op, 2, attributes), MR_COMPOSED_WITH(scatter, GEOMETRY(move)), \
            .flags = MR_OP_IN_PLACE                                                 \
    }

const mr_op mr_ops_aten_views[] = {
    WITH_COPY("slice", ".Tensor", "dim:i start:i end:i step:i", slice, MR_OP_INJECTIVE),
    WITH_COPY("narrow", "", "dim:i start:i length:i", narrow, MR_OP_INJECTIVE),
    WITH_COPY("select", ".int", "dim:i index:i", select_one, MR_OP_INJECTIVE),
    WITH_COPY("unbind", ".int", "dim:i", select_one, MR_OP_INJECTIVE),
    WITH_COPY("split", ".Tensor", "dim:i split_size:i", split, MR_OP_INJECTIVE),
    VIEW("chunk", "dim:i chunks:i", split),
    WITH_COPY("split_with_sizes", "", "dim:i split_sizes:I", split_with_sizes, MR_OP_INJECTIVE),
    WITH_COPY("permute", "", "dims:I", permute, MR_OP_INJECTIVE),
    WITH_COPY("transpose", ".int", "dim0:i dim1:i", transpose, MR_OP_INJECTIVE),
    VIEW("transpose_", "dim0:i dim1:i", transpose),
    WITH_COPY("t", "", "", transpose, MR_OP_INJECTIVE),
    VIEW("t_", "", transpose),
    VIEW("numpy_T", "", reverse_axes),
    WITH_COPY("expand", "", "size:I implicit:i", expand, MR_OP_EXPANDS),
    STRIDED("broadcast_to", "size:I", expand, MR_OP_EXPANDS, 0, ALWAYS),
    STRIDED("expand_as", "", expand, MR_OP_EXPANDS, MR_OPERAND(1), ALWAYS),
    WITH_COPY("diagonal", "", "offset:i dim1:i dim2:i", diagonal, MR_OP_INJECTIVE),
    WITH_COPY("unfold", "", "dimension:i size:i step:i", unfold, 0),
    WITH_COPY("as_strided", "", "size:I stride:I storage_offset:i", as_strided, 0),

    SCATTER("slice_scatter", "dim:i start:i end:i step:i", slice),
    SCATTER("select_scatter", "dim:i index:i", select_one),
    SCATTER("diagonal_scatter", "offset:i dim1:i dim2:i", diagonal),
    {MR_ATEN_MOVE("write_back", 1, "stride:I storage_offset:i elements:i"),
     MR_COMPOSED(write_back)},
    {0},
};
