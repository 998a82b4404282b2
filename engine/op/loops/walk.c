/* See walk.h. */
#include "engine/op/loops/walk.h"

#include <string.h>

#include "base/checked.h"

mr_layout mr_layout_dense(const mr_shape *shape)
{
    mr_layout layout = {0};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        layout.strides[axis] = stride;
        /* Only an empty array can overflow here, and its strides are never followed. */
        if (!mr_mul(&stride, stride, shape->dims[axis]))
            stride = 0;
    }
    return layout;
}

void mr_layout_broadcast(mr_layout *layout, const mr_shape *from, const mr_shape *to)
{
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        const int source = axis - (to->rank - from->rank);
        const bool repeated = source < 0 || from->dims[source] == 1;
        layout->strides[axis] = repeated ? 0 : layout->strides[source];
    }
}

void mr_walk_init(mr_walk *walk, const mr_shape *shape, const mr_layout *layouts, int layout_count)
{
    *walk = (mr_walk){.count = mr_shape_count(shape), .dims = {1}};
    for (int k = 0; k < layout_count; k++)
        walk->origins[k] = layouts[k].offset;
    for (int axis = shape->rank - 1; axis >= 0 && walk->count > 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        const int last = walk->rank - 1;
        bool merges = last >= 0;
        for (int k = 0; k < layout_count && merges; k++)
            merges = layouts[k].strides[axis] == walk->strides[last][k] * walk->dims[last];
        if (merges) {
            walk->dims[last] *= shape->dims[axis];
            continue;
        }
        for (int k = 0; k < layout_count; k++)
            walk->strides[walk->rank][k] = layouts[k].strides[axis];
        walk->dims[walk->rank++] = shape->dims[axis];
    }
    if (walk->rank == 0)
        walk->rank = 1;
}

static void move(mr_cursor *cursor, const mr_walk *walk, int axis, int64_t steps)
{
    cursor->index[axis] += steps;
    for (int k = 0; k < MR_WALK_ARRAYS; k++)
        cursor->offsets[k] += steps * walk->strides[axis][k];
}

void mr_cursor_start(mr_cursor *cursor, const mr_walk *walk, int64_t begin, int64_t end)
{
    *cursor = (mr_cursor){.left = end - begin};
    memcpy(cursor->offsets, walk->origins, sizeof cursor->offsets);
    for (int axis = 0; axis < walk->rank && begin > 0; axis++) {
        move(cursor, walk, axis, begin % walk->dims[axis]);
        begin /= walk->dims[axis];
    }
    cursor->length = mr_min(cursor->left, walk->dims[0] - cursor->index[0]);
}

void mr_cursor_next(mr_cursor *cursor, const mr_walk *walk)
{
    cursor->left -= cursor->length;
    cursor->length = mr_min(cursor->left, walk->dims[0]);
    if (cursor->index[0] != 0)
        move(cursor, walk, 0, -cursor->index[0]);
    for (int axis = 1; axis < walk->rank; axis++) {
        if (cursor->index[axis] + 1 < walk->dims[axis]) {
            move(cursor, walk, axis, 1);
            return;
        }
        move(cursor, walk, axis, -cursor->index[axis]);
    }
}

bool mr_index_next(int64_t *index, const int64_t *dims, int rank)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < dims[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}
