/* The rows of a query as a table, as JSON and as CSV. A blob is shown in hex. */
#include "cli/rows.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/name.h"

/* A table and a JSON object are held whole before they are printed. */
enum {
    MAX_HELD_BYTES = 1 << 30,
    CELL_OVERHEAD_BYTES = 128
};

/* Holds until the next step, or the next use of `buffer`. */
static const char *cell_text(mr_text *buffer, mr_query *query, int column)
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

static const char *column_name(const mr_query *query, int column)
{
    const char *name = sqlite3_column_name(query->stmt, column);
    return name ? name : "";
}

typedef struct printer {
    cli *c;
    mr_query *query;
    const cli_rows *how;
    int columns;
    const char **cells; /* the heading, and for a table then the rows */
    size_t cell_count;
    size_t held_bytes;
    mr_text buffer;
} printer;

static bool add_cell(printer *p, const char *text)
{
    const char *kept = mr_arena_string(&p->c->arena, text);
    if (!kept || !mr_arena_grow(&p->c->arena, &p->cells, p->cell_count, sizeof(char *)))
        return false;
    p->cells[p->cell_count++] = kept;
    return true;
}

static bool is_size(const printer *p, int column)
{
    return p->how->sizes && !p->c->json &&
           sqlite3_strglob("*_bytes", column_name(p->query, column)) == 0;
}

/* Keys must differ, so a repeated name is followed by its column's number: "name:2". */
static bool add_heading(printer *p)
{
    for (int i = 0; i < p->columns; i++) {
        const char *name = column_name(p->query, i);
        if (is_size(p, i))
            name = cli_format(p->c, "%.*ss", (int)(strlen(name) - strlen("_bytes")), name);
        for (int earlier = 0; p->c->json && earlier < i; earlier++)
            if (strcmp(name, p->cells[earlier]) == 0)
                name = cli_format(p->c, "%s:%d", name, i + 1);
        if (!add_cell(p, name))
            return false;
    }
    return true;
}

static json_t *cell_json(printer *p, int column)
{
    switch (sqlite3_column_type(p->query->stmt, column)) {
    case SQLITE_NULL:
        return json_null();
    case SQLITE_INTEGER:
        return json_integer(mr_column_int(p->query, column));
    case SQLITE_FLOAT:
        return cli_json_real(mr_column_real(p->query, column));
    default:
        return cli_json_string(cell_text(&p->buffer, p->query, column));
    }
}

static bool add_row(printer *p)
{
    json_t *row = p->c->json ? json_object() : NULL;
    bool whole = true;
    for (int i = 0; whole && i < p->columns; i++) {
        if (p->c->json)
            whole = json_object_set_new(row, p->cells[i], cell_json(p, i)) == 0;
        else
            whole = add_cell(p, is_size(p, i) ? cli_size(p->c, mr_column_int(p->query, i))
                                              : cell_text(&p->buffer, p->query, i));
        p->held_bytes += CELL_OVERHEAD_BYTES + (size_t)sqlite3_column_bytes(p->query->stmt, i);
    }
    cli_json_append(p->c, p->how->key, row);
    return whole && !p->buffer.failed;
}

mr_status cli_print_rows(cli *c, mr_query *query, const cli_rows *how, mr_error *err)
{
    printer p = {.c = c, .query = query, .how = how, .columns = sqlite3_column_count(query->stmt)};
    cli_json_set(c, how->key, json_array());
    mr_status status = add_heading(&p) ? MR_OK : mr_no_memory(err);
    while (status == MR_OK && mr_query_next(query)) {
        if (!add_row(&p))
            status = mr_no_memory(err);
        else if (p.held_bytes > MAX_HELD_BYTES)
            status = mr_fail(err, MR_LIMIT, "too many rows to hold; add a LIMIT, or use --csv");
    }
    mr_text_free(&p.buffer);
    status = mr_query_finish(query, status, err);
    if (status != MR_OK) {
        json_object_del(c->json, how->key);
        return status;
    }

    const size_t lines = p.columns ? p.cell_count / (size_t)p.columns : 0;
    const char *before = lines > 1 ? how->lead : how->none;
    cli_print_lines(c, "", before ? before : "");
    if (lines > 1 || !how->none)
        cli_print_table(c, p.cells, lines, (size_t)p.columns);
    return MR_OK;
}

/* Text that a spreadsheet would take for a formula gets an apostrophe, which marks it as text. */
static void add_field(mr_text *line, const char *text, bool is_number, bool to_terminal)
{
    const char first = text[strspn(text, " ")];
    const bool quoted = strpbrk(text, "\",;\t\r\n") != NULL;
    mr_text_add(line, quoted ? "\"" : "");
    if (!is_number && first && strchr("=+-@\t\r\n", first))
        mr_text_add(line, "'");
    while (*text) {
        const size_t size = strcspn(text, "\"");
        if (to_terminal)
            mr_name_add_printable(line, text, size);
        else
            mr_text_append(line, text, size);
        text += size;
        mr_text_add(line, *text ? "\"\"" : "");
        text += *text != '\0';
    }
    mr_text_add(line, quoted ? "\"" : "");
}

static mr_status print_csv_line(mr_query *query, bool is_heading, bool to_terminal, mr_error *err)
{
    mr_text line = {0};
    mr_text buffer = {0};
    for (int i = 0; i < sqlite3_column_count(query->stmt); i++) {
        const int type = is_heading ? SQLITE_TEXT : sqlite3_column_type(query->stmt, i);
        mr_text_add(&line, i > 0 ? "," : "");
        add_field(&line, is_heading ? column_name(query, i) : cell_text(&buffer, query, i),
                  type == SQLITE_INTEGER || type == SQLITE_FLOAT, to_terminal);
    }
    mr_status status = line.failed || buffer.failed ? mr_no_memory(err) : MR_OK;
    /* Readers skip a blank line, so a row of one empty field needs its quotes. */
    if (status == MR_OK && puts(line.size > 0 ? line.bytes : "\"\"") == EOF)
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
