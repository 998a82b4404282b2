#include "engine/op/sequence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"

void mr_shape_merge(mr_shape *shape, const mr_shape *other)
{
    if (shape->rank != other->rank)
        shape->rank = MR_UNKNOWN;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] != other->dims[i])
            shape->dims[i] = MR_UNKNOWN;
}

void mr_shape_insert_axis(mr_shape *shape, int axis, int64_t size)
{
    for (int i = shape->rank++; i > axis; i--)
        shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = size;
}

void mr_shape_remove_axis(mr_shape *shape, int axis)
{
    shape->rank--;
    for (int i = axis; i < shape->rank; i++)
        shape->dims[i] = shape->dims[i + 1];
}

mr_status mr_collector_begin(mr_collector *out, mr_dtype dtype, const mr_runtime *runtime,
                             mr_error *err)
{
    *out = (mr_collector){
        .sequence = {.kind = MR_SEQUENCE, .owned = true, .dtype = dtype, .shape.rank = MR_UNKNOWN},
        .capacity = 1,
        .room_bytes = runtime->memory_limit_bytes ? runtime->memory_limit_bytes : INT64_MAX};
    out->sequence.items = malloc(sizeof(mr_array));
    return out->sequence.items ? MR_OK : mr_no_memory(err);
}

/* Checks that an item may join the sequence, and makes room for it. */
static mr_status admit(mr_collector *collector, const mr_array *item, mr_error *err)
{
    mr_array *sequence = &collector->sequence;
    if (item->kind != MR_DENSE || !mr_dtype_in(item->dtype, MR_MOVABLE))
        return mr_fail(err, MR_UNSUPPORTED, "items that are %s", mr_array_label(item).text);
    if (sequence->item_count > 0 && item->dtype != sequence->dtype)
        return mr_fail(err, MR_INVALID, "an item of %s follows others of %s",
                       mr_dtype_name(item->dtype), mr_dtype_name(sequence->dtype));
    /* The list may be twice as long as needed, and malloc has its own overhead. */
    collector->room_bytes -= mr_array_bytes(item) + 3 * (int64_t)sizeof *item;
    if (collector->room_bytes < 0)
        return mr_fail(err, MR_LIMIT, "%" PRId64 " items such as %s are past the memory limit",
                       sequence->item_count + 1, mr_array_label(item).text);
    if (sequence->item_count == collector->capacity) {
        mr_array *items =
            reallocarray(sequence->items, (size_t)collector->capacity, 2 * sizeof *item);
        if (!items)
            return mr_no_memory(err);
        sequence->items = items;
        collector->capacity *= 2;
    }
    return MR_OK;
}

static void append(mr_array *sequence, const mr_array *item)
{
    if (sequence->item_count == 0)
        sequence->shape = item->shape;
    mr_shape_merge(&sequence->shape, &item->shape);
    sequence->dtype = item->dtype;
    sequence->items[sequence->item_count] = *item;
    sequence->items[sequence->item_count++].optional = false;
}

mr_status mr_collect(mr_collector *collector, mr_array *item, mr_error *err)
{
    const mr_status status = admit(collector, item, err);
    if (status == MR_OK) {
        append(&collector->sequence, item);
        item->owned = false;
    }
    mr_array_free(item);
    return status;
}

mr_status mr_collect_copy(mr_collector *collector, const mr_array *item, mr_error *err)
{
    mr_array copy;
    MR_TRY(admit(collector, item, err));
    MR_TRY(mr_array_clone(&copy, item, err));
    append(&collector->sequence, &copy);
    return MR_OK;
}

void mr_call_give(mr_call *call, int slot, mr_array *array)
{
    if (mr_call_output(call, slot)) {
        *call->out[slot] = *array;
        array->owned = false;
    }
    mr_array_free(array);
}

/* Copies the bytes of `part` to or from those of `whole` that begin `offset` bytes into each of its
 * `rows` rows. */
static void copy_part(const mr_array *whole, const mr_array *part, int64_t rows, int64_t offset,
                      bool into_whole)
{
    if (mr_array_bytes(part) == 0)
        return;
    const int64_t whole_row = mr_array_bytes(whole) / rows;
    const int64_t part_row = mr_array_bytes(part) / rows;
    for (int64_t i = 0; i < rows; i++) {
        char *in_whole = (char *)whole->data + i * whole_row + offset;
        char *in_part = (char *)part->data + i * part_row;
        memcpy(into_whole ? in_whole : in_part, into_whole ? in_part : in_whole, (size_t)part_row);
    }
}

mr_status mr_array_cut(mr_array *out, const mr_array *array, int axis, int64_t start,
                       int64_t length, mr_error *err)
{
    mr_shape shape = array->shape;
    shape.dims[axis] = length;
    MR_TRY(mr_array_new(out, array->dtype, &shape, err));
    if (mr_array_bytes(out) > 0) {
        const int64_t rows = mr_shape_product(&shape, 0, axis);
        copy_part(array, out, rows, start * (mr_array_bytes(out) / rows / length), false);
    }
    return MR_OK;
}

static mr_status joined_shape(mr_shape *shape, const mr_array *sequence, int axis, bool stack,
                              mr_error *err)
{
    const mr_shape *first = &sequence->items[0].shape;
    int64_t total = 0;
    for (int64_t i = 0; i < sequence->item_count; i++) {
        const mr_shape *item = &sequence->items[i].shape;
        *shape = *first;
        if (!stack && item->rank == first->rank)
            shape->dims[axis] = item->dims[axis];
        if (!mr_shape_same(shape, item) || !mr_add(&total, total, stack ? 1 : item->dims[axis]))
            return mr_fail(err, MR_INVALID,
                           "item 0 of shape %s and item %" PRId64 " of shape %s cannot be joined",
                           mr_shape_label(first).text, i, mr_shape_label(item).text);
    }
    *shape = *first;
    if (stack)
        mr_shape_insert_axis(shape, axis, total);
    shape->dims[axis] = total;
    return MR_OK;
}

mr_status mr_call_join(mr_call *call, int slot, const mr_array *sequence, int64_t axis, bool stack,
                       mr_error *err)
{
    mr_array *result = call->out[slot];
    const int rank = sequence->items[0].shape.rank + stack;
    if (rank > MR_MAX_RANK)
        return mr_fail(err, MR_LIMIT, "the result would have more than %d axes", MR_MAX_RANK);
    int at;
    MR_TRY(mr_axis(&at, axis, rank, err));
    MR_TRY(joined_shape(&result->shape, sequence, at, stack, err));
    result->dtype = sequence->items[0].dtype;
    if (!result->data)
        MR_TRY(mr_call_allocate(call, slot, err));

    const int64_t rows = mr_shape_product(&result->shape, 0, at);
    int64_t offset = 0;
    for (int64_t i = 0; rows > 0 && i < sequence->item_count; i++) {
        copy_part(result, &sequence->items[i], rows, offset, true);
        offset += mr_array_bytes(&sequence->items[i]) / rows;
    }
    return MR_OK;
}
