/* Deciding which rule each node takes. Nodes are taken in order and their results placed at once,
 * since a guard may ask about the chain that an operand came through.
 *
 * Unknown is never safe: a guard that meets one lets a rule apply, unless the rule protects
 * or analysis.c has declined it to try a later one. */
#include "verify/hazards/sharing.h"

#include "verify/hazards/guard.h"

typedef struct pass {
    mr_sharing *sharing;
    mr_use_counts uses;
    mr_guards *guards;
    int to_decline; /* of the current node's uncertain rules */
} pass;

static bool rule_names(const mr_rule *rule, const mr_node *node, const char *format)
{
    for (size_t i = 0; i < rule->op_count; i++)
        if (mr_operator_name_matches(rule->ops[i], node, format))
            return true;
    return false;
}

static bool applies_to(const mr_rule *rule, const mr_node *node, int slot)
{
    return node->inputs[slot] && (rule->slot == MR_ANY_SLOT || rule->slot == slot);
}

static bool writes(mr_rule_effect effect)
{
    return effect == MR_RULE_OVERWRITE || effect == MR_RULE_TAKE;
}

mr_status mr_effect_flag(bool **flags, mr_arena *arena, const mr_node *node, int slot,
                         mr_error *err)
{
    if (!*flags)
        *flags = mr_arena_alloc(arena, (size_t)node->input_count, sizeof **flags);
    if (!*flags)
        return mr_no_memory(err);
    (*flags)[slot] = true;
    return MR_OK;
}

void mr_effect_set(mr_effect *effect, mr_rule_effect kind, int rule, int slot)
{
    static const mr_effect_kind kinds[MR_RULE_EFFECT_COUNT] = {
        [MR_RULE_VIEW] = MR_EFFECT_VIEW,           [MR_RULE_DROP] = MR_EFFECT_VIEW,
        [MR_RULE_OVERWRITE] = MR_EFFECT_OVERWRITE, [MR_RULE_TAKE] = MR_EFFECT_TAKE,
        [MR_RULE_PLACE] = MR_EFFECT_PLACE,
    };
    effect->kind = kinds[kind];
    effect->dropped = kind == MR_RULE_DROP;
    effect->rule = rule;
    effect->slot = slot;
}

/* Whether this rule and all later ones would leave the operand alone if it were too small. */
static mr_status spares_small(bool *out, pass *p, size_t first, mr_site operand, mr_error *err)
{
    const mr_target *target = p->sharing->target;
    mr_answer holds = MR_NO;
    operand.too_small = true;
    for (size_t i = first; i < target->rule_count && holds == MR_NO; i++) {
        const mr_rule *rule = &target->rules[i];
        if (writes(rule->effect) && applies_to(rule, operand.node, operand.slot) &&
            rule_names(rule, operand.node, p->sharing->graph->format))
            MR_TRY(mr_guard_holds(&holds, p->guards, i, &operand, err));
    }
    *out = holds == MR_NO;
    return MR_OK;
}

/* Whether the search, had it gone on past this rule and operand, could end at another write. */
static mr_status find_alternative(bool *out, pass *p, size_t taken, mr_site operand, mr_error *err)
{
    const mr_target *target = p->sharing->target;
    const mr_node *node = operand.node;
    mr_answer holds = MR_NO;
    for (size_t i = taken; i < target->rule_count && holds != MR_YES && !*out; i++) {
        const mr_rule *rule = &target->rules[i];
        if (rule->effect == MR_RULE_COPY || !rule_names(rule, node, p->sharing->graph->format))
            continue;
        mr_site other = {&p->uses, node, i == taken ? operand.slot + 1 : 0, false};
        for (; other.slot < node->input_count && holds != MR_YES && !*out; other.slot++) {
            if (!applies_to(rule, node, other.slot))
                continue;
            MR_TRY(mr_guard_holds(&holds, p->guards, i, &other, err));
            *out = holds != MR_NO && writes(rule->effect) &&
                   (other.slot != operand.slot || rule->effect != target->rules[taken].effect);
        }
    }
    return MR_OK;
}

static mr_status try_operand(pass *p, size_t rule, mr_site operand, mr_error *err)
{
    mr_rule_effect kind = p->sharing->target->rules[rule].effect;
    mr_decision *decision = &p->sharing->decisions[operand.node->position];
    mr_effect *effect = &decision->effect;
    mr_answer holds = MR_NO;
    MR_TRY(mr_guard_holds(&holds, p->guards, rule, &operand, err));
    if (holds == MR_MAYBE)
        effect->certain = false;
    if (holds == MR_NO || (holds == MR_MAYBE && (kind == MR_RULE_COPY || kind == MR_RULE_NONE)))
        return MR_OK;
    if (kind == MR_RULE_COPY)
        return mr_effect_flag(&effect->is_private, &p->sharing->arena, operand.node, operand.slot,
                              err);
    if (holds == MR_MAYBE && !effect->rule && p->to_decline > 0) {
        p->to_decline--;
        return MR_OK;
    }
    if (holds == MR_MAYBE && !effect->rule)
        MR_TRY(find_alternative(&decision->has_alternative, p, rule, operand, err));
    if (!effect->rule)
        mr_effect_set(effect, kind, (int)rule + 1, operand.slot);
    effect->vouched = p->sharing->target->rules[rule].vouch;
    if (kind == MR_RULE_PLACE)
        return mr_effect_flag(&effect->is_placed, &p->sharing->arena, operand.node, operand.slot,
                              err);
    return holds == MR_MAYBE ? spares_small(&effect->only_if_it_fits, p, rule, operand, err)
                             : MR_OK;
}

/* A copy or a placement is for each operand that passes the guard; another effect, the first. */
static mr_status try_rule(pass *p, size_t index, const mr_node *node, mr_error *err)
{
    const mr_rule *rule = &p->sharing->target->rules[index];
    const mr_effect *effect = &p->sharing->decisions[node->position].effect;
    if ((effect->rule && rule->effect != MR_RULE_COPY) ||
        !rule_names(rule, node, p->sharing->graph->format))
        return MR_OK;
    bool for_each = rule->effect == MR_RULE_COPY || rule->effect == MR_RULE_PLACE;
    for (int slot = 0; slot < node->input_count && (for_each || !effect->rule); slot++)
        if (applies_to(rule, node, slot))
            MR_TRY(try_operand(p, index, (mr_site){&p->uses, node, slot, false}, err));
    return MR_OK;
}

static mr_status decide_nodes(pass *p, mr_error *err)
{
    mr_sharing *sharing = p->sharing;
    for (int position = 0; position < sharing->graph->node_count; position++) {
        const mr_node *node = sharing->graph->nodes[position];
        sharing->decisions[position].effect.certain = true;
        p->to_decline = sharing->choices[position].declined;
        if (mr_node_is_copy(node))
            continue;
        for (size_t rule = 0; rule < sharing->target->rule_count; rule++)
            MR_TRY(try_rule(p, rule, node, err));
        if (!mr_aliases_follow(sharing, node))
            return mr_no_memory(err);
    }
    return MR_OK;
}

static mr_status decide(mr_sharing *sharing, const mr_sharing *views, mr_error *err)
{
    const mr_graph *graph = sharing->graph;
    sharing->decisions =
        mr_arena_alloc(&sharing->arena, (size_t)graph->node_count, sizeof *sharing->decisions);
    sharing->aliases =
        mr_arena_alloc(&sharing->arena, (size_t)graph->tensor_count, sizeof *sharing->aliases);
    if (!sharing->decisions || !sharing->aliases)
        return mr_no_memory(err);
    mr_aliases_reset(sharing);

    pass p = {.sharing = sharing};
    MR_TRY(mr_use_counts_find(&p.uses, sharing, views, err));
    mr_status status = mr_guards_open(&p.guards, sharing->target, &p.uses, err);
    if (status == MR_OK)
        status = decide_nodes(&p, err);
    mr_guards_close(p.guards);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "target %s", sharing->target->name);
}

mr_status mr_sharing_find(mr_sharing *sharing, const mr_graph *graph, const mr_target *target,
                          const mr_rule_choice *choices, mr_error *err)
{
    *sharing = (mr_sharing){.graph = graph, .target = target, .choices = choices};
    /* A guard that counts a tensor's aliases counts later ones too, so they are found first. */
    mr_sharing views = *sharing;
    bool needs_views = mr_guards_reach(target, MR_FACT_ALIAS);
    mr_status status = needs_views ? decide(&views, NULL, err) : MR_OK;
    if (status == MR_OK)
        status = decide(sharing, needs_views ? &views : NULL, err);
    mr_arena_free(&views.arena);
    if (status == MR_OK)
        mr_aliases_place_parts(sharing);
    return status;
}
