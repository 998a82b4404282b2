/* The hazards of a graph under a target, as one line to compare. */
#ifndef MR_TESTS_VERDICT_H
#define MR_TESTS_VERDICT_H

#include "tests/support/support.h"

/* `target` is a built-in's name, or JSON in which ` stands for a double quote. The graph is in the
 * notation of graph_text.h. The verdict lists kind and writer by position, with a question mark
 * after an uncertain one: "stale-read a, race b?". It holds until the next call. */
const char *test_verdict(const char *target, const char *graph);

/* As above, with victim and reader: "stale-read a t b". */
const char *test_evidence(const char *target, const char *graph);

#endif
