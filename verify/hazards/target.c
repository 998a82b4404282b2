/* Finding targets by name: the built-in ones of sql/targets/, and those added to a store. */
#include "verify/hazards/target.h"

#include <string.h>

#include "base/file.h"
#include "base/hint.h"
#include "base/suggest.h"
#include "gen/sql.h"
#include "repo/db.h"
#include "repo/version.h"

/* The name of the target that an embedded file defines, and its length; NULL for other files. */
static const char *built_in_name(size_t *length, const mr_sql_file *file)
{
    static const char folder[] = "targets/";
    if (strncmp(file->path, folder, strlen(folder)) != 0)
        return NULL;
    const char *name = file->path + strlen(folder);
    *length = strlen(name) - strlen(".json");
    return name;
}

static const mr_sql_file *find_built_in(const char *name)
{
    for (const mr_sql_file *file = mr_sql_files; file->path; file++) {
        size_t length = 0;
        const char *candidate = built_in_name(&length, file);
        if (candidate && strlen(name) == length && memcmp(name, candidate, length) == 0)
            return file;
    }
    return NULL;
}

bool mr_target_is_built_in(const char *name)
{
    return find_built_in(name) != NULL;
}

static bool append_name(const char ***names, size_t *count, mr_arena *arena, const char *name,
                        size_t length)
{
    const char *copy = mr_arena_copy(arena, name, length);
    if (!copy || !mr_arena_grow(arena, (void *)names, *count, sizeof **names))
        return false;
    (*names)[(*count)++] = copy;
    return true;
}

mr_status mr_target_names(const char ***out, size_t *count, mr_arena *arena, mr_store *store,
                          mr_error *err)
{
    *out = NULL;
    *count = 0;
    for (const mr_sql_file *file = mr_sql_files; file->path; file++) {
        size_t length = 0;
        const char *name = built_in_name(&length, file);
        if (name && !append_name(out, count, arena, name, length))
            return mr_no_memory(err);
    }
    if (!store)
        return MR_OK;
    mr_status status = MR_OK;
    mr_query q = mr_query_open(store, "SELECT name FROM added_target ORDER BY name", MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        const char *name = mr_column_text(&q, 0);
        if (!append_name(out, count, arena, name, strlen(name)))
            status = mr_no_memory(err);
    }
    return mr_query_finish(&q, status, err);
}

static mr_status find_added(int64_t *id, mr_store *store, const char *name, mr_error *err)
{
    *id = 0;
    if (!store)
        return MR_OK;
    return mr_db_int(id, store, "SELECT target_id FROM added_target WHERE name = ?1",
                     MR_ARGS(mr_string(name)), err);
}

static mr_status fail_unknown(mr_store *store, const char *name, mr_error *err)
{
    mr_arena arena = {0};
    const char **names = NULL;
    size_t count = 0;
    mr_status status = mr_target_names(&names, &count, &arena, store, err);
    mr_suggestion closest = {.word = name};
    for (size_t i = 0; i < count; i++)
        mr_suggestion_try(&closest, names[i]);
    if (status == MR_OK && closest.best)
        status = mr_fail(err, MR_NOT_FOUND, "no target is named '%s'; did you mean '%s'?", name,
                         closest.best);
    else if (status == MR_OK)
        status = mr_fail(err, MR_NOT_FOUND, "no target or file is named '%s'; see: %s", name,
                         mr_hint(store ? mr_db_path(store) : NULL, "target list", NULL, NULL).text);
    mr_arena_free(&arena);
    return status;
}

mr_status mr_target_open(mr_target **out, mr_store *store, const char *name_or_path, mr_error *err)
{
    const mr_sql_file *file = find_built_in(name_or_path);
    if (file)
        return mr_target_parse(out, file->text, name_or_path, err);

    int64_t id = 0;
    MR_TRY(find_added(&id, store, name_or_path, err));
    if (id) {
        mr_text definition = {0};
        mr_status status = mr_store_target_definition(&definition, store, id, err);
        if (status == MR_OK)
            status = mr_target_parse(out, mr_text_string(&definition), name_or_path, err);
        mr_text_free(&definition);
        return status;
    }
    if (mr_path_exists(name_or_path) || strchr(name_or_path, '/') ||
        mr_path_has_extension(name_or_path, ".json"))
        return mr_target_read(out, name_or_path, err);
    return fail_unknown(store, name_or_path, err);
}

static mr_status add(bool *replaced, mr_store *store, const mr_target *target, mr_error *err)
{
    int64_t old_id = 0;
    int64_t id = 0;
    MR_TRY(find_added(&old_id, store, target->name, err));
    MR_TRY(mr_store_put_target(&id, store, target->name, target->definition, err));
    *replaced = old_id && old_id != id;
    return mr_db_run(store, "INSERT OR REPLACE INTO added_target VALUES (?1, ?2)",
                     MR_ARGS(mr_string(target->name), mr_int(id)), err);
}

mr_status mr_target_add(bool *replaced, mr_store *store, const mr_target *target, mr_error *err)
{
    if (mr_target_is_built_in(target->name))
        return mr_fail(err, MR_INVALID, "'%s' is a built-in target; give yours another \"name\"",
                       target->name);
    MR_TRY(mr_store_begin(store, err));
    return mr_store_end(store, add(replaced, store, target, err), err);
}
