/* What a target implies about If and loops, but the analysis does not follow. There a body's
 * inputs, and the results that it makes itself, always have buffers of their own. */
#include "engine/op/op.h"
#include "verify/hazards/operators.h"
#include "verify/model/gaps.h"

/* The tensor that this one is a view of, or itself. */
static const mr_tensor *viewed(const mr_tensor *tensor, const mr_effect *effects)
{
    while (tensor->producer) {
        const mr_node *node = tensor->producer;
        const mr_effect *effect = mr_effect_of(&effects[node->position], tensor->slot);
        const mr_tensor *base =
            effect->kind == MR_EFFECT_VIEW ? mr_effect_tensor(effect, node) : NULL;
        if (!base)
            break;
        tensor = base;
    }
    return tensor;
}

static bool has_view_rule(const mr_node *node, const mr_model_view *model)
{
    const mr_target *target = model->target;
    for (const mr_rule *rule = target->rules; rule < target->rules + target->rule_count; rule++)
        for (size_t i = 0; rule->effect == MR_RULE_VIEW && i < rule->op_count; i++)
            if (mr_operator_name_matches(rule->ops[i], node, model->graph->format))
                return true;
    return false;
}

static bool returns_one_buffer_twice(const mr_node *node, const mr_block *body,
                                     const mr_effect *effects)
{
    const mr_carry carry = mr_node_carry(node);
    mr_tensor *const *outputs = carry.count > 0 ? carry.outputs : body->outputs;
    const int count = carry.count > 0 ? carry.count : body->output_count;
    for (int i = 1; i < count; i++) {
        const mr_tensor *base = viewed(outputs[i], effects);
        for (int k = 0; k < i && base->block == body && base->role == MR_ROLE_RESULT; k++)
            if (viewed(outputs[k], effects) == base)
                return true;
    }
    return false;
}

static bool overwrites_what_was_passed(const mr_node *loop, const mr_graph *graph,
                                       const mr_effect *effects)
{
    const mr_carry carry = mr_node_carry(loop);
    for (int position = loop->position + 1; position <= loop->last_position; position++) {
        const mr_node *node = graph->nodes[position];
        for (int result = 0; result < mr_effect_count(node); result++) {
            const mr_effect *effect = mr_effect_of(&effects[position], result);
            const mr_tensor *written =
                mr_effect_writes(effect) ? mr_effect_tensor(effect, node) : NULL;
            for (int i = 0; written && i < carry.count && i < loop->output_count; i++)
                if (mr_effect_of(&effects[loop->position], i)->kind == MR_EFFECT_PASS &&
                    viewed(written, effects) == carry.inputs[i])
                    return true;
        }
    }
    return false;
}

static bool reads_only_weights(const mr_node *node, const mr_effect *effects)
{
    for (int slot = 0; slot < mr_node_read_count(node); slot++) {
        const mr_tensor *read = mr_node_read(node, slot);
        if (read && read->role != MR_ROLE_CONSTANT &&
            !(read->producer && effects[read->producer->position].kind == MR_EFFECT_FOLD))
            return false;
    }
    return true;
}

static void add_gap(mr_gaps *gaps, const mr_node *node, const char *what)
{
    mr_gaps_add(gaps,
                (mr_gap){"body", .reason = mr_arena_format(gaps->arena, "%s (%s), %s",
                                                           mr_node_label(node), node->op, what)});
}

static void add_node_gaps(mr_gaps *gaps, const mr_node *node, const mr_model_view *model,
                          const mr_effect *effects)
{
    bool twice = false;
    for (int a = 0; a < node->attr_count; a++)
        twice |= node->attrs[a].type == MR_ATTR_BLOCK &&
                 returns_one_buffer_twice(node, node->attrs[a].block, effects);
    if (twice && has_view_rule(node, model))
        add_gap(gaps, node,
                "whose body makes one buffer for two results, which are taken to be distinct");
    if (overwrites_what_was_passed(node, model->graph, effects))
        add_gap(gaps, node,
                "whose body overwrites a carried value, which is taken to be a copy of its "
                "operand; if it is not, give the loop the effect \"overwrite\"");
    if (model->target->folds_constants && reads_only_weights(node, effects))
        add_gap(gaps, node, "which reads weights alone, but is taken not to be folded");
}

mr_status mr_gaps_add_bodies(mr_gaps *gaps, const mr_analysis *analysis, const mr_model_view *model,
                             mr_error *err)
{
    const mr_graph *graph = model->graph;
    mr_effect *effects = NULL;
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        if (!mr_node_has(node, MR_OP_BRANCHES) && mr_node_carry(node).count == 0)
            continue;
        if (!effects)
            MR_TRY(mr_analysis_effects(&effects, gaps->arena, analysis, graph, err));
        add_node_gaps(gaps, node, model, effects);
    }
    return MR_OK;
}
