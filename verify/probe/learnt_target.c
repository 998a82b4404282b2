/* Writing a learnt target as JSON. Operators that behave alike share a rule. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "verify/probe/learn.h"

static bool alike(const mr_flaw *a, const mr_flaw *b)
{
    return a->effect == b->effect && a->slot == b->slot && a->vouch == b->vouch &&
           strcmp(a->when, b->when) == 0;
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
    mr_text_format(&note, "Evidence in %s:", folder);
    for (const mr_flaw *flaw = first; flaw < learnt->flaws + learnt->flaw_count; flaw++) {
        if (!alike(flaw, first))
            continue;
        note.failed |= json_array_append_new(ops, json_string(flaw->op)) != 0;
        mr_text_format(&note, " %s", flaw->evidence);
    }
    return json_pack("{so ss si ss* so* so}", "ops", ops, "effect",
                     mr_rule_effect_names[first->effect], "input", first->slot, "when",
                     *first->when ? first->when : NULL, "vouch", first->vouch ? json_true() : NULL,
                     "note", text_json(&note));
}

/* A node takes the first rule that holds, so those for operand 0 come first. */
static json_t *rules_json(const mr_learnt_target *learnt, const char *folder)
{
    json_t *rules = json_array();
    for (int slot = 0; slot <= 2; slot++) {
        for (const mr_flaw *flaw = learnt->flaws; flaw && flaw < learnt->flaws + learnt->flaw_count;
             flaw++) {
            const mr_flaw *first = learnt->flaws;
            while (!alike(first, flaw))
                first++;
            if (first == flaw && flaw->slot == slot &&
                json_array_append_new(rules, rule_json(learnt, flaw, folder)) != 0) {
                json_decref(rules);
                return NULL;
            }
        }
    }
    return rules;
}

static void add_words(mr_text *text, const char *heading, const mr_words *words,
                      const char *between)
{
    for (size_t i = 0; i < words->count; i++)
        mr_text_format(text, "%s%s%s", i == 0 ? heading : between, words->items[i],
                       i + 1 == words->count ? "." : "");
}

mr_status mr_learnt_target_write(mr_text *out, const mr_learnt_target *learnt, const char *name,
                                 const char *evidence_folder, mr_error *err)
{
    mr_text note = {0};
    mr_text_add(&note,
                "A runner cannot show whether the caller's inputs survive, so owns_inputs is "
                "true. Only float32 was probed.");
    add_words(&note, " Not supported: ", &learnt->unsupported, ", ");
    add_words(&note, " Wrong with nothing shared: ", &learnt->wrong, ", ");
    add_words(&note, " Undecided: ", &learnt->undecided, "; ");
    json_t *target =
        json_pack("{ss ss ss so ss sb ss so}", "name", name, "description",
                  "Learnt by modelrepo target probe.", "evidence", "run", "note", text_json(&note),
                  "order", learnt->any_order ? "any" : "stored", "owns_inputs", true, "copy",
                  learnt->copy, "rules", rules_json(learnt, evidence_folder));
    char *text = target ? json_dumps(target, JSON_INDENT(2)) : NULL;
    json_decref(target);
    if (!text)
        return mr_no_memory(err);
    mr_text_format(out, "%s\n", text);
    free(text);
    return mr_text_status(out, err);
}
