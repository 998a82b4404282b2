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
    MAX_EVENTS = 2 * (MAX_VIEWS_SHOWN + 1) + 5
};

typedef struct ancestry {
    const mr_tensor *root;
    const mr_tensor *base; /* NULL for the root */
    struct ancestry *next; /* under another root, which a body may hand through */
} ancestry;

typedef struct explainer {
    mr_arena *arena;
    const mr_graph *graph;
    const mr_target *target;
    const mr_hazard *hazard; /* the one at hand, with its kind and effect */
    const mr_kind *kind;
    const mr_effect *effect;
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

static const ancestry *ancestry_of(const explainer *t, const mr_tensor *tensor)
{
    for (const ancestry *found = &t->ancestry[tensor->id]; found; found = found->next)
        if (found->root->id == t->hazard->root_id)
            return found;
    return &t->ancestry[tensor->id];
}

static const mr_effect *effect_making(const explainer *t, const mr_tensor *tensor)
{
    return mr_effect_of(&t->effects[tensor->producer->position], tensor->slot);
}

static void explain_definition(explainer *t, const mr_tensor *tensor)
{
    const char *name = tensor->name;
    if (tensor->producer && t->effects[tensor->producer->position].kind == MR_EFFECT_FOLD) {
        add_event(t, MR_EVENT_DEFINES, tensor->producer,
                  SAY(t, "is folded into the weight %s when the model is loaded", name));
    } else if (tensor->producer && effect_making(t, tensor)->kind == MR_EFFECT_OVERWRITE &&
               t->hazard->slot < 0) {
        add_event(t, MR_EVENT_DEFINES, tensor->producer,
                  SAY(t, "writes %s over %s", name,
                      mr_effect_tensor(effect_making(t, tensor), tensor->producer)->name));
    } else if (tensor->producer) {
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

/* A view's base is older than it is or in its body; a placed tensor's is the Concat's result. */
static bool is_placed(const mr_tensor *tensor, const mr_tensor *base)
{
    return base->producer && tensor->producer &&
           base->producer->position > tensor->producer->last_position;
}

static void explain_views(explainer *t, const mr_tensor *tensor)
{
    for (int shown = 0; ancestry_of(t, tensor)->base; shown++) {
        const mr_tensor *base = ancestry_of(t, tensor)->base;
        const bool last = shown == MAX_VIEWS_SHOWN - 1 && ancestry_of(t, base)->base;
        const char *further =
            last ? SAY(t, ", which more views link to %s", ancestry_of(t, base)->root->name) : "";
        if (is_placed(tensor, base))
            add_event(t, MR_EVENT_SHARES, base->producer,
                      SAY(t, "has %s placed inside %s%s", tensor->name, base->name, further));
        else if (tensor->producer && effect_making(t, tensor)->kind == MR_EFFECT_PASS)
            add_event(t, MR_EVENT_SHARES, tensor->producer,
                      SAY(t, "can hand %s through as %s%s", base->name, tensor->name, further));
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
    const mr_tensor *root = ancestry_of(t, tensor)->root;
    for (int step = 0; step < MAX_VIEWS_SHOWN && ancestry_of(t, tensor)->base; step++) {
        if (is_placed(tensor, ancestry_of(t, tensor)->base))
            return tensor;
        tensor = ancestry_of(t, tensor)->base;
    }
    return root;
}

/* What is wrong with a write that harms nobody but the writer, as the end of a sentence. */
static const char *own_harm(explainer *t, mr_finding *finding)
{
    const mr_node *node = finding->node;
    const mr_effect *effect = t->effect;
    const int index = t->hazard->result;
    if (t->kind->repair == MR_REPAIR_ENLARGED_COPY) {
        const mr_tensor *made = index < node->output_count ? node->outputs[index] : NULL;
        const mr_array result = made ? made->value : mr_array_unknown();
        return SAY(t, ", a %s, with a %s", mr_array_label(&finding->tensor->value).text,
                   mr_array_label(&result).text);
    }
    if (t->kind->needed_by != MR_NEEDED_BY_WRITER)
        return t->kind->harm ? t->kind->harm : "";
    if (effect->kind == MR_EFFECT_TAKE)
        return SAY(t, ", and then needs %s as another operand", finding->victim->name);
    if (finding->tensor->block->owner == node)
        return SAY(t, ", but has still to read %s as a later output of its body",
                   finding->victim->name);
    if (finding->slot < 0 || effect->vouched ||
        !mr_operand_is_read_elsewhere(node, finding->slot, index))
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
    if (t->kind->repair == MR_REPAIR_COPY_OUTPUT && finding->victim == finding->tensor)
        return "expects memory that no input, weight or other output has";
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
    if (!event->node)
        return -1;
    /* A node hands a tensor through once its bodies have run. */
    return event->role == MR_EVENT_SHARES ? 4 * (int64_t)event->node->last_position + event->role +
                                                (event->node->last_position > event->node->position)
                                          : 4 * (int64_t)event->node->position + event->role;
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

/* Gives the node's place in the Python, or NULL if its file has none. */
static const char *quote_source(explainer *t, mr_finding *finding, const mr_node *node)
{
    const char *source = mr_node_string(node, "source", NULL);
    const char *code = mr_node_string(node, "code", NULL);
    finding->source = source && code ? SAY(t, "%s: %s", source, code) : source;
    return source;
}

/* A PyTorch model is made anew from its Python, so that is where a repair lasts. */
static void advise_python(explainer *t, mr_finding *finding)
{
    const char *source = quote_source(t, finding, finding->node);
    const char *change = t->kind->python_advice;
    if (!change)
        change = "use the operator's out-of-place form, or clone() the tensor first";
    finding->advice = SAY(t, "in the Python, %s", change);
    if (source)
        finding->summary = SAY(t, "%s See %s.", finding->summary, source);
}

static bool is_about_output(const explainer *t)
{
    return t->kind->repair == MR_REPAIR_COPY_OUTPUT;
}

static void cite_rule(explainer *t, mr_finding *finding, int rule)
{
    finding->rule = SAY(t, "rule %d of target %s", rule, t->target->name);
    finding->when = t->target->rules[rule - 1].when;
}

/* What in the target makes the hazard: a key of its own, or a rule. */
static void name_rule(explainer *t, mr_finding *finding)
{
    const mr_target *target = t->target;
    const mr_effect *effect = t->effect;
    const mr_node *loop = finding->slot < 0 ? finding->tensor->block->owner : NULL;
    const mr_carry carry = loop ? mr_node_carry(loop) : (mr_carry){0};
    for (int i = 0; i < carry.count && i < loop->output_count; i++)
        if (carry.inputs[i] == finding->tensor)
            effect = mr_effect_of(&t->effects[loop->position], i);
    if (is_about_output(t)) {
        finding->rule = SAY(t, "distinct_outputs of target %s", target->name);
    } else if (effect->rule >= 1 && (size_t)effect->rule <= target->rule_count) {
        cite_rule(t, finding, effect->rule);
    } else {
        finding->rule = SAY(t, "bound by target %s", target->name);
    }
}

static const char *action_of(explainer *t, const mr_finding *finding)
{
    const mr_node *node = finding->node;
    const char *name = finding->tensor->name;
    if (is_about_output(t))
        return SAY(t, "gives %s as an output", name);
    if (finding->tensor->block->owner == node)
        return SAY(t, "writes the next value of %s back over it", name);
    if (t->effect->bound && node->outputs[t->hazard->result])
        return SAY(t, "writes %s into the buffer of %s", node->outputs[t->hazard->result]->name,
                   name);
    if (t->effect->kind == MR_EFFECT_PLACE)
        return SAY(t, "needs %s inside its result", name);
    return SAY(t, "%s %s", t->effect->kind == MR_EFFECT_TAKE ? "takes" : "overwrites", name);
}

/* An input or a weight that is listed as an output. */
static void explain_without_node(explainer *t, mr_finding *finding)
{
    finding->summary = SAY(t, "the output %s is itself %s.", finding->tensor->name,
                           finding->tensor->role == MR_ROLE_INPUT ? "an input" : "a weight");
    finding->advice = t->kind->unrepaired;
}

/* A fusion or a repacking is done before anything runs, so views and order play no part. */
static mr_status explain_optimisation(mr_finding *finding, explainer *t, mr_error *err)
{
    const mr_node *node = finding->node;
    const mr_tensor *tensor = finding->tensor;
    const mr_optimisation done =
        finding->slot < 0 ? (mr_optimisation){0}
                          : mr_optimisation_of(&t->effects[node->position], finding->slot);
    const bool fuses = done.effect == MR_RULE_FUSE;
    if (done.rule < 1 || (size_t)done.rule > t->target->rule_count || (fuses && !tensor->producer))
        return mr_analysis_damaged(err);
    cite_rule(t, finding, done.rule);
    const char *action = SAY(t, "has the constant %s rewritten for its own use", tensor->name);
    if (fuses) {
        add_event(t, MR_EVENT_DEFINES, tensor->producer, SAY(t, "should make %s", tensor->name));
        action = SAY(t, "is fused with %s (%s), so that %s is never made",
                     mr_node_label(tensor->producer), tensor->producer->op, tensor->name);
    } else {
        explain_definition(t, tensor);
    }
    add_event(t, MR_EVENT_WRITES, node, action);
    const mr_node *user = finding->reader ? finding->reader : owner_expecting(finding);
    const char *need = !finding->reader ? SAY(t, "expects %s as an output", tensor->name)
                       : user == node   ? SAY(t, "needs %s as another operand too", tensor->name)
                                        : need_text(t, finding);
    add_event(t, MR_EVENT_NEEDS, user, need);
    finding->summary = SAY(t, "%s (%s) %s, but %s %s.", mr_node_label(node), node->op, action,
                           t->events[t->event_count - 1].who, need);
    return MR_OK;
}

static mr_status explain_write(mr_finding *finding, explainer *t, mr_error *err)
{
    const mr_node *node = finding->node;
    t->effect = mr_effect_of(&t->effects[node->position], t->hazard->result);
    if (finding->slot >= 0 &&
        (t->effect->rule < 1 || (size_t)t->effect->rule > t->target->rule_count))
        return mr_analysis_damaged(err);
    name_rule(t, finding);

    explain_definition(t, origin_of(t, finding->tensor));
    if (finding->slot < 0 && origin_of(t, finding->victim) != origin_of(t, finding->tensor))
        explain_definition(t, origin_of(t, finding->victim));
    explain_views(t, finding->tensor);
    explain_views(t, finding->victim);
    const char *action = SAY(t, "%s%s", action_of(t, finding), own_harm(t, finding));
    add_event(t, MR_EVENT_WRITES, node, action);
    finding->summary =
        SAY(t, "%s (%s) %s%s.", mr_node_label(node), node->op, action, explain_need(t, finding));
    return MR_OK;
}

static mr_status explain(mr_finding *finding, explainer *t, mr_error *err)
{
    const mr_node *node = finding->node;
    t->kind = mr_kind_find(finding->kind);
    if (!node && is_about_output(t)) {
        explain_without_node(t, finding);
        return MR_OK;
    }
    if (!node || t->hazard->result >= mr_effect_count(node) || finding->slot >= node->input_count ||
        (!finding->reader && needs_reader(t->kind)))
        return mr_analysis_damaged(err);
    MR_TRY(t->kind->at_load ? explain_optimisation(finding, t, err)
                            : explain_write(finding, t, err));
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
        "SELECT explanation, advice FROM plan_fault"
        " WHERE (analysis_id, kind, tensor_id) = (?1, ?2, ?3)",
        MR_ARGS(mr_int(analysis->id), mr_string(finding->kind), mr_int(finding->tensor->id)));
    const bool found = mr_query_next(&q);
    finding->summary = found ? SAY(t, "%s", mr_column_text(&q, 0)) : "";
    if (found && !mr_column_is_null(&q, 1))
        finding->advice = SAY(t, "%s", mr_column_text(&q, 1));
    const mr_node *node = finding->node && !finding->node->added ? finding->node : finding->reader;
    const char *source = node ? quote_source(t, finding, node) : NULL;
    if (source)
        finding->summary = SAY(t, "%s; see %s", finding->summary, source);
    return mr_query_close(&q, err);
}

static const mr_tensor *tensor_in(mr_query *row, int column, const mr_graph *graph)
{
    const int64_t id = mr_column_int(row, column);
    return id >= 0 && id < graph->tensor_count ? graph->tensors[id] : NULL;
}

static mr_status add_ancestry(explainer *t, mr_query *row, mr_error *err)
{
    const mr_tensor *tensor = tensor_in(row, 0, t->graph);
    ancestry found = {tensor_in(row, 1, t->graph), NULL, NULL};
    found.base = mr_column_is_null(row, 2) ? NULL : tensor_in(row, 2, t->graph);
    if (!tensor || !found.root)
        return mr_analysis_damaged(err);
    ancestry *first = &t->ancestry[tensor->id];
    if (!first->base) {
        *first = (ancestry){found.root, found.base, first->next};
        return MR_OK;
    }
    found.next = first->next;
    first->next = mr_arena_copy(t->arena, &found, sizeof found);
    return first->next ? MR_OK : mr_no_memory(err);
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
    mr_query q =
        mr_query_open(analysis->store,
                      "SELECT tensor_id, root_id, base_id FROM placement "
                      "WHERE analysis_id = ?1 AND base_id IS NOT NULL UNION ALL "
                      "SELECT tensor_id, root_id, base_id FROM other_root WHERE analysis_id = ?1",
                      MR_ARGS(mr_int(analysis->id)));
    while (status == MR_OK && mr_query_next(&q))
        status = add_ancestry(t, &q, err);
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
        t.hazard = hazard;
        MR_TRY(hazard->result < 0 ? explain_plan_fault(finding, &t, analysis, err)
                                  : explain(finding, &t, err));
    }
    return t.out_of_memory ? mr_no_memory(err) : MR_OK;
}
