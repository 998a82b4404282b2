/* Strided layouts. The stride of an axis of size 1 is never followed, so it never counts here.
 *
 * An `order` lists axes from the outermost in memory to the innermost; NULL is row-major. */
#ifndef MR_ENGINE_GRAPH_LAYOUT_H
#define MR_ENGINE_GRAPH_LAYOUT_H

#include "engine/graph/array.h"

/* Where an array's elements are within a buffer, counted in elements. */
typedef struct mr_layout {
    int64_t offset;
    int64_t strides[MR_MAX_RANK];
} mr_layout;

/* The layout without gaps of a known shape: row-major, or with its axes in `order`. */
mr_layout mr_layout_dense(const mr_shape *shape);
mr_layout mr_layout_ordered(const mr_shape *shape, const int *order);

/* The axes by falling stride, after those of size 1. */
void mr_layout_order(int *order, const mr_layout *layout, const mr_shape *shape);

/* Whether two layouts give each position of `shape` the same address. */
bool mr_layout_equal(const mr_layout *a, const mr_layout *b, const mr_shape *shape);

/* Whether a layout is row-major and without gaps, at any offset. */
bool mr_layout_is_dense(const mr_layout *layout, const mr_shape *shape);

/* The one stride that steps through the axes `order[from, to)`, if there is one; `otherwise` if
 * those axes hold a single element. */
bool mr_layout_stride(int64_t *stride, const mr_layout *layout, const mr_shape *shape,
                      const int *order, int from, int to, int64_t otherwise);

/* Turns the layout of an array of shape `from` into one that repeats it to fill the shape `to`. */
void mr_layout_broadcast(mr_layout *layout, const mr_shape *from, const mr_shape *to);

/* The layout of the same elements under another shape of the same count, if strides can express
 * it. If not, `layout` is left alone. */
bool mr_layout_reshape(mr_layout *layout, const mr_shape *from, const mr_shape *to);

/* Describes `count` arrays of one shape, which is not empty, with as few axes as possible: puts
 * the axes in `order`, drops those of size 1, and merges neighbours where every layout allows.
 * Returns the shape that goes with the layouts `merged`. */
mr_shape mr_layout_merge(mr_layout *merged, const mr_layout *layouts, int count,
                         const mr_shape *shape, const int *order);

#endif
