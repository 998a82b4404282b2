/* An analysis is one version under one target: which nodes share memory and where each tensor
 * lives, kept in tables over which the hazard views are plain SQL. */
#ifndef MR_VERIFY_HAZARDS_ANALYSIS_H
#define MR_VERIFY_HAZARDS_ANALYSIS_H

#include "engine/graph/graph.h"
#include "verify/hazards/target.h"

typedef struct mr_analysis {
    mr_store *store;
    int64_t version_id;
    int64_t target_id;
    int64_t id;
} mr_analysis;

typedef enum mr_effect_kind {
    MR_EFFECT_NONE,
    MR_EFFECT_VIEW,
    MR_EFFECT_OVERWRITE,
    MR_EFFECT_TAKE,
    MR_EFFECT_PLACE /* a copy-free Concat: its operands live inside its result */
} mr_effect_kind;

/* What the target's rules decide for one node. */
typedef struct mr_effect {
    mr_effect_kind kind;
    int slot;     /* the operand that it applies to; for MR_EFFECT_PLACE, the first */
    int rule;     /* counted from 1; 0 if none applied */
    bool certain; /* false if the rule was taken to apply because of an unknown */
    bool dropped; /* a view whose node the runtime removes, so that making it uses nothing */
    bool vouched; /* the kernel copes with overwriting an operand that it reads elsewhere */
    bool only_if_it_fits; /* the guard met an unknown, but would refuse a result too large */
    /* Each NULL, or one flag for each operand. */
    bool *is_private; /* the node gets a copy of its own, made before anything can damage it */
    bool *is_placed;  /* MR_EFFECT_PLACE asks for it to live inside the result */
} mr_effect;

/* A row of the hazards view. */
typedef struct mr_hazard {
    const char *kind;
    int position; /* of the writer; -1 if a plan misplaces an input or a weight */
    int slot;     /* its operand that a copy would have to replace; -1 for a fault of a plan */
    int tensor_id;
    int victim_id;
    int reader_position; /* -1 if no node needs the victim, as for a graph output */
    bool certain;
} mr_hazard;

/* Finds the analysis, or makes it if the store has none; `graph` is that version's, inferred.
 * Making one is a change to the store. This covers the graph alone, so outside a scratch store use
 * mr_model_analyse, which adds the plan in the model's file. */
mr_status mr_analyse(mr_analysis *out, mr_store *store, int64_t version_id, const mr_graph *graph,
                     const mr_target *target, mr_error *err);

/* As above, but fails with MR_NOT_FOUND instead of making one. */
mr_status mr_analysis_find(mr_analysis *out, mr_store *store, int64_t version_id,
                           const mr_target *target, mr_error *err);

/* Analyses an inferred graph in a scratch store of its own, as version `number` of `model`.
 * The caller closes out->store. */
mr_status mr_analyse_apart(mr_analysis *out, const mr_graph *graph, const mr_target *target,
                           const char *model, int64_t number, mr_error *err);

/* The graph's hazards and then the plan's faults, each by position and then kind. */
mr_status mr_analysis_hazards(mr_hazard **out, size_t *count, mr_arena *arena,
                              const mr_analysis *analysis, mr_error *err);

/* One effect for each node of the graph, by position. */
mr_status mr_analysis_effects(mr_effect **out, mr_arena *arena, const mr_analysis *analysis,
                              const mr_graph *graph, mr_error *err);

#endif
