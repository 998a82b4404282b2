/* The result of a rewrite, and its last steps: proving that the outputs are unchanged, and
 * committing the graph as a version. */
#ifndef MR_VERIFY_REWRITE_COMMIT_H
#define MR_VERIFY_REWRITE_COMMIT_H

#include "verify/model/loaded.h"

/* A copy that was added for operand `slot` of the node labelled `writer`. */
typedef struct mr_fix_copy {
    const char *writer;
    int slot;
    const char *tensor;
    int64_t size_bytes; /* MR_UNKNOWN if its shape is not known */
} mr_fix_copy;

/* A tensor that has another offset in the memory plan of the model's file. */
typedef struct mr_fix_move {
    const char *tensor;
    int64_t from;
    int64_t to;
    int64_t size_bytes;
} mr_fix_move;

/* A hazard that no copy or move repairs. */
typedef struct mr_fix_obstacle {
    const char *kind;
    const char *writer;
    const char *op;
    const char *tensor;
    const char *reason;
} mr_fix_obstacle;

/* What `fix` or `optimize` did. Free it with mr_rewrite_free, whether or not the call succeeded. */
typedef struct mr_rewrite {
    /* Inferred; NULL if there are obstacles. It borrows the weights of the original, which must
     * outlive it. */
    mr_graph *graph;
    mr_effect *effects; /* what the target does at each of its nodes */
    mr_fix_copy *copies;
    size_t copy_count;
    int64_t copied_bytes; /* MR_UNKNOWN if any copy's size is */
    mr_fix_move *moves;
    size_t move_count;
    int64_t arena_bytes; /* of that plan, after the moves */
    int64_t grown_bytes;
    mr_fix_obstacle *obstacles;
    size_t obstacle_count;
    bool trusts_declarations; /* no copies would cover every shape that the model might have */
    const mr_node **removed;  /* nodes of the original, by position */
    size_t removed_count;

    /* Set only when a model is rewritten, rather than a bare graph. */
    bool changed;         /* a new version is called for */
    bool proved;          /* emulating the target gave the bits of the original */
    const char *unproved; /* else why that could not be tried; NULL if nothing was changed */
    mr_version version;   /* the new version if one was added, else the model's */

    mr_arena arena;
} mr_rewrite;

/* If the rewrite changed anything, proves it and, unless `dry_run`, commits it. */
mr_status mr_rewrite_finish(mr_rewrite *rewrite, const mr_loaded_model *loaded, mr_made_by made_by,
                            bool dry_run, mr_error *err);

void mr_rewrite_free(mr_rewrite *rewrite);

/* Runs the model on seeded inputs, emulates its target on `graph` with these effects, and fails
 * unless the outputs have the same bits. If the engine cannot run them, `*unproved` says why;
 * otherwise it is NULL. */
mr_status mr_prove_same(const char **unproved, mr_arena *arena, const mr_loaded_model *loaded,
                        const mr_graph *graph, const mr_effect *effects, mr_error *err);

/* Adds `graph` as a version of `model` that derives from the model and has its target, and
 * analyses it, in one change. */
mr_status mr_commit_version(mr_version *out, const mr_loaded_model *loaded, const mr_graph *graph,
                            const char *model, mr_made_by made_by, mr_error *err);

#endif
