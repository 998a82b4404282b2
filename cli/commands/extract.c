/* modelrepo extract: clone part of a version as a model of its own. */
#include "api/extract.h"
#include "cli/findings.h"

static void report_tensors(cli *c, const char *key, const char *word, mr_tensor *const *tensors,
                           int count)
{
    cli_json_set(c, key, json_array());
    for (int i = 0; i < count; i++) {
        cli_json_append(c, key, mr_json_string(tensors[i]->name));
        cli_print(c, "  %-6s  %s  %s\n", word, tensors[i]->name,
                  mr_array_label(&tensors[i]->value).text);
    }
}

static void report(cli *c, const mr_loaded_model *part)
{
    const mr_graph *graph = part->graph;
    const size_t hazards = mr_loaded_hazard_total(part);
    cli_print(c, "%s  %s, %s of shared weights, %s%s under target %s\n", part->label,
              cli_count(c, graph->node_count, "node", "nodes"),
              cli_size(c, mr_graph_weight_bytes(graph)), part->gaps.count ? "partly checked: " : "",
              cli_count(c, (int64_t)hazards, "hazard", "hazards"), part->target->name);
    cli_print_gaps(c, part);
    cli_json_set(c, "model", mr_json_string(part->version.model));
    cli_json_set(c, "version", json_integer(part->version.number));
    cli_json_set(c, "nodes", json_integer(graph->node_count));
    cli_json_set(c, "hazards", json_integer((json_int_t)hazards));
    report_tensors(c, "inputs", "input", graph->main->inputs, graph->main->input_count);
    report_tensors(c, "outputs", "output", graph->main->outputs, graph->main->output_count);
}

static mr_status run_extract(cli *c, mr_error *err)
{
    mr_extract_options options;
    MR_TRY(cli_require(&options.name, c, "name", err));
    MR_TRY(mr_option_values(&options.from, &c->options, "from", err));
    MR_TRY(mr_option_values(&options.to, &c->options, "to", err));
    MR_TRY(mr_option_values(&options.nodes, &c->options, "nodes", err));
    mr_loaded_model *loaded = NULL;
    mr_loaded_model *part = NULL;
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED, err));
    const mr_status status = mr_extract(&part, loaded, &options, err);
    if (status == MR_OK)
        report(c, part);
    mr_loaded_close(part);
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_extract = {
    .name = "extract",
    .operands = "REF",
    .summary = "Clone part of a graph as a model of its own",
    .description = "Takes everything between the tensors --from and --to, or the nodes named. "
                   "Tensors at the cut become inputs and outputs. The new model shares its weights "
                   "with the source, and its tensors keep their origins.",
    .example = "modelrepo extract two_branch --name head --from /backbone/Conv_output_0\n"
               "modelrepo extract two_branch --name branch --nodes /backbone/Conv,/branch_two/Conv",
    .group = CLI_REWRITE,
    .order = 20,
    .min_operands = 1,
    .max_operands = 1,
    .options =
        (const cli_option[]){
            {.name = "name", .value = "NAME", .help = "the new model's name"},
            {.name = "from", .value = "TENSOR,...", .help = "its inputs", .repeats = true},
            {.name = "to", .value = "TENSOR,...", .help = "its outputs", .repeats = true},
            {.name = "nodes", .value = "NAME,...", .help = "the nodes to take", .repeats = true},
            {0}},
    .run = run_extract,
};
