/* Running a shell command so that it ends on time and leaves no process behind. */
#ifndef MR_VERIFY_RUNNER_PROCESS_H
#define MR_VERIFY_RUNNER_PROCESS_H

#include <stdbool.h>

#include "base/error.h"

typedef struct mr_process_end {
    bool timed_out;
    int exit_code;   /* as a shell gives it: 128 + N after signal N */
    char tail[1200]; /* the last of what it wrote to stdout and stderr */
} mr_process_end;

/* Runs `script` with /bin/sh, giving it `arguments` (ended by NULL) as $1, $2 and so on, and no
 * standard input. How it ended is a result. Several threads may call this at once. */
mr_status mr_process_run(mr_process_end *out, const char *script, const char *const *arguments,
                         double timeout_seconds, mr_error *err);

#endif
