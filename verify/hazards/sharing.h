/* Following a graph under a target: the rule that each node takes, and where that leaves each
 * tensor. Private to this folder; the outcome goes into the tables of sql/schema/4-analysis.sql. */
#ifndef MR_VERIFY_HAZARDS_SHARING_H
#define MR_VERIFY_HAZARDS_SHARING_H

#include "verify/hazards/analysis.h"
#include "verify/hazards/operators.h"

/* Where one tensor lives. Tensors are named by their ids. */
typedef struct mr_home {
    int buffer; /* these three are as in the table placement */
    int root;
    int base;     /* or -1 */
    int head;     /* the first of its chain of views and overwrites */
    int source;   /* the one before it in that chain, or -1 */
    int sequence; /* the first tensor that has the same elements in the same order */
    bool is_view;
    bool movable; /* a Concat could place it by moving the head */
    bool known;   /* `layout` holds */
    mr_answer is_distinct;
    mr_layout layout;
} mr_home;

/* What was decided for one node. */
typedef struct mr_decision {
    mr_effect effect;
    bool only_if_it_fits; /* the guard met an unknown, but would refuse a result too large */
    bool rejoins;         /* a Concat that puts views back together, and so is a view itself */
    bool has_rival;       /* if that guard is false after all, another rule may write instead */
} mr_decision;

/* Which of a node's uncertain rules is taken to apply. */
typedef struct mr_rule_choice {
    int declined; /* how many are taken not to, from the first */
    bool is_final;
} mr_rule_choice;

/* What a copy-free Concat asks of the head of a chain. */
typedef struct mr_claim {
    const mr_node *concat; /* NULL if there is none */
    int slot;
    mr_home home; /* once settled: the operand's place in the outermost Concat */
} mr_claim;

typedef struct mr_sharing {
    const mr_graph *graph;
    const mr_target *target;
    const mr_rule_choice *choices; /* by position */
    mr_decision *decisions;        /* by position */
    mr_home *homes;                /* by tensor */
    mr_claim *claims;              /* by tensor; NULL until a Concat makes one */
    bool settled;                  /* the claims are final, and have their homes */
    mr_arena arena;
} mr_sharing;

/* Fills a zeroed `sharing`, whose arena the caller frees in any case. */
mr_status mr_sharing_find(mr_sharing *sharing, const mr_graph *graph, const mr_target *target,
                          const mr_rule_choice *choices, mr_error *err);

/* Building an effect, from a rule or from the tables. `flags` is its is_private or is_placed. */
void mr_effect_set(mr_effect *effect, mr_rule_effect kind, int rule, int slot);
mr_status mr_effect_flag(bool **flags, mr_arena *arena, const mr_node *node, int slot,
                         mr_error *err);

/* Fails because the tables name something that the graph does not have. */
mr_status mr_analysis_damaged(mr_error *err);

/* Gives each tensor a buffer of its own, or the place that a settled claim has for it. */
void mr_homes_reset(mr_sharing *sharing);

/* Moves the results of a node to where its effect puts them. False when out of memory. */
bool mr_homes_follow(mr_sharing *sharing, const mr_node *node);

/* After all nodes: moves what Concats have claimed into their results, with all that follows. */
void mr_homes_settle(mr_sharing *sharing);

bool mr_operand_is_private(const mr_sharing *sharing, const mr_node *node, int slot);
bool mr_operand_is_placed(const mr_sharing *sharing, const mr_node *node, int slot);

/* Whether the node only makes a view of this operand, or places it. */
bool mr_operand_is_passed_on(const mr_sharing *sharing, const mr_node *node, int slot);

/* Writes all but the row of the table analysis. */
mr_status mr_sharing_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err);

/* The part of that which concerns writers and what they may damage. */
mr_status mr_writers_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err);

#endif
