/* The rows of a query as a table, as JSON and as CSV. */
#include "cli/rows.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/csv.h"
#include "base/name.h"
#include "repo/rows.h"

typedef struct table {
    const char **cells; /* the heading, and then the rows */
    size_t cell_count;
    mr_text buffer;
} table;

/* Adds the heading, or the query's current row. False when out of memory. */
static bool add_line(table *t, cli *c, mr_query *query, const cli_rows *how, bool is_heading)
{
    for (int i = 0; i < sqlite3_column_count(query->stmt); i++) {
        const char *name = mr_column_name(query, i);
        const char *text = is_heading ? name : mr_column_display(&t->buffer, query, i);
        if (how->sizes && sqlite3_strglob("*_bytes", name) == 0)
            text = is_heading ? cli_format(c, "%.*ss", (int)(strlen(name) - strlen("_bytes")), name)
                              : cli_size(c, mr_column_int(query, i));
        text = mr_arena_string(&c->arena, text);
        if (!text || !mr_arena_grow(&c->arena, &t->cells, t->cell_count, sizeof text))
            return false;
        t->cells[t->cell_count++] = text;
    }
    return !t->buffer.failed;
}

mr_status cli_print_rows(cli *c, mr_query *query, const cli_rows *how, mr_error *err)
{
    if (c->json) {
        json_t *rows = NULL;
        MR_TRY(mr_rows_json(&rows, query, err));
        cli_json_set(c, how->key, rows);
        return MR_OK;
    }
    table t = {0};
    size_t held_bytes = 0;
    const size_t columns = (size_t)sqlite3_column_count(query->stmt);
    mr_status status = add_line(&t, c, query, how, true) ? MR_OK : mr_no_memory(err);
    while (status == MR_OK && mr_query_next(query))
        status = add_line(&t, c, query, how, false) ? mr_row_hold(&held_bytes, query, err)
                                                    : mr_no_memory(err);
    mr_text_free(&t.buffer);
    MR_TRY(mr_query_finish(query, status, err));

    const size_t lines = columns ? t.cell_count / columns : 0;
    const char *before = lines > 1 ? how->lead : how->none;
    cli_print_lines(c, "", before ? before : "");
    if (lines > 1 || !how->none)
        cli_print_table(c, t.cells, lines, columns);
    return MR_OK;
}

static mr_status print_csv_line(mr_query *query, bool is_heading, bool to_terminal, mr_error *err)
{
    mr_text line = {0};
    mr_text buffer = {0};
    for (int i = 0; i < sqlite3_column_count(query->stmt); i++) {
        const int type = is_heading ? SQLITE_TEXT : sqlite3_column_type(query->stmt, i);
        mr_text_add(&line, i > 0 ? "," : "");
        const char *text =
            is_heading ? mr_column_name(query, i) : mr_column_display(&buffer, query, i);
        if (type == SQLITE_INTEGER || type == SQLITE_FLOAT)
            mr_text_add(&line, text);
        else
            mr_csv_add_text(&line, text, false);
    }
    mr_text_clear(&buffer);
    if (to_terminal)
        mr_name_add_printable(&buffer, mr_text_string(&line), line.size);
    const char *shown = mr_text_string(to_terminal ? &buffer : &line);
    mr_status status = line.failed || buffer.failed ? mr_no_memory(err) : MR_OK;
    /* Readers skip a blank line, so a row of one empty field needs its quotes. */
    if (status == MR_OK && puts(*shown ? shown : "\"\"") == EOF)
        status = mr_fail_errno(err, "cannot write the rows");
    mr_text_free(&line);
    mr_text_free(&buffer);
    return status;
}

mr_status cli_print_csv(mr_query *query, mr_error *err)
{
    const bool to_terminal = isatty(STDOUT_FILENO);
    bool more = mr_query_next(query);
    mr_status status =
        query->rc == SQLITE_OK ? print_csv_line(query, true, to_terminal, err) : MR_OK;
    for (; status == MR_OK && more; more = mr_query_next(query))
        status = print_csv_line(query, false, to_terminal, err);
    return mr_query_finish(query, status, err);
}
