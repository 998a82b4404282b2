/* Running one operator on constants, for the tests of kernels. */
#ifndef MR_TESTS_ONE_NODE_H
#define MR_TESTS_ONE_NODE_H

#include "engine/op/op.h"
#include "tests/support/support.h"

enum {
    NODE_SLOTS = 8
};

typedef struct one_node {
    mr_graph *graph;
    const mr_node *node;
    const mr_array *in[NODE_SLOTS];
    mr_array out[NODE_SLOTS];
} one_node;

/* Evaluates the last node of a graph written as text, whose operands are all constants. Fails the
 * test unless every instruction set gives the same bits, on one thread and on three. */
one_node node_run(const char *format, ...) MR_PRINTF(1, 2);
void node_free(one_node *run);

/* The status of evaluating such a node once; the message is in test_error. */
mr_status node_status(const char *text);

/* A pool of three threads, which lasts as long as the process. */
mr_pool *test_pool(void);

/* Switches to the next instruction set. After the last, restores the default and returns false:
 *     for (size_t isa = 0; use_isa(isa); isa++) */
bool use_isa(size_t index);

/* Seeded, and the same everywhere. `random_floats` are in (-1, 1), and the caller frees them. */
int random_int(int least, int most);
float *random_floats(int64_t count);

double element(const mr_array *array, int64_t index);

/* Equal infinities and two NaNs count as near. */
#define assert_near(got, want, tolerance) check_near((got), (want), (tolerance), __FILE__, __LINE__)
void check_near(double got, double want, double tolerance, const char *file, int line);

#endif
