/* A store has permanent tables, which change only by numbered migrations, and a cache: the analysis
 * tables and all views. The cache decides what is a hazard, so it is used only if its definitions
 * equal the program's letter for letter, and is otherwise dropped and made anew.
 *
 * Where the file cannot be changed, the same steps build an overlay: temporary tables and views,
 * which hide the file's since SQLite looks for a name among those first. */
#include "repo/schema.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "repo/handle.h"

enum {
    APPLICATION_ID = 0x4d52504f /* "MRPO" */
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The format that a file migrates to, or 0 if it is no migration. */
static int64_t migration_number(const mr_sql_file *file)
{
    static const char folder[] = "migrations/";
    return starts_with(file->path, folder) ? strtol(file->path + strlen(folder), NULL, 10) : 0;
}

static int64_t newest_format(const mr_sql_file *files)
{
    int64_t format = 1;
    for (; files->path; files++)
        if (migration_number(files) > format)
            format = migration_number(files);
    return format;
}

static mr_status check_identity(const mr_store *store, int64_t id, int64_t format,
                                const mr_sql_file *files, mr_error *err)
{
    if (id != APPLICATION_ID || format < 1)
        return mr_fail(err, MR_INVALID, "%s is a SQLite database, but not a modelrepo store",
                       store->path);
    if (format > newest_format(files))
        return mr_fail(err, MR_UNSUPPORTED,
                       "%s is a store of format %d, from a newer modelrepo; this one reads up to "
                       "format %d",
                       store->path, (int)format, (int)newest_format(files));
    return MR_OK;
}

static mr_status set_format(mr_store *store, int64_t format, mr_error *err)
{
    char sql[96];
    (void)snprintf(sql, sizeof sql, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                   APPLICATION_ID, (int)format);
    return mr_db_run(store, sql, MR_NO_ARGS, err);
}

/* Runs a script. In an overlay, the tables and views that it creates are temporary, and an index
 * goes where its table is. */
static mr_status run_script(mr_store *store, const char *script, mr_error *err)
{
    mr_text sql = {0};
    while (*script) {
        if (store->overlaid &&
            (starts_with(script, "CREATE TABLE ") || starts_with(script, "CREATE VIEW "))) {
            mr_text_add(&sql, "CREATE TEMP ");
            script += strlen("CREATE ");
        }
        size_t length = strcspn(script, "\n");
        length += script[length] != '\0';
        mr_text_append(&sql, script, length);
        script += length;
    }
    mr_status status = mr_text_status(&sql, err);
    if (status == MR_OK)
        status = mr_db_run(store, mr_text_string(&sql), MR_NO_ARGS, err);
    mr_text_free(&sql);
    return status;
}

/* One CREATE statement of the program's. */
typedef struct definition {
    const char *type; /* "table", "view" or "index" */
    const char *name;
    const char *sql; /* as SQLite records it: without the semicolon */
    bool cached;
    bool bulky; /* content and graphs, which an overlay must not copy */
} definition;

typedef struct schema {
    const mr_sql_file *files;
    mr_arena arena;
    definition *items;
    size_t count;
} schema;

/* Cuts `sql` at the semicolon that ends its first statement, and gives what follows. */
static char *cut_statement(char *sql)
{
    for (char *end = strchr(sql, ';'); end; end = strchr(end + 1, ';')) {
        const char next = end[1];
        end[1] = '\0';
        const bool complete = sqlite3_complete(sql);
        end[1] = next;
        if (complete) {
            *end = '\0';
            return end + 1;
        }
    }
    return sql + strlen(sql);
}

static bool scan_text(schema *s, const char *text, definition d)
{
    char *at = mr_arena_format(&s->arena, "\n%s", text);
    if (!at)
        return false;
    while ((at = strstr(at, "\nCREATE "))) {
        d.sql = at + 1;
        at = cut_statement(at + 1);
        d.type = starts_with(d.sql, "CREATE TABLE ")  ? "table"
                 : starts_with(d.sql, "CREATE VIEW ") ? "view"
                                                      : "index";
        const char *name =
            d.sql + strlen(starts_with(d.sql, "CREATE UNIQUE ") ? "CREATE UNIQUE " : "CREATE ");
        name = strchr(name, ' ') + 1;
        d.name = mr_arena_copy(&s->arena, name, strcspn(name, " (\n"));
        if (!d.name || !mr_arena_grow(&s->arena, &s->items, s->count, sizeof d))
            return false;
        s->items[s->count++] = d;
    }
    return true;
}

static mr_status scan(schema *s, mr_error *err)
{
    static const char *const folders[] = {"schema/", "cache/", "hazards/", "views/"};
    for (size_t i = 0; i < MR_COUNT(folders); i++)
        for (const mr_sql_file *file = s->files; file->path; file++) {
            const bool bulky =
                file->text == mr_sql_schema_1_content || file->text == mr_sql_schema_3_graph;
            if (starts_with(file->path, folders[i]) &&
                !scan_text(s, file->text, (definition){.cached = i > 0, .bulky = bulky}))
                return mr_no_memory(err);
        }
    /* As a definition, the number is compared along with all the others. */
    const char *stamp = mr_arena_format(
        &s->arena, "CREATE VIEW analysis_version AS SELECT %d AS number", MR_ANALYSIS_VERSION);
    return stamp && scan_text(s, stamp, (definition){.cached = true}) ? MR_OK : mr_no_memory(err);
}

static const definition *find(const schema *s, const char *name)
{
    for (size_t i = 0; i < s->count; i++)
        if (sqlite3_stricmp(name, s->items[i].name) == 0)
            return &s->items[i];
    return NULL;
}

/* Creates the cache, or else the permanent tables. */
static mr_status create(mr_store *store, const schema *s, bool cached, mr_error *err)
{
    for (const definition *d = s->items; d < s->items + s->count; d++) {
        if (d->cached != cached)
            continue;
        MR_TRY(run_script(store, d->sql, err));
        if (cached)
            MR_TRY(mr_db_run(store, "INSERT INTO cache_entry SELECT ?1, ?2 WHERE ?2 <> 'index'",
                             MR_ARGS(mr_string(d->name), mr_string(d->type)), err));
    }
    return MR_OK;
}

mr_status mr_schema_create(mr_store *store, mr_error *err)
{
    schema s = {.files = mr_sql_files};
    mr_status status = scan(&s, err);
    if (status == MR_OK)
        status = create(store, &s, false, err);
    if (status == MR_OK)
        status = create(store, &s, true, err);
    mr_arena_free(&s.arena);
    MR_TRY(status);
    if (!store->scratch)
        MR_TRY(mr_db_run(store, mr_sql_store_statistics, MR_NO_ARGS, err));
    return set_format(store, newest_format(mr_sql_files), err);
}

/* People may add tables and views of their own, but none may stand in for a permanent table or
 * hide one of SQLite's. With `whole`, no permanent table may be missing either. */
static mr_status check_tables(mr_store *store, const schema *s, bool whole, mr_error *err)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(
        store, "SELECT name, sql FROM sqlite_schema WHERE lower(type) NOT IN ('index', 'trigger')",
        MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        const char *name = mr_column_text(&q, 0);
        const definition *d = find(s, name);
        if (d ? !d->cached && !starts_with(mr_column_text(&q, 1), "CREATE TABLE ")
              : !sqlite3_strnicmp(name, "json_", 5) || !sqlite3_strnicmp(name, "pragma_", 7))
            status = mr_fail(err, MR_DAMAGED, "%s has been altered: '%s' is not modelrepo's",
                             store->path, name);
    }
    MR_TRY(mr_query_finish(&q, status, err));
    for (const definition *d = s->items; whole && d < s->items + s->count; d++) {
        if (d->cached || strcmp(d->type, "table") != 0)
            continue;
        const int rc = sqlite3_table_column_metadata(store->db, NULL, d->name, NULL, NULL, NULL,
                                                     NULL, NULL, NULL);
        if (rc == SQLITE_ERROR)
            return mr_fail(err, MR_DAMAGED, "%s has been altered: it lacks the table '%s'",
                           store->path, d->name);
        if (rc != SQLITE_OK)
            return mr_db_fail(store, rc, err);
    }
    return MR_OK;
}

static mr_status is_current(bool *out, mr_store *store, const schema *s, mr_error *err)
{
    int64_t format = 0;
    MR_TRY(mr_db_int(&format, store, "PRAGMA user_version", MR_NO_ARGS, err));
    MR_TRY(check_identity(store, APPLICATION_ID, format, s->files, err));
    *out = format == newest_format(s->files);
    MR_TRY(check_tables(store, s, *out, err));
    if (!*out)
        return MR_OK;
    size_t missing = 0;
    for (size_t i = 0; i < s->count; i++)
        missing += s->items[i].cached;
    mr_query q = mr_query_open(store,
                               "SELECT name, sql, type = 'index' FROM sqlite_schema WHERE"
                               " type <> 'trigger' AND tbl_name IN (SELECT name FROM cache_entry)",
                               MR_NO_ARGS);
    while (mr_query_next(&q)) {
        const definition *d = find(s, mr_column_text(&q, 0));
        if (d && d->cached && strcmp(d->sql, mr_column_text(&q, 1)) == 0)
            missing--;
        else if (!mr_column_int(&q, 2)) /* people may add indexes */
            *out = false;
    }
    *out = *out && missing == 0;
    return mr_query_close(&q, err);
}

/* Runs the statements that a query gives, one in each row. They are collected first, since a table
 * cannot be dropped while a query is open. */
static mr_status run_rows(mr_store *store, schema *s, const char *sql, mr_args args, mr_error *err)
{
    const char **statements = NULL;
    size_t count = 0;
    bool ok = true;
    mr_query q = mr_query_open(store, sql, args);
    while (ok && mr_query_next(&q)) {
        const char *statement = mr_arena_string(&s->arena, mr_column_text(&q, 0));
        ok = statement && mr_arena_grow(&s->arena, (void *)&statements, count, sizeof statement);
        if (ok)
            statements[count++] = statement;
    }
    MR_TRY(mr_query_finish(&q, ok ? MR_OK : mr_no_memory(err), err));
    for (size_t i = 0; i < count; i++) {
        /* A stored definition could have further statements appended to it. */
        q = mr_query_open(store, statements[i], MR_NO_ARGS);
        mr_query_next(&q);
        MR_TRY(mr_query_close(&q, err));
    }
    return MR_OK;
}

static mr_status copy_small_tables(mr_store *store, schema *s, mr_error *err)
{
    for (const definition *d = s->items; d < s->items + s->count; d++)
        if (!d->cached && !d->bulky)
            MR_TRY(run_rows(store, s, mr_sql_store_overlay, MR_ARGS(mr_string(d->name)), err));
    return MR_OK;
}

static mr_status migrate(mr_store *store, const mr_sql_file *files, mr_error *err)
{
    int64_t format = 0;
    MR_TRY(mr_db_int(&format, store, "PRAGMA user_version", MR_NO_ARGS, err));
    for (; files->path; files++)
        if (migration_number(files) > format)
            MR_TRY(run_script(store, files->text, err));
    return MR_OK;
}

static mr_status rebuild(mr_store *store, schema *s, mr_error *err)
{
    /* Another process may have done it while this one waited. */
    bool current = false;
    MR_TRY(is_current(&current, store, s, err));
    if (current) {
        store->overlaid = false;
        return MR_OK;
    }
    if (store->overlaid)
        MR_TRY(copy_small_tables(store, s, err));
    MR_TRY(migrate(store, s->files, err));
    MR_TRY(check_tables(store, s, true, err));
    if (!store->overlaid) {
        MR_TRY(run_rows(store, s,
                        "SELECT format('DROP %s \"%w\"', s.type, name) FROM sqlite_schema AS s"
                        " JOIN cache_entry USING (name) WHERE s.type IN ('table', 'view')",
                        MR_NO_ARGS, err));
        MR_TRY(set_format(store, newest_format(s->files), err));
    }
    MR_TRY(mr_db_run(store, "DELETE FROM cache_entry", MR_NO_ARGS, err));
    return create(store, s, true, err);
}

/* Dropping or renaming a table must not touch those that refer to it. Foreign keys stay off in an
 * overlay, since they cannot lead from a temporary table into the file. */
static mr_status rebuild_as_one_change(mr_store *store, schema *s, mr_error *err)
{
    MR_TRY(mr_db_run(store, "PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON", MR_NO_ARGS,
                     err));
    MR_TRY(mr_store_begin_cache(store, err));
    MR_TRY(mr_store_end(store, rebuild(store, s, err), err));
    return store->overlaid ? MR_OK : mr_db_run(store, "PRAGMA foreign_keys = ON", MR_NO_ARGS, err);
}

static mr_status update(mr_store *store, schema *s, double wait_seconds, mr_error *err)
{
    bool current = false;
    MR_TRY(scan(s, err));
    MR_TRY(is_current(&current, store, s, err));
    if (current)
        return MR_OK;
    if (store->writable) {
        store->wait_seconds = wait_seconds;
        const mr_status status = rebuild_as_one_change(store, s, err);
        store->wait_seconds = MR_MAX_WAIT_SECONDS;
        if (status != MR_IO && status != MR_DAMAGED)
            return status;
        store->upgrade_error = *err;
    }
    store->overlaid = true;
    MR_TRY(mr_db_run(store, "PRAGMA temp_store = MEMORY", MR_NO_ARGS, err));
    return rebuild_as_one_change(store, s, err);
}

mr_status mr_schema_update(mr_store *store, const mr_sql_file *files, double wait_seconds,
                           mr_error *err)
{
    schema s = {.files = files};
    const mr_status status = update(store, &s, wait_seconds, err);
    mr_arena_free(&s.arena);
    return status;
}

static int64_t big_endian(const uint8_t *bytes)
{
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* Looks at the file's header before any query does, since a query would replay the journal or the
 * write-ahead log of another program's database. */
static mr_status check_header(mr_store *store, mr_error *err)
{
    static const char magic[] = "SQLite format 3";
    static const uint8_t nothing[sizeof magic];
    enum {
        SCHEMA_COOKIE = 40,
        USER_VERSION = 60,
        APPLICATION = 68
    };
    uint8_t header[100] = {0};
    sqlite3_file *file = NULL;
    int rc = sqlite3_file_control(store->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (rc == SQLITE_OK)
        rc = file->pMethods->xRead(file, header, sizeof header, 0);
    if (rc != SQLITE_OK && rc != SQLITE_IOERR_SHORT_READ)
        return mr_db_fail(store, rc, err);
    if (memcmp(header, magic, sizeof magic) != 0 && memcmp(header, nothing, sizeof magic) != 0)
        return mr_db_fail(store, SQLITE_NOTADB, err);
    const int64_t id = big_endian(header + APPLICATION);
    const int64_t format = big_endian(header + USER_VERSION);
    if (id == 0 && format == 0 && big_endian(header + SCHEMA_COOKIE) == 0)
        return MR_OK;
    return check_identity(store, id, format, mr_sql_files, err);
}

mr_status mr_schema_identify(bool *blank, mr_store *store, mr_error *err)
{
    MR_TRY(check_header(store, err));
    int64_t id = 0;
    MR_TRY(mr_db_int(&id, store, "PRAGMA application_id", MR_NO_ARGS, err));
    *blank = id == 0;
    return *blank ? MR_OK : check_identity(store, id, 1, mr_sql_files, err);
}
