/* What run, record and verify share: their options for inputs, tolerances and the engine. */
#ifndef MR_CLI_RUNNING_H
#define MR_CLI_RUNNING_H

#include "cli/cli.h"
#include "cli/runner_options.h"

/* clang-format off */
#define CLI_OPTIONS_INPUTS \
    {.name = "inputs", .value = "FILE", .help = "an .npz or .npy, a folder of those, or one of input_K.pb"}, \
    {.name = "seed", .value = "N", .help = "generate the inputs from this seed"}

#define CLI_OPTIONS_STEPPING \
    {.name = "signature", .value = "NAME", .help = "take this entry point of the model; else the first"}, \
    {.name = "state", .value = "OUT=IN", .repeats = true, \
     .help = "feed this output to that input at the next step; * matches a part of both"}, \
    {.name = "steps", .value = "N", .help = "run N steps; else one for each sample"}

#define CLI_OPTIONS_TOLERANCE \
    {.name = "rtol", .value = "X", .help = "the error allowed as a share of the expected value"}, \
    {.name = "atol", .value = "X", .help = "the error allowed on top of that"}, \
    CLI_OPTIONS_NOISE

#define CLI_OPTIONS_NOISE \
    {.name = "tolerance", .value = "KIND", .help = "fixed, or measured from the model's own noise"}, \
    {.name = "precision", .value = "TYPE", .help = "allow float32, float16 or bfloat16 arithmetic"}

#define CLI_OPTION_EMULATE \
    {.name = "emulate", .help = "share buffers as the target does, hazards included"}

#define CLI_OPTIONS_ENGINE \
    {.name = "unverified", .help = "run despite hazards, with a buffer for every result"}, \
    {.name = "threads", .value = "N", .help = "use this many threads; the bits stay the same"}, \
    {.name = "timeout", .value = "SECONDS", .help = "the longest that one run may take (600)"}, \
    {.name = "max-memory", .value = "SIZE", .help = "refuse a run that needs more, as in 512M"}, \
    CLI_OPTION_TARGET
/* clang-format on */

/* "3 samples", or "3 steps". */
const char *cli_samples(cli *c, int64_t count, bool has_state);

json_t *cli_json_shape(const mr_shape *shape);

#endif
