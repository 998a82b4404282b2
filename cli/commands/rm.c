/* modelrepo rm */
#include "base/hint.h"
#include "cli/cli.h"
#include "repo/upkeep.h"

static mr_status run(cli *c, mr_error *err)
{
    mr_store *store = NULL;
    mr_version version;
    bool was_last = false;
    MR_TRY(mr_workspace_store(&store, &c->workspace, false, err));
    MR_TRY(mr_version_remove(&version, &was_last, store, c->operands[0], err));
    cli_json_set(c, "model", mr_json_string(version.model));
    cli_json_set(c, "version", json_integer(version.number));
    cli_json_set(c, "model_removed", json_boolean(was_last));
    cli_print(c, "%s  removed%s; give the space back with: %s\n", version.label,
              was_last ? ", and with it the model and its cases" : "",
              mr_hint(c->workspace.store_path, "gc", NULL, NULL).text);
    return MR_OK;
}

const cli_command cli_rm = {
    .name = "rm",
    .operands = "REF",
    .summary = "Remove one version",
    .description =
        "Removes a version, unless a tag points at it. Versions that were made from it "
        "stay whole, and so do the model's cases until its last version goes. The number "
        "is never used again.",
    .example = "modelrepo rm two_branch:1",
    .group = CLI_KEEP,
    .order = 20,
    .min_operands = 1,
    .max_operands = 1,
    .options = (const cli_option[]){{0}},
    .run = run,
};
