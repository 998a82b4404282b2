/* Repair in two movements: give each writer that has a hazard a copy of its operand, in rounds
 * because a copy can change what a guard decides, and then prune the copies that proved needless.
 * If the result has hazards once its copies are spelled, both are repeated to that standard. */
#include "verify/rewrite/fix.h"

#include <string.h>

#include "base/checked.h"
#include "verify/rewrite/clone.h"
#include "verify/rewrite/commit.h"
#include "verify/rewrite/lower_copies.h"
#include "verify/rewrite/prune.h"

enum {
    BROADCASTING_SINCE = 7
};

bool mr_node_broadcasts(const mr_node *node)
{
    static const char *const ops[] = {
        "Add",        "And",         "BitShift", "BitwiseAnd", "BitwiseOr",
        "BitwiseXor", "Div",         "Equal",    "Greater",    "GreaterOrEqual",
        "Less",       "LessOrEqual", "Max",      "Mean",       "Min",
        "Mod",        "Mul",         "Or",       "PRelu",      "Pow",
        "Sub",        "Sum",         "Where",    "Xor"};
    for (size_t i = 0; i < MR_COUNT(ops); i++)
        if (mr_node_is(node, ops[i]))
            return node->opset >= BROADCASTING_SINCE && node->input_count > 1;
    return false;
}

static bool is_new_copy(const mr_draft *draft, const mr_node *node)
{
    return node && mr_node_is_copy(node) && node->outputs[0]->id >= draft->first_new_id;
}

static bool is_kind(const mr_hazard *hazard, const char *kind)
{
    return strcmp(hazard->kind, kind) == 0;
}

typedef struct site_list {
    mr_copy_site *items;
    size_t count;
    mr_arena arena;
} site_list;

/* Adds nothing if the operand already is such a copy, since a second could do no more. */
static bool add_site(site_list *sites, const mr_draft *draft, mr_copy_site site)
{
    const mr_tensor *operand = draft->graph->nodes[site.position]->inputs[site.slot];
    if (!operand)
        return true;
    const mr_node *copy = operand->producer;
    if (is_new_copy(draft, copy) && (!site.broadcast || mr_copy_broadcasts(copy)))
        return true;
    if (!mr_arena_grow(&sites->arena, (void *)&sites->items, sites->count, sizeof(mr_copy_site)))
        return false;
    sites->items[sites->count++] = site;
    return true;
}

static bool add_sites(site_list *sites, const mr_draft *draft, const mr_hazard *hazard)
{
    const mr_graph *graph = draft->graph;
    const mr_node *writer = graph->nodes[hazard->position];
    mr_copy_site site = {.position = hazard->position, .slot = hazard->slot};
    if (mr_node_is_copy(writer))
        return true;
    if (is_kind(hazard, "placement-conflict")) {
        /* The finding names only the first operand that cannot be placed. */
        for (; site.slot < writer->input_count; site.slot++)
            if (!add_site(sites, draft, site))
                return false;
        return true;
    }
    if (is_kind(hazard, "does-not-fit") && mr_node_broadcasts(writer)) {
        /* An exported model takes every size, whatever the version has bound. */
        const bool fixed =
            mr_shape_known(&writer->outputs[0]->value.shape) && !graph->binding_count;
        site.broadcast = fixed ? MR_BROADCAST_TO_SHAPE : MR_BROADCAST_LIKE_OPERANDS;
    }
    return add_site(sites, draft, site);
}

/* Leaves `next` without a graph if no further copy could help. */
static mr_status add_round(mr_draft *next, const mr_draft *draft, mr_error *err)
{
    site_list sites = {0};
    mr_status status = MR_OK;
    for (size_t i = 0; status == MR_OK && i < draft->hazard_count; i++)
        if (!add_sites(&sites, draft, &draft->hazards[i]))
            status = mr_no_memory(err);
    if (status == MR_OK && sites.count)
        status = mr_draft_insert(next, draft, sites.items, sites.count, err);
    mr_arena_free(&sites.arena);
    return status;
}

/* Hazards that the draft still has afterwards are beyond repair. */
static mr_status repair(mr_draft *draft, const mr_standard *standard, mr_error *err)
{
    MR_TRY(mr_draft_check(draft, standard, err));
    if (!draft->hazard_count)
        return MR_OK;
    while (draft->hazard_count) {
        mr_draft next = {0};
        const mr_status status = add_round(&next, draft, err);
        if (status != MR_OK || !next.graph) {
            mr_draft_free(&next);
            return status;
        }
        mr_draft_replace(draft, &next);
        MR_TRY(mr_draft_check(draft, standard, err));
    }
    return mr_prune(draft, standard, &(mr_pruning){.is_candidate = is_new_copy}, err);
}

static const char *why_beyond_repair(const mr_hazard *hazard, bool spelled)
{
    if (is_kind(hazard, "does-not-fit") && !hazard->certain)
        return "the result may be larger than any copy of the operand; import the model with "
               "--dim or --shape to settle that";
    if (spelled)
        return "neither Slice, Concat nor Identity makes a copy here under this target";
    if (is_kind(hazard, "operand-overlap"))
        return "it reads its operand where it has already written, and would do so in a copy";
    return is_kind(hazard, "does-not-fit") ? "no copy of the operand has room for the result"
                                           : "a copy of the operand has the same hazard";
}

static mr_status list_obstacles(mr_fix *out, const mr_draft *draft, bool spelled, mr_error *err)
{
    mr_arena *arena = &out->arena;
    out->obstacles = mr_arena_alloc(arena, draft->hazard_count, sizeof(mr_fix_obstacle));
    if (!out->obstacles)
        return mr_no_memory(err);
    for (size_t i = 0; i < draft->hazard_count; i++) {
        const mr_hazard *hazard = &draft->hazards[i];
        const mr_node *writer = draft->graph->nodes[hazard->position];
        const mr_tensor *tensor = writer->inputs[mr_node_is_copy(writer) ? 0 : hazard->slot];
        /* The user knows nothing of the copies that were tried. */
        while (is_new_copy(draft, writer))
            writer = draft->graph->nodes[writer->position + 1];
        while (is_new_copy(draft, tensor->producer))
            tensor = tensor->producer->inputs[0];
        const mr_fix_obstacle obstacle = {.kind = mr_arena_string(arena, hazard->kind),
                                          .writer = mr_arena_string(arena, mr_node_label(writer)),
                                          .op = mr_arena_string(arena, writer->op),
                                          .tensor = mr_arena_string(arena, tensor->name),
                                          .reason = why_beyond_repair(hazard, spelled)};
        if (!obstacle.kind || !obstacle.writer || !obstacle.op || !obstacle.tensor)
            return mr_no_memory(err);
        out->obstacles[out->obstacle_count++] = obstacle;
    }
    return MR_OK;
}

static mr_status list_copies(mr_fix *out, const mr_draft *draft, mr_error *err)
{
    const mr_graph *graph = draft->graph;
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        for (int slot = 0; slot < node->input_count && !mr_node_is_copy(node); slot++) {
            const mr_tensor *operand = node->inputs[slot];
            if (!operand || !is_new_copy(draft, operand->producer))
                continue;
            if (!mr_arena_grow(&out->arena, (void *)&out->copies, out->copy_count,
                               sizeof(mr_fix_copy)))
                return mr_no_memory(err);
            const int64_t size_bytes = mr_array_bytes(&operand->value);
            out->copies[out->copy_count++] =
                (mr_fix_copy){.writer = mr_node_label(node),
                              .slot = slot,
                              .tensor = operand->producer->inputs[0]->name,
                              .size_bytes = size_bytes};
            if (size_bytes < 0 || out->copied_bytes < 0 ||
                !mr_add(&out->copied_bytes, out->copied_bytes, size_bytes))
                out->copied_bytes = MR_UNKNOWN;
        }
    }
    return MR_OK;
}

static mr_status fix_draft(mr_fix *out, mr_draft *draft, mr_standard *standard, mr_error *err)
{
    MR_TRY(repair(draft, standard, err));
    if (!draft->hazard_count) {
        standard->spelled = true;
        MR_TRY(repair(draft, standard, err));
    }
    if (draft->hazard_count)
        return list_obstacles(out, draft, standard->spelled, err);
    MR_TRY(mr_analysis_effects(&out->effects, &out->arena, &draft->analysis, draft->graph, err));
    MR_TRY(list_copies(out, draft, err));
    out->graph = draft->graph;
    draft->graph = NULL;
    return MR_OK;
}

mr_status mr_fix_graph(mr_fix *out, const mr_graph *graph, const mr_target *target,
                       const mr_observer *observer, mr_error *err)
{
    *out = (mr_fix){0};
    mr_draft draft;
    mr_status status = mr_draft_open(&draft, graph, target, err);
    if (status == MR_OK)
        status =
            fix_draft(out, &draft, &(mr_standard){.target = target, .observer = observer}, err);
    mr_store_close(draft.scratch);
    mr_draft_free(&draft);
    return status;
}

static mr_status count_hazards(size_t *out, const mr_loaded_model *loaded, const mr_target *target,
                               mr_arena *arena, mr_error *err)
{
    mr_analysis analysis;
    mr_hazard *hazards = NULL;
    MR_TRY(mr_analyse_apart(&analysis, loaded->graph, target, loaded->version.model,
                            loaded->version.number, err));
    const mr_status status = mr_analysis_hazards(&hazards, out, arena, &analysis, err);
    mr_store_close(analysis.store);
    return status;
}

/* Whether a version that is clean under the model's target fares otherwise under its own. */
static mr_status target_matters(bool *out, const mr_loaded_model *loaded, mr_arena *arena,
                                mr_error *err)
{
    mr_text definition = {0};
    mr_target *own = NULL;
    size_t hazard_count = 0;
    mr_status status =
        mr_store_target_definition(&definition, loaded->store, loaded->version.target_id, err);
    const bool differs = strcmp(mr_text_string(&definition), loaded->target->definition) != 0;
    if (status == MR_OK && differs)
        status = mr_target_parse(&own, mr_text_string(&definition), loaded->label, err);
    if (status == MR_OK && differs)
        status = count_hazards(&hazard_count, loaded, own, arena, err);
    *out = differs && (hazard_count || mr_graph_has_copies(loaded->graph));
    mr_target_free(own);
    mr_text_free(&definition);
    return status;
}

mr_status mr_fix_model(mr_fix *out, mr_loaded_model *loaded, bool dry_run,
                       const mr_observer *observer, mr_error *err)
{
    MR_TRY(mr_fix_graph(out, loaded->graph, loaded->target, observer, err));
    out->version = loaded->version;
    out->changed = out->copy_count > 0;
    if (out->graph && !out->changed && loaded->store)
        MR_TRY(target_matters(&out->changed, loaded, &out->arena, err));
    if (!out->changed)
        return MR_OK;
    MR_TRY(mr_prove_same(&out->unproved, &out->arena, loaded, out->graph, out->effects, err));
    out->proved = !out->unproved;
    if (dry_run)
        return MR_OK;
    return mr_adopt(&out->version, loaded, out->graph, loaded->version.model, MR_BY_FIX, err);
}

void mr_fix_free(mr_fix *fix)
{
    mr_graph_free(fix->graph);
    mr_arena_free(&fix->arena);
    *fix = (mr_fix){0};
}

mr_status mr_insert_copy(mr_graph **out, const mr_graph *graph, int position, int slot,
                         mr_error *err)
{
    if (position < 0 || position >= graph->node_count || slot < 0 ||
        slot >= graph->nodes[position]->input_count || !graph->nodes[position]->inputs[slot])
        return mr_fail(err, MR_INVALID, "node %d has no operand %d", position, slot);
    mr_draft draft;
    mr_draft next = {0};
    mr_status status = mr_draft_open(&draft, graph, NULL, err);
    if (status == MR_OK)
        status = mr_draft_insert(&next, &draft, &(mr_copy_site){.position = position, .slot = slot},
                                 1, err);
    if (status == MR_OK) {
        *out = next.graph;
        next.graph = NULL;
    }
    mr_store_close(draft.scratch);
    mr_draft_free(&next);
    mr_draft_free(&draft);
    return status;
}
