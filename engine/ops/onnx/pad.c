/* Padding and cropping. What remains of the operand is copied into place, and the borders are
 * then filled one axis at a time from what is already there. */
#include <inttypes.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

typedef enum pad_mode {
    CONSTANT,
    EDGE,
    REFLECT,
    WRAP
} pad_mode;

static const char *const mode_names[] = {"constant", "edge", "reflect", "wrap", NULL};

/* A negative amount crops, and cropping comes first. */
typedef struct padding {
    mr_shape shape;
    int64_t before[MR_MAX_RANK];
} padding;

typedef struct canvas {
    mr_pool *pool;
    const mr_array *y;
    pad_mode mode;
    const void *value;
    mr_layout layout; /* of the part that is filled */
    mr_shape filled;
} canvas;

/* Which of `size` elements a border repeats at `position`, counted from the first of them. */
static int64_t source_of(int64_t position, int64_t size, pad_mode mode)
{
    if (mode == EDGE || size == 1)
        return position < 0 ? 0 : size - 1;
    const int64_t period = mode == WRAP ? size : 2 * (size - 1);
    const int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase;
}

/* Fills positions [from, to) of an axis, counted from the start of the filled part. */
static void fill_border(const canvas *on, int axis, int64_t from, int64_t to)
{
    const size_t size = mr_dtype_size(on->y->dtype);
    const int64_t stride = on->layout.strides[axis];
    mr_shape part = on->filled;
    part.dims[axis] = on->mode == CONSTANT ? to - from : 1;
    for (int64_t position = from; position < to; position += part.dims[axis]) {
        mr_layout target = on->layout;
        mr_layout source = {0};
        target.offset += position * stride;
        if (on->mode != CONSTANT) {
            source = on->layout;
            source.offset += source_of(position, on->filled.dims[axis], on->mode) * stride;
        }
        mr_loop_copy(on->pool, on->y->data, &target, on->mode == CONSTANT ? on->value : on->y->data,
                     &source, &part, size);
    }
}

static mr_status pad(mr_call *call, const padding *amounts, pad_mode mode, const void *value,
                     mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    canvas on = {call->runtime->pool, y, mode, value, mr_layout_dense(&y->shape), x->shape};
    mr_layout source = mr_layout_dense(&x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const int64_t cropped = mr_max(-amounts->before[axis], 0);
        const int64_t added = mr_max(amounts->before[axis], 0);
        on.filled.dims[axis] = mr_min(x->shape.dims[axis] - cropped, y->shape.dims[axis] - added);
        if (on.filled.dims[axis] <= 0) {
            if (mode != CONSTANT)
                return mr_fail(err, MR_INVALID, "axis %d has no elements to repeat", axis);
            mr_loop_fill(on.pool, y, value);
            return MR_OK;
        }
        source.offset += cropped * source.strides[axis];
        on.layout.offset += added * on.layout.strides[axis];
    }
    mr_loop_copy(on.pool, y->data, &on.layout, x->data, &source, &on.filled,
                 mr_dtype_size(y->dtype));
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        const int64_t added = mr_max(amounts->before[axis], 0);
        fill_border(&on, axis, -added, 0);
        fill_border(&on, axis, on.filled.dims[axis], y->shape.dims[axis] - added);
        on.layout.offset -= added * on.layout.strides[axis];
        on.filled.dims[axis] = y->shape.dims[axis];
    }
    return MR_OK;
}

static mr_status pad_axis(padding *out, int axis, int64_t before, int64_t after, mr_error *err)
{
    int64_t *dim = &out->shape.dims[axis];
    int64_t change = 0;
    out->before[axis] = mr_max(before, -INT64_MAX);
    if (!mr_add(&change, before, after) || (*dim >= 0 && (!mr_add(dim, *dim, change) || *dim < 0)))
        return mr_fail(err, MR_INVALID, "axis %d cannot be padded by %" PRId64 " and %" PRId64,
                       axis, before, after);
    if (*dim < 0 && change != 0)
        *dim = MR_UNKNOWN;
    return MR_OK;
}

static mr_status read_pads(padding *out, const mr_call *call, mr_error *err)
{
    const int rank = call->in[0]->shape.rank;
    mr_ints pads;
    mr_ints list;
    mr_axes axes;
    MR_TRY(mr_call_ints(&pads, call, "pads", 1, err));
    MR_TRY(mr_call_ints(&list, call, NULL, 3, err));
    *out = (padding){.shape = call->in[0]->shape};
    if (list.given && !list.known)
        return mr_shape_blank(&out->shape, rank, err);
    MR_TRY(mr_axes_from(&axes, &list, rank, rank, err));
    if (pads.count >= 0 && pads.count != 2 * (int64_t)axes.count)
        return mr_fail(err, MR_INVALID, "there are %" PRId64 " pads for %d axes", pads.count,
                       axes.count);
    for (int i = 0; i < axes.count; i++) {
        if (pads.known)
            MR_TRY(pad_axis(out, axes.at[i], pads.values[i], pads.values[axes.count + i], err));
        else
            out->shape.dims[axes.at[i]] = MR_UNKNOWN;
    }
    return MR_OK;
}

static mr_status supports_pad(const mr_call *call, mr_error *err)
{
    return mr_supports_choice(call, "mode", mode_names, err);
}

/* Some exporters give an empty tensor for "no value". */
static const mr_array *value_operand(const mr_call *call)
{
    const mr_array *value = mr_call_input(call, 2);
    return value && mr_shape_count(&value->shape) != 0 ? value : NULL;
}

static mr_status infer_pad(mr_call *call, mr_error *err)
{
    padding amounts;
    const int rank = value_operand(call) ? MR_ONE_ELEMENT : MR_ANY_SHAPE;
    MR_TRY(mr_expect(call, 2, MR_ONLY(call->in[0]->dtype), rank, err));
    MR_TRY(read_pads(&amounts, call, err));
    call->out[0]->shape = amounts.shape;
    return MR_OK;
}

static mr_status run_pad(mr_call *call, mr_error *err)
{
    const mr_array *given = value_operand(call);
    padding amounts;
    mr_number value;
    mr_set_double(&value, call->in[0]->dtype, 0, mr_node_float(call->node, "value", 0));
    MR_TRY(read_pads(&amounts, call, err));
    return pad(call, &amounts, (pad_mode)mr_choice(call, "mode", mode_names),
               given ? given->data : &value, err);
}

static mr_status read_centred(padding *out, const mr_call *call, mr_error *err)
{
    const mr_shape *from = &call->in[0]->shape;
    mr_ints list;
    mr_axes axes;
    mr_shape sizes;
    MR_TRY(mr_call_ints(&list, call, "axes", -1, err));
    MR_TRY(mr_axes_from(&axes, &list, from->rank, from->rank, err));
    MR_TRY(mr_expect_shape(call, 1, (mr_shape){1, {axes.count}}, err));
    MR_TRY(mr_call_shape(&sizes, call, NULL, 1, err));
    *out = (padding){.shape = *from};
    for (int i = 0; i < axes.count; i++) {
        const int axis = axes.at[i];
        out->shape.dims[axis] = sizes.rank < 0 ? MR_UNKNOWN : sizes.dims[i];
        if (from->dims[axis] >= 0)
            out->before[axis] = (out->shape.dims[axis] - from->dims[axis]) / 2;
    }
    return MR_OK;
}

static mr_status infer_centred(mr_call *call, mr_error *err)
{
    padding amounts;
    MR_TRY(read_centred(&amounts, call, err));
    call->out[0]->shape = amounts.shape;
    return MR_OK;
}

static mr_status run_centred(mr_call *call, mr_error *err)
{
    const mr_number zero = {0};
    padding amounts;
    MR_TRY(read_centred(&amounts, call, err));
    return pad(call, &amounts, CONSTANT, &zero, err);
}

const mr_op mr_ops_pad[] = {
    {.name = "Pad",
     .since = 2,
     .min_inputs = 1,
     .max_inputs = 4,
     .attrs = "mode:s pads:I value:f",
     .dtypes = MR_MOVABLE,
     .flags = MR_OP_MOVES,
     .supports = supports_pad,
     .infer = infer_pad,
     .run = run_pad,
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 1)}, {MR_OPERAND(3), MR_AXES})},
    {.name = "CenterCropPad",
     .since = 18,
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = "axes:I",
     .dtypes = MR_MOVABLE,
     .flags = MR_OP_MOVES,
     .infer = infer_centred,
     .run = run_centred},
    {0},
};
