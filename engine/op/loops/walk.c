/* See walk.h. */
#include "engine/op/loops/walk.h"

#include <string.h>

#include "base/checked.h"

void mr_walk_init(mr_walk *walk, const mr_shape *shape, const mr_layout *layouts, int layout_count)
{
    *walk = (mr_walk){.rank = 1, .count = mr_shape_count(shape), .dims = {1}};
    for (int k = 0; k < layout_count; k++)
        walk->origins[k] = layouts[k].offset;
    if (walk->count <= 1)
        return;
    mr_layout merged[MR_WALK_ARRAYS];
    const mr_shape sizes = mr_layout_merge(merged, layouts, layout_count, shape, NULL);
    walk->rank = sizes.rank;
    for (int axis = 0; axis < sizes.rank; axis++) {
        walk->dims[axis] = sizes.dims[sizes.rank - 1 - axis];
        for (int k = 0; k < layout_count; k++)
            walk->strides[axis][k] = merged[k].strides[sizes.rank - 1 - axis];
    }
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
