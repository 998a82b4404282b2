#include "verify/model/gaps.h"

#include <string.h>

#include "engine/graph/entry.h"
#include "engine/infer/infer.h"
#include "engine/op/op.h"
#include "import/model.h"
#include "repo/db.h"
#include "verify/hazards/corrected.h"
#include "verify/hazards/operators.h"

static void add_later_opset(mr_gaps *gaps, const mr_graph *graph)
{
    int newest = 0;
    for (int i = 0; i < graph->node_count; i++)
        if (!graph->nodes[i]->domain[0] && graph->nodes[i]->opset > newest)
            newest = graph->nodes[i]->opset;
    if (newest > MR_NEWEST_OPSET)
        mr_gaps_add(gaps, (mr_gap){"opset", .reason = mr_arena_format(
                                                gaps->arena,
                                                "what opset %d has changed since opset %d, the "
                                                "newest that modelrepo knows",
                                                newest, MR_NEWEST_OPSET)});
}

/* A target speaks for all of a format's own operators, and for any other that it names. */
static bool is_foreign(const mr_node *node, const mr_model_view *model)
{
    const char *format = model->graph->format;
    if (mr_op_find(node) || mr_node_is_entry(node) ||
        strcmp(node->domain, mr_format_named(format)->domain) == 0 || !node->domain[0] ||
        strncmp(node->domain, "ai.onnx", strlen("ai.onnx")) == 0)
        return false;
    const mr_target *target = model->target;
    for (const mr_rule *rule = target->rules; rule < target->rules + target->rule_count; rule++)
        for (size_t i = 0; i < rule->op_count; i++)
            if (mr_operator_name_matches(rule->ops[i], node, format))
                return false;
    return target->rule_count > 0;
}

static void add_foreign_operators(mr_gaps *gaps, const mr_model_view *model)
{
    mr_map seen = {0};
    for (int i = 0; i < model->graph->node_count && !gaps->failed; i++) {
        const mr_node *node = model->graph->nodes[i];
        if (!is_foreign(node, model))
            continue;
        char *reason = mr_arena_format(gaps->arena,
                                       "the inside of %s.%s, which is taken to leave its operands "
                                       "alone, as no rule of the target names it",
                                       node->domain, node->op);
        if (reason && mr_map_get(&seen, reason))
            continue;
        mr_gaps_add(gaps, (mr_gap){"operator", .reason = reason});
        gaps->failed |= reason && !mr_map_put(&seen, gaps->arena, reason, reason);
    }
}

static mr_status add_target_gaps(mr_gaps *gaps, const mr_model_view *model, mr_error *err)
{
    const mr_target *target = model->target;
    mr_state_pairs pairs;
    MR_TRY(mr_state_pairs_find(&pairs, gaps->arena, model->graph, target->bound,
                               target->bound_count, err));
    if (mr_entry_next(model->graph, model->graph->main) &&
        (target->bound_count > 0 || target->distinct_outputs))
        mr_gaps_add(
            gaps,
            (mr_gap){"outputs",
                     .reason = "'bound' and 'distinct_outputs' in any entry point but the first"});
    for (size_t i = 0; i < pairs.lacking_count; i++)
        mr_gaps_add(gaps, (mr_gap){"bound", .reason = mr_arena_format(
                                                gaps->arena, "a pair that the target binds, as %s",
                                                pairs.lacking[i])});
    return MR_OK;
}

static mr_status hazards_under(mr_hazard **out, size_t *count, mr_arena *arena,
                               const mr_graph *graph, const mr_target *target, mr_error *err)
{
    mr_analysis analysis;
    MR_TRY(mr_analyse_apart(&analysis, graph, target, "gap", 1, err));
    const mr_status status = mr_analysis_hazards(out, count, arena, &analysis, err);
    mr_store_close(analysis.store);
    return status;
}

static const char *some_hazards(mr_arena *arena, int64_t count)
{
    const char *text =
        mr_arena_format(arena, "%lld hazard%s", (long long)count, count == 1 ? "" : "s");
    return text && count > 0 ? text : "no hazard";
}

/* Counts the hazards under `other` at writers that have none in the analysis `own`. */
static mr_status count_missed(int64_t *out, mr_arena *arena, const mr_analysis *own,
                              const mr_graph *graph, const mr_target *other, mr_error *err)
{
    mr_hazard *hazards = NULL;
    size_t count = 0;
    bool *listed = mr_arena_alloc(arena, (size_t)graph->node_count, sizeof *listed);
    if (!listed)
        return mr_no_memory(err);
    MR_TRY(mr_analysis_hazards(&hazards, &count, arena, own, err));
    for (size_t i = 0; i < count; i++)
        if (hazards[i].result >= 0 && hazards[i].position >= 0)
            listed[hazards[i].position] = true;
    MR_TRY(hazards_under(&hazards, &count, arena, graph, other, err));
    for (size_t i = 0; i < count; i++)
        *out += hazards[i].position < 0 || !listed[hazards[i].position];
    return MR_OK;
}

static mr_status add_correction(mr_gaps *gaps, const mr_analysis *own, const mr_graph *graph,
                                const mr_target *today, mr_error *err)
{
    mr_gap gap = {"corrected-target", .remedy = MR_REMEDY_TODAYS_TARGET};
    MR_TRY(count_missed(&gap.hazard_count, gaps->arena, own, graph, today, err));
    gap.reason = mr_arena_format(gaps->arena,
                                 "the built-in target %s has been corrected since this version was "
                                 "made; today's definition finds %s that this one misses",
                                 today->name, some_hazards(gaps->arena, gap.hazard_count));
    mr_gaps_add(gaps, gap);
    return MR_OK;
}

/* The file is probably right, so these do not count as hazards that are known. */
static mr_status add_declarations(mr_gaps *gaps, const mr_analysis *own, const mr_model_view *model,
                                  mr_error *err)
{
    if (!mr_graph_rests_on_declarations(model->graph))
        return MR_OK;
    const mr_target doubting = mr_target_doubting(model->target);
    int64_t count = 0;
    MR_TRY(count_missed(&count, gaps->arena, own, model->graph, &doubting, err));
    if (count > 0)
        mr_gaps_add(gaps, (mr_gap){"declaration",
                                   mr_arena_format(gaps->arena,
                                                   "shapes that the file merely declares; if they "
                                                   "are stale, it may have %s that they hide",
                                                   some_hazards(gaps->arena, count)),
                                   .remedy = MR_REMEDY_FIX});
    return MR_OK;
}

static bool has_block(const mr_graph *graph, const mr_block *block)
{
    for (int id = 0; id < graph->block_count; id++)
        if (graph->blocks[id]->span.offset == block->span.offset)
            return true;
    return false;
}

static bool has_main_node(const mr_graph *graph, const mr_node *node)
{
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_span span = graph->main->nodes[i]->span;
        if (span.size > 0 && span.offset == node->span.offset)
            return true;
    }
    return false;
}

/* Whether an export of `graph` can run this block of its file, although `graph` does not hold it.
 */
static bool is_left_out(const mr_graph *graph, const mr_block *block)
{
    if (!block->owner || has_block(graph, block))
        return false;
    const mr_node *top = block->owner;
    while (top->block->owner)
        top = top->block->owner;
    return mr_node_is_entry(top) || has_main_node(graph, top);
}

/* `whole` is the graph of the file that `graph` came from. */
static mr_status add_left_out(mr_gaps *gaps, const mr_graph *graph, const mr_graph *whole,
                              const mr_target *target, mr_error *err)
{
    bool *left_out = mr_arena_alloc(gaps->arena, (size_t)whole->block_count, sizeof *left_out);
    if (!left_out)
        return mr_no_memory(err);
    bool any = false;
    for (int id = 0; id < whole->block_count; id++)
        any |= left_out[id] = is_left_out(graph, whole->blocks[id]);
    if (!any)
        return MR_OK;
    mr_hazard *hazards = NULL;
    size_t count = 0;
    MR_TRY(hazards_under(&hazards, &count, gaps->arena, whole, target, err));
    mr_gap gap = {"subgraph", .remedy = MR_REMEDY_IMPORT_AGAIN};
    for (size_t i = 0; i < count; i++)
        gap.hazard_count +=
            hazards[i].position >= 0 && left_out[whole->nodes[hazards[i].position]->block->id];
    gap.reason = mr_arena_format(gaps->arena,
                                 "subgraphs that can run, but are only in this version's file; an "
                                 "analysis of the file finds %s there",
                                 some_hazards(gaps->arena, gap.hazard_count));
    mr_gaps_add(gaps, gap);
    return MR_OK;
}

/* The nodes of a stored graph, to be matched with those of its file. */
typedef struct held_nodes {
    mr_map by_name;
    mr_map by_cause;
    mr_gaps *gaps;
} held_nodes;

static const char *cause_of(mr_gaps *gaps, const mr_node *node)
{
    const char *cause = mr_arena_copy(gaps->arena, node->name, strcspn(node->name, "."));
    gaps->failed |= !cause;
    return cause ? cause : "";
}

static bool holds_cause(const held_nodes *held, const mr_node *node)
{
    return mr_map_get(&held->by_cause, cause_of(held->gaps, node)) != NULL;
}

static bool lacks_effects(const held_nodes *held, const mr_node *node)
{
    const mr_node *own = mr_map_get(&held->by_name, node->name);
    if (!own)
        return holds_cause(held, node);
    for (const mr_attr *attr = node->attrs; attr < node->attrs + node->attr_count; attr++)
        if (attr->type == MR_ATTR_INT &&
            mr_node_int(own, attr->name, ~attr->ints[0]) != attr->ints[0])
            return true;
    return false;
}

/* Whether the graph's own writer has this hazard of the file listed, or repaired by a copy. */
static bool is_covered(const mr_node *own, const mr_hazard *hazard, const mr_hazard *listed,
                       size_t listed_count)
{
    for (size_t i = 0; i < listed_count; i++)
        if (listed[i].position == own->position && strcmp(listed[i].kind, hazard->kind) == 0)
            return true;
    const mr_tensor *operand =
        hazard->slot >= 0 && hazard->slot < own->input_count ? own->inputs[hazard->slot] : NULL;
    return operand && operand->producer && mr_node_is_copy(operand->producer);
}

/* `whole` is what today's reader makes of the file that `graph` came from. */
static mr_status add_missed_effects(mr_gaps *gaps, const mr_graph *graph, const mr_graph *whole,
                                    const mr_target *target, mr_error *err)
{
    held_nodes held = {.gaps = gaps};
    for (int i = 0; i < graph->node_count; i++) {
        mr_node *node = graph->nodes[i];
        if (!mr_map_put(&held.by_name, gaps->arena, node->name, node) ||
            !mr_map_put(&held.by_cause, gaps->arena, cause_of(gaps, node), node))
            return mr_no_memory(err);
    }
    bool stale = false;
    for (int i = 0; i < whole->node_count && !stale; i++)
        stale = lacks_effects(&held, whole->nodes[i]);
    if (!stale)
        return MR_OK;
    mr_hazard *hazards = NULL;
    mr_hazard *listed = NULL;
    size_t count = 0;
    size_t listed_count = 0;
    MR_TRY(hazards_under(&hazards, &count, gaps->arena, whole, target, err));
    if (count > 0)
        MR_TRY(hazards_under(&listed, &listed_count, gaps->arena, graph, target, err));
    mr_gap gap = {"import", .remedy = MR_REMEDY_IMPORT_AGAIN};
    for (size_t i = 0; i < count; i++) {
        if (hazards[i].position < 0)
            continue;
        const mr_node *writer = whole->nodes[hazards[i].position];
        const mr_node *own = mr_map_get(&held.by_name, writer->name);
        gap.hazard_count +=
            own ? !is_covered(own, &hazards[i], listed, listed_count) : holds_cause(&held, writer);
    }
    gap.reason = mr_arena_format(gaps->arena,
                                 "writes and views that this version's graph lacks; importing its "
                                 "file again finds %s there",
                                 some_hazards(gaps->arena, gap.hazard_count));
    if (gap.hazard_count > 0)
        mr_gaps_add(gaps, gap);
    return MR_OK;
}

/* A version of an earlier release, or a part made by `extract`, may hold less than its file does.
 * The file is then read again, and what is not checked even so is asked of that graph. */
static mr_status add_from_file(mr_gaps *gaps, const mr_graph *graph, const mr_source *source,
                               const mr_target *target, mr_error *err)
{
    const mr_format *format = mr_format_named(graph->format);
    mr_source borrowed = *source; /* a format of one file adds nothing to it */
    mr_graph *whole = NULL;
    MR_TRY(mr_graph_new(&whole, graph->format, err));
    mr_status status = format->read(whole, &borrowed, "", NULL, err);
    if (status == MR_OK)
        status = mr_graph_finish(whole, err);
    const bool effects = format->effects_on_import;
    for (int i = 0; effects && i < graph->binding_count; i++)
        gaps->failed |= !mr_graph_bind(whole, &graph->bindings[i]);
    if (status == MR_OK)
        status = mr_graph_infer(whole, err);
    if (status == MR_OK)
        status = effects ? add_missed_effects(gaps, graph, whole, target, err)
                         : add_left_out(gaps, graph, whole, target, err);
    if (status == MR_OK && format->gaps)
        status = format->gaps(gaps, whole, source, err);
    mr_graph_free(whole);
    if (status != MR_INVALID && status != MR_UNSUPPORTED && status != MR_LIMIT)
        return status;
    const char *reason = mr_arena_format(
        gaps->arena, "%s that are only in this version's file, which cannot be read: %s",
        effects ? "any writes and views" : "subgraphs", err->message);
    mr_gaps_add(gaps, (mr_gap){effects ? "import" : "subgraph", .reason = reason});
    return MR_OK;
}

static mr_status find_gaps(mr_gaps *gaps, const mr_analysis *analysis, const mr_model_view *model,
                           const mr_source *source, const mr_target *today, mr_error *err)
{
    if (today)
        MR_TRY(add_correction(gaps, analysis, model->graph, today, err));
    const mr_format *format = mr_format_named(model->graph->format);
    const size_t count = gaps->count;
    if (format->gaps && source->count > 0)
        MR_TRY(format->gaps(gaps, model->graph, source, err));
    if ((gaps->lacks_subgraphs || format->effects_on_import) && model->store && source->count > 0) {
        gaps->count = count;
        MR_TRY(add_from_file(gaps, model->graph, source, today ? today : model->target, err));
    }
    MR_TRY(add_target_gaps(gaps, model, err));
    MR_TRY(mr_gaps_add_bodies(gaps, analysis, model, err));
    MR_TRY(add_declarations(gaps, analysis, model, err));
    add_later_opset(gaps, model->graph);
    add_foreign_operators(gaps, model);
    return gaps->failed ? mr_no_memory(err) : MR_OK;
}

/* Rows that another process has just stored are left as they are. */
static mr_status store_rows(const mr_analysis *analysis, const mr_gaps *gaps, mr_error *err)
{
    mr_query insert = mr_query_open(
        analysis->store, "INSERT OR IGNORE INTO gap VALUES (?, ?, ?, ?, ?, ?)", MR_NO_ARGS);
    for (size_t i = 0; i < gaps->count; i++) {
        const mr_gap *gap = &gaps->items[i];
        mr_query_run(&insert, MR_ARGS(mr_int(analysis->id), mr_int((int64_t)i),
                                      mr_string(gap->kind), mr_string(gap->reason),
                                      mr_int(gap->remedy), mr_int(gap->hazard_count)));
    }
    return mr_query_close(&insert, err);
}

mr_status mr_gaps_store(const mr_analysis *analysis, const mr_model_view *model, mr_error *err)
{
    mr_arena arena = {0};
    mr_gaps gaps = {.arena = &arena};
    mr_source stored = {0};
    mr_target *today = NULL;
    mr_status status = model->store ? mr_target_correction(&today, model->target, err) : MR_OK;
    const mr_format *format = mr_format_named(model->graph->format);
    if (status == MR_OK && model->store && (format->gaps || format->effects_on_import))
        status = mr_version_source(&stored, model->store, model->version_id, err);
    if (status == MR_OK)
        status =
            find_gaps(&gaps, analysis, model, model->store ? &stored : model->source, today, err);
    if (status == MR_OK)
        status = store_rows(analysis, &gaps, err);
    mr_target_free(today);
    mr_source_close(&stored);
    mr_arena_free(&arena);
    return status;
}

mr_status mr_gaps_load(mr_gaps *out, const mr_analysis *analysis, mr_error *err)
{
    mr_query q = mr_query_open(analysis->store,
                               "SELECT kind, reason, hazards, remedy FROM gap"
                               " WHERE analysis_id = ?1 ORDER BY ordinal",
                               MR_ARGS(mr_int(analysis->id)));
    while (mr_query_next(&q)) {
        const char *kind = mr_arena_string(out->arena, mr_column_text(&q, 0));
        out->failed |= !kind;
        mr_gaps_add(out, (mr_gap){kind, mr_arena_string(out->arena, mr_column_text(&q, 1)),
                                  mr_column_int(&q, 2), .remedy = (mr_remedy)mr_column_int(&q, 3)});
    }
    return mr_query_finish(&q, out->failed ? mr_no_memory(err) : MR_OK, err);
}

size_t mr_gaps_with_hazards(const mr_gaps *gaps)
{
    size_t count = 0;
    for (size_t i = 0; i < gaps->count; i++)
        count += gaps->items[i].hazard_count > 0;
    return count;
}
