/* modelrepo check: hazards, with their explanations and proofs; memory plans; a team's rules. */
#include <string.h>

#include "api/guard.h"
#include "cli/findings.h"
#include "verify/report/sarif.h"

/* Other jobs can do without the plan in a model's file, but judging it is part of this one. */
static mr_status require_readable_plan(const mr_loaded_model *loaded, mr_error *err)
{
    for (size_t i = 0; i < loaded->gaps.count; i++)
        if (strcmp(loaded->gaps.items[i].kind, "unreadable-plan") == 0)
            return mr_fail(err, MR_INVALID, "%s: could not check %s", loaded->label,
                           loaded->gaps.items[i].reason);
    return MR_OK;
}

static mr_status check_ref(cli *c, const char *ref, const mr_check_options *options,
                           mr_sarif *sarif, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    mr_check_result result;
    MR_TRY(cli_load_model(&loaded, c, ref, MR_STORED_OR_FILE, err));
    mr_status status = mr_check(&result, loaded, options, err);
    if (status == MR_OK && !options->plan_path)
        status = require_readable_plan(loaded, err);
    cli_print_check(c, loaded, &result);
    c->findings |= result.finding_count + result.not_checked_count > 0;
    const char *path = loaded->store ? c->workspace.store_path : loaded->label;
    for (size_t i = 0; sarif && i < result.finding_count; i++)
        mr_sarif_add(sarif, &result.findings[i], loaded->label, path);
    for (size_t i = 0; sarif && i < loaded->gaps.count; i++)
        mr_sarif_add_gap(sarif, &loaded->gaps.items[i], loaded->label, path);
    mr_check_result_free(&result);
    mr_loaded_close(loaded);
    return status;
}

static mr_status run_check(cli *c, mr_error *err)
{
    mr_strings refs;
    const char *sarif_path = cli_value(c, "sarif");
    mr_check_options options = {
        .prove = cli_has(c, "prove"), .plan_path = cli_value(c, "plan"), .observer = &c->observer};
    MR_TRY(mr_option_values(&options.rule_paths, &c->options, "rule", err));
    MR_TRY(mr_options_exclusive(&c->options, "prove", "plan", err));
    MR_TRY(cli_refs(&refs, c, err));
    if (cli_has(c, "plan") && refs.count > 1)
        return mr_fail(err, MR_INVALID, "a plan is for one model; name that one");
    const mr_job_files files = {.refs = refs,
                                .target = cli_value(c, "target"),
                                .rules = options.rule_paths,
                                .input = {options.plan_path},
                                .outputs = {{sarif_path}}};
    MR_TRY(mr_guard_outputs(&c->workspace, &files, err));
    cli_json_set(c, "hazards", json_array());
    if (cli_has(c, "rule"))
        cli_json_set(c, "findings", json_array());

    mr_sarif sarif = {0};
    mr_status status = MR_OK;
    mr_error next;
    for (size_t i = 0; i < refs.count && status != MR_INTERRUPTED; i++)
        status = cli_go_on(status, err,
                           check_ref(c, refs.items[i], &options, sarif_path ? &sarif : NULL, &next),
                           &next);
    if (sarif_path && status != MR_INTERRUPTED)
        status = cli_go_on(status, err, mr_sarif_write(&sarif, sarif_path, status == MR_OK, &next),
                           &next);
    mr_sarif_free(&sarif);
    return status;
}

const cli_command cli_check = {
    .name = "check",
    .operands = "[REF...]",
    .summary = "Find and explain hazards",
    .description = "Reports each place where the target's sharing of buffers changes what a model "
                   "computes, and exits 1 if there is one. It also lists what it could not check. "
                   "REF may also be a model file, which "
                   "needs no store. Without a REF, checks the latest version of every model.",
    .example = "modelrepo check two_branch --prove\n"
               "modelrepo check model.onnx --target sadl --sarif hazards.sarif",
    .group = CLI_MAIN_JOB,
    .order = 20,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            CLI_OPTION_TARGET,
            CLI_OPTIONS_BINDINGS,
            {.name = "prove", .help = "emulate the target to show each hazard happening"},
            {.name = "plan", .value = "FILE.csv", .help = "check this memory plan instead"},
            {.name = "rule",
             .value = "FILE.sql",
             .help = "also report the rows of this query",
             .repeats = true},
            {.name = "sarif", .value = "FILE", .help = "write the findings as SARIF 2.1.0"},
            {0}},
    .run = run_check,
};
