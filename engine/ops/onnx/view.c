/* Operators whose results a runtime could leave in the operand's memory, with other strides.
 * They run by copying through the same view rule that the hazard analysis uses, so the two
 * cannot disagree. */
#include <inttypes.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/lowering.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

/* Elements narrower than a byte are moved as float32, which holds them all. */
static mr_status copy_packed(mr_call *call, const mr_layout *layout, mr_error *err)
{
    const mr_array *y = call->out[0];
    const float *x = NULL;
    mr_array moved;
    MR_TRY(mr_input_as(&x, call, 0, MR_F32, err));
    MR_TRY(mr_scratch_array(&moved, call, MR_F32, &y->shape, err));
    mr_loop_copy(call->runtime->pool, moved.data, NULL, x, layout, &y->shape, sizeof(float));
    mr_convert(y->data, y->dtype, moved.data, MR_F32, mr_shape_count(&y->shape));
    return MR_OK;
}

static mr_status run_view(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    for (int slot = 0; slot < call->out_count; slot++) {
        const mr_array *y = call->out[slot];
        mr_layout layout = mr_layout_dense(&x->shape);
        if (!y)
            continue;
        if (!call->op->view(&layout, call, slot))
            return mr_no_memory(err);
        if (mr_dtype_in(x->dtype, MR_PACKED))
            return copy_packed(call, &layout, err);
        mr_loop_copy(call->runtime->pool, y->data, NULL, x->data, &layout, &y->shape,
                     mr_dtype_size(x->dtype));
    }
    return MR_OK;
}

/* Moves a layout to `start` on an axis and makes it take every `step`th element. */
static bool narrow(mr_layout *layout, int axis, int64_t start, int64_t step)
{
    int64_t skipped = 0;
    return mr_mul(&skipped, start, layout->strides[axis]) &&
           mr_add(&layout->offset, layout->offset, skipped) &&
           mr_mul(&layout->strides[axis], layout->strides[axis], step);
}

typedef struct slice {
    bool known; /* the starts and steps are */
    mr_shape shape;
    int64_t starts[MR_MAX_RANK];
    int64_t steps[MR_MAX_RANK];
} slice;

static void slice_axis(slice *out, int axis, int64_t start, int64_t end, int64_t step)
{
    const int64_t dim = out->shape.dims[axis];
    if (dim < 0) {
        /* Exporters spell "to the end" with the largest int32 or int64. */
        if (start != 0 || step != 1 || end < INT32_MAX) {
            out->shape.dims[axis] = MR_UNKNOWN;
            out->known = false;
        }
        return;
    }
    const int64_t last = step > 0 ? dim : dim - 1;
    start = mr_min(mr_max(start < 0 ? start + dim : start, 0), last);
    end = mr_min(mr_max(end < 0 ? end + dim : end, step > 0 ? 0 : -1), last);
    const int64_t distance = step > 0 ? end - start : start - end;
    const int64_t pace = step > 0 ? step : -mr_max(step, -INT64_MAX);
    const int64_t count = distance > 0 ? mr_ceil_div(distance, pace) : 0;
    out->shape.dims[axis] = count;
    out->starts[axis] = count > 0 ? start : 0;
    out->steps[axis] = count > 1 ? step : 1;
}

static bool counts_differ(const mr_ints *a, const mr_ints *b)
{
    return b->given && a->count >= 0 && b->count >= 0 && a->count != b->count;
}

static mr_status read_slice(slice *out, const mr_call *call, mr_error *err)
{
    mr_ints starts;
    mr_ints ends;
    mr_ints list;
    mr_ints steps;
    MR_TRY(mr_call_ints(&starts, call, "starts", 1, err));
    MR_TRY(mr_call_ints(&ends, call, "ends", 2, err));
    MR_TRY(mr_call_ints(&list, call, "axes", 3, err));
    MR_TRY(mr_call_ints(&steps, call, NULL, 4, err));
    if (!starts.given || !ends.given || counts_differ(&starts, &ends) ||
        counts_differ(&starts, &list) || counts_differ(&starts, &steps))
        return mr_fail(err, MR_INVALID, "starts, ends, axes and steps must be of one length");
    *out = (slice){.shape = call->in[0]->shape};
    if (list.given ? !list.known : starts.count < 0)
        return mr_shape_blank(&out->shape, out->shape.rank, err);
    mr_axes axes;
    MR_TRY(mr_axes_from(&axes, &list, starts.count, out->shape.rank, err));
    const bool known = starts.known && ends.known && steps.known == steps.given;
    out->known = known;
    for (int axis = 0; axis < out->shape.rank; axis++)
        out->steps[axis] = 1;
    for (int i = 0; i < axes.count; i++) {
        const int64_t step = known && steps.given ? steps.values[i] : 1;
        if (step == 0)
            return mr_fail(err, MR_INVALID, "a step is 0");
        if (known)
            slice_axis(out, axes.at[i], starts.values[i], ends.values[i], step);
        else
            out->shape.dims[axes.at[i]] = MR_UNKNOWN;
    }
    return MR_OK;
}

static mr_status infer_slice(mr_call *call, mr_error *err)
{
    slice part;
    MR_TRY(read_slice(&part, call, err));
    call->out[0]->shape = part.shape;
    return MR_OK;
}

static bool view_slice(mr_layout *layout, const mr_call *call, int result)
{
    (void)result;
    mr_error ignored;
    slice part;
    bool known = read_slice(&part, call, &ignored) == MR_OK && part.known;
    for (int axis = 0; known && axis < part.shape.rank; axis++)
        known = narrow(layout, axis, part.starts[axis], part.steps[axis]);
    return known;
}

/* Whether a list, given as an attribute or as an operand, is the same in every run and has only
 * entries in [low, high]. */
static bool fixed_within(const mr_node *node, const char *name, int slot, int64_t low, int64_t high)
{
    const mr_attr *attr = mr_node_attr(node, name);
    const mr_tensor *tensor = slot < node->input_count ? node->inputs[slot] : NULL;
    mr_array list = {.dtype = MR_I64, .shape = {1, {0}}};
    if (tensor) {
        list = tensor->value;
        if (tensor->role != MR_ROLE_CONSTANT || tensor->replaceable || !list.data ||
            !mr_dtype_in(list.dtype, MR_INDEX_TYPES))
            return false;
    } else if (attr && attr->type == MR_ATTR_INTS) {
        list.data = (void *)attr->ints;
        list.shape.dims[0] = (int64_t)attr->count;
    }
    for (int64_t i = 0; i < mr_shape_count(&list.shape); i++)
        if (mr_get_int(list.data, list.dtype, i) < low ||
            mr_get_int(list.data, list.dtype, i) > high)
            return false;
    return true;
}

/* A size that is only bound or declared proves nothing, since the exported model takes others too.
 */
static bool slices_everything(const mr_graph *graph, const mr_node *node)
{
    const mr_shape *from = &node->inputs[0]->value.shape;
    const mr_shape *to = &node->outputs[0]->value.shape;
    const bool same = mr_shape_same(from, to);
    const bool proven = same && !graph->binding_count && !node->outputs[0]->assumed;
    /* Exported copies of one tensor count down from the largest int32, so that they differ. */
    const int64_t endless = INT32_MAX - graph->node_count;
    return (same || !mr_shape_known(from) || !mr_shape_known(to)) &&
           fixed_within(node, "starts", 1, proven ? INT64_MIN : 0, proven ? INT64_MAX : 0) &&
           fixed_within(node, "ends", 2, proven ? INT64_MIN : endless, INT64_MAX) &&
           fixed_within(node, "axes", 3, INT64_MIN, INT64_MAX) &&
           fixed_within(node, "steps", 4, 1, 1);
}

typedef struct split {
    int axis;
    int64_t total;
    mr_ints sizes;
    int64_t share; /* of each part but the last, if no sizes are given */
} split;

static mr_status read_split(split *out, const mr_call *call, mr_error *err)
{
    const int parts = call->out_count;
    MR_TRY(mr_call_axis(&out->axis, call, 0, err));
    MR_TRY(mr_call_ints(&out->sizes, call, "split", 1, err));
    out->total = call->in[0]->shape.dims[out->axis];
    out->share = MR_UNKNOWN;
    if (out->sizes.count == 0)
        out->sizes = (mr_ints){0};
    if (parts == 0 || mr_node_int(call->node, "num_outputs", parts) != parts ||
        (out->sizes.count > 0 && out->sizes.count != parts))
        return mr_fail(err, MR_INVALID, "the number of parts is not that of the %d results", parts);
    if (out->sizes.given || out->total < 0)
        return MR_OK;
    out->share = mr_ceil_div(out->total, parts);
    const bool may_be_uneven = mr_node_attr(call->node, "num_outputs") != NULL;
    if (out->total % parts != 0 && (!may_be_uneven || out->total / out->share < parts - 1))
        return mr_fail(err, MR_INVALID, "cannot split %" PRId64 " into %d parts", out->total,
                       parts);
    return MR_OK;
}

static mr_status infer_split(mr_call *call, mr_error *err)
{
    split parts;
    MR_TRY(read_split(&parts, call, err));
    int64_t sum = 0;
    for (int slot = 0; slot < call->out_count; slot++) {
        int64_t size = parts.share < 0 ? MR_UNKNOWN : mr_min(parts.share, parts.total - sum);
        if (parts.sizes.known)
            size = parts.sizes.values[slot];
        if (parts.sizes.known && size < 0)
            return mr_fail(err, MR_INVALID, "the size %" PRId64 " is negative", size);
        MR_TRY(mr_dim_sum(&sum, sum, size, err));
        if (call->out[slot]) {
            call->out[slot]->shape = call->in[0]->shape;
            call->out[slot]->shape.dims[parts.axis] = size;
        }
    }
    if (!mr_dim_merge(&sum, parts.total))
        return mr_fail(err, MR_INVALID, "the parts add up to %" PRId64 ", not to %" PRId64, sum,
                       parts.total);
    return MR_OK;
}

static bool view_split(mr_layout *layout, const mr_call *call, int result)
{
    mr_error ignored;
    split parts;
    if (read_split(&parts, call, &ignored) != MR_OK || (!parts.sizes.known && parts.share < 0))
        return false;
    int64_t start = parts.sizes.known ? 0 : result * parts.share;
    for (int slot = 0; parts.sizes.known && slot < result; slot++) {
        if (!mr_add(&start, start, parts.sizes.values[slot]))
            return false;
    }
    return narrow(layout, parts.axis, start, 1);
}

static mr_status read_permutation(mr_axes *out, const mr_call *call, mr_error *err)
{
    const int rank = call->in[0]->shape.rank;
    mr_ints list;
    MR_TRY(mr_call_ints(&list, call, "perm", -1, err));
    MR_TRY(mr_axes_from(out, &list, rank, rank, err));
    if (out->count != rank)
        return mr_fail(err, MR_INVALID, "perm has %d axes but the operand has %d", out->count,
                       rank);
    for (int axis = 0; !list.given && axis < rank; axis++)
        out->at[axis] = rank - 1 - axis;
    return MR_OK;
}

static mr_status infer_transpose(mr_call *call, mr_error *err)
{
    mr_axes order;
    MR_TRY(read_permutation(&order, call, err));
    call->out[0]->shape.rank = order.count;
    for (int axis = 0; axis < order.count; axis++)
        call->out[0]->shape.dims[axis] = call->in[0]->shape.dims[order.at[axis]];
    return MR_OK;
}

static bool view_transpose(mr_layout *layout, const mr_call *call, int result)
{
    (void)result;
    mr_error ignored;
    mr_axes order;
    if (read_permutation(&order, call, &ignored) != MR_OK)
        return false;
    const mr_layout before = *layout;
    for (int axis = 0; axis < order.count; axis++)
        layout->strides[axis] = before.strides[order.at[axis]];
    return true;
}

static mr_status expanded_shape(mr_shape *out, const mr_call *call, mr_error *err)
{
    MR_TRY(mr_call_shape(out, call, NULL, 1, err));
    return mr_broadcast(out, &call->in[0]->shape, err);
}

static mr_status infer_expand(mr_call *call, mr_error *err)
{
    return expanded_shape(&call->out[0]->shape, call, err);
}

static bool view_expand(mr_layout *layout, const mr_call *call, int result)
{
    (void)result;
    const mr_shape *from = &call->in[0]->shape;
    mr_error ignored;
    mr_shape shape;
    if (!mr_shape_known(from) || expanded_shape(&shape, call, &ignored) != MR_OK || shape.rank < 0)
        return false;
    mr_layout_broadcast(layout, from, &shape);
    return true;
}

#define VIEW(op, opset, least, most, kind)                                       \
    .name = (op), .since = (opset), .min_inputs = (least), .max_inputs = (most), \
    .flags = MR_OP_MOVES | (kind), .run = run_view

const mr_op mr_ops_view[] = {
    {VIEW("Slice", 1, 1, 5, MR_OP_INJECTIVE), .attrs = "starts:I ends:I axes:I",
     .dtypes = MR_MOVABLE, .infer = infer_slice, .view = view_slice,
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0)}, {MR_OPERAND(2), MR_RANGE(1, 8)},
                {MR_OPERAND(3), MR_AXES}, {MR_OPERAND(4), MR_RANGE(1, 2)}),
     .lowering = &(const mr_lowering){.slices = true}, .only_copies = slices_everything},
    {VIEW("Split", 2, 1, 2, MR_OP_INJECTIVE), .max_outputs = MR_VARIADIC,
     .attrs = "axis:i split:I num_outputs:i", .dtypes = MR_MOVABLE, .infer = infer_split,
     .view = view_split, MR_DOMAINS({MR_OPERAND(1), .rule = mr_domain_parts, .attr = "axis"}),
     .lowering = &(const mr_lowering){.slices = true}},
    {VIEW("Transpose", 1, 1, 1, MR_OP_INJECTIVE), .attrs = "perm:I",
     .dtypes = MR_MOVABLE | MR_PACKED, .infer = infer_transpose, .view = view_transpose,
     .lowering = &(const mr_lowering){.permutation = read_permutation}},
    {VIEW("Expand", 8, 2, 2, MR_OP_EXPANDS), .symbolic = MR_SYMBOLIC_EXPAND, .dtypes = MR_MOVABLE,
     .infer = infer_expand, .view = view_expand, MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 1)})},
    {0},
};
