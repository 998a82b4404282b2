/* How a session gives TFLite's 8-bit operators to the integer kernels (engine/layers/integer.h). */
#ifndef MR_ENGINE_OPS_TFLITE_INTEGER_FORMS_H
#define MR_ENGINE_OPS_TFLITE_INTEGER_FORMS_H

#include "engine/op/lowering.h"

extern const mr_lowering mr_tflite_as_conv, mr_tflite_as_depthwise, mr_tflite_as_transposed,
    mr_tflite_as_dense, mr_tflite_as_matmul, mr_tflite_as_max_pool, mr_tflite_as_average_pool,
    mr_tflite_as_mean, mr_tflite_as_bilinear, mr_tflite_as_elementwise, mr_tflite_as_quantise,
    mr_tflite_as_concat;

#endif
