/* An epilogue is a list of post-ops made ready to run. Kernels apply the commonest first ones
 * (normalisation or bias, a residual, a clip, in that order) while their sums are still in
 * registers. The rest then run one at a time on a block that is still in the first-level cache. */
#ifndef MR_ENGINE_KERNELS_EPILOGUE_H
#define MR_ENGINE_KERNELS_EPILOGUE_H

#include <stdbool.h>

#include "engine/kernels/post_ops.h"

typedef struct mr_epilogue {
    const float *scale; /* for each column; only together with `shift` */
    const float *shift;
    const float *residual;
    int64_t residual_stride;
    bool rounds; /* to float16: the sums, and again after the shift and after the residual */
    bool clips;
    float low;
    float high;
    bool uniform;     /* the rest reads no memory but scalars, so rows need not be told apart */
    mr_post_ops rest; /* its value 0 is the result of the register ops */
    int buffers[MR_MAX_POST_OPS + 1]; /* which buffer holds each intermediate value */
} mr_epilogue;

/* Fills `out` and returns it, or returns NULL if the list is NULL or empty. Unless `in_registers`,
 * every post-op goes to `rest`. */
const mr_epilogue *mr_epilogue_plan(mr_epilogue *out, const mr_post_ops *list, bool in_registers);

static inline int mr_post_op_arity(mr_post_op_kind kind)
{
    return 1 + (kind >= MR_POST_ADD) + (kind >= MR_POST_FMA);
}

#endif
