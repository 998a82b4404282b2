/* The arrays that a graph is run on or held to: generated from a seed, or given by the user. */
#ifndef MR_VERIFY_ARRAYS_INPUTS_H
#define MR_VERIFY_ARRAYS_INPUTS_H

#include "import/arrays.h"

/* Appends a value for each input of an inferred graph. It depends only on the seed, the input's
 * name, type and shape, and the use that the graph makes of it: floats have both signs, and
 * indices are in range. Unbound dimensions become 1, with a notice. */
mr_status mr_inputs_generate(mr_tensor_map *out, const mr_graph *graph, uint64_t seed,
                             const mr_observer *observer, mr_error *err);

/* As above, but fails with MR_LIMIT before allocating more than `limit_bytes` in all. With 0, and
 * above, the limit is what the process may use. */
mr_status mr_inputs_generate_within(mr_tensor_map *out, const mr_graph *graph, uint64_t seed,
                                    int64_t limit_bytes, const mr_observer *observer,
                                    mr_error *err);

/* Appends copies of the arrays in `given` that are the graph's inputs or outputs, in the graph's
 * order. Float64, and integers that fit, are converted with a notice. Another type, a shape that
 * the graph rules out and a missing array are errors, which start with `origin`. */
mr_status mr_arrays_fit(mr_tensor_map *out, const mr_tensor_map *given, const char *origin,
                        const mr_graph *graph, mr_side side, const mr_observer *observer,
                        mr_error *err);

/* As above for outputs, where the shape of the array of the same name in `seen` is allowed too. */
mr_status mr_outputs_fit(mr_tensor_map *out, const mr_tensor_map *given, const mr_tensor_map *seen,
                         const char *origin, const mr_graph *graph, const mr_observer *observer,
                         mr_error *err);

/* Reads a tensor file and fits it. */
mr_status mr_arrays_read_fitted(mr_tensor_map *out, const char *path, const mr_graph *graph,
                                mr_side side, const mr_observer *observer, mr_error *err);

#endif
