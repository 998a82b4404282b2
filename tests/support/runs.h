/* Running graphs in tests: through a session, and node by node to check the session. */
#ifndef MR_TESTS_RUNS_H
#define MR_TESTS_RUNS_H

#include "engine/runtime/session.h"
#include "tests/support/support.h"

mr_graph *inferred_graph(const char *text);

/* Seeded values for each input, whose shapes must be known. */
mr_tensor_map seeded_inputs(const mr_graph *graph);

/* One input, from text as for test_array. */
void add_input(mr_tensor_map *inputs, const char *name, const char *text);

/* Makes a session, runs it once and frees it. */
mr_status run_once(mr_tensor_map *outputs, const mr_graph *graph, const mr_session_options *options,
                   const mr_tensor_map *inputs);

/* The outputs that mr_node_eval alone gives, with canonical NaNs. */
mr_tensor_map run_node_by_node(const mr_graph *graph, const mr_tensor_map *inputs);

/* Compares with an array written as for test_array, bit for bit. */
#define assert_array(array, text) check_array((array), (text), __FILE__, __LINE__)
void check_array(const mr_array *array, const char *text, const char *file, int line);

#endif
