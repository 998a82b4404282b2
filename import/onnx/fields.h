/* The numbers of ONNX's fields, for those that are walked or written. */
#ifndef MR_IMPORT_ONNX_FIELDS_H
#define MR_IMPORT_ONNX_FIELDS_H

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_TRAINING = 20,
    MODEL_FUNCTION = 25
};

enum {
    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2
};

enum {
    TRAINING_INITIALIZATION = 1,
    TRAINING_ALGORITHM = 2
};

enum {
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DEFAULT = 11
};

enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE = 13,
    GRAPH_SPARSE_INITIALIZER = 15
};

enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7
};

enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_TENSORS = 10,
    ATTRIBUTE_GRAPHS = 11,
    ATTRIBUTE_TYPE_VALUE = 14,
    ATTRIBUTE_TYPE = 20,
    ATTRIBUTE_SPARSE = 22,
    ATTRIBUTE_SPARSES = 23
};

/* The values of ATTRIBUTE_TYPE. From FLOAT to GRAPHS, each is its field's number less one. */
enum {
    HOLDS_FLOAT = 1,
    HOLDS_INT = 2,
    HOLDS_STRING = 3,
    HOLDS_TENSOR = 4,
    HOLDS_GRAPH = 5,
    HOLDS_FLOATS = 6,
    HOLDS_INTS = 7,
    HOLDS_STRINGS = 8,
    HOLDS_GRAPHS = 10,
    HOLDS_SPARSE = 11,
    HOLDS_TYPE = 13
};

enum {
    VALUE_NAME = 1,
    VALUE_TYPE = 2
};

enum {
    TYPE_TENSOR = 1,
    TYPE_SEQUENCE = 4,
    TYPE_MAP = 5,
    TYPE_OPAQUE = 7,
    TYPE_SPARSE = 8,
    TYPE_OPTIONAL = 9,
    TYPE_ELEMENT = 1, /* in each of the above */
    TYPE_SHAPE = 2    /* in TYPE_TENSOR */
};

enum {
    SHAPE_DIMENSION = 1,
    DIMENSION_SIZE = 1,
    DIMENSION_SYMBOL = 2
};

enum {
    TENSOR_DIMS = 1,
    TENSOR_DTYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_STRINGS = 6,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14,
    LOCATION_EXTERNAL = 1
};

enum {
    SPARSE_VALUES = 1,
    SPARSE_INDICES = 2,
    SPARSE_DIMS = 3
};

enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};

/* Sequences and optionals. CONTAINER_HOLDS is the number of the field in use, less two. */
enum {
    CONTAINER_NAME = 1,
    CONTAINER_HOLDS = 2,
    CONTAINER_TENSOR = 3,
    CONTAINER_SEQUENCE = 5,
    CONTAINER_LAST = 7,
    CONTAINER_HOLDS_TENSOR = 1,
    CONTAINER_HOLDS_SEQUENCE = 3
};

#endif
