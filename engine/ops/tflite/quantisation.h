/* How a node's tensors are quantised, and the steps that the runtime's integer kernels share.
 *
 * If any tensor of a node is quantised, the attributes `scale_counts` and `quantized_dimensions`
 * have an entry for each operand and then each result, and `scales` and `zero_points` hold their
 * values end to end. A stored value less its zero point is a number of "steps". */
#ifndef MR_ENGINE_OPS_TFLITE_QUANTISATION_H
#define MR_ENGINE_OPS_TFLITE_QUANTISATION_H

#include "engine/kernels/fixed_point.h"
#include "engine/ops/tflite/tflite.h"

#define MR_TFLITE_BYTES (MR_ONLY(MR_I8) | MR_ONLY(MR_U8))
#define MR_TFLITE_SIGNED (MR_ONLY(MR_I8) | MR_ONLY(MR_I16))
#define MR_TFLITE_SIGNED_WEIGHTS (MR_ONLY(MR_I8) | MR_ONLY(MR_I4) | MR_ONLY(MR_I2))
#define MR_TFLITE_NARROW (MR_TFLITE_BYTES | MR_ONLY(MR_I16))

/* A tensor that is not quantised has a count of 0, and then a scale of 1 and a zero point of 0. */
typedef struct mr_quantisation {
    int64_t count;
    const float *scales;
    const int64_t *zero_points;
    int64_t dimension;
} mr_quantisation;

/* Integers of more than 16 bits count as not quantised, except to the second of these. */
mr_quantisation mr_tflite_quantisation(mr_composer *c, int slot);
mr_quantisation mr_tflite_stated_quantisation(mr_composer *c, int slot);
bool mr_tflite_is_quantised(mr_composer *c, int slot);

/* These two fail the composer unless the tensor has one scale. */
float mr_tflite_scale(mr_composer *c, int slot);
int32_t mr_tflite_zero(mr_composer *c, int slot);

/* Fails the composer and returns false unless the first `count` operands and result 0 have one
 * type, which is among those for which the runtime has an integer kernel. */
bool mr_tflite_has_types(mr_composer *c, int count, mr_dtypes types);

/* Whether a scale is a power of two as nearly as the runtime asks, and which. */
bool mr_tflite_is_power_of_two(int *exponent, float scale);

/* The zero point of result 0, and the stored values that its type and an activation allow. */
typedef struct mr_tflite_limits {
    int32_t zero;
    int32_t low;
    int32_t high;
} mr_tflite_limits;

/* NULL is the node's fused activation. */
mr_tflite_limits mr_tflite_limits_of(mr_composer *c, const char *activation);

/* The domain's values, or without any the result's, taken as real numbers and quantised as the
 * operand is. */
mr_domain_rule mr_tflite_domain_real;

/* A quantised operand as steps in float64, which holds every sum of products exactly, and as the
 * float32 that it stands for. Both give any other operand as it is. */
const mr_array *mr_tflite_centred(mr_composer *c, int slot);
const mr_array *mr_tflite_real(mr_composer *c, int slot);

/* An operand with one scale, as steps in int32. */
const mr_array *mr_tflite_steps(mr_composer *c, int slot);

/* Result 0 from its steps, which are rounded with ties away from zero and kept within limits. */
const mr_array *mr_tflite_from_steps(mr_composer *c, const mr_array *steps,
                                     mr_tflite_limits limits);

#endif
