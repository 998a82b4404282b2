/* What TFLite's recurrent layers share. Some of their operands are variable tensors, which the
 * graph has as constants and the layer keeps among the model's variables (engine/op/variables.h).
 */
#ifndef MR_ENGINE_OPS_TFLITE_RECURRENT_H
#define MR_ENGINE_OPS_TFLITE_RECURRENT_H

#include "engine/ops/tflite/integer.h"

/* The operands of an LSTM. Each group has the gates in this order, and the peepholes lack CELL. */
enum {
    MR_GATE_INPUT,
    MR_GATE_FORGET,
    MR_GATE_CELL,
    MR_GATE_OUTPUT,
    MR_GATES
};
enum {
    MR_LSTM_WEIGHTS = 1,
    MR_LSTM_RECURRENT = 5,
    MR_LSTM_PEEPHOLES = 9,
    MR_LSTM_BIASES = 12,
    MR_LSTM_PROJECTION = 16,
    MR_LSTM_PROJECTION_BIAS,
    MR_LSTM_HIDDEN,
    MR_LSTM_CELL,
    MR_LSTM_NORMS,
    MR_LSTM_OPERANDS = 24
};

/* The slot of a gate's peephole; that of CELL is one that no node has. */
static inline int mr_lstm_peephole(int gate)
{
    return gate == MR_GATE_CELL ? -1 : MR_LSTM_PEEPHOLES + gate - (gate > MR_GATE_CELL);
}

/* Integer layers, for operands that have been checked (integer_recurrent.c). They take the sequence
 * as [time, batch, features], change the state that they are given, and return the result. */
const mr_array *mr_tflite_integer_lstm(mr_composer *c, const mr_array *x, mr_array *hidden,
                                       mr_array *cell);
const mr_array *mr_tflite_integer_svdf(mr_composer *c, int64_t units, mr_array *memory);

#endif
