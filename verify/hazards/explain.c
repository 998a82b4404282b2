/* An explanation follows the written tensor and the damaged one back through their views to the
 * node that defined both, and then names the writer and whoever needs the old contents. */
#include "verify/hazards/explain.h"

#include <stdlib.h>
#include <string.h>

#include "engine/graph/entry.h"
#include "import/model.h"
#include "repo/db.h"
#include "verify/hazards/sharing.h"

enum {
    MAX_VIEWS_SHOWN = 8, /* from each of the two tensors */
    MAX_EVENTS = 2 * (MAX_VIEWS_SHOWN + 1) + 4
};

typedef struct ancestry {
    const mr_tensor *root;
    const mr_tensor *base; /* NULL for the root */
} ancestry;

typedef struct explainer {
    mr_arena *arena;
    const mr_graph *graph;
    const mr_target *target;
    const mr_kind *kind; /* of the hazard at hand */
    mr_effect *effects;
    ancestry *ancestry; /* by tensor */
    mr_event events[MAX_EVENTS];
    size_t event_count;
    bool out_of_memory;
} explainer;

static const char *kept(explainer *t, const char *text)
{
    t->out_of_memory |= !text;
    return text ? text : "";
}

#define SAY(t, ...) kept((t), mr_arena_format((t)->arena, __VA_ARGS__))

static void add_event(explainer *t, mr_event_role role, const mr_node *node, const char *what)
{
    const char *who = node ? mr_node_label(node) : "the caller";
    for (size_t i = 0; i < t->event_count; i++)
        if (t->events[i].node == node && strcmp(t->events[i].what, what) == 0)
            return;
    t->events[t->event_count++] = (mr_event){role, node, who, what};
}

static void explain_definition(explainer *t, const mr_tensor *tensor)
{
    const char *name = tensor->name;
    if (tensor->producer) {
        add_event(t, MR_EVENT_DEFINES, tensor->producer, SAY(t, "writes %s", name));
    } else if (tensor->role == MR_ROLE_CONSTANT) {
        const mr_event holds = {MR_EVENT_DEFINES, NULL, "the model",
                                SAY(t, "holds the weight %s", name)};
        t->events[t->event_count++] = holds;
    } else {
        add_event(t, MR_EVENT_DEFINES,
                  mr_block_is_entry(tensor->block) ? NULL : tensor->block->owner,
                  SAY(t, "gives %s", name));
    }
}

/* A view's base is older than it is; a placed tensor's base is the Concat's result. */
static bool is_placed(const mr_tensor *tensor, const mr_tensor *base)
{
    return base->producer && tensor->producer &&
           base->producer->position > tensor->producer->position;
}

static void explain_views(explainer *t, const mr_tensor *tensor)
{
    for (int shown = 0; t->ancestry[tensor->id].base; shown++) {
        const mr_tensor *base = t->ancestry[tensor->id].base;
        const bool last = shown == MAX_VIEWS_SHOWN - 1 && t->ancestry[base->id].base;
        const char *further =
            last ? SAY(t, ", which more views link to %s", t->ancestry[base->id].root->name) : "";
        if (is_placed(tensor, base))
            add_event(t, MR_EVENT_SHARES, base->producer,
                      SAY(t, "has %s placed inside %s%s", tensor->name, base->name, further));
        else
            add_event(t, MR_EVENT_SHARES, tensor->producer,
                      SAY(t, "makes %s a view of %s%s", tensor->name, base->name, further));
        if (last || shown == MAX_VIEWS_SHOWN)
            return;
        tensor = base;
    }
}

/* The tensor whose contents `tensor` shows: its root, or the part of a Concat that it is in. */
static const mr_tensor *origin_of(const explainer *t, const mr_tensor *tensor)
{
    const mr_tensor *root = t->ancestry[tensor->id].root;
    for (int step = 0; step < MAX_VIEWS_SHOWN && t->ancestry[tensor->id].base; step++) {
        if (is_placed(tensor, t->ancestry[tensor->id].base))
            return tensor;
        tensor = t->ancestry[tensor->id].base;
    }
    return root;
}

/* What is wrong with a write that harms nobody but the writer, as the end of a sentence. */
static const char *own_harm(explainer *t, mr_finding *finding)
{
    const mr_node *node = finding->node;
    const mr_effect *effect = &t->effects[node->position];
    if (t->kind->repair == MR_REPAIR_ENLARGED_COPY) {
        const mr_array result = node->output_count > 0 && node->outputs[0] ? node->outputs[0]->value
                                                                           : mr_array_unknown();
        return SAY(t, ", a %s, with a %s", mr_array_label(&finding->tensor->value).text,
                   mr_array_label(&result).text);
    }
    if (t->kind->needed_by != MR_NEEDED_BY_WRITER)
        return t->kind->harm ? t->kind->harm : "";
    if (effect->kind == MR_EFFECT_TAKE)
        return SAY(t, ", and then needs %s as another operand", finding->victim->name);
    if (effect->vouched || !mr_operand_is_read_elsewhere(node, finding->slot))
        return SAY(t, " while reading %s at other positions", finding->victim->name);
    finding->advice = SAY(t,
                          "the %s would overwrite a copy as well; if its kernel is made to work in "
                          "place, add \"vouch\": true to the rule",
                          node->op);
    return " while reading it at other positions";
}

/* The node whose body, around the writer, has the victim as an output; NULL for the caller. */
static const mr_node *owner_expecting(const mr_finding *finding)
{
    for (const mr_block *body = finding->node->block; !mr_block_is_entry(body);
         body = body->owner->block)
        for (int i = 0; i < body->output_count; i++)
            if (body->outputs[i] == finding->victim)
                return body->owner;
    return NULL;
}

static bool needs_reader(const mr_kind *kind)
{
    return kind->needed_by == MR_NEEDED_BY_LATER_READER ||
           kind->needed_by == MR_NEEDED_BY_EARLIER_READER;
}

static const char *need_text(explainer *t, const mr_finding *finding)
{
    const mr_node *later = t->kind->needed_by == MR_NEEDED_BY_LATER_READER ? finding->reader : NULL;
    const char *victim = finding->victim->name;
    if (later && later->position <= finding->node->position)
        return SAY(t, "needs %s again in the loop's next round", victim);
    const char *need = t->kind->need;
    const int before = (int)strcspn(need, "%");
    return SAY(t, "%.*s%s%s%s", before, need, victim, need[before] ? need + before + 1 : "",
               later && later->last_position > later->position ? ", itself or in a body" : "");
}

/* Adds whoever needs the victim, and gives that as the end of a sentence. */
static const char *explain_need(explainer *t, const mr_finding *finding)
{
    if (!t->kind->need)
        return "";
    const char *victim = finding->victim->name;
    const bool next_run = t->kind->needed_by == MR_NEEDED_BY_NEXT_RUN;
    const mr_node *node = needs_reader(t->kind) ? finding->reader
                          : next_run            ? NULL
                                                : owner_expecting(finding);
    const char *who = node ? mr_node_label(node) : next_run ? "the next run" : "the caller";
    const mr_event need = {MR_EVENT_NEEDS, node, who, need_text(t, finding)};
    t->events[t->event_count++] = need;
    const char *sharing =
        finding->victim == finding->tensor ? "" : SAY(t, ", which shares memory with %s", victim);
    return SAY(t, "%s, but %s %s", sharing, need.who, need.what);
}

/* A reader in a loop's next round comes after the writer, wherever it stands. */
static int64_t time_of(const mr_event *event, const mr_kind *kind)
{
    if (event->role == MR_EVENT_NEEDS && kind->needed_by != MR_NEEDED_BY_EARLIER_READER)
        return INT64_MAX;
    return event->node ? 4 * (int64_t)event->node->position + event->role : -1;
}

static void keep_events(explainer *t, mr_finding *finding)
{
    mr_event *sorted = mr_arena_alloc(t->arena, t->event_count, sizeof *sorted);
    t->out_of_memory |= !sorted;
    for (size_t count = 0; sorted && count < t->event_count; count++) {
        size_t at = count;
        for (; at > 0 && time_of(&sorted[at - 1], t->kind) > time_of(&t->events[count], t->kind);
             at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = t->events[count];
    }
    finding->events = sorted;
    finding->event_count = sorted ? t->event_count : 0;
    t->event_count = 0;
}

/* A PyTorch model is made anew from its Python, so that is where a repair lasts. */
static void advise_python(explainer *t, mr_finding *finding)
{
    const char *source = mr_node_string(finding->node, "source", NULL);
    const char *code = mr_node_string(finding->node, "code", NULL);
    const char *change = t->kind->python_advice;
    if (!change)
        change = "use the operator's out-of-place form, or clone() the tensor first";
    finding->advice = SAY(t, "in the Python, %s", change);
    if (!source)
        return;
    finding->source = code ? SAY(t, "%s: %s", source, code) : source;
    finding->summary = SAY(t, "%s See %s.", finding->summary, source);
}

static mr_status explain(mr_finding *finding, explainer *t, mr_error *err)
{
    const mr_node *node = finding->node;
    const mr_effect *effect = node ? &t->effects[node->position] : NULL;
    if (!effect || effect->rule < 1 || (size_t)effect->rule > t->target->rule_count ||
        finding->slot >= node->input_count)
        return mr_analysis_damaged(err);
    t->kind = mr_kind_find(finding->kind);
    finding->rule = SAY(t, "rule %d of target %s", effect->rule, t->target->name);
    finding->when = t->target->rules[effect->rule - 1].when;
    if (!finding->reader && needs_reader(t->kind))
        return mr_analysis_damaged(err);

    explain_definition(t, origin_of(t, finding->tensor));
    explain_views(t, finding->tensor);
    explain_views(t, finding->victim);
    const char *name = finding->tensor->name;
    const char *action = effect->kind == MR_EFFECT_PLACE
                             ? SAY(t, "needs %s inside its result", name)
                         : effect->kind == MR_EFFECT_TAKE ? SAY(t, "takes %s", name)
                                                          : SAY(t, "overwrites %s", name);
    action = SAY(t, "%s%s", action, own_harm(t, finding));
    add_event(t, MR_EVENT_WRITES, node, action);
    finding->summary =
        SAY(t, "%s (%s) %s%s.", mr_node_label(node), node->op, action, explain_need(t, finding));
    if (mr_format_named(t->graph->format)->repaired_in_python)
        advise_python(t, finding);
    keep_events(t, finding);
    return MR_OK;
}

/* The plan's check has written the sentence already. */
static mr_status explain_plan_fault(mr_finding *finding, explainer *t, const mr_analysis *analysis,
                                    mr_error *err)
{
    mr_query q = mr_query_open(
        analysis->store,
        "SELECT explanation FROM plan_fault WHERE (analysis_id, kind, tensor_id) = (?1, ?2, ?3)",
        MR_ARGS(mr_int(analysis->id), mr_string(finding->kind), mr_int(finding->tensor->id)));
    finding->summary = mr_query_next(&q) ? SAY(t, "%s", mr_column_text(&q, 0)) : "";
    return mr_query_close(&q, err);
}

static const mr_tensor *tensor_in(mr_query *row, int column, const mr_graph *graph)
{
    const int64_t id = mr_column_int(row, column);
    return id >= 0 && id < graph->tensor_count ? graph->tensors[id] : NULL;
}

static mr_status read_ancestry(explainer *t, const mr_analysis *analysis, mr_error *err)
{
    const mr_graph *graph = t->graph;
    t->ancestry = mr_arena_alloc(t->arena, (size_t)graph->tensor_count, sizeof *t->ancestry);
    if (!t->ancestry)
        return mr_no_memory(err);
    for (int id = 0; id < graph->tensor_count; id++)
        t->ancestry[id].root = graph->tensors[id];
    mr_status status = MR_OK;
    mr_query q = mr_query_open(analysis->store,
                               "SELECT tensor_id, root_id, base_id FROM placement "
                               "WHERE analysis_id = ?1 AND base_id IS NOT NULL",
                               MR_ARGS(mr_int(analysis->id)));
    while (status == MR_OK && mr_query_next(&q)) {
        const mr_tensor *tensor = tensor_in(&q, 0, graph);
        const ancestry found = {tensor_in(&q, 1, graph), tensor_in(&q, 2, graph)};
        if (tensor && found.root && found.base)
            t->ancestry[tensor->id] = found;
        else
            status = mr_analysis_damaged(err);
    }
    return mr_query_finish(&q, status, err);
}

mr_status mr_hazards_explain(mr_finding **out, mr_arena *arena, const mr_hazard *hazards,
                             size_t count, const mr_analysis *analysis, const mr_graph *graph,
                             const mr_target *target, mr_error *err)
{
    *out = mr_arena_alloc(arena, count, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    if (count == 0)
        return MR_OK;
    explainer t = {.arena = arena, .graph = graph, .target = target};
    MR_TRY(mr_analysis_effects(&t.effects, arena, analysis, graph, err));
    MR_TRY(read_ancestry(&t, analysis, err));
    for (size_t i = 0; i < count; i++) {
        const mr_hazard *hazard = &hazards[i];
        mr_finding *finding = &(*out)[i];
        *finding = (mr_finding){
            .kind = hazard->kind,
            .node = hazard->position < 0 ? NULL : graph->nodes[hazard->position],
            .slot = hazard->slot,
            .tensor = graph->tensors[hazard->tensor_id],
            .victim = graph->tensors[hazard->victim_id],
            .reader = hazard->reader_position < 0 ? NULL : graph->nodes[hazard->reader_position],
            .certain = hazard->certain,
        };
        MR_TRY(hazard->slot < 0 ? explain_plan_fault(finding, &t, analysis, err)
                                : explain(finding, &t, err));
    }
    return t.out_of_memory ? mr_no_memory(err) : MR_OK;
}
