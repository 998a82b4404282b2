/* A memory plan: the bytes that each tensor has in some arena. It comes from a model's own file,
 * from a CSV file or from the planner. */
#ifndef MR_IMPORT_COMMON_PLAN_H
#define MR_IMPORT_COMMON_PLAN_H

#include "engine/graph/graph.h"

/* How a tensor of an explicit plan comes by its bytes. Its base is operand `slot` of its node. A
 * result of a branch or a loop has the outputs of the bodies for its bases, and a loop's carried
 * input its initial value. */
typedef enum mr_placing {
    MR_PLACING_WRITTEN,   /* its node writes it at its offset */
    MR_PLACING_GIVEN,     /* it is at its offset before the run: an input, a weight or state */
    MR_PLACING_VIEW,      /* it is read at its offset, where its base is meant to be */
    MR_PLACING_REFERENCE, /* it is read wherever its base is */
    MR_PLACING_IN_PLACE,  /* its node writes it wherever its base is */
    MR_PLACING_UNWRITTEN  /* it is read at its offset, and nothing says what should be there */
} mr_placing;

typedef struct mr_plan_entry {
    const char *tensor;
    const mr_tensor *of; /* that tensor, if the plan is in the model's file */
    int arena;           /* tensors in different arenas never meet */
    int64_t offset;
    int64_t size_bytes;
    bool over_operands; /* its node schedules its own reads and writes, so they may overlap */
    bool pinned;        /* something else depends on its offset */
    long line;          /* in the file that it came from, or 0 */

    /* Only in an explicit plan, where `arena` is -1 for a tensor without an offset. */
    mr_placing placing;
    int slot;           /* -1 for every operand */
    bool ignores_base;  /* its node does not read what it writes over */
    bool kept;          /* it is needed after the run */
    const char *advice; /* static: what to change, for a fault that no other offset repairs */
} mr_plan_entry;

typedef struct mr_plan_arena {
    const char *name;
    int64_t size_bytes;
} mr_plan_arena;

/* A zeroed plan is empty. Free it whether or not the call that fills it succeeded. */
typedef struct mr_plan {
    const char *origin; /* what messages call it */
    bool partial;       /* the runtime gives each result that is left out bytes of its own */
    bool owns_inputs;   /* the bytes of inputs may be used again, whatever the target */
    /* It says itself which tensors share bytes, so the target is not asked. It covers bodies and
     * all entry points, lists its arenas, and has each tensor after its bases. */
    bool is_explicit;
    mr_plan_entry *entries;
    size_t count;
    mr_plan_arena *arenas;
    size_t arena_count;
    mr_arena arena;
} mr_plan;

/* Copies the name. Returns false when out of memory. */
bool mr_plan_add(mr_plan *plan, mr_plan_entry entry);
void mr_plan_free(mr_plan *plan);

/* Both TFLite Micro and ExecuTorch start buffers at multiples of 16. */
static inline int64_t mr_plan_aligned(int64_t offset)
{
    return (offset + 15) / 16 * 16;
}

/* A repaired version shares its file with the imported one, so its tensors hold the offsets that
 * differ. A format with plans numbers its tensors in `span.offset` and gives them a `span.size` of
 * 1. A greater size is 2 more than the offset that the tensor has been moved to. */
static inline void mr_plan_move(mr_tensor *tensor, int64_t offset)
{
    tensor->span.size = offset + 2;
}

static inline int64_t mr_plan_moved_to(const mr_tensor *tensor, int64_t otherwise)
{
    return tensor->span.size > 1 ? tensor->span.size - 2 : otherwise;
}

#endif
