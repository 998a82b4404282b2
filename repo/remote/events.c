#include "repo/remote/events.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "gen/sql.h"
#include "repo/db.h"

static const int64_t max_count = 999999999999; /* of a place's 12 digits */

/* The remote's events, as the scripts of sql/history/ take them. */
typedef struct event_list {
    const mr_version_map *map;
    json_t *rows;
    mr_map places; /* by the key of each version that the remote has */
    mr_arena arena;
} event_list;

/* The map pairs only keys of which the remote has a version, a case or a tag. */
static int64_t number_here(const mr_version_map *map, const char *key)
{
    const mr_version_slot *slot = mr_version_map_find(map, key);
    slot = slot ? slot : mr_version_map_at(map, mr_key_number(key));
    return slot && strcmp(slot->key, key) == 0 ? slot->number : 0;
}

static bool add_row(event_list *list, const mr_catalogue_record *event, bool guessed)
{
    json_t *row = json_pack("[I sss bb]", (json_int_t)number_here(list->map, event->version),
                            event->name, event->after, event->time, guessed,
                            mr_map_get(&list->places, event->version) != NULL);
    return json_array_append_new(list->rows, row) == 0;
}

/* Of the versions with the highest number below this one's, one of its family, else the oldest. */
static const mr_catalogue_record *predecessor(const mr_catalogue_record *first,
                                              const mr_catalogue_record *version)
{
    const mr_catalogue_record *found = NULL;
    for (const mr_catalogue_record *at = version; at > first;) {
        const int64_t number = mr_key_number((--at)->version);
        if (found && number < mr_key_number(found->version))
            break;
        if (number < mr_key_number(version->version) &&
            !(found && strcmp(found->family, version->family) == 0))
            found = at;
    }
    return found;
}

/* Release 0.1.0 pushes no events. All stores guess the same one from the remote's keys, by the rule
 * with which sql/migrations/002.sql reads a store's numbers. */
static bool add_version(event_list *list, const mr_catalogue_record *version)
{
    if (*version->name)
        return mr_map_put(&list->places, &list->arena, version->version, (char *)version->name);
    const mr_catalogue_record *before = predecessor(list->map->records.records, version);
    const char *follows = before ? mr_map_get(&list->places, before->version) : "";
    const int64_t number = mr_min(mr_key_number(version->version), max_count);
    const bool same_family = before && strcmp(before->family, version->family) == 0;
    const int64_t generation = same_family ? strtoll(follows, NULL, 10) : number;
    char *guess =
        mr_arena_format(&list->arena, "%012" PRId64 ".%.12s.%012" PRId64 ".%.12s", generation,
                        mr_key_digest(version->family), mr_max(number - generation, same_family),
                        mr_key_digest(version->version));
    const mr_catalogue_record event = {
        .name = guess, .version = version->version, .after = follows, .time = version->time};
    return guess && mr_map_put(&list->places, &list->arena, version->version, guess) &&
           add_row(list, &event, true);
}

/* The caller frees `*json`. A catalogue has its versions first. */
static mr_status list_events(char **json, const mr_version_map *map, mr_error *err)
{
    event_list list = {.map = map, .rows = json_array()};
    bool ok = list.rows != NULL;
    for (size_t i = 0; ok && i < map->records.count; i++) {
        const mr_catalogue_record *record = &map->records.records[i];
        if (record->kind == MR_RECORD_VERSION)
            ok = add_version(&list, record);
        else if (record->kind == MR_RECORD_EVENT)
            ok = add_row(&list, record, false);
    }
    *json = ok ? json_dumps(list.rows, JSON_COMPACT) : NULL;
    json_decref(list.rows);
    mr_arena_free(&list.arena);
    return *json ? MR_OK : mr_no_memory(err);
}

mr_status mr_events_push(mr_catalogue *entry, mr_store *store, const mr_version_map *map,
                         mr_error *err)
{
    char *theirs = NULL;
    MR_TRY(list_events(&theirs, map, err));
    mr_status status = MR_OK;
    mr_query q = mr_query_open(store, mr_sql_history_push,
                               MR_ARGS(mr_string(map->model), mr_string(theirs)));
    while (status == MR_OK && mr_query_next(&q)) {
        const mr_version_slot *slot = mr_version_map_at(map, mr_column_int(&q, 0));
        const mr_catalogue_record event = {.kind = MR_RECORD_EVENT,
                                           .model = map->model,
                                           .version = slot ? slot->key : "",
                                           .name = mr_column_text(&q, 1),
                                           .after = mr_column_text(&q, 2),
                                           .time = mr_column_text(&q, 3)};
        status = mr_catalogue_add(entry, &event, err);
    }
    status = mr_query_finish(&q, status, err);
    free(theirs);
    return status;
}

mr_status mr_events_pull(mr_store *store, const mr_version_map *map, mr_error *err)
{
    char *theirs = NULL;
    MR_TRY(list_events(&theirs, map, err));
    const mr_status status = mr_db_run(store, mr_sql_history_pull,
                                       MR_ARGS(mr_string(map->model), mr_string(theirs)), err);
    free(theirs);
    return status;
}

static void add_head(mr_text *out, const char *model, mr_query *row)
{
    if (mr_column_is_null(row, 1))
        mr_text_format(out, "%s (not pulled yet)", mr_column_text(row, 0));
    else
        mr_text_format(out, "%s:%" PRId64 " (%s)", model, mr_column_int(row, 1),
                       mr_column_text(row, 0));
}

mr_status mr_events_report_fork(mr_exchange *x, const mr_version_map *map, mr_error *err)
{
    char *theirs = NULL;
    MR_TRY(list_events(&theirs, map, err));
    mr_text latest = {0};
    mr_text others = {0};
    mr_query q = mr_query_open(x->store, mr_sql_history_heads,
                               MR_ARGS(mr_string(map->model), mr_string(theirs)));
    for (bool first = true; mr_query_next(&q); first = false) {
        mr_text_add(&others, others.size ? " or " : "");
        add_head(first ? &latest : &others, map->model, &q);
    }
    if (others.size > 0)
        mr_text_format(&x->forks,
                       "the history of %s has forked: %s becomes the latest in each store that "
                       "pulls, but was made without knowledge of %s. To settle it, pull, then "
                       "push the version to keep with --latest.\n",
                       map->model, mr_text_string(&latest), others.bytes);
    x->forks.failed |= latest.failed || others.failed;
    mr_text_free(&latest);
    mr_text_free(&others);
    const mr_status status = mr_query_close(&q, err);
    free(theirs);
    return status;
}
