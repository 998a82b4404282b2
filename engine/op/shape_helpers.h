/* Pieces of shape rules: checking operands, and arithmetic on dimensions that may be unknown. */
#ifndef MR_ENGINE_OP_SHAPE_HELPERS_H
#define MR_ENGINE_OP_SHAPE_HELPERS_H

#include "engine/op/call.h"

#define MR_INDEX_TYPES (MR_ONLY(MR_I32) | MR_ONLY(MR_I64))
#define MR_ANY_TYPE (~(mr_dtypes)0)

/* Ranks for mr_expect, besides real ones. */
enum {
    MR_ANY_SHAPE = -1,
    MR_ONE_ELEMENT = -2
};

/* These three pass if the operand is omitted. */
mr_status mr_expect(const mr_call *call, int slot, mr_dtypes dtypes, int rank, mr_error *err);
mr_status mr_expect_min_rank(const mr_call *call, int slot, int rank, mr_error *err);
/* A negative entry of `shape` stands for any size. */
mr_status mr_expect_shape(const mr_call *call, int slot, mr_shape shape, mr_error *err);

/* Whether `from` may broadcast to `to` without enlarging it. */
bool mr_shape_broadcasts(const mr_shape *from, const mr_shape *to);
mr_status mr_expect_broadcast(const mr_call *call, int slot, const mr_shape *shape, mr_error *err);

/* The first element of an operand that has been checked, or `otherwise` if it is omitted. */
int64_t mr_input_int(const mr_call *call, int slot, int64_t otherwise);
double mr_input_real(const mr_call *call, int slot, double otherwise);

/* Whether an operand is omitted or its data is known. */
bool mr_input_settled(const mr_call *call, int slot);

/* The shape that an attribute or operand spells out, as far as it is known (see mr_call_ints). */
mr_status mr_call_shape(mr_shape *out, const mr_call *call, const char *attr, int slot,
                        mr_error *err);

/* The position of a string attribute among `choices`, which ends with NULL; 0 if it is absent,
 * and -1 if it is none of them. */
int mr_choice(const mr_call *call, const char *attr, const char *const *choices);
mr_status mr_supports_choice(const mr_call *call, const char *attr, const char *const *choices,
                             mr_error *err);

/* The type that an attribute gives by number; unknown if there is no such type. */
mr_dtype mr_attr_dtype(const mr_call *call, const char *attr, mr_dtype otherwise);
mr_status mr_supports_attr_dtype(const mr_call *call, const char *attr, mr_dtypes dtypes,
                                 mr_error *err);
mr_status mr_supports_input_dtype(const mr_call *call, int slot, mr_dtypes dtypes, mr_error *err);

/* Rules for mr_op.result_types. */
void mr_result_bool(mr_call *call);
void mr_result_int64(mr_call *call);

/* A list of distinct axes. */
typedef struct mr_axes {
    int count;
    int at[MR_MAX_RANK];
    uint32_t mask;
} mr_axes;

/* From a known list; one that is not given means the first `otherwise` axes. */
mr_status mr_axes_from(mr_axes *out, const mr_ints *list, int64_t otherwise, int rank,
                       mr_error *err);

/* A shape of unknown dimensions, or of unknown rank if `rank` is negative. */
mr_status mr_shape_blank(mr_shape *out, int64_t rank, mr_error *err);

/* Appends dimensions [from, to) of `other`. */
mr_status mr_shape_append(mr_shape *shape, const mr_shape *other, int from, int to, mr_error *err);

/* Learns `*dim` from a dimension that must equal it. Returns false if it cannot. */
bool mr_dim_merge(int64_t *dim, int64_t other);

/* These fail on overflow, and keep a symbol that passes through unchanged. */
mr_status mr_dim_sum(int64_t *out, int64_t a, int64_t b, mr_error *err);
mr_status mr_dim_product(int64_t *out, const int64_t *dims, int count, mr_error *err);
mr_status mr_dim_times(int64_t *out, int64_t a, int64_t b, mr_error *err);

/* A known shape seen as [outer, length, inner] around one axis. */
typedef struct mr_around {
    int64_t outer;
    int64_t length;
    int64_t inner;
} mr_around;
mr_around mr_shape_around(const mr_shape *shape, int axis);

/* The attribute `axis`, for the rank of operand 0. */
mr_status mr_call_axis(int *out, const mr_call *call, int64_t otherwise, mr_error *err);

/* The same with the shape of operand 0, which is flattened if the node has no axis. */
mr_status mr_call_axis_or_flat(mr_shape *shape, int *axis, const mr_call *call, mr_error *err);

/* For kernels whose work can far exceed the size of their operands and results. */
mr_status mr_call_check_time(const mr_call *call, mr_error *err);

/* Turns an index in [-size, size) into one in [0, size). */
mr_status mr_index(int64_t *out, int64_t index, int64_t size, mr_error *err);

/* A dense array in the call's scratch memory, not yet set. */
mr_status mr_scratch_array(mr_array *out, const mr_call *call, mr_dtype dtype,
                           const mr_shape *shape, mr_error *err);

/* An operand's elements as another type: its own data if it has that type, else scratch memory.
 * Gives NULL for an operand that is omitted. `out` is the address of a pointer. */
mr_status mr_input_as(void *out, const mr_call *call, int slot, mr_dtype dtype, mr_error *err);

#endif
