#include "repo/remote/version_map.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "repo/db.h"

static mr_version_slot *add_slot(mr_version_map *map, int64_t number, const char *digest,
                                 int64_t version_id)
{
    mr_arena *arena = &map->arena;
    mr_version_slot *slot = mr_arena_alloc(arena, 1, sizeof *slot);
    const char *key = mr_arena_format(arena, "%" PRId64 ":%s", number, digest);
    if (!slot || !key || !mr_arena_grow(arena, &map->slots, map->count, sizeof slot))
        return NULL;
    *slot = (mr_version_slot){number, key, version_id, false};
    return map->slots[map->count++] = slot;
}

static bool pair(mr_version_map *map, mr_version_slot *slot, const char *key)
{
    slot->key = key;
    slot->matched = true;
    return mr_map_put(&map->by_key, &map->arena, key, slot);
}

static bool match(mr_version_map *map, const char *key, bool by_digest_alone)
{
    for (size_t i = 0; *key && i < map->count && !mr_version_map_find(map, key); i++) {
        mr_version_slot *slot = map->slots[i];
        const bool same = by_digest_alone
                              ? strcmp(mr_key_digest(slot->key), mr_key_digest(key)) == 0
                              : strcmp(slot->key, key) == 0;
        if (same && !slot->matched)
            return pair(map, slot, key);
    }
    return true;
}

/* One digest may have several numbers, as when a model is rolled back, so versions that
 * agree in number too are paired first. */
mr_status mr_version_map_make(mr_version_map *out, mr_store *store, const mr_catalogue *catalogue,
                              const char *model, mr_error *err)
{
    *out = (mr_version_map){.model = model, .records = mr_catalogue_of(catalogue, model)};
    bool ok = true;
    mr_query q = mr_query_open(store,
                               "SELECT number, digest, v.id FROM version AS v"
                               " JOIN model AS m ON m.id = v.model_id WHERE m.name = ?1"
                               " UNION ALL SELECT number, digest, 0 FROM removed_version"
                               " WHERE name = ?1 ORDER BY 1",
                               MR_ARGS(mr_string(model)));
    while (ok && mr_query_next(&q))
        ok = add_slot(out, mr_column_int(&q, 0), mr_column_text(&q, 1), mr_column_int(&q, 2));
    MR_TRY(mr_query_close(&q, err));
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; ok && i < out->records.count; i++)
            ok = out->records.records[i].kind == MR_RECORD_EVENT ||
                 (match(out, out->records.records[i].family, round) &&
                  match(out, out->records.records[i].version, round));
    return ok ? MR_OK : mr_no_memory(err);
}

void mr_version_map_free(mr_version_map *map)
{
    mr_arena_free(&map->arena);
}

mr_version_slot *mr_version_map_find(const mr_version_map *map, const char *key)
{
    return mr_map_get(&map->by_key, key);
}

mr_version_slot *mr_version_map_at(const mr_version_map *map, int64_t number)
{
    for (size_t i = 0; i < map->count; i++)
        if (map->slots[i]->number == number)
            return map->slots[i];
    return NULL;
}

mr_status mr_version_map_add(mr_version_slot **out, mr_version_map *map, mr_store *store,
                             const char *key, mr_error *err)
{
    if ((*out = mr_version_map_find(map, key)))
        return MR_OK;
    int64_t number = mr_key_number(key);
    const bool taken = mr_version_map_at(map, number) != NULL;
    for (size_t i = 0; taken && i < map->count; i++)
        number = mr_max(number, map->slots[i]->number + 1);
    for (size_t i = 0; taken && i < map->records.count; i++)
        number = mr_max(number, mr_key_number(map->records.records[i].version) + 1);
    *out = add_slot(map, number, mr_key_digest(key), 0);
    if (!*out || !pair(map, *out, key))
        return mr_no_memory(err);
    return mr_db_run(
        store, "INSERT INTO removed_version (name, number, digest) VALUES (?1, ?2, ?3)",
        MR_ARGS(mr_string(map->model), mr_int(number), mr_string(mr_key_digest(key))), err);
}
