/* Removing versions and collecting what they leave behind. */
#include "repo/upkeep.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hint.h"
#include "gen/sql.h"
#include "repo/db.h"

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

mr_status mr_store_collect(int64_t *before_bytes, int64_t *after_bytes, mr_store *store,
                           mr_error *err)
{
    MR_TRY(mr_store_begin(store, err));
    mr_status status = file_size(before_bytes, store, err);
    if (status == MR_OK)
        status = mr_db_run(store, mr_sql_store_gc, MR_NO_ARGS, err);
    if (status == MR_OK)
        status = file_size(after_bytes, store, err);
    return mr_store_end(store, status, err);
}
