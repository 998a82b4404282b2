/* modelrepo verify: compare outputs with the recorded cases. */
#include <string.h>

#include "api/cases.h"
#include "cli/running.h"

typedef struct printer {
    cli *c;
    mr_status status; /* why cases could not be run */
    mr_error error;
} printer;

static json_t *array_json(const mr_checked_array *array)
{
    const mr_comparison *c = &array->comparison;
    const bool compared = c->verdict == MR_MATCHES || c->verdict == MR_OTHER_VALUES;
    mr_text message = {0};
    mr_comparison_describe(&message, c);
    json_t *worst = c->verdict != MR_OTHER_VALUES
                        ? json_null()
                        : json_pack("{s:o, s:s, s:s}", "index", cli_json_shape(&c->index), "actual",
                                    c->actual, "expected", c->expected);
    json_t *json = json_pack("{s:o, s:b, s:f, s:f, s:I, s:I, s:o, s:o, s:s}", "name",
                             mr_json_string(array->name), "passed", c->verdict == MR_MATCHES,
                             "rtol", c->bounds.rtol, "atol", c->bounds.atol, "elements",
                             (json_int_t)c->compared, "differing", (json_int_t)c->differing,
                             "max_error", compared ? mr_json_real(c->max_error) : json_null(),
                             "worst", worst, "message", mr_text_string(&message));
    mr_text_free(&message);
    return json;
}

static json_t *case_json(const mr_suite_case *item)
{
    const mr_outcome *outcome = &item->outcome;
    json_t *outputs = json_array();
    for (size_t i = 0; outputs && i < outcome->output_count; i++) {
        if (json_array_append_new(outputs, array_json(&outcome->outputs[i])) != 0) {
            json_decref(outputs);
            outputs = NULL;
        }
    }
    const mr_judgement *judgement = &outcome->judgement;
    return json_pack(
        "{s:o, s:I, s:o, s:b, s:o, s:I, s:s?, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:I, "
        "s:o}",
        "model", mr_json_string(item->version->model), "version", (json_int_t)item->version->number,
        "name", mr_json_string(item->recording.name), "passed", outcome->passed, "max_error",
        outcome->max_error < 0 ? json_null() : mr_json_real(outcome->max_error), "recorded_on",
        (json_int_t)item->recording.version, "verdict", mr_error_kind_name(judgement->verdict),
        "noise_ratio", judgement->verdict ? mr_json_real(judgement->noise_ratio) : json_null(),
        "culprit", mr_json_string(judgement->culprit), "notes", mr_json_string(judgement->notes),
        "producer", mr_json_string(item->recording.producer), "error",
        outcome->error ? mr_json_string(outcome->error) : json_null(), "outputs", outputs,
        "first_divergence", outcome->divergence ? array_json(outcome->divergence) : json_null(),
        "reference_doubt", outcome->doubt ? mr_json_string(outcome->doubt) : json_null(),
        "override", mr_json_string(item->override), "samples",
        (json_int_t)(outcome->sample_count ? outcome->sample_count : 1), "wrong_sample",
        outcome->failed_at ? json_integer(outcome->wrong_sample) : json_null());
}

/* What kept a case from being run goes to stderr, and once for all the cases that share it. */
static void print_error(printer *p, const mr_suite_case *item)
{
    mr_error next;
    mr_error_set(&next, "%s", item->outcome.error);
    if (p->status == MR_OK || strcmp(next.message, p->error.message) != 0)
        p->status = cli_go_on(p->status, &p->error, item->status, &next);
}

static void print_case(void *context, const mr_suite_case *item)
{
    printer *p = context;
    cli *c = p->c;
    const mr_outcome *outcome = &item->outcome;
    if (c->json)
        cli_json_append(c, "cases", case_json(item));
    cli_print_styled(c, outcome->passed ? CLI_GOOD : CLI_BAD, outcome->passed ? "ok  " : "FAIL");
    cli_print(c, "  %s", item->version->label);
    if (item->recording.id != 0)
        cli_print(c, "  %s", item->recording.name);
    const mr_label summary = mr_outcome_summary(outcome);
    if (*summary.text)
        cli_print(c, "  %s", summary.text);
    if (item->recording.version != item->version->number)
        cli_print_styled(c, CLI_FAINT, "  (recorded on %s:%lld)", item->version->model,
                         (long long)item->recording.version);
    if (item->override)
        cli_print_styled(c, CLI_STRONG, "  tolerance overridden by %s", item->override);
    if (item->status != MR_OK) {
        cli_print(c, "  not run%s\n", item->status == MR_UNVERIFIED ? ", because of hazards" : "");
        print_error(p, item);
        return;
    }
    cli_print(c, "\n");

    mr_text details = {0};
    mr_outcome_describe(&details, outcome);
    c->out_of_memory |= details.failed;
    if (details.size > 0)
        cli_print_lines(c, "      ", mr_text_string(&details));
    mr_text_free(&details);
}

static mr_status run(cli *c, mr_error *err)
{
    printer p = {.c = c};
    mr_verify_options options;
    mr_verify_result result;
    MR_TRY(mr_options_verify(&options, &c->options, err));
    options.refs = (mr_strings){c->operands, (size_t)c->operand_count};
    options.suite.compare.judges_passes = c->json != NULL;
    options.suite.report = print_case;
    options.suite.context = &p;
    cli_json_set(c, "cases", json_array());
    const mr_status status = mr_verify(&result, &c->workspace, &options, err);
    if (status != MR_INTERRUPTED && result.passed + result.failed > 0) {
        cli_print_styled(c, result.failed ? CLI_BAD : CLI_GOOD, "%zu passed, %zu failed",
                         result.passed, result.failed);
        cli_print(c, "\n");
    }
    cli_json_set(c, "passed", json_integer((json_int_t)result.passed));
    cli_json_set(c, "failed", json_integer((json_int_t)result.failed));
    c->findings = result.failed > 0;
    mr_suite_free(&result.suite);
    p.status = cli_go_on(p.status, &p.error, status, err);
    *err = p.error;
    return p.status;
}

const cli_command cli_verify = {
    .name = "verify",
    .operands = "[REF...|FILE...]",
    .summary = "Compare outputs with the recorded references",
    .description =
        "Holds each version to the newest recording of each case from its family, else "
        "from the nearest earlier one. An element passes if |actual - expected| <= atol + "
        "rtol * |expected|. If a case has layers, a failure names the first tensor that "
        "diverges. The results view keeps the verdicts. A model file needs no store: the engine "
        "gives "
        "its references, and the tolerance is measured from the model's own noise.",
    .example = "modelrepo verify\n"
               "modelrepo verify model.onnx --runtime onnxruntime\n"
               "modelrepo verify --runner './my_runtime {model} {inputs} {outputs}' -j 4 --junit "
               "junit.xml\n"
               "modelrepo verify two_branch --case default --outputs device.npz --atol 1e-3",
    .group = CLI_MAIN_JOB,
    .order = 60,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            {.name = "case", .value = "NAME", .help = "verify only this case"},
            {.name = "outputs", .value = "FILE", .help = "compare this file, and run nothing"},
            CLI_OPTIONS_INPUTS,
            CLI_OPTIONS_STEPPING,
            CLI_OPTIONS_RUNNER,
            CLI_OPTION_EMULATE,
            {.name = "exact", .help = "require the same bits"},
            CLI_OPTIONS_TOLERANCE,
            {.name = "jobs", .letter = 'j', .value = "N", .help = "verify N cases at a time"},
            {.name = "shard",
             .value = "I/N",
             .help = "do only the I-th of N equal shares of the cases"},
            {.name = "junit", .value = "FILE", .help = "write the results as JUnit XML"},
            CLI_OPTIONS_ENGINE,
            CLI_OPTIONS_BINDINGS,
            {0},
        },
    .run = run,
};
