/* What an operator tells the runtime, beyond its flags, so that its nodes can take the tuned path:
 * NHWC layers, fused post-ops and strided products. The runtime names no operator, so one of any
 * format gets there by setting `mr_op.lowering`.
 *
 * Every member is optional, and a node that declines runs its operator's own kernel. Both ways
 * must give the same bits. Calls are inferred, and of their operands only constants have data. */
#ifndef MR_ENGINE_OP_LOWERING_H
#define MR_ENGINE_OP_LOWERING_H

#include "engine/kernels/post_ops.h"
#include "engine/op/shape_helpers.h"

typedef struct mr_layer mr_layer;

/* Takes a float32 call that is not empty, and leaves *out NULL if it has no layer. */
typedef mr_status mr_layer_maker(const mr_layer **out, const mr_call *call, mr_arena *arena,
                                 mr_error *err);

typedef struct mr_lowering {
    /* Makes its NHWC kernel (engine/layers/layer.h). Axis 1 of operand 0 is the channels. */
    mr_layer_maker *layer;
    bool layer_only_if_nhwc; /* the layer is not worth a transpose of its operand */

    /* Sets the kind, alpha and beta of the post-op that computes the call, which reads the call's
     * first operands in order. Returns false if there is none. */
    bool (*post_op)(mr_post_op *out, const mr_call *call);

    /* If the call is fma(x, scale, shift) with constants for each index of axis 1, gives those. */
    mr_status (*channel_affine)(const float **scale, const float **shift, const mr_call *call,
                                mr_arena *arena, mr_error *err);

    /* Whether the call is a matrix product of operands 0 and 1, which `transposed` describes, whose
     * sums start from operand 2 if there is one. That then has one number for each column. */
    bool (*matmul)(bool transposed[2], const mr_call *call);

    /* For a transpose: the operand's axis that each axis of the result is. */
    mr_status (*permutation)(mr_axes *out, const mr_call *call, mr_error *err);

    bool slices; /* its results are parts of operand 0, and so have its memory format */

    /* How it reads or writes 8-bit codes (engine/layers/integer.h). */
    const struct mr_integer_lowering *integer;
} mr_lowering;

/* Never NULL, even for a NULL descriptor. */
static inline const mr_lowering *mr_op_lowering(const mr_op *op)
{
    static const mr_lowering none;
    return op && op->lowering ? op->lowering : &none;
}

#endif
