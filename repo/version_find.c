/* Names, and finding the version that a REF means. A model's name may hold ':' and '@', but never
 * so that one REF could mean two things. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hint.h"
#include "base/name.h"
#include "repo/handle.h"
#include "repo/version.h"

enum {
    MIN_PREFIX_DIGITS = 4
};

#define SELECT_VERSIONS                                                                     \
    "SELECT v.id, v.model_id, v.number, v.family, v.target_id, v.made_by, m.name, v.digest" \
    " FROM model AS m JOIN version AS v ON v.model_id = m.id"

static const char *const made_by_names[] = {[MR_BY_IMPORT] = "import",
                                            [MR_BY_FIX] = "fix",
                                            [MR_BY_OPTIMIZE] = "optimize",
                                            [MR_BY_EXTRACT] = "extract"};

const char *mr_made_by_name(mr_made_by made_by)
{
    return made_by_names[made_by];
}

/* The colon of a final ":3", or NULL. */
static const char *number_suffix(const char *ref)
{
    const char *colon = strrchr(ref, ':');
    return colon && colon[1] && colon[1 + strspn(colon + 1, "0123456789")] == '\0' ? colon : NULL;
}

mr_status mr_name_check(const char *name, const char *what, mr_error *err)
{
    const size_t size = strlen(name);
    if (size == 0 || size > MR_MAX_NAME_BYTES)
        return mr_fail(err, MR_INVALID, "a %s's name must have 1 to %d bytes", what,
                       MR_MAX_NAME_BYTES);
    for (size_t at = 0, length = 0; at < size; at += length) {
        length = mr_utf8_length(name + at, size - at);
        if (length == 0 || (unsigned char)name[at] < ' ' || name[at] == 0x7f)
            return mr_fail(err, MR_INVALID,
                           "'%s' cannot name a %s: a name is UTF-8 without control characters",
                           name, what);
    }
    return MR_OK;
}

mr_status mr_model_name_check(const char *name, mr_error *err)
{
    MR_TRY(mr_name_check(name, "model", err));
    if (number_suffix(name))
        return mr_fail(err, MR_INVALID, "'%s' cannot name a model, since it reads as a version",
                       name);
    return MR_OK;
}

static void read_version(mr_version *out, mr_query *q)
{
    *out = (mr_version){.id = mr_column_int(q, 0),
                        .model_id = mr_column_int(q, 1),
                        .number = mr_column_int(q, 2),
                        .family = mr_column_int(q, 3),
                        .target_id = mr_column_int(q, 4)};
    for (size_t i = 0; i < MR_COUNT(made_by_names); i++)
        if (strcmp(mr_column_text(q, 5), made_by_names[i]) == 0)
            out->made_by = (mr_made_by)i;
    (void)snprintf(out->model, sizeof out->model, "%s", mr_column_text(q, 6));
    (void)snprintf(out->label, sizeof out->label, "%s:%" PRId64, out->model, out->number);
    (void)snprintf(out->digest, sizeof out->digest, "%s", mr_column_text(q, 7));
}

/* Gives MR_NOT_FOUND, for the caller to explain, if the query has no row. */
static mr_status first_version(mr_version *out, mr_store *store, const char *sql, mr_args args,
                               mr_error *err)
{
    mr_query q = mr_query_open(store, sql, args);
    const bool found = mr_query_next(&q);
    if (found)
        read_version(out, &q);
    MR_TRY(mr_query_close(&q, err));
    return found ? MR_OK : MR_NOT_FOUND;
}

mr_status mr_version_get(mr_version *out, mr_store *store, int64_t id, mr_error *err)
{
    const mr_status status =
        first_version(out, store, SELECT_VERSIONS " WHERE v.id = ?1", MR_ARGS(mr_int(id)), err);
    return status == MR_NOT_FOUND ? mr_fail(err, status, "the version has been removed") : status;
}

static mr_status find_latest(mr_version *out, mr_store *store, const char *name, size_t size,
                             mr_error *err)
{
    const mr_arg text = {.type = SQLITE_TEXT, .bytes = name, .size = size};
    const mr_status status = first_version(
        out, store, SELECT_VERSIONS " WHERE m.name = ?1 ORDER BY v.latest DESC, v.number DESC",
        MR_ARGS(text), err);
    if (status == MR_NOT_FOUND)
        return mr_fail(err, status, "%s has no model '%.*s'; see: %s", store->path, (int)size, name,
                       mr_hint(store->path, "list", NULL, NULL).text);
    return status;
}

/* `mark` is the ':' or '@' within `ref`. */
static mr_status find_in_model(mr_version *out, mr_store *store, const char *ref, const char *mark,
                               mr_error *err)
{
    mr_version latest;
    MR_TRY(find_latest(&latest, store, ref, (size_t)(mark - ref), err));
    const mr_status status = first_version(
        out, store,
        *mark == ':' ? SELECT_VERSIONS " WHERE m.id = ?1 AND v.number = CAST(?2 AS INTEGER)"
                     : SELECT_VERSIONS " JOIN tag AS t ON t.model_id = m.id AND t.number = v.number"
                                       " WHERE m.id = ?1 AND t.name = ?2",
        MR_ARGS(mr_int(latest.model_id), mr_string(mark + 1)), err);
    if (status == MR_NOT_FOUND)
        return mr_fail(err, status, "%s has no %s '%s'; see: %s", latest.model,
                       *mark == ':' ? "version" : "tag", mark + 1,
                       mr_hint(store->path, "log", latest.model, NULL).text);
    return status;
}

static mr_status find_by_digest(mr_version *out, mr_store *store, const char *prefix, mr_error *err)
{
    const mr_args args = MR_ARGS(mr_string(prefix));
    int64_t digests = 0;
    MR_TRY(mr_db_int(&digests, store,
                     "SELECT count(DISTINCT digest) FROM version WHERE digest LIKE ?1 || '%'", args,
                     err));
    if (digests > 1)
        return mr_fail(err, MR_INVALID, "%" PRId64 " digests start with %s; give more digits",
                       digests, prefix);
    const mr_status status = first_version(
        out, store, SELECT_VERSIONS " WHERE v.digest LIKE ?1 || '%' ORDER BY v.id DESC", args, err);
    if (status == MR_NOT_FOUND)
        return mr_fail(err, status, "%s has no model or digest '%s'; see: %s", store->path, prefix,
                       mr_hint(store->path, "list", NULL, NULL).text);
    return status;
}

mr_status mr_version_find(mr_version *out, mr_store *store, const char *ref, mr_error *err)
{
    if (number_suffix(ref))
        return find_in_model(out, store, ref, number_suffix(ref), err);
    const size_t size = strlen(ref);
    const mr_status status = find_latest(out, store, ref, size, err);
    if (status != MR_NOT_FOUND)
        return status;
    if (strchr(ref, '@'))
        return find_in_model(out, store, ref, strrchr(ref, '@'), err);
    if (size >= MIN_PREFIX_DIGITS && size < sizeof out->digest &&
        strspn(ref, "0123456789abcdefABCDEF") == size)
        return find_by_digest(out, store, ref, err);
    return status;
}

mr_status mr_version_list_latest(mr_version **out, size_t *count, mr_arena *arena, mr_store *store,
                                 mr_error *err)
{
    *out = NULL;
    *count = 0;
    mr_status status = MR_OK;
    mr_query q =
        mr_query_open(store, SELECT_VERSIONS " WHERE v.latest ORDER BY m.name", MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        if (mr_arena_grow(arena, out, *count, sizeof **out))
            read_version(&(*out)[(*count)++], &q);
        else
            status = mr_no_memory(err);
    }
    return mr_query_finish(&q, status, err);
}
