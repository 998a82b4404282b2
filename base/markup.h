/* Writing HTML, XML and URLs so that text stays text. */
#ifndef MR_BASE_MARKUP_H
#define MR_BASE_MARKUP_H

#include "base/text.h"

/* As mr_name_add_printable, which leaves U+FFFE and U+FFFF; XML cannot spell those either. */
void mr_markup_add_printable(mr_text *out, const char *bytes, size_t size);

/* Appends bytes as content, or as an attribute's value in double quotes. What XML cannot spell,
 * and what would mislead a reader, becomes \xNN. */
void mr_markup_add(mr_text *out, const char *bytes, size_t size);

/* The format is markup and every %s is text. Also takes %d, %zu, and %f and %g with a precision. */
void mr_markup_format(mr_text *out, const char *format, ...) MR_PRINTF(2, 3);

/* Appends a path with everything but its slashes and unreserved characters percent-encoded. */
void mr_url_add_path(mr_text *out, const char *path, size_t size);

#endif
