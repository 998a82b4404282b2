/* How often each key of a target decided something in a sweep, so that a generator which stopped
 * drawing one is noticed. */
#ifndef MR_TESTS_KEY_COUNTS_H
#define MR_TESTS_KEY_COUNTS_H

#include "tests/support/trial.h"

typedef enum target_key {
    KEY_NONE,
    KEY_RESULT,
    KEY_CARRIED,
    KEY_BOUND,
    KEY_DISTINCT,
    KEY_FOLDS,
    KEY_IF_VIEW,
    KEY_LOOP_VIEW,
    KEY_COUNT
} target_key;

/* Graphs in which a hazard came of the key, and those in which none did. */
typedef struct key_counts {
    long harmful[KEY_COUNT];
    long harmless[KEY_COUNT];
} key_counts;

void key_counts_add(key_counts *counts, const trial *t);
void key_counts_print(const key_counts *counts);

#endif
