/* Writing a learnt target as JSON. Operators that behave alike share a rule. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "verify/probe/prober.h"

enum {
    LAST_SLOT = 2
};

void mr_flaw_when(mr_text *out, const mr_flaw *flaw)
{
    if (flaw->effect == MR_RULE_FUSE) {
        mr_text_add(out, "producer_op IN (");
        mr_words_join(out, &flaw->makers, "'", ", ");
        mr_text_add(out, ")");
    } else if (flaw->condition) {
        mr_text_add(out, flaw->condition);
    }
    mr_guard_write(out, flaw->guard);
}

static bool alike(const mr_flaw *a, const mr_flaw *b)
{
    bool same = a->effect == b->effect && a->slot == b->slot && a->vouch == b->vouch &&
                a->guard == b->guard && a->makers.count == b->makers.count &&
                strcmp(a->condition ? a->condition : "", b->condition ? b->condition : "") == 0;
    for (size_t i = 0; same && i < a->makers.count; i++)
        same = mr_words_have(&b->makers, a->makers.items[i]);
    return same;
}

static json_t *text_json(mr_text *text)
{
    json_t *string = text->failed ? NULL : json_string(mr_text_string(text));
    mr_text_free(text);
    return string;
}

static json_t *rule_json(const mr_learnt_target *learnt, const mr_flaw *first, const char *folder)
{
    json_t *ops = json_array();
    mr_text note = {0};
    mr_text when = {0};
    mr_flaw_when(&when, first);
    mr_text_format(&note, "Evidence in %s:", folder);
    for (const mr_flaw *flaw = first; flaw < learnt->flaws + learnt->flaw_count; flaw++) {
        if (!alike(flaw, first))
            continue;
        note.failed |= when.failed || json_array_append_new(ops, json_string(flaw->op)) != 0;
        mr_text_format(&note, " %s", flaw->evidence);
    }
    json_t *rule = json_pack("{so ss si ss* so* so}", "ops", ops, "effect",
                             mr_rule_effect_names[first->effect], "input", first->slot, "when",
                             when.size ? when.bytes : NULL, "vouch",
                             first->vouch ? json_true() : NULL, "note", text_json(&note));
    mr_text_free(&when);
    return rule;
}

static json_t *copy_rule_json(void)
{
    return json_pack("{s[s] ss ss ss ss}", "ops", "*", "effect", "copy", "input", "any", "when",
                     "in_place AND NOT " MR_TWICE " AND EXISTS (SELECT 1 FROM operands WHERE "
                     "tensor = this.tensor AND position < this.position AND in_place)",
                     "note", "Of the readers that work in place, all but the first get a copy.");
}

/* A node takes the first rule that holds, so those for operand 0 come before the others. */
static json_t *rules_json(const mr_learnt_target *learnt, const char *folder)
{
    json_t *rules = json_array();
    bool failed = learnt->private_copies && json_array_append_new(rules, copy_rule_json()) != 0;
    for (int turn = -1; turn <= LAST_SLOT; turn++) {
        for (size_t i = 0; i < learnt->flaw_count; i++) {
            const mr_flaw *flaw = &learnt->flaws[i];
            const mr_flaw *first = learnt->flaws;
            while (!alike(first, flaw))
                first++;
            if (first == flaw && (flaw->first ? -1 : flaw->slot) == turn)
                failed |= json_array_append_new(rules, rule_json(learnt, flaw, folder)) != 0;
        }
    }
    if (failed)
        json_decref(rules);
    return failed ? NULL : rules;
}

static json_t *term_json(const char *name, const mr_words *ops, const char *note)
{
    mr_text sql = {0};
    mr_text_add(&sql, "op IN (");
    mr_words_join(&sql, ops, "'", ", ");
    mr_text_add(&sql, ")");
    return json_pack("{ss so ss}", "name", name, "is", text_json(&sql), "note", note);
}

/* An operator that was not probed is in neither term, which errs towards reporting hazards. */
static bool add_terms(json_t *target, const mr_learnt_target *learnt)
{
    bool needed = learnt->private_copies;
    for (size_t i = 0; i < learnt->flaw_count; i++)
        needed |= learnt->flaws[i].guard >> MR_CLAUSE_ALL_IN_PLACE & 1;
    return !needed || json_object_set_new(
                          target, "terms",
                          json_pack("[oo]",
                                    term_json("in_place", &learnt->in_place,
                                              "The runtime's guard counts it as working in place."),
                                    term_json("only_reads", &learnt->only_reading,
                                              "The guard counts it as a plain reader."))) == 0;
}

static bool add_copy_ranks(json_t *target, uint32_t ranks)
{
    json_t *list = ranks ? json_array() : NULL;
    bool done = true;
    for (int rank = 0; ranks >> rank; rank++)
        done &= !(ranks >> rank & 1) || json_array_append_new(list, json_integer(rank)) == 0;
    return (!ranks || json_object_set_new(target, "copy_ranks", list) == 0) && done;
}

static void add_words(mr_text *text, const char *heading, const mr_words *words,
                      const char *between)
{
    if (words->count == 0)
        return;
    mr_text_add(text, heading);
    mr_words_join(text, words, "", between);
    mr_text_add(text, ".");
}

mr_status mr_learnt_target_write(mr_text *out, const mr_learnt_target *learnt, const char *name,
                                 const char *evidence_folder, mr_error *err)
{
    const mr_target_check *check = &learnt->check;
    mr_text note = {0};
    mr_text_format(&note,
                   "On fresh random graphs it flagged %d of %d wrong ones and %d of %d right ones. "
                   "A runner cannot show whether the caller's inputs survive, so owns_inputs is "
                   "true. Only float32 was probed.",
                   check->wrong - check->missed, check->wrong, check->false_alarms, check->right);
    add_words(&note, " It says nothing of operators other than ", &learnt->probed, ", ");
    add_words(&note, " Not supported: ", &learnt->unsupported, ", ");
    add_words(&note, " Wrong with nothing shared: ", &learnt->wrong, ", ");
    add_words(&note, " Undecided: ", &learnt->undecided, "; ");
    json_t *target = json_pack("{ss ss ss so ss sb ss}", "name", name, "description",
                               "Learnt by modelrepo target probe.", "evidence", "run", "note",
                               text_json(&note), "order", learnt->any_order ? "any" : "stored",
                               "owns_inputs", true, "copy", learnt->copy);
    const bool whole =
        target && add_copy_ranks(target, learnt->copy_ranks) && add_terms(target, learnt) &&
        json_object_set_new(target, "rules", rules_json(learnt, evidence_folder)) == 0;
    char *text = whole ? json_dumps(target, JSON_INDENT(2)) : NULL;
    json_decref(target);
    if (!text)
        return mr_no_memory(err);
    mr_text_format(out, "%s\n", text);
    free(text);
    return mr_text_status(out, err);
}
