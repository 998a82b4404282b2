/* What the checks of both kinds of plan share: handing it to sql/plan/, and reading what that
 * finds. */
#ifndef MR_VERIFY_PLAN_OVERLAPS_H
#define MR_VERIFY_PLAN_OVERLAPS_H

#include "verify/plan/plan.h"

/* A row of the table `planned`, which explains the fields. */
typedef struct mr_planned {
    const mr_tensor *tensor;
    int arena;
    int64_t offset;
    int64_t size_bytes;
    const mr_tensor *storage;
    const mr_tensor *group;
    const mr_tensor *shows;
    const mr_block *block;
    const mr_tensor *replaces;
    bool over_operands;
    bool given;
    bool kept;
} mr_planned;

typedef struct mr_overlaps {
    mr_plan_survey *survey;
    mr_arena *arena; /* of the survey */
    const mr_plan *plan;
    const mr_graph *graph;
    const mr_target *target;
    const mr_analysis *analysis;   /* in a scratch store */
    const mr_plan_entry **entries; /* of an explicit plan: by tensor id, or NULL */
    mr_planned *rows;
    size_t row_count;
} mr_overlaps;

/* Makes the tables of sql/plan/workspace.sql, for the caller to fill but for `planned`, and gives
 * every tensor a unit of its own. */
mr_status mr_overlaps_open(mr_overlaps *o, mr_error *err);

mr_status mr_overlaps_add_row(mr_overlaps *o, mr_planned row, mr_error *err);

/* Its node is the one that makes its tensor. A NULL summary is taken for a failed allocation. */
mr_status mr_overlaps_add_fault(mr_overlaps *o, mr_finding fault, mr_error *err);

/* Adds the faults that SQL finds among the rows, and sorts them all. */
mr_status mr_overlaps_find(mr_overlaps *o, mr_error *err);

/* "bytes 0 to 31 of arena 1", or "memory" outside the arenas. NULL when out of memory. */
const char *mr_overlaps_bytes(const mr_overlaps *o, int arena, int64_t low, int64_t high);

/* explicit.c: mr_plan_survey_make for an explicit plan. `o` lacks its analysis. */
mr_status mr_explicit_plan_survey(mr_overlaps *o, mr_error *err);

#endif
