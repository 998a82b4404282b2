/* modelrepo case: list, export, change and remove stored cases. */
#include <string.h>

#include "api/case.h"
#include "cli/running.h"

static const char *tolerance_words(cli *c, const mr_tolerance *tolerance)
{
    mr_text text = {0};
    mr_tolerance_describe(&text, tolerance);
    c->out_of_memory |= text.failed;
    const char *words = cli_format(c, "%s", mr_text_string(&text));
    mr_text_free(&text);
    return words;
}

static const char *tolerance_text(cli *c, const mr_recording *recording)
{
    const char *text = tolerance_words(c, &recording->tolerance);
    text = *text ? text : "default";
    for (size_t i = 0; i < recording->output_tolerance_count; i++) {
        const mr_output_tolerance *own = &recording->output_tolerances[i];
        text = cli_format(c, "%s; %s: %s", text, own->output, tolerance_words(c, &own->tolerance));
    }
    return text;
}

static json_t *bounds_json(const mr_tolerance *t)
{
    return json_pack("{s:o, s:o}", "rtol", t->has_rtol ? mr_json_real(t->rtol) : json_null(),
                     "atol", t->has_atol ? mr_json_real(t->atol) : json_null());
}

static void add_json(cli *c, const mr_suite_case *item)
{
    const mr_recording *r = &item->recording;
    json_t *outputs = json_object();
    json_t *state = json_object();
    for (size_t i = 0; i < r->output_tolerance_count; i++)
        c->out_of_memory |= json_object_set_new(outputs, r->output_tolerances[i].output,
                                                bounds_json(&r->output_tolerances[i].tolerance));
    for (size_t i = 0; i < r->state_count; i++)
        c->out_of_memory |=
            json_object_set_new(state, r->state[i].output, mr_json_string(r->state[i].input));
    json_t *json = json_pack(
        "{s:o, s:o, s:I, s:o, s:I, s:I, s:s, s:o, s:o, s:s, s:s?}", "model",
        mr_json_string(item->version->model), "name", mr_json_string(r->name), "version",
        (json_int_t)r->version, "producer", mr_json_string(r->producer), "layers",
        (json_int_t)r->layer_count, "samples", (json_int_t)(r->sample_count ? r->sample_count : 1),
        "digest", r->digest, "output_tolerances", outputs, "state", state, "tolerance",
        r->tolerance.kind == MR_TOLERANCE_MEASURED ? "measured" : "fixed", "precision",
        r->tolerance.precision ? mr_dtype_name(r->tolerance.precision) : NULL);
    c->out_of_memory |= json_object_update_new(json, bounds_json(&r->tolerance));
    cli_json_append(c, "cases", json);
}

static mr_status list(cli *c, mr_suite *suite, mr_error *err)
{
    static const char *const heading[] = {"model", "case",    "recorded on",
                                          "from",  "samples", "tolerance"};
    const mr_strings refs = {c->operands + 1, (size_t)c->operand_count - 1};
    MR_TRY(mr_case_list(suite, &c->workspace, refs, err));
    const char **cells = (const char **)mr_arena_alloc(&c->arena, suite->count + 1, sizeof heading);
    if (!cells)
        return mr_no_memory(err);
    memcpy((void *)cells, (const void *)heading, sizeof heading);
    for (size_t i = 0; i < suite->count; i++) {
        const mr_suite_case *item = &suite->cases[i];
        const mr_recording *r = &item->recording;
        const char **row = &cells[(i + 1) * MR_COUNT(heading)];
        row[0] = item->version->label;
        row[1] = r->name;
        row[2] = cli_format(c, "%s:%lld", item->version->model, (long long)r->version);
        row[3] = r->producer;
        row[4] =
            cli_samples(c, r->sample_count ? r->sample_count : 1, r->state_count > 0 || r->stepped);
        row[5] = tolerance_text(c, r);
        add_json(c, item);
    }
    if (suite->count > 0)
        cli_print_table(c, cells, suite->count + 1, MR_COUNT(heading));
    else
        cli_print(c, "no cases\n");
    return MR_OK;
}

static mr_status export(cli *c, mr_suite *suite, mr_error *err)
{
    const char *path = NULL;
    MR_TRY(cli_require(&path, c, "output", err));
    MR_TRY(mr_case_export(&c->workspace, suite->cases, path, err));
    cli_print(c, "%s  wrote case %s to %s\n", suite->cases->version->label,
              suite->cases->recording.name, path);
    add_json(c, suite->cases);
    return MR_OK;
}

static mr_status set(cli *c, mr_suite *suite, mr_error *err)
{
    mr_tolerance change;
    MR_TRY(mr_options_tolerance(&change, &c->options, err));
    MR_TRY(mr_options_exclusive(&c->options, "output", "tolerance", err));
    MR_TRY(mr_options_exclusive(&c->options, "output", "precision", err));
    MR_TRY(mr_case_set(&c->workspace, suite->cases, cli_value(c, "output"), &change, err));
    cli_print(c, "%s  case %s  tolerance: %s\n", suite->cases->version->label,
              suite->cases->recording.name, tolerance_text(c, &suite->cases->recording));
    add_json(c, suite->cases);
    return MR_OK;
}

static mr_status remove_case(cli *c, mr_suite *suite, mr_error *err)
{
    const mr_suite_case *item = suite->cases;
    const char *model = item->version->model;
    if (strcmp(c->operands[1], model) != 0)
        return mr_fail(err, MR_INVALID,
                       "a case is removed from all versions, so name the model alone: %s", model);
    MR_TRY(mr_case_remove(c->workspace.store, item->version->model_id, item->recording.name, err));
    cli_print(c, "%s  removed case %s\n", model, item->recording.name);
    add_json(c, item);
    return MR_OK;
}

static const struct action {
    const char *name;
    bool takes_case;
    bool takes_tolerance;
    mr_status (*run)(cli *c, mr_suite *suite, mr_error *err);
} actions[] = {
    {"list", false, false, list},
    {"export", true, false, export},
    {"set", true, true, set},
    {"rm", true, false, remove_case},
};

static mr_status run(cli *c, mr_error *err)
{
    const struct action *action = actions;
    while (strcmp(action->name, c->operands[0]) != 0)
        if (++action == actions + MR_COUNT(actions))
            return mr_fail(err, MR_INVALID, "case takes list, export, set or rm, not '%s'",
                           c->operands[0]);
    if (action->takes_case && c->operand_count != 3)
        return mr_fail(err, MR_INVALID, "'case %s' takes a model and the name of a case",
                       action->name);
    if (action->takes_tolerance != (cli_has(c, "rtol") || cli_has(c, "atol") ||
                                    cli_has(c, "tolerance") || cli_has(c, "precision")))
        return mr_fail(err, MR_INVALID, "'case %s' %s --rtol, --atol, --tolerance or --precision",
                       action->name, action->takes_tolerance ? "needs" : "takes no");

    mr_suite suite = {0};
    mr_status status = MR_OK;
    cli_json_set(c, "cases", json_array());
    if (action->takes_case)
        status = mr_case_find(&suite, &c->workspace, c->operands[1], c->operands[2], err);
    if (status == MR_OK)
        status = action->run(c, &suite, err);
    mr_suite_free(&suite);
    return status;
}

const cli_command cli_case = {
    .name = "case",
    .operands = "list [MODEL] | export|set|rm MODEL CASE",
    .summary = "List, export and remove cases, and change their tolerances",
    .description = "'set' changes a case's tolerance and never its references. 'export' writes its "
                   "inputs and references. 'rm' removes it from every version of the model. push "
                   "and pull pass on both a change and a removal.",
    .example = "modelrepo case list\n"
               "modelrepo case set resnet50 cat --atol 1e-3 --output logits\n"
               "modelrepo case export resnet50 cat -o cat.npz\n"
               "modelrepo case rm resnet50 cat",
    .group = CLI_KEEP,
    .order = 15,
    .min_operands = 1,
    .max_operands = 3,
    .options =
        (const cli_option[]){
            {.name = "output",
             .letter = 'o',
             .value = "NAME",
             .help = "set: change only this output; export: the .npz or FOLDER/ to write"},
            CLI_OPTIONS_TOLERANCE,
            {0},
        },
    .run = run,
};
