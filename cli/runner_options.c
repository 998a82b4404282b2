#include "cli/runner_options.h"

#include <string.h>

static mr_status read_io(mr_runner *out, const cli *c, mr_error *err)
{
    static const char *const forms[] = {
        [MR_IO_NPZ] = "npz", [MR_IO_PB] = "pb", [MR_IO_RAW] = "raw"};
    const char *form = cli_value(c, "io");
    if (!form)
        return MR_OK;
    if (!cli_has(c, "runner"))
        return mr_fail(err, MR_INVALID, "--io goes with --runner");
    for (size_t i = 0; i < MR_COUNT(forms); i++) {
        if (strcmp(form, forms[i]) == 0) {
            out->io = (mr_io)i;
            return MR_OK;
        }
    }
    return mr_fail(err, MR_INVALID, "--io is npz, pb or raw, not '%s'", form);
}

mr_status cli_runner(mr_runner *out, cli *c, mr_error *err)
{
    *out = (mr_runner){.command = cli_value(c, "runner"),
                       .timeout_seconds = MR_RUNNER_TIMEOUT_SECONDS};
    MR_TRY(cli_exclusive(c, "runner", "runtime", err));
    MR_TRY(cli_real(&out->timeout_seconds, c, "timeout", err));
    MR_TRY(read_io(out, c, err));
    if (cli_has(c, "runtime")) {
        MR_TRY(mr_adapter_find(&out->adapter, cli_value(c, "runtime"), err));
        out->command = out->adapter->name;
    }
    if (cli_has(c, "resident") && !out->command)
        return mr_fail(err, MR_INVALID, "--resident goes with --runner");
    if (out->adapter || cli_has(c, "resident"))
        out->residents = &c->residents;

    MR_TRY(cli_values(&out->options, c, "runtime-option", err));
    if (out->options.count > 0 && !out->residents)
        return mr_fail(err, MR_INVALID, "--runtime-option goes with --runtime or --resident");
    for (size_t i = 0; i < out->options.count; i++)
        if (!strchr(out->options.items[i], '='))
            return mr_fail(err, MR_INVALID, "--runtime-option takes KEY=VALUE, not '%s'",
                           out->options.items[i]);
    return MR_OK;
}

mr_status cli_required_runner(mr_runner *out, cli *c, mr_error *err)
{
    MR_TRY(cli_runner(out, c, err));
    return out->command ? MR_OK : mr_fail(err, MR_INVALID, "--runtime or --runner is required");
}
