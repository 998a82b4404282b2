/* A copy is needed if the graph without it has a hazard. Asking that of each copy in turn takes
 * quadratic time, so copies that cannot affect one another are left out together, in a batch, and
 * each hazard of that one trial is blamed on the copy that it belongs to.
 *
 * Tensors that share memory form a group, and a copy leads from one group to another. Removing it
 * joins those two and changes nothing else, so copies that touch different groups are independent.
 * So are copies from one group that each stand just before the only node that uses them, and makes
 * no view of them: that node then reads the source when the copy did, which looks the same to every
 * other writer, unless a guard asks who the readers are. Such copies may also lead into one
 * copy-free Concat. They then compete for places in it, so only a hazard of its own writer blames
 * each.
 *
 * An equal constant that a repair has added counts as a copy that no node makes.
 *
 * Removing a copy can make another needless, so passes repeat until one removes nothing. */
#include "verify/rewrite/prune.h"

#include "base/sets.h"
#include "engine/op/op.h"
#include "repo/db.h"
#include "verify/hazards/guard.h"
#include "verify/rewrite/clone.h"

/* A guard that runs a subquery may look beyond its group. Up to this many copies are then
 * tried one by one. */
enum {
    FEW_COPIES = 32
};

typedef struct removable {
    const mr_node *node; /* NULL for a constant */
    const mr_tensor *original;
    const mr_tensor *copy;
    int source; /* groups */
    int result;
    bool shares_source; /* may be in a batch with others like it from the same group */
    bool tried;
} removable;

/* Stamps hold the number of the last batch or trial that touched the group. */
typedef struct group {
    int claimed;
    int shared; /* as the source of copies that may share it */
    int filled; /* as their result, if it has a Concat */
    int has_hazard;
    bool has_concat;
} group;

/* One pass over the copies of a candidate. Arrays are by tensor id unless they say otherwise. */
typedef struct pass {
    const mr_candidate *base;
    const mr_criteria *criteria;
    removable *copies;
    size_t count;
    int *parents; /* a union-find forest, in which a group is named by its root */
    group *groups;
    int stamp;
    bool *is_output;
    bool *keeps_name;
    int *replacement;          /* the tensor that replaces it once the marked nodes are gone */
    bool *renamed;             /* it has taken the name of an output */
    bool *removed;             /* by position */
    const mr_tensor **sources; /* of the constants that are removed */
    int *has_hazard;           /* by position: a stamp */
    size_t removed_count;
    mr_arena arena;
} pass;

static void join(pass *p, const mr_tensor *anchor, mr_tensor *const *tensors, int count)
{
    for (int i = 0; anchor && i < count; i++)
        if (tensors[i])
            p->parents[mr_sets_find(p->parents, tensors[i]->id)] =
                mr_sets_find(p->parents, anchor->id);
}

static void join_effect(pass *p, const mr_node *node, const mr_effect *effect, int result)
{
    const mr_tensor *made = result < node->output_count ? node->outputs[result] : NULL;
    const mr_tensor *shared = mr_effect_tensor(effect, node);
    const mr_carry carry = mr_node_carry(node);
    join(p, shared, node->outputs + result, made != NULL);
    if (effect->kind == MR_EFFECT_PLACE)
        join(p, shared, node->inputs, node->input_count);
    if (effect->updates_carried || (effect->kind == MR_EFFECT_PASS && carry.count > 0)) {
        join(p, made, carry.inputs + result, 1);
        join(p, made, carry.outputs + result, 1);
    } else if (effect->kind == MR_EFFECT_PASS) {
        for (int a = 0; a < node->attr_count; a++)
            if (node->attrs[a].type == MR_ATTR_BLOCK && result < node->attrs[a].block->output_count)
                join(p, made, node->attrs[a].block->outputs + result, 1);
    }
}

static void form_groups(pass *p, const mr_effect *effects)
{
    const mr_graph *graph = p->base->graph;
    mr_sets_reset(p->parents, graph->tensor_count);
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        for (int result = 0; result < mr_effect_count(node); result++)
            join_effect(p, node, mr_effect_of(&effects[position], result), result);
    }
    for (int position = 0; position < graph->node_count; position++)
        if (effects[position].kind == MR_EFFECT_PLACE)
            p->groups[mr_sets_find(p->parents,
                                   graph->nodes[position]->inputs[effects[position].slot]->id)]
                .has_concat = true;
}

static bool feeds_only_next_writer(const pass *p, const mr_node *node, const mr_effect *effects,
                                   const int *use_counts)
{
    const mr_tensor *result = node->outputs[0];
    const int next = node->position + 1;
    if (use_counts[result->id] != 1 || p->is_output[result->id])
        return false;
    const mr_node *writer = p->base->graph->nodes[next];
    const mr_effect *effect = &effects[next];
    bool only_reads = false; /* as a node does that would be fused with the source's maker */
    for (int slot = 0; slot < writer->input_count; slot++)
        only_reads |= writer->inputs[slot] == result && effect->kind == MR_EFFECT_NONE &&
                      !effect->others && writer->last_position == next;
    return writer->block == node->block &&
           (only_reads || (mr_effect_writes(effect) && mr_effect_tensor(effect, writer) == result));
}

static mr_status add_removable(pass *p, removable c, mr_error *err)
{
    if (!mr_arena_grow(&p->arena, (void *)&p->copies, p->count, sizeof c))
        return mr_no_memory(err);
    c.source = mr_sets_find(p->parents, c.original->id);
    c.result = mr_sets_find(p->parents, c.copy->id);
    p->copies[p->count++] = c;
    return MR_OK;
}

/* While the source has a use, it matters to no guard how many more it has, unless one asks. */
static mr_status find_constants(pass *p, const int *use_counts, mr_error *err)
{
    const mr_graph *graph = p->base->graph;
    const bool blind = !mr_guards_see_other_readers(p->criteria->target);
    for (int id = p->base->first_new_id; id < graph->tensor_count; id++) {
        removable c = {.copy = graph->tensors[id]};
        if (!mr_is_new_constant(p->base, c.copy))
            continue;
        MR_TRY(mr_candidate_source_of(&c.original, p->base, c.copy, err));
        c.shares_source = blind && use_counts[c.original->id] > 0;
        MR_TRY(add_removable(p, c, err));
    }
    return MR_OK;
}

static mr_status find_removable(pass *p, const mr_pruning *pruning, const mr_effect *effects,
                                mr_error *err)
{
    const mr_graph *graph = p->base->graph;
    int *use_counts = mr_arena_alloc(&p->arena, (size_t)graph->tensor_count, sizeof(int));
    if (!use_counts)
        return mr_no_memory(err);
    for (int position = 0; position < graph->node_count; position++)
        for (int slot = 0; slot < graph->nodes[position]->input_count; slot++)
            if (graph->nodes[position]->inputs[slot])
                use_counts[graph->nodes[position]->inputs[slot]->id]++;

    const bool anonymous = !mr_guards_see_other_nodes(p->criteria->target) && !p->criteria->lowered;
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        if (!pruning->is_removable(p->base, node))
            continue;
        const removable c = {node, node->inputs[0], node->outputs[0],
                             .shares_source =
                                 anonymous && feeds_only_next_writer(p, node, effects, use_counts)};
        MR_TRY(add_removable(p, c, err));
    }
    return find_constants(p, use_counts, err);
}

/* Files refer to tensors by name, and a body may shadow one. Moving the definition or the reads of
 * such a tensor could change what the name means, so copies of it and to it stay. */
static mr_status find_reused_names(pass *p, mr_error *err)
{
    const mr_graph *graph = p->base->graph;
    mr_map seen = {0};
    for (int id = 0; graph->block_count > 1 && id < graph->tensor_count; id++) {
        mr_tensor *tensor = graph->tensors[id];
        const mr_tensor *other = mr_map_get(&seen, tensor->name);
        if (other && (other->block == graph->main || tensor->block == graph->main))
            p->keeps_name[id] = p->keeps_name[other->id] = true;
        if ((!other || tensor->block == graph->main) &&
            !mr_map_put(&seen, &p->arena, tensor->name, tensor))
            return mr_no_memory(err);
    }
    return MR_OK;
}

static mr_status open_pass(pass *p, const mr_pruning *pruning, mr_error *err)
{
    const mr_graph *graph = p->base->graph;
    const size_t tensors = (size_t)graph->tensor_count;
    p->parents = mr_arena_alloc(&p->arena, tensors, sizeof(int));
    p->groups = mr_arena_alloc(&p->arena, tensors, sizeof(group));
    p->is_output = mr_output_flags(&p->arena, graph);
    p->keeps_name = mr_arena_alloc(&p->arena, tensors, sizeof(bool));
    p->replacement = mr_arena_alloc(&p->arena, tensors, sizeof(int));
    p->renamed = mr_arena_alloc(&p->arena, tensors, sizeof(bool));
    p->removed = mr_arena_alloc(&p->arena, (size_t)graph->node_count, sizeof(bool));
    p->sources = (const mr_tensor **)mr_arena_alloc(&p->arena, tensors, sizeof(mr_tensor *));
    p->has_hazard = mr_arena_alloc(&p->arena, (size_t)graph->node_count, sizeof(int));
    if (!p->has_hazard || !p->parents || !p->groups || !p->is_output || !p->keeps_name ||
        !p->replacement || !p->renamed || !p->removed || !p->sources)
        return mr_no_memory(err);
    mr_effect *effects = NULL;
    MR_TRY(mr_analysis_effects(&effects, &p->arena, &p->base->analysis, graph, err));
    form_groups(p, effects);
    MR_TRY(find_reused_names(p, err));
    return find_removable(p, pruning, effects, err);
}

/* Replaces the node's result by its operand, unless an input or output would lose its name.
 * Only a node's result in the same block can take over the name of one output. */
static bool merge(pass *p, const mr_node *node)
{
    const mr_tensor *result = node->outputs[0];
    const mr_tensor *source =
        p->base->graph->tensors[mr_sets_find(p->replacement, node->inputs[0]->id)];
    if (p->keeps_name[result->id] || p->keeps_name[source->id])
        return false;
    if (p->is_output[result->id] || p->renamed[result->id]) {
        if (source->role != MR_ROLE_RESULT || source->block != result->block ||
            p->is_output[source->id] || p->renamed[source->id])
            return false;
        p->renamed[source->id] = true;
    }
    p->replacement[result->id] = source->id;
    return true;
}

/* Drops the copies that merge() refuses after the earlier removals. Returns the new count. */
static size_t keep_mergeable(pass *p, removable **batch, size_t count)
{
    for (int id = 0; id < p->base->graph->tensor_count; id++) {
        p->replacement[id] = id;
        p->renamed[id] = false;
    }
    for (size_t i = 0; i < p->count; i++)
        if (p->copies[i].node && p->removed[p->copies[i].node->position])
            merge(p, p->copies[i].node);
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (!batch[i]->node || merge(p, batch[i]->node))
            batch[left++] = batch[i];
    return left;
}

/* Checks the candidate without the marked nodes, and stamps the groups in which it has hazards. */
static mr_status run_trial(bool *clean, pass *p, mr_error *err)
{
    mr_store *scratch = p->base->scratch;
    MR_TRY(mr_db_run(scratch, "SAVEPOINT trial", MR_NO_ARGS, err));
    mr_candidate trial = {0};
    int *was = NULL;
    mr_status status = mr_candidate_remove(&trial, &was, p->base, p->removed, p->sources, err);
    if (status == MR_OK)
        status = mr_candidate_check(&trial, p->criteria, err);
    p->stamp++;
    for (size_t i = 0; status == MR_OK && i < trial.hazard_count; i++) {
        const mr_hazard *hazard = &trial.hazards[i];
        if (hazard->position < 0)
            continue;
        const mr_node *writer = p->base->graph->nodes[was[hazard->position]];
        p->groups[mr_sets_find(p->parents, mr_hazard_anchor(hazard, writer)->id)].has_hazard =
            p->stamp;
        p->has_hazard[writer->position] = p->stamp;
    }
    *clean = trial.hazard_count == 0;
    mr_candidate_free(&trial);
    MR_TRY(status);
    return mr_db_run(scratch, "ROLLBACK TO trial; RELEASE trial", MR_NO_ARGS, err);
}

static bool fills_concat(const pass *p, const removable *c)
{
    return c->node && c->shares_source && p->groups[c->result].has_concat;
}

static bool is_blamed(const pass *p, const removable *c)
{
    if (fills_concat(p, c))
        return p->has_hazard[c->node->position + 1] == p->stamp;
    return p->groups[c->result].has_hazard == p->stamp ||
           (p->groups[c->source].has_hazard == p->stamp && !c->shares_source);
}

static void mark(pass *p, removable *const *batch, size_t count, bool removed)
{
    for (size_t i = 0; i < count; i++)
        if (batch[i]->node)
            p->removed[batch[i]->node->position] = removed;
        else
            p->sources[batch[i]->copy->id] = removed ? batch[i]->original : NULL;
}

/* Removes all of the batch or none. `*count` becomes the number of those that hazards keep. */
static mr_status try_whole_batch(pass *p, removable **batch, size_t *count, mr_error *err)
{
    *count = keep_mergeable(p, batch, *count);
    if (*count == 0)
        return MR_OK;
    bool clean = false;
    mark(p, batch, *count, true);
    MR_TRY(run_trial(&clean, p, err));
    if (clean) {
        p->removed_count += *count;
        *count = 0;
    }
    mark(p, batch, *count, false);
    return MR_OK;
}

/* Removes the copies that no hazard is blamed on. A hazard that blames none halves the batch. */
static mr_status try_batch(pass *p, removable **batch, size_t count, mr_error *err)
{
    MR_TRY(try_whole_batch(p, batch, &count, err));
    if (count <= 1)
        return MR_OK;

    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_blamed(p, batch[i]))
            batch[left++] = batch[i];
    if (left < count)
        return try_batch(p, batch, left, err);
    MR_TRY(try_batch(p, batch, count / 2, err));
    return try_batch(p, batch + count / 2, count - count / 2, err);
}

/* Claims the copy's groups for the batch being formed, if they are free. */
static bool claim(pass *p, const removable *c)
{
    group *source = &p->groups[c->source];
    group *result = &p->groups[c->result];
    if (result->claimed == p->stamp || result->shared == p->stamp || source->claimed == p->stamp ||
        source->filled == p->stamp || (source->shared == p->stamp && !c->shares_source) ||
        (result->filled == p->stamp && !fills_concat(p, c)))
        return false;
    *(fills_concat(p, c) ? &result->filled : &result->claimed) = p->stamp;
    *(c->shares_source ? &source->shared : &source->claimed) = p->stamp;
    return true;
}

/* The copies of a Concat's parts would each take a trial. Often the copies before the parts'
 * writers have made all of them needless. */
static mr_status try_parts_together(pass *p, removable **batch, mr_error *err)
{
    size_t count = 0;
    for (size_t i = 0; p->count > FEW_COPIES && i < p->count; i++)
        if (p->groups[p->copies[i].result].has_concat && !p->copies[i].shares_source)
            batch[count++] = &p->copies[i];
    return try_whole_batch(p, batch, &count, err);
}

static mr_status try_independent_batches(pass *p, removable **batch, mr_error *err)
{
    MR_TRY(try_parts_together(p, batch, err));
    if (p->removed_count)
        return MR_OK;
    const bool singly = !p->criteria->target->plain_guards && p->count <= FEW_COPIES;
    for (size_t tried = 0; tried < p->count;) {
        size_t count = 0;
        p->stamp++;
        for (size_t i = 0; i < p->count && !(singly && count); i++) {
            removable *c = &p->copies[i];
            if (!c->tried && claim(p, c)) {
                c->tried = true;
                batch[count++] = c;
            }
        }
        MR_TRY(try_batch(p, batch, count, err));
        tried += count;
        mr_progress(p->criteria->observer, "checking copies", (int64_t)tried, (int64_t)p->count);
    }
    return MR_OK;
}

/* A quick first pass that may keep too much: one batch of the views, and one of the real copies. */
static mr_status try_all_at_once(pass *p, removable **batch, mr_error *err)
{
    for (int copies = 0; copies <= 1; copies++) {
        size_t count = 0;
        for (size_t i = 0; i < p->count; i++)
            if ((p->copies[i].source != p->copies[i].result) == copies)
                batch[count++] = &p->copies[i];
        MR_TRY(try_batch(p, batch, count, err));
    }
    return MR_OK;
}

static mr_status apply(mr_candidate *next, const pass *p, int *labels, mr_error *err)
{
    int *was = NULL;
    MR_TRY(mr_candidate_remove(next, &was, p->base, p->removed, p->sources, err));
    for (int position = 0; labels && position < next->graph->node_count; position++)
        labels[position] = labels[was[position]];
    /* Its lowered form passed in the last clean trial. */
    return mr_candidate_check(next, &(mr_criteria){.target = p->criteria->target}, err);
}

/* Leaves `next` without a graph if nothing could be removed. */
static mr_status run_pass(mr_candidate *next, pass *p, const mr_pruning *pruning, bool at_once,
                          mr_error *err)
{
    MR_TRY(open_pass(p, pruning, err));
    removable **batch = mr_arena_alloc(&p->arena, p->count, sizeof(removable *));
    if (!batch)
        return mr_no_memory(err);
    MR_TRY(at_once ? try_all_at_once(p, batch, err) : try_independent_batches(p, batch, err));
    return p->removed_count ? apply(next, p, pruning->labels, err) : MR_OK;
}

mr_status mr_prune(mr_candidate *candidate, const mr_criteria *criteria, const mr_pruning *pruning,
                   mr_error *err)
{
    for (bool at_once = pruning->expect_many;; at_once = false) {
        pass p = {.base = candidate, .criteria = criteria};
        mr_candidate next = {0};
        const mr_status status = run_pass(&next, &p, pruning, at_once, err);
        mr_arena_free(&p.arena);
        if (status == MR_OK && next.graph)
            mr_candidate_replace(candidate, &next);
        mr_candidate_free(&next);
        if (status != MR_OK || (!p.removed_count && !at_once))
            return status;
    }
}
