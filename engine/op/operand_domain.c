/* The rules for operand domains that several formats share. They run on nodes that no shape rule
 * may have checked, so any operand may be missing or of unknown rank. */
#include "engine/op/operand_domain.h"

#include <math.h>

#include "base/checked.h"
#include "engine/graph/convert.h"

static const mr_array *operand(const mr_node *node, int slot)
{
    return slot >= 0 && slot < node->input_count && node->inputs[slot] ? &node->inputs[slot]->value
                                                                       : NULL;
}

static bool has_numbers(const mr_array *x)
{
    return x->data && x->kind == MR_DENSE && mr_dtype_in(x->dtype, MR_NUMBERS);
}

double mr_operand_number(const mr_node *node, int slot, double otherwise)
{
    const mr_array *x = operand(node, slot);
    if (!x)
        return otherwise;
    return has_numbers(x) && mr_shape_count(&x->shape) == 1 ? mr_get_double(x->data, x->dtype, 0)
                                                            : (double)NAN;
}

int64_t mr_operand_extent(const mr_node *node, int slot, int64_t axis)
{
    const mr_array *x = operand(node, slot);
    if (!x || x->shape.rank < 0 || axis < -x->shape.rank || axis >= x->shape.rank)
        return 1;
    const int64_t size = x->shape.dims[axis < 0 ? axis + x->shape.rank : axis];
    return size < 0 ? 1 : size;
}

mr_values mr_values_between(int64_t low, int64_t high)
{
    return (mr_values){.kind = MR_VALUES_RANGE, (double)low, (double)mr_max(low, high)};
}

mr_values mr_values_quantised(mr_values real, double scale, double zero_point)
{
    if (real.kind == MR_VALUES_NONZERO)
        real = (mr_values){.kind = MR_VALUES_RANGE, 0.5, 4};
    if (real.kind != MR_VALUES_RANGE || !(scale > 0) || !isfinite(real.high / scale + zero_point))
        return (mr_values){0};
    const double low = ceil(real.low / scale) + zero_point;
    return (mr_values){
        .kind = MR_VALUES_RANGE, low, fmax(low, floor(real.high / scale) + zero_point)};
}

mr_values mr_values_dequantised(mr_values stored, double scale, double zero_point)
{
    if (stored.kind != MR_VALUES_RANGE || !(scale > 0) || !isfinite(scale + zero_point))
        return (mr_values){0};
    return (mr_values){.kind = MR_VALUES_RANGE,
                       (stored.low - zero_point) * scale,
                       (stored.high - zero_point) * scale};
}

static int64_t axis_of(const mr_operand_domain *domain, const mr_node *node)
{
    return domain->attr ? mr_node_int(node, domain->attr, domain->axis) : domain->axis;
}

static int64_t bound(const mr_operand_domain *domain, const mr_node *node)
{
    return mr_operand_extent(node, domain->of, axis_of(domain, node));
}

static mr_values indices_below(const mr_operand_domain *domain, int64_t size)
{
    mr_values values = mr_values_between(0, size - 1);
    values.wraps = domain->values.wraps;
    return values;
}

mr_values mr_domain_as_result(const mr_domain_query *q)
{
    return q->result;
}

mr_values mr_domain_indices(const mr_domain_query *q)
{
    return indices_below(q->domain, bound(q->domain, q->node));
}

mr_values mr_domain_index_tuples(const mr_domain_query *q)
{
    const int64_t first = mr_min(axis_of(q->domain, q->node), MR_MAX_RANK);
    int64_t shortest = bound(q->domain, q->node);
    for (int64_t i = 1; i < mr_min(mr_operand_extent(q->node, q->slot, -1), MR_MAX_RANK); i++)
        shortest = mr_min(shortest, mr_operand_extent(q->node, q->domain->of, first + i));
    return indices_below(q->domain, shortest);
}

mr_values mr_domain_lengths(const mr_domain_query *q)
{
    return mr_values_between(1, bound(q->domain, q->node));
}

mr_values mr_domain_parts(const mr_domain_query *q)
{
    return (mr_values){.kind = MR_VALUES_PARTS, .high = (double)bound(q->domain, q->node)};
}

static int64_t room(const mr_node *node, int64_t axis)
{
    return mr_operand_extent(node, 0, axis) - mr_operand_extent(node, 1, axis);
}

mr_values mr_domain_write_positions(const mr_domain_query *q)
{
    int64_t last = room(q->node, axis_of(q->domain, q->node));
    for (int axis = 0;
         !q->domain->attr && axis < MR_MAX_RANK && axis < mr_operand_extent(q->node, q->slot, 0);
         axis++)
        last = mr_min(last, room(q->node, axis));
    return mr_values_between(0, last);
}

mr_values mr_values_before_offset(const mr_domain_query *q, double offset)
{
    if (q->result.kind != MR_VALUES_RANGE || !isfinite(offset) ||
        !mr_dtype_in(operand(q->node, q->slot)->dtype, MR_INTEGERS))
        return (mr_values){0};
    return (mr_values){.kind = MR_VALUES_RANGE,
                       q->result.low - offset,
                       q->result.high - offset,
                       .wraps = q->result.wraps && offset >= 0};
}

mr_values mr_domain_addend(const mr_domain_query *q)
{
    return mr_values_before_offset(q, mr_operand_number(q->node, 1 - q->slot, (double)NAN));
}

mr_values mr_domain_minuend(const mr_domain_query *q)
{
    return mr_values_before_offset(q, -mr_operand_number(q->node, 1, (double)NAN));
}

mr_values mr_domain_power(const mr_domain_query *q)
{
    const mr_array *exponent = operand(q->node, 1);
    if (!exponent || mr_dtype_in(exponent->dtype, MR_INTEGERS))
        return q->slot == 1 ? mr_values_between(1, 4) : (mr_values){0};
    bool whole = has_numbers(exponent);
    for (int64_t i = 0; whole && i < mr_shape_count(&exponent->shape); i++)
        whole = fmod(mr_get_double(exponent->data, exponent->dtype, i), 1) == 0;
    return whole || q->slot == 1 ? (mr_values){0} : (mr_operand_domain){MR_POSITIVE}.values;
}

mr_values mr_domain_classes(const mr_domain_query *q)
{
    const double count = mr_operand_number(q->node, q->domain->of, 0);
    return count >= 1 ? (mr_values){.kind = MR_VALUES_RANGE, 0, count - 1} : (mr_values){0};
}

static mr_values stated_values(const mr_node *node, int slot, mr_values result)
{
    const mr_op *op = mr_op_find(node);
    if (!op)
        return (mr_values){0};
    for (const mr_operand_domain *domain = op->operand_domains; domain && domain->operands;
         domain++)
        if (domain->operands & MR_OPERAND(mr_min(slot, 31)))
            return domain->rule ? domain->rule(&(mr_domain_query){domain, node, slot, result})
                                : domain->values;
    const unsigned moves = MR_OP_RESHAPES | MR_OP_MOVES | MR_OP_INJECTIVE | MR_OP_EXPANDS;
    return op->flags & (slot == 0 ? moves : MR_OP_CONCATENATES) ? result : (mr_values){0};
}

mr_values mr_operand_values(const mr_node *node, int slot, mr_values result)
{
    const mr_values values = stated_values(node, slot, result);
    const bool whole = mr_dtype_in(operand(node, slot)->dtype, MR_INTEGERS);
    return values.kind == MR_VALUES_NONZERO && whole ? mr_values_between(1, 4) : values;
}
