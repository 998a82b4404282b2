/* What TFLite's operators share: their small operands, layouts and activations.
 *
 * Options are attributes under their names in the schema. `output_type` is the type of result 0
 * if that is not operand 0's. quantisation.h describes the other attributes that all have. */
#ifndef MR_ENGINE_OPS_TFLITE_TFLITE_H
#define MR_ENGINE_OPS_TFLITE_TFLITE_H

#include "engine/op/compose.h"
#include "engine/op/operand_domain.h"

#define MR_TFLITE_DOMAIN "tflite"
#define MR_TFLITE_CUSTOM_DOMAIN "tflite.custom"

#define MR_TFLITE_ATTRS \
    "output_type:s scale_counts:I scales:F zero_points:I quantized_dimensions:I "

/* The attributes of a layer whose operand 1 has a scale for each block of a row. */
#define MR_TFLITE_BLOCKWISE "block_size:i block_scales:a "

/* The members of an mr_op that all have, and those that most have. */
#define MR_TFLITE_BASE(in_domain, op, least, most, attributes)                                    \
    .name = (op), .domain = (in_domain), .since = 1, .min_inputs = (least), .max_inputs = (most), \
    .dtypes = MR_MOVABLE | MR_PACKED | MR_ONLY(MR_COMPLEX64), .attrs = MR_TFLITE_ATTRS attributes
#define MR_TFLITE_OP(op, least, most, attributes)                  \
    MR_TFLITE_BASE(MR_TFLITE_DOMAIN, op, least, most, attributes), \
        .result_types = mr_tflite_types, .arithmetic = MR_QUANTISED

/* For an operator whose integers were up to a step from the runtime's in numerics version 1. */
#define MR_TFLITE_CORRECTED .corrected_in = 2, .corrected_for = "quantised TFLite tensors"

/* The refusal of a node that release 0.1.0 stored without something that it needs to run. */
#define MR_TFLITE_REIMPORT "a version that was stored without %s; export it and import it again"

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

/* The bytes of `x` as another type, in a shape of as many. ONNX's steps take no complex numbers. */
const mr_array *mr_tflite_same_bytes(mr_composer *c, const mr_array *x, mr_dtype dtype,
                                     const mr_shape *shape);

/* Whether a constant may be a variable tensor: a node with state takes it. */
bool mr_tflite_is_variable(const mr_tensor *constant);

/* Whether anything but this operand of this node reads its tensor, or has it as an output. */
bool mr_tflite_has_other_uses(const mr_node *node, int slot);

typedef struct mr_tflite_range {
    float low;
    float high;
} mr_tflite_range;

/* An activation is given by its name in the schema. NULL is the node's fused one. */
mr_tflite_range mr_tflite_range_of(mr_composer *c, const char *activation);
const mr_array *mr_tflite_activate(mr_composer *c, const mr_array *x, const char *activation);

/* A stride, a dilation or the side of a window or block; 1 if the node lacks it. */
int64_t mr_tflite_extent(const mr_node *node, const char *name);

/* Whether the node's padding is SAME, and ONNX's name for its padding. */
bool mr_tflite_pads_same(const mr_node *node);
const char *mr_tflite_auto_pad(const mr_node *node);

/* An option that release 0.1.0 did not store. Fails the composer if the node lacks it. */
int64_t mr_tflite_recorded_option(mr_composer *c, const char *name);

#endif
