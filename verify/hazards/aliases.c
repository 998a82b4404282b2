/* Alias analysis: the buffer and layout that each effect gives a node's results.
 *
 * A view or an overwrite derives its result from an operand that is already resolved. A copy-free
 * Concat instead moves tensors that were made before it, so it only notes them as its parts. After
 * the last node the parts are placed, outermost Concat first, and the graph is followed again. */
#include "engine/infer/infer.h"
#include "verify/hazards/region.h"
#include "verify/hazards/sharing.h"
#include <string.h>

static mr_alias unaliased(const mr_tensor *tensor)
{
    int id = tensor->id;
    mr_alias alias = {
        .buffer = id, .root = id, .base = -1, .head = id, .source = -1, .sequence = id};
    alias.movable = tensor->role == MR_ROLE_RESULT;
    alias.is_distinct = MR_YES;
    alias.known = mr_region_measurable(mr_shape_of(tensor));
    if (alias.known)
        alias.layout = mr_layout_dense(mr_shape_of(tensor));
    return alias;
}

/* The part of a Concat that this very tensor is, or NULL. */
static const mr_concat_part *part_of(const mr_sharing *sharing, int tensor_id)
{
    const mr_concat_part *part =
        sharing->parts ? &sharing->parts[sharing->aliases[tensor_id].head] : NULL;
    return part && part->concat && part->concat->inputs[part->slot]->id == tensor_id ? part : NULL;
}

/* A placed tensor is a part of the Concat's result, and shares its contents. */
static void join_concat(mr_sharing *sharing, int tensor_id)
{
    const mr_concat_part *part = sharing->parts_placed ? part_of(sharing, tensor_id) : NULL;
    if (part) {
        sharing->aliases[tensor_id].root = part->alias.root;
        sharing->aliases[tensor_id].base = part->concat->outputs[0]->id;
    }
}

void mr_aliases_reset(mr_sharing *sharing)
{
    for (int id = 0; id < sharing->graph->tensor_count; id++) {
        mr_alias *alias = &sharing->aliases[id];
        *alias = unaliased(sharing->graph->tensors[id]);
        if (!sharing->parts_placed || !sharing->parts[id].concat)
            continue;
        alias->buffer = sharing->parts[id].alias.buffer;
        alias->known = alias->known && sharing->parts[id].alias.known;
        alias->layout = sharing->parts[id].alias.layout;
        join_concat(sharing, id);
    }
}

static mr_alias view_of(const mr_sharing *sharing, const mr_tensor *operand,
                        const mr_tensor *result)
{
    mr_alias alias = sharing->aliases[operand->id];
    alias.base = alias.source = operand->id;
    alias.sequence = result->id;
    alias.is_view = true;
    alias.movable = false;
    alias.known = alias.known && mr_region_measurable(mr_shape_of(result));
    return alias;
}

static void follow_view(mr_sharing *sharing, const mr_node *node, const mr_effect *effect,
                        int index)
{
    const mr_tensor *operand = node->inputs[effect->slot];
    const mr_tensor *result = node->outputs[index];
    const mr_shape *from = mr_shape_of(operand);
    const mr_shape *to = mr_shape_of(result);
    const mr_op *op = mr_op_find(node);
    bool strided = op && op->view && effect->slot == 0;
    /* A target that calls an operator a view implies that it is a reshape, unless the descriptor
     * knows better. A file that does so says nothing of the layout. */
    const bool rearranges =
        !mr_node_has(node, MR_OP_RESHAPES | MR_OP_ELEMENTWISE) &&
        (mr_node_attr(node, "aliases") || mr_node_has(node, MR_OP_INJECTIVE | MR_OP_EXPANDS));
    if (op && !strided && !rearranges && index > 0) /* such as Dropout's mask */
        return;

    mr_alias alias = view_of(sharing, operand, result);
    alias.known = alias.known && effect->certain;
    if (strided) {
        alias.known = alias.known && mr_node_view(&alias.layout, node, index);
    } else if (rearranges || !alias.known || mr_shape_count(from) != mr_shape_count(to)) {
        alias.known = false;
    } else if (!mr_layout_reshape(&alias.layout, from, to)) {
        return; /* a copy */
    }
    if (op && (op->flags & MR_OP_RESHAPES) && effect->slot == 0)
        alias.sequence = sharing->aliases[operand->id].sequence;
    if (alias.known)
        alias.is_distinct = mr_strides_distinct(&alias.layout, to);
    else if (alias.is_distinct != MR_YES || effect->slot != 0 || !mr_node_is_injective(node))
        alias.is_distinct = MR_MAYBE;
    sharing->aliases[result->id] = alias;
}

/* A result that cannot keep the operand's layout is counted as having a buffer of its own. */
static void follow_overwrite(mr_sharing *sharing, const mr_node *node, int slot)
{
    const mr_tensor *operand = node->inputs[slot];
    const mr_tensor *result = node->outputs[0];
    const mr_shape *from = mr_shape_of(operand);
    const mr_shape *to = mr_shape_of(result);
    mr_fit fit = mr_operand_fit(node, slot);
    if (fit.has_room == MR_NO)
        return;

    mr_alias alias = sharing->aliases[operand->id];
    alias.root = alias.sequence = result->id;
    alias.base = -1;
    alias.source = operand->id;
    alias.is_view = false;
    alias.movable = alias.movable && fit.same_shape == MR_YES && fit.same_size != MR_NO;
    alias.known = alias.known && mr_region_measurable(to);
    if (alias.known && mr_shape_count(from) == mr_shape_count(to)) {
        if (!mr_layout_reshape(&alias.layout, from, to))
            return;
    } else if (alias.known) {
        mr_layout dense = mr_layout_dense(from);
        dense.offset = alias.layout.offset;
        if (!mr_layout_equal(&alias.layout, &dense, from))
            return;
        alias.layout = mr_layout_dense(to);
        alias.layout.offset = dense.offset;
    }
    sharing->aliases[result->id] = alias;
    join_concat(sharing, result->id);
}

/* Where an operand lies in a Concat's result that has this layout. `before` counts the elements
 * along the axis that earlier operands take, and is advanced. The axis is told from the shapes,
 * since each format has its own way to state it. */
static bool find_part(mr_layout *layout, int64_t *before, const mr_node *concat, int slot)
{
    const mr_shape *whole = mr_shape_of(concat->outputs[0]);
    const mr_shape *part = mr_shape_of(concat->inputs[slot]);
    if (*before < 0 || !mr_region_measurable(part) || part->rank != whole->rank) {
        *before = MR_UNKNOWN;
        return false;
    }
    for (int axis = 0; axis < whole->rank; axis++)
        if (part->dims[axis] != whole->dims[axis]) {
            layout->offset += *before * layout->strides[axis];
            *before += part->dims[axis];
            break;
        }
    return true;
}

static bool has_part(const mr_node *concat, int slot)
{
    return concat->inputs[slot] && !mr_tensor_is_empty(concat->inputs[slot]);
}

/* Views that already lie side by side, as after a Split, need not move. */
static bool rejoin(mr_sharing *sharing, const mr_node *concat, const mr_effect *effect)
{
    mr_alias whole = {.root = -1};
    int64_t before = 0;
    for (int slot = 0; slot < concat->input_count; slot++) {
        if (!has_part(concat, slot))
            continue;
        const mr_tensor *operand = concat->inputs[slot];
        const mr_alias *part = &sharing->aliases[operand->id];
        if (!effect->is_placed[slot] || mr_operand_is_private(sharing, concat, slot) ||
            !part->is_view || !part->known)
            return false;
        if (whole.root < 0)
            whole = view_of(sharing, operand, concat->outputs[0]);
        mr_layout wanted = whole.layout;
        if (!whole.known || part->root != whole.root ||
            !find_part(&wanted, &before, concat, slot) ||
            !mr_layout_equal(&wanted, &part->layout, mr_shape_of(operand)))
            return false;
    }
    if (whole.root < 0)
        return false;
    whole.is_distinct = mr_strides_distinct(&whole.layout, mr_shape_of(concat->outputs[0]));
    sharing->aliases[concat->outputs[0]->id] = whole;
    return true;
}

static bool follow_concat(mr_sharing *sharing, const mr_node *concat, mr_decision *decision)
{
    if (!sharing->parts_placed || decision->rejoins)
        decision->rejoins = rejoin(sharing, concat, &decision->effect);
    if (sharing->parts_placed || decision->rejoins)
        return true;
    if (!sharing->parts)
        sharing->parts = mr_arena_alloc(&sharing->arena, (size_t)sharing->graph->tensor_count,
                                        sizeof *sharing->parts);
    if (!sharing->parts)
        return false;
    for (int slot = 0; slot < concat->input_count; slot++) {
        if (!decision->effect.is_placed[slot] || !has_part(concat, slot) ||
            mr_operand_is_private(sharing, concat, slot))
            continue;
        const mr_alias *alias = &sharing->aliases[concat->inputs[slot]->id];
        if (alias->movable && !sharing->parts[alias->head].concat &&
            sharing->graph->tensors[alias->head]->block == concat->block)
            sharing->parts[alias->head] = (mr_concat_part){.concat = concat, .slot = slot};
    }
    return true;
}

bool mr_aliases_follow(mr_sharing *sharing, const mr_node *node)
{
    mr_decision *decision = &sharing->decisions[node->position];
    const mr_effect *effect = &decision->effect;
    bool has_result = node->output_count > 0 && node->outputs[0];
    if (effect->kind == MR_EFFECT_PLACE)
        return !has_result || follow_concat(sharing, node, decision);
    if (effect->kind == MR_EFFECT_NONE || mr_operand_is_private(sharing, node, effect->slot))
        return true;
    if (effect->kind == MR_EFFECT_OVERWRITE && has_result)
        follow_overwrite(sharing, node, effect->slot);
    for (int i = 0; effect->kind == MR_EFFECT_VIEW && i < node->output_count; i++)
        if (node->outputs[i])
            follow_view(sharing, node, effect, i);
    return true;
}

static void place_parts(mr_sharing *sharing, const mr_node *concat)
{
    const mr_tensor *result = concat->outputs[0];
    const mr_concat_part *outer = &sharing->parts[result->id];
    mr_alias whole = outer->concat ? outer->alias : unaliased(result);
    if (!part_of(sharing, result->id))
        whole.root = result->id;
    whole.known = whole.known && sharing->decisions[concat->position].effect.certain;
    int64_t before = 0;
    for (int slot = 0; slot < concat->input_count; slot++) {
        if (!has_part(concat, slot))
            continue;
        mr_alias part = whole;
        part.known = whole.known && find_part(&part.layout, &before, concat, slot);
        if (mr_operand_is_placed(sharing, concat, slot))
            sharing->parts[sharing->aliases[concat->inputs[slot]->id].head].alias = part;
    }
}

void mr_aliases_place_parts(mr_sharing *sharing)
{
    const mr_graph *graph = sharing->graph;
    if (!sharing->parts)
        return;
    for (int position = graph->node_count - 1; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        if (sharing->decisions[position].effect.kind == MR_EFFECT_PLACE && node->output_count > 0 &&
            node->outputs[0])
            place_parts(sharing, node);
    }
    sharing->parts_placed = true;
    mr_aliases_reset(sharing);
    for (int position = 0; position < graph->node_count; position++)
        mr_aliases_follow(sharing, graph->nodes[position]); /* allocates nothing this time */
}

bool mr_operand_is_private(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const bool *is_private = sharing->decisions[node->position].effect.is_private;
    return is_private && is_private[slot];
}

bool mr_operand_is_placed(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const mr_concat_part *part = part_of(sharing, node->inputs[slot]->id);
    return part && part->concat == node && part->slot == slot;
}

bool mr_operand_is_passed_on(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const mr_decision *decision = &sharing->decisions[node->position];
    if (decision->effect.kind == MR_EFFECT_PLACE)
        return decision->rejoins || mr_operand_is_placed(sharing, node, slot);
    if (decision->effect.kind != MR_EFFECT_VIEW || decision->effect.slot != slot)
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            return sharing->aliases[node->outputs[i]->id].is_view;
    return true;
}
