/* Learning a target from a runner, and writing it as a target file. */
#ifndef MR_API_PROBE_H
#define MR_API_PROBE_H

#include "api/workspace.h"
#include "verify/probe/learn.h"

typedef struct mr_probe_options {
    mr_runner runner;
    const char *name; /* of the target */
    const char *path;
    const mr_observer *observer;
} mr_probe_options;

/* Free it whether or not the call succeeded. */
typedef struct mr_probe_result {
    mr_learnt_target learnt;
    mr_text evidence_folder; /* beside the target file */
} mr_probe_result;

mr_status mr_probe(mr_probe_result *out, const mr_workspace *workspace,
                   const mr_probe_options *options, mr_error *err);
void mr_probe_result_free(mr_probe_result *result);

#endif
