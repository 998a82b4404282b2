/* A push sends objects first and one entry last, so that readers see nothing until all is there. A
 * push that was cut short has left objects, which the next one finds and does not send again. */
#include <inttypes.h>
#include <string.h>

#include "gen/sql.h"
#include "repo/cases.h"
#include "repo/db.h"
#include "repo/history.h"
#include "repo/remote/events.h"
#include "repo/remote/packed_rows.h"
#include "repo/remote/refs.h"
#include "repo/version.h"

typedef struct pusher {
    mr_exchange *x;
    mr_catalogue entry;
    mr_transfer objects;
    mr_listing present;
    mr_map models; /* by name, one selection of each */
    mr_arena arena;
} pusher;

/* Some versions of one model: that with `number`, or with 0 all. */
typedef struct selection {
    mr_version version;
    int64_t number;
} selection;

static bool holds(const mr_catalogue *catalogue, const mr_catalogue_record *record)
{
    for (size_t i = 0; i < catalogue->count; i++) {
        const mr_catalogue_record *other = &catalogue->records[i];
        if (other->kind == record->kind && strcmp(other->model, record->model) == 0 &&
            strcmp(other->version, record->version) == 0 &&
            (record->kind == MR_RECORD_VERSION ||
             (strcmp(other->value, record->value) == 0 && strcmp(other->time, record->time) == 0)))
            return true;
    }
    return false;
}

/* Nothing is ever deleted from a remote, so a damaged row there would fail every later pull. */
static mr_status check_rows(mr_store *store, const mr_catalogue_record *record, int64_t id,
                            mr_error *err)
{
    if (record->kind == MR_RECORD_VERSION) {
        mr_source source;
        MR_TRY(mr_version_source(&source, store, id, err));
        mr_source_close(&source);
        return MR_OK;
    }
    mr_hex digest;
    MR_TRY(mr_recording_digest(digest, store, id, err));
    if (strcmp(digest, record->value) != 0)
        return mr_fail(err, MR_DAMAGED, "case '%s' of %s:%" PRId64 " is damaged in this store",
                       record->name, record->model, mr_key_number(record->version));
    return MR_OK;
}

/* Objects of records that the remote already has are offered too, to restore any that it lost. */
static mr_status offer(pusher *p, const mr_version_map *map, mr_catalogue_record *record,
                       int64_t id, mr_error *err)
{
    const char *script =
        record->kind == MR_RECORD_VERSION ? mr_sql_remote_version : mr_sql_remote_recording;
    mr_text rows = {0};
    mr_status status = mr_rows_pack(&rows, p->x->store, script, id, err);
    const mr_bytes packed = {mr_text_string(&rows), rows.size};
    if (status == MR_OK)
        status = mr_rows_contents(&p->objects, true, packed, p->x->store, err);

    mr_hex name;
    mr_hex_of(name, packed.bytes, packed.size);
    bool wanted = !holds(&map->records, record) && !holds(&p->entry, record);
    record->packed = name;
    record->packed_bytes = (int64_t)packed.size;
    if (status == MR_OK && wanted)
        status = check_rows(p->x->store, record, id, err);
    if (status == MR_OK && wanted)
        status = mr_catalogue_add(&p->entry, record, err);
    for (size_t i = 0; i < map->records.count; i++)
        wanted |= strcmp(map->records.records[i].packed, name) == 0;
    mr_object *object = NULL;
    if (status == MR_OK && wanted)
        status = mr_transfer_add(&object, &p->objects, name, record->packed_bytes, err);
    if (object && !(object->bytes.memory = mr_arena_copy(&p->arena, packed.bytes, packed.size)))
        status = mr_no_memory(err);
    mr_text_free(&rows);
    return status;
}

/* The row has the id, the version's number, the family's, the time, a name or a place, and a
 * digest. */
static mr_status offer_row(pusher *p, const mr_version_map *map, mr_record_kind kind, mr_query *row,
                           mr_error *err)
{
    const mr_version_slot *version = mr_version_map_at(map, mr_column_int(row, 1));
    const mr_version_slot *family = mr_version_map_at(map, mr_column_int(row, 2));
    if (!version || !family)
        return mr_fail(err, MR_DAMAGED, "the store has lost track of a version of %s", map->model);
    mr_catalogue_record record = {.kind = kind,
                                  .model = map->model,
                                  .version = version->key,
                                  .family = family->key,
                                  .time = mr_column_text(row, 3),
                                  .name = mr_column_text(row, 4),
                                  .value = mr_column_text(row, 5)};
    if (kind == MR_RECORD_CASE)
        MR_TRY(mr_recording_has_settings(&record.has_settings, p->x->store, mr_column_int(row, 0),
                                         err));
    return offer(p, map, &record, mr_column_int(row, 0), err);
}

static mr_status offer_rows(pusher *p, const mr_version_map *map, mr_record_kind kind,
                            const selection *chosen, mr_error *err)
{
    static const char *const queries[] = {
        [MR_RECORD_VERSION] = "SELECT id, number, family, created_at, substr(rank, -51), ''"
                              " FROM ranked_version"
                              " WHERE model_id = ?1 AND ?2 IN (0, number) ORDER BY number",
        [MR_RECORD_CASE] =
            "SELECT id, version, family, recorded_at, name, digest FROM recording"
            " WHERE model_id = ?1 AND (?2 = 0 OR family <= ?3 OR family IN"
            " (SELECT number FROM ranked_event JOIN model USING (name) WHERE id = ?1"
            "  AND rank < (SELECT rank FROM ranked_version"
            "              WHERE model_id = ?1 AND number = ?2) AND step = 0)) ORDER BY id"};
    mr_status status = MR_OK;
    mr_query q = mr_query_open(p->x->store, queries[kind],
                               MR_ARGS(mr_int(chosen->version.model_id), mr_int(chosen->number),
                                       mr_int(chosen->version.family)));
    while (status == MR_OK && mr_query_next(&q))
        status = offer_row(p, map, kind, &q, err);
    return mr_query_finish(&q, status, err);
}

static mr_status offer_model(pusher *p, const selection *chosen, mr_error *err)
{
    mr_version_map map;
    mr_status status =
        mr_version_map_make(&map, p->x->store, &p->x->catalogue, chosen->version.model, err);
    if (status == MR_OK)
        status = offer_rows(p, &map, MR_RECORD_VERSION, chosen, err);
    if (status == MR_OK)
        status = offer_rows(p, &map, MR_RECORD_CASE, chosen, err);
    if (status == MR_OK)
        status = mr_tags_push(&p->entry, p->x, &map, chosen->number, err);
    if (status == MR_OK && mr_map_get(&p->models, map.model) == chosen)
        status = mr_events_push(&p->entry, p->x->store, &map, err);
    mr_version_map_free(&map);
    return status;
}

static mr_status report_fork(pusher *p, const selection *chosen, mr_error *err)
{
    if (mr_map_get(&p->models, chosen->version.model) != chosen)
        return MR_OK;
    mr_version_map map;
    mr_status status =
        mr_version_map_make(&map, p->x->store, &p->x->catalogue, chosen->version.model, err);
    if (status == MR_OK)
        status = mr_events_report_fork(p->x, &map, err);
    mr_version_map_free(&map);
    return status;
}

static mr_status select_models(selection **out, size_t *count, pusher *p, mr_error *err)
{
    const mr_exchange *x = p->x;
    mr_version *all = NULL;
    *count = x->ref_count;
    if (*count == 0)
        MR_TRY(mr_version_list_latest(&all, count, &p->arena, x->store, err));
    *out = mr_arena_alloc(&p->arena, *count, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    for (size_t i = 0; i < *count; i++) {
        selection *chosen = &(*out)[i];
        if (all)
            chosen->version = all[i];
        else
            MR_TRY(mr_version_find(&chosen->version, x->store, x->refs[i], err));
        chosen->number =
            all || strcmp(x->refs[i], chosen->version.model) == 0 ? 0 : chosen->version.number;
        if (x->as_latest && mr_map_get(&p->models, chosen->version.model))
            return mr_fail(err, MR_INVALID, "only one version of %s can be the latest",
                           chosen->version.model);
        if (!mr_map_put(&p->models, &p->arena, chosen->version.model, chosen))
            return mr_no_memory(err);
    }
    return MR_OK;
}

/* Looks at the remote again, since someone may have pushed meanwhile. */
static mr_status report_clashes(pusher *p, mr_error *err)
{
    mr_exchange *x = p->x;
    mr_catalogue_free(&x->catalogue);
    MR_TRY(mr_catalogue_read(&x->catalogue, &x->remote, err));
    for (size_t i = 0; i < p->entry.count; i++) {
        const mr_catalogue_record *ours = &p->entry.records[i];
        if (ours->kind == MR_RECORD_EVENT)
            continue;
        const mr_catalogue theirs = mr_catalogue_of(&x->catalogue, ours->model);
        for (size_t k = 0; k < theirs.count; k++) {
            const mr_catalogue_record *other = &theirs.records[k];
            if (other->kind != ours->kind || (strcmp(other->version, ours->version) == 0 &&
                                              strcmp(other->value, ours->value) == 0))
                continue;
            if (ours->kind == MR_RECORD_VERSION &&
                mr_key_number(other->version) == mr_key_number(ours->version))
                mr_text_format(
                    &x->collisions,
                    "someone else has pushed a different %s:%" PRId64 " (%.12s). Both are "
                    "kept, and a pull gives theirs the next free number.\n",
                    ours->model, mr_key_number(ours->version), mr_key_digest(other->version));
            else if (ours->kind >= MR_RECORD_TAG && strcmp(other->name, ours->name) == 0 &&
                     mr_catalogue_is_current(&theirs, other) &&
                     mr_catalogue_is_current(&theirs, ours))
                mr_text_format(&x->conflicts,
                               "someone else has changed %s%s%s at the same time. Both changes are "
                               "kept; pull to see theirs.\n",
                               ours->model, *ours->model ? "@" : "the target ", ours->name);
        }
    }
    return MR_OK;
}

static mr_status push(pusher *p, const selection *chosen, size_t count, mr_error *err)
{
    mr_exchange *x = p->x;
    mr_remote *remote = &x->remote;
    if (!remote->backend->put)
        return mr_fail(err, MR_INVALID,
                       "a web address is read-only; push to the folder or bucket behind it");
    MR_TRY(mr_catalogue_read(&x->catalogue, remote, err));
    for (size_t i = 0; x->as_latest && i < count; i++)
        MR_TRY(mr_history_choose(x->store, &chosen[i].version, err));
    for (size_t i = 0; i < count; i++)
        MR_TRY(offer_model(p, &chosen[i], err));
    if (x->ref_count == 0)
        MR_TRY(mr_targets_push(&p->entry, x, err));

    MR_TRY(remote->backend->list(&p->present, remote, &remote->http, p->objects.folder, err));
    MR_TRY(mr_transfer_send(&x->traffic, &p->objects, remote, &p->present, x->observer, err));
    MR_TRY(mr_catalogue_publish(&p->entry, remote, err));
    for (size_t i = 0; i < p->entry.count; i++)
        x->moved[p->entry.records[i].kind]++;
    if (p->entry.count > 0)
        MR_TRY(report_clashes(p, err));
    for (size_t i = 0; i < count; i++)
        MR_TRY(report_fork(p, &chosen[i], err));
    /* A read-only store may push too. At worst a later change is reported as a conflict. */
    (void)mr_targets_note_agreement(x, &(mr_error){0});
    return MR_OK;
}

mr_status mr_push(mr_exchange *exchange, mr_error *err)
{
    pusher p = {.x = exchange, .objects.folder = "objects"};
    selection *chosen = NULL;
    size_t count = 0;
    mr_status status = mr_remote_open(&exchange->remote, exchange->address, err);
    if (status == MR_OK)
        status = select_models(&chosen, &count, &p, err);
    if (status == MR_OK && (status = push(&p, chosen, count, err)) != MR_OK)
        mr_error_prefix(err, "cannot push to %s", exchange->remote.label);
    mr_transfer_free(&p.objects);
    mr_catalogue_free(&p.entry);
    mr_arena_free(&p.present.arena);
    mr_arena_free(&p.arena);
    return status == MR_OK ? mr_exchange_finish(exchange, err) : status;
}
