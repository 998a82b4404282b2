/* Reading a target file. It is written by hand, and a slip in it would hide hazards, so whatever
 * is not understood is refused by name. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/suggest.h"
#include "repo/version.h"
#include "verify/hazards/guard.h"

enum {
    MAX_FILE_BYTES = 4 << 20,
    MAX_SLOT = 1 << 20
};

const char *const mr_rule_effect_names[MR_RULE_EFFECT_COUNT] = {
    "none", "view", "drop", "overwrite", "take", "place", "copy", "fuse", "repack"};

/* Finds `word` among `choices`. `what` names the kind of word in the message. */
static mr_status choose(size_t *out, const char *word, const char *what, const char *const *choices,
                        size_t count, mr_error *err)
{
    mr_suggestion closest = {.word = word};
    for (*out = 0; *out < count; ++*out) {
        if (strcmp(word, choices[*out]) == 0)
            return MR_OK;
        mr_suggestion_try(&closest, choices[*out]);
    }
    if (closest.best)
        return mr_fail(err, MR_INVALID, "unknown %s '%s'; did you mean '%s'?", what, word,
                       closest.best);
    mr_text list = {0};
    for (size_t i = 0; i < count; i++)
        mr_text_format(&list, "%s%s", i ? ", " : "", choices[i]);
    mr_error_set(err, "unknown %s '%s'; expected one of %s", what, word, mr_text_string(&list));
    mr_text_free(&list);
    return MR_INVALID;
}

static mr_status check_keys(json_t *object, const char *const *keys, size_t count, mr_error *err)
{
    if (!json_is_object(object))
        return mr_fail(err, MR_INVALID, "expected a JSON object");
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        size_t index = 0;
        MR_TRY(choose(&index, json_object_iter_key(at), "key", keys, count, err));
    }
    return MR_OK;
}

/* The readers of one key leave *out alone if it is absent. */

static mr_status read_flag(bool *out, const json_t *object, const char *key, mr_error *err)
{
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_boolean(value))
        return mr_fail(err, MR_INVALID, "'%s' must be true or false", key);
    if (value)
        *out = json_is_true(value);
    return MR_OK;
}

/* JSON strings cannot span lines, so long text may be a list of lines. */
static mr_status read_text(const char **out, mr_arena *arena, const json_t *object, const char *key,
                           mr_error *err)
{
    const json_t *value = json_object_get(object, key);
    if (!value)
        return MR_OK;
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    mr_text text = {0};
    mr_status status = MR_OK;
    for (size_t i = 0; i < count && status == MR_OK; i++) {
        const json_t *line = json_is_array(value) ? json_array_get(value, i) : value;
        if (json_is_string(line))
            mr_text_format(&text, "%s%s", i ? "\n" : "", json_string_value(line));
        else
            status = mr_fail(err, MR_INVALID, "'%s' must be a string", key);
    }
    *out = mr_arena_string(arena, mr_text_string(&text));
    if (status == MR_OK && (text.failed || !*out))
        status = mr_no_memory(err);
    mr_text_free(&text);
    return status;
}

static mr_status read_choice(size_t *out, const json_t *object, const char *key,
                             const char *const *choices, size_t count, mr_error *err)
{
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_string(value))
        return mr_fail(err, MR_INVALID, "'%s' must be a string, such as \"%s\"", key, choices[0]);
    return value ? choose(out, json_string_value(value), key, choices, count, err) : MR_OK;
}

/* An absent list is empty. */
static mr_status read_list(json_t **out, const json_t *object, const char *key, mr_error *err)
{
    *out = json_object_get(object, key);
    if (*out && !json_is_array(*out))
        return mr_fail(err, MR_INVALID, "'%s' must be a list", key);
    return MR_OK;
}

static bool is_integer_within(const json_t *value, json_int_t limit)
{
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) <= limit;
}

static mr_status read_ops(mr_rule *rule, mr_arena *arena, const json_t *object, mr_error *err)
{
    json_t *ops = NULL;
    MR_TRY(read_list(&ops, object, "ops", err));
    if (!ops)
        return mr_fail(err, MR_INVALID, "'ops' is missing; list the operators that it is for");
    rule->op_count = json_array_size(ops);
    rule->ops = mr_arena_alloc(arena, rule->op_count, sizeof *rule->ops);
    if (!rule->ops)
        return mr_no_memory(err);
    for (size_t i = 0; i < rule->op_count; i++) {
        const char *name = json_string_value(json_array_get(ops, i));
        if (!name)
            return mr_fail(err, MR_INVALID, "'ops' must be a list of operator names");
        MR_TRY(mr_operator_name_check(name, err));
        rule->ops[i] = mr_arena_string(arena, name);
        if (!rule->ops[i])
            return mr_no_memory(err);
    }
    return MR_OK;
}

static mr_status read_slot(mr_rule *rule, const json_t *object, mr_error *err)
{
    const json_t *input = json_object_get(object, "input");
    if (!input)
        rule->slot = rule->effect == MR_RULE_PLACE ? MR_ANY_SLOT : 0;
    else if (json_is_string(input) && strcmp(json_string_value(input), "any") == 0)
        rule->slot = MR_ANY_SLOT;
    else if (is_integer_within(input, MAX_SLOT))
        rule->slot = (int)json_integer_value(input);
    else
        return mr_fail(err, MR_INVALID, "'input' must be an operand's number, from 0, or \"any\"");
    return MR_OK;
}

static mr_status read_rule(mr_rule *rule, mr_arena *arena, json_t *object, mr_error *err)
{
    static const char *const keys[] = {"ops", "effect", "input", "result", "when", "vouch", "note"};
    MR_TRY(check_keys(object, keys, MR_COUNT(keys), err));
    MR_TRY(read_ops(rule, arena, object, err));
    size_t effect = MR_RULE_EFFECT_COUNT;
    MR_TRY(read_choice(&effect, object, "effect", mr_rule_effect_names, MR_RULE_EFFECT_COUNT, err));
    if (effect == MR_RULE_EFFECT_COUNT)
        return mr_fail(err, MR_INVALID, "'effect' is missing; give one such as \"overwrite\"");
    rule->effect = (mr_rule_effect)effect;
    MR_TRY(read_slot(rule, object, err));
    const json_t *result = json_object_get(object, "result");
    if (result && !is_integer_within(result, MAX_SLOT))
        return mr_fail(err, MR_INVALID, "'result' must be a result's number, from 0");
    rule->result = result ? (int)json_integer_value(result) : MR_DEFAULT_RESULT;
    const json_t *when = json_object_get(object, "when");
    if (json_is_boolean(when))
        rule->when = json_is_true(when) ? NULL : "false";
    else
        MR_TRY(read_text(&rule->when, arena, object, "when", err));
    MR_TRY(read_flag(&rule->vouch, object, "vouch", err));
    return read_text(&rule->note, arena, object, "note", err);
}

static mr_status read_term(mr_term *term, mr_arena *arena, json_t *object, mr_error *err)
{
    static const char *const keys[] = {"name", "is", "note"};
    MR_TRY(check_keys(object, keys, MR_COUNT(keys), err));
    MR_TRY(read_text(&term->name, arena, object, "name", err));
    MR_TRY(read_text(&term->sql, arena, object, "is", err));
    if (!term->name || !term->sql)
        return mr_fail(err, MR_INVALID, "'%s' is missing", term->name ? "is" : "name");
    if (!term->name[0] || term->name[strspn(term->name, "abcdefghijklmnopqrstuvwxyz_0123456789")])
        return mr_fail(err, MR_INVALID, "the name '%s' may hold only a-z, 0-9 and _", term->name);
    return read_text(&term->note, arena, object, "note", err);
}

static mr_status read_rules(mr_target *target, const json_t *object, mr_error *err)
{
    json_t *terms = NULL;
    json_t *rules = NULL;
    MR_TRY(read_list(&terms, object, "terms", err));
    MR_TRY(read_list(&rules, object, "rules", err));
    target->term_count = json_array_size(terms);
    target->rule_count = json_array_size(rules);
    target->terms = mr_arena_alloc(&target->arena, target->term_count, sizeof *target->terms);
    target->rules = mr_arena_alloc(&target->arena, target->rule_count, sizeof *target->rules);
    if (!target->terms || !target->rules)
        return mr_no_memory(err);
    for (size_t i = 0; i < target->term_count; i++) {
        mr_status status =
            read_term(&target->terms[i], &target->arena, json_array_get(terms, i), err);
        if (status != MR_OK)
            return mr_fail_in(err, status, "term %zu", i + 1);
    }
    for (size_t i = 0; i < target->rule_count; i++) {
        mr_status status =
            read_rule(&target->rules[i], &target->arena, json_array_get(rules, i), err);
        if (status != MR_OK)
            return mr_fail_in(err, status, "rule %zu", i + 1);
    }
    return MR_OK;
}

static mr_status read_copy(mr_target *target, const json_t *object, mr_error *err)
{
    static const char *const spellings[] = {"Slice", "Concat", "Identity", "Max", "Reverse"};
    size_t spelling = 0;
    MR_TRY(read_choice(&spelling, object, "copy", spellings, MR_COUNT(spellings), err));
    target->copy = spellings[spelling];
    json_t *ranks = NULL;
    MR_TRY(read_list(&ranks, object, "copy_ranks", err));
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        if (!is_integer_within(rank, MR_MAX_RANK))
            return mr_fail(err, MR_INVALID, "'copy_ranks' must list ranks from 0 to %d",
                           MR_MAX_RANK);
        target->copy_ranks |= 1U << json_integer_value(rank);
    }
    return MR_OK;
}

static mr_status read_bound(mr_target *target, const json_t *object, mr_error *err)
{
    static const char form[] =
        "'bound' must map outputs to inputs, as in {\"state_out\": \"state_in\"}";
    json_t *bound = json_object_get(object, "bound");
    if (bound && !json_is_object(bound))
        return mr_fail(err, MR_INVALID, "%s", form);
    target->bound = mr_arena_alloc(&target->arena, json_object_size(bound), sizeof *target->bound);
    if (!target->bound)
        return mr_no_memory(err);
    for (void *at = json_object_iter(bound); at; at = json_object_iter_next(bound, at)) {
        const char *input = json_string_value(json_object_iter_value(at));
        if (!input)
            return mr_fail(err, MR_INVALID, "%s", form);
        mr_state_pattern *pattern = &target->bound[target->bound_count++];
        pattern->output = mr_arena_string(&target->arena, json_object_iter_key(at));
        pattern->input = mr_arena_string(&target->arena, input);
        if (!pattern->output || !pattern->input)
            return mr_no_memory(err);
        MR_TRY(mr_state_pattern_check(pattern, err));
    }
    return MR_OK;
}

static mr_status read_name(mr_target *target, json_t *object, const char *origin, mr_error *err)
{
    if (!json_object_get(object, "name")) {
        const char *base = mr_path_base(origin);
        json_t *stem = json_stringn(base, strcspn(base, "."));
        if (json_object_set_new(object, "name", stem) != 0)
            return mr_fail(err, MR_INVALID, "'name' is missing");
    }
    MR_TRY(read_text(&target->name, &target->arena, object, "name", err));
    size_t length = target->name ? strlen(target->name) : 0;
    if (length == 0 || length > MR_MAX_NAME_BYTES || strpbrk(target->name, "/\n"))
        return mr_fail(err, MR_INVALID, "'name' must be one line of 1 to %d bytes without a slash",
                       MR_MAX_NAME_BYTES);
    return MR_OK;
}

static mr_status read_target(mr_target *target, json_t *object, const char *origin, mr_error *err)
{
    static const char *const keys[] = {"name",        "description",
                                       "runtime",     "evidence",
                                       "note",        "order",
                                       "owns_inputs", "copy",
                                       "terms",       "copy_ranks",
                                       "rules",       "folds_constants",
                                       "bound",       "distinct_outputs",
                                       "plan_order"};
    static const char *const orders[] = {"stored", "any"};
    static const char *const evidences[] = {"run", "read"};
    MR_TRY(check_keys(object, keys, MR_COUNT(keys), err));
    MR_TRY(read_name(target, object, origin, err));
    MR_TRY(read_text(&target->description, &target->arena, object, "description", err));
    MR_TRY(read_text(&target->runtime, &target->arena, object, "runtime", err));
    MR_TRY(read_text(&target->note, &target->arena, object, "note", err));
    size_t evidence = MR_COUNT(evidences);
    MR_TRY(read_choice(&evidence, object, "evidence", evidences, MR_COUNT(evidences), err));
    target->evidence = evidence < MR_COUNT(evidences) ? evidences[evidence] : NULL;
    size_t order = 0;
    MR_TRY(read_choice(&order, object, "order", orders, MR_COUNT(orders), err));
    target->any_order = order == 1;
    MR_TRY(read_choice(&order, object, "plan_order", orders, MR_COUNT(orders), err));
    target->plans_any_order = order == 1;
    MR_TRY(read_flag(&target->owns_inputs, object, "owns_inputs", err));
    MR_TRY(read_flag(&target->folds_constants, object, "folds_constants", err));
    MR_TRY(read_flag(&target->distinct_outputs, object, "distinct_outputs", err));
    MR_TRY(read_bound(target, object, err));
    MR_TRY(read_copy(target, object, err));
    MR_TRY(read_rules(target, object, err));
    MR_TRY(mr_guards_check(target, err));
    target->plain_guards = !target->folds_constants && mr_guards_are_plain(target);

    char *canonical = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS);
    target->definition = canonical ? mr_arena_string(&target->arena, canonical) : NULL;
    free(canonical);
    return target->definition ? MR_OK : mr_no_memory(err);
}

mr_status mr_target_parse(mr_target **out, const char *json, const char *origin, mr_error *err)
{
    json_error_t problem;
    json_t *object = json_loads(json, JSON_REJECT_DUPLICATES, &problem);
    if (!object)
        return mr_fail(err, MR_INVALID, "%s: not valid JSON at line %d, column %d: %s", origin,
                       problem.line, problem.column, problem.text);
    mr_target *target = calloc(1, sizeof *target);
    mr_status status = target ? read_target(target, object, origin, err) : mr_no_memory(err);
    json_decref(object);
    if (status != MR_OK) {
        mr_target_free(target);
        return mr_fail_in(err, status, "%s", origin);
    }
    *out = target;
    return MR_OK;
}

mr_status mr_target_read(mr_target **out, const char *path, mr_error *err)
{
    mr_text text = {0};
    mr_status status = mr_file_read_text(&text, path, MAX_FILE_BYTES, err);
    if (status == MR_OK)
        status = mr_target_parse(out, mr_text_string(&text), path, err);
    mr_text_free(&text);
    return status;
}

void mr_target_free(mr_target *target)
{
    if (!target)
        return;
    mr_arena_free(&target->arena);
    free(target);
}
