/* modelrepo report: hazards and results as one page. */
#include "api/outputs.h"
#include "cli/cli.h"

static void print_totals(cli *c, const char *path, const mr_report_totals *totals)
{
    cli_print(c, "wrote %s: %s, %s, %zu passed, %zu failed\n", path,
              cli_count(c, (int64_t)totals->models, "model", "models"),
              cli_count(c, (int64_t)totals->hazards, "hazard", "hazards"), totals->passed,
              totals->failed);
    if (totals->gaps > 0)
        cli_print(c, "  %s not checked\n", cli_count(c, (int64_t)totals->gaps, "part", "parts"));
    cli_json_set(c, "unchecked_parts", json_integer((json_int_t)totals->gaps));
    cli_json_set(c, "path", mr_json_string(path));
    cli_json_set(c, "models", json_integer((json_int_t)totals->models));
    cli_json_set(c, "hazards", json_integer((json_int_t)totals->hazards));
    cli_json_set(c, "passed", json_integer((json_int_t)totals->passed));
    cli_json_set(c, "failed", json_integer((json_int_t)totals->failed));
}

static mr_status run_report(cli *c, mr_error *err)
{
    const char *path = NULL;
    mr_strings refs;
    mr_load_options options;
    mr_report_totals totals;
    MR_TRY(cli_require(&path, c, "output", err));
    MR_TRY(cli_refs(&refs, c, err));
    MR_TRY(mr_options_load(&options, &c->options, err));
    MR_TRY(mr_write_report(&totals, &c->workspace, refs, &options, path, err));
    print_totals(c, path, &totals);
    return MR_OK;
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
