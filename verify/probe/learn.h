/* Learning a target from a runtime, by running small graphs through it. */
#ifndef MR_VERIFY_PROBE_LEARN_H
#define MR_VERIFY_PROBE_LEARN_H

#include "verify/runner/runner.h"

/* What one operator was seen to do to one operand. */
typedef struct mr_flaw {
    const char *op;
    mr_rule_effect effect;
    int slot;
    const char *when; /* "" if it has no guard */
    bool vouch;
    const char *evidence; /* the name of a test folder that the runner gets wrong */
} mr_flaw;

typedef struct mr_words {
    const char **items;
    size_t count;
} mr_words;

/* Free it with mr_learnt_target_free, whether or not the call succeeded. */
typedef struct mr_learnt_target {
    mr_flaw *flaws;
    size_t flaw_count;
    bool any_order;
    const char *copy;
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
