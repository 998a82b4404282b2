/* Names in model files are arbitrary bytes. Inside modelrepo a name is a UTF-8 C string, in which
 * a NUL or a byte that is not UTF-8 is spelled \xNN. The spelling is reversible. */
#ifndef MR_BASE_NAME_H
#define MR_BASE_NAME_H

#include "base/arena.h"
#include "base/text.h"

/* NULL when out of memory. */
const char *mr_name_from_bytes(mr_arena *arena, const void *bytes, size_t size);

/* Appends the bytes that `name` was made from. */
void mr_name_to_bytes(mr_text *out, const char *name);

/* Appends bytes so that they cannot steer a terminal: control characters, bidirectional
 * overrides and bytes that are not UTF-8 become \xNN. */
void mr_name_add_printable(mr_text *out, const char *bytes, size_t size);

/* The length of the UTF-8 character at `bytes`, or 0 if there is none. */
size_t mr_utf8_length(const char *bytes, size_t size);

#endif
