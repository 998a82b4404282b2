/* The step that copies between views. Its axes are put in the order of the destination and merged
 * where possible, after which a change of memory format shows as a plain transpose. */
#include "engine/op/loops/copy.h"

#include "base/checked.h"
#include "engine/kernels/transpose.h"
#include "engine/runtime/program.h"

enum {
    TO,
    FROM
};

enum {
    /* A transpose of so few rows would leave most of a vector kernel's square empty. */
    MAX_INTERLEAVED_ROWS = 4,
    PIECE = 1024
};

typedef struct copy_work {
    mr_address addresses[2];
    mr_layout layouts[2];
    mr_shape shape;
    size_t element_bytes;
} copy_work;

static mr_status run_copy(void *context, mr_program *program, mr_error *err)
{
    (void)err;
    const copy_work *work = context;
    mr_loop_copy(program->runtime.pool, mr_at(work->addresses[TO]), &work->layouts[TO],
                 mr_at(work->addresses[FROM]), &work->layouts[FROM], &work->shape,
                 work->element_bytes);
    return MR_OK;
}

static mr_status run_transpose(void *context, mr_program *program, mr_error *err)
{
    (void)err;
    const copy_work *work = context;
    const int last = work->shape.rank - 1;
    mr_transpose(mr_at(work->addresses[TO]), work->layouts[TO].strides[last - 1],
                 mr_at(work->addresses[FROM]), work->layouts[FROM].strides[last],
                 last == 2 ? work->shape.dims[0] : 1, work->shape.dims[last],
                 work->shape.dims[last - 1], program->runtime.pool);
    return MR_OK;
}

/* Interleaves a few rows. Inlined with a constant `rows`, the blocks compile to shuffles. */
static inline __attribute__((always_inline)) void interleave(uint32_t *restrict to,
                                                             const uint32_t *restrict from,
                                                             int64_t row_stride, int rows,
                                                             int64_t count)
{
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 16
        for (int k = 0; k < 4 * rows; k++)
            to[i * rows + k] = from[k % rows * row_stride + i + k / rows];
    }
    for (; i < count; i++)
        for (int k = 0; k < rows; k++)
            to[i * rows + k] = from[k * row_stride + i];
}

static void interleave_pieces(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const copy_work *work = context;
    const int last = work->shape.rank - 1;
    const int64_t rows = work->shape.dims[last];
    const int64_t length = work->shape.dims[last - 1];
    const int64_t row_stride = work->layouts[FROM].strides[last];
    const int64_t pieces = mr_ceil_div(length, PIECE);
    for (int64_t matrix = begin / pieces; matrix * pieces < end; matrix++) {
        const int64_t first = mr_max(begin - matrix * pieces, 0) * PIECE;
        const int64_t count = mr_min((end - matrix * pieces) * PIECE, length) - first;
        uint32_t *to = (uint32_t *)mr_at(work->addresses[TO]) +
                       matrix * work->layouts[TO].strides[0] + first * rows;
        const uint32_t *from = (const uint32_t *)mr_at(work->addresses[FROM]) +
                               matrix * work->layouts[FROM].strides[0] + first;
        if (rows == 2)
            interleave(to, from, row_stride, 2, count);
        else if (rows == 3)
            interleave(to, from, row_stride, 3, count);
        else
            interleave(to, from, row_stride, 4, count);
    }
}

/* A channel shuffle, or NCHW to NHWC for a few channels. */
static mr_status run_interleave(void *context, mr_program *program, mr_error *err)
{
    (void)err;
    const copy_work *work = context;
    const int last = work->shape.rank - 1;
    const int64_t items =
        (last == 2 ? work->shape.dims[0] : 1) * mr_ceil_div(work->shape.dims[last - 1], PIECE);
    mr_pool_for(program->runtime.pool, items, 8 * mr_shape_count(&work->shape) / items,
                interleave_pieces, context);
    return MR_OK;
}

static bool is_transpose(const copy_work *work)
{
    const int last = work->shape.rank - 1;
    if (work->element_bytes != 4 || last < 1 || last > 2)
        return false;
    const int64_t *to = work->layouts[TO].strides;
    const int64_t *from = work->layouts[FROM].strides;
    const int64_t *dims = work->shape.dims;
    if (to[last] != 1 || from[last - 1] != 1 || from[last] < dims[last - 1])
        return false;
    return last == 1 || (to[0] == dims[1] * to[1] && from[0] == dims[2] * from[2]);
}

mr_status mr_add_copy(mr_program *program, const mr_node *node, const mr_view *to,
                      const mr_view *from, const mr_shape *shape, mr_error *err)
{
    copy_work *work = mr_arena_alloc(&program->plan_arena, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    work->addresses[TO] = mr_use_view(program, to);
    work->addresses[FROM] = mr_use_view(program, from);
    work->element_bytes = mr_dtype_size(mr_value(program, to->buffer->tensor)->dtype);
    int order[MR_MAX_RANK];
    mr_layout_order(order, &to->layout, shape);
    const mr_layout layouts[] = {[TO] = to->layout, [FROM] = from->layout};
    work->shape = mr_layout_merge(work->layouts, layouts, 2, shape, order);
    /* The addresses include the offsets. */
    work->layouts[TO].offset = work->layouts[FROM].offset = 0;
    mr_step step = {.node = node, .kernel = "copy", .run = run_copy, .work = work};
    if (is_transpose(work)) {
        const int last = work->shape.rank - 1;
        const int64_t rows = work->shape.dims[last];
        const bool interleaves =
            rows <= MAX_INTERLEAVED_ROWS && work->layouts[TO].strides[last - 1] == rows;
        step.kernel = "transpose";
        step.run = interleaves ? run_interleave : run_transpose;
    }
    return mr_add_step(program, &step, err);
}
