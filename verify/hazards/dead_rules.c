/* Rules that can never apply. Whoever wrote one believes that something is checked which is not.
 * It is a notice and no error, because a stored version keeps its target as it is. */
#include <fnmatch.h>
#include <string.h>

#include "base/checked.h"
#include "engine/op/op.h"
#include "verify/hazards/target.h"

/* What holds for an operator in any of its opsets. */
typedef struct limits {
    bool known;
    int inputs;
    int outputs;
    unsigned flags;
    bool carries;
} limits;

static bool has_name(const mr_op *op, const char *name)
{
    const char *domain = op->domain ? op->domain : "ai.onnx";
    const size_t length = strlen(domain);
    const bool qualified = strncmp(name, domain, length) == 0 && name[length] == '.';
    return strcmp(op->name, qualified ? name + length + 1 : name) == 0;
}

/* A descriptor without a kernel need not state its counts. */
static limits limits_of(const char *name)
{
    limits found = {0};
    for (size_t i = 0; mr_op_at(i); i++) {
        const mr_op *op = mr_op_at(i);
        if (!has_name(op, name))
            continue;
        found.known = true;
        found.inputs = (int)mr_max(found.inputs, op->run ? op->max_inputs : MR_VARIADIC);
        found.outputs =
            (int)mr_max(found.outputs, op->run ? mr_max(op->max_outputs, 1) : MR_VARIADIC);
        found.flags |= op->flags;
        found.carries |= op->carry != NULL;
    }
    return found;
}

static int result_of(const mr_rule *rule)
{
    return rule->result == MR_DEFAULT_RESULT ? 0 : rule->result;
}

static bool writes(const mr_rule *rule)
{
    return rule->effect == MR_RULE_OVERWRITE || rule->effect == MR_RULE_TAKE;
}

static bool names(const mr_rule *rule, const char *name)
{
    for (size_t i = 0; i < rule->op_count; i++)
        if (strcmp(rule->ops[i], name) == 0 ||
            (!strchr(name, '*') && fnmatch(rule->ops[i], name, 0) == 0))
            return true;
    return false;
}

/* Whether an earlier rule leaves nothing for this one. Nodes with bodies pair operands and results
 * by themselves, so there only a rule about the same ones does. */
static bool shadows(const mr_rule *earlier, const mr_rule *rule, const limits *op)
{
    if (earlier->when || earlier->effect == MR_RULE_COPY || rule->effect == MR_RULE_COPY)
        return false;
    if (mr_rule_optimises(rule->effect) && earlier->effect == rule->effect)
        return earlier->slot == MR_ANY_SLOT || earlier->slot == rule->slot;
    if (mr_rule_optimises(earlier->effect) ||
        (mr_rule_optimises(rule->effect) && earlier->effect != MR_RULE_NONE))
        return false;
    if (op->carries || (op->flags & MR_OP_BRANCHES))
        return earlier->slot == rule->slot && earlier->result == rule->result &&
               earlier->effect == rule->effect;
    if (op->known && (earlier->slot >= op->inputs || result_of(earlier) >= op->outputs))
        return false;
    return result_of(earlier) == result_of(rule) ||
           (writes(earlier) && writes(rule) && result_of(earlier) < result_of(rule) &&
            earlier->slot == rule->slot && rule->slot != MR_ANY_SLOT);
}

/* NULL if nothing in the rule itself is at odds with the operator. */
static const char *misfit(const mr_rule *rule, const limits *op)
{
    if (rule->result > 0 && (rule->effect == MR_RULE_PLACE || rule->effect == MR_RULE_COPY ||
                             mr_rule_optimises(rule->effect)))
        return "its effect is about operands, and takes no 'result'";
    if (!op->known)
        return NULL;
    const bool branches = op->flags & MR_OP_BRANCHES;
    if (rule->slot >= op->inputs && !(branches && rule->effect == MR_RULE_VIEW))
        return "the operator has no such operand";
    if (op->inputs == 0)
        return "the operator has no operands";
    if (rule->result >= op->outputs)
        return "the operator has no such result";
    if (rule->effect == MR_RULE_PLACE && !(op->flags & MR_OP_CONCATENATES))
        return "only a concatenation can place its operands";
    if (branches && writes(rule))
        return "its one operand is the condition; \"view\" shares what a branch hands through";
    return NULL;
}

/* Such a rule reads as if each operand that passes the guard were updated. An operator that
 * nothing describes may have several results. */
static bool seems_to_write_several(const mr_rule *rule, const char *name, const limits *op)
{
    return writes(rule) && rule->slot == MR_ANY_SLOT && rule->result == MR_DEFAULT_RESULT &&
           !strchr(name, '*') && !op->carries && !(op->flags & MR_OP_ELEMENTWISE) &&
           (op->known ? op->outputs > 1 : strchr(name, '.') != NULL);
}

static void check_rule(const mr_target *target, size_t index, const char *name,
                       const mr_observer *observer)
{
    const mr_rule *rule = &target->rules[index];
    const limits op = limits_of(name);
    const char *problem = misfit(rule, &op);
    if (problem) {
        mr_notice(observer, "target %s: rule %zu can never apply to %s: %s", target->name,
                  index + 1, name, problem);
        return;
    }
    for (size_t i = 0; i < index; i++) {
        const mr_rule *earlier = &target->rules[i];
        if (!names(earlier, name) || !shadows(earlier, rule, &op))
            continue;
        const bool wants_result =
            writes(rule) && earlier->slot != rule->slot && (!op.known || op.outputs > 1);
        mr_notice(
            observer,
            "target %s: rule %zu can never apply to %s: rule %zu comes first and has no guard%s",
            target->name, index + 1, name, i + 1,
            wants_result ? "; to update several operands, give each rule its 'result'" : "");
        return;
    }
    if (seems_to_write_several(rule, name, &op))
        mr_notice(observer,
                  "target %s: rule %zu lets %s overwrite only the first operand that passes, with "
                  "result 0; to update several operands, give each a rule with its 'result'",
                  target->name, index + 1, name);
}

void mr_target_notice_dead_rules(const mr_target *target, const mr_observer *observer)
{
    for (size_t i = 0; i < target->rule_count; i++) {
        const mr_rule *rule = &target->rules[i];
        if (rule->op_count == 0)
            mr_notice(observer, "target %s: rule %zu can never apply: it names no operator",
                      target->name, i + 1);
        for (size_t k = 0; k < rule->op_count; k++)
            check_rule(target, i, rule->ops[k], observer);
    }
}
