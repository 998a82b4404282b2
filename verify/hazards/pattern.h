/* Patterns of nodes, which optimisers replace by one node. docs/targets.md has the syntax. */
#ifndef MR_VERIFY_HAZARDS_PATTERN_H
#define MR_VERIFY_HAZARDS_PATTERN_H

#include "verify/hazards/sharing.h"

/* Fails unless the first `length` bytes are a pattern. */
mr_status mr_pattern_check(const char *text, size_t length, mr_error *err);

/* For each tensor, by id: how many operands name it that join two nodes of a match. */
mr_status mr_pattern_count_readers(int **out, mr_arena *arena, const char *text,
                                   const mr_sharing *sharing, mr_error *err);

#endif
