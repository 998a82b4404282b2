/* Building small ONNX graphs together with their inputs.
 *
 * Each node is computed as it is added, so every tensor's `value` has its shape and data. A node is
 * refused if its descriptor rejects it, or if no runtime could be judged by its results. A refusal
 * gives NULL and is no failure, and a node with a NULL operand is refused in turn. After a failure
 * everything gives NULL, and mr_builder_finish reports it. */
#ifndef MR_VERIFY_GRAPHS_BUILDER_H
#define MR_VERIFY_GRAPHS_BUILDER_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

/* A finished and inferred graph that has no source file, and inputs for it. */
typedef struct mr_example {
    mr_graph *graph;
    mr_tensor_map inputs;
} mr_example;

void mr_example_free(mr_example *example);

/* Sees a node whose operands and results have their values. */
typedef bool mr_node_filter(void *context, const mr_node *node);

typedef struct mr_builder {
    mr_example example;
    int opset;
    uint64_t random;
    /* The caller may set these at any time. */
    bool plain;             /* mr_build_rarely is never true */
    bool shares_weights;    /* mr_build_weight gives an earlier one of that type and shape */
    bool constant_nodes;    /* constants are Constant nodes, not initializers */
    mr_node_filter *allows; /* may refuse further nodes; or NULL */
    void *context;

    mr_status status;
    mr_error *err;
} mr_builder;

void mr_builder_open(mr_builder *out, int opset, uint64_t seed, mr_error *err);

/* Closes the builder. Unless it failed, `out` has the graph, or is zeroed if that has no output. */
mr_status mr_builder_finish(mr_example *out, mr_builder *b);

/* Seeded choices: from `low` to `high` inclusive, and true one time in `n`. */
int64_t mr_build_between(mr_builder *b, int64_t low, int64_t high);
bool mr_build_one_in(mr_builder *b, int n);
bool mr_build_rarely(mr_builder *b, int n);

#define MR_PICK(b, list) (list)[mr_build_between((b), 0, (int64_t)MR_COUNT(list) - 1)]

/* These have seeded values of both signs, and no float is near zero. */
mr_tensor *mr_build_input(mr_builder *b, mr_dtype dtype, mr_shape shape);
mr_tensor *mr_build_weight(mr_builder *b, mr_dtype dtype, mr_shape shape);

/* A constant with seeded values from `low` to `high`. */
mr_tensor *mr_build_weight_in(mr_builder *b, mr_dtype dtype, mr_shape shape, double low,
                              double high);

mr_tensor *mr_build_constant(mr_builder *b, const mr_array *array);
mr_tensor *mr_build_scalar(mr_builder *b, mr_dtype dtype, double value);
mr_tensor *mr_build_ints(mr_builder *b, int count, const int64_t *values);

enum {
    MR_DRAFT_OPERANDS = 8,
    MR_DRAFT_RESULTS = 3
};

/* A node that is not yet in the graph. */
typedef struct mr_draft {
    const char *op;
    mr_tensor *operands[MR_DRAFT_OPERANDS];
    int operand_count;
    unsigned omitted; /* bit k: operand k is NULL on purpose */
    int result_count; /* 0 means 1 */
    /* "axis=1 perm=1,0 mode=edge", with the types that the descriptor gives them. An array is
     * one int64. */
    char attrs[256];
} mr_draft;

void mr_draft_operand(mr_draft *draft, mr_tensor *operand);
void mr_draft_omit(mr_draft *draft);
void mr_draft_attr(mr_draft *draft, const char *format, ...) MR_PRINTF(2, 3);
void mr_draft_list(mr_draft *draft, const char *name, int count, const int64_t *values);

/* These give result 0. */
mr_tensor *mr_build_draft(mr_builder *b, const mr_draft *draft);
mr_tensor *mr_build_node(mr_builder *b, const char *op, mr_tensor *const *operands, int count,
                         const char *attrs);
/* A node with the operator, operands and attributes of another. */
mr_tensor *mr_build_twin(mr_builder *b, const mr_node *node);

/* The operands and their count, for mr_build_node. */
#define MR_TENSORS(...)                \
    (mr_tensor *const[]){__VA_ARGS__}, \
        (int)(sizeof((mr_tensor *const[]){__VA_ARGS__}) / sizeof(mr_tensor *))

/* Makes it the next output, unless it is one already. */
mr_tensor *mr_build_output(mr_builder *b, mr_tensor *tensor);

/* A refusal leaves the operands that were made for the node. Going back to a mark removes them. */
typedef struct mr_build_mark {
    int tensors;
    int nodes;
    int inputs;
} mr_build_mark;

mr_build_mark mr_build_here(const mr_builder *b);
void mr_build_undo(mr_builder *b, mr_build_mark mark);

/* How many operands of the main block's nodes are this tensor. Takes linear time. */
int mr_tensor_reader_count(const mr_tensor *tensor);
bool mr_tensor_is_output(const mr_tensor *tensor);

/* The size of the largest set of nodes with one operator and the same operands. */
int mr_most_twins(const mr_graph *graph);

#endif
