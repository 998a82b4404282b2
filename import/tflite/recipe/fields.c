/* Finding fields in a parsed document, and reading their values. */
#include "import/tflite/recipe/fields.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

void mr_document_fail(mr_document *document, mr_status status, mr_text_place place,
                      const char *format, ...)
{
    if (document->status != MR_OK)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(document->err->message, sizeof document->err->message, format, args);
    va_end(args);
    document->status =
        mr_fail_in(document->err, status, "line %d, column %d", place.line, place.column);
}

void *mr_document_allocate(mr_document *document, size_t count, size_t item_bytes)
{
    if (document->status != MR_OK)
        return NULL;
    void *memory = mr_arena_alloc(&document->arena, count, item_bytes);
    if (!memory)
        document->status = mr_no_memory(document->err);
    return memory;
}

static const mr_field *find_from(const mr_field *field, const char *name)
{
    while (field && strcmp(field->name, name) != 0)
        field = field->next;
    return field;
}

const mr_field *mr_field_find(const mr_field *message, const char *name)
{
    return message ? find_from(message->first, name) : NULL;
}

const mr_field *mr_field_next(const mr_field *field)
{
    return find_from(field->next, field->name);
}

int64_t mr_field_count(const mr_field *message, const char *name)
{
    int64_t count = 0;
    for (const mr_field *field = mr_field_find(message, name); field; field = mr_field_next(field))
        count++;
    return count;
}

static bool matches(const char *pattern, const char *name)
{
    const size_t length = strlen(name);
    if (*pattern == '*')
        return length >= strlen(pattern) &&
               strcmp(name + length - strlen(pattern + 1), pattern + 1) == 0;
    return strncmp(pattern, name, length) == 0 && (!pattern[length] || pattern[length] == '*');
}

static void refuse_among(mr_document *document, mr_text_place place, const char *word,
                         const char *what, const char *owner, const char *const *names)
{
    mr_text known = {0};
    for (int i = 0; names[i]; i++)
        mr_text_format(&known, "%s%.*s", i ? ", " : "", 1 + (int)strcspn(names[i] + 1, "*"),
                       names[i]);
    mr_document_fail(document, MR_INVALID, place, "'%s' is no %s of %s, which has %s", word, what,
                     owner, names[0] ? mr_text_string(&known) : "none that modelrepo knows");
    mr_text_free(&known);
}

void mr_field_allow(mr_document *document, const mr_field *message, const char *const *names)
{
    if (!message)
        return;
    if (message->kind != MR_FIELD_MESSAGE)
        mr_document_fail(document, MR_INVALID, message->place, "%s must be a message in { }",
                         message->name);
    uint32_t seen = 0;
    for (const mr_field *field = message->first; field && document->status == MR_OK;
         field = field->next) {
        int i = 0;
        while (names[i] && !matches(names[i], field->name))
            i++;
        if (!names[i])
            refuse_among(document, field->name_place, field->name, "field", message->name, names);
        else if ((seen >> i & 1) && !strchr(names[i] + 1, '*'))
            mr_document_fail(document, MR_INVALID, field->name_place, "%s may have only one %s",
                             message->name, names[i]);
        seen |= 1U << i;
    }
}

const mr_field *mr_field_require(mr_document *document, const mr_field *message, const char *name)
{
    const mr_field *field = mr_field_find(message, name);
    if (!field)
        mr_document_fail(document, MR_INVALID, message->name_place, "this %s has no %s",
                         message->name, name);
    return field;
}

static void refuse_value(mr_document *document, const mr_field *field, const char *wanted)
{
    mr_document_fail(document, MR_INVALID, field->place, "%s must be %s, but is '%.60s'",
                     field->name, wanted, field->kind == MR_FIELD_MESSAGE ? "{" : field->text);
}

const char *mr_field_string(mr_document *document, const mr_field *field)
{
    if (field && (field->kind != MR_FIELD_STRING || strlen(field->text) != field->size))
        refuse_value(document, field, "a string in quotes, without NUL");
    return field && document->status == MR_OK ? field->text : "";
}

/* The host program may have chosen a locale with a decimal comma. */
static bool parse_real(double *out, const char *text)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end = NULL;
    *out = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && (!*end || strcasecmp(end, "f") == 0);
}

double mr_field_real(mr_document *document, const mr_field *field)
{
    double value = 0;
    if (field && !parse_real(&value, field->text))
        refuse_value(document, field, "a number");
    return value;
}

int64_t mr_field_int(mr_document *document, const mr_field *field, int64_t least, int64_t most)
{
    if (!field)
        return 0;
    /* A string is a filler's argument, which is decimal and may be written as "1.0". */
    const bool quoted = field->kind == MR_FIELD_STRING;
    char *end = NULL;
    double real = 0;
    errno = 0;
    int64_t value = strtoll(field->text, &end, quoted ? 10 : 0);
    bool whole = end != field->text && !*end && errno == 0;
    if (!whole && quoted && parse_real(&real, field->text) && fabs(real) <= 0x1p53) {
        value = (int64_t)real;
        whole = real == trunc(real);
    }
    if (whole && value >= least && value <= most)
        return value;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a whole number from %" PRId64 " to %" PRId64, least, most);
    refuse_value(document, field, wanted);
    return 0;
}

bool mr_field_bool(mr_document *document, const mr_field *field)
{
    static const char *const words[] = {"false", "true", "f", "t", "0", "1"};
    for (size_t i = 0; field && i < MR_COUNT(words); i++)
        if (strcasecmp(field->text, words[i]) == 0)
            return i % 2;
    if (field)
        refuse_value(document, field, "true or false");
    return false;
}

int mr_field_choice(mr_document *document, const mr_field *field, const char *const *choices)
{
    int count = 0;
    for (; field && choices[count]; count++)
        if (strcmp(field->text, choices[count]) == 0)
            return count;
    if (field && *field->text >= '0' && *field->text <= '9')
        return (int)mr_field_int(document, field, 0, count - 1);
    if (field)
        refuse_among(document, field->place, field->text, "value", field->name, choices);
    return 0;
}
