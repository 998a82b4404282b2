/* QDQ groups: a float32 convolution or matrix product of two DequantizeLinear results.
 *
 * Such a node is defined as the exact sum over the codes, which is then scaled (docs/kernels.md).
 * A session reads the codes themselves. The operator's own kernel is given only the floats, so it
 * turns them back into codes and runs the same layer. If they are no longer what a code gives,
 * because something has perturbed or overwritten them, it computes in float32. */
#ifndef MR_ENGINE_LAYERS_QDQ_H
#define MR_ENGINE_LAYERS_QDQ_H

#include "engine/layers/integer.h"

/* Whether operands 0 and 1 come from DequantizeLinear of 8-bit codes with constant parameters,
 * perhaps through copies. Only then can the call be a group. */
bool mr_qdq_operands(const mr_call *call);

/* For `describe`, once the form has its geometry. `filter_axis` is the weights' axis for the
 * columns of the result. The form is left without its bias. */
mr_status mr_qdq_describe(mr_integer_form *form, const mr_call *call, int filter_axis,
                          mr_arena *arena, mr_error *err);

/* Gives the form the call's operand 2, if it has one, which must have its data. */
void mr_qdq_set_bias(mr_integer_form *form, const mr_call *call);

/* For the operator's `run`. Clears *done and does nothing if the call is no group. */
mr_status mr_qdq_run(bool *done, mr_call *call, mr_error *err);

#endif
