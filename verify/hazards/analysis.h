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
    MR_EFFECT_PLACE, /* a copy-free Concat: its operands live inside its result */
    MR_EFFECT_PASS,  /* a view of whatever a body hands through, or of a loop's initial value */
    MR_EFFECT_FOLD,  /* the node runs once, when the model is loaded, and makes constants */
    MR_EFFECT_KIND_COUNT
} mr_effect_kind;

/* What the runtime's optimiser does to one operand of a node. */
typedef struct mr_optimisation {
    mr_rule_effect effect; /* MR_RULE_FUSE, MR_RULE_REPACK or MR_RULE_NONE */
    int rule;              /* counted from 1 */
    bool certain;
} mr_optimisation;

/* What the target decides for one result of a node. That of result 0 stands for the node too. */
typedef struct mr_effect {
    mr_effect_kind kind;
    int slot;     /* the operand that it applies to, or -1; for MR_EFFECT_PLACE, the first */
    int rule;     /* counted from 1; 0 if none applied */
    bool certain; /* false if the rule was taken to apply because of an unknown */
    bool dropped; /* a view whose node the runtime removes, so that making it uses nothing */
    bool vouched; /* the kernel copes with overwriting an operand that it reads elsewhere */
    bool only_if_it_fits; /* the guard met an unknown, but would refuse a result too large */
    bool updates_carried; /* a loop keeps this carried value in one buffer from round to round */
    /* The input of the node's block whose buffer the result is bound to, whatever the rule says. */
    const mr_tensor *bound;

    /* The rest are set for result 0 alone. */
    struct mr_effect *others; /* NULL, or those of results 1, 2 and so on */
    /* Each NULL, or one for each operand. */
    mr_optimisation *optimised;
    bool *is_private; /* the node gets a copy of its own, made before anything can damage it */
    bool *is_placed;  /* MR_EFFECT_PLACE asks for it to live inside the result */
} mr_effect;

/* A node without results can still write, so each has at least one effect. */
static inline int mr_effect_count(const mr_node *node)
{
    return node->output_count > 0 ? node->output_count : 1;
}

const mr_effect *mr_effect_of(const mr_effect *first, int result);

static inline bool mr_effect_writes(const mr_effect *effect)
{
    return effect->kind == MR_EFFECT_OVERWRITE || effect->kind == MR_EFFECT_TAKE;
}

static inline mr_optimisation mr_optimisation_of(const mr_effect *first, int slot)
{
    return first->optimised ? first->optimised[slot] : (mr_optimisation){MR_RULE_NONE};
}

/* The tensor whose memory the effect is about; NULL if there is no single one. */
const mr_tensor *mr_effect_tensor(const mr_effect *effect, const mr_node *node);

/* Whether all that the node does is to make views of one operand. */
bool mr_effects_only_view(const mr_effect *first, const mr_node *node);

/* A row of the hazards view. */
typedef struct mr_hazard {
    const char *kind;
    int position; /* of the writer; -1 for an input or a weight that is itself at fault */
    int result;   /* whose effect it is; -1 for a fault of a plan */
    int slot; /* the operand that a copy would have to replace; -1 if the tensor is no operand */
    int tensor_id;
    int root_id; /* what the tensor and the victim are views of */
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

/* The first effect of each node of the graph, by position. */
mr_status mr_analysis_effects(mr_effect **out, mr_arena *arena, const mr_analysis *analysis,
                              const mr_graph *graph, mr_error *err);

#endif
