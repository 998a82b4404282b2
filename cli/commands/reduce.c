/* modelrepo reduce: from a failing model to a few nodes and a culprit. */
#include "api/outputs.h"
#include "cli/running.h"

static void report(cli *c, const mr_loaded_model *loaded, const mr_reduction *reduction,
                   const char *folder)
{
    static const char *const causes[] = {[MR_CAUSE_SHARING] = "sharing",
                                         [MR_CAUSE_REWRITE] = "rewrite",
                                         [MR_CAUSE_CONSTANT] = "shared-constant",
                                         [MR_CAUSE_KERNEL] = "kernel",
                                         [MR_CAUSE_UNKNOWN] = "unknown"};
    cli_print_styled(c, CLI_STRONG, "%s", loaded->label);
    cli_print(c, "  %d nodes reduced to %zu in %d runs, written to %s\n",
              loaded->graph->main->node_count, reduction->node_count, reduction->run_count, folder);
    for (size_t i = 0; i < reduction->node_count; i++) {
        const mr_kept_node *node = &reduction->nodes[i];
        cli_print(c, "  %s (%s)\n", node->label, node->op);
        cli_json_append(c, "kept", mr_json_string(node->label));
    }
    cli_print_lines(c, "  ", reduction->symptom);
    cli_print(c, "culprit: ");
    cli_print_styled(c, CLI_BAD, "%s", reduction->culprit.label);
    cli_print(c, " (%s) %s\n", reduction->culprit.op, reduction->finding);
    if (reduction->unfinished)
        mr_notice(&c->observer,
                  "the budget ran out, and this is the best so far; reduce %s again, or raise "
                  "--runs or --seconds",
                  folder);
    if (reduction->flaky)
        mr_notice(&c->observer, "the runner is flaky: the same files did not always give the same "
                                "result, so the culprit may be wrong");

    cli_json_set(c, "nodes", json_integer((json_int_t)reduction->node_count));
    cli_json_set(c, "culprit", mr_json_string(reduction->culprit.label));
    cli_json_set(c, "op", mr_json_string(reduction->culprit.op));
    cli_json_set(c, "cause", json_string(causes[reduction->cause]));
    cli_json_set(c, "tensor", mr_json_string(reduction->tensor));
    cli_json_set(c, "case", mr_json_string(reduction->case_name));
    cli_json_set(c, "symptom", mr_json_string(reduction->symptom));
    cli_json_set(c, "symptom_kind", json_string(reduction->symptom_kind));
    cli_json_set(c, "cure", mr_json_string(reduction->cure));
    cli_json_set(c, "rounding", json_boolean(reduction->rounding));
    cli_json_set(c, "unfinished", json_boolean(reduction->unfinished));
    cli_json_set(c, "runs", json_integer(reduction->run_count));
    cli_json_set(c, "flaky", json_boolean(reduction->flaky));
}

static mr_status run_reduce(cli *c, mr_error *err)
{
    mr_runner runner;
    mr_reduce_options options = {.runner = &runner,
                                 .case_name = cli_value(c, "case"),
                                 .inputs_path = cli_value(c, "inputs"),
                                 .seeded = cli_has(c, "seed"),
                                 .max_seconds = MR_REDUCE_SECONDS,
                                 .observer = &c->observer};
    int64_t runs = MR_REDUCE_RUNS;
    MR_TRY(mr_option_int(&runs, &c->options, "runs", 0, INT32_MAX / 2, err));
    MR_TRY(mr_option_real(&options.max_seconds, &c->options, "seconds", err));
    options.max_runs = (int)runs;
    MR_TRY(mr_options_exclusive(&c->options, "case", "inputs", err));
    MR_TRY(mr_options_exclusive(&c->options, "case", "seed", err));
    MR_TRY(mr_options_seed(&options.seed, &c->options, err));
    MR_TRY(mr_options_tolerance(&options.tolerance, &c->options, err));
    MR_TRY(cli_required_runner(&runner, c, err));
    MR_TRY(cli_require(&options.folder, c, "output", err));

    mr_loaded_model *loaded = NULL;
    mr_reduction reduction;
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED_OR_FILE, err));
    const mr_status status = mr_write_reduction(&reduction, &c->workspace, loaded, &options, err);
    if (status == MR_OK)
        report(c, loaded, &reduction, options.folder);
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_reduce = {
    .name = "reduce",
    .operands = "REF|FILE",
    .summary = "Shrink a model on which a runtime fails, and name the culprit",
    .description = "Cuts nodes away for as long as the runner fails in the same way, feeding each "
                   "cut with the "
                   "engine's values, and writes what is left as a test folder. The culprit is the "
                   "node that one small edit cures, or the one that fails alone.",
    .example = "modelrepo reduce net --runner './runtime {model} {inputs} {outputs}' -o bug",
    .group = CLI_INSPECT,
    .order = 80,
    .min_operands = 1,
    .max_operands = 1,
    .options =
        (const cli_option[]){
            CLI_OPTIONS_RUNNER,
            CLI_OPTION_RUNNER_TIMEOUT,
            {.name = "case", .value = "NAME", .help = "take its inputs; else the first that fails"},
            CLI_OPTIONS_INPUTS,
            CLI_OPTIONS_TOLERANCE,
            CLI_OPTIONS_BINDINGS,
            {.name = "runs", .value = "N", .help = "stop after N runs (default 200; 0: no limit)"},
            {.name = "seconds",
             .value = "S",
             .help = "or after S seconds (default 600; 0: no limit)"},
            {.name = "output", .letter = 'o', .value = "DIR", .help = "the test folder to write"},
            {0},
        },
    .run = run_reduce,
};
