#include "base/markup.h"

#include <stdlib.h>
#include <string.h>

#include "base/name.h"

void mr_markup_add_printable(mr_text *out, const char *bytes, size_t size)
{
    for (size_t at = 0, plain = 0; at <= size; at++) {
        const bool noncharacter = size - at >= 3 && (memcmp(bytes + at, "\xef\xbf\xbe", 3) == 0 ||
                                                     memcmp(bytes + at, "\xef\xbf\xbf", 3) == 0);
        if (noncharacter || at == size)
            mr_name_add_printable(out, bytes + plain, at - plain);
        if (noncharacter) {
            at += 2;
            mr_text_format(out, "\\xef\\xbf\\x%02x", (unsigned char)bytes[at]);
            plain = at + 1;
        }
    }
}

void mr_markup_add(mr_text *out, const char *bytes, size_t size)
{
    mr_text printable = {0};
    mr_markup_add_printable(&printable, bytes, size);
    for (const char *at = mr_text_string(&printable); *at; at++) {
        if (strchr("<>&\"", *at))
            mr_text_format(out, "&#%d;", *at);
        else
            mr_text_append(out, at, 1);
    }
    out->failed |= printable.failed;
    mr_text_free(&printable);
}

/* `at` is just past a percent sign. Returns the end of the conversion. */
static const char *convert(mr_text *out, const char *at, va_list *args)
{
    int precision = 6;
    if (*at == '.') {
        char *end = NULL;
        precision = (int)strtol(at + 1, &end, 10);
        at = end;
    }
    if (*at == 's') {
        const char *text = va_arg(*args, const char *);
        mr_markup_add(out, text, strlen(text));
    } else if (*at == 'd') {
        mr_text_format(out, "%d", va_arg(*args, int));
    } else if (strncmp(at, "zu", 2) == 0) {
        mr_text_format(out, "%zu", va_arg(*args, size_t));
        at++;
    } else if (*at == 'f' || *at == 'g') {
        mr_text_format(out, *at == 'f' ? "%.*f" : "%.*g", precision, va_arg(*args, double));
    } else {
        out->failed = true;
        return "";
    }
    return at + 1;
}

void mr_markup_format(mr_text *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    while (*format) {
        const size_t length = strcspn(format, "%");
        mr_text_append(out, format, length);
        format += length;
        if (*format)
            format = convert(out, format + 1, &args);
    }
    va_end(args);
}

void mr_url_add_path(mr_text *out, const char *path, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const char c = path[i];
        const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
                           (c >= '0' && c <= '9') || (c && strchr("/-._~", c));
        if (plain)
            mr_text_append(out, &c, 1);
        else
            mr_text_format(out, "%%%02X", (uint8_t)c);
    }
}
