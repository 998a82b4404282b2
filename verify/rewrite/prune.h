/* Removing copies until none of those left can go. */
#ifndef MR_VERIFY_REWRITE_PRUNE_H
#define MR_VERIFY_REWRITE_PRUNE_H

#include "verify/rewrite/candidate.h"

typedef struct mr_pruning {
    /* Whether a node may be removed. Its one result must be able to give way to operand 0. */
    bool (*is_candidate)(const mr_draft *draft, const mr_node *node);
    bool expect_many; /* most candidates will go, so try them all at once first */
    /* NULL, or a number for each node by position. Those of the nodes that are left move up. */
    int *labels;
} mr_pruning;

/* `*draft` has been checked and meets the standard. Replaces it by one that does too, and from
 * which no single candidate can be removed. */
mr_status mr_prune(mr_draft *draft, const mr_standard *standard, const mr_pruning *pruning,
                   mr_error *err);

#endif
