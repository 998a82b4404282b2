/* Walking several strided arrays of one shape in step, in row-major order. The other loops are
 * built on this. */
#ifndef MR_ENGINE_OP_LOOPS_WALK_H
#define MR_ENGINE_OP_LOOPS_WALK_H

#include "engine/op/op.h"

enum {
    MR_WALK_ARRAYS = 4
};

/* Axes of size 1 are dropped and neighbours merged where the strides allow, so that rows are as
 * long as they can be. Axis 0 is the innermost, and there is always one. */
typedef struct mr_walk {
    int rank;
    int64_t count;
    int64_t dims[MR_MAX_RANK];
    int64_t strides[MR_MAX_RANK][MR_WALK_ARRAYS];
    int64_t origins[MR_WALK_ARRAYS];
} mr_walk;

/* Visits the part of a walk between two positions, one row or part of a row at a time. */
typedef struct mr_cursor {
    int64_t length;                  /* of the current row */
    int64_t offsets[MR_WALK_ARRAYS]; /* of its first element in each array */
    int64_t left;
    int64_t index[MR_MAX_RANK];
} mr_cursor;

void mr_walk_init(mr_walk *walk, const mr_shape *shape, const mr_layout *layouts, int layout_count);

/* for (mr_cursor_start(&at, walk, begin, end); at.length > 0; mr_cursor_next(&at, walk)) */
void mr_cursor_start(mr_cursor *cursor, const mr_walk *walk, int64_t begin, int64_t end);
void mr_cursor_next(mr_cursor *cursor, const mr_walk *walk);

/* Steps an index through `rank` dims in row-major order. Returns false when it wraps to zeros. */
bool mr_index_next(int64_t *index, const int64_t *dims, int rank);

/* The address of an element of a dense array whose type is not packed. */
static inline void *mr_element(const mr_array *array, int64_t index)
{
    return (char *)array->data + index * (int64_t)mr_dtype_size(array->dtype);
}

#endif
