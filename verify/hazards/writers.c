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
    int writer_count;
    mr_query insert_writer;
    mr_query insert_shared;
    mr_query insert_use;
} recorder;

/* One row of the table writer. */
typedef struct writer {
    const mr_node *node;
    int result;
    const mr_effect *effect;
    int slot; /* -1 if the tensor is an input of a block, which is written by a binding */
    const mr_tensor *tensor;
    const mr_alias *alias;
    mr_answer has_room;
    bool reads_elsewhere;
} writer;

/* Aliases that differ only in their buffer have the same hazards. */
static const mr_alias *next_root(const mr_alias *first, const mr_alias *alias)
{
    for (alias = alias->next; alias; alias = alias->next) {
        const mr_alias *earlier = first;
        while (earlier->root != alias->root)
            earlier = earlier->next;
        if (earlier == alias)
            break;
    }
    return alias;
}

/* Slots past the operands are the node's captures. */
static mr_need need_of(const mr_sharing *sharing, const mr_node *node, int slot,
                       const mr_alias *alias)
{
    if (slot >= node->input_count)
        return MR_NEED_DATA;
    const bool passed_on = mr_operand_is_passed_on(sharing, node, slot, alias) &&
                           !(alias->varies && mr_reshape_may_copy(node, node->inputs[slot], alias));
    return passed_on || !mr_node_reads_data(node, slot) ? MR_NEED_SHAPE : MR_NEED_DATA;
}

static bool is_written_too(const mr_sharing *sharing, const writer *w, int slot)
{
    const mr_effect *first = &sharing->decisions[w->node->position].effect;
    for (int result = 0; first->others && result < w->node->output_count; result++)
        if (mr_effect_writes(mr_effect_of(first, result)) &&
            mr_effect_of(first, result)->slot == slot)
            return true;
    return false;
}

/* Whether an element that is written for one position is read, through `slot`, for another. */
static mr_answer out_of_step(const writer *w, int slot, const mr_alias *second)
{
    const mr_node *node = w->node;
    const mr_tensor *written = w->tensor;
    const mr_tensor *read = node->inputs[slot];
    const mr_alias *first = w->alias;
    bool identical = written == read || (first->sequence == second->sequence &&
                                         mr_shape_same(mr_shape_of(written), mr_shape_of(read)));
    if (!mr_op_find(node) && !mr_operand_is_read_elsewhere(node, slot, w->result))
        return identical && !mr_node_attr(node, "rereads") ? MR_NO : MR_MAYBE;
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

/* The same for a bound result, which lies row-major from the start of the buffer. */
static mr_answer out_of_step_with_bound(const writer *w, int slot, const mr_alias *alias)
{
    const mr_tensor *read = w->node->inputs[slot];
    if (read == w->tensor && w->effect->vouched)
        return MR_NO;
    if (mr_operand_is_read_elsewhere(w->node, slot, w->result))
        return MR_YES;
    if (read == w->tensor && !mr_op_find(w->node))
        return MR_NO;
    const mr_fit fit = mr_result_fit(w->node, w->result, read);
    if (fit.same_size == MR_NO || fit.same_type == MR_NO)
        return MR_YES;
    if (!alias->is_dense && !alias->known)
        return MR_MAYBE;
    if (!alias->is_dense) {
        const mr_layout dense = mr_layout_dense(mr_shape_of(read));
        if (!mr_layout_equal(&alias->layout, &dense, mr_shape_of(read)))
            return MR_YES;
    }
    return fit.same_size == MR_YES || read == w->tensor ? MR_NO : MR_MAYBE;
}

static void store_shared(recorder *t, int slot, const mr_tensor *tensor, mr_need need,
                         mr_answer overlap, mr_answer crosses)
{
    mr_query_run(&t->insert_shared,
                 MR_ARGS(mr_int(t->analysis_id), mr_int(t->writer_count), mr_int(slot),
                         mr_int(tensor->id), mr_string(mr_need_names[need]),
                         mr_int(crosses == MR_NO),
                         mr_int(overlap == MR_YES && crosses != MR_MAYBE)));
}

/* The other operands and the captures of the last writer that lie where it writes. */
static void store_shared_operands(recorder *t, const writer *w)
{
    const mr_sharing *sharing = t->sharing;
    const mr_node *node = w->node;
    const bool is_private = mr_operand_is_private(sharing, node, w->slot);
    for (int slot = 0; slot < mr_node_read_count(node); slot++) {
        const mr_tensor *other = mr_node_read(node, slot);
        /* A node has one private copy of a tensor, however many of its operands name that. */
        if (!other || slot == w->slot || mr_operand_is_private(sharing, node, slot) != is_private ||
            (is_private && other != w->tensor))
            continue;
        for (const mr_alias *alias = &sharing->aliases[other->id]; alias; alias = alias->next) {
            const mr_answer overlap = mr_aliases_overlap(w->tensor, w->alias, other, alias);
            if (overlap == MR_NO || (w->slot >= 0 && alias->root != w->alias->root))
                continue;
            const mr_answer crosses = w->effect->kind == MR_EFFECT_TAKE ||
                                              slot >= node->input_count ||
                                              is_written_too(sharing, w, slot)
                                          ? MR_YES
                                      : w->slot < 0 ? out_of_step_with_bound(w, slot, alias)
                                                    : out_of_step(w, slot, alias);
            store_shared(t, slot, other, need_of(sharing, node, slot, alias), overlap, crosses);
        }
    }
}

static const char *role_of(const mr_sharing *sharing, const mr_tensor *root)
{
    if (root->role == MR_ROLE_INPUT)
        return sharing->bound[root->id] ? "bound" : "input";
    return mr_is_constant(sharing, root) ? "constant" : "result";
}

/* Without `exposed`, the write damages nothing that another node uses. */
static mr_status store_writer(recorder *t, const writer *w, bool exposed, mr_error *err)
{
    const mr_sharing *sharing = t->sharing;
    const int root = w->alias->root;
    const bool takes = w->effect->kind == MR_EFFECT_TAKE;
    int region = -1;
    if (exposed && !mr_tensor_is_empty(w->tensor)) {
        region = mr_region_index_write(&t->index, w->tensor, w->alias);
        if (!region)
            return mr_no_memory(err);
        if (t->damage[root] != TAKEN)
            t->damage[root] = takes ? TAKEN : OVERWRITTEN;
    }
    t->writer_count++;
    mr_query_run(&t->insert_writer,
                 MR_ARGS(mr_int(t->analysis_id), mr_int(w->node->position), mr_int(t->writer_count),
                         mr_int(w->result), mr_int(w->node->block->id),
                         mr_string(mr_effect_names[w->effect->kind]), mr_int_or_null(w->slot),
                         mr_int(w->tensor->id), mr_int(root),
                         mr_string(role_of(sharing, sharing->graph->tensors[root])),
                         mr_int(mr_root_block(sharing, root)->id), mr_int_or_null(region),
                         mr_answer_value(w->has_room),
                         mr_answer_value(region < 0 ? MR_YES : w->alias->is_distinct),
                         mr_int(w->reads_elsewhere),
                         mr_int(w->effect->certain && w->alias->known)));
    return MR_OK;
}

/* A bound result replaces all that its buffer holds, so also what earlier nodes have written over
 * the input. */
static mr_status store_earlier_roots(recorder *t, writer w, mr_error *err)
{
    mr_alias whole = t->sharing->aliases[w.tensor->id];
    w.alias = &whole;
    for (mr_node *const *node = w.node->block->nodes; *node != w.node; node++)
        for (int i = 0; i < (*node)->output_count; i++) {
            const mr_tensor *made = (*node)->outputs[i];
            const mr_alias *alias = made ? &t->sharing->aliases[made->id] : NULL;
            while (alias && (alias->root != made->id || alias->buffer != whole.buffer))
                alias = alias->next;
            if (!alias)
                continue;
            whole.root = made->id;
            MR_TRY(store_writer(t, &w, true, err));
        }
    return MR_OK;
}

static mr_status store_effect(recorder *t, writer w, mr_error *err)
{
    const mr_effect *effect = w.effect;
    const bool is_private = mr_operand_is_private(t->sharing, w.node, w.slot);
    w.tensor = mr_effect_tensor(effect, w.node);
    w.has_room =
        mr_result_fit_seen(w.node, w.result, w.tensor, t->sharing->target->doubts_declarations)
            .has_room;
    if (w.has_room == MR_MAYBE && (effect->only_if_it_fits || effect->vouched))
        w.has_room = MR_YES;
    w.reads_elsewhere = effect->kind == MR_EFFECT_OVERWRITE && w.slot >= 0 && !effect->vouched &&
                        !mr_tensor_is_empty(w.tensor) &&
                        mr_operand_is_read_elsewhere(w.node, w.slot, w.result);
    const mr_alias *first = &t->sharing->aliases[w.tensor->id];
    w.alias = first;
    do {
        MR_TRY(store_writer(t, &w, !is_private, err));
        store_shared_operands(t, &w);
        /* These do not depend on the root, and are said once. */
        w.has_room = MR_YES;
        w.reads_elsewhere = false;
        w.alias = next_root(first, w.alias);
    } while (w.alias && !is_private);
    return effect->bound ? store_earlier_roots(t, w, err) : MR_OK;
}

/* A carried value that the body does not make in place is copied there when the round ends, in the
 * order of the body's outputs. The later ones must not lie in that buffer. */
static mr_status store_write_back(recorder *t, writer w, mr_error *err)
{
    const mr_carry carry = mr_node_carry(w.node);
    const mr_tensor *next = carry.outputs[w.result];
    w.tensor = carry.inputs[w.result];
    if (next == w.tensor || t->sharing->bound[w.tensor->id])
        return MR_OK;
    w.slot = -1;
    w.alias = &t->sharing->aliases[w.tensor->id];
    w.has_room = MR_YES;
    MR_TRY(store_writer(t, &w, false, err));
    const mr_block *body = w.tensor->block;
    for (int i = w.result + 1; carry.outputs + i < body->outputs + body->output_count; i++) {
        const mr_tensor *later = carry.outputs[i];
        for (const mr_alias *alias = &t->sharing->aliases[later->id]; alias; alias = alias->next) {
            const mr_answer overlap = mr_aliases_overlap(w.tensor, w.alias, later, alias);
            if (overlap != MR_NO)
                store_shared(t, i, later, MR_NEED_DATA, overlap, MR_YES);
        }
    }
    return MR_OK;
}

static mr_status store_writers(recorder *t, const mr_node *node, mr_error *err)
{
    for (int result = 0; result < mr_effect_count(node); result++) {
        const mr_effect *effect =
            mr_effect_of(&t->sharing->decisions[node->position].effect, result);
        const writer w = {.node = node, .result = result, .effect = effect, .slot = effect->slot};
        if (mr_effect_writes(effect))
            MR_TRY(store_effect(t, w, err));
        if (effect->updates_carried)
            MR_TRY(store_write_back(t, w, err));
    }
    return MR_OK;
}

/* A use by `node`, or without one as an output of `block`, and then by each node around it. */
static mr_status store_use(recorder *t, const mr_tensor *tensor, const mr_alias *alias,
                           mr_need need, const mr_block *block, const mr_node *node, mr_error *err)
{
    if (t->damage[alias->root] < (need == MR_NEED_SHAPE ? TAKEN : OVERWRITTEN) ||
        mr_tensor_is_empty(tensor))
        return MR_OK;
    for (;;) {
        int region = mr_region_index_use(&t->index, tensor, alias, need);
        if (!region)
            return mr_no_memory(err);
        mr_query_run(&t->insert_use,
                     MR_ARGS(mr_int(t->analysis_id), mr_int(region), mr_string(mr_need_names[need]),
                             mr_int(block->id), node ? mr_int(node->position) : mr_null(),
                             mr_int(tensor->id)));
        if (block == mr_root_block(t->sharing, alias->root) || !block->owner)
            return MR_OK;
        node = block->owner;
        block = node->block;
        need = need == MR_NEED_OUTPUT ? MR_NEED_DATA : need;
    }
}

static mr_status store_operand_uses(recorder *t, const mr_node *node, mr_error *err)
{
    const mr_effect *effect = &t->sharing->decisions[node->position].effect;
    for (int slot = 0; slot < node->input_count && effect->kind != MR_EFFECT_FOLD; slot++) {
        const mr_tensor *operand = node->inputs[slot];
        if (!operand || mr_operand_is_private(t->sharing, node, slot))
            continue;
        const mr_alias *first = &t->sharing->aliases[operand->id];
        for (const mr_alias *alias = first; alias; alias = next_root(first, alias))
            if (!(effect->dropped && mr_operand_is_passed_on(t->sharing, node, slot, alias)))
                MR_TRY(store_use(t, operand, alias, need_of(t->sharing, node, slot, alias),
                                 node->block, node, err));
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
    for (int i = 0; i < block->output_count; i++) {
        const mr_alias *first = &t->sharing->aliases[block->outputs[i]->id];
        for (const mr_alias *alias = first; alias; alias = next_root(first, alias))
            MR_TRY(store_use(t, block->outputs[i], alias, MR_NEED_OUTPUT, block, NULL, err));
    }
    return MR_OK;
}

static mr_status store_all(recorder *t, const mr_analysis *analysis, mr_error *err)
{
    const mr_graph *graph = t->sharing->graph;
    t->damage = mr_arena_alloc(&t->index.arena, (size_t)graph->tensor_count, sizeof *t->damage);
    if (!t->damage)
        return mr_no_memory(err);
    for (int position = 0; position < graph->node_count; position++)
        MR_TRY(store_writers(t, graph->nodes[position], err));
    MR_TRY(store_uses(t, graph->main, err));
    return mr_region_index_store(&t->index, analysis, err);
}

mr_status mr_writers_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err)
{
    mr_store *store = analysis->store;
    recorder t = {.sharing = sharing, .analysis_id = analysis->id, .index = {.sharing = sharing}};
    t.insert_writer = mr_query_open(
        store, "INSERT INTO writer VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        MR_NO_ARGS);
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
