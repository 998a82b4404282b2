/* Writing effects, placements and the graph's order into the analysis tables. */
#include <inttypes.h>

#include "repo/db.h"
#include "verify/hazards/region.h"
#include "verify/hazards/sharing.h"

static mr_status store_effects(const mr_analysis *analysis, const mr_sharing *sharing,
                               mr_error *err)
{
    mr_query insert =
        mr_query_open(analysis->store,
                      "INSERT INTO effect VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", MR_NO_ARGS);
    for (int position = 0; position < sharing->graph->node_count; position++)
        for (int result = 0; result < mr_effect_count(sharing->graph->nodes[position]); result++) {
            const mr_effect *e = mr_effect_of(&sharing->decisions[position].effect, result);
            if (e->kind == MR_EFFECT_NONE && (result == 0 || !e->rule))
                continue;
            mr_query_run(&insert,
                         MR_ARGS(mr_int(analysis->id), mr_int(position), mr_int(result),
                                 mr_string(mr_effect_names[e->kind]), mr_int_or_null(e->slot),
                                 e->rule ? mr_int(e->rule) : mr_null(),
                                 e->bound ? mr_int(e->bound->id) : mr_null(), mr_int(e->certain),
                                 mr_int(e->dropped), mr_int(e->vouched), mr_int(e->only_if_it_fits),
                                 mr_int(e->updates_carried)));
        }
    return mr_query_close(&insert, err);
}

/* The kind of an operand's row in operand_effect, or NULL if it has none. */
static const char *operand_effect(const mr_sharing *sharing, const mr_node *node, int slot)
{
    const bool *wanted = sharing->decisions[node->position].effect.is_placed;
    if (mr_operand_is_private(sharing, node, slot))
        return "private";
    if (!wanted || !wanted[slot] || mr_tensor_is_empty(node->inputs[slot]))
        return NULL;
    const mr_alias *alias = &sharing->aliases[node->inputs[slot]->id];
    return mr_operand_is_passed_on(sharing, node, slot, alias) ? "placed" : "pinned";
}

static mr_status store_operand_effects(const mr_analysis *analysis, const mr_sharing *sharing,
                                       mr_error *err)
{
    mr_query insert = mr_query_open(
        analysis->store, "INSERT INTO operand_effect VALUES (?1, ?2, ?3, ?4, ?5, ?6)", MR_NO_ARGS);
    for (int position = 0; position < sharing->graph->node_count; position++) {
        const mr_node *node = sharing->graph->nodes[position];
        for (int slot = 0; slot < node->input_count; slot++) {
            const char *kind = operand_effect(sharing, node, slot);
            if (!kind)
                continue;
            int id = node->inputs[slot]->id;
            bool certain =
                sharing->decisions[position].effect.certain && sharing->aliases[id].known;
            mr_query_run(&insert, MR_ARGS(mr_int(analysis->id), mr_string(kind), mr_int(position),
                                          mr_int(slot), mr_int(id), mr_int(certain)));
        }
    }
    return mr_query_close(&insert, err);
}

static mr_status store_optimisations(const mr_analysis *analysis, const mr_sharing *sharing,
                                     mr_error *err)
{
    mr_query insert = mr_query_open(
        analysis->store, "INSERT INTO optimised_operand VALUES (?, ?, ?, ?, ?, ?, ?)", MR_NO_ARGS);
    for (int position = 0; position < sharing->graph->node_count; position++) {
        const mr_node *node = sharing->graph->nodes[position];
        const mr_optimisation *all = sharing->decisions[position].effect.optimised;
        for (int slot = 0; all && slot < node->input_count; slot++)
            if (all[slot].rule)
                mr_query_run(&insert,
                             MR_ARGS(mr_int(analysis->id),
                                     mr_string(mr_rule_effect_names[all[slot].effect]),
                                     mr_int(position), mr_int(slot), mr_int(node->inputs[slot]->id),
                                     mr_int(all[slot].rule), mr_int(all[slot].certain)));
    }
    return mr_query_close(&insert, err);
}

static const char *strides_json(mr_text *out, const mr_alias *alias, const mr_shape *shape)
{
    if (!alias->known)
        return NULL;
    mr_layout dense = mr_layout_dense(shape);
    dense.offset = alias->layout.offset;
    if (mr_shape_count(shape) == 0 || mr_layout_equal(&alias->layout, &dense, shape))
        return NULL;
    mr_text_clear(out);
    for (int axis = 0; axis < shape->rank; axis++)
        mr_text_format(out, "%c%" PRId64, axis ? ',' : '[', alias->layout.strides[axis]);
    mr_text_add(out, "]");
    return mr_text_string(out);
}

static mr_status store_placements(const mr_analysis *analysis, const mr_sharing *sharing,
                                  mr_error *err)
{
    mr_status status = MR_OK;
    mr_text text = {0};
    mr_query insert = mr_query_open(
        analysis->store, "INSERT INTO placement VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", MR_NO_ARGS);
    for (int id = 0; id < sharing->graph->tensor_count && status == MR_OK; id++) {
        const mr_alias *alias = &sharing->aliases[id];
        const char *strides = strides_json(&text, alias, mr_shape_of(sharing->graph->tensors[id]));
        mr_query_run(&insert, MR_ARGS(mr_int(analysis->id), mr_int(id), mr_int(alias->buffer),
                                      mr_int(alias->root), mr_int_or_null(alias->base),
                                      alias->known ? mr_int(alias->layout.offset) : mr_null(),
                                      mr_string(strides)));
        status = mr_text_status(&text, err);
    }
    status = mr_query_finish(&insert, status, err);
    mr_text_free(&text);
    return status;
}

static mr_status store_other_roots(const mr_analysis *analysis, const mr_sharing *sharing,
                                   mr_error *err)
{
    mr_query insert = mr_query_open(
        analysis->store, "INSERT OR IGNORE INTO other_root VALUES (?1, ?2, ?3, ?4)", MR_NO_ARGS);
    for (int id = 0; id < sharing->graph->tensor_count; id++)
        for (const mr_alias *alias = sharing->aliases[id].next; alias; alias = alias->next)
            mr_query_run(&insert, MR_ARGS(mr_int(analysis->id), mr_int(id), mr_int(alias->root),
                                          mr_int_or_null(alias->base)));
    return mr_query_close(&insert, err);
}

static mr_status store_nesting(const mr_analysis *analysis, const mr_graph *graph, mr_error *err)
{
    mr_query insert = mr_query_open(analysis->store,
                                    "INSERT INTO nesting VALUES (?1, ?2, ?3, ?4, ?5)", MR_NO_ARGS);
    for (int id = 0; id < graph->block_count; id++) {
        const mr_node *via = NULL;
        for (const mr_block *outer = graph->blocks[id]; outer; outer = via ? via->block : NULL) {
            /* Any body but a branch may run more than once. */
            bool repeats = outer->owner && !mr_node_has(outer->owner, MR_OP_BRANCHES);
            mr_query_run(&insert,
                         MR_ARGS(mr_int(analysis->id), mr_int(id), mr_int(outer->id),
                                 via ? mr_int(via->position) : mr_null(), mr_int(repeats)));
            via = outer->owner;
        }
    }
    return mr_query_close(&insert, err);
}

/* A node's place in the forest of the table dfs_interval. */
typedef struct dfs_node {
    const mr_node *first_user; /* the first node of its block that needs it */
    int below;                 /* how many nodes lead to it */
    int free_number;           /* the next for one of those */
} dfs_node;

static mr_status store_dependencies(dfs_node *forest, const mr_analysis *analysis,
                                    const mr_graph *graph, mr_error *err)
{
    mr_query insert = mr_query_open(
        analysis->store, "INSERT OR IGNORE INTO dependency VALUES (?1, ?2, ?3)", MR_NO_ARGS);
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        for (int i = 0; i < node->input_count + node->capture_count; i++) {
            const mr_tensor *used =
                i < node->input_count ? node->inputs[i] : node->captures[i - node->input_count];
            if (!used || !used->producer || used->block != node->block)
                continue;
            const int needs = used->producer->position;
            mr_query_run(&insert, MR_ARGS(mr_int(analysis->id), mr_int(position), mr_int(needs)));
            if (!forest[needs].first_user) {
                forest[needs].first_user = node;
                forest[position].below += forest[needs].below + 1;
            }
        }
    }
    return mr_query_close(&insert, err);
}

static mr_status store_dfs_intervals(dfs_node *forest, const mr_analysis *analysis, int node_count,
                                     mr_error *err)
{
    int free_number = 0;
    for (int position = node_count - 1; position >= 0; position--) {
        dfs_node *node = &forest[position];
        int *next =
            node->first_user ? &forest[node->first_user->position].free_number : &free_number;
        node->free_number = *next + 1;
        *next += node->below + 1;
    }
    /* Each free number has now passed the nodes below it. Rising keys are the fastest to insert. */
    mr_query insert = mr_query_open(analysis->store,
                                    "INSERT INTO dfs_interval VALUES (?1, ?2, ?3, ?4)", MR_NO_ARGS);
    for (int position = 0; position < node_count; position++) {
        const int last = forest[position].free_number - 1;
        mr_query_run(&insert, MR_ARGS(mr_int(analysis->id), mr_int(position),
                                      mr_int(last - forest[position].below), mr_int(last)));
    }
    return mr_query_close(&insert, err);
}

static mr_status store_order(const mr_analysis *analysis, const mr_graph *graph, mr_error *err)
{
    mr_arena arena = {0};
    dfs_node *forest = mr_arena_alloc(&arena, (size_t)graph->node_count, sizeof *forest);
    mr_status status =
        forest ? store_dependencies(forest, analysis, graph, err) : mr_no_memory(err);
    if (status == MR_OK)
        status = store_dfs_intervals(forest, analysis, graph->node_count, err);
    mr_arena_free(&arena);
    return status;
}

mr_status mr_sharing_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err)
{
    MR_TRY(store_effects(analysis, sharing, err));
    MR_TRY(store_operand_effects(analysis, sharing, err));
    MR_TRY(store_optimisations(analysis, sharing, err));
    MR_TRY(store_placements(analysis, sharing, err));
    MR_TRY(store_other_roots(analysis, sharing, err));
    MR_TRY(store_nesting(analysis, sharing->graph, err));
    if (sharing->target->any_order)
        MR_TRY(store_order(analysis, sharing->graph, err));
    if (sharing->target->distinct_outputs)
        MR_TRY(mr_shared_outputs_store(analysis, sharing, err));
    return mr_writers_store(analysis, sharing, err);
}
