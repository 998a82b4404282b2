/* Runners: outside programs that read a model and inputs and write outputs. */
#ifndef MR_VERIFY_RUNNER_RUNNER_H
#define MR_VERIFY_RUNNER_RUNNER_H

#include "verify/cases/producer.h"
#include "verify/runner/adapter.h"
#include "verify/runner/process.h"

typedef enum mr_io {
    MR_IO_NPZ, /* {inputs} and {outputs} are .npz files */
    MR_IO_PB,  /* they are folders of input_K.pb and output_K.pb */
    MR_IO_RAW  /* they are folders of input_K.bin and output_K.bin */
} mr_io;

enum {
    MR_RUNNER_TIMEOUT_SECONDS = 600 /* the default */
};

/* The processes of one resident runner that are waiting for a request. Zero it to begin with. */
typedef struct mr_residents {
    struct mr_resident *idle;
} mr_residents;

typedef struct mr_function_runner {
    mr_runtime_callback *call;
    void *context;
} mr_function_runner;

typedef struct mr_runner {
    const char *command; /* for /bin/sh; with `adapter` or `function`, only a name */
    mr_io io;
    double timeout_seconds; /* for each run; 0 for none */
    /* If set, the command serves many runs, and there is a process for each thread that uses it.
     * Otherwise it has {model}, {inputs} and {outputs} in it, and is started for each run. */
    mr_residents *residents;
    const mr_adapter *adapter; /* needs `residents` */
    mr_strings options;        /* KEY=VALUE, for a resident runner */
    mr_process_end *end;       /* optional, for one thread: is told how each run ended */
    /* Of one request to a resident runner; see mr_producer and mr_loaded_model. */
    int64_t step;
    const char *signature;

    mr_function_runner function; /* if set, it is called and no process is started */
} mr_runner;

/* Ends the processes. The runner can still be used, and then starts fresh ones. */
void mr_residents_stop(mr_residents *residents);

/* Runs the model file that was written from `graph`, and appends the outputs by name. A crash, a
 * time-out and outputs that cannot be read are MR_INVALID, with the end of the program's stderr in
 * the message; a command that the shell cannot start is MR_NOT_FOUND. Several threads may call
 * this at once. */
mr_status mr_runner_run(mr_tensor_map *out, const mr_runner *runner, const char *model_path,
                        const mr_graph *graph, const mr_tensor_map *inputs, mr_error *err);

/* As above, for an inferred graph that is first exported (verify/rewrite/export.h). */
mr_status mr_runner_run_graph(mr_tensor_map *out, const mr_runner *runner, const mr_graph *graph,
                              const mr_target *target, const mr_source *source,
                              const mr_tensor_map *inputs, mr_error *err);

/* Exports the model, which must outlive the producer, once. Several threads may use the
 * producer at once. Its name is the command. */
mr_status mr_producer_open_runner(mr_producer **out, const mr_loaded_model *loaded,
                                  const mr_runner *runner, mr_error *err);

#endif
