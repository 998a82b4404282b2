#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Appends to a message, marking with "..." the place where one too long was cut. */
static void append(mr_error *err, const char *format, va_list args)
{
    const size_t capacity = sizeof err->message;
    const size_t used = strlen(err->message);
    const int length = vsnprintf(err->message + used, capacity - used, format, args);
    if (length > 0 && (size_t)length >= capacity - used)
        memcpy(err->message + capacity - sizeof "...", "...", sizeof "...");
}

MR_PRINTF(2, 3) static void append_more(mr_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append(err, format, args);
    va_end(args);
}

/* Each function builds its message apart, because an argument may be the old message. */

void mr_error_set(mr_error *err, const char *format, ...)
{
    mr_error built = {{0}};
    va_list args;
    va_start(args, format);
    append(&built, format, args);
    va_end(args);
    *err = built;
}

void mr_error_prefix(mr_error *err, const char *format, ...)
{
    mr_error built = {{0}};
    va_list args;
    va_start(args, format);
    append(&built, format, args);
    va_end(args);
    append_more(&built, ": %s", err->message);
    *err = built;
}

int mr_error_set_errno(mr_error *err, const char *format, ...)
{
    const int cause = errno;
    mr_error built = {{0}};
    va_list args;
    va_start(args, format);
    append(&built, format, args);
    va_end(args);
    char buffer[128];
    append_more(&built, ": %s", strerror_r(cause, buffer, sizeof buffer));
    *err = built;
    return cause == ENOENT;
}
