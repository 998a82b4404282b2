/* Plans as CSV. The header is the first row that has the three columns under some separator, so a
 * title may stand above it and other columns beside it. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/checked.h"
#include "base/csv.h"
#include "base/file.h"
#include "verify/plan/plan.h"

enum {
    TENSOR,
    OFFSET,
    SIZE,
    COLUMN_COUNT,
    MAX_BYTES = 1 << 30
};

static const char *const headings[COLUMN_COUNT] = {"tensor", "offset", "size"};

typedef struct reader {
    const char *at;
    char separator;
    long line;
    long columns[COLUMN_COUNT]; /* where each one is; -1 until the header is found */
    mr_text cells[COLUMN_COUNT];
    mr_text cell;
} reader;

/* The length of a space at `at`, of the kinds that spreadsheets put around and within numbers. */
static size_t space_length(const char *at)
{
    static const char *const spaces[] = {" ", "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; i < MR_COUNT(spaces); i++)
        if (strncmp(at, spaces[i], strlen(spaces[i])) == 0)
            return strlen(spaces[i]);
    return 0;
}

static bool ends_cell(const reader *r)
{
    return !*r->at || *r->at == r->separator || *r->at == '\n' || *r->at == '\r';
}

static void read_quoted(reader *r)
{
    for (r->at++; *r->at && (*r->at != '"' || r->at[1] == '"'); r->at++) {
        r->at += *r->at == '"';
        r->line += *r->at == '\n';
        mr_text_append(&r->cell, r->at, 1);
    }
    r->at += *r->at == '"';
}

/* Reads a cell without the spaces around it, and returns whether its row has another. */
static bool read_cell(reader *r)
{
    mr_text_clear(&r->cell);
    while (space_length(r->at))
        r->at += space_length(r->at);
    if (*r->at == '"')
        read_quoted(r);
    const char *start = r->at;
    const char *end = start;
    while (!ends_cell(r)) {
        const size_t space = space_length(r->at);
        r->at += space ? space : 1;
        end = space ? end : r->at;
    }
    mr_text_append(&r->cell, start, (size_t)(end - start));
    if (*r->at == r->separator) {
        r->at++;
        return true;
    }
    r->at += *r->at == '\r';
    r->at += *r->at == '\n';
    r->line++;
    return false;
}

/* "Size" and "size (bytes)" are both the size. */
static bool is_heading(const char *cell, const char *heading)
{
    static const char *const units[] = {"", " (bytes)", "_bytes"};
    cell += strspn(cell, " ");
    if (strncasecmp(cell, heading, strlen(heading)) != 0)
        return false;
    const char *unit = cell + strlen(heading);
    for (size_t i = 0; i < MR_COUNT(units); i++)
        if (strcasecmp(unit, units[i]) == 0)
            return true;
    return false;
}

/* Reads a row and returns how many of the headings it has; more if it has one twice. */
static int read_header(reader *r)
{
    int found = 0;
    bool twice = false;
    bool more = true;
    for (int c = 0; c < COLUMN_COUNT; c++)
        r->columns[c] = -1;
    for (long index = 0; more; index++) {
        more = read_cell(r);
        for (int c = 0; c < COLUMN_COUNT; c++) {
            if (!is_heading(mr_text_string(&r->cell), headings[c]))
                continue;
            twice |= r->columns[c] >= 0;
            found += r->columns[c] < 0;
            r->columns[c] = index;
        }
    }
    return found == COLUMN_COUNT ? found + twice : found;
}

static mr_status find_header(reader *r, const char *path, mr_error *err)
{
    while (*r->at) {
        const char *start = r->at;
        const long line = r->line;
        for (const char *separator = ",;\t|"; *separator; separator++) {
            r->at = start;
            r->line = line;
            r->separator = *separator;
            const int found = read_header(r);
            if (found > COLUMN_COUNT)
                return mr_fail(err, MR_INVALID, "%s, line %ld: a column is named twice", path,
                               line);
            if (found == COLUMN_COUNT)
                return MR_OK;
        }
    }
    return mr_fail(err, MR_INVALID, "%s has no header row with the columns tensor, offset and size",
                   path);
}

static void read_row(reader *r)
{
    bool more = true;
    for (int c = 0; c < COLUMN_COUNT; c++)
        mr_text_clear(&r->cells[c]);
    for (long index = 0; more; index++) {
        more = read_cell(r);
        for (int c = 0; c < COLUMN_COUNT; c++)
            if (r->columns[c] == index)
                mr_text_add(&r->cells[c], mr_text_string(&r->cell));
    }
}

static size_t read_digits(int64_t *value, const char **at, int base)
{
    size_t count = 0;
    for (; base == 16 ? isxdigit((unsigned char)**at) : isdigit((unsigned char)**at); ++*at) {
        const int digit = isdigit((unsigned char)**at) ? **at - '0' : tolower(**at) - 'a' + 10;
        if (!mr_mul(value, *value, base) || !mr_add(value, *value, digit))
            return 0;
        count++;
    }
    return count;
}

static size_t group_mark_length(const char *at)
{
    const size_t length = *at && strchr(",.'", *at) ? 1 : space_length(at);
    return length && strspn(at + length, "0123456789") == 3 ? length : 0;
}

/* What follows the first digits of "1.024E+03". Fewer decimals than the exponent were rounded. */
static bool parse_scientific(int64_t *value, const char *at)
{
    size_t decimals = 0;
    int64_t exponent = 0;
    if (*at == '.' || *at == ',') {
        at++;
        decimals = read_digits(value, &at, 10);
    }
    if (*at != 'e' && *at != 'E')
        return false;
    at += at[1] == '+' ? 2 : 1;
    if (!read_digits(&exponent, &at, 10) || *at)
        return false;
    for (; (int64_t)decimals > exponent && *value % 10 == 0; decimals--)
        *value /= 10;
    return (int64_t)decimals == exponent;
}

/* A count of bytes is whole, so a mark before three digits groups thousands and any other must be
 * followed by zeros. Only "1.000" could be either, and so could "1,000" unless commas separate the
 * cells, which they do not where they mark decimals. */
static bool parse_bytes(int64_t *out, const char *at, char separator)
{
    *out = 0;
    if (strncasecmp(at, "0x", 2) == 0) {
        at += 2;
        return read_digits(out, &at, 16) && !*at;
    }
    const size_t leading = read_digits(out, &at, 10);
    if (!leading)
        return false;
    if (strpbrk(at, "eE"))
        return parse_scientific(out, at);
    const bool grouped = *out > 0 && leading <= 3;
    if (grouped && (strcmp(at, ".000") == 0 || (strcmp(at, ",000") == 0 && separator != ',')))
        return false;
    for (const char mark = *at; grouped && *at == mark && group_mark_length(at);) {
        at += group_mark_length(at);
        if (!read_digits(out, &at, 10))
            return false;
    }
    if (*at == '.' || *at == ',')
        at += 1 + strspn(at + 1, "0");
    return !*at;
}

static mr_status read_entry(mr_plan *plan, reader *r, mr_error *err)
{
    mr_plan_entry entry = {.line = r->line};
    read_row(r);
    MR_TRY(mr_text_status(&r->cell, err));
    for (int c = 0; c < COLUMN_COUNT; c++)
        MR_TRY(mr_text_status(&r->cells[c], err));
    entry.tensor = mr_text_string(&r->cells[TENSOR]);
    const bool blank = !r->cells[TENSOR].size && !r->cells[OFFSET].size && !r->cells[SIZE].size;
    if (blank || is_heading(mr_text_string(&r->cells[OFFSET]), headings[OFFSET]))
        return MR_OK;
    int64_t *numbers[COLUMN_COUNT] = {[OFFSET] = &entry.offset, [SIZE] = &entry.size_bytes};
    for (int c = OFFSET; c <= SIZE; c++)
        if (!parse_bytes(numbers[c], mr_text_string(&r->cells[c]), r->separator))
            return mr_fail(err, MR_INVALID,
                           "%s, line %ld: the %s of '%s' is '%s'; write a number of bytes in plain "
                           "digits",
                           plan->origin, entry.line, headings[c], entry.tensor,
                           mr_text_string(&r->cells[c]));
    if (entry.tensor[0] == '\'' && mr_csv_is_formula(entry.tensor + strspn(entry.tensor, "'")))
        entry.tensor++;
    return mr_plan_add(plan, entry) ? MR_OK : mr_no_memory(err);
}

mr_status mr_plan_read_csv(mr_plan *out, const char *path, mr_error *err)
{
    *out = (mr_plan){0};
    out->origin = mr_arena_string(&out->arena, path);
    mr_text text = {0};
    mr_status status =
        out->origin ? mr_file_read_text(&text, path, MAX_BYTES, err) : mr_no_memory(err);
    reader r = {.at = mr_text_string(&text), .line = 1};
    if (status == MR_OK)
        status = find_header(&r, path, err);
    while (status == MR_OK && *r.at)
        status = read_entry(out, &r, err);
    for (int c = 0; c < COLUMN_COUNT; c++)
        mr_text_free(&r.cells[c]);
    mr_text_free(&r.cell);
    mr_text_free(&text);
    return status;
}

mr_status mr_plan_write_csv(const char *path, const mr_plan *plan, mr_error *err)
{
    mr_text text = {0};
    mr_text_add(&text, "tensor,offset,size\n");
    for (size_t i = 0; i < plan->count; i++) {
        mr_csv_add_text(&text, plan->entries[i].tensor, true);
        mr_text_format(&text, ",%" PRId64 ",%" PRId64 "\n", plan->entries[i].offset,
                       plan->entries[i].size_bytes);
    }
    mr_status status = mr_text_status(&text, err);
    if (status == MR_OK)
        status = mr_file_write(path, text.bytes, text.size, err);
    mr_text_free(&text);
    return status;
}
