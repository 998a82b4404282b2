#include "repo/rows.h"

enum {
    MAX_HELD_BYTES = 1 << 30,
    CELL_OVERHEAD_BYTES = 128
};

const char *mr_column_name(const mr_query *query, int column)
{
    const char *name = sqlite3_column_name(query->stmt, column);
    return name ? name : "";
}

const char *mr_column_display(mr_text *buffer, mr_query *query, int column)
{
    if (sqlite3_column_type(query->stmt, column) != SQLITE_BLOB)
        return mr_column_text(query, column);
    size_t size = 0;
    const unsigned char *bytes = mr_column_blob(&size, query, column);
    mr_text_clear(buffer);
    for (size_t i = 0; i < size; i++)
        mr_text_format(buffer, "%02x", bytes[i]);
    return mr_text_string(buffer);
}

mr_status mr_row_hold(size_t *held_bytes, mr_query *query, mr_error *err)
{
    for (int i = 0; i < sqlite3_column_count(query->stmt); i++)
        *held_bytes += CELL_OVERHEAD_BYTES + (size_t)sqlite3_column_bytes(query->stmt, i);
    if (*held_bytes > MAX_HELD_BYTES)
        return mr_fail(err, MR_LIMIT, "too many rows to hold; add a LIMIT, or use --csv");
    return MR_OK;
}

static json_t *cell_json(mr_text *buffer, mr_query *query, int column)
{
    switch (sqlite3_column_type(query->stmt, column)) {
    case SQLITE_NULL:
        return json_null();
    case SQLITE_INTEGER:
        return json_integer(mr_column_int(query, column));
    case SQLITE_FLOAT:
        return mr_json_real(mr_column_real(query, column));
    default:
        return mr_json_string(mr_column_display(buffer, query, column));
    }
}

/* Keys must differ, so a repeated name is followed by its column's number: "name:2". */
static bool add_row(json_t *rows, mr_text *buffer, mr_query *query)
{
    json_t *row = json_object();
    bool whole = json_array_append_new(rows, row) == 0;
    for (int i = 0; whole && i < sqlite3_column_count(query->stmt); i++) {
        json_t *cell = cell_json(buffer, query, i);
        mr_text_clear(buffer);
        mr_text_add(buffer, mr_column_name(query, i));
        while (!buffer->failed && json_object_get(row, mr_text_string(buffer)))
            mr_text_format(buffer, ":%d", i + 1);
        whole = json_object_set_new(row, mr_text_string(buffer), cell) == 0 && !buffer->failed;
    }
    return whole;
}

mr_status mr_rows_json(json_t **out, mr_query *query, mr_error *err)
{
    json_t *rows = json_array();
    mr_text buffer = {0};
    size_t held_bytes = 0;
    mr_status status = rows ? MR_OK : mr_no_memory(err);
    while (status == MR_OK && mr_query_next(query))
        status = add_row(rows, &buffer, query) ? mr_row_hold(&held_bytes, query, err)
                                               : mr_no_memory(err);
    mr_text_free(&buffer);
    status = mr_query_finish(query, status, err);
    if (status == MR_OK)
        *out = rows;
    else
        json_decref(rows);
    return status;
}
