/* A candidate is a graph stored as a version of a scratch store, where the SQL of sql/rewrite/
 * makes other candidates from it and the hazard rules check them. */
#ifndef MR_VERIFY_REWRITE_CANDIDATE_H
#define MR_VERIFY_REWRITE_CANDIDATE_H

#include "repo/version.h"
#include "verify/hazards/analysis.h"

typedef struct mr_candidate {
    mr_store *scratch; /* borrowed */
    mr_version version;
    mr_graph *graph;  /* as loaded from the tables */
    int first_new_id; /* inserted copies and constants have the tensors from this one on */

    /* Set by mr_candidate_check. */
    mr_analysis analysis;
    mr_hazard *hazards;
    size_t hazard_count;

    mr_arena arena;
} mr_candidate;

/* What a candidate must pass. */
typedef struct mr_criteria {
    const mr_target *target;
    bool lowered; /* check it as exported too, which doubles the work */
    const mr_observer *observer;
} mr_criteria;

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

/* Opens a scratch store, which the caller closes, with `graph` as its first candidate. `target` may
 * be NULL if no candidate will be checked. Free every candidate, even after a failure. */
mr_status mr_candidate_open(mr_candidate *out, const mr_graph *graph, const mr_target *target,
                            mr_error *err);

/* If an operand has several sites, one that broadcasts wins. */
mr_status mr_candidate_insert(mr_candidate *out, const mr_candidate *from,
                              const mr_copy_site *sites, size_t count, mr_error *err);

/* Copies inputs of blocks for all their readers, and outputs of the graph under their names. Each
 * output is made by a node. */
mr_status mr_candidate_insert_at_boundary(mr_candidate *out, const mr_candidate *from,
                                          const mr_tensor *const *tensors, size_t count,
                                          mr_error *err);

/* Gives each operand, a private weight, an equal constant of its own. */
mr_status mr_candidate_insert_constants(mr_candidate *out, const mr_candidate *from,
                                        const mr_copy_site *sites, size_t count, mr_error *err);

static inline bool mr_is_new_constant(const mr_candidate *candidate, const mr_tensor *tensor)
{
    return tensor && tensor->id >= candidate->first_new_id && tensor->role == MR_ROLE_CONSTANT;
}

/* The constant that a new one is equal to. */
mr_status mr_candidate_source_of(const mr_tensor **out, const mr_candidate *candidate,
                                 const mr_tensor *constant, mr_error *err);

/* Removes the nodes that `removed` marks by position. Each only copies its first operand, and no
 * two outputs may become one tensor. Also removes each new constant whose source `sources` gives,
 * by tensor id. `was` gets the old position of each node that is left, and lives as long as the new
 * candidate. */
mr_status mr_candidate_remove(mr_candidate *out, int **was, const mr_candidate *from,
                              const bool *removed, const mr_tensor *const *sources, mr_error *err);

/* Finds its hazards or, if it has none, those of its lowered form (see mr_lowered_hazards). */
mr_status mr_candidate_check(mr_candidate *candidate, const mr_criteria *criteria, mr_error *err);

/* A tensor of the writer that shares the memory which a hazard is about. It serves for a hazard of
 * the lowered graph too. */
const mr_tensor *mr_hazard_anchor(const mr_hazard *hazard, const mr_node *writer);

/* Frees `*candidate` and puts `*next` in its place. */
void mr_candidate_replace(mr_candidate *candidate, mr_candidate *next);
void mr_candidate_free(mr_candidate *candidate);

/* A weight that the caller cannot replace, so that its name is free for a copy to take. */
static inline bool mr_is_private_weight(const mr_tensor *tensor)
{
    return tensor->role == MR_ROLE_CONSTANT && !tensor->replaceable;
}

#endif
