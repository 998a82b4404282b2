/* The ways of writing a Copy with the operators of a graph's own format. */
#ifndef MR_VERIFY_REWRITE_SPELL_NODES_H
#define MR_VERIFY_REWRITE_SPELL_NODES_H

#include "engine/graph/graph.h"

typedef enum mr_spelling {
    MR_SPELL_SLICE,
    MR_SPELL_CONCAT,
    MR_SPELL_IDENTITY,
    /* An Identity whose result goes to the later readers of the tensor, while the readers of the
     * copy keep the original. It copies nothing itself, but makes a runtime that guards in-place
     * readers against one another do so. */
    MR_SPELL_HANDOVER,
    MR_SPELLING_COUNT
} mr_spelling;

typedef struct mr_spell_options {
    mr_spelling spelling;
    uint32_t ranks;     /* unless 0, ranks that are not among its bits get MR_SPELL_HANDOVER */
    bool expand_copies; /* Expand and Tile fill fresh memory, so no copy need follow them */
} mr_spell_options;

/* `stands_for` gets, for each new node by position, the position of its original. */
mr_status mr_spell_nodes(mr_graph **out, int **stands_for, mr_arena *arena, const mr_graph *graph,
                         const mr_spell_options *options, mr_error *err);

#endif
