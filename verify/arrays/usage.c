/* One pass from the last node to the first. An operator that restricts an operand says so, and an
 * operator that merely moves values hands the restrictions on its results back to its operands,
 * so token ids still find their embedding behind a Reshape and a Cast. */
#include "verify/arrays/usage.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/op.h"

/* Restrictions that hold whatever the other operands are. */
static const struct fixed_usage {
    const char *op;
    int slot;
    mr_usage usage;
} fixed_usages[] = {
    {"Acos", 0, {MR_USAGE_RANGE, -0.9, 0.9}},
    {"Acosh", 0, {MR_USAGE_RANGE, 1, 3}},
    {"Asin", 0, {MR_USAGE_RANGE, -0.9, 0.9}},
    {"Atanh", 0, {MR_USAGE_RANGE, -0.9, 0.9}},
    {"BatchNormalization", 4, {MR_USAGE_RANGE, 0.1, 2}},
    {"BitShift", 1, {MR_USAGE_RANGE, 0, 7}},
    {"ConstantOfShape", 0, {MR_USAGE_RANGE, 1, 3}},
    {"CumSum", 1, {.kind = MR_USAGE_AXES}},
    {"DequantizeLinear", 1, {MR_USAGE_RANGE, 0.01, 0.1}},
    {"Dropout", 1, {MR_USAGE_RANGE, 0, 0.5}},
    {"Dropout", 2, {MR_USAGE_RANGE, 0, 0}},
    {"Expand", 1, {MR_USAGE_RANGE, 1, 1}},
    {"Log", 0, {MR_USAGE_RANGE, 0.1, 3}},
    {"Loop", 0, {MR_USAGE_RANGE, 2, 3}},
    {"Loop", 1, {MR_USAGE_RANGE, 1, 1}},
    {"OneHot", 1, {MR_USAGE_RANGE, 2, 4}},
    {"Pad", 1, {MR_USAGE_RANGE, 0, 1}},
    {"Pad", 3, {.kind = MR_USAGE_AXES}},
    {"QuantizeLinear", 1, {MR_USAGE_RANGE, 0.01, 0.1}},
    {"Range", 0, {MR_USAGE_RANGE, 0, 1}},
    {"Range", 1, {MR_USAGE_RANGE, 2, 8}},
    {"Range", 2, {MR_USAGE_RANGE, 1, 1}},
    {"Reshape", 1, {.kind = MR_USAGE_NEW_SHAPE}},
    {"Resize", 2, {MR_USAGE_RANGE, 1, 1}},
    {"Resize", 3, {MR_USAGE_RANGE, 1, 4}},
    {"SequenceAt", 1, {MR_USAGE_RANGE, 0, 0}},
    {"SequenceErase", 1, {MR_USAGE_RANGE, 0, 0}},
    {"SequenceInsert", 2, {MR_USAGE_RANGE, 0, 0}},
    {"Slice", 1, {MR_USAGE_RANGE, 0, 0}},
    {"Slice", 2, {MR_USAGE_RANGE, 1, 8}},
    {"Slice", 3, {.kind = MR_USAGE_AXES}},
    {"Slice", 4, {MR_USAGE_RANGE, 1, 2}},
    {"Sqrt", 0, {MR_USAGE_RANGE, 0.1, 3}},
    {"Squeeze", 1, {.kind = MR_USAGE_AXES}},
    {"Tile", 1, {MR_USAGE_RANGE, 1, 2}},
    {"Unsqueeze", 1, {.kind = MR_USAGE_AXES}},
    {"Upsample", 1, {MR_USAGE_RANGE, 1, 1}},
};

static mr_usage between(int64_t low, int64_t high)
{
    return (mr_usage){MR_USAGE_RANGE, (double)low, (double)mr_max(low, high)};
}

/* The size of an axis of operand 0, or 1 if that is not known. */
static int64_t extent(const mr_node *node, int64_t axis)
{
    if (!node->inputs[0])
        return 1;
    const mr_shape *shape = &node->inputs[0]->value.shape;
    if (axis < 0)
        axis += shape->rank;
    return axis >= 0 && axis < shape->rank && shape->dims[axis] >= 0 ? shape->dims[axis] : 1;
}

/* The operand's value if it is a known single number, else NaN. */
static double known_number(const mr_tensor *tensor)
{
    if (!tensor || !tensor->value.data || tensor->value.kind != MR_DENSE ||
        !mr_dtype_in(tensor->value.dtype, MR_NUMBERS) || mr_shape_count(&tensor->value.shape) != 1)
        return (double)NAN;
    return mr_get_double(tensor->value.data, tensor->value.dtype, 0);
}

/* Index tuples are held to the shortest of the axes that they address. */
static mr_usage index_tuples(const mr_node *node)
{
    const mr_shape *indices = &node->inputs[1]->value.shape;
    const int64_t first = mr_min(mr_node_int(node, "batch_dims", 0), MR_MAX_RANK);
    const int64_t length = indices->rank > 0 ? indices->dims[indices->rank - 1] : 1;
    int64_t shortest = extent(node, first);
    for (int64_t i = 1; i < mr_min(length, MR_MAX_RANK); i++)
        shortest = mr_min(shortest, extent(node, first + i));
    return between(0, shortest - 1);
}

static mr_usage second_operand_usage(const mr_node *node)
{
    if (mr_node_is(node, "Gather") || mr_node_is(node, "GatherElements") ||
        mr_node_is(node, "Scatter") || mr_node_is(node, "ScatterElements"))
        return between(0, extent(node, mr_node_int(node, "axis", 0)) - 1);
    if (mr_node_is(node, "GatherND") || mr_node_is(node, "ScatterND"))
        return index_tuples(node);
    if (mr_node_is(node, "NegativeLogLikelihoodLoss") ||
        mr_node_is(node, "SoftmaxCrossEntropyLoss"))
        return between(0, extent(node, 1) - 1);
    if (mr_node_is(node, "TopK"))
        return between(1, extent(node, mr_node_int(node, "axis", -1)));
    if (mr_node_is(node, "ReverseSequence"))
        return between(1, extent(node, mr_node_int(node, "time_axis", 0)));
    if (mr_node_is(node, "Split"))
        return (mr_usage){MR_USAGE_PARTS, 0, (double)extent(node, mr_node_int(node, "axis", 0))};
    if (strncmp(node->op, "Reduce", strlen("Reduce")) == 0)
        return (mr_usage){.kind = MR_USAGE_AXES};
    if ((mr_node_is(node, "Div") || mr_node_is(node, "Mod") || mr_node_is(node, "Pow")) &&
        mr_dtype_in(node->inputs[1]->value.dtype, MR_INTEGERS))
        return between(1, 4);
    return (mr_usage){0};
}

/* What the operator itself demands of an operand. */
static mr_usage demanded(const mr_node *node, int slot)
{
    for (size_t i = 0; i < MR_COUNT(fixed_usages); i++)
        if (fixed_usages[i].slot == slot && mr_node_is(node, fixed_usages[i].op))
            return fixed_usages[i].usage;
    if (slot == 1)
        return second_operand_usage(node);
    if (slot == 0 && mr_node_is(node, "OneHot") && node->input_count > 1 &&
        known_number(node->inputs[1]) >= 1)
        return (mr_usage){MR_USAGE_RANGE, 0, known_number(node->inputs[1]) - 1};
    if (slot == 2 && mr_node_is(node, "RoiAlign"))
        return between(0, extent(node, 0) - 1);
    if (slot == 4 &&
        (mr_node_is(node, "LSTM") || mr_node_is(node, "GRU") || mr_node_is(node, "RNN")))
        return between(1, extent(node, mr_node_int(node, "layout", 0)));
    return (mr_usage){0};
}

static bool hands_on(const mr_node *node, int slot)
{
    if (mr_node_is(node, "Concat"))
        return true;
    if (mr_node_is(node, "Where"))
        return slot > 0;
    if (slot > 0)
        return false;
    const mr_op *op = mr_op_find(node);
    return mr_node_is(node, "Cast") || mr_node_is(node, "CastLike") || mr_node_is_copy(node) ||
           (op && (op->flags & (MR_OP_RESHAPES | MR_OP_MOVES)));
}

/* Ranges are intersected. Where demands exclude each other, the first one stays. */
static void restrict_to(mr_usage *usage, mr_usage more)
{
    if (usage->kind == MR_USAGE_ANY) {
        *usage = more;
    } else if (usage->kind == MR_USAGE_RANGE && more.kind == MR_USAGE_RANGE &&
               more.low <= usage->high && more.high >= usage->low) {
        usage->low = fmax(usage->low, more.low);
        usage->high = fmin(usage->high, more.high);
    }
}

/* An index that has an offset added, as position ids do, must allow for it. */
static mr_usage before_offset(mr_usage after, const mr_node *node, int slot)
{
    const bool subtracts = mr_node_is(node, "Sub") && slot == 0;
    if (after.kind != MR_USAGE_RANGE || node->input_count != 2 ||
        !(subtracts || mr_node_is(node, "Add")) ||
        !mr_dtype_in(node->inputs[slot]->value.dtype, MR_INTEGERS))
        return (mr_usage){0};
    const double offset = known_number(node->inputs[1 - slot]) * (subtracts ? -1 : 1);
    if (!isfinite(offset))
        return (mr_usage){0};
    return (mr_usage){MR_USAGE_RANGE, after.low - offset, after.high - offset};
}

static void visit_operand(mr_usage *usages, const mr_node *node, int slot)
{
    mr_usage *usage = &usages[node->inputs[slot]->id];
    restrict_to(usage, demanded(node, slot));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i] || usages[node->outputs[i]->id].kind == MR_USAGE_ANY)
            continue;
        const mr_usage after = usages[node->outputs[i]->id];
        restrict_to(usage, hands_on(node, slot) ? after : before_offset(after, node, slot));
    }
}

mr_usage *mr_usages_find(mr_arena *arena, const mr_graph *graph)
{
    mr_usage *usages = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof *usages);
    for (int position = graph->node_count - 1; usages && position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        for (int slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot] && node->inputs[slot]->role != MR_ROLE_CONSTANT)
                visit_operand(usages, node, slot);
    }
    return usages;
}
