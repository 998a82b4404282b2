/* modelrepo gc */
#include "cli/cli.h"
#include "repo/upkeep.h"

static mr_status run(cli *c, mr_error *err)
{
    mr_store *store = NULL;
    int64_t before = 0;
    int64_t after = 0;
    MR_TRY(mr_workspace_store(&store, &c->workspace, false, err));
    MR_TRY(mr_store_collect(&before, &after, store, err));
    cli_json_set(c, "freed_bytes", json_integer(before - after));
    cli_json_set(c, "store_bytes", json_integer(after));
    cli_print(c, "%s freed, the store takes %s\n", cli_size(c, before - after), cli_size(c, after));
    return MR_OK;
}

const cli_command cli_gc = {
    .name = "gc",
    .operands = "",
    .summary = "Give back the space of removed versions",
    .description = "Deletes the weights and files that no version or case needs any more, and "
                   "shortens the store's file in place.",
    .example = "modelrepo gc",
    .group = CLI_KEEP,
    .order = 30,
    .options = (const cli_option[]){{0}},
    .run = run,
};
