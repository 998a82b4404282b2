/* The geometry of Resize and Upsample: how large the result is, and which inputs each of its
 * positions blends along each axis. */
#ifndef MR_ENGINE_LAYERS_SAMPLING_H
#define MR_ENGINE_LAYERS_SAMPLING_H

#include "engine/kernels/kernels.h"
#include "engine/op/call.h"

typedef struct mr_sampling {
    bool nearest;  /* every position has at most one source, of weight 1 */
    float outside; /* the value of positions that have none */
    mr_blend axes[MR_MAX_RANK];
    bool unchanged[MR_MAX_RANK];
} mr_sampling;

mr_status mr_sampling_supports(const mr_call *call, mr_error *err);

/* The result's shape, as far as the operands tell it. */
mr_status mr_sampling_shape(mr_shape *out, const mr_call *call, mr_error *err);

/* For a call whose shapes and operands other than the first are known. */
mr_status mr_sampling_new(mr_sampling *out, const mr_call *call, mr_arena *arena, mr_error *err);

#endif
