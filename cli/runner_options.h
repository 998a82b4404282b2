/* The options that name an outside runtime. */
#ifndef MR_CLI_RUNNER_OPTIONS_H
#define MR_CLI_RUNNER_OPTIONS_H

#include "cli/cli.h"

/* A command that has these also has --timeout. */
#define CLI_OPTIONS_RUNNER                                                                        \
    {.name = "runtime",                                                                           \
     .value = "NAME",                                                                             \
     .help = "a well-known runtime; see 'modelrepo runtimes'"},                                   \
        {.name = "runtime-option",                                                                \
         .value = "KEY=VALUE",                                                                    \
         .help = "one of that runtime's own settings",                                            \
         .repeats = true},                                                                        \
        {.name = "runner",                                                                        \
         .value = "CMD",                                                                          \
         .help = "another runtime: a shell command with {model}, {inputs} and {outputs}"},        \
        {.name = "resident", .help = "start the runner once, and send it requests"},              \
    {                                                                                             \
        .name = "io", .value = "FORM", .help = "the runner's files: npz (the default), pb or raw" \
    }
#define CLI_OPTION_RUNNER_TIMEOUT                                                                \
    {                                                                                            \
        .name = "timeout", .value = "SECONDS", .help = "the longest that one run may take (600)" \
    }

mr_status cli_required_runner(mr_runner *out, cli *c, mr_error *err);

#endif
