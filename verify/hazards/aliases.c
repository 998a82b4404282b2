/* Where each effect leaves a node's results.
 *
 * Views and overwrites look back, at an operand that already has its home. A copy-free Concat
 * instead moves tensors that were made before it. So it only claims them, and once all claims are
 * in they are settled from the outermost Concat inwards and the graph is followed again. */
#include <string.h>
#include <strings.h>

#include "engine/infer/infer.h"
#include "engine/op/loops/walk.h"
#include "verify/hazards/region.h"
#include "verify/hazards/sharing.h"

static mr_home own_home(const mr_tensor *tensor)
{
    int id = tensor->id;
    mr_home home = {.buffer = id, .root = id, .base = -1, .head = id, .source = -1, .sequence = id};
    home.movable = tensor->role == MR_ROLE_RESULT;
    home.is_distinct = MR_YES;
    home.known = mr_region_measurable(mr_shape_of(tensor));
    if (home.known)
        home.layout = mr_layout_dense(mr_shape_of(tensor));
    return home;
}

/* The claim that puts this very tensor inside a Concat, or NULL. */
static const mr_claim *claim_on(const mr_sharing *sharing, int tensor_id)
{
    const mr_claim *claim =
        sharing->claims ? &sharing->claims[sharing->homes[tensor_id].head] : NULL;
    return claim && claim->concat && claim->concat->inputs[claim->slot]->id == tensor_id ? claim
                                                                                         : NULL;
}

/* A placed tensor is a part of the Concat's result, and shares its contents. */
static void join_concat(mr_sharing *sharing, int tensor_id)
{
    const mr_claim *claim = sharing->settled ? claim_on(sharing, tensor_id) : NULL;
    if (claim) {
        sharing->homes[tensor_id].root = claim->home.root;
        sharing->homes[tensor_id].base = claim->concat->outputs[0]->id;
    }
}

void mr_homes_reset(mr_sharing *sharing)
{
    for (int id = 0; id < sharing->graph->tensor_count; id++) {
        mr_home *home = &sharing->homes[id];
        *home = own_home(sharing->graph->tensors[id]);
        if (!sharing->settled || !sharing->claims[id].concat)
            continue;
        home->buffer = sharing->claims[id].home.buffer;
        home->known = home->known && sharing->claims[id].home.known;
        home->layout = sharing->claims[id].home.layout;
        join_concat(sharing, id);
    }
}

/* Without a layout: only a view that broadcasts can make elements share an address. */
static mr_answer guess_distinct(const mr_home *from, const mr_node *node, const mr_tensor *result)
{
    bool expands = !(mr_operator_flags(node) & MR_OP_RESHAPES) &&
                   strncasecmp(node->op, "expand", strlen("expand")) == 0 &&
                   !mr_shape_same(mr_shape_of(node->inputs[0]), mr_shape_of(result));
    return from->is_distinct == MR_YES && !expands ? MR_YES : MR_MAYBE;
}

static mr_home view_of(const mr_sharing *sharing, const mr_tensor *operand, const mr_tensor *result)
{
    mr_home home = sharing->homes[operand->id];
    home.base = home.source = operand->id;
    home.sequence = result->id;
    home.is_view = true;
    home.movable = false;
    home.known = home.known && mr_region_measurable(mr_shape_of(result));
    return home;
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
    if (op && !strided && index > 0) /* such as Dropout's mask */
        return;

    mr_home home = view_of(sharing, operand, result);
    home.known = home.known && effect->certain;
    if (strided) {
        home.known = home.known && mr_node_view(&home.layout, node, index);
    } else if (!home.known || mr_shape_count(from) != mr_shape_count(to)) {
        home.known = false;
    } else if (!mr_strides_reshape(&home.layout, from, to)) {
        return; /* a copy */
    }
    if (op && (op->flags & MR_OP_RESHAPES) && effect->slot == 0)
        home.sequence = sharing->homes[operand->id].sequence;
    home.is_distinct = home.known ? mr_strides_distinct(&home.layout, to)
                                  : guess_distinct(&sharing->homes[operand->id], node, result);
    sharing->homes[result->id] = home;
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

    mr_home home = sharing->homes[operand->id];
    home.root = home.sequence = result->id;
    home.base = -1;
    home.source = operand->id;
    home.is_view = false;
    home.movable = home.movable && fit.same_shape == MR_YES && fit.same_size != MR_NO;
    home.known = home.known && mr_region_measurable(to);
    if (home.known && mr_shape_count(from) == mr_shape_count(to)) {
        if (!mr_strides_reshape(&home.layout, from, to))
            return;
    } else if (home.known) {
        mr_layout dense = mr_layout_dense(from);
        dense.offset = home.layout.offset;
        if (!mr_strides_equal(&home.layout, &dense, from))
            return;
        home.layout = mr_layout_dense(to);
        home.layout.offset = dense.offset;
    }
    sharing->homes[result->id] = home;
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
    mr_home whole = {.root = -1};
    int64_t before = 0;
    for (int slot = 0; slot < concat->input_count; slot++) {
        if (!has_part(concat, slot))
            continue;
        const mr_tensor *operand = concat->inputs[slot];
        const mr_home *part = &sharing->homes[operand->id];
        if (!effect->is_placed[slot] || mr_operand_is_private(sharing, concat, slot) ||
            !part->is_view || !part->known)
            return false;
        if (whole.root < 0)
            whole = view_of(sharing, operand, concat->outputs[0]);
        mr_layout wanted = whole.layout;
        if (!whole.known || part->root != whole.root ||
            !find_part(&wanted, &before, concat, slot) ||
            !mr_strides_equal(&wanted, &part->layout, mr_shape_of(operand)))
            return false;
    }
    if (whole.root < 0)
        return false;
    whole.is_distinct = mr_strides_distinct(&whole.layout, mr_shape_of(concat->outputs[0]));
    sharing->homes[concat->outputs[0]->id] = whole;
    return true;
}

static bool follow_concat(mr_sharing *sharing, const mr_node *concat, mr_decision *decision)
{
    if (!sharing->settled || decision->rejoins)
        decision->rejoins = rejoin(sharing, concat, &decision->effect);
    if (sharing->settled || decision->rejoins)
        return true;
    if (!sharing->claims)
        sharing->claims = mr_arena_alloc(&sharing->arena, (size_t)sharing->graph->tensor_count,
                                         sizeof *sharing->claims);
    if (!sharing->claims)
        return false;
    for (int slot = 0; slot < concat->input_count; slot++) {
        if (!decision->effect.is_placed[slot] || !has_part(concat, slot) ||
            mr_operand_is_private(sharing, concat, slot))
            continue;
        const mr_home *home = &sharing->homes[concat->inputs[slot]->id];
        if (home->movable && !sharing->claims[home->head].concat &&
            sharing->graph->tensors[home->head]->block == concat->block)
            sharing->claims[home->head] = (mr_claim){.concat = concat, .slot = slot};
    }
    return true;
}

bool mr_homes_follow(mr_sharing *sharing, const mr_node *node)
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

static void settle_concat(mr_sharing *sharing, const mr_node *concat)
{
    const mr_tensor *result = concat->outputs[0];
    const mr_claim *outer = &sharing->claims[result->id];
    mr_home whole = outer->concat ? outer->home : own_home(result);
    if (!claim_on(sharing, result->id))
        whole.root = result->id;
    whole.known = whole.known && sharing->decisions[concat->position].effect.certain;
    int64_t before = 0;
    for (int slot = 0; slot < concat->input_count; slot++) {
        if (!has_part(concat, slot))
            continue;
        mr_home part = whole;
        part.known = whole.known && find_part(&part.layout, &before, concat, slot);
        if (mr_operand_is_placed(sharing, concat, slot))
            sharing->claims[sharing->homes[concat->inputs[slot]->id].head].home = part;
    }
}

void mr_homes_settle(mr_sharing *sharing)
{
    const mr_graph *graph = sharing->graph;
    if (!sharing->claims)
        return;
    for (int position = graph->node_count - 1; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        if (sharing->decisions[position].effect.kind == MR_EFFECT_PLACE && node->output_count > 0 &&
            node->outputs[0])
            settle_concat(sharing, node);
    }
    sharing->settled = true;
    mr_homes_reset(sharing);
    for (int position = 0; position < graph->node_count; position++)
        mr_homes_follow(sharing, graph->nodes[position]); /* allocates nothing once settled */
}

bool mr_operand_is_private(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const bool *is_private = sharing->decisions[node->position].effect.is_private;
    return is_private && is_private[slot];
}

bool mr_operand_is_placed(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const mr_claim *claim = claim_on(sharing, node->inputs[slot]->id);
    return claim && claim->concat == node && claim->slot == slot;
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
            return sharing->homes[node->outputs[i]->id].is_view;
    return true;
}
