/* The caller's side of the contract in op.h, shared by inference, sessions and mr_node_eval.
 * Messages do not name the node until mr_fail_at has seen them. */
#ifndef MR_ENGINE_OP_DISPATCH_H
#define MR_ENGINE_OP_DISPATCH_H

#include "engine/op/call.h"

/* The node that messages and profiles name. */
static inline const mr_node *mr_file_node(const mr_node *node)
{
    return node && node->part_of ? node->part_of : node;
}

#define mr_fail_at(err, status, node)                                              \
    mr_fail_in((err), (status), "node %s (%s)", mr_node_label(mr_file_node(node)), \
               mr_file_node(node)->op)

/* The type letter of an attribute in a descriptor's list, or 0. */
char mr_op_attr_type(const mr_op *op, const char *name);

/* Starts a call whose `in` and `out` are lists of NULLs in `lists`. Fails with MR_UNSUPPORTED for
 * an unknown operator or attribute, and MR_INVALID for a wrong number of operands or results. */
mr_status mr_call_open(mr_call *call, const mr_node *node, mr_arena *lists, mr_error *err);

/* Fails with MR_UNSUPPORTED if the kernel lacks something for operands that may be unknown. */
mr_status mr_call_supported(const mr_call *call, mr_error *err);

/* Resets the results to their types alone. */
void mr_call_infer_types(mr_call *call);

/* Resets the results to all that the operands, which may be partly unknown, say of them. */
mr_status mr_call_infer(mr_call *call, mr_error *err);

/* Whether `run` will see float32 in place of some operand. */
bool mr_call_widens(const mr_call *call);

/* Runs an inferred call. Results that have no memory yet get their own; a failure frees it. */
mr_status mr_call_run(mr_call *call, mr_error *err);

#endif
