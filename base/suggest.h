/* Finding what a misspelt word was meant to be. */
#ifndef MR_BASE_SUGGEST_H
#define MR_BASE_SUGGEST_H

#include <stddef.h>

/* Set `word`, zero the rest, and try each candidate. */
typedef struct mr_suggestion {
    const char *word;
    const char *best; /* borrowed; NULL while no candidate is close enough */
    size_t distance;
} mr_suggestion;

void mr_suggestion_try(mr_suggestion *suggestion, const char *candidate);

#endif
