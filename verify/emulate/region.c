#include "verify/emulate/region.h"

mr_region mr_region_dense(const mr_shape *shape)
{
    mr_region region = {.shape = *shape};
    if (mr_shape_count(shape) == 0)
        return region;
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        region.layout.strides[axis] = stride;
        stride *= shape->dims[axis];
    }
    return region;
}

bool mr_region_same(const mr_region *a, const mr_region *b)
{
    if (!mr_shape_same(&a->shape, &b->shape))
        return false;
    if (mr_shape_count(&a->shape) == 0)
        return true;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.dims[axis] > 1 && a->layout.strides[axis] != b->layout.strides[axis])
            return false;
    return a->layout.offset == b->layout.offset;
}

bool mr_region_is_dense(const mr_region *region)
{
    const mr_region dense = mr_region_dense(&region->shape);
    return mr_region_same(region, &dense);
}

mr_region mr_region_broadcast(const mr_region *region, const mr_shape *shape)
{
    mr_region wide = {.shape = *shape, .layout.offset = region->layout.offset};
    for (int axis = 0; axis < region->shape.rank; axis++) {
        const int to = axis + shape->rank - region->shape.rank;
        if (to >= 0 && region->shape.dims[axis] == shape->dims[to])
            wide.layout.strides[to] = region->layout.strides[axis];
    }
    return wide;
}

mr_status mr_region_addresses(mr_array *out, const mr_region *region, mr_error *err)
{
    MR_TRY(mr_array_new(out, MR_I64, &region->shape, err));
    int64_t *addresses = out->data;
    for (mr_cursor c = mr_cursor_start(region); c.index < c.count; mr_cursor_step(&c))
        addresses[c.index] = c.address;
    return MR_OK;
}

/* Addresses in row-major order: those of a list, or else of a region. */
typedef struct address_source {
    const int64_t *list;
    const mr_region *region;
} address_source;

static int64_t address_at(address_source source, int64_t index)
{
    if (source.list)
        return source.list[index];
    int64_t address = source.region->layout.offset;
    for (int axis = source.region->shape.rank - 1; axis >= 0; axis--) {
        address += index % source.region->shape.dims[axis] * source.region->layout.strides[axis];
        index /= source.region->shape.dims[axis];
    }
    return address;
}

/* One step along each axis gives the only strides that could do; all elements are then tried. */
static bool find_strides(mr_region *out, const mr_shape *shape, address_source source)
{
    mr_region region = mr_region_dense(shape);
    if (mr_shape_count(shape) > 0) {
        region.layout.offset = address_at(source, 0);
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t *stride = &region.layout.strides[axis];
            *stride =
                shape->dims[axis] > 1 ? address_at(source, *stride) - region.layout.offset : 0;
        }
    }
    for (mr_cursor c = mr_cursor_start(&region); c.index < c.count; mr_cursor_step(&c))
        if (c.address != address_at(source, c.index))
            return false;
    *out = region;
    return true;
}

bool mr_region_from_addresses(mr_region *out, const mr_array *addresses)
{
    return find_strides(out, &addresses->shape, (address_source){.list = addresses->data});
}

bool mr_region_reshape(mr_region *out, const mr_region *region, const mr_shape *shape)
{
    if (mr_shape_count(shape) != mr_shape_count(&region->shape))
        return false;
    if (mr_shape_same(shape, &region->shape))
        *out = *region;
    else if (mr_region_is_dense(region))
        *out = mr_region_dense(shape);
    else
        return find_strides(out, shape, (address_source){.region = region});
    return true;
}
