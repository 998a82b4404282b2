#include "cli/runner_options.h"

#include <string.h>

mr_status cli_runner(mr_runner *out, const cli *c, mr_error *err)
{
    static const char *const forms[] = {
        [MR_IO_NPZ] = "npz", [MR_IO_PB] = "pb", [MR_IO_RAW] = "raw"};
    *out = (mr_runner){cli_value(c, "runner"), MR_IO_NPZ, MR_RUNNER_TIMEOUT_SECONDS};
    MR_TRY(cli_real(&out->timeout_seconds, c, "timeout", err));
    const char *form = cli_value(c, "io");
    if (!form)
        return MR_OK;
    if (!out->command)
        return mr_fail(err, MR_INVALID, "--io goes with --runner");
    for (size_t i = 0; i < MR_COUNT(forms); i++) {
        if (strcmp(form, forms[i]) == 0) {
            out->io = (mr_io)i;
            return MR_OK;
        }
    }
    return mr_fail(err, MR_INVALID, "--io is npz, pb or raw, not '%s'", form);
}
