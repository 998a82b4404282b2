/* How one run of an outside runtime ended, and whether two runs ended alike. */
#ifndef MR_VERIFY_TRIAL_SYMPTOM_H
#define MR_VERIFY_TRIAL_SYMPTOM_H

#include "verify/runner/process.h"

typedef enum mr_symptom_kind {
    MR_SYMPTOM_RIGHT,
    MR_SYMPTOM_ROUNDING,
    MR_SYMPTOM_UNSUPPORTED, /* the runtime says that it lacks something */
    MR_SYMPTOM_ERROR,       /* any other refusal */
    MR_SYMPTOM_WRONG_VALUES,
    MR_SYMPTOM_WRONG_FORM, /* another type or size, or the right values in another shape */
    MR_SYMPTOM_MISSING_OUTPUT,
    MR_SYMPTOM_CRASH,
    MR_SYMPTOM_HANG
} mr_symptom_kind;

typedef struct mr_symptom {
    mr_symptom_kind kind;
    int output;          /* the position of the one that is wrong or missing; else -1 */
    bool misshapen;      /* wrong values came in another shape too */
    char signature[160]; /* tells failures of one kind apart: words, without names or numbers */
    mr_error what;       /* for people */
} mr_symptom;

static inline bool mr_symptom_passes(const mr_symptom *symptom)
{
    return symptom->kind <= MR_SYMPTOM_ROUNDING;
}

/* Whether the runtime gave all outputs, right or wrong. */
bool mr_symptom_has_outputs(const mr_symptom *symptom);

bool mr_symptom_same(const mr_symptom *a, const mr_symptom *b);

/* As in JSON: "wrong-values". */
const char *mr_symptom_name(mr_symptom_kind kind);

/* The symptom of a run that gave no outputs, and failed with this message. */
void mr_symptom_of_failure(mr_symptom *out, const mr_process_end *end, const mr_error *failure);

#endif
