/* A target says which operator copies, but its own rules may make that operator a view. So the
 * lowered graph is analysed like any other, and the format's next spelling is tried while hazards
 * remain. */
#include "verify/rewrite/lower_copies.h"

#include <string.h>

#include "engine/op/op.h"
#include "import/model.h"
#include "repo/db.h"
#include "repo/version.h"
#include "verify/hazards/operators.h"
#include "verify/rewrite/clone.h"

/* What an optimiser may make of a tensor. */
typedef struct optimised {
    bool varies; /* it depends on the data of an input, so it cannot be folded */
    int root;    /* the tensor that it is a view of, or its own id */
    bool copied; /* of a root: a copy of it or of a view has been written */
} optimised;

typedef struct lowering {
    mr_cloner cloner; /* first, so that its visitor can find the rest */
    mr_copy_writer writer;
    const mr_format *format;
    const mr_target *target;
    const mr_copy_spelling *spelling;
    bool *is_output;        /* by tensor id */
    optimised *tensors;     /* by id */
    const mr_tensor *input; /* for unfoldable copies to depend on; NULL if none can serve */
} lowering;

typedef struct lowered {
    mr_graph *graph;
    mr_hazard *hazards;
    size_t hazard_count;
} lowered;

typedef struct search {
    const mr_graph *graph;
    const mr_target *target;
    mr_store *scratch;
    mr_arena *arena;
} search;

bool mr_graph_has_copies(const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (mr_node_is_copy(graph->nodes[i]))
            return true;
    return false;
}

static bool asks_for(const mr_target *target, const mr_copy_spelling *spelling)
{
    return spelling->name && strcmp(spelling->name, target->copy) == 0;
}

static bool may_share(const mr_target *target, const char *op)
{
    for (size_t r = 0; r < target->rule_count; r++) {
        const mr_rule *rule = &target->rules[r];
        const bool shares = rule->effect != MR_RULE_NONE && rule->effect != MR_RULE_COPY &&
                            !mr_rule_optimises(rule->effect);
        for (size_t i = 0; op && shares && i < rule->op_count; i++)
            if (strcmp(rule->ops[i], op) == 0 || strcmp(rule->ops[i], "*") == 0)
                return true;
    }
    return false;
}

/* Called once the Identity has been added. An output's name moves on to its result. */
static void swap_readers(lowering *l, const mr_node *copy)
{
    const mr_tensor *source = copy->inputs[0];
    if (mr_copy_broadcasts(copy) || source->block != copy->block ||
        l->is_output[copy->outputs[0]->id] ||
        (l->is_output[source->id] && source->role != MR_ROLE_RESULT))
        return;
    mr_tensor **reads = l->cloner.reads;
    mr_tensor *original = reads[source->id];
    mr_tensor *result = reads[copy->outputs[0]->id];
    reads[copy->outputs[0]->id] = original;
    reads[source->id] = result;
    if (!l->is_output[source->id])
        return;
    const mr_tensor output = *original;
    original->name = result->name;
    original->declared = result->declared;
    original->span = result->span;
    result->name = output.name;
    result->declared = output.declared;
    result->span = output.span;
}

static mr_copy_emitter *emitter_for(const lowering *l, int rank)
{
    const mr_copy_hooks *hooks = l->format->copies;
    const uint32_t ranks = asks_for(l->target, l->spelling) ? l->target->copy_ranks : 0;
    const bool works = !ranks || (rank >= 0 && ranks >> rank & 1);
    return works ? l->spelling->emit : hooks->spellings[hooks->spelling_count - 1].emit;
}

/* The smallest input of plain numbers or booleans that is not always empty. One that is bound to an
 * output is overwritten during the run, so it comes last. */
static const mr_tensor *choose_input(const mr_block *main, const mr_state_pairs *bound)
{
    const mr_tensor *best = NULL;
    int64_t fewest = INT64_MAX;
    for (int i = 0; i < main->input_count; i++) {
        const mr_array *value = &main->inputs[i]->value;
        const int64_t known = mr_shape_count(&value->shape);
        int64_t count = known < 0 ? INT64_MAX - 2 : known;
        for (size_t k = 0; k < bound->count; k++)
            count = bound->items[k].input == main->inputs[i] ? INT64_MAX - 1 : count;
        if (value->kind == MR_DENSE && !value->optional && !mr_tensor_is_empty(main->inputs[i]) &&
            count < fewest && mr_dtype_in(value->dtype, MR_NUMBERS | MR_ONLY(MR_BOOL))) {
            best = main->inputs[i];
            fewest = count;
        }
    }
    return best;
}

/* Errs towards folding and merging, which costs only a longer spelling. */
static void foresee_optimiser(optimised *tensors, const mr_graph *graph)
{
    for (int id = 0; id < graph->tensor_count; id++)
        tensors[id] = (optimised){.varies = graph->tensors[id]->role == MR_ROLE_INPUT, .root = id};
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        const mr_op *op = mr_op_find(node);
        const mr_tensor *viewed = op && (op->view || op->flags & MR_OP_RESHAPES) &&
                                          !mr_node_is_copy(node) && node->input_count
                                      ? node->inputs[0]
                                      : NULL;
        bool varies = mr_node_is_copy(node);
        for (int slot = 0; slot < node->input_count; slot++)
            varies |= node->inputs[slot] && mr_op_reads_data(op, slot) &&
                      tensors[node->inputs[slot]->id].varies;
        for (int slot = 0; slot < node->output_count; slot++) {
            const mr_tensor *result = node->outputs[slot];
            if (result)
                tensors[result->id] = (optimised){
                    .varies = varies, .root = viewed ? tensors[viewed->id].root : result->id};
        }
    }
}

static bool must_not_fold(const lowering *l, const mr_tensor *source)
{
    return l->target->folds_constants && !l->tensors[source->id].varies && l->input &&
           source->value.kind == MR_DENSE && !source->value.optional &&
           (l->format->copies->unfoldable_dtypes & MR_ONLY(source->value.dtype));
}

static void begin_copy(lowering *l, mr_block *block, const mr_node *copy)
{
    mr_copy_writer *w = &l->writer;
    optimised *root = &l->tensors[l->tensors[copy->inputs[0]->id].root];
    w->ordinal += w->copy != NULL;
    /* A runtime whose Slice is restricted may know only one end beyond the axis, as SADL does. */
    w->repeated = root->copied && (l->spelling->lasts || !l->target->copy_ranks);
    root->copied = true;
    w->copy = copy;
    w->block = block;
    w->swap_readers = false;
    w->shape = copy->outputs[0]->value.shape;
    /* A runtime that copies only at some ranks leaves no choice but to trust the declaration. */
    if (copy->outputs[0]->assumed == MR_ASSUMED_RANK && !l->target->copy_ranks)
        w->shape.rank = MR_UNKNOWN;
}

static mr_status lower_node(mr_cloner *cloner, mr_block *block, const mr_node *node, mr_error *err)
{
    if (!mr_node_is_copy(node))
        return mr_clone_node(cloner, block, node, err);
    lowering *l = (lowering *)cloner;
    const mr_copy_hooks *hooks = l->format->copies;
    const bool broadcasts = mr_copy_broadcasts(node);
    if (broadcasts && !hooks->broadcast)
        return mr_fail(err, MR_UNSUPPORTED, "the format '%s' has no copy that broadcasts",
                       l->format->name);
    const bool unfoldable = must_not_fold(l, node->inputs[0]);
    /* Either of those is a copy already, unless the target may make a view of it. Optimisers
     * remove a broadcast whose reader would broadcast anyway. */
    const bool spelled = broadcasts ? may_share(l->target, hooks->broadcast_ops[0]) ||
                                          may_share(l->target, hooks->broadcast_ops[1]) ||
                                          l->spelling->lasts
                                    : !unfoldable || may_share(l->target, hooks->unfoldable_op);
    mr_tensor *operand = cloner->reads[node->inputs[0]->id];
    mr_tensor *result = cloner->tensors[node->outputs[0]->id];
    mr_copy_writer *w = &l->writer;
    begin_copy(l, block, node);
    if (unfoldable) {
        mr_tensor *unfolded = broadcasts || spelled ? mr_copy_add_tensor(w, "unfolded") : result;
        hooks->unfoldable(w, unfolded, operand, l->input);
        operand = unfolded;
    }
    if (broadcasts) {
        mr_tensor *expanded = spelled ? mr_copy_add_tensor(w, "expanded") : result;
        hooks->broadcast(w, expanded, operand);
        operand = expanded;
    }
    if (spelled)
        emitter_for(l, w->shape.rank)(w, result, operand);
    if (w->status == MR_OK && w->swap_readers)
        swap_readers(l, node);
    cloner->nodes[node->position] = w->last;
    return w->status;
}

/* Declares the clone without the sizes that inference does not confirm. */
static bool open_sizes(mr_cloner *cloner, const mr_tensor *tensor)
{
    if (!tensor || !tensor->declared || tensor->role != MR_ROLE_RESULT)
        return true;
    const mr_shape *inferred = &tensor->value.shape;
    mr_array type = *tensor->declared;
    const bool confirms =
        !tensor->assumed && !cloner->from->binding_count && inferred->rank == type.shape.rank;
    for (int axis = 0; axis < type.shape.rank; axis++)
        if (type.shape.dims[axis] >= 0 &&
            (!confirms || type.shape.dims[axis] != inferred->dims[axis]))
            type.shape.dims[axis] = MR_UNKNOWN;
    return mr_graph_declare(cloner->to, cloner->tensors[tensor->id], &type);
}

/* A copy that follows other operands asks for their shapes, which an optimiser would fold from any
 * stale declaration that comes before. */
static bool open_sizes_before_broadcasts(mr_cloner *cloner)
{
    const mr_graph *graph = cloner->from;
    bool before = false;
    bool done = true;
    for (int position = graph->node_count - 1; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        before |= mr_copy_broadcasts(node) && node->input_count > 1;
        for (int slot = 0; before && slot < node->input_count; slot++)
            done &= open_sizes(cloner, node->inputs[slot]);
    }
    for (int id = 0; before && id < graph->block_count; id++)
        for (int i = 0; graph->blocks[id]->owner && i < graph->blocks[id]->output_count; i++)
            done &= open_sizes(cloner, graph->blocks[id]->outputs[i]);
    return done;
}

static int opset_of(const mr_graph *graph, const mr_format *format)
{
    for (int i = 0; i < graph->node_count; i++)
        if (strcmp(graph->nodes[i]->domain, format->domain) == 0)
            return graph->nodes[i]->opset;
    return format->copies ? format->copies->default_opset : 0;
}

/* `spelling` may be NULL if the graph has no copies. The caller closes l->cloner even on failure.
 */
static mr_status lower_graph(lowering *l, const search *s, const mr_copy_spelling *spelling,
                             mr_error *err)
{
    const mr_graph *graph = s->graph;
    mr_cloner *cloner = &l->cloner;
    *l = (lowering){
        .format = mr_format_named(graph->format), .target = s->target, .spelling = spelling};
    MR_TRY(mr_cloner_open(cloner, graph, NULL, err));
    cloner->visit = lower_node;
    l->writer = (mr_copy_writer){.reads = cloner->reads,
                                 .graph = cloner->to,
                                 .domain = l->format->domain,
                                 .opset = opset_of(graph, l->format),
                                 .err = err};
    l->is_output = mr_output_flags(&cloner->arena, graph);
    l->tensors = mr_arena_alloc(&cloner->arena, (size_t)graph->tensor_count, sizeof *l->tensors);
    if (!l->is_output || !l->tensors || !mr_names_open(&l->writer.names, &cloner->arena, graph))
        return mr_no_memory(err);
    foresee_optimiser(l->tensors, graph);
    mr_state_pairs bound;
    MR_TRY(mr_state_pairs_find(&bound, &cloner->arena, graph, s->target->bound,
                               s->target->bound_count, err));
    l->input = choose_input(graph->main, &bound);
    for (int i = 0; i < graph->binding_count; i++)
        if (!mr_graph_bind(cloner->to, &graph->bindings[i]))
            return mr_no_memory(err);
    MR_TRY(mr_clone_block(cloner, cloner->to->main, graph->main, err));
    return open_sizes_before_broadcasts(cloner) ? mr_cloner_finish(cloner, err) : mr_no_memory(err);
}

/* Gives hazards the positions of the original graph. The nodes for a Copy come just before the one
 * that makes its result, so a writer belongs to the first old node whose clone is not before it. */
static void map_positions(lowered *out, const mr_cloner *cloner)
{
    for (size_t i = 0; i < out->hazard_count; i++) {
        if (out->hazards[i].position < 0)
            continue;
        int low = 0;
        for (int high = cloner->from->node_count - 1; low < high;) {
            const int middle = low + (high - low) / 2;
            if (cloner->nodes[middle]->position < out->hazards[i].position)
                low = middle + 1;
            else
                high = middle;
        }
        out->hazards[i].position = low;
    }
}

/* Leaves the store as it was. After a failure the store must not be used again. */
static mr_status find_hazards(lowered *out, const mr_graph *graph, const search *s, mr_error *err)
{
    mr_new_version spec = {.model = "lowered", .made_by = MR_BY_IMPORT, .graph = graph};
    mr_version version;
    mr_analysis analysis;
    MR_TRY(mr_db_run(s->scratch, "SAVEPOINT lowering", MR_NO_ARGS, err));
    MR_TRY(mr_store_put_target(&spec.target_id, s->scratch, s->target->name, s->target->definition,
                               err));
    MR_TRY(mr_version_add(&version, NULL, s->scratch, &spec, err));
    MR_TRY(mr_analyse(&analysis, s->scratch, version.id, graph, s->target, err));
    MR_TRY(mr_analysis_hazards(&out->hazards, &out->hazard_count, s->arena, &analysis, err));
    return mr_db_run(s->scratch, "ROLLBACK TO lowering; RELEASE lowering", MR_NO_ARGS, err);
}

static mr_status try_spelling(lowered *out, const search *s, const mr_copy_spelling *spelling,
                              mr_error *err)
{
    lowering l;
    mr_status status = lower_graph(&l, s, spelling, err);
    if (status == MR_OK && spelling)
        status = find_hazards(out, l.cloner.to, s, err);
    if (status == MR_OK)
        map_positions(out, &l.cloner);
    return mr_cloner_close(&out->graph, &l.cloner, status);
}

/* The caller frees best->graph even on failure. */
static mr_status choose(lowered *best, const search *s, const mr_copy_hooks *hooks, mr_error *err)
{
    const mr_copy_spelling *end = hooks->spellings + hooks->spelling_count;
    const mr_copy_spelling *first = hooks->spellings;
    while (first->lasts)
        first++;
    for (const mr_copy_spelling *next = hooks->spellings; next < end; next++)
        if (asks_for(s->target, next))
            first = next;
    MR_TRY(try_spelling(best, s, first, err));
    for (const mr_copy_spelling *next = hooks->spellings; best->hazard_count && next < end;
         next++) {
        if (next == first || (next->lasts && !first->lasts) ||
            (next->depends_on_rank && s->target->copy_ranks))
            continue;
        lowered other = {0};
        MR_TRY(try_spelling(&other, s, next, err));
        const bool better = other.hazard_count < best->hazard_count;
        mr_graph_free(better ? best->graph : other.graph);
        if (better)
            *best = other;
    }
    return MR_OK;
}

static mr_status lower(lowered *best, search *s, mr_error *err)
{
    const mr_format *format = mr_format_named(s->graph->format);
    if (!mr_graph_has_copies(s->graph))
        return try_spelling(best, s, NULL, err);
    if (!format->copies)
        return mr_fail(err, MR_UNSUPPORTED, "%s",
                       format->write ? "the format has no way to write a copy"
                                     : format->unwritable);
    MR_TRY(mr_store_open_scratch(&s->scratch, err));
    MR_TRY(mr_store_begin(s->scratch, err));
    return choose(best, s, format->copies, err);
}

mr_status mr_lower_copies(mr_graph **out, const mr_graph *graph, const mr_target *target,
                          mr_error *err)
{
    mr_arena arena = {0};
    search s = {.graph = graph, .target = target, .arena = &arena};
    lowered best = {0};
    const mr_status status = lower(&best, &s, err);
    mr_store_close(s.scratch);
    mr_arena_free(&arena);
    if (status == MR_OK)
        *out = best.graph;
    else
        mr_graph_free(best.graph);
    return status;
}

mr_status mr_lowered_hazards(mr_hazard **out, size_t *count, mr_arena *arena, mr_store *scratch,
                             const mr_graph *graph, const mr_target *target, mr_error *err)
{
    search s = {.graph = graph, .target = target, .scratch = scratch, .arena = arena};
    lowered best = {0};
    /* A model that cannot be written stays in the store, so its copies are never lowered. */
    const mr_copy_hooks *hooks = mr_format_named(graph->format)->copies;
    const mr_status status = hooks ? choose(&best, &s, hooks, err) : MR_OK;
    mr_graph_free(best.graph);
    *out = best.hazards;
    *count = best.hazard_count;
    return status;
}
