#include "repo/remote/version_map.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "repo/db.h"

static mr_version_slot *add_place(mr_roster *roster, int64_t number, const char *digest,
                                  int64_t version_id)
{
    mr_arena *arena = &roster->arena;
    mr_version_slot *place = mr_arena_alloc(arena, 1, sizeof *place);
    const char *key = mr_arena_format(arena, "%" PRId64 ":%s", number, digest);
    if (!place || !key || !mr_arena_grow(arena, &roster->places, roster->count, sizeof place))
        return NULL;
    *place = (mr_version_slot){number, key, version_id, false};
    return roster->places[roster->count++] = place;
}

static bool pair(mr_roster *roster, mr_version_slot *place, const char *key)
{
    place->key = key;
    place->matched = true;
    return mr_map_put(&roster->by_key, &roster->arena, key, place);
}

static bool match(mr_roster *roster, const char *key, bool by_digest_alone)
{
    for (size_t i = 0; *key && i < roster->count && !mr_roster_find(roster, key); i++) {
        mr_version_slot *place = roster->places[i];
        const bool same = by_digest_alone
                              ? strcmp(mr_key_digest(place->key), mr_key_digest(key)) == 0
                              : strcmp(place->key, key) == 0;
        if (same && !place->matched)
            return pair(roster, place, key);
    }
    return true;
}

/* One digest may stand under several numbers, as when a model is rolled back, so versions that
 * agree in number too are paired first. */
mr_status mr_roster_make(mr_roster *out, mr_store *store, const mr_catalogue *catalogue,
                         const char *model, mr_error *err)
{
    *out = (mr_roster){.model = model, .records = mr_catalogue_of(catalogue, model)};
    bool held = true;
    mr_query q = mr_query_open(store,
                               "SELECT number, digest, v.id FROM version AS v"
                               " JOIN model AS m ON m.id = v.model_id WHERE m.name = ?1"
                               " UNION ALL SELECT number, digest, 0 FROM removed_version"
                               " WHERE name = ?1 ORDER BY 1",
                               MR_ARGS(mr_string(model)));
    while (held && mr_query_next(&q))
        held = add_place(out, mr_column_int(&q, 0), mr_column_text(&q, 1), mr_column_int(&q, 2));
    MR_TRY(mr_query_close(&q, err));
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; held && i < out->records.count; i++)
            held = match(out, out->records.records[i].family, round) &&
                   match(out, out->records.records[i].version, round);
    return held ? MR_OK : mr_no_memory(err);
}

void mr_roster_free(mr_roster *roster)
{
    mr_arena_free(&roster->arena);
}

mr_version_slot *mr_roster_find(const mr_roster *roster, const char *key)
{
    return mr_map_get(&roster->by_key, key);
}

mr_version_slot *mr_roster_at(const mr_roster *roster, int64_t number)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->places[i]->number == number)
            return roster->places[i];
    return NULL;
}

mr_status mr_roster_admit(mr_version_slot **out, mr_roster *roster, mr_store *store,
                          const char *key, mr_error *err)
{
    if ((*out = mr_roster_find(roster, key)))
        return MR_OK;
    int64_t number = mr_key_number(key);
    const bool taken = mr_roster_at(roster, number) != NULL;
    for (size_t i = 0; taken && i < roster->count; i++)
        number = mr_max(number, roster->places[i]->number + 1);
    *out = add_place(roster, number, mr_key_digest(key), 0);
    if (!*out || !pair(roster, *out, key))
        return mr_no_memory(err);
    return mr_db_run(
        store, "INSERT INTO removed_version (name, number, digest) VALUES (?1, ?2, ?3)",
        MR_ARGS(mr_string(roster->model), mr_int(number), mr_string(mr_key_digest(key))), err);
}
