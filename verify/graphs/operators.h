/* Applying an operator to a tensor, with seeded attributes and further operands. Element-wise
 * operators are drawn from their descriptors alone, and each of the others has a recipe. */
#ifndef MR_VERIFY_GRAPHS_OPERATORS_H
#define MR_VERIFY_GRAPHS_OPERATORS_H

#include "verify/graphs/builder.h"

/* The descriptor of an operator that ONNX itself has at this opset, or NULL. */
const struct mr_op *mr_standard_op(const char *op, int opset);

/* The operators that can be drawn. */
mr_strings mr_drawable_ops(void);

/* A name for the operators that runtimes tend to handle in one place, such as "unary" and
 * "reduction". An operator that stands alone is its own family. */
const char *mr_op_family(const char *op);

/* `x` is the first data operand, unless the operands were exchanged. It may add other nodes first,
 * to compute a shape or to bring `x` into the operator's domain. A plain builder keeps the shape
 * of `x` where the operator can, and writes out its attributes. A refusal leaves nothing behind. */
mr_tensor *mr_build_op(mr_builder *b, const char *op, mr_tensor *x);

/* `shape` with some sizes turned to 1, and perhaps without leading axes. */
mr_shape mr_build_broadcast_shape(mr_builder *b, mr_shape shape);

/* [1,C,1,1] for [N,C,H,W]. */
mr_shape mr_channel_shape(mr_shape shape);

/* Gives the draft its `axes`, as an attribute or an operand, whichever the opset wants. */
void mr_draft_axes(mr_draft *draft, mr_builder *b, int count, const int64_t *axes);

#endif
