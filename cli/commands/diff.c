/* modelrepo diff */
#include <math.h>
#include <string.h>

#include "cli/running.h"
#include "verify/diff/accuracy.h"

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

static void print_accuracy(cli *c, const mr_accuracy *accuracy)
{
    cli_print_styled(c, CLI_STRONG, "accuracy");
    cli_print(c, " over %s\n", cli_count(c, accuracy->sample_count, "sample", "samples"));
    cli_json_set(c, "samples", json_integer(accuracy->sample_count));
    cli_json_set(c, "accuracy", json_array());
    for (size_t i = 0; i < accuracy->output_count; i++) {
        const mr_output_accuracy *o = &accuracy->outputs[i];
        const bool ranked = !isnan(o->top1_agreement);
        cli_print(c, "  %s  SQNR %.1f dB  cosine %.6f%s\n", o->name, o->sqnr_db, o->cosine,
                  ranked ? cli_format(c, "  top-1 agreement %.4g", o->top1_agreement) : "");
        cli_json_append(c, "accuracy",
                        json_pack("{so so so so}", "name", mr_json_string(o->name), "sqnr_db",
                                  mr_json_real(o->sqnr_db), "cosine", mr_json_real(o->cosine),
                                  "top1_agreement",
                                  ranked ? mr_json_real(o->top1_agreement) : json_null()));
    }
    const mr_node *worst = accuracy->worst_node;
    cli_json_set(c, "worst_node", mr_json_string(worst ? mr_node_label(worst) : NULL));
    if (worst)
        cli_print(c, "  %s (%s) adds most error of its own, of %zu compared: SQNR %.1f dB\n",
                  mr_node_label(worst), worst->op, accuracy->compared_nodes,
                  accuracy->worst_sqnr_db);
}

typedef struct request {
    mr_diff_options options;
    double min_sqnr_db; /* NaN if not given */
    double min_top1;
} request;

static mr_status read_request(request *out, cli *c, mr_error *err)
{
    *out = (request){{.timeout_seconds = DEFAULT_TIMEOUT_SECONDS, .observer = &c->observer},
                     (double)NAN,
                     (double)NAN};
    MR_TRY(mr_options_seed(&out->options.seed, &c->options, err));
    MR_TRY(mr_option_real(&out->options.timeout_seconds, &c->options, "timeout", err));
    MR_TRY(mr_option_real(&out->min_sqnr_db, &c->options, "min-sqnr", err));
    MR_TRY(mr_option_real(&out->min_top1, &c->options, "min-top1", err));
    return out->min_top1 > 1 ? mr_fail(err, MR_INVALID, "--min-top1 needs a share from 0 to 1")
                             : MR_OK;
}

static mr_status apply_thresholds(cli *c, const mr_accuracy *accuracy, const request *r,
                                  mr_error *err)
{
    bool reached = false;
    MR_TRY(mr_accuracy_reaches(&reached, accuracy, r->min_sqnr_db, r->min_top1, err));
    cli_print_styled(c, reached ? CLI_GOOD : CLI_BAD, "the thresholds are %smet\n",
                     reached ? "" : "not ");
    cli_json_set(c, "passed", json_boolean(reached));
    c->findings = !reached;
    return MR_OK;
}

static mr_status compare(cli *c, const mr_loaded_model *a, const mr_loaded_model *b, mr_error *err)
{
    request r;
    MR_TRY(read_request(&r, c, err));
    const bool has_thresholds = cli_has(c, "min-sqnr") || cli_has(c, "min-top1");
    const bool measures = has_thresholds || cli_has(c, "inputs");
    mr_diff diff = {0};
    mr_accuracy accuracy = {0};
    mr_status status = mr_diff_graphs(&diff, a->graph, b->graph, err);
    if (status == MR_OK)
        status = measures ? mr_diff_accuracy(&accuracy, &diff, a, cli_value(c, "inputs"),
                                             &r.options, err)
                          : mr_diff_values(&diff, &r.options, err);
    if (status == MR_OK)
        print_diff(c, &diff, a, b);
    if (status == MR_OK && measures)
        print_accuracy(c, &accuracy);
    if (status == MR_OK && has_thresholds)
        status = apply_thresholds(c, &accuracy, &r, err);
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
        "nodes and inner tensors differs. With --inputs it also measures how well the second keeps "
        "the first one's outputs, as for a quantised model. If thresholds are given, they alone "
        "decide the exit status.",
    .example = "modelrepo diff two_branch:1 two_branch:2\n"
               "modelrepo diff two_branch retrained.onnx\n"
               "modelrepo diff float.onnx int8.onnx --inputs photos/ --min-top1 0.99",
    .group = CLI_INSPECT,
    .order = 40,
    .min_operands = 2,
    .max_operands = 2,
    .options =
        (const cli_option[]){
            CLI_OPTIONS_INPUTS,
            {.name = "min-sqnr",
             .value = "DB",
             .help = "the least signal-to-noise ratio of each output"},
            {.name = "min-top1",
             .value = "X",
             .help = "the least share of equal top classes, from 0 to 1"},
            {.name = "timeout", .value = "SECONDS", .help = "for each run (600; 0 for never)"},
            CLI_OPTIONS_BINDINGS,
            {0},
        },
    .run = run,
};
