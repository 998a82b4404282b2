/* Targets: descriptions, as data, of where one runtime shares buffers. docs/targets.md describes
 * the file. */
#ifndef MR_VERIFY_HAZARDS_TARGET_H
#define MR_VERIFY_HAZARDS_TARGET_H

#include <stdint.h>

#include "base/observer.h"
#include "engine/graph/state.h"
#include "repo/store.h"

typedef enum mr_rule_effect {
    MR_RULE_NONE, /* ends the search for a rule */
    MR_RULE_VIEW,
    MR_RULE_DROP, /* a view whose node the runtime removes */
    MR_RULE_OVERWRITE,
    MR_RULE_TAKE,
    MR_RULE_PLACE,
    /* These are about operands, and a node takes them besides the rules for its results. */
    MR_RULE_COPY,   /* the node gets a private copy */
    MR_RULE_FUSE,   /* the node is merged with the operand's maker */
    MR_RULE_REPACK, /* the constant is rewritten for this node */
    MR_RULE_EFFECT_COUNT
} mr_rule_effect;

/* As a target file spells them. */
extern const char *const mr_rule_effect_names[MR_RULE_EFFECT_COUNT];

/* Whether the runtime does this to the graph as it loads it, and not to a buffer as it runs. */
static inline bool mr_rule_optimises(mr_rule_effect effect)
{
    return effect == MR_RULE_FUSE || effect == MR_RULE_REPACK;
}

enum {
    MR_ANY_SLOT = -1,
    MR_DEFAULT_RESULT = -1 /* result 0; for a node with bodies, each that the rule fits */
};

typedef struct mr_rule {
    const char **ops;
    size_t op_count;
    mr_rule_effect effect;
    int slot;         /* or MR_ANY_SLOT */
    int result;       /* or MR_DEFAULT_RESULT */
    const char *when; /* NULL is true */
    bool vouch;       /* the kernel copes with overwriting an operand that it reads elsewhere */
    const char *note;
} mr_rule;

/* A named expression that guards and later terms may use. */
typedef struct mr_term {
    const char *name;
    const char *sql;
    const char *note;
} mr_term;

typedef struct mr_target {
    mr_arena arena;
    const char *name;
    const char *definition; /* canonical JSON, as stored with a version */
    const char *copy;       /* how export spells a copy */
    uint32_t copy_ranks;    /* bit r: that spelling works at rank r. 0 is every rank. */
    bool any_order;
    bool plans_any_order; /* when the runtime is given a memory plan */
    bool owns_inputs;
    bool folds_constants; /* what is computed from weights alone is a constant */
    bool distinct_outputs;
    mr_state_pattern *bound; /* outputs that the caller gives the buffer of an input */
    size_t bound_count;
    /* No rule places or copies, nothing is folded, and each guard looks only at its own node and
     * operand. */
    bool plain_guards;
    bool doubts_declarations; /* see mr_target_doubting */

    /* For people. These, and the notes of rules and terms, are NULL if the file has none. */
    const char *description;
    const char *runtime;
    const char *evidence; /* "run" or "read" */
    const char *note;

    mr_term *terms;
    size_t term_count;
    mr_rule *rules;
    size_t rule_count;
} mr_target;

/* Finds a built-in target, one added to `store` (which may be NULL), or a target file. */
mr_status mr_target_open(mr_target **out, mr_store *store, const char *name_or_path, mr_error *err);

mr_status mr_target_read(mr_target **out, const char *path, mr_error *err);

/* Reads a definition. `origin` says in messages where it came from, and its stem is the name of a
 * target that has none. */
mr_status mr_target_parse(mr_target **out, const char *json, const char *origin, mr_error *err);

/* Gives a notice for each rule that can never apply to an operator that it names. */
void mr_target_notice_dead_rules(const mr_target *target, const mr_observer *observer);

/* The same target, for an analysis in which a shape that the file merely declares is unknown.
 * Rewrites go by that. It borrows all from `target`, and is not freed. */
static inline mr_target mr_target_doubting(const mr_target *target)
{
    mr_target doubting = *target;
    doubting.doubts_declarations = true;
    return doubting;
}

void mr_target_free(mr_target *target);

bool mr_target_is_built_in(const char *name);

/* The names of the built-in targets, and then of those added to `store`, which may be NULL. */
mr_status mr_target_names(const char ***out, size_t *count, mr_arena *arena, mr_store *store,
                          mr_error *err);

/* Makes a target known to the store by its name. Versions keep the definition that they have. */
mr_status mr_target_add(bool *replaced, mr_store *store, const mr_target *target, mr_error *err);

#endif
