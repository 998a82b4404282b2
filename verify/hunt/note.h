/* A bug in words. */
#ifndef MR_VERIFY_HUNT_NOTE_H
#define MR_VERIFY_HUNT_NOTE_H

#include "verify/hunt/hunt.h"

/* Appends its operators in order: "Conv, Mul, Relu". */
void mr_add_operators(mr_text *out, const mr_graph *graph, const char *between);

/* Appends a graph's inputs, nodes and outputs, with `between` after each but the last. */
void mr_add_listing(mr_text *out, const mr_graph *graph, const char *between);

/* Appends the note for the runtime's maintainers, which needs no modelrepo to be understood. */
void mr_add_note(mr_text *out, const mr_bug *bug, const char *runtime);

#endif
