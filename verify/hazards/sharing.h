/* Following a graph under a target: the rule that each node takes, and where that leaves each
 * tensor. Private to this folder; the outcome goes into the tables of sql/cache/analysis.sql. */
#ifndef MR_VERIFY_HAZARDS_SHARING_H
#define MR_VERIFY_HAZARDS_SHARING_H

#include "verify/hazards/analysis.h"
#include "verify/hazards/operators.h"

/* Which memory one tensor shares, and with which layout. Tensors are named by their ids.
 *
 * What a body hands through depends on the run, so a tensor may have a list of these. Those that
 * have one root differ in their buffer, and have one layout or an unknown one. */
typedef struct mr_alias {
    int buffer; /* these three are as in the table placement */
    int root;
    int base;     /* or -1 */
    int head;     /* the first of its chain of views and overwrites */
    int source;   /* the one before it in that chain, or -1 */
    int sequence; /* the first tensor that has the same elements in the same order */
    int since;    /* the last position of the body that handed it through; or -1 */
    bool is_view;
    bool varies;   /* it derives from what a body hands through, so it has no fixed address */
    bool is_dense; /* row-major from the start of its buffer, whether or not the shape is known */
    bool movable;  /* a Concat could place it by moving the head */
    bool known;    /* `layout` holds */
    bool may_be_copy; /* a reshape in its chain is a view in some runs only */
    mr_answer is_distinct;
    mr_layout layout;
    struct mr_alias *next;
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
    const mr_tensor **bound;       /* by tensor: the other of a bound output and its input */
    mr_concat_part *parts;         /* by tensor; NULL until a Concat has one */
    bool parts_placed;             /* the parts are final, and have their aliases */
    mr_arena arena;
} mr_sharing;

/* Fills a zeroed `sharing`, whose arena the caller frees in any case. */
mr_status mr_sharing_find(mr_sharing *sharing, const mr_graph *graph, const mr_target *target,
                          const mr_rule_choice *choices, mr_error *err);

/* As the table effect spells them. */
extern const char *const mr_effect_names[MR_EFFECT_KIND_COUNT];

/* Building effects, from rules or from the tables. The first gives NULL when out of memory.
 * `flags` is an is_private or an is_placed. */
mr_effect *mr_effect_edit(mr_effect *first, mr_arena *arena, const mr_node *node, int result);
mr_status mr_effect_flag(bool **flags, mr_arena *arena, const mr_node *node, int slot,
                         mr_error *err);
mr_status mr_effect_optimise(mr_effect *first, mr_arena *arena, const mr_node *node, int slot,
                             mr_optimisation optimisation, mr_error *err);

/* Fails because the tables name something that the graph does not have. */
mr_status mr_analysis_damaged(mr_error *err);

/* Gives each tensor a buffer of its own, or its place in a Concat once that is known. */
void mr_aliases_reset(mr_sharing *sharing);

/* Moves the results of a node, whose bodies have been followed, to where its effects put them.
 * This and the next are false when out of memory. */
bool mr_aliases_follow(mr_sharing *sharing, const mr_node *node);

/* After all nodes: moves the parts of each Concat, and their aliases, into its result. */
bool mr_aliases_place_parts(mr_sharing *sharing);

/* Whether a view of this operand makes all results views, and not only the first. */
bool mr_view_covers_results(const mr_node *node, int slot);

/* A weight, or what the target folds into one. */
bool mr_is_constant(const mr_sharing *sharing, const mr_tensor *tensor);

/* The block whose every run has this root anew. Constants outlive all bodies. */
const mr_block *mr_root_block(const mr_sharing *sharing, int root);

bool mr_operand_is_private(const mr_sharing *sharing, const mr_node *node, int slot);
bool mr_operand_is_placed(const mr_sharing *sharing, const mr_node *node, int slot);

/* Whether the node only makes a view of this operand, or places it. `alias` is one of its own. */
bool mr_operand_is_passed_on(const mr_sharing *sharing, const mr_node *node, int slot,
                             const mr_alias *alias);

/* Whether the node reshapes a layout that is not known, and so may have to copy it. */
bool mr_reshape_may_copy(const mr_node *node, const mr_tensor *operand, const mr_alias *alias);

/* Writes all but the row of the table analysis. */
mr_status mr_sharing_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err);

/* The part of that which concerns writers and what they may damage. */
mr_status mr_writers_store(const mr_analysis *analysis, const mr_sharing *sharing, mr_error *err);

/* The part of it which concerns "distinct_outputs". */
mr_status mr_shared_outputs_store(const mr_analysis *analysis, const mr_sharing *sharing,
                                  mr_error *err);

/* Whether two tensors of one buffer have an element in common. */
mr_answer mr_aliases_overlap(const mr_tensor *a, const mr_alias *first, const mr_tensor *b,
                             const mr_alias *second);

#endif
