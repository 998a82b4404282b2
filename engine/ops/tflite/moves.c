/* TFLite's operators that reshape, cut, join and pad. They move stored values, whatever those stand
 * for. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/tflite/integer.h"
#include "engine/ops/tflite/integer_forms.h"

static const mr_array *integers(mr_composer *c, int slot)
{
    return mr_apply_cast(c, c->in[slot], MR_I64);
}

static const mr_array *one_int(mr_composer *c, int64_t value)
{
    return mr_literal_ints(c, &value, 1);
}

static const mr_array *reshape(mr_composer *c)
{
    const mr_array *given = mr_call_input(c->call, 1);
    const mr_attr *option = mr_node_attr(c->node, "new_shape");
    int64_t count = option ? (int64_t)option->count : 0;
    if (count == 1 && option->ints[0] == 0)
        count = 0; /* how old converters wrote a scalar */
    const mr_array *shape = given && given->dtype == MR_I32 && given->shape.rank == 1
                                ? integers(c, 1)
                                : mr_literal_ints(c, option ? option->ints : NULL, count);
    return mr_apply(c, "Reshape", MR_OPERANDS(c->in[0], shape),
                    MR_ATTRS(MR_INT_ATTR("allowzero", 1)));
}

static const mr_array *squeeze(mr_composer *c)
{
    const mr_attr *axes = mr_node_attr(c->node, "squeeze_dims");
    if (!axes || axes->count == 0)
        return mr_apply1(c, "Squeeze", c->in[0]);
    return mr_apply2(c, "Squeeze", c->in[0], mr_tflite_axes(c, axes->ints, axes->count));
}

static const mr_array *expand_dims(mr_composer *c)
{
    mr_tflite_list axis;
    if (!mr_tflite_ints(&axis, c, 1, 1))
        return mr_compose_unknown();
    return mr_apply2(c, "Unsqueeze", c->in[0], one_int(c, axis.at[0]));
}

static const mr_array *shape_of(mr_composer *c)
{
    return mr_apply_cast(c, mr_apply1(c, "Shape", c->in[0]), mr_tflite_result_type(c));
}

static const mr_array *with_integers(mr_composer *c)
{
    return mr_apply2(c, c->detail, c->in[0], integers(c, 1));
}

static const mr_array *transpose(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    mr_tflite_list order;
    if (!mr_tflite_ints(&order, c, 1, rank))
        return mr_compose_unknown();
    for (int axis = 0; axis < rank; axis++)
        order.at[axis] += order.at[axis] < 0 ? rank : 0;
    return mr_apply_transpose(c, c->in[0], order.at, rank);
}

static const mr_array *gather_along(mr_composer *c, const mr_array *x, const mr_array *indices,
                                    int64_t axis)
{
    return mr_apply(c, "Gather", MR_OPERANDS(x, indices), MR_ATTRS(MR_INT_ATTR("axis", axis)));
}

/* CONCATENATION, and with a detail PACK, which first gives each operand a new axis. */
static const mr_array *join(mr_composer *c)
{
    const bool packs = c->detail != NULL;
    const int64_t axis = mr_node_int(c->node, "axis", 0);
    const mr_array **parts =
        mr_arena_alloc(c->call->scratch, (size_t)c->in_count, sizeof(mr_array *));
    if (!parts)
        return mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
    for (int i = 0; i < c->in_count; i++)
        parts[i] = packs ? mr_apply2(c, "Unsqueeze", c->in[i], one_int(c, axis))
                         : mr_tflite_joinable(c, i);
    const mr_array *y =
        mr_apply(c, "Concat", parts, c->in_count, MR_ATTRS(MR_INT_ATTR("axis", axis)));
    if (mr_node_attr(c->node, "activation") && mr_tflite_is_quantised(c, 0))
        return mr_compose_fail(c, MR_UNSUPPORTED, "an activation on quantised tensors");
    return mr_tflite_activate(c, y, NULL);
}

/* One that applies an activation, or changes the scale of integers, has more than its axis. */
static bool joins_nothing(const mr_graph *graph, const mr_node *node)
{
    /* A constant may be a variable tensor, of which this keeps an earlier value. */
    return mr_copies_sole_operand(graph, node) && node->attr_count == 1 &&
           !(node->inputs[0]->role == MR_ROLE_CONSTANT && mr_tflite_is_variable(node->inputs[0]));
}

static const mr_array *part_of(mr_composer *c, const mr_array *x, int axis, int64_t start,
                               int64_t size)
{
    return mr_apply(c, "Slice",
                    MR_OPERANDS(x, one_int(c, start), one_int(c, start + size), one_int(c, axis)),
                    MR_NO_ATTRS);
}

/* Yields the results in turn and returns the first. `sizes` may have one -1, for the rest. Without
 * it the parts are equal. */
static const mr_array *divide(mr_composer *c, const mr_array *x, int64_t given_axis,
                              const mr_array *sizes, bool drops_axis)
{
    const int count = c->node->output_count;
    int axis = 0;
    if (!mr_tflite_axis(&axis, c, given_axis, x->shape.rank) || x->shape.dims[axis] < 0)
        return mr_compose_unknown();
    const int64_t length = x->shape.dims[axis];
    int64_t rest = sizes ? length : length % count;
    int open = 0;
    bool fits = !drops_axis || length == count;
    for (int i = 0; sizes && fits && i < count; i++) {
        const int64_t size = mr_get_int(sizes->data, sizes->dtype, i);
        fits = size >= -1 && size <= rest;
        open += size == -1;
        rest -= mr_max(size, 0);
    }
    if (!fits || open > 1 || (open == 0 && rest != 0))
        return mr_compose_fail(c, MR_INVALID, "axis %d of %s does not split into these %d results",
                               axis, mr_shape_label(&x->shape).text, count);
    const mr_array *first = NULL;
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        const int64_t size = sizes ? mr_get_int(sizes->data, sizes->dtype, i) : length / count;
        const mr_array *part = part_of(c, x, axis, start, size < 0 ? rest : size);
        start += size < 0 ? rest : size;
        if (drops_axis)
            part = mr_apply2(c, "Squeeze", part, one_int(c, axis));
        if (i == 0)
            first = part;
        else
            mr_compose_yield(c, i, part);
    }
    return first;
}

static const mr_array *split(mr_composer *c)
{
    mr_tflite_list axis;
    return mr_tflite_ints(&axis, c, 0, 1) ? divide(c, c->in[1], axis.at[0], NULL, false)
                                          : mr_compose_unknown();
}

static const mr_array *split_by_sizes(mr_composer *c)
{
    const mr_array *sizes = c->in[1];
    mr_tflite_list axis;
    if (!sizes->data || !mr_tflite_ints(&axis, c, 2, 1))
        return mr_compose_unknown();
    if (!mr_dtype_in(sizes->dtype, MR_INDEX_TYPES) ||
        mr_shape_count(&sizes->shape) != c->node->output_count)
        return mr_compose_fail(c, MR_INVALID, "operand 1 must hold one size for each result");
    return divide(c, c->in[0], axis.at[0], sizes, false);
}

static const mr_array *unpack(mr_composer *c)
{
    return divide(c, c->in[0], mr_node_int(c->node, "axis", 0), NULL, true);
}

static const mr_array *slice(mr_composer *c)
{
    const mr_shape *shape = &c->in[0]->shape;
    mr_tflite_list begin;
    mr_tflite_list size;
    if (!mr_tflite_ints(&begin, c, 1, shape->rank) || !mr_tflite_ints(&size, c, 2, shape->rank))
        return mr_compose_unknown();
    int64_t ends[MR_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t length = shape->dims[axis] < 0 ? INT64_MAX : shape->dims[axis];
        ends[axis] = size.at[axis] == -1 ? length : begin.at[axis] + size.at[axis];
        if (begin.at[axis] < 0 || ends[axis] < begin.at[axis] || ends[axis] > length)
            return mr_compose_fail(c, MR_INVALID, "the slice is outside axis %d of %s", axis,
                                   mr_shape_label(shape).text);
    }
    return mr_apply(c, "Slice",
                    MR_OPERANDS(c->in[0], mr_literal_ints(c, begin.at, shape->rank),
                                mr_literal_ints(c, ends, shape->rank)),
                    MR_NO_ATTRS);
}

/* A Python subscript, as bounds for each axis and then the axes of the result. */
typedef struct subscript {
    int axis; /* the next to be given bounds */
    int64_t starts[MR_MAX_RANK];
    int64_t ends[MR_MAX_RANK];
    int64_t steps[MR_MAX_RANK];
    int rank;
    int sources[3 * MR_MAX_RANK]; /* of the result's axes; -1 for a new one */
} subscript;

static void add_bounds(subscript *s, int64_t start, int64_t end, int64_t step, bool kept)
{
    s->starts[s->axis] = start;
    s->ends[s->axis] = end;
    s->steps[s->axis] = step;
    if (kept)
        s->sources[s->rank++] = s->axis;
    s->axis++;
}

static bool masked(const mr_composer *c, const char *mask, int entry)
{
    return ((uint64_t)mr_node_int(c->node, mask, 0) >> entry) & 1;
}

static void add_entry(subscript *s, mr_composer *c, int entry, const mr_tflite_list given[3])
{
    const int64_t length = c->in[0]->shape.dims[s->axis];
    const int64_t step = given[2].at[entry];
    const bool from_edge = masked(c, "begin_mask", entry);
    const int64_t start = from_edge ? (step > 0 ? 0 : -1) : given[0].at[entry];
    const bool before_first = length >= 0 && start < -length;
    int64_t end = given[1].at[entry];
    if (masked(c, "shrink_axis_mask", entry)) {
        if (before_first || (length >= 0 && start >= length))
            mr_compose_fail(c, MR_INVALID, "index %" PRId64 " is outside axis %d", start, s->axis);
        add_bounds(s, start, start == -1 ? INT64_MAX : start + 1, 1, false);
        return;
    }
    if (mr_node_int(c->node, "offset", 0))
        end += start < 0 ? mr_max(start + length, 0) : start;
    if (masked(c, "end_mask", entry))
        end = step > 0 ? INT64_MAX : INT64_MIN;
    /* ONNX would take the first element, where Python takes none. */
    add_bounds(s, start, step < 0 && before_first ? 0 : end, step, true);
}

static bool read_subscript(subscript *s, mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    mr_tflite_list given[3];
    for (int i = 0; i < 3; i++)
        if (!mr_tflite_ints(&given[i], c, 1 + i, i > 0 ? given[0].count : MR_UNKNOWN))
            return false;
    int unnamed = rank;
    for (int i = 0; i < given[0].count; i++)
        unnamed -= !masked(c, "ellipsis_mask", i) && !masked(c, "new_axis_mask", i);
    if (unnamed < 0)
        mr_compose_fail(c, MR_INVALID, "it has more bounds than its operand has axes");
    for (int i = 0; c->status == MR_OK && i <= given[0].count; i++) {
        if (i == given[0].count || masked(c, "ellipsis_mask", i))
            for (; unnamed > 0; unnamed--)
                add_bounds(s, 0, INT64_MAX, 1, true);
        else if (masked(c, "new_axis_mask", i))
            s->sources[s->rank++] = -1;
        else
            add_entry(s, c, i, given);
    }
    if (s->rank > MR_MAX_RANK)
        mr_compose_fail(c, MR_INVALID, "its result would have rank %d", s->rank);
    return c->status == MR_OK;
}

static const mr_array *strided_slice(mr_composer *c)
{
    subscript s = {0};
    if (!read_subscript(&s, c))
        return mr_compose_unknown();
    const mr_array *y = mr_apply(c, "Slice",
                                 MR_OPERANDS(c->in[0], mr_literal_ints(c, s.starts, s.axis),
                                             mr_literal_ints(c, s.ends, s.axis), NULL,
                                             mr_literal_ints(c, s.steps, s.axis)),
                                 MR_NO_ATTRS);
    if (y->shape.rank < 0)
        return y;
    mr_shape shape = {.rank = s.rank};
    for (int axis = 0; axis < s.rank; axis++)
        shape.dims[axis] = s.sources[axis] < 0 ? 1 : y->shape.dims[s.sources[axis]];
    return mr_compose_reshaped(c, y, &shape);
}

/* Operand 1 has a pair for each axis. */
static bool read_pads(mr_tflite_list *pads, mr_composer *c)
{
    if (!mr_tflite_ints(pads, c, 1, 2 * c->in[0]->shape.rank))
        return false;
    for (int i = 0; i < pads->count; i++)
        if (pads->at[i] < 0)
            mr_compose_fail(c, MR_INVALID, "a pad is negative");
    return c->status == MR_OK;
}

static const mr_array *pad(mr_composer *c)
{
    const mr_array *x = c->in[0];
    mr_tflite_list pairs;
    if (!read_pads(&pairs, c))
        return mr_compose_unknown();
    int64_t pads[2 * MR_MAX_RANK];
    for (int i = 0; i < pairs.count; i++)
        pads[i % 2 * x->shape.rank + i / 2] = pairs.at[i];
    const mr_array *fill = mr_call_input(c->call, 2);
    const int64_t zero = mr_tflite_quantisation(c, MR_TFLITE_RESULT).zero_points[0];
    fill =
        fill ? mr_compose_reshaped(c, fill, &(mr_shape){0}) : mr_literal(c, x->dtype, (double)zero);
    return mr_apply(c, "Pad", MR_OPERANDS(x, mr_literal_ints(c, pads, pairs.count), fill),
                    MR_NO_ATTRS);
}

static const mr_array *mirror_pad(mr_composer *c)
{
    const int64_t edge = strcmp(mr_node_string(c->node, "mode", ""), "SYMMETRIC") == 0;
    const mr_array *y = c->in[0];
    mr_tflite_list pads;
    if (!read_pads(&pads, c))
        return mr_compose_unknown();
    for (int64_t axis = 0; axis < c->in[0]->shape.rank; axis++) {
        const int64_t length = c->in[0]->shape.dims[axis];
        const int64_t before = pads.at[2 * axis];
        const int64_t after = pads.at[2 * axis + 1];
        int64_t total = MR_UNKNOWN;
        if (before + after == 0)
            continue;
        if (length >= 0 &&
            (mr_max(before, after) - edge >= length || !mr_add(&total, length, before + after)))
            return mr_compose_fail(c, MR_INVALID, "axis %" PRId64 " is shorter than its pad", axis);
        mr_array *sources = mr_compose_table(c, MR_I64, &(mr_shape){1, {total}});
        for (int64_t i = -before; sources->data && i < length + after; i++)
            ((int64_t *)sources->data)[before + i] = i < 0        ? -i - edge
                                                     : i < length ? i
                                                                  : 2 * length - 2 + edge - i;
        y = gather_along(c, y, sources, axis);
    }
    return y;
}

/* The detail is a definition that only moves operand 0. It is shown complex numbers as int64. */
static const mr_array *also_complex(mr_composer *c)
{
    mr_definition *define = *(mr_definition *const *)c->detail;
    if (c->in[0]->dtype != MR_COMPLEX64)
        return define(c);
    const mr_array *in[4] = {mr_tflite_same_bytes(c, c->in[0], MR_I64, &c->in[0]->shape)};
    const mr_array *const *given = c->in;
    for (int slot = 1; slot < c->in_count; slot++)
        in[slot] = given[slot];
    c->in = in;
    const mr_array *y = define(c);
    c->in = given;
    return mr_tflite_same_bytes(c, y, MR_COMPLEX64, &y->shape);
}

static mr_values own_dims(const mr_domain_query *q)
{
    const mr_tensor *x = q->node->inputs[0];
    return x ? (mr_values){.kind = MR_VALUES_DIMS, .shape = &x->value.shape} : (mr_values){0};
}

static mr_values part_sizes(const mr_domain_query *q)
{
    const double axis = mr_operand_number(q->node, 2, 0);
    const int64_t size =
        mr_operand_extent(q->node, 0, fabs(axis) <= MR_MAX_RANK ? (int64_t)axis : 0);
    return (mr_values){.kind = MR_VALUES_PARTS, .high = (double)size};
}

#define ALSO_COMPLEX(definition) MR_COMPOSED_WITH(also_complex, &(mr_definition *const){definition})
#define RESHAPES .flags = MR_OP_RESHAPES
#define MOVES .flags = MR_OP_MOVES
#define SELECTS .flags = (MR_OP_MOVES | MR_OP_INJECTIVE)
#define SPLITS SELECTS, .max_outputs = MR_VARIADIC
#define MASKS "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:i"

const mr_op mr_ops_tflite_moves[] = {
    {MR_TFLITE_OP("RESHAPE", 1, 2, "new_shape:I"), ALSO_COMPLEX(reshape),
     MR_DOMAINS({MR_OPERAND(1), MR_NEW_SHAPE}), RESHAPES},
    {MR_TFLITE_OP("SQUEEZE", 1, 1, "squeeze_dims:I"), ALSO_COMPLEX(squeeze), RESHAPES},
    {MR_TFLITE_OP("EXPAND_DIMS", 2, 2, ""), ALSO_COMPLEX(expand_dims),
     MR_DOMAINS({MR_OPERAND(1), MR_AXES}), RESHAPES},
    {MR_TFLITE_OP("SHAPE", 1, 1, ""), MR_COMPOSED(shape_of), .flags = MR_OP_CHEAP,
     .shape_only = MR_OPERAND(0)},
    {MR_TFLITE_OP("TRANSPOSE", 2, 2, ""), ALSO_COMPLEX(transpose),
     MR_DOMAINS({MR_OPERAND(1), MR_AXES}), SELECTS},
    {MR_TFLITE_OP("TILE", 2, 2, ""), MR_COMPOSED_WITH(with_integers, "Tile"),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(1, 2)}), MOVES},
    {MR_TFLITE_OP("BROADCAST_TO", 2, 2, ""), MR_COMPOSED_WITH(with_integers, "Expand"),
     MR_DOMAINS({MR_OPERAND(1), .rule = own_dims}), .flags = MR_OP_MOVES | MR_OP_EXPANDS},
    {MR_TFLITE_OP("CONCATENATION", 1, MR_VARIADIC, "axis:i activation:s"), MR_COMPOSED(join),
     MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = mr_tflite_domain_real}), MOVES,
     .only_copies = joins_nothing, .lowering = &mr_tflite_as_concat},
    {MR_TFLITE_OP("PACK", 1, MR_VARIADIC, "values_count:i axis:i"), MR_COMPOSED_WITH(join, "pack"),
     MR_DOMAINS({MR_OPERANDS_FROM(0), MR_AS_RESULT}), MOVES},
    {MR_TFLITE_OP("SPLIT", 2, 2, "num_splits:i"), MR_COMPOSED(split),
     MR_DOMAINS({MR_OPERAND(0), MR_AXES}, {MR_OPERAND(1), MR_AS_RESULT}), SPLITS},
    {MR_TFLITE_OP("SPLIT_V", 3, 3, "num_splits:i"), MR_COMPOSED(split_by_sizes),
     MR_DOMAINS({MR_OPERAND(1), .rule = part_sizes}, {MR_OPERAND(2), MR_AXES}), SPLITS},
    {MR_TFLITE_OP("UNPACK", 1, 1, "num:i axis:i"), MR_COMPOSED(unpack), SPLITS},
    {MR_TFLITE_OP("SLICE", 3, 3, ""), ALSO_COMPLEX(slice),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0)}, {MR_OPERAND(2), MR_RANGE(1, 1)}), SELECTS},
    {MR_TFLITE_OP("STRIDED_SLICE", 4, 4, MASKS), ALSO_COMPLEX(strided_slice),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0)}, {MR_OPERAND(2), MR_RANGE(1, 8)},
                {MR_OPERAND(3), MR_RANGE(1, 2)}),
     SELECTS},
    {MR_TFLITE_OP("PAD", 2, 3, ""), MR_COMPOSED(pad), MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 1)}),
     MOVES},
    {MR_TFLITE_OP("PADV2", 2, 3, ""), MR_COMPOSED(pad), MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 1)}),
     MOVES},
    {MR_TFLITE_OP("MIRROR_PAD", 2, 2, "mode:s"), MR_COMPOSED(mirror_pad),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0)}), MOVES},
    {0},
};
