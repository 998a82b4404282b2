/* Running a shell command so that it ends on time and leaves no process behind. Several threads
 * may each run their own. */
#ifndef MR_VERIFY_RUNNER_PROCESS_H
#define MR_VERIFY_RUNNER_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/deadline.h"

typedef struct mr_process_end {
    bool timed_out;
    int exit_code;   /* as a shell gives it: 128 + N after signal N */
    char tail[1200]; /* the last of what it wrote to stdout and stderr */
} mr_process_end;

typedef struct mr_process {
    pid_t supervisor;
    int control_fd;
    int input_fd;
    int output_fd; /* -1 once its stdout and stderr have ended */
    bool exited;
    mr_process_end end;
} mr_process;

/* Runs `script` with /bin/sh, giving it `arguments` (ended by NULL) as $1, $2 and so on, and no
 * standard input. How it ended is a result. */
mr_status mr_process_run(mr_process_end *out, const char *script, const char *const *arguments,
                         double timeout_seconds, mr_error *err);

/* Starts it with a standard input. Unless this fails, call mr_process_stop. */
mr_status mr_process_start(mr_process *out, const char *script, const char *const *arguments,
                           mr_error *err);

/* Sends `input`, and reads until the tail has a whole line with `marker` in it, the command exits
 * or the time is up. `*found` is that marker within the tail, or NULL. A NULL marker is never
 * found, and a time-out of 0 never passes. */
mr_status mr_process_await(char **found, mr_process *process, const char *input, const char *marker,
                           double timeout_seconds, mr_error *err);

/* Ends the standard input, and after `grace_seconds` the command and all that it started. */
void mr_process_stop(mr_process *process, double grace_seconds);

/* The signal that ended it, or 0. */
int mr_process_signal(const mr_process_end *end);

/* Fails unless it exited with 0: as MR_NOT_FOUND if the shell could not start `command`, and
 * otherwise as MR_INVALID. */
mr_status mr_process_judge(const mr_process_end *end, const char *command, double timeout_seconds,
                           mr_error *err);

/* Adds the tail, if there is any, to a message. */
void mr_process_quote(const mr_process_end *end, mr_error *err);

#endif
