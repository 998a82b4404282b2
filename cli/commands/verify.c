/* modelrepo verify: hold versions to their cases. */
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "cli/running.h"
#include "engine/kernels/host.h"
#include "verify/report/junit.h"

enum {
    MAX_JOBS = 1024
};

typedef struct job {
    cli *c;
    mr_store *store;
    cli_source source;
    mr_suite suite;
    int64_t passed;
    int64_t failed;
    /* Why cases could not be tried. */
    mr_status trouble;
    mr_error trouble_error;
} job;

static mr_status add_version(job *j, const char *ref, mr_error *err)
{
    cli *c = j->c;
    const char *name = cli_value(c, "case");
    const size_t count = j->suite.count;
    mr_version version;
    MR_TRY(mr_version_find(&version, j->store, ref, err));
    MR_TRY(mr_suite_add(&j->suite, j->store, &version, name, err));
    if (j->suite.count == count && c->operand_count > 0)
        return mr_fail(err, MR_NOT_FOUND, "nothing to verify: %s has no %s; see 'modelrepo record'",
                       version.label, name ? cli_format(c, "case '%s'", name) : "cases");
    if (j->suite.count == count && !name)
        mr_notice(&c->observer, "%s has no cases, and is not verified", version.label);
    return MR_OK;
}

static mr_status keep_shard(job *j, const char *text, mr_error *err)
{
    char *end = NULL;
    const long index = strtol(text, &end, 10);
    const long count = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    if (*end || index < 1 || index > count)
        return mr_fail(err, MR_INVALID, "--shard needs I/N with I from 1 to N, as in 2/4, not '%s'",
                       text);
    const size_t all = j->suite.count;
    MR_TRY(mr_suite_shard(&j->suite, j->store, (size_t)index - 1, (size_t)count, err));
    if (j->suite.count == 0)
        return mr_fail(err, MR_NOT_FOUND,
                       "nothing to verify in shard %s: use no more shards than the %s", text,
                       cli_count(j->c, (int64_t)all, "case", "cases"));
    return MR_OK;
}

static mr_status choose_cases(job *j, mr_error *err)
{
    cli *c = j->c;
    const char **refs = NULL;
    size_t count = 0;
    MR_TRY(cli_store(&j->store, c, false, err));
    MR_TRY(cli_refs(&refs, &count, c, err));
    for (size_t i = 0; i < count; i++)
        MR_TRY(add_version(j, refs[i], err));
    if (j->suite.count == 0)
        return mr_fail(
            err, MR_NOT_FOUND, "nothing to verify: no model has %s; see 'modelrepo record'",
            cli_has(c, "case") ? cli_format(c, "a case '%s'", cli_value(c, "case")) : "cases");
    if (j->source.outputs_path && j->suite.count > 1)
        return mr_fail(err, MR_INVALID,
                       "--outputs holds the outputs of one case, but there are %zu; name one, as "
                       "in 'modelrepo verify %s --case %s'",
                       j->suite.count, j->suite.cases->version->model,
                       j->suite.cases->recording.name);
    return cli_has(c, "shard") ? keep_shard(j, cli_value(c, "shard"), err) : MR_OK;
}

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
    return json_pack(
        "{s:o, s:I, s:o, s:b, s:o, s:I, s:o, s:o, s:o, s:o}", "model",
        mr_json_string(item->version->model), "version", (json_int_t)item->version->number, "name",
        mr_json_string(item->recording.name), "passed", outcome->passed, "max_error",
        outcome->max_error < 0 ? json_null() : mr_json_real(outcome->max_error), "recorded_on",
        (json_int_t)item->recording.version, "producer", mr_json_string(item->recording.producer),
        "error", outcome->error ? mr_json_string(outcome->error) : json_null(), "outputs", outputs,
        "first_divergence", outcome->divergence ? array_json(outcome->divergence) : json_null());
}

/* What kept a case from being tried goes to stderr, and once for all the cases that share it. */
static void note_trouble(job *j, const mr_suite_case *item)
{
    mr_error next;
    mr_error_set(&next, "%s", item->outcome.error);
    if (j->trouble == MR_OK || strcmp(next.message, j->trouble_error.message) != 0)
        j->trouble = cli_go_on(j->trouble, &j->trouble_error, item->status, &next);
}

static void report(void *context, const mr_suite_case *item)
{
    job *j = context;
    cli *c = j->c;
    const mr_outcome *outcome = &item->outcome;
    *(outcome->passed ? &j->passed : &j->failed) += 1;
    if (c->json)
        cli_json_append(c, "cases", case_json(item));
    cli_print_styled(c, outcome->passed ? CLI_GOOD : CLI_BAD, outcome->passed ? "ok  " : "FAIL");
    cli_print(c, "  %s  %s", item->version->label, item->recording.name);
    if (outcome->max_error >= 0)
        cli_print(c, "  max error %.3g", outcome->max_error);
    if (item->recording.version != item->version->number)
        cli_print_styled(c, CLI_FAINT, "  (recorded on %s:%lld)", item->version->model,
                         (long long)item->recording.version);
    if (item->status != MR_OK) {
        cli_print(c, "  not run%s\n", item->status == MR_UNVERIFIED ? ", because of hazards" : "");
        note_trouble(j, item);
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

static mr_status open_producer(mr_producer **out, void *context, mr_loaded_model *loaded,
                               const mr_observer *observer, mr_error *err)
{
    return cli_producer(out, &((const job *)context)->source, loaded, observer, err);
}

static mr_status read_options(mr_suite_options *out, job *j, mr_error *err)
{
    cli *c = j->c;
    int64_t jobs = 1;
    MR_TRY(cli_int(&jobs, c, "jobs", 1, MAX_JOBS, err));
    *out = (mr_suite_options){
        .jobs = (int)jobs,
        .store_path = cli_store_path(c),
        .target = cli_value(c, "target"),
        .verify = {.exact = cli_has(c, "exact"), .observer = &c->observer},
        .open_producer = open_producer,
        .report = report,
        .context = j,
    };
    MR_TRY(cli_exclusive(c, "exact", "rtol", err));
    MR_TRY(cli_exclusive(c, "exact", "atol", err));
    MR_TRY(cli_tolerance(&out->verify.tolerance, c, err));
    MR_TRY(cli_source_options(&j->source, c, err));
    if (jobs > 1 && j->source.session.threads == 0)
        j->source.session.threads = (int)mr_max(1, mr_host_threads() / jobs);
    return MR_OK;
}

static mr_status run_job(job *j, mr_error *err)
{
    cli *c = j->c;
    mr_suite_options options;
    const char *junit_path = NULL;
    if (cli_has(c, "junit"))
        MR_TRY(cli_output_option(&junit_path, c, "junit", err));
    MR_TRY(read_options(&options, j, err));
    cli_json_set(c, "passed", json_integer(0));
    cli_json_set(c, "failed", json_integer(0));
    cli_json_set(c, "cases", json_array());
    MR_TRY(choose_cases(j, err));
    if (!mr_store_writable(j->store))
        mr_notice(&c->observer, "the store is read-only, so the results are not kept");

    mr_error next;
    mr_status status = mr_suite_run(&j->suite, j->store, &options, &next);
    j->trouble = cli_go_on(j->trouble, &j->trouble_error, status, &next);
    if (status != MR_INTERRUPTED && junit_path) {
        status = mr_junit_write(junit_path, &j->suite, &next);
        j->trouble = cli_go_on(j->trouble, &j->trouble_error, status, &next);
    }
    if (status != MR_INTERRUPTED) {
        cli_print_styled(c, j->failed ? CLI_BAD : CLI_GOOD, "%lld passed, %lld failed",
                         (long long)j->passed, (long long)j->failed);
        cli_print(c, "\n");
    }
    cli_json_set(c, "passed", json_integer(j->passed));
    cli_json_set(c, "failed", json_integer(j->failed));
    c->findings = j->failed > 0;
    *err = j->trouble_error;
    return j->trouble;
}

static mr_status run(cli *c, mr_error *err)
{
    job j = {.c = c};
    const mr_status status = run_job(&j, err);
    mr_suite_free(&j.suite);
    return status;
}

const cli_command cli_verify = {
    .name = "verify",
    .operands = "[REF...]",
    .summary = "Compare outputs with the recorded references",
    .description =
        "Holds each version to the newest recording of each case from its family, else "
        "from the nearest earlier one. An element passes if |actual - expected| <= atol + "
        "rtol * |expected|. If a case has layers, a failure names the first tensor that "
        "diverges. The results view keeps the verdicts.",
    .example = "modelrepo verify\n"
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
            {0},
        },
    .run = run,
};
