/* modelrepo target: the descriptions of runtimes. Each action is one function and one row. */
#include <string.h>

#include "base/suggest.h"
#include "cli/target_probe.h"

enum {
    LIST_COLUMNS = 4
};

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static const char *runtime_text(cli *c, const mr_target *target)
{
    const char *runtime = or_empty(target->runtime);
    if (!target->evidence)
        return cli_format(c, "%s", runtime);
    return cli_format(c, "%s%s[%s]", runtime, *runtime ? " " : "",
                      strcmp(target->evidence, "run") == 0 ? "run" : "read, not run");
}

static mr_status list_targets(cli *c, mr_error *err)
{
    mr_store *store = NULL;
    const char **names = NULL;
    size_t count = 0;
    MR_TRY(mr_workspace_store_if_present(&store, &c->workspace, err));
    MR_TRY(mr_target_names(&names, &count, &c->arena, store, err));
    const char *(*rows)[LIST_COLUMNS] = mr_arena_alloc(&c->arena, count + 1, sizeof *rows);
    if (!rows)
        return mr_no_memory(err);
    memcpy((void *)rows[0], (const char *[]){"name", "from", "order", "runtime"}, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        mr_target *target = NULL;
        MR_TRY(mr_target_open(&target, store, names[i], err));
        const bool built_in = mr_target_is_built_in(names[i]);
        const char **row = rows[i + 1];
        row[0] = names[i];
        row[1] = built_in ? "built in" : "added";
        row[2] = target->any_order ? "any" : "stored";
        row[3] = runtime_text(c, target);
        cli_json_append(c, "targets",
                        json_pack("{ss sb ss? ss? ss?}", "name", target->name, "built_in", built_in,
                                  "description", target->description, "runtime", target->runtime,
                                  "evidence", target->evidence));
        mr_target_free(target);
    }
    cli_print_table(c, rows[0], count + 1, LIST_COLUMNS);
    return MR_OK;
}

static void print_field(cli *c, const char *name, const char *lines)
{
    if (!lines || !*lines)
        return;
    const size_t first = strcspn(lines, "\n");
    cli_print(c, "  %-8s %.*s\n", name, (int)first, lines);
    if (lines[first])
        cli_print_lines(c, "           ", lines + first + 1);
}

static const char *ops_text(cli *c, const mr_rule *rule)
{
    enum {
        LINE_BYTES = 72
    };
    mr_text text = {0};
    size_t line_start = 0;
    for (size_t i = 0; i < rule->op_count; i++) {
        const bool full = text.size - line_start > LINE_BYTES;
        line_start = full ? text.size : line_start;
        mr_text_format(&text, "%s%s", i == 0 ? "" : full ? ",\n" : ", ", rule->ops[i]);
    }
    const char *kept = cli_format(c, "%s", mr_text_string(&text));
    c->out_of_memory |= text.failed;
    mr_text_free(&text);
    return kept;
}

static void print_target(cli *c, const mr_target *target)
{
    cli_print_styled(c, CLI_STRONG, "%s", target->name);
    cli_print(c, "  %s\n", or_empty(target->description));
    print_field(c, "runtime", runtime_text(c, target));
    print_field(c, "note", target->note);
    print_field(c, "order", target->any_order ? "any" : "stored");
    print_field(c, "inputs", target->owns_inputs ? "the runtime's own" : "only lent by the caller");
    for (size_t i = 0; i < target->bound_count; i++)
        print_field(c, "bound",
                    cli_format(c, "%s=%s", target->bound[i].output, target->bound[i].input));
    print_field(c, "outputs", target->distinct_outputs ? "must be distinct" : NULL);
    print_field(c, "folds", target->folds_constants ? "what is computed from weights alone" : NULL);
    print_field(c, "copy", target->copy);
    for (size_t i = 0; i < target->term_count; i++) {
        cli_print_styled(c, CLI_STRONG, "term %s\n", target->terms[i].name);
        print_field(c, "is", target->terms[i].sql);
        print_field(c, "note", target->terms[i].note);
    }
    for (size_t i = 0; i < target->rule_count; i++) {
        const mr_rule *rule = &target->rules[i];
        cli_print_styled(c, CLI_STRONG, "rule %zu", i + 1);
        cli_print(c, "  %s, input %s%s%s\n", mr_rule_effect_names[rule->effect],
                  rule->slot == MR_ANY_SLOT ? "any" : cli_format(c, "%d", rule->slot),
                  rule->result == MR_DEFAULT_RESULT ? ""
                                                    : cli_format(c, ", result %d", rule->result),
                  rule->vouch ? ", vouched for" : "");
        print_field(c, "ops", ops_text(c, rule));
        print_field(c, "when", rule->when);
        print_field(c, "note", rule->note);
    }
}

/* The JSON is the target file itself, so that it can be saved and edited. */
static mr_status show_target(cli *c, mr_error *err)
{
    mr_store *store = NULL;
    mr_target *target = NULL;
    if (!mr_target_is_built_in(c->operands[1]))
        MR_TRY(mr_workspace_store_if_present(&store, &c->workspace, err));
    MR_TRY(mr_target_open(&target, store, c->operands[1], err));
    mr_target_notice_dead_rules(target, &c->observer);
    print_target(c, target);
    cli_json_set(c, "name", mr_json_string(target->name));
    cli_json_set(c, "order", json_string(target->any_order ? "any" : "stored"));
    cli_json_set(c, "owns_inputs", json_boolean(target->owns_inputs));
    cli_json_set(c, "copy", json_string(target->copy));
    if (c->json)
        c->out_of_memory |=
            json_object_update_new(c->json, json_loads(target->definition, 0, NULL)) != 0;
    mr_target_free(target);
    return MR_OK;
}

static mr_status add_target(cli *c, mr_error *err)
{
    mr_store *store = NULL;
    mr_target *target = NULL;
    bool replaced = false;
    MR_TRY(mr_target_read(&target, c->operands[1], err));
    mr_target_notice_dead_rules(target, &c->observer);
    mr_status status = mr_workspace_store(&store, &c->workspace, false, err);
    if (status == MR_OK)
        status = mr_target_add(&replaced, store, target, err);
    if (status == MR_OK) {
        cli_print(c, "%s target %s, with %s%s\n", replaced ? "replaced" : "added", target->name,
                  cli_count(c, (int64_t)target->rule_count, "rule", "rules"),
                  replaced ? "; stored versions keep the definition that they have" : "");
        cli_json_set(c, "name", mr_json_string(target->name));
        cli_json_set(c, "replaced", json_boolean(replaced));
    }
    mr_target_free(target);
    return status;
}

static const struct action {
    const char *name;
    const char *operand; /* NULL if it takes none */
    mr_status (*run)(cli *c, mr_error *err);
} actions[] = {
    {"list", NULL, list_targets},
    {"show", "a target's name or file", show_target},
    {"add", "a target file", add_target},
    {"probe", NULL, cli_target_probe},
};

static mr_status run_target(cli *c, mr_error *err)
{
    mr_suggestion closest = {.word = c->operands[0]};
    for (const struct action *action = actions; action < actions + MR_COUNT(actions); action++) {
        mr_suggestion_try(&closest, action->name);
        if (strcmp(action->name, c->operands[0]) != 0)
            continue;
        if (c->operand_count != (action->operand ? 2 : 1))
            return mr_fail(err, MR_INVALID, "'target %s' takes %s", action->name,
                           action->operand ? action->operand : "no operand");
        return action->run(c, err);
    }
    if (closest.best)
        return mr_fail(err, MR_INVALID, "target has no action '%s'; did you mean '%s'?",
                       closest.word, closest.best);
    return mr_fail(err, MR_INVALID, "target has no action '%s'; see 'modelrepo target --help'",
                   closest.word);
}

const cli_command cli_target = {
    .name = "target",
    .operands = "list | show TARGET | add FILE | probe",
    .summary = "List, show, add and learn descriptions of runtimes",
    .description = "A target says where one runtime shares buffers. 'show --json' prints a target "
                   "file to start your own from, and 'add' lets the store know one by its name. "
                   "'probe' learns one by running small models through your runtime.",
    .example = "modelrepo target list\n"
               "modelrepo target show tflite\n"
               "modelrepo target add edge.json\n"
               "modelrepo target probe --runner './runtime {model} {inputs} {outputs}' "
               "--name edge -o edge.json",
    .group = CLI_KEEP,
    .order = 5,
    .min_operands = 1,
    .max_operands = 2,
    .options = (const cli_option[]){CLI_OPTIONS_PROBE, {0}},
    .run = run_target,
};
