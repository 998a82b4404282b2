/* Storing the writers, and the uses that they could damage. This file states facts; which of them
 * make a hazard is for sql/hazards/ to say. */
#include "verify/hazards/facts.h"
#include "verify/hazards/region.h"
#include "verify/hazards/region_index.h"

/* The worst that any writer does to a root, in rising order. */
typedef enum damage {
    UNTOUCHED,
    OVERWRITTEN,
    TAKEN
} damage;

typedef struct recorder {
    const mr_sharing *sharing;
    int64_t analysis_id;
    mr_region_index index;
    damage *damage; /* by root */
    mr_query insert_writer;
    mr_query insert_shared;
    mr_query insert_use;
} recorder;

static mr_need need_of(const mr_sharing *sharing, const mr_node *node, int slot)
{
    bool no_data = mr_operand_is_passed_on(sharing, node, slot) || !mr_node_reads_data(node, slot);
    return no_data ? MR_NEED_SHAPE : MR_NEED_DATA;
}

static mr_answer operands_overlap(const mr_sharing *sharing, const mr_tensor *a, const mr_tensor *b)
{
    const mr_alias *first = &sharing->aliases[a->id];
    const mr_alias *second = &sharing->aliases[b->id];
    if (first->root != second->root || mr_tensor_is_empty(b))
        return MR_NO;
    if (!first->known || !second->known)
        return MR_MAYBE;
    mr_region written = mr_region_of(&first->layout, mr_shape_of(a));
    mr_region read = mr_region_of(&second->layout, mr_shape_of(b));
    return mr_regions_overlap(&written, &read);
}

/* Whether an element that is written for one position is read, through `slot`, for another. */
static mr_answer out_of_step(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const mr_tensor *written = node->inputs[sharing->decisions[node->position].effect.slot];
    const mr_tensor *read = node->inputs[slot];
    const mr_alias *first = &sharing->aliases[written->id];
    const mr_alias *second = &sharing->aliases[read->id];
    bool identical = written == read || (first->sequence == second->sequence &&
                                         mr_shape_same(mr_shape_of(written), mr_shape_of(read)));
    if (!mr_op_find(node) && !mr_operand_is_read_elsewhere(node, slot))
        return identical ? MR_NO : MR_MAYBE;
    if (!mr_node_has(node, MR_OP_ELEMENTWISE))
        return MR_YES;
    if (identical)
        return MR_NO;
    const mr_shape *shape = mr_shape_of(node->outputs[0]);
    if (!first->known || !second->known || !mr_region_measurable(shape) ||
        shape->rank < mr_shape_of(written)->rank || shape->rank < mr_shape_of(read)->rank)
        return MR_MAYBE;
    mr_layout a = first->layout;
    mr_layout b = second->layout;
    mr_layout_broadcast(&a, mr_shape_of(written), shape);
    mr_layout_broadcast(&b, mr_shape_of(read), shape);
    if (mr_shape_count(shape) == 0 || mr_layout_equal(&a, &b, shape))
        return MR_NO;
    return mr_strides_cross(&a, &b, shape);
}

static void store_shared_operands(recorder *t, const mr_node *node, const mr_effect *effect)
{
    const mr_sharing *sharing = t->sharing;
    const mr_tensor *written = node->inputs[effect->slot];
    bool is_private = mr_operand_is_private(sharing, node, effect->slot);
    for (int slot = 0; slot < node->input_count; slot++) {
        const mr_tensor *other = node->inputs[slot];
        /* A node has one private copy of a tensor, however many of its operands name that. */
        if (!other || slot == effect->slot ||
            mr_operand_is_private(sharing, node, slot) != is_private ||
            (is_private && other != written))
            continue;
        mr_answer overlap = operands_overlap(sharing, written, other);
        if (overlap == MR_NO)
            continue;
        mr_answer crosses =
            effect->kind == MR_EFFECT_TAKE ? MR_YES : out_of_step(sharing, node, slot);
        mr_query_run(
            &t->insert_shared,
            MR_ARGS(mr_int(t->analysis_id), mr_int(node->position), mr_int(slot), mr_int(other->id),
                    mr_string(mr_need_names[need_of(sharing, node, slot)]),
                    mr_int(crosses == MR_NO), mr_int(overlap == MR_YES && crosses != MR_MAYBE)));
    }
}

static mr_status store_writer(recorder *t, const mr_node *node, mr_error *err)
{
    static const char *const roles[] = {
        [MR_ROLE_RESULT] = "result", [MR_ROLE_INPUT] = "input", [MR_ROLE_CONSTANT] = "constant"};
    const mr_sharing *sharing = t->sharing;
    const mr_effect *effect = &sharing->decisions[node->position].effect;
    const mr_tensor *operand = node->inputs[effect->slot];
    const mr_alias *alias = &sharing->aliases[operand->id];
    const mr_tensor *root = sharing->graph->tensors[alias->root];
    bool takes = effect->kind == MR_EFFECT_TAKE;
    bool empty = mr_tensor_is_empty(operand);

    int region = -1;
    if (!empty && !mr_operand_is_private(sharing, node, effect->slot)) {
        region = mr_region_index_write(&t->index, operand);
        if (!region)
            return mr_no_memory(err);
        if (t->damage[root->id] != TAKEN)
            t->damage[root->id] = takes ? TAKEN : OVERWRITTEN;
    }
    mr_answer has_room = mr_operand_fit(node, effect->slot).has_room;
    if (has_room == MR_MAYBE && (effect->only_if_it_fits || effect->vouched))
        has_room = MR_YES;
    bool reads_elsewhere =
        !takes && !empty && !effect->vouched && mr_operand_is_read_elsewhere(node, effect->slot);
    mr_query_run(&t->insert_writer,
                 MR_ARGS(mr_int(t->analysis_id), mr_int(node->position), mr_int(node->block->id),
                         mr_string(takes ? "take" : "overwrite"), mr_int(effect->slot),
                         mr_int(operand->id), mr_int(root->id), mr_string(roles[root->role]),
                         mr_int(root->block->id), mr_int_or_null(region), mr_answer_value(has_room),
                         mr_answer_value(region < 0 ? MR_YES : alias->is_distinct),
                         mr_int(reads_elsewhere), mr_int(effect->certain && alias->known)));
    if (!empty)
        store_shared_operands(t, node, effect);
    return MR_OK;
}

/* A use by `node`, or without one as an output of `block`, and then by each node around it. */
static mr_status store_use(recorder *t, const mr_tensor *tensor, mr_need need,
                           const mr_block *block, const mr_node *node, mr_error *err)
{
    int root = t->sharing->aliases[tensor->id].root;
    if (t->damage[root] < (need == MR_NEED_SHAPE ? TAKEN : OVERWRITTEN) ||
        mr_tensor_is_empty(tensor))
        return MR_OK;
    for (;;) {
        int region = mr_region_index_use(&t->index, tensor, need);
        if (!region)
            return mr_no_memory(err);
        mr_query_run(&t->insert_use,
                     MR_ARGS(mr_int(t->analysis_id), mr_int(region), mr_string(mr_need_names[need]),
                             mr_int(block->id), node ? mr_int(node->position) : mr_null(),
                             mr_int(tensor->id)));
        if (block == t->sharing->graph->tensors[root]->block || !block->owner)
            return MR_OK;
        node = block->owner;
        block = node->block;
        need = need == MR_NEED_OUTPUT ? MR_NEED_DATA : need;
    }
}

static mr_status store_operand_uses(recorder *t, const mr_node *node, mr_error *err)
{
    bool dropped = t->sharing->decisions[node->position].effect.dropped;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!node->inputs[slot] || mr_operand_is_private(t->sharing, node, slot) ||
            (dropped && mr_operand_is_passed_on(t->sharing, node, slot)))
            continue;
        mr_need need = need_of(t->sharing, node, slot);
        MR_TRY(store_use(t, node->inputs[slot], need, node->block, node, err));
    }
    return MR_OK;
}

static mr_status store_uses(recorder *t, const mr_block *block, mr_error *err)
{
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        MR_TRY(store_operand_uses(t, node, err));
        for (int a = 0; a < node->attr_count; a++)
            if (node->attrs[a].type == MR_ATTR_BLOCK)
                MR_TRY(store_uses(t, node->attrs[a].block, err));
    }
    for (int i = 0; i < block->output_count; i++)
        MR_TRY(store_use(t, block->outputs[i], MR_NEED_OUTPUT, block, NULL, err));
    return MR_OK;
}

static mr_status store_all(recorder *t, const mr_analysis *analysis, mr_error *err)
{
    const mr_graph *graph = t->sharing->graph;
    t->damage = mr_arena_alloc(&t->index.arena, (size_t)graph->tensor_count, sizeof *t->damage);
    if (!t->damage)
        return mr_no_memory(err);
    for (int position = 0; position < graph->node_count; position++) {
        mr_effect_kind kind = t->sharing->decisions[position].effect.kind;
        if (kind == MR_EFFECT_OVERWRITE || kind == MR_EFFECT_TAKE)
            MR_TRY(store_writer(t, graph->nodes[position], err));
    }
    MR_TRY(store_uses(t, graph->main, err));
    return mr_region_index_store(&t->index, analysis, err);
}

mr_status mr_writers_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err)
{
    mr_store *store = analysis->store;
    recorder t = {.sharing = sharing, .analysis_id = analysis->id, .index = {.sharing = sharing}};
    t.insert_writer = mr_query_open(
        store, "INSERT INTO writer VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", MR_NO_ARGS);
    t.insert_shared =
        mr_query_open(store, "INSERT INTO shared_operand VALUES (?, ?, ?, ?, ?, ?, ?)", MR_NO_ARGS);
    t.insert_use =
        mr_query_open(store, "INSERT INTO tensor_use VALUES (NULL, ?, ?, ?, ?, ?, ?)", MR_NO_ARGS);
    mr_status status = store_all(&t, analysis, err);
    status = mr_query_finish(&t.insert_writer, status, err);
    status = mr_query_finish(&t.insert_shared, status, err);
    status = mr_query_finish(&t.insert_use, status, err);
    mr_arena_free(&t.index.arena);
    return status;
}
