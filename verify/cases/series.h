/* A series gives the inputs of one run after another: the samples of a data set, or the steps of a
 * model with state. It holds one sample at a time, and no state: each side that runs the model
 * passes in its own outputs of the step before. */
#ifndef MR_VERIFY_CASES_SERIES_H
#define MR_VERIFY_CASES_SERIES_H

#include "repo/cases.h"
#include "verify/cases/producer.h"

typedef struct mr_stepping {
    mr_strings state; /* OUT=IN, each */
    int64_t steps;    /* 0 for as many as there are samples */
} mr_stepping;

/* The inputs come from the first of these that is set. */
typedef struct mr_series_options {
    const char *path;              /* a tensor file or a data set */
    const mr_recording *recording; /* with its state, unless `stepping` has some */
    uint64_t seed;

    const mr_tensor_map *arrays; /* the file's arrays, which `path` then only names; or NULL */
    const char *origin;          /* what messages call inputs that have no path */
    mr_stepping stepping;
    int64_t memory_limit_bytes; /* for generated inputs; 0: what the process may use */
    const mr_observer *observer;
} mr_series_options;

typedef struct mr_series {
    int64_t first; /* the samples before it are left out */
    int64_t count;
    bool numbered;           /* it has samples or steps, if only one */
    mr_state_pattern *state; /* whole names */
    size_t state_count;
    bool stepped; /* the model has state inside, which carries over from sample to sample */

    const mr_loaded_model *loaded;
    mr_series_options options;
    mr_strings paths;       /* of a data set */
    mr_tensor_map repeated; /* if every step has the same inputs */
    mr_arena arena;
} mr_series;

/* The model, the recording and the strings must outlive it. Close it even after a failure. If the
 * state grows, the model loses the bindings that it was loaded with, so run nothing before. */
mr_status mr_series_open(mr_series *out, const mr_loaded_model *loaded,
                         const mr_series_options *options, mr_error *err);
void mr_series_close(mr_series *series);

/* Keeps one sample of a recording. Its state is then the reference's. */
mr_status mr_series_choose(mr_series *series, int64_t index, mr_error *err);

/* Appends the fitted inputs of a sample. `before` has the outputs of the step before, and is not
 * read for the first. State that the first sample lacks starts as zeros, or as an empty cache. */
mr_status mr_series_inputs(mr_tensor_map *out, const mr_series *series, int64_t index,
                           const mr_tensor_map *before, mr_error *err);

/* Whether a sample depends on those before it. */
static inline bool mr_series_has_state(const mr_series *series)
{
    return series->state_count > 0 || series->stepped;
}

/* Tells a producer which sample it is about to be given. */
static inline void mr_series_announce(const mr_series *series, mr_producer *producer, int64_t index)
{
    producer->sample = index;
    producer->step = series->stepped ? index : 0;
}

/* The output that becomes this input, or NULL. */
const char *mr_series_state_of(const mr_series *series, const char *input);

/* Appends the name of the sample's file, if it has or had one. */
mr_status mr_series_name(mr_text *out, const mr_series *series, int64_t index, mr_error *err);

/* Appends "step 7", or "sample 7 (cat.npy)". Both count from 0. */
void mr_series_describe(mr_text *out, const mr_series *series, int64_t index);

/* Puts that before the message of a failure, if the series is numbered. Returns `status`. */
mr_status mr_series_fail(const mr_series *series, int64_t index, mr_status status, mr_error *err);

/* Whether the producer is a file or folder of outputs that holds their inputs too. If so, its path
 * serves as that of the inputs. */
mr_status mr_producer_holds_inputs(bool *out, mr_producer *producer, const mr_graph *graph,
                                   mr_error *err);

/* Fails if the producer is a file or folder that does not hold the outputs of every sample. */
mr_status mr_series_check_producer(const mr_series *series, const mr_producer *producer,
                                   mr_error *err);

#endif
