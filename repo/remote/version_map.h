/* Maps a model's local version numbers to a remote's keys. Each store assigns its own numbers, so
 * two stores may use one number for different versions, or different numbers for one. */
#ifndef MR_REPO_REMOTE_VERSION_MAP_H
#define MR_REPO_REMOTE_VERSION_MAP_H

#include "repo/remote/catalogue.h"
#include "repo/store.h"

/* A version number that this store has assigned. */
typedef struct mr_version_slot {
    int64_t number;
    const char *key;    /* the remote's key for it, or the one that a push would give it */
    int64_t version_id; /* 0 if the version is removed, or not yet pulled */
    bool matched;       /* the remote knows the key */
} mr_version_slot;

typedef struct mr_version_map {
    const char *model;
    mr_catalogue records; /* the remote's, of this model */
    mr_version_slot **slots;
    size_t count;
    mr_map by_key;
    mr_arena arena;
} mr_version_map;

/* Free the map whether or not this succeeds. */
mr_status mr_version_map_make(mr_version_map *out, mr_store *store, const mr_catalogue *catalogue,
                              const char *model, mr_error *err);
void mr_version_map_free(mr_version_map *map);

/* By the remote's key, and by local number. NULL if there is no such slot. */
mr_version_slot *mr_version_map_find(const mr_version_map *map, const char *key);
mr_version_slot *mr_version_map_at(const mr_version_map *map, int64_t number);

/* Assigns a local number to a remote key that has none: the key's own number if that was never
 * used, else the next that is free both here and on the remote, so that it displaces no other.
 * Until a version takes it, the number counts as removed. */
mr_status mr_version_map_add(mr_version_slot **out, mr_version_map *map, mr_store *store,
                             const char *key, mr_error *err);

#endif
