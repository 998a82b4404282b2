/* modelrepo plan: lay a version's tensors out in one arena. */
#include "api/outputs.h"
#include "cli/cli.h"

enum {
    DEFAULT_ALIGNMENT = 16,
    MAX_ALIGNMENT = 1 << 20
};

static void report(cli *c, const mr_loaded_model *loaded, const mr_plan *plan,
                   const mr_plan_summary *summary)
{
    const double bound = (double)summary->lower_bound_bytes;
    const double excess = bound > 0 ? 100 * ((double)summary->arena_bytes / bound - 1) : 0;
    cli_print(c, "%s  arena %s, lower bound %s (+%.1f%%); %s, %zu in place under target %s\n",
              loaded->label, cli_size(c, summary->arena_bytes),
              cli_size(c, summary->lower_bound_bytes), excess,
              cli_count(c, (int64_t)plan->count, "tensor", "tensors"), summary->in_place_count,
              loaded->target->name);
    if (summary->unsafe_count)
        mr_notice(&c->observer, "the plan keeps %s from sharing bytes, as that would be a hazard",
                  cli_count(c, (int64_t)summary->unsafe_count, "node", "nodes"));
    cli_json_set(c, "model", mr_json_string(loaded->version.model));
    cli_json_set(c, "version", loaded->store ? json_integer(loaded->version.number) : json_null());
    cli_json_set(c, "target", mr_json_string(loaded->target->name));
    cli_json_set(c, "arena_bytes", json_integer(summary->arena_bytes));
    cli_json_set(c, "lower_bound_bytes", json_integer(summary->lower_bound_bytes));
    cli_json_set(c, "tensors", json_integer((json_int_t)plan->count));
    cli_json_set(c, "in_place", json_integer((json_int_t)summary->in_place_count));
}

static mr_status run_plan(cli *c, mr_error *err)
{
    const char *path = NULL;
    int64_t alignment = DEFAULT_ALIGNMENT;
    MR_TRY(cli_require(&path, c, "output", err));
    MR_TRY(mr_option_int(&alignment, &c->options, "align", 1, MAX_ALIGNMENT, err));
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED_OR_FILE, err));

    mr_plan plan;
    mr_plan_summary summary;
    const mr_status status =
        mr_write_plan(&plan, &summary, &c->workspace, loaded, alignment, path, err);
    if (status == MR_OK)
        report(c, loaded, &plan, &summary);
    mr_plan_free(&plan);
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_plan = {
    .name = "plan",
    .operands = "REF",
    .summary = "Write a checked memory plan",
    .description =
        "Gives each tensor an offset in one arena, with results in place wherever the "
        "target can write them so without a hazard, and prints the arena's size beside "
        "the most bytes live at once. REF may also be a model file, which needs no store.",
    .example = "modelrepo plan two_branch -o plan.csv\nmodelrepo check two_branch --plan plan.csv",
    .group = CLI_REWRITE,
    .order = 30,
    .min_operands = 1,
    .max_operands = 1,
    .options =
        (const cli_option[]){
            {.name = "output", .letter = 'o', .value = "FILE.csv", .help = "where to write it"},
            {.name = "align", .value = "BYTES", .help = "start buffers at multiples of this (16)"},
            CLI_OPTION_TARGET,
            CLI_OPTIONS_BINDINGS,
            {0}},
    .run = run_plan,
};
