/* The options that name an outside runtime. */
#ifndef MR_CLI_RUNNER_OPTIONS_H
#define MR_CLI_RUNNER_OPTIONS_H

#include "cli/cli.h"
#include "verify/runner/runner.h"

/* A command that has these also has --timeout. */
#define CLI_OPTIONS_RUNNER                                                                        \
    {.name = "runner",                                                                            \
     .value = "CMD",                                                                              \
     .help = "an outside runtime: a shell command with {model}, {inputs} and {outputs}"},         \
    {                                                                                             \
        .name = "io", .value = "FORM", .help = "the runner's files: npz (the default), pb or raw" \
    }
#define CLI_OPTION_RUNNER_TIMEOUT                                                                \
    {                                                                                            \
        .name = "timeout", .value = "SECONDS", .help = "the longest that one run may take (600)" \
    }

/* Leaves out->command NULL if there is no --runner. */
mr_status cli_runner(mr_runner *out, const cli *c, mr_error *err);

#endif
