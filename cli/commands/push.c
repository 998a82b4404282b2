/* modelrepo push: between the store and a remote. */
#include "cli/exchange.h"

static mr_status run_push(cli *c, mr_error *err)
{
    return cli_exchange(c, true, err);
}

const cli_command cli_push = {
    .name = "push",
    .operands = "REMOTE [REF...]",
    .summary = "Send what a remote lacks",
    .description = "REMOTE is a folder or s3://BUCKET/PREFIX, with the usual AWS_* variables. "
                   "Sends versions, cases, tags and added targets; with a REF, only that model or "
                   "version. Readers see all of a push or none, and one that is cut short resumes. "
                   "Exits with 1 if a tag has moved on both sides.",
    .example = "modelrepo push s3://team/models\nmodelrepo push /mnt/shared two_branch",
    .group = CLI_KEEP,
    .order = 80,
    .min_operands = 1,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            {.name = "latest", .help = "make each REF the latest, here and for all who pull"}, {0}},
    .run = run_push,
};
