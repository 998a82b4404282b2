/* Running SQL on a store. Values are always bound, as ?1, ?2 and so on. A query remembers its
 * first failure, so a caller steps through the rows and checks once, when it closes:
 *
 *     mr_query q = mr_query_open(store, "SELECT name FROM model", MR_NO_ARGS);
 *     while (mr_query_next(&q))
 *         use(mr_column_text(&q, 0));
 *     return mr_query_close(&q, err);
 */
#ifndef MR_REPO_DB_H
#define MR_REPO_DB_H

#include <sqlite3.h>
#include <stddef.h>
#include <stdint.h>

#include "repo/store.h"

/* Text and blobs are borrowed until the query is closed or bound again. */
typedef struct mr_arg {
    int type; /* SQLITE_INTEGER, SQLITE_FLOAT, SQLITE_TEXT, SQLITE_BLOB or SQLITE_NULL */
    int64_t integer;
    double real;
    const void *bytes;
    size_t size;
} mr_arg;

typedef struct mr_args {
    const mr_arg *items;
    size_t count;
} mr_args;

#define MR_ARGS(...) \
    ((mr_args){(const mr_arg[]){__VA_ARGS__}, sizeof((mr_arg[]){__VA_ARGS__}) / sizeof(mr_arg)})
#define MR_NO_ARGS ((mr_args){NULL, 0})

mr_arg mr_null(void);
mr_arg mr_int(int64_t value);
mr_arg mr_int_or_null(int64_t value); /* NULL if negative */
mr_arg mr_real(double value);
mr_arg mr_string(const char *text); /* NULL if `text` is */
mr_arg mr_blob(const void *bytes, size_t size);

typedef struct mr_query {
    mr_store *store;
    sqlite3_stmt *stmt;
    int rc;
    bool untrusted;
    bool was_last;
    char cause[256]; /* SQLite's words for `rc` */
} mr_query;

/* `sql` is one statement. */
mr_query mr_query_open(mr_store *store, const char *sql, mr_args args);

/* As above, for SQL that a user or a store supplied, or that embeds such SQL. It must be one
 * statement that only reads, and fails with MR_LIMIT after `timeout_seconds` (0: none) and with
 * MR_INVALID and SQLite's own words if it is wrong. Until it is closed, the rules may hold for
 * other SQL on the store too, so collect its rows before writing any. */
mr_query mr_query_open_untrusted(mr_store *store, const char *sql, mr_args args,
                                 double timeout_seconds);

/* Whether such SQL reads the table `analysis`, as all views of hazards do. It is not run. */
bool mr_query_reads_analyses(mr_store *store, const char *sql);

/* Steps to the next row. False at the end and after any failure. */
bool mr_query_next(mr_query *query);

/* Starts again with new arguments, as for a lookup in a loop. */
void mr_query_rebind(mr_query *query, mr_args args);

/* Rebinds and runs to the end, as for an INSERT in a loop. False after any failure. */
bool mr_query_run(mr_query *query, mr_args args);

/* Releases the query and reports its first failure. */
mr_status mr_query_close(mr_query *query, mr_error *err);

/* As mr_query_close, but an earlier failure in `status` wins and keeps its message. */
mr_status mr_query_finish(mr_query *query, mr_status status, mr_error *err);

/* Columns of the current row. Text and blobs hold until the next step. */
bool mr_column_is_null(mr_query *query, int column);
int64_t mr_column_int(mr_query *query, int column);
double mr_column_real(mr_query *query, int column);
const char *mr_column_text(mr_query *query, int column); /* "" for NULL */
const void *mr_column_blob(size_t *size, mr_query *query, int column);

/* Runs any number of statements, binding to each the arguments that it uses. */
mr_status mr_db_run(mr_store *store, const char *sql, mr_args args, mr_error *err);

/* The first column of the first row. Leaves *out alone if there is none or it is NULL. */
mr_status mr_db_int(int64_t *out, mr_store *store, const char *sql, mr_args args, mr_error *err);

/* The absolute path of the store's file. */
const char *mr_db_path(mr_store *store);

/* The connection, for what the functions above do not cover, and its last failure. */
sqlite3 *mr_db(mr_store *store);
mr_status mr_db_fail(mr_store *store, int rc, mr_error *err);

#endif
