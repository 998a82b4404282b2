/* See broadcast.h. */
#include "engine/op/loops/broadcast.h"

#include <stdatomic.h>

#include "base/checked.h"
#include "engine/op/call.h"

enum {
    /* Threads take whole blocks of results, so that they rarely share a cache line. */
    BLOCK = 256
};

typedef struct job {
    mr_walk walk;
    char *data[MR_WALK_ARRAYS]; /* the result, then the operands */
    int64_t sizes[MR_WALK_ARRAYS];
    int in_count;
    mr_row_function *function;
    const void *context;
    atomic_bool failed;
} job;

static void do_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    job *work = context;
    const mr_walk *walk = &work->walk;
    mr_row row = {0};
    for (int k = 0; k < work->in_count; k++)
        row.steps[k] = walk->strides[0][k + 1];
    mr_cursor at;
    mr_cursor_start(&at, walk, begin * BLOCK, mr_min(end * BLOCK, walk->count));
    for (; at.length > 0; mr_cursor_next(&at, walk)) {
        row.count = at.length;
        row.out = work->data[0] + at.offsets[0] * work->sizes[0];
        for (int k = 1; k <= work->in_count; k++)
            row.in[k - 1] = work->data[k] + at.offsets[k] * work->sizes[k];
        if (!work->function(&row, work->context)) {
            work->failed = true;
            return;
        }
    }
}

bool mr_loop_broadcast(mr_pool *pool, const mr_array *out, const mr_array *const *in, int in_count,
                       mr_row_function *function, const void *context, int64_t cost)
{
    job work = {.in_count = in_count, .function = function, .context = context};
    mr_layout layouts[MR_WALK_ARRAYS];
    for (int k = 0; k <= in_count; k++) {
        const mr_array *array = k == 0 ? out : in[k - 1];
        work.data[k] = array->data;
        work.sizes[k] = (int64_t)mr_dtype_size(array->dtype);
        layouts[k] = mr_layout_dense(&array->shape);
        mr_layout_broadcast(&layouts[k], &array->shape, &out->shape);
    }
    mr_walk_init(&work.walk, &out->shape, layouts, in_count + 1);
    mr_pool_for(pool, mr_ceil_div(work.walk.count, BLOCK), cost * BLOCK, do_blocks, &work);
    return !work.failed;
}

mr_status mr_infer_broadcast(mr_call *call, mr_error *err)
{
    mr_shape shape = {0};
    for (int slot = 0; slot < call->in_count; slot++) {
        if (call->in[slot])
            MR_TRY(mr_broadcast(&shape, &call->in[slot]->shape, err));
    }
    call->out[0]->shape = shape;
    return MR_OK;
}

mr_status mr_infer_broadcast_alike(mr_call *call, mr_error *err)
{
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    return mr_infer_broadcast(call, err);
}
