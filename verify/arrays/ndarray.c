#include "verify/arrays/ndarray.h"

#include <stdalign.h>

static mr_status read_ndarray(mr_array *out, const mr_ndarray *given, mr_error *err)
{
    static alignas(max_align_t) char no_elements;
    *out = (mr_array){.dtype = mr_dtype_from_name(given->dtype), .shape.rank = given->rank};
    if (!mr_dtype_in(out->dtype, MR_MOVABLE))
        return mr_fail(err, MR_INVALID, "its type %s is not one that can be passed", given->dtype);
    if (given->rank < 0 || given->rank > MR_MAX_RANK)
        return mr_fail(err, MR_INVALID, "its rank is %d, not 0 to %d", given->rank, MR_MAX_RANK);
    for (int axis = 0; axis < given->rank; axis++)
        out->shape.dims[axis] = given->dims[axis];
    const int64_t size_bytes = mr_array_bytes(out);
    if (size_bytes < 0 || (uint64_t)size_bytes != given->size_bytes)
        return mr_fail(err, MR_INVALID, "%zu bytes are not %s", given->size_bytes,
                       mr_array_label(out).text);
    out->data = size_bytes > 0 ? (void *)given->data : &no_elements;
    if (!out->data || (uintptr_t)out->data % mr_dtype_size(out->dtype) != 0)
        return mr_fail(err, MR_INVALID, "its data is missing, or not aligned for %s", given->dtype);
    return MR_OK;
}

mr_status mr_ndarrays_to_map(mr_tensor_map *out, const mr_ndarrays *arrays, mr_error *err)
{
    for (size_t i = 0; i < arrays->count; i++) {
        const char *name = arrays->items[i].name;
        mr_array array;
        const mr_status status = read_ndarray(&array, &arrays->items[i], err);
        if (status != MR_OK)
            return name ? mr_fail_in(err, status, "array '%s'", name)
                        : mr_fail_in(err, status, "array %zu", i);
        MR_TRY(mr_tensor_map_add(out, name ? name : "", &array, err));
    }
    return MR_OK;
}

mr_status mr_arrays_lend(mr_tensor_map *out, const mr_tensor_map *arrays, const mr_graph *graph,
                         mr_side side, mr_error *err)
{
    const mr_block *main = graph->main;
    mr_tensor *const *tensors = side == MR_INPUTS ? main->inputs : main->outputs;
    const size_t count = (size_t)(side == MR_INPUTS ? main->input_count : main->output_count);
    for (size_t i = 0; i < arrays->count; i++) {
        const mr_named_array *item = &arrays->items[i];
        if (!*item->name && i >= count)
            return mr_fail(err, MR_INVALID, "%zu arrays are given, but the model has %zu %s%s",
                           arrays->count, count, mr_side_name(side), count == 1 ? "" : "s");
        MR_TRY(mr_tensor_map_lend(out, *item->name ? item->name : tensors[i]->name, &item->array,
                                  err));
    }
    return MR_OK;
}

mr_ndarray mr_ndarray_of(const char *name, const mr_array *array)
{
    return (mr_ndarray){.name = name,
                        .dtype = mr_dtype_name(array->dtype),
                        .rank = array->shape.rank,
                        .dims = array->shape.dims,
                        .data = array->data,
                        .size_bytes = array->data ? (size_t)mr_array_bytes(array) : 0};
}

mr_status mr_ndarrays_from_map(mr_ndarrays *out, mr_arena *arena, const mr_tensor_map *arrays,
                               mr_error *err)
{
    mr_ndarray *items = mr_arena_alloc(arena, arrays->count, sizeof *items);
    if (!items)
        return mr_no_memory(err);
    *out = (mr_ndarrays){items, 0};
    for (size_t i = 0; i < arrays->count; i++) {
        const mr_named_array *item = &arrays->items[i];
        if (item->array.kind == MR_NOTHING)
            continue;
        if (item->array.kind != MR_DENSE || !mr_dtype_in(item->array.dtype, MR_MOVABLE))
            return mr_fail(err, MR_UNSUPPORTED,
                           "'%s' is %s, and only dense arrays of whole bytes are passed in memory",
                           item->name, mr_array_label(&item->array).text);
        items[out->count++] = mr_ndarray_of(item->name, &item->array);
    }
    return MR_OK;
}
