/* What TFLite's operators share: reading their small operands, and quantised arithmetic.
 *
 * Options are attributes under their names in the schema. `output_type` is the type of result 0
 * if that is not operand 0's. If any tensor of a node is quantised, `scale_counts` and
 * `quantized_dimensions` have an entry for each operand and then each result, and `scales` and
 * `zero_points` hold their values end to end.
 *
 * Quantised values are computed as "steps": whole numbers in float64, which holds every sum of
 * products exactly. */
#ifndef MR_ENGINE_OPS_TFLITE_TFLITE_H
#define MR_ENGINE_OPS_TFLITE_TFLITE_H

#include "engine/op/compose.h"
#include "engine/op/operand_domain.h"

#define MR_TFLITE_DOMAIN "tflite"

#define MR_TFLITE_ATTRS \
    "output_type:s scale_counts:I scales:F zero_points:I quantized_dimensions:I "

/* The members of an mr_op that all have. */
#define MR_TFLITE_OP(op, least, most, attributes)                                            \
    .name = (op), .domain = MR_TFLITE_DOMAIN, .since = 1, .min_inputs = (least),             \
    .max_inputs = (most), .dtypes = MR_MOVABLE | MR_PACKED, .result_types = mr_tflite_types, \
    .arithmetic = MR_QUANTISED, .attrs = MR_TFLITE_ATTRS attributes

enum {
    MR_TFLITE_RESULT = -1 /* as a slot, result 0 */
};

void mr_tflite_types(mr_call *call);
mr_dtype mr_tflite_result_type(const mr_composer *c);

/* An operand that holds axes, sizes or bounds. */
typedef struct mr_tflite_list {
    int count;
    int64_t at[2 * MR_MAX_RANK];
} mr_tflite_list;

/* Returns false if the values are not yet known, and after failing the composer if they are not
 * `count` integers. MR_UNKNOWN allows any count. */
bool mr_tflite_ints(mr_tflite_list *out, mr_composer *c, int slot, int count);

/* Turns an axis in [-rank, rank) into one in [0, rank), or fails the composer and returns false. */
bool mr_tflite_axis(int *out, mr_composer *c, int64_t axis, int rank);

/* Axes of operand 0, which may be negative or repeated, as ONNX wants them. */
const mr_array *mr_tflite_axes(mr_composer *c, const int64_t *axes, size_t count);

/* Fails the composer and returns false unless the operand has this rank. */
bool mr_tflite_has_rank(mr_composer *c, int slot, int rank);

const mr_array *mr_tflite_nchw(mr_composer *c, const mr_array *x);
const mr_array *mr_tflite_nhwc(mr_composer *c, const mr_array *x);

/* A tensor that is not quantised has a count of 0, and then a scale of 1 and a zero point of 0. */
typedef struct mr_quantisation {
    int64_t count;
    const float *scales;
    const int64_t *zero_points;
    int64_t dimension;
} mr_quantisation;

mr_quantisation mr_tflite_quantisation(mr_composer *c, int slot);
bool mr_tflite_is_quantised(mr_composer *c, int slot);

/* The domain's values, or without any the result's, taken as real numbers and quantised as the
 * operand is. */
mr_domain_rule mr_tflite_domain_real;

/* A quantised operand less its zero point, in steps, and as the float32 that it stands for. Both
 * give any other operand as it is. */
const mr_array *mr_tflite_centred(mr_composer *c, int slot);
const mr_array *mr_tflite_real(mr_composer *c, int slot);

/* Multiplies steps as the runtime's fixed-point arithmetic does, by `factor` and, unless
 * `channels` is NULL, by its scale for each position on the last axis. */
const mr_array *mr_tflite_rescale(mr_composer *c, const mr_array *steps, double factor,
                                  const mr_quantisation *channels);

/* These make result 0, with the node's activation applied: from steps of its scale, from values
 * that already include its zero point, and from real numbers. The last two also serve a result
 * that is not quantised. */
const mr_array *mr_tflite_from_steps(mr_composer *c, const mr_array *steps);
const mr_array *mr_tflite_from_raw(mr_composer *c, const mr_array *raw);
const mr_array *mr_tflite_from_real(mr_composer *c, const mr_array *real);

/* Applies an activation, given by its name in the schema, to real numbers. */
const mr_array *mr_tflite_activate(mr_composer *c, const mr_array *x, const char *activation);

#endif
