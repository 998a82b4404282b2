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

#include "verify/trial/trial.h"

/* An operator, and how it is spelled in every test graph. */
typedef struct mr_probed_op {
    const char *name;
    int first_slot; /* those in which it takes the tensor under test */
    int slot_count;
    int opset;
    int range; /* of the values that it is given */
    uint64_t seed;
} mr_probed_op;

enum {
    MR_MAX_PROBED_OPS = 80,
    MR_MAX_NEUTRALS = 3,
    MR_MAX_VIEW_DEPTH = 3
};

/* Lists the operators, the likeliest views first. */
mr_status mr_probed_ops(mr_probed_op out[MR_MAX_PROBED_OPS], size_t *count, mr_error *err);

bool mr_probed_op_may_be_view(const mr_probed_op *op);

typedef enum mr_root {
    MR_ROOT_RESULT,
    MR_ROOT_INPUT,
    MR_ROOT_CONSTANT,
    MR_ROOT_COUNT
} mr_root;

typedef enum mr_victim_use {
    MR_VICTIM_LATER,   /* a later node reads the victim */
    MR_VICTIM_OUTPUT,  /* the victim is a graph output */
    MR_VICTIM_EARLIER, /* an earlier node reads it, which only another order can damage */
    MR_VICTIM_PEER,    /* the later peer reads it */
    /* In the rest there is no victim, and the writer's own result is the witness. */
    MR_VICTIM_NOTHING,
    MR_VICTIM_TWICE, /* the operand is in both slots */
    MR_VICTIM_ROOM   /* the result is larger than the operand */
} mr_victim_use;

/* Whether a further node is there, and if it runs before or after the writer. */
typedef enum mr_place {
    MR_ABSENT,
    MR_BEFORE,
    MR_AFTER
} mr_place;

/* Positions on the chain of views count from the root, 0, to the writer's operand, `depth`. */
typedef struct mr_pattern {
    mr_root root;
    int depth;
    int victim;
    mr_place side; /* the side view */
    mr_place peer; /* a second writer of the operand */
    mr_victim_use use;
    unsigned read_earlier; /* bit k: position k has a further reader, before the writer */
    bool result_is_output;
} mr_pattern;

/* The writer's other operand, if it has two. */
typedef enum mr_other_operand {
    MR_OTHER_INPUT,
    MR_OTHER_BUSY, /* a result with a later reader of its own */
    MR_OTHER_CONSTANT
} mr_other_operand;

/* Operators that make and read tensors without sharing them. The first that suits is taken. */
typedef struct mr_neutrals {
    const mr_probed_op *ops[MR_MAX_NEUTRALS];
    size_t count;
} mr_neutrals;

typedef struct mr_test_graph {
    mr_pattern pattern;
    const mr_probed_op *writer;
    int slot;
    mr_other_operand other;
    const mr_probed_op *view;
    const mr_probed_op *maker; /* of the root; NULL for a neutral */
    const mr_probed_op *peer;  /* NULL for the writer's operator */
    const mr_neutrals *neutrals;
    bool operand_is_busy; /* the operand is an output and has a later reader, as a control */
} mr_test_graph;

/* The positions of its nodes. */
typedef struct mr_test_marks {
    int writer;
    int peer; /* or -1 */
} mr_test_marks;

static inline bool mr_pattern_is_direct(const mr_pattern *pattern)
{
    return pattern->depth == 0 && pattern->side == MR_ABSENT;
}

/* Whether its witness is the root itself. */
static inline bool mr_pattern_outputs_root(const mr_pattern *pattern)
{
    return pattern->use == MR_VICTIM_OUTPUT && pattern->victim == 0 && pattern->side == MR_ABSENT;
}

/* A trial that is judged by its witness alone; NULL if the operators do not suit the pattern. */
mr_status mr_test_graph_build(mr_trial **out, mr_test_marks *marks, const mr_test_graph *test,
                              mr_error *err);

#endif
