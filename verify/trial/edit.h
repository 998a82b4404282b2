/* Making one trial from another. The new one borrows from the old, which must outlive it. `*out` is
 * NULL if the edit does not apply, or leaves a graph that the engine cannot run. */
#ifndef MR_VERIFY_TRIAL_EDIT_H
#define MR_VERIFY_TRIAL_EDIT_H

#include "verify/trial/trial.h"

typedef enum mr_edit_kind {
    MR_EDIT_NONE,
    /* These leave every output as it is. */
    MR_EDIT_COPY,         /* the node reads a copy of the operand */
    MR_EDIT_OWN_CONSTANT, /* it reads an equal constant that no other slot names */
    MR_EDIT_EXCHANGE,     /* its two operands change places */
    MR_EDIT_DEFAULTS,     /* its default attributes are written out */
    MR_EDIT_COPY_RESULT,  /* all readers of its result `slot`, and the caller, get one copy */
    MR_EDIT_COPY_OUTPUT,  /* only the caller gets one, which is made after every other node */
    /* These make the graph smaller. */
    MR_EDIT_BYPASS,     /* the readers of its result read the operand instead */
    MR_EDIT_DROP_OUTPUT /* output `slot` goes, with the nodes that only it needs */
} mr_edit_kind;

enum {
    MR_EVERY_NODE = -1 /* as a position, for MR_EDIT_DEFAULTS */
};

typedef struct mr_edit {
    mr_edit_kind kind;
    int position; /* of a node of the main block */
    int slot;
    const char *spelling; /* of a copy, as in a target's key `copy` */
} mr_edit;

mr_status mr_trial_edit(mr_trial **out, mr_trial *from, const mr_edit *edit, mr_error *err);

/* The nodes of the main block that `kept` marks by position, fed with the engine's values at the
 * cut. Outputs keep their order. A tensor that the part itself reads becomes an output only if it
 * was one, since that changes how a runtime treats it. Fails, and gives no NULL. */
mr_status mr_trial_cut(mr_trial **out, mr_trial *from, const bool *kept, mr_error *err);
mr_status mr_trial_cut_node(mr_trial **out, mr_trial *from, int position, mr_error *err);

/* The slots of the main block that name a tensor, plus one if it is an output. */
int mr_use_count(const mr_graph *graph, const mr_tensor *tensor);

#endif
