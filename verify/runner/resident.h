/* Runners that are started once and serve many requests. docs/runtimes.md has the protocol. */
#ifndef MR_VERIFY_RUNNER_RESIDENT_H
#define MR_VERIFY_RUNNER_RESIDENT_H

#include "verify/runner/process.h"
#include "verify/runner/runner.h"

/* One request, with the paths of the model, the inputs and the outputs. It fails as mr_runner_run
 * does, and leaves in `end` what the process printed meanwhile. */
mr_status mr_resident_run(mr_process_end *end, const mr_runner *runner, const char *const *paths,
                          const mr_graph *graph, mr_error *err);

/* Appends what a process says of itself when it is ready: an adapter, its runtime's version. Fails
 * with MR_NOT_FOUND if none can be started. */
mr_status mr_resident_version(mr_text *out, const mr_runner *runner, mr_error *err);

#endif
