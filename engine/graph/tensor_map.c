#include "engine/graph/tensor_map.h"

#include <string.h>

mr_status mr_tensor_map_add(mr_tensor_map *map, const char *name, mr_array *array, mr_error *err)
{
    const char *copy = mr_arena_string(&map->arena, name);
    if (!copy || !mr_arena_grow(&map->arena, &map->items, map->count, sizeof *map->items)) {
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

const mr_array *mr_tensor_map_find(const mr_tensor_map *map, const char *name)
{
    for (size_t i = 0; i < map->count; i++)
        if (strcmp(map->items[i].name, name) == 0)
            return &map->items[i].array;
    return NULL;
}

void mr_tensor_map_free(mr_tensor_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        mr_array_free(&map->items[i].array);
    mr_arena_free(&map->arena);
    *map = (mr_tensor_map){0};
}
