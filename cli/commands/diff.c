/* modelrepo diff */
#include <string.h>

#include "cli/cli.h"
#include "verify/diff/diff.h"

enum {
    DEFAULT_TIMEOUT_SECONDS = 600,
    SHOWN_CHANGES = 100
};

static json_t *change_json(const mr_change *change)
{
    const mr_distance *distance = &change->distance;
    json_t *name = mr_json_string(change->name);
    json_t *detail = mr_json_string(change->detail);
    if (distance->compared == 0)
        return json_pack("{ss so so}", "kind", change->kind, "name", name, "detail", detail);
    return json_pack("{ss so so sI sI so so}", "kind", change->kind, "name", name, "detail", detail,
                     "elements", (json_int_t)distance->compared, "differing",
                     (json_int_t)distance->differing, "max_change", mr_json_real(distance->largest),
                     "relative_change", mr_json_real(distance->relative));
}

static void print_change(cli *c, const mr_change *change)
{
    const char *kind = strcmp(change->kind, "values") == 0 ? "changed" : change->kind;
    cli_print(c, "  %-9s  %s  %s\n", kind, change->name, change->detail);
}

/* `same` is what to say if there are none. */
static void print_changes(cli *c, const char *title, const mr_changes *changes, const char *same)
{
    cli_json_set(c, title, json_array());
    cli_print_styled(c, CLI_STRONG, "%s", title);
    cli_print(c, "%s%s\n", changes->count ? "" : "  ", changes->count ? "" : same);
    for (size_t i = 0; i < changes->count; i++) {
        cli_json_append(c, title, change_json(&changes->items[i]));
        if (i < SHOWN_CHANGES)
            print_change(c, &changes->items[i]);
    }
    if (changes->count > SHOWN_CHANGES)
        cli_print(c, "  and %zu more, which --json lists\n", changes->count - SHOWN_CHANGES);
}

static void print_diff(cli *c, const mr_diff *diff, const mr_loaded_model *a,
                       const mr_loaded_model *b)
{
    cli_json_set(c, "from", mr_json_string(a->label));
    cli_json_set(c, "to", mr_json_string(b->label));
    cli_print(c, "%s -> %s", a->label, b->label);
    if (diff->renamed > 0)
        cli_print(c, ", %s renamed", cli_count(c, diff->renamed, "node", "nodes"));
    if (strcmp(a->target->definition, b->target->definition) != 0)
        cli_print(c, ", target %s -> %s", a->target->name, b->target->name);
    cli_print(c, "\n");
    cli_json_set(c, "renamed", json_integer(diff->renamed));

    print_changes(c, "structure", &diff->structure, "same");
    print_changes(c, "weights", &diff->weights, "same");
    print_changes(c, "outputs", &diff->outputs,
                  diff->not_run ? cli_format(c, "not compared: %s", diff->not_run) : "same");
    cli_json_set(c, "not_run", mr_json_string(diff->not_run));
    cli_json_set(c, "first_tensor",
                 diff->first.count ? change_json(diff->first.items) : json_null());
    if (diff->first.count > 0) {
        cli_print_styled(c, CLI_STRONG, "first tensor that differs\n");
        print_change(c, diff->first.items);
    }
    c->findings = !mr_diff_same(diff);
    cli_json_set(c, "same", json_boolean(!c->findings));
}

static mr_status compare(cli *c, const mr_loaded_model *a, const mr_loaded_model *b, mr_error *err)
{
    int64_t seed = 0;
    mr_diff_options options = {.timeout_seconds = DEFAULT_TIMEOUT_SECONDS,
                               .observer = &c->observer};
    MR_TRY(cli_int(&seed, c, "seed", 0, INT64_MAX, err));
    MR_TRY(cli_real(&options.timeout_seconds, c, "timeout", err));
    options.seed = (uint64_t)seed;

    mr_diff diff = {0};
    mr_status status = mr_diff_graphs(&diff, a->graph, b->graph, err);
    if (status == MR_OK)
        status = mr_diff_values(&diff, &options, err);
    if (status == MR_OK)
        print_diff(c, &diff, a, b);
    mr_arena_free(&diff.arena);
    return status;
}

static mr_status run(cli *c, mr_error *err)
{
    mr_loaded_model *a = NULL;
    mr_loaded_model *b = NULL;
    mr_status status = cli_load_model(&a, c, c->operands[0], MR_STORED_OR_FILE, err);
    if (status == MR_OK)
        status = cli_load_model(&b, c, c->operands[1], MR_STORED_OR_FILE, err);
    if (status == MR_OK)
        status = compare(c, a, b, err);
    mr_loaded_close(b);
    mr_loaded_close(a);
    return status;
}

const cli_command cli_diff = {
    .name = "diff",
    .operands = "REF REF",
    .summary = "Compare the structure, weights and outputs of two models",
    .description =
        "Matches the nodes of two versions or model files, even if they were renamed, and "
        "lists what differs. It then runs both on the same generated inputs and names the "
        "first tensor whose value differs. Exits with 1 if anything but the names of "
        "nodes and inner tensors differs.",
    .example = "modelrepo diff two_branch:1 two_branch:2\n"
               "modelrepo diff two_branch retrained.onnx",
    .group = CLI_INSPECT,
    .order = 40,
    .min_operands = 2,
    .max_operands = 2,
    .options =
        (const cli_option[]){
            {.name = "seed", .value = "N", .help = "the seed of the inputs (0)"},
            {.name = "timeout", .value = "SECONDS", .help = "for each run (600; 0 for never)"},
            CLI_OPTIONS_BINDINGS,
            {0},
        },
    .run = run,
};
