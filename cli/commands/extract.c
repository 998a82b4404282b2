/* modelrepo extract: clone part of a version as a model of its own. */
#include <string.h>

#include "cli/cli.h"
#include "verify/rewrite/extract.h"

typedef struct name_list {
    const char **names;
    size_t count;
} name_list;

/* The names in every value of an option. Names may hold commas themselves, so the longest run of
 * pieces that `known` has is one name. */
static mr_status read_names(name_list *out, cli *c, const char *option, const mr_map *known,
                            const mr_loaded_model *loaded, const char *what, mr_error *err)
{
    const char *value = NULL;
    for (size_t i = 0; (value = cli_value_at(c, option, i)); i++) {
        for (const char *rest = value; rest;) {
            char *name = mr_arena_string(&c->arena, rest);
            if (!name || !mr_arena_grow(&c->arena, (void *)&out->names, out->count, sizeof name))
                return mr_no_memory(err);
            while (!mr_map_get(known, name) && strrchr(name, ','))
                *strrchr(name, ',') = '\0';
            if (!mr_map_get(known, name))
                return mr_fail(err, MR_NOT_FOUND, "--%s: %s has no %s '%s'", option, loaded->label,
                               what, name);
            out->names[out->count++] = name;
            rest += strlen(name);
            rest = *rest ? rest + 1 + strspn(rest + 1, " ") : NULL;
        }
    }
    return MR_OK;
}

static mr_status read_tensors(const mr_tensor *const **out, size_t *count, cli *c,
                              const char *option, const mr_loaded_model *loaded, mr_error *err)
{
    const mr_graph *graph = loaded->graph;
    mr_map known = {0};
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_tensor *tensor = graph->tensors[id];
        if ((tensor->block == graph->main || !mr_map_get(&known, tensor->name)) &&
            !mr_map_put(&known, &c->arena, tensor->name, tensor))
            return mr_no_memory(err);
    }
    name_list list = {0};
    MR_TRY(read_names(&list, c, option, &known, loaded, "tensor", err));
    const mr_tensor **tensors = mr_arena_alloc(&c->arena, list.count, sizeof(mr_tensor *));
    if (!tensors)
        return mr_no_memory(err);
    for (size_t i = 0; i < list.count; i++)
        tensors[i] = mr_map_get(&known, list.names[i]);
    *out = tensors;
    *count = list.count;
    return MR_OK;
}

/* A name that several nodes have chooses them all. */
static mr_status read_nodes(const bool **out, cli *c, const mr_loaded_model *loaded, mr_error *err)
{
    const mr_block *main = loaded->graph->main;
    bool *chosen = mr_arena_alloc(&c->arena, (size_t)loaded->graph->node_count, sizeof(bool));
    if (!chosen)
        return mr_no_memory(err);
    mr_map flags = {0};
    for (int i = 0; i < main->node_count; i++)
        if (!mr_map_put(&flags, &c->arena, mr_node_label(main->nodes[i]),
                        &chosen[main->nodes[i]->position]))
            return mr_no_memory(err);
    name_list list = {0};
    MR_TRY(read_names(&list, c, "nodes", &flags, loaded, "node in its main graph named", err));
    for (size_t i = 0; i < list.count; i++)
        *(bool *)mr_map_get(&flags, list.names[i]) = true;
    for (int i = 0; i < main->node_count; i++)
        chosen[main->nodes[i]->position] =
            *(bool *)mr_map_get(&flags, mr_node_label(main->nodes[i]));
    *out = chosen;
    return MR_OK;
}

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

static mr_status report(cli *c, mr_loaded_model *part, mr_error *err)
{
    MR_TRY(mr_loaded_analyse(part, false, err));
    const mr_graph *graph = part->graph;
    cli_print(c, "%s  %s, %s of shared weights, %s under target %s\n", part->label,
              cli_count(c, graph->node_count, "node", "nodes"),
              cli_size(c, mr_graph_weight_bytes(graph)),
              cli_count(c, (int64_t)part->hazard_count, "hazard", "hazards"), part->target->name);
    cli_json_set(c, "model", mr_json_string(part->version.model));
    cli_json_set(c, "version", json_integer(part->version.number));
    cli_json_set(c, "nodes", json_integer(graph->node_count));
    cli_json_set(c, "hazards", json_integer((json_int_t)part->hazard_count));
    report_tensors(c, "inputs", "input", graph->main->inputs, graph->main->input_count);
    report_tensors(c, "outputs", "output", graph->main->outputs, graph->main->output_count);
    return MR_OK;
}

static mr_status extract(cli *c, const mr_loaded_model *loaded, const char *name, mr_error *err)
{
    mr_cut cut = {0};
    MR_TRY(read_tensors(&cut.from, &cut.from_count, c, "from", loaded, err));
    MR_TRY(read_tensors(&cut.to, &cut.to_count, c, "to", loaded, err));
    if (cli_has(c, "nodes"))
        MR_TRY(read_nodes(&cut.nodes, c, loaded, err));
    mr_version version;
    MR_TRY(mr_extract_model(&version, loaded, &cut, name, err));

    mr_loaded_model *part = NULL;
    MR_TRY(mr_loaded_open(&part, loaded->store, &version, &(mr_load_options){0}, err));
    const mr_status status = report(c, part, err);
    mr_loaded_close(part);
    return status;
}

static mr_status run_extract(cli *c, mr_error *err)
{
    const char *name = NULL;
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_require(&name, c, "name", err));
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], CLI_STORED, err));
    const mr_status status = extract(c, loaded, name, err);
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
