/* The kinds of hazard. SQL finds each in a view of sql/hazards/; all that C knows about one is its
 * row in this table. A zeroed field is the cautious choice. */
#ifndef MR_VERIFY_HAZARDS_KINDS_H
#define MR_VERIFY_HAZARDS_KINDS_H

#include <stdbool.h>

/* In the order of their names. */
typedef enum mr_kind_id {
    MR_KIND_CONSTANT_OVERWRITTEN,
    MR_KIND_DOES_NOT_FIT,
    MR_KIND_FUSED_AWAY,
    MR_KIND_INPUT_OVERWRITTEN,
    MR_KIND_LIFETIME_OVERLAP,
    MR_KIND_OPERAND_OVERLAP,
    MR_KIND_OUTPUT_ALIASED,
    MR_KIND_OUTPUT_OVERWRITTEN,
    MR_KIND_PLACEMENT_CONFLICT,
    MR_KIND_RACE,
    MR_KIND_SELF_OVERLAP,
    MR_KIND_SHARED_CONSTANT,
    MR_KIND_STALE_READ,
    MR_KIND_COUNT
} mr_kind_id;

/* Who needs the victim's contents. */
typedef enum mr_needed_by {
    MR_NEEDED_BY_NOBODY,
    MR_NEEDED_BY_WRITER,
    MR_NEEDED_BY_LATER_READER,
    MR_NEEDED_BY_EARLIER_READER,
    MR_NEEDED_BY_CALLER, /* or by the node that owns the body */
    MR_NEEDED_BY_NEXT_RUN
} mr_needed_by;

typedef enum mr_repair {
    MR_REPAIR_NONE,
    MR_REPAIR_COPY,          /* of the operand; of a bound input, for all its readers */
    MR_REPAIR_ENLARGED_COPY, /* broadcast to the result's shape, if the writer allows it */
    MR_REPAIR_COPY_ALL,      /* of the operand and those after it */
    MR_REPAIR_COPY_OUTPUT,   /* which takes over the name */
    MR_REPAIR_OWN_CONSTANT   /* an equal one; a copy if the file does not fix its value */
} mr_repair;

typedef struct mr_kind {
    const char *name;
    const char *meaning;

    /* An explanation reads "WRITER overwrites TENSOR`harm`, but `needed_by` `need`". In `need`, a
     * % stands for the victim. */
    const char *harm;
    mr_needed_by needed_by;
    const char *need;
    const char *python_advice; /* if there is a better change than an out-of-place operator */

    mr_repair repair;
    const char *unrepaired; /* why that may not help, if there is more to say than that it recurs */
    bool safe_if_dead;      /* a plan may still work in place once nothing needs the operand */
    bool at_load;           /* the runtime's optimiser does it, whatever the buffers and the plan */
} mr_kind;

extern const mr_kind mr_kinds[MR_KIND_COUNT];

/* For a name that is not in the table, such as a team's rule, a row with no name and no repair. */
const mr_kind *mr_kind_find(const char *name);

#endif
