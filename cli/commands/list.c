/* modelrepo list */
#include "cli/rows.h"

static mr_status run(cli *c, mr_error *err)
{
    mr_query query;
    MR_TRY(mr_workspace_list(&query, &c->workspace, err));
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
