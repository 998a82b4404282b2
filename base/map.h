/* A hash table from strings to pointers, living in an arena. */
#ifndef MR_BASE_MAP_H
#define MR_BASE_MAP_H

#include "base/arena.h"

/* A zeroed map is empty. */
typedef struct mr_map {
    struct mr_map_entry *entries;
    size_t capacity;
    size_t count;
} mr_map;

/* NULL if the key is absent. */
void *mr_map_get(const mr_map *map, const char *key);

/* Adds or replaces. The key is borrowed. Returns false when out of memory. */
bool mr_map_put(mr_map *map, mr_arena *arena, const char *key, void *value);

#endif
