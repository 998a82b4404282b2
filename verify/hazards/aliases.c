/* Alias analysis: the buffer and layout that each effect gives a node's results.
 *
 * A view or an overwrite derives its result from an operand that is already resolved. A copy-free
 * Concat instead moves tensors that were made before it, so it only notes them as its parts. After
 * the last node the parts are placed, outermost Concat first, and the graph is followed again. */
#include "engine/graph/entry.h"
#include "engine/infer/infer.h"
#include "verify/hazards/region.h"
#include "verify/hazards/sharing.h"
#include <string.h>

bool mr_is_constant(const mr_sharing *sharing, const mr_tensor *tensor)
{
    return tensor->role == MR_ROLE_CONSTANT ||
           (tensor->producer &&
            sharing->decisions[tensor->producer->position].effect.kind == MR_EFFECT_FOLD);
}

const mr_block *mr_root_block(const mr_sharing *sharing, int root)
{
    const mr_tensor *tensor = sharing->graph->tensors[root];
    return mr_is_constant(sharing, tensor) ? mr_block_entry(tensor->block) : tensor->block;
}

static mr_alias unaliased(const mr_sharing *sharing, const mr_tensor *tensor)
{
    int id = tensor->id;
    mr_alias alias = {.buffer = id,
                      .root = id,
                      .base = -1,
                      .head = id,
                      .source = -1,
                      .sequence = id,
                      .since = -1};
    alias.movable = tensor->role == MR_ROLE_RESULT && !mr_is_constant(sharing, tensor);
    alias.is_dense = true;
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
        *alias = unaliased(sharing, sharing->graph->tensors[id]);
        if (!sharing->parts_placed || !sharing->parts[id].concat)
            continue;
        alias->buffer = sharing->parts[id].alias.buffer;
        alias->known = alias->known && sharing->parts[id].alias.known;
        alias->layout = sharing->parts[id].alias.layout;
        alias->is_dense = false;
        join_concat(sharing, id);
    }
}

/* The aliases of one result while they are gathered. */
typedef struct gathering {
    mr_sharing *sharing;
    const mr_node *node;
    const mr_effect *effect;
    int index;
    const mr_tensor *result;
    mr_alias own; /* where it lies if it shares nothing */
    int count;
    bool out_of_memory;
} gathering;

static void gather(gathering *g, mr_alias alias)
{
    mr_alias *last = &g->sharing->aliases[g->result->id];
    alias.next = NULL;
    if (g->count++ == 0) {
        *last = alias;
        return;
    }
    bool is_new = true;
    while (last->next)
        last = last->next;
    for (mr_alias *other = &g->sharing->aliases[g->result->id]; other; other = other->next) {
        if (other->root != alias.root)
            continue;
        other->known = alias.known =
            alias.known && other->known &&
            mr_layout_equal(&alias.layout, &other->layout, mr_shape_of(g->result));
        if (other->is_distinct != alias.is_distinct)
            other->is_distinct = alias.is_distinct = MR_MAYBE;
        if (other->sequence != alias.sequence)
            other->sequence = alias.sequence = g->result->id;
        other->is_dense = alias.is_dense = alias.is_dense && other->is_dense;
        other->may_be_copy = alias.may_be_copy = alias.may_be_copy || other->may_be_copy;
        is_new = is_new && other->buffer != alias.buffer;
    }
    if (is_new) {
        last->next = mr_arena_copy(&g->sharing->arena, &alias, sizeof alias);
        g->out_of_memory |= !last->next;
    }
}

static mr_alias view_of(const mr_alias *from, const mr_tensor *operand, const mr_tensor *result)
{
    mr_alias alias = *from;
    alias.base = alias.source = operand->id;
    alias.sequence = result->id;
    alias.is_view = true;
    alias.movable = alias.is_dense = false;
    alias.known = alias.known && mr_region_measurable(mr_shape_of(result));
    return alias;
}

static bool is_strided(const mr_node *node, int slot)
{
    const mr_op *op = mr_op_find(node);
    return op && op->view && slot == 0;
}

/* A target that calls an operator a view implies that it is a reshape, unless the descriptor
 * knows better. A file that does so says nothing of the layout. */
static bool rearranges(const mr_node *node)
{
    return !mr_node_has(node, MR_OP_RESHAPES | MR_OP_ELEMENTWISE) &&
           (mr_node_attr(node, "aliases") || mr_node_has(node, MR_OP_INJECTIVE | MR_OP_EXPANDS));
}

/* Not so for Dropout, whose second result is a mask. */
bool mr_view_covers_results(const mr_node *node, int slot)
{
    return !mr_op_find(node) || is_strided(node, slot) || rearranges(node);
}

bool mr_reshape_may_copy(const mr_node *node, const mr_tensor *operand, const mr_alias *alias)
{
    return !alias->known && !alias->is_dense && mr_node_has(node, MR_OP_RESHAPES) &&
           node->output_count > 0 && node->outputs[0] &&
           !mr_shape_same(mr_shape_of(operand), mr_shape_of(node->outputs[0]));
}

static mr_alias follow_view(const gathering *g, const mr_tensor *operand, const mr_alias *base)
{
    const mr_node *node = g->node;
    const mr_shape *from = mr_shape_of(operand);
    const mr_shape *to = mr_shape_of(g->result);
    const bool passes = g->effect->kind == MR_EFFECT_PASS;
    mr_alias alias = view_of(base, operand, g->result);
    alias.known = alias.known && g->effect->certain;
    alias.may_be_copy |= mr_reshape_may_copy(node, operand, base);
    if (is_strided(node, g->effect->slot)) {
        alias.known = alias.known && mr_node_view(&alias.layout, node, g->index);
    } else if (rearranges(node) || !alias.known || mr_shape_count(from) != mr_shape_count(to)) {
        alias.known = false;
    } else if (!mr_layout_reshape(&alias.layout, from, to)) {
        return g->own; /* a copy */
    }
    if (passes || (mr_node_has(node, MR_OP_RESHAPES) && g->effect->slot == 0)) {
        alias.sequence = base->sequence;
        alias.is_dense = base->is_dense;
    }
    if (alias.known)
        alias.is_distinct = mr_strides_distinct(&alias.layout, to);
    else if (alias.is_distinct != MR_YES ||
             !(passes || (g->effect->slot == 0 && mr_node_is_injective(node))))
        alias.is_distinct = MR_MAYBE;
    return alias;
}

/* A result that cannot keep the operand's layout is counted as having a buffer of its own. */
static mr_alias follow_overwrite(const gathering *g, const mr_tensor *operand, const mr_alias *base)
{
    const mr_shape *from = mr_shape_of(operand);
    const mr_shape *to = mr_shape_of(g->result);
    mr_fit fit = mr_result_fit(g->node, g->index, operand);
    if (fit.has_room == MR_NO)
        return g->own;

    mr_alias alias = *base;
    alias.root = alias.sequence = g->result->id;
    alias.base = alias.since = -1;
    alias.source = operand->id;
    alias.is_view = false;
    alias.movable = alias.movable && fit.same_shape == MR_YES && fit.same_size != MR_NO;
    alias.known = alias.known && mr_region_measurable(to);
    if (alias.known && mr_shape_count(from) == mr_shape_count(to)) {
        if (!mr_layout_reshape(&alias.layout, from, to))
            return g->own;
    } else if (alias.known) {
        mr_layout dense = mr_layout_dense(from);
        dense.offset = alias.layout.offset;
        if (!mr_layout_equal(&alias.layout, &dense, from))
            return g->own;
        alias.layout = mr_layout_dense(to);
        alias.layout.offset = dense.offset;
    }
    return alias;
}

/* What a body makes itself is copied to the result. `layout` is MR_YES if the tensor arrives as it
 * is, MR_MAYBE if it has been rearranged on the way, and MR_NO if elements may now repeat. */
static void pass_on(gathering *g, const mr_tensor *tensor, const mr_block *body, mr_answer layout)
{
    for (const mr_alias *from = &g->sharing->aliases[tensor->id]; from; from = from->next) {
        if (mr_root_block(g->sharing, from->root) == body)
            continue;
        mr_alias base = *from;
        if (layout != MR_YES) {
            base.known = base.is_dense = false;
            base.sequence = g->result->id;
            base.is_distinct = layout == MR_NO ? MR_MAYBE : base.is_distinct;
        }
        gather(g, follow_view(g, tensor, &base));
    }
}

/* A carried value is its operand if the loop does not run. After a round it may be a tensor from
 * outside or another carried value, and so whatever that may be. */
static void pass_carried(gathering *g, int index, mr_answer layout, mr_answer *visited)
{
    const mr_carry carry = mr_node_carry(g->node);
    const mr_block *body = carry.inputs[index]->block;
    const int slot = carry.first_operand + index;
    if (g->node->inputs[slot] && !mr_operand_is_private(g->sharing, g->node, slot))
        pass_on(g, g->node->inputs[slot], NULL, layout);
    else
        gather(g, g->own);
    pass_on(g, carry.outputs[index], body, layout);
    for (const mr_alias *from = &g->sharing->aliases[carry.outputs[index]->id]; from;
         from = from->next) {
        int other = 0;
        while (other < carry.count && carry.inputs[other]->id != from->root)
            other++;
        const mr_answer next = layout != MR_NO && from->is_distinct == MR_YES ? MR_MAYBE : MR_NO;
        if (other == carry.count || (other == index && from->sequence == from->root) ||
            visited[other] == MR_NO || visited[other] == next)
            continue;
        visited[other] = next;
        pass_carried(g, other, next, visited);
    }
}

static void follow_pass(gathering *g)
{
    const mr_node *node = g->node;
    const int carried = mr_node_carry(node).count;
    if (carried > 0) {
        mr_answer *visited = mr_arena_alloc(&g->sharing->arena, (size_t)carried, sizeof *visited);
        g->out_of_memory |= !visited;
        for (int i = 0; visited && i < carried; i++)
            visited[i] = MR_YES;
        if (visited)
            pass_carried(g, g->index, MR_YES, visited);
        return;
    }
    bool copied = false;
    for (int a = 0; a < node->attr_count; a++) {
        const mr_block *body = node->attrs[a].type == MR_ATTR_BLOCK ? node->attrs[a].block : NULL;
        if (!body || g->index >= body->output_count)
            continue;
        const mr_tensor *given = body->outputs[g->index];
        pass_on(g, given, body, MR_YES);
        for (const mr_alias *from = &g->sharing->aliases[given->id]; from; from = from->next)
            copied |= mr_root_block(g->sharing, from->root) == body;
    }
    if (copied)
        gather(g, g->own);
}

static bool follow_result(mr_sharing *sharing, const mr_node *node, int index)
{
    const mr_effect *effect = mr_effect_of(&sharing->decisions[node->position].effect, index);
    const mr_tensor *result = node->outputs[index];
    const mr_tensor *operand = mr_effect_tensor(effect, node);
    gathering g = {sharing, node, effect, index, result, .own = sharing->aliases[result->id]};
    const bool passes = effect->kind == MR_EFFECT_PASS;
    if (passes) {
        follow_pass(&g);
    } else if (operand && (effect->kind == MR_EFFECT_VIEW || effect->kind == MR_EFFECT_OVERWRITE) &&
               !mr_operand_is_private(sharing, node, effect->slot)) {
        for (const mr_alias *base = &sharing->aliases[operand->id]; base; base = base->next)
            gather(&g, effect->kind == MR_EFFECT_VIEW ? follow_view(&g, operand, base)
                                                      : follow_overwrite(&g, operand, base));
    } else {
        return true;
    }
    if (effect->kind == MR_EFFECT_OVERWRITE && sharing->aliases[result->id].source >= 0)
        join_concat(sharing, result->id);
    const bool varies = passes || sharing->aliases[operand->id].varies;
    for (mr_alias *alias = &sharing->aliases[result->id]; varies && alias; alias = alias->next) {
        alias->varies = true;
        alias->movable = false;
        alias->since = passes ? node->last_position : alias->since;
    }
    return !g.out_of_memory;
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
            !part->is_view || !part->known || part->varies)
            return false;
        if (whole.root < 0)
            whole = view_of(part, operand, concat->outputs[0]);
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

/* The aliases of a result that lies in one buffer or another, as the bodies run; else NULL. */
static mr_alias *choices_of(mr_sharing *sharing, const mr_node *node, int index)
{
    const mr_effect *effect = mr_effect_of(&sharing->decisions[node->position].effect, index);
    mr_alias *first = node->outputs[index] ? &sharing->aliases[node->outputs[index]->id] : NULL;
    return first && first->next && effect->kind == MR_EFFECT_PASS ? first : NULL;
}

/* Each result is followed by itself, so two that may lie in one buffer need not do so together.
 * The nearest such result is enough, since it has dealt with those before it. */
static void doubt_shared_choices(mr_sharing *sharing, const mr_node *node, int index)
{
    for (mr_alias *alias = choices_of(sharing, node, index); alias; alias = alias->next) {
        bool found = false;
        for (int earlier = index - 1; earlier >= 0 && !found; earlier--)
            for (mr_alias *other = choices_of(sharing, node, earlier); other; other = other->next)
                if (other->buffer == alias->buffer) {
                    other->known = alias->known = false;
                    found = true;
                }
    }
}

bool mr_aliases_follow(mr_sharing *sharing, const mr_node *node)
{
    mr_decision *decision = &sharing->decisions[node->position];
    if (decision->effect.kind == MR_EFFECT_PLACE && node->output_count > 0 && node->outputs[0] &&
        !follow_concat(sharing, node, decision))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] && !follow_result(sharing, node, i))
            return false;
        doubt_shared_choices(sharing, node, i);
    }
    return true;
}

static bool follow_block(mr_sharing *sharing, const mr_block *block)
{
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        for (int a = 0; a < node->attr_count; a++)
            if (node->attrs[a].type == MR_ATTR_BLOCK &&
                !follow_block(sharing, node->attrs[a].block))
                return false;
        if (!mr_aliases_follow(sharing, node))
            return false;
    }
    return true;
}

static void place_parts(mr_sharing *sharing, const mr_node *concat)
{
    const mr_tensor *result = concat->outputs[0];
    const mr_concat_part *outer = &sharing->parts[result->id];
    mr_alias whole = outer->concat ? outer->alias : unaliased(sharing, result);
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

bool mr_aliases_place_parts(mr_sharing *sharing)
{
    const mr_graph *graph = sharing->graph;
    if (!sharing->parts)
        return true;
    for (int position = graph->node_count - 1; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        if (sharing->decisions[position].effect.kind == MR_EFFECT_PLACE && node->output_count > 0 &&
            node->outputs[0])
            place_parts(sharing, node);
    }
    sharing->parts_placed = true;
    mr_aliases_reset(sharing);
    return follow_block(sharing, graph->main);
}

bool mr_operand_is_private(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const bool *is_private = sharing->decisions[node->position].effect.is_private;
    return is_private && slot >= 0 && slot < node->input_count && is_private[slot];
}

bool mr_operand_is_placed(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const mr_concat_part *part = part_of(sharing, node->inputs[slot]->id);
    return part && part->concat == node && part->slot == slot;
}

bool mr_operand_is_passed_on(const mr_sharing *sharing, const mr_node *node, int slot,
                             const mr_alias *alias)
{
    const mr_decision *decision = &sharing->decisions[node->position];
    if (decision->effect.kind == MR_EFFECT_PLACE)
        return decision->rejoins || mr_operand_is_placed(sharing, node, slot);
    if (decision->effect.slot != slot || !mr_effects_only_view(&decision->effect, node))
        return false;
    int first = 0;
    while (first < node->output_count && !node->outputs[first])
        first++;
    if (first == node->output_count)
        return true;
    const mr_alias *result = &sharing->aliases[node->outputs[first]->id];
    while (result && !(result->is_view && result->root == alias->root))
        result = result->next;
    return result != NULL;
}

mr_answer mr_aliases_overlap(const mr_tensor *a, const mr_alias *first, const mr_tensor *b,
                             const mr_alias *second)
{
    if (first->buffer != second->buffer || mr_tensor_is_empty(a) || mr_tensor_is_empty(b))
        return MR_NO;
    if (!first->known || !second->known)
        return MR_MAYBE;
    mr_region one = mr_region_of(&first->layout, mr_shape_of(a));
    mr_region other = mr_region_of(&second->layout, mr_shape_of(b));
    return mr_regions_overlap(&one, &other);
}
