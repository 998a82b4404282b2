/* Adding a version. Its digest is that of its rows, so the rows are written first, and taken back
 * if they turn out to repeat the version before. */
#include <string.h>

#include "repo/digest.h"
#include "repo/graph_rows.h"
#include "repo/history.h"
#include "repo/type_text.h"
#include "repo/version.h"

mr_status mr_store_put_target(int64_t *id, mr_store *store, const char *name,
                              const char *definition, mr_error *err)
{
    static const char find[] = "SELECT id FROM target WHERE name = ?1 AND definition = ?2";
    const mr_args args = MR_ARGS(mr_string(name), mr_string(definition));
    *id = 0;
    MR_TRY(mr_db_int(id, store, find, args, err));
    if (*id != 0)
        return MR_OK;
    MR_TRY(mr_store_begin(store, err));
    mr_status status = mr_db_run(
        store, "INSERT OR IGNORE INTO target (name, definition) VALUES (?1, ?2)", args, err);
    if (status == MR_OK)
        status = mr_db_int(id, store, find, args, err);
    return mr_store_end(store, status, err);
}

mr_status mr_store_target_definition(mr_text *out, mr_store *store, int64_t id, mr_error *err)
{
    mr_query q =
        mr_query_open(store, "SELECT definition FROM target WHERE id = ?1", MR_ARGS(mr_int(id)));
    const bool found = mr_query_next(&q);
    if (found)
        mr_text_add(out, mr_column_text(&q, 0));
    MR_TRY(mr_query_close(&q, err));
    return found ? mr_text_status(out, err) : mr_odd_rows(err, "targets");
}

typedef struct addition {
    mr_store *store;
    const mr_new_version *spec;
    mr_weights weights;
    mr_text bindings;
    int64_t source_id; /* -1 for none */
    int64_t first_origin;
    int64_t model_id;
    int64_t number;
    int64_t id;
    int64_t repeated_id; /* of the version that this one would repeat, or 0 */
} addition;

/* Origins count up from a digest, so that all stores agree on them. They stay below 2^53, to
 * survive in JSON. */
static int64_t origin_from(const uint8_t *digest)
{
    uint64_t bits = 0;
    memcpy(&bits, digest, sizeof bits);
    return (int64_t)(bits >> 12) + 1;
}

static mr_status store_bytes(addition *a, mr_error *err)
{
    const mr_new_version *spec = a->spec;
    MR_TRY(mr_weights_store(&a->weights, a->store, spec->graph, spec->observer, err));
    if (spec->parent)
        return mr_db_int(&a->source_id, a->store, "SELECT source_id FROM version WHERE id = ?1",
                         MR_ARGS(mr_int(spec->parent->id)), err);
    if (a->store->scratch || !spec->source || spec->source->count == 0)
        return MR_OK;
    uint8_t digest[MR_DIGEST_BYTES];
    MR_TRY(mr_source_store(&a->source_id, digest, a->store, spec->source, &a->weights, err));
    a->first_origin = origin_from(digest);
    return MR_OK;
}

static mr_status next_number(int64_t *number, mr_store *store, const char *model, mr_error *err)
{
    return mr_db_int(number, store,
                     "SELECT 1 + max("
                     " (SELECT coalesce(max(number), 0) FROM removed_version WHERE name = ?1),"
                     " (SELECT coalesce(max(number), 0) FROM version"
                     "  WHERE model_id = (SELECT id FROM model WHERE name = ?1)))",
                     MR_ARGS(mr_string(model)), err);
}

static mr_status find_or_add_model(int64_t *id, mr_store *store, const char *name, mr_error *err)
{
    const mr_args args = MR_ARGS(mr_string(name));
    MR_TRY(mr_db_int(id, store, "SELECT id FROM model WHERE name = ?1", args, err));
    if (*id != 0)
        return MR_OK;
    int64_t taken = 0;
    if (strchr(name, '@'))
        MR_TRY(mr_db_int(&taken, store, "SELECT 1 FROM tags WHERE model || '@' || tag = ?1", args,
                         err));
    if (taken)
        return mr_fail(err, MR_INVALID, "'%s' names a tag already; choose another with --name",
                       name);
    MR_TRY(mr_db_run(store, "INSERT INTO model (name) VALUES (?1)", args, err));
    *id = sqlite3_last_insert_rowid(store->db);
    return MR_OK;
}

static bool joins_family(const mr_new_version *spec)
{
    return spec->made_by == MR_BY_FIX || spec->made_by == MR_BY_OPTIMIZE;
}

static mr_status add_row(addition *a, mr_error *err)
{
    const mr_new_version *spec = a->spec;
    const mr_version *parent = spec->parent;
    mr_text_add_bindings(&a->bindings, spec->graph);
    MR_TRY(mr_text_status(&a->bindings, err));
    MR_TRY(find_or_add_model(&a->model_id, a->store, spec->model, err));
    a->number = a->store->scratch ? spec->number : 0;
    if (a->number <= 0)
        MR_TRY(next_number(&a->number, a->store, spec->model, err));
    MR_TRY(mr_db_run(
        a->store,
        "UPDATE version SET latest = 0 WHERE model_id = ?1 AND latest;"
        "INSERT INTO version (model_id, number, latest, family, made_by, format, source_id,"
        " target_id, bindings, parent_model, parent_number, parent_digest)"
        " VALUES (?1, ?2, 1, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
        MR_ARGS(mr_int(a->model_id), mr_int(a->number),
                mr_int(parent && joins_family(spec) ? parent->family : a->number),
                mr_string(mr_made_by_name(spec->made_by)), mr_string(spec->graph->format),
                mr_int_or_null(a->source_id), mr_int(spec->target_id), mr_string(a->bindings.bytes),
                mr_string(parent ? parent->model : NULL),
                parent ? mr_int(parent->number) : mr_null(),
                mr_string(parent ? parent->digest : NULL)),
        err));
    a->id = sqlite3_last_insert_rowid(a->store->db);
    return MR_OK;
}

/* An import is compared with the last import, and anything else with the latest version. */
static mr_status find_repeated(addition *a, mr_error *err)
{
    return mr_db_int(
        &a->repeated_id, a->store,
        "SELECT iif(old.digest = new.digest AND (old.family = new.family OR NOT ?2), old.id, 0)"
        " FROM version AS new JOIN ranked_version AS old USING (model_id)"
        " WHERE new.id = ?1 AND old.number < new.number"
        " AND (old.made_by = 'import' OR new.made_by <> 'import')"
        " ORDER BY old.rank DESC, old.number DESC LIMIT 1",
        MR_ARGS(mr_int(a->id), mr_int(joins_family(a->spec))), err);
}

static mr_status add_rows(addition *a, mr_error *err)
{
    MR_TRY(add_row(a, err));
    MR_TRY(mr_graph_store(a->store, a->id, a->spec->graph, &a->weights, a->first_origin, err));
    if (a->store->scratch)
        return MR_OK;

    uint8_t digest[MR_DIGEST_BYTES];
    char hex[2 * MR_DIGEST_BYTES + 1];
    MR_TRY(mr_version_digest(digest, a->store, a->id, err));
    mr_digest_to_hex(hex, digest);
    MR_TRY(mr_db_run(a->store,
                     "UPDATE version SET digest = ?2 WHERE id = ?1;"
                     "UPDATE tensor SET origin = ?3 + id WHERE version_id = ?1 AND origin = 0",
                     MR_ARGS(mr_int(a->id), mr_string(hex), mr_int(origin_from(digest))), err));
    MR_TRY(find_repeated(a, err));
    if (a->repeated_id == 0)
        return MR_OK;
    /* A damaged version does not count as equal, so importing again gives a sound one. */
    uint8_t stored[MR_DIGEST_BYTES];
    MR_TRY(mr_version_digest(stored, a->store, a->repeated_id, err));
    if (memcmp(stored, digest, sizeof digest) != 0)
        a->repeated_id = 0;
    return MR_OK;
}

/* Content is kept even if the version is a repeat: storing it may have mended damage. */
static mr_status add(addition *a, mr_error *err)
{
    MR_TRY(store_bytes(a, err));
    MR_TRY(mr_db_run(a->store, "SAVEPOINT rows", MR_NO_ARGS, err));
    MR_TRY(add_rows(a, err));
    if (!a->store->scratch && !a->repeated_id)
        MR_TRY(mr_history_add(a->store, a->id, err));
    return mr_db_run(a->store, a->repeated_id ? "ROLLBACK TO rows; RELEASE rows" : "RELEASE rows",
                     MR_NO_ARGS, err);
}

mr_status mr_version_add(mr_version *out, bool *added, mr_store *store, const mr_new_version *spec,
                         mr_error *err)
{
    if (!store->scratch)
        MR_TRY(mr_model_name_check(spec->model, err));
    MR_TRY(mr_store_begin(store, err));
    addition a = {.store = store, .spec = spec, .source_id = -1};
    /* The parent may have been removed while its child was being worked out. */
    mr_version version;
    mr_status status =
        spec->parent ? mr_version_get(&version, store, spec->parent->id, err) : MR_OK;
    if (status == MR_OK)
        status = add(&a, err);
    if (status == MR_OK)
        status = mr_version_get(out, store, a.repeated_id ? a.repeated_id : a.id, err);
    if (added)
        *added = a.repeated_id == 0;
    mr_arena_free(&a.weights.arena);
    mr_text_free(&a.bindings);
    return mr_store_end(store, status, err);
}

mr_status mr_version_add_empty(mr_version *out, mr_store *scratch, const mr_version *from,
                               mr_error *err)
{
    if (!scratch->scratch)
        return mr_fail(err, MR_INVALID, "only a scratch store takes an empty version");
    int64_t number = 0;
    MR_TRY(next_number(&number, scratch, from->model, err));
    MR_TRY(mr_db_run(
        scratch,
        "UPDATE version SET latest = 0 WHERE model_id = ?2;"
        "INSERT INTO version (model_id, number, latest, family, made_by, format, target_id,"
        " bindings, parent_model, parent_number)"
        " SELECT model_id, ?3, 1, family, 'fix', format, target_id, bindings, name, number"
        " FROM version JOIN model ON model.id = model_id WHERE version.id = ?1",
        MR_ARGS(mr_int(from->id), mr_int(from->model_id), mr_int(number)), err));
    const int64_t id = sqlite3_changes(scratch->db) ? sqlite3_last_insert_rowid(scratch->db) : 0;
    return mr_version_get(out, scratch, id, err);
}
