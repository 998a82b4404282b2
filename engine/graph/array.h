/* Shapes and arrays. An array is the value of a tensor: dense, row-major and little-endian.
 * Before a run the same struct says what is known of that value, which may be only a part. */
#ifndef MR_ENGINE_GRAPH_ARRAY_H
#define MR_ENGINE_GRAPH_ARRAY_H

#include "base/arena.h"
#include "base/limits.h"
#include "base/text.h"
#include "engine/graph/dtype.h"

/* An unknown rank, dimension or count. */
enum {
    MR_UNKNOWN = -1
};

/* A dimension is a size, MR_UNKNOWN, or below that a symbol: an unknown size that is equal
 * wherever the same symbol stands (see mr_graph_symbol). So `dim < 0` means "not known". */
typedef struct mr_shape {
    int rank;
    int64_t dims[MR_MAX_RANK];
} mr_shape;

/* The numbers are written to stores. */
typedef enum mr_array_kind {
    MR_DENSE = 0,
    MR_SEQUENCE = 1, /* `items` holds dense arrays; dtype and shape describe them all */
    MR_NOTHING = 2,  /* an optional that is empty; one that is not is simply its contents */
    MR_OPAQUE = 3    /* a map or another type that the engine cannot hold */
} mr_array_kind;

typedef struct mr_array {
    mr_array_kind kind;
    bool optional; /* declared as optional */
    bool owned;    /* mr_array_free releases `data` and `items` */
    mr_dtype dtype;
    mr_shape shape;
    void *data; /* NULL while not known; never NULL for a known array, even an empty one */
    struct mr_array *items;
    int64_t item_count;
} mr_array;

bool mr_shape_known(const mr_shape *shape);

/* Whether two shapes are certainly equal: the same sizes and the same symbols. */
bool mr_shape_same(const mr_shape *a, const mr_shape *b);

/* The product of dims [from, to), or of all dims. MR_UNKNOWN if unknown or too large. */
int64_t mr_shape_product(const mr_shape *shape, int from, int to);
int64_t mr_shape_count(const mr_shape *shape);

/* A shape as "[1,3,?]", for messages: printf("%s", mr_shape_label(shape).text). */
typedef struct mr_label {
    char text[MR_MAX_RANK * 21 + 32];
} mr_label;
mr_label mr_shape_label(const mr_shape *shape);

/* Type and shape together: "float32[1,3,?]". */
mr_label mr_array_label(const mr_array *array);

/* An array of which nothing is known. */
mr_array mr_array_unknown(void);

/* The bytes of a dense array's data. MR_UNKNOWN if unknown or too large. */
int64_t mr_array_bytes(const mr_array *array);

/* An owned dense array whose data is aligned to 64 bytes and not yet set. */
mr_status mr_array_new(mr_array *out, mr_dtype dtype, const mr_shape *shape, mr_error *err);

/* An owned, deep copy. */
mr_status mr_array_clone(mr_array *out, const mr_array *array, mr_error *err);

/* Whether two known arrays have the same kind, type, shape and bits. */
bool mr_array_identical(const mr_array *a, const mr_array *b);

/* Releases what the array owns and leaves it without data. */
void mr_array_free(mr_array *array);

#endif
