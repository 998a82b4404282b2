#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for `more` bytes and a NUL. */
static bool reserve(mr_text *text, size_t more)
{
    if (text->failed || more > SIZE_MAX / 4 - text->size) {
        text->failed = true;
        return false;
    }
    const size_t needed = text->size + more + 1;
    if (needed <= text->capacity)
        return true;
    const size_t capacity = needed > 2 * text->capacity ? needed + 64 : 2 * text->capacity;
    char *bytes = realloc(text->bytes, capacity);
    if (!bytes) {
        text->failed = true;
        return false;
    }
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void mr_text_append(mr_text *text, const void *bytes, size_t size)
{
    if (!reserve(text, size))
        return;
    if (size > 0)
        memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
}

void mr_text_add(mr_text *text, const char *string)
{
    mr_text_append(text, string, strlen(string));
}

void mr_text_format_list(mr_text *text, const char *format, va_list args)
{
    va_list measured;
    va_copy(measured, args);
    const int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (!reserve(text, length < 0 ? SIZE_MAX : (size_t)length))
        return;
    vsnprintf(text->bytes + text->size, (size_t)length + 1, format, args);
    text->size += (size_t)length;
}

void mr_text_format(mr_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    mr_text_format_list(text, format, args);
    va_end(args);
}

void mr_text_add_size(mr_text *text, int64_t size_bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double size = (double)size_bytes;
    size_t unit = 0;
    while (size >= 999.5 && unit + 1 < MR_COUNT(units)) {
        size /= 1000;
        unit++;
    }
    mr_text_format(text, "%.*f %s", unit > 0 && size < 9.95 ? 1 : 0, size, units[unit]);
}

const char *mr_text_string(const mr_text *text)
{
    return text->bytes ? text->bytes : "";
}

mr_status mr_text_status(const mr_text *text, mr_error *err)
{
    return text->failed ? mr_no_memory(err) : MR_OK;
}

void mr_text_clear(mr_text *text)
{
    text->size = 0;
    if (text->bytes)
        text->bytes[0] = '\0';
}

void mr_text_free(mr_text *text)
{
    free(text->bytes);
    *text = (mr_text){0};
}
