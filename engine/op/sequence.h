/* Building sequences and cutting and joining arrays, for the operators on sequences and the loops.
 * None of them takes a packed type. */
#ifndef MR_ENGINE_OP_SEQUENCE_H
#define MR_ENGINE_OP_SEQUENCE_H

#include "engine/op/call.h"

/* A sequence that is being built, within the memory limit. */
typedef struct mr_collector {
    mr_array sequence;
    int64_t capacity;
    int64_t room_bytes;
} mr_collector;

mr_status mr_collector_begin(mr_collector *out, mr_dtype dtype, const mr_runtime *runtime,
                             mr_error *err);

/* Takes over the owned `*item`, even if it fails. */
mr_status mr_collect(mr_collector *collector, mr_array *item, mr_error *err);
mr_status mr_collect_copy(mr_collector *collector, const mr_array *item, mr_error *err);

/* Moves an owned array into a result that has no memory, or frees it if the result is omitted. */
void mr_call_give(mr_call *call, int slot, mr_array *array);

/* An owned copy of `length` positions along an axis. */
mr_status mr_array_cut(mr_array *out, const mr_array *array, int axis, int64_t start,
                       int64_t length, mr_error *err);

/* Fills a result with the items of a sequence that is not empty, joined along one of their axes or
 * stacked along a new one. */
mr_status mr_call_join(mr_call *call, int slot, const mr_array *sequence, int64_t axis, bool stack,
                       mr_error *err);

/* Narrows `*shape` to what it shares with `other`. */
void mr_shape_merge(mr_shape *shape, const mr_shape *other);

/* `axis` is a place in the new shape, which must have room for it. */
void mr_shape_insert_axis(mr_shape *shape, int axis, int64_t size);
void mr_shape_remove_axis(mr_shape *shape, int axis);

#endif
