/* The state of one probe, and its steps. Private to verify/probe/. */
#ifndef MR_VERIFY_PROBE_PROBER_H
#define MR_VERIFY_PROBE_PROBER_H

#include "verify/probe/learn.h"
#include "verify/trial/cure.h"
#include "verify/trial/pack.h"

/* In a guard: the node has this tensor in another slot too. */
#define MR_TWICE \
    "(SELECT count(*) FROM operands WHERE position = this.position AND tensor = this.tensor) > 1"

/* One operator with one of its operands, and what it did in each pattern. */
typedef struct mr_suspect {
    mr_test_graph test; /* without a pattern */
    bool wrong_kernel;
    bool breaks_runner; /* it made the runner fail, which costs runs, so it is tried no further */
    mr_test_outcome outcomes[MR_MAX_PATTERNS];
} mr_suspect;

/* What may stay undecided about an operator. */
typedef enum mr_doubt {
    MR_DOUBT_UNPROBED,
    MR_DOUBT_UNCONFIRMED,
    MR_DOUBT_REWRITE,
    MR_DOUBT_FRAGILE,
    MR_DOUBT_GUARD,
    MR_DOUBT_OTHER_BUG,
    MR_DOUBT_COUNT
} mr_doubt;

typedef struct mr_prober {
    mr_learnt_target *learnt;
    const char *evidence_folder;
    mr_tester tester;
    mr_packing packing;
    int budget;       /* of runs */
    bool cut_short;   /* by it */
    mr_error refusal; /* of the last graph that gave no outputs */

    mr_probed_op ops[MR_MAX_PROBED_OPS];
    mr_test_outcome alone[MR_MAX_PROBED_OPS];
    size_t op_count;
    mr_neutrals neutrals;
    mr_pattern_set set;
    bool analysed;                   /* the set has been */
    bool unusable[MR_ROOT_COUNT][2]; /* by mr_pattern_outputs_root: even a neutral fails there */
    mr_suspect *suspects;
    size_t suspect_count;

    uint8_t paired[MR_MAX_PROBED_OPS][MR_MAX_PROBED_OPS]; /* by maker and reader: the slots tried */

    bool copy_works; /* learnt->copy has cured something */
    int copy_searches;
    bool assumed_constants;
    mr_words doubted[MR_DOUBT_COUNT]; /* operators */
} mr_prober;

/* prober.c */

/* Those that cannot be built, or that the budget leaves no runs for, are not run. */
mr_status mr_prober_run(mr_test_outcome *outcomes, mr_prober *p, const mr_test_graph *tests,
                        size_t count, mr_error *err);

const mr_probed_op *mr_prober_op(const mr_prober *p, const char *name);

static inline bool mr_is_right_alone(const mr_prober *p, const mr_probed_op *op)
{
    return p->alone[op - p->ops] == MR_TEST_RIGHT;
}

/* Adds a word unless it is there. A NULL word stands for a failed allocation. */
mr_status mr_words_add(mr_words *words, mr_arena *arena, const char *word, mr_error *err);
bool mr_words_have(const mr_words *words, const char *word);
void mr_words_join(mr_text *out, const mr_words *words, const char *quote, const char *between);

#define mr_prober_undecided(p, err, ...)                       \
    mr_words_add(&(p)->learnt->undecided, &(p)->learnt->arena, \
                 mr_arena_format(&(p)->learnt->arena, __VA_ARGS__), (err))

static inline mr_status mr_prober_doubt(mr_prober *p, mr_doubt doubt, const char *ops,
                                        mr_error *err)
{
    return mr_words_add(&p->doubted[doubt], &p->learnt->arena, ops, err);
}

/* Reports operators that go wrong, alone or together, in a way that no rule can describe. */
mr_status mr_prober_other_bug(mr_prober *p, const mr_probed_op *const *ops, size_t count,
                              mr_error *err);

/* Writes the trial as the evidence of a flaw, whose folder's name ends in `suffix`, and adds it. */
mr_status mr_prober_add_flaw(mr_prober *p, mr_flaw flaw, const char *suffix, const mr_trial *trial,
                             mr_error *err);

/* The first flaw of that operand that is a fusion, or else a write; NULL if there is none. */
mr_flaw *mr_prober_flaw(const mr_prober *p, const char *op, int slot, bool fusion);

/* rules.c: from the outcomes of a suspect to its rule. */

/* The first pattern from `from` on in which it damaged a victim, or the set's count. */
size_t mr_first_damage(const mr_prober *p, const mr_suspect *s, size_t from);

static inline bool mr_did_damage(const mr_prober *p, const mr_suspect *s)
{
    return mr_first_damage(p, s, 0) < p->set.count;
}

/* A test graph that has gone wrong by itself, or no trial. */
typedef struct mr_evidence {
    mr_trial *trial;
    mr_edit copy;
    bool cured;
} mr_evidence;

/* Whether the test graph goes wrong by itself, and a copy in front of its writer cures that. It
 * may exceed the budget. The caller frees the evidence's trial either way. */
mr_status mr_confirm(bool *out, mr_evidence *e, mr_prober *p, const mr_test_graph *test,
                     mr_error *err);

mr_status mr_learn_view(mr_prober *p, const mr_suspect *through_it, mr_error *err);
mr_status mr_learn_writer(mr_prober *p, mr_suspect *s, mr_error *err);

/* readers.c: which readers a guard counts as working in place, and whether they get copies. */
mr_status mr_learn_readers(mr_prober *p, mr_error *err);

/* fusions.c: adds the fusion that this copy cures, and tries its operators with others. */
mr_status mr_learn_fusion(mr_prober *p, const mr_trial *trial, const mr_edit *copy, mr_error *err);

/* Tries Gemm and MatMul with every reader, and Relu with every maker. */
mr_status mr_try_usual_fusions(mr_prober *p, mr_error *err);

/* check.c: tries the target on random graphs, and widens it where it misses one. */
mr_status mr_check_learnt(mr_prober *p, mr_error *err);

#endif
