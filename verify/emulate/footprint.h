/* A footprint is the set of a buffer's cells (element slots) that a tensor occupies. Overlap is
 * found by visiting addresses one by one, so that it checks the rules' reasoning about strides. For
 * the same reason these functions do not call the engine's layout helpers. */
#ifndef MR_VERIFY_EMULATE_FOOTPRINT_H
#define MR_VERIFY_EMULATE_FOOTPRINT_H

#include "engine/op/op.h"

typedef struct mr_footprint {
    mr_shape shape;
    mr_layout layout;
} mr_footprint;

/* Visits a footprint's addresses in row-major order:
 *
 *     for (mr_address_iter c = mr_address_first(footprint); c.index < c.count; mr_address_next(&c))
 */
typedef struct mr_address_iter {
    const mr_footprint *footprint;
    int64_t index;
    int64_t count;
    int64_t address;
    int64_t at[MR_MAX_RANK];
} mr_address_iter;

static inline mr_address_iter mr_address_first(const mr_footprint *footprint)
{
    return (mr_address_iter){.footprint = footprint,
                             .count = mr_shape_count(&footprint->shape),
                             .address = footprint->layout.offset};
}

static inline void mr_address_next(mr_address_iter *iter)
{
    const mr_footprint *footprint = iter->footprint;
    iter->index++;
    for (int axis = footprint->shape.rank - 1; axis >= 0; axis--) {
        iter->address += footprint->layout.strides[axis];
        if (++iter->at[axis] < footprint->shape.dims[axis])
            return;
        iter->address -= footprint->layout.strides[axis] * iter->at[axis];
        iter->at[axis] = 0;
    }
}

/* Cells 0, 1, 2 and so on. */
mr_footprint mr_footprint_dense(const mr_shape *shape);
bool mr_footprint_is_dense(const mr_footprint *footprint);

/* Whether both have the same shape, and each element at the same address. */
bool mr_footprint_same(const mr_footprint *a, const mr_footprint *b);

/* The footprint as an element-wise operator with results of `shape` reads it. */
mr_footprint mr_footprint_broadcast(const mr_footprint *footprint, const mr_shape *shape);

/* An owned int64 array of the footprint's shape that holds each element's address. */
mr_status mr_footprint_addresses(mr_array *out, const mr_footprint *footprint, mr_error *err);

/* The reverse. False if no strides give those addresses. */
bool mr_footprint_from_addresses(mr_footprint *out, const mr_array *addresses);

/* The same addresses in the same order, under a shape of as many elements. False if no strides
 * give them. */
bool mr_footprint_reshape(mr_footprint *out, const mr_footprint *footprint, const mr_shape *shape);

#endif
