/* The facts about an operand that a guard can see. docs/targets.md lists them. */
#ifndef MR_VERIFY_HAZARDS_FACTS_H
#define MR_VERIFY_HAZARDS_FACTS_H

#include "repo/db.h"
#include "verify/hazards/sharing.h"

/* Counts over a whole graph, from which each fact follows in constant time. */
typedef struct mr_use_counts {
    const mr_sharing *sharing;
    struct mr_tensor_uses *tensors;
    struct mr_operand_uses **operands; /* by position, then slot */
} mr_use_counts;

/* Aliases are those of `views`, an earlier pass. Without one, each tensor is its only alias. */
mr_status mr_use_counts_find(mr_use_counts *uses, mr_sharing *sharing, const mr_sharing *views,
                             mr_error *err);

/* The operand that a guard is asked about. */
typedef struct mr_site {
    const mr_use_counts *uses;
    const mr_node *node;
    int slot;
    int result;
    const mr_tensor *handed; /* or, with a slot of -1, this tensor that a branch hands through */
    bool too_small;          /* suppose that the result does not fit, where that is unknown */
} mr_site;

typedef enum mr_fact_reach {
    MR_FACT_OWN,   /* of the node and the tensor alone */
    MR_FACT_ALIAS, /* of all views of the tensor, later ones too */
    MR_FACT_CHAIN  /* of the rules that earlier nodes took, so not in the table operands */
} mr_fact_reach;

typedef struct mr_fact {
    const char *name;
    mr_fact_reach reach;
} mr_fact;

/* The first two are the position and the slot. */
extern const mr_fact mr_facts[];
extern const size_t mr_fact_count;

/* NULL where it is unknown. */
mr_arg mr_fact_value(const mr_site *operand, size_t fact);

mr_arg mr_answer_value(mr_answer answer);

#endif
