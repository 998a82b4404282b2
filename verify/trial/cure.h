/* The one edit that makes a failure go, which says what kind of bug it is. */
#ifndef MR_VERIFY_TRIAL_CURE_H
#define MR_VERIFY_TRIAL_CURE_H

#include "verify/trial/edit.h"

typedef struct mr_cure {
    mr_edit edit; /* of kind MR_EDIT_NONE if none was found */
    /* The rest is for a copy, which also parts nodes that a runtime would merge. */
    mr_rule_effect effect; /* fuse, overwrite or take: the one that comes nearest */
    bool overwrites;       /* the node was seen to damage the memory of its operand */
} mr_cure;

/* `trial` has just failed, and keeps its symptom. An exhausted tester ends the search, and is no
 * failure. */
mr_status mr_trial_find_cure(mr_cure *out, mr_trial *trial, mr_tester *tester, mr_error *err);

/* Whether the edit applies, and the trial then passes. */
mr_status mr_edit_cures(bool *out, mr_trial *trial, const mr_edit *edit, mr_tester *tester,
                        mr_error *err);

/* The cure's edit is a copy that ends the failure which `trial` has just shown. Sets the rest. */
mr_status mr_cure_classify(mr_cure *cure, mr_trial *trial, mr_tester *tester, mr_error *err);

/* Whether a runtime could make the node, which may be NULL, a view of operand 0. */
bool mr_may_be_view(const mr_node *node);

/* As in JSON: "copy", "own-constant", "exchanged-operands" or "explicit-defaults"; else NULL. */
const char *mr_cure_name(const mr_cure *cure);

/* Appends what the cure shows, as the end of a sentence whose subject is its node. */
void mr_cure_describe(mr_text *out, const mr_cure *cure, const mr_graph *graph);

#endif
