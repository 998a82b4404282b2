/* One pass from the last node to the first. An operator that restricts an operand says so, and an
 * operator that merely moves values hands the restrictions on its results back to its operands,
 * so token ids still find their embedding behind a reshape and a cast. */
#include "verify/arrays/usage.h"

#include <math.h>

/* Ranges are intersected. Where demands exclude each other, the first one stays. */
static void restrict_to(mr_usage *usage, mr_values more, bool from_body)
{
    mr_values *values = &usage->values;
    if (values->kind == MR_VALUES_ANY ||
        (values->kind == MR_VALUES_NONZERO && more.kind != MR_VALUES_ANY)) {
        *usage = (mr_usage){more, from_body};
    } else if (values->kind == MR_VALUES_RANGE && more.kind == MR_VALUES_RANGE &&
               more.low <= values->high && more.high >= values->low) {
        values->low = fmax(values->low, more.low);
        values->high = fmin(values->high, more.high);
        values->wraps &= more.wraps;
        values->zero_too &= more.zero_too;
        usage->from_body &= from_body;
    }
}

/* In every format, a body's last inputs are its owner's last operands, and its last outputs the
 * owner's last results. What comes before them, such as a trip count, has a domain of its own. */
static void restrict_by_bodies(mr_usage *usages, const mr_node *node, int slot)
{
    for (int i = 0; i < node->attr_count; i++) {
        const mr_block *body = node->attrs[i].block;
        const int index = body ? slot + body->input_count - node->input_count : -1;
        if (index >= 0)
            restrict_to(&usages[node->inputs[slot]->id], usages[body->inputs[index]->id].values,
                        true);
    }
}

static void restrict_outputs(mr_usage *usages, const mr_block *body)
{
    for (int slot = 0; slot < body->owner->output_count; slot++) {
        const mr_tensor *result = body->owner->outputs[slot];
        const int index = slot + body->output_count - body->owner->output_count;
        if (result && index >= 0)
            restrict_to(&usages[body->outputs[index]->id], usages[result->id].values, true);
    }
}

static void restrict_operand(mr_usage *usages, const mr_node *node, int slot)
{
    mr_usage *usage = &usages[node->inputs[slot]->id];
    const mr_values own = mr_operand_values(node, slot, (mr_values){0});
    restrict_to(usage, own, false);
    if (own.kind != MR_VALUES_ANY)
        return;
    restrict_by_bodies(usages, node, slot);
    for (int i = 0; i < node->output_count; i++) {
        const mr_usage *after = node->outputs[i] ? &usages[node->outputs[i]->id] : NULL;
        if (after && after->values.kind != MR_VALUES_ANY)
            restrict_to(usage, mr_operand_values(node, slot, after->values), after->from_body);
    }
}

static void visit_block(mr_usage *usages, const mr_block *block)
{
    if (block->owner)
        restrict_outputs(usages, block);
    for (int i = block->node_count - 1; i >= 0; i--) {
        const mr_node *node = block->nodes[i];
        for (int k = node->attr_count - 1; k >= 0; k--)
            if (node->attrs[k].block)
                visit_block(usages, node->attrs[k].block);
        for (int slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot] && node->inputs[slot]->role != MR_ROLE_CONSTANT)
                restrict_operand(usages, node, slot);
    }
}

mr_usage *mr_usages_find(mr_arena *arena, const mr_graph *graph)
{
    mr_usage *usages = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof *usages);
    if (usages)
        visit_block(usages, graph->main);
    return usages;
}
