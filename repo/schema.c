/* The tables are the store's format and change only by numbered migrations. The views are part of
 * the program: they decide what is a hazard, so a store's own copies, which are there for other
 * SQLite clients, are used only if they equal the program's letter for letter. */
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

static mr_status set_format(mr_store *store, int64_t format, mr_error *err)
{
    char sql[96];
    (void)snprintf(sql, sizeof sql, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                   APPLICATION_ID, (int)format);
    return mr_db_run(store, sql, MR_NO_ARGS, err);
}

static const char *const schema_folders[] = {"schema/", "hazards/", "views/"};

mr_status mr_schema_create(mr_store *store, mr_error *err)
{
    for (size_t i = 0; i < MR_COUNT(schema_folders); i++)
        for (const mr_sql_file *file = mr_sql_files; file->path; file++) {
            if (!starts_with(file->path, schema_folders[i]))
                continue;
            const mr_status status = mr_db_run(store, file->text, MR_NO_ARGS, err);
            if (status != MR_OK)
                return mr_fail_in(err, status, "sql/%s", file->path);
        }
    if (!store->scratch)
        MR_TRY(mr_db_run(store, mr_sql_store_statistics, MR_NO_ARGS, err));
    return set_format(store, newest_format(mr_sql_files), err);
}

mr_status mr_schema_migrate(mr_store *store, const mr_sql_file *files, mr_error *err)
{
    /* Migrations rebuild tables, and dropping the old ones must not cascade. */
    MR_TRY(mr_db_run(store, "PRAGMA foreign_keys = OFF", MR_NO_ARGS, err));
    mr_status status = mr_store_begin(store, err);
    if (status == MR_OK) {
        int64_t format = 0;
        status = mr_db_int(&format, store, "PRAGMA user_version", MR_NO_ARGS, err);
        for (; status == MR_OK && files->path; files++) {
            if (migration_number(files) != format + 1)
                continue;
            status = mr_db_run(store, files->text, MR_NO_ARGS, err);
            if (status == MR_OK)
                status = set_format(store, ++format, err);
        }
        status = mr_store_end(store, status, err);
    }
    mr_error later;
    const mr_status restored =
        mr_db_run(store, "PRAGMA foreign_keys = ON", MR_NO_ARGS, status == MR_OK ? err : &later);
    return status == MR_OK ? restored : status;
}

/* A CREATE TABLE or CREATE VIEW of the program's. */
typedef struct definition {
    const char *name;
    const char *sql; /* as SQLite records it: without the semicolon */
    bool is_view;
    bool stored;
} definition;

typedef struct definitions {
    mr_arena arena;
    definition *items;
    size_t count;
} definitions;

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

static bool scan_file(definitions *list, const char *text)
{
    char *at = mr_arena_format(&list->arena, "\n%s", text);
    if (!at)
        return false;
    while ((at = strstr(at, "\nCREATE "))) {
        char *sql = at + 1;
        at = cut_statement(sql);
        const bool is_view = starts_with(sql, "CREATE VIEW ");
        if (!is_view && !starts_with(sql, "CREATE TABLE "))
            continue;
        const char *name = strchr(sql + strlen("CREATE "), ' ') + 1;
        name = mr_arena_copy(&list->arena, name, strcspn(name, " (\n"));
        if (!name || !mr_arena_grow(&list->arena, &list->items, list->count, sizeof *list->items))
            return false;
        list->items[list->count++] = (definition){.name = name, .sql = sql, .is_view = is_view};
    }
    return true;
}

static mr_status scan(definitions *list, mr_error *err)
{
    for (size_t i = 0; i < MR_COUNT(schema_folders); i++)
        for (const mr_sql_file *file = mr_sql_files; file->path; file++)
            if (starts_with(file->path, schema_folders[i]) && !scan_file(list, file->text))
                return mr_no_memory(err);
    return MR_OK;
}

static mr_status write_views(mr_store *store, const definitions *list, bool temporary,
                             mr_error *err)
{
    mr_text sql = {0};
    for (size_t i = 0; i < list->count; i++) {
        const definition *view = &list->items[i];
        if (view->is_view && temporary)
            mr_text_format(&sql, "CREATE TEMP %s;", view->sql + strlen("CREATE "));
        else if (view->is_view)
            mr_text_format(&sql, "DROP VIEW IF EXISTS main.%s; %s;", view->name, view->sql);
    }
    mr_status status = mr_text_status(&sql, err);
    if (status == MR_OK)
        status = mr_db_run(store, mr_text_string(&sql), MR_NO_ARGS, err);
    mr_text_free(&sql);
    return status;
}

mr_status mr_schema_restore_views(mr_store *store, mr_error *err)
{
    definitions list = {0};
    mr_status status = scan(&list, err);
    if (status == MR_OK)
        status = write_views(store, &list, false, err);
    mr_arena_free(&list.arena);
    return status;
}

/* Returns false for a table or view that stands where something else is expected. */
static bool tick_off(definitions *list, const char *name, const char *sql)
{
    const bool is_table = starts_with(sql, "CREATE TABLE ");
    for (size_t i = 0; i < list->count; i++) {
        definition *wanted = &list->items[i];
        if (sqlite3_stricmp(name, wanted->name) != 0)
            continue;
        wanted->stored = wanted->is_view ? strcmp(sql, wanted->sql) == 0 : is_table;
        return wanted->is_view ? starts_with(sql, "CREATE VIEW ") : is_table;
    }
    /* People may add tables and views of their own, unless those hide SQLite's. */
    return sqlite3_strnicmp(name, "json_", 5) != 0 && sqlite3_strnicmp(name, "pragma_", 7) != 0;
}

static mr_status compare(mr_store *store, definitions *list, mr_error *err)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(
        store, "SELECT name, sql FROM sqlite_schema WHERE lower(type) NOT IN ('index', 'trigger')",
        MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q))
        if (!tick_off(list, mr_column_text(&q, 0), mr_column_text(&q, 1)))
            status = mr_fail(err, MR_DAMAGED, "%s has been altered: '%s' is not modelrepo's",
                             store->path, mr_column_text(&q, 0));
    MR_TRY(mr_query_finish(&q, status, err));

    bool stale = false;
    for (size_t i = 0; i < list->count; i++) {
        if (!list->items[i].stored && !list->items[i].is_view)
            return mr_fail(err, MR_DAMAGED, "%s has been altered: it lacks the table '%s'",
                           store->path, list->items[i].name);
        stale |= !list->items[i].stored;
    }
    store->stale_views = stale;
    return stale ? write_views(store, list, true, err) : MR_OK;
}

static mr_status check_identity(const mr_store *store, int64_t id, int64_t format, mr_error *err)
{
    if (id != APPLICATION_ID || format < 1)
        return mr_fail(err, MR_INVALID, "%s is a SQLite database, but not a modelrepo store",
                       store->path);
    if (format > newest_format(mr_sql_files))
        return mr_fail(err, MR_UNSUPPORTED,
                       "%s is a store of format %d, from a newer modelrepo; this one reads up to "
                       "format %d",
                       store->path, (int)format, (int)newest_format(mr_sql_files));
    return MR_OK;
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
    return check_identity(store, id, format, err);
}

mr_status mr_schema_open(bool *blank, mr_store *store, mr_error *err)
{
    MR_TRY(check_header(store, err));
    int64_t id = 0;
    int64_t format = 0;
    MR_TRY(mr_db_int(&id, store, "PRAGMA application_id", MR_NO_ARGS, err));
    *blank = id == 0;
    if (*blank)
        return MR_OK;
    MR_TRY(mr_db_int(&format, store, "PRAGMA user_version", MR_NO_ARGS, err));
    MR_TRY(check_identity(store, id, format, err));
    if (format < newest_format(mr_sql_files)) {
        const mr_status status = mr_schema_migrate(store, mr_sql_files, err);
        if (status != MR_OK)
            return mr_fail_in(err, status, "cannot upgrade a store of format %d", (int)format);
    }

    definitions list = {0};
    mr_status status = scan(&list, err);
    if (status == MR_OK)
        status = compare(store, &list, err);
    mr_arena_free(&list.arena);
    return status;
}
