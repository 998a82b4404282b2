/* Following a graph under a target: the rule that each node takes, and where that leaves each
 * tensor. Private to this folder; the outcome goes into the tables of sql/cache/analysis.sql. */
#ifndef MR_VERIFY_HAZARDS_SHARING_H
#define MR_VERIFY_HAZARDS_SHARING_H

#include "verify/hazards/analysis.h"
#include "verify/hazards/operators.h"

/* Which memory one tensor shares, and with which layout. Tensors are named by their ids. */
typedef struct mr_alias {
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
} mr_alias;

/* What was decided for one node. */
typedef struct mr_decision {
    mr_effect effect;
    bool rejoins;         /* a Concat that puts views back together, and so is a view itself */
    bool has_alternative; /* if that guard is false after all, another rule may write instead */
} mr_decision;

/* Which of a node's uncertain rules is taken to apply. */
typedef struct mr_rule_choice {
    int declined; /* how many are taken not to, from the first */
    bool is_final;
} mr_rule_choice;

/* The operand of a copy-free Concat that a chain of overwrites ends in. Its head is made there. */
typedef struct mr_concat_part {
    const mr_node *concat; /* NULL if there is none */
    int slot;
    mr_alias alias; /* once placed: where the operand lies in the outermost Concat */
} mr_concat_part;

typedef struct mr_sharing {
    const mr_graph *graph;
    const mr_target *target;
    const mr_rule_choice *choices; /* by position */
    mr_decision *decisions;        /* by position */
    mr_alias *aliases;             /* by tensor */
    mr_concat_part *parts;         /* by tensor; NULL until a Concat has one */
    bool parts_placed;             /* the parts are final, and have their aliases */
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

/* Gives each tensor a buffer of its own, or its place in a Concat once that is known. */
void mr_aliases_reset(mr_sharing *sharing);

/* Moves the results of a node to where its effect puts them. False when out of memory. */
bool mr_aliases_follow(mr_sharing *sharing, const mr_node *node);

/* After all nodes: moves the parts of each Concat, and their aliases, into its result. */
void mr_aliases_place_parts(mr_sharing *sharing);

bool mr_operand_is_private(const mr_sharing *sharing, const mr_node *node, int slot);
bool mr_operand_is_placed(const mr_sharing *sharing, const mr_node *node, int slot);

/* Whether the node only makes a view of this operand, or places it. */
bool mr_operand_is_passed_on(const mr_sharing *sharing, const mr_node *node, int slot);

/* Writes all but the row of the table analysis. */
mr_status mr_sharing_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err);

/* The part of that which concerns writers and what they may damage. */
mr_status mr_writers_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err);

#endif
