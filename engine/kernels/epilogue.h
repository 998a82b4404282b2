/* A chain made ready to run. The commonest first links (normalisation or bias, a residual, a
 * clip, in that order) form a head, which kernels apply while their sums are still in registers.
 * The other links then run one at a time on a block that is still in the first-level cache. */
#ifndef MR_ENGINE_KERNELS_EPILOGUE_H
#define MR_ENGINE_KERNELS_EPILOGUE_H

#include <stdbool.h>

#include "engine/kernels/post_ops.h"

typedef struct mr_epilogue {
    const float *scale; /* for each column; only together with `shift` */
    const float *shift;
    const float *residual;
    int64_t residual_stride;
    bool clips;
    float low;
    float high;
    bool uniform;  /* the rest reads no memory but scalars, so rows need not be told apart */
    mr_chain rest; /* its value 0 is the head's result */
    int buffers[MR_MAX_LINKS + 1]; /* which buffer holds each value between links */
} mr_epilogue;

/* Fills `out` and returns it, or returns NULL if the chain is NULL or empty. */
const mr_epilogue *mr_epilogue_plan(mr_epilogue *out, const mr_chain *chain, bool with_head);

static inline int mr_link_arity(mr_link_op op)
{
    return 1 + (op >= MR_LINK_ADD) + (op >= MR_LINK_FMA);
}

#endif
