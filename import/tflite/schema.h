/* What modelrepo knows of TFLite's schema, version 3: slots, types, operators and their options. */
#ifndef MR_IMPORT_TFLITE_SCHEMA_H
#define MR_IMPORT_TFLITE_SCHEMA_H

#include "engine/graph/dtype.h"

#define MR_TFL_IDENTIFIER "TFL3"

enum {
    MR_TFL_VERSION = 3,
    MR_TFL_CONCATENATION = 2,
    MR_TFL_RESHAPE = 22,
    MR_TFL_CUSTOM = 32,
    MR_TFL_MAXIMUM = 55,
    MR_TFL_BLOCKWISE = 2, /* a scheme of quantisation */
    /* Larger codes do not fit the old field, which then holds this. */
    MR_TFL_LAST_OLD_CODE = 127
};

/* clang-format off */
enum {
    MR_MODEL_VERSION, MR_MODEL_CODES, MR_MODEL_SUBGRAPHS, MR_MODEL_BUFFERS = 4,
    MR_MODEL_METADATA = 6, MR_MODEL_SIGNATURES
};
enum { MR_CODE_OLD, MR_CODE_CUSTOM, MR_CODE_VERSION, MR_CODE_BUILTIN };
enum {
    MR_SUBGRAPH_TENSORS, MR_SUBGRAPH_INPUTS, MR_SUBGRAPH_OUTPUTS, MR_SUBGRAPH_OPERATORS,
    MR_SUBGRAPH_NAME
};
enum {
    MR_TENSOR_SHAPE, MR_TENSOR_TYPE, MR_TENSOR_BUFFER, MR_TENSOR_NAME, MR_TENSOR_QUANTIZATION,
    MR_TENSOR_IS_VARIABLE, MR_TENSOR_SPARSITY, MR_TENSOR_SIGNATURE, MR_TENSOR_EXTERNAL = 10
};
enum {
    MR_OPERATOR_CODE, MR_OPERATOR_INPUTS, MR_OPERATOR_OUTPUTS, MR_OPERATOR_TAG, MR_OPERATOR_OPTIONS,
    MR_OPERATOR_CUSTOM_OPTIONS, MR_OPERATOR_INTERMEDIATES = 8, MR_OPERATOR_LARGE_OPTIONS,
    MR_OPERATOR_SECOND_TAG = 11, MR_OPERATOR_SECOND_OPTIONS
};
enum { MR_COMPOSITE_SUBGRAPH = 1, MR_COMPOSITE_TAG = 21 };
enum { MR_BUFFER_DATA, MR_BUFFER_OFFSET, MR_BUFFER_SIZE };
enum {
    MR_QUANT_MIN, MR_QUANT_MAX, MR_QUANT_SCALE, MR_QUANT_ZERO_POINT, MR_QUANT_SCHEME,
    MR_QUANT_DETAILS, MR_QUANT_DIMENSION
};
enum { MR_BLOCKS_SCALES, MR_BLOCKS_ZERO_POINTS, MR_BLOCKS_SIZE, MR_BLOCKS_SHAPE };
enum { MR_METADATA_NAME, MR_METADATA_BUFFER };
enum { MR_SIGNATURE_INPUTS, MR_SIGNATURE_OUTPUTS, MR_SIGNATURE_SUBGRAPH = 4 };
enum { MR_TENSOR_MAP_INDEX = 1 };
/* clang-format on */

typedef enum mr_tfl_kind {
    MR_TFL_INT,
    MR_TFL_BOOL,
    MR_TFL_FLOAT,
    MR_TFL_INTS,
    MR_TFL_STRING,
    MR_TFL_CHOICE,  /* a byte that indexes `choices` */
    MR_TFL_TYPE,    /* a tensor type, which the result's own makes redundant */
    MR_TFL_SUBGRAPH /* the index of a body */
} mr_tfl_kind;

typedef struct mr_tfl_option {
    const char *name;
    int slot;
    mr_tfl_kind kind;
    int in_file; /* the value if a file leaves it out */
    float in_recipe;
    const char *const *choices; /* ended by NULL */
} mr_tfl_option;

typedef struct mr_tfl_operator {
    const char *name;             /* NULL for a code that is not known */
    int tag;                      /* of its options in their union */
    const mr_tfl_option *options; /* ended by a zeroed one */
} mr_tfl_operator;

/* An operator that is not known has no name and no options. */
mr_tfl_operator mr_tfl_operator_of(int64_t code);

/* One more than the last code that has a name. */
int mr_tfl_code_count(void);

/* The bytes of an option's field. */
size_t mr_tfl_option_size(const mr_tfl_option *option);

/* The names of tensor types by their numbers, ended by NULL. */
extern const char *const mr_tfl_type_names[];

/* A resource is an int32 handle. Unknown for a variant, and for a number that is not known. */
mr_dtype mr_tfl_dtype(int64_t type);

#endif
