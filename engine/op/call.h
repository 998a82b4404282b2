/* What shape rules and kernels share: reading operands and parameters, and making results. */
#ifndef MR_ENGINE_OP_CALL_H
#define MR_ENGINE_OP_CALL_H

#include "engine/op/op.h"

static inline const mr_array *mr_call_input(const mr_call *call, int slot)
{
    return slot >= 0 && slot < call->in_count ? call->in[slot] : NULL;
}

static inline mr_array *mr_call_output(const mr_call *call, int slot)
{
    return slot < call->out_count ? call->out[slot] : NULL;
}

/* A list of integers that a node gives as an attribute or as an operand. */
typedef struct mr_ints {
    bool given;
    bool known;    /* the values are; false if not given */
    int64_t count; /* MR_UNKNOWN if even that is not known; 0 if not given */
    const int64_t *values;
} mr_ints;

/* Reads the attribute `attr` if the node has it, else the integer operand in `slot`. Pass NULL
 * or -1 for a form that the operator never had. */
mr_status mr_call_ints(mr_ints *out, const mr_call *call, const char *attr, int slot,
                       mr_error *err);

/* Turns an axis in [-rank, rank) into one in [0, rank). */
mr_status mr_axis(int *out, int64_t axis, int rank, mr_error *err);

/* Broadcasts `*shape` against `other`, as NumPy does. Either may be partly unknown. */
mr_status mr_broadcast(mr_shape *shape, const mr_shape *other, mr_error *err);

/* Fails unless the operands in [from, to) that are present have one type. */
mr_status mr_call_same_types(const mr_call *call, int from, int to, mr_error *err);

/* The shape rule of operators whose result 0 is shaped like operand 0. */
mr_status mr_infer_same_shape(mr_call *call, mr_error *err);

/* Gives memory to a result whose shape `run` has just set, within the memory limit. */
mr_status mr_call_allocate(mr_call *call, int slot, mr_error *err);

#endif
