/* What the descriptors say of a node. */
#include <string.h>

#include "engine/graph/entry.h"
#include "engine/op/random.h"
#include "engine/op/variables.h"

bool mr_node_has(const mr_node *node, unsigned flags)
{
    const mr_op *op = mr_op_find(node);
    return op && (op->flags & flags);
}

bool mr_node_has_state(const mr_node *node)
{
    for (int i = 0; i < node->attr_count && !mr_node_is_entry(node); i++) {
        const mr_block *body = node->attrs[i].type == MR_ATTR_BLOCK ? node->attrs[i].block : NULL;
        for (int k = 0; body && k < body->node_count; k++)
            if (mr_node_has_state(body->nodes[k]))
                return true;
    }
    return mr_node_has(node, MR_OP_STATEFUL) || mr_node_is_random(node);
}

bool mr_node_reads_data(const mr_node *node, int slot)
{
    return mr_op_reads_data(mr_op_find(node), slot);
}

bool mr_node_in_place_safe(const mr_node *node, int slot)
{
    return !mr_node_reads_data(node, slot) ||
           mr_node_has(node, MR_OP_ELEMENTWISE | (slot == 0 ? MR_OP_IN_PLACE | MR_OP_RESHAPES : 0));
}

static bool has_operand_and_result(const mr_node *node)
{
    return node->input_count > 0 && node->inputs[0] && node->output_count == 1 && node->outputs[0];
}

bool mr_node_is_injective(const mr_node *node)
{
    if (mr_node_has(node, MR_OP_GATHERS))
        return node->input_count > 1 && node->inputs[1] &&
               mr_shape_count(&node->inputs[1]->value.shape) == 1;
    if (!mr_node_has(node, MR_OP_EXPANDS | MR_OP_BROADCASTS))
        return mr_node_has(node, MR_OP_INJECTIVE | MR_OP_RESHAPES | MR_OP_ELEMENTWISE);
    return has_operand_and_result(node) &&
           mr_shape_same(&node->inputs[0]->value.shape, &node->outputs[0]->value.shape);
}

const mr_block *mr_node_then_body(const mr_node *node)
{
    const char *listed = mr_op_find(node)->attrs;
    for (int i = 0; i < node->attr_count; i++) {
        const size_t length = strlen(node->attrs[i].name);
        if (strncmp(listed, node->attrs[i].name, length) == 0 && listed[length] == ':')
            return node->attrs[i].block;
    }
    return NULL;
}

bool mr_node_only_copies(const mr_graph *graph, const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    return op && op->only_copies && has_operand_and_result(node) &&
           !mr_node_updates(graph, node, 0) && op->only_copies(graph, node);
}

bool mr_copies_sole_operand(const mr_graph *graph, const mr_node *node)
{
    (void)graph;
    return node->input_count == 1;
}

mr_carry mr_node_carry(const mr_node *node)
{
    const mr_op *op = node->attr_count > 0 ? mr_op_find(node) : NULL;
    return op && op->carry ? op->carry(node) : (mr_carry){0};
}

mr_carry mr_carry_from(const mr_node *node, int first_operand, int first_output, int64_t count)
{
    const mr_block *body = mr_node_block(node, "body");
    if (!body || count <= 0 || body->input_count != node->input_count ||
        count > body->input_count - first_operand || count > body->output_count - first_output)
        return (mr_carry){0};
    return (mr_carry){(int)count, first_operand, body->inputs + first_operand,
                      body->outputs + first_output};
}
