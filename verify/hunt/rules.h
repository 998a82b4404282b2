/* The target that a hunt learns: a rule for each failure that `fix` was seen to cure. */
#ifndef MR_VERIFY_HUNT_RULES_H
#define MR_VERIFY_HUNT_RULES_H

#include <jansson.h>

#include "verify/hunt/failure.h"

/* Zero it to begin with. */
typedef struct mr_hunted_rules {
    json_t *rules;
    unsigned ruled_out; /* the spellings of a copy with which some rule did not cure */
} mr_hunted_rules;

/* Looks for rules under which the failure's graph has a hazard, and is right in the runtime once
 * repaired. `evidence` names a folder in their note. */
mr_status mr_rules_learn(bool *repairable, mr_hunted_rules *rules, mr_failure *failure,
                         const char *evidence, mr_tester *tester, mr_error *err);

/* Appends the target file. `runtime` is for people, and may be NULL. */
mr_status mr_rules_write(mr_text *out, const mr_hunted_rules *rules, const char *runtime,
                         mr_error *err);

void mr_rules_free(mr_hunted_rules *rules);

#endif
