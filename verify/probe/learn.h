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

/* Free it with mr_lesson_free, whether or not the call succeeded. */
typedef struct mr_lesson {
    mr_flaw *flaws;
    size_t flaw_count;
    bool any_order;
    const char *copy;
    mr_words unsupported; /* operators that the runner cannot run */
    mr_words wrong;       /* operators whose kernel is wrong with nothing shared */
    mr_words undecided;   /* sentences */
    int run_count;
    mr_arena arena;
} mr_lesson;

/* Evidence is written below `evidence_folder`, which is made if there is any. */
mr_status mr_learn(mr_lesson *out, const mr_runner *runner, const char *evidence_folder,
                   const mr_observer *observer, mr_error *err);
void mr_lesson_free(mr_lesson *lesson);

/* Appends the lesson as a target file. `evidence_folder` is as the file should name it. */
mr_status mr_lesson_write(mr_text *out, const mr_lesson *lesson, const char *name,
                          const char *evidence_folder, mr_error *err);

#endif
