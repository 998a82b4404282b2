/* Queries that remember their first failure, and SQLite's failures put into users' words. */
#include "repo/db.h"

#include <stdio.h>
#include <string.h>

#include "repo/handle.h"

mr_arg mr_null(void)
{
    return (mr_arg){.type = SQLITE_NULL};
}

mr_arg mr_int(int64_t value)
{
    return (mr_arg){.type = SQLITE_INTEGER, .integer = value};
}

mr_arg mr_int_or_null(int64_t value)
{
    return value < 0 ? mr_null() : mr_int(value);
}

mr_arg mr_real(double value)
{
    return (mr_arg){.type = SQLITE_FLOAT, .real = value};
}

mr_arg mr_string(const char *text)
{
    return text ? (mr_arg){.type = SQLITE_TEXT, .bytes = text, .size = strlen(text)} : mr_null();
}

mr_arg mr_blob(const void *bytes, size_t size)
{
    /* SQLite would take a null pointer for NULL. */
    return (mr_arg){.type = SQLITE_BLOB, .bytes = size ? bytes : "", .size = size};
}

const char *mr_db_path(mr_store *store)
{
    return sqlite3_db_filename(store->db, "main");
}

sqlite3 *mr_db(mr_store *store)
{
    return store->db;
}

static const char *cause_of(const mr_store *store, int rc)
{
    return sqlite3_errcode(store->db) == (rc & 0xff) ? sqlite3_errmsg(store->db)
                                                     : sqlite3_errstr(rc);
}

static mr_status explain(const mr_store *store, int rc, const char *cause, mr_error *err)
{
    const int kind = rc & 0xff;
    if (kind == SQLITE_NOMEM)
        return mr_no_memory(err);
    if (kind == SQLITE_INTERRUPT || (kind == SQLITE_BUSY && mr_interrupted()))
        return mr_fail(err, MR_INTERRUPTED, "interrupted");
    switch (kind) {
    case SQLITE_BUSY:
        return mr_fail(err, MR_IO, "%s is locked by another process", store->path);
    case SQLITE_NOTADB:
        return mr_fail(err, MR_INVALID, "%s is not a modelrepo store", store->path);
    case SQLITE_CORRUPT:
        return mr_fail(err, MR_DAMAGED, "%s is damaged: %s", store->path, cause);
    case SQLITE_READONLY:
        return mr_fail(err, MR_IO, "%s is read-only", store->path);
    case SQLITE_TOOBIG:
        return mr_fail(err, MR_LIMIT, "%s: %s", store->path, cause);
    default:
        break;
    }
    const int system = sqlite3_system_errno(store->db);
    if (system != 0 && (kind == SQLITE_IOERR || kind == SQLITE_CANTOPEN))
        return mr_fail(err, MR_IO, "%s: %s (%s)", store->path, cause, strerror(system));
    return mr_fail(err, MR_IO, "%s: %s", store->path, cause);
}

mr_status mr_db_fail(mr_store *store, int rc, mr_error *err)
{
    return explain(store, rc, cause_of(store, rc), err);
}

static void note(mr_query *query, int rc)
{
    if (rc == SQLITE_OK || query->rc != SQLITE_OK)
        return;
    query->rc = rc;
    (void)snprintf(query->cause, sizeof query->cause, "%s", cause_of(query->store, rc));
}

static int bind_one(sqlite3_stmt *stmt, int index, const mr_arg *arg)
{
    switch (arg->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(stmt, index, arg->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(stmt, index, arg->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text64(stmt, index, arg->bytes, arg->size, SQLITE_STATIC, SQLITE_UTF8);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(stmt, index, arg->bytes, arg->size, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(stmt, index);
    }
}

void mr_query_rebind(mr_query *query, mr_args args)
{
    if (query->rc != SQLITE_OK)
        return;
    note(query, sqlite3_reset(query->stmt));
    const size_t wanted = (size_t)sqlite3_bind_parameter_count(query->stmt);
    for (size_t i = 0; i < args.count && i < wanted; i++)
        note(query, bind_one(query->stmt, (int)i + 1, &args.items[i]));
}

/* Compiles the first statement of *sql, and moves *sql past it. */
static mr_query open_first(mr_store *store, const char **sql, mr_args args)
{
    mr_query query = {.store = store};
    note(&query, mr_statement_take(&query, sql));
    mr_query_rebind(&query, args);
    return query;
}

mr_query mr_query_open(mr_store *store, const char *sql, mr_args args)
{
    return open_first(store, &sql, args);
}

bool mr_query_next(mr_query *query)
{
    /* Some failures make SQLite roll back by itself. The rest of that change must not then be
     * committed one statement at a time. */
    if (query->store->depth > 0 && sqlite3_get_autocommit(query->store->db))
        note(query, SQLITE_ABORT_ROLLBACK);
    if (query->rc != SQLITE_OK || !query->stmt)
        return false;
    const int rc = sqlite3_step(query->stmt);
    if (rc != SQLITE_ROW && rc != SQLITE_DONE)
        note(query, rc);
    return rc == SQLITE_ROW;
}

static void drain(mr_query *query)
{
    while (mr_query_next(query))
        continue;
}

bool mr_query_run(mr_query *query, mr_args args)
{
    mr_query_rebind(query, args);
    drain(query);
    return query->rc == SQLITE_OK;
}

mr_status mr_query_close(mr_query *query, mr_error *err)
{
    note(query, mr_statement_return(query));
    query->stmt = NULL;
    if (query->untrusted)
        MR_TRY(mr_untrusted_end(query, err));
    return query->rc == SQLITE_OK ? MR_OK : explain(query->store, query->rc, query->cause, err);
}

mr_status mr_query_finish(mr_query *query, mr_status status, mr_error *err)
{
    mr_error later;
    /* A column that could not be read looks empty, and may be why the caller gave up. */
    const bool own_first = status == MR_OK || query->rc == SQLITE_NOMEM;
    const mr_status own = mr_query_close(query, own_first ? err : &later);
    return own_first ? own : status;
}

bool mr_column_is_null(mr_query *query, int column)
{
    return sqlite3_column_type(query->stmt, column) == SQLITE_NULL;
}

int64_t mr_column_int(mr_query *query, int column)
{
    return sqlite3_column_int64(query->stmt, column);
}

double mr_column_real(mr_query *query, int column)
{
    return sqlite3_column_double(query->stmt, column);
}

static const void *or_empty(mr_query *query, const void *value)
{
    if (!value && sqlite3_errcode(query->store->db) == SQLITE_NOMEM)
        note(query, SQLITE_NOMEM);
    return value ? value : "";
}

const char *mr_column_text(mr_query *query, int column)
{
    return or_empty(query, sqlite3_column_text(query->stmt, column));
}

const void *mr_column_blob(size_t *size, mr_query *query, int column)
{
    const void *bytes = sqlite3_column_blob(query->stmt, column);
    const void *result = or_empty(query, bytes);
    *size = bytes ? (size_t)sqlite3_column_bytes(query->stmt, column) : 0;
    return result;
}

mr_status mr_db_run(mr_store *store, const char *sql, mr_args args, mr_error *err)
{
    while (*sql) {
        mr_query query = open_first(store, &sql, args);
        drain(&query);
        MR_TRY(mr_query_close(&query, err));
    }
    return MR_OK;
}

mr_status mr_db_int(int64_t *out, mr_store *store, const char *sql, mr_args args, mr_error *err)
{
    mr_query query = mr_query_open(store, sql, args);
    if (mr_query_next(&query) && !mr_column_is_null(&query, 0))
        *out = mr_column_int(&query, 0);
    return mr_query_close(&query, err);
}
