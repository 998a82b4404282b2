/* What the parts of the .pt2 reader share. engine/ops/aten/aten.h says how nodes hold arguments. */
#ifndef MR_IMPORT_PT2_READER_H
#define MR_IMPORT_PT2_READER_H

#include <jansson.h>

#include "engine/op/op.h"
#include "import/common/zip.h"

/* What the file records of a tensor. Where a size is symbolic, these hold the example input's. */
typedef struct mr_pt2_meta {
    const json_t *json;
    mr_dtype dtype;
    mr_shape shape;
    mr_layout layout;
    int64_t reach; /* the elements that its storage has at least */
    bool symbolic;
} mr_pt2_meta;

/* A name in the file. It is a window on a storage, whose contents change as nodes write. */
typedef struct mr_pt2_value {
    const char *name;
    mr_pt2_meta meta;
    struct mr_pt2_storage *storage; /* NULL for a symbolic integer */
    mr_tensor *first;               /* the tensor that the file defines under the name */
    mr_tensor *tensor;              /* its contents at the storage's `epoch` */
    int64_t epoch;
    size_t known; /* how many of the storage's pieces it already reflects */
} mr_pt2_value;

typedef struct mr_pt2_reader {
    mr_graph *graph;
    mr_arena arena; /* for what ends with the reading */
    mr_zip zip;
    mr_map entries; /* by name below the top folder */
    const json_t *tensor_metas;
    mr_map values;
    mr_map used;            /* the names that some node or output takes */
    mr_map axes;            /* for each symbol, a tensor's axis of that size */
    mr_map sizes;           /* the tensor that holds each size expression */
    int64_t gathered_bytes; /* of weights that had to be rearranged in memory */
    int64_t compared_count; /* of elements visited to tell whether windows overlap */
    mr_error *err;
} mr_pt2_reader;

/* The operands of a node that is yet to be added. */
typedef struct mr_pt2_operands {
    struct mr_pt2_operand {
        const char *argument;
        mr_tensor *tensor;   /* NULL if omitted */
        mr_pt2_value *value; /* NULL unless the file names it */
        bool by_keyword;
    } * items;
    int count;
} mr_pt2_operands;

/* archive.c */

/* Opens the archive and refuses the layouts that need a pickle. */
mr_status mr_pt2_open(mr_pt2_reader *r, mr_stream *stream);
mr_status mr_pt2_load_json(json_t **out, mr_pt2_reader *r, const char *name);

/* Makes the value's tensor the constant that an entry of an index in `folder` describes. */
mr_status mr_pt2_load_weight(mr_pt2_reader *r, mr_pt2_value *value, const char *folder,
                             const json_t *entry);

/* values.c */

/* A member that is a string, or "". */
const char *mr_pt2_text(const json_t *object, const char *key);
mr_dtype mr_pt2_dtype(const json_t *code);
mr_status mr_pt2_read_meta(mr_pt2_meta *out, const json_t *json, mr_error *err);
bool mr_pt2_is_dense(const mr_pt2_meta *meta);

/* The name in an argument that is one tensor or one symbolic integer, or NULL. */
const char *mr_pt2_name_in(const json_t *argument);
mr_status mr_pt2_define(mr_pt2_value **out, mr_pt2_reader *r, const char *name);
mr_status mr_pt2_find(mr_pt2_value **out, const mr_pt2_reader *r, const char *name);

/* The value in a slot if there is one and it is a tensor, or NULL. */
mr_pt2_value *mr_pt2_tensor_in(const mr_pt2_operands *operands, int slot);
mr_status mr_pt2_add_operand(mr_pt2_reader *r, mr_pt2_operands *operands, const char *argument,
                             mr_tensor *tensor);
mr_status mr_pt2_add_node(mr_node **out, mr_pt2_reader *r, const char *domain, const char *op,
                          const mr_pt2_operands *operands, int output_count);
mr_status mr_pt2_add_strings(mr_pt2_reader *r, mr_node *node, const char *name,
                             const char *const *strings, size_t count);

/* A node that the file does not have, with one result, which is named after `stem`. */
mr_status mr_pt2_insert(mr_node **out, mr_pt2_reader *r, const char *domain, const char *op,
                        const mr_pt2_operands *operands, const char *stem);

/* sizes.c */

/* The dimension for a size of the file. A symbol is remembered as that axis of `tensor`. */
mr_status mr_pt2_dimension(int64_t *out, mr_pt2_reader *r, const json_t *size, mr_tensor *tensor,
                           int axis);

/* A size as a node holds it: a number, or MR_ATEN_OPEN and an operand that added nodes compute. */
mr_status mr_pt2_size_argument(int64_t *out, mr_pt2_reader *r, mr_pt2_operands *operands,
                               const char *argument, const json_t *size);

/* storage.c */

/* Puts a value in a new storage, or in that of `neighbour`, as part of its initial contents. */
mr_status mr_pt2_allocate(mr_pt2_reader *r, mr_pt2_value *value, const mr_pt2_value *neighbour);

/* With `remade`, a use of the view is given an as_strided of the storage, not the node's result. */
mr_status mr_pt2_alias(mr_pt2_reader *r, mr_pt2_value *view, const mr_pt2_value *base, bool remade);

/* Notes that a new storage may really be that of any operand. The analysis knows of `followed`. */
void mr_pt2_may_alias(const mr_pt2_value *result, const mr_pt2_operands *operands, int followed);
mr_status mr_pt2_write_to(mr_pt2_reader *r, mr_pt2_value *result, const mr_pt2_value *written);

enum {
    MR_PT2_MAX_OWNERS = 8
};

/* The inputs and weights that a storage belongs to, or may. */
typedef struct mr_pt2_owners {
    const mr_pt2_value *items[MR_PT2_MAX_OWNERS];
    int count;
    bool certain;
} mr_pt2_owners;

/* Those to which the analysis would not trace a write to this value. */
mr_pt2_owners mr_pt2_hidden_owners(const mr_pt2_value *value);

/* Adds the nodes that bring the operands up to date with all writes so far. */
mr_status mr_pt2_refresh(mr_pt2_reader *r, mr_pt2_operands *operands);

/* A tensor whose elements, in row-major order, are now those of the value's storage. */
mr_status mr_pt2_whole_storage(mr_tensor **out, mr_pt2_reader *r, const mr_pt2_value *value);

/* Gives the node the attributes `sees` and `may_see`, if it sees writes through other views. */
mr_status mr_pt2_note_writes(mr_pt2_reader *r, mr_node *node, const mr_pt2_operands *read);

/* effects.c */

typedef enum mr_pt2_sharing {
    MR_PT2_FRESH,
    MR_PT2_VIEWS,        /* of operand 0 */
    MR_PT2_VIEW_OF_EACH, /* a result is a view of the operand in the same place */
    MR_PT2_MAY_BE_VIEWS  /* of any operand */
} mr_pt2_sharing;

typedef enum mr_pt2_write {
    MR_PT2_UNWRITTEN,
    MR_PT2_IN_PLACE,
    MR_PT2_OUT,
    MR_PT2_SIDE_EFFECT,
    MR_PT2_MAYBE_WRITTEN
} mr_pt2_write;

/* `result` is that of the node's first result. An operand that is viewed is not written. */
mr_pt2_sharing mr_pt2_sharing_of(const mr_node *node, const mr_pt2_operands *operands,
                                 const mr_pt2_meta *result);
mr_pt2_write mr_pt2_write_of(const mr_node *node, const mr_pt2_operands *operands, int slot,
                             bool has_results);

/* Whether a name, without its overload, matches one of some shell patterns with spaces between. */
bool mr_pt2_listed(const char *patterns, const char *name);

/* fresh.c */

bool mr_pt2_is_fresh(const char *op);

/* Whether PyTorch's operator is known to stay right when it writes over this argument. */
bool mr_pt2_may_overwrite(const char *op, const char *argument);

/* writes.c */

/* For a node that has just been added, with all its attributes. */
mr_status mr_pt2_apply_effects(mr_pt2_reader *r, mr_node *node, mr_pt2_operands *operands,
                               const mr_pt2_operands *results);

/* node.c */

mr_status mr_pt2_read_node(mr_pt2_reader *r, const json_t *json);

#endif
