/* A draft is a graph as a version of a scratch store, where the SQL of sql/rewrite/ makes other
 * drafts from it and the hazard rules judge them. */
#ifndef MR_VERIFY_REWRITE_CANDIDATE_H
#define MR_VERIFY_REWRITE_CANDIDATE_H

#include "repo/version.h"
#include "verify/hazards/analysis.h"

typedef struct mr_draft {
    mr_store *scratch; /* borrowed */
    mr_version version;
    mr_graph *graph;  /* as loaded from the tables */
    int first_new_id; /* inserted copies have the tensors from this one on */

    /* Set by mr_draft_check. */
    mr_analysis analysis;
    mr_hazard *hazards;
    size_t hazard_count;

    mr_arena arena;
} mr_draft;

/* What a draft must pass. */
typedef struct mr_standard {
    const mr_target *target;
    bool spelled; /* also with its copies spelled as an export would, which doubles the work */
    const mr_observer *observer;
} mr_standard;

typedef enum mr_copy_shape {
    MR_BROADCAST_NONE,
    MR_BROADCAST_TO_SHAPE,     /* the present shape of the node's result */
    MR_BROADCAST_LIKE_OPERANDS /* whatever shapes its other operands have when it runs */
} mr_copy_shape;

/* An operand that is to be replaced by a copy. */
typedef struct mr_copy_site {
    int position;
    int slot;
    mr_copy_shape broadcast;
} mr_copy_site;

/* Opens a scratch store, which the caller closes, with `graph` as its first draft. `target` may
 * be NULL if no draft will be checked. Free every draft, even one whose making failed. */
mr_status mr_draft_open(mr_draft *out, const mr_graph *graph, const mr_target *target,
                        mr_error *err);

/* If an operand has several sites, one that broadcasts wins. */
mr_status mr_draft_insert(mr_draft *out, const mr_draft *from, const mr_copy_site *sites,
                          size_t count, mr_error *err);

/* Removes the nodes that `removed` marks by position. Each only copies its first operand, and no
 * two outputs may become one tensor. `was` gets the old position of each node that is left, and
 * lives as long as the new draft. */
mr_status mr_draft_remove(mr_draft *out, int **was, const mr_draft *from, const bool *removed,
                          mr_error *err);

/* Finds the hazards of the draft or, if it has none, of its spelling (see mr_spell_hazards). */
mr_status mr_draft_check(mr_draft *draft, const mr_standard *standard, mr_error *err);

/* Frees `*draft` and puts `*next` in its place. */
void mr_draft_replace(mr_draft *draft, mr_draft *next);
void mr_draft_free(mr_draft *draft);

#endif
