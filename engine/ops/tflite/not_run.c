/* TFLite's operators that the engine does not run, but whose operands must be valid in the inputs
 * that are generated for a runner. */
#include "engine/ops/tflite/tflite.h"

#define DIVIDES \
    .flags = MR_OP_ELEMENTWISE | MR_OP_BROADCASTS, MR_DOMAINS({MR_OPERAND(1), MR_NONZERO})

const mr_op mr_ops_tflite_not_run[] = {
    {MR_TFLITE_OP("DYNAMIC_UPDATE_SLICE", 3, 3, ""), .flags = MR_OP_IN_PLACE,
     MR_DOMAINS({MR_OPERAND(2), .rule = mr_domain_write_positions})},
    {MR_TFLITE_OP("EMBEDDING_LOOKUP", 2, 2, ""), MR_DOMAINS({MR_OPERAND(0), MR_INDICES, .of = 1})},
    {MR_TFLITE_OP("GATHER_ND", 2, 2, ""),
     MR_DOMAINS({MR_OPERAND(1), .rule = mr_domain_index_tuples})},
    {MR_TFLITE_OP("SCATTER_ND", 3, 3, ""), MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 0)})},
    {MR_TFLITE_OP("ONE_HOT", 4, 4, ""),
     MR_DOMAINS({MR_OPERAND(0), .rule = mr_domain_classes, .of = 1},
                {MR_OPERAND(1), MR_RANGE(2, 4)})},
    {MR_TFLITE_OP("TOPK_V2", 2, 2, ""), MR_DOMAINS({MR_OPERAND(1), MR_LENGTHS, .axis = -1})},
    {MR_TFLITE_OP("REVERSE_SEQUENCE", 2, 2, ""),
     MR_DOMAINS({MR_OPERAND(1), MR_LENGTHS, .attr = "seq_dim"})},
    {MR_TFLITE_OP("RANGE", 3, 3, ""),
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 1)}, {MR_OPERAND(1), MR_RANGE(2, 8)},
                {MR_OPERAND(2), MR_RANGE(1, 1)})},
    {MR_TFLITE_OP("FILL", 2, 2, ""), MR_DOMAINS({MR_OPERAND(0), MR_RANGE(1, 3)})},
    {MR_TFLITE_OP("FLOOR_DIV", 2, 2, ""), DIVIDES},
    {MR_TFLITE_OP("FLOOR_MOD", 2, 2, ""), DIVIDES},
    {MR_TFLITE_OP("UNIDIRECTIONAL_SEQUENCE_LSTM", 1, 24,
                  "activation:s cell_clip:f proj_clip:f time_major:i asymmetric_quantize_inputs:i "
                  "diagonal_recurrent_tensors:i"),
     .detail = "it keeps state from run to run, so its inputs do not settle its outputs"},
    {0},
};
