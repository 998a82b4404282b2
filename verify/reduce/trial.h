/* A trial runs some of a model's nodes through the runner, fed with the engine's values at the
 * cut, and says whether the failure is still there. */
#ifndef MR_VERIFY_REDUCE_TRIAL_H
#define MR_VERIFY_REDUCE_TRIAL_H

#include "verify/noise/noise.h"
#include "verify/runner/runner.h"

typedef enum mr_trial_end {
    MR_TRIAL_RIGHT,
    MR_TRIAL_WRONG, /* it ran, but its outputs differ from the references */
    MR_TRIAL_BROKE  /* it crashed, hung or wrote nothing that can be read */
} mr_trial_end;

/* What all the trials of one reduction share. */
typedef struct mr_trials {
    const mr_loaded_model *loaded;
    const mr_runner *runner;
    const mr_observer *observer;
    mr_source source; /* of a stored model */
    mr_session_options limits;
    mr_tolerance tolerance;
    mr_tensor_map values; /* of the main block's inputs and results */
    mr_map by_name;       /* the arrays in `values` */
    mr_arena arena;

    mr_trial_end sought; /* the failure that must survive */
    int attempts;        /* runs of a trial before it counts as passing */
    int run_count;
    bool flaky;
    bool ever_ran; /* the runner gave outputs for some part, right or wrong */
} mr_trials;

/* Some nodes as a model of their own, with its inputs and expected outputs. */
typedef struct mr_part_model {
    mr_graph *graph;
    mr_tensor_map inputs;
    mr_tensor_map expected;
    mr_tensor_map actual; /* from its last run */
    mr_noise *noise;      /* measured when it is first needed */
    mr_error symptom;     /* of its last run that failed */
} mr_part_model;

/* The files that parts are written from. Open them first. */
mr_status mr_trials_open_source(mr_trials *trials, mr_error *err);
const mr_source *mr_trials_source(const mr_trials *trials);

/* Runs the engine on `inputs` to learn the value of every tensor. */
mr_status mr_trials_learn(mr_trials *trials, const mr_tensor_map *inputs, mr_error *err);
void mr_trials_free(mr_trials *trials);

/* `kept` says by position which nodes of the main block are in. Free the part either way. */
mr_status mr_part_cut(mr_part_model *out, const mr_trials *trials, const bool *kept, mr_error *err);
void mr_part_free(mr_part_model *part);

/* Whether the outputs of the part's last run are within its own noise; else sets its symptom. */
mr_status mr_part_only_rounds(bool *out, mr_part_model *part, const mr_trials *trials,
                              mr_error *err);

/* Runs `graph`, which is the part's or that with copies lowered for `target`, once. */
mr_status mr_part_run(mr_trial_end *out, mr_trials *trials, mr_part_model *part,
                      const mr_graph *graph, const mr_target *target, mr_error *err);

/* Whether the kept nodes still show the failure that is sought. */
mr_status mr_trial_fails(bool *out, mr_trials *trials, const bool *kept, mr_error *err);

#endif
