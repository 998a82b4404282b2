/* A trial is a graph with inputs and the engine's outputs for them. A tester runs trials through an
 * outside runtime and says how each went wrong. Neither needs a store. */
#ifndef MR_VERIFY_TRIAL_TRIAL_H
#define MR_VERIFY_TRIAL_TRIAL_H

#include "verify/graphs/builder.h"
#include "verify/noise/noise.h"
#include "verify/runner/runner.h"
#include "verify/trial/symptom.h"

typedef struct mr_trial {
    const mr_graph *graph; /* inferred */
    mr_tensor_map inputs;
    mr_tensor_map expected; /* the outputs in order */
    mr_tensor_map actual;   /* from its last run */
    mr_symptom symptom;     /* likewise */
    /* Optional. The model whose graph this is, so that the runtime gets its very file. */
    const mr_loaded_model *loaded;
    size_t judged;   /* if not 0, only so many outputs count; likewise in derived trials */
    bool open_sizes; /* its parts keep the dimensions that it leaves open */

    mr_session_options limits;
    mr_noise *noise;        /* measured when it is first needed */
    mr_tensor_map values;   /* likewise: of all results of the main block */
    mr_graph *own_graph;    /* `graph`, if that is freed with the trial */
    mr_graph *draft;        /* a graph that it borrows from, likewise */
    struct mr_trial *basis; /* a trial that it borrows from, if that is freed with it */
} mr_trial;

/* Runs the engine. The graph and the arrays must outlive the trial. `limits` may be NULL for a
 * small graph. */
mr_status mr_trial_new(mr_trial **out, const mr_graph *graph, const mr_tensor_map *inputs,
                       const mr_session_options *limits, mr_error *err);

/* As above. Takes the example over, even on failure. */
mr_status mr_trial_of_example(mr_trial **out, mr_example *example, mr_error *err);

/* As above, for a graph that was made from that of `from`, which must outlive the trial. Takes the
 * graph over, even on failure. Its inputs get the values of their namesakes in `from`. */
mr_status mr_trial_derive(mr_trial **out, mr_trial *from, mr_graph *graph, mr_error *err);

/* As above, where the outputs have the values of their namesakes too, so that nothing need run. */
mr_status mr_trial_derive_part(mr_trial **out, mr_trial *from, mr_graph *graph, mr_error *err);

/* The engine's value of an input or of a result of the main block. */
mr_status mr_trial_value(const mr_array **out, mr_trial *trial, const char *name, mr_error *err);

void mr_trial_free(mr_trial *trial);

/* As a floor: beyond what approximate kernels get wrong. */
#define MR_GROSS_ERROR 0.01

/* Only `runner` must be set. */
typedef struct mr_tester {
    const mr_runner *runner;
    const mr_target *target; /* spells the Copy nodes of a graph; NULL if there are none */
    const mr_source *source; /* of the model that the graphs come from, if any */
    /* Measured, unless its kind is fixed. A fixed one is meant for the outputs of `model`. */
    mr_tolerance tolerance;
    const mr_graph *model;
    /* An error within this share of an output's largest value is rounding, whatever the noise. */
    double floor;
    double negligible; /* and so is an error up to this, however small the values */
    int attempts;      /* for a flaky runtime: the runs before a trial counts as passing; 0 is 1 */
    const mr_observer *observer; /* gets a notice for each run */

    int max_runs; /* 0 for no limit */
    mr_deadline deadline;
    int run_count;
    bool exhausted; /* the last run was refused or cut short, for want of runs or time */
    bool ever_ran;  /* the runtime gave outputs for some trial, right or wrong */
} mr_tester;

/* Runs a trial once and sets its symptom. Fails with MR_LIMIT if the tester is exhausted. */
mr_status mr_trial_run(mr_trial *trial, mr_tester *tester, mr_error *err);

/* Whether any of the tester's attempts shows the symptom, and whether all of them pass. */
mr_status mr_trial_shows(bool *out, mr_trial *trial, mr_tester *tester, const mr_symptom *symptom,
                         mr_error *err);
mr_status mr_trial_passes(bool *out, mr_trial *trial, mr_tester *tester, mr_error *err);

/* Judges `trial->actual`, which has every output, and sets the symptom. */
mr_status mr_trial_judge(mr_trial *trial, const mr_tester *tester, mr_error *err);

/* Of a run that gave all outputs: the largest error of any that holds real numbers, as a share of
 * that output's largest value. */
double mr_trial_error(const mr_trial *trial);

/* Writes a test folder, whose tensors carry their names. */
mr_status mr_trial_write(const char *folder, const mr_trial *trial, const mr_tester *tester,
                         mr_error *err);

#endif
