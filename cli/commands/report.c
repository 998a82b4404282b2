/* modelrepo report: hazards and results as one page. */
#include "verify/report/report.h"
#include "cli/cli.h"

static mr_status add_ref(mr_report *report, cli *c, const char *ref, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_load_model(&loaded, c, ref, CLI_STORED_OR_FILE, err));
    const mr_status status = mr_report_add(report, loaded, err);
    mr_loaded_close(loaded);
    return status;
}

static void print_totals(cli *c, const char *path, const mr_report_totals *totals)
{
    cli_print(c, "wrote %s: %s, %s, %zu passed, %zu failed\n", path,
              cli_count(c, (int64_t)totals->models, "model", "models"),
              cli_count(c, (int64_t)totals->hazards, "hazard", "hazards"), totals->passed,
              totals->failed);
    cli_json_set(c, "path", mr_json_string(path));
    cli_json_set(c, "models", json_integer((json_int_t)totals->models));
    cli_json_set(c, "hazards", json_integer((json_int_t)totals->hazards));
    cli_json_set(c, "passed", json_integer((json_int_t)totals->passed));
    cli_json_set(c, "failed", json_integer((json_int_t)totals->failed));
}

static mr_status run_report(cli *c, mr_error *err)
{
    const char *path = NULL;
    const char **refs = NULL;
    size_t count = 0;
    MR_TRY(cli_output_path(&path, c, err));
    MR_TRY(cli_refs(&refs, &count, c, err));

    mr_report report = {.observer = &c->observer};
    mr_status status = MR_OK;
    for (size_t i = 0; i < count && status == MR_OK; i++) {
        status = add_ref(&report, c, refs[i], err);
        mr_progress(&c->observer, "reporting", (int64_t)i + 1, (int64_t)count);
    }
    if (status == MR_OK)
        status = mr_report_write(&report, path, err);
    if (status == MR_OK)
        print_totals(c, path, &report.totals);
    mr_report_free(&report);
    return status;
}

const cli_command cli_report = {
    .name = "report",
    .operands = "[REF...]",
    .summary = "Write hazards and results as one HTML page",
    .description = "The page needs no network. It draws hazards, if Graphviz is installed, and the "
                   "error by layer of failed cases. Exits 0 whatever the page shows. REF may also "
                   "be a model file. Without a REF, takes the latest version of every model.",
    .example = "modelrepo report -o report.html",
    .group = CLI_INSPECT,
    .order = 90,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            {.name = "output", .letter = 'o', .value = "FILE.html", .help = "where to write it"},
            CLI_OPTION_TARGET,
            CLI_OPTIONS_BINDINGS,
            {0}},
    .run = run_report,
};
