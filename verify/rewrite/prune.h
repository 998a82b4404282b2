/* Removing copies until none of those left can go. */
#ifndef MR_VERIFY_REWRITE_PRUNE_H
#define MR_VERIFY_REWRITE_PRUNE_H

#include "verify/rewrite/candidate.h"

typedef struct mr_pruning {
    /* Whether a node may be removed. Operand 0 must be able to replace its one result. */
    bool (*is_removable)(const mr_candidate *candidate, const mr_node *node);
    bool expect_many; /* most copies will go, so try them all at once first */
    /* NULL, or a number for each node by position. It is compacted along with the nodes. */
    int *labels;
} mr_pruning;

/* `*candidate` has been checked and meets the criteria. Replaces it by one that does too, and from
 * which no single further copy can be removed. */
mr_status mr_prune(mr_candidate *candidate, const mr_criteria *criteria, const mr_pruning *pruning,
                   mr_error *err);

#endif
