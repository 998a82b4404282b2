/* A pull takes one model at a time. It fetches what the store lacks into a temporary file, and only
 * then starts the transaction that adds it, so that a slow remote never holds the store's write
 * lock. */
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "gen/sql.h"
#include "repo/cases.h"
#include "repo/content.h"
#include "repo/db.h"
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
        MR_TRY(mr_db_int(&present, p->x->store,
                         "SELECT 1 FROM recording AS r JOIN model AS m ON m.id = r.model_id"
                         " WHERE m.name = ?1 AND r.name = ?2 AND digest = ?3 AND recorded_at = ?4",
                         MR_ARGS(mr_string(record->model), mr_string(record->name),
                                 mr_string(record->value), mr_string(record->time)),
                         err));
    *out = !present;
    return MR_OK;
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
            MR_TRY(mr_transfer_add(&object, &p->packed, record->packed, record->packed_bytes, err));
    }
    MR_TRY(mr_transfer_fetch(&x->traffic, &p->packed, &x->remote, NULL, err));
    for (size_t i = 0; i < p->packed.count; i++) {
        mr_bytes packed;
        MR_TRY(mr_transfer_read(&packed, &p->packed, p->packed.objects[i]->name, err));
        MR_TRY(mr_rows_contents(&p->contents, false, packed, x->store, err));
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

static mr_status add(puller *p, const mr_catalogue_record *record, mr_error *err)
{
    mr_exchange *x = p->x;
    const bool is_version = record->kind == MR_RECORD_VERSION;
    mr_version_slot *family = NULL;
    mr_version_slot *slot = NULL;
    mr_bytes packed;
    int64_t id = 0;
    MR_TRY(mr_version_map_add(&family, &p->map, x->store, record->family, err));
    MR_TRY(mr_version_map_add(&slot, &p->map, x->store, record->version, err));
    MR_TRY(mr_transfer_read(&packed, &p->packed, record->packed, err));
    MR_TRY(mr_rows_unpack(&id, x->store,
                          is_version ? mr_sql_remote_version : mr_sql_remote_recording, packed,
                          (mr_rows_address){p->model_id, slot->number, family->number}, err));
    x->moved[record->kind]++;
    if (!is_version)
        return check_case(x->store, id, record, err);

    slot->version_id = id;
    if (slot->number != mr_key_number(record->version))
        mr_text_format(&x->collisions,
                       "the remote's %s:%" PRId64 " (%.12s) is %s:%" PRId64 " here, as another "
                       "version has that number. Both are kept.\n",
                       record->model, mr_key_number(record->version),
                       mr_key_digest(record->version), record->model, slot->number);
    MR_TRY(mr_db_run(x->store,
                     "DELETE FROM removed_version WHERE name = ?1 AND number = ?2;"
                     "UPDATE version SET latest = number = (SELECT max(number) FROM version"
                     " WHERE model_id = ?3) WHERE model_id = ?3",
                     MR_ARGS(mr_string(record->model), mr_int(slot->number), mr_int(p->model_id)),
                     err));
    return check_version(x, id, record->version, err);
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
    for (size_t i = 0; i < p->contents.count; i++) {
        int64_t id;
        MR_TRY(mr_content_put(&id, store, &p->contents.objects[i]->bytes, err));
    }
    for (size_t i = 0; i < p->map.records.count; i++) {
        bool missing;
        MR_TRY(is_missing(&missing, p, i, err));
        if (missing)
            MR_TRY(add(p, &p->map.records.records[i], err));
    }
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
            const bool whole = !ref || strcmp(ref, record->model) == 0;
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
        if (!mark(wanted, catalogue, x->refs[i]))
            return mr_fail(err, MR_NOT_FOUND, "it has no '%s'", x->refs[i]);

    for (size_t first = 0, count; first < catalogue->count; first += count) {
        const char *model = catalogue->records[first].model;
        count = mr_catalogue_of(catalogue, model).count;
        if (memchr(wanted + first, true, count))
            MR_TRY(pull_model(x, model, wanted + first, err));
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
    return status == MR_OK ? MR_OK
                           : mr_fail_in(err, status, "cannot pull from %s", exchange->remote.label);
}
