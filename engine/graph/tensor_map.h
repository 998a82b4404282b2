/* A tensor map is an ordered set of named arrays: the inputs or outputs of a run. */
#ifndef MR_ENGINE_GRAPH_TENSOR_MAP_H
#define MR_ENGINE_GRAPH_TENSOR_MAP_H

#include "base/map.h"
#include "engine/graph/array.h"

typedef struct mr_named_array {
    const char *name;
    mr_array array;
} mr_named_array;

/* A zeroed map is empty. A name may repeat, as a graph's outputs may. */
typedef struct mr_tensor_map {
    mr_named_array *items;
    size_t count;
    mr_arena arena;
    mr_map positions; /* from a name to the size_t that says where it first stands */
} mr_tensor_map;

/* Copies the name and takes over `*array`, which is freed if the call fails. */
mr_status mr_tensor_map_add(mr_tensor_map *map, const char *name, mr_array *array, mr_error *err);

/* Adds a deep copy of `array`. */
mr_status mr_tensor_map_add_copy(mr_tensor_map *map, const char *name, const mr_array *array,
                                 mr_error *err);

/* Adds an array that stays its owner's. */
mr_status mr_tensor_map_lend(mr_tensor_map *map, const char *name, const mr_array *array,
                             mr_error *err);

/* The first array of that name, or NULL. */
const mr_array *mr_tensor_map_find(const mr_tensor_map *map, const char *name);

/* Frees all but the first `count` arrays. */
void mr_tensor_map_truncate(mr_tensor_map *map, size_t count);

void mr_tensor_map_free(mr_tensor_map *map);

#endif
