#include "cli/runner_options.h"

mr_status cli_required_runner(mr_runner *out, cli *c, mr_error *err)
{
    MR_TRY(mr_options_runner(out, &c->options, err));
    return out->command ? MR_OK : mr_fail(err, MR_INVALID, "--runtime or --runner is required");
}
