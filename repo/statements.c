/* Compiled statements, kept by their text. Compiling the hazard views takes longer than running
 * them on a small graph, and a repair runs them again and again. A statement leaves the cache while
 * it is in use, so two queries with one text do not meet. */
#include <string.h>

#include "repo/handle.h"

/* Whether `sql` starts with the statement, and the statement ends where it did before. */
static bool starts_with(const char *sql, const mr_statement *kept)
{
    return strncmp(sql, sqlite3_sql(kept->stmt), kept->length) == 0 &&
           (!kept->was_last || sql[kept->length] == '\0');
}

int mr_statement_take(mr_query *query, const char **sql)
{
    mr_store *store = query->store;
    sqlite3_mutex_enter(sqlite3_db_mutex(store->db));
    size_t at = store->statement_count;
    while (at > 0 && !starts_with(*sql, &store->statements[at - 1]))
        at--;
    int rc = SQLITE_OK;
    if (at > 0) {
        query->stmt = store->statements[at - 1].stmt;
        query->was_last = store->statements[at - 1].was_last;
        *sql += store->statements[at - 1].length;
        memmove(&store->statements[at - 1], &store->statements[at],
                (store->statement_count-- - at) * sizeof(mr_statement));
    } else {
        rc = sqlite3_prepare_v2(store->db, *sql, -1, &query->stmt, sql);
        query->was_last = rc == SQLITE_OK && **sql == '\0';
    }
    sqlite3_mutex_leave(sqlite3_db_mutex(store->db));
    return rc;
}

int mr_statement_return(mr_query *query)
{
    mr_store *store = query->store;
    const char *sql = sqlite3_sql(query->stmt);
    if (!sql || query->untrusted || query->rc != SQLITE_OK)
        return sqlite3_finalize(query->stmt);
    sqlite3_mutex_enter(sqlite3_db_mutex(store->db));
    const int rc = sqlite3_reset(query->stmt);
    sqlite3_clear_bindings(query->stmt);
    if (store->statement_count == MR_KEPT_STATEMENTS) {
        sqlite3_finalize(store->statements[0].stmt);
        memmove(store->statements, store->statements + 1,
                --store->statement_count * sizeof(mr_statement));
    }
    store->statements[store->statement_count++] =
        (mr_statement){query->stmt, strlen(sql), query->was_last};
    sqlite3_mutex_leave(sqlite3_db_mutex(store->db));
    return rc;
}
