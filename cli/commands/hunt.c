/* modelrepo hunt: searching a runtime for bugs with small generated graphs. */
#include <inttypes.h>

#include "api/hunt.h"
#include "cli/runner_options.h"

enum {
    DEFAULT_SECONDS = 60,
    DEFAULT_TIMEOUT_SECONDS = 10
};

static void report_bug(cli *c, const mr_bug *bug, const char *folder)
{
    const mr_trial *trial = bug->failure.trial;
    const char *path = cli_format(c, "%s/%s", folder, bug->folder);
    const char *symptom = mr_symptom_name(trial->symptom.kind);
    const char *cure = mr_cure_name(&bug->failure.cure);
    cli_print_styled(c, CLI_BAD, "%-14s", symptom);
    cli_print(c, "  %s%s%s%s\n", path, cure ? "  cure: " : "", cure ? cure : "",
              bug->repairable ? ", which fix can apply" : "");
    cli_json_append(c, "bugs",
                    json_pack("{so ss si ss? ss so sb si}", "folder", mr_json_string(path),
                              "symptom", symptom, "nodes", trial->graph->node_count, "cure", cure,
                              "operators", bug->operators, "message",
                              mr_json_string(trial->symptom.what.message), "repairable",
                              bug->repairable, "duplicates", bug->duplicate_count));
}

static void report(cli *c, const mr_hunt *hunt, const char *folder)
{
    int64_t repairable = 0;
    cli_json_set(c, "runtime", mr_json_string(mr_text_string(&hunt->runtime)));
    cli_json_set(c, "graphs", json_integer(hunt->graph_count));
    cli_json_set(c, "refused", json_integer(hunt->refused_count));
    cli_json_set(c, "unrepeated", json_integer(hunt->unrepeated_count));
    cli_json_set(c, "runs", json_integer(hunt->run_count));
    cli_json_set(c, "bugs", json_array());
    for (size_t i = 0; i < hunt->bug_count; i++) {
        report_bug(c, &hunt->bugs[i], folder);
        repairable += hunt->bugs[i].repairable;
    }
    cli_print(c, "%s: %s in %s, of which it refused %" PRId64 "\n", mr_text_string(&hunt->runtime),
              cli_count(c, (int64_t)hunt->bug_count, "bug", "bugs"),
              cli_count(c, hunt->graph_count, "graph", "graphs"), hunt->refused_count);
    if (hunt->unrepeated_count > 0)
        cli_print(c, "%s did not happen again, and %s left out\n",
                  cli_count(c, hunt->unrepeated_count, "failure", "failures"),
                  hunt->unrepeated_count == 1 ? "is" : "are");
    if (hunt->bug_count > 0)
        cli_print(c, "each folder has a note.txt for the runtime's maintainers\n");
    if (repairable > 0)
        cli_print(c,
                  "to check a model for the %s that fix can work around: modelrepo check MODEL "
                  "--target %s\n",
                  cli_count(c, repairable, "bug", "bugs"),
                  mr_shell_quote(cli_format(c, "%s/" MR_HUNTED_TARGET, folder)).text);
    c->findings = hunt->bug_count > 0;
}

static mr_status read_budget(mr_hunt_options *options, const cli *c, mr_error *err)
{
    MR_TRY(mr_option_int(&options->graphs, &c->options, "graphs", 1, INT32_MAX, err));
    options->seconds = options->graphs ? 0 : DEFAULT_SECONDS;
    MR_TRY(mr_option_real(&options->seconds, &c->options, "seconds", err));
    if (cli_has(c, "seconds") && options->seconds == 0)
        return mr_fail(err, MR_INVALID, "--seconds must be more than 0");
    return MR_OK;
}

static mr_status run_hunt(cli *c, mr_error *err)
{
    mr_runner runner;
    mr_hunt_options options = {.runner = &runner, .observer = &c->observer};
    const char *folder = NULL;
    MR_TRY(read_budget(&options, c, err));
    MR_TRY(mr_options_seed(&options.seed, &c->options, err));
    MR_TRY(cli_required_runner(&runner, c, err));
    MR_TRY(cli_require(&folder, c, "output", err));
    if (!cli_has(c, "timeout"))
        runner.timeout_seconds = DEFAULT_TIMEOUT_SECONDS;

    mr_hunt hunt;
    const mr_status status = mr_hunt_into(&hunt, &c->workspace, folder, &options, err);
    if (status == MR_OK || status == MR_INTERRUPTED || hunt.bug_count > 0)
        report(c, &hunt, folder);
    mr_hunt_free(&hunt);
    return status;
}

const cli_command cli_hunt = {
    .name = "hunt",
    .operands = "",
    .summary = "Search a runtime for bugs with small generated graphs",
    .description =
        "Runs the patterns that runtimes fuse, and then seeded random graphs, and compares the "
        "results with the engine's. Each bug is shrunk, merged with its duplicates, confirmed in a "
        "fresh process and written as a test folder with a note. DIR/target.json has rules for "
        "those that fix can work around. Exits with 1 if it found a bug.",
    .example = "modelrepo hunt --runtime mnn --seconds 120 -o bugs",
    .group = CLI_INSPECT,
    .order = 85,
    .options =
        (const cli_option[]){
            CLI_OPTIONS_RUNNER,
            {.name = "timeout",
             .value = "SECONDS",
             .help = "the longest that one run may take (10)"},
            {.name = "seconds", .value = "S", .help = "stop after this time (60, unless --graphs)"},
            {.name = "graphs", .value = "N", .help = "stop after this many graphs"},
            {.name = "seed", .value = "N", .help = "chooses the graphs (0)"},
            {.name = "output", .letter = 'o', .value = "DIR", .help = "the folder to write"},
            {0},
        },
    .run = run_hunt,
};
