/* modelrepo optimize: remove the copies that a version does not need. */
#include "verify/rewrite/optimize.h"
#include "cli/findings.h"
#include "cli/fix_report.h"

static void report(cli *c, const mr_loaded_model *loaded, const mr_rewrite *result, bool dry_run)
{
    const char *copies = cli_count(c, (int64_t)result->removed_count, "copy", "copies");
    if (result->changed)
        cli_print(c, "%s  %s %s, %s, %s\n", result->version.label,
                  dry_run ? "would lose" : "removed", copies, cli_no_hazards(loaded),
                  cli_proof(c, loaded, result->unproved));
    else
        cli_print(c, "%s  no copy can be removed under target %s\n", loaded->label,
                  loaded->target->name);
    cli_print_gaps(c, loaded);

    cli_json_rewrite(c, loaded, result, dry_run);
    cli_json_set(c, "removed", json_integer((json_int_t)result->removed_count));
    cli_json_set(c, "nodes", json_array());
    for (size_t i = 0; i < result->removed_count; i++) {
        const mr_node *node = result->removed[i];
        cli_json_append(c, "nodes", mr_json_string(mr_node_label(node)));
        if (dry_run)
            cli_print(c, "  %s (%s of %s)\n", mr_node_label(node), node->op, node->inputs[0]->name);
    }
}

static mr_status run_optimize(cli *c, mr_error *err)
{
    const bool dry_run = cli_has(c, "dry-run");
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED, err));
    mr_rewrite result;
    mr_status status = mr_optimize_model(&result, loaded, dry_run, &c->observer, err);
    if (status == MR_OK)
        status = mr_loaded_analyse(loaded, false, err); /* for its gaps */
    if (status == MR_OK)
        report(c, loaded, &result, dry_run);
    mr_rewrite_free(&result);
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_optimize = {
    .name = "optimize",
    .operands = "REF",
    .summary = "Remove needless copies, as a new version",
    .description = "Removes each Copy and Identity, and each Slice or Concat that only copies, "
                   "where no hazard follows. Inputs and outputs keep their names. A version that "
                   "has hazards must be fixed first.",
    .example = "modelrepo optimize two_branch --target none",
    .group = CLI_REWRITE,
    .order = 10,
    .min_operands = 1,
    .max_operands = 1,
    .options = (const cli_option[]){CLI_OPTION_TARGET,
                                    {.name = "dry-run", .help = "list the copies, store nothing"},
                                    {0}},
    .run = run_optimize,
};
