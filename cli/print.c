/* Results for people, on stdout. All that is printed passes through one escaping function. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/name.h"
#include "cli/frame.h"

static void put_escaped(cli *c, const char *bytes, size_t size)
{
    mr_text text = {0};
    mr_name_add_printable(&text, bytes, size);
    c->out_of_memory |= text.failed;
    cli_progress_clear();
    fputs(mr_text_string(&text), stdout);
    mr_text_free(&text);
}

/* The length of what the first `length` characters of a format produce. */
static size_t produced_by(char *format, size_t length, va_list args)
{
    const char cut = format[length];
    format[length] = '\0';
    va_list copy;
    va_copy(copy, args);
    const int produced = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    format[length] = cut;
    return (size_t)produced;
}

MR_PRINTF(2, 0) static void print_list(cli *c, const char *format, va_list args)
{
    mr_text text = {0};
    va_list copy;
    va_copy(copy, args);
    mr_text_format_list(&text, format, copy);
    va_end(copy);
    char *cuttable = text.failed ? NULL : strdup(format);
    c->out_of_memory |= !cuttable;

    /* Each newline or tab of the format is found in the text by formatting what precedes it. */
    for (size_t at = 0, printed = 0; cuttable; at++) {
        at += strcspn(format + at, "\n\t");
        const size_t end = produced_by(cuttable, at, args);
        put_escaped(c, text.bytes + printed, end - printed);
        if (!format[at])
            break;
        putchar(format[at]);
        printed = end + 1;
    }
    free(cuttable);
    mr_text_free(&text);
}

void cli_print(cli *c, const char *format, ...)
{
    if (c->json)
        return;
    va_list args;
    va_start(args, format);
    print_list(c, format, args);
    va_end(args);
}

static bool wants_colour(void)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return !(no_colour && *no_colour) && !(terminal && strcmp(terminal, "dumb") == 0) &&
           isatty(STDOUT_FILENO);
}

void cli_print_styled(cli *c, cli_style style, const char *format, ...)
{
    static const char *const codes[] = {[CLI_GOOD] = "\033[32m",
                                        [CLI_BAD] = "\033[1;31m",
                                        [CLI_STRONG] = "\033[1m",
                                        [CLI_FAINT] = "\033[2m"};
    if (c->json)
        return;
    const bool colour = wants_colour();
    fputs(colour ? codes[style] : "", stdout);
    va_list args;
    va_start(args, format);
    print_list(c, format, args);
    va_end(args);
    fputs(colour ? "\033[0m" : "", stdout);
}

void cli_print_lines(cli *c, const char *indent, const char *lines)
{
    while (*lines) {
        const size_t length = strcspn(lines, "\n");
        cli_print(c, "%s%.*s\n", indent, (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}

/* The columns that a cell takes once it is escaped. */
static int cell_width(const char *cell)
{
    mr_text text = {0};
    mr_name_add_printable(&text, cell, strlen(cell));
    int width = 0;
    for (size_t at = 0; at < text.size;) {
        const size_t length = mr_utf8_length(text.bytes + at, text.size - at);
        wchar_t character = L'?';
        mbstate_t state = {0};
        if (length > 1)
            mbrtowc(&character, text.bytes + at, length, &state);
        width += wcwidth(character) < 0 ? 1 : wcwidth(character);
        at += length ? length : 1;
    }
    mr_text_free(&text);
    return width;
}

static void print_row(cli *c, const char *const *cells, const int *widths, size_t count,
                      bool is_heading)
{
    while (count > 0 && !*cells[count - 1])
        count--;
    for (size_t i = 0; i < count; i++) {
        const int padding = i + 1 < count ? widths[i] - cell_width(cells[i]) + 2 : 0;
        if (is_heading)
            cli_print_styled(c, CLI_STRONG, "%s%*s", cells[i], padding, "");
        else
            cli_print(c, "%s%*s", cells[i], padding, "");
    }
    cli_print(c, "\n");
}

void cli_print_table(cli *c, const char *const *cells, size_t row_count, size_t column_count)
{
    if (c->json)
        return;
    int *widths = mr_arena_alloc(&c->arena, column_count, sizeof *widths);
    c->out_of_memory |= !widths;
    for (size_t i = 0; i < row_count * column_count && !c->out_of_memory; i++) {
        c->out_of_memory = !cells[i];
        const int width = cells[i] ? cell_width(cells[i]) : 0;
        if (width > widths[i % column_count])
            widths[i % column_count] = width;
    }
    for (size_t row = 0; row < row_count && !c->out_of_memory; row++)
        print_row(c, cells + row * column_count, widths, column_count, row == 0);
}

/* Moves text into the command's arena. */
static const char *keep(cli *c, mr_text *text)
{
    const char *kept = text->failed ? NULL : mr_arena_string(&c->arena, mr_text_string(text));
    c->out_of_memory |= !kept;
    mr_text_free(text);
    return kept ? kept : "";
}

const char *cli_format(cli *c, const char *format, ...)
{
    mr_text text = {0};
    va_list args;
    va_start(args, format);
    mr_text_format_list(&text, format, args);
    va_end(args);
    return keep(c, &text);
}

const char *cli_size(cli *c, int64_t size_bytes)
{
    mr_text text = {0};
    mr_text_add_size(&text, size_bytes);
    return keep(c, &text);
}

const char *cli_count(cli *c, int64_t count, const char *one, const char *many)
{
    return cli_format(c, "%" PRId64 " %s", count, count == 1 ? one : many);
}
