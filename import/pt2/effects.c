/* Which nodes write to an operand, and which give a view of one. The file does not say which
 * tensors share a storage. Views are told from the descriptors and the recorded strides, and writes
 * from PyTorch's naming convention. */
#include <string.h>

#include "import/pt2/reader.h"

/* An overload that has no descriptor, as in another version of PyTorch, follows the others. */
static mr_aliasing aliasing_of(const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (op)
        return op->aliasing;
    const size_t length = strcspn(node->op, ".");
    for (size_t i = 0; (op = mr_op_at(i)); i++)
        if (op->aliasing && strcspn(op->name, ".") == length &&
            strncmp(op->name, node->op, length) == 0)
            return op->aliasing;
    return MR_ALIASES_NEVER;
}

static bool is_unchanged(const mr_pt2_meta *from, const mr_pt2_meta *to)
{
    return from->dtype == to->dtype &&
           memcmp(from->layout.strides, to->layout.strides, sizeof to->layout.strides) == 0 &&
           json_equal(json_object_get(from->json, "device"), json_object_get(to->json, "device"));
}

static bool is_view(const mr_node *node, const mr_pt2_meta *from, const mr_pt2_meta *to)
{
    switch (aliasing_of(node)) {
    case MR_ALIASES_ALWAYS:
        return true;
    case MR_ALIASES_IF_STRIDES_ALLOW:
        /* A copy is always dense, and a view of what is not dense never is. */
        return mr_pt2_is_dense(from) || !mr_pt2_is_dense(to);
    case MR_ALIASES_IF_UNCHANGED:
        return !mr_node_int(node, "copy", 0) && is_unchanged(from, to);
    case MR_ALIASES_UNLESS_TRAINING:
        return !mr_node_int(node, "train", 0) || mr_node_float(node, "p", 0) == 0;
    default:
        return false;
    }
}

/* Such as add_, and the augmented assignments, such as __iand__. */
static bool is_in_place(const mr_node *node)
{
    const size_t length = strcspn(node->op, ".");
    return (length > 1 && node->op[length - 1] == '_' && node->op[length - 2] != '_') ||
           strncmp(node->op, "__i", strlen("__i")) == 0;
}

static const mr_pt2_meta *meta_in(const mr_pt2_operands *operands, int slot)
{
    const mr_pt2_value *value = slot < operands->count ? operands->items[slot].value : NULL;
    return value && value->storage ? &value->meta : NULL;
}

mr_pt2_effect mr_pt2_effect_of(const mr_node *node, const mr_pt2_operands *operands,
                               const mr_pt2_meta *result)
{
    const mr_pt2_effect none = {.slot = -1, .reads = true};
    if (!result->json || strcmp(node->domain, "aten") != 0)
        return none;
    for (int slot = 0; slot < operands->count; slot++)
        if (meta_in(operands, slot) && strcmp(operands->items[slot].argument, "out") == 0)
            return (mr_pt2_effect){.slot = slot, .writes = true};
    if (!meta_in(operands, 0))
        return none;
    if (is_view(node, meta_in(operands, 0), result))
        return (mr_pt2_effect){.slot = 0};
    if (is_in_place(node))
        return (mr_pt2_effect){.slot = 0, .writes = true, .reads = mr_node_reads_data(node, 0)};
    return none;
}
