#include "import/tflite/schema.h"

#include <string.h>

#include "base/error.h"

/* clang-format off */
static const char *const names[] = {
    [0] = "ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D",
    "DEPTH_TO_SPACE", "DEQUANTIZE", "EMBEDDING_LOOKUP", "FLOOR", "FULLY_CONNECTED",
    [10] = "HASHTABLE_LOOKUP", "L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION",
    "LOGISTIC", "LSH_PROJECTION", "LSTM", "MAX_POOL_2D", "MUL", "RELU", [20] = "RELU_N1_TO_1",
    "RELU6", "RESHAPE", "RESIZE_BILINEAR", "RNN", "SOFTMAX", "SPACE_TO_DEPTH", "SVDF", "TANH",
    "CONCAT_EMBEDDINGS", [30] = "SKIP_GRAM", "CALL", "CUSTOM", "EMBEDDING_LOOKUP_SPARSE", "PAD",
    "UNIDIRECTIONAL_SEQUENCE_RNN", "GATHER", "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "TRANSPOSE",
    [40] = "MEAN", "SUB", "DIV", "SQUEEZE", "UNIDIRECTIONAL_SEQUENCE_LSTM", "STRIDED_SLICE",
    "BIDIRECTIONAL_SEQUENCE_RNN", "EXP", "TOPK_V2", "SPLIT", [50] = "LOG_SOFTMAX", "DELEGATE",
    "BIDIRECTIONAL_SEQUENCE_LSTM", "CAST", "PRELU", "MAXIMUM", "ARG_MAX", "MINIMUM", "LESS", "NEG",
    [60] = "PADV2", "GREATER", "GREATER_EQUAL", "LESS_EQUAL", "SELECT", "SLICE", "SIN",
    "TRANSPOSE_CONV", "SPARSE_TO_DENSE", "TILE", [70] = "EXPAND_DIMS", "EQUAL", "NOT_EQUAL", "LOG",
    "SUM", "SQRT", "RSQRT", "SHAPE", "POW", "ARG_MIN", [80] = "FAKE_QUANT", "REDUCE_PROD",
    "REDUCE_MAX", "PACK", "LOGICAL_OR", "ONE_HOT", "LOGICAL_AND", "LOGICAL_NOT", "UNPACK",
    "REDUCE_MIN", [90] = "FLOOR_DIV", "REDUCE_ANY", "SQUARE", "ZEROS_LIKE", "FILL", "FLOOR_MOD",
    "RANGE", "RESIZE_NEAREST_NEIGHBOR", "LEAKY_RELU", "SQUARED_DIFFERENCE", [100] = "MIRROR_PAD",
    "ABS", "SPLIT_V", "UNIQUE", "CEIL", "REVERSE_V2", "ADD_N", "GATHER_ND", "COS", "WHERE",
    [110] = "RANK", "ELU", "REVERSE_SEQUENCE", "MATRIX_DIAG", "QUANTIZE", "MATRIX_SET_DIAG",
    "ROUND", "HARD_SWISH", "IF", "WHILE", [120] = "NON_MAX_SUPPRESSION_V4",
    "NON_MAX_SUPPRESSION_V5", "SCATTER_ND", "SELECT_V2", "DENSIFY", "SEGMENT_SUM", "BATCH_MATMUL",
    "PLACEHOLDER_FOR_GREATER_OP_CODES", "CUMSUM", "CALL_ONCE", [130] = "BROADCAST_TO", "RFFT2D",
    "CONV_3D", "IMAG", "REAL", "COMPLEX_ABS", "HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT",
    "HASHTABLE_SIZE", [140] = "REDUCE_ALL", "CONV_3D_TRANSPOSE", "VAR_HANDLE", "READ_VARIABLE",
    "ASSIGN_VARIABLE", "BROADCAST_ARGS", "RANDOM_STANDARD_NORMAL", "BUCKETIZE", "RANDOM_UNIFORM",
    "MULTINOMIAL", [150] = "GELU", "DYNAMIC_UPDATE_SLICE", "RELU_0_TO_1", "UNSORTED_SEGMENT_PROD",
    "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_SUM", "ATAN2", "UNSORTED_SEGMENT_MIN", "SIGN",
    "BITCAST", [160] = "BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_LOGISTIC", "STABLEHLO_ADD",
    "STABLEHLO_DIVIDE", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_RESHAPE",
    "STABLEHLO_CLAMP", "STABLEHLO_CONCATENATE", [170] = "STABLEHLO_BROADCAST_IN_DIM",
    "STABLEHLO_CONVOLUTION", "STABLEHLO_SLICE", "STABLEHLO_CUSTOM_CALL", "STABLEHLO_REDUCE",
    "STABLEHLO_ABS", "STABLEHLO_AND", "STABLEHLO_COSINE", "STABLEHLO_EXPONENTIAL",
    "STABLEHLO_FLOOR", [180] = "STABLEHLO_LOG", "STABLEHLO_MINIMUM", "STABLEHLO_NEGATE",
    "STABLEHLO_OR", "STABLEHLO_POWER", "STABLEHLO_REMAINDER", "STABLEHLO_RSQRT", "STABLEHLO_SELECT",
    "STABLEHLO_SUBTRACT", "STABLEHLO_TANH", [190] = "STABLEHLO_SCATTER", "STABLEHLO_COMPARE",
    "STABLEHLO_CONVERT", "STABLEHLO_DYNAMIC_SLICE", "STABLEHLO_DYNAMIC_UPDATE_SLICE",
    "STABLEHLO_PAD", "STABLEHLO_IOTA", "STABLEHLO_DOT_GENERAL", "STABLEHLO_REDUCE_WINDOW",
    "STABLEHLO_SORT", [200] = "STABLEHLO_WHILE", "STABLEHLO_GATHER", "STABLEHLO_TRANSPOSE",
    "DILATE", "STABLEHLO_RNG_BIT_GENERATOR", "REDUCE_WINDOW", "STABLEHLO_COMPOSITE",
    "STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE",
};

const char *const mr_tfl_type_names[] = {
    "FLOAT32", "FLOAT16", "INT32", "UINT8", "INT64", "STRING", "BOOL", "INT16", "COMPLEX64", "INT8",
    "FLOAT64", "COMPLEX128", "UINT64", "RESOURCE", "VARIANT", "UINT32", "UINT16", "INT4",
    "BFLOAT16", "INT2", "UINT4", "FLOAT8_E4M3FN", "FLOAT8_E5M2", NULL
};

static const mr_dtype dtypes[] = {
    MR_F32, MR_F16, MR_I32, MR_U8, MR_I64, MR_STRING, MR_BOOL, MR_I16, MR_COMPLEX64, MR_I8,
    MR_F64, MR_COMPLEX128, MR_U64, MR_I32, MR_DTYPE_UNKNOWN, MR_U32, MR_U16, MR_I4,
    MR_BF16, MR_I2, MR_U4, MR_F8E4M3FN, MR_F8E5M2
};

static const char *const paddings[] = {"SAME", "VALID", NULL};
static const char *const mirrors[] = {"REFLECT", "SYMMETRIC", NULL};
static const char *const lstm_kernels[] = {"FULL", "BASIC", NULL};
static const char *const weight_formats[] = {"DEFAULT", "SHUFFLED4x16INT8", NULL};
static const char *const activations[] = {
    "NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT", NULL
};

#define OPTIONS(...) (const mr_tfl_option[]){__VA_ARGS__, {0}}
#define OPTION(kind, slot, name, in_recipe) {(name), (slot), MR_TFL_##kind, 0, (in_recipe), NULL}
#define INT(slot, name) OPTION(INT, slot, name, 0)
#define BOOL(slot, name) OPTION(BOOL, slot, name, 0)
#define CHOICE(slot, name, in_recipe, choices) \
    {(name), (slot), MR_TFL_CHOICE, 0, (in_recipe), (choices)}
#define TYPE(slot, name, in_recipe) {(name), (slot), MR_TFL_TYPE, 0, (in_recipe), mr_tfl_type_names}
#define ACTIVATION(slot) CHOICE(slot, "activation", 0, activations)
#define WINDOW \
    CHOICE(0, "padding", 1, paddings), OPTION(INT, 1, "stride_w", 1), OPTION(INT, 2, "stride_h", 1)
#define DILATION(slot) \
    {"dilation_w_factor", (slot), MR_TFL_INT, 1, 1, NULL}, \
    {"dilation_h_factor", (slot) + 1, MR_TFL_INT, 1, 1, NULL}
#define POOL \
    5, OPTIONS(WINDOW, OPTION(INT, 3, "filter_width", 1), OPTION(INT, 4, "filter_height", 1), \
               ACTIVATION(5))
#define SUM OPTIONS(ACTIVATION(0), {"pot_scale_int16", 1, MR_TFL_BOOL, 1, 1, NULL})
#define BIAS_TYPE(slot) CHOICE(slot, "quantized_bias_type", 0, mr_tfl_type_names)
#define HYBRID(slot) BOOL(slot, "asymmetric_quantize_inputs")
#define REDUCER 27, OPTIONS(BOOL(0, "keep_dims"))

static const mr_tfl_operator with_options[] = {
    {"ADD", 11, SUM},
    {"SUB", 28, SUM},
    {"MUL", 21, OPTIONS(ACTIVATION(0))},
    {"DIV", 29, OPTIONS(ACTIVATION(0))},
    {"CONV_2D", 1, OPTIONS(WINDOW, ACTIVATION(3), DILATION(4), BIAS_TYPE(6))},
    {"DEPTHWISE_CONV_2D", 2,
     OPTIONS(WINDOW, OPTION(INT, 3, "depth_multiplier", 1), ACTIVATION(4), DILATION(5))},
    {"TRANSPOSE_CONV", 49, OPTIONS(WINDOW, ACTIVATION(3), BIAS_TYPE(4))},
    {"AVERAGE_POOL_2D", POOL},
    {"MAX_POOL_2D", POOL},
    {"L2_POOL_2D", POOL},
    {"FULLY_CONNECTED", 8,
     OPTIONS(ACTIVATION(0), CHOICE(1, "weights_format", 0, weight_formats),
             BOOL(2, "keep_num_dims"), HYBRID(3), BIAS_TYPE(4))},
    {"BATCH_MATMUL", 101, OPTIONS(BOOL(0, "adj_x"), BOOL(1, "adj_y"), HYBRID(2))},
    {"CONCATENATION", 10, OPTIONS(INT(0, "axis"), ACTIVATION(1))},
    {"RESHAPE", 17, OPTIONS(OPTION(INTS, 0, "new_shape", 0))},
    {"SQUEEZE", 30, OPTIONS(OPTION(INTS, 0, "squeeze_dims", 0))},
    {"MIRROR_PAD", 77, OPTIONS(CHOICE(0, "mode", 0, mirrors))},
    {"STRIDED_SLICE", 32,
     OPTIONS(INT(0, "begin_mask"), INT(1, "end_mask"), INT(2, "ellipsis_mask"),
             INT(3, "new_axis_mask"), INT(4, "shrink_axis_mask"), BOOL(5, "offset"))},
    {"SPLIT", 35, OPTIONS(INT(0, "num_splits"))},
    {"SPLIT_V", 79, OPTIONS(INT(0, "num_splits"))},
    {"PACK", 59, OPTIONS(INT(0, "values_count"), INT(1, "axis"))},
    {"UNPACK", 64, OPTIONS(INT(0, "num"), INT(1, "axis"))},
    {"GATHER", 23, OPTIONS(INT(0, "axis"), INT(1, "batch_dims"))},
    {"SHAPE", 55, OPTIONS(TYPE(0, "out_type", 2))},
    {"CAST", 37, OPTIONS(TYPE(0, "in_data_type", 0), TYPE(1, "out_data_type", 0))},
    {"ARG_MAX", 40, OPTIONS(TYPE(0, "output_type", 4))},
    {"ARG_MIN", 57, OPTIONS(TYPE(0, "output_type", 4))},
    {"MEAN", REDUCER},
    {"SUM", REDUCER},
    {"REDUCE_MAX", REDUCER},
    {"REDUCE_MIN", REDUCER},
    {"REDUCE_PROD", REDUCER},
    {"REDUCE_ANY", REDUCER},
    {"REDUCE_ALL", REDUCER},
    {"CUMSUM", 102, OPTIONS(BOOL(0, "exclusive"), BOOL(1, "reverse"))},
    {"ONE_HOT", 61, OPTIONS(OPTION(INT, 0, "axis", -1))},
    {"REVERSE_SEQUENCE", 87, OPTIONS(INT(0, "seq_dim"), INT(1, "batch_dim"))},
    {"SOFTMAX", 9, OPTIONS(OPTION(FLOAT, 0, "beta", 0))},
    {"LEAKY_RELU", 75, OPTIONS(OPTION(FLOAT, 0, "alpha", 0.2F))},
    {"GELU", 116, OPTIONS(BOOL(0, "approximate"))},
    {"L2_NORMALIZATION", 12, OPTIONS(ACTIVATION(0))},
    {"LOCAL_RESPONSE_NORMALIZATION", 13,
     OPTIONS(OPTION(INT, 0, "radius", 5), OPTION(FLOAT, 1, "bias", 1), OPTION(FLOAT, 2, "alpha", 1),
             OPTION(FLOAT, 3, "beta", 0.5F))},
    {"RESIZE_BILINEAR", 15, OPTIONS(BOOL(2, "align_corners"), BOOL(3, "half_pixel_centers"))},
    {"RESIZE_NEAREST_NEIGHBOR", 74,
     OPTIONS(BOOL(0, "align_corners"), BOOL(1, "half_pixel_centers"))},
    {"DEPTH_TO_SPACE", 94, OPTIONS(INT(0, "block_size"))},
    {"SPACE_TO_DEPTH", 19, OPTIONS(INT(0, "block_size"))},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 71,
     OPTIONS(ACTIVATION(0), OPTION(FLOAT, 1, "cell_clip", 0), OPTION(FLOAT, 2, "proj_clip", 0),
             BOOL(3, "time_major"), HYBRID(4),
             BOOL(5, "diagonal_recurrent_tensors"))},
    {"LSTM", 14,
     OPTIONS(ACTIVATION(0), OPTION(FLOAT, 1, "cell_clip", 0), OPTION(FLOAT, 2, "proj_clip", 0),
             CHOICE(3, "kernel_type", 0, lstm_kernels), HYBRID(4))},
    {"RNN", 7, OPTIONS(ACTIVATION(0), HYBRID(1))},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 31, OPTIONS(BOOL(0, "time_major"), ACTIVATION(1), HYBRID(2))},
    {"SVDF", 6, OPTIONS(INT(0, "rank"), ACTIVATION(1), HYBRID(2))},
    {"VAR_HANDLE", 111,
     OPTIONS(OPTION(STRING, 0, "container", 0), OPTION(STRING, 1, "shared_name", 0))},
    {"CALL_ONCE", 103, OPTIONS(OPTION(SUBGRAPH, 0, "init_subgraph_index", 0))},
    {"IF", 92,
     OPTIONS(OPTION(SUBGRAPH, 0, "then_subgraph_index", 0),
             OPTION(SUBGRAPH, 1, "else_subgraph_index", 0))},
    {"WHILE", 93,
     OPTIONS(OPTION(SUBGRAPH, 0, "cond_subgraph_index", 0),
             OPTION(SUBGRAPH, 1, "body_subgraph_index", 0))},
};
/* clang-format on */

mr_tfl_operator mr_tfl_operator_of(int64_t code)
{
    static const mr_tfl_option none[] = {{0}};
    const char *name = code >= 0 && code < mr_tfl_code_count() ? names[code] : NULL;
    for (size_t i = 0; name && i < MR_COUNT(with_options); i++)
        if (strcmp(with_options[i].name, name) == 0)
            return with_options[i];
    return (mr_tfl_operator){name, 0, none};
}

int mr_tfl_code_count(void)
{
    return (int)MR_COUNT(names);
}

size_t mr_tfl_option_size(const mr_tfl_option *option)
{
    return option->kind == MR_TFL_BOOL || option->choices ? 1 : 4;
}

mr_dtype mr_tfl_dtype(int64_t type)
{
    return type >= 0 && type < (int64_t)MR_COUNT(dtypes) ? dtypes[type] : MR_DTYPE_UNKNOWN;
}
