/* Where a job gets a model's outputs from: the engine, the emulator, a runner or a file. */
#ifndef MR_API_EXECUTOR_H
#define MR_API_EXECUTOR_H

#include "verify/runner/runner.h"

/* A zeroed executor is the engine, which refuses a model with hazards as MR_UNVERIFIED. */
typedef struct mr_executor {
    const char *outputs_path;     /* take this file's arrays, and run nothing */
    const mr_tensor_map *outputs; /* the arrays themselves, which that path then only names */
    mr_runner runner;             /* else run this, if it has a command */
    mr_engine_mode mode;          /* else the engine */
    mr_session_options session;
} mr_executor;

/* Ends a refusal. Many who meet it only want to test a runtime that has no such flaws. */
#define MR_WAYS_WITHOUT_TARGET                                                                 \
    "$MODELREPO_TARGET changes the default target. To test a runtime, 'modelrepo verify FILE " \
    "--runtime NAME' needs no target."

/* The model and the observer must outlive the producer. */
mr_status mr_executor_open(mr_producer **out, const mr_executor *executor, mr_loaded_model *loaded,
                           const mr_observer *observer, mr_error *err);

#endif
