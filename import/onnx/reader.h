/* What the parts of the ONNX reader share. It makes one pass over each graph in file order:
 * read.c has the model and its graphs, node.c nodes, attribute.c their attributes, function.c the
 * inlining of calls, and scope.c the step from names to tensors. */
#ifndef MR_IMPORT_ONNX_READER_H
#define MR_IMPORT_ONNX_READER_H

#include "base/observer.h"
#include "import/onnx/tensor.h"

typedef struct mr_onnx_opset {
    const char *domain;
    int version;
} mr_onnx_opset;

/* A node's own fields, as names. An omitted operand or result is "". */
typedef struct mr_onnx_node {
    const char *name;
    const char *op;
    const char *domain;
    const char *overload;
    const char **inputs;
    int input_count;
    const char **outputs;
    int output_count;
    mr_span span;
} mr_onnx_node;

typedef struct mr_onnx_function {
    const char *name;
    mr_span span;
    mr_map opsets;   /* mr_onnx_opset by domain */
    mr_map defaults; /* the span of an attribute by name */
    bool entered;    /* while its size is being worked out */
    bool measured;
    int64_t node_count; /* with its own calls inlined */
    int64_t size_bytes; /* likewise */
} mr_onnx_function;

typedef struct mr_onnx_scope mr_onnx_scope;

/* A call that is being inlined. */
typedef struct mr_onnx_call {
    const mr_onnx_function *function;
    mr_onnx_scope *caller;
    const char *prefix; /* of the names of its nodes and tensors */
    mr_map attributes;  /* the call's, as spans by name */
    int depth;
} mr_onnx_call;

/* The names of one graph or one call. */
struct mr_onnx_scope {
    mr_block *block;
    mr_onnx_scope *outer;     /* NULL for the main graph and for a call */
    const mr_onnx_call *call; /* the one that it lies in, or NULL */
    int depth;                /* of `block` */
    mr_map tensors;
    mr_map arguments;            /* of a call: the caller's name for each parameter */
    mr_map result_names;         /* of a call: the caller's name for each result */
    struct mr_onnx_use *waiting; /* uses of names that were not yet defined */
};

typedef struct mr_onnx_reader {
    mr_proto proto;
    mr_onnx_tensors tensors;
    mr_data_files files;
    mr_graph *graph;
    const mr_observer *observer;
    mr_error *err;
    mr_arena arena; /* for what does not outlive the reading */
    int64_t ir_version;
    mr_map opsets;
    mr_map functions;
    int64_t node_count;
    int64_t inlined_bytes;
    mr_tensor **fresh; /* tensors whose names we made up */
    size_t fresh_count;
    bool used_early;    /* some name was used before its definition */
    bool negative_dims; /* and the user has been told */
    bool located;       /* the error already says where it happened */
} mr_onnx_reader;

/* read.c */

mr_status mr_onnx_read_graph(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span message);

/* Reads the opset imports in field `number` of a model or function. */
mr_status mr_onnx_read_opsets(mr_map *out, mr_proto *proto, mr_arena *arena, mr_span message,
                              uint32_t number);

/* node.c */

/* A domain as a name, with "ai.onnx" as "". NULL when out of memory. */
const char *mr_onnx_domain(mr_arena *arena, ProtobufCBinaryData bytes);

/* NULL when out of memory. */
const char **mr_onnx_names(mr_arena *arena, const ProtobufCBinaryData *bytes, size_t count);

mr_status mr_onnx_read_node_names(mr_onnx_node *out, mr_proto *proto, mr_arena *arena,
                                  mr_span message);

/* Reads the nodes in field `number` of a graph or function. */
mr_status mr_onnx_read_nodes(mr_onnx_reader *r, mr_onnx_scope *scope, mr_span message,
                             uint32_t number);

/* Appends a node that is no call, with its attributes and bodies. */
mr_status mr_onnx_add_node(mr_onnx_reader *r, mr_onnx_scope *scope, const mr_onnx_node *from);

/* attribute.c */

mr_status mr_onnx_read_attribute(mr_onnx_reader *r, mr_onnx_scope *scope, mr_node *node,
                                 mr_span message);

/* Gives the result of a Constant node the weight that its attribute holds. */
mr_status mr_onnx_read_constant(mr_onnx_reader *r, const mr_node *node);

/* function.c */

/* Finds the model's functions, and refuses recursion and too much growth in `graph`. */
mr_status mr_onnx_read_functions(mr_onnx_reader *r, mr_span model, mr_span graph);

/* `*out` is NULL if the node calls no function of the model. */
mr_status mr_onnx_find_function(mr_onnx_function **out, mr_onnx_reader *r,
                                const mr_onnx_node *node);

mr_status mr_onnx_inline(mr_onnx_reader *r, mr_onnx_scope *scope, const mr_onnx_node *node,
                         const mr_onnx_function *function);

/* Counts bytes of the file that inlining reads again, up to a limit. */
mr_status mr_onnx_charge(mr_onnx_reader *r, int64_t size_bytes);

/* scope.c */

/* Makes a tensor and gives it a name in the scope. `producer` may be NULL. */
mr_status mr_onnx_define(mr_tensor **out, mr_onnx_reader *r, mr_onnx_scope *scope, const char *name,
                         mr_node *producer);

/* Gives an existing tensor a name in the scope. */
mr_status mr_onnx_bind(mr_onnx_reader *r, mr_onnx_scope *scope, const char *name,
                       mr_tensor *tensor);

/* Sets `*slot` to the tensor of that name, now or when its scope is closed. `reader` is NULL for
 * an output of a graph. */
mr_status mr_onnx_use(mr_tensor **slot, mr_onnx_reader *r, mr_onnx_scope *scope, const char *name,
                      const mr_node *reader);

mr_status mr_onnx_close_scope(mr_onnx_reader *r, mr_onnx_scope *scope);

/* Changes the names that we made up until no other tensor has them. */
mr_status mr_onnx_settle_names(mr_onnx_reader *r);

#endif
