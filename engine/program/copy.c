/* The step that copies between places. Its axes are put in the order of the destination and merged
 * where possible, after which a change of form shows as a plain transpose. */
#include "engine/loops/copy.h"
#include "engine/kernels/transpose.h"
#include "engine/program/program.h"

enum {
    TO,
    FROM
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

static void arrange(copy_work *work, const mr_layout *to, const mr_layout *from,
                    const mr_shape *shape)
{
    int order[MR_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        int at = axis;
        for (; at > 0 && to->strides[order[at - 1]] < to->strides[axis]; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
    int last = -1;
    for (int i = 0; i < shape->rank; i++) {
        const int axis = order[i];
        const int64_t size = shape->dims[axis];
        if (size == 1)
            continue;
        if (last >= 0 && work->layouts[TO].strides[last] == to->strides[axis] * size &&
            work->layouts[FROM].strides[last] == from->strides[axis] * size)
            work->shape.dims[last] *= size;
        else
            work->shape.dims[++last] = size;
        work->layouts[TO].strides[last] = to->strides[axis];
        work->layouts[FROM].strides[last] = from->strides[axis];
    }
    work->shape.rank = last + 1;
}

mr_status mr_add_copy(mr_program *program, const mr_node *node, const mr_place *to,
                      const mr_place *from, const mr_shape *shape, mr_error *err)
{
    copy_work *work = mr_arena_alloc(&program->keep, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    work->addresses[TO] = mr_touch(program, to);
    work->addresses[FROM] = mr_touch(program, from);
    work->element_bytes = mr_dtype_size(mr_value(program, to->region->tensor)->dtype);
    arrange(work, &to->layout, &from->layout, shape);
    mr_step step = {.node = node, .kernel = "copy", .run = run_copy, .work = work};
    if (is_transpose(work)) {
        step.kernel = "transpose";
        step.run = run_transpose;
    }
    return mr_add_step(program, &step, err);
}
