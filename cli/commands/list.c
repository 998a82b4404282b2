/* modelrepo list */
#include "api/open.h"
#include "cli/rows.h"
#include "gen/sql.h"

static mr_status run(cli *c, mr_error *err)
{
    mr_store *store = NULL;
    MR_TRY(mr_workspace_store(&store, &c->workspace, false, err));
    MR_TRY(mr_store_analyse_for(store, mr_sql_store_list, true, &c->observer, err));
    mr_query query = mr_query_open(store, mr_sql_store_list, MR_NO_ARGS);
    const cli_rows how = {.key = "models", .sizes = true, .none = "no models"};
    return cli_print_rows(c, &query, &how, err);
}

const cli_command cli_list = {
    .name = "list",
    .operands = "",
    .summary = "List the stored models",
    .description = "Prints one line for each model, about its latest version. 'modelrepo log' "
                   "lists a model's other versions.",
    .example = "modelrepo list",
    .group = CLI_INSPECT,
    .order = 0,
    .options = (const cli_option[]){{0}},
    .run = run,
};
