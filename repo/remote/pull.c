/* A pull takes one model at a time. It fetches what the store lacks into a temporary file, and only
 * then starts the transaction that adds it, so that a slow remote never holds the store's write
 * lock. A version or case that is damaged there is noted and left out, and the rest are added. */
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "gen/sql.h"
#include "repo/cases.h"
#include "repo/content.h"
#include "repo/db.h"
#include "repo/history.h"
#include "repo/remote/events.h"
#include "repo/remote/packed_rows.h"
#include "repo/remote/refs.h"

enum {
    MIN_DIGEST_PREFIX = 4
};

typedef struct puller {
    mr_exchange *x;
    const bool *wanted; /* for each of the model's records */
    mr_version_map map;
    mr_transfer packed;
    mr_transfer contents;
    int64_t model_id;
} puller;

static mr_status is_missing(bool *out, const puller *p, size_t index, mr_error *err)
{
    const mr_catalogue_record *record = &p->map.records.records[index];
    const mr_version_slot *slot = mr_version_map_find(&p->map, record->version);
    int64_t present =
        !p->wanted[index] || (record->kind == MR_RECORD_VERSION && slot && slot->version_id);
    if (!present && record->kind == MR_RECORD_CASE)
        MR_TRY(mr_db_int(
            &present, p->x->store,
            "SELECT 1 FROM recording AS r JOIN model AS m ON m.id = r.model_id"
            " WHERE m.name = ?1 AND r.name = ?2 AND digest = ?3 AND recorded_at = ?4"
            " UNION ALL SELECT 1 FROM case_removal AS r JOIN model AS m ON m.id = model_id"
            " WHERE m.name = ?1 AND r.name = ?2 AND recorded_at > ?4",
            MR_ARGS(mr_string(record->model), mr_string(record->name), mr_string(record->value),
                    mr_string(record->time)),
            err));
    *out = !present;
    return MR_OK;
}

/* For a failure that will be met again, and noted, when the record is added. */
static mr_status put_off_damage(mr_status status)
{
    return status == MR_DAMAGED ? MR_OK : status;
}

static mr_status fetch(puller *p, mr_error *err)
{
    mr_exchange *x = p->x;
    for (size_t i = 0; i < p->map.records.count; i++) {
        const mr_catalogue_record *record = &p->map.records.records[i];
        mr_object *object = NULL;
        bool missing;
        MR_TRY(is_missing(&missing, p, i, err));
        if (missing)
            MR_TRY(put_off_damage(
                mr_transfer_add(&object, &p->packed, record->packed, record->packed_bytes, err)));
    }
    MR_TRY(mr_transfer_fetch(&x->traffic, &p->packed, &x->remote, NULL, err));
    for (size_t i = 0; i < p->packed.count; i++) {
        mr_bytes packed;
        mr_status status = mr_transfer_read(&packed, &p->packed, p->packed.objects[i]->name, err);
        if (status == MR_OK)
            status = mr_rows_contents(&p->contents, false, packed, x->store, err);
        MR_TRY(put_off_damage(status));
    }
    return mr_transfer_fetch(&x->traffic, &p->contents, &x->remote, x->observer, err);
}

/* Loading a version checks its rows against its digest, and opening its source those of its files.
 * Its hazards are found here, so that a remote's word on them is never trusted. */
static mr_status check_version(const mr_exchange *x, int64_t id, const char *key, mr_error *err)
{
    mr_version version;
    MR_TRY(mr_version_get(&version, x->store, id, err));
    if (strcmp(version.digest, mr_key_digest(key)) != 0)
        return mr_fail(err, MR_DAMAGED, "%s is not the version that it is listed as",
                       version.label);
    mr_source source = {0};
    const mr_status status = mr_version_source(&source, x->store, id, err);
    mr_source_close(&source);
    return status == MR_OK ? x->hooks.analyse(x->store, &version, err) : status;
}

static mr_status check_case(mr_store *store, int64_t id, const mr_catalogue_record *record,
                            mr_error *err)
{
    mr_hex digest;
    MR_TRY(mr_recording_digest(digest, store, id, err));
    int64_t as_listed = 0;
    MR_TRY(mr_db_int(&as_listed, store,
                     "SELECT name = ?2 AND recorded_at = ?3 AND version_digest = ?4 AND digest = ?5"
                     " FROM recording WHERE id = ?1",
                     MR_ARGS(mr_int(id), mr_string(record->name), mr_string(record->time),
                             mr_string(mr_key_digest(record->version)), mr_string(digest)),
                     err));
    if (!as_listed || strcmp(digest, record->value) != 0)
        return mr_fail(err, MR_DAMAGED, "case '%s' is not the one that it is listed as",
                       record->name);
    return MR_OK;
}

static mr_status add_contents(puller *p, mr_bytes packed, mr_error *err)
{
    mr_transfer lacking = {0};
    mr_status status = mr_rows_contents(&lacking, false, packed, p->x->store, err);
    for (size_t i = 0; status == MR_OK && i < lacking.count; i++) {
        const mr_object *object = NULL;
        int64_t id;
        status = mr_transfer_get(&object, &p->contents, lacking.objects[i]->name, err);
        if (status == MR_OK)
            status = mr_content_put(&id, p->x->store, &object->bytes, err);
    }
    mr_transfer_free(&lacking);
    return status;
}

static mr_status add_rows(int64_t *id, puller *p, const mr_catalogue_record *record,
                          mr_rows_address address, mr_error *err)
{
    mr_store *store = p->x->store;
    const bool is_version = record->kind == MR_RECORD_VERSION;
    mr_bytes packed;
    MR_TRY(mr_object_check(record->packed, record->packed_bytes, err));
    MR_TRY(mr_transfer_read(&packed, &p->packed, record->packed, err));
    MR_TRY(add_contents(p, packed, err));
    MR_TRY(mr_rows_unpack(id, store, is_version ? mr_sql_remote_version : mr_sql_remote_recording,
                          packed, address, err));
    if (!is_version)
        return check_case(store, *id, record, err);
    MR_TRY(mr_db_run(store, "DELETE FROM removed_version WHERE name = ?1 AND number = ?2",
                     MR_ARGS(mr_string(record->model), mr_int(address.number)), err));
    return check_version(p->x, *id, record->version, err);
}

/* A damaged version still has its number reserved, for the pull that finds it mended. */
static mr_status add(puller *p, const mr_catalogue_record *record, mr_error *err)
{
    mr_exchange *x = p->x;
    const int64_t number_there = mr_key_number(record->version);
    mr_version_slot *family = NULL;
    mr_version_slot *slot = NULL;
    int64_t id = 0;
    MR_TRY(mr_version_map_add(&family, &p->map, x->store, record->family, err));
    MR_TRY(mr_version_map_add(&slot, &p->map, x->store, record->version, err));
    const mr_rows_address address = {p->model_id, slot->number, family->number};
    MR_TRY(mr_store_begin(x->store, err));
    const mr_status status = mr_store_end(x->store, add_rows(&id, p, record, address, err), err);
    if (status != MR_OK && record->kind == MR_RECORD_CASE)
        return mr_fail_in(err, status, "case '%s' of %s:%" PRId64, record->name, record->model,
                          number_there);
    if (status != MR_OK)
        return mr_fail_in(err, status, "%s:%" PRId64, record->model, number_there);
    x->moved[record->kind]++;
    if (record->kind == MR_RECORD_CASE)
        return MR_OK;

    slot->version_id = id;
    if (slot->number != number_there)
        mr_text_format(&x->collisions,
                       "the remote's %s:%" PRId64 " (%.12s) is %s:%" PRId64 " here, as another "
                       "version has that number. Both are kept.\n",
                       record->model, number_there, mr_key_digest(record->version), record->model,
                       slot->number);
    return MR_OK;
}

static mr_status add_each(puller *p, mr_record_kind kind, mr_error *err)
{
    for (size_t i = 0; i < p->map.records.count; i++) {
        const mr_catalogue_record *record = &p->map.records.records[i];
        bool missing = false;
        if (record->kind == kind)
            MR_TRY(is_missing(&missing, p, i, err));
        if (missing)
            MR_TRY(mr_catalogue_absorb(&p->x->catalogue, add(p, record, err), err));
    }
    return MR_OK;
}

static mr_status add_all(puller *p, const char *model, mr_error *err)
{
    mr_store *store = p->x->store;
    const mr_args name = MR_ARGS(mr_string(model));
    mr_version_map_free(&p->map);
    MR_TRY(mr_version_map_make(&p->map, store, &p->x->catalogue, model, err));
    MR_TRY(mr_db_run(store, "INSERT INTO model (name) SELECT ?1 EXCEPT SELECT name FROM model",
                     name, err));
    MR_TRY(mr_db_int(&p->model_id, store, "SELECT id FROM model WHERE name = ?1", name, err));
    MR_TRY(add_each(p, MR_RECORD_VERSION, err));
    int64_t any = 0;
    MR_TRY(mr_db_int(&any, store, "SELECT 1 FROM versions WHERE model = ?1", name, err));
    if (!any)
        return mr_db_run(store, "DELETE FROM model WHERE name = ?1", name, err);
    MR_TRY(add_each(p, MR_RECORD_CASE, err));
    MR_TRY(mr_events_pull(store, &p->map, err));
    MR_TRY(mr_history_mark_latest(store, p->model_id, err));
    MR_TRY(mr_events_report_fork(p->x, &p->map, err));
    return mr_tags_pull(p->x, &p->map, err);
}

static mr_status pull_model(mr_exchange *x, const char *model, const bool *wanted, mr_error *err)
{
    puller p = {.x = x, .wanted = wanted, .packed.folder = "objects", .contents.folder = "objects"};
    mr_status status = mr_model_name_check(model, err);
    if (status == MR_OK)
        status = mr_version_map_make(&p.map, x->store, &x->catalogue, model, err);
    if (status == MR_OK)
        status = fetch(&p, err);
    if (status == MR_OK)
        status = mr_store_begin(x->store, err);
    if (status == MR_OK)
        status = mr_store_end(x->store, add_all(&p, model, err), err);
    mr_transfer_free(&p.contents);
    mr_transfer_free(&p.packed);
    mr_version_map_free(&p.map);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", model);
}

/* Whether a REF, read with the remote's numbers and tags, names this version. */
static bool names(const char *ref, const mr_catalogue *records, const mr_catalogue_record *version)
{
    const size_t length = strlen(version->model);
    const char *rest = strncmp(ref, version->model, length) == 0 ? ref + length : "-";
    const size_t digits = strcspn(version->version, ":");
    if (*rest == ':')
        return strncmp(rest + 1, version->version, digits) == 0 && !rest[1 + digits];
    for (size_t i = 0; *rest == '@' && i < records->count; i++) {
        const mr_catalogue_record *tag = &records->records[i];
        if (tag->kind == MR_RECORD_TAG && strcmp(tag->name, rest + 1) == 0 &&
            strcmp(tag->version, version->version) == 0 && mr_catalogue_is_current(records, tag))
            return true;
    }
    return !*rest || (strlen(ref) >= MIN_DIGEST_PREFIX &&
                      strncmp(ref, mr_key_digest(version->version), strlen(ref)) == 0);
}

/* Where two versions share a number, numbers do not tell which families are the earlier. */
static bool shares_a_number(const mr_catalogue *records)
{
    const mr_catalogue_record *r = records->records;
    for (size_t i = 1; i < records->count && r[i].kind == MR_RECORD_VERSION; i++)
        if (mr_key_number(r[i].version) == mr_key_number(r[i - 1].version))
            return true;
    return false;
}

/* Marks the versions that `ref` names, or all for NULL, and the cases that verify them. */
static bool mark(bool *wanted, const mr_catalogue *catalogue, const char *ref)
{
    bool any = false;
    mr_catalogue records = {0};
    int64_t family = 0;
    for (size_t i = 0; i < catalogue->count; i++) {
        const mr_catalogue_record *record = &catalogue->records[i];
        if (records.count == 0 || strcmp(records.records->model, record->model) != 0) {
            records = mr_catalogue_of(catalogue, record->model);
            family = 0;
        }
        if (record->kind == MR_RECORD_VERSION && (!ref || names(ref, &records, record))) {
            const bool whole = !ref || strcmp(ref, record->model) == 0 || shares_a_number(&records);
            family = whole ? INT64_MAX : mr_max(family, mr_key_number(record->family));
            wanted[i] = any = true;
        }
        wanted[i] |= record->kind == MR_RECORD_CASE && mr_key_number(record->family) <= family;
    }
    return any;
}

static mr_status pull(mr_exchange *x, mr_error *err)
{
    mr_catalogue *catalogue = &x->catalogue;
    MR_TRY(mr_catalogue_read(catalogue, &x->remote, err));
    if (!catalogue->exists)
        return mr_fail(err, MR_NOT_FOUND, "nothing has been pushed there");
    bool *wanted = mr_arena_alloc(&catalogue->arena, catalogue->count, sizeof(bool));
    if (!wanted)
        return mr_no_memory(err);
    if (x->ref_count == 0)
        mark(wanted, catalogue, NULL);
    for (size_t i = 0; i < x->ref_count; i++)
        if (!mark(wanted, catalogue, x->refs[i])) {
            const mr_status status = mr_fail(err, MR_NOT_FOUND, "it has no '%s'", x->refs[i]);
            /* It may have been in a damaged entry. */
            MR_TRY(catalogue->damage.size ? mr_catalogue_absorb(catalogue, status, err) : status);
        }

    for (size_t first = 0, count; first < catalogue->count; first += count) {
        const char *model = catalogue->records[first].model;
        count = mr_catalogue_of(catalogue, model).count;
        if (memchr(wanted + first, true, count))
            MR_TRY(mr_catalogue_absorb(catalogue, pull_model(x, model, wanted + first, err), err));
    }
    if (x->ref_count > 0 || mr_catalogue_of(catalogue, "").count == 0)
        return MR_OK;
    MR_TRY(mr_store_begin(x->store, err));
    return mr_store_end(x->store, mr_targets_pull(x, err), err);
}

mr_status mr_pull(mr_exchange *exchange, mr_error *err)
{
    MR_TRY(mr_remote_open(&exchange->remote, exchange->address, err));
    const mr_status status = pull(exchange, err);
    return status == MR_OK ? mr_exchange_finish(exchange, err)
                           : mr_fail_in(err, status, "cannot pull from %s", exchange->remote.label);
}
