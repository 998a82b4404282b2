/* Open addressing with linear probing, at most half full. */
#include "base/map.h"

#include <stdint.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct mr_map_entry {
    const char *key;
    void *value;
    uint64_t hash;
} entry;

/* The seed is an address, which differs from run to run, so that no file can hold a set of names
 * that all collide. Nothing depends on the order of entries. */
static uint64_t hash_of(const char *key)
{
    static const char anchor = 0;
    return XXH64(key, strlen(key), (uintptr_t)&anchor);
}

static entry *slot_for(const mr_map *map, const char *key, uint64_t hash)
{
    for (size_t at = (size_t)hash;; at++) {
        entry *e = &map->entries[at & (map->capacity - 1)];
        if (!e->key || (e->hash == hash && strcmp(e->key, key) == 0))
            return e;
    }
}

static bool enlarge(mr_map *map, mr_arena *arena)
{
    mr_map larger = {.capacity = map->capacity ? 2 * map->capacity : 16, .count = map->count};
    larger.entries = mr_arena_alloc(arena, larger.capacity, sizeof(entry));
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const entry *e = &map->entries[i];
        if (e->key)
            *slot_for(&larger, e->key, e->hash) = *e;
    }
    *map = larger;
    return true;
}

void *mr_map_get(const mr_map *map, const char *key)
{
    return map->count ? slot_for(map, key, hash_of(key))->value : NULL;
}

bool mr_map_put(mr_map *map, mr_arena *arena, const char *key, void *value)
{
    if (2 * (map->count + 1) > map->capacity && !enlarge(map, arena))
        return false;
    const uint64_t hash = hash_of(key);
    entry *e = slot_for(map, key, hash);
    map->count += e->key == NULL;
    *e = (entry){key, value, hash};
    return true;
}
