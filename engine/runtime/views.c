/* Giving tensors views, and telling a view's memory format from its strides. Axes of size 1 never
 * count, so an NHWC tensor of one pixel or channel is row-major too, and needs no copy either
 * way. */
#include "engine/runtime/program.h"

void mr_format_order(int *order, int rank, mr_memory_format format)
{
    for (int i = 0; i < rank; i++)
        order[i] = format == MR_ROW_MAJOR || i == 0 ? i : i == rank - 1 ? 1 : i + 1;
}

mr_layout mr_format_layout(const mr_shape *shape, mr_memory_format format)
{
    int order[MR_MAX_RANK] = {0};
    mr_format_order(order, shape->rank, format);
    return mr_layout_ordered(shape, order);
}

int64_t mr_pixel_stride(const mr_layout *layout, const mr_shape *shape)
{
    int order[MR_MAX_RANK] = {0};
    mr_format_order(order, shape->rank, MR_NHWC);
    const int64_t channels = shape->dims[1];
    int64_t stride;
    if (!mr_layout_stride(&stride, layout, shape, order, 0, shape->rank - 1, channels))
        return 0;
    return stride >= channels && (channels == 1 || layout->strides[1] == 1) ? stride : 0;
}

bool mr_is_only_nhwc(const mr_program *program, const mr_tensor *tensor)
{
    const mr_view *view = mr_plan_of(program, tensor)->view;
    const mr_shape *shape = &mr_value(program, tensor)->shape;
    return view && shape->rank >= 3 && mr_pixel_stride(&view->layout, shape) > 0 &&
           !mr_layout_is_dense(&view->layout, shape);
}

mr_view *mr_new_view(mr_program *program, const mr_tensor *tensor, mr_memory_format format)
{
    mr_view *view = mr_arena_alloc(&program->plan_arena, 1, sizeof *view);
    mr_buffer *buffer = mr_arena_alloc(&program->plan_arena, 1, sizeof *buffer);
    if (!view || !buffer)
        return NULL;
    *buffer = (mr_buffer){.tensor = tensor,
                          .first = -1,
                          .last = -1,
                          .block_plan = program->current,
                          .next = program->current->buffers};
    program->current->buffers = buffer;
    view->buffer = buffer;
    if (mr_is_planned(program, tensor)) {
        const mr_array *value = mr_value(program, tensor);
        buffer->size_bytes = mr_array_bytes(value);
        view->layout = mr_format_layout(&value->shape, format);
    }
    return view;
}

mr_view *mr_held_view(mr_program *program, const mr_tensor *tensor, mr_buffer_kind kind)
{
    mr_view *view = mr_new_view(program, tensor, MR_ROW_MAJOR);
    if (view) {
        view->buffer->kind = kind;
        view->buffer->holder = mr_value(program, tensor);
    }
    return view;
}

static mr_view *view_in_concat(mr_program *program, mr_tensor_plan *plan)
{
    mr_tensor_plan *parent = mr_plan_of(program, plan->concat_parent);
    if (!parent->concat_view)
        parent->concat_view = mr_new_view(program, plan->concat_parent, MR_NHWC);
    mr_view *view = parent->concat_view ? mr_arena_copy(&program->plan_arena, parent->concat_view,
                                                        sizeof *parent->concat_view)
                                        : NULL;
    if (view)
        view->layout.offset += plan->concat_channel;
    plan->in_concat = true;
    return view;
}

mr_view *mr_result_view(mr_program *program, const mr_tensor *tensor, mr_memory_format format)
{
    mr_tensor_plan *plan = mr_plan_of(program, tensor);
    plan->view = format == MR_NHWC && plan->concat_parent ? view_in_concat(program, plan)
                                                          : mr_new_view(program, tensor, format);
    return plan->view;
}

mr_view *mr_view_of(mr_program *program, const mr_tensor *tensor)
{
    mr_tensor_plan *plan = mr_plan_of(program, tensor);
    plan->pinned = plan->constant;
    if (!plan->view)
        plan->view = mr_held_view(program, tensor, MR_BUFFER_BORROWED);
    return plan->view;
}

mr_status mr_view_in_format(mr_view **out, mr_program *program, const mr_node *node,
                            const mr_tensor *tensor, mr_memory_format format, mr_error *err)
{
    mr_view *view = mr_view_of(program, tensor);
    if (!view)
        return mr_no_memory(err);
    const mr_array *value = mr_value(program, tensor);
    *out = view;
    if (format == MR_ROW_MAJOR && (view->buffer->holder == value || view->buffer->size_bytes == 0))
        return MR_OK;
    if (format == MR_ROW_MAJOR ? mr_layout_is_dense(&view->layout, &value->shape)
                               : mr_pixel_stride(&view->layout, &value->shape) > 0)
        return MR_OK;

    mr_view **copy = &mr_plan_of(program, tensor)->copies[format];
    /* One that a body has made is not there after it. */
    if (!*copy || !(*copy)->buffer->block_plan->open) {
        *copy = mr_new_view(program, tensor, format);
        if (!*copy)
            return mr_no_memory(err);
        MR_TRY(mr_add_copy(program, node, *copy, view, &value->shape, err));
    }
    *out = *copy;
    return MR_OK;
}

mr_address mr_use_view(mr_program *program, const mr_view *view)
{
    mr_buffer *buffer = view->buffer;
    /* From within a body, this is the step of the body's owner. */
    buffer->last = buffer->block_plan->count;
    if (buffer->first < 0)
        buffer->first = buffer->last;
    if (view->layout.offset == 0)
        return (mr_address){buffer, 0};
    const size_t element_bytes = mr_dtype_size(mr_value(program, buffer->tensor)->dtype);
    return (mr_address){buffer, view->layout.offset * (int64_t)element_bytes};
}
