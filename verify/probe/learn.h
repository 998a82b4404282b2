/* Learning a target from a runtime, by running small graphs through it. */
#ifndef MR_VERIFY_PROBE_LEARN_H
#define MR_VERIFY_PROBE_LEARN_H

#include "verify/probe/guard.h"

typedef struct mr_words {
    const char **items;
    size_t count;
} mr_words;

/* What one operator was seen to do to one operand. */
typedef struct mr_flaw {
    const char *op;
    mr_rule_effect effect;
    int slot;
    mr_guard guard;
    const char *condition; /* a further clause, or NULL */
    mr_words makers;       /* for a fusion: the operators that it merges with */
    bool vouch;
    bool first;           /* its rule comes before the operator's others */
    const char *evidence; /* the name of a test folder that the runner gets wrong */
} mr_flaw;

/* Appends its whole `when`; nothing if it has none. */
void mr_flaw_when(mr_text *out, const mr_flaw *flaw);

/* How the target did on random graphs that it was not learnt from. */
typedef struct mr_target_check {
    int wrong;
    int missed;     /* of those */
    int other_bugs; /* of those: shrunk, and no copy cures them */
    int right;
    int false_alarms; /* of those */
    int refused;      /* they gave no outputs, and no copy was seen to help */
    int widenings;    /* that earlier rounds made */
} mr_target_check;

/* Free it with mr_learnt_target_free, whether or not the call succeeded. */
typedef struct mr_learnt_target {
    mr_flaw *flaws;
    size_t flaw_count;
    bool any_order;
    const char *copy;
    uint32_t copy_ranks; /* as in mr_target */
    /* As the runtime's guard counts an operator. Both are empty unless that matters. */
    mr_words in_place;
    mr_words only_reading;
    bool private_copies; /* of a tensor's in-place readers, all but the first get a copy */
    mr_target_check check;
    mr_words probed;      /* operators that had a chance to do damage; of others nothing is known */
    mr_words unsupported; /* operators that the runner cannot run */
    mr_words wrong;       /* operators whose kernel is wrong with nothing shared */
    mr_words undecided;   /* a sentence for each thing that the probe could not decide */
    int run_count;
    mr_arena arena;
} mr_learnt_target;

/* Evidence is written below `evidence_folder`, which is made if there is any. */
mr_status mr_learn(mr_learnt_target *out, const mr_runner *runner, const char *evidence_folder,
                   const mr_observer *observer, mr_error *err);
void mr_learnt_target_free(mr_learnt_target *learnt);

/* Appends it as a target file. `evidence_folder` is as the file should name it. */
mr_status mr_learnt_target_write(mr_text *out, const mr_learnt_target *learnt, const char *name,
                                 const char *evidence_folder, mr_error *err);

#endif
