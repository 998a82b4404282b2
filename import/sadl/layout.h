/* What the reader and the writer both know of a SADL file: its fields and its kinds of layer. */
#ifndef MR_IMPORT_SADL_LAYOUT_H
#define MR_IMPORT_SADL_LAYOUT_H

#include "engine/graph/graph.h"

#define MR_SADL_DOMAIN "sadl"

enum {
    MR_SADL_CONST = 1,
    MR_SADL_PLACEHOLDER = 2,
    MR_SADL_LAST_KIND = 31,
    MR_SADL_MAX_LAYERS = 8192,
    MR_SADL_MAX_NAME_BYTES = 2046,
    MR_SADL_MAX_INPUTS = 7,
    MR_SADL_MAX_LIST = 6,
    MR_SADL_MAX_FIELDS = 4
};

typedef enum mr_sadl_encoding {
    MR_SADL_INT = 1,
    MR_SADL_GROUPS, /* an int that format 2 lacks */
    MR_SADL_BYTE,
    MR_SADL_LIST,  /* a count, and then ints */
    MR_SADL_FOUR,  /* four ints */
    MR_SADL_BOUNDS /* six ints; before format 4, only the last two */
} mr_sadl_encoding;

/* A part of a layer's payload, which becomes the attribute of that name. */
typedef struct mr_sadl_field {
    const char *name;
    mr_sadl_encoding encoding;
} mr_sadl_field;

typedef struct mr_sadl_kind {
    const char *op;
    mr_sadl_field fields[MR_SADL_MAX_FIELDS + 1];
} mr_sadl_kind;

extern const mr_sadl_kind mr_sadl_kinds[MR_SADL_LAST_KIND + 1];

/* Reads fields in order. It remembers its first failure, and from then on gives zeros. */
typedef struct mr_sadl_cursor {
    mr_stream *stream;
    int64_t at;
    mr_status status;
    mr_error *err;
} mr_sadl_cursor;

/* Moves past `size` bytes, copying them unless `out` is NULL. */
void mr_sadl_take(void *out, mr_sadl_cursor *cursor, int64_t size);

/* An integer of 1, 2 or 4 bytes; only the first is unsigned. */
int32_t mr_sadl_int(mr_sadl_cursor *cursor, int size);

/* An int that must lie in [least, most]. `what` names it in the message. */
int32_t mr_sadl_count(mr_sadl_cursor *cursor, const char *what, int32_t least, int32_t most);

/* Returns the count. */
int mr_sadl_list(int64_t *out, mr_sadl_cursor *cursor, const char *what, int least, int most);

mr_dtype mr_sadl_type(mr_sadl_cursor *cursor);

/* The header up to the layer count. */
typedef struct mr_sadl_preamble {
    int format;
    mr_dtype dtype;
} mr_sadl_preamble;

mr_sadl_preamble mr_sadl_read_preamble(mr_sadl_cursor *cursor);

/* Reads a Const's payload into `tensor`, cast to the model's type as SADL's loader does. */
mr_status mr_sadl_read_const(int64_t *quantizer, mr_graph *graph, mr_tensor *tensor,
                             mr_sadl_cursor *cursor, const mr_sadl_preamble *preamble);

#endif
