/* modelrepo target probe: a target file learnt from a runtime. */
#ifndef MR_CLI_TARGET_PROBE_H
#define MR_CLI_TARGET_PROBE_H

#include "cli/runner_options.h"

#define CLI_OPTIONS_PROBE                                                          \
    CLI_OPTIONS_RUNNER, CLI_OPTION_RUNNER_TIMEOUT,                                 \
        {.name = "name", .value = "NAME", .help = "probe: the new target's name"}, \
    {                                                                              \
        .name = "output", .letter = 'o', .value = "FILE",                          \
        .help = "probe: the target file to write"                                  \
    }

mr_status cli_target_probe(cli *c, mr_error *err);

#endif
