/* One walk goes over the axes that are kept and another over those that are folded. */
#include "engine/op/loops/reduce.h"

#include "base/budget.h"
#include "base/checked.h"

enum {
    /* Threads take results in blocks of this many. */
    BLOCK = 16,
    ELEMENT_COST = 8
};

typedef struct job {
    mr_walk kept;
    mr_walk folded;
    mr_number *totals;
    const mr_array *array;
    mr_fold_function *function;
    const void *context;
} job;

static void fold_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const job *work = context;
    mr_fold fold = {.array = work->array,
                    .lane_stride = work->kept.strides[0][0],
                    .stride = work->folded.strides[0][0],
                    .first_result = begin * BLOCK};
    const bool is_long = work->folded.count > MR_POLL_COST / MR_FOLD_LANES / ELEMENT_COST;
    const int64_t last = mr_min(end * BLOCK, work->kept.count);
    for (; fold.first_result < last; fold.first_result += fold.lanes) {
        mr_cursor results;
        mr_cursor at;
        mr_cursor_start(&results, &work->kept, fold.first_result, last);
        fold.lanes = mr_min(results.length, MR_FOLD_LANES);
        mr_cursor_start(&at, &work->folded, 0, work->folded.count);
        for (; at.length > 0; mr_cursor_next(&at, &work->folded)) {
            fold.offset = results.offsets[0] + at.offsets[0];
            fold.count = at.length;
            if (is_long && mr_should_stop(fold.count * fold.lanes * ELEMENT_COST))
                return;
            work->function(work->totals + fold.first_result, &fold, work->context);
        }
    }
}

void mr_loop_reduce(mr_pool *pool, mr_number *totals, const mr_array *array, uint32_t axes,
                    mr_fold_function *function, const void *context)
{
    if (mr_shape_count(&array->shape) == 0)
        return;
    job work = {.totals = totals, .array = array, .function = function, .context = context};
    const mr_layout layout = mr_layout_dense(&array->shape);
    mr_shape kept = array->shape;
    mr_shape folded = array->shape;
    for (int axis = 0; axis < array->shape.rank; axis++)
        ((axes >> axis & 1) ? &kept : &folded)->dims[axis] = 1;
    mr_walk_init(&work.kept, &kept, &layout, 1);
    mr_walk_init(&work.folded, &folded, &layout, 1);
    mr_pool_for(pool, mr_ceil_div(work.kept.count, BLOCK), work.folded.count * BLOCK * ELEMENT_COST,
                fold_blocks, &work);
}
