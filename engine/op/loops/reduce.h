/* The loop of reductions. Each result takes in its elements one at a time in row-major order,
 * whatever the shape and the number of threads; speed comes from doing many results at once. */
#ifndef MR_ENGINE_OP_LOOPS_REDUCE_H
#define MR_ENGINE_OP_LOOPS_REDUCE_H

#include "engine/op/loops/number.h"
#include "engine/op/loops/walk.h"

enum {
    MR_FOLD_LANES = 128
};

/* Some of the elements of up to MR_FOLD_LANES neighbouring results: element i of a lane is
 * data[offset + lane * lane_stride + i * stride]. */
typedef struct mr_fold {
    const mr_array *array;
    int64_t offset;
    int64_t lanes;
    int64_t lane_stride;
    int64_t count;
    int64_t stride;
    int64_t first_result; /* the position of lane 0 among all results */
} mr_fold;

/* Takes the elements into totals[lane], in order. */
typedef void mr_fold_function(mr_number *totals, const mr_fold *fold, const void *context);

/* Folds the axes whose bits are set in `axes` into `totals`, which has a starting value for each
 * result. */
void mr_loop_reduce(mr_pool *pool, mr_number *totals, const mr_array *array, uint32_t axes,
                    mr_fold_function *function, const void *context);

#endif
