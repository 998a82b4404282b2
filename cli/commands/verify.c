/* modelrepo verify: hold versions to their cases. It lists all the work first and then does it. */
#include "verify/cases/verify.h"

#include "cli/running.h"

/* A version and the recordings that it is held to. */
typedef struct task {
    mr_version version;
    mr_recording *recordings;
    size_t count;
} task;

typedef struct job {
    cli *c;
    mr_repo *repo;
    cli_source source;
    mr_verify_options options;
    mr_subject_options subject_options;
    task *tasks;
    size_t task_count;
    int64_t case_count;
    int64_t passed;
    int64_t failed;
} job;

static mr_status list_task(job *j, const char *ref, mr_error *err)
{
    cli *c = j->c;
    const char *name = cli_value(c, "case");
    task *t = &j->tasks[j->task_count];
    MR_TRY(mr_version_find(&t->version, j->repo, ref, err));
    MR_TRY(
        mr_recordings_for(&t->recordings, &t->count, &c->arena, j->repo, &t->version, name, err));
    if (t->count == 0 && c->operand_count > 0)
        return mr_fail(err, MR_NOT_FOUND, "nothing to verify: %s has no %s; see 'modelrepo record'",
                       t->version.label, name ? cli_format(c, "case '%s'", name) : "cases");
    if (t->count == 0 && !name)
        mr_notice(&c->observer, "%s has no cases, and is not verified", t->version.label);
    j->task_count += t->count > 0;
    j->case_count += (int64_t)t->count;
    return MR_OK;
}

static mr_status list_tasks(job *j, mr_error *err)
{
    cli *c = j->c;
    const char **refs = NULL;
    size_t count = 0;
    MR_TRY(cli_repo(&j->repo, c, MR_REPO_EXISTING, err));
    MR_TRY(cli_refs(&refs, &count, c, err));
    j->tasks = mr_arena_alloc(&c->arena, count, sizeof *j->tasks);
    if (!j->tasks)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++)
        MR_TRY(list_task(j, refs[i], err));
    if (j->case_count == 0)
        return mr_fail(
            err, MR_NOT_FOUND, "nothing to verify: no model has %s; see 'modelrepo record'",
            cli_has(c, "case") ? cli_format(c, "a case '%s'", cli_value(c, "case")) : "cases");
    if (j->source.outputs_path && j->case_count > 1)
        return mr_fail(err, MR_INVALID,
                       "--outputs holds the outputs of one case, but there are %lld; name one, as "
                       "in 'modelrepo verify %s --case %s'",
                       (long long)j->case_count, j->tasks[0].version.model,
                       j->tasks[0].recordings[0].name);
    return MR_OK;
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
                             cli_json_string(array->name), "passed", c->verdict == MR_MATCHES,
                             "rtol", c->bounds.rtol, "atol", c->bounds.atol, "elements",
                             (json_int_t)c->compared, "differing", (json_int_t)c->differing,
                             "max_error", compared ? cli_json_real(c->max_error) : json_null(),
                             "worst", worst, "message", mr_text_string(&message));
    mr_text_free(&message);
    return json;
}

static json_t *case_json(const task *t, const mr_recording *recording, const mr_outcome *outcome)
{
    json_t *outputs = json_array();
    for (size_t i = 0; outputs && i < outcome->output_count; i++) {
        if (json_array_append_new(outputs, array_json(&outcome->outputs[i])) != 0) {
            json_decref(outputs);
            outputs = NULL;
        }
    }
    return json_pack(
        "{s:o, s:I, s:o, s:b, s:o, s:I, s:o, s:o, s:o, s:o}", "model",
        cli_json_string(t->version.model), "version", (json_int_t)t->version.number, "name",
        cli_json_string(recording->name), "passed", outcome->passed, "max_error",
        outcome->max_error < 0 ? json_null() : cli_json_real(outcome->max_error), "recorded_on",
        (json_int_t)recording->version, "producer", cli_json_string(recording->producer), "error",
        outcome->error ? cli_json_string(outcome->error) : json_null(), "outputs", outputs,
        "first_divergence", outcome->divergence ? array_json(outcome->divergence) : json_null());
}

static void report(job *j, const task *t, const mr_recording *recording, const mr_outcome *outcome)
{
    cli *c = j->c;
    *(outcome->passed ? &j->passed : &j->failed) += 1;
    if (c->json)
        cli_json_append(c, "cases", case_json(t, recording, outcome));
    cli_print_styled(c, outcome->passed ? CLI_GOOD : CLI_BAD, outcome->passed ? "ok  " : "FAIL");
    cli_print(c, "  %s  %s", t->version.label, recording->name);
    if (outcome->max_error >= 0)
        cli_print(c, "  max error %.3g", outcome->max_error);
    if (recording->version != t->version.number)
        cli_print_styled(c, CLI_FAINT, "  (recorded on %s:%lld)", t->version.model,
                         (long long)recording->version);
    cli_print(c, "\n");

    mr_text details = {0};
    mr_outcome_describe(&details, outcome);
    c->out_of_memory |= details.failed;
    if (details.size > 0)
        cli_print_lines(c, "      ", mr_text_string(&details));
    mr_text_free(&details);
}

static mr_status verify_case(job *j, const task *t, const mr_recording *recording,
                             const mr_subject *subject, mr_producer *producer, mr_error *err)
{
    if (producer->numerics && recording->numerics && recording->numerics != producer->numerics)
        mr_notice(&j->c->observer,
                  "%s: case '%s' was recorded with numerics version %lld and this engine has %d, "
                  "so the last bits may differ",
                  subject->label, recording->name, (long long)recording->numerics,
                  producer->numerics);
    mr_arena arena = {0};
    mr_outcome outcome;
    mr_status status =
        mr_verify_case(&outcome, &arena, subject, recording, producer, &j->options, err);
    if (status == MR_OK)
        report(j, t, recording, &outcome);
    if (status == MR_OK && mr_repo_writable(j->repo))
        status = mr_result_add(j->repo, &t->version, recording->id, producer->name, outcome.passed,
                               outcome.max_error, err);
    mr_arena_free(&arena);
    return status;
}

static mr_status verify_task(job *j, const task *t, mr_error *err)
{
    const int64_t done_before = j->passed + j->failed;
    mr_subject *subject = NULL;
    mr_producer *producer = NULL;
    mr_status status = mr_subject_open(&subject, j->repo, &t->version, &j->subject_options, err);
    if (status == MR_OK)
        status = cli_producer(&producer, j->c, &j->source, subject, err);
    for (size_t i = 0; status == MR_OK && i < t->count; i++) {
        status = verify_case(j, t, &t->recordings[i], subject, producer, err);
        mr_progress(&j->c->observer, "verifying", j->passed + j->failed, j->case_count);
    }
    mr_producer_close(producer);
    mr_subject_close(subject);

    /* A case that could not be tried has not passed. */
    const mr_outcome untried = {
        .max_error = -1,
        .error = status == MR_UNVERIFIED ? "not run: the version has hazards" : "could not be run"};
    for (size_t i = (size_t)(j->passed + j->failed - done_before); i < t->count; i++)
        report(j, t, &t->recordings[i], &untried);
    return status;
}

static mr_status run(cli *c, mr_error *err)
{
    job j = {.c = c, .options = {.exact = cli_has(c, "exact"), .observer = &c->observer}};
    MR_TRY(cli_exclusive(c, "exact", "rtol", err));
    MR_TRY(cli_exclusive(c, "exact", "atol", err));
    MR_TRY(cli_tolerance(&j.options.tolerance, c, err));
    MR_TRY(cli_source_options(&j.source, c, err));
    MR_TRY(cli_subject_options(&j.subject_options, c, err));
    MR_TRY(list_tasks(&j, err));
    if (!mr_repo_writable(j.repo))
        mr_notice(&c->observer, "the store is read-only, so the results are not kept");

    mr_status status = MR_OK;
    mr_error next;
    for (size_t i = 0; i < j.task_count && status != MR_INTERRUPTED; i++)
        status = cli_go_on(status, err, verify_task(&j, &j.tasks[i], &next), &next);
    cli_print_styled(c, j.failed ? CLI_BAD : CLI_GOOD, "%lld passed, %lld failed",
                     (long long)j.passed, (long long)j.failed);
    cli_print(c, "\n");
    cli_json_set(c, "passed", json_integer(j.passed));
    cli_json_set(c, "failed", json_integer(j.failed));
    c->findings = j.failed > 0;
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
               "modelrepo verify two_branch --case default --outputs device.npz --atol 1e-3",
    .group = CLI_MAIN_JOB,
    .order = 60,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            {.name = "case", .value = "NAME", .help = "verify only this case"},
            {.name = "outputs", .value = "FILE", .help = "compare this file, and run nothing"},
            CLI_OPTION_EMULATE,
            {.name = "exact", .help = "require the same bits"},
            CLI_OPTIONS_TOLERANCE,
            CLI_OPTIONS_ENGINE,
            {0},
        },
    .run = run,
};
