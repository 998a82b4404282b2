/* No model format has modelrepo's Copy, so each says how to write one with its own operators.
 * verify/rewrite/lower_copies.c chooses among the spellings and calls them. */
#ifndef MR_IMPORT_COMMON_COPY_H
#define MR_IMPORT_COMMON_COPY_H

#include "engine/graph/graph.h"

/* Appends the nodes for one Copy to a new graph. The first failure is remembered, so that a chain
 * of nodes is written without checks. */
typedef struct mr_copy_writer {
    const mr_node *copy;     /* in the old graph, which is inferred */
    mr_tensor *const *reads; /* by id in the old graph: the new tensor to read in its place */
    mr_shape shape;          /* of the copy, as far as a spelling may rely on it */
    /* Optimisers merge equal nodes, which would give two writers one copy. */
    int ordinal;   /* how many copies came before this one */
    bool repeated; /* one of them has the same operand, or another view of it */
    mr_graph *graph;
    mr_block *block;
    const char *domain;
    int opset;
    mr_names names;
    mr_node *last; /* the node that was added last */
    bool swap_readers;
    mr_status status;
    mr_error *err;
} mr_copy_writer;

/* Writes `result = Copy(operand)`. The node that makes `result` comes last. */
typedef void mr_copy_emitter(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand);

typedef struct mr_copy_spelling {
    mr_copy_emitter *emit;
    const char *name;     /* for a target's key `copy`; NULL if no target can ask for it */
    bool depends_on_rank; /* not tried for a target that has `copy_ranks`, unless it asks */
    bool lasts; /* optimisers keep it. Tried only for a target that asks for such a spelling. */
} mr_copy_spelling;

typedef struct mr_copy_hooks {
    /* In order of preference. The last also serves ranks outside a target's `copy_ranks`. */
    const mr_copy_spelling *spellings;
    size_t spelling_count;
    /* For a Copy that broadcasts; NULL if the format has no way. Its result is copied once more if
     * the target may make a view of one of `broadcast_ops`. */
    mr_copy_emitter *broadcast;
    const char *broadcast_ops[2];
    /* For a Copy of a constant that the target would fold; NULL if the format has no way. The
     * result depends on the data of `input`, yet equals the operand whatever that is. It is copied
     * once more if the target may make a view of `unfoldable_op`. */
    void (*unfoldable)(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand,
                       const mr_tensor *input);
    const char *unfoldable_op;
    mr_dtypes unfoldable_dtypes;
    int default_opset; /* for a graph that has no node of the format's domain */
} mr_copy_hooks;

/* A tensor named after the Copy's result. NULL after a failure. */
mr_tensor *mr_copy_add_tensor(mr_copy_writer *w, const char *suffix);

/* Appends `result = op(operand, ...)`, whose further operands are set through w->last. */
void mr_copy_add_node(mr_copy_writer *w, mr_tensor *result, const char *op, mr_tensor *operand,
                      int input_count);

/* Gives the last node a list of integers: as operand `slot` if it has one, else as an attribute.
 * Each node gets constants of its own, since SADL cannot initialise two layers that share one. */
void mr_copy_add_ints(mr_copy_writer *w, int slot, const char *name, const int64_t *ints,
                      int count);

/* Gives the last node an attribute of one integer. */
void mr_copy_add_int(mr_copy_writer *w, const char *name, int64_t value);

/* Gives the last node a constant as operand `slot`. */
void mr_copy_add_constant(mr_copy_writer *w, int slot, const char *name, const mr_array *array);

/* Appends `result = op(first, second)`. */
void mr_copy_add_binary(mr_copy_writer *w, mr_tensor *result, const char *op, mr_tensor *first,
                        mr_tensor *second);

/* Appends a concatenation of one operand along axis 0. */
void mr_copy_add_concat(mr_copy_writer *w, mr_tensor *result, const char *op, mr_tensor *operand);

/* The spellings with an operator called Identity. In the second, the later readers of the operand
 * read the Identity, and the readers of the Copy read the operand. That copies nothing itself, but
 * makes a runtime copy if it protects the other readers of an operand that it overwrites. */
mr_copy_emitter mr_copy_as_identity, mr_copy_as_swapped_identity;

#endif
