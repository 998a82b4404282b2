/* Which operators write to an operand, and which give a view of one. The file does not say which
 * tensors share a storage, so that is told from names and from strides. */
#include <stdio.h>
#include <string.h>

#include "import/pt2/reader.h"

/* Each list has a space on both sides of each name. */
static const char always_views[] =
    " _unsafe_view adjoint alias as_strided as_strided_ broadcast_to chunk detach detach_ diagonal "
    "dsplit "
    "expand"
    " expand_as hsplit lift_fresh mH mT moveaxis movedim narrow numpy_T permute requires_grad_ "
    "select"
    " slice split split_with_sizes squeeze squeeze_ swapaxes swapaxes_ swapdims swapdims_ t t_"
    " tensor_split transpose transpose_ unbind unflatten unfold unsafe_chunk unsafe_split unsqueeze"
    " unsqueeze_ view view_as vsplit ";
static const char views_if_strides_allow[] = " flatten ravel reshape reshape_as ";
static const char views_if_nothing_changes[] = " contiguous to type_as ";
static const char views_unless_training[] =
    " alpha_dropout alpha_dropout_ dropout dropout_ feature_dropout feature_dropout_ ";
static const char writes_without_reading[] = " copy_ fill_ zero_ ";
static const char augmented_assignments[] = " __iand__ __ilshift__ __ior__ __irshift__ __ixor__ ";

static bool is_in(const char *list, const mr_node *node)
{
    char word[64];
    snprintf(word, sizeof word, " %.*s ", (int)strcspn(node->op, "."), node->op);
    return strstr(list, word) != NULL;
}

static bool is_unchanged(const mr_pt2_meta *from, const mr_pt2_meta *to)
{
    return from->dtype == to->dtype &&
           memcmp(from->layout.strides, to->layout.strides, sizeof to->layout.strides) == 0 &&
           json_equal(json_object_get(from->json, "device"), json_object_get(to->json, "device"));
}

static bool is_view(const mr_node *node, const mr_pt2_meta *from, const mr_pt2_meta *to)
{
    /* A copy is always dense, and a view of what is not dense never is. */
    if (is_in(views_if_strides_allow, node))
        return mr_pt2_is_dense(from) || !mr_pt2_is_dense(to);
    if (is_in(views_if_nothing_changes, node))
        return !mr_node_int(node, "copy", 0) && is_unchanged(from, to);
    if (is_in(views_unless_training, node))
        return !mr_node_int(node, "train", 0) || mr_node_float(node, "p", 0) == 0;
    return is_in(always_views, node);
}

static bool is_in_place(const mr_node *node)
{
    const size_t length = strcspn(node->op, ".");
    return (length > 1 && node->op[length - 1] == '_' && node->op[length - 2] != '_') ||
           is_in(augmented_assignments, node);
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
        return (mr_pt2_effect){
            .slot = 0, .writes = true, .reads = !is_in(writes_without_reading, node)};
    return none;
}
