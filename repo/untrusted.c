/* SQL from users and from stores: one statement, which only reads, for a limited time. */
#include <stdio.h>
#include <string.h>

#include "repo/handle.h"

/* One call of a function cannot be interrupted, so what it may work on is kept small. */
enum {
    MAX_VALUE_BYTES = 16 << 20
};

static bool is_one_of(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (sqlite3_stricmp(name, *names) == 0)
            return true;
    return false;
}

int mr_untrusted_authorize(void *context, int action, const char *first, const char *second,
                           const char *database, const char *view)
{
    static const char *const pragmas[] = {"table_info",       "table_xinfo", "table_list",
                                          "index_list",       "index_info",  "index_xinfo",
                                          "foreign_key_list", NULL};
    static const char *const settings[] = {"application_id", "user_version",   "page_size",
                                           "page_count",     "freelist_count", NULL};
    static const char *const unsafe[] = {"load_extension", "fts3_tokenizer", NULL};
    (void)database;
    (void)view;
    mr_store *store = context;
    if (!store->untrusted)
        return SQLITE_OK;
    bool allowed = false;
    switch (action) {
    case SQLITE_READ:
        store->read_analysis |= strcmp(first, "analysis") == 0;
        allowed = true;
        break;
    case SQLITE_SELECT:
    case SQLITE_RECURSIVE:
        allowed = true;
        break;
    case SQLITE_FUNCTION:
        allowed = !is_one_of(second, unsafe);
        break;
    case SQLITE_PRAGMA:
        allowed = is_one_of(first, pragmas) || (!second && is_one_of(first, settings));
        break;
    case SQLITE_UPDATE:
        /* Asked on the first use of json_each and its like. SQLite itself refuses a real one. */
        allowed = strcmp(first, "sqlite_master") == 0;
        break;
    default:
        break;
    }
    return allowed ? SQLITE_OK : SQLITE_DENY;
}

/* Whether anything but comments and semicolons follows. */
static bool holds_statement(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *stmt = NULL;
    const bool found = sqlite3_prepare_v2(db, sql, -1, &stmt, NULL) == SQLITE_OK
                           ? stmt != NULL
                           : sqlite3_errcode(db) != SQLITE_NOMEM;
    sqlite3_finalize(stmt);
    return found;
}

/* The length of the quoted text or the comment at `at`, or else of one byte. */
static size_t token_length(const char *at)
{
    static const char *const marks[][2] = {{"'", "'"}, {"\"", "\""}, {"`", "`"},
                                           {"[", "]"}, {"/*", "*/"}, {"--", "\n"}};
    for (size_t i = 0; i < MR_COUNT(marks); i++) {
        if (strncmp(at, marks[i][0], strlen(marks[i][0])) != 0)
            continue;
        const char *end = strstr(at + strlen(marks[i][0]), marks[i][1]);
        return end ? (size_t)(end - at) + strlen(marks[i][1]) : strlen(at);
    }
    return 1;
}

/* Finds what looks like white space and is none to SQLite, which may then drop a condition: with a
 * no-break space before "latest", the end of "FROM nodes WHERE latest" is an alias. */
static bool has_false_space(char *cause, size_t size, const char *sql)
{
    static const char *const spaces[] = {"\u00a0", "\u2009", "\u200b", "\u202f", "\u3000"};
    const char *fault = NULL;
    long line = 1;
    for (const char *at = sql; *at && !fault;) {
        const char *end = at + token_length(at);
        const char *cr = strncmp(at, "--", 2) == 0 ? memchr(at, '\r', (size_t)(end - at)) : NULL;
        if (cr && cr + strspn(cr, " \t\r\n") < end)
            fault = "a carriage return alone does not end a comment; save it with LF or CRLF";
        for (size_t i = 0; i < MR_COUNT(spaces); i++)
            if (strncmp(at, spaces[i], strlen(spaces[i])) == 0)
                fault = "SQL reads a no-break or other Unicode space as a letter; use a plain one";
        for (; at < end && !fault; at++)
            line += *at == '\n';
    }
    if (fault)
        (void)snprintf(cause, size, "line %ld of the query: %s", line, fault);
    return fault != NULL;
}

static void refuse(mr_query *query, int rc, const char *cause)
{
    query->rc = rc;
    (void)snprintf(query->cause, sizeof query->cause, "%s", cause);
}

mr_query mr_query_open_untrusted(mr_store *store, const char *sql, mr_args args,
                                 double timeout_seconds)
{
    mr_query query = {.store = store, .untrusted = true};
    store->deadline = mr_deadline_after(timeout_seconds);
    sqlite3_limit(store->db, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    store->untrusted = true;

    const char *rest = NULL;
    const int rc = sqlite3_prepare_v2(store->db, sql, -1, &query.stmt, &rest);
    if (has_false_space(query.cause, sizeof query.cause, sql))
        query.rc = SQLITE_ERROR;
    else if (rc != SQLITE_OK)
        refuse(&query, rc, sqlite3_errmsg(store->db));
    else if (!query.stmt)
        refuse(&query, SQLITE_ERROR, "the query is empty");
    else if (!sqlite3_stmt_readonly(query.stmt))
        refuse(&query, SQLITE_AUTH, "");
    else if (holds_statement(store->db, rest))
        refuse(&query, SQLITE_ERROR, "the query must be a single statement");
    mr_query_rebind(&query, args);
    return query;
}

bool mr_query_reads_analyses(mr_store *store, const char *sql)
{
    mr_error unused; /* running the query reports it */
    store->read_analysis = false;
    mr_query query = mr_query_open_untrusted(store, sql, MR_NO_ARGS, 0);
    return mr_query_close(&query, &unused) == MR_OK && store->read_analysis;
}

mr_status mr_untrusted_end(mr_query *query, mr_error *err)
{
    mr_store *store = query->store;
    const mr_deadline deadline = store->deadline;
    store->deadline = (mr_deadline){0};
    sqlite3_limit(store->db, SQLITE_LIMIT_LENGTH, INT32_MAX);
    store->untrusted = false;
    query->untrusted = false;

    switch (query->rc) {
    case SQLITE_INTERRUPT:
        return mr_deadline_check(&deadline, "the query", err);
    case SQLITE_AUTH:
        return mr_fail(err, MR_INVALID, "queries are read-only, and this one does more than read");
    case SQLITE_TOOBIG:
        return mr_fail(err, MR_LIMIT, "the query makes a value of over %d MiB",
                       MAX_VALUE_BYTES >> 20);
    case SQLITE_ERROR:
    case SQLITE_MISMATCH:
        return mr_fail(err, MR_INVALID, "%s", query->cause);
    default:
        return MR_OK;
    }
}
