/* The graph that importers build, the store keeps and the engine runs.
 *
 * A graph is a tree of blocks: the main block, and the bodies of If, Loop and Scan. Every tensor
 * is defined once. A body may use the tensors of the blocks around it. Everything lives in the
 * graph's arena, and all names are UTF-8 strings (base/name.h). */
#ifndef MR_ENGINE_GRAPH_GRAPH_H
#define MR_ENGINE_GRAPH_GRAPH_H

#include "base/map.h"
#include "base/stream.h"
#include "engine/graph/array.h"

typedef struct mr_block mr_block;
typedef struct mr_node mr_node;

/* The domain of operators that modelrepo adds. Its Copy writes a fresh, dense buffer under every
 * target. With an attribute `shape`, or further operands of which only the shapes are read, it
 * also broadcasts its first operand against those shapes. */
#define MR_DOMAIN "modelrepo"

enum {
    MR_DIGEST_BYTES = 32,
    /* Weights up to this size are kept in memory, since shapes may depend on their values. */
    MR_SMALL_WEIGHT_BYTES = 1024
};

/* Where the bytes of a constant are, laid out as mr_array's data. Strings are each a
 * little-endian uint32 length and then the bytes. */
typedef struct mr_weight {
    int64_t size_bytes;
    const void *memory; /* aligned for the element type; if NULL, the bytes are in `stream` */
    mr_stream *stream;
    int64_t offset;        /* within `stream` */
    const uint8_t *digest; /* SHA-256 of the bytes, for a weight that a store holds; else NULL */
} mr_weight;

/* Where a node or tensor stands in the model's main file, so that an exporter can keep whatever
 * the graph does not model. The format gives the numbers their meaning; size 0 is "nowhere". */
typedef struct mr_span {
    int64_t offset;
    int64_t size;
} mr_span;

/* How much of an inferred shape rests on the file's word about tensors other than its inputs.
 * Runtimes do not hold a model to that, so it may be stale, and it justifies no rewrite. */
typedef enum mr_assumed {
    MR_ASSUMED_NOTHING,
    MR_ASSUMED_SIZES,
    MR_ASSUMED_RANK /* and the sizes */
} mr_assumed;

/* Being an output is not a role: any tensor may be one (mr_block.outputs). */
typedef enum mr_role {
    MR_ROLE_RESULT,  /* computed by a node */
    MR_ROLE_INPUT,   /* given to its block by the caller or by the node that owns the block */
    MR_ROLE_CONSTANT /* has a weight. The result of a Constant node is one too. */
} mr_role;

typedef struct mr_tensor {
    int id; /* its index in mr_graph.tensors */
    const char *name;
    mr_role role;
    mr_block *block;
    mr_node *producer; /* NULL for inputs and for constants without a node */
    int slot;          /* which of the producer's results it is */
    bool replaceable;  /* a constant that is only a default, which the caller may replace */
    mr_weight weight;
    const mr_array *declared; /* the file's word on type and shape, or NULL. Never has data. */
    mr_array value; /* what mr_graph_infer found out; for a constant, set from the start */
    mr_assumed assumed;
    uint64_t origin; /* equal for clones of one tensor; 0 until a store gives it one */
    mr_span span;
} mr_tensor;

/* The numbers are written to stores. */
typedef enum mr_attr_type {
    MR_ATTR_INT = 1,
    MR_ATTR_INTS = 2,
    MR_ATTR_FLOAT = 3,
    MR_ATTR_FLOATS = 4,
    MR_ATTR_STRING = 5,
    MR_ATTR_STRINGS = 6,
    MR_ATTR_ARRAY = 7,
    MR_ATTR_BLOCK = 8,
    MR_ATTR_TYPE = 9,   /* `array` without a weight */
    MR_ATTR_OPAQUE = 10 /* anything else: `strings[0]` holds it as the file encodes it */
} mr_attr_type;

/* Arbitrary bytes, followed by a NUL that `size` does not count. */
typedef struct mr_bytes {
    const char *bytes;
    size_t size;
} mr_bytes;

/* A single int, float or string is a list of one. */
typedef struct mr_attr {
    const char *name;
    mr_attr_type type;
    size_t count;
    const int64_t *ints;
    const float *floats;
    const mr_bytes *strings;
    const mr_array *array; /* type and shape; the bytes are in `weight` */
    const mr_weight *weight;
    mr_block *block;
} mr_attr;

struct mr_node {
    int position;      /* its index in mr_graph.nodes: execution order, a body after its owner */
    int last_position; /* of the last node in its bodies; its own if it has none */
    const char *name;  /* a label: it may be empty or repeat */
    const char *op;
    const char *domain; /* "" is ONNX's default domain */
    int opset;          /* the version of that domain which gives the operator its meaning */
    bool added;         /* by an importer or a rewrite; the source file has no such node */
    mr_block *block;
    mr_tensor **inputs; /* an omitted operand or result is NULL */
    int input_count;
    mr_tensor **outputs;
    int output_count;
    mr_attr *attrs;
    int attr_count;
    mr_tensor **captures; /* tensors from outside this node that its bodies use, each once */
    int capture_count;
    mr_span span;
    /* Only in the graph that a session derives for itself (engine/runtime/expand.h): */
    const mr_node *part_of;         /* the file's node that it helps to compute, or NULL */
    const struct mr_op *descriptor; /* if its operator is one that no file can name */
};

struct mr_block {
    int id; /* its index in mr_graph.blocks; the main block is 0 */
    const char *name;
    mr_node *owner;  /* NULL for the main block */
    mr_node **nodes; /* in execution order */
    int node_count;
    mr_tensor **inputs; /* those that must be given; replaceable constants are not listed */
    int input_count;
    mr_tensor **outputs; /* by position; one tensor may stand several times */
    int output_count;
    mr_span span;
};

/* `--dim NAME=N` has is_shape false and the size in shape.dims[0]; `--shape INPUT=...` true. */
typedef struct mr_binding {
    const char *name;
    bool is_shape;
    mr_shape shape;
} mr_binding;

typedef struct mr_graph {
    mr_arena arena;
    const char *format; /* "onnx" */
    mr_block *main;
    mr_block **blocks;
    int block_count;
    mr_tensor **tensors;
    int tensor_count;
    mr_node **nodes; /* of all blocks, by position; set by mr_graph_finish */
    int node_count;
    const char **symbols; /* the names of the file's symbolic dimensions */
    int symbol_count;
    mr_map symbol_dims;
    mr_binding *bindings; /* sorted by name */
    int binding_count;
    mr_stream **streams; /* closed with the graph */
    int stream_count;
} mr_graph;

/* Building. Functions that return a pointer or bool give NULL or false when out of memory.
 * Names are copied. */

mr_status mr_graph_new(mr_graph **out, const char *format, mr_error *err);
void mr_graph_free(mr_graph *graph);

/* A result about which nothing is known. */
mr_tensor *mr_graph_add_tensor(mr_graph *graph, mr_block *block, const char *name);

/* Appends a node whose operands and results are all NULL. */
mr_node *mr_graph_add_node(mr_graph *graph, mr_block *block, const char *op, int input_count,
                           int output_count);

/* The caller fills in the value. The pointer holds until the node's next attribute is added. */
mr_attr *mr_graph_add_attr(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type);

/* Attributes that copy their value. For one int or float, `type` is the singular and count 1. */
bool mr_graph_add_ints(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type,
                       const int64_t *ints, size_t count);
bool mr_graph_add_floats(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type,
                         const float *floats, size_t count);
bool mr_graph_add_string(mr_graph *graph, mr_node *node, const char *name, const char *string);

/* An empty body, as the attribute `name` of `owner`. */
mr_block *mr_graph_add_block(mr_graph *graph, mr_node *owner, const char *name);

bool mr_graph_add_input(mr_graph *graph, mr_block *block, mr_tensor *tensor);
bool mr_graph_add_output(mr_graph *graph, mr_block *block, mr_tensor *tensor);
bool mr_graph_declare(mr_graph *graph, mr_tensor *tensor, const mr_array *type);

/* Makes `tensor` a constant. Checks the weight's size against the shape, and brings a small
 * weight into memory; `value.data` is set whenever the weight is in memory. */
mr_status mr_graph_set_weight(mr_graph *graph, mr_tensor *tensor, mr_dtype dtype,
                              const mr_shape *shape, const mr_weight *weight, mr_error *err);

/* A new constant that holds a copy of the array's data. */
mr_status mr_graph_add_constant(mr_tensor **out, mr_graph *graph, mr_block *block, const char *name,
                                const mr_array *array, mr_error *err);

/* The graph closes `stream` when it is freed, or at once if this returns false. */
bool mr_graph_own_stream(mr_graph *graph, mr_stream *stream);

/* The dimension that stands for a named symbol; MR_UNKNOWN when out of memory. */
int64_t mr_graph_symbol(mr_graph *graph, const char *name);

/* The name of a dimension, or NULL for a size and for a symbol that inference made up. */
const char *mr_graph_symbol_name(const mr_graph *graph, int64_t dim);

/* Adds a binding or replaces that of the same name. It takes effect in mr_graph_infer. */
bool mr_graph_bind(mr_graph *graph, const mr_binding *binding);

/* Numbers the nodes and works out producers and captures. Refuses a tensor that is defined twice,
 * or used before it is defined or outside its block. Call it again after changing the graph. */
mr_status mr_graph_finish(mr_graph *graph, mr_error *err);

/* The names of a graph's tensors and nodes, and those generated since. */
typedef struct mr_names {
    mr_map taken;
    mr_arena *arena;
    long clashes;
} mr_names;

bool mr_names_open(mr_names *out, mr_arena *arena, const mr_graph *graph);

/* "stem_suffix", followed by a number if that is taken. NULL when out of memory. */
const char *mr_names_fresh(mr_names *names, const char *stem, const char *suffix);

/* Reading. */

/* A tensor of the main block, else of any body; NULL if there is none. Takes linear time. */
mr_tensor *mr_graph_find_tensor(const mr_graph *graph, const char *name);

/* The bytes of all constants. */
int64_t mr_graph_weight_bytes(const mr_graph *graph);

/* Copies `size` bytes from `offset` within a weight. */
mr_status mr_weight_read(void *out, const mr_weight *weight, int64_t offset, size_t size,
                         mr_error *err);

/* A constant's value: borrowed if it is in memory, else read and owned. Free it either way. */
mr_status mr_tensor_load(mr_array *out, const mr_tensor *tensor, mr_error *err);

/* What to call a node in a message: its name, else its first result's, else its operator. */
const char *mr_node_label(const mr_node *node);

/* Whether the node is this operator of ONNX's default domain. */
bool mr_node_is(const mr_node *node, const char *op);
bool mr_node_is_copy(const mr_node *node);

/* Whether the node only names a weight, as ONNX's Constant does, so that nothing need run. */
bool mr_node_is_constant(const mr_node *node);

/* Whether the node, which may be NULL, is a Copy that may enlarge its operand (see MR_DOMAIN). */
bool mr_copy_broadcasts(const mr_node *node);

/* A node's operands and then its captures; NULL for an omitted operand. */
static inline const mr_tensor *mr_node_read(const mr_node *node, int index)
{
    return index < node->input_count ? node->inputs[index]
                                     : node->captures[index - node->input_count];
}

static inline int mr_node_read_count(const mr_node *node)
{
    return node->input_count + node->capture_count;
}

/* NULL if the node has no such attribute. */
const mr_attr *mr_node_attr(const mr_node *node, const char *name);

/* These give `otherwise`, or NULL, if the node has no such attribute of that type. */
int64_t mr_node_int(const mr_node *node, const char *name, int64_t otherwise);
float mr_node_float(const mr_node *node, const char *name, float otherwise);
const char *mr_node_string(const mr_node *node, const char *name, const char *otherwise);
mr_block *mr_node_block(const mr_node *node, const char *name);

/* One item of a list of integers; 0 if the list is absent or too short. */
static inline int64_t mr_node_int_at(const mr_node *node, const char *name, int index)
{
    const mr_attr *attr = mr_node_attr(node, name);
    return attr && attr->ints && (size_t)index < attr->count ? attr->ints[index] : 0;
}

#endif
