/* modelrepo log */
#include "cli/rows.h"
#include "gen/sql.h"

enum {
    SHORT_DIGEST_DIGITS = 12
};

static mr_status run(cli *c, mr_error *err)
{
    mr_store *store = NULL;
    mr_version version;
    MR_TRY(mr_workspace_store(&store, &c->workspace, false, err));
    MR_TRY(mr_version_find(&version, store, c->operands[0], err));
    cli_json_set(c, "model", mr_json_string(version.model));

    const mr_args args = MR_ARGS(mr_string(version.model),
                                 mr_int(c->json ? 2 * MR_DIGEST_BYTES : SHORT_DIGEST_DIGITS));
    mr_query query = mr_query_open(store, mr_sql_store_log, args);
    MR_TRY(cli_print_rows(c, &query, &(cli_rows){.key = "versions"}, err));
    query = mr_query_open(store, mr_sql_store_tag_moves, args);
    return cli_print_rows(c, &query, &(cli_rows){.key = "tag_moves", .none = "", .lead = "\n"},
                          err);
}

const cli_command cli_log = {
    .name = "log",
    .operands = "NAME",
    .summary = "Show a model's versions and tag moves",
    .description =
        "Lists the versions of a model, newest first, with what made each one and from "
        "which parent, and then each time that one of its tags was set, moved or deleted.",
    .example = "modelrepo log two_branch",
    .group = CLI_INSPECT,
    .order = 25,
    .min_operands = 1,
    .max_operands = 1,
    .options = (const cli_option[]){{0}},
    .run = run,
};
