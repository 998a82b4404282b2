#include "verify/emulate/footprint.h"

mr_footprint mr_footprint_dense(const mr_shape *shape)
{
    mr_footprint footprint = {.shape = *shape};
    if (mr_shape_count(shape) == 0)
        return footprint;
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        footprint.layout.strides[axis] = stride;
        stride *= shape->dims[axis];
    }
    return footprint;
}

bool mr_footprint_same(const mr_footprint *a, const mr_footprint *b)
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

bool mr_footprint_is_dense(const mr_footprint *footprint)
{
    const mr_footprint dense = mr_footprint_dense(&footprint->shape);
    return mr_footprint_same(footprint, &dense);
}

mr_footprint mr_footprint_broadcast(const mr_footprint *footprint, const mr_shape *shape)
{
    mr_footprint wide = {.shape = *shape, .layout.offset = footprint->layout.offset};
    for (int axis = 0; axis < footprint->shape.rank; axis++) {
        const int to = axis + shape->rank - footprint->shape.rank;
        if (to >= 0 && footprint->shape.dims[axis] == shape->dims[to])
            wide.layout.strides[to] = footprint->layout.strides[axis];
    }
    return wide;
}

mr_status mr_footprint_addresses(mr_array *out, const mr_footprint *footprint, mr_error *err)
{
    MR_TRY(mr_array_new(out, MR_I64, &footprint->shape, err));
    int64_t *addresses = out->data;
    for (mr_address_iter c = mr_address_first(footprint); c.index < c.count; mr_address_next(&c))
        addresses[c.index] = c.address;
    return MR_OK;
}

/* Addresses in row-major order: those of a list, or else of a footprint. */
typedef struct address_source {
    const int64_t *list;
    const mr_footprint *footprint;
} address_source;

static int64_t address_at(address_source source, int64_t index)
{
    if (source.list)
        return source.list[index];
    int64_t address = source.footprint->layout.offset;
    for (int axis = source.footprint->shape.rank - 1; axis >= 0; axis--) {
        address +=
            index % source.footprint->shape.dims[axis] * source.footprint->layout.strides[axis];
        index /= source.footprint->shape.dims[axis];
    }
    return address;
}

/* One step along each axis gives the only strides that could do; all elements are then tried. */
static bool find_strides(mr_footprint *out, const mr_shape *shape, address_source source)
{
    mr_footprint footprint = mr_footprint_dense(shape);
    if (mr_shape_count(shape) > 0) {
        footprint.layout.offset = address_at(source, 0);
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t *stride = &footprint.layout.strides[axis];
            if (shape->dims[axis] > 1)
                *stride = address_at(source, *stride) - footprint.layout.offset;
        }
    }
    for (mr_address_iter c = mr_address_first(&footprint); c.index < c.count; mr_address_next(&c))
        if (c.address != address_at(source, c.index))
            return false;
    *out = footprint;
    return true;
}

bool mr_footprint_from_addresses(mr_footprint *out, const mr_array *addresses)
{
    return find_strides(out, &addresses->shape, (address_source){.list = addresses->data});
}

bool mr_footprint_reshape(mr_footprint *out, const mr_footprint *footprint, const mr_shape *shape)
{
    if (mr_shape_count(shape) != mr_shape_count(&footprint->shape))
        return false;
    if (mr_shape_same(shape, &footprint->shape))
        *out = *footprint;
    else if (mr_footprint_is_dense(footprint))
        *out = mr_footprint_dense(shape);
    else if (!find_strides(out, shape, (address_source){.footprint = footprint}))
        return false;
    /* As in NumPy, an axis of one element gets the stride that spans the axes after it. */
    int64_t span = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            out->layout.strides[axis] = span;
        span = out->layout.strides[axis] * shape->dims[axis];
    }
    return true;
}
