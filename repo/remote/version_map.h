/* Which of a model's versions here are which of a remote's. Numbers are given out by each store, so
 * two stores may use one number for different versions, or different numbers for one. */
#ifndef MR_REPO_REMOTE_VERSION_MAP_H
#define MR_REPO_REMOTE_VERSION_MAP_H

#include "repo/remote/catalogue.h"
#include "repo/store.h"

/* A number that this store has given out. */
typedef struct mr_version_slot {
    int64_t number;
    const char *key;    /* what the remote calls its version, or would */
    int64_t version_id; /* 0 if the version is removed, or not yet pulled */
    bool matched;       /* the remote knows the key */
} mr_version_slot;

typedef struct mr_roster {
    const char *model;
    mr_catalogue records; /* the remote's, of this model */
    mr_version_slot **places;
    size_t count;
    mr_map by_key;
    mr_arena arena;
} mr_roster;

/* Free the roster whether or not this succeeds. */
mr_status mr_roster_make(mr_roster *out, mr_store *store, const mr_catalogue *catalogue,
                         const char *model, mr_error *err);
void mr_roster_free(mr_roster *roster);

/* NULL if this store has no number for that key of the remote's, or has not given out the number.
 */
mr_version_slot *mr_roster_find(const mr_roster *roster, const char *key);
mr_version_slot *mr_roster_at(const mr_roster *roster, int64_t number);

/* Gives a key of the remote's a number here, unless it has one: its own if that was never used,
 * else the next. Until a version takes it, the number counts as removed. */
mr_status mr_roster_admit(mr_version_slot **out, mr_roster *roster, mr_store *store,
                          const char *key, mr_error *err);

#endif
