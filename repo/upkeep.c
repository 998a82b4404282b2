/* Removing versions and collecting what they leave behind. */
#include "repo/upkeep.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/hint.h"
#include "gen/sql.h"
#include "repo/db.h"

enum {
    MAX_STEP = 2048
};

static mr_status refuse_if_tagged(mr_store *store, const mr_version *version, mr_error *err)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(store, "SELECT name FROM tag WHERE model_id = ?1 AND number = ?2",
                               MR_ARGS(mr_int(version->model_id), mr_int(version->number)));
    if (mr_query_next(&q)) {
        char tag[2 * MR_MAX_NAME_BYTES + 2];
        snprintf(tag, sizeof tag, "%s@%s", version->model, mr_column_text(&q, 0));
        status =
            mr_fail(err, MR_INVALID, "%s has the tag '%s'; move it first, or delete it with: %s",
                    version->label, mr_column_text(&q, 0),
                    mr_hint(mr_db_path(store), "tag --delete", tag, NULL).text);
    }
    return mr_query_finish(&q, status, err);
}

/* Several versions can have one digest. Any of them will do for reading, but not for removal. */
static mr_status refuse_if_ambiguous(mr_store *store, const char *ref, const mr_version *version,
                                     mr_error *err)
{
    if (strcmp(ref, version->model) == 0 || strpbrk(ref, ":@"))
        return MR_OK;
    int64_t count = 0;
    MR_TRY(mr_db_int(&count, store, "SELECT count(*) FROM version WHERE digest = ?1",
                     MR_ARGS(mr_string(version->digest)), err));
    if (count > 1)
        return mr_fail(err, MR_INVALID,
                       "%" PRId64 " versions have the digest %s; name one, as in %s", count, ref,
                       version->label);
    return MR_OK;
}

static mr_status remove_version(mr_version *version, bool *was_last, mr_store *store,
                                const char *ref, mr_error *err)
{
    MR_TRY(mr_version_find(version, store, ref, err));
    MR_TRY(refuse_if_ambiguous(store, ref, version, err));
    MR_TRY(refuse_if_tagged(store, version, err));
    MR_TRY(mr_db_run(store, mr_sql_store_remove,
                     MR_ARGS(mr_int(version->id), mr_int(version->model_id)), err));
    *was_last = sqlite3_changes(mr_db(store)) > 0; /* the last statement deletes the model */
    return MR_OK;
}

mr_status mr_version_remove(mr_version *removed, bool *was_last, mr_store *store, const char *ref,
                            mr_error *err)
{
    MR_TRY(mr_store_begin(store, err));
    return mr_store_end(store, remove_version(removed, was_last, store, ref, err), err);
}

static mr_status file_size(int64_t *out, mr_store *store, mr_error *err)
{
    return mr_db_int(out, store,
                     "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                     MR_NO_ARGS, err);
}

/* Each step is one statement, and so one transaction, on up to `size` rows or pages. */
typedef mr_status collect_step(bool *more, mr_store *store, int size, mr_error *err);

static mr_status delete_rows(bool *more, mr_store *store, const char *sql, int size, mr_error *err)
{
    MR_TRY(mr_db_run(store, sql, MR_ARGS(mr_int(size)), err));
    *more = sqlite3_changes(mr_db(store)) == size;
    return MR_OK;
}

static mr_status delete_sources(bool *more, mr_store *store, int size, mr_error *err)
{
    return delete_rows(more, store, mr_sql_store_gc_sources, size, err);
}

static mr_status delete_content(bool *more, mr_store *store, int size, mr_error *err)
{
    return delete_rows(more, store, mr_sql_store_gc_content, size, err);
}

static mr_status shorten_file(bool *more, mr_store *store, int size, mr_error *err)
{
    char sql[64];
    int64_t before = 0;
    int64_t after = 0;
    snprintf(sql, sizeof sql, "PRAGMA main.incremental_vacuum(%d)", size);
    MR_TRY(file_size(&before, store, err));
    MR_TRY(mr_db_run(store, sql, MR_NO_ARGS, err));
    MR_TRY(file_size(&after, store, err));
    *more = after < before;
    return MR_OK;
}

/* The journal takes as much room as the pages that a step changes. So a step that finds no room is
 * tried again smaller, and steps grow as room is gained. A quota shows as an I/O error. */
static mr_status repeat(collect_step *step, mr_store *store, mr_error *err)
{
    int size = MAX_STEP;
    for (bool more = true; more;) {
        const mr_status status = step(&more, store, size, err);
        const int cause = sqlite3_errcode(mr_db(store)) & 0xff;
        if (status == MR_OK)
            size = (int)mr_min(size + 1 + size / 4, MAX_STEP);
        else if (size > 1 && (cause == SQLITE_FULL || cause == SQLITE_IOERR))
            size = (size + 3) / 4;
        else if (cause == SQLITE_FULL)
            return mr_fail(err, status, "%s; gc needs about 1 MB for its journal", err->message);
        else
            return status;
    }
    return MR_OK;
}

mr_status mr_store_collect(int64_t *before_bytes, int64_t *after_bytes, mr_store *store,
                           mr_error *err)
{
    /* A store that could not be upgraded may be short of just the room that this makes. */
    if (!mr_store_writable(store) && !mr_store_upgrade_error(store))
        return mr_db_fail(store, SQLITE_READONLY, err);
    MR_TRY(file_size(before_bytes, store, err));
    MR_TRY(mr_db_run(store, "PRAGMA foreign_keys = ON", MR_NO_ARGS, err));
    mr_status status = repeat(delete_sources, store, err);
    if (status == MR_OK)
        status = repeat(delete_content, store, err);
    if (status == MR_OK)
        status = repeat(shorten_file, store, err);
    if (mr_store_overlaid(store))
        sqlite3_db_config(mr_db(store), SQLITE_DBCONFIG_ENABLE_FKEY, 0, NULL);
    return status == MR_OK ? file_size(after_bytes, store, err) : status;
}
