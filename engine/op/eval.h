/* Running one node by itself, for callers that manage memory in their own way. */
#ifndef MR_ENGINE_OP_EVAL_H
#define MR_ENGINE_OP_EVAL_H

#include "engine/op/op.h"

/* `inputs` has an entry for each operand, NULL where it is omitted. Gives an owned array for each
 * result that is not omitted, with the bits that a session computes, except that NaNs are not
 * yet canonical. Errors name the node. `runtime` may be NULL for a node without bodies. */
mr_status mr_node_eval(mr_array *outputs, const mr_node *node, const mr_array **inputs,
                       mr_runtime *runtime, mr_error *err);

#endif
