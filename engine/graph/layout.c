/* See layout.h. */
#include "engine/graph/layout.h"

#include "base/checked.h"

mr_layout mr_layout_ordered(const mr_shape *shape, const int *order)
{
    mr_layout layout = {0};
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        const int axis = order ? order[i] : i;
        layout.strides[axis] = stride;
        /* Only an empty array can overflow here, and its strides are never followed. */
        if (!mr_mul(&stride, stride, shape->dims[axis]))
            stride = 0;
    }
    return layout;
}

mr_layout mr_layout_dense(const mr_shape *shape)
{
    return mr_layout_ordered(shape, NULL);
}

void mr_layout_order(int *order, const mr_layout *layout, const mr_shape *shape)
{
    int64_t keys[MR_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        keys[axis] = shape->dims[axis] == 1 ? INT64_MAX : layout->strides[axis];
        int at = axis;
        for (; at > 0 && keys[order[at - 1]] < keys[axis]; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
}

bool mr_layout_equal(const mr_layout *a, const mr_layout *b, const mr_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return a->offset == b->offset;
}

bool mr_layout_is_dense(const mr_layout *layout, const mr_shape *shape)
{
    mr_layout dense = mr_layout_dense(shape);
    dense.offset = layout->offset;
    return mr_layout_equal(layout, &dense, shape);
}

bool mr_layout_stride(int64_t *stride, const mr_layout *layout, const mr_shape *shape,
                      const int *order, int from, int to, int64_t otherwise)
{
    *stride = otherwise;
    int64_t count = 1;
    for (int i = to - 1; i >= from; i--) {
        const int axis = order ? order[i] : i;
        if (shape->dims[axis] == 1)
            continue;
        if (count == 1)
            *stride = layout->strides[axis];
        else if (layout->strides[axis] != *stride * count)
            return false;
        count *= shape->dims[axis];
    }
    return true;
}

void mr_layout_broadcast(mr_layout *layout, const mr_shape *from, const mr_shape *to)
{
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        const int source = axis - (to->rank - from->rank);
        const bool repeated = source < 0 || from->dims[source] == 1;
        layout->strides[axis] = repeated ? 0 : layout->strides[source];
    }
}

/* NumPy's rule: axes are grouped until the old and the new group have the same count, and each old
 * group must be contiguous within itself. */
bool mr_layout_reshape(mr_layout *layout, const mr_shape *from, const mr_shape *to)
{
    mr_layout reshaped = {.offset = layout->offset};
    int old_axis = from->rank;
    int64_t left = 1; /* elements of the current old group that no new axis has taken */
    int64_t stride = 1;
    for (int axis = to->rank - 1; axis >= 0 && mr_shape_count(to) > 0; axis--) {
        int64_t dim = to->dims[axis];
        while (left % dim != 0) {
            if (from->dims[--old_axis] == 1)
                continue;
            if (left == 1)
                stride = layout->strides[old_axis];
            else if (layout->strides[old_axis] != stride * left)
                return false;
            left *= from->dims[old_axis];
        }
        reshaped.strides[axis] = stride;
        stride *= dim;
        left /= dim;
    }
    *layout = reshaped;
    return true;
}

mr_shape mr_layout_merge(mr_layout *merged, const mr_layout *layouts, int count,
                         const mr_shape *shape, const int *order)
{
    mr_shape result = {0};
    for (int k = 0; k < count; k++)
        merged[k].offset = layouts[k].offset;
    for (int i = 0; i < shape->rank; i++) {
        const int axis = order ? order[i] : i;
        int64_t size = shape->dims[axis];
        if (size == 1)
            continue;
        bool joins = result.rank > 0;
        for (int k = 0; k < count && joins; k++)
            joins = merged[k].strides[result.rank - 1] == layouts[k].strides[axis] * size;
        if (joins)
            size *= result.dims[--result.rank];
        for (int k = 0; k < count; k++)
            merged[k].strides[result.rank] = layouts[k].strides[axis];
        result.dims[result.rank++] = size;
    }
    return result;
}
