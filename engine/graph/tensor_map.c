#include "engine/graph/tensor_map.h"

/* Enters a name for the next item, unless an earlier one has it. */
static bool index_name(mr_tensor_map *map, const char *name)
{
    size_t *position = mr_map_get(&map->positions, name);
    if (position) {
        if (*position > map->count)
            *position = map->count;
        return true;
    }
    position = mr_arena_copy(&map->arena, &map->count, sizeof map->count);
    return position && mr_map_put(&map->positions, &map->arena, name, position);
}

mr_status mr_tensor_map_add(mr_tensor_map *map, const char *name, mr_array *array, mr_error *err)
{
    const char *copy = mr_arena_string(&map->arena, name);
    if (!copy || !mr_arena_grow(&map->arena, &map->items, map->count, sizeof *map->items) ||
        !index_name(map, copy)) {
        mr_array_free(array);
        return mr_no_memory(err);
    }
    map->items[map->count++] = (mr_named_array){copy, *array};
    array->owned = false;
    return MR_OK;
}

mr_status mr_tensor_map_add_copy(mr_tensor_map *map, const char *name, const mr_array *array,
                                 mr_error *err)
{
    mr_array copy;
    MR_TRY(mr_array_clone(&copy, array, err));
    return mr_tensor_map_add(map, name, &copy, err);
}

mr_status mr_tensor_map_lend(mr_tensor_map *map, const char *name, const mr_array *array,
                             mr_error *err)
{
    mr_array loan = *array;
    loan.owned = false;
    return mr_tensor_map_add(map, name, &loan, err);
}

const mr_array *mr_tensor_map_find(const mr_tensor_map *map, const char *name)
{
    const size_t *position = mr_map_get(&map->positions, name);
    return position && *position < map->count ? &map->items[*position].array : NULL;
}

void mr_tensor_map_truncate(mr_tensor_map *map, size_t count)
{
    while (map->count > count) {
        mr_named_array *last = &map->items[--map->count];
        size_t *position = mr_map_get(&map->positions, last->name);
        if (*position == map->count)
            *position = SIZE_MAX;
        mr_array_free(&last->array);
    }
}

void mr_tensor_map_free(mr_tensor_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        mr_array_free(&map->items[i].array);
    mr_arena_free(&map->arena);
    *map = (mr_tensor_map){0};
}
