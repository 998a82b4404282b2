/* A caller's own SQL. */
#include "api/public/call.h"
#include "repo/rows.h"

_Static_assert(MR_SQL_INTEGER == SQLITE_INTEGER && MR_SQL_REAL == SQLITE_FLOAT &&
                   MR_SQL_TEXT == SQLITE_TEXT && MR_SQL_BLOB == SQLITE_BLOB &&
                   MR_SQL_NULL == SQLITE_NULL,
               "the types are passed as they are");

static mr_sql_value column_value(mr_query *query, int column)
{
    mr_sql_value value = {.type = (mr_sql_type)sqlite3_column_type(query->stmt, column)};
    if (value.type == MR_SQL_INTEGER)
        value.integer = mr_column_int(query, column);
    else if (value.type == MR_SQL_REAL)
        value.real = mr_column_real(query, column);
    else
        value.bytes = mr_column_blob(&value.size_bytes, query, column);
    return value;
}

static mr_status give_rows(mr_query *query, mr_arena *arena, size_t parameter_count,
                           mr_row_callback *each, void *context, mr_error *err)
{
    if (query->rc != SQLITE_OK)
        return MR_OK; /* closing it says why */
    /* SQLite would take a missing value as NULL, and quietly find no rows. */
    const int wanted = sqlite3_bind_parameter_count(query->stmt);
    if ((size_t)wanted != parameter_count)
        return mr_fail(err, MR_INVALID, "the query takes %d parameter%s, not %zu", wanted,
                       wanted == 1 ? "" : "s", parameter_count);
    const int count = sqlite3_column_count(query->stmt);
    const char **names = (const char **)mr_arena_alloc(arena, (size_t)count, sizeof *names);
    mr_sql_value *values = mr_arena_alloc(arena, (size_t)count, sizeof *values);
    if (!names || !values)
        return mr_no_memory(err);
    while (mr_query_next(query)) {
        for (int i = 0; i < count; i++) {
            names[i] = mr_column_name(query, i);
            values[i] = column_value(query, i);
        }
        if (each)
            MR_IN_HOST_LOCALE(each(context, names, values, (size_t)count));
    }
    return MR_OK;
}

static mr_status ask(mr_public_call *call, const char *sql, const mr_sql_value *parameters,
                     size_t count, mr_row_callback *each, void *context)
{
    mr_error *err = &call->cause;
    mr_arena *arena = &call->options->arena;
    mr_arg *args = mr_arena_alloc(arena, count, sizeof *args);
    if (!args)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const mr_sql_value *p = &parameters[i];
        args[i] =
            (mr_arg){(int)p->type, p->integer, p->real, p->bytes ? p->bytes : "", p->size_bytes};
    }
    mr_query query;
    MR_TRY(mr_workspace_query(&query, &call->workspace, sql, (mr_args){args, count}, 0, err));
    return mr_query_finish(&query, give_rows(&query, arena, count, each, context, err), err);
}

mr_status mr_store_sql(mr_store *store, const char *query, const mr_sql_value *parameters,
                       size_t parameter_count, mr_row_callback *each, void *context, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin(&call, store, NULL, "");
    if (status == MR_OK)
        status = ask(&call, query, parameters, parameter_count, each, context);
    return mr_public_end(&call, status, err);
}
