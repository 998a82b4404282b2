/* Explanations, as data: what happens to the damaged tensor, node by node. Printing them as text,
 * SARIF or HTML is for others. */
#ifndef MR_VERIFY_HAZARDS_EXPLAIN_H
#define MR_VERIFY_HAZARDS_EXPLAIN_H

#include "verify/hazards/analysis.h"
#include "verify/hazards/kinds.h"

typedef enum mr_event_role {
    MR_EVENT_DEFINES,
    MR_EVENT_SHARES, /* makes a view, or places a tensor in a Concat */
    MR_EVENT_WRITES,
    MR_EVENT_NEEDS
} mr_event_role;

/* One line of an explanation: `who` and then `what` make a sentence. */
typedef struct mr_event {
    mr_event_role role;
    const mr_node *node; /* NULL if it is the caller, say */
    const char *who;
    const char *what;
} mr_event;

/* Something that a check reports. Pointers are NULL where there is no such thing. */
typedef struct mr_finding {
    const char *kind;
    const mr_node *node; /* these are as in the hazards view */
    int slot;            /* -1 if the tensor is no operand. A plan's fault has no events or rule. */
    const mr_tensor *tensor;
    const mr_tensor *victim;
    const mr_node *reader;
    bool certain;
    const char *summary; /* one sentence */
    mr_event *events;    /* in execution order */
    size_t event_count;
    const char *rule;   /* "rule 1 of target inplace" */
    const char *when;   /* that rule's guard */
    const char *advice; /* if a copy cannot repair it, why not; or what to change in the source */
    const char *source; /* the writer's place in the model's Python: "model.py:13: x.relu_()" */
} mr_finding;

/* One finding for each hazard of an analysis of `graph` under `target`. */
mr_status mr_hazards_explain(mr_finding **out, mr_arena *arena, const mr_hazard *hazards,
                             size_t count, const mr_analysis *analysis, const mr_graph *graph,
                             const mr_target *target, mr_error *err);

#endif
