/* TFLite's operators on quantised tensors. Each gives the same integers as the reference kernel of
 * LiteRT 2.4.1, and so rounds where and as that does, in float32 if that does. A combination of
 * types for which it has no kernel is refused. */
#ifndef MR_ENGINE_OPS_TFLITE_INTEGER_H
#define MR_ENGINE_OPS_TFLITE_INTEGER_H

#include "engine/layers/integer.h"
#include "engine/ops/tflite/quantisation.h"

/* Layers that multiply data by the weights in operand 1 (integer_layers.c). */
typedef enum mr_tflite_layer {
    MR_TFLITE_CONV,
    MR_TFLITE_DEPTHWISE,
    MR_TFLITE_TRANSPOSED,
    MR_TFLITE_DENSE,
    MR_TFLITE_MATMUL
} mr_tflite_layer;

enum {
    MR_TFLITE_WEIGHTS = 1
};

/* The slot of the data. The bias is the operand after both. */
static inline int mr_tflite_data_slot(mr_tflite_layer layer)
{
    return layer == MR_TFLITE_TRANSPOSED ? 2 : 0;
}

/* The two factors of a layer. Floats stay as they are, and quantised ones become steps in float64.
 * In a hybrid layer, which has float data and quantised weights, both are float32, and the data is
 * rounded to the 8 bits that the runtime gives it. */
const mr_array *mr_tflite_layer_data(mr_composer *c, mr_tflite_layer layer);
const mr_array *mr_tflite_layer_weights(mr_composer *c, mr_tflite_layer layer);

/* The steps of the result that one step of an output channel's sum is worth. */
double mr_tflite_layer_factor(mr_composer *c, int data, int64_t channel);

/* Whether the runtime multiplies sums by that factor in fixed point, and not in float64. */
bool mr_tflite_rescales_in_fixed_point(const mr_composer *c, mr_tflite_layer layer);

/* Result 0 from the sums, bias included, whose last axis is axis `outputs` of the weights. */
const mr_array *mr_tflite_layer_result(mr_composer *c, mr_tflite_layer layer, const mr_array *sums,
                                       int outputs);

/* Of a position on an axis that is resized `to` a size. The part is out of 1024 for the signed
 * types, and out of 1 for uint8. */
mr_between mr_tflite_locate(const mr_composer *c, int axis, int64_t to, int64_t position);

const mr_array *mr_tflite_integer_bilinear(mr_composer *c, const int64_t size[2]);

/* Hybrid layers (hybrid.c). */

/* Rounds each run of `length` values to 8 bits, in steps that its own extremes settle. */
const mr_array *mr_tflite_round_rows(mr_composer *c, const mr_array *x, int64_t length,
                                     bool asymmetric);

/* Weights as the float32 that they stand for. Floats stay as they are. */
const mr_array *mr_tflite_hybrid_weights(mr_composer *c, int slot);

/* Element-wise operators (integer_elementwise.c). */

/* ADD and SUB: each operand's steps are shifted left and multiplied to a common scale. */
typedef struct mr_tflite_sum {
    int shift;
    mr_multiplier terms[2];
    mr_multiplier result;
} mr_tflite_sum;

mr_tflite_sum mr_tflite_sum_of(mr_composer *c);
mr_multiplier mr_tflite_product_of(mr_composer *c);

/* Gives the result's steps for those of an operand or two. */
typedef int32_t mr_tflite_rule(const void *parameters, int32_t a, int32_t b);

/* Result 0 by a rule on all the operands, broadcast together. */
const mr_array *mr_tflite_map(mr_composer *c, mr_tflite_rule *rule, const void *parameters,
                              const char *activation);

mr_definition mr_tflite_integer_add, mr_tflite_integer_sub, mr_tflite_integer_mul,
    mr_tflite_integer_div, mr_tflite_integer_squared_difference, mr_tflite_integer_prelu,
    mr_tflite_integer_relu, mr_tflite_integer_leaky_relu, mr_tflite_integer_abs,
    mr_tflite_integer_hard_swish, mr_tflite_integer_sqrt, mr_tflite_integer_quantise;

/* An operand of a comparison, as integers that can be compared with the other's. */
const mr_array *mr_tflite_comparable(mr_composer *c, int slot);

/* An operand of a concatenation, in the scale of the result. */
const mr_array *mr_tflite_joinable(mr_composer *c, int slot);

/* Functions that the runtime looks up in tables (integer_tables.c). */
mr_definition mr_tflite_integer_logistic, mr_tflite_integer_tanh, mr_tflite_integer_exp,
    mr_tflite_integer_log, mr_tflite_integer_elu, mr_tflite_integer_gelu, mr_tflite_integer_rsqrt;

enum {
    MR_TFLITE_TABLE_SIZE = 513
};

/* A function of int16, as its values at every 128th number. The two that int16 SOFTMAX uses map
 * all int16 to [-10, 0] and to [0, 1], and give 15 bits after the point. */
void mr_tflite_softmax_tables(int16_t *exponentials, int16_t *reciprocals);
int32_t mr_tflite_interpolate(const int16_t *entries, int64_t x);

/* Operators on rows (integer_rows.c). */
mr_definition mr_tflite_integer_softmax, mr_tflite_integer_log_softmax,
    mr_tflite_integer_l2_normalisation, mr_tflite_integer_mean, mr_tflite_integer_sum,
    mr_tflite_integer_product;

/* From the sum of `length` steps of one scale to their mean in another. */
mr_multiplier mr_tflite_mean_multiplier(int64_t length, double from, double to);

#endif
