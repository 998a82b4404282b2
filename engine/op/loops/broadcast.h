/* The loop of element-wise operators: it broadcasts the operands, cuts the result into rows and
 * shares those among the threads. */
#ifndef MR_ENGINE_OP_LOOPS_BROADCAST_H
#define MR_ENGINE_OP_LOOPS_BROADCAST_H

#include "engine/op/loops/walk.h"

enum {
    MR_ROW_OPERANDS = MR_WALK_ARRAYS - 1
};

/* `count` neighbouring results. An operand's step is 1, or 0 where one element serves them all.
 * `out` may be the address of an operand. */
typedef struct mr_row {
    void *out;
    const void *in[MR_ROW_OPERANDS];
    int64_t steps[MR_ROW_OPERANDS];
    int64_t count;
} mr_row;

/* Returns false if it met an element for which there is no result. */
typedef bool mr_row_function(const mr_row *row, const void *context);

/* Fills `out`, to whose shape every operand broadcasts; no type is packed. `cost` is roughly the
 * operations for one element. Returns false if any row did. */
bool mr_loop_broadcast(mr_pool *pool, const mr_array *out, const mr_array *const *in, int in_count,
                       mr_row_function *function, const void *context, int64_t cost);

/* The shape rule of operators that broadcast all their operands against each other. */
mr_status mr_infer_broadcast(mr_call *call, mr_error *err);

/* The same for operands that must have one type. */
mr_status mr_infer_broadcast_alike(mr_call *call, mr_error *err);

#endif
