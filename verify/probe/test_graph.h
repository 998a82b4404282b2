/* A test graph is a small graph that goes wrong only if one operator damages one operand:
 *
 *     root -> view -> view -> writer -> neutral -> an output
 *              |
 *              +-> (side view) -> the victim, which is needed again
 *
 * Its pattern is this topology, without the operators. Its witness is the output in which the
 * damage shows. */
#ifndef MR_VERIFY_PROBE_TEST_GRAPH_H
#define MR_VERIFY_PROBE_TEST_GRAPH_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

/* The operands and attributes that an operator is given. From MR_FORM_SAME on, it changes no value
 * and so may be a view. */
typedef enum mr_op_form {
    MR_FORM_UNARY,
    MR_FORM_BINARY,
    MR_FORM_WHERE,
    MR_FORM_PRELU,
    MR_FORM_CLIP,
    MR_FORM_CHANNEL_NORM,
    MR_FORM_LAYER_NORM,
    MR_FORM_MATMUL,
    MR_FORM_CONV,
    MR_FORM_POOL,
    MR_FORM_SAME,
    MR_FORM_RESHAPE,
    MR_FORM_FLATTEN,
    MR_FORM_SQUEEZE,
    MR_FORM_UNSQUEEZE,
    MR_FORM_TRANSPOSE,
    MR_FORM_SLICE,
    MR_FORM_SPLIT,
    MR_FORM_EXPAND,
    MR_FORM_CAST,
    MR_FORM_CONCAT
} mr_op_form;

typedef struct mr_op_spec {
    const char *op;
    mr_op_form form;
    int opset; /* if it needs a later one than the usual */
    float low; /* the range of its operands, if that is not about -4 to 4 */
    float high;
} mr_op_spec;

/* The operators that are probed, the likeliest views first among the views. */
extern const mr_op_spec mr_op_specs[];
extern const size_t mr_op_spec_count;

const mr_op_spec *mr_op_spec_named(const char *op);

typedef enum mr_root {
    MR_ROOT_RESULT,
    MR_ROOT_INPUT,
    MR_ROOT_CONSTANT
} mr_root;

typedef enum mr_victim_use {
    MR_VICTIM_LATER,   /* a later node reads the victim */
    MR_VICTIM_OUTPUT,  /* the victim is a graph output */
    MR_VICTIM_EARLIER, /* an earlier node reads it, which only another order can damage */
    /* In the rest there is no victim, and the writer's own result is the witness. */
    MR_VICTIM_NOTHING,
    MR_VICTIM_TWICE, /* the operand is in both slots */
    MR_VICTIM_ROOM   /* the result is larger than the operand */
} mr_victim_use;

typedef enum mr_side_view {
    MR_SIDE_NONE,
    MR_SIDE_BEFORE, /* made before the writer runs */
    MR_SIDE_AFTER
} mr_side_view;

/* Positions on the chain of views count from the root, 0, to the writer's operand, `depth`. */
typedef struct mr_pattern {
    mr_root root;
    int depth;
    int victim;
    mr_side_view side;
    mr_victim_use use;
    unsigned read_earlier; /* bit k: position k has a further reader, before the writer */
    bool result_is_output;
} mr_pattern;

enum {
    MR_MAX_VIEW_DEPTH = 3
};

typedef struct mr_test_graph {
    mr_pattern pattern;
    const mr_op_spec *writer;
    int slot;
    const mr_op_spec *view;
    const mr_op_spec *neutral; /* makes and reads tensors without sharing them */
    bool other_is_busy;        /* the writer's other operand has a later reader of its own */
    bool operand_is_busy;      /* the operand is an output and has a later reader, as a control */
    bool copied;               /* a Copy comes before the writer */
} mr_test_graph;

/* One model made of test graphs that share no tensor, and inputs for it. */
typedef struct mr_test_batch {
    mr_graph *graph;
    mr_tensor_map inputs;
} mr_test_batch;

/* Where a test graph is in its batch. */
typedef struct mr_test_marks {
    const mr_node *writer;
    const mr_tensor *witness;
} mr_test_marks;

/* The first slot, and one past the last, in which an operator takes the tensor under test. */
int mr_op_spec_first_slot(const mr_op_spec *spec);
int mr_op_spec_end_slot(const mr_op_spec *spec);

/* Whether its witness is the root itself. */
bool mr_pattern_outputs_root(const mr_pattern *pattern);

/* Whether its operators and its pattern can be combined. */
bool mr_test_graph_possible(const mr_test_graph *test);

/* All test graphs of a batch must have the same. */
int mr_test_graph_opset(const mr_test_graph *test);

/* Builds an inferred graph, and sets one of `marks` for each test graph. Free the batch either
 * way. */
mr_status mr_test_batch_build(mr_test_batch *out, mr_test_marks *marks, const mr_test_graph *tests,
                              size_t count, mr_error *err);
void mr_test_batch_free(mr_test_batch *batch);

#endif
