/* A growing buffer of text or bytes. Running out of memory is remembered, so that a caller
 * appends freely and checks once. */
#ifndef MR_BASE_TEXT_H
#define MR_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A zeroed buffer is empty. `bytes`, once there are any, ends with a NUL beyond `size`. */
typedef struct mr_text {
    char *bytes;
    size_t size;
    size_t capacity;
    bool failed;
} mr_text;

void mr_text_append(mr_text *text, const void *bytes, size_t size);
void mr_text_add(mr_text *text, const char *string);
void mr_text_format(mr_text *text, const char *format, ...) MR_PRINTF(2, 3);
void mr_text_format_list(mr_text *text, const char *format, va_list args) MR_PRINTF(2, 0);

/* Appends a size for people: "512 B", "2.0 kB", "347 MB". */
void mr_text_add_size(mr_text *text, int64_t size_bytes);

/* The contents as a string, which is "" for an empty buffer. */
const char *mr_text_string(const mr_text *text);
mr_status mr_text_status(const mr_text *text, mr_error *err);
void mr_text_clear(mr_text *text);
void mr_text_free(mr_text *text);

/* A borrowed list, such as the values of an option that repeats. */
typedef struct mr_strings {
    const char *const *items;
    size_t count;
} mr_strings;

#endif
