#include "verify/hunt/rules.h"

#include <stdlib.h>

#include "base/json.h"
#include "engine/op/op.h"
#include "verify/rewrite/fix.h"

/* The cheapest first. */
static const char *const spellings[] = {"Slice", "Max", "Reverse", "Concat"};

typedef struct learner {
    mr_hunted_rules *known;
    mr_trial *trial;
    const char *evidence;
    mr_tester *tester;
    bool found;
} learner;

static mr_status write_target(mr_text *out, json_t *rules, const char *copy, const char *runtime,
                              mr_error *err)
{
    /* A runner cannot show whether the caller's inputs survive. */
    json_t *target =
        json_pack("{ss ss so* ss sb ss so}", "name", "hunted", "description",
                  "The bugs that modelrepo hunt found and fix can work around.", "runtime",
                  runtime ? mr_json_string(runtime) : NULL, "evidence", "run", "owns_inputs", true,
                  "copy", copy, "rules", rules ? json_incref(rules) : json_array());
    char *text = target ? json_dumps(target, JSON_INDENT(2)) : NULL;
    json_decref(target);
    if (!text)
        return mr_no_memory(err);
    mr_text_format(out, "%s\n", text);
    free(text);
    return mr_text_status(out, err);
}

mr_status mr_rules_write(mr_text *out, const mr_hunted_rules *rules, const char *runtime,
                         mr_error *err)
{
    size_t spelling = 0;
    while (rules->ruled_out >> spelling & 1)
        spelling++;
    return write_target(out, rules->rules, spellings[spelling], runtime, err);
}

void mr_rules_free(mr_hunted_rules *rules)
{
    json_decref(rules->rules);
    *rules = (mr_hunted_rules){0};
}

/* Whether the graph needs a repair under the target, and is right with it. */
static mr_status repair_cures(bool *out, const learner *l, const mr_target *target, mr_error *err)
{
    mr_rewrite fix = {0};
    mr_trial *repaired = NULL;
    mr_status status = mr_fix_graph(&fix, l->trial->graph, target, NULL, err);
    if (status == MR_OK && fix.graph && fix.copy_count > 0)
        status = mr_trial_new(&repaired, fix.graph, &l->trial->inputs, NULL, err);
    if (repaired) {
        const mr_target *before = l->tester->target;
        l->tester->target = target;
        status = mr_trial_passes(out, repaired, l->tester, err);
        l->tester->target = before;
    }
    mr_trial_free(repaired);
    mr_rewrite_free(&fix);
    return status == MR_UNSUPPORTED ? MR_OK : status;
}

static mr_status rules_cure(bool *out, const learner *l, json_t *rules, const char *spelling,
                            mr_error *err)
{
    mr_text text = {0};
    mr_target *target = NULL;
    mr_status status = write_target(&text, rules, spelling, NULL, err);
    if (status == MR_OK)
        status = mr_target_parse(&target, text.bytes, "hunted", err);
    if (status == MR_OK)
        status = repair_cures(out, l, target, err);
    mr_target_free(target);
    mr_text_free(&text);
    return status;
}

/* The known rule that differs from this one at most in its operators and note; or NULL. */
static json_t *find_alike(const json_t *known, const json_t *rule)
{
    static const char *const keys[] = {"effect", "input", "when"};
    for (size_t i = 0; i < json_array_size(known); i++) {
        json_t *other = json_array_get(known, i);
        bool alike = true;
        for (size_t k = 0; k < MR_COUNT(keys); k++) {
            const json_t *mine = json_object_get(rule, keys[k]);
            const json_t *theirs = json_object_get(other, keys[k]);
            alike &= mine == theirs || json_equal(mine, theirs);
        }
        if (alike)
            return other;
    }
    return NULL;
}

/* New rules name one operator. */
static json_t *op_of(const json_t *rule)
{
    return json_array_get(json_object_get(rule, "ops"), 0);
}

static bool is_known(const json_t *known, const json_t *rule)
{
    const json_t *ops = json_object_get(find_alike(known, rule), "ops");
    for (size_t i = 0; i < json_array_size(ops); i++)
        if (json_equal(json_array_get(ops, i), op_of(rule)))
            return true;
    return false;
}

static mr_status adopt(mr_hunted_rules *known, json_t *rule, mr_error *err)
{
    if (!known->rules)
        known->rules = json_array();
    if (is_known(known->rules, rule))
        return MR_OK;
    json_t *alike = find_alike(known->rules, rule);
    const int failed = alike ? json_array_append(json_object_get(alike, "ops"), op_of(rule))
                             : json_array_append(known->rules, rule);
    return failed ? mr_no_memory(err) : MR_OK;
}

/* Takes the list over. Its rules are kept if they cure with a spelling that all earlier ones do. */
static mr_status try_rules(learner *l, json_t *rules, mr_error *err)
{
    mr_status status = rules ? MR_OK : mr_no_memory(err);
    bool all_known = true;
    for (size_t i = 0; i < json_array_size(rules); i++)
        all_known &= is_known(l->known->rules, json_array_get(rules, i));
    unsigned ruled_out = l->known->ruled_out;
    for (size_t i = 0; status == MR_OK && !all_known && i < MR_COUNT(spellings); i++) {
        bool cures = false;
        if (!(ruled_out >> i & 1))
            status = rules_cure(&cures, l, rules, spellings[i], err);
        ruled_out |= (unsigned)!cures << i;
    }
    l->found = status == MR_OK && ruled_out != (1U << MR_COUNT(spellings)) - 1;
    for (size_t i = 0; l->found && status == MR_OK && i < json_array_size(rules); i++)
        status = adopt(l->known, json_array_get(rules, i), err);
    if (l->found)
        l->known->ruled_out = ruled_out;
    json_decref(rules);
    return status;
}

/* Appends a rule to the list. Takes the list and `when`, which may be NULL, over. */
static json_t *with_rule(json_t *rules, const learner *l, const mr_node *node, const char *effect,
                         int slot, json_t *when)
{
    json_t *rule = json_pack("{s[s] ss si so* so}", "ops", node->op, "effect", effect, "input",
                             slot, "when", when, "note", json_sprintf("Seen in %s.", l->evidence));
    if (json_array_append_new(rules, rule) == 0)
        return rules;
    json_decref(rules);
    return NULL;
}

/* Whatever may be a view is taken for one, as the graph would else have been shrunk without it. */
static mr_status try_overwrite(learner *l, const mr_node *writer, int slot, mr_error *err)
{
    const mr_graph *graph = l->trial->graph;
    json_t *rules = json_array();
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        if (node != writer && mr_may_be_view(node))
            rules = with_rule(rules, l, node, "view", 0, NULL);
    }
    const char *effect = mr_node_in_place_safe(writer, slot) ? "overwrite" : "take";
    const mr_node *maker = writer->inputs[slot]->producer;
    json_t *when = mr_may_be_view(maker) ? json_sprintf("fits AND producer_op = '%s'", maker->op)
                                         : json_string("fits");
    return try_rules(l, with_rule(rules, l, writer, effect, slot, when), err);
}

static mr_status try_fusion(learner *l, const mr_node *node, int slot, mr_error *err)
{
    const mr_tensor *operand = node->inputs[slot];
    if (!operand || operand->role != MR_ROLE_RESULT || mr_use_count(l->trial->graph, operand) < 2)
        return MR_OK;
    json_t *when = json_sprintf("producer_op = '%s'%s", operand->producer->op,
                                mr_tensor_reader_count(operand) == 1 ? " AND readers = 1" : "");
    return when ? try_rules(l, with_rule(json_array(), l, node, "fuse", slot, when), err)
                : mr_no_memory(err);
}

static mr_status try_repack(learner *l, const mr_node *node, int slot, mr_error *err)
{
    const mr_graph *graph = l->trial->graph;
    for (int i = 0; !l->found && i < graph->node_count; i++) {
        const mr_node *other = graph->nodes[i];
        for (int k = 0; !l->found && k < other->input_count; k++) {
            if (other->inputs[k] != node->inputs[slot] || (other == node && k == slot))
                continue;
            json_t *when =
                json_sprintf("EXISTS (SELECT 1 FROM operands WHERE tensor = this.tensor AND op = "
                             "'%s' AND slot = %d)",
                             other->op, k);
            if (!when)
                return mr_no_memory(err);
            MR_TRY(try_rules(l, with_rule(json_array(), l, node, "repack", slot, when), err));
        }
    }
    return MR_OK;
}

mr_status mr_rules_learn(bool *repairable, mr_hunted_rules *rules, mr_failure *failure,
                         const char *evidence, mr_tester *tester, mr_error *err)
{
    learner l = {rules, failure->trial, evidence, tester, false};
    const mr_graph *graph = l.trial->graph;
    const mr_edit *edit = &failure->cure.edit;
    if (edit->kind == MR_EDIT_OWN_CONSTANT)
        MR_TRY(try_repack(&l, graph->nodes[edit->position], edit->slot, err));
    if (failure->cure.overwrites)
        MR_TRY(try_overwrite(&l, graph->nodes[edit->position], edit->slot, err));
    /* A copy on any edge of a pattern cures it, but the rule belongs where a tensor is lost. */
    for (int i = graph->node_count - 1; edit->kind == MR_EDIT_COPY && i >= 0; i--)
        for (int slot = 0; !l.found && slot < graph->nodes[i]->input_count; slot++)
            MR_TRY(try_fusion(&l, graph->nodes[i], slot, err));
    *repairable = l.found;
    return MR_OK;
}
