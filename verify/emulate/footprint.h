/* A footprint is the cells of a buffer that a tensor occupies. Every question about footprints is
 * answered by visiting their addresses one by one, never by reasoning about strides. */
#ifndef MR_VERIFY_EMULATE_FOOTPRINT_H
#define MR_VERIFY_EMULATE_FOOTPRINT_H

#include "engine/op/op.h"

typedef struct mr_footprint {
    mr_shape shape;
    mr_layout layout;
} mr_footprint;

/* Visits a footprint's addresses in row-major order:
 *
 *     for (mr_tour c = mr_tour_start(footprint); c.index < c.count; mr_tour_step(&c))
 */
typedef struct mr_tour {
    const mr_footprint *footprint;
    int64_t index;
    int64_t count;
    int64_t address;
    int64_t at[MR_MAX_RANK];
} mr_tour;

static inline mr_tour mr_tour_start(const mr_footprint *footprint)
{
    return (mr_tour){.footprint = footprint,
                     .count = mr_shape_count(&footprint->shape),
                     .address = footprint->layout.offset};
}

static inline void mr_tour_step(mr_tour *tour)
{
    const mr_footprint *footprint = tour->footprint;
    tour->index++;
    for (int axis = footprint->shape.rank - 1; axis >= 0; axis--) {
        tour->address += footprint->layout.strides[axis];
        if (++tour->at[axis] < footprint->shape.dims[axis])
            return;
        tour->address -= footprint->layout.strides[axis] * tour->at[axis];
        tour->at[axis] = 0;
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
