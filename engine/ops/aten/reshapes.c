/* PyTorch's operators that give the same elements in the same order, under another shape. */
#include "engine/ops/aten/aten.h"

/* Operand 0 with its axes [from, to) replaced by `sizes`, of which one may be -1. */
static const mr_array *regroup(mr_composer *c, int from, int to, mr_shape sizes)
{
    const mr_shape *have = &c->in[0]->shape;
    const int64_t count = mr_shape_product(have, from, to);
    mr_shape shape = *have;
    shape.rank = from;
    if (have->rank - (to - from) + sizes.rank > MR_MAX_RANK)
        return mr_compose_fail(c, MR_UNSUPPORTED, "more than %d axes", MR_MAX_RANK);
    for (int i = 0; i < sizes.rank; i++) {
        int64_t size = sizes.dims[i];
        if (size == -1) {
            mr_shape others = sizes;
            others.dims[i] = 1;
            size = count >= 0 && mr_shape_count(&others) > 0 ? count / mr_shape_count(&others) : -1;
        }
        shape.dims[shape.rank++] = size < 0 ? MR_UNKNOWN : size;
    }
    for (int i = to; i < have->rank; i++)
        shape.dims[shape.rank++] = have->dims[i];
    return mr_compose_reshaped(c, c->in[0], &shape);
}

static const mr_array *reshape(mr_composer *c)
{
    const mr_array *like = mr_aten_tensor(c, "other");
    return regroup(c, 0, c->in[0]->shape.rank, like ? like->shape : mr_aten_ints(c, c->detail));
}

static const mr_array *flatten(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const int from = mr_aten_axis(c, mr_aten_int(c, "start_dim", 0), rank);
    const int last = mr_aten_axis(c, mr_aten_int(c, "end_dim", -1), rank);
    if (last < from)
        return mr_compose_fail(c, MR_INVALID, "'end_dim' comes before 'start_dim'");
    return regroup(c, from, rank ? last + 1 : 0, (mr_shape){1, {-1}});
}

static const mr_array *unflatten(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const int axis = mr_aten_axis(c, mr_aten_int(c, "dim", 0), rank);
    return regroup(c, axis, rank ? axis + 1 : 0, mr_aten_ints(c, "sizes"));
}

static const mr_array *unsqueeze(mr_composer *c)
{
    const int axis = mr_aten_axis(c, mr_aten_int(c, "dim", 0), c->in[0]->shape.rank + 1);
    return regroup(c, axis, axis, (mr_shape){1, {1}});
}

static const mr_array *squeeze(mr_composer *c)
{
    const mr_shape *have = &c->in[0]->shape;
    const mr_shape axes = mr_aten_ints(c, "dim");
    unsigned chosen = mr_node_attr(c->node, "dim") ? 0 : ~0U;
    mr_shape shape = {0};
    for (int i = 0; i < axes.rank; i++)
        chosen |= 1U << mr_aten_axis(c, axes.dims[i], have->rank);
    for (int axis = 0; axis < have->rank; axis++) {
        if (chosen >> axis & 1 && have->dims[axis] < 0)
            return mr_compose_unknown();
        if (!(chosen >> axis & 1) || have->dims[axis] != 1)
            shape.dims[shape.rank++] = have->dims[axis];
    }
    return mr_compose_reshaped(c, c->in[0], &shape);
}

#define RESHAPE(when, op, attributes, definition, with, ...)                    \
    {                                                                           \
        MR_ATEN_MOVE(op, 1, attributes), MR_COMPOSED_WITH(definition, with),    \
            .flags = MR_OP_RESHAPES, .aliasing = MR_ALIASES_##when, __VA_ARGS__ \
    }
#define THREE_FORMS(op, overload, attributes, definition)                 \
    RESHAPE(ALWAYS, op overload, attributes, definition, NULL, ),         \
        RESHAPE(ALWAYS, op "_" overload, attributes, definition, NULL, ), \
        RESHAPE(NEVER, op "_copy" overload, attributes, definition, NULL, )

const mr_op mr_ops_aten_reshapes[] = {
    RESHAPE(ALWAYS, "view", "size:I", reshape, "size", ),
    RESHAPE(NEVER, "view_copy", "size:I", reshape, "size", ),
    RESHAPE(ALWAYS, "_unsafe_view", "size:I", reshape, "size", ),
    RESHAPE(ALWAYS, "view_as", "", reshape, "size", .shape_only = MR_OPERAND(1)),
    RESHAPE(IF_STRIDES_ALLOW, "reshape", "shape:I", reshape, "shape", ),
    RESHAPE(IF_STRIDES_ALLOW, "reshape_as", "", reshape, "shape", .shape_only = MR_OPERAND(1)),
    RESHAPE(IF_STRIDES_ALLOW, "flatten.using_ints", "start_dim:i end_dim:i", flatten, NULL, ),
    RESHAPE(ALWAYS, "unflatten.int", "dim:i sizes:I", unflatten, NULL, ),
    THREE_FORMS("unsqueeze", "", "dim:i", unsqueeze),
    THREE_FORMS("squeeze", "", "", squeeze),
    THREE_FORMS("squeeze", ".dim", "dim:i", squeeze),
    THREE_FORMS("squeeze", ".dims", "dim:I", squeeze),
    {0},
};
