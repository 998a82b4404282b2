/* modelrepo reduce: from a failing model to a few nodes and a culprit. */
#include "api/outputs.h"
#include "cli/running.h"

static void print_culprit(cli *c, const mr_reduction *reduction)
{
    cli_print(c, "culprit: ");
    cli_print_styled(c, CLI_BAD, "%s", mr_node_label(reduction->culprit));
    cli_print(c, " (%s) ", reduction->culprit->op);
    if (reduction->cause == MR_CAUSE_SHARING)
        cli_print(c, "overwrites %s: one copy in front of it makes the failure go\n",
                  reduction->overwritten->name);
    else if (reduction->cause == MR_CAUSE_KERNEL)
        cli_print(c, "fails by itself, on the right inputs\n");
    else
        cli_print(c, "is where the failure shows, but it needs the other nodes, and no single copy "
                     "makes it go\n");
}

static void report(cli *c, const mr_loaded_model *loaded, const mr_reduction *reduction,
                   const char *folder)
{
    static const char *const causes[] = {[MR_CAUSE_SHARING] = "sharing",
                                         [MR_CAUSE_KERNEL] = "kernel",
                                         [MR_CAUSE_UNKNOWN] = "unknown"};
    cli_print_styled(c, CLI_STRONG, "%s", loaded->label);
    cli_print(c, "  %d nodes reduced to %zu in %d runs, written to %s\n",
              loaded->graph->main->node_count, reduction->node_count, reduction->run_count, folder);
    for (size_t i = 0; i < reduction->node_count; i++) {
        const mr_node *node = reduction->nodes[i];
        cli_print(c, "  %s (%s)\n", mr_node_label(node), node->op);
        cli_json_append(c, "kept", mr_json_string(mr_node_label(node)));
    }
    cli_print_lines(c, "  ", reduction->symptom);
    print_culprit(c, reduction);
    if (reduction->flaky)
        mr_notice(&c->observer, "the runner is flaky: the same files did not always give the same "
                                "result, so the culprit may be wrong");

    cli_json_set(c, "nodes", json_integer((json_int_t)reduction->node_count));
    cli_json_set(c, "culprit", mr_json_string(mr_node_label(reduction->culprit)));
    cli_json_set(c, "op", mr_json_string(reduction->culprit->op));
    cli_json_set(c, "cause", json_string(causes[reduction->cause]));
    cli_json_set(c, "tensor",
                 mr_json_string(reduction->overwritten ? reduction->overwritten->name : NULL));
    cli_json_set(c, "case", mr_json_string(reduction->case_name));
    cli_json_set(c, "symptom", mr_json_string(reduction->symptom));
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
                                 .observer = &c->observer};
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
    .description =
        "Cuts nodes away for as long as the runner still fails, feeding each cut with the "
        "engine's values, and writes what is left as a test folder. The culprit is the "
        "node that a copy cures, or the one that fails alone.",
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
            {.name = "output", .letter = 'o', .value = "DIR", .help = "the test folder to write"},
            {0},
        },
    .run = run_reduce,
};
