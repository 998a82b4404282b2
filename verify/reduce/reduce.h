/* Shrinking a model on which an outside runtime fails, and naming the node to blame. */
#ifndef MR_VERIFY_REDUCE_REDUCE_H
#define MR_VERIFY_REDUCE_REDUCE_H

#include "repo/cases.h"
#include "verify/runner/runner.h"

typedef enum mr_cause {
    MR_CAUSE_SHARING, /* one copy in front of the culprit makes the failure go */
    MR_CAUSE_KERNEL,  /* the culprit fails by itself */
    MR_CAUSE_UNKNOWN  /* the nodes fail only together, and the culprit is merely the last */
} mr_cause;

typedef struct mr_reduce_options {
    const mr_runner *runner;
    const char *case_name;   /* NULL for the first case that fails */
    const char *folder;      /* becomes a test folder */
    mr_tolerance tolerance;  /* what it gives replaces the case's own; a file's is measured */
    const char *inputs_path; /* these two take the place of the cases */
    bool seeded;
    uint64_t seed;
    const mr_observer *observer;
} mr_reduce_options;

/* The nodes and tensors are the model's. */
typedef struct mr_reduction {
    const char *case_name; /* NULL if the model has no cases, and seeded inputs were used */
    const mr_node **nodes; /* what is left, in order */
    size_t node_count;
    mr_cause cause;
    const mr_node *culprit;
    const mr_tensor *overwritten; /* for MR_CAUSE_SHARING: the operand that needs the copy */
    const char *symptom;          /* how the reduced model fails */
    int run_count;
    bool flaky; /* the runner did not always do the same with the same files */
} mr_reduction;

/* Fails with MR_NOT_FOUND if the runner passes. What `*out` points to lives with the model. */
mr_status mr_reduce(mr_reduction *out, mr_loaded_model *loaded, const mr_reduce_options *options,
                    mr_error *err);

#endif
