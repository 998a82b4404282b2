/* Gives each writer that has a hazard a copy of its operand, the readers of a bound input a copy
 * of that, or a node that repacks a constant an equal one, and prunes those that are not needed.
 * Copies are added in rounds, because one can change what a guard decides. If hazards
 * appear once the copies are lowered, both steps are repeated against the lowered graph. */
#include "verify/rewrite/fix.h"

#include <string.h>

#include "base/checked.h"
#include "engine/op/op.h"
#include "import/model.h"
#include "verify/hazards/kinds.h"
#include "verify/hazards/operators.h"
#include "verify/rewrite/lower_copies.h"
#include "verify/rewrite/move.h"
#include "verify/rewrite/prune.h"

enum {
    PATIENT_ROUNDS = 4
};

static bool is_new_copy(const mr_candidate *candidate, const mr_node *node)
{
    return node && mr_node_is_copy(node) && node->outputs[0]->id >= candidate->first_new_id;
}

typedef struct site_list {
    mr_copy_site *items;
    size_t count;
    const mr_tensor **boundary; /* inputs of blocks and outputs of the graph */
    size_t boundary_count;
    mr_copy_site *constants;
    size_t constant_count;
    const mr_effect *effects;
    int *use_counts;         /* by tensor id: operands and outputs */
    const mr_node **readers; /* by tensor id: the first */
    mr_arena arena;
} site_list;

static bool count_uses(site_list *sites, const mr_graph *graph)
{
    const size_t count = (size_t)graph->tensor_count;
    sites->use_counts = mr_arena_alloc(&sites->arena, count, sizeof(int));
    sites->readers = (const mr_node **)mr_arena_alloc(&sites->arena, count, sizeof(mr_node *));
    if (!sites->use_counts || !sites->readers)
        return false;
    for (int position = graph->node_count - 1; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        for (int slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot]) {
                sites->use_counts[node->inputs[slot]->id]++;
                sites->readers[node->inputs[slot]->id] = node;
            }
    }
    for (int id = 0; id < graph->block_count; id++)
        for (int i = 0; i < graph->blocks[id]->output_count; i++)
            sites->use_counts[graph->blocks[id]->outputs[i]->id]++;
    return true;
}

static bool add_boundary(site_list *sites, const mr_tensor *tensor)
{
    if (!mr_arena_grow(&sites->arena, (void *)&sites->boundary, sites->boundary_count,
                       sizeof(mr_tensor *)))
        return false;
    sites->boundary[sites->boundary_count++] = tensor;
    return true;
}

/* Adds nothing if the input already has such a copy, which is made before the writer runs. */
static bool add_input(site_list *sites, const mr_candidate *candidate, const mr_tensor *input,
                      const mr_node *writer)
{
    const mr_node *reader = sites->readers[input->id];
    const mr_block *block = input->block;
    int uses = sites->use_counts[input->id];
    for (int i = 0; !block->owner && i < block->output_count; i++)
        uses -= block->outputs[i] == input;
    const bool has_copy = uses == 1 && is_new_copy(candidate, reader) && reader->block == block &&
                          !mr_copy_broadcasts(reader) && !sites->effects[reader->position].bound &&
                          (reader->position < writer->position || writer == block->owner);
    return has_copy || uses == 0 || add_boundary(sites, input);
}

static bool is_returned_twice(const mr_tensor *tensor)
{
    int count = 0;
    for (int i = 0; i < tensor->block->output_count; i++)
        count += tensor->block->outputs[i] == tensor;
    return count > 1;
}

/* For a hazard that is about no operand. Its tensor may be one of the lowered graph. */
static bool add_boundary_sites(site_list *sites, const mr_candidate *candidate, const mr_node *node,
                               int result, mr_repair how)
{
    if (result >= node->output_count)
        return true;
    if (how == MR_REPAIR_COPY_OUTPUT)
        return is_new_copy(candidate, node) || is_returned_twice(node->outputs[result]) ||
               add_boundary(sites, node->outputs[result]);
    const mr_effect *effect = mr_effect_of(&sites->effects[node->position], result);
    return how != MR_REPAIR_COPY ||
           ((!effect->bound || add_input(sites, candidate, effect->bound, node)) &&
            (!effect->updates_carried ||
             add_input(sites, candidate, mr_node_carry(node).inputs[result], node)));
}

/* Adds nothing if the operand already is a copy for this node alone, since a second could do no
 * more. */
static bool add_site(site_list *sites, const mr_candidate *candidate, mr_copy_site site)
{
    const mr_node *node = candidate->graph->nodes[site.position];
    const mr_tensor *operand = node->inputs[site.slot];
    if (!operand)
        return true;
    const mr_node *copy = operand->producer;
    if (is_new_copy(candidate, copy) && sites->use_counts[operand->id] == 1 &&
        copy->block == node->block && (!site.broadcast || mr_copy_broadcasts(copy)))
        return true;
    if (!mr_arena_grow(&sites->arena, (void *)&sites->items, sites->count, sizeof(mr_copy_site)))
        return false;
    sites->items[sites->count++] = site;
    return true;
}

/* The last use of a constant keeps it. */
static bool add_constant_site(site_list *sites, const mr_tensor *constant, mr_copy_site site)
{
    if (sites->use_counts[constant->id] == 1)
        return true;
    sites->use_counts[constant->id]--;
    if (!mr_arena_grow(&sites->arena, (void *)&sites->constants, sites->constant_count,
                       sizeof site))
        return false;
    sites->constants[sites->constant_count++] = site;
    return true;
}

static bool can_enlarge_operand(const mr_graph *graph, const mr_node *node)
{
    const mr_copy_hooks *hooks = mr_format_named(graph->format)->copies;
    return hooks && hooks->broadcast && mr_node_has(node, MR_OP_BROADCASTS) &&
           node->input_count > 1;
}

static bool add_weights_that_are_outputs(site_list *sites, const mr_block *main)
{
    for (int i = 0; i < main->output_count; i++) {
        const mr_tensor *output = main->outputs[i];
        if (!output->producer && mr_is_private_weight(output) && !mr_tensor_is_empty(output) &&
            !add_boundary(sites, output))
            return false;
    }
    return true;
}

static bool add_sites(site_list *sites, const mr_candidate *candidate, const mr_hazard *hazard)
{
    const mr_graph *graph = candidate->graph;
    const mr_repair how = mr_kind_find(hazard->kind)->repair;
    if (hazard->position < 0)
        return how != MR_REPAIR_COPY_OUTPUT || add_weights_that_are_outputs(sites, graph->main);
    const mr_node *writer = graph->nodes[hazard->position];
    mr_copy_site site = {.position = hazard->position, .slot = hazard->slot};
    if (hazard->slot < 0)
        return add_boundary_sites(sites, candidate, writer, hazard->result, how);
    if (how == MR_REPAIR_NONE || mr_node_is_copy(writer))
        return true;
    if (how == MR_REPAIR_OWN_CONSTANT && mr_is_private_weight(writer->inputs[site.slot]))
        return add_constant_site(sites, writer->inputs[site.slot], site);
    if (how == MR_REPAIR_COPY_ALL) {
        /* The finding names only the first operand that cannot be placed. */
        for (; site.slot < writer->input_count; site.slot++)
            if (!add_site(sites, candidate, site))
                return false;
        return true;
    }
    if (how == MR_REPAIR_ENLARGED_COPY && can_enlarge_operand(graph, writer)) {
        /* An exported model takes every size, whatever the version has bound or declared. */
        const mr_tensor *result = writer->outputs[0];
        const bool fixed =
            mr_shape_known(&result->value.shape) && !result->assumed && !graph->binding_count;
        site.broadcast = fixed ? MR_BROADCAST_TO_SHAPE : MR_BROADCAST_LIKE_OPERANDS;
    }
    return add_site(sites, candidate, site);
}

/* Leaves `next` without a graph if no further copy could help. */
static mr_status add_round(mr_candidate *next, const mr_candidate *candidate, mr_error *err)
{
    site_list sites = {0};
    mr_effect *effects = NULL;
    mr_status status = count_uses(&sites, candidate->graph)
                           ? mr_analysis_effects(&effects, &sites.arena, &candidate->analysis,
                                                 candidate->graph, err)
                           : mr_no_memory(err);
    sites.effects = effects;
    for (size_t i = 0; status == MR_OK && i < candidate->hazard_count; i++)
        if (!add_sites(&sites, candidate, &candidate->hazards[i]))
            status = mr_no_memory(err);
    if (status == MR_OK && sites.boundary_count)
        status = mr_candidate_insert_at_boundary(next, candidate, sites.boundary,
                                                 sites.boundary_count, err);
    else if (status == MR_OK && sites.count)
        status = mr_candidate_insert(next, candidate, sites.items, sites.count, err);
    else if (status == MR_OK && sites.constant_count)
        status = mr_candidate_insert_constants(next, candidate, sites.constants,
                                               sites.constant_count, err);
    mr_arena_free(&sites.arena);
    return status;
}

/* A hazard can move on to the next reader of its tensor in each round, until it reaches the last.
 * This gives that one its copy at once; pruning removes it if the guess was wrong. */
static mr_status copy_for_last_readers(mr_candidate *candidate, const mr_criteria *criteria,
                                       mr_error *err)
{
    const mr_graph *graph = candidate->graph;
    site_list sites = {0};
    bool *damaged = mr_arena_alloc(&sites.arena, (size_t)graph->tensor_count, sizeof(bool));
    bool allocated = damaged && count_uses(&sites, graph);
    for (size_t i = 0; allocated && i < candidate->hazard_count; i++) {
        const int slot = candidate->hazards[i].slot;
        if (slot < 0 || mr_kind_find(candidate->hazards[i].kind)->at_load)
            continue;
        const mr_node *writer = graph->nodes[candidate->hazards[i].position];
        if (slot < writer->input_count && writer->inputs[slot])
            damaged[writer->inputs[slot]->id] = true;
    }
    for (int position = graph->node_count - 1; allocated && position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        for (int slot = 0; allocated && slot < node->input_count && !mr_node_is_copy(node);
             slot++) {
            if (!node->inputs[slot] || !damaged[node->inputs[slot]->id])
                continue;
            damaged[node->inputs[slot]->id] = false;
            allocated =
                add_site(&sites, candidate, (mr_copy_site){.position = position, .slot = slot});
        }
    }
    mr_candidate next = {0};
    mr_status status = allocated ? MR_OK : mr_no_memory(err);
    if (status == MR_OK && sites.count)
        status = mr_candidate_insert(&next, candidate, sites.items, sites.count, err);
    if (status == MR_OK && next.graph)
        mr_candidate_replace(candidate, &next);
    mr_candidate_free(&next);
    mr_arena_free(&sites.arena);
    MR_TRY(status);
    return mr_candidate_check(candidate, criteria, err);
}

/* Hazards that the candidate still has afterwards are beyond repair. */
static mr_status repair(mr_candidate *candidate, const mr_criteria *criteria, mr_error *err)
{
    MR_TRY(mr_candidate_check(candidate, criteria, err));
    if (!candidate->hazard_count)
        return MR_OK;
    for (int round = 1; candidate->hazard_count; round++) {
        mr_candidate next = {0};
        const mr_status status = add_round(&next, candidate, err);
        if (status != MR_OK || !next.graph) {
            mr_candidate_free(&next);
            return status;
        }
        mr_candidate_replace(candidate, &next);
        MR_TRY(mr_candidate_check(candidate, criteria, err));
        if (round % PATIENT_ROUNDS == 0)
            MR_TRY(copy_for_last_readers(candidate, criteria, err));
    }
    return mr_prune(candidate, criteria, &(mr_pruning){.is_removable = is_new_copy}, err);
}

static const char *why_beyond_repair(const mr_hazard *hazard, bool lowered)
{
    const mr_kind *kind = mr_kind_find(hazard->kind);
    if (kind->repair == MR_REPAIR_NONE)
        return "no copy repairs this kind of hazard";
    if (kind->repair == MR_REPAIR_ENLARGED_COPY && !hazard->certain)
        return "the result may be larger than any copy of the operand; import the model with "
               "--dim or --shape to settle that";
    if (lowered)
        return "no operator that the format has for a copy makes one here under this target";
    if (hazard->slot < 0 && kind->repair == MR_REPAIR_ENLARGED_COPY)
        return "the result is larger than the input that it is bound to";
    if (hazard->slot < 0 && kind->needed_by == MR_NEEDED_BY_EARLIER_READER)
        return "the new state does not depend on the old, so no edge makes a copy of that run "
               "first";
    if (hazard->slot < 0 && kind->repair == MR_REPAIR_COPY)
        return "the bound input is itself an output, and a copy would need its name";
    return kind->unrepaired ? kind->unrepaired : "a copy of the operand has the same hazard";
}

static mr_status add_obstacle(mr_rewrite *out, const char *kind, const mr_node *writer,
                              const mr_tensor *tensor, const char *reason, mr_error *err)
{
    mr_arena *arena = &out->arena;
    const mr_fix_obstacle obstacle = {
        .kind = mr_arena_string(arena, kind),
        .writer = mr_arena_string(arena, writer ? mr_node_label(writer) : "the caller"),
        .op = mr_arena_string(arena, writer ? writer->op : "no node"),
        .tensor = mr_arena_string(arena, tensor->name),
        .reason = reason};
    if (!obstacle.kind || !obstacle.writer || !obstacle.op || !obstacle.tensor || !reason ||
        !mr_arena_grow(arena, &out->obstacles, out->obstacle_count, sizeof obstacle))
        return mr_no_memory(err);
    out->obstacles[out->obstacle_count++] = obstacle;
    return MR_OK;
}

static mr_status list_obstacles(mr_rewrite *out, const mr_candidate *candidate, bool lowered,
                                mr_error *err)
{
    for (size_t i = 0; i < candidate->hazard_count; i++) {
        const mr_hazard *hazard = &candidate->hazards[i];
        const mr_graph *graph = candidate->graph;
        const mr_node *writer = hazard->position < 0 ? NULL : graph->nodes[hazard->position];
        /* A hazard of the lowered graph has that graph's tensor numbers. */
        const mr_tensor *tensor = !writer || !lowered ? graph->tensors[hazard->tensor_id]
                                                      : mr_hazard_anchor(hazard, writer);
        /* Name the nodes of the original, since the copies that were tried are not stored. */
        while (writer && is_new_copy(candidate, writer) && writer->position + 1 < graph->node_count)
            writer = graph->nodes[writer->position + 1];
        while (is_new_copy(candidate, tensor->producer))
            tensor = tensor->producer->inputs[0];
        MR_TRY(add_obstacle(out, hazard->kind, writer, tensor, why_beyond_repair(hazard, lowered),
                            err));
    }
    return MR_OK;
}

/* A copy is listed with its first reader; one that is only an output, with that name and no slot.
 */
static mr_status list_copy(mr_rewrite *out, const mr_tensor *source, const mr_tensor *result,
                           const mr_node *reader, mr_error *err)
{
    if (!mr_arena_grow(&out->arena, (void *)&out->copies, out->copy_count, sizeof(mr_fix_copy)))
        return mr_no_memory(err);
    int slot = reader ? 0 : -1;
    while (reader && reader->inputs[slot] != result)
        slot++;
    const int64_t size_bytes = mr_array_bytes(&result->value);
    out->copies[out->copy_count++] =
        (mr_fix_copy){.writer = reader ? mr_node_label(reader) : result->name,
                      .slot = slot,
                      .tensor = source->name,
                      .size_bytes = size_bytes};
    if (size_bytes < 0 || out->copied_bytes < 0 ||
        !mr_add(&out->copied_bytes, out->copied_bytes, size_bytes))
        out->copied_bytes = MR_UNKNOWN;
    return MR_OK;
}

static mr_status list_copies(mr_rewrite *out, const mr_candidate *candidate, mr_error *err)
{
    const mr_graph *graph = candidate->graph;
    site_list uses = {0};
    mr_status status = count_uses(&uses, graph) ? MR_OK : mr_no_memory(err);
    for (int position = 0; status == MR_OK && position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        if (is_new_copy(candidate, node))
            status = list_copy(out, node->inputs[0], node->outputs[0],
                               uses.readers[node->outputs[0]->id], err);
    }
    for (int id = candidate->first_new_id; status == MR_OK && id < graph->tensor_count; id++) {
        const mr_tensor *source = NULL;
        if (mr_is_new_constant(candidate, graph->tensors[id]))
            status = mr_candidate_source_of(&source, candidate, graph->tensors[id], err);
        if (source)
            status = list_copy(out, source, graph->tensors[id], uses.readers[id], err);
    }
    mr_arena_free(&uses.arena);
    return status;
}

static mr_status fix_candidate(mr_rewrite *out, mr_candidate *candidate, mr_criteria *criteria,
                               mr_error *err)
{
    MR_TRY(repair(candidate, criteria, err));
    if (!candidate->hazard_count) {
        criteria->lowered = true;
        MR_TRY(repair(candidate, criteria, err));
    }
    if (candidate->hazard_count)
        return list_obstacles(out, candidate, criteria->lowered, err);
    MR_TRY(mr_analysis_effects(&out->effects, &out->arena, &candidate->analysis, candidate->graph,
                               err));
    MR_TRY(list_copies(out, candidate, err));
    out->graph = candidate->graph;
    candidate->graph = NULL;
    return MR_OK;
}

static mr_status fix_under(mr_rewrite *out, const mr_graph *graph, const mr_target *target,
                           const mr_observer *observer, mr_error *err)
{
    *out = (mr_rewrite){0};
    mr_candidate candidate;
    mr_status status = mr_candidate_open(&candidate, graph, target, err);
    if (status == MR_OK)
        status = fix_candidate(out, &candidate,
                               &(mr_criteria){.target = target, .observer = observer}, err);
    mr_store_close(candidate.scratch);
    mr_candidate_free(&candidate);
    return status;
}

mr_status mr_fix_graph(mr_rewrite *out, const mr_graph *graph, const mr_target *target,
                       const mr_observer *observer, mr_error *err)
{
    const mr_target doubting = mr_target_doubting(target);
    mr_status status = fix_under(out, graph, &doubting, observer, err);
    if (!mr_graph_rests_on_declarations(graph) ||
        (status == MR_OK ? out->graph != NULL : status != MR_UNSUPPORTED))
        return status;
    mr_rewrite_free(out);
    status = fix_under(out, graph, target, observer, err);
    out->trusts_declarations = true;
    return status;
}

void mr_fix_update_gaps(mr_loaded_model *loaded, const mr_rewrite *fix)
{
    mr_gaps *gaps = &loaded->gaps;
    size_t left = 0;
    for (size_t i = 0; i < gaps->count; i++) {
        mr_gap gap = gaps->items[i];
        if (gap.remedy == MR_REMEDY_FIX)
            gap.command = NULL;
        if (gap.remedy != MR_REMEDY_FIX || fix->trusts_declarations)
            gaps->items[left++] = gap;
    }
    gaps->count = left;
}

/* Whether a version that is clean under the given target runs or exports otherwise under its own.
 */
static mr_status target_matters(bool *out, const mr_loaded_model *loaded, mr_error *err)
{
    mr_loaded_model *own = NULL;
    MR_TRY(mr_loaded_open(&own, loaded->store, &loaded->version, &(mr_load_options){0}, err));
    const bool differs = strcmp(own->target->definition, loaded->target->definition) != 0;
    const mr_status status = differs ? mr_loaded_analyse(own, false, err) : MR_OK;
    *out = differs && (own->hazard_count || mr_graph_has_copies(loaded->graph));
    mr_loaded_close(own);
    return status;
}

/* The faults that the plan of an export would still have are obstacles. */
static mr_status list_plan_faults(mr_rewrite *out, const mr_loaded_model *loaded, mr_error *err)
{
    mr_arena *arena = &out->arena;
    const mr_model_view repaired = mr_loaded_view(loaded, out->graph);
    mr_plan_verdict plan;
    MR_TRY(mr_model_check_plan(&plan, arena, &repaired, err));
    if (plan.count == 0)
        return MR_OK;
    *out = (mr_rewrite){.graph = out->graph, .arena = out->arena};
    for (const mr_finding *f = plan.faults; f < plan.faults + plan.count; f++) {
        const char *reason =
            f->advice
                ? mr_arena_format(arena, "%s; %s", f->summary, f->advice)
                : mr_arena_format(arena, "%s; the offsets cannot be changed here, so plan %s anew",
                                  f->summary, plan.name);
        MR_TRY(add_obstacle(out, f->kind, f->node, f->tensor, reason, err));
    }
    mr_graph_free(out->graph);
    out->graph = NULL;
    return MR_OK;
}

mr_status mr_fix_model(mr_rewrite *out, mr_loaded_model *loaded, bool dry_run,
                       const mr_observer *observer, mr_error *err)
{
    MR_TRY(mr_fix_graph(out, loaded->graph, loaded->target, observer, err));
    if (out->graph) {
        bool infers_views = false;
        MR_TRY(mr_move_tensors(out, &infers_views, loaded, err));
        MR_TRY(list_plan_faults(out, loaded, err));
        if (infers_views && out->move_count > 0)
            mr_notice(observer, "the file does not say what its views show, so each is taken to "
                                "show what was last put in its bytes; verify the repair against "
                                "the model's own outputs");
    }
    out->changed = out->copy_count + out->move_count > 0;
    if (out->graph && !out->changed && loaded->store)
        MR_TRY(target_matters(&out->changed, loaded, err));
    return mr_rewrite_finish(out, loaded, MR_BY_FIX, dry_run, err);
}
