/* The one edit that makes a failure go, which says what kind of bug it is. */
#ifndef MR_VERIFY_TRIAL_CURE_H
#define MR_VERIFY_TRIAL_CURE_H

#include "verify/trial/edit.h"

typedef struct mr_cure {
    mr_edit edit; /* of kind MR_EDIT_NONE if none was found */
    /* For a copy, which also parts nodes that a runtime would merge: the node was seen to damage
     * the memory of its operand. */
    bool overwrites;
} mr_cure;

/* `trial` has just failed, and keeps its symptom. An exhausted tester ends the search, and is no
 * failure. */
mr_status mr_trial_find_cure(mr_cure *out, mr_trial *trial, mr_tester *tester, mr_error *err);

/* Whether the edit applies, and the trial then passes. */
mr_status mr_edit_cures(bool *out, mr_trial *trial, const mr_edit *edit, mr_tester *tester,
                        mr_error *err);

/* Whether the outputs of the trial's last run are just those that it would give if the node which
 * `copy` names overwrote that operand. */
mr_status mr_overwrite_explains(bool *out, const mr_trial *trial, const mr_edit *copy,
                                mr_error *err);

/* Whether a runtime could make the node, which may be NULL, a view of operand 0. */
bool mr_may_be_view(const mr_node *node);

/* As in JSON: "copy", "own-constant", "exchanged-operands" or "explicit-defaults"; else NULL. */
const char *mr_cure_name(const mr_cure *cure);

/* Appends what the cure shows, as the end of a sentence whose subject is its node. */
void mr_cure_describe(mr_text *out, const mr_cure *cure, const mr_graph *graph);

#endif
