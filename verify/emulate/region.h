/* A region is the cells of a buffer that a tensor occupies. Every question about regions is
 * answered by visiting their addresses one by one, never by reasoning about strides. */
#ifndef MR_VERIFY_EMULATE_REGION_H
#define MR_VERIFY_EMULATE_REGION_H

#include "engine/op.h"

typedef struct mr_region {
    mr_shape shape;
    mr_layout layout;
} mr_region;

/* Visits a region's addresses in row-major order:
 *
 *     for (mr_cursor c = mr_cursor_start(region); c.index < c.count; mr_cursor_step(&c))
 */
typedef struct mr_cursor {
    const mr_region *region;
    int64_t index;
    int64_t count;
    int64_t address;
    int64_t at[MR_MAX_RANK];
} mr_cursor;

static inline mr_cursor mr_cursor_start(const mr_region *region)
{
    return (mr_cursor){.region = region,
                       .count = mr_shape_count(&region->shape),
                       .address = region->layout.offset};
}

static inline void mr_cursor_step(mr_cursor *cursor)
{
    const mr_region *region = cursor->region;
    cursor->index++;
    for (int axis = region->shape.rank - 1; axis >= 0; axis--) {
        cursor->address += region->layout.strides[axis];
        if (++cursor->at[axis] < region->shape.dims[axis])
            return;
        cursor->address -= region->layout.strides[axis] * cursor->at[axis];
        cursor->at[axis] = 0;
    }
}

/* Cells 0, 1, 2 and so on. */
mr_region mr_region_dense(const mr_shape *shape);
bool mr_region_is_dense(const mr_region *region);

/* Whether both have the same shape, and each element at the same address. */
bool mr_region_same(const mr_region *a, const mr_region *b);

/* The region as an element-wise operator with results of `shape` reads it. */
mr_region mr_region_broadcast(const mr_region *region, const mr_shape *shape);

/* An owned int64 array of the region's shape that holds each element's address. */
mr_status mr_region_addresses(mr_array *out, const mr_region *region, mr_error *err);

/* The reverse. False if no strides give those addresses. */
bool mr_region_from_addresses(mr_region *out, const mr_array *addresses);

/* The same addresses in the same order, under a shape of as many elements. False if no strides
 * give them. */
bool mr_region_reshape(mr_region *out, const mr_region *region, const mr_shape *shape);

#endif
