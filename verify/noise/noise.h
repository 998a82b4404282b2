/* A model's own noise: how far rounding alone moves each of its outputs on given inputs. It is
 * measured by perturbed runs of the engine, which are seeded, and so is the same everywhere. */
#ifndef MR_VERIFY_NOISE_NOISE_H
#define MR_VERIFY_NOISE_NOISE_H

#include "engine/runtime/session.h"
#include "verify/arrays/compare.h"

/* The largest noise ratio that is called rounding. docs/noise.md has the measurements. */
#define MR_NOISE_LIMIT 3.0

typedef struct mr_noise mr_noise;

/* `precision` is the narrowest arithmetic that is allowed, or unknown for the model's own. The
 * graph and the inputs must outlive the noise. Of `limits`, the threads, memory and time count. */
mr_status mr_noise_measure(mr_noise **out, const mr_graph *graph, const mr_tensor_map *inputs,
                           mr_dtype precision, const mr_session_options *limits, mr_error *err);
void mr_noise_free(mr_noise *noise);

/* With state, rounding adds up over the steps, so each run goes on from its own outputs of the step
 * before. Free `last` at the end. */
typedef struct mr_noise_steps {
    const mr_state_pattern *state; /* whole names */
    size_t state_count;
    mr_noise *last; /* of the step before; if NULL, all runs start from the state in the inputs */
    bool stepped;   /* state inside the model carries over too */
} mr_noise_steps;

/* As mr_noise_measure, and replaces `last`. */
mr_status mr_noise_measure_step(mr_noise_steps *steps, const mr_graph *graph,
                                const mr_tensor_map *inputs, mr_dtype precision,
                                const mr_session_options *limits, mr_error *err);

/* The engine's unperturbed outputs. */
const mr_tensor_map *mr_noise_references(const mr_noise *noise);

/* Makes `actual` what it would be had its ties been broken as in `expected`, alike in all
 * outputs. Returns whether anything moved. */
bool mr_noise_untie(const mr_noise *noise, mr_tensor_map *actual, const mr_tensor_map *expected);

/* The error of one output over its noise: the larger of the quotients of their root mean squares
 * and of their largest values, or that of one element which is beyond the noise of its place. It is
 * infinite for another form, for a NaN or an infinity on one side only, and for counts or indices
 * that rounding does not explain. `out` matches exactly if the ratio is within the limit. `actual`
 * is NULL if it is missing. */
double mr_noise_compare(mr_comparison *out, const mr_noise *noise, const char *name,
                        const mr_array *actual, const mr_array *expected);

/* The largest error in a tensor, beside the largest that rounding alone makes there. */
typedef struct mr_layer_error {
    const char *name;
    double error; /* infinite for another form, or for a NaN on one side only */
    double noise; /* NaN if it is not known */
    bool fails;
} mr_layer_error;

/* Sets the error and the noise of one output, leaving out what a mask has made huge. */
void mr_noise_gauge(mr_layer_error *out, const mr_noise *noise, const char *name,
                    const mr_array *actual, const mr_array *expected);

/* Sets the noise of the main block's tensors that `layers` name, as it has added up from the
 * inputs. It takes as many runs as mr_noise_measure. */
mr_status mr_noise_of_layers(mr_layer_error *layers, size_t count, const mr_graph *graph,
                             const mr_tensor_map *inputs, mr_dtype precision,
                             const mr_session_options *limits, mr_error *err);

/* Appends a line for each output of which a pass means little, and says why. */
mr_status mr_noise_add_doubts(mr_text *out, const mr_noise *noise, mr_error *err);

#endif
