/* The whole analysis of a model: the hazards of its graph, the faults of the memory plan that its
 * file holds, and its gaps. A rewritten graph is judged by the plan that its export would have. */
#ifndef MR_VERIFY_MODEL_ANALYSE_H
#define MR_VERIFY_MODEL_ANALYSE_H

#include "repo/version.h"
#include "verify/plan/plan.h"

typedef struct mr_model_view {
    const mr_graph *graph;
    const mr_target *target;
    mr_store *store; /* the files are those of this version, */
    int64_t version_id;
    const mr_source *source; /* or without a store these */
} mr_model_view;

/* As mr_analyse, for a stored version. */
mr_status mr_model_analyse(mr_analysis *out, const mr_model_view *model, mr_error *err);

/* As mr_analyse_apart. */
mr_status mr_model_analyse_apart(mr_analysis *out, const mr_model_view *model, const char *name,
                                 int64_t number, mr_error *err);

/* See mr_format.embedded_plan. */
mr_status mr_model_plan(mr_plan *out, const mr_model_view *model, mr_error *err);

typedef struct mr_plan_verdict {
    const char *name; /* NULL if the model has no plan */
    mr_finding *faults;
    size_t count;
} mr_plan_verdict;

/* Checks the plan alone, and stores nothing. */
mr_status mr_model_check_plan(mr_plan_verdict *out, mr_arena *arena, const mr_model_view *model,
                              mr_error *err);

#endif
