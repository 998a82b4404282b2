/* Parsing protobuf's text form, by recursive descent. */
#include <ctype.h>
#include <string.h>

#include "base/limits.h"
#include "base/text.h"
#include "import/tflite/recipe/fields.h"

typedef struct parser {
    mr_document *document;
    const char *at;
    const char *end;
    mr_text_place place;
} parser;

static void parse_fields(parser *p, mr_field *message, char closer, int depth);

static bool going(const parser *p)
{
    return p->document->status == MR_OK && p->at < p->end;
}

/* A column counts characters, so the later bytes of one add nothing. */
static char advance(parser *p)
{
    const char taken = *p->at++;
    if (taken == '\n' || (taken == '\r' && *p->at != '\n'))
        p->place = (mr_text_place){p->place.line + 1, 1};
    else if ((taken & 0xc0) != 0x80)
        p->place.column++;
    return taken;
}

/* The next character that is no space or comment; NUL at the end. */
static char peek(parser *p)
{
    for (bool comment = false; going(p); advance(p)) {
        comment = *p->at == '#' || (comment && *p->at != '\n' && *p->at != '\r');
        if (!comment && !isspace((unsigned char)*p->at))
            return *p->at;
    }
    return '\0';
}

static bool take(parser *p, char wanted)
{
    return peek(p) == wanted && advance(p);
}

static void expected(parser *p, const char *what)
{
    const unsigned char found = (unsigned char)peek(p);
    if (p->at >= p->end)
        mr_document_fail(p->document, MR_INVALID, p->place, "expected %s, but the file ends", what);
    else if (found > ' ' && found < 0x7f)
        mr_document_fail(p->document, MR_INVALID, p->place, "expected %s, but found '%c'", what,
                         found);
    else
        mr_document_fail(p->document, MR_INVALID, p->place,
                         "expected %s, but found the byte 0x%02x", what, found);
}

static const char *keep(parser *p, const char *bytes, size_t size)
{
    char *kept = mr_document_allocate(p->document, size + 1, 1);
    return kept ? memcpy(kept, bytes, size) : "";
}

static const char *parse_word(parser *p, const char *signs, const char *what)
{
    peek(p);
    const char *start = p->at;
    while (going(p) && *p->at > 0 && (isalnum(*p->at) || strchr(signs, *p->at)))
        advance(p);
    if (p->at == start)
        expected(p, what);
    return keep(p, start, (size_t)(p->at - start));
}

/* Returns -1 if there is no digit. */
static int parse_digits(parser *p, int base, int most)
{
    static const char digits[] = "0123456789abcdef";
    int value = -1;
    for (int i = 0; i < most && going(p); i++, advance(p)) {
        const char *digit = memchr(digits, tolower((unsigned char)*p->at), (size_t)base);
        if (!digit)
            break;
        value = (value < 0 ? 0 : value * base) + (int)(digit - digits);
    }
    return value;
}

static char parse_escape(parser *p)
{
    static const char letters[] = "abfnrtv\\'\"?";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    const char *letter = *p->at ? strchr(letters, *p->at) : NULL;
    const bool hex = *p->at == 'x';
    if (letter || hex)
        advance(p);
    const int value =
        letter ? meanings[letter - letters] : parse_digits(p, hex ? 16 : 8, hex ? 2 : 3);
    if (value < 0 || value > UINT8_MAX)
        mr_document_fail(p->document, MR_INVALID, p->place,
                         "this is no escape that a string may have");
    return (char)value;
}

/* Adjacent strings join. */
static void parse_string(parser *p, mr_field *field)
{
    mr_text text = {0};
    while (peek(p) == '"' || peek(p) == '\'') {
        const mr_text_place opening = p->place;
        const char quote = advance(p);
        while (going(p) && *p->at != quote && *p->at != '\n') {
            char next = advance(p);
            if (next == '\\')
                next = parse_escape(p);
            mr_text_append(&text, &next, 1);
        }
        if (going(p) && *p->at == quote)
            advance(p);
        else
            mr_document_fail(p->document, MR_INVALID, opening,
                             "this string does not end on its line");
    }
    if (text.failed)
        mr_document_fail(p->document, MR_NO_MEMORY, field->place, "out of memory");
    field->kind = MR_FIELD_STRING;
    field->text = keep(p, mr_text_string(&text), text.size);
    field->size = p->document->status == MR_OK ? text.size : 0;
    mr_text_free(&text);
}

/* Adds a field at `*tail` and returns the new tail. */
static mr_field **parse_value(parser *p, mr_field **tail, const mr_field *named, int depth)
{
    const char first = peek(p);
    mr_field *field = mr_document_allocate(p->document, 1, sizeof *field);
    if (!field)
        return tail;
    *field = *named;
    field->place = p->place;
    *tail = field;
    if (first == '{' || first == '<') {
        advance(p);
        parse_fields(p, field, first == '{' ? '}' : '>', depth + 1);
    } else if (first == '"' || first == '\'') {
        parse_string(p, field);
    } else {
        field->kind = MR_FIELD_WORD;
        field->text = parse_word(p, "_.+-", "a value");
        field->size = strlen(field->text);
    }
    return &field->next;
}

static mr_field **parse_field(parser *p, mr_field **tail, int depth)
{
    mr_field named = {.text = "", .name_place = p->place};
    named.name = parse_word(p, "_", "the name of a field");
    if (!take(p, ':') && peek(p) != '{' && peek(p) != '<' && peek(p) != '[')
        expected(p, "':' or '{'");
    if (!take(p, '['))
        return parse_value(p, tail, &named, depth);
    if (take(p, ']'))
        return tail;
    do
        tail = parse_value(p, tail, &named, depth);
    while (take(p, ','));
    if (!take(p, ']'))
        expected(p, "',' or ']'");
    return tail;
}

/* The top level has no closer. */
static void parse_fields(parser *p, mr_field *message, char closer, int depth)
{
    if (depth > MR_MAX_NESTING)
        mr_document_fail(p->document, MR_LIMIT, message->place, "messages nest more than %d deep",
                         MR_MAX_NESTING);
    mr_field **tail = &message->first;
    while (!closer || !take(p, closer)) {
        peek(p);
        if (!going(p) && closer)
            mr_document_fail(p->document, MR_INVALID, message->place,
                             "the file ends before this %s is closed by '%c'", message->name,
                             closer);
        if (!going(p))
            return;
        tail = parse_field(p, tail, depth);
        if (!take(p, ','))
            take(p, ';');
    }
}

mr_status mr_document_parse(mr_document *out, const char *text, size_t size, mr_error *err)
{
    const mr_text_place start = {1, 1};
    *out = (mr_document){.top = {.name = "recipe", .text = "", .place = start}, .err = err};
    parser p = {out, text, text + size, start};
    parse_fields(&p, &out->top, '\0', 0);
    return out->status;
}
