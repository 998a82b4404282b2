/* Protobuf's text form as a tree of fields, without a schema. Every error gives a line and a
 * column. The first failure is remembered, and after it values are 0 or "". */
#ifndef MR_IMPORT_TFLITE_RECIPE_FIELDS_H
#define MR_IMPORT_TFLITE_RECIPE_FIELDS_H

#include <stdint.h>

#include "base/arena.h"

typedef enum mr_field_kind {
    MR_FIELD_MESSAGE,
    MR_FIELD_STRING,
    MR_FIELD_WORD /* a number, an enumerator or a bool */
} mr_field_kind;

typedef struct mr_text_place {
    int line;
    int column;
} mr_text_place;

/* Each item of a list, `dim: [1, 2]`, is a field of its own. */
typedef struct mr_field {
    const char *name;
    mr_field_kind kind;
    const char *text; /* of a string or a word; "" for a message */
    size_t size;
    mr_text_place name_place;
    mr_text_place place;    /* of the value */
    struct mr_field *first; /* of a message's fields */
    struct mr_field *next;
} mr_field;

typedef struct mr_document {
    mr_field top;
    mr_arena arena;
    mr_status status;
    mr_error *err;
} mr_document;

/* `text` ends with a NUL beyond `size`. Free the document's arena afterwards. */
mr_status mr_document_parse(mr_document *out, const char *text, size_t size, mr_error *err);

/* Fails the document, unless it has failed already. */
void mr_document_fail(mr_document *document, mr_status status, mr_text_place place,
                      const char *format, ...) MR_PRINTF(4, 5);

/* NULL after a failure, which running out of memory is. */
void *mr_document_allocate(mr_document *document, size_t count, size_t item_bytes);

/* The first field of that name in a message, which may be NULL, and the next of the same name. */
const mr_field *mr_field_find(const mr_field *message, const char *name);
const mr_field *mr_field_next(const mr_field *field);
int64_t mr_field_count(const mr_field *message, const char *name);

/* Fails unless this is a message, or NULL, with only these fields. A name that ends with '*' may
 * repeat, and one that starts with '*' stands for any with that ending. NULL ends the list. */
void mr_field_allow(mr_document *document, const mr_field *message, const char *const *names);
#define MR_ALLOW(document, message, ...) \
    mr_field_allow((document), (message), (const char *const[]){__VA_ARGS__, NULL})

/* Like mr_field_find, but fails if there is none. */
const mr_field *mr_field_require(mr_document *document, const mr_field *message, const char *name);

/* Values, of a field that may be NULL. Numbers and bools may also stand in strings. */
const char *mr_field_string(mr_document *document, const mr_field *field);
int64_t mr_field_int(mr_document *document, const mr_field *field, int64_t least, int64_t most);
double mr_field_real(mr_document *document, const mr_field *field);
bool mr_field_bool(mr_document *document, const mr_field *field);

/* The position of an enumerator in `choices`, which NULL ends. */
int mr_field_choice(mr_document *document, const mr_field *field, const char *const *choices);

#endif
