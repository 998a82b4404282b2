/* modelrepo pull: between the store and a remote. */
#include "cli/exchange.h"

static mr_status run_pull(cli *c, mr_error *err)
{
    return cli_exchange(c, false, err);
}

const cli_command cli_pull = {
    .name = "pull",
    .operands = "REMOTE [REF...]",
    .summary = "Fetch what this store lacks",
    .description =
        "REMOTE is a folder, an https:// address or s3://BUCKET/PREFIX. Everything is checked "
        "against its digest. With a REF, only that model or version is fetched. A version whose "
        "number is taken here gets a free one. Exits with 1 if a tag has moved on both sides. "
        "Damage on the remote is named, the rest is pulled, and the exit status is 2.",
    .example = "modelrepo pull s3://team/models\nmodelrepo pull https://example.com/models "
               "two_branch@stable",
    .group = CLI_KEEP,
    .order = 90,
    .min_operands = 1,
    .max_operands = CLI_ANY,
    .run = run_pull,
};
