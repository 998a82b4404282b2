/* Giving tensors places, and telling from its strides what form a place has. Axes of size 1 never
 * count, so an image of one pixel or one channel is dense as well, and needs no copy either way. */
#include "engine/runtime/program.h"

void mr_form_order(int *order, int rank, mr_memory_format form)
{
    for (int i = 0; i < rank; i++)
        order[i] = form == MR_FORM_DENSE || i == 0 ? i : i == rank - 1 ? 1 : i + 1;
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

mr_layout mr_ordered_layout(const mr_shape *shape, const int *order)
{
    mr_layout layout = {0};
    int64_t stride = mr_shape_count(shape) > 0;
    for (int i = shape->rank - 1; i >= 0; i--) {
        layout.strides[order[i]] = stride;
        stride *= shape->dims[order[i]];
    }
    return layout;
}

mr_layout mr_form_layout(const mr_shape *shape, mr_memory_format form)
{
    int order[MR_MAX_RANK] = {0};
    mr_form_order(order, shape->rank, form);
    return mr_ordered_layout(shape, order);
}

bool mr_single_stride(int64_t *stride, const mr_layout *layout, const mr_shape *shape,
                      const int *order, int from, int to, int64_t otherwise)
{
    *stride = otherwise;
    int64_t count = 1;
    for (int i = to - 1; i >= from; i--) {
        const int axis = order[i];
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

/* 0 if the layout is not that of an image. */
int64_t mr_pixel_stride(const mr_layout *layout, const mr_shape *shape)
{
    int order[MR_MAX_RANK] = {0};
    mr_form_order(order, shape->rank, MR_FORM_IMAGE);
    const int64_t channels = shape->dims[1];
    int64_t stride;
    if (!mr_single_stride(&stride, layout, shape, order, 0, shape->rank - 1, channels))
        return 0;
    return stride >= channels && (channels == 1 || layout->strides[1] == 1) ? stride : 0;
}

bool mr_is_in_form(const mr_layout *layout, const mr_shape *shape, mr_memory_format form)
{
    if (form == MR_FORM_IMAGE)
        return shape->rank >= 2 && mr_pixel_stride(layout, shape) > 0;
    int order[MR_MAX_RANK] = {0};
    mr_form_order(order, shape->rank, form);
    int64_t stride;
    return mr_single_stride(&stride, layout, shape, order, 0, shape->rank, 1) && stride == 1;
}

mr_view *mr_new_place(mr_program *program, const mr_tensor *tensor, mr_memory_format form)
{
    mr_view *place = mr_arena_alloc(&program->keep, 1, sizeof *place);
    mr_buffer *region = mr_arena_alloc(&program->keep, 1, sizeof *region);
    if (!place || !region)
        return NULL;
    *region = (mr_buffer){.tensor = tensor, .first = -1, .last = -1, .next = program->regions};
    program->regions = region;
    place->region = region;
    if (mr_is_planned(program, tensor)) {
        const mr_array *value = mr_value(program, tensor);
        region->size_bytes = mr_array_bytes(value);
        place->layout = mr_form_layout(&value->shape, form);
    }
    return place;
}

mr_view *mr_held_place(mr_program *program, const mr_tensor *tensor, mr_buffer_kind kind)
{
    mr_view *place = mr_new_place(program, tensor, MR_FORM_DENSE);
    if (place) {
        place->region->kind = kind;
        place->region->holder = mr_value(program, tensor);
    }
    return place;
}

static mr_view *place_at_home(mr_program *program, mr_tensor_plan *facts)
{
    mr_tensor_plan *home = mr_plan_of(program, facts->home);
    if (!home->hall)
        home->hall = mr_new_place(program, facts->home, MR_FORM_IMAGE);
    mr_view *place =
        home->hall ? mr_arena_copy(&program->keep, home->hall, sizeof *home->hall) : NULL;
    if (place)
        place->layout.offset += facts->home_channel;
    facts->at_home = true;
    return place;
}

mr_view *mr_place_result(mr_program *program, const mr_tensor *tensor, mr_memory_format form)
{
    mr_tensor_plan *facts = mr_plan_of(program, tensor);
    facts->place = form == MR_FORM_IMAGE && facts->home ? place_at_home(program, facts)
                                                        : mr_new_place(program, tensor, form);
    return facts->place;
}

mr_view *mr_place_of(mr_program *program, const mr_tensor *tensor)
{
    mr_tensor_plan *facts = mr_plan_of(program, tensor);
    facts->pinned = facts->constant;
    if (!facts->place)
        facts->place = mr_held_place(program, tensor, MR_BUFFER_BORROWED);
    return facts->place;
}

mr_status mr_place_in_form(mr_view **out, mr_program *program, const mr_node *node,
                           const mr_tensor *tensor, mr_memory_format form, mr_error *err)
{
    mr_view *place = mr_place_of(program, tensor);
    if (!place)
        return mr_no_memory(err);
    const mr_array *value = mr_value(program, tensor);
    *out = place;
    if (form == MR_FORM_DENSE && (place->region->holder == value || place->region->size_bytes == 0))
        return MR_OK;
    if (mr_is_in_form(&place->layout, &value->shape, form))
        return MR_OK;

    mr_view **copy = &mr_plan_of(program, tensor)->copies[form];
    if (!*copy) {
        *copy = mr_new_place(program, tensor, form);
        if (!*copy)
            return mr_no_memory(err);
        MR_TRY(mr_add_copy(program, node, *copy, place, &value->shape, err));
    }
    *out = *copy;
    return MR_OK;
}

mr_address mr_touch(mr_program *program, const mr_view *place)
{
    mr_buffer *region = place->region;
    if (region->first < 0)
        region->first = program->routine->count;
    region->last = program->routine->count;
    if (place->layout.offset == 0)
        return (mr_address){region, 0};
    const size_t element_bytes = mr_dtype_size(mr_value(program, region->tensor)->dtype);
    return (mr_address){region, place->layout.offset * (int64_t)element_bytes};
}
