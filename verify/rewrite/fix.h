/* Repairing hazards with copies, none of which can be left out. */
#ifndef MR_VERIFY_REWRITE_FIX_H
#define MR_VERIFY_REWRITE_FIX_H

#include "verify/model/loaded.h"

/* A copy that was added for operand `slot` of the node labelled `writer`. */
typedef struct mr_fix_copy {
    const char *writer;
    int slot;
    const char *tensor;
    int64_t size_bytes; /* MR_UNKNOWN if its shape is not known */
} mr_fix_copy;

/* A hazard that no copy repairs. */
typedef struct mr_fix_obstacle {
    const char *kind;
    const char *writer;
    const char *op;
    const char *tensor;
    const char *reason;
} mr_fix_obstacle;

/* The outcome of a repair. Free it with mr_fix_free, whether or not the call succeeded. */
typedef struct mr_fix {
    /* The repaired graph, inferred; NULL if there are obstacles. It borrows the weights of the
     * original, which must outlive it. */
    mr_graph *graph;
    mr_effect *effects; /* what the target does at each of its nodes */
    mr_fix_copy *copies;
    size_t copy_count;
    int64_t copied_bytes; /* MR_UNKNOWN if any copy's size is */
    mr_fix_obstacle *obstacles;
    size_t obstacle_count;

    /* Set by mr_fix_model. */
    bool proved;          /* emulating the target gave the bits of the original */
    const char *unproved; /* else why that could not be tried; NULL if nothing was changed */
    bool changed;         /* a new version is called for */
    mr_version version;   /* the new version if one was added, else the model's */

    mr_arena arena;
} mr_fix;

/* Repairs an inferred graph so that neither it nor its spelling (spell.h) has a hazard. An
 * obstacle is a result, not a failure. */
mr_status mr_fix_graph(mr_fix *out, const mr_graph *graph, const mr_target *target,
                       const mr_observer *observer, mr_error *err);

/* Repairs a stored version under the model's target, proves the result where the engine can run
 * it and, unless `dry_run`, adds and analyses the new version in one change. A model that needs
 * no copy gets a version only if the change of target matters: if it has hazards under its own, or
 * holds copies, which the target spells. */
mr_status mr_fix_model(mr_fix *out, mr_loaded_model *loaded, bool dry_run,
                       const mr_observer *observer, mr_error *err);

void mr_fix_free(mr_fix *fix);

/* Whether the node combines its operands by broadcasting, so that one of them may be enlarged to
 * the shape of the result without changing that. */
bool mr_node_broadcasts(const mr_node *node);

/* An inferred graph with one Copy more, in front of operand `slot` of the node at `position`. It
 * borrows the weights of the original. */
mr_status mr_insert_copy(mr_graph **out, const mr_graph *graph, int position, int slot,
                         mr_error *err);

#endif
