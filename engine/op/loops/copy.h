/* Copying between strided arrays: the loop of every operator that only moves elements. */
#ifndef MR_ENGINE_OP_LOOPS_COPY_H
#define MR_ENGINE_OP_LOOPS_COPY_H

#include "engine/op/loops/walk.h"

/* Copies the elements of `shape`, each of 1, 2, 4 or 8 bytes. Strides may be zero or negative,
 * and a NULL layout is dense. The two must not overlap. */
void mr_loop_copy(mr_pool *pool, void *to, const mr_layout *to_layout, const void *from,
                  const mr_layout *from_layout, const mr_shape *shape, size_t element_bytes);

/* Sets every element of a dense array to the one at `element`. */
void mr_loop_fill(mr_pool *pool, const mr_array *array, const void *element);

/* Copies all the bytes of `from` into `to`, unless they are the same memory. */
void mr_loop_copy_all(mr_pool *pool, const mr_array *to, const mr_array *from);

/* Converts the elements of `from` to the type of `to`. */
void mr_loop_convert(mr_pool *pool, const mr_array *to, const mr_array *from);

/* Copies `count` elements that are `to_step` and `from_step` elements apart. */
void mr_copy_row(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count,
                 size_t element_bytes);

#endif
