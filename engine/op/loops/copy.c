/* Rows are copied whole where both sides are contiguous. Where the source is contiguous along
 * another axis than the destination, the copy goes by tiles, so that both stay in the cache. */
#include "engine/op/loops/copy.h"

#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/transpose.h"

enum {
    TO,
    FROM
};

enum {
    BLOCK = 1024,
    TILE = 32
};

typedef struct job {
    mr_walk walk;
    char *to;
    const char *from;
    int64_t size;
    /* For tiles: `walk` then goes over bands of a matrix that is `height` by `width` in `to`. */
    int64_t width;
    int64_t height;
    int64_t to_pitch;
    int64_t from_pitch;
} job;

/* Inlined with a constant size, each memcpy becomes one move. */
static inline void copy_each(char *restrict to, int64_t to_step, const char *restrict from,
                             int64_t from_step, int64_t count, int64_t size)
{
    if (to_step == 1 && from_step == 0) {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, from, (size_t)size);
    } else {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
    }
}

void mr_copy_row(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count,
                 size_t element_bytes)
{
    if (to_step == 1 && from_step == 1 && count > 2)
        memcpy(to, from, (size_t)count * element_bytes);
    else if (element_bytes == 4)
        copy_each(to, to_step, from, from_step, count, 4);
    else if (element_bytes == 8)
        copy_each(to, to_step, from, from_step, count, 8);
    else if (element_bytes == 2)
        copy_each(to, to_step, from, from_step, count, 2);
    else
        copy_each(to, to_step, from, from_step, count, 1);
}

static void copy_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const job *work = context;
    const mr_walk *walk = &work->walk;
    mr_cursor at;
    mr_cursor_start(&at, walk, begin * BLOCK, mr_min(end * BLOCK, walk->count));
    for (; at.length > 0; mr_cursor_next(&at, walk)) {
        mr_copy_row(work->to + at.offsets[TO] * work->size, walk->strides[0][TO],
                    work->from + at.offsets[FROM] * work->size, walk->strides[0][FROM], at.length,
                    (size_t)work->size);
    }
}

static void transpose_band(const job *work, char *to, const char *from, int64_t rows)
{
    const int64_t size = work->size;
    if (size == 4 && work->to_pitch > 0) {
        mr_transpose(to, work->to_pitch, from, work->from_pitch, 1, work->width, rows, NULL);
        return;
    }
    if (work->width < rows) {
        for (int64_t x = 0; x < work->width; x++)
            mr_copy_row(to + x * size, work->to_pitch, from + x * work->from_pitch * size, 1, rows,
                        (size_t)size);
        return;
    }
    for (int64_t x = 0; x < work->width; x += TILE) {
        for (int64_t y = 0; y < rows; y++)
            mr_copy_row(to + (y * work->to_pitch + x) * size, 1,
                        from + (x * work->from_pitch + y) * size, work->from_pitch,
                        mr_min(TILE, work->width - x), (size_t)size);
    }
}

static void copy_bands(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const job *work = context;
    for (int64_t band = begin; band < end; band++) {
        mr_cursor at;
        mr_cursor_start(&at, &work->walk, band, band + 1);
        transpose_band(work, work->to + at.offsets[TO] * work->size,
                       work->from + at.offsets[FROM] * work->size,
                       mr_min(TILE, work->height - at.index[0] * TILE));
    }
}

/* If the copy is a batch of transposes, makes the walk go over their bands. */
static bool cut_into_bands(job *work)
{
    mr_walk *walk = &work->walk;
    int axis = 1;
    while (axis < walk->rank && walk->strides[axis][FROM] != 1)
        axis++;
    if (axis == walk->rank || walk->strides[0][TO] != 1 || walk->strides[0][FROM] <= 1 ||
        walk->dims[0] * walk->dims[axis] < TILE)
        return false;
    work->width = walk->dims[0];
    work->height = walk->dims[axis];
    work->to_pitch = walk->strides[axis][TO];
    work->from_pitch = walk->strides[0][FROM];
    walk->dims[axis] = 1;
    walk->dims[0] = mr_ceil_div(work->height, TILE);
    walk->strides[0][TO] = work->to_pitch * TILE;
    walk->strides[0][FROM] = TILE;
    walk->count = walk->count / (work->width * work->height) * walk->dims[0];
    return true;
}

void mr_loop_copy(mr_pool *pool, void *to, const mr_layout *to_layout, const void *from,
                  const mr_layout *from_layout, const mr_shape *shape, size_t element_bytes)
{
    const mr_layout layouts[] = {[TO] = to_layout ? *to_layout : mr_layout_dense(shape),
                                 [FROM] = from_layout ? *from_layout : mr_layout_dense(shape)};
    job work = {.to = to, .from = from, .size = (int64_t)element_bytes};
    mr_walk_init(&work.walk, shape, layouts, 2);
    if (cut_into_bands(&work))
        mr_pool_for(pool, work.walk.count, work.width * TILE * work.size, copy_bands, &work);
    else
        mr_pool_for(pool, mr_ceil_div(work.walk.count, BLOCK), BLOCK * work.size, copy_blocks,
                    &work);
}

void mr_loop_fill(mr_pool *pool, const mr_array *array, const void *element)
{
    const mr_layout repeat = {0};
    mr_loop_copy(pool, array->data, NULL, element, &repeat, &array->shape,
                 mr_dtype_size(array->dtype));
}

void mr_loop_copy_all(mr_pool *pool, const mr_array *to, const mr_array *from)
{
    const mr_shape bytes = {1, {mr_array_bytes(from)}};
    if (to->data != from->data)
        mr_loop_copy(pool, to->data, NULL, from->data, NULL, &bytes, 1);
}

/* A block starts on a whole byte even if the type is packed. */
static void convert_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const mr_array *to = ((const mr_array **)context)[TO];
    const mr_array *from = ((const mr_array **)context)[FROM];
    const int64_t first = begin * BLOCK;
    mr_convert((char *)to->data + first / 8 * mr_dtype_bits(to->dtype), to->dtype,
               (const char *)from->data + first / 8 * mr_dtype_bits(from->dtype), from->dtype,
               mr_min(end * BLOCK, mr_shape_count(&from->shape)) - first);
}

void mr_loop_convert(mr_pool *pool, const mr_array *to, const mr_array *from)
{
    const mr_array *arrays[] = {[TO] = to, [FROM] = from};
    mr_pool_for(pool, mr_ceil_div(mr_shape_count(&from->shape), BLOCK), (int64_t)16 * BLOCK,
                convert_blocks, (void *)arrays);
}
