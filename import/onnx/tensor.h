/* Reading ONNX's tensors and types, in models and in tensor files. */
#ifndef MR_IMPORT_ONNX_TENSOR_H
#define MR_IMPORT_ONNX_TENSOR_H

#include "import/common/external.h"
#include "import/onnx/wire.h"

typedef struct mr_onnx_tensor {
    const char *name;
    mr_array type;
    mr_weight weight;
} mr_onnx_tensor;

typedef struct mr_onnx_external {
    const char *location; /* checked; NULL if the data is not external */
    int64_t offset;
    int64_t length; /* 0 if not given */
} mr_onnx_external;

typedef struct mr_onnx_tensors {
    mr_proto *proto;
    mr_arena *arena;         /* receives names, and data that had to be decoded */
    mr_data_files *files;    /* NULL where external data is not allowed */
    int64_t densified_bytes; /* so far */
} mr_onnx_tensors;

/* Data that the file holds in the canonical form stays there, as a range of its stream. */
mr_status mr_onnx_read_tensor(mr_onnx_tensor *out, mr_onnx_tensors *from, mr_span message);

/* Gives a sparse tensor as a dense one. */
mr_status mr_onnx_read_sparse(mr_onnx_tensor *out, mr_onnx_tensors *from, mr_span message);

mr_status mr_onnx_read_external(mr_onnx_external *out, mr_proto *proto, mr_arena *arena,
                                mr_span message);

/* Reads a type, adding its symbols to `graph`. A negative dimension becomes unknown and sets
 * `*negative`. */
mr_status mr_onnx_read_type(mr_array *out, bool *negative, mr_proto *proto, mr_graph *graph,
                            mr_span message);

#endif
