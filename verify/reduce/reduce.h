/* Shrinking a model on which an outside runtime fails, and naming the node to blame. */
#ifndef MR_VERIFY_REDUCE_REDUCE_H
#define MR_VERIFY_REDUCE_REDUCE_H

#include "repo/cases.h"
#include "verify/runner/runner.h"

typedef enum mr_cause {
    MR_CAUSE_SHARING,  /* the culprit damages the memory of an operand */
    MR_CAUSE_REWRITE,  /* a copy in front of it cures the failure, but no overwrite was seen */
    MR_CAUSE_CONSTANT, /* a constant of its own does */
    MR_CAUSE_KERNEL,   /* it fails by itself */
    MR_CAUSE_UNKNOWN   /* the nodes fail only together */
} mr_cause;

/* The default budget. */
enum {
    MR_REDUCE_RUNS = 200,
    MR_REDUCE_SECONDS = 600
};

typedef struct mr_reduce_options {
    const mr_runner *runner;
    const char *case_name;   /* NULL for the first case that fails */
    const char *folder;      /* becomes a test folder */
    mr_tolerance tolerance;  /* what it gives replaces the case's own; a file's is measured */
    const char *inputs_path; /* these two take the place of the cases */
    bool seeded;
    uint64_t seed;
    int max_runs; /* the budget, from when the failure has been found; 0 for no limit */
    double max_seconds;
    const mr_observer *observer;
} mr_reduce_options;

typedef struct mr_kept_node {
    const char *label;
    const char *op;
} mr_kept_node;

typedef struct mr_reduction {
    const char *case_name; /* NULL if the model has no cases, and seeded inputs were used */
    mr_kept_node *nodes;   /* what is left, in order */
    size_t node_count;
    const char *symptom; /* how the reduced model fails */
    const char *symptom_kind;
    mr_cause cause;
    mr_kept_node culprit;
    const char *finding; /* the rest of a sentence about the culprit */
    const char *cure;    /* or NULL */
    const char *tensor;  /* the operand that needs the copy or the constant of its own; or NULL */
    int run_count;
    bool flaky;      /* the runner did not always do the same with the same files */
    bool rounding;   /* the failure is within the model's own noise */
    bool unfinished; /* the budget ran out */
} mr_reduction;

/* Fails with MR_NOT_FOUND if the runner passes. What `*out` points to lives with the model. If the
 * search is interrupted or breaks off, the smallest failing model so far is still written. */
mr_status mr_reduce(mr_reduction *out, mr_loaded_model *loaded, const mr_reduce_options *options,
                    mr_error *err);

#endif
