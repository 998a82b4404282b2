/* modelrepo show: what one version takes, gives and is made of. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/findings.h"
#include "engine/graph/entry.h"
#include "engine/infer/infer.h"
#include "verify/report/dot.h"

typedef struct op_tally {
    const char *op;
    int count;
} op_tally;

/* Like mr_array_label, but with the names of symbolic dimensions. */
static const char *type_text(cli *c, const mr_graph *graph, const mr_array *value)
{
    if (value->kind != MR_DENSE || value->shape.rank < 0)
        return cli_format(c, "%s", mr_array_label(value).text);
    const char *text = cli_format(c, "%s[", mr_dtype_name(value->dtype));
    for (int i = 0; i < value->shape.rank; i++) {
        const int64_t dim = value->shape.dims[i];
        const char *name =
            dim >= 0 ? cli_format(c, "%" PRId64, dim) : mr_graph_symbol_name(graph, dim);
        text = cli_format(c, "%s%s%s", text, i > 0 ? "," : "", name ? name : "?");
    }
    return cli_format(c, "%s]", text);
}

static json_t *shape_json(const mr_graph *graph, const mr_shape *shape)
{
    json_t *dims = shape->rank < 0 ? json_null() : json_array();
    for (int i = 0; i < shape->rank; i++) {
        const int64_t dim = shape->dims[i];
        json_t *item =
            dim >= 0 ? json_integer(dim) : mr_json_string(mr_graph_symbol_name(graph, dim));
        if (json_array_append_new(dims, item) != 0) {
            json_decref(dims);
            return NULL;
        }
    }
    return dims;
}

static void show_tensors(cli *c, const char *key, const mr_graph *graph, mr_tensor *const *tensors,
                         int count)
{
    cli_json_set(c, key, json_array());
    for (int i = 0; i < count; i++) {
        const mr_array *value = &tensors[i]->value;
        cli_print(c, "  %-10s %s  %s\n", i == 0 ? key : "", tensors[i]->name,
                  type_text(c, graph, value));
        cli_json_append(c, key,
                        json_pack("{ss ss so}", "name", tensors[i]->name, "dtype",
                                  mr_dtype_name(value->dtype), "shape",
                                  shape_json(graph, &value->shape)));
    }
}

static int commonest_first(const void *left, const void *right)
{
    const op_tally *a = left;
    const op_tally *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->op, b->op);
}

static mr_status show_operators(cli *c, const mr_graph *graph, mr_error *err)
{
    op_tally *tallies = mr_arena_alloc(&c->arena, (size_t)graph->node_count, sizeof *tallies);
    if (!tallies)
        return mr_no_memory(err);
    mr_map by_op = {0};
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        const char *op = *node->domain && !mr_node_is_copy(node)
                             ? cli_format(c, "%s.%s", node->domain, node->op)
                             : node->op;
        op_tally *tally = mr_map_get(&by_op, op);
        if (!tally) {
            tally = &tallies[by_op.count];
            tally->op = op;
            if (!mr_map_put(&by_op, &c->arena, op, tally))
                return mr_no_memory(err);
        }
        tally->count++;
    }
    qsort(tallies, by_op.count, sizeof *tallies, commonest_first);
    cli_json_set(c, "operators", json_array());
    for (size_t i = 0; i < by_op.count; i++) {
        cli_print(c, "  %-10s %s x %d\n", i == 0 ? "operators" : "", tallies[i].op,
                  tallies[i].count);
        cli_json_append(c, "operators",
                        json_pack("{ss si}", "op", tallies[i].op, "count", tallies[i].count));
    }
    return MR_OK;
}

static mr_status show_lacks(cli *c, const mr_graph *graph, mr_error *err)
{
    mr_text lacks = {0};
    mr_graph_unsupported(&lacks, graph);
    cli_print(c, "  %-10s %s\n", "engine",
              lacks.size ? "cannot run it, as it lacks:" : "can run it");
    cli_print_lines(c, "               ", mr_text_string(&lacks));
    cli_json_set(c, "lacks", json_array());
    for (const char *line = mr_text_string(&lacks); *line; line += strspn(line, "\n")) {
        const int length = (int)strcspn(line, "\n");
        cli_json_append(c, "lacks", mr_json_string(cli_format(c, "%.*s", length, line)));
        line += length;
    }
    const mr_status status = mr_text_status(&lacks, err);
    mr_text_free(&lacks);
    return status;
}

static void show_heading(cli *c, const mr_loaded_model *loaded)
{
    const mr_graph *graph = loaded->graph;
    const int64_t weight_bytes = mr_graph_weight_bytes(graph);
    cli_print_styled(c, CLI_STRONG, "%s", loaded->label);
    cli_print(c, "  %s, %s, %s of weights\n", graph->format,
              cli_count(c, graph->node_count, "node", "nodes"), cli_size(c, weight_bytes));
    if (loaded->store)
        cli_print(c, "  %-10s %s\n", "digest", loaded->version.digest);
    cli_print(c, "  %-10s %s, %s%s\n", "target", loaded->target->name,
              loaded->gaps.count ? "partly checked: " : "",
              cli_count(c, (int64_t)mr_loaded_hazard_total(loaded), "hazard", "hazards"));
    cli_print_gaps(c, loaded);

    cli_json_set(c, "model", mr_json_string(loaded->version.model));
    cli_json_set(c, "version", loaded->store ? json_integer(loaded->version.number) : json_null());
    cli_json_set(c, "digest", mr_json_string(loaded->store ? loaded->version.digest : NULL));
    cli_json_set(c, "format", mr_json_string(graph->format));
    cli_json_set(c, "target", mr_json_string(loaded->target->name));
    cli_json_set(c, "nodes", json_integer(graph->node_count));
    cli_json_set(c, "weight_bytes", json_integer(weight_bytes));
    cli_json_set(c, "hazards", json_integer((json_int_t)mr_loaded_hazard_total(loaded)));
}

/* The inputs and outputs that are shown are the first's. */
static void show_entry_points(cli *c, const mr_graph *graph)
{
    if (!mr_entry_next(graph, graph->main))
        return;
    for (const mr_block *entry = graph->main; entry; entry = mr_entry_next(graph, entry)) {
        cli_print(c, "  %-10s %s\n", entry->owner ? "" : "entries", entry->name);
        cli_json_append(c, "entries", mr_json_string(entry->name));
    }
}

static mr_status show_dot(cli *c, const mr_loaded_model *loaded, mr_error *err)
{
    mr_text dot = {0};
    const mr_status status = mr_dot_write(&dot, loaded, err);
    if (status == MR_OK) {
        cli_print_lines(c, "", mr_text_string(&dot));
        cli_json_set(c, "dot", mr_json_string(mr_text_string(&dot)));
    }
    mr_text_free(&dot);
    return status;
}

static mr_status show(cli *c, mr_loaded_model *loaded, mr_error *err)
{
    const mr_graph *graph = loaded->graph;
    MR_TRY(mr_loaded_analyse(loaded, false, err));
    if (cli_has(c, "dot"))
        return show_dot(c, loaded, err);
    show_heading(c, loaded);
    show_entry_points(c, graph);
    show_tensors(c, "inputs", graph, graph->main->inputs, graph->main->input_count);
    show_tensors(c, "outputs", graph, graph->main->outputs, graph->main->output_count);
    MR_TRY(show_operators(c, graph, err));
    return show_lacks(c, graph, err);
}

static mr_status run_show(cli *c, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED_OR_FILE, err));
    const mr_status status = show(c, loaded, err);
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_show = {
    .name = "show",
    .operands = "REF",
    .summary = "Describe one version",
    .description = "Prints its inputs, outputs and operators, and whatever the engine lacks to run "
                   "it. REF may also be a model file, which needs no store.",
    .example =
        "modelrepo show two_branch:1\nmodelrepo show two_branch --dot | dot -Tsvg -o graph.svg",
    .group = CLI_INSPECT,
    .order = 15,
    .min_operands = 1,
    .max_operands = 1,
    .options = (const cli_option[]){{.name = "dot", .help = "print the graph for Graphviz instead"},
                                    CLI_OPTION_TARGET,
                                    CLI_OPTIONS_BINDINGS,
                                    {0}},
    .run = run_show,
};
