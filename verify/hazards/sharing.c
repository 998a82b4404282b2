/* Deciding which rule each result of each node takes. Nodes are taken in order and their results
 * placed at once, since a guard may ask about the chain that an operand came through.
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

static mr_effect *first_effect(const pass *p, const mr_node *node)
{
    return &p->sharing->decisions[node->position].effect;
}

static mr_effect *edit_effect(pass *p, const mr_node *node, int result)
{
    return mr_effect_edit(first_effect(p, node), &p->sharing->arena, node, result);
}

static bool rule_names(const mr_rule *rule, const mr_node *node, const char *format)
{
    for (size_t i = 0; i < rule->op_count; i++)
        if (mr_operator_name_matches(rule->ops[i], node, format))
            return true;
    return false;
}

static bool writes(mr_rule_effect effect)
{
    return effect == MR_RULE_OVERWRITE || effect == MR_RULE_TAKE;
}

static bool makes_view(mr_rule_effect effect)
{
    return effect == MR_RULE_VIEW || effect == MR_RULE_DROP;
}

/* The result that a loop carries this operand to, or -1. */
static int carried_to(const mr_node *node, int slot)
{
    const mr_carry carry = mr_node_carry(node);
    const int result = slot - carry.first_operand;
    return result >= 0 && result < carry.count ? result : -1;
}

/* Whether a rule is about this operand and result. A value that a loop carries goes with its own
 * result, unless the rule gives both numbers. */
static bool applies_to(const mr_rule *rule, const mr_site *site)
{
    const mr_node *node = site->node;
    const bool loops = mr_node_carry(node).count > 0 && rule->effect != MR_RULE_COPY;
    const int own = loops ? carried_to(node, site->slot) : -1;
    const bool passes = loops && makes_view(rule->effect);
    const bool any = rule->slot == MR_ANY_SLOT || (passes && carried_to(node, rule->slot) < 0);
    if (!node->inputs[site->slot] || !(any || rule->slot == site->slot) ||
        (passes && own != site->result))
        return false;
    if (rule->result == MR_DEFAULT_RESULT)
        return site->result == (own < 0 ? 0 : own);
    return site->result == rule->result && (!loops || !any || own == site->result);
}

/* One operand's memory holds one result. */
static bool is_taken(const pass *p, const mr_site *site)
{
    for (int result = 0; result < site->result; result++) {
        const mr_effect *earlier = mr_effect_of(first_effect(p, site->node), result);
        if (mr_effect_writes(earlier) && earlier->slot == site->slot)
            return true;
    }
    return false;
}

/* Whether this rule and all later ones would leave the operand alone if it were too small. */
static mr_status spares_small(bool *out, pass *p, size_t first, mr_site operand, mr_error *err)
{
    const mr_target *target = p->sharing->target;
    mr_answer holds = MR_NO;
    operand.too_small = true;
    for (size_t i = first; i < target->rule_count && holds == MR_NO; i++) {
        const mr_rule *rule = &target->rules[i];
        if (writes(rule->effect) && applies_to(rule, &operand) &&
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
        if (rule->effect == MR_RULE_COPY || mr_rule_optimises(rule->effect) ||
            !rule_names(rule, node, p->sharing->graph->format))
            continue;
        mr_site other = operand;
        other.slot = i == taken ? operand.slot + 1 : 0;
        for (; other.slot < node->input_count && holds != MR_YES && !*out; other.slot++) {
            if (!applies_to(rule, &other))
                continue;
            MR_TRY(mr_guard_holds(&holds, p->guards, i, &other, err));
            *out = holds != MR_NO && writes(rule->effect) &&
                   (other.slot != operand.slot || rule->effect != target->rules[taken].effect);
        }
    }
    return MR_OK;
}

static void take_rule(mr_effect *effect, const mr_target *target, size_t index, const mr_site *site)
{
    static const mr_effect_kind kinds[MR_RULE_EFFECT_COUNT] = {
        [MR_RULE_VIEW] = MR_EFFECT_VIEW,           [MR_RULE_DROP] = MR_EFFECT_VIEW,
        [MR_RULE_OVERWRITE] = MR_EFFECT_OVERWRITE, [MR_RULE_TAKE] = MR_EFFECT_TAKE,
        [MR_RULE_PLACE] = MR_EFFECT_PLACE,
    };
    const mr_rule *rule = &target->rules[index];
    const bool carried = carried_to(site->node, site->slot) == site->result;
    const bool passes = makes_view(rule->effect) && (carried || site->handed);
    effect->kind = passes ? MR_EFFECT_PASS : kinds[rule->effect];
    effect->dropped = rule->effect == MR_RULE_DROP && !passes;
    effect->updates_carried = carried && rule->effect == MR_RULE_OVERWRITE;
    effect->vouched = rule->vouch;
    effect->rule = (int)index + 1;
    effect->slot = site->slot;
}

static mr_status try_site(pass *p, size_t rule, mr_site site, mr_error *err)
{
    mr_rule_effect kind = p->sharing->target->rules[rule].effect;
    mr_decision *decision = &p->sharing->decisions[site.node->position];
    mr_answer holds = MR_NO;
    MR_TRY(mr_guard_holds(&holds, p->guards, rule, &site, err));
    if (holds == MR_NO)
        return MR_OK;
    mr_effect *effect = edit_effect(p, site.node, site.result);
    if (!effect)
        return mr_no_memory(err);
    if (holds == MR_MAYBE)
        effect->certain = false;
    if (holds == MR_MAYBE && (kind == MR_RULE_COPY || kind == MR_RULE_NONE))
        return MR_OK;
    if (kind == MR_RULE_COPY)
        return mr_effect_flag(&decision->effect.is_private, &p->sharing->arena, site.node,
                              site.slot, err);
    if (holds == MR_MAYBE && !effect->rule && !site.handed) {
        if (p->to_decline > 0) {
            p->to_decline--;
            return MR_OK;
        }
        MR_TRY(find_alternative(&decision->has_alternative, p, rule, site, err));
    }
    if (!effect->rule)
        take_rule(effect, p->sharing->target, rule, &site);
    if (kind == MR_RULE_PLACE)
        return mr_effect_flag(&effect->is_placed, &p->sharing->arena, site.node, site.slot, err);
    return holds == MR_MAYBE && writes(kind)
               ? spares_small(&effect->only_if_it_fits, p, rule, site, err)
               : MR_OK;
}

/* The one operand of a node with branches is its condition, so the guard of a view is asked about
 * each tensor from outside that a branch gives as this result. */
static mr_status try_branches(pass *p, size_t rule, mr_site site, mr_error *err)
{
    const mr_node *node = site.node;
    const int wanted = p->sharing->target->rules[rule].result;
    if (wanted != MR_DEFAULT_RESULT && wanted != site.result)
        return MR_OK;
    site.slot = -1;
    for (int a = 0; a < node->attr_count; a++) {
        const mr_block *body = node->attrs[a].type == MR_ATTR_BLOCK ? node->attrs[a].block : NULL;
        if (!body || site.result >= body->output_count)
            continue;
        site.handed = body->outputs[site.result];
        const mr_alias *alias = &p->sharing->aliases[site.handed->id];
        while (alias && mr_root_block(p->sharing, alias->root) == body)
            alias = alias->next;
        if (alias)
            MR_TRY(try_site(p, rule, site, err));
    }
    return MR_OK;
}

/* A copy or a placement is for each operand that passes the guard; another effect, the first. */
static mr_status try_rule(pass *p, size_t index, const mr_node *node, int result, mr_error *err)
{
    const mr_rule *rule = &p->sharing->target->rules[index];
    const mr_effect *first = first_effect(p, node);
    const bool for_each = rule->effect == MR_RULE_COPY || rule->effect == MR_RULE_PLACE;
    if ((for_each && result > 0) || mr_rule_optimises(rule->effect) ||
        (mr_effect_of(first, result)->rule && rule->effect != MR_RULE_COPY) ||
        !rule_names(rule, node, p->sharing->graph->format))
        return MR_OK;
    mr_site site = {.uses = &p->uses, .node = node, .result = result};
    if (makes_view(rule->effect) && mr_node_has(node, MR_OP_BRANCHES))
        return try_branches(p, index, site, err);
    for (; site.slot < node->input_count && (for_each || !mr_effect_of(first, result)->rule);
         site.slot++)
        if (applies_to(rule, &site) && !(writes(rule->effect) && is_taken(p, &site)))
            MR_TRY(try_site(p, index, site, err));
    return MR_OK;
}

/* The effect of the node that makes this tensor, if the runtime removes that node; else NULL. */
static mr_effect *dropped_maker(const pass *p, const mr_tensor *tensor)
{
    const mr_node *maker = tensor->producer;
    mr_effect *effect = maker && maker->outputs[0] == tensor ? first_effect(p, maker) : NULL;
    return effect && effect->dropped && !mr_operand_is_private(p->sharing, maker, effect->slot)
               ? effect
               : NULL;
}

static bool stands_for_constant(const pass *p, const mr_tensor *tensor)
{
    for (const mr_effect *drop; (drop = dropped_maker(p, tensor));)
        tensor = tensor->producer->inputs[drop->slot];
    return mr_is_constant(p->sharing, tensor);
}

/* Nothing is merged across the edge of a body, or with a Copy. */
static bool has_fusable_maker(const mr_node *node, int slot)
{
    const mr_tensor *operand = node->inputs[slot];
    return operand->producer && operand->block == node->block &&
           !mr_node_is_copy(operand->producer);
}

static bool can_optimise(const pass *p, const mr_rule *rule, const mr_site *site)
{
    const mr_node *node = site->node;
    const mr_tensor *operand = node->inputs[site->slot];
    if (!operand || (rule->slot != MR_ANY_SLOT && rule->slot != site->slot) || rule->result > 0 ||
        mr_operand_is_private(p->sharing, node, site->slot))
        return false;
    if (stands_for_constant(p, operand))
        return rule->effect == MR_RULE_REPACK;
    return rule->effect == MR_RULE_FUSE && has_fusable_maker(node, site->slot);
}

/* What is done to the result of a dropped node is done to its operand too. */
static mr_status optimise(pass *p, const mr_node *node, int slot, mr_optimisation done,
                          mr_error *err)
{
    for (mr_effect *effect = first_effect(p, node);;) {
        const mr_optimisation had = mr_optimisation_of(effect, slot);
        if (had.certain || (had.rule && !done.certain) ||
            (done.effect == MR_RULE_FUSE && !has_fusable_maker(node, slot)))
            return MR_OK;
        MR_TRY(mr_effect_optimise(effect, &p->sharing->arena, node, slot, done, err));
        if (!(effect = dropped_maker(p, node->inputs[slot])))
            return MR_OK;
        node = node->inputs[slot]->producer;
        slot = effect->slot;
        done.certain &= effect->certain;
    }
}

/* Each operand takes the first rule that certainly holds, or else the first that may. A `none`
 * that the node has taken ends this search too. */
static mr_status try_optimisations(pass *p, const mr_node *node, mr_error *err)
{
    mr_sharing *sharing = p->sharing;
    const mr_effect *first = first_effect(p, node);
    const bool ended = first->kind == MR_EFFECT_NONE && first->rule;
    for (size_t i = 0; i < (ended ? (size_t)first->rule : sharing->target->rule_count); i++) {
        const mr_rule *rule = &sharing->target->rules[i];
        if (!mr_rule_optimises(rule->effect) || !rule_names(rule, node, sharing->graph->format))
            continue;
        for (mr_site site = {.uses = &p->uses, .node = node}; site.slot < node->input_count;
             site.slot++) {
            mr_answer holds = MR_NO;
            if (!mr_optimisation_of(first, site.slot).certain && can_optimise(p, rule, &site))
                MR_TRY(mr_guard_holds(&holds, p->guards, i, &site, err));
            const mr_optimisation found = {rule->effect, (int)i + 1, holds == MR_YES};
            if (holds != MR_NO)
                MR_TRY(optimise(p, node, site.slot, found, err));
        }
    }
    return MR_OK;
}

static mr_status try_rules(pass *p, const mr_node *node, mr_error *err)
{
    const mr_effect *first = first_effect(p, node);
    p->to_decline = p->sharing->choices[node->position].declined;
    for (int result = 0; result < mr_effect_count(node); result++) {
        if (result > 0 && !node->outputs[result] && result >= mr_node_carry(node).count)
            continue;
        for (size_t rule = 0; rule < p->sharing->target->rule_count; rule++)
            MR_TRY(try_rule(p, rule, node, result, err));
        if (mr_effect_of(first, result)->rule || first->kind != MR_EFFECT_VIEW ||
            !mr_view_covers_results(node, first->slot))
            continue;
        mr_effect *part = edit_effect(p, node, result);
        if (!part)
            return mr_no_memory(err);
        *part = (mr_effect){MR_EFFECT_VIEW, first->slot, first->rule, .certain = first->certain};
    }
    return try_optimisations(p, node, err);
}

/* A rule vouches for one operand, and not for another that names the same tensor. */
static bool is_sole_use(const mr_node *node, int slot, const mr_tensor *tensor)
{
    for (int i = 0; i < node->input_count; i++)
        if ((node->inputs[i] == tensor) != (i == slot))
            return false;
    return true;
}

/* A bound result is made in its input's buffer. Reshaping the input itself moves nothing. Where
 * sizes are unknown, whoever binds the two has made the buffer large enough. */
static mr_status bind_results(pass *p, const mr_node *node, mr_error *err)
{
    for (int result = 0; result < node->output_count; result++) {
        const mr_tensor *made = node->outputs[result];
        const mr_tensor *input = made ? p->sharing->bound[made->id] : NULL;
        if (!input)
            continue;
        mr_effect *effect = edit_effect(p, node, result);
        if (!effect)
            return mr_no_memory(err);
        const bool stays = result == 0 && mr_node_has(node, MR_OP_RESHAPES) &&
                           node->input_count > 0 && node->inputs[0] == input &&
                           !mr_operand_is_private(p->sharing, node, 0);
        *effect = (mr_effect){
            .kind = stays ? MR_EFFECT_VIEW : MR_EFFECT_OVERWRITE,
            .slot = stays ? 0 : -1,
            .certain = true,
            .vouched = effect->vouched && is_sole_use(node, effect->slot, input),
            .only_if_it_fits = mr_result_fit(node, result, input).has_room == MR_MAYBE,
            .updates_carried = effect->updates_carried,
            .bound = input,
            .others = effect->others,
            .optimised = effect->optimised,
            .is_private = effect->is_private,
        };
    }
    return MR_OK;
}

/* Only a node of the input's own block can make an output there, and in one buffer only. */
static bool bind_output(mr_sharing *sharing, const mr_tensor *output, const mr_tensor *input)
{
    if (output->role != MR_ROLE_RESULT || output->block != input->block ||
        sharing->bound[output->id])
        return false;
    sharing->bound[output->id] = input;
    sharing->bound[input->id] = output;
    return true;
}

/* A loop that updates a carried value in place binds its body's output to its body's input. */
static void bind_carried(pass *p, const mr_node *node)
{
    const mr_carry carry = mr_node_carry(node);
    for (int i = 0; i < carry.count && i < node->output_count; i++)
        if (mr_effect_of(first_effect(p, node), i)->updates_carried)
            bind_output(p->sharing, carry.outputs[i], carry.inputs[i]);
}

static mr_status bind_state(mr_sharing *sharing, mr_error *err)
{
    const mr_target *target = sharing->target;
    mr_state_pairs pairs;
    MR_TRY(mr_state_pairs_find(&pairs, &sharing->arena, sharing->graph, target->bound,
                               target->bound_count, err));
    for (size_t i = 0; i < pairs.count; i++) {
        const mr_state_pair *pair = &pairs.items[i];
        if (pair->output != pair->input && !bind_output(sharing, pair->output, pair->input))
            return mr_fail(err, MR_UNSUPPORTED, "'%s' is bound to '%s', but no node computes it",
                           pair->output->name, pair->input->name);
    }
    return MR_OK;
}

/* A shape is as good as a weight if it is the same in every run of the exported model. */
static bool folds(const mr_sharing *sharing, const mr_node *node)
{
    if (mr_node_is_copy(node) || node->input_count == 0 || node->output_count == 0 ||
        mr_node_has_state(node))
        return false;
    for (int a = 0; a < node->attr_count; a++)
        if (node->attrs[a].type == MR_ATTR_BLOCK)
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && sharing->bound[node->outputs[i]->id])
            return false;
    for (int slot = 0; slot < node->input_count; slot++) {
        const mr_tensor *operand = node->inputs[slot];
        if (operand && !mr_is_constant(sharing, operand) &&
            (mr_node_reads_data(node, slot) || !mr_shape_known(mr_shape_of(operand)) ||
             sharing->graph->binding_count > 0))
            return false;
    }
    return true;
}

static void fold_constants(mr_sharing *sharing)
{
    for (int position = 0; position < sharing->graph->node_count; position++)
        if (folds(sharing, sharing->graph->nodes[position]))
            sharing->decisions[position].effect = (mr_effect){.kind = MR_EFFECT_FOLD, .slot = -1};
}

static mr_status decide_block(pass *p, const mr_block *block, mr_error *err);

/* A loop's rule decides where its body writes; a branch's body decides what its rule is about. */
static mr_status decide_node(pass *p, const mr_node *node, mr_error *err)
{
    const bool branches = mr_node_has(node, MR_OP_BRANCHES);
    first_effect(p, node)->certain = true;
    if (first_effect(p, node)->kind == MR_EFFECT_FOLD)
        return MR_OK;
    if (!branches && !mr_node_is_copy(node))
        MR_TRY(try_rules(p, node, err));
    bind_carried(p, node);
    for (int a = 0; a < node->attr_count; a++)
        if (node->attrs[a].type == MR_ATTR_BLOCK)
            MR_TRY(decide_block(p, node->attrs[a].block, err));
    if (branches)
        MR_TRY(try_rules(p, node, err));
    MR_TRY(bind_results(p, node, err));
    return mr_aliases_follow(p->sharing, node) ? MR_OK : mr_no_memory(err);
}

static mr_status decide_block(pass *p, const mr_block *block, mr_error *err)
{
    for (int i = 0; i < block->node_count; i++)
        MR_TRY(decide_node(p, block->nodes[i], err));
    return MR_OK;
}

static mr_status decide(mr_sharing *sharing, const mr_sharing *views, mr_error *err)
{
    const mr_graph *graph = sharing->graph;
    sharing->decisions =
        mr_arena_alloc(&sharing->arena, (size_t)graph->node_count, sizeof *sharing->decisions);
    sharing->aliases =
        mr_arena_alloc(&sharing->arena, (size_t)graph->tensor_count, sizeof *sharing->aliases);
    sharing->bound = (const mr_tensor **)mr_arena_alloc(
        &sharing->arena, (size_t)graph->tensor_count, sizeof(mr_tensor *));
    if (!sharing->decisions || !sharing->aliases || !sharing->bound)
        return mr_no_memory(err);
    MR_TRY(bind_state(sharing, err));
    if (sharing->target->folds_constants)
        fold_constants(sharing);
    mr_aliases_reset(sharing);

    pass p = {.sharing = sharing};
    MR_TRY(mr_use_counts_find(&p.uses, sharing, views, err));
    mr_status status = mr_guards_open(&p.guards, sharing->target, &p.uses, err);
    if (status == MR_OK)
        status = decide_block(&p, graph->main, err);
    mr_guards_close(p.guards);
    return status;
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
    if (status != MR_OK)
        return mr_fail_in(err, status, "target %s", target->name);
    return mr_aliases_place_parts(sharing) ? MR_OK : mr_no_memory(err);
}
